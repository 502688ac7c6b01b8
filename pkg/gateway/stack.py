"""Putting a Gateway's stack together from its working routes, and from what its frozen routes keep."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.frozen import Frozen
from pkg.building.membership import Fate, Membership, building_member
from pkg.building.records import Records
from pkg.building.rule_owners import LiveRules
from pkg.building.tls_secrets import one_for_each_id
from pkg.gateway.attachment import ListenerSection, RouteAttachment, Topology
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault
from pkg.gateway.flavours import ALB
from pkg.gateway.guards import guards_of
from pkg.gateway.intents import gateway_intent, route_intents
from pkg.gateway.isolation import Isolation
from pkg.gateway.listeners import (
    NO_CLIENT_VALIDATION,
    build_listener,
    import_secrets,
    lacks_client_validation,
    settings_for,
)
from pkg.gateway.matches import Rank, hostname_of, rank_of
from pkg.gateway.port_claims import PortClaim, claim_of, lent_port
from pkg.gateway.rivals import refuse_taken_hosts
from pkg.gateway.routes import RouteBuilder, RoutePart
from pkg.model.intent import Intent
from pkg.model.owner import Owner
from pkg.model.problems import Obstacle
from pkg.model.routing import Rule
from pkg.model.stack import DELETION_PROTECTION, Listener, Stack, TargetGroup
from pkg.model.state import ListenerRecord, MemberRecord
from pkg.runtime.view import require_readable


class GatewayStackBuilder:
    """Builds the listeners and the routes' parts when it is made. If the Gateway has no error, `stack` joins them."""

    def __init__(self, setup: BalancerSetup, topology: Topology, routes: Membership) -> None:
        self._setup = setup
        self._topology = topology
        self._routes = routes
        self._records = Records(setup.context.state.members, setup.live)
        self._sections: dict[int, list[ListenerSection]] = {}  # by port: those that are in force
        self._isolation: dict[int, Isolation] = {}
        self._listeners: dict[int, Listener] = {}
        self._live_actions = {
            (listener.port, rule.identity): rule.actions
            for listener in setup.live.listeners()
            for rule in (listener.default_rule, *reversed(listener.rules))
        }
        self._routes_on: dict[int, list[Owner]] = {}  # by port, oldest first
        self._claims: dict[int, PortClaim] = {}  # on an NLB, by port
        self._ports_of: dict[Owner, list[int]] = {owner: [] for owner in topology.attachments}
        self._not_found_rules: dict[int, list[Rule]] = {}
        self.parts: dict[Owner, RoutePart] = {}  # of the working routes
        self._build_listeners()
        self._place_routes()
        for attachment in topology.attachments.values():
            self._build_route(attachment)
        # A route that is on no port keeps nothing.
        fates = {owner: routes.fates[owner] for owner, ports in self._ports_of.items() if ports}
        self._frozen = Frozen(setup.context, self._records, fates, may_have_deployed=self._may_have_deployed)

    def _build_listeners(self) -> None:
        setup = self._setup
        refuse_taken_hosts(setup, self._topology, self._records)
        all_sections: dict[int, list[ListenerSection]] = {}
        for section in self._topology.sections:
            port = section.spec.port
            all_sections.setdefault(port, []).append(section)
            if not section.fault:
                # This may give it a fault.
                import_secrets(setup, section, self._topology.sections, self._records.live_listeners.get(port))
            if not section.fault:
                self._sections.setdefault(port, []).append(section)
        self._isolation = {port: Isolation(sections) for port, sections in all_sections.items()}
        for port, sections in sorted(self._sections.items()):
            with setup.problems.at(setup.gateway.ref, setup.configuration.field("listenerConfigurations")):
                self._add_listener(port, sections)

    def _add_listener(self, port: int, sections: list[ListenerSection]) -> None:
        live = self._records.live_listeners.get(port)
        listener = build_listener(self._setup, sections, live)
        if listener is None:
            return
        if lacks_client_validation(self._setup, listener):
            if live is None or live.protocol != listener.protocol:
                for section in sections:
                    section.fault = NO_CLIENT_VALIDATION
                return
            listener = replace(listener, mutual_tls=None)  # it keeps the check that it has, and the judge sees which
        self._listeners[port] = listener

    def _place_routes(self) -> None:
        """Works out which routes are on each port that has a listener."""
        ages = {owner: place for place, owner in enumerate(self._topology.attachments)}
        for port in self._listeners:
            attached = {owner for section in self._sections[port] for owner in section.routes}
            self._routes_on[port] = sorted(attached, key=lambda owner: ages[owner])
            for owner in attached:
                self._ports_of[owner].append(port)
            if attached and self._setup.flavour is not ALB:
                self._claims[port] = claim_of(self._setup, self._records, self._routes, port, self._routes_on[port])

    def _build_route(self, attachment: RouteAttachment) -> None:
        fate = self._routes.fates[attachment.owner]
        if fate is Fate.PAUSED:
            attachment.notes.append("it is paused by the annotation lbc/paused, so its edits wait")
        if attachment.owner in self._setup.context.exclusions.refused:
            with contextlib.suppress(Obstacle):
                RouteBuilder(self._setup, attachment, self._live_actions).check_references()
        if fate is not Fate.WORKING:
            return
        try:
            with building_member(attachment.owner):
                require_readable(attachment.route)
                self.parts[attachment.owner] = self._build_part(attachment)
        except Obstacle as fault:
            attachment.refusal = Fault("UnsupportedValue", fault.wrong, fault.remedy)
            self._routes.freeze(attachment.owner)

    def _may_have_deployed(self, owner: Owner) -> bool:
        """Judges a route that has no record. The Gateway's own record says that the routes' were complete."""
        records = self._records
        are_complete = self._setup.gateway.ref in records.stored and not records.has_unrecorded_rules
        return bool(records.live_listeners) and not are_complete

    def _build_part(self, attachment: RouteAttachment) -> RoutePart:
        builder, owner = RouteBuilder(self._setup, attachment, self._live_actions), attachment.owner
        # Where two listeners need different target groups for one backend, the first gets the usual id.
        # So those that serve the route today go first.
        ports = sorted(self._ports_of[owner], key=lambda port: not self._records.on_port(owner, port).parts)
        if self._setup.flavour is ALB:
            builder.add_rules([(self._listeners[port], self._hostnames(attachment, port)) for port in ports])
        else:
            for port in ports:
                self._add_forward(builder, attachment, port)
        has_accepting_parent = None in attachment.parents.values()
        if not ports and has_accepting_parent:
            builder.check_references()
        return builder.part

    def _add_forward(self, builder: RouteBuilder, attachment: RouteAttachment, port: int) -> None:
        claim, owner, ages = self._claims[port], attachment.owner, self._routes_on[port]
        if claim.lender == owner:
            builder.part.securing.add(lent_port(port))
        if claim.route == owner:
            _, settings = settings_for(self._setup, self._sections[port])
            builder.add_forward(self._listeners[port], settings.target_group_stickiness)
        elif ages.index(claim.route) < ages.index(owner):
            attachment.notes.append(f"an NLB has one route for each port, and the older {claim.route} has port {port}")
        else:
            attachment.notes.append(f"{claim.route} serves port {port}, and its lbc/trust lacks {owner.namespace}")

    def _hostnames(self, attachment: RouteAttachment, port: int) -> set[str]:
        """Returns the hostnames that the route may serve on a port, and notes those that it may not."""
        asked, allowed = set(), set()
        for section in self._sections[port]:
            for hostname in section.routes.get(attachment.owner, ()):
                asked.add(hostname)
                if self._isolation[port].may_serve(section, hostname):
                    allowed.add(hostname)
        for hostname in sorted(asked - allowed):
            note = f"on port {port}, {hostname} belongs to a listener that the route is not attached to"
            attachment.notes.append(note)
        return allowed

    def stack(self) -> Stack:
        setup = self._setup
        complete = self._with_rules if setup.flavour is ALB else self._with_forward
        routed = [listener for port, listener in self._listeners.items() if self._routes_on[port]]
        listeners = tuple(filter(None, map(complete, routed)))
        groups: dict[str, TargetGroup] = {}
        for part in self.parts.values():
            for group_id, group in part.groups.items():
                groups.setdefault(group_id, group)
        self._warn_of_shared_names(list(groups.values()))
        served = [section for listener in listeners for section in self._sections[listener.port]]
        certificates = one_for_each_id(certificate for section in served for certificate in section.certificates)
        return Stack(
            setup.live.id,
            load_balancers=(replace(setup.balancer, listeners=listeners),),
            target_groups=tuple(groups.values()),
            security_groups=setup.security_groups(
                [section for section in self._topology.sections if not section.fault]
            ),
            unprotected=(setup.balancer.attributes or {}).get(DELETION_PROTECTION) == "false",
            others=certificates,
        )

    def _warn_of_shared_names(self, groups: Sequence[TargetGroup]) -> None:
        """Tells the routes whose chosen name goes to another target group: the one that has it, or else the first."""
        live_ids = {group.name: group.id for group in self._setup.live.target_groups}
        winners = {group.name: group.id for group in reversed(groups)}
        winners |= {group.name: group.id for group in groups if live_ids.get(group.name) == group.id}
        for group in groups:
            if group.name_is_chosen and winners[group.name] != group.id:
                note = f"another target group has the name {group.name}, so this route's gets a name of its own"
                self._topology.attachments[group.owner].notes.append(note)

    def _with_rules(self, listener: Listener) -> Listener:
        """Returns an ALB's listener with all its routes' rules, in the order that the Gateway API gives them."""
        port = listener.port
        live, owners = self._records.live_listeners.get(port), self._routes_on[port]
        live_rules = LiveRules(())
        if live and live.protocol == listener.protocol:
            live_rules = self._frozen.rules(port, owners)
        ranked: list[tuple[Rank, Rule]] = []
        for owner in owners:
            ranked += (
                self.parts[owner].rules[port] if owner in self.parts else self._kept_rules(owner, port, live_rules)
            )

        routed = [rule for _, rule in ranked]
        not_found = self._isolation[port].not_found_rules(routed, listener.tags, self._setup.gateway.ref)
        self._not_found_rules[port] = [rule for _, rule in not_found]
        rules = [rule for _, rule in sorted([*ranked, *not_found], key=lambda entry: entry[0])]

        if frozen := [owner for owner in owners if self._frozen.may_own_rules(owner, port)]:
            rules = live_rules.with_unclaimed(
                rules, keep=lambda rule: any(self._may_serve(owner, port, rule) for owner in frozen)
            )
        return replace(listener, rules=tuple(rules))

    def _kept_rules(self, owner: Owner, port: int, live_rules: LiveRules) -> list[tuple[Rank, Rule]]:
        return [(rank_of(rule), rule) for rule in live_rules.of(owner) if self._may_serve(owner, port, rule)]

    def _may_serve(self, owner: Owner, port: int, rule: Rule) -> bool:
        """Whether the Gateway gives the route the rule's host. Being frozen keeps no host that is taken away."""
        sections = (section for section in self._sections[port] if owner in section.routes)
        return any(self._isolation[port].may_serve(section, hostname_of(rule)) for section in sections)

    def _with_forward(self, listener: Listener) -> Listener | None:
        """Returns an NLB's listener with its route's action, or None if that route sends traffic nowhere."""
        owner = self._claims[listener.port].route
        if owner not in self.parts:
            return self._frozen.route_listener(self._topology.attachments[owner].route, listener.port)
        forward = self.parts[owner].forwards[listener.port]
        return replace(listener, default_actions=(forward,), owners={"default": owner}) if forward else None

    def intents(self) -> dict[Owner, Intent]:
        setup = self._setup
        sections = [section for port in self._listeners for section in self._sections[port]]
        groups = [group for part in self.parts.values() for group in part.groups.values()]
        routes = [self._topology.attachments[owner].route for owner, ports in self._ports_of.items() if ports]
        of_gateway = gateway_intent(setup, guards_of(setup, sections, groups))
        return {setup.gateway.ref: of_gateway} | route_intents(setup, routes, self.parts)

    def records(self) -> dict[Owner, MemberRecord]:
        """Returns what to store of each route, and of the Gateway's own rules. Call `stack` first."""
        records = {owner: record for owner, record in self._frozen.members.items() if record.listeners}
        for owner, part in self.parts.items():
            listeners = {port: _record_of([rule for _, rule in ranked]) for port, ranked in part.rules.items()}
            listeners |= {port: ListenerRecord(owns_default=True) for port, forward in part.forwards.items() if forward}
            if listeners:
                records[owner] = MemberRecord(listeners=listeners)
        if not self._frozen.unrecorded:
            listeners = {port: _record_of(rules) for port, rules in self._not_found_rules.items() if rules}
            records[self._setup.gateway.ref] = MemberRecord(listeners=listeners)
        return records


def _record_of(rules: Sequence[Rule]) -> ListenerRecord:
    return ListenerRecord(tuple(rule.identity for rule in rules))
