"""The refusals of the API server that manifests commonly meet. It is not the whole of its validation."""

import ipaddress
from collections.abc import Iterator
from typing import Any

from pkg.k8s.meta import Json
from pkg.k8s.names import is_dns_label, is_dns_subdomain
from pkg.tools.manifests.rules import rule_refusals
from pkg.tools.manifests.schema import Path, Refusal, schema_refusals, spec_schemas, unknown_fields

_PORT = {"name": None, "number": None}
_BACKEND = {"service": {"name": None, "port": _PORT}, "resource": None}
_SERVICE_FIELDS = """
    type selector clusterIP clusterIPs externalIPs externalName externalTrafficPolicy internalTrafficPolicy
    healthCheckNodePort ipFamilies ipFamilyPolicy loadBalancerClass loadBalancerIP loadBalancerSourceRanges
    allocateLoadBalancerNodePorts publishNotReadyAddresses sessionAffinity sessionAffinityConfig trafficDistribution
"""
_METADATA = dict.fromkeys(
    """name generateName namespace labels annotations uid resourceVersion generation creationTimestamp selfLink
    deletionTimestamp deletionGracePeriodSeconds finalizers ownerReferences managedFields""".split()  # noqa: SIM905
)
_GROUPS_WITH_SCHEMAS = ".k8s.aws", "gateway.networking.k8s.io"
# Kubernetes' own kinds have no CRD to take a schema from.
_SPECS: dict[str, Json] = {
    "IngressClass": {
        "controller": None,
        "parameters": dict.fromkeys(("apiGroup", "kind", "name", "namespace", "scope")),
    },
    "Ingress": {
        "ingressClassName": None,
        "defaultBackend": _BACKEND,
        "tls": {"hosts": None, "secretName": None},
        "rules": {"host": None, "http": {"paths": {"path": None, "pathType": None, "backend": _BACKEND}}},
    },
    "Service": dict.fromkeys(_SERVICE_FIELDS.split())
    | {"ports": dict.fromkeys(("name", "port", "targetPort", "nodePort", "protocol", "appProtocol"))},
}


def without_nulls(value: Any) -> Any:
    """Drops the fields that are null, which the API server treats as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value


def metadata_refusals(body: Json) -> Iterator[Refusal]:
    metadata = body.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
        yield Refusal(["metadata", "name"], "it is missing, or is not text", "Give the object a name")
        return
    if not is_dns_subdomain(metadata["name"]):
        remedy = "Use lower-case letters, digits, dots and hyphens"
        yield Refusal(["metadata", "name"], f"{metadata['name']!r} is not valid", remedy)
    namespace = metadata.get("namespace") or "default"
    if not isinstance(namespace, str) or not is_dns_label(namespace):
        remedy = "Use up to 63 lower-case letters, digits and hyphens"
        yield Refusal(["metadata", "namespace"], f"{namespace!r} is not valid", remedy)
    for field in ("annotations", "labels"):
        values = metadata.get(field, {})
        for key, value in values.items() if isinstance(values, dict) else ():
            if not isinstance(value, str):
                yield Refusal(
                    ["metadata", field, key], "the API server takes only text here", "Put the value in quotes"
                )


def field_refusals(body: Json) -> Iterator[Refusal]:
    kind = body["kind"]
    schema = spec_schemas().get(kind) if body["apiVersion"].partition("/")[0].endswith(_GROUPS_WITH_SCHEMAS) else None
    if schema or kind in _SPECS:
        fields = {"apiVersion": None, "kind": None, "status": None, "metadata": _METADATA, "spec": _SPECS.get(kind)}
        yield from unknown_fields(body, fields, [])
    if schema:
        yield from schema_refusals({"spec": body.get("spec", {})}, {"properties": {"spec": schema}})


def spec_refusals(body: Json) -> Iterator[Refusal]:
    """Checks the values of a spec. The types of its fields must be right already."""
    if check := {"Ingress": _ingress, "Service": _service}.get(body["kind"]):
        yield from check(body.get("spec", {}))
    elif ".k8s.aws/" in body["apiVersion"]:
        yield from rule_refusals(body.get("spec", {}), spec_schemas()[body["kind"]], ["spec"])


def _is_address(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _backend(backend: Json, path: Path) -> Iterator[Refusal]:
    port = backend.get("service", {}).get("port", {})
    if "resource" not in backend and bool(port.get("name")) == bool(port.get("number")):
        yield Refusal(path, "it needs a Service with a port's name or its number", "Give one of the two")


def _ingress(spec: Json) -> Iterator[Refusal]:
    if "defaultBackend" in spec:
        yield from _backend(spec["defaultBackend"], ["spec", "defaultBackend"])
    elif not spec.get("rules"):
        yield Refusal(["spec"], "it has neither rules nor a defaultBackend", "Add one")
    for number, rule in enumerate(spec.get("rules", ())):
        here: Path = ["spec", "rules", number]
        if (host := rule.get("host")) and (_is_address(host) or not is_dns_subdomain(host.removeprefix("*."))):
            yield Refusal(
                [*here, "host"], f"{host!r} is not valid", "Give a lower-case DNS name, which may start with *."
            )
        if "http" in rule and not rule["http"].get("paths"):
            yield Refusal([*here, "http"], "it has no paths", "Add one")
        for index, http_path in enumerate(rule.get("http", {}).get("paths", ())):
            path, kind = [*here, "http", "paths", index], http_path.get("pathType")
            if kind not in ("Exact", "Prefix", "ImplementationSpecific"):
                yield Refusal(
                    [*path, "pathType"], "it is missing or unknown", "Give Exact, Prefix or ImplementationSpecific"
                )
            elif not http_path.get("path", "").startswith("/") and (
                http_path.get("path") or kind != "ImplementationSpecific"
            ):
                yield Refusal([*path, "path"], "it does not start with /", "Make it absolute")
            yield from _backend(http_path["backend"], [*path, "backend"])


def _service(spec: Json) -> Iterator[Refusal]:
    ports, kind = spec.get("ports", ()), spec.get("type") or "ClusterIP"
    if kind not in ("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"):
        yield Refusal(
            ["spec", "type"], f"{kind!r} is not valid", "Give ClusterIP, NodePort, LoadBalancer or ExternalName"
        )
    if not ports and kind != "ExternalName" and spec.get("clusterIP") != "None":
        yield Refusal(["spec", "ports"], "there are none", "Add one")
    seen = set()
    for index, port in enumerate(ports):
        path: Path = ["spec", "ports", index]
        numbers = port["port"], port.get("targetPort") or 1, port.get("nodePort") or 1
        if any(not 1 <= number <= 65535 for number in numbers if isinstance(number, int)):
            yield Refusal(path, "a number is out of range", "Give one from 1 to 65535")
        if isinstance(target := port.get("targetPort"), str) and target.isdecimal():
            yield Refusal(
                [*path, "targetPort"], "in quotes it is a name, and a name needs a letter", "Remove the quotes"
            )
        elif isinstance(target, str) and target and not is_dns_label(target):
            yield Refusal([*path, "targetPort"], f"{target!r} is not valid", "Give a number, or a port's name")
        if (protocol := port.get("protocol") or "TCP") not in ("TCP", "UDP", "SCTP"):
            yield Refusal([*path, "protocol"], f"{protocol!r} is not valid", "Give TCP, UDP or SCTP")
        if len(ports) > 1 and not port.get("name"):
            yield Refusal(path, "each of several ports needs a name", "Name it")
        if (port["port"], protocol) in seen:
            yield Refusal(path, f"port {port['port']} is listed twice", "Remove one")
        seen.add((port["port"], protocol))
