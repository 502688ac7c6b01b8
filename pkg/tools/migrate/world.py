"""Building stacks with no AWS account. What AWS would resolve keeps its name, so that both sides can be compared."""

import base64
import contextlib
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec

from pkg.annotations.declaration import Reader
from pkg.building.context import AssumedFacts, Context
from pkg.building.splitting import split
from pkg.ingress.classification import CONTROLLER, classify
from pkg.ingress.conditions import annotated_conditions, conditions_for
from pkg.k8s.core import NAMESPACE, SECRET, SERVICE
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS, Ingress
from pkg.k8s.meta import Kind, Ref
from pkg.k8s.names import ObjectName
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.problems import Obstacle, Problem, Problems
from pkg.model.routing import Rule
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.view import View
from pkg.tools.manifests.applying import applied
from pkg.tools.manifests.memory_api import MemoryApi
from pkg.tools.manifests.reading import Manifests
from pkg.tools.migrate.objects import Names
from pkg.tools.plan.assumed_classes import AssumedClasses
from pkg.tools.plan.assumed_services import services_named_by, stand_in_service
from pkg.watched_kinds import watched_kinds

DISCOVERED = "discovered for "  # starts what stands for a host's certificate
TAGGED = "tagged "  # starts what stands for the subnets that some tags select


class _NamedFacts(AssumedFacts):
    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]:
        names = request.names or ([TAGGED + json.dumps(request.tags, sort_keys=True)] if request.tags else [])
        return tuple(Subnet(name, name) for name in names)

    def certificates(self, hosts: Sequence[str], *, requested_too: bool = False) -> tuple[str, ...]:
        return tuple(DISCOVERED + host for host in hosts)


class World:
    """The input's objects in caches, with stand-ins for the classes, Services and Secrets that it lacks."""

    def __init__(self, settings: Settings, manifests: Manifests) -> None:
        self.settings = settings
        self.caches = caches = Caches(watched_kinds(settings))
        self.notes: list[Problem] = []
        self.names = Names()
        self.backend_names = cache(self._backend_names)
        self._api = MemoryApi(lambda kind, obj, gone: caches[kind].observe(obj) if kind in caches else None)
        self.context = Context(settings, View(caches, self._secret), _NamedFacts(), waits=False, reads_secrets=False)
        self.add(AssumedClasses(Manifests(), manifests, settings).new)
        for ingress_class in caches[INGRESS_CLASS].all():
            if ingress_class.spec.controller == CONTROLLER and ingress_class.ref not in manifests.objects:
                self._note(ingress_class.ref, "it is taken to have no parameters")
        for namespace in {ingress.namespace for ingress in caches[INGRESS].all()}:
            self._assume_namespace(namespace)
        self._assume_services()

    def add(self, manifests: Manifests) -> None:
        for manifest in manifests.objects.values():
            if manifest.kind in self.caches:
                self._api.put(manifest.kind, applied(manifest, None, self.settings))

    def mentions(self, ingresses: Sequence[Ingress]) -> str:
        """Returns the names of their annotations and class parameters as one lower-case text without hyphens."""
        names = [key for ingress in ingresses for key in ingress.metadata.annotations]
        for params in filter(
            None, (classify(ingress, self.context.view, self.settings).params for ingress in ingresses)
        ):
            names += msgspec.to_builtins(params.spec)
        return " ".join(names).lower().replace("-", "")

    def _backend_names(self, key: str) -> dict[str, str]:
        """Returns the Service or action that each rule of an Ingress names, by the rule's identity."""
        ingress = self.caches[INGRESS].get(key)
        assert ingress
        reader, default = Reader(ingress, Problems()), ingress.spec.default_backend
        names = {Rule((), ()).identity: default.service.name} if default and default.service else {}
        for host, path in ((rule.host, path) for rule in ingress.spec.rules for path in rule.http.paths):
            name = path.backend.service.name if path.backend.service else ""
            with contextlib.suppress(Obstacle):  # the builder reports it
                for conditions in split(conditions_for(reader, host, path, annotated_conditions(reader, name))):
                    names.setdefault(Rule(conditions, ()).identity, name)
        return names

    def _secret(self, kind: Kind[Any], name: ObjectName) -> Any:
        """Makes up a Secret whose client id is its own name, so that a built action tells which Secret it came from."""
        label, _, value = self.settings.required_secrets_label.partition("=")
        metadata = {"namespace": name.namespace, "name": name.name, "labels": {label: value}}
        data = dict.fromkeys(("clientID", "clientSecret"), base64.b64encode(name.name.encode()).decode())
        return SECRET.decode(msgspec.json.encode({"metadata": metadata, "data": data})) if kind is SECRET else None

    def _assume_namespace(self, namespace: str) -> None:
        stored = self.caches[NAMESPACE].get(namespace)
        labels = {"kubernetes.io/metadata.name": namespace} | (stored.metadata.labels if stored else {})
        self._api.put(NAMESPACE, {"metadata": {"name": namespace, "labels": labels}})

    def _assume_services(self) -> None:
        missing: dict[str, dict[int | str, None]] = {}
        for ingress in self.caches[INGRESS].all():
            for key, port in services_named_by(ingress):
                if not self.caches[SERVICE].get(key):
                    missing.setdefault(key, {})[port] = None
        for key, ports in missing.items():
            service = stand_in_service(key, ports)
            self._api.put(SERVICE, applied(service, None, self.settings))
            if name := next((port for port in ports if isinstance(port, str)), None):
                wrong = f"it is not in the input, and a route needs the number of its port {name}"
                self.notes.append(Problem(service.ref, "spec", wrong, "Add it to the input"))
            else:
                self._note(service.ref, "it is taken to have no annotations")

    def _note(self, ref: Ref, assumption: str) -> None:
        self.notes.append(Problem(ref, "spec", f"it is not in the input, so {assumption}", "Add it to be sure", False))
