"""Old targets that still run. After a change of a Service's selector or target port they can serve a while longer."""

from collections.abc import Collection
from dataclasses import dataclass, field

from pkg.backend.resolver import Backend, Resolution
from pkg.k8s.pods import Pod
from pkg.model.stack import Target
from pkg.runtime.cache import Cache


@dataclass(frozen=True)
class _Seen:
    backend: Backend
    selector: dict[str, str]  # that selected it


@dataclass
class SeenTargets:
    """For one binding. A new leader has not seen the old selector, and knows only of a pod's old port."""

    _seen: dict[Target, _Seen] = field(default_factory=dict)

    def note(self, resolution: Resolution, registered: Collection[Target]) -> None:
        self._seen = {target: seen for target, seen in self._seen.items() if target in registered}
        if service := resolution.service:
            for target in resolution.selected():
                if resolution.targets[target].pod and service.spec.selector:
                    self._seen[target] = _Seen(resolution.targets[target], service.spec.selector)

    def superseded(
        self, resolution: Resolution, leaving: Collection[Target], pods: Cache[Pod]
    ) -> dict[Target, Backend]:
        service = resolution.service
        if service is None or not leaving:
            return {}
        by_address = {target.id: backend for target, backend in resolution.targets.items() if backend.pod}
        running = {}
        for target in set(leaving) - resolution.listed:
            seen = self._seen.get(target)
            was = seen and seen.backend.pod
            pod = pods.get(was.key) if was else None
            if target.id in by_address:
                running[target] = by_address[target.id]
            elif seen and was and pod and pod.metadata.uid == was.metadata.uid:
                # If the Service still seems to select it, the endpoints have shown a change before the Service has.
                is_changed = seen.selector != service.spec.selector or service.selects(pod.metadata.labels)
                if is_changed and pod.containers_ready and not pod.deleting:
                    running[target] = seen.backend
        return running
