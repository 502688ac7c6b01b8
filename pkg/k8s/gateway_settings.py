"""The three kinds that have AWS's settings for Gateways. None means unset, which matters when two are merged."""

from msgspec import field

from pkg.k8s.ingress import Capacity, Pair
from pkg.k8s.meta import Json, Kind, LabelSelector, Object, Struct

GROUP = "gateway.k8s.aws"
_VERSION = f"{GROUP}/v1beta1"  # which both old and new releases of the CRDs serve


class Named(Struct, frozen=True):
    name: str


class SubnetSettings(Struct, frozen=True):
    identifier: str | None = None
    eip_allocation: str | None = None
    private_ipv4_allocation: str | None = field(default=None, name="privateIPv4Allocation")
    ipv6_allocation: str | None = None
    source_nat_ipv6_prefix: str | None = field(default=None, name="sourceNatIPv6Prefix")


class MutualSettings(Struct, frozen=True):
    mode: str
    trust_store: str = ""
    ignore_client_certificate_expiry: bool = False
    advertise_trust_store_ca_names: str = "off"


class ListenerSettings(Struct, frozen=True):
    protocol_port: str = ""
    default_certificate: str | None = None
    certificates: tuple[str, ...] = ()
    ssl_policy: str | None = None
    alpn_policy: str = "None"
    target_group_stickiness: bool = False
    mutual_authentication: MutualSettings | None = None
    listener_attributes: tuple[Pair, ...] = ()
    quic_enabled: bool = False


class Waf(Struct, frozen=True):
    web_acl: str = field(default="", name="webACL")


class Shield(Struct, frozen=True):
    enabled: bool = False


class BalancerSpec(Struct, frozen=True):
    merging_mode: str | None = None
    load_balancer_name: str | None = None
    scheme: str | None = None
    ip_address_type: str | None = None
    private_link_rules: str | None = field(default=None, name="enforceSecurityGroupInboundRulesOnPrivateLinkTraffic")
    customer_owned_ipv4_pool: str | None = None
    ipam_pool: str | None = field(default=None, name="ipv4IPAMPoolId")
    load_balancer_subnets: tuple[SubnetSettings, ...] | None = None
    load_balancer_subnets_selector: dict[str, tuple[str, ...]] | None = None
    listener_configurations: tuple[ListenerSettings, ...] = ()
    disable_security_group: bool | None = None
    security_groups: tuple[str, ...] | None = None
    security_group_prefixes: tuple[str, ...] | None = None
    source_ranges: tuple[str, ...] | None = None
    load_balancer_attributes: tuple[Pair, ...] = ()
    tags: dict[str, str] = {}
    enable_icmp: bool | None = field(default=None, name="enableICMP")
    manage_backend_security_group_rules: bool | None = None
    minimum_load_balancer_capacity: Capacity | None = None
    waf_v2: Waf | None = None
    shield_configuration: Shield | None = None
    default_target_group_configuration: Named | None = None


class BalancerConfiguration(Object, frozen=True):
    KIND = "LoadBalancerConfiguration"
    spec: BalancerSpec = BalancerSpec()


class Matcher(Struct, frozen=True):
    http_code: str = "200-399"
    grpc_code: str = "12"


class CheckSettings(Struct, frozen=True):
    health_check_protocol: str | None = None
    health_check_port: str | None = None
    health_check_path: str | None = None
    health_check_interval: int | None = None
    health_check_timeout: int | None = None
    healthy_threshold_count: int | None = None
    unhealthy_threshold_count: int | None = None
    matcher: Matcher = Matcher()


class GroupSettings(Struct, frozen=True):
    target_group_name: str | None = None
    ip_address_type: str | None = None
    health_check_config: CheckSettings | None = None
    node_selector: LabelSelector | None = None
    target_group_attributes: tuple[Pair, ...] = ()
    target_type: str | None = None
    protocol: str | None = None
    protocol_version: str | None = None
    target_control_port: int | None = None
    enable_multi_cluster: bool | None = None
    tags: dict[str, str] = {}


