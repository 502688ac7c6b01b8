"""What each binding has said that it needs of the node rules, and which have not said so yet."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pkg.k8s.bindings import BINDING_FINALIZER, Binding
from pkg.model.routing import canonical_cidr
from pkg.model.stack import Permission
from pkg.runtime.cache import Cache
from pkg.runtime.clock import Clock

LINGER = 300.0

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


@dataclass
class _Report:
    spec: object
    needs: frozenset[Need]
    transitional: frozenset[Need]  # needed now, and not kept once they are not
    lingering: dict[Need, float]  # no longer needed, and kept until then

    @property
    def counted(self) -> set[tuple[Need, bool]]:
        """Each need, and whether it only lingers."""
        return {(need, False) for need in self.needs | self.transitional} | {(need, True) for need in self.lingering}


@dataclass(frozen=True)
class AllNeeds:
    version: int  # changes whenever the rules may have to
    needed: list[Need]
    lingering: list[Need]
    is_settled: Callable[[str], bool]  # whether every need of a source is known
    is_complete: bool  # every binding has been listed


class NodeNeeds:
    def __init__(self, bindings: Cache[Binding], clock: Clock, in_view: Callable[[str], bool]) -> None:
        """`in_view` says whether all bindings that may name a source are visible to this controller."""
        self._bindings = bindings
        self._clock = clock
        self.in_view = in_view
        self._lock = threading.Lock()  # guards all the fields below
        self._reports: dict[str, _Report] = {}
        self._counts: Counter[tuple[Need, bool]] = Counter()
        self._silent: dict[str, set[str]] = {}  # source -> the bindings that name it and have not reported
        self._unreadable: set[str] = set()  # bindings that may name any source
        self.version = 1

    def binding_changed(self, old: Binding | None, new: Binding | None, initial: bool) -> None:
        new = None if new and new.cleaned_up else new
        with self._lock:
            if old:
                self._heard(old)
            if old and not new:
                self._record(old.key, None)
            elif new and ((report := self._reports.get(new.key)) is None or report.spec != _spec(new)):
                for source in sources_of(new):
                    self._silent.setdefault(source, set()).add(new.key)
                if new.unreadable and new.spec.networking is None and BINDING_FINALIZER in new.metadata.finalizers:
                    self._unreadable.add(new.key)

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

    def report(
        self,
        binding: Binding,
        needs: Iterable[Need],
        transitional: Iterable[Need] = (),
        *,
        complete: bool = True,
        linger: bool = True,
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
            self._record(binding.key, _Report(spec, needed, frozenset(transitional), lingering))
            if spec:
                self._heard(binding)
        return min(lingering.values()) - now if lingering else None

    def all(self) -> AllNeeds:
        # The order matters: a binding that is first listed after this check is not yet in the cache.
        synced = self._bindings.synced.is_set()
        with self._lock:
            version = self.version
            counted = list(self._counts)
            silent = set(self._silent)
            known = synced and not self._unreadable
        return AllNeeds(
            version,
            [need for need, lingers in counted if not lingers],
            [need for need, lingers in counted if lingers],
            lambda source: known and source not in silent and self.in_view(source),
            synced,
        )


def _spec(binding: Binding) -> object:
    return binding.metadata.uid, binding.spec, binding.deleting
