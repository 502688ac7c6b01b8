"""The writes of one pass over a binding. Of all the steps, only this one knows of a dry run."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from pkg.aws.errors import AwsError
from pkg.backend.ledger import Ledger
from pkg.backend.needs import needs_of
from pkg.backend.observed import Wanted
from pkg.backend.outcome import Failure, Outcome, Write
from pkg.backend.placement import zone_outside_vpc
from pkg.backend.plan import TargetPlan, retry_after_deregistration, retry_with_node_zone
from pkg.backend.registration import Registrar
from pkg.backend.services import TargetServices
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, Binding
from pkg.k8s.core import NODE
from pkg.model.network import is_address
from pkg.model.problems import Obstacle
from pkg.model.stack import Target
from pkg.model.targets import Placement, Targets
from pkg.networking.interfaces import Host
from pkg.networking.node_needs import Need
from pkg.runtime.log import Log

log = Log("targets")


class Executor:
    """Makes the writes of one pass."""

    cleans_up = True  # whether it has anything to do for a deleted binding, or for node rules that nobody needs

    def __init__(self, services: TargetServices, binding: Binding) -> None:
        """`binding` is as the cache has it, without what `BindingObserver.identify` fills in."""
        self._services = services
        self._binding = binding
        self._outcome = Outcome()

    def add_finalizer(self, annotations: dict[str, str]) -> Binding:
        """Add the finalizer and these annotations in one write, and return the binding as it is then."""
        self._services.writer.add_finalizer(BINDING, self._binding, BINDING_FINALIZER, annotations)
        return _annotated(self._binding, annotations)

    def remove_finalizer(self) -> None:
        self._services.writer.remove_finalizer(BINDING, self._binding, BINDING_FINALIZER)

    def need_no_node_rules(self) -> None:
        """Say that the binding needs none. Until it has said something, the rules for its sources cannot narrow."""
        self._services.node_rules.needs.report(self._binding, ())

    def need_only_inherited_rules(self, rules: Iterable[Need]) -> None:
        """For a binding whose pass has failed for good before it could say what it needs."""
        self._services.node_rules.needs.report_only_inherited(self._binding, rules)

    def execute(self, wanted: Wanted, plan: TargetPlan, ledger: Ledger | None) -> Outcome:
        """Carry out a plan. A step that fails stops no later one: a failed registration delays no deregistration."""
        outcome = self._outcome
        outcome.needs_node_zone = plan.use_node_zone
        arn = wanted.binding.spec.target_group_arn
        registrar = self._registrar(arn)

        is_annotated = False
        with self._step():
            self._annotate(plan)
            is_annotated = True
        with self._step():
            self._deregister(registrar, plan.deregister_first)
        with self._step():
            self._sync_node_rules(wanted, plan)
            if ledger:  # first, so that a target is never registered and unknown to be ours
                ledger.add(wanted.resolution.targets, wanted.server_ids)
            if is_annotated or not plan.must_annotate_first:
                self._register(registrar, wanted, plan, plan.register)
        with self._step():
            self._deregister(registrar, plan.deregister_last)
            if targets := retry_after_deregistration(plan, outcome.rejected):
                for target in targets:
                    del outcome.rejected[target]
                self._register(registrar, wanted, plan, targets)

        try:
            outcome.registered = registrar.registered()
            if ledger:
                ledger.keep_only(outcome.registered.keys() | wanted.resolution.targets.keys())
            outcome.reread_in = self._services.inventory.seconds_until_reread(arn)
        except (AwsError, ApiError) as error:
            outcome.aborted_by = error
        return outcome

    def delete_ledger(self, ledger: Ledger | None) -> None:
        """Delete the ledger of a group that is no longer shared. A failure is added to the pass's outcome."""
        if ledger and self.cleans_up:
            with self._step():
                ledger.delete()

    def clean_up(self, arn: str, targets: Targets, ledger: Ledger | None) -> bool:
        """Remove a deleted binding's targets, ledger and node rules. Returns False if those may not go yet."""
        node_rules = self._services.node_rules
        if targets:
            try:
                self._find_node_rules([target.id for target in targets if is_address(target.id)])
                self._deregister(self._registrar(arn), targets)
            except AwsError as error:
                if not error.refused:  # after a refusal, to try again would only keep the finalizer for ever
                    raise
        if ledger:
            ledger.delete()
        if not self._binding.spec.networking:
            return True
        self._find_node_rules([])
        node_rules.needs.report(self._binding, (), linger=False)
        node_rules.doubt_first_read()
        may_narrow = not node_rules.needs.awaits_stacks()
        node_rules.sync()
        return may_narrow

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        """Record a failure of the block, and go on after it."""
        try:
            yield
        except (AwsError, ApiError) as error:
            self._outcome.failures.append(Failure(error))

    def _annotate(self, plan: TargetPlan) -> None:
        if plan.annotations:
            self._services.writer.patch(BINDING, self._binding, {"metadata": {"annotations": dict(plan.annotations)}})
        self._services.node_rules.needs.taken_over(self._binding)

    # Targets

    def _registrar(self, arn: str) -> Registrar:
        return Registrar(self._services.aws_for(self._binding), self._services.inventory, arn)

    def _register(self, registrar: Registrar, wanted: Wanted, plan: TargetPlan, targets: list[Target]) -> None:
        outcome = self._outcome
        rejected = registrar.register(self._placed(wanted, targets), alone=plan.register_alone)
        if not outcome.needs_node_zone and (retried := retry_with_node_zone(rejected)):
            outcome.needs_node_zone = True
            rejected = registrar.register(self._placed(wanted, retried))
        outcome.rejected |= rejected
        self._record("register", [target for target in targets if target not in rejected])

    def _placed(self, wanted: Wanted, targets: Sequence[Target]) -> Targets:
        """Give each target its zone and QUIC server id."""
        vpc_id = wanted.binding.spec.vpc_id or self._services.settings.aws_vpc_id
        placed = {}
        for target in targets:
            backend = wanted.resolution.targets[target]
            zone = None
            if backend.pod and not self._services.discovery.in_vpc(target.id, vpc_id):
                zone = zone_outside_vpc(wanted.binding, backend.node, self._outcome.needs_node_zone)
            placed[target] = Placement(zone, wanted.server_ids.get(target))
        return placed

    def _deregister(self, registrar: Registrar, targets: Targets) -> None:
        registrar.deregister(targets)
        self._record("deregister", list(targets))

    def _record(self, verb: Literal["register", "deregister"], targets: list[Target]) -> None:
        if targets:
            self._outcome.writes.append(Write(verb, targets, self._services.clock.now()))
            log.info(f"{verb} targets", binding=self._binding.key, targets=sorted(map(str, targets)))

    # Node rules

    def _sync_node_rules(self, wanted: Wanted, plan: TargetPlan) -> None:
        """Open the nodes to the load balancer.

        Only a transient failure is raised, and so delays the registration. After any other the targets are
        registered all the same, since a rule of the user's may admit the load balancer.
        """
        node_rules = self._services.node_rules
        try:
            needs = self._report_needs(wanted, plan, plan.knows_all_backends)
            if self._binding.spec.networking:
                node_rules.sync()
            if refusal := node_rules.refusal(needs):
                raise refusal
        except AwsError as error:
            if error.transient:
                raise
            self._outcome.failures.append(Failure(error, of_node_rules=True))

    def _report_needs(self, wanted: Wanted, plan: TargetPlan, knows_all_backends: bool) -> set[Need]:
        """Tell the node rules, which all bindings share, what this one needs."""
        needs = needs_of(self._binding, plan.backends, self._services.interfaces)
        self._outcome.failures += [Failure(error, of_node_rules=True) for error in needs.errors]
        self._outcome.node_rule_expires_in = self._services.node_rules.needs.report(
            self._binding,
            needs.rules,
            needs.transitional,
            complete=knows_all_backends and not needs.errors,
            linger=wanted.resolution.service is not None,
            inherited=plan.inheritance.node_rules,
        )
        return needs.rules

    def _find_node_rules(self, addresses: Sequence[str]) -> None:
        """Search the groups of all nodes and of these addresses, if the binding never said where its rules are.

        That is so for one that was deleted while nobody led.
        """
        services = self._services
        if not self._binding.spec.networking or services.node_rules.needs.has_heard(self._binding):
            return
        hosts = [Host(node) for node in services.caches[NODE].all() if node.instance_id]
        hosts += [Host(None, address) for address in addresses]
        for groups in services.interfaces.groups_of(hosts):
            services.node_rules.also_look_at(groups)


