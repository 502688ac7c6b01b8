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
    """What has been reached. With its subject it is a milestone, reached once every change that provides it is made.

    A subject is an ARN or a reference, or a *place*: a load balancer's ARN and a port. A milestone that no change
    provides counts as reached.
    """

    # Of a resource, or of the listener at a place.
    EXISTS = auto()
    USABLE = auto()  # it also has the settings that it needs before it gets requests
    RELEASED = auto()  # everything that is to stop using it has stopped, so it can be deleted
    VACATED = auto()  # the old resource that had this id or place has gone

    # Of a load balancer.
    GUARDED = auto()  # it has its web ACL and its security groups
    JOINED = auto()  # it has its new security groups, though it may have old ones too

    # Of a place.
    NARROWED = auto()  # it admits nobody whom it is to shut out
    WIDENED = auto()  # it admits everybody whom it is to admit
    CERTIFIED = auto()  # it has its certificates; or one owner's extra ones, if the subject also names the owner
    REACHABLE = auto()  # what stands before the load balancer passes the port on
    GAINED = auto()  # it has its new rules and default action
    ROUTED = auto()  # it has those, and has lost its old rules

    # Of a target group.
    ANCHORED = auto()  # the new rules that forward to it have been created
    ATTACHED = auto()  # those have, and the existing rules that are to forward to it have been modified
    ADMITTED = auto()  # the node rules admit its packets as they are to be

    STEP = auto()  # anything else; the module that provides it chooses the subject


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
    """One write, or a wait or a fault in its place.

    A resource that does not exist yet has a reference for its ARN, by which later changes name it.
    """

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
    is_first_half: bool = False  # no plan sees it until the next change is made, so it is no reason to plan again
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
        fields = f" ({', '.join(field.name for field in self.fields)})" if self.fields else ""
        return f"{self.verb} {self.noun} {self.name}{fields}"


def no_write(session: "ApplySession") -> None:
    """The `apply` of a change that only stands for a wait or a fault."""


def waiting_for(
    reason: str,
    kind: Description,
    resource: Any,
    owners: Owners,
    *,
    optional: bool = False,
    provides: Sequence[Milestone] = (),
    wait_event: str = "",
) -> Change:
    """Returns a change that only waits for AWS to finish something. Its owners are not applied until then."""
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
        optional=optional,
        provides=provides,
        wait_event=wait_event,
    )


def differing(live: Any, wanted: Any, names: Iterable[str]) -> Fields:
    """Returns those of the named fields that differ. One that is None in `wanted` is not managed, and is left out."""
    fields = (FieldChange(name, getattr(live, name), getattr(wanted, name)) for name in names)
    return tuple(field for field in fields if field.new is not None and field.old != field.new)


def milestones(stage: Stage, subjects: Iterable[Hashable]) -> list[Milestone]:
    return [(stage, subject) for subject in subjects]
