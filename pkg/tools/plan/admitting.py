"""Leaves out of a plan what the controller would never see: what is outside its namespace, or refused on admission."""

from collections.abc import Callable, Container, Iterable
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
    """Loads the manifests into the caches with `load`, and takes back those that the webhook would refuse.

    Returns those that stay, with a finding for each of the others.
    """
    stored = {ingress.key: ingress for ingress in caches[INGRESS].all()}
    manifests = in_view(manifests, settings)
    load(manifests)  # first, since whether an Ingress is ours can depend on a class in the same files
    view, refusals = context_for(caches, settings).view, list[Problem]()
    for ingress in filter(None, (caches[INGRESS].get(manifest.ref.key) for manifest in manifests.of(INGRESS))):
        old = stored.get(ingress.key)
        if uses := newly_switched_off_uses(ingress, old, view, settings):
            refusals += uses.values()
            caches[INGRESS].observe(old or ingress, deleted=old is None)  # back to what it was
    return without(manifests, {problem.object for problem in refusals}, refusals)


def in_view(manifests: Manifests, settings: Settings) -> Manifests:
    """Leaves out the objects that are outside --watch-namespace."""
    watched = settings.watch_namespace
    outside = [
        manifest
        for manifest in manifests.objects.values()
        if watched and manifest.kind.namespaced and manifest.body["metadata"]["namespace"] != watched
    ]
    wrong, remedy = f"--watch-namespace is {watched}, so it is left out", "Move it, or change the flag"
    warnings = [
        Problem(manifest.ref, "metadata.namespace", wrong, remedy, False) for manifest in outside if _serves(manifest)
    ]
    return without(manifests, {manifest.ref for manifest in outside}, warnings)


def _serves(manifest: Manifest) -> bool:
    return manifest.kind in (INGRESS, GATEWAY, BINDING) or manifest.body.get("spec", {}).get("type") == "LoadBalancer"


def without(manifests: Manifests, refs: Container[Ref], problems: Iterable[Problem] = ()) -> Manifests:
    """Leaves out these objects, and adds findings that say why."""
    objects = {ref: manifest for ref, manifest in manifests.objects.items() if ref not in refs}
    return replace(manifests, objects=objects, findings=[*manifests.findings, *map(manifests.locate, problems)])
