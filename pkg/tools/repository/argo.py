"""What an Argo CD Application deploys, one source at a time."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import SUFFIXES, Unreadable
from pkg.tools.manifests.memory_api import merged
from pkg.tools.repository import helm
from pkg.tools.repository.fields import mapping_at, mappings_at, text_at, texts_at, without
from pkg.tools.repository.job import Elsewhere, Gap, Job, Output, Sight
from pkg.tools.repository.kustomize import kustomization_in, render_kustomization
from pkg.tools.repository.locating import inside, plain_url, repository_for
from pkg.tools.repository.variables import filled

IN_CLUSTER = "in-cluster"
_MOST_CHOICES = 200
# The fields that are either followed or cannot change a load balancer. Any other may not change unseen.
_HELM = """valueFiles values valuesObject parameters fileParameters releaseName namespace apiVersions kubeVersion
    ignoreMissingValueFiles skipCrds skipTests skipSchemaValidation passCredentials version"""
_KUSTOMIZE_AS_IS = "namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches", "components"
_KUSTOMIZE = f"""{" ".join(_KUSTOMIZE_AS_IS)} commonLabels labelWithoutSelector labelIncludeTemplates replicas images
    forceCommonLabels forceCommonAnnotations version"""


def sources_of(spec: Json) -> list[Json]:
    return mappings_at(spec, "sources") or [mapping_at(spec, "source")]


def cluster_of(spec: Json) -> str:
    server = plain_url(text_at(spec, "destination", "server"))
    is_own = not server or server.startswith("kubernetes.default")
    return text_at(spec, "destination", "name") or (IN_CLUSTER if is_own else server)


def essence_of(spec: Json) -> Json:
    """Returns the fields that decide what is deployed."""
    return without(spec, "project syncPolicy ignoreDifferences info revisionHistoryLimit")


def render_source(job: Job, application: Json, source: Json, namespace: str) -> list[Output]:
    path, url, revision = (text_at(source, key) for key in ("path", "repoURL", "targetRevision"))
    name = text_at(application, "metadata", "name")
    if source.get("ref") and not path and not source.get("chart"):
        return []
    if not url and not path:
        raise Elsewhere(0, "it names no repository", "Plan what it renders")
    chart = text_at(source, "chart")
    try:
        if chart:
            folder = repository = helm.chart_from_elsewhere(job, chart, revision, plain_url(url), name)
        else:
            repository, folder = _folder(job, source)
            source = _with_overrides(job, source, folder, name)
    except Elsewhere:
        _shared_values(job, application, source)  # they are inputs even if the chart is missing
        raise
    if source.get("plugin") is not None:
        job.depend_on(folder)
        raise Elsewhere(0, "a plugin renders it", "Plan what the plugin prints")
    is_directory = any(mapping_at(source, "directory").values())
    is_chart = chart or os.path.isfile(folder / helm.CHART)
    if kustomization_in(folder) and not is_directory and not (is_chart and source.get("helm")):
        return [Output(folder, render_kustomization(job, folder, _edits(job, mapping_at(source, "kustomize"))))]
    if is_chart and not is_directory:
        job.depend_on(folder)  # even if its values turn out to be missing
        shared = _shared_values(job, application, source)
        release = _release(job, mapping_at(source, "helm"), name, namespace, repository, folder, shared)
        return [Output(folder, helm.render_chart(job, folder, release))]
    if source.get("helm") or source.get("kustomize"):
        raise Elsewhere(0, f"{path} has no chart or kustomization here", f"Correct the path, or pass --repo {url}=PATH")
    return list(_directory(job, folder, mapping_at(source, "directory")))


def _folder(job: Job, source: Json) -> tuple[Path, Path]:
    path = text_at(source, "path")
    repository = repository_for(job, text_at(source, "repoURL"), path, text_at(source, "targetRevision"))
    folder = job.locate(inside(job, repository, repository / path))
    if not os.path.isdir(folder):
        raise Unreadable(0, f"there is no folder {path}", "Correct the path")
    return repository, folder


def _with_overrides(job: Job, source: Json, folder: Path, name: str) -> Json:
    for override in (folder / ".argocd-source.yaml", folder / f".argocd-source-{name.replace('/', '')}.yaml"):
        if os.path.isfile(job.locate(override)):
            source = merged(source, job.settings(override))
    return source


def _matching(job: Job, repository: Path, folder: Path, name: str) -> list[Path]:
    path = inside(job, repository, repository / name.lstrip("/") if name.startswith("/") else folder / name)
    if glob.has_magic(name):
        pattern = str(path).replace("**/", "*")
        paths = [file for file in job.tree.files_under(repository) if fnmatchcase(str(file), pattern)]
        paths = [file for file in paths if "**" in name or len(file.parts) == len(path.parts)]
        return [job.locate(file) for file in paths]
    return [job.locate(path)]


def _shared_values(job: Job, application: Json, source: Json) -> dict[str, list[Path]]:
    """Finds the values files that start with $NAME, which are in the source that has that `ref`."""
    by_ref = {f"${text_at(other, 'ref')}": other for other in sources_of(application["spec"]) if other.get("ref")}
    files = {}
    for name in texts_at(source, "helm", "valueFiles"):
        ref, _, path = name.partition("/")
        if other := by_ref.get(ref):
            # Any part of it that exists shows the repository, since the file itself may be optional.
            first = path.partition("/")[0] if "/" in path or not glob.has_magic(path) else ""
            repository = repository_for(job, text_at(other, "repoURL"), first, text_at(other, "targetRevision"))
            files[name] = _matching(job, repository, repository, path)
    return files


def _release(
    job: Job, options: Json, name: str, namespace: str, repository: Path, folder: Path, shared: dict[str, list[Path]]
) -> helm.Release:
    _pin_the_rest(job, without(options, _HELM))
    release = helm.Release(text_at(options, "releaseName") or name, text_at(options, "namespace") or namespace)
    release.api_versions, release.kubernetes_version = texts_at(options, "apiVersions"), text_at(options, "kubeVersion")
    for file in texts_at(options, "valueFiles"):
        if "://" in file or (folder.is_file() and file not in shared):
            raise Elsewhere(0, f"the values file {file} is not in these files", "Keep it in the repository")
        for path in shared[file] if file in shared else _matching(job, repository, folder, file):
            if os.path.isfile(path) or not options.get("ignoreMissingValueFiles"):
                release.values.append(job.file(path))
    inline = mapping_at(options, "valuesObject")
    release.values.append(helm.as_values(inline) if inline else text_at(options, "values").encode(errors="replace"))
    built_in = {"ARGOCD_APP_NAME": name, "ARGOCD_APP_NAMESPACE": namespace}
    for parameter in mappings_at(options, "parameters"):
        value = filled(text_at(parameter, "value"), built_in)
        if not (value.startswith("{") and value.endswith("}")):  # which is a list
            value = re.sub(r"(?<!\\),", r"\\,", value)
        flag = "--set-string" if parameter.get("forceString") else "--set"
        release.settings.append((flag, text_at(parameter, "name"), value))
    for parameter in mappings_at(options, "fileParameters"):
        for path in _matching(job, repository, folder, text_at(parameter, "path")):
            release.settings.append(("--set-file", text_at(parameter, "name"), job.file(path)))
    return release


def _pin_the_rest(job: Job, options: Json) -> None:
    assumption = f"its options {', '.join(options)} change no load balancer" if options else ""
    job.assume("an option that lbc does not follow", options, assumption, "Plan what it renders")


def _edits(job: Job, options: Json) -> Json:
    _pin_the_rest(job, without(options, _KUSTOMIZE))
    edits = {key: options[key] for key in _KUSTOMIZE_AS_IS if options.get(key)}
    if labels := mapping_at(options, "commonLabels"):
        in_selectors, in_templates = not options.get("labelWithoutSelector"), bool(options.get("labelIncludeTemplates"))
        edits["labels"] = [{"pairs": labels, "includeSelectors": in_selectors, "includeTemplates": in_templates}]
    for entry in mappings_at(options, "replicas"):
        count = text_at(entry, "count")
        edits.setdefault("replicas", []).append(entry | {"count": int(count) if count.isdecimal() else count})
    return edits


def _choices(pattern: str) -> list[str]:
    """Spells out a pattern of Argo CD's, in which {a,b} is either."""
    choices: list[str] = []
    pending = [pattern]
    for _ in range(_MOST_CHOICES):
        if not pending:
            return choices
        choice = pending.pop()
        if group := re.search(r"\{([^{}]*)\}", choice):
            pending += [choice.replace(group[0], option, 1) for option in group[1].split(",", _MOST_CHOICES)]
        else:
            choices.append(choice)
    raise Unreadable(0, f"directory: a pattern has more than {_MOST_CHOICES} choices", "Use fewer")


def _directory(job: Job, folder: Path, options: Json) -> Iterator[Output]:
    include, exclude = _choices(text_at(options, "include") or "*"), _choices(text_at(options, "exclude"))
    for current, subfolders, files in job.tree.walk(folder):
        if not options.get("recurse"):
            subfolders.clear()
        for path in (current / name for name in files):
            name = str(path.relative_to(folder))
            if path.suffix not in (*SUFFIXES, ".jsonnet"):
                continue
            matches = partial(fnmatchcase, name)
            if not any(map(matches, include)) or any(map(matches, exclude)):
                continue
            if path.suffix == ".jsonnet":
                files_named = job.names([job.file(path)])
                state = mapping_at(options, "jsonnet")
                job.gaps.append(
                    Gap(Sight.ELSEWHERE, name, "Jsonnet is not run", "Plan what it prints", state, files_named)
                )
            elif b"+argocd:skip-file-rendering" not in (data := job.read(path)):
                yield Output(path, data, is_rendered=False)
