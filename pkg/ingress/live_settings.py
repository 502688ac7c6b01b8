"""A live ALB's settings, spelt as the claims that would ask for them."""

from collections.abc import Sequence
from typing import Any

from pkg.annotations import alb
from pkg.building.frozen import users_tags
from pkg.model.routing import Redirect
from pkg.model.stack import Listener, LoadBalancer


def live_settings(balancer: LoadBalancer | None) -> dict[str, Any]:
    """Returns the values of those settings that go back to a default when no member names them."""
    if balancer is None:
        return {}
    values: dict[str, Any] = {
        alb.SCHEME.name: balancer.scheme,
        alb.ADDRESS_TYPE.name: balancer.ip_address_type,
        alb.IPAM_POOL.name: balancer.ipam_pool,
        alb.CUSTOMER_POOL.name: balancer.customer_owned_pool,
        alb.SSL_REDIRECT.name: _redirect_port(balancer.listeners),
    }
    for key, value in users_tags(balancer).items():
        values[f"{alb.TAGS.name}:{key}"] = value
    for listener in balancer.listeners:
        values[f"{listener.port}/protocol"] = listener.protocol
        values[f"{listener.port}/{alb.SSL_POLICY.name}"] = listener.ssl_policy
    return values


def _redirect_port(listeners: Sequence[Listener]) -> int | None:
    """Returns the HTTPS port to which an HTTP listener redirects by default."""
    http_defaults = [listener.default_actions for listener in listeners if listener.protocol == "HTTP"]
    for listener in listeners:
        redirect = Redirect("HTTP_301", "HTTPS", port=str(listener.port))
        if listener.protocol == "HTTPS" and (redirect,) in http_defaults:
            return listener.port
    return None
