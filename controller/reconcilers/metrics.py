"""The `awslbc_*` metrics of reconciling. A series about an object goes when the object does, or the leadership."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.meta import Ref, split_key
from pkg.model.certificate import Certificate
from pkg.model.stack import Stack
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.metrics import GO_BUCKETS

_ERRORS = Counter("awslbc_controller_reconcile_errors_total", "Failed passes", ["controller", "error_category"])
_STAGES = Histogram(
    "awslbc_controller_reconcile_stage_duration",
    "Seconds in one stage of a pass",
    ["controller", "reconcile_stage"],
    buckets=GO_BUCKETS,
)
_OBJECTS = Gauge("awslbc_controller_cache_object_total", "Objects in a cache", ["resource"])
_FAILING = Gauge("awslbc_object_failing", "1 for an object whose last pass failed", ["kind", "namespace", "name"])
_QUOTAS = Gauge("awslbc_quota_usage_ratio", "The share of an AWS quota that a stack uses", ["stack", "quota"])
_GROUPS = Gauge(
    "aws_target_group_info",
    "Joins a Service to CloudWatch's name for its group",
    ["namespace", "service", "target_group"],
)
_PENDING = Gauge("awslbc_dry_run_pending_changes", "Changes that a dry run would make", ["stack"])
_INHERITED = Gauge("awslbc_takeover_held_changes", "Changes that the takeover guard holds back", ["stack"])
_EXPIRIES = Gauge("awslbc_certificate_expiry_seconds", "Until a certificate of ours expires", ["stack", "certificate"])
_PAUSED = Gauge("awslbc_paused_seconds", "How long an object has been paused", ["stack", "kind", "namespace", "name"])
_UNHEALTHY = Gauge(
    "awslbc_backend_unhealthy",
    "1 for a target group that has had no healthy target for 5 minutes",
    ["namespace", "service", "target_group"],
)
REPAIRS = Counter("awslbc_drift_repairs_total", "Changes that undid somebody else's", ["resource"])
AUDITS = Counter("awslbc_audits_total", "Audits begun")
ORPHANS = Gauge("awslbc_orphaned_stacks", "Stacks in AWS whose object has gone, at the last audit")


def pending_changes(stack: str, count: int) -> None:
    _set(_PENDING, (stack,), count or None)


def inherited(stack: str, changes: int) -> None:
    _set(_INHERITED, (stack,), changes or None)


def expiries(live: Stack, clock: Clock) -> None:
    """Reports when the certificates that the stack answers for expire."""
    _EXPIRIES.remove_by_labels({"stack": str(live.id)})
    for certificate in live.of(Certificate):
        if certificate.expires_at and not certificate.used_elsewhere:
            seconds_left = partial(lambda at: at - clock.now(), certificate.expires_at)
            _EXPIRIES.labels(str(live.id), certificate.id).set_function(seconds_left)


def paused(stack: str, since_by_owner: Mapping[Ref, float], clock: Clock) -> None:
    _PAUSED.remove_by_labels({"stack": stack})
    for ref, since in since_by_owner.items():
        _PAUSED.labels(stack, ref.kind, *split_key(ref.key)).set_function(partial(lambda at: clock.now() - at, since))


def unhealthy_backend(labels: tuple[str, str, str], is_unhealthy: bool) -> None:
    _set(_UNHEALTHY, labels, 1 if is_unhealthy else None)


def reconcile_failed(controller: str, category: str) -> None:
    _ERRORS.labels(controller, category).inc()


@contextlib.contextmanager
def stage(controller: str, name: str) -> Iterator[None]:
    with _STAGES.labels(controller, name).time():
        yield


def failing(kind: str, key: str, is_failing: bool) -> None:
    _set(_FAILING, (kind, *split_key(key)), 1 if is_failing else None)


def quota_usage(stack: str, quota: str, ratio: float | None) -> None:
    """None removes the series."""
    _set(_QUOTAS, (stack, quota), ratio)


def forget_objects() -> None:
    """For the end of a leadership: the next leader reports on them."""
    _FAILING.clear()
    _QUOTAS.clear()
    _PENDING.clear()
    _INHERITED.clear()
    _EXPIRIES.clear()
    _PAUSED.clear()
    _UNHEALTHY.clear()
    ORPHANS.set(0)


def _binding_changed(old: Binding | None, new: Binding | None, initial: bool) -> None:
    for binding, value in ((old, None), (new, 1)):
        if binding and (arn := binding.spec.target_group_arn):
            _set(_GROUPS, (binding.namespace, binding.spec.service_ref.name, arn.rpartition(":")[2]), value)


def count_objects_in(caches: Caches) -> None:
    caches[BINDING].subscribe(_binding_changed)
    for cache in caches:
        _OBJECTS.labels(cache.kind.name.lower()).set_function(cache.__len__)


def _set(gauge: Gauge, labels: tuple[str, ...], value: float | None) -> None:
    if value is None:
        gauge.remove(*labels)
    else:
        gauge.labels(*labels).set(value)
