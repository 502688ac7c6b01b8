apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: listenerruleconfigurations.gateway.k8s.aws
  annotations:
    # Deleting this definition deletes the settings of live Gateways.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: gateway.k8s.aws
  scope: Namespaced
  names:
    kind: ListenerRuleConfiguration
    listKind: ListenerRuleConfigurationList
    plural: listenerruleconfigurations
    singular: listenerruleconfiguration
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: ALB features that a route's rule takes on through an ExtensionRef filter.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: "!has(self.actions) || size(self.actions) > 0"
                  message: list an action, or leave actions out
                - rule: >-
                    !has(self.actions) || self.actions.all(a, a.type == 'authenticate-oidc'
                    || a.type == 'authenticate-cognito' || a.type == 'jwt-validation'
                    || a.type == 'fixed-response' || a.type == 'forward' || a.type == 'redirect')
                  message: an action has an unknown type
                - rule: >-
                    !has(self.actions) || size(self.actions.filter(a, a.type == 'authenticate-oidc'
                    || a.type == 'authenticate-cognito' || a.type == 'jwt-validation')) <= 1
                  message: keep only one of authenticate-oidc, authenticate-cognito and jwt-validation
                - rule: >-
                    !has(self.actions) || size(self.actions.filter(a, a.type == 'fixed-response'
                    || a.type == 'forward' || a.type == 'redirect')) <= 1
                  message: keep only one of fixed-response, forward and redirect
              properties:
                tags: {type: object, additionalProperties: {type: string}, description: AWS tags for the rules.}
                conditions:
                  description: What a request must meet on top of the route's own matches.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [field]
                    x-kubernetes-validations:
                      - rule: "has(self.field) && self.field == 'source-ip' ? has(self.sourceIPConfig) : !has(self.sourceIPConfig)"
                        message: field source-ip and sourceIPConfig go together
                    properties:
                      field: {type: string, enum: [source-ip]}
                      matchIndexes:
                        description: The positions, from 0, of the matches that this narrows. None means all.
                        type: array
                        items: {type: integer}
                      sourceIPConfig:
                        type: object
                        required: [values]
                        properties:
                          values: {type: array, minItems: 1, items: {type: string}, description: Clients' CIDRs.}
                actions:
                  description: At most one check of who is asking, and at most one way to answer.
                  type: array
                  minItems: 1
                  maxItems: 2
                  items:
                    type: object
                    required: [type]
                    x-kubernetes-validations:
                      - rule: >-
                          has(self.type) && self.type == 'forward'
                          ? has(self.forwardConfig) : !has(self.forwardConfig)
                        message: type forward and forwardConfig go together
                      - rule: >-
                          has(self.type) && self.type == 'redirect'
                          ? has(self.redirectConfig) : !has(self.redirectConfig)
                        message: type redirect and redirectConfig go together
                      - rule: >-
                          has(self.type) && self.type == 'fixed-response'
                          ? has(self.fixedResponseConfig) : !has(self.fixedResponseConfig)
                        message: type fixed-response and fixedResponseConfig go together
                      - rule: >-
                          has(self.type) && self.type == 'authenticate-cognito'
                          ? has(self.authenticateCognitoConfig) : !has(self.authenticateCognitoConfig)
                        message: type authenticate-cognito and authenticateCognitoConfig go together
                      - rule: >-
                          has(self.type) && self.type == 'authenticate-oidc'
                          ? has(self.authenticateOIDCConfig) : !has(self.authenticateOIDCConfig)
                        message: type authenticate-oidc and authenticateOIDCConfig go together
                      - rule: >-
                          has(self.type) && self.type == 'jwt-validation'
                          ? has(self.jwtValidationConfig) : !has(self.jwtValidationConfig)
                        message: type jwt-validation and jwtValidationConfig go together
                    properties:
                      type:
                        type: string
                        enum: [forward, fixed-response, redirect, authenticate-cognito, authenticate-oidc, jwt-validation]
                      forwardConfig:
                        type: object
                        properties:
                          targetGroupStickinessConfig:
                            description: Keeps a client on one of the rule's weighted backends.
                            type: object
                            default: {}
                            properties:
                              enabled: {type: boolean, default: false}
                              durationSeconds: {type: integer, format: int32, minimum: 1, maximum: 604800, default: 3600}
                      redirectConfig:
                        description: Adds a query string to the route's RequestRedirect filter.
                        type: object
                        properties:
                          query: {type: string, default: "#{query}"}
                      fixedResponseConfig:
                        description: An answer that the load balancer gives by itself.
                        type: object
                        required: [statusCode]
                        properties:
                          statusCode:
                            type: integer
                            format: int32
                            x-kubernetes-validations:
                              - rule: (self >= 200 && self <= 299) || (self >= 400 && self <= 599)
                                message: use 200-299 or 400-599
                          contentType:
                            type: string
                            enum: [text/plain, text/css, text/html, application/javascript, application/json]
                            default: text/plain
                          messageBody: {type: string}
                      authenticateCognitoConfig:
                        description: Signs users in with a Cognito user pool.
                        type: object
                        required: [userPoolArn, userPoolClientId, userPoolDomain]
                        properties:
                          userPoolArn: {type: string}
                          userPoolClientId: {type: string}
                          userPoolDomain: {type: string}
                          scope: &scope {type: string, default: openid}
                          sessionCookieName: &cookie {type: string, default: AWSELBAuthSessionCookie}
                          sessionTimeout: &timeout
                            description: In seconds.
                            type: integer
                            format: int64
                            minimum: 1
                            maximum: 604800
                            default: 604800
                          onUnauthenticatedRequest: &unauthenticated
                            description: Refuse a request that has no session, let it pass, or send it to sign in.
                            type: string
                            enum: [deny, allow, authenticate]
                            default: authenticate
                          authenticationRequestExtraParams: &extra
                            description: Added to the query string of the sign-in page.
                            type: object
                            maxProperties: 10
                            additionalProperties: {type: string}
                      authenticateOIDCConfig:
                        description: Signs users in with an OpenID Connect provider.
                        type: object
                        required: [authorizationEndpoint, issuer, secret, tokenEndpoint, userInfoEndpoint]
                        properties:
                          issuer: {type: string}
                          authorizationEndpoint: {type: string}
                          tokenEndpoint: {type: string}
                          userInfoEndpoint: {type: string}
                          secret:
                            description: A Secret in this namespace with the keys clientID and clientSecret.
                            type: object
                            required: [name]
                            properties:
                              name: {type: string}
                          useExistingClientSecret: {type: boolean}
                          scope: *scope
                          sessionCookieName: *cookie
                          sessionTimeout: *timeout
                          onUnauthenticatedRequest: *unauthenticated
                          authenticationRequestExtraParams: *extra
                      jwtValidationConfig:
                        description: Lets through only requests that bear a valid token.
                        type: object
                        required: [issuer, jwksEndpoint]
                        properties:
                          issuer: {type: string, maxLength: 256}
                          jwksEndpoint: {type: string, maxLength: 256}
                          additionalClaims:
                            type: array
                            items:
                              type: object
                              required: [format, name, values]
                              properties:
                                name: {type: string, minLength: 1}
                                format: {type: string, enum: [single-string, string-array, space-separated-values]}
                                values: {type: array, minItems: 1, maxItems: 10, items: {type: string, maxLength: 256}}
            status:
              type: object
              properties:
                accepted: {type: boolean}
                message: {type: string}
                observedGeneration: {type: integer, format: int64}
    - name: v1beta1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: change apiVersion to gateway.k8s.aws/v1, which has the same fields
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema
