"""Rendering a kustomization with `kubectl kustomize`.

kustomize fetches whatever looks like a URL, and has no flag against that. So it works on copies: the files that the
kustomizations name, and the kustomizations as we have understood them, less what is remote.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import Unreadable, read_documents
from pkg.tools.repository import helm
from pkg.tools.repository.fields import mapping_at, mappings_at, text_at, texts_at, without
from pkg.tools.repository.job import Elsewhere, Gap, Job, Sight

KUSTOMIZATIONS = "kustomization.yaml", "kustomization.yml", "Kustomization"
_MOST_INCLUSIONS = 2000
_DEEPEST = 50
_REMOTE = re.compile(r"://|^git::|^gh:|^github\.com[:/]|^[\w.-]+@[^/]|\.git(/|$|\?)|\?(ref|version)=", re.I)
# kustomize takes a field's name in any case, so these are in lower case.
_PARTS = "resources", "bases", "components"
_PLUGINS = "generators", "transformers", "validators"
_FILE_LISTS = "crds", "configurations", "patchesstrategicmerge", "paths", "envs"
_FILES = "path", "env", "targetfilepath"
_NESTED = "patches", "patchesjson6902", "replacements", "configmapgenerator", "secretgenerator", "openapi"


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in KUSTOMIZATIONS if os.path.isfile(folder / name)), None)


def render_kustomization(job: Job, folder: Path, edits: Json | None = None, resources: Iterable[Path] = ()) -> bytes:
    """Renders the folder with these edits to its kustomization. If it has none, one is made of `resources`."""
    copy = _Copy(job)
    folder = job.locate(folder)
    own = None if kustomization_in(folder) else {"resources": [os.path.relpath(path, folder) for path in resources]}
    return copy.render(copy.add_folder(folder, own, edits or {}))


def with_edits(job: Job, manifests: bytes, edits: Json) -> bytes:
    """Applies a kustomization's patches and the like to what has been rendered."""
    if not edits or not manifests.strip():
        return manifests
    copy = _Copy(job)
    place = copy.add_folder(job.tree.root, {}, edits, [manifests])
    return copy.render(place)


def _folded(mapping: Json) -> Json:
    return {key.casefold(): value for key, value in mapping.items()}


def _edited(kustomization: Json, edits: Json) -> Json:
    edited = dict(kustomization)
    for key, value in _folded(edits).items():
        own = edited.get(key)
        if isinstance(own, list) and isinstance(value, list):
            value = own + value
        elif isinstance(own, dict) and isinstance(value, dict):
            value = own | value
        edited[key] = value
    return edited


