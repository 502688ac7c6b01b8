"""The annotations of Services that get an NLB."""

from pkg.annotations import documents
from pkg.annotations import syntax as s
from pkg.annotations.declaration import Family
from pkg.model.intent import GuardType

FAMILY = Family("service.beta.kubernetes.io/aws-load-balancer-")
_BARE = "service.beta.kubernetes.io/"
_a = FAMILY.declare
_PORTS: s.Syntax[list[str]] = s.list_of("ports' numbers or names", str)

# fmt: off
TYPE = _a("type", s.TEXT, "For a Service with no class: `external` with a target type, or `nlb-ip`, makes it ours.")
TARGET_TYPE = _a("nlb-target-type", s.one_of("instance", "ip"), "Without it: `--default-target-type`.")
NAME = _a("name", s.BALANCER_NAME, "The NLB's name. It counts only at creation.")
SCHEME = _a("scheme", s.SCHEME, "Without it: the NLB's present scheme, then `--default-load-balancer-scheme`.",
            guard=GuardType.INTERNAL)
INTERNAL = _a("internal", s.BOOLEAN, "The former way to give the scheme.", guard=GuardType.INTERNAL)
ADDRESS_TYPE = _a("ip-address-type", s.one_of("ipv4", "dualstack"), "The NLB's address families.", "ipv4")
SUBNETS = _a("subnets", s.NAMES, "Ids or Name tags. Without it they are discovered once, and then kept.")
EIPS = _a("eip-allocations", s.NAMES, "For an internet-facing NLB: one for each subnet, in their order.")
PRIVATE_ADDRESSES = _a("private-ipv4-addresses", s.IPV4_ADDRESSES, "For an internal NLB: one in each subnet.")
IPV6_ADDRESSES = _a("ipv6-addresses", s.IPV6_ADDRESSES, "For a dual-stack NLB: one in each subnet.")
SOURCE_NAT = _a("enable-prefix-for-ipv6-source-nat", s.SWITCH, "Needed for UDP on a dual-stack NLB.", "off")
NAT_PREFIXES = _a("source-nat-ipv6-prefixes", s.NAMES, "A /80 or `auto_assigned` for each subnet, in their order.")
ATTRIBUTES = _a("attributes", s.ATTRIBUTES, "One that is taken out is reset.", "")
ACCESS_LOG = _a("access-log-enabled", s.BOOLEAN, "`true` sets the attribute `access_logs.s3.enabled`.", "false")
ACCESS_LOG_BUCKET = _a("access-log-s3-bucket-name", s.TEXT, "With it: the bucket.")
ACCESS_LOG_PREFIX = _a("access-log-s3-bucket-prefix", s.TEXT, "With it: the prefix in the bucket.")
CROSS_ZONE = _a("cross-zone-load-balancing-enabled", s.BOOLEAN, "Sets `load_balancing.cross_zone.enabled`.")
CAPACITY = _a("minimum-load-balancer-capacity", s.CAPACITY, "Reserved capacity. 0 ends a reservation.")
TAGS = _a("additional-resource-tags", s.PAIRS, "For every resource.", "")

SECURITY_GROUPS = _a("security-groups", s.NAMES, "Ids or Name tags of groups to use in place of ours.", "",
                     guard=GuardType.SOURCES)
NO_SECURITY_GROUPS = _a("disable-nlb-sg", s.BOOLEAN, "Create the NLB without any. It can never get one.", "false")
MANAGE_NODE_RULES = _a("manage-backend-security-group-rules", s.BOOLEAN,
                       "With `security-groups`, or with none at all: whether the nodes are opened to the NLB.")
SOURCE_RANGES = _a("load-balancer-source-ranges", s.CIDRS,
                   "Who may connect. `spec.loadBalancerSourceRanges` wins. With neither: everybody.", "", prefix=_BARE,
                   guard=GuardType.SOURCES)
