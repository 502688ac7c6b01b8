"""What two clusters that share an ALB can tell of each other. They have nothing in common but AWS.

The owner writes its invitation into a tag of the ALB. A guest's rules have its cluster's and its stack's tags.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pkg.k8s.bindings import STACK_PREFIXES
from pkg.model.names import name_in
from pkg.model.overlap import OverlapIndex, covers
from pkg.model.owner import Owner
from pkg.model.routing import SOURCE_IP, Redirect, Rule, groups_of
from pkg.model.stack import CLUSTER_TAG, GUESTS_TAG, Listener, LoadBalancer, Stack, StackId, detail_of, with_details

Invitation = dict[str, int]  # by cluster: its share of the owner's requests, in percent
Awaited = tuple[Owner, str]  # an object, and what it waits for the other cluster to do

_ENTRY = re.compile(r"([A-Za-z0-9][-A-Za-z0-9_.:/@+]{0,127})(?:=([0-9]{1,3}))?")
_LONGEST_TAG = 256
_AWAITED = "awaited"
# An owner numbers its rules from 1. At AWS's default quota of 100 they never reach a guest's that begin here.
FIRST_GUEST_PRIORITY = 100
GUESTS_POLL_SECONDS = 15.0  # how often a guest that is served looks at the load balancer


def parse_invitation(entries: Iterable[str]) -> Invitation:
    """Reads entries such as `green` and `green=10`. Raises ValueError."""
    invitation: Invitation = {}
    for entry in entries:
        match = _ENTRY.fullmatch(entry)
        if match is None:
            raise ValueError(f"{entry[:60]!r} is neither CLUSTER nor CLUSTER=PERCENT")
        if match[1] in invitation:
            raise ValueError(f"it names {match[1]} twice")
        invitation[match[1]] = int(match[2] or 0)
    if sum(invitation.values()) > 100:
        raise ValueError("the shares come to more than 100")
    if len(as_tag(invitation)) > _LONGEST_TAG:
        raise ValueError(f"it is longer than the {_LONGEST_TAG} characters that fit into a tag")
    return invitation


def as_tag(invitation: Invitation) -> str:
    """AWS allows no comma in a tag."""
    return " ".join(f"{cluster}={share}" if share else cluster for cluster, share in sorted(invitation.items()))


def invitation_in(tags: Mapping[str, str]) -> Invitation:
    """Returns whom a load balancer's tags invite. A tag that cannot be read invites nobody."""
    try:
        return parse_invitation(tags.get(GUESTS_TAG, "").split())
    except ValueError:
        return {}


def invitation_of(balancer: LoadBalancer | None) -> Invitation:
    return invitation_in(balancer.tags if balancer else {})


class Maker(NamedTuple):
    cluster: str
    stack: StackId


def maker_of(tags: Mapping[str, str]) -> Maker | None:
    """Returns which controller has made a resource, if one has."""
    for prefix in STACK_PREFIXES:
        if CLUSTER_TAG in tags and (name := tags.get(f"{prefix}/stack")):
            return Maker(tags[CLUSTER_TAG], StackId(prefix, name))
    return None


def guest_of(tags: Mapping[str, str]) -> str:
    """Returns the cluster that has made a rule or a target group as a guest. It is empty for any other."""
    maker = maker_of(tags)
    return maker.cluster if maker and maker.stack.outside_balancer else ""


def redirected_to(listener: Listener) -> int | None:
    """Returns the port to which an HTTP listener sends all that no rule takes, as `ssl-redirect` has it do."""
    last = listener.default_actions[-1]
    if listener.protocol != "HTTP" or not isinstance(last, Redirect) or not last.port.isdecimal():
        return None
    return int(last.port) if last == Redirect(last.status_code, "HTTPS", port=last.port) else None


class GroupTraits(NamedTuple):
    """What decides whether target groups can share one forward action."""

    ip_address_type: str
    protocol_version: str | None
    sticky_seconds: int  # 0 if it keeps no client on one target

    @staticmethod
    def of(ip_address_type: str, protocol_version: str | None, attributes: Mapping[str, str]) -> "GroupTraits":
        seconds = attributes.get(f"stickiness.{attributes.get('stickiness.type', 'lb_cookie')}.duration_seconds", "")
        duration = int(seconds) if seconds.isascii() and seconds.isdecimal() else 86400
        is_sticky = attributes.get("stickiness.enabled") == "true"
        return GroupTraits(ip_address_type, protocol_version, duration if is_sticky else 0)


