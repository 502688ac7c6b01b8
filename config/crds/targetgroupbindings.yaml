apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetgroupbindings.elbv2.k8s.aws
  annotations:
    # Deleting this definition deletes every binding, which empties their target groups.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: elbv2.k8s.aws
  scope: Namespaced
  names:
    kind: TargetGroupBinding
    listKind: TargetGroupBindingList
    plural: targetgroupbindings
    singular: targetgroupbinding
  versions:
    - name: v1alpha1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: SERVICE-NAME, type: string, jsonPath: .spec.serviceRef.name}
        - {name: SERVICE-PORT, type: string, jsonPath: .spec.serviceRef.port}
        - {name: TARGET-TYPE, type: string, jsonPath: .spec.targetType}
        - {name: ARN, type: string, jsonPath: .spec.targetGroupARN, priority: 1}
        - {name: NAME, type: string, jsonPath: .spec.targetGroupName, priority: 2}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The older form of a binding, with fewer fields. Write v1beta1.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [serviceRef]
              properties:
                serviceRef: &serviceRef
                  description: Where the targets come from. The Service is in the binding's namespace.
                  type: object
                  required: [name, port]
                  properties:
                    name: {type: string}
                    port:
                      description: One of the Service's ports, by number or by name.
                      x-kubernetes-int-or-string: true
                      anyOf: [{type: integer}, {type: string}]
                targetGroupARN: &targetGroupARN
                  description: The group to fill. Give this or targetGroupName.
                  type: string
                targetGroupName: &targetGroupName
                  description: Finds the group by name when no ARN is given.
                  type: string
                targetType: &targetType
                  description: Register pods (ip) or node ports (instance). Read from AWS when left out.
                  type: string
                  enum: [instance, ip]
                multiClusterTargetGroup: &multiCluster
                  description: Others fill this group too, so only targets that this binding added are removed.
                  type: boolean
                iamRoleArnToAssume: &role
                  description: The role through which to reach a group in another AWS account.
                  type: string
                assumeRoleExternalId: &externalId
                  description: The external id that the role's trust policy asks for.
                  type: string
                networking: &networking
                  description: Traffic to admit in the security groups of the targets.
                  type: object
                  properties:
                    ingress:
                      type: array
                      items:
                        description: Admits each source on each port.
                        type: object
                        required: [from, ports]
                        properties:
                          from:
                            type: array
                            items:
                              description: An address range or a security group, not both.
                              type: object
                              properties:
                                ipBlock: {type: object, required: [cidr], properties: {cidr: {type: string}}}
                                securityGroup:
                                  {type: object, required: [groupID], properties: {groupID: {type: string}}}
                          ports:
                            type: array
                            items:
                              type: object
                              properties:
                                port:
                                  description: A number or, for ip targets, a container port's name. None means all.
                                  x-kubernetes-int-or-string: true
                                  anyOf: [{type: integer}, {type: string}]
                                protocol: {type: string, enum: [TCP, UDP], description: TCP when left out.}
            status:
              type: object
              properties:
                observedGeneration: &observedGeneration
                  description: The last generation of the spec that was acted on.
                  type: integer
                  format: int64
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema:
        openAPIV3Schema:
          description: Keeps the targets of an AWS target group equal to the endpoints of a Service.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [serviceRef]
              properties:
                serviceRef: *serviceRef
                targetGroupARN: *targetGroupARN
                targetGroupName: *targetGroupName
                targetType: *targetType
                multiClusterTargetGroup: *multiCluster
                iamRoleArnToAssume: *role
                assumeRoleExternalId: *externalId
                networking: *networking
                targetGroupProtocol:
                  description: Must agree with the group. Read from AWS when left out.
                  type: string
                  enum: [HTTP, HTTPS, TCP, TLS, UDP, TCP_UDP, QUIC, TCP_QUIC]
                ipAddressType:
                  description: Must agree with the group. Read from AWS when left out.
                  type: string
                  enum: [ipv4, ipv6]
                vpcID:
                  description: Must agree with the group. Read from AWS when left out.
                  type: string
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
            status:
              type: object
              properties:
                observedGeneration: *observedGeneration
                conditions:
                  description: Standard Kubernetes conditions.
                  type: array
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type:
                        type: string
                        maxLength: 316
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason:
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
