"""A mistake in an object that no load balancer depends on is somebody else's business, and stops no plan."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from pkg.annotations import alb, nlb
from pkg.ingress.classification import CONTROLLER, classify
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import NAMESPACE, SECRET, SERVICE
from pkg.k8s.gateway import GATEWAY, ROUTES
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS
from pkg.k8s.meta import Kind, split_key
from pkg.k8s.pods import POD
from pkg.k8s.status_annotation import has_finalizer
from pkg.tools.manifests.reading import Finding, Manifest, Manifests, value_at
from pkg.tools.manifests.workloads import WORKLOADS
from pkg.tools.plan.assumed_classes import seems_ours
from pkg.tools.plan.pipeline import Pipeline


@dataclass(frozen=True)
class Uses:
    pipeline: Pipeline
    secrets: Collection[str]  # those that a builder has asked for

    def excuse(self, manifests: Manifests) -> Manifests:
        """Turns the errors of invalid objects that no load balancer uses into warnings."""
        idle = {ref for ref, manifest in manifests.refused.items() if not self._is_used(manifest)}
        findings = [
            _as_warning(finding) if finding.problem.object in idle else finding for finding in manifests.findings
        ]
        return replace(manifests, findings=findings)

    def backends(self) -> set[str]:
        """Returns the keys of the Services that one of our objects forwards to."""
        return {service.key for service in self.pipeline.caches[SERVICE].all() if self._is_backend(service.key)}

    def _is_used(self, manifest: Manifest) -> bool:
        kind = manifest.kind
        body = manifest.body
        key = manifest.ref.key
        if kind is SECRET:
            return key in self.secrets
        if kind is SERVICE:
            is_typed = value_at(body, "metadata", "annotations", nlb.TYPE.key())
            return bool(is_typed) or value_at(body, "spec", "type") == "LoadBalancer" or self._is_backend(key)
        if kind is POD or kind in WORKLOADS:
            labels = value_at(body if kind is POD else value_at(body, "spec", "template"), "metadata", "labels")
            return self._is_selected(split_key(key)[0], labels)
        if kind is INGRESS:
            return self._may_be_ours(manifest)
        if kind is INGRESS_CLASS:
            return value_at(body, "spec", "controller") in (None, CONTROLLER)
        return self._has_users(key) if kind is NAMESPACE else True

    def _is_backend(self, key: str) -> bool:
        caches = self.pipeline.caches
        ingresses = caches[INGRESS].find("service", key)
        return (
            any(classify(ingress, self.pipeline.view, self.pipeline.settings).ours for ingress in ingresses)
            or any(caches[kind].find("backend", f"Service {key}") for kind in ROUTES.values() if kind in caches)
            or bool(caches[BINDING].find("service", key))
        )

    def _is_selected(self, namespace: str, labels: object) -> bool:
        return any(
            service.spec.type == "LoadBalancer" or self._is_backend(service.key)
            for service in self.pipeline.caches[SERVICE].find("namespace", namespace)
            if not isinstance(labels, dict) or service.selects({key: str(value) for key, value in labels.items()})
        )

    def _may_be_ours(self, manifest: Manifest) -> bool:
        caches, annotations = self.pipeline.caches, value_at(manifest.body, "metadata", "annotations")
        name = value_at(annotations, alb.CLASS_KEY) or value_at(manifest.body, "spec", "ingressClassName")
        stored = caches[INGRESS].get(manifest.ref.key)
        if not isinstance(name, str) or (stored and has_finalizer(stored)):
            return True
        if ingress_class := caches[INGRESS_CLASS].get(name):
            return ingress_class.spec.controller == CONTROLLER
        keys = map(str, annotations) if isinstance(annotations, dict) else ()
        return name == self.pipeline.settings.ingress_class or seems_ours(name, keys)

    def _has_users(self, namespace: str) -> bool:
        caches = self.pipeline.caches
        kinds: list[Kind[Any]] = [INGRESS, GATEWAY, *ROUTES.values()]
        return any(obj.namespace == namespace for kind in kinds if kind in caches for obj in caches[kind].all())


def _as_warning(finding: Finding) -> Finding:
    problem = finding.problem
    wrong = f"{problem.wrong}; no load balancer uses it"
    return replace(finding, problem=msgspec.structs.replace(problem, wrong=wrong, blocking=False))
