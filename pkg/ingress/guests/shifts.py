"""Sending a share of each of the owner's routes to the target groups of its twin at a guest.

Only the weights of the owner's rule change, so its conditions and its sign-in stay before the guest's backends. A
frozen member's rule never gives a guest more than it does now. It does follow the guest, and does come back. The
same goes for a live rule whose edit is delayed, such as by a new backend that is not healthy yet.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from pkg.annotations import own
from pkg.building.context import Context
from pkg.building.limits import action_faults
from pkg.model.guests import Awaited, GroupTraits, Invitation, Twins, guest_of
from pkg.model.interim import InterimActions
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError, Obstacle, Problem, Undetermined
from pkg.model.routing import Forward, Rule, Weighted, groups_of, receiving_groups, targets_of
from pkg.model.stack import Listener, TargetGroup, reference

_MOST_LISTED = 8
_LONGEST_STICKINESS = 604800
Targets = Sequence[Weighted]


def blend(parts: Iterable[tuple[Targets, int]]) -> tuple[Weighted, ...]:
    """Returns weights that give each part its percentage, and keep the proportions within it."""
    percents: dict[str, Fraction] = {}
    for targets, percent in parts:
        total = sum(target.weight for target in targets) or 1
        for target in targets:
            percents[target.group] = percents.get(target.group, 0) + Fraction(target.weight * percent, total)
    if all(percent.denominator == 1 for percent in percents.values()):
        return tuple(Weighted(group, int(percent)) for group, percent in percents.items())
    # AWS allows weights up to 999.
    return tuple(
        Weighted(group, min(999, max(1, round(percent * 10))) if percent else 0) for group, percent in percents.items()
    )


def _percent(targets: Targets, groups: set[str]) -> int:
    total = sum(target.weight for target in targets) or 1
    return round(100 * sum(target.weight for target in targets if target.group in groups) / total)


def _receiving(rule: Rule) -> list[Weighted]:
    return [target for target in targets_of(rule.actions) if target.weight]


class Shifts:
    """Shifts the routes of one build, and collects what their owners are to be told."""

    def __init__(self, context: Context, invitation: Invitation, groups: Iterable[TargetGroup]) -> None:
        """`groups` are the stack's own, both the built ones and the live ones."""
        self._context = context
        self._shares = {cluster: share for cluster, share in invitation.items() if share}
        self._own = {group.arn or reference(group.id): group for group in groups}
        self._notes: dict[tuple[Owner, str, str], list[str]] = {}  # routes, by what is wrong and the remedy
        self.awaited: list[Awaited] = []
        self.watched: set[str] = set()  # the target groups whose health has been asked for

    def problems(self) -> Iterator[Problem]:
        for (owner, wrong, remedy), routes in self._notes.items():
            more = f", and {len(routes) - _MOST_LISTED} more" if len(routes) > _MOST_LISTED else ""
            listed = f"{wrong}: {', '.join(routes[:_MOST_LISTED])}{more}"
            yield Problem(owner, f"annotation {own.GUEST_CLUSTERS.key()}", listed, remedy, blocking=False)

    def shifted(self, listener: Listener, live: Listener | None) -> Listener:
        """Returns the listener with its routes shifted to the guests whose rules are its foreign ones."""
        twins = self._twins(listener)
        serving = {rule.identity: rule for rule in reversed(live.rules)} if live else {}
        ahead: set[str] = set()
        rules = []
        for rule in listener.rules:
            route = _Route(rule, listener, serving.get(rule.identity), ahead)
            rules.append(self._shifted(route, twins) if _receiving(rule) and not rule.is_warm_up else rule)
            ahead.add(rule.identity)
        if self._shares and _receiving(listener.default_rule):
            wrong = "a guest has no default backend, so this stays here"
            self._note(_Route(listener.default_rule, listener, None, ahead), wrong, "Use a path in both clusters")
        return replace(listener, rules=tuple(rules))

    def while_delayed(self, wanted: Listener, live: Listener) -> Iterator[InterimActions]:
        """Yields what each shifted live rule is to do if its edit must wait."""
        twins, ahead = self._twins(wanted), set[str]()
        successors = {rule.identity: rule for rule in reversed(wanted.rules)}
        of_guests = {group for rule in wanted.foreign_rules for group in groups_of(rule.actions)}
        ours = self._own.keys() | (wanted.forwarded_groups() - of_guests)
        for rule in live.rules:
            if groups_of(rule.actions) - ours and _receiving(rule):
                interim = self._shifted(_Route(rule, live, rule, ahead, successors.get(rule.identity)), twins)
                kept = receiving_groups(interim.actions) - of_guests
                # In a take-over, the live rule has the old owner's target groups. Nothing goes back to those.
                if interim.actions != rule.actions and kept <= ours and self._can_serve(kept, rule, interim):
                    yield InterimActions(rule.arn, rule.actions, interim.actions)
            ahead.add(rule.identity)

    def _can_serve(self, groups: set[str], old: Rule, new: Rule) -> bool:
        """Whether the target groups get no more requests than before, or each has a healthy target."""
        if _percent(targets_of(new.actions), groups) <= _percent(targets_of(old.actions), groups):
            return True
        try:
            return all(map(self._is_healthy, sorted(groups)))
        except Obstacle:
            return False

    def _twins(self, listener: Listener) -> dict[str, Twins]:
        return {
            cluster: Twins([rule for rule in listener.foreign_rules if guest_of(rule.tags) == cluster])
            for cluster in self._shares
        }

    def _shifted(self, route: "_Route", twins: Mapping[str, Twins]) -> Rule:
        rule = route.rule
        try:
            own_targets = self._own_targets(route)
        except Obstacle as fault:
            self._note(route, f"these routes stay as they are, since {fault.wrong}", fault.remedy)
            return rule
        forward = rule.actions[-1]
        assert isinstance(forward, Forward)
        forward = replace(forward, targets=own_targets)
        parts: list[tuple[Targets, int]] = []
        for cluster, of_guest in twins.items():
            try:
                twin = self._twin(route, cluster, of_guest)
                if share := self._share(route, cluster, twin):
                    with_guest = [*parts, (_receiving(twin), share)]
                    forward = self._forward(route, forward, own_targets, with_guest)
                    parts = with_guest
            except ConfigError as fault:
                self._note(route, f"these routes are not shifted to {cluster}, since {fault.wrong}", fault.remedy)
            except Undetermined as fault:
                self.awaited.append((rule.owner, f"a read of the target groups of {cluster}: {fault.wrong}"))
                if route.serving and route.serving.actions[:-1] == rule.actions[:-1]:
                    return replace(rule, actions=route.serving.actions)
        if route.is_frozen and _sends_alike(targets_of(rule.actions), forward.targets, own_targets):
            return rule
        return replace(rule, actions=(*rule.actions[:-1], forward))

    def _own_targets(self, route: "_Route") -> tuple[Weighted, ...]:
        """Returns the rule's targets without any guest's. A frozen member's come from AWS, and may be shifted."""
        targets, facts = targets_of(route.rule.actions), self._context.facts
        if not route.is_frozen or len(targets) == 1:
            return targets
        kept = tuple(
            target for target in targets if target.group in self._own or not guest_of(facts.tags_of(target.group))
        )
        if len(kept) == 1:
            return (Weighted(kept[0].group),)
        if route.successor and not any(target.weight for target in kept):  # a share of 100 has made them all 0
            asked = {self._id_of(target.group): target.weight for target in targets_of(route.successor.actions)}
            kept = tuple(Weighted(target.group, asked.get(self._id_of(target.group), 0)) for target in kept)
        if not any(target.weight for target in kept):
            raise ConfigError("their Ingress is frozen, and AWS no longer has their weights", "Repair or resume it")
        return kept

    def _id_of(self, group: str) -> str:
        """Returns what a built target group has in common with the live one."""
        return self._own[group].id if group in self._own else group

    def _twin(self, route: "_Route", cluster: str, twins: Twins) -> Rule:
        """Returns the guest's rule for the route. Raises ConfigError if requests may not go to its groups."""
        twin = twins.of(route.rule)
        if twin is None:
            raise ConfigError("it has no rule with the same conditions", "Add the same hosts, paths and ports there")
        if not _receiving(twin):
            raise ConfigError("its rule forwards to no backend", "Mend the Ingress there")
        if bypassed := twins.what_would_be_bypassed(route.rule, route.ahead):
            raise ConfigError(f"it asks for {bypassed}", "Give both clusters the same")
        if len(twin.actions) < len(route.rule.actions):
            wrong = f"{cluster} asks for no sign-in or token on these routes, so that ends when they are deleted here"
            self._note(route, wrong, "Add it there")
        return twin

    def _share(self, route: "_Route", cluster: str, twin: Rule) -> int:
        """Returns the percentage that the guest is to get now."""
        asked, groups = self._shares[cluster], receiving_groups(twin.actions)
        served = targets_of(route.serving.actions) if route.serving else ()
        present = _percent(served, groups)
        if route.is_frozen:
            facts = self._context.facts
            others = {target.group for target in served} - self._own.keys() - groups
            present = _percent(served, groups | {arn for arn in others if guest_of(facts.tags_of(arn)) == cluster})
            if present < asked:
                wrong = f"these routes give {cluster} no more than {present}%, since their Ingress is frozen"
                self._note(route, wrong, "Repair or resume it")
            asked = min(asked, present)
        if not asked or all(map(self._is_healthy, sorted(groups))):
            return asked
        self.awaited.append((route.rule.owner, f"a healthy target in the cluster {cluster}, for {route}"))
        # To come back helps nobody unless a target here is healthy.
        has_way_back = any(self._is_healthy(target.group) for target in served if target.group not in groups)
        return 0 if has_way_back else min(asked, present)

    def _is_healthy(self, group: str) -> bool:
        self.watched.add(group)
        return self._context.facts.has_healthy_target(group)

    def _forward(
        self, route: "_Route", forward: Forward, own_targets: Targets, parts: Sequence[tuple[Targets, int]]
    ) -> Forward:
        """Returns the action that has these parts too. Raises ConfigError if AWS would refuse it."""
        targets = blend([(own_targets, 100 - sum(share for _, share in parts)), *parts])
        traits = [self._traits(target.group) for target in targets]
        if len({(trait.ip_address_type, trait.protocol_version) for trait in traits}) > 1:
            wrong = "its target groups have another address type or protocol version"
            raise ConfigError(wrong, "Give both clusters the same")
        forward = replace(forward, targets=targets)
        # AWS weighs a sticky target group only in an action that is sticky too.
        if not forward.sticky and (seconds := max(trait.sticky_seconds for trait in traits)):
            forward = replace(forward, sticky=True, sticky_seconds=min(seconds, _LONGEST_STICKINESS))
        for fault in action_faults(self._context.settings, (forward,), route.listener.protocol):
            raise fault
        return forward

    def _traits(self, arn: str) -> GroupTraits:
        group = self._own.get(arn)
        if group is None or group.arn:
            return self._context.facts.traits_of(arn)
        return GroupTraits.of(group.ip_address_type, group.protocol_version, group.attributes or {})

    def _note(self, route: "_Route", wrong: str, remedy: str) -> None:
        self._notes.setdefault((route.rule.owner, wrong, remedy), []).append(str(route))


class _Route:
    """One of the owner's wanted rules, in its place."""

    def __init__(
        self, rule: Rule, listener: Listener, serving: Rule | None, ahead: set[str], successor: Rule | None = None
    ) -> None:
        self.rule = rule
        self.listener = listener
        self.is_frozen = bool(rule.arn)  # it has been copied from AWS
        self.serving = rule if self.is_frozen else serving  # the live rule with its conditions
        self.ahead = ahead  # the identities of the owner's earlier rules
        self.successor = successor  # of a live rule whose edit is delayed: what it is to become

    def __str__(self) -> str:
        return f"{self.rule.describe() or 'the default backend'} on port {self.listener.port}"


def _sends_alike(old: Targets, new: Targets, own_targets: Targets) -> bool:
    """Whether guests get the same share, in the same groups. Weights that were rounded are then not rounded again."""
    own_groups = {target.group for target in own_targets}
    have_same_groups = {target.group for target in old} == {target.group for target in new}
    guests = Counter(target.group for target in old if target.group not in own_groups)
    return have_same_groups and all(_percent(old, {group}) == _percent(new, {group}) for group in guests)
