"""The pod-event watcher: a relevant change of a pod wakes exactly the bindings that it affects."""

from collections.abc import Callable

from pkg.k8s.bindings import BINDING
from pkg.k8s.endpoints import EndpointSet
from pkg.k8s.meta import Kind
from pkg.k8s.pods import Pod
from pkg.runtime.cache import Caches, intent_changed
from pkg.runtime.priority import Priority


class PodWatcher:
    def __init__(self, caches: Caches, endpoints: Kind[EndpointSet], wake: Callable[[str, Priority], None]) -> None:
        self._endpoints, self._bindings, self._wake = caches[endpoints], caches[BINDING], wake

    def changed(self, old: Pod | None, new: Pod | None, initial: bool) -> None:
        pod = new or old
        if pod is None or not intent_changed(old, new):
            return
        if initial:  # every binding gets a first pass anyway, but a gate may name one that does not exist
            for gate in pod.gates:
                if pod.waits_for(gate):
                    self._wake(self._key_for(pod, gate), Priority.ENDPOINTS)
            return
        # The pod is in its cache before this runs. So endpoints that come too late to be found here will find it there.
        keys = {self._key_for(pod, gate) for gate in pod.gates}
        for service in {found.service for found in self._endpoints.find("pod", pod.key) if found.service}:
            keys.update(b.key for b in self._bindings.find("service", service) if b.spec.target_type != "instance")
        for key in keys:
            self._wake(key, Priority.TERMINATION if new is None or new.deleting else Priority.ENDPOINTS)

    def _key_for(self, pod: Pod, gate: str) -> str:
        """The key of the binding that a gate names. Without such a binding, the gate's own."""
        key = f"{pod.namespace}/{gate}"
        return next((binding.key for binding in self._bindings.find("gate", key)), key)
