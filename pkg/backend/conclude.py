"""What follows from a pass over a binding: its faults, readiness gates, and when to come back. This is pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pkg.aws.errors import AwsError
from pkg.backend import borrowing, readiness, takeover
from pkg.backend.borrowing import Borrowing, ForeignGroup
from pkg.backend.memory import BindingMemory
from pkg.backend.observed import Wanted
from pkg.backend.old_targets import LONGEST_KEEP, KeepClock, remember_targets
from pkg.backend.outcome import Outcome
from pkg.backend.plan import TargetPlan
from pkg.backend.readiness import GateState
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import Binding
from pkg.k8s.meta import seconds_of
from pkg.k8s.pods import Pod
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.model.stack import Target
from pkg.model.targets import Targets
from pkg.runtime.clock import backoff
from pkg.runtime.workers import MAX_BACKOFF, soonest

KEEP_POLL = 1.0  # seconds between looks at the health of new targets, while old ones are kept
FIRST_DEBOUNCE = 0.1
LONGEST_DEBOUNCE = 0.5
_BURST_GAP = 1.0  # writes that are closer together than this are one burst
_MOST_REJECTIONS_TOLD = 10
_POLLS_AT_ONE_PACE = 15  # a wait for a new binding's first healthy target has no end, so its polls slow down


@dataclass(frozen=True)
class PassContext:
    """What is known of every pass, however it has ended."""

    binding: Binding
    memory: BindingMemory  # as the pass found it
    gated_pods: Sequence[Pod]  # all that have the binding's readiness gate
    settings: Settings
    missing_pod_delay: float  # the first delay of the "potentially ready" requeue
    now: float  # monotonic, after the writes
    wall_time: float
    has_served: bool  # the group is known to have had a healthy target


@dataclass
class Verdict:
    memory: BindingMemory  # for the next pass
    faults: dict[str, str] = field(default_factory=dict)  # message -> event reason; with any, the binding is not Ready
    warnings: list[tuple[str, str]] = field(default_factory=list)  # reason and message; these leave it Ready
    notes: list[tuple[str, str]] = field(default_factory=list)  # the same, for Normal events
    ready_reason: str = "SuccessfullyReconciled"
    stack_has_drifted: bool = False  # the target group has gone, and the binding's stack must make another

    gates: list[tuple[Pod, GateState]] = field(default_factory=list)
    awaiting_health: dict[Target, Pod] | None = None  # for the poller; None leaves it with those that it has

    failed: bool = False  # come back with a growing delay
    failure_may_pass: bool = False  # one of its errors is transient
    requeue_after: float | None = None
    debounce: float = 0

    # For the metrics.
    ungated_pods: int | None = None  # None leaves the gauge as it is
    pods_without_server_id: int = 0
    repaired_targets: int = 0
    seconds_to_register: list[float] = field(default_factory=list)

    @property
    def ready(self) -> tuple[bool, str, str]:
        """The status, reason and message of the binding's Ready condition."""
        for message, reason in self.faults.items():
            return False, reason, message
        return True, self.ready_reason, ""


def conclude(context: PassContext, wanted: Wanted, plan: TargetPlan, outcome: Outcome) -> Verdict:
    """Judge a pass that has come as far as a plan."""
    verdict = Verdict(context.memory)
    _judge_wanted(verdict, context, wanted)
    for failure in outcome.failures:
        _add_error(
            verdict, context, "FailedNetworkReconcile" if failure.of_node_rules else "FailedReconcile", failure.error
        )
    if plan.inheritance:
        verdict.faults[f"{plan.inheritance.wrong}. {takeover.REMEDY}."] = "Inherited"
    verdict.requeue_after = soonest(verdict.requeue_after, outcome.node_rule_expires_in, outcome.reread_in)

    if outcome.attempted:
        _judge_writes(verdict, context, wanted, plan, outcome)
        _judge_rejections(verdict, outcome)
        _judge_old_targets(verdict, context, plan)
        _judge_foreign_targets(verdict, context, plan)
        _judge_room(verdict, context, plan)
        _remember_targets(verdict, wanted, plan, outcome)

    if outcome.aborted_by:
        _abort(verdict, context, outcome.aborted_by)
    elif outcome.registered is not None:
        _judge_gates(verdict, context, wanted, outcome.registered)
        if not outcome.registered or wanted.backend_missing:
            _give_up_on_empty_group(verdict, context)
    return verdict


