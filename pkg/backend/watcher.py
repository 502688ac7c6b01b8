"""The pod-event watcher: a relevant change of a pod wakes exactly the bindings that it affects.

Endpoints alone would not do. They do not change when the containers of a pod with a shut readiness gate become ready,
and they may name a pod before the pod cache has it.
"""

from collections.abc import Callable

from pkg.k8s.bindings import BINDING
from pkg.k8s.endpoints import EndpointSet
from pkg.k8s.meta import Kind
from pkg.k8s.pods import Pod
from pkg.runtime.cache import Caches, intent_changed
from pkg.runtime.priority import Priority


class PodWatcher:
    def __init__(self, caches: Caches, endpoints: Kind[EndpointSet], wake: Callable[[str, Priority], None]) -> None:
        self._endpoints = caches[endpoints]
        self._bindings = caches[BINDING]
        self._wake = wake

    def changed(self, old: Pod | None, new: Pod | None, initial: bool) -> None:
        pod = new or old
        if pod is None or not intent_changed(old, new):
            return
        if initial:
            # Every binding gets a first pass anyway, but a gate may name one that does not exist.
            for gate in pod.gates:
                if pod.waits_for(gate):
                    self._wake(self._binding_of_gate(pod, gate), Priority.ENDPOINTS)
            return
        keys = {self._binding_of_gate(pod, gate) for gate in pod.gates} | self._bindings_that_list(pod)
        priority = Priority.TERMINATION if new is None or new.deleting else Priority.ENDPOINTS
        for key in keys:
            self._wake(key, priority)

    def _bindings_that_list(self, pod: Pod) -> set[str]:
        """The keys of the ip bindings whose endpoints name a pod.

        The pod is in its cache before this runs. So endpoints that come too late to be found here will find it there.
        """
        keys = set()
        for endpoint_set in self._endpoints.find("pod", pod.key):
            for binding in self._bindings.find("service", endpoint_set.service or ""):
                if binding.spec.target_type != "instance":
                    keys.add(binding.key)
        return keys

    def _binding_of_gate(self, pod: Pod, gate: str) -> str:
        """The key of the binding that a gate names. Without such a binding, the gate's own."""
        gate_key = f"{pod.namespace}/{gate}"
        bindings = self._bindings.find("gate", gate_key)
        return bindings[0].key if bindings else gate_key
