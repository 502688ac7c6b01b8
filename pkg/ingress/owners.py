"""Which members of a group ask for each setting of its load balancer, so that a refusal is told to them alone."""

from collections.abc import Sequence

from pkg.annotations import alb
from pkg.building.claims import BY_CLASS
from pkg.ingress.member import LISTENER_ATTRIBUTES, Member
from pkg.model.owner import Owner, Owners

_FIELDS = {
    alb.NAME.name: "name",
    alb.SCHEME.name: "scheme",
    alb.ADDRESS_TYPE.name: "ip_address_type",
    alb.SUBNETS.name: "subnets",
    alb.SECURITY_GROUPS.name: "security_groups",
    alb.MANAGE_NODE_RULES.name: "security_groups",
    alb.CUSTOMER_POOL.name: "customer_owned_pool",
    alb.IPAM_POOL.name: "ipam_pool",
    alb.CAPACITY.name: "capacity",
    alb.WAFV2_ARN.name: "wafv2_acl",
    alb.WAFV2_NAME.name: "wafv2_acl",
    alb.WAF_ID.name: "waf_acl",
    alb.SHIELD.name: "shield",
    alb.SSL_REDIRECT.name: "redirect",
    alb.FRONTEND.name: "frontend",
    alb.TAGS.name: "tags",
}
_FOR_A_PORT = {
    "protocol": "port",
    alb.INBOUND_CIDRS.name: "sources",
    alb.PREFIX_LISTS.name: "sources",
    alb.SSL_POLICY.name: "tls",
    alb.MUTUAL_TLS.name: "tls",
    LISTENER_ATTRIBUTES: "listener-attributes",
}


def owners_of_settings(members: Sequence[Member]) -> dict[str, Owners]:
    """Returns who asks for each setting, in the form of `LoadBalancer.owners`."""
    owners: dict[str, dict[Owner, None]] = {"": dict.fromkeys(member.owner for member in members)}
    for member in members:
        for setting in filter(None, map(_setting_of, member.claims)):
            owners.setdefault(setting, {})[member.owner] = None
    return {setting: tuple(asking) for setting, asking in owners.items()}


def _setting_of(claim: str) -> str | None:
    name, _, key = claim.removeprefix(BY_CLASS).partition(":")
    port, _, port_setting = name.partition("/")
    if name == alb.ATTRIBUTES.name:
        return f"attributes:{key}"
    if port_setting in _FOR_A_PORT:
        return f"{_FOR_A_PORT[port_setting]}:{port}"
    return "frontend" if name.startswith("frontend-nlb-") else _FIELDS.get(name)
