"""Settings of a group that its other settings leave without effect. A fault in one of them is only a warning."""

from pkg.annotations import alb
from pkg.building.claims import Claims
from pkg.model.settings import Settings
from pkg.model.stack import Stack


def why_idle(key: str, claims: Claims, settings: Settings, live: Stack) -> str:
    """Returns why the claim with this key has no effect. It is empty if the claim has one."""
    port, _, name = key.rpartition("/")
    if key.startswith(("frontend-nlb-", "frontend/")) and not claims.get(alb.FRONTEND):
        return f"{alb.FRONTEND.name} is not true"
    if name == alb.MANAGE_NODE_RULES.name and alb.SECURITY_GROUPS.name not in claims.values:
        return f"there is no {alb.SECURITY_GROUPS.name}"
    if name in (alb.INBOUND_CIDRS.name, alb.PREFIX_LISTS.name) and alb.SECURITY_GROUPS.name in claims.values:
        return f"the groups of {alb.SECURITY_GROUPS.name} decide who may connect"
    if name == alb.CAPACITY.name and not settings.enabled("LBCapacityReservation"):
        return "the feature gate LBCapacityReservation is off"
    if name == alb.WAFV2_ARN.name and alb.WAFV2_NAME.name in claims.values:
        return f"{alb.WAFV2_NAME.name} wins"
    if (
        name == "default-backend"
        and alb.SSL_REDIRECT.name in claims.values
        and claims.values.get(f"{port}/protocol") == "HTTP"
    ):
        return f"port {port} only redirects"
    if name == alb.NAME.name and (balancer := live.balancer()):
        keeps_its_scheme = balancer.scheme == (claims.get(alb.SCHEME) or settings.default_load_balancer_scheme)
        return "the load balancer exists, and cannot be renamed" if keeps_its_scheme else ""
    return ""
