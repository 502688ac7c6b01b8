"""The annotations of Ingresses. Those of scope BACKEND may also be on the backend's Service, which then wins."""

from pkg.annotations import documents
from pkg.annotations import syntax as s
from pkg.annotations.declaration import Family, Merge
from pkg.model.intent import GuardType

FAMILY = Family("alb.ingress.kubernetes.io/")
CLASS_KEY = "kubernetes.io/ingress.class"
_a = FAMILY.declare
_AGREE, _COMBINE, _PORT, _BACKEND = Merge.AGREE, Merge.COMBINE, Merge.PORT, Merge.BACKEND
_HTTP = s.one_of("HTTP", "HTTPS")
_GROUP_NAME = s.matching(
    "up to 63 lower-case letters, digits, and inner `-` and `.`", "([a-z0-9][-a-z0-9.]{0,61})?[a-z0-9]"
)

# fmt: off
GROUP_NAME = _a("group.name", _GROUP_NAME, "Ingresses that name the same group share one ALB.")
GROUP_ORDER = _a("group.order", s.integer(-1000, 1000), "Rules of a lower order come first. Ties go by name.", "0")

NAME = _a("load-balancer-name", s.BALANCER_NAME, "The ALB's name. It counts only at creation.", None, _AGREE)
SCHEME = _a("scheme", s.SCHEME, "Without it: `--default-load-balancer-scheme`.", None, _AGREE, guard=GuardType.INTERNAL)
ADDRESS_TYPE = _a("ip-address-type", s.one_of("ipv4", "dualstack", "dualstack-without-public-ipv4"),
                  "The ALB's address families.", "ipv4", _AGREE)
SUBNETS = _a("subnets", s.NAMES, "Ids or Name tags. Without it they are discovered once, and then kept.", None, _AGREE)
SECURITY_GROUPS = _a("security-groups", s.NAMES, "Ids or Name tags of groups to use in place of ours.", None, _AGREE,
                     guard=GuardType.SOURCES)
MANAGE_NODE_RULES = _a("manage-backend-security-group-rules", s.BOOLEAN,
                       "With `security-groups`: still open the nodes to the ALB.", None, _AGREE)
CUSTOMER_POOL = _a("customer-owned-ipv4-pool", s.matching("a pool's id", ".+"),
                   "For an ALB on an Outpost. It counts only at creation.", None, _AGREE)
IPAM_POOL = _a("ipam-ipv4-pool-id", s.TEXT, "The IPAM pool of the ALB's public addresses.", None, _AGREE)
CAPACITY = _a("minimum-load-balancer-capacity", s.CAPACITY, "Reserved capacity. 0 ends a reservation.", None, _AGREE)
ATTRIBUTES = _a("load-balancer-attributes", s.ATTRIBUTES, "One that is taken out is reset.", "", _COMBINE)
TAGS = _a("tags", s.PAIRS, "For every resource. A Service's are added on its target groups.", "", _COMBINE)
WAFV2_ARN = _a("wafv2-acl-arn", s.TEXT, "`none` removes the association. Without it, nothing is changed.", None, _AGREE,
               guard=GuardType.WEB_ACL)
WAFV2_NAME = _a("wafv2-acl-name", s.TEXT, "The same by name. It wins over the ARN.", None, _AGREE,
                guard=GuardType.WEB_ACL)
WAF_ID = _a("waf-acl-id", s.TEXT, "A WAF Classic ACL, or `none`.", None, _AGREE, guard=GuardType.WEB_ACL)
OLD_WAF_ID = _a("web-acl-id", s.TEXT, "The former name of `waf-acl-id`.", None, _AGREE, guard=GuardType.WEB_ACL)
SHIELD = _a("shield-advanced-protection", s.BOOLEAN, "Without it, nothing is changed.", None, _AGREE)

LISTEN_PORTS = _a("listen-ports", documents.LISTEN_PORTS,
                  "Where its rules go. Without it: 443 if a certificate is named, else 80, and 443 too for `spec.tls`.")
SSL_REDIRECT = _a("ssl-redirect", s.PORT, "Every HTTP listener only redirects to this HTTPS port.", None, _AGREE,
                  guard=GuardType.TLS)
INBOUND_CIDRS = _a("inbound-cidrs", s.CIDRS, "Who may connect. Without it or prefix lists: everybody.", "", _PORT,
                   guard=GuardType.SOURCES)
