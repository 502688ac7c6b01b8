"""From a stack's id to what its Services ask for."""

from pkg.annotations.declaration import Reader
from pkg.building.context import Build, Context
from pkg.building.membership import Fate, Membership
from pkg.building.review import review
from pkg.k8s.core import Service
from pkg.model.stack import Stack, StackId
from pkg.runtime.view import require_readable
from pkg.service.classification import candidates, group_of
from pkg.service.group import Group
from pkg.service.guards import scheme_guards
from pkg.service.member import as_candidate, build_alone, is_arriving, lifts_protection


def build_stack(stack_id: StackId, context: Context) -> Build:
    if group_of(stack_id):
        return Group(stack_id, context).build()
    services = candidates(stack_id, context.view)
    return _build_own(stack_id, services[0], context) if services else Build()


def _build_own(stack_id: StackId, service: Service, context: Context) -> Build:
    """Builds the stack of a Service that is in no group. If the Service is frozen, so is the whole stack."""
    build, membership = Build(), Membership(stack_id, context)
    fate = membership.enrol(as_candidate(service, stack_id, build, context, is_served=True))
    if fate in (Fate.PAUSED, Fate.PAUSED_ELSEWHERE, Fate.RETAINED):
        return membership.fill(build)
    if not service.deleting:
        require_readable(service)
    if fate is Fate.REMOVED:
        build.stack = Stack(stack_id, unprotected=lifts_protection(service))
    if fate in (Fate.REMOVED, Fate.MOVING_AWAY, Fate.BROKEN):
        return membership.fill(build)
    live = context.facts.existing(stack_id)
    part = build_alone(context, live, service, Reader(service, membership.problems))
    if part:
        if not live.load_balancers:
            part = part.with_guards(scheme_guards(context, stack_id, service, serves_others=False))
        build.stack = review(context, part.stack, [service], membership.problems)
        build.intents = {service.ref: part.intent}
    else:
        membership.freeze(service.ref, Fate.REJECTED)
    return membership.fill(build, arriving=[service.ref] if is_arriving(service, live) else [])
