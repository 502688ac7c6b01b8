"""The load balancers of other namespaces that an accelerator has as endpoints, or asks for by their ARNs."""

from pkg.accelerator.endpoints import Endpoints, endpoints_in_use
from pkg.building.context import Context
from pkg.building.lenders import leave_by_grant, leave_of, lender_of_stack
from pkg.k8s.accelerators import GlobalAccelerator
from pkg.k8s.meta import Ref
from pkg.model.intent import Leave, Loan
from pkg.model.problems import Obstacle, Undetermined
from pkg.model.stack import Stack

ENDPOINTS = "spec.listeners[].endpointGroups[].endpoints"


def endpoint_loans(obj: GlobalAccelerator, live: Stack, context: Context, *, is_working: bool) -> list[Loan]:
    """A frozen accelerator also answers for the endpoints that its spec has stopped naming."""
    in_use = endpoints_in_use(live)
    specs = [spec for listener in obj.spec.listeners for group in listener.endpoint_groups for spec in group.endpoints]
    by_id = {spec.endpoint_id for spec in specs if spec.endpoint_id}
    named: dict[str, list[Ref]] = {}  # by ARN: the objects that it names, and that have this load balancer
    endpoints = Endpoints(context, obj, checks_grants=False)
    for spec in specs:
        target = Ref(spec.type, f"{spec.namespace or obj.namespace}/{spec.name}")
        if spec.endpoint_id or not (in_use or is_working):
            continue
        try:
            named.setdefault(endpoints.id_of(spec), []).append(target)
        except Obstacle:
            continue
    unnamed = set() if is_working else in_use - named.keys()
    loans = [
        _by_name(obj, arn, targets, context, is_in_use=arn in in_use)
        for arn, targets in named.items()
        if arn not in by_id
    ]
    loans += [_by_id(obj, arn, context, is_in_use=arn in in_use) for arn in sorted(by_id | unnamed)]
    return list(filter(None, loans))


def _by_name(obj: GlobalAccelerator, arn: str, targets: list[Ref], context: Context, *, is_in_use: bool) -> Loan | None:
    """As with upstream, only a ReferenceGrant lends an object that is named. Without one, the builder leaves it out."""
    if any(target.namespace == obj.namespace for target in targets):
        return None
    leaves = {leave_by_grant(obj.ref, target, context.view) for target in targets}
    leave = next(leave for leave in (Leave.GRANT, Leave.UNKNOWN, Leave.NONE) if leave in leaves)
    if leave is not Leave.GRANT and not is_in_use:
        return None
    wrong = f"nothing lets it use the {targets[0]} any longer"
    remedy = f"Remove that endpoint, or have a ReferenceGrant added in {targets[0].namespace}"
    return Loan(arn, leave, is_in_use, ENDPOINTS, wrong, remedy, always_needed_leave=True)


def _by_id(obj: GlobalAccelerator, arn: str, context: Context, *, is_in_use: bool) -> Loan | None:
    if f":{context.facts.region()}:" not in arn or ":loadbalancer/" not in arn:
        return None
    try:
        stack_id = context.facts.stack_of_balancer(arn)
    except Undetermined as fault:
        wrong = f"it is not known whose the load balancer {arn} is ({fault.wrong})"
        return Loan(arn, Leave.UNKNOWN, is_in_use, ENDPOINTS, wrong, fault.remedy)
    lender = lender_of_stack(stack_id, context.view) if stack_id else None
    if lender is None or obj.namespace in lender.namespaces:
        return None
    wrong = f"the load balancer {arn} belongs to {lender}, which does not trust {obj.namespace}"
    remedy = f"Have {obj.namespace} added to lbc/trust on its owner or that Namespace, or have a ReferenceGrant added"
    return Loan(arn, leave_of(lender, obj, arn, context), is_in_use, ENDPOINTS, wrong, remedy)