PREFIX_LISTS = _a("security-group-prefix-lists", s.PREFIX_LISTS, "Prefix lists that may connect.",
                  guard=GuardType.SOURCES)
PRIVATE_LINK = _a("inbound-sg-rules-on-private-link-traffic", s.SWITCH, "Whether the groups filter PrivateLink too.")
PATH_MTU = _a("enable-icmp-for-path-mtu-discovery", s.TEXT, "`on` admits the ICMP that path MTU discovery needs.")

CERTIFICATES = _a("ssl-cert", s.ARNS, "Makes TCP listeners TLS. The first is the default.", "", guard=GuardType.TLS)
TLS_PORTS = _a("ssl-ports", _PORTS, "Only these ports are TLS.", "")
SSL_POLICY = _a("ssl-negotiation-policy", s.TEXT, "Without it: `--default-ssl-policy`.")
ALPN = _a("alpn-policy", s.one_of("None", "HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred"),
          "For TLS listeners. Without it, nothing is changed.")
BACKEND_PROTOCOL = _a("backend-protocol", s.TEXT, "`ssl` makes a TLS listener speak TLS to its targets too.",
                      guard=GuardType.BACKEND_TLS)
TCP_UDP = _a("enable-tcp-udp-listener", s.BOOLEAN,
             "`true` also serves both on a port that is listed for TCP and UDP, and was deployed with only one.")
QUIC_PORTS = _a("quic-enabled-ports", _PORTS, "These UDP ports are QUIC.", "")
LISTENER_ATTRIBUTES = _a("listener-attributes.<PROTOCOL>-<port>", s.ATTRIBUTES, "For one listener.", "")
ACTION = _a("actions.<PROTOCOL>-<port>", documents.NLB_ACTION, "Share a listener with other backends.", prefix=_BARE)

NODE_LABELS = _a("target-node-labels", s.PAIRS, "Only these nodes are instance targets.", "")
GROUP_ATTRIBUTES = _a("target-group-attributes", s.ATTRIBUTES, "One that is taken out is reset.", "")
PORT_ATTRIBUTES = _a("target-group-attributes.<port>", s.ATTRIBUTES, "For one port's group. These win.", "")
PROXY_PROTOCOL = _a("proxy-protocol", s.one_of("*"), "Proxy protocol v2 on all ports.")
PROXY_PORTS = _a("proxy-protocol-per-target-group", s.list_of("ports", s.PORT.parse), "On these ports, and no other.")
MULTI_CLUSTER = _a("multi-cluster-target-group", s.BOOLEAN, "Deregister only this cluster's targets.", "false")
CHECK_PROTOCOL = _a("healthcheck-protocol", s.one_of("TCP", "HTTP", "HTTPS", any_case=True),
                    "With instance targets and `externalTrafficPolicy: Local` (\"local\"): `HTTP`.", "TCP")
CHECK_PORT = _a("healthcheck-port", s.TEXT, "A number, or a port's name. Local: the health check node port.",
                "traffic-port")
CHECK_PATH = _a("healthcheck-path", s.CHECK_PATH, "Local: `/healthz`.", "/")
CHECK_INTERVAL = _a("healthcheck-interval", s.CHECK_INTERVAL, "Seconds between checks.", "10")
CHECK_TIMEOUT = _a("healthcheck-timeout", s.CHECK_TIMEOUT, "Seconds for one check. Local: 6.", "10")
HEALTHY_COUNT = _a("healthcheck-healthy-threshold", s.CHECK_COUNT, "Passes that make it healthy. Local: 2.", "3")
UNHEALTHY_COUNT = _a("healthcheck-unhealthy-threshold", s.CHECK_COUNT, "Failures that end that. Local: 2.", "3")
SUCCESS_CODES = _a("healthcheck-success-codes", s.STATUS_CODES, "For HTTP and HTTPS checks.", "200-399")
# fmt: on
