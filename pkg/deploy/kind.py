"""What the module of a kind of resource supplies. docs/developers/architecture.md has the recipe for a new one.

The loop, the planner and the executor know a kind only through this class. Most kinds need just the reading methods
of `Reader`, and `compare`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pkg.aws.inventory import Inventory, Reader
from pkg.deploy.change import Change
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.k8s.meta import Json
from pkg.model.stack import Stack, StackId
from pkg.model.state import State


class ResourceKind(Reader):
    is_prerequisite = False  # a stack may have to wait for one before it can have anything else

    # Observing. These may read AWS.

    def observe(self, wanted: Stack, observed: Observed) -> Observed:
        """Adds what the inventory does not have, as for a resource that several stacks share."""
        return observed

    def doubt_reads(self) -> None:
        """Has `observe` read again next time, because a failed write suggests that it is out of date."""

    def await_unseen_write(self) -> None:
        """The same, because a write whose answer was lost would show by now."""

    def forget(self, stack_id: StackId) -> None:
        """Drops what `observe` remembers of a stack that no object belongs to any more."""

    # Planning. These do no I/O.

    def serves_traffic(self, live: Stack) -> bool:
        """Whether the stack has one of these that takes requests. The takeover guard protects only such a stack."""
        return False

    def counterparts(self, wanted: Stack, observed: Observed) -> Mapping[str, str]:
        """Returns, by reference, the ARN of the live resource that each wanted one of `Stack.others` is to be."""
        return {}

    def compare(self, comparison: Comparison) -> Iterable[Change]:
        """Returns the changes that make this kind's live resources the wanted ones."""
        raise NotImplementedError

    def withdraw(self, comparison: Comparison) -> Iterable[Change]:
        """Returns only the changes that end a loan. What is wanted is what is live, less what has been taken back."""
        return ()

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        """Returns the state with this kind's StateKeys set. It is stored before any of the changes is made."""
        return state

    # After the writes.

    def clean_up(self, stack: Stack, *, changed: bool) -> None:
        """Deletes what stacks share and none needs any more. It is called when AWS has all of this stack."""

    def status(self, live: Stack) -> Json:
        """Returns what to add to the objects' `lbc/status`."""
        return {}


@dataclass(frozen=True)
class StackType:
    """What the stacks of one sort are made of."""

    kinds: Sequence[ResourceKind]  # where nothing else decides, changes are made in this order
    inventory: Inventory
    # Its rules are on somebody else's load balancer. That may change at any time, and no other controller makes them.
    is_guest: bool = False
