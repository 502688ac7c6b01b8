"""One pass over one binding: observe its targets, plan, execute, report."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from controller.reconcilers import metrics
from controller.reconcilers.binding_gates import waiting_for_health, why_shut
from controller.reconcilers.binding_status import put_ready
from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.aws import lookups
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.targets import TargetInventory, role_of
from pkg.backend import metrics as target_metrics
from pkg.backend.gates import Gates
from pkg.backend.ledger import Ledger
from pkg.backend.needs import needs_of
from pkg.backend.placing import Placer
from pkg.backend.planner import (
    LONGEST_HOLD,
    ObservedTargets,
    TargetPlan,
    Targets,
    is_registering,
    needs_role,
    plan_targets,
    unwanted,
)
from pkg.backend.poller import GatePoller
from pkg.backend.registration import Registrar
from pkg.backend.resolver import Backend, BackendMissing, Resolution, resolve
from pkg.backend.superseded import SeenTargets
from pkg.deploy.environment import Environment
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, Binding, BindingSpec
from pkg.k8s.core import NODE
from pkg.k8s.meta import seconds_of
from pkg.k8s.pods import POD
from pkg.model.network import is_address
from pkg.model.problems import ConfigError, Problem, Problems
from pkg.model.stack import Target
from pkg.model.targets import LONGEST_REGISTRATION, Placement
from pkg.networking.discovery import Discovery
from pkg.networking.interfaces import Host, Interfaces
from pkg.networking.node_needs import Need
from pkg.networking.node_rules import NodeRules
from pkg.runtime.clock import backoff
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.status import Statuses
from pkg.runtime.view import View, require_readable
from pkg.runtime.workers import MAX_BACKOFF, Result, soonest
from pkg.runtime.writer import Writer

log = Log("targets")

NAME = "targetGroupBinding"
_CHECKPOINTS = ("elbv2.k8s.aws/checkpoint", "elbv2.k8s.aws/checkpoint-timestamp")
_FIRST_DEBOUNCE, _LONGEST_DEBOUNCE = 0.1, 0.5
_HOLD_POLL = 1.0
_MOST_REJECTIONS_TOLD = 10


@dataclass(frozen=True)
class BindingServices:
    environment: Environment
    aws: Aws
    writer: Writer
    statuses: Statuses
    events: Events
    targets: TargetInventory
    discovery: Discovery
    interfaces: Interfaces
    node_rules: NodeRules
    gates: Gates
    poller: GatePoller
    stack_has_drifted: Callable[[str], None]


@dataclass
class BindingMemory:
    uid: str
    arn: str = ""
    looked_up: BindingSpec | None = None
    audit_due: bool = False
    settled: frozenset[Target] | None = None  # what was wanted, if AWS then had just that
    misses: int = 0  # passes in a row whose endpoints were ahead of the pod cache
    rejected: dict[Target, AwsError] = field(default_factory=dict)
    needs_zone: bool = False
    last_write: float = 0
    debounce: float = 0
    seen: SeenTargets = field(default_factory=SeenTargets)
    holding_since: float | None = None
    hold_began_at: float = 0  # unlike `holding_since`, it does not move while AWS registers the new targets
    ledger: Ledger | None = None


class BindingPass:
    def __init__(self, services: BindingServices, binding: Binding, memory: BindingMemory) -> None:
        self._services = services
        self._environment = services.environment
        self._caches = services.environment.caches
        self._clock = services.environment.clock
        self._binding = binding
        self._memory = memory
        self._aws = services.aws.as_role(binding.spec.iam_role_arn_to_assume, binding.spec.assume_role_external_id)
        self._faults: dict[str, str] = {}  # message -> the event's reason
        self._again: float | None = None
        self._planned: tuple[list[Target], list[Target]] = [], []
        self._wrote = False
        self._failed = False
        self._repairing = False

    def run(self, view: View) -> Result:
        services, binding, memory = self._services, self._binding, self._memory
        try:
            if binding.deleting:
                self._clean_up()
                return Result()
            require_readable(binding)
            if not self._environment.dry_run:
                services.writer.add_finalizer(BINDING, binding, BINDING_FINALIZER)
            with metrics.stage(NAME, "reconcile_targetgroupbinding"):
                self._fill(view)
        except (AwsError, ApiError, ConfigError) as error:
            self._fault("FailedCleanup" if binding.deleting else "FailedReconcile", error)
            for pod in self._caches[POD].find("gate", binding.gate_key):
                services.gates.keep_shut(pod, binding.gate, "RegistrationFailed", str(error))
        self._report()
        if self._wrote:  # a lone change waits for nothing; the rest of a burst is gathered
            now = self._clock.monotonic()
            in_burst = now - memory.last_write < 1
            memory.debounce = min(_LONGEST_DEBOUNCE, memory.debounce * 2) if in_burst else _FIRST_DEBOUNCE
            memory.last_write = now
        return Result(self._again, self._failed, memory.debounce if self._wrote else 0)

    def _fault(self, reason: str, error: object, *, retry: bool = True) -> None:
        self._faults[str(error)] = reason
        self._failed |= retry
        if isinstance(error, AwsError) and error.code == "TargetGroupNotFound" and self._binding.stack:
            self._services.stack_has_drifted(self._binding.stack)

    def _identified(self) -> Binding:
        """The webhook fills in what AWS knows, but it may have been away."""
        binding, memory, spec = self._binding, self._memory, self._binding.spec
        if not (spec.target_group_arn and spec.target_type) or (spec.iam_role_arn_to_assume and not spec.vpc_id):
            if memory.looked_up is None:
                named = spec.target_group_arn or spec.target_group_name
                found = lookups.describe(self._aws, lookups.GROUP, [named]) if named else []
                if not found:
                    wrong = f"there is no target group {named!r}"
                    raise ConfigError(wrong, "Correct targetGroupARN or targetGroupName")
                memory.looked_up = spec.completed_by(found[0])
            names = ("target_group_arn", "target_type", "ip_address_type", "target_group_protocol", "vpc_id")
            binding = replace(binding, spec=replace(spec, **{name: getattr(memory.looked_up, name) for name in names}))
        memory.arn = binding.spec.target_group_arn
        return binding

    def _ledger(self) -> Ledger | None:
        if not self._binding.spec.multi_cluster_target_group:
            self._memory.ledger = None
        elif self._memory.ledger is None:
            self._memory.ledger = Ledger(self._services.writer, self._binding)
        return self._memory.ledger

    def _fill(self, view: View) -> None:
        services, memory, binding = self._services, self._memory, self._identified()
        if rival := rival_of(binding, view.find(BINDING, "arn", memory.arn, partial=True)):
            services.node_rules.needs.report(self._binding, ())
            remedy = "Delete one, or make both multiClusterTargetGroup"
            raise ConfigError(f"{rival.ref} already fills this target group", remedy)
        self._check_annotations()
        resolution = self._resolve(binding, view)
        placer = Placer(binding, resolution, services.discovery, self._environment.settings)
        for pod in placer.without_server_id.values():
            target_metrics.server_id_missing(binding.namespace, binding.name)
            self._fault("FailedReconcile", placer.explain(pod), retry=False)
        if memory.audit_due:
            services.targets.invalidate(memory.arn)
            memory.audit_due = False
            memory.ledger = None
            self._repairing = memory.settled == resolution.targets.keys()
        registrar = Registrar(self._aws, services.targets, memory.arn)
        observed, superseded = self._observe(binding, resolution, placer, registrar)
        plan = plan_targets(observed)
        backends = resolution.targets | {target: superseded[target] for target in plan.held}
        if self._environment.dry_run:
            self._would(plan)
            self._report_needs(resolution, backends, complete=not resolution.kept)
            return
        memory.settled = None
        self._execute(plan, resolution, backends, registrar, placer)
        memory.settled = None if self._faults or plan.held else frozenset(resolution.targets)
        self._again = soonest(self._again, services.targets.seconds_until_reread(memory.arn))
        self._watch_gates(binding, resolution, registrar.registered())

    def _check_annotations(self) -> None:
        problems = Problems()
        own.check(self._binding, problems)
        for problem in problems:
            self._services.events.warning(self._binding, "CheckSetting", problem.detail)

    def _resolve(self, binding: Binding, view: View) -> Resolution:
        memory, first_delay = self._memory, self._environment.tuning.missing_pod_delay
        try:
            resolution = resolve(binding, view, self._caches[POD], self._environment.settings)
        except BackendMissing as missing:
            self._fault("BackendNotFound", missing, retry=False)
            resolution = Resolution()
        memory.misses = memory.misses + 1 if resolution.potentially_ready else 0
        if memory.misses:
            self._again = backoff(memory.misses, first_delay, max(MAX_BACKOFF, first_delay))
        if resolution.without_pod:
            wrong = (
                f"The endpoint {min(resolution.without_pod)} of {binding.service_key} names no pod, so it is no target"
            )
            self._services.events.warning(
                binding, "CheckSetting", f"{wrong}. Give it a targetRef, or register it yourself."
            )
        return resolution

    def _observe(
        self, binding: Binding, resolution: Resolution, placer: Placer, registrar: Registrar
    ) -> tuple[ObservedTargets, dict[Target, Backend]]:
        memory, ledger, service = self._memory, self._ledger(), resolution.service
        registered = registrar.registered()
        ours = ledger.targets if ledger else None
        leaving = unwanted(resolution, registered, ours) - resolution.terminating
        superseded = memory.seen.superseded(resolution, leaving, self._caches[POD])
        if superseded and service and not Reader(binding, Problems(), (binding, service)).value(own.HOLD_OLD_TARGETS):
            superseded = {}
        observed = ObservedTargets(
            resolution,
            registered,
            ours,
            placer.server_ids,
            placer.without_server_id,
            self._environment.settings.max_targets_per_target_group,
            is_full=any(error.over_quota for error in memory.rejected.values()),
            superseded=superseded,
            health=self._services.targets.health(self._aws, memory.arn) if superseded else {},
            health_may_be_old=self._services.targets.may_show_old_health(memory.arn, resolution.targets),
            held_for=None if memory.holding_since is None else self._clock.monotonic() - memory.holding_since,
        )
        now = self._clock.monotonic()
        if memory.holding_since and is_registering(observed) and now < memory.hold_began_at + LONGEST_REGISTRATION:
            memory.holding_since = now
            observed = dataclasses.replace(observed, held_for=0)
        if needs_role(observed):
            observed = dataclasses.replace(observed, role=role_of(self._aws, memory.arn))
        return observed, superseded

    def _would(self, plan: TargetPlan) -> None:
        leaving = [*plan.leave_first, *plan.leave, *plan.held]
        metrics.pending_changes(f"{Binding.KIND}:{self._binding.key}", len(plan.join) + len(leaving))
        self._planned = plan.join, leaving
        for verb, targets in (("register", plan.join), ("deregister", leaving)):
            if targets:
                log.info(f"would {verb} targets", binding=self._binding.key, targets=sorted(map(str, targets)))

    def _execute(
        self,
        plan: TargetPlan,
        resolution: Resolution,
        backends: Mapping[Target, Backend],
        registrar: Registrar,
        placer: Placer,
    ) -> None:
        """A registration that fails stops neither a deregistration nor a gate."""
        memory, ledger = self._memory, self._memory.ledger
        if plan.has_writes:
            with self._unless_it_fails():
                self._drop_checkpoint()
        with self._unless_it_fails():
            self._deregister(registrar, plan.leave_first)
        rejected: dict[Target, AwsError] = {}
        with self._unless_it_fails():
            self._open_nodes(resolution, backends, complete=resolution.kept.isdisjoint(registrar.registered()))
            if ledger:  # first, so that a target is never registered and unknown to be ours
                ledger.write(
                    ledger.targets | {t: Placement(None, placer.server_ids.get(t)) for t in resolution.targets}
                )
            rejected = self._register(registrar, placer, plan.join, resolution)
        with self._unless_it_fails():
            self._deregister(registrar, plan.leave)
            if plan.leave and (again := [target for target, error in rejected.items() if error.over_quota]):
                rejected = {target: error for target, error in rejected.items() if target not in again}
                rejected |= self._register(registrar, placer, again, resolution)
        self._note_rejected(rejected)
        self._note_hold(plan)
        registered = registrar.registered()
        memory.seen.note(resolution, registered)
        if ledger:
            ledger.write(
                {t: place for t, place in ledger.targets.items() if t in registered or t in resolution.targets}
            )

    @contextlib.contextmanager
    def _unless_it_fails(self) -> Iterator[None]:
        try:
            yield
        except (AwsError, ApiError) as error:
            self._fault("FailedReconcile", error)

    def _note_rejected(self, rejected: dict[Target, AwsError]) -> None:
        self._memory.rejected = rejected
        for target, error in sorted(rejected.items(), key=lambda item: item[0])[:_MOST_REJECTIONS_TOLD]:
            wrong = f"AWS rejected the target {target} with {error.code}: {error.message}"
            self._fault("TargetRejected", f"{wrong}. It is tried again.")

    def _note_hold(self, plan: TargetPlan) -> None:
        memory = self._memory
        if plan.held:
            if memory.holding_since is None:
                memory.holding_since = memory.hold_began_at = self._clock.monotonic()
            self._again = soonest(self._again, _HOLD_POLL)
        else:
            memory.holding_since = None
        if plan.hold_expired:
            message = f"No new target was healthy {LONGEST_HOLD:.0f} s after the Service changed. The old ones go."
            self._services.events.warning(self._binding, "HoldTimedOut", message)
        if plan.left_out and not plan.held:
            limit = self._environment.settings.max_targets_per_target_group
            wrong = f"Some targets are left out: --max-targets-per-target-group is {limit}"
            self._fault("FailedReconcile", wrong, retry=False)

    def _drop_checkpoint(self) -> None:
        """Upstream skips a binding whose endpoints match this, so it must not outlive the targets that it describes."""
        if stale := [key for key in _CHECKPOINTS if key in self._binding.metadata.annotations]:
            self._services.writer.patch(BINDING, self._binding, {"metadata": {"annotations": dict.fromkeys(stale)}})

    def _open_nodes(self, resolution: Resolution, backends: Mapping[Target, Backend], complete: bool) -> None:
        """Only a failure that is likely to pass delays registration: the rule may well be there by other means."""
        node_rules = self._services.node_rules
        try:
            needs = self._report_needs(resolution, backends, complete)
            if self._binding.spec.networking:
                node_rules.sync()
            if refusal := node_rules.refusal(needs):
                raise refusal
        except AwsError as error:
            if error.transient:
                raise
            self._fault("FailedNetworkReconcile", error)

    def _report_needs(self, resolution: Resolution, backends: Mapping[Target, Backend], complete: bool) -> set[Need]:
        needs = needs_of(self._binding, backends, self._services.interfaces)
        for fault in needs.faults.values():
            self._fault("FailedNetworkReconcile", fault)
        lingers_for = self._services.node_rules.needs.report(
            self._binding,
            needs.rules,
            needs.transitional,
            complete=complete and not needs.faults,
            linger=bool(resolution.service),
        )
        self._again = soonest(self._again, lingers_for)
        return needs.rules

    def _register(
        self, registrar: Registrar, placer: Placer, targets: list[Target], resolution: Resolution
    ) -> dict[Target, AwsError]:
        memory = self._memory
        suspects = [target for target, error in memory.rejected.items() if error.code != "TooManyTargets"]
        rejected = registrar.register(placer.place(targets, memory.needs_zone), suspects)
        if not memory.needs_zone and any("Availability Zone" in error.message for error in rejected.values()):
            memory.needs_zone = True
            rejected = registrar.register(placer.place(list(rejected), True))
        self._made("register", joined := [target for target in targets if target not in rejected])
        for pod in (resolution.targets[target].pod for target in joined):
            ready = seconds_of(pod.ready_since) if pod else 0
            if ready > seconds_of(self._binding.metadata.creation_timestamp) and not self._repairing:
                target_metrics.READY_TO_REGISTERED.observe(max(0, self._clock.now() - ready))
        return rejected

    def _deregister(self, registrar: Registrar, targets: Targets) -> None:
        registrar.deregister(targets)
        self._made("deregister", list(targets))

    def _made(self, verb: str, targets: list[Target]) -> None:
        if not targets:
            return
        self._wrote = True
        names = sorted(map(str, targets))
        log.info(f"{verb} targets", binding=self._binding.key, targets=names)
        if self._repairing:
            metrics.REPAIRS.labels("target").inc(len(targets))
            message = f"Something else had changed AWS. Had to {verb} {', '.join(names)}."
            self._services.events.warning(self._binding, "DriftRepaired", message)

    def _watch_gates(self, binding: Binding, resolution: Resolution, registered: Targets) -> None:
        waiting = waiting_for_health(binding, resolution, registered)
        self._services.poller.watch(binding, self._aws, waiting)
        polled = {pod.key for pod in waiting.values()}
        wanted = {backend.pod.key for backend in resolution.targets.values() if backend.pod}
        for pod in self._caches[POD].find("gate", binding.gate_key):
            if pod.key not in polled and (why := why_shut(pod, pod.key in wanted, resolution.service, self._faults)):
                self._services.gates.keep_shut(pod, binding.gate, *why)

    def _clean_up(self) -> None:
        services, binding = self._services, self._binding
        if self._environment.dry_run:
            return
        services.poller.forget(binding.key)
        ledger = self._ledger()
        addresses: list[str] = []
        try:
            arn = self._identified().spec.target_group_arn
            heirs = [other for other in self._caches[BINDING].find("arn", arn) if not other.deleting]
            # A ledger is in the binding's own namespace, so it is believed only where the group is really shared.
            if all(ledger and heir.spec.multi_cluster_target_group for heir in heirs):
                services.targets.invalidate(arn)
                registrar = Registrar(self._aws, services.targets, arn)
                ours = {t: place for t, place in registrar.registered().items() if not ledger or t in ledger.targets}
                addresses = [target.id for target in ours if is_address(target.id)]
                self._find_node_groups(addresses)
                self._deregister(registrar, ours)
        except ConfigError:
            pass  # the group has gone already
        except AwsError as error:
            if not error.refused:
                raise
        if ledger:
            ledger.delete()
        if binding.spec.networking:
            self._find_node_groups([])
            services.node_rules.needs.report(binding, (), linger=False)
            services.node_rules.doubt_first_read()
            services.node_rules.sync()
        for pod in self._caches[POD].find("gate", binding.gate_key):
            services.gates.open(pod, binding.gate, "NoBinding", f"The TargetGroupBinding {binding.name} is deleted")
        services.writer.remove_finalizer(BINDING, binding, BINDING_FINALIZER)

    def _find_node_groups(self, addresses: Sequence[str]) -> None:
        """A binding that was deleted while nobody led has never said where its rules are."""
        services = self._services
        if self._binding.spec.networking and not services.node_rules.needs.has_heard(self._binding):
            hosts = [Host(node) for node in self._caches[NODE].all() if node.instance_id]
            hosts += [Host(None, address) for address in addresses]
            services.node_rules.also_look_at(
                group for groups in services.interfaces.groups_of(hosts) for group in groups
            )

    def _report(self) -> None:
        services, binding = self._services, self._binding
        for message, reason in self._faults.items():
            services.events.warning(binding, reason, message)
        problems = [
            Problem(binding.ref, "spec", text.rstrip("."), "See `lbc explain`", self._failed) for text in self._faults
        ]
        self._environment.observe_binding(binding, *self._planned, problems)
        if self._failed:
            metrics.reconcile_failed(NAME, "reconcile_targetgroupbinding_error")
        metrics.failing(binding.KIND, binding.key, bool(self._faults))
        message, reason = next(iter(self._faults.items()), ("", "SuccessfullyReconciled"))
        put_ready(services.statuses, self._clock, binding, not self._faults, reason, message)


def rival_of(binding: Binding, of_same_group: Sequence[Binding]) -> Binding | None:
    """Two bindings of one group would each deregister the other's targets. The older has it."""
    claimants = [other for other in of_same_group if not other.deleting and other.key != binding.key]
    claimants.append(binding)
    if all(other.spec.multi_cluster_target_group for other in claimants):
        return None
    oldest = min(claimants, key=lambda other: (other.metadata.creation_timestamp or "", other.key))
    return None if oldest is binding else oldest
