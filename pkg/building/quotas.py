"""How much of the quotas that an account can have raised a stack uses. They are only measured, never enforced."""

from typing import NamedTuple

from pkg.model.network import family_of
from pkg.model.stack import Stack

NEAR_QUOTA = 0.9


class Usage(NamedTuple):
    quota: str
    used: int
    default: int

    @property
    def ratio(self) -> float:
        return self.used / self.default


def quota_usage(stack: Stack) -> list[Usage]:
    """Measures the stack against AWS's defaults: we cannot read what an account has had raised."""
    listeners = list(stack.listeners())
    families = [family_of(rule.source) for group in stack.security_groups for rule in group.permissions]
    return [
        Usage("rules", sum(len(listener.rules) for listener in listeners), 100),
        Usage("listeners", max((len(balancer.listeners) for balancer in stack.load_balancers), default=0), 50),
        Usage("certificates", sum(len(listener.extra_certificates) for listener in listeners), 25),
        Usage("target groups", len(stack.target_groups), 100),
        Usage("security group rules", max(families.count("ipv4"), families.count("ipv6")), 60),
    ]
