"""Putting a Gateway's listeners together from its routes. A broken route keeps what it last deployed."""

from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.grants import is_granted
from pkg.building.pausing import is_paused
from pkg.building.roster import LiveRules, Roster, building_member
from pkg.gateway.attachment import Link, Slot, Survey
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault
from pkg.gateway.flavours import ALB
from pkg.gateway.isolation import Isolation
from pkg.gateway.listeners import (
    NO_CLIENT_VALIDATION,
    build_listener,
    import_secrets,
    lacks_client_validation,
    settings_for,
)
from pkg.gateway.matches import Rank, hostname_of, rank_of
from pkg.gateway.routes import Part, RouteBuilder
from pkg.k8s.bindings import BINDING
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.routing import Actions, Rule, groups_of, text_response
from pkg.model.stack import DELETION_PROTECTION, Listener, Stack, TargetGroup
from pkg.model.state import DEFAULT_ACTION, ListenerRecord, MemberRecord
from pkg.runtime.view import require_readable


class Assembly:
    def __init__(self, setup: BalancerSetup, survey: Survey) -> None:
        self._setup = setup
        self._survey = survey
        self._roster = Roster(setup.context, setup.live)
        self._slots: dict[int, list[Slot]] = {}
        every_slot: dict[int, list[Slot]] = {}
        for slot in survey.slots:
            every_slot.setdefault(slot.spec.port, []).append(slot)
            if not slot.fault:
                import_secrets(setup, slot, self._roster.live_listeners.get(slot.spec.port))
            if not slot.fault:
                self._slots.setdefault(slot.spec.port, []).append(slot)
        self._isolation = {port: Isolation(slots) for port, slots in every_slot.items()}
        self._listeners: dict[int, Listener] = {}
        self._closed_to_new_rules: set[int] = set()
        for port, slots in sorted(self._slots.items()):
            with setup.problems.at(setup.gateway.ref, setup.configuration.field("listenerConfigurations")):
                self._add_listener(port, slots)
        self._routes_on: dict[int, list[Owner]] = {port: [] for port in self._listeners}  # oldest first
        self._ports_of: dict[Owner, list[int]] = {owner: [] for owner in survey.links}
        ages = {owner: age for age, owner in enumerate(survey.links)}
        for port, owners in self._routes_on.items():
            owners += sorted({owner for slot in self._slots[port] for owner in slot.routes}, key=ages.__getitem__)
            for owner in owners:
                self._ports_of[owner].append(port)
        self.parts: dict[Owner, Part] = {}
        for link in survey.links.values():
            self._add_route(link)
        self._guards: dict[int, list[Rule]] = {}

    def _add_listener(self, port: int, slots: list[Slot]) -> None:
        live = self._roster.live_listeners.get(port)
        listener = build_listener(self._setup, slots, live)
        if listener is None:
            return
        if lacks_client_validation(self._setup, listener):
            if live is None or live.protocol != listener.protocol:
                for slot in slots:
                    slot.fault = NO_CLIENT_VALIDATION
                return
            wrong = f"{NO_CLIENT_VALIDATION.wrong}, so port {port} keeps the routes that it has and gets no others"
            self._setup.problems.warn(self._setup.gateway.ref, "spec.tls.frontend", wrong, NO_CLIENT_VALIDATION.remedy)
            listener = replace(listener, mutual_tls=None)
            self._closed_to_new_rules.add(port)
        self._listeners[port] = listener

    def _add_route(self, link: Link) -> None:
        owner, roster = link.owner, self._roster
        if is_paused(link.route, self._setup.context):
            link.notes.append("it is paused by the annotation lbc/paused, so its edits wait")
        elif owner not in self._setup.context.exclusions.set_aside:
            try:
                with building_member(link.route.ref):
                    require_readable(link.route)
                    self.parts[owner] = self._part(link)
                return
            except ConfigError as fault:
                link.refusal = Fault("UnsupportedValue", fault.wrong, fault.remedy)
        if self._ports_of[owner]:
            # The Gateway's own record says that the routes' records were complete when it was written.
            known = self._setup.gateway.ref in roster.records and not roster.has_unrecorded_rules
            roster.freeze(owner, may_have_deployed=bool(roster.live_listeners) and not known)

    def _part(self, link: Link) -> Part:
        builder = RouteBuilder(self._setup, link)
        ports = self._ports_of[link.owner]
        for port in sorted(ports, key=lambda port: self._is_second_choice(link, port)):
            listener, slots = self._listeners[port], self._slots[port]
            if self._setup.flavour is ALB:
                builder.add_rules(listener, self._hostnames(link, port))
            elif (first := self._routes_on[port][0]) == link.owner:
                builder.add_forward(listener, settings_for(self._setup, slots)[1].target_group_stickiness)
            else:
                link.notes.append(f"an NLB has one route for each port, and the older {first} has port {port}")
        if not ports and None in link.parents.values():
            builder.check_references()
        return builder.part

    def _is_second_choice(self, link: Link, port: int) -> bool:
        """Where two listeners need different groups for one backend, the one that serves today keeps the usual id."""
        return not self._roster.recorded(link.owner, port).parts

    def _hostnames(self, link: Link, port: int) -> set[str]:
        asked = [(slot, hostname) for slot in self._slots[port] for hostname in slot.routes.get(link.owner, ())]
        hostnames = {hostname for slot, hostname in asked if self._isolation[port].may_serve(slot, hostname)}
        for hostname in sorted({hostname for _, hostname in asked} - hostnames):
            link.notes.append(f"on port {port}, {hostname} belongs to a listener that the route is not attached to")
        return hostnames

    def stack(self) -> Stack:
        setup = self._setup
        complete = self._with_rules if setup.flavour is ALB else self._with_forward
        routed = [listener for port, listener in self._listeners.items() if self._routes_on[port]]
        listeners = tuple(filter(None, map(complete, routed)))
        by_id: dict[str, TargetGroup] = {}
        for part in self.parts.values():
            by_id |= {group_id: group for group_id, group in part.groups.items() if group_id not in by_id}
        groups = tuple(by_id.values())
        self._warn_of_shared_names(groups)
        security_groups = setup.security_groups([slot for slot in self._survey.slots if not slot.fault])
        unprotected = (setup.balancer.attributes or {}).get(DELETION_PROTECTION) == "false"
        slots = (slot for listener in listeners for slot in self._slots[listener.port])
        certificates = {certificate.id: certificate for slot in slots for certificate in slot.certificates}
        balancer = replace(setup.balancer, listeners=listeners)
        return Stack(setup.live.id, (balancer,), groups, security_groups, unprotected, tuple(certificates.values()))

    def _warn_of_shared_names(self, groups: Sequence[TargetGroup]) -> None:
        live_ids = {group.name: group.id for group in self._setup.live.target_groups}
        holders = {group.name: group.id for group in reversed(groups)}
        holders |= {group.name: group.id for group in groups if live_ids.get(group.name) == group.id}
        for group in groups:
            if group.name_is_chosen and holders[group.name] != group.id:
                note = f"another target group has the name {group.name}, so this route's gets a name of its own"
                self._survey.links[group.owner].notes.append(note)

    def _with_rules(self, listener: Listener) -> Listener:
        port, roster = listener.port, self._roster
        live = roster.live_listeners.get(port)
        owners = self._routes_on[port]
        live_rules = roster.live_rules(port, owners) if live and live.protocol == listener.protocol else LiveRules(())
        ranked: list[tuple[Rank, Rule]] = []
        for owner in owners:
            if owner in self.parts:
                ranked += self.parts[owner].rules[port]
            else:
                allowed = [rule for rule in live_rules.of(owner) if self._may_keep(owner, port, rule)]
                ranked += [(rank_of(rule), self._without_revoked(owner, rule)) for rule in allowed]
        if live and port in self._closed_to_new_rules:
            serving = {rule.identity for rule in live.rules}
            for _, rule in (entry for entry in ranked if entry[1].identity not in serving):
                self._survey.links[rule.owner].notes.append(
                    f"port {port} gets no new rule: {NO_CLIENT_VALIDATION.wrong}"
                )
            ranked = [(rank, rule) for rank, rule in ranked if rule.identity in serving]
        gateway = self._setup.gateway.ref
        guards = self._isolation[port].guards([rule for _, rule in ranked], listener.tags, gateway)
        self._guards[port] = [rule for _, rule in guards]
        rules = [rule for _, rule in sorted([*ranked, *guards], key=lambda entry: entry[0])]
        if frozen := [owner for owner in owners if owner in roster.unrecorded or roster.recorded(owner, port).parts]:
            frozen = [owner for owner in frozen if owner not in self.parts]
            rules = live_rules.with_unclaimed(rules, lambda rule: any(self._may_keep(o, port, rule) for o in frozen))
        return replace(listener, rules=tuple(rules))

    def _may_keep(self, owner: Owner, port: int, rule: Rule) -> bool:
        """A route cannot hold on to a host by being broken when the Gateway takes it away."""
        slots = (slot for slot in self._slots[port] if owner in slot.routes)
        return any(self._isolation[port].may_serve(slot, hostname_of(rule)) for slot in slots)

    def _has_lost_a_grant(self, owner: Owner, actions: Actions) -> bool:
        view, route = self._setup.context.view, self._survey.links[owner].route
        bindings = (binding for arn in groups_of(actions) for binding in view.find(BINDING, "arn", arn, partial=True))
        try:
            return not all(
                is_granted(route, "", "Service", binding.namespace, binding.spec.service_ref.name, view)
                for binding in bindings
                if binding.stack == str(self._setup.live.id)
            )
        except Undetermined:
            return False

    def _without_revoked(self, owner: Owner, rule: Rule) -> Rule:
        if self._has_lost_a_grant(owner, rule.actions):
            return replace(rule, actions=(text_response("500"),), client_secret=None)
        return rule

    def _with_forward(self, listener: Listener) -> Listener | None:
        port, roster = listener.port, self._roster
        owner = self._routes_on[port][0]
        live = roster.live_listeners.get(port)
        if owner in self.parts:
            forward = self.parts[owner].forwards[port]
            return replace(listener, default_actions=(forward,), owners={"default": owner}) if forward else None
        others = roster.accounted_for(port) and DEFAULT_ACTION not in roster.recorded(owner, port).parts
        if live is None or others or self._has_lost_a_grant(owner, live.default_actions):
            return None
        return replace(live, owners={"default": owner})

    def records(self) -> dict[Owner, MemberRecord]:
        records = {owner: record for owner, record in self._roster.frozen.items() if record.listeners}
        for owner, part in self.parts.items():
            listeners = {
                port: ListenerRecord(tuple(rule.identity for _, rule in rules)) for port, rules in part.rules.items()
            }
            listeners |= {port: ListenerRecord(owns_default=True) for port, forward in part.forwards.items() if forward}
            if listeners:
                records[owner] = MemberRecord(listeners=listeners)
        if not self._roster.unrecorded:
            guards = {
                port: ListenerRecord(tuple(rule.identity for rule in rules))
                for port, rules in self._guards.items()
                if rules
            }
            records[self._setup.gateway.ref] = MemberRecord(listeners=guards)
        return records
