"""Objects that make other objects. A plan of a real cluster cannot say what a change to one of them takes away."""

from collections.abc import Callable, Iterator

from pkg.k8s.meta import Json, Ref
from pkg.model.problems import Problem
from pkg.tools.manifests.documents import line_of
from pkg.tools.manifests.reading import Finding, Manifests, Other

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


def changed_from_cluster(new: Manifests, would_change: Callable[[Ref, Json], bool]) -> Iterator[Finding]:
    for ref, other in _opaque(new).items():
        if would_change(ref, other.body):
            yield _finding(ref, other)


def _finding(ref: Ref, other: Other) -> Finding:
    wrong = "it is not in the cluster as it is here, and what it has made there cannot be told from the rest"
    remedy = "Compare the files with --from-git, or plan what it renders"
    return Finding(Problem(ref, "spec", wrong, remedy, blocking=False), other.file, line_of(other.body, ["spec"]))
