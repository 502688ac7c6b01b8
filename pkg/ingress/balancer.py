"""The ALB and its listeners' settings, from the group's merged claims. A fault is raised as SettingError."""

import msgspec
from msgspec.structs import replace

from pkg.annotations import alb
from pkg.annotations.documents import MutualTlsDocument
from pkg.building.claims import Claims, keyed_values, using_setting
from pkg.building.context import Context
from pkg.building.security_groups import EVERYBODY, SecurityGroupChoice, choose_security_groups, open_to
from pkg.building.subnets import choose_subnets, subnet_mappings
from pkg.building.tags import with_defaults
from pkg.ingress.member import LISTENER_ATTRIBUTES
from pkg.model.names import resource_name
from pkg.model.network import SubnetRequest
from pkg.model.problems import ConfigError
from pkg.model.routing import Redirect, text_response
from pkg.model.stack import MAIN_BALANCER, Listener, LoadBalancer, MutualTls, Permission, Stack


def build_balancer(
    context: Context, live: Stack, claims: Claims, scheme: str
) -> tuple[LoadBalancer, SecurityGroupChoice]:
    """Builds the ALB without its listeners."""
    settings, address_type = context.settings, claims.value(alb.ADDRESS_TYPE)
    named = claims.values.get(alb.SUBNETS.name)
    request = SubnetRequest("application", scheme, address_type, tuple(named) if isinstance(named, list) else None)
    if isinstance(named, dict):
        request = replace(request, tags={key: tuple(values) for key, values in named.items()})
    with using_setting(alb.SUBNETS.name):
        subnets = choose_subnets(context, request, live.balancer())
    with using_setting(alb.SECURITY_GROUPS.name):
        security = choose_security_groups(context, claims.get(alb.SECURITY_GROUPS), claims.get(alb.MANAGE_NODE_RULES))
    waf = claims.get(alb.WAF_ID)
    balancer = LoadBalancer(
        id=MAIN_BALANCER,
        name=claims.get(alb.NAME) or resource_name(live.id.name, settings.cluster_name, live.id.name, scheme),
        type="application",
        name_is_chosen=bool(claims.get(alb.NAME)),
        scheme=scheme,
        ip_address_type=address_type,
        subnets=subnet_mappings(subnets),
        security_groups=security.groups,
        attributes=keyed_values(claims.values, alb.ATTRIBUTES.name),
        tags=with_defaults(settings, keyed_values(claims.values, alb.TAGS.name)),
        ipam_pool=claims.get(alb.IPAM_POOL),
        customer_owned_pool=claims.get(alb.CUSTOMER_POOL),
        capacity=claims.get(alb.CAPACITY),
        wafv2_acl=_wafv2_acl(context, claims),
        waf_acl="" if waf == "none" else waf,
        shield=claims.get(alb.SHIELD),
    )
    return balancer, security


def _wafv2_acl(context: Context, claims: Claims) -> str | None:
    name, arn = claims.get(alb.WAFV2_NAME), claims.get(alb.WAFV2_ARN)
    if name and name != "none":
        with using_setting(alb.WAFV2_NAME.name):
            return context.facts.web_acl_arn(name)
    return "" if "none" in (name, arn) else arn


def permissions_for(claims: Claims, port: int, ip_address_type: str) -> dict[Permission, str]:
    sources = claims.value(alb.INBOUND_CIDRS, f"{port}/") + claims.value(alb.PREFIX_LISTS, f"{port}/")
    return open_to("tcp", port, sources or EVERYBODY.values(), ip_address_type)


def check_redirect(claims: Claims) -> None:
    with using_setting(alb.SSL_REDIRECT.name):
        if (port := claims.get(alb.SSL_REDIRECT)) and claims.values.get(f"{port}/protocol") != "HTTPS":
            raise ConfigError(f"the group has no HTTPS listener on port {port}", "Add it to listen-ports")


def build_listener(context: Context, claims: Claims, port: int, protocol: str, tags: dict[str, str]) -> Listener:
    """Builds a listener without rules and certificates, and as if it had no default backend."""
    redirect = claims.get(alb.SSL_REDIRECT) if protocol == "HTTP" else None
    listener = Listener(
        id=str(port),
        port=port,
        protocol=protocol,
        default_actions=(Redirect("HTTP_301", "HTTPS", port=str(redirect)) if redirect else text_response("404"),),
        attributes=keyed_values(claims.values, f"{port}/{LISTENER_ATTRIBUTES}"),
        tags=with_defaults(context.settings, tags),
    )
    if protocol == "HTTP":
        return listener
    policy = claims.get(alb.SSL_POLICY, f"{port}/") or context.settings.default_ssl_policy
    with using_setting(key := f"{port}/{alb.MUTUAL_TLS.name}"):
        return replace(listener, ssl_policy=policy, mutual_tls=_mutual_tls(context, claims.values.get(key)))


def _mutual_tls(context: Context, claim: object) -> MutualTls | None:
    if claim is None:
        return MutualTls() if context.settings.enabled("EnhancedDefaultBehavior") else None
    entry = msgspec.convert(claim, MutualTlsDocument)
    if entry.mode != "verify":
        return MutualTls(entry.mode, "")  # as upstream sends it
    store = entry.trust_store
    return MutualTls(
        mode="verify",
        trust_store_arn=store if store.startswith("arn:") else context.facts.trust_store_arn(store),
        ignore_client_certificate_expiry=bool(entry.ignore_client_certificate_expiry),
        advertise_trust_store_ca_names=entry.advertise_trust_store_ca_names or "off",
    )
