"""A load balancer whose scheme changes serves on until its replacement is ready and DNS can follow.

    1   The new one is made as if the old one were not there. It gets target groups of its own, since AWS attaches a
        group to one load balancer only, and a security group of its own, so that its sources do not open the old one.
    2   Once it has healthy targets, its address is shown. A frontend NLB that stays then switches to it.
    3   After --keep-old-rules-for, the old one is deleted with all that only it used.

Where the two cannot exist together, as with one name for both, the old one is deleted first. The plan says so.
"""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from pkg.building.context import STAYING, WORKING, Build, Standing
from pkg.building.moves import keep_old_rules_for
from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan import moves
from pkg.deploy.plan.comparison import Comparison
from pkg.model.owner import Owner, could_own
from pkg.model.routing import receiving_groups
from pkg.model.settings import Settings
from pkg.model.stack import DELETION_PROTECTION, LoadBalancer, Stack, TargetGroup
from pkg.model.state import Replacing

_SOONEST_DELETION = 1.0  # seconds after the switch, in which the statuses get the new address


@dataclass(frozen=True)
class Replacement:
    old: Stack  # the load balancers that are replaced, and what only they use
    record: Replacing
    delay: float
    abandoned: Collection[str]  # the old target groups of members that leave, which lose their targets at once

    @property
    def ends_at(self) -> float | None:
        """When the old load balancers go. It is None until the new address is shown."""
        return self.record.switched + self.delay if self.record.switched else None

    def is_over(self, now: float) -> bool:
        return self.ends_at is not None and self.ends_at <= now

    def without_old(self, observed: Observed) -> Observed:
        """Returns what exists beside the old load balancers. Their names stay taken."""
        old, live = self.old, observed.live
        resources: list[LoadBalancer | TargetGroup] = [*old.load_balancers, *old.target_groups]
        names = {resource.name for resource in resources} | {group.name for group in old.security_groups}
        arns = {resource.arn for resource in resources} | {group.arn for group in old.security_groups}
        names |= {binding.key for binding in observed.bindings if binding.spec.target_group_arn in arns}
        serving = arns.difference(self.abandoned)
        rest = replace(
            live,
            load_balancers=tuple(balancer for balancer in live.load_balancers if balancer.arn not in arns),
            target_groups=tuple(group for group in live.target_groups if group.arn not in arns),
            security_groups=tuple(group for group in live.security_groups if group.arn not in arns),
        )
        return dataclasses.replace(
            observed,
            live=rest,
            bindings=[binding for binding in observed.bindings if binding.spec.target_group_arn not in serving],
            foreign_names={*observed.foreign_names, *names},
        )

    def before_switch(self, wanted: Stack, observed: Observed, reads: Reads) -> Stack:
        """Returns the built stack in which a frontend NLB that stays still leads to the old ALB."""
        if self.record.switched or not self.old.balancer():
            return wanted
        old_groups = {group.arn for group in self.old.security_groups}
        balancers = []
        kept_groups: set[str] = set()
        for balancer in wanted.load_balancers:
            live = observed.live.balancer(balancer.id)
            if live and not self.old.balancer(balancer.id):
                kept_groups.update(*(receiving_groups(listener.default_actions) for listener in live.listeners))
                ports = {listener.port for listener in balancer.listeners}
                closing = (listener for listener in live.listeners if listener.port not in ports)
                balancer = replace(balancer, listeners=(*balancer.listeners, *closing))
                if old_groups.intersection(live.security_groups):
                    balancer = replace(balancer, security_groups=live.security_groups)
            balancers.append(balancer)
        targets = {}
        for group in observed.live.target_groups:
            if group.arn in kept_groups:
                reads.need_detail(observed, group, "balancer_targets")
                targets[group.id] = group.balancer_targets
        groups = (
            replace(group, balancer_targets=targets.get(group.id) or group.balancer_targets)
            for group in wanted.target_groups
        )
        return replace(wanted, load_balancers=tuple(balancers), target_groups=tuple(groups))

    def advanced(self, build: Build, comparison: Comparison, unfinished: Collection[Owner]) -> "Replacement":
        """Returns the replacement with the new address shown, if the new load balancers are ready for that."""
        if self.record.switched:
            return self
        now, since = comparison.observed.now, 0.0
        if not unfinished and not moves.is_out_of_service(comparison):
            lacks_a_member = bool(build.departing) or len(build.objects(*STAYING)) > len(build.objects(*WORKING))
            has_gaps = lacks_a_member or any(intent.dead_ends for intent in build.intents.values())
            side = moves.new_side(comparison.final.target_groups, self.old.target_groups, has_gaps, comparison)
            if side is moves.NewSide.UNHEALTHY:
                since = self.record.waiting or now
            is_overdue = bool(since) and now - since >= comparison.settings.switch_timeout
            if side is moves.NewSide.READY or is_overdue:
                return dataclasses.replace(self, record=Replacing(self.record.old, waiting=since, switched=now))
        return dataclasses.replace(self, record=Replacing(self.record.old, waiting=since))


