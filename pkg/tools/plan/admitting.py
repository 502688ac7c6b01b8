"""Leaves out of a plan what the controller would never see: what is outside its namespace, or refused on admission."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from pkg.backend.binding_checks import IMMUTABLE, change_faults, target_type_faults
from pkg.building.preview import context_for
from pkg.ingress.classification import newly_switched_off_uses
from pkg.ingress.params_checks import cidr_faults, subnet_faults
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS_PARAMS, Ingress, IngressClassParams
from pkg.k8s.meta import Kind, Ref
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.view import View
from pkg.tools.manifests.reading import Manifest, Manifests

_CHECKED: list[Kind[Any]] = [INGRESS_CLASS_PARAMS, INGRESS, BINDING]


def admit(manifests: Manifests, caches: Caches, settings: Settings, load: Callable[[Manifests], None]) -> Manifests:
    """Loads the manifests into the caches with `load`, and takes back those that the webhook would refuse.

    Returns those that stay, with a finding for each of the others.
    """
    stored = {obj.ref: obj for kind in _CHECKED for obj in caches[kind].all()}
    manifests = in_view(manifests, settings)
    load(manifests)  # first, since whether an Ingress is ours can depend on a class in the same files
    view, refusals = context_for(caches, settings).view, list[Problem]()
    for kind in _CHECKED:
        for obj in filter(None, (caches[kind].get(manifest.ref.key) for manifest in manifests.of(kind))):
            old = stored.get(obj.ref)
            if faults := list(_faults(obj, old, view, settings)):
                refusals += faults
                caches[kind].observe(old or obj, deleted=old is None)  # back to what it was
    return without(manifests, {problem.object for problem in refusals}, refusals)


def _faults(obj: Any, old: Any, view: View, settings: Settings) -> Iterator[Problem]:
    """Yields what only a webhook refuses. All else that it does is an error of the build too."""
    if isinstance(obj, Ingress):
        yield from newly_switched_off_uses(obj, old, view, settings).values()
    elif old and old.spec == obj.spec:
        return
    elif isinstance(obj, IngressClassParams):
        yield from (*cidr_faults(obj), *subnet_faults(obj))
    else:
        # The webhook fills in what a manifest leaves out, so such a field is taken to stay as it is.
        unknown = {name: getattr(obj.spec, name) for name in IMMUTABLE if old and not _both_give(name, old, obj)}
        changes = change_faults(msgspec.structs.replace(old.spec, **unknown), obj.spec, "") if old else ()
        for fault in (*target_type_faults(obj.spec), *changes):
            yield Problem(obj.ref, f"spec.{fault.field}", fault.wrong, fault.remedy)


def _both_give(name: str, old: Binding, new: Binding) -> bool:
    return bool(getattr(old.spec, name) and getattr(new.spec, name))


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
