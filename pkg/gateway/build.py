"""Which Gateways are ours, and what becomes of one that is broken or going."""

import contextlib
from dataclasses import dataclass, field, replace

from pkg.annotations import own
from pkg.building.context import Build, Context, Standing
from pkg.building.membership import Candidate, Fate, Membership
from pkg.building.review import review
from pkg.gateway.attachment import Topology, resolve_topology
from pkg.gateway.backend_tls import policies_in_use
from pkg.gateway.balancer import build_setup
from pkg.gateway.configuration import Fault, attributes, configuration_at, merged_configuration
from pkg.gateway.flavours import Flavour
from pkg.gateway.stack import GatewayStackBuilder
from pkg.k8s.bindings import without_reserved_keys
from pkg.k8s.gateway import GATEWAY_CLASS, ROUTES, BackendTlsPolicy, Gateway, GatewayClass
from pkg.model.problems import Obstacle, Problem, Problems
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.runtime.view import View, require_readable

DRY_RUN = "gateway.k8s.aws/dry-run"


@dataclass
class GatewayBuild(Build):
    """A build, with what the statuses of the Gateway and its routes need."""

    topology: Topology = field(default_factory=Topology)
    policies: list[BackendTlsPolicy] = field(default_factory=list)  # of its routes' backends
    reason: str = "Invalid"  # why the Gateway is not accepted, if it is broken
    routes_held: str = ""  # why routes wait for a guard of the Gateway's
    draft: Stack | None = None  # what a Gateway that asks for a dry run would get


def is_ours(gateway: Gateway, flavour: Flavour, view: View) -> bool:
    gateway_class = view.get(GATEWAY_CLASS, gateway.spec.gateway_class_name, partial=True)
    return gateway_class is not None and gateway_class.spec.controller_name == flavour.controller


def build_gateway(gateway: Gateway, flavour: Flavour, context: Context) -> GatewayBuild:
    """Builds a Gateway's stack. If the Gateway is frozen, so is the whole stack; a route is frozen by itself."""
    stack_id, view = StackId(flavour.prefix, gateway.key), context.view
    gateway_class = view.get(GATEWAY_CLASS, gateway.spec.gateway_class_name, partial=True)
    is_anothers = gateway_class is not None and not is_ours(gateway, flavour, view)
    membership = Membership(stack_id, context)
    fate = membership.enrol(Candidate(gateway, wanted=None if is_anothers else stack_id, is_sole_owner=True))
    build = GatewayBuild(members=context.state.members)
    if fate in (Fate.PAUSED, Fate.RETAINED):
        return membership.fill(build)
    if not gateway.deleting:
        require_readable(gateway, *filter(None, [gateway_class]))
    if fate is Fate.REMOVED:
        emptied = Stack(stack_id, unprotected=_lifts_protection(gateway, gateway_class, view))
        return membership.fill(GatewayBuild(emptied))

    _require_recorded_routes_readable(gateway, context)
    build.topology = resolve_topology(gateway, flavour, view, context.settings)
    build.policies = policies_in_use(build.topology.attachments.values(), view)
    # Routes have a membership of their own: they get no finalizer, and so have no standing in the build.
    routes = Membership(stack_id, context)
    for attachment in build.topology.attachments.values():
        routes.enrol(Candidate(attachment.route, wanted=stack_id))
        own.warn_of_misplaced(attachment.route, routes.problems)

    problems = membership.problems
    _check(gateway, flavour, problems)
    try:
        if gateway_class is None:
            raise Fault("Invalid", f"there is no GatewayClass {gateway.spec.gateway_class_name}", "Create it")
        configuration = merged_configuration(gateway, gateway_class, view)
    except Obstacle as fault:
        if isinstance(fault, Fault) and fault.reason == "InvalidParameters":
            build.reason = fault.reason
        problems.errors(gateway.ref, "spec", [fault])
    else:
        setup = build_setup(context, flavour, gateway, configuration, build.policies, problems)
        builder = GatewayStackBuilder(setup, build.topology, routes)
        if fate is Fate.WORKING and not problems.blocking:
            build.stack = review(context, builder.stack(), [gateway], problems)
            build.members = builder.records()
            build.intents = builder.intents()
            build.separable = tuple(builder.parts)
    if build.stack is None:
        membership.freeze(gateway.ref, Fate.REJECTED)

    problems.add(*routes.problems)
    _report_statuses_as_problems(build.topology, problems)
    _show_refusals_in_statuses(build.topology, routes, context)
    _tell_of_held_routes(gateway, build, context, problems)
    build.paused = routes.paused_since()
    membership.fill(build)
    if build.stack and _asks_for_dry_run(gateway) and flavour.controller not in gateway.metadata.finalizers:
        draft = replace(build, stack=None, draft=build.stack, members=context.state.members, separable=())
        return draft.set_standing(gateway, Standing.DRAFT)
    return build


