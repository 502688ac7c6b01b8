"""Which Services are ours, and what becomes of one that is broken or going."""

from msgspec.structs import replace

from pkg.annotations import nlb, own
from pkg.annotations.declaration import Reader
from pkg.annotations.documents import MOST_PORTS
from pkg.building.balancers import is_retained
from pkg.building.context import Build, Context, Standing
from pkg.building.review import review
from pkg.k8s.core import Service
from pkg.model.problems import Problems
from pkg.model.settings import Settings
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.runtime.view import require_readable
from pkg.service.balancer import build_balancer
from pkg.service.listeners import build_listeners

PREFIX = "service.k8s.aws"
FINALIZER = "service.k8s.aws/resources"


def wants_balancer(service: Service, settings: Settings) -> bool:
    if service.deleting or (settings.enabled("ServiceTypeLoadBalancerOnly") and service.spec.type != "LoadBalancer"):
        return False
    if service.spec.load_balancer_class is not None:
        return service.spec.load_balancer_class == settings.load_balancer_class
    annotations = service.metadata.annotations
    kind, target_type = annotations.get(nlb.TYPE.key()), annotations.get(nlb.TARGET_TYPE.key())
    # With a misspelt target type it is still ours, so that it is told, and keeps its NLB.
    return kind == "nlb-ip" or (kind == "external" and target_type is not None)


def build_service(service: Service, context: Context) -> Build:
    stack_id, problems = StackId(PREFIX, service.key), Problems()
    reader = Reader(service, problems)
    if is_retained(service):
        return Build().set_standing(service, Standing.LEAVING)
    if not service.deleting:
        require_readable(service)
    if not wants_balancer(service, context.settings):
        unprotected = reader.value(nlb.ATTRIBUTES).get(DELETION_PROTECTION) == "false"
        return Build(Stack(stack_id, unprotected=unprotected)).set_standing(service, Standing.LEAVING)
    if len(service.spec.ports) > MOST_PORTS:
        problems.error(service.ref, "spec.ports", f"there are more than {MOST_PORTS}, and an NLB takes 50", "Split it")
        return Build(problems=list(problems)).set_standing(service, Standing.REJECTED)
    nlb.FAMILY.check_keys(service, problems)
    own.FAMILY.check_keys(service, problems)
    own.FAMILY.check_values(service, problems)
    setup = build_balancer(context, context.facts.existing(stack_id), service, reader)
    listeners, groups = build_listeners(setup)
    if problems.blocking:
        return Build(problems=list(problems)).set_standing(service, Standing.REJECTED)
    unprotected = (setup.balancer.attributes or {}).get(DELETION_PROTECTION) == "false"
    stack = Stack(stack_id, (replace(setup.balancer, listeners=listeners),), groups, setup.security_groups, unprotected)
    stack = review(context, stack, [service], problems)
    return Build(stack, problems=list(problems)).set_standing(service, Standing.SERVING)