def replacement_of(build: Build, observed: Observed, reads: Reads, settings: Settings) -> Replacement | None:
    """Returns the replacement that is under way or is to begin. It is None if no old load balancer can serve on."""
    wanted, live = build.stack, observed.live
    if wanted is None or build.only_prerequisites:
        return None
    pairs = [(old, new) for old in live.load_balancers if (new := wanted.balancer(old.id)) and new.scheme != old.scheme]
    if not pairs:
        return None
    replaced = tuple(old for old, _ in pairs)
    successors = [balancer for balancer in live.load_balancers if balancer not in replaced]
    has_begun = any(successor.id == old.id for successor in successors for old in replaced)
    if not has_begun and not all(_can_overlap(old, new, wanted, observed, reads) for old, new in pairs):
        return None

    old = Stack(live.id, replaced)
    main, new_main = old.balancer(), Stack(live.id, tuple(successors)).balancer()
    security_groups = set(main.security_groups if main else ()) - set(new_main.security_groups if new_main else ())
    forwarded = old.forwarded_groups()
    old = replace(
        old,
        target_groups=tuple(group for group in live.target_groups if group.arn in forwarded),
        security_groups=tuple(group for group in live.security_groups if group.arn in security_groups),
    )
    delay = max([_SOONEST_DELETION, *(keep_old_rules_for(obj, settings) for obj in build.objects(*WORKING))])
    record = _record(tuple(sorted(balancer.arn for balancer in replaced)), observed, delay)
    leaving = [obj.ref for obj in build.objects(Standing.LEAVING)]
    abandoned = [group.arn for group in old.target_groups if any(could_own(owner, group) for owner in leaving)]
    return Replacement(old, record, delay, abandoned)


def _record(old: tuple[str, ...], observed: Observed, delay: float) -> Replacing:
    stored = observed.state.replacing
    if stored and set(old) <= set(stored.old):
        return replace(stored, old=old)
    if stored and not stored.switched and set(old).isdisjoint(stored.old):
        # The change was taken back before any client was given the new address.
        return Replacing(old, switched=observed.now - delay)
    return Replacing(old)


def _can_overlap(old: LoadBalancer, new: LoadBalancer, wanted: Stack, observed: Observed, reads: Reads) -> bool:
    """Whether AWS lets both exist. One that could never be deleted gets no replacement either."""
    if new.name_is_chosen and new.name == old.name:
        return False
    if Stack(wanted.id, (old,)).forwarded_groups() & wanted.forwarded_groups():  # a target group named by its ARN
        return False
    addresses = {mapping.ipv6_address for mapping in new.subnets if mapping.ipv6_address}
    if any(mapping.ipv6_address in addresses for mapping in old.subnets):
        return False
    if reads.need_detail(observed, old, "attributes"):
        return False
    return wanted.unprotected or (old.attributes or {}).get(DELETION_PROTECTION) != "true"
