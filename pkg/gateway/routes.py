"""What one route adds to its Gateway: rules on an ALB, or a listener's action on an NLB."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.annotations.syntax import parse_cidr
from pkg.building.limits import action_faults, check_rule_count, condition_faults
from pkg.building.splitting import split
from pkg.building.tags import checked_tags, with_defaults
from pkg.gateway import filters
from pkg.gateway.attachment import RouteAttachment
from pkg.gateway.backends import Backends
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault
from pkg.gateway.matches import Rank, conditions_for
from pkg.gateway.shares import Shares, has_been_taken_away, serves_among_valid
from pkg.k8s.gateway import Match, RouteRule
from pkg.k8s.gateway_settings import RuleSpec
from pkg.model.intent import Guard, GuardType
from pkg.model.problems import ConfigError, Problem, Problems
from pkg.model.routing import (
    SOURCE_IP,
    Action,
    Actions,
    ClientSecret,
    Condition,
    FixedResponse,
    Forward,
    Redirect,
    Rule,
    Weighted,
    groups_of,
    text_response,
)
from pkg.model.stack import Listener, TargetGroup
from pkg.model.verdicts import demands_sign_in

LiveActions = Mapping[tuple[int, str], Actions]  # by port and identity: those of the rule that serves


@dataclass
class RoutePart:
    """What one route asks for."""

    rules: dict[int, list[tuple[Rank, Rule]]] = field(default_factory=dict)  # by port, in the route's own order
    forwards: dict[int, Forward | None] = field(default_factory=dict)
    groups: dict[str, TargetGroup] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)
    dead_ends: dict[Problem, set[str]] = field(default_factory=dict)  # with the identities of their rules
    securing: set[str] = field(default_factory=set)  # see `Judged.securing`


@dataclass(frozen=True)
class _Asked:
    """One of a route's rules on one listener, apart from its matches."""

    field: str
    rule: RouteRule
    extension: RuleSpec
    shares: Shares
    checks: Actions  # its sign-in or token check
    secret: ClientSecret | None
    last: Action
    unreadable_filter: Fault | None


