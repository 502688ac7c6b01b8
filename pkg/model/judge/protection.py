"""What stands between a client and the backends of one route."""

import ipaddress
from collections.abc import Collection
from functools import cached_property

from pkg.model.evaluation import Request
from pkg.model.intent import Guard, GuardType
from pkg.model.judge.case import Route
from pkg.model.routing import SOURCE_IP, groups_of, receiving_groups
from pkg.model.stack import PRESERVE_CLIENT_IP, LoadBalancer, TargetGroup, reference
from pkg.model.traffic import Answer, TrafficModel
from pkg.model.verdicts import demands_sign_in, exposure

_EVERYBODY = "0.0.0.0/0", "::/0"
_ENCRYPTED = "HTTPS", "TLS"


class Protection:
    """For one stack. A setting that the stack does not manage keeps the value that it has in `unmanaged_from`."""

    def __init__(self, model: TrafficModel, unmanaged_from: TrafficModel | None = None) -> None:
        self._model = model
        old, new = unmanaged_from and unmanaged_from.balancer, model.balancer
        self._earlier = unmanaged_from if old and new and old.scheme == new.scheme else None
        self._sources: dict[int, set[str] | None] = {}

    def keeps(self, guard: Guard, route: Route) -> bool:
        """Whether every request that reaches the route's backends has passed the guard."""
        match guard.type:
            case GuardType.SIGN_IN:
                checks = route.rule.actions[:-1]
                return guard.action in checks if guard.action else any(map(demands_sign_in, checks))
            case GuardType.CLIENT_CERTIFICATE:
                return self._verifies_clients(route.listener.port)
            case GuardType.SOURCES:
                return self._admits_only(guard.sources, route) if guard.sources else self._limits_sources(route)
            case GuardType.INTERNAL:
                return not self._is_public
            case GuardType.WEB_ACL:
                return guard.web_acl in self._web_acls if guard.web_acl else bool(self._web_acls)
            case GuardType.TLS:
                return route.listener.protocol in _ENCRYPTED
            case GuardType.BACKEND_TLS:
                return self._cleartext_groups.isdisjoint(groups_of(route.rule.actions) & self._scope(guard, route))
            case GuardType.UNBUILT:
                return False

    def is_weaker(self, route: Route, earlier: "Protection", earlier_route: Route) -> bool:
        """Whether the route lets through a request that it did not before, in whatever way."""
        if exposure(earlier._answer(earlier_route), self._answer(route), client_certificates=False):
            return True
        port = route.listener.port
        if earlier._verifies_clients(port) and not self._verifies_clients(port):
            return True
        if (self._is_public and not earlier._is_public) or (earlier._web_acls and not self._web_acls):
            return True
        old_sources = earlier._sources_of(port)
        if old_sources is None:  # somebody else's security groups decided, and we cannot see into those
            return not earlier._security_groups <= self._security_groups
        if "0.0.0.0/0" in old_sources:
            return False  # to admit every IPv6 client too exposes nothing
        new_sources = self._sources_of(port)
        return new_sources is None or not _all_within(new_sources, old_sources)

    def _answer(self, route: Route) -> Answer:
        request = Request("*", scheme=route.listener.protocol.lower(), port=route.listener.port)
        return Answer((self._model.by_rule(route.listener, route.rule, request),))

    def _scope(self, guard: Guard, route: Route) -> set[str]:
        groups, name_of = groups_of(route.rule.actions), self._model.name_of
        if guard.groups is None:
            return groups
        names = set(map(name_of, guard.groups))
        return {group for group in groups if name_of(group) in names}

    @cached_property
    def _is_public(self) -> bool:
        """An NLB in front of an internal ALB counts too."""
        return any(balancer.scheme == "internet-facing" for balancer in self._model.stack.load_balancers)

    @cached_property
    def _web_acls(self) -> set[str]:
        def acl(balancer: LoadBalancer | None, name: str) -> str | None:
            return getattr(balancer, name) if balancer else None

        earlier = self._earlier.balancer if self._earlier else None
        acls = set()
        for name in ("wafv2_acl", "waf_acl"):
            managed = acl(self._model.balancer, name)
            acls.add(acl(earlier, name) if managed is None else managed)
        return {acl for acl in acls if acl}

    @cached_property
    def _security_groups(self) -> set[str]:
        return set(self._model.balancer.security_groups) if self._model.balancer else set()

    @cached_property
    def _cleartext_groups(self) -> set[str]:
        groups = self._model.stack.target_groups
        return {group.arn or reference(group.id) for group in groups if group.protocol not in _ENCRYPTED}

    def _verifies_clients(self, port: int) -> bool:
        listener = self._model.listeners.get(port)
        if listener is None or listener.protocol != "HTTPS":
            return False
        if listener.mutual_tls is None and self._earlier:
            listener = self._earlier.listeners.get(port, listener)
        return listener.mutual_tls is not None and listener.mutual_tls.mode == "verify"

    def _sources_of(self, port: int) -> set[str] | None:
        """Returns what our rules admit to the port, or None if it is somebody else's security groups that decide."""
        if port not in self._sources:
            is_bare = has_no_security_groups(self._model.balancer)
            self._sources[port] = self._sources_at_nodes(port) if is_bare else self._model.sources(port)
        return self._sources[port]

    def _sources_at_nodes(self, port: int) -> set[str]:
        """Returns the clients that the nodes admit from an NLB with no security group. A binding's first rule says."""
        listener, balancer = self._model.listeners.get(port), self._model.balancer
        groups = {key: group for group in self._model.stack.target_groups for key in (group.arn, reference(group.id))}
        sources = set()
        for name in receiving_groups(listener.default_actions) if listener else ():
            group = groups.get(name)
            networking = group.binding.spec.networking if group and group.binding else None
            if not (group and networking and networking.ingress and self._sees_clients(group)):
                return set(_EVERYBODY)
            sources |= {peer.ip_block.cidr for peer in networking.ingress[0].peers if peer.ip_block}
            if balancer and balancer.ip_address_type != "ipv4":  # the other family arrives from the NLB's own addresses
                sources.add("::/0" if group.ip_address_type == "ipv4" else "0.0.0.0/0")
        return sources

    def _sees_clients(self, group: TargetGroup) -> bool:
        attribute = (group.attributes or {}).get(PRESERVE_CLIENT_IP)
        for live in self._earlier.stack.target_groups if self._earlier else ():
            if attribute is None and live.arn == group.arn:
                attribute = (live.attributes or {}).get(PRESERVE_CLIENT_IP)
        return group.protocol not in ("TCP", "TLS") or group.preserves_clients(attribute)

    def _admits_only(self, allowed: Collection[str], route: Route) -> bool:
        by_group, by_rule = self._sources_of(route.listener.port), route.rule.condition(SOURCE_IP)
        if by_group is not None and _all_within(by_group, allowed):
            return True
        return by_rule is not None and _all_within(by_rule.values, allowed)

    def _limits_sources(self, route: Route) -> bool:
        if route.rule.condition(SOURCE_IP):
            return True
        by_group = self._sources_of(route.listener.port)
        # Security groups that a user has named are taken to be there for that purpose.
        return bool(self._security_groups) if by_group is None else by_group.isdisjoint(_EVERYBODY)


def has_no_security_groups(balancer: LoadBalancer | None) -> bool:
    return balancer is not None and balancer.type == "network" and not balancer.security_groups


def _all_within(sources: Collection[str], allowed: Collection[str]) -> bool:
    """Whether each source is one of the allowed ones, or a range inside one. We cannot see into a prefix list."""
    others = set(sources).difference(allowed)
    if not others:
        return True
    networks = [ipaddress.ip_network(cidr, strict=False) for cidr in allowed if "/" in cidr]

    def is_allowed(source: str) -> bool:
        if "/" not in source:
            return "0.0.0.0/0" in allowed
        inner = ipaddress.ip_network(source, strict=False)
        return any(outer.prefixlen <= inner.prefixlen and inner.network_address in outer for outer in networks)

    return all(map(is_allowed, others))
