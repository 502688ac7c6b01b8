"""Old targets that still run. After a change of a Service's selector or target port they can serve a while longer.

This module recognises them, and has the clock that limits their stay. `plan` decides whether they are kept.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pkg.backend.resolver import Backend, Resolution
from pkg.k8s.core import Node
from pkg.k8s.pods import Pod
from pkg.model.stack import Target
from pkg.runtime.cache import Cache

LONGEST_KEEP = 30.0  # seconds for a new target to become healthy, once AWS has begun to check it


@dataclass(frozen=True)
class KeepClock:
    """For how long a binding has kept old targets. The times are monotonic."""

    began_at: float
    counts_from: float  # moves forward while AWS is still registering the new targets

    def has_run_out(self, now: float) -> bool:
        return now - self.counts_from >= LONGEST_KEEP


@dataclass(frozen=True)
class SeenTarget:
    """What was behind a target when the Service last selected it."""

    node: Node | None
    pod: Pod
    selector: dict[str, str]


def remember_targets(
    seen: Mapping[Target, SeenTarget], resolution: Resolution, registered: Collection[Target]
) -> dict[Target, SeenTarget]:
    """Add the targets that are selected now, and forget those that are no longer registered."""
    remembered = {target: seen_target for target, seen_target in seen.items() if target in registered}
    service = resolution.service
    if service and service.spec.selector:
        for target in resolution.selected():
            node, pod = resolution.targets[target]
            if pod:
                remembered[target] = SeenTarget(node, pod, service.spec.selector)
    return remembered


def still_running(
    unwanted: Collection[Target], resolution: Resolution, seen: Mapping[Target, SeenTarget], pods: Cache[Pod]
) -> dict[Target, Backend]:
    """Those of the unwanted targets whose pods run on, because only the Service has changed.

    A new leader has not seen the old selector, and so recognises only the old port of a pod that is still a target.
    For the others, see `plan.unexplained_targets`.
    """
    service = resolution.service
    if service is None or not unwanted:
        return {}
    by_address = {target.id: backend for target, backend in resolution.targets.items() if backend.pod}
    running = {}
    for target in set(unwanted) - resolution.listed - resolution.terminating:
        if target.id in by_address:
            running[target] = by_address[target.id]
            continue
        before = seen.get(target)
        if before is None:
            continue
        pod = pods.get(before.pod.key)
        if pod is None or pod.metadata.uid != before.pod.metadata.uid:
            continue
        # If the Service still seems to select it, the endpoints have shown a change before the Service has.
        service_has_changed = before.selector != service.spec.selector or service.selects(pod.metadata.labels)
        if service_has_changed and pod.containers_ready and not pod.deleting:
            running[target] = Backend(before.node, before.pod)
    return running