class RouteBuilder:
    """Builds one route's part. Raises ConfigError if the route cannot be served as it is written."""

    def __init__(self, setup: BalancerSetup, attachment: RouteAttachment, live: LiveActions) -> None:
        self._setup = setup
        self._attachment = attachment
        self._route = attachment.route
        self._live = live
        self._backends = backends = Backends(setup, attachment)
        self._secure: dict[int, set[str]] = {}  # by HTTPS port: the route's hostnames
        self._placed: set[tuple[int, str]] = set()  # each rule's port and identity
        self.part = RoutePart(groups=backends.groups, guards=backends.guards, securing=backends.securing)

    def check_references(self) -> None:
        """Looks up the backends of a route that gets no traffic. Its status must still say whether they exist."""
        backends = Backends(self._setup, self._attachment)
        for rule in self._route.spec.rules:
            backends.shares(rule.backend_refs, "HTTP" if self._route.KIND in ("HTTPRoute", "GRPCRoute") else "TCP")

    def add_forward(self, listener: Listener, sticky: bool) -> None:
        refs = [ref for rule in self._route.spec.rules for ref in rule.backend_refs]
        shares, identity = self._backends.shares(refs, listener.protocol), Rule((), ()).identity
        live = self._live_actions(listener.port, identity)
        is_dead_end = self._note_dead_end("spec.rules", shares, identity, live)
        targets = shares.among_valid()
        # With no backend at all the listener goes. But the judge must see where the requests that it serves would go.
        if shares.invalid and (targets or (is_dead_end and groups_of(live))):
            targets = self._with_invalid_share(shares, listener, live)
        if "QUIC" in listener.protocol and len(targets) == 1:  # such a forward takes no weight
            targets = (Weighted(targets[0].group),)
        forward = self.part.forwards[listener.port] = Forward(targets, sticky) if targets else None
        for fault in action_faults(self._setup.context.settings, (forward,), listener.protocol) if forward else ():
            raise fault

    def add_rules(self, listeners: Sequence[tuple[Listener, set[str]]]) -> None:
        """Builds the rules on each listener, for the hostnames that the route serves there."""
        self._secure = {listener.port: names for listener, names in listeners if listener.protocol == "HTTPS" and names}
        matches = sum(len(rule.matches) or 1 for rule in self._route.spec.rules)
        for listener, hostnames in listeners:
            check_rule_count(sum(map(len, self.part.rules.values())) + matches * len(hostnames))
            rules = self.part.rules[listener.port] = []
            for number, rule in enumerate(self._route.spec.rules):
                field_name = f"spec.rules[{number}]"
                try:
                    rules += self._rules(self._read(field_name, rule, listener), listener, sorted(hostnames))
                except ConfigError as fault:
                    raise ConfigError(f"in {field_name}, {fault.wrong}", fault.remedy) from None

    def _live_actions(self, port: int, identity: str) -> Actions:
        """Returns the actions of the rule in AWS. A rule that is not there counts as one that finds nothing."""
        return self._live.get((port, identity), (text_response("404"),))

    def _read(self, field_name: str, rule: RouteRule, listener: Listener) -> _Asked:
        context, namespace = self._setup.context, self._route.namespace
        self._attachment.notes += [
            f"{part} cannot be done by an ALB, and has no effect" for part in filters.ignored_parts(rule)
        ]
        try:
            extension = filters.rule_configuration(rule, namespace, context)
        except Fault as fault:  # it may have guarded the backend
            self._attachment.refusal = fault
            return _Asked(field_name, rule, RuleSpec(), Shares(), (), None, text_response("500"), fault)
        shares = self._backends.shares(rule.backend_refs, listener.protocol)
        if last := _own_answer(rule, extension):
            shares = Shares()
        else:
            last = _forward(extension, shares.among_valid())
        checks, secret = filters.authentication(extension, namespace, context)
        return _Asked(field_name, rule, extension, shares, checks, secret, last, None)

    def _tags(self, extension: RuleSpec) -> dict[str, str]:
        settings, problems = self._setup.context.settings, Problems()
        tags = with_defaults(settings, checked_tags(settings, extension.tags, self._route.ref, "", problems))
        for problem in problems:
            if problem.blocking:
                raise ConfigError(f"in its ListenerRuleConfiguration, {problem.wrong}", problem.remedy)
            self._attachment.notes.append(f"in its ListenerRuleConfiguration, {problem.wrong}")
        return tags

    def _rules(self, asked: _Asked, listener: Listener, hostnames: list[str]) -> list[tuple[Rank, Rule]]:
        settings, tags = self._setup.context.settings, self._tags(asked.extension)
        built = []
        reached = set()  # the identities of those that no earlier rule of the route takes the requests of
        for index, match in enumerate(asked.rule.matches or (Match(),)):
            for hostname in hostnames:
                conditions, rank = self._conditions(asked, index, hostname)
                for wrong in (
                    *condition_faults(conditions),
                    *action_faults(settings, (asked.last,), listener.protocol),
                ):
                    raise wrong
                action, transforms = asked.last, filters.transforms_for(asked.rule, match)
                if isinstance(action, Redirect):
                    action, transforms = filters.without_loop(action, transforms, listener)
                pieces = split(conditions)
                for piece in pieces:
                    rule = Rule(
                        piece, (action,), transforms, tags=tags, owner=self._route.ref, is_split=len(pieces) > 1
                    )
                    if (listener.port, rule.identity) not in self._placed:
                        self._placed.add((listener.port, rule.identity))
                        reached.add(rule.identity)
                        self._note_what_leads_nowhere(asked, listener, rule.identity)
                    built.append((rank, self._completed(rule, asked, index, listener)))
                check_rule_count(len(built) + sum(map(len, self.part.rules.values())))
        for guard in _guards_of(asked):
            self.part.guards.append(
                dataclasses.replace(guard, ports=frozenset([listener.port]), rules=frozenset(reached))
            )
        return built

    def _conditions(self, asked: _Asked, index: int, hostname: str) -> tuple[tuple[Condition, ...], Rank]:
        match = (asked.rule.matches or (Match(),))[index]
        conditions, rank = conditions_for(match, hostname, self._route.KIND == "GRPCRoute")
        return conditions + _sources(asked.extension, index), rank

    def _completed(self, rule: Rule, asked: _Asked, index: int, listener: Listener) -> Rule:
        """Returns the rule with its sign-in, and with the share of its invalid backends."""
        live = self._live_actions(listener.port, rule.identity)
        last = rule.actions[-1]
        if asked.checks and listener.protocol != "HTTPS":
            if isinstance(last, Forward) and self._must_redirect(asked, index, rule.identity, live):
                port = 443 if 443 in self._secure else min(self._secure)
                return replace(rule, actions=(Redirect("HTTP_301", "HTTPS", port=str(port)),), transforms=())
            self._attachment.notes.append("an ALB authenticates only on HTTPS, so plain HTTP is not checked")
        if isinstance(last, Forward) and asked.shares.invalid:
            last = replace(last, targets=self._with_invalid_share(asked.shares, listener, live))
            for fault in action_faults(self._setup.context.settings, (last,), listener.protocol):
                raise fault
        if listener.protocol != "HTTPS":
            return replace(rule, actions=(last,))
        return replace(rule, actions=(*asked.checks, last), client_secret=asked.secret)

    def _must_redirect(self, asked: _Asked, index: int, identity: str, live: Actions) -> bool:
        """Whether a rule on plain HTTP sends its clients to HTTPS, to be checked there.

        Upstream forwards them unchecked. A rule that already serves like that is left so.
        """
        if not (self._secure and demands_sign_in(asked.checks[0])):
            return False
        if not groups_of(live):
            return True
        # We give HTTPS its sign-in before HTTP redirects there. So for a moment AWS looks as upstream leaves it.
        has_begun = identity in self._setup.context.state.judged_of(self._route.ref).securing
        if not has_begun and self._is_checked_on_https(asked, index):
            return False
        self.part.securing.add(identity)
        return True

    def _is_checked_on_https(self, asked: _Asked, index: int) -> bool:
        """Whether AWS has a sign-in on a rule for the same match."""
        for port, hostnames in self._secure.items():
            for hostname in hostnames:
                conditions, _ = self._conditions(asked, index, hostname)
                if any(len(self._live_actions(port, Rule(piece, ()).identity)) > 1 for piece in split(conditions)):
                    return True
        return False

    def _with_invalid_share(self, shares: Shares, listener: Listener, live: Actions) -> tuple[Weighted, ...]:
        if shares.among_valid() and serves_among_valid(self._setup, shares, live):
            self._attachment.notes.append("the valid backends keep the invalid ones' share, as they had it already")
            return shares.among_valid()
        return shares.with_empty_group(self._backends.empty_group(shares, listener.protocol))

    def _note_what_leads_nowhere(self, asked: _Asked, listener: Listener, identity: str) -> None:
        if fault := asked.unreadable_filter:
            self._add_dead_end(f"{asked.field}.filters", fault, identity)
        self._note_dead_end(asked.field, asked.shares, identity, self._live_actions(listener.port, identity))

    def _note_dead_end(self, field_name: str, shares: Shares, identity: str, live: Actions) -> bool:
        """Tells the judge of a backend that is not there, and returns whether the rule has one."""
        for ref, fault in shares.invalid:
            if not has_been_taken_away(self._setup, self._route, ref, fault, live):
                self._add_dead_end(f"{field_name}.backendRefs", fault, identity)
                return True
        return False

    def _add_dead_end(self, field_name: str, fault: Fault, identity: str) -> None:
        problem = Problem(self._route.ref, field_name, fault.wrong, fault.remedy)
        self.part.dead_ends.setdefault(problem, set()).add(identity)


