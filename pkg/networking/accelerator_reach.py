"""Where an accelerator sends requests, for the stacks that stand behind it. It costs no call, on any thread."""

from pkg.aws.inventory import Inventory
from pkg.k8s.accelerators import GlobalAccelerator
from pkg.model.accelerator import ACCELERATOR_PREFIX, DEPLOYED, Accelerator, AcceleratorListener, EndpointGroup
from pkg.model.reach import Reach
from pkg.model.stack import StackId


def reach_of(obj: GlobalAccelerator, inventory: Inventory) -> Reach | None:
    """Returns what the accelerator's own worker has last seen. It is None if one may exist that is not read yet."""
    if not inventory.is_loaded:
        return None if obj.status.get("acceleratorARN") else Reach()
    stack_id = StackId(ACCELERATOR_PREFIX, obj.key)
    live = next((live for live in inventory.stacks() if live.id == stack_id and live.has_resources), None)
    if live is None:
        return Reach()
    if not live.children_read:
        return None
    spans = (span for listener in live.of(AcceleratorListener) for span in listener.ports)
    return Reach(
        endpoints=frozenset(endpoint.endpoint_id for group in live.of(EndpointGroup) for endpoint in group.endpoints),
        ports=tuple(range(span.from_port, span.to_port + 1) for span in spans),
        is_deploying=any(accelerator.status != DEPLOYED for accelerator in live.of(Accelerator)),
    )
