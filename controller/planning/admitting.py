"""Leaves out of a plan what the controller would never see: what is outside its namespace, or refused on admission."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from controller.planning.manifests import Manifest, Manifests
from controller.preview import context_for
from pkg.ingress.membership import classify, switched_off_uses
from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches


def admit(manifests: Manifests, caches: Caches, settings: Settings, load: Callable[[Manifests], None]) -> Manifests:
    """`load` puts manifests into the caches. Returns those that stay there, with a finding for the others."""
    stored = {found.key: found for found in caches[INGRESS].all()}
    manifests = in_view(manifests, settings)
    load(manifests)  # whose an Ingress is can depend on a class that comes with it
    refusals = list(_refusals(manifests, stored, caches, settings))
    for key in {problem.object.key for problem in refusals}:
        if found := stored.get(key) or caches[INGRESS].get(key):
            caches[INGRESS].observe(found, deleted=key not in stored)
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


def _refusals(
    manifests: Manifests, stored: dict[str, Ingress], caches: Caches, settings: Settings
) -> Iterator[Problem]:
    view = context_for(caches, settings).view
    for ingress in filter(None, (caches[INGRESS].get(found.ref.key) for found in manifests.of(INGRESS))):
        uses = switched_off_uses(ingress, stored.get(ingress.key), settings)
        if uses and classify(ingress, view, settings).ours:
            yield from uses.values()


def _without(manifests: Manifests, refs: set[Ref], problems: list[Problem]) -> Manifests:
    objects = {ref: found for ref, found in manifests.objects.items() if ref not in refs}
    return replace(manifests, objects=objects, findings=[*manifests.findings, *map(manifests.locate, problems)])
