"""Every read that a decision needs: resources, health, bindings, stored state, the time."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from pkg.aws.certificates import CertificateInventory
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.aws.live import LiveStack
from pkg.aws.targets import TargetInventory
from pkg.deploy.certificates import certificates_of
from pkg.deploy.observe.observed import Detail, GroupHealth, Observed, Reads
from pkg.deploy.observe.state_store import SHARED_STATE, StateStore
from pkg.deploy.quotas import Limits
from pkg.k8s.bindings import BINDING, Binding
from pkg.model.certificate import DNS_RECORDS, PENDING, Certificate
from pkg.model.selection import NO_SELECTION, Selection
from pkg.model.stack import BACKEND_GROUP, Stack, StackId
from pkg.networking.backend_group import BackendGroup
from pkg.runtime.cache import Cache
from pkg.runtime.clock import Clock
from pkg.runtime.view import View


@dataclass(frozen=True)
class Observer:
    aws: Aws
    inventory: Inventory
    targets: TargetInventory
    certificates: CertificateInventory
    backend_group: BackendGroup
    states: StateStore
    bindings: Cache[Binding]
    select: Callable[[Binding], Selection]
    clock: Clock

    def group_health(self, live: LiveStack, arn: str) -> GroupHealth:
        try:
            health = self.targets.health(self.aws, arn)
        except AwsError as error:
            if error.not_found and arn in live and arn not in live.recent.current():
                live.stale = True
            if error.transient or (arn in live and not error.not_found):
                raise
            health = {}  # what AWS has against a user's ARN is told when a rule names it
        binding = next((binding for binding in self.bindings.find("arn", arn) if not binding.deleting), None)
        service, selected, may_be_more = self.select(binding) if binding else NO_SELECTION
        # Other clusters, or whoever fills a group that has no binding, decide for themselves what belongs in it.
        any_is_own = binding is None or binding.spec.multi_cluster_target_group
        own = [state for target, state in health.items() if state.registered and (any_is_own or target in selected)]
        return GroupHealth(
            healthy=any(state.may_serve for state in health.values()),
            ready=any(state.healthy for state in own),
            failing=any(state.state == "unhealthy" for state in own),
            registered=bool(own),
            registering=bool(own) and all(state.registering for state in own),
            unused=bool(own) and all(state.state == "unused" for state in own),
            expects_targets=bool(selected or own) or may_be_more or (binding is None and arn in live),
            draining=any(state.draining for state in health.values()),
            service=service,
            serving_pods=tuple(pod for t, pod in selected.items() if pod and t in health and health[t].healthy),
        )


class Observation:
    """What one pass has read of one stack."""

    def __init__(self, observer: Observer, stack_id: StackId, view: View, *, with_certificates: bool) -> None:
        self._with_certificates = with_certificates
        self._observer = observer
        self._view = view
        self.live = observer.inventory.peek(stack_id)
        self._reads_before = self.live.reads
        self._health: dict[str, GroupHealth] = {}
        self._details: dict[Detail, AwsError | None] = {}

    @property
    def fresh(self) -> bool:
        return self.live.reads > self._reads_before

    def observed(self, wanted: Stack, limits: Limits) -> Observed:
        observer, live = self._observer, self.live
        shares = any(BACKEND_GROUP in balancer.security_groups for balancer in wanted.load_balancers)
        observed = Observed(
            live=live.snapshot(),
            bindings=self._view.find(BINDING, "stack", str(live.id), partial=True),
            state=observer.states.get(live.id),
            now=observer.clock.now(),
            fresh=self.fresh,
            backend_group=observer.backend_group.claim(live.id) if shares else None,
            health=self._health,
            details=self._details,
            limits=limits,
            foreign_names=live.foreign_names,
        )
        return self._add_certificates(observed, wanted) if self._with_certificates else observed

    def _add_certificates(self, observed: Observed, wanted: Stack) -> Observed:
        observer = self._observer
        try:
            certificates = certificates_of(
                wanted, observed.live, observed.state, observer.certificates, observer.inventory
            )
        except AwsError as error:
            if wanted.of(Certificate):
                raise
            return dataclasses.replace(observed, certificate_fault=error)
        records = {}
        if any(certificate.status == PENDING for certificate in certificates):
            with observer.certificates.writing:
                records = DNS_RECORDS.get(observer.states.get(SHARED_STATE))
        return dataclasses.replace(observed, live=replace(observed.live, others=certificates), dns_records=records)

    def refresh(self) -> None:
        """Read the stack again if it is stale."""
        if self.live.stale:
            self._details = {}
        self._observer.inventory.stack(self.live.id)

    def read(self, reads: Reads) -> None:
        if reads.fresh:
            self.live.stale = True
            return
        for arn in sorted(reads.health):
            self._health[arn] = self._observer.group_health(self.live, arn)
        for detail in sorted(reads.details):
            self._details[detail] = None
            try:
                self._observer.inventory.detail(self.live, detail.arn, detail.name, afresh=True)
            except AwsError as error:
                self._details[detail] = error
                self.live.stale |= error.not_found and not self.fresh
