"""The members' stored records, compared with what the stack has in AWS.

AWS cannot tell whose a rule or a certificate is, so each member has a record in the stack's state. A record may be
lost, or be older than the rules, as after a spell under another controller.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property

from pkg.model.owner import Owner, owner_of_groups
from pkg.model.routing import Forward
from pkg.model.stack import Listener, Stack
from pkg.model.state import DEFAULT_ACTION, ListenerRecord, MemberRecord


class Records:
    def __init__(self, stored: Mapping[Owner, MemberRecord], live: Stack) -> None:
        self.stored = dict(stored)
        self.live = live
        balancer = live.balancer()
        self.live_listeners = {listener.port: listener for listener in balancer.listeners} if balancer else {}
        self.live_groups = {group.arn: group for group in live.target_groups}

    def of(self, owner: Owner) -> MemberRecord:
        """Returns the member's record, or an empty one."""
        return self.stored.get(owner, MemberRecord())

    def on_port(self, owner: Owner, port: int) -> ListenerRecord:
        """Returns what the member is recorded to have on one listener."""
        return self.of(owner).listeners.get(port, ListenerRecord())

    def accounted_for(self, port: int) -> set[str]:
        """Returns the parts of one listener that any record names. See `ListenerRecord.parts`."""
        return {part for owner in self.stored for part in self.on_port(owner, port).parts}

    @cached_property
    def has_unrecorded_rules(self) -> bool:
        """Whether AWS has a rule that no record names."""
        for port, listener in self.live_listeners.items():
            identities = {rule.identity for rule in listener.rules if not rule.is_warm_up}
            if identities - self.accounted_for(port):
                return True
        return False

    @cached_property
    def has_unrecorded_parts(self) -> bool:
        """Whether AWS has a rule, a listener, a certificate or a default backend that no record names."""
        if self.has_unrecorded_rules:
            return True
        for port, listener in self.live_listeners.items():
            parts = set(filter(None, (listener.certificate, *listener.extra_certificates)))
            if isinstance(listener.default_actions[-1], Forward):
                parts.add(DEFAULT_ACTION)
            has_member = any(port in record.listeners for record in self.stored.values())
            if not has_member or parts - self.accounted_for(port):
                return True
        return False

    @cached_property
    def intact_members(self) -> set[Owner]:
        """The members whose recorded rules all still exist. If one of several equal rules has gone, it may be any."""
        recorded = {
            owner: [(port, identity) for port, listener in record.listeners.items() for identity in listener.rules]
            for owner, record in self.stored.items()
        }
        live = Counter(
            (port, rule.identity) for port, listener in self.live_listeners.items() for rule in listener.rules
        )
        missing = Counter(itertools.chain(*recorded.values())) - live
        return {owner for owner, rules in recorded.items() if missing.keys().isdisjoint(rules)}

    def service_listeners(self, services: Collection[Owner]) -> dict[Owner, list[Listener]]:
        """Returns the live listeners of an NLB that Services share, by owner.

        A listener forwards to a target group that is named after its Service and port, so this needs no record.
        """
        members = {*self.stored, *services}
        listeners: dict[Owner, list[Listener]] = {}
        for port, listener in self.live_listeners.items():
            forwarded = [self.live_groups[arn] for arn in listener.forwarded_groups() if arn in self.live_groups]
            named_after_port = [group for group in forwarded if group.id.endswith(f":{port}")]
            if owner := owner_of_groups(named_after_port, members):
                listeners.setdefault(owner, []).append(listener)
        return listeners
