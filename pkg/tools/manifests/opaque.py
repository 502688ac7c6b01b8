"""Objects that make other objects, out of our sight. A plan cannot say what a change to one of them does."""

from collections.abc import Callable, Iterator

from pkg.k8s.meta import Json, Ref, split_key
from pkg.model.problems import Problem
from pkg.tools.manifests.documents import line_of
from pkg.tools.manifests.reading import Finding, Manifests, Other, value_at

_FLUX_SOURCES = "source.toolkit.fluxcd.io"
# By API group and kind: the plural.
PLURALS = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"): "helmreleases",
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): "kustomizations",
    (_FLUX_SOURCES, "GitRepository"): "gitrepositories",
    (_FLUX_SOURCES, "OCIRepository"): "ocirepositories",
    (_FLUX_SOURCES, "HelmRepository"): "helmrepositories",
    (_FLUX_SOURCES, "HelmChart"): "helmcharts",
    (_FLUX_SOURCES, "Bucket"): "buckets",
    ("fluxcd.controlplane.io", "ResourceSet"): "resourcesets",
    ("argoproj.io", "Application"): "applications",
    ("argoproj.io", "ApplicationSet"): "applicationsets",
    ("helm.cattle.io", "HelmChart"): "helmcharts",
}


def plural_of(body: Json) -> str | None:
    """Returns the plural of a kind that makes other objects, and None for any other kind."""
    return PLURALS.get((body["apiVersion"].partition("/")[0], body["kind"]))


def _opaque(manifests: Manifests) -> dict[Ref, Other]:
    return {ref: other for ref, other in manifests.others.items() if plural_of(other.body)}


def _inputs(ref: Ref, manifests: Manifests) -> list[object]:
    """Returns what the object renders from: its spec, and the ConfigMaps and Secrets in the files that it names."""
    if ref not in manifests.others:
        return []
    spec = manifests.others[ref].body.get("spec")
    inputs = [spec]
    for listed in (value_at(spec, "valuesFrom"), value_at(spec, "postBuild", "substituteFrom")):
        for entry in listed if isinstance(listed, list) else ():
            named = Ref(str(value_at(entry, "kind")), f"{split_key(ref.key)[0]}/{value_at(entry, 'name')}")
            source = manifests.others.get(named) or manifests.objects.get(named)
            inputs += [source and source.body.get(field) for field in ("data", "stringData")]
    return inputs


def changed_between(old: Manifests, new: Manifests) -> Iterator[Finding]:
    for ref, other in (_opaque(old) | _opaque(new)).items():
        if _inputs(ref, old) == _inputs(ref, new):
            continue
        if ref not in old.others:
            yield _finding(ref, other, "is new")
        elif ref in new.others:
            yield _finding(ref, other, "changes")
        else:
            yield _finding(ref, other, "goes")


def changed_from_cluster(new: Manifests, would_change: Callable[[Ref, Json], bool]) -> Iterator[Finding]:
    for ref, other in _opaque(new).items():
        if would_change(ref, other.body):
            yield _finding(ref, other, "is not in the cluster as it is here")


def _finding(ref: Ref, other: Other, what_happens: str) -> Finding:
    wrong = f"it {what_happens}, and what it makes cannot be seen from here"
    remedy = "Plan what it renders, and leave this file out"
    return Finding(Problem(ref, "spec", wrong, remedy, blocking=False), other.file, line_of(other.body, ["spec"]))
