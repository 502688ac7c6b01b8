"""The cluster that a set of manifests implies: its objects, nodes, pods and endpoints."""

import base64
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from pkg.annotations import own
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import NAMESPACE, NODE, SECRET, SERVICE, Service
from pkg.k8s.endpoints import ENDPOINT_SLICE
from pkg.k8s.meta import Json, Kind, Ref, split_key
from pkg.k8s.names import ObjectName
from pkg.k8s.pods import POD
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.sandbox.account import Sandbox
from pkg.sandbox.pki import tls_data
from pkg.tools.manifests.applying import applied, with_eips_for, without_addresses
from pkg.tools.manifests.memory_api import MemoryApi, key_of
from pkg.tools.manifests.reading import Manifests
from pkg.tools.manifests.workloads import WORKLOADS, Template

_MOST_REPLICAS = 100
_ZONES = 3  # that the sandbox's subnets are in
# With these, the controller would wait for something that files cannot show.
_LEFT_OUT = {
    own.PAUSED.key(): "is paused. This plan is of what happens once it no longer is",
    own.ADOPT.key(): "adopts a load balancer, which is shown here as a new one",
}
KindAndBody = tuple[Kind[Any], Json]


class _Pod(NamedTuple):
    name: str
    node: str
    template: Template


class ImaginedCluster(MemoryApi):
    def __init__(self, caches: Caches, sandbox: Sandbox, settings: Settings, assumptions: dict[str, None]) -> None:
        super().__init__(lambda kind, obj, gone: caches[kind].observe(obj, deleted=gone) if kind in caches else None)
        self._caches = caches
        self._sandbox = sandbox
        self._settings = settings
        self._assumptions = assumptions
        self._loaded: set[tuple[Kind[Any], str]] = set()
        self._addresses: dict[tuple[str, bool], str] = {}
        self.secrets_read: set[str] = set()
        for node in sandbox.nodes:
            metadata = {"name": node.name, "labels": {"topology.kubernetes.io/zone": node.zone}}
            ready = {"conditions": [{"type": "Ready", "status": "True"}]}
            self.put(NODE, {"metadata": metadata, "spec": {"providerID": node.provider_id}, "status": ready})
        for cache in caches:
            cache.synced.set()

    def get(self, kind: Kind[Any], name: ObjectName) -> Any:
        """Returns an object. A missing Secret is made up, since Secrets are seldom kept with the manifests."""
        if kind is SECRET:
            self.secrets_read.add(str(name))
        if kind is SECRET and not self.body(kind, str(name)):
            self._assume(f"The Secret {name} exists, and holds what it is named for.")
            label, _, value = self._settings.required_secrets_label.partition("=")
            metadata = {"namespace": name.namespace, "name": name.name, "labels": {label: value}}
            data = dict.fromkeys(("clientID", "clientSecret"), base64.b64encode(b"stand-in").decode())
            if self._settings.import_tls_secrets:
                data |= tls_data("*", now=time.time())
            self.put(kind, {"metadata": metadata, "data": data})
        return super().get(kind, name)

    def _assume(self, assumption: str) -> None:
        self._assumptions[assumption] = None

    def load(self, manifests: Manifests) -> None:
        """Apply these, and delete what only an earlier load had."""
        before, self._loaded = self._loaded, set()
        for source in (self._given, self._namespaces, self._workloads):
            for kind, body in source(manifests):
                self._loaded.add((kind, key_of(body)))
                self.put(kind, body)
        for kind, key in sorted(before - self._loaded, key=lambda kind_and_key: kind_and_key[1]):
            self.delete(kind, ObjectName(*split_key(key)))

    def add(self, manifests: Manifests) -> None:
        """Apply these beside what is loaded. Workloads among them get no pods."""
        for kind, body in self._given(manifests):
            self._loaded.add((kind, key_of(body)))
            self.put(kind, body)

    def _given(self, manifests: Manifests) -> Iterator[KindAndBody]:
        for ref, manifest in manifests.objects.items():
            kind, body = manifest.kind, applied(manifest, self.body(manifest.kind, ref.key), self._settings)
            generated = kind is BINDING and kind.decode(msgspec.json.encode(body)).stack  # from `kubectl get`
            if bare := without_addresses(body):
                self._assume(f"The addresses that {ref} asks for are in its subnets. They are left out here.")
            if fitted := with_eips_for(_ZONES, bare or body):
                self._assume(f"{ref} has as many subnets as Elastic IPs. Here it gets {_ZONES} of each.")
            body = fitted or bare or body
            for annotation, assumption in _LEFT_OUT.items():
                if body["metadata"]["annotations"].pop(annotation, "false") != "false":
                    self._assume(f"{ref} {assumption}.")
            if kind is not POD and kind not in WORKLOADS and not generated:
                yield kind, body

    def _namespaces(self, manifests: Manifests) -> Iterator[KindAndBody]:
        for name in sorted({manifest.body["metadata"]["namespace"] for manifest in manifests.objects.values()} - {""}):
            given = manifests.objects.get(Ref(NAMESPACE.name, name))
            labels = given.body["metadata"].get("labels", {}) if given else {}
            yield NAMESPACE, {"metadata": {"name": name, "labels": labels | {"kubernetes.io/metadata.name": name}}}

    def _templates(self, manifests: Manifests) -> Iterator[tuple[str, str, Template]]:
        """Yields each pod's namespace, name and template."""
        for manifest in manifests.objects.values():
            metadata, body = manifest.body["metadata"], {k: v for k, v in manifest.body.items() if k != "status"}
            if manifest.kind is POD and not metadata.get("ownerReferences"):
                yield metadata["namespace"], metadata["name"], msgspec.json.decode(json.dumps(body), type=Template)
            elif manifest.kind in WORKLOADS:
                spec = manifest.kind.decode(msgspec.json.encode(body)).spec
                count = len(self._caches[NODE]) if manifest.kind.name == "DaemonSet" else spec.replicas
                if count > _MOST_REPLICAS:
                    self._assume(f"{manifest.ref} has {_MOST_REPLICAS} pods, not {count}.")
                yield from (
                    (metadata["namespace"], f"{metadata['name']}-{n}", spec.template)
                    for n in range(min(count, _MOST_REPLICAS))
                )

    def _workloads(self, manifests: Manifests) -> Iterator[KindAndBody]:
        """Yields the workloads' pods, and then an EndpointSlice for each pod that a Service selects."""
        nodes = sorted(node.name for node in self._caches[NODE].all())
        by_label: dict[tuple[str, ...], list[_Pod]] = {}
        for index, (namespace, name, template) in enumerate(self._templates(manifests)):
            stored = self.body(POD, f"{namespace}/{name}") or {}
            node = stored.get("spec", {}).get("nodeName", nodes[index % len(nodes)])
            for label in template.metadata.labels.items():
                by_label.setdefault((namespace, *label), []).append(_Pod(name, node, template))
            containers = msgspec.to_builtins((*template.spec.containers, *template.spec.init_containers))
            body = {
                "metadata": {"namespace": namespace, "name": name, "labels": template.metadata.labels},
                "spec": {"nodeName": node, "containers": containers},
                "status": {"conditions": [{"type": "ContainersReady", "status": "True"}]},
            }
            yield POD, body
        for manifest in manifests.of(SERVICE):
            service = self._caches[SERVICE].get(manifest.ref.key)
            if not service or not service.spec.selector:
                continue
            # A selected pod has every label of the selector, so the rarest label gives the fewest to look at.
            labelled = [by_label.get((service.namespace, *label), []) for label in service.spec.selector.items()]
            for pod in min(labelled, key=len):
                if service.selects(pod.template.metadata.labels):
                    yield ENDPOINT_SLICE, self._endpoint_slice(service, pod)

    def _endpoint_slice(self, service: Service, pod: _Pod) -> Json:
        containers = pod.template.spec.containers
        numbers = {port.name: port.container_port for container in containers for port in container.ports}
        ports = []
        for port in service.spec.ports:
            number = numbers.get(port.target_port) if isinstance(port.target_port, str) else port.target_port
            ports.append({"name": port.name, "port": number})
        address = self._address(f"{service.namespace}/{pod.name}", pod.node, "IPv6" in service.spec.ip_families)
        labels = {"kubernetes.io/service-name": service.name}
        return {
            "metadata": {"namespace": service.namespace, "name": f"{service.name}.{pod.name}", "labels": labels},
            "ports": ports,
            "endpoints": [{"addresses": [address], "targetRef": {"kind": "Pod", "name": pod.name}}],
        }

    def _address(self, pod: str, node: str, ipv6: bool) -> str:
        if (pod, ipv6) not in self._addresses:
            self._addresses[pod, ipv6] = self._sandbox.assign_pod_ip(node, ipv6=ipv6)
        return self._addresses[pod, ipv6]
