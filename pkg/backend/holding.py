"""When a Service's selector flips, its old pods stay registered until a new target is healthy."""

from collections.abc import Collection
from dataclasses import dataclass, field

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.aws.client import Aws
from pkg.aws.targets import has_only_weight_zero, read_health
from pkg.backend.resolver import Resolution
from pkg.k8s.bindings import Binding
from pkg.k8s.pods import Pod
from pkg.model.problems import Problems
from pkg.model.stack import Target
from pkg.runtime.cache import Cache

LONGEST_HOLD = 30.0


@dataclass(frozen=True)
class _Seen:
    pod: str
    uid: str
    selector: dict[str, str]  # that selected it


@dataclass
class Holder:
    """For one binding. A new leader has not seen the old selector, and holds nothing."""

    _seen: dict[Target, _Seen] = field(default_factory=dict)
    _since: float | None = None
    expired: bool = False  # in the last call to `hold`

    def note(self, resolution: Resolution, registered: Collection[Target]) -> None:
        self._seen = {target: seen for target, seen in self._seen.items() if target in registered}
        for target, backend in resolution.targets.items():
            # Endpoints lag behind the selector, so for a while they still list the old pods.
            if backend.pod and resolution.service and resolution.service.selects(backend.pod.metadata.labels):
                self._seen[target] = _Seen(backend.pod.key, backend.pod.metadata.uid, resolution.service.spec.selector)

    def hold(
        self,
        aws: Aws,
        binding: Binding,
        resolution: Resolution,
        leaving: Collection[Target],
        pods: Cache[Pod],
        now: float,
    ) -> set[Target]:
        service, self.expired = resolution.service, False
        old = {target for target in leaving if service and self._was_flipped_away(target, service.spec.selector, pods)}
        if old and service and Reader(binding, Problems(), (binding, service)).value(own.HOLD_OLD_TARGETS):
            arn = binding.spec.target_group_arn
            healthy = {target for target, health in read_health(aws, arn).items() if health.healthy}
            new = {
                t for t, found in resolution.targets.items() if found.pod and service.selects(found.pod.metadata.labels)
            }
            if healthy & old and not healthy & new and (self._since or not has_only_weight_zero(aws, arn)):
                self._since = self._since or now
                self.expired = now - self._since >= LONGEST_HOLD
                if not self.expired:
                    return old
        self._since = None
        return set()

    def _was_flipped_away(self, target: Target, selector: dict[str, str], pods: Cache[Pod]) -> bool:
        seen = self._seen.get(target)
        pod = pods.get(seen.pod) if seen and seen.selector != selector else None
        return bool(seen and pod and pod.metadata.uid == seen.uid and pod.containers_ready and not pod.deleting)
