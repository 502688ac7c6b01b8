apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ingressclassparams.elbv2.k8s.aws
  annotations:
    # Deleting this definition breaks every Ingress whose class has parameters.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: elbv2.k8s.aws
  scope: Cluster
  names:
    kind: IngressClassParams
    listKind: IngressClassParamsList
    plural: ingressclassparams
    singular: ingressclassparam
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
        - {name: GROUP-NAME, type: string, jsonPath: .spec.group.name}
        - {name: SCHEME, type: string, jsonPath: .spec.scheme}
        - {name: IP-ADDRESS-TYPE, type: string, jsonPath: .spec.ipAddressType}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Settings for every Ingress of a class. They win over the Ingresses' annotations.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: "!(has(self.prefixListsIDs) && has(self.PrefixListsIDs))"
                  message: PrefixListsIDs is the old spelling of prefixListsIDs; keep only one
              properties:
                namespaceSelector:
                  description: Only namespaces with these labels may use the class. None means all.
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
                group:
                  description: Puts every Ingress of the class on the load balancer of this group.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                loadBalancerName: {type: string, description: The name given to the load balancer at creation.}
                scheme:
                  description: Whether the load balancer has public addresses.
                  type: string
                  enum: [internal, internet-facing]
                ipAddressType:
                  description: The address families on which clients connect.
                  type: string
                  enum: [ipv4, dualstack, dualstack-without-public-ipv4]
                ipamConfiguration:
                  description: Takes the public IPv4 addresses from an IPAM pool.
                  type: object
                  properties:
                    ipv4IPAMPoolId: {type: string}
                subnets:
                  description: Where the load balancer goes. Give ids or tags, not both.
                  type: object
                  properties:
                    ids: {type: array, minItems: 1, items: {type: string, pattern: "subnet-[0-9a-f]+"}}
                    tags:
                      description: A subnet needs every key, each with one of its listed values.
                      type: object
                      additionalProperties: {type: array, items: {type: string}}
                inboundCIDRs: {type: array, items: {type: string}, description: Address ranges that may connect.}
                prefixListsIDs: {type: array, items: {type: string}, description: Prefix lists that may connect.}
                PrefixListsIDs: {type: array, items: {type: string}, description: The old spelling of prefixListsIDs.}
                certificateArn: {type: array, items: {type: string}, description: Certificates of the HTTPS listeners.}
                sslPolicy: {type: string, description: The TLS security policy of the HTTPS listeners.}
                sslRedirectPort: {type: string, description: Sends plain HTTP to HTTPS on this port.}
                targetType:
                  description: Send traffic to pods (ip) or to node ports (instance).
                  type: string
                  enum: [instance, ip]
                tags:
                  description: AWS tags for what is created on behalf of the class.
                  type: array
                  items: &pair
                    type: object
                    required: [key, value]
                    properties:
                      key: {type: string}
                      value: {type: string}
                loadBalancerAttributes:
                  description: Load balancer attributes, under AWS's own keys.
                  type: array
                  items: *pair
                listeners:
                  description: Attributes for the listener that has a given port and protocol.
                  type: array
                  items:
                    type: object
                    properties:
                      port: {type: integer, format: int32}
                      protocol: {type: string}
                      listenerAttributes: {type: array, items: *pair}
                minimumLoadBalancerCapacity:
                  description: Reserves capacity ahead of a surge. Zero ends the reservation.
                  type: object
                  required: [capacityUnits]
                  properties:
                    capacityUnits: {type: integer, format: int32}
                wafv2AclArn: {type: string, description: The WAFv2 web ACL to attach.}
                wafv2AclName: {type: string, description: Finds the WAFv2 web ACL by name.}
