apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: loadbalancerconfigurations.gateway.k8s.aws
  annotations:
    # Deleting this definition deletes the settings of live Gateways.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: gateway.k8s.aws
  scope: Namespaced
  names:
    kind: LoadBalancerConfiguration
    listKind: LoadBalancerConfigurationList
    plural: loadbalancerconfigurations
    singular: loadbalancerconfiguration
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: Load balancer settings, named as the parameters of a Gateway or of a GatewayClass.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                mergingMode:
                  description: Who wins when the Gateway and its class set the same field. Read from the class only.
                  type: string
                  enum: [prefer-gateway, prefer-gateway-class]
                loadBalancerName:
                  description: The name given to the load balancer at creation.
                  type: string
                  minLength: 1
                  maxLength: 32
                scheme:
                  description: Whether the load balancer has public addresses.
                  type: string
                  enum: [internal, internet-facing]
                ipAddressType:
                  description: The address families on which clients connect.
                  type: string
                  enum: [ipv4, dualstack, dualstack-without-public-ipv4]
                ipv4IPAMPoolId: {type: string, description: Takes an ALB's public IPv4 addresses from this IPAM pool.}
                customerOwnedIpv4Pool: {type: string, description: Takes an Outposts ALB's addresses from this pool.}
                loadBalancerSubnets:
                  description: Where the load balancer goes, with an NLB's fixed addresses in each place.
                  type: array
                  items:
                    type: object
                    properties:
                      identifier: {type: string, description: A subnet's id or Name tag.}
                      eipAllocation: {type: string}
                      privateIPv4Allocation: {type: string}
                      ipv6Allocation: {type: string}
                      sourceNatIPv6Prefix: {type: string}
                loadBalancerSubnetsSelector:
                  description: Finds subnets by tags. A subnet needs every key, each with one of its listed values.
                  type: object
                  additionalProperties: {type: array, items: {type: string}}
                securityGroups:
                  description: Your own security groups, by id or name, in place of a managed one.
                  type: array
                  items: {type: string}
                manageBackendSecurityGroupRules:
                  description: With your own security groups, still open the targets to the load balancer.
                  type: boolean
                disableSecurityGroup: {type: boolean, description: Creates an NLB that has no security group.}
                sourceRanges: {type: array, items: {type: string}, description: Address ranges that may connect.}
                securityGroupPrefixes: {type: array, items: {type: string}, description: Prefix lists that may connect.}
                enableICMP: {type: boolean, description: Admits the ICMP that path MTU discovery needs.}
                enforceSecurityGroupInboundRulesOnPrivateLinkTraffic:
                  description: Whether an NLB's security groups also filter PrivateLink clients ("on" or "off").
                  type: string
                loadBalancerAttributes: &attributes
                  description: Attributes, under AWS's own keys.
                  type: array
                  items:
                    type: object
                    required: [key, value]
                    properties:
                      key: {type: string}
                      value: {type: string}
                tags:
                  description: AWS tags for what is created on behalf of the Gateway.
                  type: object
                  additionalProperties: {type: string}
                minimumLoadBalancerCapacity:
                  description: Reserves capacity ahead of a surge. Zero ends the reservation.
                  type: object
                  required: [capacityUnits]
                  properties:
                    capacityUnits: {type: integer, format: int32}
                wafV2:
                  description: The WAFv2 web ACL to attach to an ALB.
                  type: object
                  required: [webACL]
                  properties:
                    webACL: {type: string}
                shieldConfiguration:
                  description: Shield Advanced protection for an ALB.
                  type: object
                  properties:
                    enabled: {type: boolean}
                defaultTargetGroupConfiguration:
                  description: A TargetGroupConfiguration in this namespace that fills in what a backend leaves unset.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                listenerConfigurations:
                  type: array
                  items:
                    type: object
                    required: [protocolPort]
                    properties:
                      protocolPort:
                        description: The listener that this entry is for, such as HTTPS:443.
                        type: string
                        pattern: ^(HTTP|HTTPS|TLS|TCP|UDP|TCP_UDP)?:(6553[0-5]|655[0-2]\d|65[0-4]\d{2}|6[0-4]\d{3}|[1-5]\d{4}|[1-9]\d{0,3})?$
                      defaultCertificate: {type: string, description: The ARN served when no other certificate fits.}
                      certificates: {type: array, items: {type: string}, description: More ARNs to choose from by SNI.}
                      sslPolicy: {type: string, description: The TLS security policy.}
                      alpnPolicy:
                        description: The HTTP versions that an NLB's TLS listener offers.
                        type: string
                        enum: [HTTP1Only, HTTP2Only, HTTP2Optional, HTTP2Preferred, None]
                        default: None
                      listenerAttributes: *attributes
                      quicEnabled: {type: boolean, description: Makes a UDP listener speak QUIC.}
                      targetGroupStickiness: {type: boolean, description: Keeps a client on one weighted target group.}
                      mutualAuthentication:
                        description: What an ALB does with client certificates.
                        type: object
                        required: [mode]
                        properties:
                          mode: {type: string, enum: ["off", passthrough, verify]}
                          trustStore: {type: string, description: The name or ARN of the CAs to check against.}
                          ignoreClientCertificateExpiry: {type: boolean}
                          advertiseTrustStoreCaNames: {type: string, enum: ["on", "off"]}
                        x-kubernetes-validations:
                          - rule: "!(self.mode == 'verify' && !has(self.trustStore))"
                            message: name a trustStore to verify clients against
                          - rule: "!(self.mode != 'verify' && has(self.trustStore))"
                            message: remove trustStore, or set mode to verify
                          - rule: "!(self.mode != 'verify' && has(self.ignoreClientCertificateExpiry))"
                            message: remove ignoreClientCertificateExpiry, or set mode to verify
                          - rule: "!(self.mode != 'verify' && has(self.advertiseTrustStoreCaNames))"
                            message: remove advertiseTrustStoreCaNames, or set mode to verify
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