PREFIX_LISTS = _a("security-group-prefix-lists", s.PREFIX_LISTS, "Prefix lists that may connect.", "", _PORT,
                  guard=GuardType.SOURCES)
CERTIFICATES = _a("certificate-arn", s.ARNS,
                  "The group's first is the default. Without it, ACM is searched for the Ingress's hosts.", "",
                  guard=GuardType.TLS)
SSL_POLICY = _a("ssl-policy", s.TEXT, "Without it: `--default-ssl-policy`.", None, _PORT)
MUTUAL_TLS = _a("mutual-authentication", documents.MUTUAL_TLS, "Taking it out switches it off.", None, _PORT,
                guard=GuardType.CLIENT_CERTIFICATE)
LISTENER_ATTRIBUTES = _a("listener-attributes.<PROTOCOL>-<port>", s.ATTRIBUTES, "For one listener.", "", _PORT)

ACTION = _a("actions.<name>", documents.ACTION,
            "A forward, redirect or fixed response, for backends of this name with the port `use-annotation`.")
CONDITIONS = _a("conditions.<name>", documents.CONDITIONS, "More conditions for the paths with this backend.", "[]",
                guard=GuardType.SOURCES)
TRANSFORMS = _a("transforms.<name>", documents.TRANSFORMS, "Rewrites for the paths with this backend.", "[]")
REGEX_PATHS = _a("use-regex-path-match", s.BOOLEAN,
                 "An ImplementationSpecific path is a regular expression, after its first `/`.", "false")
JWT = _a("jwt-validation", documents.JWT, "HTTPS requests need a valid token.", guard=GuardType.SIGN_IN)
AUTH_TYPE = _a("auth-type", s.one_of("none", "cognito", "oidc"), "Sign-in for HTTPS requests.", "none", _BACKEND,
               guard=GuardType.SIGN_IN)
COGNITO = _a("auth-idp-cognito", documents.COGNITO, "The user pool.", None, _BACKEND, guard=GuardType.SIGN_IN)
OIDC = _a("auth-idp-oidc", documents.OIDC, "The Secret holds `clientID` and `clientSecret`.", None, _BACKEND,
          secret=True, guard=GuardType.SIGN_IN)
UNAUTHENTICATED = _a("auth-on-unauthenticated-request", s.one_of("authenticate", "allow", "deny"),
                     "What a request with no session meets.", "authenticate", _BACKEND)
AUTH_SCOPE = _a("auth-scope", s.TEXT, "Scopes, separated by spaces.", "openid", _BACKEND)
AUTH_COOKIE = _a("auth-session-cookie", s.TEXT, "The cookie's name.", "AWSELBAuthSessionCookie", _BACKEND)
AUTH_TIMEOUT = _a("auth-session-timeout", s.integer(1, 2**31 - 1), "A session's seconds.", "604800", _BACKEND)

TARGET_TYPE = _a("target-type", s.one_of("instance", "ip"), "Without it: `--default-target-type`.", None, _BACKEND)
NODE_LABELS = _a("target-node-labels", s.PAIRS, "Only these nodes are instance targets.", "", _BACKEND)
PROTOCOL = _a("backend-protocol", _HTTP, "From the ALB to the targets.", "HTTP", _BACKEND, guard=GuardType.BACKEND_TLS)
PROTOCOL_VERSION = _a("backend-protocol-version", s.one_of("HTTP1", "HTTP2", "GRPC"),
                      "The last two need an HTTPS listener.", "HTTP1", _BACKEND)
GROUP_ATTRIBUTES = _a("target-group-attributes", s.ATTRIBUTES, "One that is taken out is reset.", "", _BACKEND)
CONTROL_PORT = _a("target-control-port.<service>.<port>", s.PORT, "The target control agent's port.", None, _BACKEND)
MULTI_CLUSTER = _a("multi-cluster-target-group", s.BOOLEAN,
                   "Deregister only this cluster's targets. True on either object counts.", "false", _BACKEND)
