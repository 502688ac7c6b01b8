"""What Flux's Kustomizations and HelmReleases deploy."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import Unreadable, read_file
from pkg.tools.repository import helm
from pkg.tools.repository.fields import as_text, mapping_at, mappings_at, text_at, texts_at, without
from pkg.tools.repository.job import Elsewhere, Job, Output
from pkg.tools.repository.kustomize import kustomization_in, render_kustomization, with_edits
from pkg.tools.repository.locating import inside, plain_url, repository_for
from pkg.tools.repository.variables import filled_as_flux_does

# The fields that say when and how, not what.
_HARMLESS = """interval retryInterval timeout dependsOn wait healthChecks healthCheckExprs prune force suspend
    serviceAccountName deletionPolicy install upgrade rollback uninstall test driftDetection maxHistory decryption
    persistentClient storageNamespace secretRef certSecretRef provider verify images"""
_PATCHES = "patches", "patchesStrategicMerge", "patchesJson6902"
_HAS_A_KIND = re.compile(rb"""(?m)(^|\r|[{,] *|^\xef\xbb\xbf)["']?kind["']?:|^ +"kind":""")
_NO_SUBSTITUTION = re.compile(r"""kustomize\.toolkit\.fluxcd\.io/substitute: ["']?disabled""")


def essence_of(spec: Json) -> Json:
    """Returns the fields that decide what is deployed."""
    return without(spec, _HARMLESS)


def cluster_of(spec: Json) -> str:
    return text_at(spec, "kubeConfig", "secretRef", "name") or text_at(spec, "kubeConfig", "configMapRef", "name")


def needs_of(spec: Json, namespace: str) -> list[tuple[str, str, str]]:
    """Lists the kind, namespace and name of each object that this one is rendered from."""
    sources = (
        mapping_at(spec, "sourceRef"),
        mapping_at(spec, "chartRef"),
        mapping_at(spec, "chart", "spec", "sourceRef"),
    )
    data = [*mappings_at(spec, "valuesFrom"), *mappings_at(spec, "postBuild", "substituteFrom")]
    return [_target(reference, namespace) for reference in (*sources, *data) if reference]


def _target(reference: Json, namespace: str) -> tuple[str, str, str]:
    return text_at(reference, "kind"), text_at(reference, "namespace") or namespace, text_at(reference, "name")


def _folder(job: Job, reference: Json, namespace: str, path: str) -> tuple[Path, Path]:
    """Returns the root of a source, and the folder at a path in it. A source that no file has is this repository."""
    kind, _, name = target = _target(reference, namespace)
    source = essence_of(mapping_at(job.find(*target), "spec"))
    path = path.lstrip("/")
    rest = without(source, "url ref")
    revision = mapping_at(source, "ref") | rest if source else {} if name == "flux-system" else {"source": name}
    root = repository_for(job, text_at(source, "url"), path, revision, is_git=kind == "GitRepository" or not source)
    folder = job.locate(inside(job, root, root / path))
    if not os.path.exists(folder):
        raise Unreadable(0, f"there is no folder {path}", "Correct the path")
    return root, folder


def _data(job: Job, references: list[Json], namespace: str) -> Iterator[tuple[Json, dict[str, str]]]:
    """Yields each reference to a ConfigMap or Secret that can be read, with its data."""
    unknown = {}
    for reference in references:
        kind, _, name = target = _target(reference, namespace)
        holder = job.find(*target)
        if holder is None or "sops" in holder:
            makers = [job.find(maker, namespace, name) for maker in ("SealedSecret", "ExternalSecret")]
            unknown[f"{kind} {name}"] = [reference, holder, makers]
            continue
        data = {key: as_text(value) for key, value in mapping_at(holder, "data").items()}
        if kind == "Secret":
            data = {key: _decoded(value, name) for key, value in data.items()}
        yield reference, data | {key: as_text(value) for key, value in mapping_at(holder, "stringData").items()}
    assumption = f"{' and '.join(unknown)}, which cannot be read here, would change no load balancer" if unknown else ""
    job.assume("a ConfigMap or Secret that cannot be read here", unknown, assumption, "Add a readable copy with -f")


def _decoded(value: str, secret: str) -> str:
    try:
        return base64.b64decode(value).decode(errors="replace")
    except ValueError:
        raise Unreadable(0, f"the data of the Secret {secret} is not base64", "Correct it") from None


def _common_metadata(spec: Json) -> Json:
    labels = mapping_at(spec, "commonMetadata", "labels")
    annotations = mapping_at(spec, "commonMetadata", "annotations")
    return without({"labels": labels and [{"pairs": labels}], "commonAnnotations": annotations}, "")


def _patches(settings: Json) -> Json:
    """Returns the patches as a kustomization has them. Flux's older fields hold objects in place of text."""
    patches = [*mappings_at(settings, "patches")]
    patches += [{"patch": helm.as_values(patch).decode()} for patch in mappings_at(settings, "patchesStrategicMerge")]
    for patch in mappings_at(settings, "patchesJson6902"):
        patches.append(patch | {"patch": helm.as_values(patch.get("patch") or {}).decode()})
    return {"patches": patches} if patches else {}


def _pin_the_rest(job: Job, spec: Json, followed: str) -> None:
    rest = without(essence_of(spec), f"{followed} commonMetadata kubeConfig targetNamespace")
    assumption = f"its fields {', '.join(rest)} change no load balancer" if rest else ""
    job.assume("a field that lbc does not follow", rest, assumption, "Plan what it renders")


def render_flux_kustomization(job: Job, spec: Json, namespace: str) -> list[Output]:
    _pin_the_rest(job, spec, f"path sourceRef postBuild components namePrefix nameSuffix {' '.join(_PATCHES)}")
    _, folder = _folder(job, mapping_at(spec, "sourceRef"), namespace, text_at(spec, "path"))
    edits = {key: spec.get(key) for key in ("components", "namePrefix", "nameSuffix")}
    edits |= {"namespace": text_at(spec, "targetNamespace")} | _patches(spec) | _common_metadata(spec)
    resources = [] if kustomization_in(folder) else list(_resources(job, folder))
    manifests = render_kustomization(job, folder, without(edits, ""), resources)
    if "postBuild" in spec:
        variables = dict(job.options.variables)
        for _, data in _data(job, mappings_at(spec, "postBuild", "substituteFrom"), namespace):
            variables |= data
        variables |= {name: as_text(value) for name, value in mapping_at(spec, "postBuild", "substitute").items()}
        text = manifests.decode(errors="replace")
        manifests = filled_as_flux_does(text, variables, unless=_NO_SUBSTITUTION).encode(errors="replace")
    return [Output(folder, manifests)]


def _resources(job: Job, folder: Path) -> Iterator[Path]:
    """Yields what Flux puts into the kustomization that it makes for a folder with none."""
    for current, subfolders, files in job.tree.walk(folder):
        if kustomization_in(current):
            subfolders.clear()
            yield current
            continue
        for path in (current / name for name in files if name.endswith((".yaml", ".yml"))):
            # Flux's default .sourceignore drops the settings of other tools, and none of those has a kind.
            if job.tree.has(path) and os.path.isfile(path) and _HAS_A_KIND.search(read_file(str(path))):
                yield path


def render_helm_release(job: Job, name: str, spec: Json, namespace: str) -> list[Output]:
    _pin_the_rest(job, spec, "chart chartRef releaseName values valuesFrom postRenderers")
    target = text_at(spec, "targetNamespace")
    release = helm.Release(
        text_at(spec, "releaseName") or (f"{target}-{name}" if target else name)[:53].rstrip("-"), ""
    )
    release.namespace = target or namespace
    chart, own_values = _chart(job, name, spec, namespace)
    release.values, release.without_own_values = [*own_values], bool(own_values)
    for reference, data in _data(job, mappings_at(spec, "valuesFrom"), namespace):
        key = text_at(reference, "valuesKey") or "values.yaml"
        if key not in data and not reference.get("optional"):
            raise Unreadable(0, f"valuesFrom: {text_at(reference, 'name')} has no key {key}", "Correct valuesKey")
        if key in data and (path := text_at(reference, "targetPath")):
            is_quoted = re.fullmatch(r"""(["']).*\1""", data[key], re.S)
            release.settings.append(
                ("--set-string", path, data[key][1:-1]) if is_quoted else ("--set", path, data[key])
            )
        elif key in data:
            release.values.append(data[key].encode(errors="replace"))
    release.values.append(helm.as_values(mapping_at(spec, "values")))
    manifests = helm.render_chart(job, chart, release)
    for renderer in mappings_at(spec, "postRenderers"):
        manifests = with_edits(job, manifests, _patches(mapping_at(renderer, "kustomize")))
    return [Output(chart, with_edits(job, manifests, _common_metadata(spec)))]


def _chart(job: Job, name: str, spec: Json, namespace: str) -> tuple[Path, list[Path]]:
    """Returns the chart, and the files that take the place of its own values."""
    settings = mapping_at(spec, "chart", "spec")
    if reference := mapping_at(spec, "chartRef"):
        kind, namespace, source_name = target = _target(reference, namespace)
        settings = mapping_at(job.find(*target), "spec")
        if kind != "HelmChart":
            url, version = plain_url(text_at(settings, "url")), " ".join(map(str, mapping_at(settings, "ref").values()))
            return helm.chart_from_elsewhere(job, url.rpartition("/")[2] or source_name, version, url, name), []
    chart, source = text_at(settings, "chart"), mapping_at(settings, "sourceRef")
    if not chart:
        raise Elsewhere(0, "it names no chart that is in these files", "Add the file that does to -f")
    if text_at(source, "kind") in ("GitRepository", "Bucket") and name not in job.options.charts:
        root, folder = _folder(job, source, namespace, chart)
    else:
        url = text_at(job.find(*_target(source, namespace)), "spec", "url") or text_at(source, "name")
        root = folder = helm.chart_from_elsewhere(job, chart, text_at(settings, "version"), plain_url(url), name)
    job.depend_on(folder)  # even if its values turn out to be missing
    names = texts_at(settings, "valuesFiles") or [file for file in [text_at(settings, "valuesFile")] if file]
    paths = [job.locate(inside(job, root, root / file.lstrip("/"))) for file in names]
    return folder, [
        job.file(path) for path in paths if os.path.isfile(path) or not settings.get("ignoreMissingValuesFiles")
    ]
