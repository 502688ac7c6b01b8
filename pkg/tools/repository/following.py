"""Reading one side: each start under -f, and then all that its GitOps objects deploy, and theirs."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pkg.k8s.meta import Json, Ref
from pkg.tools.manifests.documents import Unreadable
from pkg.tools.manifests.reading import is_manifest
from pkg.tools.repository import flux
from pkg.tools.repository.dormant import Usage, usages_in
from pkg.tools.repository.entries import Entry, Origin, Parser, place_of
from pkg.tools.repository.job import Elsewhere, Gap, Job, Options, Output, Sight
from pkg.tools.repository.makers import Maker, hidden_state, maker_of
from pkg.tools.repository.programs import Missing, Workshop
from pkg.tools.repository.starts import Start, render_start, starts_in
from pkg.tools.repository.tree import Refused, Tree

MOST_MAKERS = 5000
DEEPEST = 12
FAILURE = "failure"  # the topic of a gap for what could not be rendered at all


@dataclass
class Side:
    """All that was read of one side."""

    tree: Tree
    starts: list[Start] = field(default_factory=list)  # those that nothing else includes
    entries: list[Entry] = field(default_factory=list)
    gaps: list[tuple[Origin, Gap]] = field(default_factory=list)
    included: set[str] = field(default_factory=set)  # the names of the other starts
    skipped: set[Start] = field(default_factory=set)  # files that were found, and are no manifests
    read: set[Path] = field(default_factory=set)
    doubtful: dict[Path, list[Callable[[], bool]]] = field(default_factory=lambda: defaultdict(list))
    usages: dict[str, Usage] = field(default_factory=dict)  # by name, for the files of charts that get no values

    def has_read(self, path: Path) -> bool:
        return path in self.read or any(has_effect() for has_effect in self.doubtful.get(path, ()))


def read_side(tree: Tree, options: Options, workshop: Workshop, parser: Parser, included: Collection[str] = ()) -> Side:
    """`included` names starts that were a part of something else. If they are no longer, they are not deployed."""
    everything = starts_in(tree, options)
    starts = [start for start in everything if start.name not in included]
    while True:
        # Only reading shows that one start is a part of another. Then all is read again without it, from the cache.
        follower = _Follower(tree, options, workshop, parser)
        follower.follow(starts)
        parts = follower.parts()
        if not parts:
            side = follower.finish()
            order = {start: number for number, start in enumerate(starts)}
            side.entries.sort(key=lambda entry: order[entry.origin.start])  # as -f has them, since the later wins
            side.included = {start.name for start in everything if follower.is_included(start)}
            return side
        starts = [start for start in starts if start not in parts]


@dataclass
class _Task:
    entry: Entry
    maker: Maker


class _Follower:
    def __init__(self, tree: Tree, options: Options, workshop: Workshop, parser: Parser) -> None:
        self._tree = tree
        self._options = options
        self._workshop = workshop
        self._parser = parser
        self._side = Side(tree)
        self._by_ref: dict[Ref, list[Entry]] = defaultdict(list)
        self._includers: dict[Path, set[Start]] = defaultdict(set)
        self._ready: list[_Task] = []
        self._waiting: list[_Task] = []  # for an object that another start may have
        self._followed: set[tuple[Start, str, Ref, str]] = set()
        self._used: set[int] = set()  # the ids of entries that a maker has been rendered from
        self._guesses: list[tuple[Origin, Gap]] = []
        self._urls: set[str] = set()

    def follow(self, starts: list[Start]) -> None:
        # What is likely to include others comes first, so that those need not be rendered on their own.
        for start in sorted(starts, key=lambda start: (bool(start.tool), start.tool == "helm", "base" in start.name)):
            if start.tool:
                self._work_off()
            if not self.is_included(start):
                self._side.starts.append(start)
                self._run(Origin(start, self._options.namespace), None, None, partial(render_start, start=start))
        self._work_off()
        while self._waiting:
            # A Kustomization may yet make what a HelmRelease waits for.
            first = [task for task in self._waiting if task.entry.ref.kind != "HelmRelease"] or self._waiting
            self._ready = [task for task in first if self._has_all(task, nearby=False)] or first[:1]
            taken = set(map(id, self._ready))
            self._waiting = [task for task in self._waiting if id(task) not in taken]
            self._work_off()

    def _includers_of(self, start: Start) -> set[Start]:
        includers = self._includers.get(Path(os.path.realpath(start.path)), set())
        return {includer for includer in includers if includer.path != start.path}

    def is_included(self, start: Start) -> bool:
        return bool(self._includers_of(start))

    def parts(self) -> set[Start]:
        """Returns the starts that were read, and then included. Of those that include each other, one stays."""
        parts: set[Start] = set()
        for start in reversed(self._side.starts):
            includers = self._includers_of(start)
            if any(other not in parts or start not in self._includers_of(other) for other in includers):
                parts.add(start)
        return parts if len(parts) < len(self._side.starts) else parts - set(self._side.starts[:1])

    def finish(self) -> Side:
        side = self._side
        for entry in side.entries:
            if not entry.is_watched and id(entry) not in self._used and is_manifest(entry.body):
                state = hidden_state(entry.body)
                gap = Gap(Sight.ELSEWHERE, "kind", "lbc does not follow its kind", "Plan what it makes", state)
                if state is not None:
                    side.gaps.append((entry.origin, entry.about(gap)))
        if len(self._urls) > 1:  # they cannot all be this repository
            side.gaps += self._guesses
        return side

    def _work_off(self) -> None:
        while self._ready:  # the deepest first, so that an endless chain soon meets the limit
            task = self._ready.pop()
            above, maker = task.entry.origin, task.maker
            origin = replace(above, namespace=maker.namespace, cluster=maker.cluster or above.cluster)
            for state, render in maker.steps:
                self._run(
                    replace(origin, maker=task.entry.ref, depth=above.depth + 1), task.entry, state, render, maker.needs
                )

    def _nearest(self, start: Start, kind: str, namespace: str, name: str) -> Entry | None:
        """Several clusters may each have an object of this name."""

        def nearness(entry: Entry) -> tuple[bool, int, int]:
            other = entry.origin.start
            return other == start, len({*other.path.parents} & {*start.path.parents}), entry.origin.depth

        entries = self._by_ref.get(Ref(kind, f"{namespace}/{name}"), ())
        own = [entry for entry in entries if entry.origin.start.environment in ("", start.environment)]
        return max(own if start.environment else entries, key=nearness, default=None)

    def _has_all(self, task: _Task, *, nearby: bool) -> bool:
        start = task.entry.origin.start
        needed = (self._nearest(start, *need) for need in task.maker.needs)
        return all(entry and (not nearby or entry.origin.start == start) for entry in needed)

    def _run(
        self,
        origin: Origin,
        maker: Entry | None,
        state: Any,
        render: Callable[[Job], list[Output]],
        needs: Collection[tuple[str, str, str]] = (),
    ) -> None:
        consulted: list[Entry | None] = []

        def find(kind: str, namespace: str, name: str) -> Json | None:
            consulted.append(entry := self._nearest(origin.start, kind, namespace, name))
            return entry.body if entry else None

        job = Job(self._tree, self._options, self._workshop, origin.start.path, find)
        try:
            outputs = render(job)
        except Missing as error:
            raise Refused(f"{self._tree.label(origin.start.path)}: {error.wrong}. {error.remedy}.") from None
        except Unreadable as error:
            for need in needs:
                find(*need)
            state = [state, [_content(entry.body) if entry else None for entry in consulted]]
            job.gaps, job.doubtful, outputs = [_gap_for(error, state, job.names(job.inputs))], {}, []
            is_included = maker is None  # what a failed maker names may still be readable by itself
        else:
            is_included = True
        for path in job.inputs | job.folders if is_included and (maker or origin.start.tool) else ():
            self._includers[path].add(origin.start)
        used = [entry for entry in consulted if entry]
        self._used.update(map(id, used))
        origin = replace(origin, lineage=origin.lineage.union(*(entry.origin.lineage for entry in used)))
        inputs = job.names(job.inputs)
        for output in outputs:
            self._take(output, job, origin, maker, state, inputs)
        self._record(job, origin, maker, state, inputs)

    def _take(
        self, output: Output, job: Job, origin: Origin, maker: Entry | None, state: Any, inputs: frozenset[str]
    ) -> None:
        tree = self._tree
        own = inputs if output.is_rendered or not output.place else job.names(tree.behind(output.place))
        try:
            if output.is_by_defaults:
                usages = usages_in(job, origin.start.path, output.data)
                self._side.usages |= {tree.name(path): usage for path, usage in usages.items()}
            entries = self._parser.entries(
                output, replace(origin, lineage=origin.lineage | own), maker, tree, self._options.variables
            )
        except Unreadable as error:
            file, place = place_of(output, maker, tree)
            job.gaps.append(replace(_gap_for(error, state, own), file=file, place=place, line=error.line))
            return
        if entries is None:  # no manifest, but perhaps the values of something that we have not read
            job.inputs -= tree.behind(output.place or origin.start.path)
            self._side.skipped.update([] if maker else [origin.start])
        for entry in entries or ():
            self._add(entry)

    def _record(self, job: Job, origin: Origin, maker: Entry | None, state: Any, inputs: frozenset[str]) -> None:
        tree, side = self._tree, self._side
        side.read |= job.inputs - job.doubtful.keys()
        for path, has_effect in job.doubtful.items():
            side.doubtful[path].append(has_effect)
        for gap in job.gaps:
            side.gaps.append((origin, self._placed(gap, origin, maker, inputs)))
        self._urls |= (job.guessed_urls | job.known_urls) - {""}
        for url in job.guessed_urls - {""}:
            why = f"these files name several repositories, and {url} may not be this one"
            gap = Gap(Sight.GUESSED, "repository", why, f"If it is, pass --repo {url}={tree.label(tree.root)}", state)
            self._guesses.append((origin, self._placed(gap, origin, maker, inputs)))

    def _placed(self, gap: Gap, origin: Origin, maker: Entry | None, inputs: frozenset[str]) -> Gap:
        if maker:
            return (
                replace(gap, lineage=origin.lineage) if gap.file else replace(maker.about(gap), lineage=origin.lineage)
            )
        start = origin.start
        file = gap.file or self._tree.label(start.path)
        return replace(gap, file=file, place=start.name, lineage=inputs, is_named=start.is_named)

    def _add(self, entry: Entry) -> None:
        self._side.entries.append(entry)
        if (entry.is_watched and entry.ref.kind != "Secret") or not is_manifest(entry.body):
            return
        self._by_ref[entry.ref].append(entry)
        origin = entry.origin
        try:
            maker = maker_of(entry.body, entry.ref.key.partition("/")[0])
        except Unreadable as error:
            self._side.gaps.append((origin, entry.about(_gap_for(error, entry.body.get("spec"), frozenset()))))
            return
        if maker is None:
            return
        # An object that deploys itself, as Flux's first Kustomization does, is followed once.
        key = origin.start, maker.cluster or origin.cluster, entry.ref, json.dumps(entry.body.get("spec"))
        if key in self._followed:
            return
        self._followed.add(key)
        if origin.depth >= DEEPEST or len(self._followed) > MOST_MAKERS:
            wrong = f"GitOps objects make each other more than {DEEPEST} deep, or are more than {MOST_MAKERS:,}"
            raise Refused(f"{entry.document.file}: {entry.ref}: {wrong}. Break the circle, or name a smaller folder.")
        task = _Task(entry, maker)
        (self._ready if self._has_all(task, nearby=True) else self._waiting).append(task)


def _content(body: Json) -> Any:
    """Returns what another object can be rendered from."""
    spec = body.get("spec")
    return [body.get("data"), body.get("stringData"), flux.essence_of(spec) if isinstance(spec, dict) else spec]


def _gap_for(error: Unreadable, state: Any, files: frozenset[str]) -> Gap:
    sight = Sight.ELSEWHERE if isinstance(error, Elsewhere) else Sight.BROKEN
    return Gap(sight, FAILURE, error.wrong, error.remedy, state, files)
