"""One pass over one stack: build, take the finalizers, deploy, report, let go."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from controller import metrics
from controller.parts import Parts, Pass
from controller.reconcilers.reporting import Reporter, Verdict
from controller.reconcilers.source import Outcome, Source
from pkg.aws.errors import AwsError
from pkg.building.context import Build, Context
from pkg.deploy.deployer import Progress, ReadAgain, Request
from pkg.deploy.plan import Change, Plan
from pkg.deploy.site import Refused
from pkg.k8s.api import ApiError
from pkg.k8s.meta import STATUS_ANNOTATION, Object, Ref
from pkg.model.problems import ConfigError, Problem
from pkg.model.stack import BACKEND_GROUP, Stack, StackId
from pkg.model.state import MemberRecord, State, with_both_members
from pkg.runtime.clock import backoff
from pkg.runtime.log import Log
from pkg.runtime.view import View
from pkg.runtime.workers import MAX_BACKOFF, Result, soonest

log = Log("deploy")
_LONGEST_REFUSAL = 600.0  # a retry may make and remove a member's first rules each time, so it is rare
_IN_USE_PATIENCE = 120.0


@dataclass
class Memory:
    """Lost with the leadership. Nothing depends on it but how soon something is tried, and what is said."""

    audit_due: bool = False
    objects: set[Ref] = field(default_factory=set)
    settled: Stack | None = None  # as last built, if AWS then held all of it
    refusals: dict[str, ConfigError] = field(default_factory=dict)  # by owner
    refused_stack: Stack | None = None
    refused_times: int = 0
    refused_until: float = 0
    waiting_since: float | None = None


class StackPass:
    def __init__(self, parts: Parts, source: Source, reporter: Reporter, stack_id: StackId, memory: Memory) -> None:
        self._parts, self._source, self._reporter, self._id, self._memory = parts, source, reporter, stack_id, memory
        self._build: Build | None = None
        self._changes: Plan = []
        self._problems: list[Problem] = []

    def run(self, view: View) -> Result:
        parts, memory = self._parts, self._memory
        try:
            live = parts.inventory.peek(self._id)
            thorough, memory.audit_due, reads = memory.audit_due, False, live.reads
            if thorough:
                live.stale, live.rule_limit = True, None
                if not parts.dry_run:
                    parts.states.restore(self._id)
            while True:
                try:
                    return self._attempt(view, lambda: live.reads > reads, thorough)
                except ReadAgain:
                    continue
        except Refused as refused:
            return self._remember(refused)
        except (AwsError, ApiError, ConfigError) as error:
            metrics.reconcile_failed(self._source.name, "deploy_model_error" if self._build else "build_model_error")
            objects = self._objects() if self._build else self._source.objects(self._id, view)
            self._reporter.failed(objects, error)
            memory.objects |= {obj.ref for obj in objects}
            self._problems += [Problem(obj.ref, "deployment", *_told(error)) for obj in objects]
            if self._build and not parts.dry_run:
                self._source.report(Outcome(self._id, self._build, live.snapshot(), [], self._problems, False))
            if isinstance(error, ConfigError):
                return Result(requeue_after=MAX_BACKOFF)
            return Result(failed=True)
        finally:
            parts.observe(Pass(self._id, self._build, self._changes, self._problems))

    def _objects(self) -> list[Object]:
        assert self._build
        return [*self._build.serving, *self._build.leaving]

    def _attempt(self, view: View, is_fresh: Callable[[], bool], thorough: bool) -> Result:
        parts = self._parts
        with metrics.stage(self._source.name, "build_model"):
            build = self._build = self._make(view)
        self._problems = list(build.problems)
        self._reporter.judged(self._id, build, self._memory.objects)
        self._memory.objects = {obj.ref for obj in (*build.serving, *build.broken, *build.leaving)}
        again = soonest(
            build.requeue_after, MAX_BACKOFF if any(problem.blocking for problem in build.problems) else None
        )
        request = build.stack and Request(build.stack, view, self._made, is_fresh(), thorough)
        if parts.dry_run:
            self._changes = parts.deployer.plan(request) if request else []
            self._reporter.would_change(self._id, self._changes)
            return Result(requeue_after=again)
        self._take_finalizers(build)
        with metrics.stage(self._source.name, "deploy_model"):
            progress = parts.deployer.deploy(request) if request else None
        return Result(requeue_after=soonest(again, self._conclude(build, progress)))

    def _make(self, view: View) -> Build:
        parts, memory = self._parts, self._memory
        context = Context(
            parts.settings, view, parts.facts, parts.states.get(self._id), parts.clock.now(), waits=not parts.dry_run
        )
        build = self._source.build(self._id, context)
        self._asked = build.stack
        if memory.refusals and build.stack != memory.refused_stack:
            memory.refusals, memory.refused_times = {}, 0
        elif memory.refusals and parts.clock.monotonic() >= memory.refused_until:
            memory.refusals = {}
        if not memory.refusals:
            return build
        return self._source.build(self._id, dataclasses.replace(context, refused=memory.refusals))

    def _remember(self, refused: Refused) -> Result:
        """The next pass builds without whoever is at fault."""
        memory = self._memory
        metrics.reconcile_failed(self._source.name, "deploy_model_error")
        if refused.owner in memory.refusals:
            self._reporter.failed(self._objects(), refused.fault)
            return Result(failed=True)
        memory.refused_times += not memory.refusals
        memory.refusals[refused.owner], memory.refused_stack = refused.fault, self._asked
        wait = backoff(memory.refused_times, MAX_BACKOFF, _LONGEST_REFUSAL)
        memory.refused_until = self._parts.clock.monotonic() + wait
        return Result(requeue_after=0)

    def _made(self, change: Change[Any]) -> None:
        log.info(str(change), stack=self._id, **({"risk": change.risk} if change.risk else {}))
        self._changes.append(change)
        if self._build and self._build.stack == self._memory.settled:
            self._reporter.repaired(self._build, change)

    def _take_finalizers(self, build: Build) -> None:
        """A member with a finalizer and no record may own any rule. So a new one first gets a record that owns none."""
        parts, finalizer = self._parts, self._source.finalizer(self._id)
        new = [obj for obj in (*build.serving, *build.claimed) if finalizer not in obj.metadata.finalizers]
        state = parts.states.get(self._id)
        blank = {str(obj.ref): MemberRecord() for obj in new if str(obj.ref) in build.state.members}
        parts.states.put(self._id, replace(state, members=blank | state.members))
        for obj in new:
            parts.writer.add_finalizer(self._source.kind, obj, finalizer)

    def _conclude(self, build: Build, progress: Progress | None) -> float | None:
        parts, memory, now = self._parts, self._memory, self._parts.clock.now()
        state = parts.states.get(self._id)
        held = bool(progress and progress.waiting)
        arriving = {str(obj.ref): state.arriving.get(str(obj.ref), now) for obj in build.arriving}
        unready = [
            obj for obj in build.arriving if progress and not self._has_arrived(obj, progress, arriving[str(obj.ref)])
        ]
        parts.states.put(self._id, self._next_state(build, progress, state, arriving))
        unfinished = bool(progress and (held or progress.remaining))
        memory.settled = None if unfinished else build.stack
        memory.waiting_since = (memory.waiting_since or now) if unfinished or unready else None
        waited = now - (memory.waiting_since or now)
        # While others hold the finalizer, they see the last deletions through.
        released = not held and (not unfinished or bool(build.serving or build.claimed))
        addressed = [obj for obj in build.serving if obj not in unready]
        live = parts.inventory.peek(self._id).snapshot()
        again = self._source.report(Outcome(self._id, build, live, addressed, build.problems, released))
        self._reporter.deployed(build, Verdict(progress, unready, bool(self._changes)))
        if progress and progress.in_use and waited > _IN_USE_PATIENCE:
            self._reporter.failed(self._objects(), progress.in_use)
        if progress and not unfinished:
            self._release_backend_group(build)
        for obj in build.leaving if released else ():
            parts.writer.remove_finalizer(self._source.kind, obj, self._source.finalizer(self._id), STATUS_ANNOTATION)
        return soonest(again, min(10, 1 + waited / 30) if memory.waiting_since else None)

    def _next_state(self, build: Build, progress: Progress | None, state: State, arriving: dict[str, float]) -> State:
        if progress is None:
            return replace(state, members=build.state.members, departed=build.state.departed)
        names = {move.group.name for move in progress.waiting.values()}
        warming = {name: since for name, since in state.warming.items() if name in names}
        members = with_both_members(state, build.state) if progress.waiting else build.state.members
        return replace(build.state, members=members, secrets=progress.secrets, warming=warming, arriving=arriving)

    def _has_arrived(self, obj: Object, progress: Progress, since: float) -> bool:
        """A member from another group shows this one's address only once this one can serve it."""
        parts = self._parts
        if self._source.shows_only(obj, parts.inventory.peek(self._id).snapshot()):
            return True
        groups = [group.arn for group in progress.stack.target_groups if group.owner == str(obj.ref)]
        if not progress.waiting and (
            not groups or any(h.healthy for arn in groups for h in parts.deployer.health(arn))
        ):
            return True
        if parts.clock.now() - since < parts.settings.switch_timeout:
            return False
        self._reporter.overdue(
            obj, "the new load balancer has no healthy target, and its address is shown all the same"
        )
        return True

    def _release_backend_group(self, build: Build) -> None:
        assert build.stack
        if any(BACKEND_GROUP in balancer.security_groups for balancer in build.stack.load_balancers):
            return
        if self._parts.backend_group.unclaim(self._id) or self._changes or build.leaving:
            self._parts.backend_group.release()


def _told(error: Exception) -> tuple[str, str]:
    return (error.wrong, error.remedy) if isinstance(error, ConfigError) else (str(error), "It is tried again")
