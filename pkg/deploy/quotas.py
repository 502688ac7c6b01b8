"""AWS's quotas that a change can meet. We may not read what an account has, so each is learnt from a refusal."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import NamedTuple

from pkg.aws.errors import AwsError
from pkg.model.network import family_of
from pkg.model.stack import Listener, Stack


class Quota(Enum):
    """Each value is the error code with which AWS refuses."""

    RULES = "TooManyRules"
    LISTENERS = "TooManyListeners"
    CERTIFICATES = "TooManyCertificates"
    ATTACHED_GROUPS = "TooManyUniqueTargetGroupsPerLoadBalancer"
    TARGET_GROUPS = "TooManyTargetGroups"  # of the account; we count the share that one stack can have
    PERMISSIONS = "RulesPerSecurityGroupLimitExceeded"

    def is_met_by(self, error: AwsError) -> bool:
        """A group that has too many targets to be attached needs another's place, as if there were too many groups."""
        return error.code == self.value or (self is Quota.ATTACHED_GROUPS and error.code in _TOO_MANY_TARGETS)


_TOO_MANY_TARGETS = "TooManyTargets", "TooManyRegistrationsForTargetId"

DEFAULTS = {
    Quota.RULES: 100,
    Quota.LISTENERS: 50,
    Quota.CERTIFICATES: 25,
    Quota.ATTACHED_GROUPS: 100,
    Quota.PERMISSIONS: 60,
}


class Allowance(NamedTuple):
    """One quota in one place: a load balancer, or a security group and an address family."""

    quota: Quota
    arn: str = ""
    family: str = ""


class Limit(NamedTuple):
    at_most: int  # the quota may be lower still, if the refused call asked for several
    error: AwsError | None = None  # None for a default that is assumed

    @property
    def is_of_targets(self) -> bool:
        """Whether it counts groups in place of their targets. More may then fit, if they are smaller."""
        return self.error is not None and self.error.code in _TOO_MANY_TARGETS


Limits = Mapping[Allowance, Limit]


def listener_usage(listeners: Collection[Listener]) -> dict[Quota, int]:
    return {
        Quota.RULES: sum(len(listener.rules) for listener in listeners),
        Quota.LISTENERS: len(listeners),
        Quota.CERTIFICATES: sum(len(listener.extra_certificates) for listener in listeners),
        Quota.ATTACHED_GROUPS: len({group for listener in listeners for group in listener.forwarded_groups()}),
    }


def usage(stack: Stack, allowance: Allowance) -> int:
    """Returns how much of the allowance the stack uses."""
    if allowance.quota is Quota.TARGET_GROUPS:
        return len(stack.target_groups)
    if allowance.quota is Quota.PERMISSIONS:
        groups = (group for group in stack.security_groups if group.arn == allowance.arn)
        return sum(family_of(rule.source) == allowance.family for group in groups for rule in group.permissions)
    listeners: list[Listener] = []
    for balancer in stack.load_balancers:
        if balancer.arn == allowance.arn:
            listeners += balancer.listeners
    return listener_usage(listeners)[allowance.quota]


def default_limits(live: Stack) -> Limits:
    """Returns AWS's default limits, for a dry run. One that is exceeded has been raised, and is left out."""
    allowances = [
        Allowance(quota, balancer.arn)
        for balancer in live.load_balancers
        for quota in DEFAULTS
        if quota is not Quota.PERMISSIONS
    ]
    for group in live.security_groups:
        allowances += [Allowance(Quota.PERMISSIONS, group.arn, family) for family in ("ipv4", "ipv6")]
    limits = {}
    for allowance in allowances:
        default = DEFAULTS[allowance.quota]
        if usage(live, allowance) <= default:
            limits[allowance] = Limit(default)
    return limits
