"""What each binding has said that it needs of the node rules, and which have not said so yet."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from pkg.k8s.bindings import BINDING_FINALIZER, INHERITED_ANNOTATION, Binding
from pkg.model.routing import canonical_cidr
from pkg.model.stack import Permission
from pkg.runtime.cache import Cache
from pkg.runtime.clock import Clock

LINGER = 300.0
_SUCCESSION = 10.0  # seconds for a stack to make a binding again, after it has let the deleted one go

Need = tuple[str, Permission]  # the security group, and what it must admit


def sources_of(binding: Binding) -> set[str]:
    sources = set()
    for rule in binding.spec.networking.ingress if binding.spec.networking else ():
        for peer in rule.peers:
            if peer.security_group:
                sources.add(peer.security_group.group_id)
            elif peer.ip_block:
                try:
                    sources.add(canonical_cidr(peer.ip_block.cidr))
                except ValueError:
                    continue  # the binding's reconciler reports it
    return sources


class _Why(Enum):
    """Why a rule is to be there."""

    NEEDED = auto()
    LINGERING = auto()
    INHERITED = auto()


@dataclass
class _Report:
    spec: object
    needs: frozenset[Need]
    transitional: frozenset[Need]  # needed now, and not kept once they are not
    lingering: dict[Need, float]  # no longer needed, and kept until then
    inherited: frozenset[Need]  # held by the takeover guard

    @property
    def counted(self) -> set[tuple[Need, _Why]]:
        counted = {(need, _Why.NEEDED) for need in self.needs | self.transitional}
        counted.update((need, _Why.LINGERING) for need in self.lingering)
        counted.update((need, _Why.INHERITED) for need in self.inherited)
        return counted


@dataclass(frozen=True)
class AllNeeds:
    version: int  # changes whenever the rules may have to
    needed: list[Need]
    lingering: list[Need]
    inherited: list[Need]
    is_settled: Callable[[str], bool]  # whether every need of a source is known
    is_complete: bool  # every binding has been listed


class NodeNeeds:
    def __init__(
        self,
        bindings: Cache[Binding],
        clock: Clock,
        in_view: Callable[[str], bool],
        stacks_have_bindings: Callable[[], bool],
    ) -> None:
        """`in_view` says whether all bindings that may name a source are visible to this controller.

        The last leader may have died between a binding and its successor, so no rule is narrowed until
        `stacks_have_bindings`.
        """
        self._stacks_have_bindings = stacks_have_bindings
        self._bindings = bindings
        self._clock = clock
        self.in_view = in_view
        self._lock = threading.Lock()  # guards all the fields below
        self._reports: dict[str, _Report] = {}
        self._counts: Counter[tuple[Need, _Why]] = Counter()
        self._silent: dict[str, set[str]] = {}  # source -> the bindings that name it and have not reported
        self._unreadable: set[str] = set()  # bindings that may name any source
        self._untaken: set[str] = set()  # upstream's bindings that the takeover guard has not judged yet
        self._may_inherit: set[str] = set()  # bindings that may hold a rule of any source, and have not reported
        self._successions: dict[str, tuple[float, set[str]]] = {}  # by target group: until when, and for which sources
        self._awaits_stacks = True
        self.version = 1

    def binding_changed(self, old: Binding | None, new: Binding | None, initial: bool) -> None:
        new = None if new and new.cleaned_up else new
        with self._lock:
            if old:
                self._heard(old)
            if old and (new is None or new.deleting or new.metadata.uid != old.metadata.uid):
                self._untaken.discard(old.key)
                self._stop_waiting_for(old.key)
            if new and (old is None or new.metadata.uid != old.metadata.uid):
                if new.is_upstreams:
                    self._untaken.add(new.key)
                if new.is_upstreams or (INHERITED_ANNOTATION in new.metadata.annotations and not new.deleting):
                    self._may_inherit.add(new.key)
            if new and not new.deleting and self._successions.pop(new.spec.target_group_arn, None):
                self.version += 1
            if old and not new:
                self._await_successor(old)
                self._record(old.key, None)
            elif new and ((report := self._reports.get(new.key)) is None or report.spec != _spec(new)):
                for source in sources_of(new):
                    self._silent.setdefault(source, set()).add(new.key)
                if new.unreadable and new.spec.networking is None and BINDING_FINALIZER in new.metadata.finalizers:
                    self._unreadable.add(new.key)

    def _await_successor(self, gone: Binding) -> None:
        """Narrow no rule of a stack's binding that has gone with no clean-up, since its targets still serve."""
        report = self._reports.get(gone.key)
        has_cleaned_up = report is not None and report.spec == _spec(gone) and not report.needs
        if gone.stack and gone.deleting and not gone.cleaned_up and not has_cleaned_up:
            self._successions[gone.spec.target_group_arn] = self._clock.monotonic() + _SUCCESSION, sources_of(gone)

    def awaits_stacks(self) -> bool:
        """Whether the stacks have yet to make their bindings under this leader."""
        with self._lock:
            if self._awaits_stacks and self._stacks_have_bindings():
                self._awaits_stacks = False
                self.version += 1
            return self._awaits_stacks

    def awaits_successors(self) -> bool:
        """Whether a binding is still expected to take a deleted one's place. Those that are overdue are given up."""
        awaits_stacks = self.awaits_stacks()
        with self._lock:
            now = self._clock.monotonic()
            for arn in [arn for arn, (until, _) in self._successions.items() if until <= now]:
                del self._successions[arn]
                self.version += 1
            return awaits_stacks or bool(self._successions)

    def awaits_takeover(self, binding: Binding) -> bool:
        """Whether a binding was upstream's when this leader first saw it, and has not been taken over since."""
        return binding.key in self._untaken

    def taken_over(self, binding: Binding) -> None:
        with self._lock:
            self._untaken.discard(binding.key)

    def report_only_inherited(self, binding: Binding, inherited: Iterable[Need]) -> None:
        """For a binding that cannot say what it needs, and must not stop the revocations of all other sources."""
        with self._lock:
            if binding.key in self._may_inherit:
                self._record(binding.key, _Report(None, frozenset(), frozenset(), {}, frozenset(inherited)))
                self._stop_waiting_for(binding.key)

    def _stop_waiting_for(self, key: str) -> None:
        if key in self._may_inherit:
            self._may_inherit.discard(key)
            if not self._may_inherit:
                self.version += 1

    def _heard(self, binding: Binding) -> None:
        if binding.key in self._unreadable:
            self._unreadable.discard(binding.key)
            self.version += 1
        for source in sources_of(binding):
            if binding.key in (keys := self._silent.get(source, ())):
                self._silent[source].discard(binding.key)
                if not keys:
                    del self._silent[source]
                    self.version += 1

    def _record(self, key: str, report: _Report | None) -> None:
        before = self._reports.pop(key, None)
        old = before.counted if before else set()
        new = report.counted if report else set()
        if report:
            self._reports[key] = report
        for need in new - old:
            self._counts[need] += 1
            if self._counts[need] == 1:
                self.version += 1
        for need in old - new:
            self._counts[need] -= 1
            if not self._counts[need]:
                del self._counts[need]
                self.version += 1

    def has_heard(self, binding: Binding) -> bool:
        report = self._reports.get(binding.key)
        return bool(report and report.counted)

    def of(self, binding: Binding) -> frozenset[Need] | None:
        """What a binding needs, or None if it has not said so for its present spec."""
        report = self._reports.get(binding.key)
        return report.needs if report and report.spec == _spec(binding) else None

    def report(
        self,
        binding: Binding,
        needs: Iterable[Need],
        transitional: Iterable[Need] = (),
        *,
        complete: bool = True,
        linger: bool = True,
        inherited: Iterable[Need] = (),
    ) -> float | None:
        """Say what a binding needs. Returns the seconds until a rule that it only lingers on can go."""
        now, needed = self._clock.monotonic(), frozenset(needs)
        with self._lock:
            current = self._bindings.get(binding.key)
            if current is None or _spec(current) != _spec(binding):
                return None  # it is in the queue again
            before = self._reports.get(binding.key)
            lingering: dict[Need, float] = {}
            if before and linger and before.spec == _spec(binding):
                lingering = dict.fromkeys(before.needs, now + LINGER) | before.lingering
                lingering = {need: until for need, until in lingering.items() if need not in needed and until > now}
            if not complete and before:
                needed, lingering = needed | before.needs, {}
            # An incomplete first report does not count as one: what the binding needs beyond it is unknown.
            spec = _spec(binding) if complete or (before and before.spec == _spec(binding)) else None
            self._record(binding.key, _Report(spec, needed, frozenset(transitional), lingering, frozenset(inherited)))
            self._stop_waiting_for(binding.key)
            if spec:
                self._heard(binding)
        return min(lingering.values()) - now if lingering else None

    def all(self) -> AllNeeds:
        # The order matters: a binding that is first listed after this check is not yet in the cache.
        synced = self._bindings.synced.is_set()
        self.awaits_successors()
        with self._lock:
            version = self.version
            counted = list(self._counts)
            silent = set(self._silent).union(*(sources for _, sources in self._successions.values()))
            known = synced and not (self._unreadable or self._may_inherit or self._awaits_stacks)
        return AllNeeds(
            version,
            [need for need, why in counted if why is _Why.NEEDED],
            [need for need, why in counted if why is _Why.LINGERING],
            [need for need, why in counted if why is _Why.INHERITED],
            lambda source: known and source not in silent and self.in_view(source),
            synced,
        )


def _spec(binding: Binding) -> object:
    return binding.metadata.uid, binding.spec, binding.deleting
