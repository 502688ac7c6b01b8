"""The kinds that make pods. Only `lbc plan` reads them, to know what would be behind a Service."""

from pkg.k8s.meta import Kind, LabelSelector, Meta, Object, Struct
from pkg.k8s.slim_pod import ContainerPort


class Container(Struct, frozen=True):
    ports: tuple[ContainerPort, ...] = ()


class PodSpec(Struct, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()


class Template(Struct, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()


class WorkloadRef(Struct, frozen=True):
    name: str = ""


class WorkloadSpec(Struct, frozen=True):
    replicas: int = 1
    selector: LabelSelector | None = None
    template: Template = Template()
    workload_ref: WorkloadRef | None = None  # a Rollout may take its template from a Deployment


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()


class Deployment(Workload, frozen=True):
    KIND = "Deployment"


class StatefulSet(Workload, frozen=True):
    KIND = "StatefulSet"


class DaemonSet(Workload, frozen=True):
    KIND = "DaemonSet"


class Rollout(Workload, frozen=True):
    KIND = "Rollout"


WORKLOADS: tuple[Kind[Workload], ...] = (
    Kind(Deployment, "apps/v1", "deployments"),
    Kind(StatefulSet, "apps/v1", "statefulsets"),
    Kind(DaemonSet, "apps/v1", "daemonsets"),
    Kind(Rollout, "argoproj.io/v1alpha1", "rollouts"),
)
