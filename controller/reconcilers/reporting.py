"""Telling users how their stack is doing, by statuses, events and metrics. What to tell is decided in `conclude`."""

import contextlib
from collections.abc import Iterable, Sequence

from controller.reconcilers import metrics
from controller.reconcilers.source import Source
from controller.reconcilers.status_annotations import StatusAnnotations
from pkg.aws.errors import AwsError
from pkg.building.context import INVALID, Build, Standing
from pkg.building.quotas import quota_usage
from pkg.deploy.change import Change
from pkg.deploy.conclude.verdict import Verdict
from pkg.deploy.plan import takeover
from pkg.k8s.api import ApiError
from pkg.k8s.meta import Object, Ref
from pkg.k8s.status_annotation import FIRST_MESSAGE, MOVING_UNTIL, has_reason, is_our_record
from pkg.model.stack import Stack, StackId
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.workers import Result, soonest
from pkg.runtime.writer import Writer

log = Log("report")


class Reporter:
    def __init__(
        self, source: Source, caches: Caches, writer: Writer, statuses: StatusAnnotations, events: Events, clock: Clock
    ) -> None:
        self._source = source
        self._caches = caches
        self._writer = writer
        self._statuses = statuses
        self._events = events
        self._clock = clock

    @property
    def annotates(self) -> bool:
        """Whether every object gets `lbc/status`."""
        return self._statuses.is_on_every_object

    def built(self, stack_id: StackId, build: Build, earlier: set[Ref], *, inherited: bool) -> None:
        """Tells of a build's problems before it is deployed, since that may take long."""
        errors: dict[Ref, list[str]] = {}
        for problem in build.problems:
            if obj := self._caches.find(problem.object):
                reason = problem.reason or ("FailedBuildModel" if problem.blocking else "CheckSetting")
                self._events.warning(obj, reason, problem.detail)
            if problem.blocking:
                errors.setdefault(problem.object, []).append(problem.detail)
        for obj in build.objects(*INVALID):
            self._statuses.put(obj, "Invalid", " ".join(errors.get(obj.ref, ())), inherited=inherited)
        for obj in build.objects(Standing.PAUSED):
            self._statuses.put(obj, "Paused", "its edits and its drift wait for lbc/paused to go", inherited=inherited)
        metrics.paused(str(stack_id), build.paused, self._clock)
        self._statuses.forget(earlier - build.standings.keys())
        for usage in quota_usage(build.stack) if build.stack else ():
            metrics.quota_usage(str(stack_id), usage.quota, usage.ratio if usage.ratio >= 0.5 else None)

    def leave_record(self, objects: Sequence[Object]) -> None:
        """Writes a status now, unless one of the objects has one that counts as our record."""
        if self.annotates and not any(is_our_record(self._caches.find(obj.ref) or obj) for obj in objects):
            self._statuses.put(objects[0], "Switching", FIRST_MESSAGE)
            self._statuses.write_now(objects[0])

    def concluded(self, stack_id: StackId, verdict: Verdict, changes: Sequence[Change]) -> Result:
        """Tells of the verdict, removes the finalizers that may go, and returns when to come back."""
        self._tell_of_failures(verdict)
        self._tell_of_hold(stack_id, verdict)
        if verdict.observed_live:
            metrics.expiries(verdict.observed_live, self._clock)
        status_poll = self._source.report(verdict)
        self._put_statuses(verdict)
        all_released = self._release(stack_id, verdict.released)
        if verdict.has_failed:
            metrics.reconcile_failed(self._source.name, "deploy_model_error")
        requeue_after = soonest(verdict.poll_after, verdict.retry_after, status_poll)
        return Result(requeue_after=requeue_after, failed=verdict.backs_off or not all_released)

    def prepare_statuses(self, stack_id: StackId, objects: Sequence[Object]) -> None:
        """Only an object with the finalizer gets a status, and a pass may have failed before it added that."""
        for obj in objects:
            current = self._caches.find(obj.ref) or obj
            if not self._source.has_finalizer(current, stack_id):
                with contextlib.suppress(ApiError):
                    self._source.add_finalizer(self._writer, current, stack_id, {})

    def failed(self, objects: Iterable[Object], error: Exception, *, inherited: bool = False) -> None:
        is_throttling = isinstance(error, AwsError) and error.throttled
        for obj in objects:
            if not is_throttling:
                self._events.warning(obj, self._source.failure_reason(obj), str(error))
            self._statuses.put(obj, "Failed", str(error), inherited=inherited)
            self._source.report_failure(obj, error)

    def forget(self, stack_id: StackId, objects: set[Ref]) -> None:
        metrics.inherited(str(stack_id), 0)
        metrics.paused(str(stack_id), {}, self._clock)
        metrics.expiries(Stack(stack_id), self._clock)
        self._statuses.forget(objects)
        for usage in quota_usage(Stack(stack_id)):
            metrics.quota_usage(str(stack_id), usage.quota, None)

    def _tell_of_failures(self, verdict: Verdict) -> None:
        for problem in (*verdict.breaches, *verdict.warnings):
            if obj := self._caches.find(problem.object):
                self._events.warning(obj, problem.reason or "CheckSetting", problem.detail)
        for notice in verdict.notices:
            if not notice.owners:
                log.warning(str(notice.fault))
            for obj in filter(None, map(self._caches.find, notice.owners)):
                self._events.warning(obj, self._source.failure_reason(obj), str(notice.fault))

    def _tell_of_hold(self, stack_id: StackId, verdict: Verdict) -> None:
        hold = verdict.hold
        metrics.inherited(str(stack_id), len(hold.changes) if hold else 0)
        if hold:
            for obj in verdict.held_objects:
                self._events.warning(obj, "Inherited", takeover.event_message(hold))
                self._statuses.put(obj, "Inherited", str(verdict.held), inherited=True)

    def _put_statuses(self, verdict: Verdict) -> None:
        for owner, status in verdict.statuses.items():
            obj = verdict.build.object_of(owner)
            if status.reason == "Applied":
                self._tell_of_success(obj, was_changed=owner in verdict.changed)
            moving = {MOVING_UNTIL: status.moving_until} if status.moving_until else {}
            self._statuses.put(obj, status.reason, status.message, details=verdict.status_details | moving)
            if status.event:
                self._events.normal(obj, status.event, status.message[:1].upper() + status.message[1:])
        for owner, wrong in verdict.overdue:
            if overdue := self._caches.find(owner):
                message = f"After the longest wait, {wrong}. Run `lbc explain` on this object."
                self._events.warning(overdue, "SwitchTimedOut", message)

    def _tell_of_success(self, obj: Object, *, was_changed: bool) -> None:
        """The last event of an object that has been mended says so, though it may have had that event before."""
        was_failing = self._statuses.was_failing(obj)
        if was_failing:
            self._events.forget(obj, "SuccessfullyReconciled", "FailedBuildModel", self._source.failure_reason(obj))
        if was_changed or was_failing or has_reason(obj, "Invalid", "Failed", "Inherited", "Unguarded"):
            self._events.normal(obj, "SuccessfullyReconciled", "Successfully reconciled")

    def _release(self, stack_id: StackId, objects: Sequence[Object]) -> bool:
        """Removes their finalizers, and returns whether all have gone."""
        all_released = True
        for obj in objects:
            try:
                self._source.remove_finalizer(self._writer, obj, stack_id)
            except ApiError as error:
                self.failed([obj], error)
                all_released = False
        return all_released


