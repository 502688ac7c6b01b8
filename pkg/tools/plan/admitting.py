"""Leaves out of a plan what the controller would never see: what is outside its namespace, or refused on admission."""

from collections.abc import Callable
from dataclasses import replace

from pkg.building.preview import context_for
from pkg.ingress.classification import newly_switched_off_uses
from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.tools.manifests.reading import Manifest, Manifests


def admit(manifests: Manifests, caches: Caches, settings: Settings, load: Callable[[Manifests], None]) -> Manifests:
    """`load` puts manifests into the caches. Returns those that stay there, with a finding for the others."""
    stored = {found.key: found for found in caches[INGRESS].all()}
    manifests = in_view(manifests, settings)
    load(manifests)  # whose an Ingress is can depend on a class that comes with it
    view, refusals = context_for(caches, settings).view, list[Problem]()
    for ingress in filter(None, (caches[INGRESS].get(found.ref.key) for found in manifests.of(INGRESS))):
        old = stored.get(ingress.key)
        if uses := newly_switched_off_uses(ingress, old, view, settings):
            refusals += uses.values()
            caches[INGRESS].observe(old or ingress, deleted=old is None)  # back to what it was
    return _without(manifests, {problem.object for problem in refusals}, refusals)


def in_view(manifests: Manifests, settings: Settings) -> Manifests:
    watched = settings.watch_namespace
    outside = [
        found
        for found in manifests.objects.values()
        if watched and found.kind.namespaced and found.body["metadata"]["namespace"] != watched
    ]
    wrong, remedy = f"--watch-namespace is {watched}, so it is left out", "Move it, or change the flag"
    warnings = [Problem(found.ref, "metadata.namespace", wrong, remedy, False) for found in outside if _serves(found)]
    return _without(manifests, {found.ref for found in outside}, warnings)


def _serves(manifest: Manifest) -> bool:
    return manifest.kind in (INGRESS, GATEWAY, BINDING) or manifest.body.get("spec", {}).get("type") == "LoadBalancer"


def _without(manifests: Manifests, refs: set[Ref], problems: list[Problem]) -> Manifests:
    objects = {ref: found for ref, found in manifests.objects.items() if ref not in refs}
    return replace(manifests, objects=objects, findings=[*manifests.findings, *map(manifests.locate, problems)])
