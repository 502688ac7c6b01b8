"""What we remember about a stack because AWS cannot tell us. docs/reference/state.md describes the stored format."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from pkg.model.owner import Owner

T = TypeVar("T")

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


class Judged(Stored, frozen=True):
    """What the judge must remember of one object."""

    joined: float = 0  # when it came, if it is older than a member that was here first
    follows: tuple[str, ...] = ()  # the claims by which it only repeats a default that is another namespace's
    # What it has by another namespace's permission: ARN by trust, grant:ARN by a ReferenceGrant, and PORT:ID for a rule
    # or certificate on a neighbour's host.
    borrowed: tuple[str, ...] = ()
    # The guards that we have begun to build on what serves.
    #   Ingress: rules' identities, tls
    #   Service: sources:GROUP, preserves:GROUP, tcp-udp:PORT
    #   Gateway: host, prefix-lists, tls-policies, tls-policies-unread-since:SECONDS,
    #            tls-policy-inherited:UID:GENERATION
    #   route:   rules' identities, tls:NAMESPACE/SERVICE:PORT, lent-port:PORT
    securing: tuple[str, ...] = ()


class Replacing(Stored, frozen=True):
    """Load balancers that serve on while those of another scheme take their place."""

    old: tuple[str, ...]  # their ARNs
    waiting: float = 0  # since when the new ones wait for a healthy target
    switched: float = 0  # since when the new address is shown


class State(Stored, frozen=True):
    version: int
    members: dict[Owner, MemberRecord] = {}
    secrets: dict[str, str] = {}  # a rule's place -> the digest of the OIDC secret that it was given
    warming: dict[str, float] = {}  # a target group -> since when it waits for a healthy target; 0 until it can get one
    shifting: dict[str, float] = {}  # a target group -> since when a rise of its weight waits
    arriving: dict[Owner, float] = {}  # a member from another group -> since when it waits for a healthy target
    arrived: dict[Owner, float] = {}  # a member that another group still serves too -> since when it shows this address
    # A member that moved on -> since when it shows its new address, or when we stop waiting for another controller's.
    departed: dict[Owner, float] = {}
    replacing: Replacing | None = None
    paused: dict[Owner, float] = {}  # an object -> since when it is paused
    judged: dict[Owner, Judged] = {}
    deployed: bool = False  # with no `lbc/status`, this is the record that the stack is ours
    retained: bool = False  # its last object has been deleted with `lbc/retain`
    inherited: Inheritance | None = None  # while the takeover guard holds the stack
    of_kinds: dict[str, Any] = {}  # what the kinds of resource remember, each under a StateKey

    def judged_of(self, owner: Owner) -> Judged:
        return self.judged.get(owner, Judged())


EMPTY_STATE = State(STATE_VERSION)
_KEYED_BY_OWNER = "members", "arriving", "arrived", "departed", "paused", "judged"


@dataclass(frozen=True)
class StateKey(Generic[T]):
    """A field of the stored state that one kind of resource declares for itself."""

    name: str
    type: type[T]
    default: T

    def get(self, state: State) -> T:
        """Returns the stored value. One that cannot be read counts as lost."""
        if self.name not in state.of_kinds:
            return self.default
        try:
            return msgspec.convert(state.of_kinds[self.name], self.type)
        except msgspec.ValidationError:
            return self.default

    def set(self, state: State, value: T) -> State:
        """Returns the state with this value, in the form that reading it back would give."""
        of_kinds = {name: stored for name, stored in state.of_kinds.items() if name != self.name}
        if value != self.default:
            of_kinds[self.name] = msgspec.json.decode(msgspec.json.encode(value))
        return replace(state, of_kinds=of_kinds)


def encode_state(state: State) -> str:
    """Returns the stored form: owners are text, and the kinds' fields stand beside the others."""
    by_text: dict[str, Any] = {
        name: {str(owner): value for owner, value in getattr(state, name).items()} for name in _KEYED_BY_OWNER
    }
    fields = msgspec.to_builtins(replace(state, of_kinds={}, **by_text))
    return msgspec.json.encode(fields | state.of_kinds).decode()


def decode_state(text: str) -> State:
    """Reads the stored form. Raises ValueError if it is damaged, or has another version."""
    fields = msgspec.json.decode(text, type=dict[str, Any])
    if fields.get("version") != STATE_VERSION:
        raise ValueError(f"its version is {fields.get('version')}")
    for name in _KEYED_BY_OWNER:
        by_text = msgspec.convert(fields.get(name, {}), dict[str, Any])
        fields[name] = {Owner.parse(owner): value for owner, value in by_text.items()}
    of_kinds = {name: value for name, value in fields.items() if name not in State.__struct_encode_fields__}
    return replace(msgspec.convert(fields, State, str_keys=True), of_kinds=of_kinds)