def note_borrowing(verdict: Verdict, group: ForeignGroup, standing: Borrowing) -> None:
    """Add what a binding is told that fills another namespace's target group, or has just left it."""
    wrong, remedy = group.fault.wrong, group.fault.remedy
    if standing is Borrowing.TRUSTED:
        verdict.ready_reason = borrowing.TRUSTED
    elif standing is Borrowing.SERVING:
        verdict.warnings.append(("Unguarded", f"{wrong}. It already serves, so that is left alone. {remedy}."))
    elif standing is Borrowing.REVOKED:
        verdict.faults = {f"{wrong}, so its targets are taken out. {remedy}.": borrowing.REVOKED} | verdict.faults


def conclude_failure(context: PassContext, wanted: Wanted | None, error: Exception) -> Verdict:
    """Judge a pass that an error has ended with no plan. `wanted` is None if it did not come that far."""
    verdict = Verdict(context.memory)
    if wanted:
        _judge_wanted(verdict, context, wanted)
    _abort(verdict, context, error)
    return verdict


def _judge_wanted(verdict: Verdict, context: PassContext, wanted: Wanted) -> None:
    """What the cluster's own objects give cause for. A change of those wakes the binding, so no fault is retried."""
    resolution = wanted.resolution
    _requeue_if_potentially_ready(verdict, context, resolution.potentially_ready)
    if wanted.backend_missing:
        verdict.faults[str(wanted.backend_missing)] = "BackendNotFound"
    if resolution.without_pod:
        endpoint = f"The endpoint {min(resolution.without_pod)} of {context.binding.service_key}"
        message = f"{endpoint} names no pod, so it is no target. Give it a targetRef, or register it yourself."
        verdict.warnings.append(("CheckSetting", message))
    variable = context.settings.quic_environment_variable_name
    for pod in wanted.without_server_id.values():
        message = f"{pod.ref} has no QUIC server id, and is not registered. Give its container the variable {variable}."
        verdict.faults[message] = "FailedReconcile"
    verdict.pods_without_server_id = len(wanted.without_server_id)


def _requeue_if_potentially_ready(verdict: Verdict, context: PassContext, potentially_ready: bool) -> None:
    """Come back, with a growing delay, for as long as an endpoint names a pod that the cache lacks.

    The pod-event watcher also wakes the binding when that pod arrives. Either is enough.
    """
    passes = context.memory.potentially_ready_passes + 1 if potentially_ready else 0
    verdict.memory = replace(verdict.memory, potentially_ready_passes=passes)
    if potentially_ready:
        first_delay = context.missing_pod_delay
        verdict.requeue_after = backoff(passes, first_delay, cap=max(MAX_BACKOFF, first_delay))


def _add_error(verdict: Verdict, context: PassContext, reason: str, error: Exception) -> None:
    verdict.faults[str(error)] = reason
    verdict.failed = True
    if isinstance(error, AwsError | ApiError) and error.transient:
        verdict.failure_may_pass = True
    if _is_group_missing(error) and context.binding.stack:
        verdict.stack_has_drifted = True


def _is_group_missing(error: Exception) -> bool:
    return isinstance(error, AwsError) and error.code == "TargetGroupNotFound"


def _abort(verdict: Verdict, context: PassContext, error: Exception) -> None:
    _add_error(verdict, context, "FailedCleanup" if context.binding.deleting else "FailedReconcile", error)
    verdict.gates = [(pod, readiness.shut("RegistrationFailed", str(error))) for pod in context.gated_pods]
    is_mistake = isinstance(error, ConfigError)
    if is_mistake or _is_group_missing(error):  # after any other error, the group may be serving
        _give_up_on_empty_group(verdict, context)


def _give_up_on_empty_group(verdict: Verdict, context: PassContext) -> None:
    """Open the shut gates in the end, if the binding has never served and cannot even register a target."""
    if context.has_served:
        return
    has_given_up = readiness.has_given_up(context.gated_pods, context.binding.gate)
    gates = []
    for pod, shut_state in verdict.gates:
        state, seconds_left = readiness.in_empty_group(pod, shut_state, has_given_up, context.wall_time)
        gates.append((pod, state))
        verdict.requeue_after = soonest(verdict.requeue_after, seconds_left)
    verdict.gates = gates


