"""Objects that make other objects: which of them can be followed, and what decides what each of the others makes."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pkg.annotations import alb, nlb
from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import Unreadable
from pkg.tools.manifests.opaque import plural_of
from pkg.tools.manifests.reading import letters_of
from pkg.tools.repository import application_sets, argo, flux, helm
from pkg.tools.repository.fields import mapping_at, text_at
from pkg.tools.repository.job import Job, Output

_FRONT = re.compile(
    "|".join(map(re.escape, (alb.FAMILY.prefix, nlb.FAMILY.prefix, "ingressClassName")))
    + r'|\bkind\\?"?: \\?"?(Ingress|Gateway|HTTPRoute|GRPCRoute|TargetGroupBinding)\b(?!\\?", \\?"name)'
)
_ONLY_NAME_KINDS = "CustomResourceDefinition", "AppProject"  # they may mention an Ingress, and make none
_ASKS_FOR_A_FRONT = re.compile(r'"(ingress\w*": \{|\w*[tT]ype": "LoadBalancer")')


@dataclass
class Maker:
    """How to follow one object."""

    # Each step is one source, with what decides its result. One that fails does not stop the others.
    steps: list[tuple[Any, Callable[[Job], list[Output]]]]
    namespace: str  # for what it makes
    cluster: str = ""  # by default, that which it is in
    needs: list[tuple[str, str, str]] = field(default_factory=list)


def _group_and_kind(body: Json) -> tuple[str, str]:
    return body["apiVersion"].partition("/")[0], body["kind"]


def maker_of(body: Json, namespace: str) -> Maker | None:
    """Returns None for a kind that cannot be followed. `namespace` is the object's own."""
    group, kind = _group_and_kind(body)
    if build := _MAKERS.get((group, kind)):
        return build(body, mapping_at(body, "spec"), namespace)
    for real_group, real_kind in _MAKERS:
        if group == real_group and letters_of(kind) == real_kind.lower():
            raise Unreadable(0, f"there is no kind {kind!r}", f"Write {real_kind}")
    return None


def _application(body: Json, spec: Json, namespace: str) -> Maker:
    target = text_at(spec, "destination", "namespace") or "default"
    sources = argo.sources_of(spec)
    refs = [source for source in sources if source.get("ref")]
    rest = argo.essence_of(spec) | {"source": None, "sources": refs}
    steps: list[tuple[Any, Callable[[Job], list[Output]]]] = [
        ([source, rest], partial(argo.render_source, application=body, source=source, namespace=target))
        for source in sources
    ]
    return Maker(steps, target, argo.cluster_of(spec))


def _application_set(body: Json, spec: Json, namespace: str) -> Maker:
    def render(job: Job) -> list[Output]:
        applications = application_sets.applications_of(job, spec)
        return [Output(None, helm.as_values({"kind": "List", "items": applications}))]

    return Maker([(application_sets.essence_of(spec), render)], namespace)


def _kustomization(body: Json, spec: Json, namespace: str) -> Maker:
    render = partial(flux.render_flux_kustomization, spec=spec, namespace=namespace)
    return Maker([(flux.essence_of(spec), render)], "default", flux.cluster_of(spec), flux.needs_of(spec, namespace))


def _helm_release(body: Json, spec: Json, namespace: str) -> Maker:
    render = partial(flux.render_helm_release, name=text_at(body, "metadata", "name"), spec=spec, namespace=namespace)
    target = text_at(spec, "targetNamespace") or namespace
    return Maker([(flux.essence_of(spec), render)], target, flux.cluster_of(spec), flux.needs_of(spec, namespace))


_MAKERS: dict[tuple[str, str], Callable[[Json, Json, str], Maker]] = {
    ("argoproj.io", "Application"): _application,
    ("argoproj.io", "ApplicationSet"): _application_set,
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): _kustomization,
    ("helm.toolkit.fluxcd.io", "HelmRelease"): _helm_release,
}


def hidden_state(body: Json) -> Any:
    """For an object that is not followed but may make a load balancer, returns what decides that. Else None."""
    group, kind = _group_and_kind(body)
    if (group, kind) in _MAKERS or kind in _ONLY_NAME_KINDS:
        return None
    content = {key: value for key, value in body.items() if key not in ("metadata", "status", "apiVersion")}
    if plural_of(body):
        return flux.essence_of(spec) if isinstance(spec := body.get("spec"), dict) else content
    text = json.dumps(content)
    is_custom = "." in group and not group.endswith(".k8s.io")
    return content if _FRONT.search(text) or (is_custom and _ASKS_FOR_A_FRONT.search(text)) else None
