"""Which Gateways are ours, and what becomes of one that is broken or going."""

import contextlib
from dataclasses import dataclass, field

from pkg.annotations import own
from pkg.building.balancers import is_retained
from pkg.building.context import Build, Context, Standing
from pkg.building.pausing import is_paused, note_pause, paused_whole
from pkg.building.review import review
from pkg.gateway.assembly import Assembly
from pkg.gateway.attachment import Survey, survey
from pkg.gateway.balancer import build_setup
from pkg.gateway.configuration import Fault, attributes, configuration_at, merged_configuration
from pkg.gateway.flavours import Flavour
from pkg.k8s.bindings import without_reserved_keys
from pkg.k8s.gateway import GATEWAY_CLASS, ROUTES, Gateway, GatewayClass
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.runtime.view import View, require_readable

DRY_RUN = "gateway.k8s.aws/dry-run"


@dataclass
class GatewayBuild(Build):
    """With what the statuses need."""

    survey: Survey = field(default_factory=Survey)
    reason: str = "Invalid"  # why the Gateway is not accepted, if it is broken
    draft: Stack | None = None  # what a Gateway that asks for a dry run would get


def is_ours(gateway: Gateway, flavour: Flavour, view: View) -> bool:
    found = view.get(GATEWAY_CLASS, gateway.spec.gateway_class_name, partial=True)
    return found is not None and found.spec.controller_name == flavour.controller


def build_gateway(gateway: Gateway, flavour: Flavour, context: Context) -> GatewayBuild:
    stack_id, view, problems = StackId(flavour.prefix, gateway.key), context.view, Problems()
    gateway_class = view.get(GATEWAY_CLASS, gateway.spec.gateway_class_name, partial=True)
    if is_paused(gateway, context):
        return paused_whole(GatewayBuild(), gateway, context)
    if is_retained(gateway):
        return GatewayBuild(members=context.state.members).set_standing(gateway, Standing.LEAVING)
    if not gateway.deleting:
        require_readable(gateway, *filter(None, [gateway_class]))
    if gateway.deleting or (gateway_class and not is_ours(gateway, flavour, view)):
        stack = Stack(stack_id, unprotected=_lifts_protection(gateway, gateway_class, view))
        return GatewayBuild(stack).set_standing(gateway, Standing.LEAVING)
    _require_recorded_routes_readable(gateway, context)
    build = GatewayBuild(members=context.state.members, survey=survey(gateway, flavour, view, context.settings))
    _check(gateway, flavour, problems)
    try:
        if gateway_class is None:
            raise Fault("Invalid", f"there is no GatewayClass {gateway.spec.gateway_class_name}", "Create it")
        configuration = merged_configuration(gateway, gateway_class, view)
    except ConfigError as fault:
        if isinstance(fault, Fault) and fault.reason == "InvalidParameters":
            build.reason = fault.reason
        problems.errors(gateway.ref, "spec", [fault])
    else:
        setup = build_setup(context, flavour, gateway, configuration, context.facts.existing(stack_id), problems)
        assembly = Assembly(setup, build.survey)
        if not problems.blocking:
            build.stack = review(context, assembly.stack(), [gateway], problems)
            build.members = assembly.records()
            build.separable = tuple(assembly.parts)
    build.set_standing(gateway, Standing.SERVING if build.stack else Standing.REJECTED)
    if build.stack and _asks_for_dry_run(gateway) and flavour.controller not in gateway.metadata.finalizers:
        build = GatewayBuild(members=context.state.members, survey=build.survey, draft=build.stack)
        build.set_standing(gateway, Standing.DRAFT)
    for link in build.survey.links.values():
        if is_paused(link.route, context):
            problems.add(*note_pause(build, link.route, context))
    _tell(build.survey, problems)
    build.problems = list(problems)
    return build


def _require_recorded_routes_readable(gateway: Gateway, context: Context) -> None:
    """A deployed route whose very parents cannot be read would otherwise seem to have left."""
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


def _tell(found: Survey, problems: Problems) -> None:
    """What the statuses say, as problems, so that events and `lbc plan` show it too."""
    for slot in found.slots:
        if slot.fault:
            problems.errors(slot.parent.ref, f"the listener {slot.spec.name}", [slot.fault])
    for rejected in found.rejected_sets:
        problems.error(
            rejected.ref, "spec.parentRef", "the Gateway does not allow it", "Widen the Gateway's allowedListeners"
        )
    for link in found.links.values():
        problems.errors(link.route.ref, "spec.parentRefs", filter(None, link.parents.values()))
        problems.errors(link.route.ref, "spec", filter(None, [link.refusal]))
        if fault := link.unresolved:
            problems.warn(link.route.ref, "spec.rules[].backendRefs", fault.wrong, fault.remedy, loses_requests=True)
        for note in link.notes:
            problems.warn(link.route.ref, "spec", note, "Change the route")


def _lifts_protection(gateway: Gateway, gateway_class: GatewayClass | None, view: View) -> bool:
    with contextlib.suppress(ConfigError):
        own_only = configuration_at(gateway.spec.infrastructure.parameters_ref, gateway.namespace, view)
        found = merged_configuration(gateway, gateway_class, view) if gateway_class else own_only
        return bool(found and attributes(found.balancer.load_balancer_attributes).get(DELETION_PROTECTION) == "false")
    return False
