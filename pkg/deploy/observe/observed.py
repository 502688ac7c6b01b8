"""What was read, as plain values: all that `plan` and `conclude` know of the world."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pkg.aws.errors import AwsError
from pkg.deploy.quotas import Limits
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Service
from pkg.k8s.meta import Json, Object, Ref
from pkg.k8s.pods import Pod
from pkg.model.owner import Owner
from pkg.model.stack import Stack, detail_of, is_reference
from pkg.model.state import State

T = TypeVar("T")


@dataclass(frozen=True)
class GroupHealth:
    """The health of a target group. A target is the group's own if its Service selects it now."""

    healthy: bool = False  # some target is healthy, though it may be an old one
    ready: bool = False  # a target of its own is healthy
    failing: bool = False  # a target of its own is unhealthy
    registered: bool = False  # a target of its own is registered
    registering: bool = False  # AWS has not begun to check them yet, which takes an NLB minutes
    unused: bool = False  # AWS checks none of them
    expects_targets: bool = True  # false if its Service has no ready endpoint
    shut_out: bool = False  # AWS lacks a node rule that its binding asks for
    draining: bool = False
    ports: frozenset[int] = frozenset()  # of the registered targets
    service: Service | None = None
    serving_pods: tuple[Pod, ...] = ()

    @property
    def can_serve(self) -> bool:
        """Whether requests would reach a target, healthy or not. Otherwise no time-out sends them there."""
        return self.ready or (self.registered and not self.shut_out)


class Detail(NamedTuple):
    """A field of a resource that costs a call of its own."""

    arn: str
    name: str


@dataclass(frozen=True)
class Records:
    """What the cluster says about a stack, read before AWS is asked."""

    state: State
    has_record: bool  # we have written a status or a state for it
    is_guest: bool
    monotonic: float


@dataclass(frozen=True)
class Observed:
    """What the planner is given."""

    live: Stack
    bindings: Sequence[Binding]
    state: State
    now: float  # seconds since the epoch, for what is stored
    monotonic: float = 0  # for what only this leader remembers
    fresh: bool = True  # the stack has been read in this pass
    is_guest: bool = False  # as `StackType` has it
    has_resources: bool = False  # also true if a lost answer may have left some that `live` does not show
    health: Mapping[str, GroupHealth] = field(default_factory=dict)
    details: Mapping[Detail, AwsError | None] = field(default_factory=dict)  # read in this pass, and how that ended
    limits: Limits = field(default_factory=dict)
    foreign_names: Collection[str] = ()  # that we would have used, and another stack has
    inputs: Mapping[Ref, Object | None] = field(default_factory=dict)  # what the builder read, for the takeover guard
    # The keys of the bindings whose node rules AWS has. None where nothing waits for those, as in a dry run.
    admitted_bindings: Collection[str] | None = None
    of_kinds: Sequence[object] = ()  # what the kinds have read for themselves, each in a type of its own

    def read_by_kind(self, value_type: type[T]) -> T | None:
        return next((value for value in self.of_kinds if isinstance(value, value_type)), None)


@dataclass
class Reads:
    """What the planner lacked. A decision with any is void: it is made again once they are read."""

    fresh: bool = False
    health: set[str] = field(default_factory=set)
    details: set[Detail] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.fresh or self.health or self.details)

    def health_of(self, observed: Observed, group: str) -> GroupHealth | None:
        """Returns a target group's health. If that has not been read, it asks for it and returns None."""
        if is_reference(group):
            return GroupHealth()
        if group not in observed.health:
            self.health.add(group)
        return observed.health.get(group)

    def need_detail(self, observed: Observed, resource: Any, name: str, *, afresh: bool = False) -> AwsError | None:
        """Asks for a detail of a live resource, unless it is known. Returns the error, if it could not be read."""
        is_known = not afresh and detail_of(resource, name) is not None
        if is_known or is_reference(resource.arn):
            return None
        detail = Detail(resource.arn, name)
        if detail not in observed.details:
            self.details.add(detail)
        return observed.details.get(detail)


@dataclass(frozen=True)
class Freshness:
    """How far our copy of the stack can be trusted after a round of writes."""

    was_read_in_this_pass: bool
    is_stale: bool
    monotonic: float


@dataclass(frozen=True)
class Aftermath:
    """What the last round of a pass has left."""

    live: Stack
    monotonic: float
    may_be_incomplete: bool = False  # a write whose answer we never had may not show yet
    seconds_until_reread: float | None = None
    gone: Collection[Owner] = ()  # those owners of failed changes that the cluster no longer has
    status: Json = field(default_factory=dict)  # what the kinds add to `lbc/status`