def _show_refusals_in_statuses(topology: Topology, routes: Membership, context: Context) -> None:
    """Marks the refused routes as not accepted. `Membership` has told them their problems already."""
    for owner in routes.having(Fate.BROKEN):
        if problems := context.exclusions.refused.get(owner):
            *earlier, last = problems
            wrong = "".join(f"{problem.detail} " for problem in earlier) + f"{last.field}: {last.wrong}"
            topology.attachments[owner].refusal = Fault("UnsupportedValue", wrong, last.remedy)


def _tell_of_held_routes(gateway: Gateway, build: GatewayBuild, context: Context, problems: Problems) -> None:
    """Tells the Gateway of each of its guards that a route waits for, since the route's author cannot mend that."""
    intent = build.intents.get(gateway.ref)
    causes = [problem for refused in context.exclusions.refused.values() for problem in refused]
    for guard in intent.shared_guards if intent else ():
        if any(cause.field == guard.field and cause.wrong.startswith(guard.wrong) for cause in causes):
            wrong = f"{guard.wrong}, so the routes' changes are held"
            problem = Problem(gateway.ref, guard.field, wrong, guard.remedy, blocking=False)
            problems.add(problem)
            build.routes_held = problem.detail


def _require_recorded_routes_readable(gateway: Gateway, context: Context) -> None:
    """Raises if a deployed route's very parents cannot be read. It would otherwise seem to have left."""
    for ref in context.state.members:
        route = context.view.get(ROUTES[ref.kind], ref.key, partial=True) if ref.kind in ROUTES else None
        if route and not route.spec.parent_refs:
            require_readable(route)


def _check(gateway: Gateway, flavour: Flavour, problems: Problems) -> None:
    own.check(gateway, problems)
    if gateway.spec.addresses:
        problems.warn(gateway.ref, "spec.addresses", "it is not implemented", "Use a LoadBalancerConfiguration")
    if gateway.spec.tls.backend:
        problems.warn(gateway.ref, "spec.tls.backend", "AWS shows no client certificate to targets", "Remove it")
    infrastructure = gateway.spec.infrastructure
    for name, given in (("labels", infrastructure.labels), ("annotations", infrastructure.annotations)):
        for key in sorted(given.keys() - without_reserved_keys(given).keys()):
            wrong = f"{key} marks whose a binding is, so it is left out"
            problems.warn(gateway.ref, f"spec.infrastructure.{name}", wrong, "Remove it")
    if _asks_for_dry_run(gateway) and flavour.controller in gateway.metadata.finalizers:
        wrong = "the Gateway is deployed already, so it has no effect"
        problems.warn(gateway.ref, f"annotation {DRY_RUN}", wrong, "Remove it, and use `lbc plan --live`")


def _asks_for_dry_run(gateway: Gateway) -> bool:
    return gateway.metadata.annotations.get(DRY_RUN) == "true"


def _report_statuses_as_problems(topology: Topology, problems: Problems) -> None:
    """Adds what the statuses say to the problems, so that events and `lbc plan` show it too."""
    for section in topology.sections:
        if section.fault:
            problems.errors(section.parent.ref, f"the listener {section.spec.name}", [section.fault])
    for rejected in topology.rejected_sets:
        problems.error(
            rejected.ref, "spec.parentRef", "the Gateway does not allow it", "Widen the Gateway's allowedListeners"
        )
    for attachment in topology.attachments.values():
        problems.errors(attachment.route.ref, "spec.parentRefs", filter(None, attachment.parents.values()))
        problems.errors(attachment.route.ref, "spec", filter(None, [attachment.refusal]))
        if fault := attachment.unresolved:
            problems.warn(
                attachment.route.ref, "spec.rules[].backendRefs", fault.wrong, fault.remedy, loses_requests=True
            )
        for note in attachment.notes:
            problems.warn(attachment.route.ref, "spec", note, "Change the route")


def _lifts_protection(gateway: Gateway, gateway_class: GatewayClass | None, view: View) -> bool:
    """Whether the Gateway's configuration says that deletion protection is off."""
    with contextlib.suppress(Obstacle):
        configuration = configuration_at(gateway.spec.infrastructure.parameters_ref, gateway.namespace, view)
        if gateway_class:
            configuration = merged_configuration(gateway, gateway_class, view)
        if configuration:
            return attributes(configuration.balancer.load_balancer_attributes).get(DELETION_PROTECTION) == "false"
    return False
