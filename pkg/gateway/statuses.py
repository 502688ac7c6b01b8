"""The statuses of Gateways, ListenerSets and routes, as JSON without times."""

from collections.abc import Sequence

import msgspec

from pkg.building.conditions import condition
from pkg.gateway.attachment import ListenerSection, RouteAttachment
from pkg.gateway.build import GatewayBuild
from pkg.gateway.configuration import Fault
from pkg.k8s.gateway import GROUP, BackendTlsPolicy, Gateway, ListenerSet, ParentRef
from pkg.k8s.meta import Json, Object
from pkg.model.problems import Problem
from pkg.model.stack import LoadBalancer

UNGUARDED = "Unguarded"
_LONGEST_NOTES = 4000
_CONFLICTS = ("HostnameConflict", "ProtocolConflict")
_LACKS_CERTIFICATE = ("RefNotPermitted", "InvalidCertificateRef")
_UNRESOLVED = ("InvalidRouteKinds", *_LACKS_CERTIFICATE)


def true_unless(obj: Object, kind: str, fault: Fault | None, message: str = "") -> Json:
    """Returns a condition that is true, or else false for the fault's reason."""
    if fault:
        return condition(obj, kind, False, fault.reason, fault)
    return condition(obj, kind, True, message=message)


def parent_of(entry: Json) -> ParentRef | None:
    """Returns whom an entry of a route's `status.parents`, or of a policy's `status.ancestors`, is about."""
    ref = entry.get("parentRef") or entry.get("ancestorRef")
    return msgspec.convert(ref, ParentRef) if ref else None


def _listener(section: ListenerSection, programmed: bool) -> Json:
    obj, fault = section.parent, section.fault
    reason = fault.reason if fault else ""
    waiting = Fault("Pending", "the load balancer is not ready", "Wait for it")
    conflicted = condition(obj, "Conflicted", False, "NoConflicts")
    if reason in _CONFLICTS:
        conflicted = condition(obj, "Conflicted", True, reason, fault)
    return {
        "name": section.spec.name,
        "supportedKinds": [{"group": GROUP, "kind": kind} for kind in section.kinds],
        "attachedRoutes": len(section.routes),
        "conditions": [
            conflicted,
            true_unless(obj, "Accepted", None if reason in _UNRESOLVED else fault),
            true_unless(obj, "ResolvedRefs", fault if reason in _UNRESOLVED else None),
            true_unless(obj, "Programmed", fault or (None if programmed else waiting)),
        ],
    }


def _accepted(obj: Object, sections: Sequence[ListenerSection]) -> Json:
    invalid = ", ".join(section.spec.name for section in sections if section.fault)
    # The specification accepts a Gateway that lacks only a certificate, and does not accept such a ListenerSet.
    tolerated = _LACKS_CERTIFICATE if isinstance(obj, Gateway) else ()
    usable = any(not section.fault or section.fault.reason in tolerated for section in sections)
    if invalid:
        return condition(obj, "Accepted", usable, "ListenersNotValid", f"See the listeners {invalid}")
    return condition(obj, "Accepted", usable)


def gateway_status(
    gateway: Gateway,
    build: GatewayBuild,
    balancer: LoadBalancer | None,
    *,
    trouble: str,
    count_sets: bool,
    awaited: str = "",
) -> Json:
    """Returns a Gateway's status. With `trouble` its spec is not deployed, but what it had still serves.

    `awaited` is what a delayed switch of traffic waits for.
    """
    sections, active = build.topology.sections, balancer is not None and not balancer.provisioning
    programmed = condition(gateway, "Programmed", None, "Pending", "The load balancer is not active yet")
    if balancer and balancer.failed:
        active = False
        programmed = condition(gateway, "Programmed", False, "Invalid", "AWS could not provision the load balancer")
    elif balancer and active and awaited:
        # The ARN comes first, for `Gateway.balancer_arn`.
        message = f"{balancer.arn} serves as before, and a switch is waiting for {awaited}"
        programmed = condition(gateway, "Programmed", False, "Pending", message)
    elif balancer and active:
        programmed = condition(gateway, "Programmed", True, "", balancer.arn)
    status: Json = {
        "conditions": [
            condition(gateway, "Accepted", False, build.reason, trouble) if trouble else _accepted(gateway, sections),
            programmed,
        ],
        "listeners": [_listener(section, active and not trouble) for section in sections if section.parent is gateway],
    }
    if balancer:
        status["addresses"] = [{"type": "Hostname", "value": balancer.dns_name}]
    if count_sets:
        status["attachedListenerSets"] = len(
            {section.parent.key for section in sections if section.parent is not gateway and not section.fault}
        )
    return status


def listener_set_status(listener_set: ListenerSet, build: GatewayBuild, active: bool) -> Json:
    if listener_set in build.topology.rejected_sets:
        refusal = Fault("NotAllowed", "the Gateway does not allow it", "Widen the Gateway's allowedListeners")
        return {
            "conditions": [
                true_unless(listener_set, "Accepted", refusal),
                true_unless(listener_set, "Programmed", refusal),
            ],
            "listeners": None,
        }
    sections = [section for section in build.topology.sections if section.parent is listener_set]
    programmed = active and any(not section.fault for section in sections)
    reason = ""
    if not programmed:
        reason = "ListenersNotValid" if active else "Pending"
    conditions = [_accepted(listener_set, sections), condition(listener_set, "Programmed", programmed, reason)]
    return {"conditions": conditions, "listeners": [_listener(section, programmed) for section in sections]}


def policy_entry(policy: BackendTlsPolicy, gateway: Gateway, controller: str, problems: Sequence[Problem]) -> Json:
    """Returns the entry for one Gateway in a policy's `status.ancestors`. `problems` are those of the whole stack."""
    unverified = (
        "The load balancer speaks TLS to the backend, and cannot verify its certificate: "
        "validation's hostname, subjectAltNames and CA certificates are not used"
    )
    accepted = condition(policy, "Accepted", True, message=unverified)
    if unmet := [problem for problem in problems if problem.field == f"spec.targetRefs of {policy.ref}"]:
        message = f"{unmet[0].object}: {unmet[0].wrong}. {unmet[0].remedy}."
        accepted = condition(policy, "Accepted", False, "Invalid", message)
    return {
        "ancestorRef": {"group": GROUP, "kind": gateway.KIND, "namespace": gateway.namespace, "name": gateway.name},
        "controllerName": controller,
        "conditions": [accepted],
    }


def route_entry(attachment: RouteAttachment, ref: ParentRef, controller: str) -> Json:
    """Returns the entry for one parent in a route's `status.parents`."""
    route = attachment.route
    notes = "; ".join(dict.fromkeys(attachment.notes))[:_LONGEST_NOTES]
    conditions = [
        true_unless(route, "Accepted", attachment.parents[ref] or attachment.refusal, notes),
        true_unless(route, "ResolvedRefs", None if attachment.parents[ref] else attachment.unresolved),
    ]
    if attachment.unguarded and not (attachment.parents[ref] or attachment.refusal):
        conditions[0] = condition(route, "Accepted", True, UNGUARDED, attachment.unguarded[:_LONGEST_NOTES])
    if attachment.pending and not attachment.parents[ref]:
        conditions = [
            condition(route, kind, None, "Pending", attachment.pending) for kind in ("Accepted", "ResolvedRefs")
        ]
    return {
        "parentRef": {key: value for key, value in msgspec.to_builtins(ref).items() if value is not None},
        "controllerName": controller,
        "conditions": conditions,
    }
