"""The parts of workloads that only this migration reads: containers' arguments and readiness probes."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from pkg.k8s.meta import Kind, Struct, T
from pkg.k8s.pods import POD
from pkg.tools.manifests.reading import Manifests, value_at
from pkg.tools.manifests.workloads import WORKLOADS


class Port(Struct, frozen=True):
    container_port: int = 0
    name: str = ""


class Check(Struct, frozen=True):
    port: int | str = 0
    path: str = "/"
    scheme: str = "HTTP"
    service: str = ""
    http_headers: tuple[dict[str, object], ...] = ()


class Probe(Struct, frozen=True):
    http_get: Check | None = None
    grpc: Check | None = None


class Container(Struct, frozen=True):
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    readiness_probe: Probe | None = None


class Workload(NamedTuple):
    namespace: str
    labels: dict[str, str]  # of its pods
    containers: tuple[Container, ...]


def decoded(manifests: Manifests, kind: Kind[T]) -> list[T]:
    bodies = ({key: manifest.body.get(key, {}) for key in ("metadata", "spec")} for manifest in manifests.of(kind))
    return [kind.decode(msgspec.json.encode(body)) for body in bodies]


def workloads_in(manifests: Manifests) -> Iterator[Workload]:
    for manifest in manifests.objects.values():
        if manifest.kind in WORKLOADS or manifest.kind is POD:
            pod = manifest.body if manifest.kind is POD else value_at(manifest.body, "spec", "template")
            try:
                containers = msgspec.convert(value_at(pod, "spec", "containers") or (), tuple[Container, ...])
            except msgspec.ValidationError:
                continue  # the API server would refuse it, so it has no pods
            yield Workload(manifest.ref.namespace, value_at(pod, "metadata", "labels") or {}, containers)
