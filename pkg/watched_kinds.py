"""The kinds of Kubernetes object that the controller caches. The daemon and the tools must agree on them."""

from typing import Any

from pkg.gateway.flavours import gateway_kinds
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import NAMESPACE, NODE, SERVICE
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.gateway import GATEWAY, REFERENCE_GRANT
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS, INGRESS_CLASS_PARAMS
from pkg.k8s.meta import Kind
from pkg.k8s.pods import POD
from pkg.model.settings import Settings


def watched_kinds(settings: Settings) -> list[Kind[Any]]:
    for_accelerators: list[Kind[Any]] = []
    if settings.enabled("GlobalAcceleratorController"):
        for_accelerators = [GLOBAL_ACCELERATOR, GATEWAY, REFERENCE_GRANT]
    return [
        POD,
        endpoints_kind(settings.enable_endpoint_slices),
        SERVICE,
        NODE,
        NAMESPACE,
        INGRESS,
        INGRESS_CLASS,
        INGRESS_CLASS_PARAMS,
        BINDING,
        *dict.fromkeys([*gateway_kinds(settings), *for_accelerators]),
    ]
