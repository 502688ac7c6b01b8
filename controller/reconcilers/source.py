"""What a kind of object must supply to get load balancers. All else is the StackReconciler's work."""

from typing import Any, Protocol

import msgspec

from pkg.building.context import Build, Context
from pkg.deploy.conclude.verdict import Verdict
from pkg.k8s import status_annotation
from pkg.k8s.core import Address
from pkg.k8s.meta import STATUS_ANNOTATION, Json, Kind, Object
from pkg.model.stack import StackId
from pkg.runtime.status import Statuses
from pkg.runtime.view import View
from pkg.runtime.writer import Writer


def put_addresses(statuses: Statuses, kind: Kind[Any], obj: Object, addresses: list[Json]) -> None:
    wanted = msgspec.convert(addresses, tuple[Address, ...])
    patch = {"status": {"loadBalancer": {"ingress": addresses or None}}}
    statuses.put(
        kind, obj, "addresses", lambda current: None if current.status.load_balancer.ingress == wanted else patch
    )


class Source(Protocol):
    name: str  # of the controller, in logs and metrics

    kind: Kind[Any]

    prefix: str  # of its stacks' ids
    annotates: bool  # whether its objects get the `lbc/status` annotation

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        """The stacks that the objects under this id belong to, or still hold the finalizer of.

        Every object of `kind`, ours or not, is looked at under the id `prefix:namespace/name`, so this must be cheap.
        `build` is called only if the result holds `stack_id`. Any other stack in the result gets a pass of its own.
        """

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        """Whom to tell when the stack cannot even be built."""

    def build(self, stack_id: StackId, context: Context) -> Build: ...

    def finalizer(self, stack_id: StackId) -> str: ...

    def has_finalizer(self, obj: Object, stack_id: StackId) -> bool:
        """Whether the object cannot vanish before this stack has let go of it."""
        return self.finalizer(stack_id) in obj.metadata.finalizers

    def was_interrupted(self, obj: Object) -> bool:
        """Whether an earlier leader may have been writing to AWS for it just now."""
        return status_annotation.was_interrupted(obj)

    def add_finalizer(self, writer: Writer, obj: Object, stack_id: StackId, annotations: Json) -> None:
        writer.add_finalizer(self.kind, obj, self.finalizer(stack_id), annotations)

    def remove_finalizer(self, writer: Writer, obj: Object, stack_id: StackId) -> None:
        writer.remove_finalizer(self.kind, obj, self.finalizer(stack_id), STATUS_ANNOTATION)

    def report(self, verdict: Verdict) -> float | None:
        """Put the objects' `status` into the status store. Returns when to look again, if a status waits for AWS."""

    def failure_reason(self, obj: Object) -> str:
        """Returns the reason of the event that tells of a failed write."""
        return "FailedDeployModel"

    def report_failure(self, obj: Object, error: Exception) -> None:
        """For a pass that had no verdict. A status that shows only an address keeps it."""
        return
