"""What differs between two sides, and yet shows in no plan. A gate must not pass that."""

import json
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.tools.manifests.reading import Finding
from pkg.tools.repository.changes import Changes
from pkg.tools.repository.entries import Entry
from pkg.tools.repository.environments import references_in
from pkg.tools.repository.following import Side
from pkg.tools.repository.job import Gap, Sight

_MOST_NAMED = 3  # of the files that have changed one object
_NOBODY = Ref("", "")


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
        gap = _most_telling(earlier, later)
        if gap.sight is Sight.ASSUMED:
            remarks.assumptions += [_assumption(gap) for gap in later if gap.why]
            # It may have been renamed in the same change.
            earlier = earlier or [other for other in gone if other.topic == gap.topic]
            is_changed = bool(earlier) and not {*map(_state, later)} <= {*map(_state, earlier)}
        elif gap.sight is Sight.GUESSED:
            is_changed = bool(earlier and later) and sorted(map(_state, earlier)) != sorted(map(_state, later))
        else:
            is_changed = sorted(map(_state, earlier)) != sorted(map(_state, later))
        _judge(gap, earlier, later, is_changed, changes, remarks)
    return remarks


def _most_telling(earlier: list[Gap], later: list[Gap]) -> Gap:
    states = {*map(_state, earlier)}
    return next((gap for gap in later if _state(gap) not in states), (later or earlier)[0])


def _assumption(gap: Gap) -> str:
    return f"For {gap.subject if gap.subject.kind else gap.file}, {gap.why}."


def _judge(
    gap: Gap, earlier: list[Gap], later: list[Gap], is_changed: bool, changes: Changes, remarks: Remarks
) -> None:
    old_files, new_files = (frozenset[str]().union(*(gap.files for gap in gaps)) for gaps in (earlier, later))
    suspects = old_files | new_files
    if is_changed:
        suspects = suspects.union(*(gap.lineage for gap in (*earlier, *later)))
    differing = sorted(name for name in suspects if changes.differs(name))
    if not is_changed:
        differing += old_files ^ new_files
    culprits = [name for name in dict.fromkeys(differing) if not changes.is_ignored(name)]
    is_exempt = changes.is_ignored(gap.place) or (differing and not culprits)
    if is_exempt or not (is_changed or culprits):
        if later and gap.sight is Sight.BROKEN:
            remarks.findings.append(_finding(gap, f"{gap.why}, so it is left out", gap.remedy))
        elif later and gap.sight is Sight.ELSEWHERE and gap.topic != "replaced":  # which has a warning
            remarks.assumptions.append(
                f"What {gap.subject if gap.subject.kind else gap.file} makes is left out: {gap.why}."
            )
        return
    if later and gap.sight is Sight.BROKEN:
        remarks.findings.append(_finding(gap, gap.why, gap.remedy, blocking=True))
        return
    named = ", ".join(map(changes.label, culprits[:_MOST_NAMED])) + (" and more" if culprits[_MOST_NAMED:] else "")
    through = f" (through {named})" if culprits and culprits != [gap.place] else ""
    happens = (
        "is new" if not earlier else "changes" if later else "was unreadable" if gap.sight is Sight.BROKEN else "goes"
    )
    wrong = f"it {happens}{through}, and what it makes cannot be seen: {gap.why}"
    if gap.sight is Sight.ASSUMED:
        wrong = f"{gap.topic} changes{through}, and what that does cannot be seen"
    exempting = " ".join(f"--ignore {shlex.quote(name)}" for name in culprits[:_MOST_NAMED] or [gap.place])
    remarks.unseen.append(_finding(gap, wrong, f"{gap.remedy}. If it shapes no load balancer, pass {exempting}"))


def gaps_among(entries: Sequence[Entry], on_either_side: Collection[Ref]) -> Iterator[Gap]:
    """Yields the objects of one environment that a plan would pass over in silence."""
    last = {entry.ref: entry for entry in entries}
    for entry in entries:
        winner = last[entry.ref]
        is_override = winner.origin.start != entry.origin.start and winner.origin.start.is_named
        if winner.body != entry.body and entry.ref.kind not in ("Namespace", "Secret") and not is_override:
            why = f"the one in {winner.document.file} may replace it"
            yield entry.about(Gap(Sight.ELSEWHERE, "replaced", why, "Keep one", entry.body))
        parents = [ref for ref in references_in(entry) if ref.kind == "Gateway"] if "Route" in entry.ref.kind else []
        if absent := [ref for ref in parents if ref not in on_either_side]:
            why, remedy = f"{absent[0]} is not in these files", "Add a copy of it with -f"
            yield entry.about(Gap(Sight.ELSEWHERE, "gateway", why, remedy, entry.body.get("spec")))


def compare_objects(old: Sequence[Entry] | None, new: Sequence[Entry], changes: Changes) -> Remarks:
    remarks = Remarks()
    before = {entry.ref: entry for entry in old or ()}
    known = {use.variable for entry in old or () for use in entry.variables}
    for entry in {entry.ref: entry for entry in new}.values():
        earlier = before.get(entry.ref)
        for use in entry.variables:
            remarks.assumptions.append(f"The variable {use.variable} has a stand-in. --set-var gives it a value.")
        if old is None or changes.is_ignored(entry.place):
            continue
        # A host or a path has the same stand-in wherever it is, so the plan shows what becomes of it.
        moved = entry.variables ^ earlier.variables if earlier else frozenset()
        uses = {use for use in moved if not use.field.startswith(("spec.rules", "spec.tls", "spec.hostnames"))}
        for name in sorted({use.variable for use in uses} | ({use.variable for use in entry.variables} - known)):
            wrong = f"its use of the variable {name} changes, and the value is not known"
            gap = entry.about(Gap(Sight.ELSEWHERE, "", "", ""))
            remarks.unseen.append(_finding(gap, wrong, f"Pass --set-var {name}=VALUE, or --vars-file"))
        start = entry.origin.start
        if earlier and earlier.origin.depth and not entry.origin.depth and start.key != earlier.origin.start.key:
            wrong = "a GitOps object deployed it, and none deploys the place that it has moved to"
            remarks.unseen.append(_finding(entry.about(Gap(Sight.ELSEWHERE, "", "", "")), wrong, "Correct the path"))
    return remarks
