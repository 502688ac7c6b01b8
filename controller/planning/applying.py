"""What `kubectl apply` would make of a manifest: the API server's defaults, on top of what is already stored."""

import base64
import zlib

from controller.planning.manifests import Manifest
from pkg.annotations import nlb
from pkg.k8s.core import SECRET, SERVICE
from pkg.k8s.meta import STATUS_ANNOTATION, Json
from pkg.model.settings import Settings

_FROM_MANIFEST = ("name", "namespace", "labels", "annotations", "uid", "creationTimestamp")
_FROM_STORED = ("uid", "creationTimestamp", "finalizers")


def applied(manifest: Manifest, stored: Json | None, settings: Settings) -> Json:
    given, old = manifest.body["metadata"], stored or {}
    metadata = {key: given[key] for key in _FROM_MANIFEST if given.get(key)}
    metadata |= {key: old["metadata"][key] for key in _FROM_STORED if key in old.get("metadata", {})}
    stored_annotations = old.get("metadata", {}).get("annotations", {})
    ours = {key: value for key, value in stored_annotations.items() if ".aws.addon." in key or key == STATUS_ANNOTATION}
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
    """The same each time, so that it shows in no diff."""
    return 30000 + zlib.crc32(repr(inputs).encode()) % 2768


def _service(body: Json, stored: Json | None, settings: Settings) -> Json:
    spec, old = dict(body.get("spec", {})), stored or {}
    name = body["metadata"]["namespace"], body["metadata"]["name"]
    allocated = {port["port"]: port.get("nodePort") for port in old.get("ports", ())}
    allocates = spec.get("type") in ("NodePort", "LoadBalancer") and spec.get("allocateLoadBalancerNodePorts", True)
    ports = []
    for port in spec.get("ports", ()):
        node_port = port.get("nodePort") or (allocated.get(port["port"]) or _node_port(name, port["port"])) * bool(
            allocates
        )
        ports.append(
            port
            | {
                "targetPort": port.get("targetPort") or port["port"],
                "nodePort": node_port,
                "protocol": port.get("protocol") or "TCP",
            }
        )
    spec = {key: old[key] for key in ("ipFamilies", "healthCheckNodePort") if key in old} | spec | {"ports": ports}
    if spec.get("type") == "LoadBalancer":
        if spec.get("externalTrafficPolicy") == "Local":
            spec.setdefault("healthCheckNodePort", _node_port(name))
        # Our webhook gives a new Service our class.
        if wanted := settings.load_balancer_class if stored is None else old.get("loadBalancerClass"):
            spec.setdefault("loadBalancerClass", wanted)
    return spec


def without_addresses(body: Json) -> Json | None:
    """A Service or configuration without the addresses that it asks for in subnets, or None if it asks for none."""
    keys = {found.key() for found in (nlb.PRIVATE_ADDRESSES, nlb.IPV6_ADDRESSES, nlb.NAT_PREFIXES)}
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
