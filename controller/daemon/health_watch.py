"""Tells a backend's owner when it has had no healthy target for five minutes.

AWS sends no word of that. The audit reads each target group anyway, and for a quiet one that will do. A group that has
lost a target is read every five minutes, and one that has no healthy target every minute, behind all other work.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from controller.reconcilers import metrics
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.targets import TargetInventory, role_of
from pkg.deploy.environment import Environment
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.meta import Object
from pkg.model.stack import Target
from pkg.model.targets import Health, Role
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority
from pkg.runtime.workers import Result, Workers

log = Log("health")

PATIENCE = 300.0
_RECHECK = 60.0


@dataclass
class _Outage:
    since: float
    series: tuple[str, str, str]
    is_reported: bool = False


class HealthWatch:
    def __init__(
        self,
        environment: Environment,
        aws: Aws,
        targets: TargetInventory,
        events: Events,
        owner_of: Callable[[Binding], Object | None],
    ) -> None:
        """`owner_of` gives None for a target group that is on its way out."""
        self._bindings = environment.caches[BINDING]
        self._clock = environment.clock
        self._audit_is_late_after = max(PATIENCE, environment.tuning.audit_period) + 2 * _RECHECK
        self._aws = aws
        self._targets = targets
        self._events = events
        self._owner_of = owner_of
        self._outages: dict[str, _Outage] = {}
        self.workers = Workers("health", self._check, environment.clock, count=1)

    def binding_changed(self, old: Binding | None, new: Binding | None, initial: bool) -> None:
        if new and not old:
            self.workers.queue.add_after(new.key, Priority.AUDIT, PATIENCE)
        elif old and not new:
            self.workers.queue.add(old.key, Priority.AUDIT)

    def _check(self, key: str) -> Result:
        binding = self._bindings.get(key)
        if binding is None:
            self._end_outage(key)
            return Result()
        arn = binding.spec.target_group_arn
        if key not in self._outages and self._targets.was_healthy_within(arn, self._audit_is_late_after):
            self.workers.queue.add_after(key, Priority.AUDIT, _RECHECK)
            return Result()
        try:
            self._look_at(binding)
        except AwsError as error:
            log.debug("cannot read the targets' health", object=binding.ref, error=error)
        finally:
            # Through the result, it would come back with the priority of a change in progress.
            self.workers.queue.add_after(key, Priority.AUDIT, _RECHECK if key in self._outages else PATIENCE)
        return Result()

    def _look_at(self, binding: Binding) -> None:
        owner, spec = self._owner_of(binding), binding.spec
        if owner is None or binding.deleting or not spec.target_group_arn:
            self._end_outage(binding.key)
            return
        aws, arn = self._aws.as_role(spec.iam_role_arn_to_assume, spec.assume_role_external_id), spec.target_group_arn
        health = self._targets.health(aws, arn)
        backend = f"{binding.service_key}:{spec.service_ref.port}"
        if any(state.healthy for state in health.values()):
            if self._end_outage(binding.key):
                self._events.forget(owner, "NoHealthyTarget", "HealthyAgain")
                self._events.normal(owner, "HealthyAgain", f"{backend} has a healthy target again")
            return
        series = binding.namespace, spec.service_ref.name, arn.rpartition(":")[2]
        outage = self._outages.setdefault(binding.key, _Outage(self._clock.monotonic(), series))
        if self._clock.monotonic() < outage.since + PATIENCE:
            return
        if not outage.is_reported and role_of(aws, arn) is Role.IDLE:  # such as a canary between two releases
            self._end_outage(binding.key)
            return
        outage.is_reported = True
        metrics.unhealthy_backend(outage.series, True)
        message = f"{backend} has had no healthy target for 5 minutes: {_why(health)}. Run `lbc explain`."
        self._events.warning(owner, "NoHealthyTarget", message)

    def _end_outage(self, key: str) -> bool:
        """Forgets the binding's outage, and returns whether its owner had been told of it."""
        outage = self._outages.pop(key, None)
        if outage and outage.is_reported:
            metrics.unhealthy_backend(outage.series, False)
        return bool(outage and outage.is_reported)


def _why(health: Mapping[Target, Health]) -> str:
    """Sums up why no target is healthy.

    It names no counts or addresses, so that the event stays the same while pods come and go.
    """
    reasons = {
        f"{target.reason or target.state} ({target.description})".removesuffix(" ()") for target in health.values()
    }
    return f"AWS says {', '.join(sorted(reasons)[:3])}" if reasons else "none is registered"
