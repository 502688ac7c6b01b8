"""The Applications that an ApplicationSet makes, for the generators that need only the repository."""

import json
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import MOST_BYTES, Unreadable, read_documents
from pkg.tools.manifests.memory_api import merged
from pkg.tools.manifests.reading import value_at
from pkg.tools.repository import argo, helm
from pkg.tools.repository.fields import as_text, mapping_at, mappings_at, text_at, texts_at, without
from pkg.tools.repository.job import Elsewhere, Job
from pkg.tools.repository.locating import repository_for

MOST_APPLICATIONS = 1000
_TAG = re.compile(r"\{\{([^{}]*)\}\}")
_PLAIN_FIELD = re.compile(r"\{\{\s*((?:\.\w+)+)\s*\}\}")
_REMEDY = "Plan what `argocd appset generate` prints"


def essence_of(spec: Json) -> Json:
    template = argo.essence_of(mapping_at(spec, "template", "spec"))
    name = value_at(spec, "template", "metadata", "name")
    return without(spec, "syncPolicy strategy preservedFields ignoreApplicationDifferences") | {
        "template": [name, template]
    }


def applications_of(job: Job, spec: Json) -> list[Json]:
    try:
        applications: list[Json] = []
        for generator in mappings_at(spec, "generators"):
            own = next((mapping_at(settings, "template") for settings in generator.values()), {})
            template = merged(mapping_at(spec, "template"), _given(own))
            applications += _applications(job, spec, template, _parameters(job, spec, generator))
            _check_count(len(applications))
    except Unreadable:
        _depend_on_sources(job, spec)
        raise
    return [{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"} | application for application in applications]


def _given(template: Json) -> Json:
    """A generator's template must have some fields, and leaves them empty to keep those of the ApplicationSet's."""
    return without({key: _given(value) if isinstance(value, dict) else value for key, value in template.items()}, "")


def _depend_on_sources(job: Job, spec: Json) -> None:
    """Records the files that the Applications might read: those under the fixed start of each path."""
    for source in argo.sources_of(mapping_at(spec, "template", "spec")):
        path = text_at(source, "path")
        files = texts_at(source, "helm", "valueFiles")
        for name in filter(None, [path, *(re.sub(r"^\$\w+/", "", file) for file in files if file.startswith("$"))]):
            start, has_tag, _ = name.partition("{{")
            place = job.tree.root / (start.rpartition("/")[0] if has_tag else start)
            if job.tree.has(place) and place.is_relative_to(job.tree.root) and ".." not in place.parts:
                job.locate(place)
                job.depend_on(place)


def _check_count(count: int) -> None:
    if count > MOST_APPLICATIONS:
        raise Unreadable(0, f"it makes more than {MOST_APPLICATIONS:,} Applications", "Split it")


def _parameters(job: Job, spec: Json, generator: Json) -> list[Json]:
    kinds = list(without(generator, "") or generator)
    if kinds == ["list"] and not value_at(generator, "list", "elementsYaml"):
        sets = mappings_at(generator, "list", "elements")
    elif kinds == ["git"]:
        sets = list(_from_git(job, spec, mapping_at(generator, "git")))
    elif kinds == ["matrix"] and len(pair := mappings_at(generator, "matrix", "generators")) == 2:
        sets = []
        for first in _parameters(job, spec, pair[0]):
            second = _filled(job, spec, pair[1], [first])[0] if "git" in pair[1] else pair[1]
            sets += [merged(other, first) for other in _parameters(job, spec, second)]
            _check_count(len(sets))
    else:
        raise Elsewhere(0, f"its generator ({', '.join(kinds)}) needs more than these files", _REMEDY)
    _check_count(len(sets))
    return sets


def _matches(path: PurePosixPath, pattern: str) -> bool:
    parts = PurePosixPath(pattern).parts
    return len(parts) == len(path.parts) and all(map(fnmatchcase, path.parts, parts))


def _file_matches(path: PurePosixPath, pattern: str) -> bool:
    """Matches as git does, whose * goes on past a slash."""
    return fnmatchcase(str(path), pattern.replace("**/", "*"))


def _from_git(job: Job, spec: Json, generator: Json) -> Iterator[Json]:
    is_for_files = not generator.get("directories")
    entries = mappings_at(generator, "files" if is_for_files else "directories")
    patterns = [(text_at(entry, "path"), bool(entry.get("exclude"))) for entry in entries]
    starts = [PurePosixPath(pattern).parts[:1] for pattern, is_excluded in patterns if not is_excluded]
    start = next((parts[0] for parts in starts if parts and not re.search(r"[*?\[]", parts[0])), "")
    root = repository_for(job, text_at(generator, "repoURL"), start, text_at(generator, "revision"))
    matches = _file_matches if is_for_files else _matches
    for current, subfolders, files in job.tree.walk(root):
        subfolders[:] = [name for name in subfolders if is_for_files or not name.startswith(".")]
        for name in files if is_for_files else subfolders:
            path = PurePosixPath((current / name).relative_to(root))
            if {is_excluded for pattern, is_excluded in patterns if matches(path, pattern)} != {False}:
                continue
            about = _about(path, is_for_files, text_at(generator, "pathParamPrefix"), bool(spec.get("goTemplate")))
            for content in _contents(job, current / name) if is_for_files else [{}]:
                parameters = content | about
                yield parameters | {"values": _filled(job, spec, mapping_at(generator, "values"), [parameters])[0]}


def _contents(job: Job, file: Path) -> list[Json]:
    document = next(iter(read_documents(job.read(file), lenient=True)), None) or {}
    return mappings_at({file.name: document}, file.name) if isinstance(document, list) else [document]


def _about(path: PurePosixPath, is_file: bool, prefix: str, is_go: bool) -> Json:
    folder = path.parent if is_file else path
    names = {"basename": folder.name} | ({"filename": path.name} if is_file else {})
    names |= {f"{key}Normalized": re.sub("[^-a-z0-9.]", "-", name.lower()).strip("-.") for key, name in names.items()}
    about: Json = {"path": names | {"path": str(folder), "segments": list(folder.parts)}}
    if not is_go:
        about = {"path": str(folder)} | {f"path.{key}": name for key, name in names.items()}
        about |= {f"path[{number}]": part for number, part in enumerate(folder.parts)}
    return {prefix: about} if prefix else about


def _applications(job: Job, spec: Json, template: Json, sets: list[Json]) -> Iterator[Json]:
    for made in _filled(job, spec, {"template": template, "patch": text_at(spec, "templatePatch")}, sets):
        patch = next(iter(read_documents(made["patch"].encode(errors="replace"), lenient=True)), None)
        yield merged(made["template"], patch if isinstance(patch, dict) else {})


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(element, change) for element in value]
    return change(value) if isinstance(value, str) and "{{" in value else value


def _flat(parameters: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(parameters, dict | list):
        for key, value in parameters.items() if isinstance(parameters, dict) else enumerate(parameters):
            yield from _flat(value, f"{prefix}.{key}")
    else:
        yield prefix, as_text(parameters)


def _filled(job: Job, spec: Json, template: Json, sets: list[Json]) -> list[Json]:
    """Returns the template once for each set of parameters."""
    texts: dict[str, str] = {}
    _mapped(template, lambda text: texts.setdefault(text, text))
    if len(sets) * len(json.dumps(template)) + len(json.dumps(sets)) * "".join(texts).count("{{") > 8 * MOST_BYTES:
        raise Unreadable(0, "its Applications are too large", "Split it")
    known = [dict(_flat(parameters)) for parameters in sets]
    if not spec.get("goTemplate"):
        results = [{text: _replaced(_TAG, text, values, ".") for text in texts} for values in known]
    else:
        results = [{text: _replaced(_PLAIN_FIELD, text, values, "") for text in texts} for values in known]
        if any("{{" in text for result in results for text in result.values()):
            results = _by_helm(job, list(texts), sets)
    return [_mapped(template, result.__getitem__) for result in results]


def _replaced(tag: re.Pattern[str], text: str, values: dict[str, str], prefix: str) -> str:
    return tag.sub(lambda match: values.get(prefix + match[1].strip(), match[0]), text)


def _by_helm(job: Job, texts: list[str], sets: list[Json]) -> list[dict[str, str]]:
    """Runs Go templates through helm, which has nearly the same functions as Argo CD."""
    definitions = "".join(f'{{{{ define "{number}" }}}}{text}{{{{ end }}}}' for number, text in enumerate(texts))
    calls = " ".join(f'(include "{number}" .)' for number in range(len(texts)))
    body = f"made:\n{{{{ range .Values.sets }}}}- {{{{ list {calls} | toJson }}}}\n{{{{ end }}}}"
    files: helm.Files = {
        f"chart/{helm.CHART}": b"{apiVersion: v2, name: applications, version: 1.0.0}",
        "chart/values.yaml": helm.as_values({"sets": sets}),
        "chart/templates/_texts.tpl": definitions.encode(errors="replace"),
        "chart/templates/made.yaml": body.encode(),
    }
    try:
        output = job.render(["helm", "template", "applications", "./chart"], files)
    except Unreadable as error:
        raise Elsewhere(0, f"its template cannot be run here ({error.wrong})", _REMEDY) from None
    made = value_at(next(read_documents(output), None), "made")
    if not isinstance(made, list) or [isinstance(row, list) and len(row) for row in made] != [len(texts)] * len(sets):
        raise Unreadable(0, "its template has an action that does not end", "Correct it")
    return [dict(zip(texts, map(as_text, results), strict=True)) for results in made]
