"""Gives a new pod its readiness gates, and the sleep that keeps it alive until the load balancer has let go."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from controller.webhooks.preview import has_users, planned_groups
from controller.webhooks.review import Admission, Review, Verdict
from controller.webhooks.termination import safe_termination
from pkg.annotations import rollout_labels
from pkg.k8s.bindings import BINDING, gate_name
from pkg.k8s.core import NAMESPACE, SERVICE, Service, ServicePort, label_keys
from pkg.k8s.meta import Json
from pkg.k8s.pods import GATE_PREFIX

_LEGACY_GATE_PREFIX = "target-health.alb.ingress.k8s.aws"
# Argo Rollouts points its Services at a version only after that version's pods exist.
_VERSION_LABEL = "rollouts-pod-template-hash"
_FEW = 50  # labels or Services; more are not looked at on the server's own thread


class _Group(NamedTuple):
    binding: str
    protocol: str | None
    port: ServicePort | None


def _ip_groups(service: Service, admission: Admission) -> Iterator[_Group]:
    """Yields the target groups that will have the Service's pods as ip targets.

    For a port with no binding yet, the builders tell which are about to be made.
    """
    bindings = [binding for binding in admission.caches[BINDING].find("service", service.key) if not binding.deleting]
    yield from (
        _Group(binding.name, binding.spec.target_group_protocol, service.port(binding.spec.service_ref.port))
        for binding in bindings
        if binding.spec.target_type == "ip"
    )
    bound = {service.port(binding.spec.service_ref.port) for binding in bindings}
    if not bound.issuperset(service.spec.ports):
        for group in planned_groups(service, admission.caches, admission.settings):
            if group.binding and group.target_type == "ip":
                port = service.port(group.binding.spec.service_ref.port)
                if port not in bound:
                    yield _Group(group.name.lower(), group.protocol, port)


def _can_be_endpoint(pod: Json, port: ServicePort | None) -> bool:
    """Whether a pod has the port's targetPort, if that is a name. Without it, its gate would stay shut for good."""
    if port is None or not isinstance(port.target_port, str):
        return True
    containers = [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]
    names = {declared.get("name") for container in containers for declared in container.get("ports") or ()}
    return port.target_port in names


def _selects_any_version(service: Service, labels: Mapping[str, str]) -> bool:
    rest = {key: value for key, value in service.spec.selector.items() if key != _VERSION_LABEL}
    return service.selects(labels) or (bool(rest) and rest.items() <= labels.items())


def _candidates(namespace: str, labels: Mapping[str, str], admission: Admission) -> dict[str, Service]:
    """Returns, by key, the Services whose selector shares a label with the pod."""
    services = admission.caches[SERVICE]
    return {service.key: service for key in label_keys(namespace, labels) for service in services.find("selector", key)}


def has_no_balancer(review: Review, admission: Admission) -> bool:
    """Whether a few look-ups show that no load balancer leads to the pod, as for most pods of a cluster."""
    metadata = review.object.get("metadata")
    labels = (metadata.get("labels") or {}) if isinstance(metadata, dict) else None
    if not isinstance(labels, dict) or len(labels) > _FEW:
        return False
    candidates = _candidates(review.namespace, labels, admission)
    return len(candidates) <= _FEW and not any(
        admission.caches[BINDING].find("service", key) or has_users(service, admission.caches, admission.settings)
        for key, service in candidates.items()
        if _selects_any_version(service, labels)
    )


def mutate_pod(review: Review, admission: Admission) -> Verdict:
    pod, caches = review.object, admission.caches
    labels = pod.get("metadata", {}).get("labels") or {}
    namespace = caches[NAMESPACE].get(review.namespace)
    namespace_labels = namespace.metadata.labels if namespace else {}
    wants_gates = rollout_labels.wants_gates(namespace_labels, admission.settings)
    sleeps = rollout_labels.wants_safe_termination(namespace_labels, admission.settings)
    if not wants_gates and not sleeps:
        return Verdict()
    gates: list[str] = []
    protocols: set[str | None] = set()
    for _, service in sorted(_candidates(review.namespace, labels, admission).items()):
        if _selects_any_version(service, labels):
            groups = [group for group in _ip_groups(service, admission) if _can_be_endpoint(pod, group.port)]
            gates += [group.binding for group in groups if service.selects(labels)]
            protocols.update(group.protocol for group in groups)
    patch = _gates(pod, gates) if wants_gates else []
    if not (sleeps and protocols):
        return Verdict(patch=patch)
    verdict = safe_termination(pod, protocols, admission.kubernetes_minor)
    return Verdict(patch=patch + verdict.patch, warnings=verdict.warnings)


def _gates(pod: Json, names: list[str]) -> list[Json]:
    """Returns the patch that adds a readiness gate for each of these bindings, and drops the legacy ones."""
    present = [gate["conditionType"] for gate in pod["spec"].get("readinessGates") or ()]
    kept = [gate for gate in present if not gate.startswith(_LEGACY_GATE_PREFIX)]
    wanted = list(dict.fromkeys(kept + [GATE_PREFIX + gate_name(name) for name in names]))
    if not names or wanted == present:
        return []
    return [{"op": "add", "path": "/spec/readinessGates", "value": [{"conditionType": gate} for gate in wanted]}]
