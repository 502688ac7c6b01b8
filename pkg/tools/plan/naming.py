"""Naming a stack in a user's terms."""

from pkg.k8s.meta import split_key
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.stack import (
    StackId,
)
from pkg.service.classification import group_of


def stack_label(stack_id: StackId) -> str:
    kind = "GlobalAccelerator" if stack_id.prefix == ACCELERATOR_PREFIX else stack_id.prefix.partition(".")[0].title()
    if stack_id.outside_balancer:
        return f"Ingresses on {stack_id.outside_balancer}"
    if kind == "Service" and (group := group_of(stack_id)):
        return f"Service group {split_key(stack_id.name)[0]}/{group}"
    return f"{kind} {stack_id.name}" if "/" in stack_id.name else f"{kind} group {stack_id.name}"
