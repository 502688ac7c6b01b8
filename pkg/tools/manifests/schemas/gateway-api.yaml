# The schema of each kind's spec in the Kubernetes Gateway API v1.6.1, experimental channel, without its descriptions
# and its CEL rules. It is taken from the API's CRDs: copyright The Kubernetes Authors, Apache-2.0.
{BackendTLSPolicy: {properties: {options: {additionalProperties: {maxLength: 4096, minLength: 0, type: string}, maxProperties: 16,
        type: object}, targetRefs: {items: {properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}, sectionName: {maxLength: 253, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string}}, required: [
            group, kind, name], type: object}, maxItems: 16, minItems: 1, type: array}, validation: {properties: {
          caCertificateRefs: {items: {properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                  type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                  type: string}, name: {maxLength: 253, minLength: 1, type: string}}, required: [group, kind, name],
              type: object}, maxItems: 8, type: array}, hostname: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
            type: string}, subjectAltNames: {items: {properties: {hostname: {maxLength: 253, minLength: 1, pattern: '^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                  type: string}, type: {enum: [Hostname, URI], type: string}, uri: {maxLength: 253, minLength: 1,
                  pattern: '^(([^:/?#]+):)(//([^/?#]*))([^?#]*)(\?([^#]*))?(#(.*))?', type: string}}, required: [
                type], type: object}, maxItems: 5, type: array}, wellKnownCACertificates: {maxLength: 253, minLength: 1,
            pattern: '^(System|([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]))$',
            type: string}}, required: [hostname], type: object}}, required: [targetRefs, validation], type: object},
  GatewayClass: {properties: {controllerName: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/[A-Za-z0-9\/\-._~%!$&''()*+,;=:]+$',
        type: string}, description: {maxLength: 64, type: string}, parametersRef: {properties: {group: {maxLength: 253,
            pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string}, kind: {
            maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$', type: string}, name: {
            maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$',
            type: string}}, required: [group, kind, name], type: object}}, required: [controllerName], type: object},
  Gateway: {properties: {addresses: {items: {properties: {type: {default: IPAddress, maxLength: 253, minLength: 1,
              pattern: '^Hostname|IPAddress|NamedAddress|[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/[A-Za-z0-9\/\-._~%!$&''()*+,;=:]+$',
              type: string}, value: {maxLength: 253, type: string}}, type: object}, maxItems: 16, type: array}, allowedListeners: {
        properties: {namespaces: {default: {from: None}, properties: {from: {default: None, enum: [All, Selector,
                  Same, None], type: string}, selector: {properties: {matchExpressions: {items: {properties: {key: {
                          type: string}, operator: {type: string}, values: {items: {type: string}, type: array}},
                      required: [key, operator], type: object}, type: array}, matchLabels: {additionalProperties: {
                      type: string}, type: object}}, type: object}}, type: object}}, type: object}, defaultScope: {
        enum: [All, None], type: string}, gatewayClassName: {maxLength: 253, minLength: 1, type: string}, infrastructure: {
        properties: {annotations: {additionalProperties: {maxLength: 4096, minLength: 0, type: string}, maxProperties: 16,
            type: object}, labels: {additionalProperties: {maxLength: 63, minLength: 0, pattern: '^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$',
              type: string}, maxProperties: 8, type: object}, parametersRef: {properties: {group: {maxLength: 253,
                pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string}, kind: {
                maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$', type: string}, name: {
                maxLength: 253, minLength: 1, type: string}}, required: [group, kind, name], type: object}}, type: object},
      listeners: {items: {properties: {allowedRoutes: {default: {namespaces: {from: Same}}, properties: {kinds: {
                  items: {properties: {group: {default: gateway.networking.k8s.io, maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                        type: string}}, required: [kind], type: object}, maxItems: 8, type: array}, namespaces: {
                  default: {from: Same}, properties: {from: {default: Same, enum: [All, Selector, Same], type: string},
                    selector: {properties: {matchExpressions: {items: {properties: {key: {type: string}, operator: {
                                type: string}, values: {items: {type: string}, type: array}}, required: [key, operator],
                            type: object}, type: array}, matchLabels: {additionalProperties: {type: string}, type: object}},
                      type: object}}, type: object}}, type: object}, hostname: {maxLength: 253, minLength: 1, pattern: '^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, name: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, port: {format: int32, maximum: 65535, minimum: 1, type: integer}, protocol: {maxLength: 255,
              minLength: 1, pattern: '^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?$|[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/[A-Za-z0-9]+$',
              type: string}, tls: {properties: {certificateRefs: {items: {properties: {group: {default: '', maxLength: 253,
                        pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string},
                      kind: {default: Secret, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                        type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                        minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}}, required: [name],
                    type: object}, maxItems: 64, type: array}, mode: {default: Terminate, enum: [Terminate, Passthrough],
                  type: string}, options: {additionalProperties: {maxLength: 4096, minLength: 0, type: string}, maxProperties: 16,
                  type: object}}, type: object}}, required: [name, port, protocol], type: object}, maxItems: 64, minItems: 1,
        type: array}, tls: {properties: {backend: {properties: {clientCertificateRef: {properties: {group: {default: '',
                    maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                    type: string}, kind: {default: Secret, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                    minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}}, required: [name], type: object}},
            type: object}, frontend: {properties: {default: {properties: {validation: {properties: {caCertificateRefs: {
                        items: {properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                              type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                              type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                              minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}}, required: [
                            group, kind, name], type: object}, maxItems: 16, minItems: 1, type: array}, mode: {default: AllowValidOnly,
                        enum: [AllowValidOnly, AllowInsecureFallback], type: string}}, required: [caCertificateRefs],
                    type: object}}, type: object}, perPort: {items: {properties: {port: {format: int32, maximum: 65535,
                      minimum: 1, type: integer}, tls: {properties: {validation: {properties: {caCertificateRefs: {
                              items: {properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                                    type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {
                                    maxLength: 63, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}},
                                required: [group, kind, name], type: object}, maxItems: 16, minItems: 1, type: array},
                            mode: {default: AllowValidOnly, enum: [AllowValidOnly, AllowInsecureFallback], type: string}},
                          required: [caCertificateRefs], type: object}}, type: object}}, required: [port, tls], type: object},
                maxItems: 64, type: array}}, required: [default], type: object}}, type: object}}, required: [gatewayClassName,
      listeners], type: object}, GRPCRoute: {properties: {hostnames: {items: {maxLength: 253, minLength: 1, pattern: '^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
          type: string}, maxItems: 16, type: array}, parentRefs: {items: {properties: {group: {default: gateway.networking.k8s.io,
              maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string},
            kind: {default: Gateway, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32, maximum: 65535, minimum: 1,
              type: integer}, sectionName: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [name], type: object}, maxItems: 32, type: array}, rules: {items: {properties: {
            backendRefs: {items: {properties: {filters: {items: {properties: {extensionRef: {properties: {group: {
                              maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                              type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                              type: string}, name: {maxLength: 253, minLength: 1, type: string}}, required: [group,
                            kind, name], type: object}, requestHeaderModifier: {properties: {add: {items: {properties: {
                                  name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                                    type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                                    type: string}}, required: [name, value], type: object}, maxItems: 16, type: array},
                            remove: {items: {type: string}, maxItems: 16, type: array}, set: {items: {properties: {
                                  name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                                    type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                                    type: string}}, required: [name, value], type: object}, maxItems: 16, type: array}},
                          type: object}, requestMirror: {properties: {backendRef: {properties: {group: {default: '',
                                  maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                                  type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                                  type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {
                                  maxLength: 63, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string},
                                port: {format: int32, maximum: 65535, minimum: 1, type: integer}}, required: [name],
                              type: object}, fraction: {properties: {denominator: {default: 100, format: int32, minimum: 1,
                                  type: integer}, numerator: {format: int32, minimum: 0, type: integer}}, required: [
                                numerator], type: object}, percent: {format: int32, maximum: 100, minimum: 0, type: integer}},
                          required: [backendRef], type: object}, responseHeaderModifier: {properties: {add: {items: {
                                properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                                    type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                                    type: string}}, required: [name, value], type: object}, maxItems: 16, type: array},
                            remove: {items: {type: string}, maxItems: 16, type: array}, set: {items: {properties: {
                                  name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                                    type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                                    type: string}}, required: [name, value], type: object}, maxItems: 16, type: array}},
                          type: object}, type: {enum: [ResponseHeaderModifier, RequestHeaderModifier, RequestMirror,
                            ExtensionRef], type: string}}, required: [type], type: object}, maxItems: 16, type: array},
                  group: {default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                    type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                    minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                    maximum: 65535, minimum: 1, type: integer}, weight: {default: 1, format: int32, maximum: 1000000,
                    minimum: 0, type: integer}}, required: [name], type: object}, maxItems: 16, type: array}, filters: {
              items: {properties: {extensionRef: {properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                        type: string}, name: {maxLength: 253, minLength: 1, type: string}}, required: [group, kind,
                      name], type: object}, requestHeaderModifier: {properties: {add: {items: {properties: {name: {
                              maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string},
                            value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}},
                          required: [name, value], type: object}, maxItems: 16, type: array}, remove: {items: {type: string},
                        maxItems: 16, type: array}, set: {items: {properties: {name: {maxLength: 256, minLength: 1,
                              pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string}, value: {maxLength: 4096,
                              minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}}, required: [name, value],
                          type: object}, maxItems: 16, type: array}}, type: object}, requestMirror: {properties: {
                      backendRef: {properties: {group: {default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                            type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                            type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                            minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                            maximum: 65535, minimum: 1, type: integer}}, required: [name], type: object}, fraction: {
                        properties: {denominator: {default: 100, format: int32, minimum: 1, type: integer}, numerator: {
                            format: int32, minimum: 0, type: integer}}, required: [numerator], type: object}, percent: {
                        format: int32, maximum: 100, minimum: 0, type: integer}}, required: [backendRef], type: object},
                  responseHeaderModifier: {properties: {add: {items: {properties: {name: {maxLength: 256, minLength: 1,
                              pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string}, value: {maxLength: 4096,
                              minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}}, required: [name, value],
                          type: object}, maxItems: 16, type: array}, remove: {items: {type: string}, maxItems: 16,
                        type: array}, set: {items: {properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                              type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                              type: string}}, required: [name, value], type: object}, maxItems: 16, type: array}},
                    type: object}, type: {enum: [ResponseHeaderModifier, RequestHeaderModifier, RequestMirror, ExtensionRef],
                    type: string}}, required: [type], type: object}, maxItems: 16, type: array}, matches: {items: {
                properties: {headers: {items: {properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                          type: string}, type: {default: Exact, enum: [Exact, RegularExpression], type: string}, value: {
                          maxLength: 4096, minLength: 1, type: string}}, required: [name, value], type: object}, maxItems: 16,
                    type: array}, method: {properties: {method: {maxLength: 1024, type: string}, service: {maxLength: 1024,
                        type: string}, type: {default: Exact, enum: [Exact, RegularExpression], type: string}}, type: object}},
                type: object}, maxItems: 64, type: array}, name: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, sessionPersistence: {properties: {absoluteTimeout: {pattern: '^([0-9]{1,5}(h|m|s|ms)){1,4}$',
                  type: string}, cookieConfig: {properties: {lifetimeType: {default: Session, enum: [Permanent, Session],
                      type: string}}, type: object}, sessionName: {maxLength: 128, type: string}, type: {default: Cookie,
                  enum: [Cookie, Header], type: string}}, type: object}}, type: object}, maxItems: 16, type: array},
      useDefaultGateways: {enum: [All, None], type: string}}, type: object}, HTTPRoute: {properties: {hostnames: {
        items: {maxLength: 253, minLength: 1, pattern: '^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
          type: string}, maxItems: 16, type: array}, parentRefs: {items: {properties: {group: {default: gateway.networking.k8s.io,
              maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string},
            kind: {default: Gateway, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32, maximum: 65535, minimum: 1,
              type: integer}, sectionName: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [name], type: object}, maxItems: 32, type: array}, rules: {default: [{matches: [
              {path: {type: PathPrefix, value: /}}]}], items: {properties: {backendRefs: {items: {properties: {filters: {
                    items: {properties: {cors: {properties: {allowCredentials: {type: boolean}, allowHeaders: {items: {
                                maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string},
                              maxItems: 64, type: array}, allowMethods: {items: {enum: [GET, HEAD, POST, PUT, DELETE,
                                  CONNECT, OPTIONS, TRACE, PATCH, '*'], type: string}, maxItems: 9, type: array},
                            allowOrigins: {items: {maxLength: 253, minLength: 1, pattern: '(^\*$)|(^(http(s)?):\/\/(((\*\.)?([a-zA-Z0-9\-]+\.)*[a-zA-Z0-9-]+|\*)(:([0-9]{1,5}))?)$)',
                                type: string}, maxItems: 64, type: array}, exposeHeaders: {items: {maxLength: 256,
                                minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string}, maxItems: 64,
                              type: array}, maxAge: {default: 5, format: int32, minimum: 1, type: integer}}, type: object},
                        extensionRef: {properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                              type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                              type: string}, name: {maxLength: 253, minLength: 1, type: string}}, required: [group,
                            kind, name], type: object}, externalAuth: {properties: {backendRef: {properties: {group: {
                                  default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                                  type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                                  type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {
                                  maxLength: 63, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string},
                                port: {format: int32, maximum: 65535, minimum: 1, type: integer}}, required: [name],
                              type: object}, forwardBody: {properties: {maxSize: {type: integer}}, type: object},
                            grpc: {properties: {allowedHeaders: {items: {type: string}, maxItems: 64, type: array}},
                              type: object}, http: {properties: {allowedHeaders: {items: {type: string}, maxItems: 64,
                                  type: array}, allowedResponseHeaders: {items: {type: string}, maxItems: 64, type: array},
                                path: {maxLength: 1024, pattern: '^(?:[-A-Za-z0-9/._~!$&''()*+,;=:@]|[%][0-9a-fA-F]{2})+$',
                                  type: string}}, type: object}, protocol: {enum: [HTTP, GRPC], type: string}}, required: [
                            backendRef, protocol], type: object}, requestHeaderModifier: {properties: {add: {items: {
                                properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                                    type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                                    type: string}}, required: [name, value], type: object}, maxItems: 16, type: array},
                            remove: {items: {type: string}, maxItems: 16, type: array}, set: {items: {properties: {
                                  name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                                    type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                                    type: string}}, required: [name, value], type: object}, maxItems: 16, type: array}},
                          type: object}, requestMirror: {properties: {backendRef: {properties: {group: {default: '',
                                  maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                                  type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                                  type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {
                                  maxLength: 63, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string},
                                port: {format: int32, maximum: 65535, minimum: 1, type: integer}}, required: [name],
                              type: object}, fraction: {properties: {denominator: {default: 100, format: int32, minimum: 1,
                                  type: integer}, numerator: {format: int32, minimum: 0, type: integer}}, required: [
                                numerator], type: object}, percent: {format: int32, maximum: 100, minimum: 0, type: integer}},
                          required: [backendRef], type: object}, requestRedirect: {properties: {hostname: {maxLength: 253,
                              minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                              type: string}, path: {properties: {replaceFullPath: {maxLength: 1024, type: string},
                                replacePrefixMatch: {maxLength: 1024, type: string}, type: {enum: [ReplaceFullPath,
                                    ReplacePrefixMatch], type: string}}, required: [type], type: object}, port: {
                              format: int32, maximum: 65535, minimum: 1, type: integer}, scheme: {enum: [http, https],
                              type: string}, statusCode: {default: 302, enum: [301, 302, 303, 307, 308], type: integer}},
                          type: object}, responseHeaderModifier: {properties: {add: {items: {properties: {name: {
                                    maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string},
                                  value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}},
                                required: [name, value], type: object}, maxItems: 16, type: array}, remove: {items: {
                                type: string}, maxItems: 16, type: array}, set: {items: {properties: {name: {maxLength: 256,
                                    minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string}, value: {
                                    maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}},
                                required: [name, value], type: object}, maxItems: 16, type: array}}, type: object},
                        type: {enum: [RequestHeaderModifier, ResponseHeaderModifier, RequestMirror, RequestRedirect,
                            URLRewrite, ExtensionRef, CORS, ExternalAuth], type: string}, urlRewrite: {properties: {
                            hostname: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                              type: string}, path: {properties: {replaceFullPath: {maxLength: 1024, type: string},
                                replacePrefixMatch: {maxLength: 1024, type: string}, type: {enum: [ReplaceFullPath,
                                    ReplacePrefixMatch], type: string}}, required: [type], type: object}}, type: object}},
                      required: [type], type: object}, maxItems: 16, type: array}, group: {default: '', maxLength: 253,
                    pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string},
                  kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                    minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                    maximum: 65535, minimum: 1, type: integer}, weight: {default: 1, format: int32, maximum: 1000000,
                    minimum: 0, type: integer}}, required: [name], type: object}, maxItems: 16, type: array}, filters: {
              items: {properties: {cors: {properties: {allowCredentials: {type: boolean}, allowHeaders: {items: {
                          maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string},
                        maxItems: 64, type: array}, allowMethods: {items: {enum: [GET, HEAD, POST, PUT, DELETE, CONNECT,
                            OPTIONS, TRACE, PATCH, '*'], type: string}, maxItems: 9, type: array}, allowOrigins: {
                        items: {maxLength: 253, minLength: 1, pattern: '(^\*$)|(^(http(s)?):\/\/(((\*\.)?([a-zA-Z0-9\-]+\.)*[a-zA-Z0-9-]+|\*)(:([0-9]{1,5}))?)$)',
                          type: string}, maxItems: 64, type: array}, exposeHeaders: {items: {maxLength: 256, minLength: 1,
                          pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string}, maxItems: 64, type: array},
                      maxAge: {default: 5, format: int32, minimum: 1, type: integer}}, type: object}, extensionRef: {
                    properties: {group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                        type: string}, name: {maxLength: 253, minLength: 1, type: string}}, required: [group, kind,
                      name], type: object}, externalAuth: {properties: {backendRef: {properties: {group: {default: '',
                            maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                            type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                            type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                            minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                            maximum: 65535, minimum: 1, type: integer}}, required: [name], type: object}, forwardBody: {
                        properties: {maxSize: {type: integer}}, type: object}, grpc: {properties: {allowedHeaders: {
                            items: {type: string}, maxItems: 64, type: array}}, type: object}, http: {properties: {
                          allowedHeaders: {items: {type: string}, maxItems: 64, type: array}, allowedResponseHeaders: {
                            items: {type: string}, maxItems: 64, type: array}, path: {maxLength: 1024, pattern: '^(?:[-A-Za-z0-9/._~!$&''()*+,;=:@]|[%][0-9a-fA-F]{2})+$',
                            type: string}}, type: object}, protocol: {enum: [HTTP, GRPC], type: string}}, required: [
                      backendRef, protocol], type: object}, requestHeaderModifier: {properties: {add: {items: {properties: {
                            name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string},
                            value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}},
                          required: [name, value], type: object}, maxItems: 16, type: array}, remove: {items: {type: string},
                        maxItems: 16, type: array}, set: {items: {properties: {name: {maxLength: 256, minLength: 1,
                              pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string}, value: {maxLength: 4096,
                              minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}}, required: [name, value],
                          type: object}, maxItems: 16, type: array}}, type: object}, requestMirror: {properties: {
                      backendRef: {properties: {group: {default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                            type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                            type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                            minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                            maximum: 65535, minimum: 1, type: integer}}, required: [name], type: object}, fraction: {
                        properties: {denominator: {default: 100, format: int32, minimum: 1, type: integer}, numerator: {
                            format: int32, minimum: 0, type: integer}}, required: [numerator], type: object}, percent: {
                        format: int32, maximum: 100, minimum: 0, type: integer}}, required: [backendRef], type: object},
                  requestRedirect: {properties: {hostname: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string}, path: {properties: {replaceFullPath: {maxLength: 1024, type: string}, replacePrefixMatch: {
                            maxLength: 1024, type: string}, type: {enum: [ReplaceFullPath, ReplacePrefixMatch], type: string}},
                        required: [type], type: object}, port: {format: int32, maximum: 65535, minimum: 1, type: integer},
                      scheme: {enum: [http, https], type: string}, statusCode: {default: 302, enum: [301, 302, 303,
                          307, 308], type: integer}}, type: object}, responseHeaderModifier: {properties: {add: {
                        items: {properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                              type: string}, value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$',
                              type: string}}, required: [name, value], type: object}, maxItems: 16, type: array},
                      remove: {items: {type: string}, maxItems: 16, type: array}, set: {items: {properties: {name: {
                              maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$', type: string},
                            value: {maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}},
                          required: [name, value], type: object}, maxItems: 16, type: array}}, type: object}, type: {
                    enum: [RequestHeaderModifier, ResponseHeaderModifier, RequestMirror, RequestRedirect, URLRewrite,
                      ExtensionRef, CORS, ExternalAuth], type: string}, urlRewrite: {properties: {hostname: {maxLength: 253,
                        minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string}, path: {properties: {replaceFullPath: {maxLength: 1024, type: string}, replacePrefixMatch: {
                            maxLength: 1024, type: string}, type: {enum: [ReplaceFullPath, ReplacePrefixMatch], type: string}},
                        required: [type], type: object}}, type: object}}, required: [type], type: object}, maxItems: 16,
              type: array}, matches: {default: [{path: {type: PathPrefix, value: /}}], items: {properties: {headers: {
                    items: {properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                          type: string}, type: {default: Exact, enum: [Exact, RegularExpression], type: string}, value: {
                          maxLength: 4096, minLength: 1, pattern: '^[!-~]+([\t ]?[!-~]+)*$', type: string}}, required: [
                        name, value], type: object}, maxItems: 16, type: array}, method: {enum: [GET, HEAD, POST,
                      PUT, DELETE, CONNECT, OPTIONS, TRACE, PATCH], type: string}, path: {default: {type: PathPrefix,
                      value: /}, properties: {type: {default: PathPrefix, enum: [Exact, PathPrefix, RegularExpression],
                        type: string}, value: {default: /, maxLength: 1024, type: string}}, type: object}, queryParams: {
                    items: {properties: {name: {maxLength: 256, minLength: 1, pattern: '^[A-Za-z0-9!#$%&''*+\-.^_\x60|~]+$',
                          type: string}, type: {default: Exact, enum: [Exact, RegularExpression], type: string}, value: {
                          maxLength: 1024, minLength: 1, type: string}}, required: [name, value], type: object}, maxItems: 16,
                    type: array}}, type: object}, maxItems: 64, type: array}, name: {maxLength: 253, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string}, retry: {
              properties: {attempts: {minimum: 1, type: integer}, backoff: {pattern: '^([0-9]{1,5}(h|m|s|ms)){1,4}$',
                  type: string}, codes: {items: {maximum: 599, minimum: 400, type: integer}, type: array}}, type: object},
            sessionPersistence: {properties: {absoluteTimeout: {pattern: '^([0-9]{1,5}(h|m|s|ms)){1,4}$', type: string},
                cookieConfig: {properties: {lifetimeType: {default: Session, enum: [Permanent, Session], type: string}},
                  type: object}, sessionName: {maxLength: 128, type: string}, type: {default: Cookie, enum: [Cookie,
                    Header], type: string}}, type: object}, timeouts: {properties: {backendRequest: {pattern: '^([0-9]{1,5}(h|m|s|ms)){1,4}$',
                  type: string}, request: {pattern: '^([0-9]{1,5}(h|m|s|ms)){1,4}$', type: string}}, type: object}},
          type: object}, maxItems: 16, minItems: 1, type: array}, useDefaultGateways: {enum: [All, None], type: string}},
    type: object}, ListenerSet: {properties: {listeners: {items: {properties: {allowedRoutes: {default: {namespaces: {
                  from: Same}}, properties: {kinds: {items: {properties: {group: {default: gateway.networking.k8s.io,
                        maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                        type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                        type: string}}, required: [kind], type: object}, maxItems: 8, type: array}, namespaces: {
                  default: {from: Same}, properties: {from: {default: Same, enum: [All, Selector, Same], type: string},
                    selector: {properties: {matchExpressions: {items: {properties: {key: {type: string}, operator: {
                                type: string}, values: {items: {type: string}, type: array}}, required: [key, operator],
                            type: object}, type: array}, matchLabels: {additionalProperties: {type: string}, type: object}},
                      type: object}}, type: object}}, type: object}, hostname: {maxLength: 253, minLength: 1, pattern: '^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, name: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, port: {format: int32, maximum: 65535, minimum: 1, type: integer}, protocol: {maxLength: 255,
              minLength: 1, pattern: '^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?$|[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/[A-Za-z0-9]+$',
              type: string}, tls: {properties: {certificateRefs: {items: {properties: {group: {default: '', maxLength: 253,
                        pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string},
                      kind: {default: Secret, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                        type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                        minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}}, required: [name],
                    type: object}, maxItems: 64, type: array}, mode: {default: Terminate, enum: [Terminate, Passthrough],
                  type: string}, options: {additionalProperties: {maxLength: 4096, minLength: 0, type: string}, maxProperties: 16,
                  type: object}}, type: object}}, required: [name, port, protocol], type: object}, maxItems: 64, minItems: 1,
        type: array}, parentRef: {properties: {group: {default: gateway.networking.k8s.io, maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
            type: string}, kind: {default: Gateway, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
            type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1,
            pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}}, required: [name], type: object}}, required: [
      listeners, parentRef], type: object}, ReferenceGrant: {properties: {from: {items: {properties: {group: {maxLength: 253,
              pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string}, kind: {
              maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$', type: string}, namespace: {
              maxLength: 63, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}}, required: [
            group, kind, namespace], type: object}, maxItems: 16, minItems: 1, type: array}, to: {items: {properties: {
            group: {maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, kind: {maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}}, required: [group, kind], type: object},
        maxItems: 16, minItems: 1, type: array}}, required: [from, to], type: object}, TCPRoute: {properties: {parentRefs: {
        items: {properties: {group: {default: gateway.networking.k8s.io, maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, kind: {default: Gateway, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32, maximum: 65535, minimum: 1,
              type: integer}, sectionName: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [name], type: object}, maxItems: 32, type: array}, rules: {items: {properties: {
            backendRefs: {items: {properties: {group: {default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                    type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                    minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                    maximum: 65535, minimum: 1, type: integer}, weight: {default: 1, format: int32, maximum: 1000000,
                    minimum: 0, type: integer}}, required: [name], type: object}, maxItems: 16, minItems: 1, type: array},
            name: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [backendRefs], type: object}, maxItems: 1, minItems: 1, type: array}, useDefaultGateways: {
        enum: [All, None], type: string}}, required: [rules], type: object}, TLSRoute: {properties: {hostnames: {
        items: {maxLength: 253, minLength: 1, pattern: '^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
          type: string}, maxItems: 1024, minItems: 1, type: array}, parentRefs: {items: {properties: {group: {default: gateway.networking.k8s.io,
              maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$', type: string},
            kind: {default: Gateway, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32, maximum: 65535, minimum: 1,
              type: integer}, sectionName: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [name], type: object}, maxItems: 32, type: array}, rules: {items: {properties: {
            backendRefs: {items: {properties: {group: {default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                    type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                    minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                    maximum: 65535, minimum: 1, type: integer}, weight: {default: 1, format: int32, maximum: 1000000,
                    minimum: 0, type: integer}}, required: [name], type: object}, maxItems: 16, minItems: 1, type: array},
            name: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [backendRefs], type: object}, maxItems: 1, minItems: 1, type: array}, useDefaultGateways: {
        enum: [All, None], type: string}}, required: [hostnames, rules], type: object}, UDPRoute: {properties: {parentRefs: {
        items: {properties: {group: {default: gateway.networking.k8s.io, maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}, kind: {default: Gateway, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
              type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63, minLength: 1,
              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32, maximum: 65535, minimum: 1,
              type: integer}, sectionName: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [name], type: object}, maxItems: 32, type: array}, rules: {items: {properties: {
            backendRefs: {items: {properties: {group: {default: '', maxLength: 253, pattern: '^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                    type: string}, kind: {default: Service, maxLength: 63, minLength: 1, pattern: '^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$',
                    type: string}, name: {maxLength: 253, minLength: 1, type: string}, namespace: {maxLength: 63,
                    minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$', type: string}, port: {format: int32,
                    maximum: 65535, minimum: 1, type: integer}, weight: {default: 1, format: int32, maximum: 1000000,
                    minimum: 0, type: integer}}, required: [name], type: object}, maxItems: 16, minItems: 1, type: array},
            name: {maxLength: 253, minLength: 1, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
              type: string}}, required: [backendRefs], type: object}, maxItems: 1, minItems: 1, type: array}, useDefaultGateways: {
        enum: [All, None], type: string}}, required: [rules], type: object}}
