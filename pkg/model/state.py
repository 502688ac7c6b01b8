"""What we remember about a stack because AWS cannot tell us. docs/state.md describes the stored format."""

from typing import Any

import msgspec

STATE_VERSION = 1


class Stored(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class ListenerRecord(Stored, frozen=True):
    rules: tuple[str, ...] = ()  # identities, in the member's order
    certificates: tuple[str, ...] = ()
    owns_default: bool = False


class MemberRecord(Stored, frozen=True):
    """What one member of a stack last deployed."""

    order: int = 0
    settings: dict[str, Any] = {}
    listeners: dict[int, ListenerRecord] = {}
    retained: bool = False


class State(Stored, frozen=True):
    version: int
    members: dict[str, MemberRecord] = {}
    secrets: dict[str, str] = {}  # a rule's place -> the digest of the OIDC secret that it was given
    warming: dict[str, float] = {}  # a target group -> since when it waits for a healthy target
    arriving: dict[str, float] = {}  # a member from another group -> since when it waits for a healthy target
    departed: dict[str, float] = {}  # a member that moved on -> since when it shows its new address


EMPTY_STATE = State(STATE_VERSION)


def with_both_members(old: State, new: State) -> dict[str, MemberRecord]:
    """For a change that is half made: each member may own its old rules and its new ones."""
    members = old.members | new.members
    for owner in old.members.keys() & new.members.keys():
        before, listeners = old.members[owner].listeners, dict(new.members[owner].listeners)
        for port in before.keys() & listeners.keys():
            gone = tuple(rule for rule in before[port].rules if rule not in listeners[port].rules)
            owns_default = before[port].owns_default or listeners[port].owns_default
            listeners[port] = ListenerRecord(listeners[port].rules + gone, listeners[port].certificates, owns_default)
        members[owner] = msgspec.structs.replace(members[owner], listeners=listeners)
    return members