class RouteIdentifier(Struct, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class RouteSettings(Struct, frozen=True):
    route_identifier: RouteIdentifier
    target_group_props: GroupSettings = GroupSettings()


class TargetReference(Struct, frozen=True):
    name: str
    kind: str = "Service"


class GroupSpec(Struct, frozen=True):
    target_reference: TargetReference | None = None
    default_configuration: GroupSettings = GroupSettings()
    route_configurations: tuple[RouteSettings, ...] = ()


class GroupConfiguration(Object, frozen=True):
    KIND = "TargetGroupConfiguration"
    spec: GroupSpec = GroupSpec()


class Stickiness(Struct, frozen=True):
    enabled: bool = False
    duration_seconds: int = 3600


class ForwardSettings(Struct, frozen=True):
    target_group_stickiness_config: Stickiness = Stickiness()


class RedirectSettings(Struct, frozen=True):
    query: str = "#{query}"


class ResponseSettings(Struct, frozen=True):
    status_code: int
    content_type: str = "text/plain"
    message_body: str | None = None


class SessionSettings(Struct, frozen=True, kw_only=True):
    scope: str = "openid"
    session_cookie_name: str = "AWSELBAuthSessionCookie"
    session_timeout: int = 604800
    on_unauthenticated_request: str = "authenticate"
    authentication_request_extra_params: dict[str, str] = {}


class CognitoSettings(SessionSettings, frozen=True):
    user_pool_arn: str
    user_pool_client_id: str
    user_pool_domain: str


class OidcSettings(SessionSettings, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    user_info_endpoint: str
    secret: Named


class ClaimSettings(Struct, frozen=True):
    format: str
    name: str
    values: tuple[str, ...]


class JwtSettings(Struct, frozen=True):
    jwks_endpoint: str
    issuer: str
    additional_claims: tuple[ClaimSettings, ...] = ()


class ActionSettings(Struct, frozen=True):
    type: str
    forward_config: ForwardSettings | None = None
    redirect_config: RedirectSettings | None = None
    fixed_response_config: ResponseSettings | None = None
    authenticate_cognito_config: CognitoSettings | None = None
    oidc_config: OidcSettings | None = field(default=None, name="authenticateOIDCConfig")
    jwt_validation_config: JwtSettings | None = None


class Sources(Struct, frozen=True):
    values: tuple[str, ...] = ()


class ConditionSettings(Struct, frozen=True):
    source_ip_config: Sources = field(default=Sources(), name="sourceIPConfig")
    match_indexes: tuple[int, ...] | None = None


class RuleSpec(Struct, frozen=True):
    actions: tuple[ActionSettings, ...] = ()
    conditions: tuple[ConditionSettings, ...] = ()
    tags: dict[str, str] = {}


class RuleConfiguration(Object, frozen=True):
    KIND = "ListenerRuleConfiguration"
    spec: RuleSpec = RuleSpec()
    status: Json = {}


def unknown_target(namespace: str) -> str:
    """Where an unreadable configuration is indexed: it may be that of any backend in its namespace."""
    return f"unknown {namespace}"


def _target(configuration: GroupConfiguration) -> list[str]:
    target = configuration.spec.target_reference
    if target is None and configuration.unreadable:
        return [unknown_target(configuration.namespace)]
    return [f"{target.kind} {configuration.namespace}/{target.name}"] if target else []


BALANCER_CONFIGURATION = Kind(BalancerConfiguration, _VERSION, "loadbalancerconfigurations", optional=True)
GROUP_CONFIGURATION = Kind(
    GroupConfiguration, _VERSION, "targetgroupconfigurations", indexes={"target": _target}, optional=True
)
RULE_CONFIGURATION = Kind(RuleConfiguration, _VERSION, "listenerruleconfigurations", optional=True)
CONFIGURATIONS = BALANCER_CONFIGURATION, GROUP_CONFIGURATION, RULE_CONFIGURATION
