"""The Services behind the paths: whether an ALB can reach them, and how it can check their health."""

from collections.abc import Iterator

from pkg.annotations import alb
from pkg.k8s.core import SERVICE, Service
from pkg.tools.manifests.reading import Manifests
from pkg.tools.nginx.annotations import Options
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.workloads import Container, Workload, decoded, workloads_in
from pkg.tools.plan.backends import ServiceBackend

_ANY_ANSWER = "200-499"


class Services:
    def __init__(self, manifests: Manifests) -> None:
        self._services = {service.key: service for service in decoded(manifests, SERVICE)}
        self._by_label: dict[tuple[str, str, str], list[Workload]] = {}
        for workload in workloads_in(manifests):
            for label in workload.labels.items():
                self._by_label.setdefault((workload.namespace, *label), []).append(workload)

    def as_nginx_finds(self, backend: ServiceBackend, options: Options) -> ServiceBackend:
        """nginx takes a Service's first port with that number, name or targetPort. An ALB takes no targetPort."""
        service = self._services.get(backend.key)
        ports = service.spec.ports if service else ()
        found = next((port for port in ports if backend.port in (port.port, port.name, port.target_port)), None)
        if found is None or backend.port in (found.port, found.name):
            return backend
        text = f"{backend.port} is the targetPort of {backend.key}, so the new Ingress names its port {found.port}"
        options.note(Effect.REMARK, "spec.rules", text)
        return backend._replace(port=found.port)

    def lacks_port(self, backend: ServiceBackend) -> bool:
        service = self._services.get(backend.key)
        return service is not None and service.spec.type != "ExternalName" and service.port(backend.port) is None

    def fault(self, backend: ServiceBackend, options: Options) -> Note | None:
        service = self._services.get(backend.key)
        if service is None or service.spec.type != "ExternalName":
            return None
        text = f"{service.ref} is an ExternalName, and an ALB forwards only to addresses"
        return options.note(Effect.BLOCKED, "spec.rules", text, "Redirect to that name, or run a proxy for it")

    def health_check(self, backend: ServiceBackend, options: Options) -> dict[str, str]:
        """Returns the annotations of a check that passes whenever the readiness probe does."""
        is_grpc = options.protocol.startswith("GRPC")
        container, target = self._container(backend)
        probe = container and container.readiness_probe
        check = probe and (probe.grpc if is_grpc else probe.http_get)
        if not container or not check or check.http_headers or check.service:
            text = f"{backend.key} has no readiness probe in the input that an ALB can send, so "
            text += "any gRPC status counts as healthy" if is_grpc else f"{_ANY_ANSWER} on / counts as healthy"
            options.note(Effect.REMARK, "health check", text)
            return {alb.SUCCESS_CODES.key(): "0-99" if is_grpc else _ANY_ANSWER}
        path = "/grpc.health.v1.Health/Check" if is_grpc else "/" + check.path.removeprefix("/")
        annotations = {alb.CHECK_PATH.key(): path, alb.SUCCESS_CODES.key(): "0" if is_grpc else "200-399"}
        if (port := _number(container, check.port)) and port != _number(container, target):
            annotations[alb.CHECK_PORT.key()] = str(port)
        if check.scheme != ("HTTPS" if options.protocol.endswith("S") else "HTTP") and not is_grpc:
            annotations[alb.CHECK_PROTOCOL.key()] = "HTTPS" if check.scheme == "HTTPS" else "HTTP"
        return annotations

    def _container(self, backend: ServiceBackend) -> tuple[Container | None, int | str]:
        """Returns the container that takes the backend's requests, and the port on which it does."""
        service = self._services.get(backend.key)
        port = service and service.port(backend.port)
        if not service or not port:
            return None, 0
        target = port.target_port or port.port
        for workload in self._workloads(service):
            for container in workload.containers:
                names_it = any(target in (its.name, its.container_port) for its in container.ports)
                if names_it or len(workload.containers) == 1:
                    return container, target
        return None, target

    def _workloads(self, service: Service) -> Iterator[Workload]:
        labelled = (self._by_label.get((service.namespace, *label), []) for label in service.spec.selector.items())
        return (workload for workload in min(labelled, key=len, default=[]) if service.selects(workload.labels))


def _number(container: Container, port: int | str) -> int:
    if isinstance(port, int):
        return port
    return next((its.container_port for its in container.ports if its.name == port), 0)
