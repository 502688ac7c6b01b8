"""Which Services are ours, and which stack each belongs to: its own, or that of a group which shares an NLB.

Upstream must be able to let go of a Service, so all stacks use its one finalizer. An annotation lists the stacks that
the finalizer stands for. Without that annotation, it stands for the Service's own.
"""

from collections.abc import Collection

from pkg.annotations import nlb, own
from pkg.annotations.declaration import Reader
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.meta import Object, split_key
from pkg.model.problems import Problems
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.runtime.view import View

PREFIX = "service.k8s.aws"
FINALIZER = "service.k8s.aws/resources"
_GROUP = "group_"  # no Service's name has an underscore
_ITS_OWN = "."


def wants_balancer(service: Service, settings: Settings) -> bool:
    if service.deleting or (settings.enabled("ServiceTypeLoadBalancerOnly") and service.spec.type != "LoadBalancer"):
        return False
    if service.spec.load_balancer_class is not None:
        return service.spec.load_balancer_class == settings.load_balancer_class
    annotations = service.metadata.annotations
    kind, target_type = annotations.get(nlb.TYPE.key()), annotations.get(nlb.TARGET_TYPE.key())
    # With a misspelt target type it is still ours, so that it is told, and keeps its NLB.
    return kind == "nlb-ip" or (kind == "external" and target_type is not None)


def group_of(stack_id: StackId) -> str:
    """Returns the name of the stack's group. It is empty for a Service's own stack."""
    name = split_key(stack_id.name)[1]
    return name.removeprefix(_GROUP) if name.startswith(_GROUP) else ""


def _stack(service: Object, group: str) -> StackId:
    return StackId(PREFIX, service.key if group == _ITS_OWN else f"{service.namespace}/{_GROUP}{group}")


def joined_stacks(service: Object) -> set[StackId]:
    """Returns the stacks that the Service's finalizer stands for."""
    if FINALIZER not in service.metadata.finalizers:
        return set()
    names = service.metadata.annotations.get(own.MEMBER_OF.key(), "").split(",")[:10]
    groups = [name for name in names if name == _ITS_OWN or own.GROUP.read(name).value]
    return {_stack(service, group) for group in groups or [_ITS_OWN]}


def membership_text(stacks: Collection[StackId]) -> str | None:
    """Returns the annotation's value for these stacks, or None where it can be left out."""
    groups = sorted(group_of(stack_id) or _ITS_OWN for stack_id in stacks)
    return ",".join(groups) if set(groups) - {_ITS_OWN} else None


def wanted_stack(service: Service, settings: Settings) -> StackId | None:
    """Returns the stack that the Service asks for. If its group cannot be read, it stays where it is."""
    if not wants_balancer(service, settings):
        return None
    problems = Problems()
    group = Reader(service, problems).get(own.GROUP)
    if problems.blocking and (joined := joined_stacks(service)):
        return min(joined)
    return _stack(service, group or _ITS_OWN)


def stacks_of(service: Service, settings: Settings) -> set[StackId]:
    return joined_stacks(service) | set(filter(None, [wanted_stack(service, settings)]))


def candidates(stack_id: StackId, view: View) -> list[Service]:
    """Returns every Service that may belong to the stack or have a part in it."""
    if group := group_of(stack_id):
        return view.find(SERVICE, "group", f"{split_key(stack_id.name)[0]}/{group}", partial=True)
    return list(filter(None, [view.get(SERVICE, stack_id.name, partial=True)]))
