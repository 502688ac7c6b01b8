"""What the module of a kind of resource is given to compare."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pkg.aws.errors import AwsError
from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.staging import Staging
from pkg.deploy.quotas import Allowance, usage
from pkg.model.owner import Owners, owned_by, owner_of_groups
from pkg.model.routing import Rule
from pkg.model.settings import Settings
from pkg.model.stack import LEGACY_CLUSTER_TAG, Listener, LoadBalancer, Stack, TargetGroup

_LEGACY_TAGS = ("cluster-name", "namespace", "ingress-name", "service-name", "service-port")


class ListenerPair(NamedTuple):
    """One of the two may be missing. A listener that is replaced makes two pairs."""

    balancer: LoadBalancer
    live: Listener | None
    wanted: Listener | None


@dataclass(frozen=True)
class Comparison:
    staging: Staging
    final: Stack  # where the rounds end
    observed: Observed
    reads: Reads
    settings: Settings
    objects: Owners  # all that the stack is built from, or that leave it
    separable: Owners  # the working members of a shared stack
    fix_priority_tags: bool
    overlaps: bool = False  # a load balancer that is replaced serves until its replacement does
    abandoned: Collection[str] = ()  # the target groups to which it leads for members that have gone
    frozen: Owners = ()  # the members whose specs are not built, and whose part stays

    @property
    def live(self) -> Stack:
        """What exists. Its rules have the owners that the records give them."""
        return self.observed.live

    @property
    def wanted(self) -> Stack:
        """What is to exist after this round."""
        return self.staging.stack

    @cached_property
    def live_balancers(self) -> dict[str, LoadBalancer]:
        return {balancer.arn: balancer for balancer in self.live.load_balancers}

    @cached_property
    def listener_pairs(self) -> list[ListenerPair]:
        """The live and wanted listeners, paired. Those of a load balancer that is to go are left out."""
        pairs = []
        for balancer in self.wanted.load_balancers:
            live = self.live_balancers.get(balancer.arn)
            existing = {listener.arn: listener for listener in live.listeners} if live else {}
            pairs += [ListenerPair(balancer, existing.pop(wanted.arn, None), wanted) for wanted in balancer.listeners]
            pairs += [ListenerPair(balancer, listener, None) for listener in existing.values()]
        return pairs

    @cached_property
    def attached_groups(self) -> set[str]:
        return self.live.forwarded_groups()

    @cached_property
    def kept_groups(self) -> set[str]:
        """The target groups that stay. A frozen or delayed rule names its groups by ARN, and they stay with it."""
        return {group.arn for group in self.final.target_groups} | self.wanted.forwarded_groups()

    @property
    def is_teardown(self) -> bool:
        return self.final.empty if self.observed.is_guest else not self.final.load_balancers

    @property
    def default_owners(self) -> Owners:
        """Whom to tell about a change that no one object asks for."""
        main = self.final.balancer()
        owners = main.owners_of() if main else ()
        return owners or self.objects

    def owners_of_leftover(self, group: TargetGroup | None = None) -> Owners:
        """Returns whom to tell about something that no rule uses any more: this target group, or a part of it."""
        if self.is_teardown or (len(self.objects) == 1 and self.objects[0] not in self.separable):
            return self.objects
        return owned_by(owner_of_groups([group] if group else [], self.objects))

    def need_detail(self, resource: Any, name: str, *, afresh: bool = False) -> AwsError | None:
        """Asks for a field that costs a call of its own, and returns the error if that read has failed.

        If the field has not been read, this plan is dropped and made again after the read. So the caller may go on with
        None in its place.
        """
        return self.reads.need_detail(self.observed, resource, name, afresh=afresh)

    def room(self, allowance: Allowance) -> float:
        """Returns how many more AWS may take. It is infinite until AWS has refused one."""
        limit = self.observed.limits.get(allowance)
        return limit.at_most - usage(self.live, allowance) if limit else math.inf

    def risk(self, listener: Listener, rule: Rule) -> str:
        return self.staging.risks.get((listener.arn, rule.identity), "")

    @cached_property
    def _foreign_tags(self) -> set[str]:
        legacy = {LEGACY_CLUSTER_TAG, f"kubernetes.io/cluster/{self.settings.cluster_name}"}
        return {*self.settings.external_managed_tags, *legacy, *(f"kubernetes.io/{name}" for name in _LEGACY_TAGS)}

    def tags(self, wanted: dict[str, str], resource_id: str, live: dict[str, str]) -> dict[str, str]:
        """Returns the tags that a resource should have: the wanted ones, ours, and those we may not remove."""
        kept = {key: value for key, value in live.items() if key in self._foreign_tags or key.startswith("aws:")}
        return kept | wanted | self.live.id.tags(self.settings.cluster_name, resource_id)

    def routing_tags(self, wanted: dict[str, str], resource_id: str, live: dict[str, str]) -> dict[str, str]:
        """Returns the same for a listener or a rule, or the live tags if those are not to be tagged."""
        is_tagged = self.settings.enabled("ListenerRulesTagging") or self.observed.is_guest
        return self.tags(wanted, resource_id, live) if is_tagged else live
