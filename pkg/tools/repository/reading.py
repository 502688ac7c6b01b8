"""The one way in: from the names on a command line to each environment's manifests, before and after."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.tools.manifests.documents import Unreadable
from pkg.tools.manifests.reading import Finding, Manifests, is_manifest, manifests_from, value_at
from pkg.tools.repository import git
from pkg.tools.repository.changes import Changes
from pkg.tools.repository.entries import Entry, Parser
from pkg.tools.repository.environments import PartKey, environments_in, part_of
from pkg.tools.repository.following import FAILURE, Side, read_side
from pkg.tools.repository.job import Gap, Options, Sight
from pkg.tools.repository.locating import plain_url
from pkg.tools.repository.programs import Workshop
from pkg.tools.repository.starts import variants_of
from pkg.tools.repository.tree import Refused, Tree, lone_tree, paired_trees, place_of
from pkg.tools.repository.unseen import (
    Remarks,
    backends_of_gaps,
    compare_gaps,
    compare_objects,
    dormant_edits,
    gaps_among,
    gaps_of_endpoints,
    unread_files,
)
from pkg.tools.repository.variables import read_variables

_BEHIND = "Namespace", "Secret", "Pod", "Deployment", "StatefulSet", "DaemonSet", "Rollout", "Service"


class Misuse(Exception):
    """The options do not fit the files."""


@dataclass(frozen=True)
class Request:
    """What the command line says."""

    files: Sequence[str]
    old_files: Sequence[str] = ()
    git_ref: str | None = None
    namespace: str = "default"
    values: Sequence[str] = ()
    old_values: Sequence[str] = ()
    release: str = ""
    charts: Mapping[str, str] = field(default_factory=dict)
    repositories: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    variable_files: Sequence[str] = ()
    ignored: Sequence[str] = ()
    environments: Sequence[str] = ()
    wants_one: bool = False  # environments are then told apart only if they cannot be one cluster


@dataclass
class Environment:
    name: str
    old_entries: list[Entry] | None
    new_entries: list[Entry]
    remarks: Remarks
    partly_seen: frozenset[str] = frozenset()  # as in Manifests

    @cached_property
    def old(self) -> Manifests | None:
        return None if self.old_entries is None else manifests_from(entry.document for entry in self.old_entries)

    @cached_property
    def new(self) -> Manifests:
        return replace(manifests_from(entry.document for entry in self.new_entries), partly_seen=self.partly_seen)

    @property
    def is_unchanged(self) -> bool:
        def watched(entries: list[Entry]) -> dict[object, object]:
            kept = (entry for entry in entries if entry.is_watched or not is_manifest(entry.body))
            return {entry.ref: entry.body for entry in kept}

        return self.old_entries is not None and watched(self.old_entries) == watched(self.new_entries)

    @property
    def may_have_balancers(self) -> bool:
        return any(
            entry.ref.kind not in _BEHIND or value_at(entry.body, "spec", "type") in ("LoadBalancer", "NodePort")
            for entry in (*(self.old_entries or ()), *self.new_entries)
            if entry.is_watched
        )


@dataclass
class Repository:
    environments: list[Environment]
    remarks: Remarks  # those of no one environment

    def only_manifests(self) -> Manifests:
        """Returns those of the only environment, with all that there is to say as their findings."""
        (environment,) = self.environments
        remarks, manifests = environment.remarks, environment.new
        return replace(
            manifests, findings=[*self.remarks.findings, *remarks.findings, *remarks.unseen, *manifests.findings]
        )


def read_repository(request: Request) -> Repository:
    with tempfile.TemporaryDirectory(prefix="lbc-") as folder:
        workshop, parser = Workshop(Path(folder)), Parser()
        old_tree, new_tree, by_git = _trees(request, workshop)
        old = None
        if old_tree:
            old = read_side(old_tree, _options(request, old_tree, new_tree), workshop, parser)
        new = read_side(new_tree, _options(request, new_tree, new_tree), workshop, parser, old.included if old else ())
        _check_chart_options(request, old, new)
        changes = Changes(old_tree, new_tree, request.ignored, by_git)
        sides = [old, new] if old else [new]
        parts = _chosen(environments_in(sides, only_if_needed=request.wants_one and not request.environments), request)
        environments = [_environment(name, keys, old, new, changes) for name, keys in parts.items()]
        if old:
            new.read.update(*(new_tree.behind(place_of(name)) for name in request.variable_files))
            unread = [*unread_files(old, new, changes), *dormant_edits(old, new, changes)]
            return Repository(environments, Remarks([] if old.starts else list(_empty_folders(new)), unread))
        return Repository(environments, Remarks([*_empty_folders(new), *_passed_over(new, request, changes)]))


def _trees(request: Request, workshop: Workshop) -> tuple[Tree | None, Tree, set[str] | None]:
    for name in request.files:
        if name != "-" and not os.path.exists(name):
            raise Refused(f"there is no file or folder {name}. Correct the name.")
    old, new = paired_trees(request.old_files, request.files) if request.old_files else (None, lone_tree(request.files))
    new.urls = git.remotes_of(new)
    if request.git_ref is not None:
        old, differing = git.tree_at(request.git_ref, new, workshop.new_folder())
        return old, new, differing
    if old:
        old.urls = new.urls
    return old, new, None


def _options(request: Request, tree: Tree, new: Tree) -> Options:
    """Returns the options for one side. Of a file in the repository, each side gets its own version."""

    def own(name: str) -> Path:
        path = place_of(name)
        version = tree.root / new.name(path)
        path = version if os.path.lexists(version) else path
        if not path.is_relative_to(tree.root):
            tree.given.append(path.resolve())
        return path

    variables: dict[str, str] = {}
    for file in map(own, request.variable_files):
        try:
            variables |= read_variables(tree.resolve(file))
        except Unreadable as error:
            raise Misuse(f"--vars-file: {tree.label(file)}:{error.line}: {error.wrong}. {error.remedy}.") from None
    if tree is new:
        values = list(map(own, request.values))
    else:
        values = list(map(place_of, request.old_values)) or [own(name) for name in _old_values(request, tree, new)]
        tree.given += [path.resolve() for path in values if request.old_values]
    return Options(
        request.namespace,
        values,
        request.release,
        {name: own(path) for name, path in request.charts.items()},
        {plain_url(url): own(path) for url, path in request.repositories.items()},
        variables | dict(request.variables),
        with_variants=bool(request.old_files or request.git_ref or request.environments),
    )


def _old_values(request: Request, old: Tree, new: Tree) -> Iterator[str]:
    """Yields the files of --values that apply to the old side. One that is new under -f does not."""
    for name in request.values:
        path = place_of(name)
        is_under_top = any(path.is_relative_to(top) for top in new.tops)
        has_version = old.root != new.root and path.is_relative_to(new.root) and (old.root / new.name(path)).exists()
        if has_version or (request.git_ref and not is_under_top):
            yield name
        elif not is_under_top:
            raise Misuse(f"{name} is outside the folders of -f, so give its earlier version with --from-values.")


def _check_chart_options(request: Request, old: Side | None, new: Side) -> None:
    def has_chart(side: Side | None) -> bool:
        return side is not None and any(start.tool == "helm" for start in side.starts)

    if (request.values or request.release) and not has_chart(new):
        raise Misuse("--values and --release-name are for a chart that no GitOps object names, and -f has none.")
    if request.old_values and not has_chart(old):
        raise Misuse("--from-values is for a chart, and --from names none.")


def _chosen(environments: dict[str, set[PartKey]], request: Request) -> dict[str, set[PartKey]]:
    names = ", ".join(environments)
    chosen = {} if request.environments else environments
    for wanted in request.environments:
        matching = {name: parts for name, parts in environments.items() if wanted in (name, *name.split(" + "))}
        if not matching:
            raise Misuse(f"--environment: there is no {wanted}. These files have {names}.")
        chosen |= matching
    if request.wants_one and len(chosen) > 1:
        raise Misuse(f"these files are for several environments: {names}. Choose one with --environment.")
    return chosen


def _environment(name: str, parts: set[PartKey], old: Side | None, new: Side, changes: Changes) -> Environment:
    def entries_of(side: Side) -> list[Entry]:
        # An object that a plan does not read shows in no environment, and `--live` asks about those that make others.
        return [entry for entry in side.entries if part_of(entry.origin) in parts or not entry.is_watched]

    def watched(entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.is_watched]

    def gaps_of(side: Side, entries: list[Entry]) -> list[Gap]:
        own = [gap for origin, gap in side.gaps if part_of(origin) in parts]
        return [*own, *gaps_among(watched(entries), refs), *gaps_of_endpoints(entries)] if old else own

    before, after = entries_of(old) if old else None, entries_of(new)
    refs = {entry.ref for entry in (*(before or ()), *after)}
    gaps = gaps_of(new, after)
    remarks = compare_gaps(gaps_of(old, before or []) if old else [], gaps, changes)
    remarks.unseen += backends_of_gaps(watched(before or []), watched(after), gaps, new.tree, changes)
    of_objects = compare_objects(None if before is None else watched(before), watched(after), changes)
    assumptions = sorted({*remarks.assumptions, *of_objects.assumptions})
    remarks = replace(remarks, unseen=remarks.unseen + of_objects.unseen, assumptions=assumptions)
    unseen_makers = (
        origin for origin, gap in new.gaps if origin.maker and gap.sight is Sight.ELSEWHERE and gap.topic == FAILURE
    )
    partly_seen = frozenset(origin.namespace for origin in unseen_makers if part_of(origin) in parts)
    return Environment(name, before, after, remarks, partly_seen)


def _empty_folders(side: Side) -> Iterator[Finding]:
    for top in side.tree.tops:
        if top.is_dir() and not side.included and not any(start.path.is_relative_to(top) for start in side.starts):
            problem = Problem(Ref("", ""), "", "it has no .yaml, .yml or .json file", "Name another folder")
            yield Finding(problem, side.tree.label(top))


def _passed_over(side: Side, request: Request, changes: Changes) -> Iterator[Finding]:
    """With one side no file differs, so this says which were of no use."""
    tree = side.tree

    def finding(path: Path, wrong: str, remedy: str) -> Finding:
        return Finding(Problem(Ref("", ""), "", wrong, remedy, blocking=False), tree.label(path))

    has_entries = {entry.origin.start for entry in side.entries}
    has_entries |= {origin.start for origin, gap in side.gaps if gap.sight is not Sight.ASSUMED}
    for start in side.starts:
        if changes.is_ignored(start.name):
            continue
        if start in side.skipped and start.path not in side.read:
            yield finding(
                start.path, "it has no object with an apiVersion, a kind and a name", "Add them, or pass --ignore"
            )
        elif start.is_named and start not in has_entries:
            yield finding(start.path, "it holds no object", "Check what wrote it")
        if start.tool == "helm" and not (request.values or request.environments) and (names := variants_of(start.path)):
            yield finding(
                start.path, "it is rendered with its default values", f"Pass --environment {' or '.join(names)}"
            )