class DryRunReporter(Reporter):
    """Logs what would change, when that differs from the last time."""

    def __init__(
        self, source: Source, caches: Caches, writer: Writer, statuses: StatusAnnotations, events: Events, clock: Clock
    ) -> None:
        super().__init__(source, caches, writer, statuses, events, clock)
        self._logged: dict[StackId, list[str]] = {}

    def prepare_statuses(self, stack_id: StackId, objects: Sequence[Object]) -> None:
        return

    def concluded(self, stack_id: StackId, verdict: Verdict, changes: Sequence[Change]) -> Result:
        self._tell_of_failures(verdict)
        self._tell_of_hold(stack_id, verdict)
        described = [str(change) for change in changes]
        if described != self._logged.get(stack_id, []):
            for change in changes:
                log.info(f"would {change}", stack=stack_id, **_risk(change))
        self._logged[stack_id] = described
        metrics.pending_changes(str(stack_id), len(changes))
        return Result(requeue_after=verdict.poll_after)  # nothing was tried, so nothing is tried again

    def forget(self, stack_id: StackId, objects: set[Ref]) -> None:
        super().forget(stack_id, objects)
        self._logged.pop(stack_id, None)
        metrics.pending_changes(str(stack_id), 0)


def _risk(change: Change) -> dict[str, str]:
    return {"risk": change.risk} if change.risk else {}
