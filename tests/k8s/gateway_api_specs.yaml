# The field names, types and defaults of each kind's spec in the Kubernetes Gateway API v1.6.1.
# They are taken from its CRDs: copyright The Kubernetes Authors, Apache-2.0.
{GatewayClass: {type: object, required: [controllerName], properties: {controllerName: {type: string}, description: {type: string},
      parametersRef: {type: object, required: [group, kind, name], properties: {group: {type: string}, kind: {type: string},
          name: {type: string}, namespace: {type: string}}}}}, Gateway: {type: object, required: [gatewayClassName, listeners],
    properties: {addresses: {type: array, items: {type: object, properties: {type: {type: string, default: IPAddress}, value: {
              type: string}}}}, allowedListeners: {type: object, properties: {namespaces: {type: object, default: {from: None},
            properties: {from: {type: string, default: None, enum: [All, Selector, Same, None]}, selector: {type: object,
                properties: {matchExpressions: {type: array, items: {type: object, required: [key, operator], properties: {
                        key: {type: string}, operator: {type: string}, values: {type: array, items: {type: string}}}}},
                  matchLabels: {type: object, additionalProperties: {type: string}}}}}}}}, gatewayClassName: {type: string},
      infrastructure: {type: object, properties: {annotations: {type: object, additionalProperties: {type: string}}, labels: {
            type: object, additionalProperties: {type: string}}, parametersRef: {type: object, required: [group, kind, name],
            properties: {group: {type: string}, kind: {type: string}, name: {type: string}}}}}, listeners: {type: array,
        minItems: 1, items: {type: object, required: [name, port, protocol], properties: {allowedRoutes: {type: object,
              default: {namespaces: {from: Same}}, properties: {kinds: {type: array, items: {type: object, required: [kind],
                    properties: {group: {type: string, default: gateway.networking.k8s.io}, kind: {type: string}}}}, namespaces: {
                  type: object, default: {from: Same}, properties: {from: {type: string, default: Same, enum: [All, Selector,
                        Same]}, selector: {type: object, properties: {matchExpressions: {type: array, items: {type: object,
                            required: [key, operator], properties: {key: {type: string}, operator: {type: string}, values: {
                                type: array, items: {type: string}}}}}, matchLabels: {type: object, additionalProperties: {
                            type: string}}}}}}}}, hostname: {type: string}, name: {type: string}, port: {type: integer,
              format: int32, minimum: 1, maximum: 65535}, protocol: {type: string}, tls: {type: object, properties: {certificateRefs: {
                  type: array, items: {type: object, required: [name], properties: {group: {type: string, default: ''},
                      kind: {type: string, default: Secret}, name: {type: string}, namespace: {type: string}}}}, mode: {
                  type: string, default: Terminate, enum: [Terminate, Passthrough]}, options: {type: object, additionalProperties: {
                    type: string}}}}}}}, tls: {type: object, properties: {backend: {type: object, properties: {clientCertificateRef: {
                type: object, required: [name], properties: {group: {type: string, default: ''}, kind: {type: string, default: Secret},
                  name: {type: string}, namespace: {type: string}}}}}, frontend: {type: object, required: [default], properties: {
              default: {type: object, properties: {validation: {type: object, required: [caCertificateRefs], properties: {
                      caCertificateRefs: {type: array, minItems: 1, items: {type: object, required: [group, kind, name],
                          properties: {group: {type: string}, kind: {type: string}, name: {type: string}, namespace: {type: string}}}},
                      mode: {type: string, default: AllowValidOnly, enum: [AllowValidOnly, AllowInsecureFallback]}}}}},
              perPort: {type: array, items: {type: object, required: [port, tls], properties: {port: {type: integer, format: int32,
                      minimum: 1, maximum: 65535}, tls: {type: object, properties: {validation: {type: object, required: [
                            caCertificateRefs], properties: {caCertificateRefs: {type: array, minItems: 1, items: {type: object,
                                required: [group, kind, name], properties: {group: {type: string}, kind: {type: string},
                                  name: {type: string}, namespace: {type: string}}}}, mode: {type: string, default: AllowValidOnly,
                              enum: [AllowValidOnly, AllowInsecureFallback]}}}}}}}}}}}}}}, GRPCRoute: {type: object, properties: {
      hostnames: {type: array, items: {type: string}}, parentRefs: {type: array, items: {type: object, required: [name],
          properties: {group: {type: string, default: gateway.networking.k8s.io}, kind: {type: string, default: Gateway},
            name: {type: string}, namespace: {type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535},
            sectionName: {type: string}}}}, rules: {type: array, items: {type: object, properties: {backendRefs: {type: array,
              items: {type: object, required: [name], properties: {filters: {type: array, items: {type: object, required: [
                        type], properties: {extensionRef: {type: object, required: [group, kind, name], properties: {group: {
                              type: string}, kind: {type: string}, name: {type: string}}}, requestHeaderModifier: {type: object,
                          properties: {add: {type: array, items: {type: object, required: [name, value], properties: {name: {
                                    type: string}, value: {type: string}}}}, remove: {type: array, items: {type: string}},
                            set: {type: array, items: {type: object, required: [name, value], properties: {name: {type: string},
                                  value: {type: string}}}}}}, requestMirror: {type: object, required: [backendRef], properties: {
                            backendRef: {type: object, required: [name], properties: {group: {type: string, default: ''},
                                kind: {type: string, default: Service}, name: {type: string}, namespace: {type: string},
                                port: {type: integer, format: int32, minimum: 1, maximum: 65535}}}, fraction: {type: object,
                              required: [numerator], properties: {denominator: {type: integer, format: int32, default: 100,
                                  minimum: 1}, numerator: {type: integer, format: int32, minimum: 0}}}, percent: {type: integer,
                              format: int32, minimum: 0, maximum: 100}}}, responseHeaderModifier: {type: object, properties: {
                            add: {type: array, items: {type: object, required: [name, value], properties: {name: {type: string},
                                  value: {type: string}}}}, remove: {type: array, items: {type: string}}, set: {type: array,
                              items: {type: object, required: [name, value], properties: {name: {type: string}, value: {
                                    type: string}}}}}}, type: {type: string, enum: [ResponseHeaderModifier, RequestHeaderModifier,
                            RequestMirror, ExtensionRef]}}}}, group: {type: string, default: ''}, kind: {type: string, default: Service},
                  name: {type: string}, namespace: {type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535},
                  weight: {type: integer, format: int32, default: 1, minimum: 0, maximum: 1000000}}}}, filters: {type: array,
              items: {type: object, required: [type], properties: {extensionRef: {type: object, required: [group, kind,
                      name], properties: {group: {type: string}, kind: {type: string}, name: {type: string}}}, requestHeaderModifier: {
                    type: object, properties: {add: {type: array, items: {type: object, required: [name, value], properties: {
                            name: {type: string}, value: {type: string}}}}, remove: {type: array, items: {type: string}},
                      set: {type: array, items: {type: object, required: [name, value], properties: {name: {type: string},
                            value: {type: string}}}}}}, requestMirror: {type: object, required: [backendRef], properties: {
                      backendRef: {type: object, required: [name], properties: {group: {type: string, default: ''}, kind: {
                            type: string, default: Service}, name: {type: string}, namespace: {type: string}, port: {type: integer,
                            format: int32, minimum: 1, maximum: 65535}}}, fraction: {type: object, required: [numerator],
                        properties: {denominator: {type: integer, format: int32, default: 100, minimum: 1}, numerator: {
                            type: integer, format: int32, minimum: 0}}}, percent: {type: integer, format: int32, minimum: 0,
                        maximum: 100}}}, responseHeaderModifier: {type: object, properties: {add: {type: array, items: {
                          type: object, required: [name, value], properties: {name: {type: string}, value: {type: string}}}},
                      remove: {type: array, items: {type: string}}, set: {type: array, items: {type: object, required: [
                            name, value], properties: {name: {type: string}, value: {type: string}}}}}}, type: {type: string,
                    enum: [ResponseHeaderModifier, RequestHeaderModifier, RequestMirror, ExtensionRef]}}}}, matches: {type: array,
              items: {type: object, properties: {headers: {type: array, items: {type: object, required: [name, value], properties: {
                        name: {type: string}, type: {type: string, default: Exact, enum: [Exact, RegularExpression]}, value: {
                          type: string}}}}, method: {type: object, properties: {method: {type: string}, service: {type: string},
                      type: {type: string, default: Exact, enum: [Exact, RegularExpression]}}}}}}, name: {type: string}}}}}},
  HTTPRoute: {type: object, properties: {hostnames: {type: array, items: {type: string}}, parentRefs: {type: array, items: {
          type: object, required: [name], properties: {group: {type: string, default: gateway.networking.k8s.io}, kind: {
              type: string, default: Gateway}, name: {type: string}, namespace: {type: string}, port: {type: integer, format: int32,
              minimum: 1, maximum: 65535}, sectionName: {type: string}}}}, rules: {type: array, default: [{matches: [{path: {
                  type: PathPrefix, value: /}}]}], minItems: 1, items: {type: object, properties: {backendRefs: {type: array,
              items: {type: object, required: [name], properties: {filters: {type: array, items: {type: object, required: [
                        type], properties: {cors: {type: object, properties: {allowCredentials: {type: boolean}, allowHeaders: {
                              type: array, items: {type: string}}, allowMethods: {type: array, items: {type: string, enum: [
                                  GET, HEAD, POST, PUT, DELETE, CONNECT, OPTIONS, TRACE, PATCH, '*']}}, allowOrigins: {
                              type: array, items: {type: string}}, exposeHeaders: {type: array, items: {type: string}},
                            maxAge: {type: integer, format: int32, default: 5, minimum: 1}}}, extensionRef: {type: object,
                          required: [group, kind, name], properties: {group: {type: string}, kind: {type: string}, name: {
                              type: string}}}, requestHeaderModifier: {type: object, properties: {add: {type: array, items: {
                                type: object, required: [name, value], properties: {name: {type: string}, value: {type: string}}}},
                            remove: {type: array, items: {type: string}}, set: {type: array, items: {type: object, required: [
                                  name, value], properties: {name: {type: string}, value: {type: string}}}}}}, requestMirror: {
                          type: object, required: [backendRef], properties: {backendRef: {type: object, required: [name],
                              properties: {group: {type: string, default: ''}, kind: {type: string, default: Service}, name: {
                                  type: string}, namespace: {type: string}, port: {type: integer, format: int32, minimum: 1,
                                  maximum: 65535}}}, fraction: {type: object, required: [numerator], properties: {denominator: {
                                  type: integer, format: int32, default: 100, minimum: 1}, numerator: {type: integer, format: int32,
                                  minimum: 0}}}, percent: {type: integer, format: int32, minimum: 0, maximum: 100}}}, requestRedirect: {
                          type: object, properties: {hostname: {type: string}, path: {type: object, required: [type], properties: {
                                replaceFullPath: {type: string}, replacePrefixMatch: {type: string}, type: {type: string,
                                  enum: [ReplaceFullPath, ReplacePrefixMatch]}}}, port: {type: integer, format: int32, minimum: 1,
                              maximum: 65535}, scheme: {type: string, enum: [http, https]}, statusCode: {type: integer,
                              default: 302, enum: [301, 302, 303, 307, 308]}}}, responseHeaderModifier: {type: object, properties: {
                            add: {type: array, items: {type: object, required: [name, value], properties: {name: {type: string},
                                  value: {type: string}}}}, remove: {type: array, items: {type: string}}, set: {type: array,
                              items: {type: object, required: [name, value], properties: {name: {type: string}, value: {
                                    type: string}}}}}}, type: {type: string, enum: [RequestHeaderModifier, ResponseHeaderModifier,
                            RequestMirror, RequestRedirect, URLRewrite, ExtensionRef, CORS]}, urlRewrite: {type: object,
                          properties: {hostname: {type: string}, path: {type: object, required: [type], properties: {replaceFullPath: {
                                  type: string}, replacePrefixMatch: {type: string}, type: {type: string, enum: [ReplaceFullPath,
                                    ReplacePrefixMatch]}}}}}}}}, group: {type: string, default: ''}, kind: {type: string,
                    default: Service}, name: {type: string}, namespace: {type: string}, port: {type: integer, format: int32,
                    minimum: 1, maximum: 65535}, weight: {type: integer, format: int32, default: 1, minimum: 0, maximum: 1000000}}}},
            filters: {type: array, items: {type: object, required: [type], properties: {cors: {type: object, properties: {
                      allowCredentials: {type: boolean}, allowHeaders: {type: array, items: {type: string}}, allowMethods: {
                        type: array, items: {type: string, enum: [GET, HEAD, POST, PUT, DELETE, CONNECT, OPTIONS, TRACE,
                            PATCH, '*']}}, allowOrigins: {type: array, items: {type: string}}, exposeHeaders: {type: array,
                        items: {type: string}}, maxAge: {type: integer, format: int32, default: 5, minimum: 1}}}, extensionRef: {
                    type: object, required: [group, kind, name], properties: {group: {type: string}, kind: {type: string},
                      name: {type: string}}}, requestHeaderModifier: {type: object, properties: {add: {type: array, items: {
                          type: object, required: [name, value], properties: {name: {type: string}, value: {type: string}}}},
                      remove: {type: array, items: {type: string}}, set: {type: array, items: {type: object, required: [
                            name, value], properties: {name: {type: string}, value: {type: string}}}}}}, requestMirror: {
                    type: object, required: [backendRef], properties: {backendRef: {type: object, required: [name], properties: {
                          group: {type: string, default: ''}, kind: {type: string, default: Service}, name: {type: string},
                          namespace: {type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535}}},
                      fraction: {type: object, required: [numerator], properties: {denominator: {type: integer, format: int32,
                            default: 100, minimum: 1}, numerator: {type: integer, format: int32, minimum: 0}}}, percent: {
                        type: integer, format: int32, minimum: 0, maximum: 100}}}, requestRedirect: {type: object, properties: {
                      hostname: {type: string}, path: {type: object, required: [type], properties: {replaceFullPath: {type: string},
                          replacePrefixMatch: {type: string}, type: {type: string, enum: [ReplaceFullPath, ReplacePrefixMatch]}}},
                      port: {type: integer, format: int32, minimum: 1, maximum: 65535}, scheme: {type: string, enum: [http,
                          https]}, statusCode: {type: integer, default: 302, enum: [301, 302, 303, 307, 308]}}}, responseHeaderModifier: {
                    type: object, properties: {add: {type: array, items: {type: object, required: [name, value], properties: {
                            name: {type: string}, value: {type: string}}}}, remove: {type: array, items: {type: string}},
                      set: {type: array, items: {type: object, required: [name, value], properties: {name: {type: string},
                            value: {type: string}}}}}}, type: {type: string, enum: [RequestHeaderModifier, ResponseHeaderModifier,
                      RequestMirror, RequestRedirect, URLRewrite, ExtensionRef, CORS]}, urlRewrite: {type: object, properties: {
                      hostname: {type: string}, path: {type: object, required: [type], properties: {replaceFullPath: {type: string},
                          replacePrefixMatch: {type: string}, type: {type: string, enum: [ReplaceFullPath, ReplacePrefixMatch]}}}}}}}},
            matches: {type: array, default: [{path: {type: PathPrefix, value: /}}], items: {type: object, properties: {
                  headers: {type: array, items: {type: object, required: [name, value], properties: {name: {type: string},
                        type: {type: string, default: Exact, enum: [Exact, RegularExpression]}, value: {type: string}}}},
                  method: {type: string, enum: [GET, HEAD, POST, PUT, DELETE, CONNECT, OPTIONS, TRACE, PATCH]}, path: {
                    type: object, default: {type: PathPrefix, value: /}, properties: {type: {type: string, default: PathPrefix,
                        enum: [Exact, PathPrefix, RegularExpression]}, value: {type: string, default: /}}}, queryParams: {
                    type: array, items: {type: object, required: [name, value], properties: {name: {type: string}, type: {
                          type: string, default: Exact, enum: [Exact, RegularExpression]}, value: {type: string}}}}}}},
            name: {type: string}, timeouts: {type: object, properties: {backendRequest: {type: string}, request: {type: string}}}}}}}},
  ListenerSet: {type: object, required: [listeners, parentRef], properties: {listeners: {type: array, minItems: 1, items: {
          type: object, required: [name, port, protocol], properties: {allowedRoutes: {type: object, default: {namespaces: {
                  from: Same}}, properties: {kinds: {type: array, items: {type: object, required: [kind], properties: {
                      group: {type: string, default: gateway.networking.k8s.io}, kind: {type: string}}}}, namespaces: {
                  type: object, default: {from: Same}, properties: {from: {type: string, default: Same, enum: [All, Selector,
                        Same]}, selector: {type: object, properties: {matchExpressions: {type: array, items: {type: object,
                            required: [key, operator], properties: {key: {type: string}, operator: {type: string}, values: {
                                type: array, items: {type: string}}}}}, matchLabels: {type: object, additionalProperties: {
                            type: string}}}}}}}}, hostname: {type: string}, name: {type: string}, port: {type: integer,
              format: int32, minimum: 1, maximum: 65535}, protocol: {type: string}, tls: {type: object, properties: {certificateRefs: {
                  type: array, items: {type: object, required: [name], properties: {group: {type: string, default: ''},
                      kind: {type: string, default: Secret}, name: {type: string}, namespace: {type: string}}}}, mode: {
                  type: string, default: Terminate, enum: [Terminate, Passthrough]}, options: {type: object, additionalProperties: {
                    type: string}}}}}}}, parentRef: {type: object, required: [name], properties: {group: {type: string,
            default: gateway.networking.k8s.io}, kind: {type: string, default: Gateway}, name: {type: string}, namespace: {
            type: string}}}}}, ReferenceGrant: {type: object, required: [from, to], properties: {from: {type: array, minItems: 1,
        items: {type: object, required: [group, kind, namespace], properties: {group: {type: string}, kind: {type: string},
            namespace: {type: string}}}}, to: {type: array, minItems: 1, items: {type: object, required: [group, kind],
          properties: {group: {type: string}, kind: {type: string}, name: {type: string}}}}}}, TCPRoute: {type: object,
    required: [rules], properties: {parentRefs: {type: array, items: {type: object, required: [name], properties: {group: {
              type: string, default: gateway.networking.k8s.io}, kind: {type: string, default: Gateway}, name: {type: string},
            namespace: {type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535}, sectionName: {
              type: string}}}}, rules: {type: array, minItems: 1, items: {type: object, required: [backendRefs], properties: {
            backendRefs: {type: array, minItems: 1, items: {type: object, required: [name], properties: {group: {type: string,
                    default: ''}, kind: {type: string, default: Service}, name: {type: string}, namespace: {type: string},
                  port: {type: integer, format: int32, minimum: 1, maximum: 65535}, weight: {type: integer, format: int32,
                    default: 1, minimum: 0, maximum: 1000000}}}}, name: {type: string}}}}}}, TLSRoute: {type: object, required: [
      hostnames, rules], properties: {hostnames: {type: array, minItems: 1, items: {type: string}}, parentRefs: {type: array,
        items: {type: object, required: [name], properties: {group: {type: string, default: gateway.networking.k8s.io},
            kind: {type: string, default: Gateway}, name: {type: string}, namespace: {type: string}, port: {type: integer,
              format: int32, minimum: 1, maximum: 65535}, sectionName: {type: string}}}}, rules: {type: array, minItems: 1,
        items: {type: object, required: [backendRefs], properties: {backendRefs: {type: array, minItems: 1, items: {type: object,
                required: [name], properties: {group: {type: string, default: ''}, kind: {type: string, default: Service},
                  name: {type: string}, namespace: {type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535},
                  weight: {type: integer, format: int32, default: 1, minimum: 0, maximum: 1000000}}}}, name: {type: string}}}}}},
  UDPRoute: {type: object, required: [rules], properties: {parentRefs: {type: array, items: {type: object, required: [name],
          properties: {group: {type: string, default: gateway.networking.k8s.io}, kind: {type: string, default: Gateway},
            name: {type: string}, namespace: {type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535},
            sectionName: {type: string}}}}, rules: {type: array, minItems: 1, items: {type: object, required: [backendRefs],
          properties: {backendRefs: {type: array, minItems: 1, items: {type: object, required: [name], properties: {group: {
                    type: string, default: ''}, kind: {type: string, default: Service}, name: {type: string}, namespace: {
                    type: string}, port: {type: integer, format: int32, minimum: 1, maximum: 65535}, weight: {type: integer,
                    format: int32, default: 1, minimum: 0, maximum: 1000000}}}}, name: {type: string}}}}}}}
