"""The endpoint resolver: which targets a binding should have, from the caches alone.

Endpoints and pods arrive by separate watches, so either may be ahead. An endpoint whose pod the cache lacks is neither
a target nor known not to be one. The result is then marked as *potentially ready*, the binding is requeued (see
`conclude`), and a target that is registered already stays meanwhile.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pkg.k8s.bindings import Binding
from pkg.k8s.core import NODE, SERVICE, Node, Service, ServicePort
from pkg.k8s.endpoints import Endpoint, endpoints_kind
from pkg.k8s.pods import Pod
from pkg.model.network import family_of, is_address
from pkg.model.problems import ConfigError, Obstacle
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
    targets: dict[Target, Backend] = field(default_factory=dict)  # those that should be registered
    potentially_ready: bool = False  # an endpoint names a pod that the cache lacks, or has under another UID
    undecided: set[Target] = field(default_factory=set)  # we cannot tell, so neither register nor deregister them
    terminating: set[Target] = field(default_factory=set)
    listed: set[Target] = field(default_factory=set)  # all that the endpoints name, ready or not
    without_pod: set[Target] = field(default_factory=set)  # ready endpoints that name no pod, and so are no targets
    # Ready endpoints of pods whose containers are not ready. They are no targets here, but upstream registers them.
    ready_without_containers: dict[Target, Backend] = field(default_factory=dict)

    def selected(self) -> set[Target]:
        """The targets that the Service selects now. Just after a change of selector, its endpoints list others."""
        service = self.service
        if service is None or not service.spec.selector:
            return set(self.targets)
        return {
            target
            for target, backend in self.targets.items()
            if backend.pod is None or service.selects(backend.pod.metadata.labels)
        }

    def pods(self) -> dict[Target, Pod]:
        """The pod behind each ip target."""
        return {target: backend.pod for target, backend in self.targets.items() if backend.pod}


def resolve(binding: Binding, view: View, pods: Cache[Pod], settings: Settings) -> Resolution:
    """Find a binding's targets. Pods are read past the view, since the pod-event watcher follows them."""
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
    """What a binding's Service selects, for a stack that is about to send requests to its target group."""
    try:
        resolution = resolve(binding, view, pods, settings)
    except Obstacle:
        return NO_SELECTION
    selected = {target: resolution.targets[target].pod for target in resolution.selected()}
    return Selection(resolution.service, selected, may_be_more=bool(resolution.undecided))


def _resolve_pods(
    binding: Binding, service: Service, port: ServicePort, view: View, pods: Cache[Pod], settings: Settings
) -> Resolution:
    resolution = Resolution(service)
    on_silent_nodes: dict[Target, Backend] = {}
    for target, endpoint in _endpoints(binding, port, view, settings):
        resolution.listed.add(target)
        if endpoint.pod is None:
            if endpoint.ready:
                resolution.without_pod.add(target)
            continue

        pod = pods.get(endpoint.pod)
        if pod is None or (endpoint.pod_uid and endpoint.pod_uid != pod.metadata.uid):
            # The endpoints are ahead of the pod cache, or behind it.
            resolution.potentially_ready = True
            if endpoint.terminating:
                resolution.terminating.add(target)
            else:
                resolution.undecided.add(target)
            continue

        is_terminating = endpoint.terminating or pod.deleting
        if is_terminating:
            resolution.terminating.add(target)
        node = view.get(NODE, pod.node_name, partial=True)
        if pod.unreadable or (node and node.unreadable):
            if not is_terminating:
                resolution.undecided.add(target)
            continue

        is_published_early = endpoint.ready and service.spec.publish_not_ready_addresses
        if not pod.containers_ready and not is_published_early:
            if endpoint.ready and not is_terminating:
                resolution.ready_without_containers[target] = Backend(node, pod)
            continue
        # The endpoint of a pod with a shut readiness gate is not ready until its target is healthy, so ask its node.
        node_ready = node.ready if node else None
        if not is_terminating and (endpoint.ready or node_ready == "True"):
            resolution.targets[target] = Backend(node, pod)
        elif node_ready == "Unknown":
            on_silent_nodes[target] = Backend(node, pod)
        elif not is_terminating and node is None:
            resolution.undecided.add(target)

    _fail_open(resolution, on_silent_nodes, settings)
    # An address can be listed twice: for a pod that goes, and for the pod that has taken its address.
    resolution.terminating -= resolution.targets.keys() | resolution.undecided
    return resolution


def _endpoints(
    binding: Binding, port: ServicePort, view: View, settings: Settings
) -> Iterator[tuple[Target, Endpoint]]:
    """Each endpoint of a Service's port that has an address of the target group's family."""
    family = binding.spec.ip_address_type or "ipv4"
    for endpoint_set in view.find(endpoints_kind(settings.enable_endpoint_slices), "service", binding.service_key):
        for subset in endpoint_set.subsets:
            for listed_port in subset.ports:
                if not listed_port.port or (port.name and listed_port.name != port.name):
                    continue
                for endpoint in subset.endpoints:
                    if is_address(endpoint.address) and family_of(endpoint.address) == family:
                        yield Target(endpoint.address, listed_port.port), endpoint


def _resolve_nodes(binding: Binding, service: Service, port: ServicePort, view: View, settings: Settings) -> Resolution:
    if not port.node_port:
        raise ConfigError(
            f"port {port.port} of {service.ref} has no node port", "Make it a NodePort, or use ip targets"
        )
    resolution = Resolution(service)
    selector = binding.spec.node_selector
    on_silent_nodes: dict[Target, Backend] = {}
    for node in view.all(NODE, partial=True):
        if node.instance_id is None or node.compute_type == "fargate":
            continue
        target = Target(node.instance_id, port.node_port)
        labels = node.metadata.labels
        if node.unreadable:
            resolution.undecided.add(target)
        elif _is_being_removed(node) or any(label in labels for label in _EXCLUDING_LABELS):
            resolution.terminating.add(target)
        elif selector is None or selector.matches(labels):
            if node.ready == "True":
                resolution.targets[target] = Backend(node)
            elif node.ready == "Unknown":
                on_silent_nodes[target] = Backend(node)
    _fail_open(resolution, on_silent_nodes, settings)
    return resolution


def _is_being_removed(node: Node) -> bool:
    """Whether Cluster Autoscaler or Karpenter is about to remove a node."""
    return any(
        taint.key == "ToBeDeletedByClusterAutoscaler"
        or (taint.key, taint.effect) == ("karpenter.sh/disrupted", "NoSchedule")
        for taint in node.spec.taints
    )


def _fail_open(resolution: Resolution, on_silent_nodes: dict[Target, Backend], settings: Settings) -> None:
    """With no other target, use those on silent nodes. They have more likely lost the control plane than all died."""
    if not resolution.targets and settings.enabled("EndpointsFailOpen"):
        resolution.targets = on_silent_nodes
