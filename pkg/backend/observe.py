"""The reads that a binding's plan is made from. Nothing here writes to AWS or to the cluster.

Reads that only a registration needs (network interfaces, the VPC's ranges) are left to `execute`, so that a
terminating target never waits for EC2.
"""

import contextlib
import dataclasses

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.errors import AwsError
from pkg.aws.targets import role_of
from pkg.backend import borrowing, new_binding, plan, takeover
from pkg.backend.ledger import Ledger
from pkg.backend.memory import BindingMemory
from pkg.backend.needs import host_of, rules_asked_for
from pkg.backend.observed import InheritedRules, Observed, ObservedDeletion, Wanted
from pkg.backend.old_targets import still_running
from pkg.backend.placement import quic_server_ids
from pkg.backend.resolver import Backend, BackendMissing, Resolution, resolve
from pkg.backend.services import TargetServices
from pkg.building.context import Context
from pkg.building.lenders import leave_of, lender_of_group
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING, Binding, BindingSpec
from pkg.k8s.pods import POD
from pkg.model.intent import Leave
from pkg.model.owner import is_routes_group_for
from pkg.model.problems import ConfigError
from pkg.model.targets import Targets
from pkg.runtime.view import View


class BindingObserver:
    """Reads for one binding, and keeps what need not be read at every pass."""

    def __init__(self, services: TargetServices) -> None:
        self._services = services
        self._looked_up: BindingSpec | None = None
        self.arn = ""  # of the target group, once it is known
        self.ledger: Ledger | None = None
        self.obsolete_ledger: Ledger | None = None  # of a group that is no longer shared
        self._has_looked_for_ledger = False
        self.audit_due = False  # the next pass is to read afresh; other threads set this

    def known_targets(self, binding: Binding) -> Targets | None:
        """The group's targets, if they are known with no call."""
        return self._services.inventory.known(binding.spec.target_group_arn)

    def is_first_sight(self, binding: Binding) -> bool:
        """Whether the binding is upstream's, and the takeover guard has not judged it yet."""
        return self._services.node_rules.needs.awaits_takeover(binding) and not takeover.stored(binding)

    def identify(self, binding: Binding) -> Binding:
        """Fill in what the spec leaves out about the target group. The webhook does that, but it may have been away."""
        spec = binding.spec
        lacks_foreign_vpc = spec.iam_role_arn_to_assume and not spec.vpc_id
        if not spec.target_group_arn or not spec.target_type or lacks_foreign_vpc:
            if self._looked_up is None:
                self._looked_up = self._look_up(binding)
            spec = replace(
                spec,
                target_group_arn=self._looked_up.target_group_arn,
                target_type=self._looked_up.target_type,
                ip_address_type=self._looked_up.ip_address_type,
                target_group_protocol=self._looked_up.target_group_protocol,
                vpc_id=self._looked_up.vpc_id,
            )
            binding = replace(binding, spec=spec)
        self.arn = spec.target_group_arn
        return binding

    def _look_up(self, binding: Binding) -> BindingSpec:
        arn_or_name = binding.spec.target_group_arn or binding.spec.target_group_name
        groups = lookups.describe(self._services.aws_for(binding), lookups.GROUP, [arn_or_name]) if arn_or_name else []
        if not groups:
            raise ConfigError(f"there is no target group {arn_or_name!r}", "Correct targetGroupARN or targetGroupName")
        return binding.spec.completed_by(groups[0])

    def same_group(self, view: View) -> list[Binding]:
        """The bindings that name the target group, less the strangers that have never filled it."""
        bindings = view.find(BINDING, "arn", self.arn, partial=True)
        if len(bindings) < 2:
            return bindings
        return [binding for binding in bindings if binding.is_upstreams or not self.is_shut_out(binding, view)]

    def is_shut_out(self, binding: Binding, view: View) -> bool:
        group = None if borrowing.is_ready(binding) else self.foreign_group(binding, view)
        return group is not None and not group.is_trusted

    def foreign_group(self, binding: Binding, view: View) -> borrowing.ForeignGroup | None:
        """Read whether the target group was made for another namespace, and whether that trusts the binding's."""
        services, namespace = self._services, binding.namespace
        # A new leader's survey must not delay the targets of a binding that would go on whatever it shows.
        waits = not borrowing.is_ready(binding) or borrowing.began_by_trust(binding)
        try:
            made = services.discovery.own_group(self.arn, waits=waits)
        except AwsError as error:
            if error.transient:
                raise
            return self._unreadable_group(binding, error, view)
        if made is None:
            return None
        stack_id, group = made
        if group.id.startswith(f"{namespace}/") or is_routes_group_for(group, namespace, binding.spec.service_ref.name):
            return None
        lender = lender_of_group(stack_id, group, view)
        if namespace in lender.namespaces:
            return None
        leave = leave_of(lender, binding, self.arn, Context(services.settings, view, services.discovery))
        wrong = f"the target group {group.name} was made for {lender}, which does not trust {namespace}"
        remedy = f"Name another, or have {namespace} added to lbc/trust on the group's owner or its Namespace"
        return borrowing.ForeignGroup(leave is Leave.TRUST, ConfigError(wrong, remedy))

    def _unreadable_group(self, binding: Binding, error: AwsError, view: View) -> borrowing.ForeignGroup | None:
        """A controller that may only register targets has made no group, unless a stack's binding shows that it has.

        No loan then begins, and none is taken back.
        """
        lenders = {other.namespace for other in view.find(BINDING, "arn", self.arn, partial=True) if other.stack}
        already_serves = borrowing.is_ready(binding) and not borrowing.began_by_trust(binding)
        if not lenders or binding.namespace in lenders or already_serves:
            return None
        wrong = f"it is not known whether the target group's owner trusts {binding.namespace}: {error}"
        return borrowing.ForeignGroup(borrowing.was_trusted(binding), ConfigError(wrong, "It is tried again"))

    def wanted(self, binding: Binding, view: View) -> Wanted:
        """Read what the cluster asks for. This makes no call."""
        settings = self._services.settings
        try:
            resolution = resolve(binding, view, self._services.caches[POD], settings)
        except BackendMissing as missing:
            return Wanted(binding, Resolution(), backend_missing=missing)
        server_ids, without_server_id = quic_server_ids(binding, resolution, settings)
        return Wanted(binding, resolution, server_ids=server_ids, without_server_id=without_server_id)

    def observe(self, wanted: Wanted, memory: BindingMemory) -> Observed:
        """Read what the target group has. As a rule the inventory knows that, and no call is made."""
        services = self._services
        inventory = services.inventory
        resolution = wanted.resolution
        aws = services.aws_for(wanted.binding)

        is_audit = self.audit_due
        if is_audit:
            inventory.invalidate(self.arn)
            self.audit_due = False
        self._read_ledger(wanted.binding, afresh=is_audit)
        ours = self.ledger.targets if self.ledger else None
        registered = inventory.registered(aws, self.arn)
        unwanted = plan.unwanted(resolution, registered, ours)
        old_targets = still_running(unwanted, resolution, memory.seen, services.caches[POD])
        observed = Observed(wanted, registered, services.clock.monotonic(), ours, is_audit, old_targets)

        if self.is_first_sight(wanted.binding):
            observed = dataclasses.replace(observed, is_first_sight=True, inherited_rules=self._inherited_rules(wanted))
        if unexplained := plan.unexplained_targets(observed, memory):
            old_targets = old_targets | dict.fromkeys(unexplained, Backend(None))
            observed = dataclasses.replace(observed, old_targets=old_targets, unexplained=unexplained)
        if plan.needs_health(observed):
            observed = self._with_health(observed)
        elif plan.awaits_first_healthy_target(observed):
            with contextlib.suppress(AwsError):  # the binding then stays new, and its own targets still follow its pods
                observed = self._with_health(observed)
        if plan.needs_role(observed, memory):
            observed = dataclasses.replace(observed, role=role_of(aws, self.arn))
        return observed

    def _with_health(self, observed: Observed) -> Observed:
        services = self._services
        return dataclasses.replace(
            observed,
            health=services.inventory.health(services.aws_for(observed.wanted.binding), self.arn),
            health_may_be_old=services.inventory.may_show_old_health(self.arn, observed.wanted.resolution.targets),
            now=services.clock.monotonic(),
        )

    def _inherited_rules(self, wanted: Wanted) -> InheritedRules:
        """Read the node rules that no binding asks for. If there are any, read which ports this binding uses."""
        services = self._services
        binding = wanted.binding
        backends = wanted.resolution.targets | wanted.resolution.ready_without_containers
        if not backends:
            return InheritedRules()
        asked = rules_asked_for(binding, backends.values(), services.caches[BINDING].all(), services.settings)
        hosts = [host_of(target, backend) for target, backend in backends.items()]
        try:
            # Rules for a binding with `networking` may be on a group that lacks the cluster's tag.
            if binding.spec.networking:
                chosen = services.interfaces.groups_for_rules(hosts)
                services.node_rules.also_look_at(group for group in chosen if isinstance(group, str))
            live = services.node_rules.live()
            unasked = [(group, rule) for group, rule in live if not takeover.is_covered(rule, asked)]
            if not unasked:
                return InheritedRules()
            check_ports = self._health_check_ports(binding)
            ports_in_use: dict[str, set[int]] = {}
            for target, groups in zip(backends, services.interfaces.groups_of(hosts), strict=True):
                for group in groups:
                    ports_in_use.setdefault(group, set(check_ports)).add(target.port)
        except AwsError as error:
            if error.transient:
                raise
            return InheritedRules()  # a missing permission must not stop the targets for good
        return InheritedRules(asked, unasked, ports_in_use)

    def _health_check_ports(self, binding: Binding) -> list[int]:
        """The port of the group's health checks, unless that is each target's own."""
        groups = lookups.describe(self._services.aws_for(binding), lookups.GROUP, [self.arn])
        ports = [group.get("HealthCheckPort", "") for group in groups]
        return [int(port) for port in ports if port.isdecimal()]

    def observe_deletion(self, binding: Binding) -> ObservedDeletion:
        """Read afresh what a deleted binding leaves in its target group."""
        services = self._services
        self._read_ledger(binding)
        try:
            self.identify(binding)
            same_group = services.caches[BINDING].find("arn", self.arn)
            ours = self.ledger.targets if self.ledger else None
            observed = ObservedDeletion(self.arn, same_group, ours, new_binding.recorded_targets(binding))
            if plan.is_left_to_heir(observed):
                return observed
            services.inventory.invalidate(self.arn)
            registered = services.inventory.registered(services.aws_for(binding), self.arn)
            return dataclasses.replace(observed, registered=registered)
        except ConfigError:
            return ObservedDeletion()  # the group has gone already
        except AwsError as error:
            if not error.refused:
                raise
            return ObservedDeletion()  # it has gone, or the ARN was never valid

    def _read_ledger(self, binding: Binding, *, afresh: bool = False) -> None:
        if not binding.spec.multi_cluster_target_group:
            if self.ledger:  # the other clusters' targets are ours from now on, and we have not followed them
                self._services.inventory.invalidate(self.arn)
            self.obsolete_ledger = self.ledger or self.obsolete_ledger or self._ledger_of_earlier_spec(binding)
            self.ledger = None
        elif afresh or self.ledger is None:
            self.ledger, self.obsolete_ledger = Ledger(self._services.writer, binding), None
        self._has_looked_for_ledger = True

    def _ledger_of_earlier_spec(self, binding: Binding) -> Ledger | None:
        """Looks for one only if the spec has changed since the last leader's last pass."""
        if self._has_looked_for_ledger or binding.status.observed_generation in (0, binding.metadata.generation):
            return None
        try:
            return Ledger(self._services.writer, binding)
        except ApiError:
            return None  # what may be a mere leftover must not delay the targets
