"""The statuses of Gateways, ListenerSets and routes, as JSON without times."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pkg.gateway.attachment import ListenerSection, RouteAttachment
from pkg.gateway.build import GatewayBuild
from pkg.gateway.configuration import Fault
from pkg.k8s.gateway import GROUP, Gateway, ListenerSet, ParentRef
from pkg.k8s.meta import Json, Object
from pkg.model.stack import LoadBalancer

_LONGEST_NOTES = 4000
_CONFLICTS = ("HostnameConflict", "ProtocolConflict")
_UNRESOLVED = ("InvalidRouteKinds", "RefNotPermitted", "InvalidCertificateRef")


def condition(obj: Object, kind: str, status: bool | None, reason: str = "", message: object = "") -> Json:
    text = {True: "True", False: "False", None: "Unknown"}[status]
    fields = {"type": kind, "status": text, "reason": reason or kind, "message": str(message)}
    return fields | {"observedGeneration": obj.metadata.generation}


def unless(obj: Object, kind: str, fault: Fault | None, message: str = "") -> Json:
    return condition(obj, kind, False, fault.reason, fault) if fault else condition(obj, kind, True, "", message)


def with_times(new: Any, old: Any, now: str) -> Any:
    """A condition keeps its time while its status stands. So an unchanged status equals the stored one."""
    if isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        timed = {key: with_times(value, old.get(key), now) for key, value in new.items()}
        if "observedGeneration" in new and "type" in new:
            timed["lastTransitionTime"] = (
                old.get("lastTransitionTime", now) if old.get("status") == new["status"] else now
            )
        return timed
    if not isinstance(new, list):
        return new
    by_name = {_name(item): item for item in old or () if isinstance(item, dict)}
    return [with_times(item, by_name.get(_name(item)), now) if isinstance(item, dict) else item for item in new]


def _name(item: Json) -> str:
    return str(item.get("type") or item.get("name") or parent_of(item))


def parent_of(entry: Json) -> ParentRef | None:
    return msgspec.convert(entry["parentRef"], ParentRef) if "parentRef" in entry else None


def _listener(section: ListenerSection, programmed: bool) -> Json:
    obj, fault = section.parent, section.fault
    reason = fault.reason if fault else ""
    waiting = Fault("Pending", "the load balancer is not ready", "Wait for it")
    return {
        "name": section.spec.name,
        "supportedKinds": [{"group": GROUP, "kind": kind} for kind in section.kinds],
        "attachedRoutes": len(section.routes),
        "conditions": [
            condition(
                obj, "Conflicted", *((True, reason, fault) if reason in _CONFLICTS else (False, "NoConflicts", ""))
            ),
            unless(obj, "Accepted", None if reason in _UNRESOLVED else fault),
            unless(obj, "ResolvedRefs", fault if reason in _UNRESOLVED else None),
            unless(obj, "Programmed", fault or (None if programmed else waiting)),
        ],
    }


def _accepted(obj: Object, sections: Sequence[ListenerSection]) -> Json:
    invalid = ", ".join(section.spec.name for section in sections if section.fault)
    # The specification accepts a Gateway that lacks only a certificate, and does not accept such a ListenerSet.
    tolerated = _UNRESOLVED[1:] if isinstance(obj, Gateway) else ()
    usable = any(not section.fault or section.fault.reason in tolerated for section in sections)
    return condition(
        obj, "Accepted", usable, *(("ListenersNotValid", f"See the listeners {invalid}") if invalid else ())
    )


def gateway_status(
    gateway: Gateway, build: GatewayBuild, balancer: LoadBalancer | None, trouble: str, count_sets: bool
) -> Json:
    """With `trouble`, the spec is not deployed. What the load balancer had, it still serves."""
    sections, active = build.topology.sections, balancer is not None and not balancer.provisioning
    programmed = condition(gateway, "Programmed", None, "Pending", "The load balancer is not active yet")
    if balancer and balancer.failed:
        active = False
        programmed = condition(gateway, "Programmed", False, "Invalid", "AWS could not provision the load balancer")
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


def set_status(found: ListenerSet, build: GatewayBuild, active: bool) -> Json:
    if found in build.topology.rejected_sets:
        refusal = Fault("NotAllowed", "the Gateway does not allow it", "Widen the Gateway's allowedListeners")
        return {
            "conditions": [unless(found, "Accepted", refusal), unless(found, "Programmed", refusal)],
            "listeners": None,
        }
    sections = [section for section in build.topology.sections if section.parent is found]
    programmed = active and any(not section.fault for section in sections)
    reason = "" if programmed else "ListenersNotValid" if active else "Pending"
    conditions = [_accepted(found, sections), condition(found, "Programmed", programmed, reason)]
    return {"conditions": conditions, "listeners": [_listener(section, programmed) for section in sections]}


def route_entry(attachment: RouteAttachment, ref: ParentRef, controller: str) -> Json:
    route, notes = attachment.route, "; ".join(dict.fromkeys(attachment.notes))[:_LONGEST_NOTES]
    conditions = [
        unless(route, "Accepted", attachment.parents[ref] or attachment.refusal, notes),
        unless(route, "ResolvedRefs", None if attachment.parents[ref] else attachment.unresolved),
    ]
    if attachment.pending and not attachment.parents[ref]:
        conditions = [
            condition(route, kind, None, "Pending", attachment.pending) for kind in ("Accepted", "ResolvedRefs")
        ]
    return {
        "parentRef": {key: value for key, value in msgspec.to_builtins(ref).items() if value is not None},
        "controllerName": controller,
        "conditions": conditions,
    }
