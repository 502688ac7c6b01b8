"""The journal of one stack: which edit, or what else, each of its changes is due to."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pkg.aws.live import LiveStack
from pkg.building.context import Build, Standing
from pkg.deploy.change import Change, Verb
from pkg.deploy.conclude.verdict import Verdict
from pkg.deploy.naming import Namer
from pkg.journal.drift import Baseline
from pkg.journal.edits import SECONDS_TO_HEAR, Edit, edit_before_first_pass, edit_between
from pkg.journal.entries import entry_of
from pkg.journal.journal import Journal, Page
from pkg.journal.record import Why
from pkg.k8s.meta import Object, Ref
from pkg.model.routing import Rule
from pkg.model.stack import Stack, StackId
from pkg.runtime.cache import version_number

_MOST_EDITS = 200  # that are remembered; the oldest go first


@dataclass(eq=False)
class _Pending:
    """An edit whose changes may not all have been made."""

    edit: Edit
    is_applied: bool = False  # at most some cleaning up is left


class StackJournal:
    """`heard` may be called from any thread, and the rest only by the stack's worker. It is lost with the leader."""

    def __init__(
        self, journal: Journal, stack_id: StackId, objects: Iterable[Object], live: Callable[[], LiveStack]
    ) -> None:
        self._journal = journal
        self._id = stack_id
        self._live = live
        self._page = Page(journal, str(stack_id), self._addresses)
        unfinished = filter(None, map(edit_before_first_pass, objects))
        self._pending = deque((_Pending(edit) for edit in unfinished), _MOST_EDITS)
        self._heard: deque[_Pending] = deque(maxlen=_MOST_EDITS)  # since this pass began
        self._to_judge: deque[_Pending] = deque(maxlen=_MOST_EDITS)  # before that, and not built yet
        self._last_heard: tuple[Ref | None, float] = None, 0
        self._build = Build()
        self._namer: Namer | None = None
        self._baseline = Baseline(Stack(stack_id))
        self._was_held = False
        self._has_written = False  # in this pass
        self._why_unedited = Why.UNKNOWN  # the cause of a change that no edit explains
        self._repaired_for: set[Ref] = set()  # the owners of repairs, whose later steps are repairs too
        self._unedited: dict[tuple[Ref, Why], Edit] = {}  # so that an object's manager is read once in a pass

    def heard(self, old: Object | None, new: Object | None) -> None:
        if edit := edit_between(old, new, self._journal.clock.now()):
            ref, heard_at = self._last_heard
            edit.follows_another = ref == edit.obj.ref and edit.heard_at - heard_at <= SECONDS_TO_HEAR
            self._last_heard = edit.obj.ref, edit.heard_at
            self._heard.append(_Pending(edit))

    def pass_began(self) -> None:
        while self._heard:
            self._to_judge.append(self._heard.popleft())

    def built(self, build: Build) -> None:
        """Keeps the edits that have made a difference. One that ends the takeover guard's hold has, too."""
        differs = build.stack != self._build.stack or self._was_held
        if differs:
            # One that is heard during a pass may or may not be in this build, so the next pass judges it again.
            late = [pending for pending in self._heard.copy() if _may_be_in(build, pending.edit)]
            self._pending.extend(pending for pending in (*self._to_judge, *late) if pending not in self._pending)
        self._to_judge.clear()
        if differs and self._why_unedited is Why.DRIFT and not self._repaired_for:
            self._why_unedited = Why.LOOKUP
        self._build, self._namer = build, None

    def changed(self, change: Change) -> bool:
        """Enters a change that has been made, and returns whether it has repaired drift."""
        if not self._journal.enabled:
            return False
        self._has_written = True
        members = self._build.standings
        owners = [members[ref][0] if ref in members else self._journal.caches.find(ref) for ref in change.owners]
        asking = next(filter(None, (*owners, *self._build.objects(), *self._build.handed_over.values())), None)
        if asking is None:
            return False
        edit = self._edit_behind(change, asking)
        # The Event goes to one of the change's owners, so that no tenant reads another's rules.
        is_owners = edit.obj.ref in (change.owners or members)
        self._namer = self._namer or Namer(self._journal.caches, None, self._build.stack, self._baseline.live)
        entry = entry_of(change, self._namer, self._journal.clock.now(), self._address_of(change))
        risk = {"risk": change.risk} if change.risk else {}
        cause = self._journal.cause_of(edit)
        self._page.log(cause, entry, **risk)
        if not (change.routine and isinstance(change.resource, Rule)):  # else it is the tag that repeats a priority
            self._page.add(edit.obj if is_owners else asking, cause, entry)
        return edit.why is Why.DRIFT

    def pass_ended(self, verdict: Verdict | None) -> None:
        """`verdict` is None if the pass has ended early."""
        self._page.send()
        if verdict or self._has_written:
            self._baseline = Baseline(verdict.live if verdict else Stack(self._id))
        self._has_written, self._unedited, self._namer = False, {}, None
        self._build = Build(self._build.stack)  # the rest is not worth its memory
        if verdict is None:
            return
        self._was_held = verdict.hold is not None
        for pending in self._pending:
            status = verdict.statuses.get(pending.edit.obj.ref)
            pending.is_applied |= status is not None and status.reason == "Applied"
        if verdict.settled and not verdict.build.departing and not verdict.build.objects(Standing.WAITING):
            self._pending.clear()
            self._repaired_for = set()
        if verdict.settled:
            self._why_unedited = Why.DRIFT

    def _edit_behind(self, change: Change, asking: Object) -> Edit:
        """Returns the edit that the change is due to, or else one that stands for its other cause."""
        pending = max(reversed(self._pending), key=lambda pending: _likelihood(pending, change), default=None)
        is_owners_edit = pending is not None and not pending.is_applied and pending.edit.obj.ref in change.owners
        continues_repair = not is_owners_edit and bool(change.owners) and self._repaired_for.issuperset(change.owners)
        is_restored = self._baseline.is_restored_by(change, self._live().__contains__)
        if (is_restored or continues_repair) and not change.routine:
            self._repaired_for.update(change.owners)
            why = Why.DRIFT
        elif pending:
            return pending.edit
        else:
            why = Why.LOOKUP if change.routine else self._why_unedited
        return self._unedited.setdefault((asking.ref, why), Edit(asking, why))

    def _address_of(self, change: Change) -> str:
        if change.verb is Verb.CREATE and hasattr(change.resource, "dns_name"):
            made = (resource for resource in self._live().of(type(change.resource)) if resource.name == change.name)
            return str(next((resource.dns_name for resource in made), ""))
        return str(getattr(change.resource, "dns_name", "")) if change.verb is Verb.DELETE else ""

    def _addresses(self) -> Iterator[str]:
        earlier = self._baseline.live
        present = [entry.resource for entry in self._live().entries.values()]
        for resource in (*earlier.load_balancers, *earlier.others, *present):
            if dns_name := getattr(resource, "dns_name", ""):
                yield from (resource.arn, dns_name)


def _may_be_in(build: Build, edit: Edit) -> bool:
    built, _ = build.standings.get(edit.obj.ref, (edit.obj, None))
    return version_number(built.metadata.resource_version) >= version_number(edit.obj.metadata.resource_version)


def _likelihood(pending: _Pending, change: Change) -> tuple[bool, bool]:
    return not pending.is_applied, pending.edit.obj.ref in change.owners
