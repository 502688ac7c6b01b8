"""The reconcilers of one leadership, and their workers.

Constructing it subscribes every handler, and a subscription returns only when the handler has processed every cached
object. Workers are started after that, and only once every first list has ended.
"""

import threading
import time
from collections.abc import Sequence

from controller.audit import Audit
from controller.parts import Environment, Parts
from controller.reconcilers.binding import BindingReconciler
from controller.reconcilers.gateway import GatewaySource
from controller.reconcilers.gateway_parts import GatewayParts
from controller.reconcilers.ingress import IngressSource
from controller.reconcilers.service import ServiceSource
from controller.reconcilers.stack import StackReconciler
from pkg.gateway.flavours import flavours
from pkg.k8s.meta import Object
from pkg.runtime.fence import Fence
from pkg.runtime.view import why_unreadable

_STOP_SECONDS = 5.0


class Pipeline:
    def __init__(self, environment: Environment, fence: Fence) -> None:
        self.parts = parts = Parts(environment, fence, lambda: all(found.initial_sync_done for found in self.stacks))
        self.stacks: list[StackReconciler] = [
            StackReconciler(parts, IngressSource(parts), environment.tuning.ingress_workers)
        ]
        if environment.settings.enabled("EnableServiceController"):
            self.stacks.append(StackReconciler(parts, ServiceSource(parts), environment.tuning.service_workers))
        for flavour in flavours(environment.settings):
            self.stacks.append(
                StackReconciler(parts, GatewaySource(parts, flavour), environment.tuning.gateway_workers[flavour.name])
            )
        helpers = [GatewayParts(parts).workers] if flavours(environment.settings) and not environment.dry_run else []
        self.bindings = BindingReconciler(parts)
        self.audit = Audit(parts, self.stacks, self.bindings)
        self.workers = [
            *self.bindings.workers,
            *(found.workers for found in self.stacks),
            *helpers,
            self.audit.workers,
            *(() if environment.dry_run else (parts.statuses.workers, parts.events.workers)),
        ]
        for cache in parts.caches:
            parts.subscribe(cache.kind, self._warn_if_unreadable)
        self._stopped = threading.Event()
        self.started = threading.Event()

    def start(self, relisted: Sequence[threading.Event] = ()) -> None:
        threading.Thread(target=self._start_when_synced, args=(relisted,), name="pipeline", daemon=True).start()

    def _warn_if_unreadable(self, old: Object | None, new: Object | None, initial: bool) -> None:
        if new and new.unreadable:
            self.parts.events.warning(new, "Unreadable", str(why_unreadable(new)))

    def _start_when_synced(self, relisted: Sequence[threading.Event]) -> None:
        while not (self.parts.caches.synced and all(event.is_set() for event in relisted)):
            if self._stopped.wait(0.02):
                return
        for workers in self.workers:
            workers.start()
        self.started.set()

    def stop(self) -> bool:
        """Returns whether every pass has ended. The fence keeps one that has not from writing again."""
        self._stopped.set()
        self.parts.fence.close()
        self.parts.close()
        for workers in self.workers:
            workers.queue.close()
        deadline = time.monotonic() + _STOP_SECONDS
        threads = [thread for workers in self.workers for thread in workers.threads if thread.is_alive()]
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in threads)