def _guards_of(asked: _Asked) -> Iterator[Guard]:
    yield from filters.unbuilt_guards(asked.rule, asked.extension, asked.field)
    for check in filter(demands_sign_in, asked.checks):
        wrong = "plain HTTP reaches the backend without the check of its ListenerRuleConfiguration, which needs HTTPS"
        remedy = "Attach the route to HTTPS listeners alone, with sectionName"
        yield Guard(GuardType.SIGN_IN, f"{asked.field}.filters", wrong, remedy, action=check)


def _own_answer(rule: RouteRule, extension: RuleSpec) -> Action | None:
    """Returns the response or the redirect of a rule that uses no backend."""
    for action in extension.actions:
        if fixed := action.fixed_response_config:
            return FixedResponse(str(fixed.status_code), fixed.content_type, fixed.message_body)
    query = next((action.redirect_config.query for action in extension.actions if action.redirect_config), None)
    for route_filter in rule.filters:
        if route_filter.request_redirect:
            return filters.redirect_to(route_filter.request_redirect, "#{query}" if query is None else query)
    if query is not None:
        raise ConfigError(
            "its ListenerRuleConfiguration has a redirect, and the rule has none", "Add a RequestRedirect filter"
        )
    return None


def _forward(extension: RuleSpec, targets: tuple[Weighted, ...]) -> Action:
    if not targets:
        return text_response("500")
    forward = next((action.forward_config for action in extension.actions if action.forward_config), None)
    if forward and (stickiness := forward.target_group_stickiness_config):
        return Forward(targets, stickiness.enabled, stickiness.duration_seconds)
    return Forward(targets)


def _sources(extension: RuleSpec, match_index: int) -> tuple[Condition, ...]:
    """Returns the source-ip conditions that a ListenerRuleConfiguration adds to one of the rule's matches."""
    conditions = []
    for condition in extension.conditions:
        if condition.match_indexes is not None and match_index not in condition.match_indexes:
            continue
        try:
            for cidr in condition.source_ip_config.values:
                parse_cidr(cidr)
        except ValueError as error:
            raise ConfigError(f"in its ListenerRuleConfiguration, {error}", "Give one such as 192.0.2.1/32") from None
        conditions.append(Condition(SOURCE_IP, condition.source_ip_config.values))
    return tuple(conditions)
