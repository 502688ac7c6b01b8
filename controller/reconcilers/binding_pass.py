"""One pass over one binding. Terminating targets go first; node rules widen; new targets come; the old ones go."""

import dataclasses
from dataclasses import dataclass, field

from msgspec.structs import replace

from controller import metrics
from controller.parts import Parts
from controller.reconcilers.binding_status import put_ready
from pkg.annotations import own
from pkg.aws import lookups
from pkg.aws.errors import AwsError
from pkg.aws.targets import Placement
from pkg.backend import metrics as target_metrics
from pkg.backend.gates import Gates
from pkg.backend.holding import LONGEST_HOLD, Holder
from pkg.backend.ledger import Ledger
from pkg.backend.needs import needs_of
from pkg.backend.placing import Placer
from pkg.backend.poller import GatePoller
from pkg.backend.registration import Registrar, TargetDiff, Targets, diff_targets
from pkg.backend.resolver import BackendMissing, Resolution, resolve
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, Binding, BindingSpec
from pkg.k8s.meta import seconds_of
from pkg.k8s.pods import POD
from pkg.model.problems import ConfigError, Problem, Problems
from pkg.model.stack import Target
from pkg.networking.node_rules import sources_of
from pkg.runtime.clock import backoff
from pkg.runtime.log import Log
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View
from pkg.runtime.workers import MAX_BACKOFF, Result, soonest

log = Log("targets")
NAME = "targetGroupBinding"
_CHECKPOINTS = ("elbv2.k8s.aws/checkpoint", "elbv2.k8s.aws/checkpoint-timestamp")
_FIRST_REST, _LONGEST_REST = 0.1, 0.5
_HOLD_POLL = 1.0


@dataclass
class Memory:
    uid: str
    arn: str = ""
    looked_up: BindingSpec | None = None
    audit_due: bool = False
    settled: frozenset[Target] | None = None  # what was wanted, if AWS then had just that
    misses: int = 0  # passes in a row whose endpoints were ahead of the pod cache
    rejected: set[Target] = field(default_factory=set)
    needs_zone: bool = False
    last_write: float = 0
    rest: float = 0
    holder: Holder = field(default_factory=Holder)
    ledger: Ledger | None = None


