"""Members that each have a default backend, and each move to the group that the next one leaves."""

from pkg.building.context import Context
from pkg.ingress.classification import candidates, classify, joined_stacks
from pkg.model.stack import StackId


def is_trading(origin: StackId, destination: StackId | None, context: Context) -> bool:
    """Whether the moves of default backends lead from the destination back to the origin."""
    seen: set[StackId] = set()
    reached = {destination} if destination else set()
    while reached and origin not in reached:
        seen |= reached
        reached = {onward for stack_id in reached for onward in _destinations(stack_id, context)} - seen
    return origin in reached


def _destinations(stack_id: StackId, context: Context) -> set[StackId]:
    """Returns the stacks that this one's members with a default backend ask for."""
    destinations = set()
    for ingress in candidates(stack_id, context.view):
        if ingress.spec.default_backend and stack_id in joined_stacks(ingress):
            destinations.add(classify(ingress, context.view, context.settings).stack)
    return {destination for destination in destinations if destination}
