apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: globalaccelerators.aga.k8s.aws
  annotations:
    # Deleting this definition deletes every accelerator, and gives up its addresses.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: aga.k8s.aws
  scope: Namespaced
  names:
    kind: GlobalAccelerator
    listKind: GlobalAcceleratorList
    plural: globalaccelerators
    singular: globalaccelerator
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: ACCELERATOR-NAME, type: string, jsonPath: .spec.name}
        - {name: DNS-NAME, type: string, jsonPath: .status.dnsName}
        - {name: STATUS, type: string, jsonPath: .status.status}
        - {name: ARN, type: string, jsonPath: .status.acceleratorARN, priority: 1}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Two fixed addresses at AWS's edge, in front of load balancers or other endpoints.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                name:
                  description: Its name in AWS. Without it, one is made from the object's.
                  type: string
                  minLength: 1
                  maxLength: 64
                  pattern: "^[a-zA-Z0-9_-]{1,64}$"
                ipAddressType:
                  description: DUAL_STACK adds IPv6, and takes only dual-stack endpoints.
                  type: string
                  enum: [IPV4, DUAL_STACK]
                  default: IPV4
                ipAddresses:
                  description: Addresses from ranges that you have brought to AWS. They count only at creation.
                  type: array
                  minItems: 1
                  maxItems: 2
                  items: {type: string}
                tags: {type: object, additionalProperties: {type: string}}
                listeners:
                  description: With one listener, group and endpoint, a missing protocol or port list is the endpoint's.
                  type: array
                  items:
                    type: object
                    properties:
                      protocol: {type: string, enum: [TCP, UDP]}
                      portRanges:
                        type: array
                        minItems: 1
                        maxItems: 10
                        items:
                          type: object
                          required: [fromPort, toPort]
                          x-kubernetes-validations:
                            - {rule: self.fromPort <= self.toPort, message: toPort is below fromPort}
                          properties:
                            fromPort: &port {type: integer, format: int32, minimum: 1, maximum: 65535}
                            toPort: *port
                      clientAffinity:
                        description: SOURCE_IP keeps each client with one endpoint.
                        type: string
                        enum: [SOURCE_IP, NONE]
                        default: NONE
                      endpointGroups:
                        description: One for each Region.
                        type: array
                        items:
                          type: object
                          properties:
                            region: {type: string, maxLength: 255, description: Without it, the cluster's.}
                            trafficDialPercentage:
                              description: How much of the traffic for this Region it takes.
                              type: integer
                              format: int32
                              minimum: 0
                              maximum: 100
                              default: 100
                            portOverrides:
                              description: Ports that lead to another port of the endpoints.
                              type: array
                              items:
                                type: object
                                required: [endpointPort, listenerPort]
                                properties:
                                  listenerPort: *port
                                  endpointPort: *port
                            endpoints:
                              type: array
                              items:
                                type: object
                                required: [type]
                                x-kubernetes-validations:
                                  - rule: "self.type == 'EndpointID' ? has(self.endpointID) && !has(self.name) : has(self.name) && !has(self.endpointID)"
                                    message: give endpointID for the type EndpointID, name for the others, and never both
                                properties:
                                  type: {type: string, enum: [EndpointID, Service, Ingress, Gateway]}
                                  name: {type: string, description: The object whose load balancer is the endpoint.}
                                  namespace: {type: string, description: Another one needs a ReferenceGrant.}
                                  endpointID:
                                    description: A load balancer's ARN, an instance's id, or an Elastic IP's allocation.
                                    type: string
                                    maxLength: 255
                                  weight: {type: integer, format: int32, minimum: 0, maximum: 255, default: 128}
                                  clientIPPreservationEnabled:
                                    description: The endpoint sees the client's address.
                                    type: boolean
                                    default: true
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                acceleratorARN: {type: string}
                dnsName: {type: string}
                dualStackDnsName: {type: string}
                status: {type: string, description: "IN_PROGRESS, DEPLOYED or DELETING."}
                ipSets:
                  type: array
                  items:
                    type: object
                    properties:
                      ipAddressFamily: {type: string}
                      ipAddresses: {type: array, items: {type: string}}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