class BindingPass:
    def __init__(self, parts: Parts, gates: Gates, poller: GatePoller, binding: Binding, memory: Memory) -> None:
        self._parts, self._gates, self._poller, self._binding, self._memory = parts, gates, poller, binding, memory
        self._aws = parts.aws.as_role(binding.spec.iam_role_arn_to_assume, binding.spec.assume_role_external_id)
        self._faults: dict[str, str] = {}  # message -> the event's reason
        self._again: float | None = None
        self._planned: tuple[list[Target], list[Target]] = [], []
        self._wrote = self._failed = self._repairing = False

    def run(self, view: View) -> Result:
        parts, binding, memory = self._parts, self._binding, self._memory
        if binding.deleting and BINDING_FINALIZER not in binding.metadata.finalizers:
            return Result()
        try:
            if binding.deleting:
                self._clean_up()
                return Result()
            if not parts.dry_run:
                parts.writer.add_finalizer(BINDING, binding, BINDING_FINALIZER)
            with metrics.stage(NAME, "reconcile_targetgroupbinding"):
                self._fill(view)
        except (AwsError, ApiError, ConfigError) as error:
            self._fault("FailedCleanup" if binding.deleting else "FailedReconcile", error)
            for pod in parts.caches[POD].find("gate", binding.gate_key):
                self._gates.keep_shut(pod, binding.gate, "RegistrationFailed", str(error))
        self._report()
        if self._wrote:  # a lone change waits for nothing; the rest of a burst is gathered
            now = parts.clock.monotonic()
            memory.rest = min(_LONGEST_REST, memory.rest * 2) if now - memory.last_write < 1 else _FIRST_REST
            memory.last_write = now
        return Result(self._again, self._failed, memory.rest if self._wrote else 0)

    def _fault(self, reason: str, error: object, *, retry: bool = True) -> None:
        self._faults[str(error)] = reason
        self._failed |= retry

    def _identified(self) -> Binding:
        """The webhook fills in what AWS knows, but it may have been away."""
        binding, memory, spec = self._binding, self._memory, self._binding.spec
        if not (spec.target_group_arn and spec.target_type) or (spec.iam_role_arn_to_assume and not spec.vpc_id):
            if memory.looked_up is None:
                named = spec.target_group_arn or spec.target_group_name
                found = lookups.describe(self._aws, lookups.GROUP, [named]) if named else []
                if not found:
                    raise ConfigError(
                        f"there is no target group {named!r}", "Correct targetGroupARN or targetGroupName"
                    )
                memory.looked_up = spec.completed_by(found[0])
            names = ("target_group_arn", "target_type", "ip_address_type", "target_group_protocol", "vpc_id")
            binding = replace(binding, spec=replace(spec, **{name: getattr(memory.looked_up, name) for name in names}))
        memory.arn = binding.spec.target_group_arn
        return binding

    def _rival(self, binding: Binding, view: View) -> Binding | None:
        """Two bindings of one group would each deregister the other's targets. The older has it."""
        others = [
            b
            for b in view.find(BINDING, "arn", binding.spec.target_group_arn)
            if not b.deleting or b.key == binding.key
        ]
        if all(other.spec.multi_cluster_target_group for other in others):
            return None
        oldest = min(others, key=lambda other: (other.metadata.creation_timestamp or "", other.key))
        return None if oldest.key == binding.key else oldest

    def _ledger(self) -> Ledger | None:
        if not self._binding.spec.multi_cluster_target_group:
            self._memory.ledger = None
        elif self._memory.ledger is None:
            self._memory.ledger = Ledger(self._parts.writer, self._binding)
        return self._memory.ledger

    def _fill(self, view: View) -> None:
        parts, memory, binding = self._parts, self._memory, self._identified()
        if rival := self._rival(binding, view):
            parts.node_rules.report(self._binding, ())
            raise ConfigError(
                f"{rival.ref} already fills this target group", "Delete one, or make both multiClusterTargetGroup"
            )
        self._check_annotations()
        try:
            resolution = resolve(binding, view, parts.caches[POD], parts.settings)
        except BackendMissing as missing:
            self._fault("BackendNotFound", missing, retry=False)
            resolution = Resolution()
        memory.misses = memory.misses + 1 if resolution.potentially_ready else 0
        if memory.misses:
            self._again = backoff(
                memory.misses, parts.tuning.missing_pod_delay, max(MAX_BACKOFF, parts.tuning.missing_pod_delay)
            )
        placer = Placer(binding, resolution, parts.discovery, parts.settings)
        for pod in placer.without_server_id.values():
            target_metrics.server_id_missing(binding.namespace, binding.name)
            self._fault("FailedReconcile", placer.explain(pod), retry=False)
        if memory.audit_due:
            parts.targets.forget(memory.arn)
            memory.audit_due, memory.ledger, self._repairing = False, None, memory.settled == resolution.targets.keys()
        registrar, ledger = Registrar(self._aws, parts.targets, memory.arn), self._ledger()
        change = diff_targets(resolution, placer.server_ids, registrar.registered(), ledger.targets if ledger else None)
        change = dataclasses.replace(change, join=[t for t in change.join if t not in placer.without_server_id])
        if parts.dry_run:
            self._would(change)
            self._report_needs(resolution, complete=not resolution.kept)
            return
        memory.settled = None
        self._apply(binding, resolution, change, registrar, placer)
        memory.settled = None if self._faults or self._again == _HOLD_POLL else frozenset(resolution.targets)
        self._watch_gates(binding, resolution, registrar.registered())

    def _check_annotations(self) -> None:
        problems = Problems()
        own.FAMILY.check_keys(self._binding, problems)
        own.FAMILY.check_values(self._binding, problems)
        for problem in problems:
            self._parts.events.warning(self._binding, "CheckSetting", problem.detail)

    def _would(self, change: TargetDiff) -> None:
        leaving = [*change.leave_first, *change.leave]
        metrics.pending_changes(f"{Binding.KIND}:{self._binding.key}", len(change.join) + len(leaving))
        self._planned = change.join, leaving
        for verb, targets in (("register", change.join), ("deregister", leaving)):
            if targets:
                log.info(f"would {verb} targets", binding=self._binding.key, targets=sorted(map(str, targets)))

    def _apply(
        self, binding: Binding, resolution: Resolution, change: TargetDiff, registrar: Registrar, placer: Placer
    ) -> None:
        parts, memory, ledger = self._parts, self._memory, self._memory.ledger
        if change:
            self._drop_checkpoint()
        self._deregister(registrar, change.leave_first)
        self._open_nodes(resolution, complete=not resolution.kept & registrar.registered().keys())
        joining = self._within_limit(change, len(registrar.registered()))
        if ledger:  # first, so that a target is never registered and unknown to be ours
            ledger.write(ledger.targets | {t: Placement(None, placer.server_ids.get(t)) for t in resolution.targets})
        self._register(registrar, placer, joining, resolution)
        held = memory.holder.hold(
            self._aws, binding, resolution, change.leave, parts.caches[POD], parts.clock.monotonic()
        )
        if held:
            self._again = soonest(self._again, _HOLD_POLL)
        elif memory.holder.expired:
            message = f"No new target was healthy {LONGEST_HOLD:.0f} s after the selector changed. The old pods go."
            parts.events.warning(binding, "HoldTimedOut", message)
        self._deregister(registrar, {target: found for target, found in change.leave.items() if target not in held})
        registered = registrar.registered()
        memory.holder.note(resolution, registered)
        if ledger:
            ledger.write(
                {t: found for t, found in ledger.targets.items() if t in registered or t in resolution.targets}
            )

    def _drop_checkpoint(self) -> None:
        """Upstream skips a binding whose endpoints match this, so it must not outlive the targets that it describes."""
        if stale := [key for key in _CHECKPOINTS if key in self._binding.metadata.annotations]:
            self._parts.writer.patch(BINDING, self._binding, {"metadata": {"annotations": dict.fromkeys(stale)}})

    def _open_nodes(self, resolution: Resolution, complete: bool) -> None:
        """Only a failure that is likely to pass delays registration: the rule may well be there by other means."""
        try:
            self._report_needs(resolution, complete)
            self._sync_node_rules()
        except RequeueAfter as later:
            self._again = soonest(self._again, later.seconds)
        except AwsError as error:
            if error.passing:
                raise
            self._fault("FailedNetworkReconcile", error)

    def _report_needs(self, resolution: Resolution, complete: bool) -> None:
        needs = needs_of(self._binding, resolution.targets, self._parts.interfaces)
        for fault in needs.faults.values():
            self._fault("FailedNetworkReconcile", fault)
        complete, linger = complete and not needs.faults, bool(resolution.service)
        self._again = soonest(
            self._again, self._parts.node_rules.report(self._binding, needs.rules, complete=complete, linger=linger)
        )

    def _sync_node_rules(self) -> None:
        rules = self._parts.node_rules
        try:
            rules.sync()
        except AwsError:
            if sources_of(self._binding) & rules.failed_sources or (
                self._binding.spec.networking and not rules.failed_sources
            ):
                raise
            if not rules.failed_sources:  # we may have been the one to let go of a rule
                self._again = soonest(self._again, MAX_BACKOFF)

    def _within_limit(self, change: TargetDiff, present: int) -> list[Target]:
        limit = self._parts.settings.max_targets_per_target_group
        room = max(0, limit - present) if limit else len(change.join)
        if room < len(change.join):
            if change.leave:
                self._again = soonest(self._again, _FIRST_REST)
            else:
                self._fault(
                    "FailedReconcile",
                    f"Some targets are left out: --max-targets-per-target-group is {limit}",
                    retry=False,
                )
        return change.join[:room]

    def _register(self, registrar: Registrar, placer: Placer, targets: list[Target], resolution: Resolution) -> None:
        memory = self._memory
        rejected = registrar.register(placer.place(targets, memory.needs_zone), memory.rejected)
        if not memory.needs_zone and any("Availability Zone" in error.message for error in rejected.values()):
            memory.needs_zone = True
            rejected = registrar.register(placer.place(list(rejected), True))
        memory.rejected = set(rejected)
        for target, error in rejected.items():
            self._fault(
                "TargetRejected", f"AWS rejected the target {target}: {error.message}. It is tried again alone."
            )
        self._made("register", joined := [target for target in targets if target not in rejected])
        for pod in (resolution.targets[target].pod for target in joined):
            ready = seconds_of(pod.ready_since) if pod else 0
            if ready > seconds_of(self._binding.metadata.creation_timestamp) and not self._repairing:
                target_metrics.READY_TO_REGISTERED.observe(max(0, self._parts.clock.now() - ready))

    def _deregister(self, registrar: Registrar, targets: Targets) -> None:
        registrar.deregister(targets)
        self._made("deregister", list(targets))

    def _made(self, verb: str, targets: list[Target]) -> None:
        if not targets:
            return
        self._wrote, names = True, sorted(map(str, targets))
        log.info(f"{verb} targets", binding=self._binding.key, targets=names)
        if self._repairing:
            metrics.REPAIRS.labels("target").inc(len(targets))
            message = f"Something else had changed AWS. Had to {verb} {', '.join(names)}."
            self._parts.events.warning(self._binding, "DriftRepaired", message)

    def _watch_gates(self, binding: Binding, resolution: Resolution, registered: Targets) -> None:
        pods = {target: found.pod for target, found in resolution.targets.items() if found.pod}
        waiting = {target: pod for target, pod in pods.items() if target in registered and pod.waits_for(binding.gate)}
        self._poller.watch(binding, self._aws, waiting)
        target_metrics.ungated(
            binding.namespace, binding.name, sum(binding.gate not in pod.gates for pod in pods.values())
        )
        polled, service = {pod.key for pod in waiting.values()}, resolution.service
        wanted = {pod.key for pod in pods.values()}
        for pod in self._parts.caches[POD].find("gate", binding.gate_key):
            if pod.key in polled or not pod.containers_ready or pod.deleting:
                continue
            if self._faults and (pod.key in wanted or not service):
                self._gates.keep_shut(pod, binding.gate, "RegistrationFailed", " ".join(self._faults))
            elif (
                service and pod.key not in wanted and service.spec.selector and not service.selects(pod.metadata.labels)
            ):
                self._gates.keep_shut(pod, binding.gate, "NotSelected", f"{service.ref} does not select this pod")
            elif service and pod.key not in wanted:
                self._gates.keep_shut(
                    pod, binding.gate, "NoEndpoint", f"{service.ref} has no endpoint for this pod yet"
                )

    def _clean_up(self) -> None:
        parts, binding = self._parts, self._binding
        if parts.dry_run:
            return
        self._poller.forget(binding.key)
        ledger = self._ledger()
        try:
            arn = self._identified().spec.target_group_arn
            heirs = [other for other in parts.caches[BINDING].find("arn", arn) if not other.deleting]
            if ledger or not heirs:
                parts.targets.forget(arn)
                registrar = Registrar(self._aws, parts.targets, arn)
                self._deregister(
                    registrar, {t: p for t, p in registrar.registered().items() if not ledger or t in ledger.targets}
                )
        except ConfigError:
            pass  # the group has gone already
        except AwsError as error:
            if not (error.not_found or error.refused):
                raise
        if ledger:
            ledger.delete()
        parts.node_rules.report(binding, (), linger=False)
        self._sync_node_rules()
        for pod in parts.caches[POD].find("gate", binding.gate_key):
            self._gates.open(pod, binding.gate, "NoBinding", f"The TargetGroupBinding {binding.name} is deleted")
        parts.writer.remove_finalizer(BINDING, binding, BINDING_FINALIZER)

    def _report(self) -> None:
        parts, binding = self._parts, self._binding
        for message, reason in self._faults.items():
            parts.events.warning(binding, reason, message)
        problems = [
            Problem(binding.ref, "spec", text.rstrip("."), "See `lbc explain`", self._failed) for text in self._faults
        ]
        parts.observe_binding(binding, *self._planned, problems)
        if self._failed:
            metrics.reconcile_failed(NAME, "reconcile_targetgroupbinding_error")
        metrics.failing(binding.KIND, binding.key, bool(self._faults))
        message, reason = next(iter(self._faults.items()), ("", "SuccessfullyReconciled"))
        put_ready(parts, binding, not self._faults, reason, message)
