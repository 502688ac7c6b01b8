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
    """What one route asks for."""

    rules: dict[int, list[tuple[Rank, Rule]]] = field(default_factory=dict)  # by port, in the route's own order
    forwards: dict[int, Forward | None] = field(default_factory=dict)
    groups: dict[str, TargetGroup] = field(default_factory=dict)


class RouteBuilder:
    """Builds one route's part. Raises ConfigError if the route cannot be served as it is written."""

    def __init__(self, setup: BalancerSetup, attachment: RouteAttachment) -> None:
        self._setup = setup
        self._attachment = attachment
        self._route = attachment.route
        self._backends = Backends(setup, attachment)
        self.part = RoutePart(groups=self._backends.groups)

    def check_references(self) -> None:
        """Looks up the backends of a route that gets no traffic. Its status must still say whether they exist."""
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
            self._attachment.refusal = fault
            extension = RuleSpec()
            last = text_response("500")
        guards, secret = filters.authentication(extension, namespace, context)
        if guards and protocol != "HTTPS":
            guards, secret = (), None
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
                whole = Rule(
                    conditions,
                    (*guards, action),
                    transforms,
                    client_secret=secret,
                    tags=tags,
                    owner=self._attachment.owner,
                )
                pieces = split(conditions)
                built += [(rank, replace(whole, conditions=piece, is_split=len(pieces) > 1)) for piece in pieces]
                check_rule_count(len(built) + sum(map(len, self.part.rules.values())))
        return built

    def _last_action(self, rule: RouteRule, extension: RuleSpec, protocol: str) -> Action:
        targets = self._backends.weighted(rule.backend_refs, protocol)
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
