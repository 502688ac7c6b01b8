"""Which security groups a load balancer has. Its targets may admit it only by a group that is to go.

The new groups come first, beside the old. Then the nodes are opened to them, for the old targets too. Where the node
rules are not ours, or a target group has no binding, the old targets must hand over instead. An old group also admits
clients, and that limits its stay:

    The old group admits                   It waits for node rules    It waits for a handover
    nobody whom the new ones shut out      without limit              without limit
    others too                             briefly; see `admission`   not at all, and the plan says so

A new group that only adds clients comes after the rules that keep those from a backend.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.building.security_groups import EVERYBODY
from pkg.building.target_groups import transports
from pkg.deploy.change import Change, EndStateRisk, Stage, Verb, differing, milestones
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources import guests
from pkg.deploy.resources.admission import DELAYED_GUARD, may_delay_guard
from pkg.deploy.resources.backend_group import shared_group_of
from pkg.deploy.resources.binding import admitting
from pkg.deploy.resources.load_balancer import DESCRIPTION
from pkg.deploy.resources.permissions import covers
from pkg.deploy.resources.routing_order import new_redirects, redirected_to
from pkg.k8s.bindings import group_peers, peer_groups
from pkg.model.network import family_of
from pkg.model.stack import LoadBalancer, Permission, SecurityGroup, Stack, is_reference, reference

_FIELDS = "security_groups", "private_link_rules"
_MOST_GROUPS = 5  # of one load balancer
_SHUT_OUT = EndStateRisk("clients that only the dropped groups admit are shut out")
_CUT_OFF = "no order of writes keeps old targets that admit only the dropped groups, without admitting strangers"
_NO_ROOM = "there is no room for old and new groups together, so targets that admit only the old ones are cut off"
_NODE_RULES = "the node rules to admit the new security group"
_GUESTS = "the nodes of guest clusters to admit the new security group"
_HANDOVER = "the old targets to hand over"
_CLOSING_PORT = "the redirects and the frontend NLB to leave a port that closes"
_RULES = "the rules that its new clients are to meet"


@dataclass(frozen=True)
class _OthersGroups:
    """The groups that are not the stack's own, by id. They are read only while a load balancer's groups change."""

    groups: Mapping[str, SecurityGroup]


class AttachedGroups(ResourceKind):
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def observe(self, wanted: Stack, observed: Observed) -> Observed:
        own = {reference(group.id): group.arn for group in reversed(observed.live.security_groups)}
        arns = own | shared_group_of(observed)
        involved: set[str] = set()
        for live in observed.live.load_balancers:
            if (balancer := wanted.balancer(live.id)) and balancer.scheme == live.scheme:
                named = {arns.get(group, group) for group in balancer.security_groups}
                if named != set(live.security_groups):
                    involved |= {group for group in (*named, *live.security_groups) if not is_reference(group)}
        if not involved:
            return observed
        try:
            groups = lookups.security_groups_by_id(self._aws, involved.difference(own.values()))
        except AwsError:
            return observed  # a group that is not known is taken to admit strangers
        return dataclasses.replace(observed, of_kinds=(*observed.of_kinds, _OthersGroups(groups)))

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        for wanted in comparison.wanted.load_balancers:
            live = comparison.live_balancers.get(wanted.arn) or replace(wanted, private_link_rules=None)
            if differing(live, wanted, _FIELDS):
                yield from _GroupChanges(comparison, live, wanted).changes()


class _GroupChanges:
    def __init__(self, comparison: Comparison, live: LoadBalancer, wanted: LoadBalancer) -> None:
        self._comparison = comparison
        self._live = live
        self._wanted = wanted
        self._dropped = set(live.security_groups) - set(wanted.security_groups)
        self._bindings = {binding.spec.target_group_arn: binding for binding in comparison.observed.bindings}
        self._serving = {group for listener in live.listeners for group in listener.forwarded_groups()}
        self._serving |= guests.groups_that_hand_over(live, self._final)
        self._bound = {group.arn for group in comparison.wanted.target_groups if group.binding}  # or soon to be
        # The group that the builder has the nodes admit, if their rules are ours.
        peers = (group_peers(group.binding.spec) for group in comparison.final.target_groups if group.binding)
        self._source = next((peer for named in peers for peer in named if peer in wanted.security_groups), None)

    def changes(self) -> Iterator[Change]:
        if withheld := self._withheld():
            return self._join_all_but(withheld)
        return self._exchange()

    def _withheld(self) -> set[str]:
        """Returns the new groups whose clients would meet a rule that is to change, and for which nothing waits."""
        staging, live, wanted = self._comparison.staging, set(self._live.security_groups), self._wanted.security_groups
        ports = {listener.port for listener in self._live.listeners}
        ports = {port for port in ports if (self._live.arn, port) in staging.guarding_ports}
        if not ports or self._dropped - self._harmless or any(new_redirects(self._comparison)):
            return set()
        own = {group.arn for group in self._comparison.final.security_groups}
        new = set(wanted) - live - ({self._source} - own)  # the shared backend group admits no client
        withheld = {group for group in new if not self._is_covered(group, live, ports)}
        may_be_needed = self._source in withheld if self._source else bool(self._dropped)  # by the new targets
        is_delayed = any((self._live.arn, port) in staging.unguarded_ports for port in ports)
        has_room = len(live.union(wanted) - withheld) <= _MOST_GROUPS
        return withheld if has_room and not (may_be_needed and is_delayed) else set()

    def _join_all_but(self, withheld: set[str]) -> Iterator[Change]:
        groups = {*self._live.security_groups, *self._wanted.security_groups} - withheld
        interim = replace(self._wanted, security_groups=tuple(sorted(groups)))
        if first := self._setting(self._live, interim, ""):
            yield dataclasses.replace(first, part="add", provides=[(Stage.GUARDED, self._wanted.arn)])
        if last := self._setting(interim, self._wanted, ""):
            yield dataclasses.replace(last, waits_for=_RULES)

    def _exchange(self) -> Iterator[Change]:
        awaited = {self._awaited_for(group) for group in self._serving} - {""} if self._dropped else set()
        if self._dropped and guests.may_admit_old_groups(self._comparison, self._live, self._final):
            awaited.add(_GUESTS)
        if self._dropped and self._leads_to_a_closing_port():
            awaited.add(_CLOSING_PORT)
        staying, risk = self._staying(awaited)
        if awaited:
            yield from self._openings()
        first = self._setting(self._live, self._with(staying), risk)
        if first:
            provides = [*first.provides, (Stage.GUARDED, self._wanted.arn), (Stage.JOINED, self._wanted.arn)]
            yield dataclasses.replace(first, part="add" if staying else "", provides=provides)
        harmful = staying - self._harmless
        handing_over = (group for group in self._serving if self._awaited_for(group) == _HANDOVER)
        if last := self._setting(self._with(staying), self._with(()), self._risk(handing_over, harmful)):
            provides = list(last.provides)
            if harmful:  # their strangers must meet no new rule
                places = [(self._wanted.arn, listener.port) for listener in self._final.listeners]
                provides += [DELAYED_GUARD, *milestones(Stage.NARROWED, places)]
            follows = [(Stage.JOINED, self._wanted.arn)]
            yield dataclasses.replace(last, provides=provides, follows=follows, waits_for=min(awaited))

    def _leads_to_a_closing_port(self) -> bool:
        """Whether requests still come to a port that the new groups need not admit."""
        ports = redirected_to(self._live) - redirected_to(self._final)
        ports |= {remap.old.port for remap in self._comparison.staging.remaps if remap.balancer == self._live.arn}
        return not ports <= {listener.port for listener in self._final.listeners}

    def _staying(self, awaited: Collection[str]) -> tuple[set[str], str]:
        """Returns the dropped groups that stay for now, and the risk of letting the others go."""
        if not awaited:
            return set(), ""
        staying = self._harmless
        if _NODE_RULES in awaited and may_delay_guard(self._comparison):
            staying = self._dropped
        if len(staying) + len(self._wanted.security_groups) > _MOST_GROUPS:
            return set(), _NO_ROOM
        return staying, self._risk(filter(self._awaited_for, self._serving), self._dropped - staying)

    def _risk(self, target_groups: Iterable[str], dropped: set[str]) -> str:
        """Targets whose binding names no group may need any."""
        for group in target_groups if dropped else ():
            peers = peer_groups(self._bindings[group]) if group in self._bindings else ()
            if not peers or dropped.intersection(peers):
                return _CUT_OFF
        return ""

    def _awaited_for(self, group: str) -> str:
        """Returns what must happen before the group's targets can do without the dropped groups, if anything."""
        binding, comparison = self._bindings.get(group), self._comparison
        if self._source and (binding or group in self._bound):
            is_admitted = binding and binding.key in (comparison.observed.admitted_bindings or ())
            return "" if binding and is_admitted and self._source in peer_groups(binding) else _NODE_RULES
        if binding and not set(peer_groups(binding)).isdisjoint(self._wanted.security_groups):
            return ""
        return "" if group in self._final_groups else _HANDOVER

    def _openings(self) -> Iterator[Change]:
        """Opens the nodes for the groups that serve and are not built: those that leave, and a frozen member's."""
        comparison = self._comparison
        unbuilt = (self._serving & comparison.kept_groups) - {group.arn for group in comparison.wanted.target_groups}
        for group in comparison.live.target_groups:
            binding = self._bindings.get(group.arn)
            if not (self._source and binding and group.arn in unbuilt):
                continue
            if self._source not in peer_groups(binding) and not (binding.deleting or binding.unreadable):
                yield admitting(comparison, group, binding, self._source)

    @cached_property
    def _final(self) -> LoadBalancer:
        return next(other for other in self._comparison.final.load_balancers if other.arn == self._wanted.arn)

    @cached_property
    def _final_groups(self) -> set[str]:
        return self._comparison.final.forwarded_groups()

    @cached_property
    def _harmless(self) -> set[str]:
        """The dropped groups that admit, to the final ports, only clients whom the new groups admit too."""
        ports = {listener.port for listener in self._final.listeners}
        return {group for group in self._dropped if self._is_covered(group, self._wanted.security_groups, ports)}

    @cached_property
    def _known_groups(self) -> dict[str, SecurityGroup]:
        comparison = self._comparison
        read = comparison.observed.read_by_kind(_OthersGroups)
        own = (*comparison.live.security_groups, *comparison.final.security_groups)
        return {**(read.groups if read else {}), **{group.arn: group for group in own}}

    def _is_covered(self, group: str, others: Iterable[str], ports: Collection[int]) -> bool:
        """Whether the other groups admit every client that this one does, to those of the ports that are final."""
        known = self._known_groups
        rules = [rule for arn in others if arn in known for rule in known[arn].permissions]
        unknown = [Permission("-1", -1, -1, everybody) for everybody in EVERYBODY.values()]
        admitted = self._on_final_ports(known[group].permissions if group in known else unknown)
        return all(any(covers(rule, part) for rule in rules) for part in admitted if part.from_port in ports)

    def _on_final_ports(self, rules: Collection[Permission]) -> Iterator[Permission]:
        """Yields the part of each rule by which a client can reach a final listener."""
        for listener in self._final.listeners:
            for transport in transports(listener.protocol):
                for rule in rules:
                    part = Permission(transport.lower(), listener.port, listener.port, rule.source)
                    has_family = self._final.ip_address_type != "ipv4" or family_of(rule.source) == "ipv4"
                    if has_family and covers(rule, part):
                        yield part

    def _with(self, staying: Collection[str]) -> LoadBalancer:
        return replace(self._wanted, security_groups=tuple(sorted({*self._wanted.security_groups, *staying})))

    def _setting(self, before: LoadBalancer, after: LoadBalancer, risk: str) -> Change | None:
        """Returns the write that sets the groups, unless that is no change."""
        fields = differing(before, after, _FIELDS)
        if not fields:
            return None
        dropped = set(before.security_groups) - set(after.security_groups)
        return Change(
            DESCRIPTION,
            Verb.UPDATE,
            after,
            self._live.name,
            partial(_set_groups, after),
            fields=fields,
            owners=after.owners_of(*(field.name for field in fields)),
            provides=milestones(Stage.RELEASED, dropped),
            follows=[(Stage.EXISTS, after.arn), *milestones(Stage.USABLE, after.security_groups)],
            hidden=is_reference(after.arn),
            risk=risk or (_SHUT_OUT if dropped else ""),
        )


def _set_groups(balancer: LoadBalancer, session: ApplySession) -> None:
    arn, groups = session.arn(balancer.arn), sorted(map(session.arn, balancer.security_groups))
    session.elb(
        "SetSecurityGroups",
        LoadBalancerArn=arn,
        SecurityGroups=groups,
        EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic=balancer.private_link_rules,
    )
    enforced = balancer.private_link_rules or session.live.get(arn).private_link_rules
    session.live.update(arn, security_groups=tuple(groups), private_link_rules=enforced)
