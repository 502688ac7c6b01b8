"""All that a frozen member keeps: its rules, default action, certificates, listeners, sources and settings.

A frozen member's spec is not built. What it has in AWS goes into the new stack as it is, so the planner finds nothing
to change there while the other members go ahead.

The records say what is whose, but their values may be outdated. So a value is always taken from AWS, never from a
record. Where the records are incomplete, whatever none of them accounts for may be a frozen member's, and stays too.

What a member had by a leave that has been taken back is taken out afterwards, by `pkg.building.loans`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from pkg.building.claims import is_applied_while_frozen
from pkg.building.context import Context
from pkg.building.membership import Fate
from pkg.building.records import Records
from pkg.building.rule_owners import LiveRules, rules_with_owners
from pkg.building.security_groups import SecurityGroupChoice
from pkg.k8s.meta import Object
from pkg.model.owner import Owner
from pkg.model.routing import Actions
from pkg.model.stack import TRACKING_TAGS, Listener, LoadBalancer, Permission, SecurityGroup
from pkg.model.state import DEFAULT_ACTION


class Frozen:
    """The frozen members of one stack. Make a new one when a member's fate has changed."""

    def __init__(
        self,
        context: Context,
        records: Records,
        fates: Mapping[Owner, Fate],
        *,
        may_have_deployed: Callable[[Owner], bool] | None = None,
        named_settings: Mapping[Owner, set[str]] | None = None,
    ) -> None:
        """`may_have_deployed` is asked about a member that has no record. Services need none: see `service_listeners`.

        `named_settings` has the keys of the settings that a frozen member's spec names at present.
        """
        self._context = context
        self._records = records
        self._named_settings = named_settings or {}
        # The record to store for each frozen member. A retained member stays one after its object has gone.
        self.members = {
            owner: record for owner, record in records.stored.items() if record.retained and owner not in fates
        }
        self.moving_away = [owner for owner, fate in fates.items() if fate is Fate.MOVING_AWAY]
        self.unrecorded: set[Owner] = set()  # they have deployed something, and we do not know what
        for owner, fate in fates.items():
            if not fate.is_frozen:
                continue
            if owner not in records.stored and may_have_deployed:
                if may_have_deployed(owner):
                    self.unrecorded.add(owner)
                    continue
                if fate in (Fate.RETAINED, Fate.REJECTED):  # it has nothing, and will have no finalizer
                    continue
            self.members[owner] = replace(records.of(owner), retained=fate is Fate.RETAINED)

    @cached_property
    def has_deployed(self) -> bool:
        """Whether any frozen member has something in AWS."""
        return bool(self.unrecorded) or any(record.listeners for record in self.members.values())

    @property
    def may_own_unrecorded_rules(self) -> bool:
        """Whether a live rule may be a frozen member's although no record says so."""
        return self.has_deployed and (bool(self.unrecorded) or self._records.has_unrecorded_rules)

    @property
    def may_own_unrecorded_parts(self) -> bool:
        """Whether anything at all may be a frozen member's although no record says so."""
        return self.has_deployed and (bool(self.unrecorded) or self._records.has_unrecorded_parts)

    def may_own_rules(self, owner: Owner, port: int) -> bool:
        """Whether this member is frozen, and may have rules on the port."""
        if owner in self.members:
            return bool(self._records.on_port(owner, port).parts)
        return owner in self.unrecorded

    def _takes_back(self, owner: Owner) -> bool:
        """Whether the member loses what its unfinished change has added.

        One that is over a quota gives back the room that it took, unless an old rule has gone to make that room.
        """
        return self._context.exclusions.set_aside.get(owner, False) and owner in self._records.intact_members

    def _kept_parts(self, owner: Owner, port: int) -> tuple[str, ...]:
        record = self._records.on_port(owner, port)
        return replace(record, pending=()).parts if self._takes_back(owner) else record.parts

    # Rules

    def rules(self, port: int, members: Sequence[Owner]) -> LiveRules:
        """Returns the rules of a listener that can be kept, by owner. `members` are all, in their rules' order."""
        kept = []
        for rule in rules_with_owners(self._records, port, members, self.members):
            if not self._takes_back(rule.owner) or rule.identity in self._records.on_port(rule.owner, port).rules:
                kept.append(rule)
        return LiveRules(kept)

    # The default action

    def default_actions(self, owner: Owner, port: int) -> Actions | None:
        """Returns the listener's default actions if they are this member's."""
        live = self._records.live_listeners.get(port)
        if live is None:
            return None
        return live.default_actions if DEFAULT_ACTION in self._kept_parts(owner, port) else None

    def unclaimed_default_actions(self, port: int) -> Actions | None:
        """Returns the listener's default actions if no record names them, and they may be a frozen member's."""
        live = self._records.live_listeners.get(port)
        if live and self.may_own_unrecorded_parts and DEFAULT_ACTION not in self._records.accounted_for(port):
            return live.default_actions
        return None

    def redirected_to(self, target: int) -> list[Owner]:
        """Returns the members that serve an HTTP port only through the group's redirect to this HTTPS port."""
        plain = [
            port
            for port, listener in self._records.live_listeners.items()
            if listener.protocol == "HTTP" and DEFAULT_ACTION not in self._records.accounted_for(port)
        ]
        return [
            owner
            for owner, record in self.members.items()
            if target in record.listeners
            and any(port in record.listeners and not record.listeners[port].rules for port in plain)
        ]

    # Certificates

    def certificates(self, owner: Owner, port: int) -> tuple[str, ...]:
        """Returns those of the member's recorded certificates that the listener has."""
        live = self._records.live_listeners.get(port)
        if live is None:
            return ()
        attached = {live.certificate, *live.extra_certificates}
        return tuple(arn for arn in self._kept_parts(owner, port) if arn in attached)

    def unclaimed_certificates(self, port: int) -> tuple[str, ...]:
        """Returns all of the listener's certificates if any of them may be a frozen member's without a record."""
        live = self._records.live_listeners.get(port)
        return live.certificates if live and self.may_own_unrecorded_parts else ()

    # Listeners. On an NLB a member has a whole listener; on an ALB it keeps the setting `PORT/protocol`.

    def service_listeners(self, by_owner: Mapping[Owner, Sequence[Listener]]) -> list[Listener]:
        """Returns the frozen Services' listeners. `by_owner` is from `Records.service_listeners`."""
        return [
            replace(listener, owners={"default": owner})
            for owner in self.members
            for listener in by_owner.get(owner, ())
        ]

    def route_listener(self, route: Object, port: int) -> Listener | None:
        """Returns the NLB's listener on a frozen route's port, unless it is another's."""
        live = self._records.live_listeners.get(port)
        is_its_own = DEFAULT_ACTION in self._records.on_port(route.ref, port).parts
        is_anothers = not is_its_own and bool(self._records.accounted_for(port))
        if live is None or is_anothers:
            return None
        return replace(live, owners={"default": route.ref})

    # Sources

    def sources(self, group: SecurityGroup, ports: Collection[int], *, with_icmp: bool) -> dict[Permission, str]:
        """Returns the rules of a live security group that admit clients to the kept ports.

        With `with_icmp`, the rules for path MTU discovery stay as long as any port does.
        """
        kept = {}
        for permission, description in group.permissions.items():
            if with_icmp and permission.protocol.startswith("icmp"):
                is_kept = bool(ports)
            else:
                is_kept = permission.from_port in ports
            if is_kept:
                kept[permission] = description
        return kept

    def security_groups(self, balancer: LoadBalancer) -> SecurityGroupChoice:
        """Returns the live load balancer's security groups as a builder would describe them."""
        return SecurityGroupChoice.keeping(self._context, self._records.live, balancer)

    # Settings. The keys are those of `pkg.building.claims`. A working member that names a setting overrides these.

    @cached_property
    def _setting_keys(self) -> set[str]:
        keys: set[str] = set()
        for owner, record in self.members.items():
            if self._takes_back(owner):
                keys.update(record.settings)
            elif record.listeners:
                keys.update(record.settings, self._named_settings.get(owner, ()))
                keys.update(f"{port}/protocol" for port in record.listeners)
        return keys

    def keeps(self, *keys: str) -> bool:
        """Whether a frozen member may have asked for one of these settings, so that its live value stays."""
        if self._records.live.balancer() is None:
            return False
        return self.may_own_unrecorded_parts or not self._setting_keys.isdisjoint(keys)

    def settings(self, live_values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of the live values that stay, and would otherwise go back to a default."""
        return {key: value for key, value in live_values.items() if value is not None and self.keeps(key)}

    def recorded_claims(self) -> list[dict[str, Any]]:
        """Returns, for each member, the few settings that do come from its record: the others' depend on them."""
        return [
            {key: value for key, value in record.settings.items() if is_applied_while_frozen(key)}
            for record in self.members.values()
        ]

    def recorded_tags(self, balancer: LoadBalancer, annotation: str) -> dict[str, str]:
        """Returns the live load balancer's tags that a frozen member is recorded to have set with this annotation."""
        keys = {key for record in self.members.values() for key in record.settings}
        return {key: value for key, value in users_tags(balancer).items() if f"{annotation}:{key}" in keys}

    def whole_balancer(self, balancer: LoadBalancer) -> LoadBalancer:
        """Returns the live load balancer as a builder would describe it, for when no member is working."""
        return replace(balancer, security_groups=self.security_groups(balancer).groups, tags=users_tags(balancer))


def users_tags(balancer: LoadBalancer) -> dict[str, str]:
    """Returns a live load balancer's tags without those by which controllers find it."""
    return {key: value for key, value in balancer.tags.items() if key not in TRACKING_TAGS}