class Twins:
    """One guest's rules on one listener. The twin of an owner's rule is the guest's with the same conditions."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._places = {rule.identity: place for place, rule in reversed(list(enumerate(rules)))}
        self._screens = OverlapIndex((rule, place) for place, rule in enumerate(rules) if rule.screens_requests)

    def of(self, rule: Rule) -> Rule | None:
        place = self._places.get(rule.identity)
        return None if place is None else self._rules[place]

    def what_would_be_bypassed(self, rule: Rule, ahead: set[str]) -> str:
        """Returns what the guest asks for, and requests would miss if the owner's rule sent them to its twin's groups.

        `ahead` has the identities of the owner's earlier rules.
        """
        place = self._places[rule.identity]
        twin = self._rules[place]
        if not all(check in rule.actions for check in twin.actions[:-1]):
            return "another sign-in or token"
        if set(twin.transforms) != set(rule.transforms):
            return "another rewrite"
        for screen in (self._rules[other] for other in self._screens.overlapping(twin) if other < place):
            if screen.identity not in ahead:
                return f"an earlier rule for {screen.describe()}"
        return ""


def opening_rules(owners: Sequence[Rule], guests: Sequence[Rule]) -> Iterator[tuple[Rule, Rule]]:
    """Yields each guest's rule that serves a route to clients whom the owner's rule for it keeps out, with that."""
    twins = Twins(guests)
    limited = OverlapIndex((rule, rule) for rule in owners if rule.condition(SOURCE_IP) and not twins.of(rule))
    others = OverlapIndex((rule, rule) for rule in owners if not rule.condition(SOURCE_IP))
    for rule in (rule for rule in guests if groups_of(rule.actions)):
        sources = rule.condition(SOURCE_IP)
        for guarded in limited.overlapping(rule):
            route = Rule(tuple(condition for condition in guarded.conditions if condition.field != SOURCE_IP), ())
            allowed = guarded.condition(SOURCE_IP)
            admits_more = not (sources and allowed and set(sources.values) <= set(allowed.values))
            is_reached = not any(covers(other, rule) for other in others.overlapping(rule))
            if groups_of(guarded.actions) and covers(route, rule) and admits_more and is_reached:
                yield rule, guarded
                break


def with_awaited(balancer: LoadBalancer, awaited: Iterable[Awaited]) -> LoadBalancer:
    """Returns the wanted load balancer with what its objects wait for. They are not `Applied` until then."""
    return with_details(balancer, **{_AWAITED: tuple(dict.fromkeys(awaited)) or None})


def awaited_on(balancer: LoadBalancer) -> Sequence[Awaited]:
    return detail_of(balancer, _AWAITED) or ()


def placed(listener: Listener, priorities: Iterable[int], rules: Sequence[Rule]) -> Listener:
    """Returns the listener with these rules at those of the priorities that no foreign rule has."""
    foreign = {rule.priority for rule in listener.foreign_rules}
    free = tuple(priority for priority in priorities if priority not in foreign)
    ahead = tuple(replace(rule, priority=priority) for rule, priority in zip(rules, free, strict=False))
    return replace(listener, rules=(*ahead, *rules[len(ahead) :]), priorities=free)


def names_of_others_groups(stack: Stack) -> dict[str, str]:
    """Returns, by ARN, what to call the target groups of other clusters' rules."""
    own = {group.arn for group in stack.target_groups}
    rules = (rule for listener in stack.listeners() for rule in listener.foreign_rules)
    names: dict[str, str] = {}
    for rule in sorted(rules, key=lambda rule: bool(guest_of(rule.tags))):  # an owner's rule also names its guests'
        if maker := maker_of(rule.tags):
            names |= {arn: f"{name_in(arn)} of the cluster {maker.cluster}" for arn in groups_of(rule.actions) - own}
    return names
