"""Where reading starts: the files, kustomizations and charts under -f, and the environment that each path suggests."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pkg.tools.manifests.documents import SUFFIXES, Unreadable
from pkg.tools.repository.fields import text_at
from pkg.tools.repository.helm import CHART, Release, render_chart
from pkg.tools.repository.job import Job, Options, Output
from pkg.tools.repository.kustomize import KUSTOMIZATIONS, kustomization_in, render_kustomization
from pkg.tools.repository.tree import STDIN, Tree, checkout_of

_ENVIRONMENT = re.compile(
    r"(prod|production|prd|preprod|nonprod|stage|staging|stg|dev|development|test|testing|qa|uat|integration|sandbox"
    r"|ephemeral|preview|demo|local)\d*"
)
_HOLDS_ENVIRONMENTS = "overlays", "envs", "env", "environments", "clusters"
_SHARED = "base", "bases", "common", "shared", "components"
_VALUES = re.compile(r"values[-._/](.+)\.ya?ml")


@dataclass(frozen=True)
class Start:
    path: Path
    name: str
    tool: str  # helm, kustomize, or empty for a file
    is_named: bool  # by -f itself, and not merely found
    environment: str = ""  # as its path suggests. Empty for what all share
    variant: Path | None = None  # of a chart: the values of this environment

    @property
    def key(self) -> str:
        return f"{self.name} with {self.variant.name}" if self.variant else self.name


def environment_word_in(name: str) -> str:
    return next((word for word in re.split(r"[^a-z0-9]+", name.lower()) if _ENVIRONMENT.fullmatch(word)), "")


def _environment_of(folder: Path) -> str:
    for parent, name in zip(("", *folder.parts), folder.parts, strict=False):
        if _ENVIRONMENT.fullmatch(name) or (parent in _HOLDS_ENVIRONMENTS and name not in _SHARED):
            return name
    return ""


def starts_in(tree: Tree, options: Options) -> list[Start]:
    starts = []
    for top in tree.tops:
        top = top.parent if top.name in (*KUSTOMIZATIONS, CHART) else top
        for path, tool in _found(tree, top):
            folder = Path(tree.name(path if tool else path.parent))
            start = Start(path, tree.name(path), tool, path == top, _environment_of(folder))
            starts.append(start)
            if tool == "helm" and options.with_variants and not options.values:
                starts += [replace(start, environment=name, variant=file) for name, file in variants_of(path).items()]
    return list(dict.fromkeys(starts))


def variants_of(chart: Path) -> dict[str, Path]:
    """Returns a chart's values files by environment. If any is named otherwise, they may be layers, and none counts."""
    files = [*chart.glob("values*"), *chart.glob("values/*")]
    by_name = {match[1]: file for file in sorted(files) if (match := _VALUES.fullmatch(str(file.relative_to(chart))))}
    return by_name if all(map(environment_word_in, by_name)) else {}


def _found(tree: Tree, top: Path) -> Iterator[tuple[Path, str]]:
    """Yields each path with its tool. Hidden files are skipped, and so are those that a kustomization leaves out."""
    if top == STDIN or not os.path.isdir(top) or not tree.has(top):
        if top == STDIN or os.path.lexists(top):
            yield top, ""
        return
    kustomizations: set[Path] = set()
    for folder, subfolders, files in tree.walk(top):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        enclosing = next((parent for parent in folder.parents if parent in kustomizations), None)
        if kustomization_in(folder):
            kustomizations.add(folder)
            if not enclosing or _environment_of(folder.relative_to(enclosing)):
                yield folder, "kustomize"
        elif CHART in files:
            subfolders.clear()
            if not enclosing:
                yield folder, "helm"
        elif not enclosing:
            for path in (folder / name for name in files if not name.startswith(".")):
                is_way_out = os.path.isdir(path) and not tree.has(path)
                if is_way_out or (path.suffix.lower() in SUFFIXES and os.path.isfile(path)):
                    yield path, ""


def render_start(job: Job, start: Start) -> list[Output]:
    path, options = start.path, job.options
    if not start.tool:
        if (
            start.is_named
            and not os.path.isdir(path)
            and (path == STDIN or not checkout_of(path) or job.tree.has(path))
        ):
            job.inputs |= job.tree.behind(path)
            return [Output(path, job.tree.read_once(path), is_rendered=False)]
        return [Output(path, job.read(path), is_rendered=False)]
    if start.tool == "kustomize":
        is_part = text_at(job.settings(kustomization_in(path) or path), "kind") == "Component"
        return _left_unread(job) if is_part and not start.is_named else [Output(path, render_kustomization(job, path))]
    job.depend_on(path)  # even if it turns out to be broken
    chart = job.settings(path / CHART)
    if text_at(chart, "type") == "library" and not start.is_named:
        return _left_unread(job)
    values = [job.file(file) for file in ([start.variant] if start.variant else options.values)]
    release = Release(options.release or text_at(chart, "name").lower() or "release", options.namespace, [*values])
    try:
        manifests = render_chart(job, path, release, has_values=bool(values))
    except Unreadable:
        if values or not (options.with_variants and variants_of(path)):
            raise
        return _left_unread(job)  # it needs the values of an environment
    is_by_defaults = not values and not variants_of(path)
    if is_by_defaults:
        job.assume("its values", None, "the default values are those that it is deployed with", "Pass --values")
    return [Output(path, manifests, is_by_defaults=is_by_defaults)]


def _left_unread(job: Job) -> list[Output]:
    job.inputs.clear()
    job.gaps.clear()
    return []
