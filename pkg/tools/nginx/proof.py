"""Asks nginx's model and an ALB's stack the same requests for one host, and has the plan's judge compare them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pkg.k8s.meta import Ref
from pkg.model.evaluation import Request, meets
from pkg.model.probes import ANY_WORD, describe_request, distinguishing_requests
from pkg.model.routing import HOST, Rule, receiving_groups
from pkg.model.stack import Stack, reference
from pkg.model.traffic import Answer, TrafficModel
from pkg.tools.nginx.conditions import literal_start
from pkg.tools.nginx.entrance import Entrance
from pkg.tools.nginx.model import NginxModel, normal_path
from pkg.tools.nginx.routes import Route
from pkg.tools.nginx.servers import Server
from pkg.tools.plan.backends import Backends, ServiceBackend
from pkg.tools.plan.impact import Impact, impacts_on


class Difference(NamedTuple):
    ingress: Ref  # whose request it is
    impact: Impact


class HostProof:
    def __init__(
        self,
        server: Server,
        routes: Mapping[str, Sequence[Route]],
        entrance: Entrance,
        stack: Stack,
        backends: Backends,
    ) -> None:
        self._server = server
        self._host = server.host.replace("*", ANY_WORD) or f"{ANY_WORD}.example"
        self._groups = {key: group for group in stack.target_groups for key in (group.arn, reference(group.id))}
        self._backends = backends
        self.before = NginxModel(server, routes, entrance, backends.name)
        self.after = TrafficModel(_for_host(stack, self._host), name_of=self._name_of)
        self._routes = [route for its_routes in routes.values() for route in its_routes]
        self.requests = list(dict.fromkeys(self._requests()))

    def _name_of(self, key: str) -> str:
        binding = self._groups[key].binding if key in self._groups else None
        return self._backends.name(ServiceBackend.of(binding.namespace, binding.spec)) if binding else key

    def _requests(self) -> Iterator[Request]:
        """Yields those that tell two stacks apart, and for one of each kind some that are near it."""
        regexes = dict.fromkeys(regex for route in self._routes if route.path for regex in route.path.regex_values)
        kinds = set()
        for probe in distinguishing_requests(self.before, self.after):
            request = dataclasses.replace(probe, host=self._host)
            yield request
            hop, listener = self.before.hop(request), self.after.listener_for(request)
            only_redirects = listener and not listener.rules and hop.location
            if only_redirects or (kind := (request.port, request.path, id(hop.rule))) in kinds:
                continue
            kinds.add(kind)
            # One match of a regular expression does not stand for all.
            paths = _near(request.path) if regexes else []
            paths += [path for regex in regexes for path in _starts(regex)] if request.path == f"/{ANY_WORD}" else []
            route = self.before.route_of(hop)
            paths += _spellings(request.path) if route and route.guard else []
            yield from (dataclasses.replace(request, path=path) for path in paths)
            if hop.location or (route and route.rewrite):
                yield dataclasses.replace(request, query="q=1")

    def differences(self) -> Iterator[Difference]:
        """Yields one request for each pair of rules that answer differently.

        What is said once for all hosts is left out, unless it exposes a backend.
        """
        seen = set()
        for impact in self._impacts():
            request, before, after = impact.request, impact.before, impact.after
            is_plain = normal_path(request.path) == request.path and self.before.listener_for(request)
            only_leads_there = before.hops[0] == after.hops[0] and len(before.hops) > 1 and before.hops[1].encrypted
            pair = id(before.hops[0].rule), id(after.hops[0].rule), request.port, after.hops[0].refused, impact.exposure
            if (impact.exposure or (is_plain and (not only_leads_there or after.last.refused))) and pair not in seen:
                seen.add(pair)
                rules = (hop.rule for hop in reversed(before.hops) if hop.rule)
                yield Difference(next((rule.owner for rule in rules), self._server.owner.ingress.ref), impact)

    def _impacts(self) -> Iterable[Impact]:
        judged = {impact.request: impact for impact in impacts_on(self.requests, self.before, self.after)}
        has_other_guards = any(
            route.shut or route.options.guards.needs_web_acl or route.options.protocol.endswith("S")
            for route in self._routes
        )
        for request in self.requests if has_other_guards else ():
            before, after = self.before.answer(request), self.after.answer(request)
            if reason := self._lost_guard(before, after):
                impact = judged.get(request) or Impact(describe_request(request), request, before, after)
                judged[request] = dataclasses.replace(impact, exposure=impact.exposure or reason)
        return judged.values()

    def _lost_guard(self, before: Answer, after: Answer) -> str:
        """Returns why a request is exposed, for the guards that the traffic model does not have."""
        route, rule, balancer = self.before.route_of(before.last), after.last.rule, self.after.balancer
        if not route or not route.targets or not after.last.backends or not balancer:
            return ""
        guards = route.options.guards
        if guards.needs_web_acl and not (balancer.wafv2_acl or balancer.waf_acl):
            return "it had to pass ModSecurity"
        if route.shut and route.shut not in (guards.no_sign_in, guards.no_web_acl):
            return f"it had to pass {route.shut.field}"
        groups = (self._groups.get(key) for key in (receiving_groups(rule.actions) if rule else ()))
        is_plain = any(group and group.protocol == "HTTP" for group in groups)
        is_same = after.last.backends == before.last.backends
        return "it reached its pods by TLS" if is_plain and is_same and route.options.protocol.endswith("S") else ""


def _for_host(stack: Stack, host: str) -> Stack:
    """Returns the stack as one host meets it, with no condition on hosts. So no redirect is followed to another."""

    def rules_of(rules: Sequence[Rule]) -> Iterator[Rule]:
        for rule in rules:
            condition = rule.condition(HOST)
            if condition is None or meets(Request(host), condition):
                yield replace(rule, conditions=tuple(its for its in rule.conditions if its is not condition))

    balancers = (
        replace(balancer, listeners=tuple(replace(its, rules=tuple(rules_of(its.rules))) for its in balancer.listeners))
        for balancer in stack.load_balancers
    )
    return replace(stack, load_balancers=tuple(balancers), target_groups=())


def _starts(regex: str) -> list[str]:
    start = literal_start(regex)[0]
    return [start, f"{start}/{ANY_WORD}"] if start.startswith("/") else []


def _near(path: str) -> list[str]:
    return [path.upper().replace(ANY_WORD.upper(), ANY_WORD), path + ANY_WORD, f"{path.rstrip('/')}/{ANY_WORD}/"]


def _spellings(path: str) -> list[str]:
    """Returns other ways to write a path that nginx takes for the same."""
    return [f"/{path}", f"/{ANY_WORD}/..{path}", *([f"/%{ord(path[1]):02x}{path[2:]}"] if path[1:2].isalnum() else [])]
