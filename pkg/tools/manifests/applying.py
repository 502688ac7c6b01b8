"""What `kubectl apply` would make of a manifest: the API server's defaults, on top of what is already stored."""

import base64
import contextlib
import json
import zlib
from collections.abc import Callable
from typing import Any

from pkg.annotations import alb, nlb, own
from pkg.k8s.core import SECRET, SERVICE
from pkg.k8s.meta import STATUS_ANNOTATION, Json
from pkg.model.settings import Settings
from pkg.tools.manifests.memory_api import merged
from pkg.tools.manifests.reading import Manifest

_FROM_MANIFEST = ("name", "namespace", "labels", "annotations", "uid", "creationTimestamp")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_OUR_ANNOTATIONS = STATUS_ANNOTATION, own.MEMBER_OF.key(), own.OWN_TARGETS.key(), own.INHERITED.key()
_FROM_STORED = ("uid", "creationTimestamp", "finalizers", "deletionTimestamp")


def applied(manifest: Manifest, stored: Json | None, settings: Settings) -> Json:
    """Returns the object that the API server would store for this manifest."""
    given, old = manifest.body["metadata"], stored or {}
    metadata = {key: given[key] for key in _FROM_MANIFEST if given.get(key)}
    metadata |= {key: old["metadata"][key] for key in _FROM_STORED if key in old.get("metadata", {})}
    stored_annotations = old.get("metadata", {}).get("annotations", {})
    ours = {key: value for key, value in stored_annotations.items() if ".aws.addon." in key or key in _OUR_ANNOTATIONS}
    body = manifest.body | {
        "metadata": metadata | {"annotations": ours | metadata.get("annotations", {})},
        "status": old.get("status", {}),
    }
    if manifest.kind is SERVICE:
        return body | {"spec": _service(body, old.get("spec"), settings)}
    if manifest.kind is SECRET:
        plain = body.get("stringData")
        encoded = (
            {key: base64.b64encode(str(text).encode()).decode() for key, text in plain.items()}
            if isinstance(plain, dict)
            else {}
        )
        return body | {"data": body.get("data", {}) | encoded}
    return body


def _node_port(*inputs: object) -> int:
    """Makes up a node port. It is the same each time, so that it shows in no diff."""
    return 30000 + zlib.crc32(repr(inputs).encode()) % 2768


def _service(body: Json, stored: Json | None, settings: Settings) -> Json:
    """Returns a Service's spec with its defaults, and with what the API server allocates."""
    spec = dict(body.get("spec", {}))
    old = stored or {}
    name = body["metadata"]["namespace"], body["metadata"]["name"]
    allocated = {port["port"]: port.get("nodePort") for port in old.get("ports", ())}
    allocates = spec.get("type") in ("NodePort", "LoadBalancer") and spec.get("allocateLoadBalancerNodePorts", True)
    ports = []
    for port in spec.get("ports", ()):
        node_port = port.get("nodePort") or 0
        if allocates and not node_port:
            node_port = allocated.get(port["port"]) or _node_port(name, port["port"])
        defaulted = {
            "targetPort": port.get("targetPort") or port["port"],
            "nodePort": node_port,
            "protocol": port.get("protocol") or "TCP",
        }
        ports.append(port | defaulted)
    spec = {key: old[key] for key in ("ipFamilies", "healthCheckNodePort") if key in old} | spec | {"ports": ports}
    if spec.get("type") == "LoadBalancer":
        if spec.get("externalTrafficPolicy") == "Local":
            spec.setdefault("healthCheckNodePort", _node_port(name))
        # Our webhook gives a new Service our class.
        balancer_class = settings.load_balancer_class if stored is None else old.get("loadBalancerClass")
        if balancer_class:
            spec.setdefault("loadBalancerClass", balancer_class)
    return spec


def without_addresses(body: Json) -> Json | None:
    """Removes the private addresses that a Service or LoadBalancerConfiguration asks for.

    Returns None if it asks for none.
    """
    keys = {annotation.key() for annotation in (nlb.PRIVATE_ADDRESSES, nlb.IPV6_ADDRESSES, nlb.NAT_PREFIXES)}
    annotations = body["metadata"].get("annotations", {})
    if keys & annotations.keys():
        return body | {
            "metadata": body["metadata"] | {"annotations": {k: v for k, v in annotations.items() if k not in keys}}
        }
    subnets = body.get("spec", {}).get("loadBalancerSubnets", []) if body["kind"] == "LoadBalancerConfiguration" else []
    bare = [
        {key: value for key, value in subnet.items() if key in ("identifier", "eipAllocation")} for subnet in subnets
    ]
    return body | {"spec": body["spec"] | {"loadBalancerSubnets": bare}} if bare != subnets else None


def with_eips_for(count: int, body: Json) -> Json | None:
    """Pads or cuts the object's Elastic IPs to `count`.

    Returns None if it has none, has that many, or names its own subnets.
    """

    def fitted(given: list[Any], stand_in: Callable[[str], Any]) -> list[Any]:
        return [*given, *(stand_in(f"eipalloc-{number:017}") for number in range(count))][:count]

    annotations = body["metadata"].get("annotations", {})
    for eips, subnets in ((nlb.EIPS, nlb.SUBNETS), (alb.FRONTEND_EIPS, alb.FRONTEND_SUBNETS)):
        given = annotations.get(eips.key(), "").split(",")
        if all(given) and len(given) != count and subnets.key() not in annotations:
            text = ",".join(fitted(given, str))
            return body | {"metadata": body["metadata"] | {"annotations": annotations | {eips.key(): text}}}
    listed = body.get("spec", {}).get("loadBalancerSubnets", []) if body["kind"] == "LoadBalancerConfiguration" else []
    if listed and len(listed) != count and all(entry.keys() == {"eipAllocation"} for entry in listed):
        entries = fitted(listed, lambda name: {"eipAllocation": name})
        return body | {"spec": body["spec"] | {"loadBalancerSubnets": entries}}
    return None


def merged_as_applied(stored: Json, given: Json) -> Json:
    """Merges as `kubectl apply` does.

    A field that was applied before and is not given now goes. What others have set stays.
    """
    metadata = stored["metadata"]
    if text := metadata.get("annotations", {}).get(_LAST_APPLIED):
        with contextlib.suppress(ValueError):
            return dict(_three_way(stored, json.loads(text), given))
    earlier: Json = {}
    for entry in metadata.get("managedFields", ()):
        if not entry.get("subresource") and (entry.get("operation") == "Apply" or entry.get("manager") == "helm"):
            earlier = merged(earlier, _managed(entry.get("fieldsV1", {})))
    return dict(_three_way(stored, earlier, given))


def _managed(fields: Json) -> Json:
    return {name.removeprefix("f:"): _managed(inner) for name, inner in fields.items() if name.startswith("f:")}


def _three_way(stored: Any, earlier: Any, given: Any) -> Any:
    """Merges `given` into `stored`, and drops the fields that only `earlier` had. A list is replaced whole."""
    if not (isinstance(stored, dict) and isinstance(given, dict)):
        return given
    earlier = earlier if isinstance(earlier, dict) else {}
    result = {key: value for key, value in stored.items() if key not in earlier}
    for key in earlier.keys() & stored.keys() - given.keys():
        if earlier[key] and isinstance(stored[key], dict) and (rest := _three_way(stored[key], earlier[key], {})):
            result[key] = rest
    return result | {key: _three_way(stored.get(key), earlier.get(key), value) for key, value in given.items()}
