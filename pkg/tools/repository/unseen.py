"""What differs between two sides, and yet shows in no plan. A gate must not pass that."""

import json
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.tools.manifests.documents import line_of
from pkg.tools.manifests.reading import Finding, value_at
from pkg.tools.repository.changes import Changes
from pkg.tools.repository.entries import Entry
from pkg.tools.repository.environments import references_in
from pkg.tools.repository.following import Side
from pkg.tools.repository.hidden_routes import broken_backends
from pkg.tools.repository.job import Gap, Sight
from pkg.tools.repository.tree import Tree

_MOST_NAMED = 3  # of the files that have changed one object
_NOBODY = Ref("", "")
_REPLACED = "replaced"


@dataclass
class Remarks:
    findings: list[Finding] = field(default_factory=list)  # errors and warnings, with or without a gate
    unseen: list[Finding] = field(default_factory=list)  # errors for a gate, and else warnings
    assumptions: list[str] = field(default_factory=list)


def unread_files(old: Side, new: Side, changes: Changes) -> Iterator[Finding]:
    for name in changes.under_tops():
        if changes.is_ignored(name) or any(side.has_read(side.tree.root / name) for side in (new, old)):
            continue
        path = PurePosixPath(name)
        exempting = f"--ignore {shlex.quote('*' + path.suffix if path.suffix in ('.md', '.png') else name)}"
        remedy = f"If it shapes no load balancer, pass {exempting}. Else give what reads it to -f, or it to --values"
        yield Finding(Problem(_NOBODY, "", "it differs, and nothing has read it", remedy, False), changes.label(name))


def dormant_edits(old: Side, new: Side, changes: Changes) -> Iterator[Finding]:
    for name in sorted(old.usages.keys() & new.usages.keys()):
        edits = old.usages[name].hidden_edits(new.usages[name])
        if edits and changes.differs(name) and not changes.is_ignored(name):
            wrong = f"it changes a part of an Ingress or a route that the default values switch off ({edits[0][:80]})"
            remedy = "Give the values that the chart is deployed with to --values, even if that file is empty"
            yield Finding(Problem(_NOBODY, "", wrong, remedy, False), changes.label(name))


def backends_of_gaps(
    old: Sequence[Entry], new: Sequence[Entry], gaps: Sequence[Gap], tree: Tree, changes: Changes
) -> Iterator[Finding]:
    """`gaps` and `tree` are the new side's."""
    hiding = [gap for gap in gaps if gap.sight in (Sight.ELSEWHERE, Sight.BROKEN) and gap.topic != _REPLACED]
    for service, loss, gap in broken_backends(old, new, hiding, tree) if hiding else ():
        if not changes.is_ignored(service.place):
            wrong = f"{loss}, and {_subject(gap)} may route to it, which cannot be seen: {gap.why}"
            remedy = f"{gap.remedy}. If nothing routes to it, pass --ignore {shlex.quote(service.place)}"
            yield _finding_about(service, wrong, remedy)


def _finding_about(entry: Entry, wrong: str, remedy: str) -> Finding:
    return Finding(Problem(entry.ref, "", wrong, remedy, False), entry.document.file, line_of(entry.body, []))


def _finding(gap: Gap, wrong: str, remedy: str, blocking: bool = False) -> Finding:
    return Finding(
        Problem(gap.subject, "spec" if gap.subject.kind else "", wrong, remedy, blocking), gap.file, gap.line
    )


def _state(gap: Gap) -> str:
    return json.dumps(gap.state, sort_keys=True, default=str)


def _by_key(gaps: Sequence[Gap]) -> dict[tuple[object, ...], list[Gap]]:
    grouped: dict[tuple[object, ...], list[Gap]] = defaultdict(list)
    for gap in gaps:
        grouped[gap.subject if gap.subject.kind else gap.place, gap.topic].append(gap)
    return dict(grouped)


def compare_gaps(old: Sequence[Gap], new: Sequence[Gap], changes: Changes) -> Remarks:
    remarks = Remarks()
    before, after = _by_key(old), _by_key(new)
    gone = [gap for key in before.keys() - after.keys() for gap in before[key]]
    for key in before | after:
        earlier, later = before.get(key, []), after.get(key, [])
        if later and later[0].sight is Sight.ASSUMED:
            remarks.assumptions += [f"For {_subject(gap)}, {gap.why}." for gap in later if gap.why]
            earlier = earlier or [gap for gap in gone if gap.topic == later[0].topic]  # it may have been renamed
        _Versions(earlier, later).judge(changes, remarks)
    return remarks


def _subject(gap: Gap) -> object:
    return gap.subject if gap.subject.kind else gap.file