CHECK_PORT = _a("healthcheck-port", s.TEXT, "A number, or a Service port's name.", "traffic-port", _BACKEND)
CHECK_PROTOCOL = _a("healthcheck-protocol", _HTTP, "Without it: the backend's protocol.", None, _BACKEND)
CHECK_PATH = _a("healthcheck-path", s.CHECK_PATH, "For gRPC the default is `/AWS.ALB/healthcheck`.", "/", _BACKEND)
CHECK_INTERVAL = _a("healthcheck-interval-seconds", s.CHECK_INTERVAL, "Between checks.", "15", _BACKEND)
CHECK_TIMEOUT = _a("healthcheck-timeout-seconds", s.CHECK_TIMEOUT, "For one check.", "5", _BACKEND)
HEALTHY_COUNT = _a("healthy-threshold-count", s.CHECK_COUNT, "Passes that make a target healthy.", "2", _BACKEND)
UNHEALTHY_COUNT = _a("unhealthy-threshold-count", s.CHECK_COUNT, "Failures that make it unhealthy.", "2", _BACKEND)
SUCCESS_CODES = _a("success-codes", s.STATUS_CODES, "For gRPC the default is `12`.", "200", _BACKEND)

FRONTEND = _a("enable-frontend-nlb", s.BOOLEAN, "Put an NLB before the ALB.", "false", _AGREE)
FRONTEND_SCHEME = _a("frontend-nlb-scheme", s.SCHEME, "Without it: `--default-load-balancer-scheme`.", None, _AGREE,
                     guard=GuardType.INTERNAL)
FRONTEND_SUBNETS = _a("frontend-nlb-subnets", s.NAMES, "Without it they are discovered.", None, _AGREE)
FRONTEND_GROUPS = _a("frontend-nlb-security-groups", s.NAMES, "Without it: the ALB's.", None, _AGREE,
                     guard=GuardType.SOURCES)
FRONTEND_EIPS = _a("frontend-nlb-eip-allocations", s.NAMES, "One for each subnet, in their order.", None, _AGREE)
FRONTEND_ATTRIBUTES = _a("frontend-nlb-attributes", s.ATTRIBUTES, "The NLB's attributes.", "", _AGREE)
FRONTEND_TAGS = _a("frontend-nlb-tags", s.PAIRS, "In place of the ALB's tags and `--default-tags`.", None, _AGREE)
FRONTEND_PORTS = _a("frontend-nlb-listener-port-mapping", s.PORT_PAIRS,
                    "Each NLB port, and the ALB port behind it. Without it they are the same.", "", _PORT)
FRONTEND_CHECK_PORT = _a("frontend-nlb-healthcheck-port", s.matching("a port or `traffic-port`", "[0-9]+|traffic-port"),
                         "Where the NLB checks the ALB.", "traffic-port", _PORT)
FRONTEND_CHECK_PROTOCOL = _a("frontend-nlb-healthcheck-protocol", _HTTP, "Of that check.", "HTTP", _PORT)
FRONTEND_CHECK_PATH = _a("frontend-nlb-healthcheck-path", s.CHECK_PATH, "Of that check.", "/", _PORT)
FRONTEND_CHECK_INTERVAL = _a("frontend-nlb-healthcheck-interval-seconds", s.CHECK_INTERVAL,
                             "Between checks.", "15", _PORT)
FRONTEND_CHECK_TIMEOUT = _a("frontend-nlb-healthcheck-timeout-seconds", s.CHECK_TIMEOUT, "For one check.", "5", _PORT)
FRONTEND_HEALTHY_COUNT = _a("frontend-nlb-healthcheck-healthy-threshold-count", s.CHECK_COUNT,
                            "Passes that make the ALB healthy.", "2", _PORT)
FRONTEND_UNHEALTHY_COUNT = _a("frontend-nlb-healthcheck-unhealthy-threshold-count", s.CHECK_COUNT,
                              "Failures that make it unhealthy.", "2", _PORT)
FRONTEND_SUCCESS_CODES = _a("frontend-nlb-healthcheck-success-codes", s.STATUS_CODES, "Of that check.", "200", _PORT)

CREATE_CERTIFICATE = _a("create-acm-cert", s.BOOLEAN,
                        "With `EnableCertificateManagement`: request a certificate for its hosts.", "false")
PRIVATE_CA = _a("acm-pca-arn", s.TEXT, "The private CA to issue it. Without it: `--default-pca-arn`, or a public one.")
PLAN = _a("dry-run-plan", s.TEXT, "Written by the controller, with the feature gate `IngressPlanAnnotation`.")
# fmt: on
