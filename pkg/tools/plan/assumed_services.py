"""The Services that manifests name and do not define, because another repository or chart has them."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

import msgspec

from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.building.target_groups import TRAFFIC_PORT
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SERVICE
from pkg.k8s.gateway import ROUTES
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Ref, split_key
from pkg.k8s.names import is_dns_label
from pkg.model.problems import Problems
from pkg.tools.manifests.reading import Manifest, Manifests
from pkg.tools.plan.assumed_classes import assumed
from pkg.tools.plan.backends import ServiceBackend

_FIRST_MADE_UP_PORT = 80
_PORTS = range(1, 65536)


class AssumedServices:
    """Both sides of a change, with a stand-in for each Service that is kept elsewhere.

    That is one which neither side defines, if the old side names it already, or if no file has any Service. With no
    old side, a chart from elsewhere in its namespace may make it. Any other has been deleted or is misspelt.
    """

    def __init__(self, old: Manifests, new: Manifests) -> None:
        refs = (ref for side in (old, new) for ref in (*side.objects, *side.refused))
        defined = {ref.key for ref in refs if ref.kind == SERVICE.name}
        partly_seen = frozenset() if old.objects else new.partly_seen
        ports: dict[str, dict[int | str, None]] = {}
        for side in (old, new):
            for key, port in _named_in(side):
                namespace, _, name = key.partition("/")
                is_likely = side is old or key in ports or not defined or namespace in partly_seen
                if is_likely and key not in defined and is_dns_label(name):
                    ports.setdefault(key, {})[port] = None
        stand_ins = {Ref(SERVICE.name, key): stand_in_service(key, named) for key, named in ports.items()}
        self.old = replace(old, objects=old.objects | stand_ins)
        self.new = replace(new, objects=new.objects | stand_ins)
        self.assumptions = {ref.key: _assumption(manifest) for ref, manifest in stand_ins.items()}


def stand_in_service(key: str, named: Collection[int | str]) -> Manifest:
    """Returns a Service with these ports, which suits both types of target. It has no selector, and so it serves."""
    free = (number for number in itertools.count(_FIRST_MADE_UP_PORT) if number not in named)
    possible = (port for port in named if isinstance(port, str) or port in _PORTS)
    ports = [{"name": str(port), "port": port if isinstance(port, int) else next(free)} for port in possible]
    namespace, name = split_key(key)
    return assumed(SERVICE, name, {"type": "NodePort", "ports": ports}, namespace)


def _assumption(service: Manifest) -> str:
    made_up = (port for port in service.body["spec"]["ports"] if port["name"] != str(port["port"]))
    numbers = "".join(f" Its port {port['name']} is shown as {port['port']}." for port in made_up)
    return f"The {service.ref} is kept elsewhere, serves, and has no annotations.{numbers}"


def _named_in(manifests: Manifests) -> Iterator[ServiceBackend]:
    for manifest in manifests.objects.values():
        if manifest.kind not in (INGRESS, BINDING, *ROUTES.values()):
            continue
        obj = manifest.kind.decode(msgspec.json.encode(manifest.body | {"status": {}}))
        if manifest.kind is INGRESS:
            backends = list(services_named_by(obj))
            yield from backends
            checked = obj.metadata.annotations.get(alb.CHECK_PORT.key(), TRAFFIC_PORT)
            if checked != TRAFFIC_PORT and not checked.isdecimal():
                yield from (ServiceBackend(backend.key, checked) for backend in backends)
        elif manifest.kind is BINDING:
            yield ServiceBackend.of(obj.namespace, obj.spec)
        else:
            for backend in (backend for rule in obj.spec.rules for backend in rule.backend_refs):
                if (backend.group, backend.kind) == ("", SERVICE.name) and backend.port:
                    yield ServiceBackend(f"{backend.namespace or obj.namespace}/{backend.name}", backend.port)


def services_named_by(ingress: Ingress) -> Iterator[ServiceBackend]:
    """Yields the Services that an Ingress forwards to, also by its actions."""
    reader, spec = Reader(ingress, Problems()), ingress.spec
    backends = [*(path.backend for rule in spec.rules for path in rule.http.paths), spec.default_backend]
    for service in dict.fromkeys(backend.service for backend in backends if backend and backend.service):
        if service.port.name != "use-annotation":
            yield ServiceBackend(f"{ingress.namespace}/{service.name}", service.port.name or service.port.number)
        elif (action := reader.get(alb.ACTION, service.name)) and action.type == "forward":
            for group in action.forward.target_groups:
                if group.service_name:
                    yield ServiceBackend(f"{ingress.namespace}/{group.service_name}", group.port)
