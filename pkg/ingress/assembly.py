"""Putting a group's stack together from its working members, and from what its frozen members last deployed."""

from dataclasses import dataclass

from msgspec.structs import replace

from pkg.annotations import alb
from pkg.building.balancers import MANAGED_GROUP, SecurityGroupChoice, check_replacement
from pkg.building.context import Context
from pkg.building.frozen import LiveRules
from pkg.building.names import resource_name
from pkg.ingress.backends import Frame
from pkg.ingress.balancer import build_balancer, build_listener, check_redirect, permissions_for
from pkg.ingress.claims import Blame, Claims, blaming, each
from pkg.ingress.frontend import build_frontend
from pkg.ingress.member import Member
from pkg.ingress.redirects import without_useless
from pkg.ingress.rules import ListenerPart, Part, build_part
from pkg.model.problems import ConfigError
from pkg.model.routing import Rule
from pkg.model.stack import DELETION_PROTECTION, Listener, LoadBalancer, Permission, Stack, reference
from pkg.model.state import ListenerRecord, MemberRecord


@dataclass
class Assembly:
    context: Context
    live: Stack
    working: list[Member]
    frozen: dict[str, MemberRecord]
    # Something that exists may belong to a member that has no record. So all that exists stays as it is.
    cautious: bool
    scheme: str | None = None  # in place of the one that is claimed

    def __post_init__(self) -> None:
        records = {m.owner: MemberRecord(m.order, m.claims) for m in self.working} | self.frozen
        self._members = dict(sorted(records.items(), key=lambda item: (item[1].order, item[0])))
        self.claims = Claims(record.settings for record in self._members.values())
        self._kept = self.live.balancer() if self.cautious else None
        self._live_listeners = {found.port: found for found in main.listeners} if (main := self.live.balancer()) else {}
        self.parts: dict[str, Part] = {}

    def build_parts(self) -> None:
        """The first step. The second, `stack`, is for when no part has a problem."""
        check_redirect(self.claims)
        self._balancer, self._guard = self._keep_balancer(self._kept) if self._kept else self._new_balancer()
        redirects = self.claims.get(alb.SSL_REDIRECT) is not None
        frame = Frame(self.context, self.live.id, self._balancer.ip_address_type, self._guard.source, redirects)
        self.parts = {member.owner: build_part(frame, member) for member in self.working}

    def _new_balancer(self) -> tuple[LoadBalancer, SecurityGroupChoice]:
        scheme = self.scheme or self.claims.get(alb.SCHEME) or self.context.settings.default_load_balancer_scheme
        with blaming(alb.SCHEME.name):
            check_replacement(self.live.balancer(), scheme, [member.ingress for member in self.working])
        return build_balancer(self.context, self.live, self.claims, scheme)

    def _keep_balancer(self, kept: LoadBalancer) -> tuple[LoadBalancer, SecurityGroupChoice]:
        with blaming(alb.SCHEME.name):
            check_replacement(kept, self.claims.get(alb.SCHEME) or kept.scheme, [])
        return SecurityGroupChoice.keeping(self.context, self.live, kept)

    def stack(self) -> Stack:
        ports = self.claims.ports("", "/protocol")
        if self._kept:
            for port, found in self._live_listeners.items():
                if ports.setdefault(port, found.protocol) != found.protocol:
                    wrong = f"port {port} is {found.protocol}, perhaps for a broken member of the group"
                    raise Blame(f"{port}/protocol", ConfigError(wrong, "Repair that member first"))
        if not ports:
            return Stack(self.live.id)
        main = replace(self._balancer, listeners=tuple(self._listener(*item) for item in sorted(ports.items())))
        balancers, groups = [main], [group for part in self.parts.values() for group in part.groups.values()]
        if self._kept:
            balancers += [found for found in self.live.load_balancers if found.id != main.id]
        elif self.claims.get(alb.FRONTEND):
            objects = [member.ingress for member in self.working]
            frontend, its_groups = build_frontend(self.context, self.live, self.claims, main, objects)
            balancers, groups = [main, frontend], groups + its_groups
        name = resource_name(self.live.id.name, self.context.settings.cluster_name, self.live.id.name)
        security_groups = self._guard.managed(name, self._permissions(main), main.tags)
        unprotected = self.claims.values.get(f"{alb.ATTRIBUTES.name}:{DELETION_PROTECTION}") == "false"
        return Stack(self.live.id, tuple(balancers), tuple(groups), security_groups, unprotected)

    def _permissions(self, main: LoadBalancer) -> dict[Permission, str]:
        permissions: dict[Permission, str] = {}
        if self._kept and reference(MANAGED_GROUP) in self._guard.groups:
            permissions |= next(group.permissions for group in self.live.security_groups if group.id == MANAGED_GROUP)
        for listener in main.listeners:
            if not (self._kept and listener.port in self._live_listeners):
                permissions |= permissions_for(self.claims, listener.port, main.ip_address_type)
        return permissions

    def _listener(self, port: int, protocol: str) -> Listener:
        live = self._live_listeners.get(port)
        members = {owner: found for owner, found in self._members.items() if f"{port}/protocol" in found.settings}
        if self._kept and live:
            listener = live
        else:
            tags = {key: v for found in members.values() for key, v in each(found.settings, alb.TAGS.name).items()}
            listener = build_listener(self.context, self.claims, port, protocol, tags)
        live_rules = LiveRules(live.rules if live else ())
        parts = {owner: self._listener_part(owner, port, live, live_rules) for owner in members}
        if protocol == "HTTP" and alb.SSL_REDIRECT.name in self.claims.values and listener is not live:
            return listener
        rules = without_useless((rule for part in parts.values() for rule in part.rules), port, protocol)
        listener = replace(listener, rules=tuple(self._with_doubtful(port, rules, live_rules)))
        owners = {arn: owner for owner, part in reversed(parts.items()) for arn in part.certificates}
        for owner, part in parts.items():
            if part.default_actions:
                listener = replace(listener, default_actions=part.default_actions, client_secret=part.client_secret)
                owners["default"] = owner
        certificates = [listener.certificate, *listener.extra_certificates] if listener.certificate else []
        certificates = list(dict.fromkeys(certificates + [arn for part in parts.values() for arn in part.certificates]))
        if protocol == "HTTP":
            return replace(listener, owners=owners)
        if not certificates:
            fault = ConfigError(
                f"HTTPS port {port} has no certificate", "Add certificate-arn, or a host to find one for"
            )
            raise Blame(f"{port}/protocol", fault)
        return replace(listener, certificate=certificates[0], extra_certificates=tuple(certificates[1:]), owners=owners)

    def _listener_part(self, owner: str, port: int, live: Listener | None, live_rules: LiveRules) -> ListenerPart:
        recorded = self._recorded(owner, port)
        rules = live_rules.take(recorded.rules, owner)
        if owner in self.parts:
            return self.parts[owner].listeners[port]
        default = live.default_actions if live and recorded.owns_default else None
        return ListenerPart(rules, recorded.certificates, default)

    def _recorded(self, owner: str, port: int) -> ListenerRecord:
        return self.context.state.members.get(owner, MemberRecord()).listeners.get(port, ListenerRecord())

    def _with_doubtful(self, port: int, rules: list[Rule], live_rules: LiveRules) -> list[Rule]:
        """A frozen member whose recorded rules are not all there may have others that its record has missed."""
        found = {rule.identity for rule in rules}
        outdated = any(not found.issuperset(self._recorded(owner, port).rules) for owner in self.frozen)
        if not self.cautious and not outdated:
            return rules
        for owner in self.context.state.members:
            if f"{port}/protocol" not in self._members.get(owner, MemberRecord()).settings:
                live_rules.take(self._recorded(owner, port).rules, owner)
        return live_rules.with_unclaimed(rules)

    def records(self, stack: Stack) -> dict[str, MemberRecord]:
        main = stack.balancer()
        deployed: dict[tuple[str, int], list[str]] = {}
        for listener in main.listeners if main else ():
            for rule in listener.rules:
                deployed.setdefault((rule.owner, listener.port), []).append(rule.identity)
        records = dict(self.frozen)
        for owner, part in self.parts.items():
            listeners = {
                port: ListenerRecord(
                    tuple(deployed.get((owner, port), ())), found.certificates, bool(found.default_actions)
                )
                for port, found in part.listeners.items()
            }
            records[owner] = replace(self._members[owner], listeners=listeners)
        return records
