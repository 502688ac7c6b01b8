"""What one route adds to its Gateway: rules on an ALB, or a listener's action on an NLB."""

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
from pkg.k8s.gateway import Match, RouteRule
from pkg.k8s.gateway_settings import RuleSpec
from pkg.model.problems import ConfigError, Problems
from pkg.model.routing import (
    SOURCE_IP,
    Action,
    Condition,
    FixedResponse,
    Forward,
    Redirect,
    Rule,
    Weighted,
    text_response,
)
from pkg.model.stack import Listener, TargetGroup


@dataclass
class RoutePart:
    rules: dict[int, list[tuple[Rank, Rule]]] = field(default_factory=dict)  # by port, in the route's own order
    forwards: dict[int, Forward | None] = field(default_factory=dict)
    groups: dict[str, TargetGroup] = field(default_factory=dict)


class RouteBuilder:
    """Raises ConfigError for a route that cannot be served as it is written."""

    def __init__(self, setup: BalancerSetup, attachment: RouteAttachment) -> None:
        self._setup, self._attachment, self._route = setup, attachment, attachment.route
        self._backends = Backends(setup, attachment)
        self.part = RoutePart(groups=self._backends.groups)

    def check_references(self) -> None:
        """For a route that gets no traffic, whose status must still say whether its backends exist."""
        backends = Backends(self._setup, self._attachment)
        for rule in self._route.spec.rules:
            backends.weighted(rule.backend_refs, "HTTP" if self._route.KIND in ("HTTPRoute", "GRPCRoute") else "TCP")

    def add_forward(self, listener: Listener, sticky: bool) -> None:
        targets = self._backends.weighted(
            [ref for rule in self._route.spec.rules for ref in rule.backend_refs], listener.protocol
        )
        if "QUIC" in listener.protocol and len(targets) == 1:  # such a forward takes no weight
            targets = (Weighted(targets[0].group),)
        forward = self.part.forwards[listener.port] = Forward(targets, sticky) if targets else None
        for fault in action_faults(self._setup.context.settings, (forward,), listener.protocol) if forward else ():
            raise fault

    def add_rules(self, listener: Listener, hostnames: set[str]) -> None:
        matches = sum(len(rule.matches) or 1 for rule in self._route.spec.rules)
        check_rule_count(sum(map(len, self.part.rules.values())) + matches * len(hostnames))
        rules = self.part.rules[listener.port] = []
        for number, rule in enumerate(self._route.spec.rules):
            try:
                rules += self._rules(rule, listener, sorted(hostnames))
            except ConfigError as fault:
                raise ConfigError(f"in spec.rules[{number}], {fault.wrong}", fault.remedy) from None

    def _rules(self, rule: RouteRule, listener: Listener, hostnames: list[str]) -> list[tuple[Rank, Rule]]:
        protocol = listener.protocol
        context, namespace = self._setup.context, self._route.namespace
        self._attachment.notes += [
            f"{part} cannot be done by an ALB, and has no effect" for part in filters.ignored_parts(rule)
        ]
        try:
            extension = filters.rule_configuration(rule, namespace, context)
            last = self._last_action(rule, extension, protocol)
        except Fault as fault:  # it may have guarded the backend
            self._attachment.refusal, extension, last = fault, RuleSpec(), text_response("500")
        first, secret = filters.authentication(extension, namespace, context)
        if first and protocol != "HTTPS":
            first, secret = (), None
            self._attachment.notes.append(
                "an ALB authenticates only on HTTPS, so plain HTTP reaches the backend unchecked"
            )
        problems = Problems()
        tags = with_defaults(
            context.settings, checked_tags(context.settings, extension.tags, self._route.ref, "", problems)
        )
        for problem in problems:
            if problem.blocking:
                raise ConfigError(f"in its ListenerRuleConfiguration, {problem.wrong}", problem.remedy)
            self._attachment.notes.append(f"in its ListenerRuleConfiguration, {problem.wrong}")
        built = []
        for index, match in enumerate(rule.matches or (Match(),)):
            for hostname in hostnames:
                conditions, rank = conditions_for(match, hostname, self._route.KIND == "GRPCRoute")
                conditions += _sources(extension, index)
                for wrong in (*condition_faults(conditions), *action_faults(context.settings, (last,), protocol)):
                    raise wrong
                action, transforms = last, filters.transforms_for(rule, match)
                if isinstance(last, Redirect):
                    action, transforms = filters.without_loop(last, transforms, listener)
                whole = Rule(conditions, (*first, action), transforms, secret, tags, self._attachment.owner)
                pieces = split(conditions)
                built += [(rank, replace(whole, conditions=piece, is_split=len(pieces) > 1)) for piece in pieces]
                check_rule_count(len(built) + sum(map(len, self.part.rules.values())))
        return built

    def _last_action(self, rule: RouteRule, extension: RuleSpec, protocol: str) -> Action:
        targets = self._backends.weighted(rule.backend_refs, protocol)
        if fixed := next(
            (found.fixed_response_config for found in extension.actions if found.fixed_response_config), None
        ):
            return FixedResponse(str(fixed.status_code), fixed.content_type, fixed.message_body)
        query = next((found.redirect_config.query for found in extension.actions if found.redirect_config), None)
        if redirect := next((found.request_redirect for found in rule.filters if found.request_redirect), None):
            return filters.redirect_to(redirect, "#{query}" if query is None else query)
        if query is not None:
            raise ConfigError(
                "its ListenerRuleConfiguration has a redirect, and the rule has none", "Add a RequestRedirect filter"
            )
        if not targets:
            return text_response("500")
        sticky = next(
            (a.forward_config.target_group_stickiness_config for a in extension.actions if a.forward_config), None
        )
        return Forward(targets, sticky.enabled, sticky.duration_seconds) if sticky else Forward(targets)


def _sources(extension: RuleSpec, match_index: int) -> tuple[Condition, ...]:
    found = [
        one.source_ip_config.values
        for one in extension.conditions
        if one.match_indexes is None or match_index in one.match_indexes
    ]
    try:
        for value in (value for values in found for value in values):
            parse_cidr(value)
    except ValueError as error:
        raise ConfigError(f"in its ListenerRuleConfiguration, {error}", "Give one such as 192.0.2.1/32") from None
    return tuple(Condition(SOURCE_IP, values) for values in found)