class _Versions:
    """The gaps of one object and topic, on each side."""

    def __init__(self, earlier: list[Gap], later: list[Gap]) -> None:
        self._earlier = earlier
        self._later = later
        old, new = sorted(map(_state, earlier)), sorted(map(_state, later))
        fresh = [gap for gap in later if _state(gap) not in old]
        self._gap = (fresh or later or earlier)[0]
        self._is_changed = old != new
        if self._gap.sight in (Sight.ASSUMED, Sight.GUESSED):  # it was rendered, so the plan shows it come or go
            self._is_changed = bool(earlier and fresh)

    def judge(self, changes: Changes, remarks: Remarks) -> None:
        gap = self._gap
        differing = self._differing(changes)
        culprits = [name for name in differing if not changes.is_ignored(name)]
        is_exempt = changes.is_ignored(gap.place) or (differing and not culprits)
        is_broken = self._later and gap.sight is Sight.BROKEN
        if is_broken and (gap.is_named or not (is_exempt or self._earlier)):
            remarks.findings.append(_finding(gap, gap.why, gap.remedy, blocking=True))
        elif not is_exempt and (self._is_changed or culprits):
            remarks.unseen.append(self._as_unseen(culprits, changes))
        elif is_broken:
            remarks.findings.append(_finding(gap, f"{gap.why}, so it is left out", gap.remedy))
        elif self._later and gap.sight is Sight.ELSEWHERE and gap.topic != _REPLACED:  # which has a warning
            remarks.assumptions.append(f"What {_subject(gap)} makes is left out: {gap.why}.")

    def _differing(self, changes: Changes) -> list[str]:
        old, new = ({name for gap in gaps for name in gap.files} for gaps in (self._earlier, self._later))
        if self._is_changed:
            suspects = old.union(new, *(gap.lineage for gap in (*self._earlier, *self._later)))
            return sorted(filter(changes.differs, suspects))
        return sorted((old ^ new).union(filter(changes.differs, old & new)))

    def _as_unseen(self, culprits: list[str], changes: Changes) -> Finding:
        gap = self._gap
        named = ", ".join(map(changes.label, culprits[:_MOST_NAMED])) + " and more" * (len(culprits) > _MOST_NAMED)
        through = f" (through {named})" if culprits and culprits != [gap.place] else ""
        if gap.sight is Sight.ASSUMED:
            wrong = f"{gap.topic} changes{through}, and what that does cannot be seen"
        elif not self._earlier:
            wrong = f"what it makes{through} cannot be seen: {gap.why}"
        elif not self._later:
            wrong = f"what it made before this change{through} cannot be seen: {gap.why}"
        else:
            wrong = f"it changes{through}, and what it makes cannot be seen: {gap.why}"
        names = culprits[:_MOST_NAMED] if culprits and gap.sight is not Sight.BROKEN else [gap.place]
        exempting = " ".join(f"--ignore {shlex.quote(name)}" for name in names)
        return _finding(gap, wrong, f"{gap.remedy}. If it shapes no load balancer, pass {exempting}")


def gaps_among(entries: Sequence[Entry], on_either_side: Collection[Ref]) -> Iterator[Gap]:
    """Yields the objects of one environment that a plan would pass over in silence."""
    last = {entry.ref: entry for entry in entries}
    for entry in entries:
        winner = last[entry.ref]
        is_override = winner.origin.start != entry.origin.start and winner.origin.start.is_named
        # Of two GitOps objects that deploy the same, either may prune it as it goes.
        is_shared = entry.origin.maker and winner.origin.maker and winner.origin.maker != entry.origin.maker
        is_hidden = winner.body != entry.body and not is_override
        if (is_hidden or is_shared) and entry.ref.kind not in ("Namespace", "Secret"):
            why = f"the one in {winner.document.file} may replace it"
            remedy = "Keep one, or put each into a folder of envs/"
            yield entry.about(Gap(Sight.ELSEWHERE, _REPLACED, why, remedy, entry.body if is_hidden else None))
        parents = [ref for ref in references_in(entry) if ref.kind == "Gateway"] if "Route" in entry.ref.kind else []
        if absent := [ref for ref in parents if ref not in on_either_side]:
            why, remedy = f"{absent[0]} is not in these files", "Add a copy of it with -f"
            yield entry.about(Gap(Sight.ELSEWHERE, "gateway", why, remedy, entry.body.get("spec")))


def gaps_of_endpoints(entries: Sequence[Entry]) -> Iterator[Gap]:
    """Yields the endpoints that a file lists for a Service behind a route. A plan takes such a Service to serve."""
    routed = {ref for entry in entries if entry.is_watched for ref in references_in(entry)}
    for entry in (entry for entry in entries if entry.ref.kind in ("Endpoints", "EndpointSlice")):
        namespace, _, name = entry.ref.key.partition("/")
        name = value_at(entry.body, "metadata", "labels", "kubernetes.io/service-name") or name
        if Ref("Service", f"{namespace}/{name}") in routed:
            state = [entry.body.get(key) for key in ("subsets", "endpoints", "ports")]
            why = "lbc does not plan endpoints that are listed by hand"
            yield entry.about(Gap(Sight.ELSEWHERE, "endpoints", why, "Review it yourself", state))


def compare_objects(old: Sequence[Entry] | None, new: Sequence[Entry], changes: Changes) -> Remarks:
    remarks = Remarks()
    before = {entry.ref: entry for entry in old or ()}
    known = {use.variable for entry in old or () for use in entry.variables}
    for entry in {entry.ref: entry for entry in new}.values():
        earlier = before.get(entry.ref)
        names = {use.variable for use in entry.variables}
        remarks.assumptions += [f"The variable {name} has a stand-in. --set-var gives it a value." for name in names]
        if old is None or changes.is_ignored(entry.place):
            continue
        # A host or a path has the same stand-in wherever it is, so the plan shows what becomes of it.
        moved = entry.variables ^ earlier.variables if earlier else frozenset()
        uses = {use for use in moved if not use.field.startswith(("spec.rules", "spec.tls", "spec.hostnames"))}
        for name in sorted({use.variable for use in uses} | (names - known)):
            wrong = f"its use of the variable {name} changes, and the value is not known"
            remarks.unseen.append(_finding_about(entry, wrong, f"Pass --set-var {name}=VALUE, or --vars-file"))
        start = entry.origin.start
        if earlier and earlier.origin.depth and not entry.origin.depth and start.key != earlier.origin.start.key:
            wrong = "a GitOps object deployed it, and none deploys the place that it has moved to"
            remarks.unseen.append(_finding_about(entry, wrong, "Correct the path"))
    return remarks