def _judge_writes(verdict: Verdict, context: PassContext, wanted: Wanted, plan: TargetPlan, outcome: Outcome) -> None:
    if not outcome.writes:
        return
    # A lone change waits for nothing. The pause after it gathers the rest of a burst into fewer calls.
    if context.now - context.memory.last_write_at < _BURST_GAP:
        verdict.debounce = min(LONGEST_DEBOUNCE, context.memory.debounce * 2)
    else:
        verdict.debounce = FIRST_DEBOUNCE
    verdict.memory = replace(verdict.memory, last_write_at=context.now, debounce=verdict.debounce)

    pods = wanted.resolution.pods()
    bound_at = seconds_of(context.binding.metadata.creation_timestamp)
    for write in outcome.writes:
        if plan.repairs_drift:
            verdict.repaired_targets += len(write.targets)
        elif write.verb == "register":
            for target in write.targets:
                ready_at = seconds_of(pods[target].ready_since) if target in pods else 0
                if ready_at > bound_at:  # a pod that was ready before it had a binding did not wait for us
                    verdict.seconds_to_register.append(max(0, write.at - ready_at))


def _judge_rejections(verdict: Verdict, outcome: Outcome) -> None:
    verdict.memory = replace(verdict.memory, rejected=outcome.rejected, needs_node_zone=outcome.needs_node_zone)
    for target in sorted(outcome.rejected)[:_MOST_REJECTIONS_TOLD]:
        error = outcome.rejected[target]
        message = f"AWS rejected the target {target} with {error.code}: {error.message}. It is tried again."
        verdict.faults[message] = "TargetRejected"
        verdict.failed = True


def _judge_old_targets(verdict: Verdict, context: PassContext, plan: TargetPlan) -> None:
    clock = None
    if plan.kept_old_targets:
        clock = plan.keep_clock or KeepClock(began_at=context.now, counts_from=context.now)
        verdict.requeue_after = soonest(verdict.requeue_after, KEEP_POLL)
    verdict.memory = replace(verdict.memory, keep_clock=clock)
    if plan.keep_timed_out:
        message = f"No new target was healthy {LONGEST_KEEP:.0f} s after the Service changed. The old ones go."
        verdict.warnings.append(("HoldTimedOut", message))


def _judge_foreign_targets(verdict: Verdict, context: PassContext, plan: TargetPlan) -> None:
    polls = 0
    if plan.foreign_targets:
        message = (
            "The group has targets that this new binding did not register. They stay until one of its own is healthy."
        )
        verdict.notes.append(("KeepingForeignTargets", message))
        if plan.backends or not plan.knows_all_backends:  # with no target of its own, only a pod can change anything
            polls = context.memory.foreign_polls + 1
            delay = backoff(1 + polls // _POLLS_AT_ONE_PACE, KEEP_POLL, cap=MAX_BACKOFF)
            verdict.requeue_after = soonest(verdict.requeue_after, delay)
    verdict.memory = replace(verdict.memory, foreign_polls=polls)


def _judge_room(verdict: Verdict, context: PassContext, plan: TargetPlan) -> None:
    if plan.left_out and not plan.kept_old_targets:  # otherwise there is room once the old targets go
        limit = context.settings.max_targets_per_target_group
        verdict.faults[f"Some targets are left out: --max-targets-per-target-group is {limit}"] = "FailedReconcile"


def _remember_targets(verdict: Verdict, wanted: Wanted, plan: TargetPlan, outcome: Outcome) -> None:
    resolution = wanted.resolution
    in_sync = not (verdict.faults or plan.kept_old_targets or plan.foreign_targets or outcome.aborted_by)
    verdict.memory = replace(verdict.memory, in_sync_with=frozenset(resolution.targets) if in_sync else None)
    if outcome.registered is not None:
        seen = remember_targets(verdict.memory.seen, resolution, outcome.registered)
        never_seen = frozenset(outcome.registered.keys() - seen.keys())
        if verdict.memory.never_seen is not None:
            never_seen &= verdict.memory.never_seen
        verdict.memory = replace(verdict.memory, seen=seen, never_seen=never_seen)


def _judge_gates(verdict: Verdict, context: PassContext, wanted: Wanted, registered: Targets) -> None:
    """Hand the registered pods whose gates are shut to the poller, and say why each other gate stays shut."""
    gate = context.binding.gate
    pods = wanted.resolution.pods()
    verdict.ungated_pods = sum(gate not in pod.gates for pod in pods.values())
    verdict.awaiting_health = {
        target: pod for target, pod in pods.items() if target in registered and pod.waits_for(gate)
    }
    polled_keys = {pod.key for pod in verdict.awaiting_health.values()}
    wanted_keys = {pod.key for pod in pods.values()}
    for pod in context.gated_pods:
        if pod.key in polled_keys or not pod.waits_for(gate):
            continue
        state = readiness.while_unregistered(pod, pod.key in wanted_keys, wanted.resolution.service, verdict.faults)
        if state:
            verdict.gates.append((pod, state))
