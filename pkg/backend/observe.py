"""The reads that a binding's plan is made from. Nothing here writes to AWS or to the cluster.

Reads that only a registration needs (network interfaces, the VPC's ranges) are left to `execute`, so that a
terminating target never waits for EC2.
"""

import dataclasses

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.errors import AwsError
from pkg.aws.targets import role_of
from pkg.backend import plan
from pkg.backend.ledger import Ledger
from pkg.backend.memory import BindingMemory
from pkg.backend.observed import Observed, ObservedDeletion, Wanted
from pkg.backend.old_targets import still_running
from pkg.backend.placement import quic_server_ids
from pkg.backend.resolver import BackendMissing, Resolution, resolve
from pkg.backend.services import TargetServices
from pkg.k8s.bindings import BINDING, Binding, BindingSpec
from pkg.k8s.pods import POD
from pkg.model.problems import ConfigError
from pkg.runtime.view import View


class BindingObserver:
    """Reads for one binding, and keeps what need not be read at every pass."""

    def __init__(self, services: TargetServices) -> None:
        self._services = services
        self._looked_up: BindingSpec | None = None
        self.arn = ""  # of the target group, once it is known
        self.ledger: Ledger | None = None
        self.audit_due = False  # the next pass is to read afresh; other threads set this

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
        """All the bindings that name the target group."""
        return view.find(BINDING, "arn", self.arn, partial=True)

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
            self.ledger = None
        self._read_ledger(wanted.binding)
        ours = self.ledger.targets if self.ledger else None
        registered = inventory.registered(aws, self.arn)
        unwanted = plan.unwanted(resolution, registered, ours)
        old_targets = still_running(unwanted, resolution, memory.seen, services.caches[POD])
        observed = Observed(wanted, registered, services.clock.monotonic(), ours, is_audit, old_targets)

        if plan.needs_health(observed):
            observed = dataclasses.replace(
                observed,
                health=inventory.health(aws, self.arn),
                health_may_be_old=inventory.may_show_old_health(self.arn, resolution.targets),
                now=services.clock.monotonic(),
            )
        if plan.needs_role(observed, memory):
            observed = dataclasses.replace(observed, role=role_of(aws, self.arn))
        return observed

    def observe_deletion(self, binding: Binding) -> ObservedDeletion:
        """Read afresh what a deleted binding leaves in its target group."""
        services = self._services
        self._read_ledger(binding)
        try:
            self.identify(binding)
            same_group = services.caches[BINDING].find("arn", self.arn)
            observed = ObservedDeletion(self.arn, same_group, self.ledger.targets if self.ledger else None)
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

    def _read_ledger(self, binding: Binding) -> None:
        if not binding.spec.multi_cluster_target_group:
            self.ledger = None
        elif self.ledger is None:
            self.ledger = Ledger(self._services.writer, binding)
