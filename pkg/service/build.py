"""From a stack's id to what its Services ask for."""

from pkg.annotations.declaration import Reader
from pkg.building.balancers import is_retained
from pkg.building.context import Build, Context, Standing
from pkg.building.pausing import is_paused, paused_whole
from pkg.building.review import review
from pkg.k8s.core import Service
from pkg.model.problems import Problems
from pkg.model.stack import Stack, StackId
from pkg.runtime.view import require_readable
from pkg.service.group import Group
from pkg.service.member import build_alone, is_still_needed_by, lifts_protection, working_standing
from pkg.service.membership import candidates, group_of, held_stacks, wanted_stack


def build_stack(stack_id: StackId, context: Context) -> Build:
    if group_of(stack_id):
        return Group(stack_id, context).build()
    services = candidates(stack_id, context.view)
    return _build_own(stack_id, services[0], context) if services else Build()


def _build_own(stack_id: StackId, service: Service, context: Context) -> Build:
    build, problems = Build(), Problems()
    if is_paused(service, context):
        return paused_whole(build, service, context) if stack_id in (held_stacks(service) or {stack_id}) else build
    if is_retained(service):
        return build.set_standing(service, Standing.LEAVING)
    if not service.deleting:
        require_readable(service)
    live = context.facts.existing(stack_id)
    if wanted_stack(service, context.settings) != stack_id:
        if is_still_needed_by(service, live, build, context):
            return build
        return Build(Stack(stack_id, unprotected=lifts_protection(service))).set_standing(service, Standing.LEAVING)
    stack = build_alone(context, live, service, Reader(service, problems))
    if stack is None:
        return Build(problems=list(problems)).set_standing(service, Standing.REJECTED)
    stack = review(context, stack, [service], problems)
    return Build(stack, problems=list(problems)).set_standing(service, working_standing(service, live))
