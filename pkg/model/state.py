"""What we remember about a stack because AWS cannot tell us. docs/state.md describes the stored format."""

from typing import Any

import msgspec

STATE_VERSION = 1
DEFAULT_ACTION = "default"


class Stored(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class ListenerRecord(Stored, frozen=True):
    rules: tuple[str, ...] = ()  # identities, in the member's order
    certificates: tuple[str, ...] = ()
    owns_default: bool = False
    pending: tuple[str, ...] = ()  # those of `parts` that an unfinished change may have added

    @property
    def parts(self) -> tuple[str, ...]:
        """Its rules' identities, its certificates, and DEFAULT_ACTION if that is its own."""
        default = (DEFAULT_ACTION,) if self.owns_default else ()
        return *self.rules, *self.certificates, *default, *self.pending


class MemberRecord(Stored, frozen=True):
    """What one member of a stack last deployed."""

    order: int = 0
    settings: dict[str, Any] = {}
    listeners: dict[int, ListenerRecord] = {}
    retained: bool = False


class Inheritance(Stored, frozen=True):
    """For a stack that another controller deployed: what it was built from when we last looked."""

    since: float
    stack: str  # a digest of what was built
    inputs: dict[str, str] = {}  # by object: a digest of what its user wrote


class DnsRecord(Stored, frozen=True):
    """A validation record that we have asked Route 53 for."""

    zone: str
    value: str
    made: bool  # false if it was there already
    checked_for: tuple[str, ...] = ()  # the certificates for whose sake we have seen to it


class State(Stored, frozen=True):
    version: int
    members: dict[str, MemberRecord] = {}
    secrets: dict[str, str] = {}  # a rule's place -> the digest of the OIDC secret that it was given
    warming: dict[str, float] = {}  # a target group -> since when it waits for a healthy target; 0 until it can get one
    shifting: dict[str, float] = {}  # a target group -> since when a rise of its weight waits
    arriving: dict[str, float] = {}  # a member from another group -> since when it waits for a healthy target
    departed: dict[str, float] = {}  # a member that moved on -> since when it shows its new address
    paused: dict[str, float] = {}  # an object -> since when it is paused
    published: float = 0  # while there may be an endpoint service: when we last set out to create one, or first saw it
    deployed: bool = False  # with no `lbc/status`, this is the record that the stack is ours
    inherited: Inheritance | None = None  # while the takeover guard holds the stack
    certificates: tuple[str, ...] = ()  # the ids of those that it may have to delete
    dns_records: dict[str, DnsRecord] = {}  # by name; only in the one state that all stacks share


EMPTY_STATE = State(STATE_VERSION)
