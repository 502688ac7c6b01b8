"""Putting a Gateway's listeners together from its routes. A broken route keeps what it last deployed."""

from msgspec.structs import replace

from pkg.building.frozen import LiveRules
from pkg.gateway.attachment import Link, Slot, Survey
from pkg.gateway.balancer import Site
from pkg.gateway.configuration import Fault
from pkg.gateway.flavours import ALB
from pkg.gateway.listeners import build_listener, settings_for
from pkg.gateway.matches import rank_of
from pkg.gateway.routes import Part, RouteBuilder
from pkg.model.problems import ConfigError
from pkg.model.stack import DELETION_PROTECTION, Listener, Stack
from pkg.model.state import ListenerRecord, MemberRecord


class Assembly:
    def __init__(self, site: Site, survey: Survey) -> None:
        self._site, self._survey, self._records = site, survey, site.context.state.members
        main = site.live.balancer()
        self._live = {listener.port: listener for listener in main.listeners} if main else {}
        self._slots: dict[int, list[Slot]] = {}
        for slot in (slot for slot in survey.slots if not slot.fault):
            self._slots.setdefault(slot.spec.port, []).append(slot)
        self._listeners: dict[int, Listener] = {}
        for port, slots in sorted(self._slots.items()):
            with site.problems.at(site.gateway.ref, site.configuration.field("listenerConfigurations")):
                if listener := build_listener(site, slots, self._live.get(port)):
                    self._listeners[port] = listener
        self._parts = {owner: part for owner, link in survey.links.items() if (part := self._part(link))}
        self._frozen = [owner for owner in survey.links if owner not in self._parts and self._ports(owner)]
        # The Gateway's own record says that the routes' records are complete.
        known = str(site.gateway.ref) in self._records or not self._live
        self._doubtful = [owner for owner in self._frozen if owner not in self._records and not known]

    def _routes_on(self, port: int) -> list[str]:
        return [owner for owner in self._survey.links if any(owner in slot.routes for slot in self._slots[port])]

    def _ports(self, owner: str) -> list[int]:
        return [port for port in self._listeners if any(owner in slot.routes for slot in self._slots[port])]

    def _part(self, link: Link) -> Part | None:
        site, builder = self._site, RouteBuilder(self._site, link)
        try:
            if refused := site.context.refused.get(link.owner):
                raise refused
            for port in (ports := self._ports(link.owner)):
                listener, slots = self._listeners[port], self._slots[port]
                if site.flavour is ALB:
                    builder.add_rules(listener, {name for slot in slots for name in slot.routes.get(link.owner, ())})
                elif (first := self._routes_on(port)[0]) == link.owner:
                    builder.add_forward(listener, settings_for(site, slots)[1].target_group_stickiness)
                else:
                    link.notes.append(f"an NLB has one route for each port, and the older {first} has port {port}")
            if not ports and None in link.parents.values():
                builder.check_references()
        except ConfigError as fault:
            link.refusal = Fault("UnsupportedValue", fault.wrong, fault.remedy)
            return None
        return builder.part

    def stack(self) -> Stack:
        site, complete = self._site, self._with_rules if self._site.flavour is ALB else self._with_forward
        routed = [listener for port, listener in self._listeners.items() if self._routes_on(port)]
        listeners = tuple(filter(None, map(complete, routed)))
        groups = tuple(group for part in self._parts.values() for group in part.groups.values())
        security_groups = site.security_groups([slot for slot in self._survey.slots if not slot.fault])
        unprotected = (site.balancer.attributes or {}).get(DELETION_PROTECTION) == "false"
        return Stack(site.live.id, (replace(site.balancer, listeners=listeners),), groups, security_groups, unprotected)

    def _recorded(self, owner: str, port: int) -> ListenerRecord:
        return self._records.get(owner, MemberRecord()).listeners.get(port, ListenerRecord())

    def _with_rules(self, listener: Listener) -> Listener:
        port, live = listener.port, self._live.get(listener.port)
        live_rules = LiveRules(live.rules if live and live.protocol == listener.protocol else ())
        kept = {owner: live_rules.take(self._recorded(owner, port).rules, owner) for owner in self._records}
        ranked = []
        for owner in self._routes_on(port):
            ranked += (
                self._parts[owner].rules[port]
                if owner in self._parts
                else [(rank_of(r), r) for r in kept.get(owner, ())]
            )
        rules = [rule for _, rule in sorted(ranked, key=lambda item: item[0])]
        return replace(listener, rules=tuple(live_rules.with_unclaimed(rules) if self._doubtful else rules))

    def _with_forward(self, listener: Listener) -> Listener | None:
        port, live = listener.port, self._live.get(listener.port)
        owner = next(iter(self._routes_on(port)), None)
        if owner in self._frozen:
            return live if owner in self._doubtful or self._recorded(owner, port).owns_default else None
        forward = self._parts[owner].forwards[port] if owner else None
        return replace(listener, default_actions=(forward,), owners={"default": owner}) if forward and owner else None

    def records(self) -> dict[str, MemberRecord]:
        records = {owner: self._records[owner] for owner in self._frozen if owner in self._records}
        for owner, part in self._parts.items():
            listeners = {
                port: ListenerRecord(tuple(rule.identity for _, rule in rules)) for port, rules in part.rules.items()
            }
            listeners |= {port: ListenerRecord(owns_default=True) for port, forward in part.forwards.items() if forward}
            records |= {owner: MemberRecord(listeners=listeners)} if listeners else {}
        return records if self._doubtful else records | {str(self._site.gateway.ref): MemberRecord()}
