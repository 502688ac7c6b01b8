"""Workers, periods and back-offs, as the flags set them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pkg.runtime.workers import MAX_BACKOFF


@dataclass(frozen=True)
class Tuning:
    """The flags that say how the work is done, as opposed to what is built."""

    state_namespace: str = "kube-system"
    audit_period: float = 600
    ingress_workers: int = 3
    service_workers: int = 3
    binding_workers: int = 3
    gateway_workers: Mapping[str, int] = field(default_factory=lambda: {"alb": 3, "nlb": 3})
    accelerator_workers: int = 1
    accelerator_max_backoff: float = MAX_BACKOFF
    binding_max_backoff: float = MAX_BACKOFF
    missing_pod_delay: float = 0.25  # the first requeue of a binding whose endpoints name a pod that the cache lacks
