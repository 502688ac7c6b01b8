"""A change: one write, with its owners, what it must follow, and the quota that it takes or frees.

Changes name no other change. Each names the milestones that it helps to reach and those that it needs, and so the
module of one kind of resource needs to know nothing of the others. `graph` turns that into predecessors.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from pkg.deploy.quotas import Allowance
from pkg.model.owner import Owners

if TYPE_CHECKING:  # to the planner, `apply` is only a value that it hands on
    from pkg.deploy.execute.session import ApplySession


class Verb(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    REORDER = "reorder the rules of"


class Stage(Enum):
    """With a subject, a milestone. It is reached once every change that provides it is made."""

    EXISTS = auto()  # a resource, by its reference
    USABLE = auto()  # a resource, with the settings that it needs before it gets requests
    VACATED = auto()  # a name or a port, by the resource that had it
    GUARDED = auto()  # a load balancer has its web ACL
    NARROWED = auto()  # a port admits nobody whom it is to shut out
    WIDENED = auto()  # a port admits everybody whom it is to admit
    CERTIFIED = auto()  # a port has one owner's certificates
    GAINED = auto()  # a port has its new rules and default action
    ROUTED = auto()  # the same, and it has lost its old rules
    ANCHORED = auto()  # a target group is in the new rules that forward to it
    ATTACHED = auto()  # the same, and in the changed ones
    RELEASED = auto()  # nothing that is to let go of a resource still uses it
    STEP = auto()  # any other, within one module


Milestone = tuple[Stage, Hashable]


class EndStateRisk(str):
    """A risk that lies wholly in where the change ends, so that the traffic model can tell whether it comes true."""


class FieldChange(NamedTuple):
    name: str
    old: Any
    new: Any


Fields = tuple[FieldChange, ...]


@dataclass(frozen=True)
class Description:
    """How a plan shows a kind of resource."""

    noun: str
    essentials: tuple[str, ...] = ()  # the fields that are shown when it comes or goes whole
    fixed: tuple[str, ...] = ()  # those that it is replaced for; a kind with none is never shown as replaced
    identity: str = "id"  # the field that a replacement has in common with it
    updated_as: str = ""  # another noun, for a change to a part of it


@dataclass(frozen=True, eq=False)
class Change:
    """A resource that does not exist yet has a reference for its ARN, by which later changes name it."""

    kind: Description
    verb: Verb
    resource: Any
    name: str
    apply: Callable[["ApplySession"], None]
    _: KW_ONLY
    parent: str = ""  # a listener's load balancer, or a rule's listener
    fields: Fields = ()
    part: str = ""  # tells it from other changes to the same fields
    risk: str = ""  # how it can drop traffic
    owners: Owners = ()  # the objects that ask for it, and are told if it fails
    suspects: tuple[Owners, ...] = ()  # for one that has several owners' settings: who asks for each
    provides: Sequence[Milestone] = ()
    follows: Sequence[Milestone] = ()
    takes: Mapping[Allowance, int] = field(default_factory=dict)
    frees: Mapping[Allowance, int] = field(default_factory=dict)
    takes_away: bool = False  # as a deletion does; such a change is made only after a fresh read
    optional: bool = False  # requests are served without it
    cleanup: bool = False  # it removes what nothing routes to, so its owner counts as applied without it
    hidden: bool = False  # a later step of a creation, which is shown as one change
    alters_facts: bool = False  # a builder looks at what it changes, so the stack is built again after it
    routine: bool = False  # it can become due with no edit and no drift
    waits_for: str = ""  # why it cannot be made yet
    wait_event: str = ""  # for a wait that can last for hours: the reason of an event that tells its owners
    fault: Exception | None = None  # why it cannot be made at all

    @property
    def noun(self) -> str:
        return self.kind.noun

    @property
    def needs_fresh_read(self) -> bool:
        return (self.takes_away or self.verb is Verb.DELETE) and not self.waits_for

    def __str__(self) -> str:
        fields = f" ({', '.join(found.name for found in self.fields)})" if self.fields else ""
        return f"{self.verb} {self.noun} {self.name}{fields}"


def no_write(session: "ApplySession") -> None:
    """The `apply` of a change that only stands for a wait or a fault."""


def waiting_for(reason: str, kind: Description, resource: Any, owners: Owners, **options: Any) -> Change:
    """No write, but something that AWS has yet to finish. Its owners are not applied until then."""
    return Change(
        kind,
        Verb.UPDATE,
        resource,
        resource.name,
        no_write,
        owners=owners,
        part="wait",
        hidden=True,
        waits_for=reason,
        **options,
    )


def differing(live: Any, wanted: Any, names: Iterable[str]) -> Fields:
    """What is None in the wanted resource is not managed, and so not compared."""
    fields = (FieldChange(name, getattr(live, name), getattr(wanted, name)) for name in names)
    return tuple(field for field in fields if field.new is not None and field.old != field.new)


def milestones(stage: Stage, subjects: Iterable[Hashable]) -> list[Milestone]:
    return [(stage, subject) for subject in subjects]
