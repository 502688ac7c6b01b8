apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: albtargetcontrolconfigs.elbv2.k8s.aws
  annotations:
    # Without this definition, new pods get no sidecar.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: elbv2.k8s.aws
  scope: Namespaced
  names:
    kind: ALBTargetControlConfig
    listKind: ALBTargetControlConfigList
    plural: albtargetcontrolconfigs
    singular: albtargetcontrolconfig
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
        - {name: IMAGE, type: string, jsonPath: .spec.image}
        - {name: DESTINATION, type: string, jsonPath: .spec.destinationAddress}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            The sidecar that new pods of this namespace get. The one in kube-system serves namespaces that have none.
            Only the name aws-load-balancer-controller-alb-target-control-agent-config counts.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [controlAddress, dataAddress, destinationAddress, image]
              properties:
                image: {type: string}
                dataAddress: {type: string, pattern: &address "^.+:[0-9]+$", description: Where it takes requests.}
                controlAddress: {type: string, pattern: *address, description: Where the ALB manages it.}
                destinationAddress: {type: string, pattern: *address, description: Where it sends requests.}
                maxConcurrency:
                  description: How many requests the pod gets at once.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 1000
                  default: 1
                protocolVersion: {type: string, enum: [HTTP1, HTTP2, GRPC], description: From the ALB to the sidecar.}
                tlsCertPath: {type: string, description: A file in the sidecar's image. No volume is mounted.}
                tlsKeyPath: {type: string, description: The key's file.}
                tlsSecurityPolicy: {type: string, description: The name of an ELB security policy.}
                rustLog: {type: string, enum: [debug, info, error], description: Its log level.}
                resources:
                  description: As for any container.
                  type: object
                  properties:
                    requests: &quantities
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+\.?[0-9]*|\.[0-9]+))?$'
                    limits: *quantities
                    claims:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          request: {type: string}
