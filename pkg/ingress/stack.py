"""Putting a group's stack together from its working members, and from what its frozen members have in AWS."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from pkg.annotations import alb, own
from pkg.building.claims import Claims, SettingError, keyed_values, recordable, using_setting
from pkg.building.context import Context
from pkg.building.dependents import still_in_use
from pkg.building.frozen import Frozen
from pkg.building.group_ids import GroupIds
from pkg.building.merging import merge
from pkg.building.records import Records
from pkg.building.replacement import check_replacement
from pkg.building.rule_owners import LiveRules
from pkg.building.security_groups import MANAGED_GROUP, SecurityGroupChoice
from pkg.ingress.backends import GroupSetup
from pkg.ingress.balancer import build_balancer, build_listener, check_redirect, permissions_for
from pkg.ingress.discovered import without_rivals
from pkg.ingress.frontend import FRONTEND, build_frontend
from pkg.ingress.live_settings import live_settings
from pkg.ingress.member import Member
from pkg.ingress.owners import owners_of_settings
from pkg.ingress.redirects import loops, without_useless
from pkg.ingress.rules import IngressPart, ListenerPart, build_part
from pkg.ingress.trades import default_as_rules
from pkg.model.names import resource_name
from pkg.model.owner import Owner
from pkg.model.pieces import identities_within
from pkg.model.problems import ConfigError
from pkg.model.routing import Rule
from pkg.model.set_by_us import MUTUAL_TLS, is_set_by_us, listener_place
from pkg.model.stack import (
    DELETION_PROTECTION,
    FALLBACK_KEY,
    FRONTEND_KEY,
    MAIN_BALANCER,
    Listener,
    LoadBalancer,
    MutualTls,
    Permission,
    Stack,
    TargetGroup,
    reference,
)
from pkg.model.state import ListenerRecord, MemberRecord

_GROUP_SETTINGS = alb.SECURITY_GROUPS.name, alb.MANAGE_NODE_RULES.name


class GroupStackBuilder:
    """One attempt at a group's stack, in two steps: `build_parts`, and then `stack` if no part has an error."""

    def __init__(
        self, context: Context, records: Records, working: list[Member], frozen: Frozen, *, scheme: str | None = None
    ) -> None:
        """`working` has the oldest member first. `scheme` takes the place of the one that is claimed."""
        self._context = context
        self._live = records.live
        self._records = records
        self._working = working
        self._frozen = frozen
        self._scheme = scheme
        orders = {owner: record.order for owner, record in frozen.members.items()}
        orders |= {member.owner: member.order for member in working}
        # These two are in the order of the members' rules: all of them, and the working ones.
        self._owners = sorted(orders, key=lambda owner: (orders[owner], owner))
        self._members = sorted(working, key=lambda member: (member.order, member.owner))
        self._asked = Claims([*(member.claims for member in self._members), *frozen.recorded_claims()])
        live_values = live_settings(self._live.balancer())
        kept = frozen.settings(live_values)
        # A member has no rules on HTTP while the group redirects it, so a frozen one needs a neighbour's redirect.
        redirect = live_values.get(alb.SSL_REDIRECT.name)
        self._redirected = frozen.redirected_to(redirect) if redirect else []
        if self._redirected:
            kept[alb.SSL_REDIRECT.name] = redirect
        self.claims = Claims([self._asked.values, kept])
        self.parts: dict[Owner, IngressPart] = {}  # of the working members, oldest first

    def build_parts(self) -> None:
        """Builds the load balancer, and each working member's rules and target groups."""
        check_redirect(self.claims)
        self._check_redirected_members()
        self._balancer, self._security = self._build_balancer()
        setup = GroupSetup(
            context=self._context,
            stack_id=self._live.id,
            ip_address_type=self._balancer.ip_address_type,
            node_rule_source=self._security.source,
            redirects_http=self.claims.get(alb.SSL_REDIRECT) is not None,
            group_ids=GroupIds(self._live, self._context.view),
            live=self._live,
        )
        self.parts = {member.owner: build_part(setup, member) for member in self._working}

    def _check_redirected_members(self) -> None:
        """Refuses to turn the redirect to a port on which a frozen member has nothing."""
        port = self.claims.get(alb.SSL_REDIRECT)
        for owner in self._redirected:
            if port not in self._frozen.members[owner].listeners:
                wrong = f"{owner} is frozen, and does not serve port {port}"
                raise SettingError(alb.SSL_REDIRECT.name, ConfigError(wrong, "Repair or resume that member first"))

    def _keeps(self, *keys: str) -> bool:
        """Whether a frozen member keeps one of these settings, and nobody asks for any of them."""
        return self._frozen.keeps(*keys) and self._asked.values.keys().isdisjoint(keys)

    def _build_balancer(self) -> tuple[LoadBalancer, SecurityGroupChoice]:
        live = self._live.balancer()
        scheme = self._scheme or self.claims.get(alb.SCHEME) or self._context.settings.default_load_balancer_scheme
        with using_setting(alb.SCHEME.name):
            check_replacement(live, scheme, [member.ingress for member in self._working])
            if live and live.scheme != scheme and self._frozen.has_deployed:
                raise ConfigError("a new load balancer would lack the rules of a broken member", "Repair that first")
        balancer, security = build_balancer(self._context, self._live, self.claims, scheme)
        if live and (self._keeps(*_GROUP_SETTINGS) or self._keeps(alb.SECURITY_GROUPS.name)):
            security = self._frozen.security_groups(live)
        owners = owners_of_settings(self._members)
        return replace(balancer, security_groups=security.groups, owners=owners), security

    def stack(self) -> Stack:
        unprotected = self.claims.values.get(f"{alb.ATTRIBUTES.name}:{DELETION_PROTECTION}") == "false"
        ports = self.claims.ports("", "/protocol")
        for port, listener in self._records.live_listeners.items():
            if self._frozen.keeps(f"{port}/protocol") and ports[port] != listener.protocol:
                wrong = f"port {port} is {listener.protocol}, perhaps for a broken member of the group"
                raise SettingError(f"{port}/protocol", ConfigError(wrong, "Repair that member first"))
        if not ports:
            return Stack(self._live.id, unprotected=unprotected)
        listeners = tuple(self._listener(port, protocol) for port, protocol in ports.items())
        main = replace(self._balancer, listeners=listeners)
        self._warn_of_dropped_rules(main)
        balancers = [main]
        groups = [group for member in self._members for group in self.parts[member.owner].groups.values()]
        self._check_protocol_versions(main, groups)
        if self.claims.get(alb.FRONTEND):
            objects = [member.ingress for member in self._working]
            frontend, its_groups = build_frontend(self._context, self._live, self.claims, main, objects)
            balancers.append(replace(frontend, owners={FALLBACK_KEY: main.owners_of(FRONTEND_KEY)}))
            groups += its_groups
        elif self._keeps(alb.FRONTEND.name) and (live_frontend := self._live.balancer(FRONTEND)):
            balancers.append(live_frontend)
        name = resource_name(self._live.id.name, self._context.settings.cluster_name, self._live.id.name)
        security_groups = self._security.managed(name, self._permissions(main), main.tags)
        return Stack(self._live.id, tuple(balancers), tuple(groups), security_groups, unprotected)

    def _permissions(self, main: LoadBalancer) -> dict[Permission, str]:
        """Returns the inbound rules of the security group that we manage."""
        live = next((group for group in self._live.security_groups if group.id == MANAGED_GROUP), None)
        permissions: dict[Permission, str] = {}
        for port in (listener.port for listener in main.listeners):
            keys = f"{port}/{alb.INBOUND_CIDRS.name}", f"{port}/{alb.PREFIX_LISTS.name}"
            only_frozen = not any(port in member.ports for member in self._working)
            if port in self._records.live_listeners and live is not None and (only_frozen or self._keeps(*keys)):
                permissions |= self._frozen.sources(live, [port], with_icmp=False)
            else:
                permissions |= permissions_for(self.claims, port, main.ip_address_type)
        return permissions

    def _listener(self, port: int, protocol: str) -> Listener:
        live = self._records.live_listeners.get(port)
        tags = {
            key: value
            for member in self._members
            if port in member.ports
            for key, value in keyed_values(member.claims, alb.TAGS.name).items()
        }
        if live and self._frozen.keeps(f"{port}/protocol"):
            tags = {key: value for key, value in live.tags.items() if self._keeps(f"{alb.TAGS.name}:{key}")} | tags
        listener = build_listener(self._context, self.claims, port, protocol, tags)
        if self._keeps(f"{port}/{alb.MUTUAL_TLS.name}"):
            listener = replace(listener, mutual_tls=None)
        elif protocol == "HTTPS" and listener.mutual_tls is None and live and live.mutual_tls:
            place = listener_place(MAIN_BALANCER, live)
            if is_set_by_us(self._context.state, place, MUTUAL_TLS, live.mutual_tls.mode):
                listener = replace(listener, mutual_tls=MutualTls())
        live_rules = self._frozen.rules(port, self._owners)
        parts = {owner: self._listener_part(owner, port, live_rules) for owner in self._owners}
        only_redirects = protocol == "HTTP" and alb.SSL_REDIRECT.name in self._asked.values
        rules: list[Rule] = []
        if not only_redirects:
            own_rules = [rule for part in parts.values() for rule in part.rules]
            rules = without_useless([*own_rules, *self._default_by_host(parts, port, own_rules)], port, protocol)
            listener = self._with_default_action(listener, parts)
        if self._frozen.may_own_unrecorded_parts:
            rules = live_rules.with_unclaimed(rules)
        listener = replace(listener, rules=self._merged(port, rules))
        return listener if protocol == "HTTP" else self._with_certificates(listener, live, parts)

    @property
    def _pairs_its_rules(self) -> bool:
        """Whether it has invited a guest, or is one."""
        return False

    def _merged(self, port: int, rules: Sequence[Rule]) -> tuple[Rule, ...]:
        # A rule with a guard that cannot be built stays as it is written, for the judge to find.
        unbuilt = {owner for owner, part in self.parts.items() if any(guard.rules for guard in part.guards)}
        merging = {member.owner for member in self._working if member.merges_rules} - unbuilt
        if self._pairs_its_rules:
            why = "another cluster's rules are paired with these by their conditions"
            for member in (member for member in self._working if member.merges_rules):
                member.reader.reporting_to(self.parts[member.owner].problems).warn_if_set(why, own.MERGE_RULES)
            return tuple(rules)
        live = self._records.live_listeners.get(port)
        return tuple(merge(rules, merging, live.rules if live else ()))

    def _listener_part(self, owner: Owner, port: int, live_rules: LiveRules) -> ListenerPart:
        """Returns what a working member asks for on a listener, or what a frozen one keeps there."""
        if owner in self.parts:
            return self.parts[owner].listeners.get(port, ListenerPart())
        return ListenerPart(
            rules=live_rules.of(owner),
            certificates=self._frozen.certificates(owner, port),
            default_actions=self._frozen.default_actions(owner, port),
        )

    def _default_by_host(self, parts: dict[Owner, ListenerPart], port: int, rules: list[Rule]) -> list[Rule]:
        """Leaves the default action to a member that moves away, if the newcomer can do with rules for its hosts."""
        if not any(self._frozen.default_actions(owner, port) for owner in self._frozen.moving_away):
            return []
        for member in self._working:
            if by_host := default_as_rules(member, parts[member.owner], self._context):
                without_default = dataclasses.replace(parts[member.owner], default_actions=None)
                parts[member.owner] = self.parts[member.owner].listeners[port] = without_default
                taken = {rule.identity for rule in rules}
                return [rule for rule in by_host if rule.identity not in taken]
        return []

    def _with_default_action(self, listener: Listener, parts: dict[Owner, ListenerPart]) -> Listener:
        working_first = sorted(parts, key=lambda owner: owner not in self.parts)
        for owner in working_first:
            if actions := parts[owner].default_actions:
                secret = parts[owner].client_secret
                return replace(listener, default_actions=actions, client_secret=secret, owners={"default": owner})
        if actions := self._frozen.unclaimed_default_actions(listener.port):
            return replace(listener, default_actions=actions)
        return listener

    def _with_certificates(
        self, listener: Listener, live: Listener | None, parts: dict[Owner, ListenerPart]
    ) -> Listener:
        for owner, chosen in without_rivals(parts, live, self._context.facts).items():
            if tuple(chosen) != parts[owner].certificates:
                parts[owner] = dataclasses.replace(parts[owner], certificates=tuple(chosen))
                self.parts[owner].listeners[listener.port] = parts[owner]
        certificates = list(self._frozen.unclaimed_certificates(listener.port))
        certificates += [arn for part in parts.values() for arn in part.certificates]
        if live and not certificates:  # an HTTPS listener cannot be without one
            certificates = list(live.certificates)
        if not certificates:
            wrong = f"HTTPS port {listener.port} has no certificate"
            fault = ConfigError(wrong, "Add certificate-arn, or a host to find one for")
            raise SettingError(f"{listener.port}/protocol", fault)
        default, *extra = dict.fromkeys(certificates)
        # A certificate that several members name belongs to the first.
        owners = {arn: owner for owner, part in reversed(parts.items()) for arn in part.certificates}
        return replace(listener, certificate=default, extra_certificates=tuple(extra), owners=listener.owners | owners)

    def _check_protocol_versions(self, main: LoadBalancer, groups: Sequence[TargetGroup]) -> None:
        """Refuses HTTP/2 and gRPC backends on plain HTTP. Only now is it known which rules a redirect takes off it."""
        plain = {
            arn for listener in main.listeners if listener.protocol == "HTTP" for arn in listener.forwarded_groups()
        }
        for group in groups:
            if group.protocol_version != "HTTP1" and reference(group.id) in plain and group.binding:
                service = group.binding.spec.service_ref.name
                wrong = f"the {group.protocol_version} backend {service} needs an HTTPS listener"
                remedy = "Listen on HTTPS alone, or add ssl-redirect"
                self.parts[group.owner].problems.error(group.owner, "spec.rules", wrong, remedy)

    def _warn_of_dropped_rules(self, main: LoadBalancer) -> None:
        """Warns of the rules that are on no listener. One that is useless on only some is meant for the others."""
        rules = (rule for listener in main.listeners for rule in listener.rules)
        deployed = {(rule.owner, identity) for rule in rules for identity in identities_within(rule)}
        for member in self._working:
            part, ref = self.parts[member.owner], member.ingress.ref
            if "HTTPS" not in member.ports.values() and alb.SSL_REDIRECT.name in self._asked.values:
                wrong = "the group redirects all HTTP to HTTPS, so none of this Ingress's rules is served"
                part.problems.warn(ref, member.reader.field(alb.LISTEN_PORTS), wrong, "Add an HTTPS port")
            elif self._redirected and "HTTP" in member.ports.values() and not self._asked.get(alb.SSL_REDIRECT):
                wrong = f"HTTP is still redirected to HTTPS, since the frozen {self._redirected[0]} depends on that"
                part.problems.add(still_in_use(member.ingress, wrong, "Repair or resume that member"))
            for port, listener in part.listeners.items():
                dropped = [rule for rule in listener.rules if (member.owner, rule.identity) not in deployed]
                for rule in dropped:
                    if loops(rule, port, member.ports[port]):
                        wrong = f"the redirect for {rule.describe()} may lead back to itself, so it is left out"
                        part.problems.warn(ref, "spec.rules", wrong, "Redirect to another host, path, port or protocol")
                    else:
                        wrong = f"an earlier redirect takes all requests for {rule.describe()}, so that is left out"
                        part.problems.warn(ref, "spec.rules", wrong, "Change the order, or narrow the redirect")

    def records(self, stack: Stack) -> dict[Owner, MemberRecord]:
        """Returns what to store of each member once this stack is deployed."""
        main = stack.balancer()
        deployed: dict[tuple[Owner, int], list[str]] = {}
        for listener in main.listeners if main else ():
            for rule in listener.rules:
                deployed.setdefault((rule.owner, listener.port), []).append(rule.identity)
        records = dict(self._frozen.members)
        for member in self._working:
            listeners = {
                port: ListenerRecord(
                    rules=tuple(deployed.get((member.owner, port), ())),
                    certificates=part.certificates,
                    owns_default=bool(part.default_actions),
                )
                for port, part in self.parts[member.owner].listeners.items()
            }
            records[member.owner] = MemberRecord(member.order, recordable(member.claims), listeners)
        return records
