apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetgroupconfigurations.gateway.k8s.aws
  annotations:
    # Deleting this definition deletes the settings of live Gateways.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: gateway.k8s.aws
  scope: Namespaced
  names:
    kind: TargetGroupConfiguration
    listKind: TargetGroupConfigurationList
    plural: targetgroupconfigurations
    singular: targetgroupconfiguration
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: SERVICE-NAME, type: string, jsonPath: .spec.targetReference.name}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: Settings for the target groups that Gateway routes make for a backend.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                targetReference:
                  description: The backend, in this namespace. Leave it out of a load balancer's default configuration.
                  type: object
                  required: [name]
                  properties:
                    group: {type: string, default: ""}
                    kind: {type: string, default: Service}
                    name: {type: string}
                defaultConfiguration: &settings
                  description: Target group settings. Those for a route win over the default ones, field by field.
                  type: object
                  properties:
                    targetGroupName: {type: string, description: The name given to the group at creation.}
                    targetType:
                      description: Send traffic to pods (ip) or to node ports (instance).
                      type: string
                      enum: [instance, ip]
                    ipAddressType: {type: string, enum: [ipv4, ipv6], description: The targets' address family.}
                    protocol:
                      description: What the load balancer speaks to the targets.
                      type: string
                      enum: [HTTP, HTTPS, TCP, TLS, UDP, TCP_UDP]
                    protocolVersion: {type: string, enum: [HTTP1, HTTP2, GRPC]}
                    targetControlPort: {type: integer, format: int32, description: The ALB target agent's port.}
                    enableMultiCluster:
                      description: Others fill this group too, so only targets that this cluster added are removed.
                      type: boolean
                    healthCheckConfig:
                      type: object
                      properties:
                        healthCheckProtocol: {type: string, enum: [HTTP, HTTPS, TCP]}
                        healthCheckPort: {type: string, description: "A number, a port's name, or traffic-port."}
                        healthCheckPath: {type: string}
                        healthCheckInterval: {type: integer, format: int32, description: In seconds.}
                        healthCheckTimeout: {type: integer, format: int32, description: In seconds.}
                        healthyThresholdCount: {type: integer, format: int32}
                        unhealthyThresholdCount: {type: integer, format: int32}
                        matcher:
                          description: The status codes that count as healthy, such as 200-299.
                          type: object
                          properties:
                            httpCode: {type: string}
                            grpcCode: {type: string}
                    targetGroupAttributes:
                      description: Attributes, under AWS's own keys.
                      type: array
                      items:
                        type: object
                        required: [key, value]
                        properties:
                          key: {type: string}
                          value: {type: string}
                    tags: {type: object, additionalProperties: {type: string}, description: AWS tags for the group.}
                    nodeSelector:
                      description: Narrows instance targets to the nodes with these labels.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels: {type: object, additionalProperties: {type: string}}
                        matchExpressions:
                          type: array
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, description: "In, NotIn, Exists or DoesNotExist."}
                              values: {type: array, x-kubernetes-list-type: atomic, items: {type: string}}
                routeConfigurations:
                  description: Settings for some routes only. The entry that names a route most exactly applies.
                  type: array
                  items:
                    type: object
                    required: [routeIdentifier, targetGroupProps]
                    properties:
                      routeIdentifier:
                        type: object
                        properties:
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                      targetGroupProps: *settings
            status:
              type: object
              properties:
                observedGatewayConfigurationGeneration: {type: integer, format: int64}
                observedGatewayClassConfigurationGeneration: {type: integer, format: int64}
    - name: v1beta1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: change apiVersion to gateway.k8s.aws/v1, which has the same fields
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
