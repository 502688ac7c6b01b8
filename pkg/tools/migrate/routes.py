"""A built stack's rules as HTTPRoutes: one for each Ingress, set of ports, and set of hosts with the same rules."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pkg.aws.client import batches
from pkg.k8s.core import SERVICE
from pkg.k8s.meta import Json, Ref, split_key
from pkg.model.names import name_in
from pkg.model.overlap import OverlapIndex, shadowed
from pkg.model.owner import Owner
from pkg.model.problems import Obstacle, Problem
from pkg.model.routing import HOST, Redirect, Rule, groups_of, text_response
from pkg.model.stack import Listener, Stack, TargetGroup, reference
from pkg.tools.migrate.actions import backend_refs, filters_of, rule_settings
from pkg.tools.migrate.matches import hostnames_of, left_out, matches_of, needs_regex
from pkg.tools.migrate.objects import ORIGIN_TAG, compact, new_object, own_tags, reference_to
from pkg.tools.migrate.world import World

_MOST_IN_A_ROUTE = 16  # rules, and hostnames


class _RouteRule(NamedTuple):
    owner: Owner
    suffix: str  # of its route's name
    host: str
    text: str  # as JSON
    groups: tuple[str, ...]


class Routes:
    def __init__(self, world: World, stack: Stack, gateway: Ref, first_member: Owner) -> None:
        self._world = world
        self._gateway = gateway
        self._first_member = first_member
        self._groups = {reference(group.id): group for group in stack.target_groups}
        self._ports: dict[_RouteRule, set[int]] = {}
        self._configurations: dict[tuple[Owner, str, str], Json] = {}
        self.notes: list[Problem] = []
        self.dropped: list[Problem] = []
        self.groups: list[tuple[str, TargetGroup]] = []  # each with the name of a route that uses it
        self.owners: dict[Owner, Owner] = {}  # by route: its Ingress
        balancer = stack.balancer()
        assert balancer
        # Over plain HTTP both kinds of object lose their sign-in, so one route can serve both ports.
        secure = [listener for listener in balancer.listeners if listener.protocol == "HTTPS"]
        self._signing_in = {
            (rule.owner, rule.identity, repr(rule.actions[-1])): rule.actions
            for listener in secure
            for rule in (*listener.rules, listener.default_rule)
        }
        for listener in balancer.listeners:
            self._add_listener(listener)
        self.routes = list(self._routes())

    @property
    def objects(self) -> list[Json]:
        return [*self.routes, *self._configurations.values()]

    def _add_listener(self, listener: Listener) -> None:
        unreachable = {id(rule): winner for rule, winner in shadowed(listener.rules)}
        default = [] if listener.default_actions == (text_response("404"),) else [listener.default_rule]
        by_regex: OverlapIndex[Rule] = OverlapIndex()
        for rule in (*listener.rules, *default):
            actions = self._signing_in.get((rule.owner, rule.identity, repr(rule.actions[-1])), rule.actions)
            winner, ref = unreachable.get(id(rule)), rule.owner or self._first_member
            if winner:
                wrong = f"its rule for {rule.describe()} is left out: that for {winner.describe()} takes its requests"
                self.notes.append(Problem(ref, "spec.rules", wrong, "Add it to a route if it should serve", False))
                continue
            # A route with a host comes before one without, whatever their paths.
            rivals = (
                other for other in by_regex.overlapping(rule) if rule.condition(HOST) or not other.condition(HOST)
            )
            as_regex = any(rivals)
            if as_regex or needs_regex(rule):
                by_regex.add(rule, rule)
            self.dropped += [Problem(ref, "spec.rules", fault.wrong, fault.remedy) for fault in left_out(rule)]
            try:
                self._add_rule(
                    replace(rule, owner=ref, actions=actions if listener.protocol == "HTTP" else rule.actions),
                    listener.port,
                    as_regex=as_regex,
                )
            except Obstacle as fault:
                self.dropped.append(Problem(ref, "spec.rules", fault.wrong, fault.remedy))

    def _add_rule(self, rule: Rule, port: int, *, as_regex: bool) -> None:
        if rule.conditions:
            suffix = "route"
        elif isinstance(rule.actions[-1], Redirect):
            suffix = "redirect"
        else:
            suffix = "default-route"
        groups = tuple(sorted(groups_of(rule.actions) & self._groups.keys()))
        for host in hostnames_of(rule):
            # A rule that replaces a prefix may have only one match.
            for match in matches_of(rule, as_regex=as_regex):
                filters = [*filters_of(rule, host, match, port), *self._extension(rule)]
                entry = compact(matches=[match], filters=filters, backendRefs=backend_refs(rule, self._backend))
                self._ports.setdefault(_RouteRule(rule.owner, suffix, host, json.dumps(entry), groups), set()).add(port)

    def _backend(self, group: str) -> Json:
        binding = self._groups[group].binding if group in self._groups else None
        if binding is None:
            return {"kind": "TargetGroupName", "name": name_in(group)}
        named = binding.spec.service_ref
        service = self._world.caches[SERVICE].get(f"{binding.namespace}/{named.name}")
        port = service and service.port(named.port)
        assert port
        return {"name": named.name, "port": port.port}

    def _extension(self, rule: Rule) -> list[Json]:
        """Returns the filter that points at the rule's ListenerRuleConfiguration, if it needs one.

        As with upstream's tool, each backend of an Ingress has its own, which is named for both.
        """
        spec, tags = rule_settings(rule), own_tags(rule.tags, self._world.settings.default_tags)
        if not spec and not tags:
            return []
        namespace, name = split_key(rule.owner.key)
        spec |= {"tags": tags | {ORIGIN_TAG: f"ingress/{namespace}/{name}"}}
        backend = self._world.backend_names(rule.owner.key).get(rule.identity, "")
        key = rule.owner, backend, json.dumps(spec, sort_keys=True)
        if key not in self._configurations:
            own_name = self._world.names.take(namespace, f"{name}-{backend}", "lr-config")
            self._configurations[key] = new_object("ListenerRuleConfiguration", namespace, own_name, spec)
        return [{"type": "ExtensionRef", "extensionRef": reference_to(self._configurations[key])}]

    def _routes(self) -> Iterator[Json]:
        by_host: dict[tuple[Owner, str, tuple[int, ...], str], list[_RouteRule]] = {}
        for rule, ports in self._ports.items():
            by_host.setdefault((rule.owner, rule.suffix, tuple(sorted(ports)), rule.host), []).append(rule)
        hosts: dict[tuple[tuple[int, ...], tuple[_RouteRule, ...]], list[str]] = {}
        for (_, _, its_ports, host), rules in by_host.items():
            # A route with hostnames cannot stand for any host as well.
            alike = tuple(rule._replace(host="some" if host else "") for rule in rules)
            hosts.setdefault((its_ports, alike), []).append(host)
        for (its_ports, alike), names in hosts.items():
            for some_hosts in batches(names, _MOST_IN_A_ROUTE):
                for some_rules in batches(alike, _MOST_IN_A_ROUTE):
                    yield self._route(some_rules, some_hosts, its_ports)

    def _route(self, rules: Sequence[_RouteRule], hosts: Sequence[str], ports: Sequence[int]) -> Json:
        owner = rules[0].owner
        namespace, name = split_key(owner.key)[0], self._world.names.take(*split_key(owner.key), rules[0].suffix)
        home, gateway = split_key(self._gateway.key)
        parents = [compact(name=gateway, namespace=home if home != namespace else "", port=port) for port in ports]
        self.owners[Owner("HTTPRoute", f"{namespace}/{name}")] = owner
        self.groups += [
            (name, self._groups[group]) for group in dict.fromkeys(group for rule in rules for group in rule.groups)
        ]
        entries = [json.loads(rule.text) for rule in rules]
        spec = compact(parentRefs=parents, hostnames=list(filter(None, hosts)), rules=entries)
        return new_object("HTTPRoute", namespace, name, spec)
