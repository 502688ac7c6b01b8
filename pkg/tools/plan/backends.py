"""What is behind the target groups at one moment: their Services, and whether those have pods."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from pkg.k8s.bindings import BINDING, Binding, BindingSpec
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.meta import LabelSelector
from pkg.k8s.pods import POD, Pod
from pkg.model.stack import Stack
from pkg.runtime.cache import Caches
from pkg.tools.manifests.reading import Manifests
from pkg.tools.manifests.workloads import WORKLOADS, Template, WorkloadSpec

# Labels with these words are put on a pod by its controller, and so are in no template.
_GENERATED = "hash", "pod-name", "pod-index"


class Pods(NamedTuple):
    """One pod, or all those of a workload."""

    namespace: str
    labels: dict[str, str]
    port_names: frozenset[str]
    ready: bool
    selector: LabelSelector | None = None  # a workload's
    revision: str = ""  # of a workload: all that its endpoints depend on


class ServiceBackend(NamedTuple):
    key: str
    port: int | str

    @classmethod
    def of(cls, namespace: str, spec: BindingSpec) -> "ServiceBackend":
        return cls(f"{namespace}/{spec.service_ref.name}", spec.service_ref.port)


def declared_pods(manifests: Manifests) -> list[Pods]:
    specs: dict[tuple[str, str, str], WorkloadSpec] = {}
    for manifest in manifests.objects.values():
        metadata = manifest.body["metadata"]
        place = manifest.kind.name, metadata["namespace"], metadata["name"]
        if manifest.kind in WORKLOADS:
            specs[place] = msgspec.convert(manifest.body.get("spec", {}), WorkloadSpec)
        elif manifest.kind is POD and not metadata.get("ownerReferences"):
            specs[place] = WorkloadSpec(template=msgspec.convert(manifest.body, Template))
    pods = []
    for (kind, namespace, name), spec in specs.items():
        template = (
            specs.get(("Deployment", namespace, spec.workload_ref.name), spec).template
            if spec.workload_ref
            else spec.template
        )
        containers = *template.spec.containers, *template.spec.init_containers
        names = frozenset(port.name for container in containers for port in container.ports)
        labels = template.metadata.labels
        revision = repr((kind, namespace, name, spec.replicas, sorted(labels.items()), containers))
        pods.append(Pods(namespace, labels, names, spec.replicas > 0, spec.selector, revision))
    return pods


def changed_pods(old: Manifests, new: Manifests) -> list[Pods]:
    """Returns both versions of each workload whose endpoints change. A new image changes none."""
    before, after = ({pods.revision: pods for pods in declared_pods(side)} for side in (old, new))
    return [pods for revision, pods in (before | after).items() if revision not in before or revision not in after]


def running_pods(pods: Iterable[Pod]) -> list[Pods]:
    return [
        Pods(pod.namespace, pod.metadata.labels, frozenset(port.name for port in pod.ports), pod.containers_ready)
        for pod in pods
        if not pod.deleting
    ]


def after_applying(running: list[Pods], declared: list[Pods]) -> Iterator[Pods]:
    """Yields the pods that there will be. A workload's running pods are replaced by those of its new template."""
    workloads: dict[str, list[Pods]] = {}
    for workload in declared:
        workloads.setdefault(workload.namespace, []).append(workload)
    yield from declared
    for pod in running:
        owners = [
            workload
            for workload in workloads.get(pod.namespace, ())
            if workload.selector and workload.selector.matches(pod.labels)
        ]
        generated = {key: value for key, value in pod.labels.items() if any(word in key for word in _GENERATED)}
        if not owners:
            yield pod
        for owner in owners:
            yield owner._replace(labels=generated | owner.labels)


class Backends:
    def __init__(self, caches: Caches, pods: Iterable[Pods], *, complete: bool) -> None:
        """`complete` says that there are no other pods. Files may leave workloads to another repository."""
        self.services = {service.key: service for service in caches[SERVICE].all()}
        self.bindings: dict[str, Binding] = {
            binding.spec.target_group_arn or binding.spec.target_group_name: binding
            for binding in caches[BINDING].all()
            if not binding.deleting
        }
        self.used = {binding.service_key for binding in self.bindings.values()}
        self._complete = complete
        self._by_label: dict[tuple[str, str, str], list[Pods]] = {}
        for pod in pods:
            for label in pod.labels.items():
                self._by_label.setdefault((pod.namespace, *label), []).append(pod)

    def note_uses(self, stack: Stack) -> None:
        """Counts the Services of a stack that has no bindings yet as used."""
        templates = filter(None, (group.binding for group in stack.target_groups))
        self.used |= {ServiceBackend.of(template.namespace, template.spec).key for template in templates}

    @property
    def knows_no_pod(self) -> bool:
        return not self._by_label

    def name(self, backend: ServiceBackend) -> str:
        """Returns `namespace/service:number`, whether the port is given by its name or by its number."""
        service = self.services.get(backend.key)
        port = service and service.port(backend.port)
        return f"{backend.key}:{port.port if port else backend.port}"

    def selected_by(self, service: Service) -> list[Pods]:
        labelled = (self._by_label.get((service.namespace, *label), []) for label in service.spec.selector.items())
        return [pod for pod in min(labelled, key=len, default=[]) if service.selects(pod.labels)]

    def has_pods(self, backend: ServiceBackend) -> bool | None:
        """Returns whether a ready pod serves the port.

        None means that no known pod has the Service's labels, but not all pods are known.
        """
        service = self.services.get(backend.key)
        port = service and service.port(backend.port)
        if not service or not port:
            return False
        if not service.spec.selector:  # somebody else keeps its endpoints
            return True
        selected = self.selected_by(service)
        if not selected and not self._complete:
            return None
        return any(
            pod.ready and (isinstance(port.target_port, int) or port.target_port in pod.port_names) for pod in selected
        )
