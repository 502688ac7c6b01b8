"""A change of scheme needs a new load balancer, and so its user's approval."""

from collections.abc import Iterable

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.k8s.meta import Object
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import LoadBalancer


def check_replacement(existing: LoadBalancer | None, scheme: str, objects: Iterable[Object]) -> None:
    """Raises if the scheme changes and none of the objects approves that.

    An approval names the new scheme, so one that is left behind cannot approve the way back.
    """
    if existing is None or existing.scheme == scheme:
        return
    if not any(Reader(obj, Problems()).get(own.REPLACE) == scheme for obj in objects):
        raise ConfigError(
            f"the scheme {scheme} needs a new load balancer, in place of the {existing.scheme} {existing.name}",
            f"Change it back, or accept a new address with the annotation {own.REPLACE.key()}: {scheme}. "
            "If both need the same name, address or outside target group, that means downtime",
        )
