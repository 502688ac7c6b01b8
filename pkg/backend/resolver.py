"""The endpoint resolver: which targets a binding should have, from the caches alone.

Endpoints and pods arrive by separate watches, so either may be ahead. An endpoint whose pod the cache lacks is neither
a target nor known not to be one: the result is marked, the caller comes back, and an existing target is kept meanwhile.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pkg.k8s.bindings import Binding
from pkg.k8s.core import NODE, SERVICE, Node, Service, ServicePort
from pkg.k8s.endpoints import Endpoint, endpoints_kind
from pkg.k8s.pods import Pod
from pkg.model.network import family_of, is_address
from pkg.model.problems import ConfigError
from pkg.model.selection import NO_SELECTION, Selection
from pkg.model.settings import Settings
from pkg.model.stack import Target
from pkg.runtime.cache import Cache
from pkg.runtime.view import View

_EXCLUDING_LABELS = (
    "node-role.kubernetes.io/master",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "alpha.service-controller.kubernetes.io/exclude-balancer",
)


class BackendMissing(ConfigError):
    """The binding's Service or port does not exist, so it has no targets."""


class Backend(NamedTuple):
    """What is behind a target. An instance target has no pod."""

    node: Node | None
    pod: Pod | None = None


@dataclass
class Resolution:
    service: Service | None = None
    targets: dict[Target, Backend] = field(default_factory=dict)
    potentially_ready: bool = False  # an endpoint names a pod that the cache lacks, or has under another UID
    kept: set[Target] = field(default_factory=set)  # not to be registered, nor deregistered
    terminating: set[Target] = field(default_factory=set)
    listed: set[Target] = field(default_factory=set)  # all that the endpoints name, ready or not
    without_pod: set[Target] = field(default_factory=set)  # ready endpoints that name no pod, and so are no targets

    def selected(self) -> set[Target]:
        service = self.service
        return {
            target
            for target, (_, pod) in self.targets.items()
            if not (pod and service and service.spec.selector) or service.selects(pod.metadata.labels)
        }


def resolve(binding: Binding, view: View, pods: Cache[Pod], settings: Settings) -> Resolution:
    service = view.get(SERVICE, binding.service_key)
    if service is None:
        raise BackendMissing(f"there is no Service {binding.service_key}", "Create it, or correct spec.serviceRef.name")
    carries_udp = binding.spec.target_group_protocol in ("UDP", "QUIC")
    port = service.port(binding.spec.service_ref.port, "UDP" if carries_udp else "TCP")
    if port is None:
        wrong = f"{service.ref} has no port {binding.spec.service_ref.port}"
        raise BackendMissing(wrong, f"Use one of its ports: {service.describe_ports()}")
    if binding.spec.target_type == "instance":
        return _resolve_nodes(binding, service, port, view, settings)
    return _resolve_pods(binding, service, port, view, pods, settings)


def selection(binding: Binding, *, view: View, pods: Cache[Pod], settings: Settings) -> Selection:
    """Only the targets that the Service selects now: just after a change of selector, endpoints list others."""
    try:
        resolution = resolve(binding, view, pods, settings)
    except ConfigError:
        return NO_SELECTION
    selected = {target: resolution.targets[target].pod for target in resolution.selected()}
    return Selection(resolution.service, selected, may_be_more=bool(resolution.kept))


def _endpoints(
    binding: Binding, port: ServicePort, view: View, settings: Settings
) -> Iterator[tuple[Target, Endpoint]]:
    family = binding.spec.ip_address_type or "ipv4"
    for found in view.find(endpoints_kind(settings.enable_endpoint_slices), "service", binding.service_key):
        for subset in found.subsets:
            for number in (one.port for one in subset.ports if not port.name or one.name == port.name):
                for endpoint in subset.endpoints if number else ():
                    if number and is_address(endpoint.address) and family_of(endpoint.address) == family:
                        yield Target(endpoint.address, number), endpoint


def _resolve_pods(
    binding: Binding, service: Service, port: ServicePort, view: View, pods: Cache[Pod], settings: Settings
) -> Resolution:
    result, unknown = Resolution(service), {}
    for target, endpoint in _endpoints(binding, port, view, settings):
        result.listed.add(target)
        if endpoint.pod is None:
            result.without_pod |= {target} if endpoint.ready else set()
            continue
        pod = pods.get(endpoint.pod)
        if pod is None or endpoint.pod_uid not in (None, "", pod.metadata.uid):
            result.potentially_ready = True
            (result.terminating if endpoint.terminating else result.kept).add(target)
            continue
        node = view.get(NODE, pod.node_name, partial=True)
        if pod.unreadable or (node and node.unreadable):
            (result.terminating if endpoint.terminating or pod.deleting else result.kept).add(target)
            continue
        going = endpoint.terminating or pod.deleting
        if going:
            result.terminating.add(target)
        if not pod.containers_ready and not (endpoint.ready and service.spec.publish_not_ready_addresses):
            continue
        if not going and (endpoint.ready or (node and node.ready == "True")):  # a gated pod's endpoint is not ready yet
            result.targets[target] = Backend(node, pod)
        elif node and node.ready == "Unknown":
            unknown[target] = Backend(node, pod)
        elif not going and node is None:
            result.kept.add(target)
    # Nodes that have all gone silent at once have more likely lost the control plane than died.
    if not result.targets and settings.enabled("EndpointsFailOpen"):
        result.targets = unknown
    result.terminating -= result.targets.keys() | result.kept
    return result


def is_leaving(node: Node) -> bool:
    return any(
        taint.key == "ToBeDeletedByClusterAutoscaler"
        or (taint.key, taint.effect) == ("karpenter.sh/disrupted", "NoSchedule")
        for taint in node.spec.taints
    )


def _resolve_nodes(binding: Binding, service: Service, port: ServicePort, view: View, settings: Settings) -> Resolution:
    if not port.node_port:
        raise ConfigError(
            f"port {port.port} of {service.ref} has no node port", "Make it a NodePort, or use ip targets"
        )
    result, selector = Resolution(service), binding.spec.node_selector
    by_state: dict[str, dict[Target, Backend]] = {"True": {}, "Unknown": {}}
    for node in view.all(NODE, partial=True):
        if node.instance_id is None or node.compute_type == "fargate":
            continue
        target, labels = Target(node.instance_id, port.node_port), node.metadata.labels
        if node.unreadable:
            result.kept.add(target)
        elif is_leaving(node) or any(label in labels for label in _EXCLUDING_LABELS):
            result.terminating.add(target)
        elif selector is None or selector.matches(labels):
            by_state.get(node.ready, {})[target] = Backend(node)
    result.targets = by_state["True"] or (by_state["Unknown"] if settings.enabled("EndpointsFailOpen") else {})
    return result