class DryRunExecutor(Executor):
    """Writes nothing, and says what it has left undone."""

    cleans_up = False

    def add_finalizer(self, annotations: dict[str, str]) -> Binding:
        return _annotated(self._binding, annotations)

    def execute(self, wanted: Wanted, plan: TargetPlan, ledger: Ledger | None) -> Outcome:
        outcome = self._outcome
        outcome.attempted = False
        outcome.to_register = plan.register
        outcome.to_deregister = [*plan.deregister_first, *plan.deregister_last, *plan.kept_old_targets]
        for verb, targets in (("register", outcome.to_register), ("deregister", outcome.to_deregister)):
            if targets:
                log.info(f"would {verb} targets", binding=self._binding.key, targets=sorted(map(str, targets)))
        try:
            # An undecided target counts even if it is not registered, since this plan is never carried out.
            self._report_needs(wanted, plan, knows_all_backends=not wanted.resolution.undecided)
        except (AwsError, Obstacle) as error:
            outcome.aborted_by = error
        return outcome


def _annotated(binding: Binding, annotations: dict[str, str]) -> Binding:
    return replace(binding, metadata=replace(binding.metadata, annotations=binding.metadata.annotations | annotations))


def executor_type(dry_run: bool) -> type[Executor]:
    return DryRunExecutor if dry_run else Executor