class _Copy:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._files: helm.Files = {}
        self._inclusions = 0
        # For each kustomization on the way to the one at hand: its folder, its settings and the files of its patches.
        self._above: list[tuple[Path, Json, set[Path]]] = []

    def render(self, place: str) -> bytes:
        command = ["kubectl", "kustomize", f"./{place}", "--load-restrictor=LoadRestrictionsNone"]
        return self._job.render(command, self._files)

    def _place(self, real: Path) -> str:
        """Returns where the copy of a file or folder goes."""
        name = self._job.tree.name(real)
        return f"beyond{name}" if os.path.isabs(name) else os.path.normpath(f"tree/{name}")

    def _reference(self, place: str) -> str:
        return "./" + os.path.relpath(place, self._place(self._above[-1][0]))

    def add_folder(self, folder: Path, own: Json | None, edits: Json, rendered: Iterable[bytes] = ()) -> str:
        self._check_inclusion(folder)
        if own is None:
            file = kustomization_in(folder)
            if file is None:
                raise Unreadable(0, f"{self._job.tree.label(folder)} has no kustomization.yaml", "Add one")
            own = self._job.settings(file)
            self._job.folders.add(folder)
        settings = _edited(_folded(own), edits)
        self._above.append((folder, settings, set()))
        copied = self._with_files(without(settings, "helmcharts helmglobals"))
        for field in _PLUGINS:
            copied[field] = [self._plugin(name) for name in texts_at(settings, field)]
        for field in reversed(_PARTS):  # components first, since they patch the resources
            copied[field] = [part for name in texts_at(settings, field) if (part := self._part(name, field))]
        charts = [self._chart(chart, settings) for chart in mappings_at(settings, "helmcharts")]
        copied["resources"] += [self._written(manifests) for manifests in (*rendered, *charts) if manifests]
        copied["resources"] = copied["resources"] or [self._written(b"")]  # or kustomize calls it empty
        self._above.pop()
        place = self._place(folder)
        self._files[f"{place}/{KUSTOMIZATIONS[0]}"] = helm.as_values(without(copied, ""))
        return place

    def _check_inclusion(self, folder: Path) -> None:
        label = self._job.tree.label(folder)
        self._inclusions += 1
        if any(folder == above for above, _, _ in self._above):
            raise Unreadable(0, f"the kustomization in {label} includes itself", "Break the circle")
        if self._inclusions > _MOST_INCLUSIONS or len(self._above) > _DEEPEST:
            wrong = f"it includes more than {_MOST_INCLUSIONS:,} kustomizations, or more than {_DEEPEST} deep"
            raise Unreadable(0, wrong, "Include fewer")

    def _written(self, content: bytes) -> str:
        place = f"made/{len(self._files)}.yaml"
        self._files[place] = content
        return self._reference(place)

    def _path(self, name: str) -> Path:
        if _REMOTE.search(name):
            raise Elsewhere(0, f"{name[:200]} is not in these files", "Keep a copy of it in the repository")
        if os.path.isabs(name):
            raise Unreadable(0, f"{name} leads out of the repository", "Give a relative path")
        return self._above[-1][0] / name

    def _file(self, name: str, *, is_resource: bool = False) -> str:
        real = self._job.file(self._path(name))
        if not is_resource:
            self._above[-1][2].add(real)
        elif b"\r---" in self._job.read(real):
            wrong = f"{self._job.tree.label(real)} has old Mac line ends, so kustomize reads only its first object"
            raise Unreadable(0, wrong, "Save it with Unix line ends")
        if real.name in KUSTOMIZATIONS:  # its copy would take the place of the one that we write
            return self._written(self._job.read(real))
        self._files[self._place(real)] = real
        return self._reference(self._place(real))

    def _part(self, name: str, field: str) -> str | None:
        try:
            path = self._job.locate(self._path(name))
        except Elsewhere as error:
            self._leave_out(error, name)
            return None
        if not os.path.isdir(path):
            return self._file(name, is_resource=True)
        before = set(self._job.inputs) if field == "components" else None
        place = self.add_folder(path, None, {})
        if before is not None:
            self._above[-1][2].update(self._job.inputs - before)
        return self._reference(place)

    def _leave_out(self, error: Elsewhere, what: Any, files: Iterable[Path] = ()) -> None:
        """Records a remote part. Whatever could patch it belongs to its state. Other resources and images do not."""
        patching = [without(settings, "resources bases images helmcharts apiversion") for _, settings, _ in self._above]
        patches = {*files, *(path for _, _, paths in self._above for path in paths)}
        state = [what, [settings for settings in patching if without(settings, "kind")]]
        self._job.gaps.append(
            Gap(Sight.ELSEWHERE, "remote", error.wrong, error.remedy, state, self._job.names(patches))
        )

    def _with_files(self, settings: Json) -> Json:
        """Copies the files that a kustomization or a plugin's settings name, and returns it with their new names."""
        copied = _folded(settings)
        for key, value in copied.items():
            if key in _FILES and value:
                copied[key] = self._file(text_at(copied, key))
            elif key in _FILE_LISTS:
                copied[key] = [self._file_or_text(name) for name in texts_at(copied, key)]
            elif key == "files":
                sources = (name.rpartition("=") for name in texts_at(copied, key))
                copied[key] = [f"{known_as or Path(name).name}={self._file(name)}" for known_as, _, name in sources]
            elif key in _NESTED and isinstance(value, dict):
                copied[key] = self._with_files(value)
            elif key in _NESTED and isinstance(value, list):
                copied[key] = [
                    self._with_files(entry) if isinstance(entry, dict) else self._file_or_text(str(entry))
                    for entry in value
                ]
        return copied

    def _file_or_text(self, name: str) -> str:
        return self._written(name.encode(errors="replace")) if _is_inline(name) else self._file(name)

    def _plugin(self, name: str) -> str:
        """Copies the settings of a generator or transformer, which can name files too."""
        if not _is_inline(name) and os.path.isdir(self._job.locate(self._path(name))):
            self._job.depend_on(self._path(name))
            raise Elsewhere(0, f"the plugins in the folder {name} are not run", "Name their files")
        if not _is_inline(name):
            self._file(name)
        data = name.encode(errors="replace") if _is_inline(name) else self._job.read(self._path(name))
        copies = []
        for plugin in filter(None, read_documents(data)):
            if text_at(plugin, "apiVersion") != "builtin" or "Helm" in text_at(plugin, "kind"):
                error = Elsewhere(0, f"the plugin {text_at(plugin, 'kind')} is not run", "Plan what it renders")
                self._leave_out(error, plugin)
                continue
            copied = self._with_files(without(plugin, "apiVersion"))
            copies.append(json.dumps(copied | {"apiVersion": "builtin"}, ensure_ascii=False))
        return self._written("".join(f"---\n{copy}\n" for copy in copies).encode(errors="replace"))

    def _chart(self, chart: Json, settings: Json) -> bytes | None:
        """Renders an entry of helmCharts. kustomize itself would pull the chart."""
        job, name, version = self._job, text_at(chart, "name"), text_at(chart, "version")
        named = [text_at(chart, "valuesFile"), *texts_at(chart, "additionalValuesFiles")]
        files = [job.file(self._path(file)) for file in named if file]
        home = self._path(text_at(settings, "helmglobals", "chartHome") or "charts")
        kept = (home / f"{name}-{version}" / name, home / name)
        try:
            path = next((path for path in kept if os.path.isfile(path / helm.CHART)), None)
            path = path or helm.chart_from_elsewhere(job, name, version, text_at(chart, "repo"))
        except Elsewhere as error:
            self._leave_out(error, chart, files)
            return None
        values: list[Path | bytes] = [*files]
        inline_wins = text_at(chart, "valuesMerge") != "merge"
        values.insert(int(inline_wins and bool(named[0])), helm.as_values(mapping_at(chart, "valuesInline")))
        namespace = text_at(chart, "namespace") or text_at(settings, "namespace") or job.options.namespace
        release = helm.Release(text_at(chart, "releaseName") or "release-name", namespace, values)
        release.api_versions = texts_at(chart, "apiVersions")
        return helm.render_chart(job, path, release)


def _is_inline(name: str) -> bool:
    return "\n" in name or name.lstrip().startswith("{")
