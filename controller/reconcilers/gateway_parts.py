"""The Gateway API's objects that own no stack: classes, configurations, and routes whose parent has gone."""

from functools import partial
from typing import Any

from controller.reconcilers.conditions import ConditionStatuses
from pkg.building.context import AssumedFacts, Context
from pkg.gateway import filters, statuses
from pkg.gateway.configuration import Fault, class_configuration
from pkg.gateway.flavours import flavours
from pkg.gateway.usage import Usage
from pkg.k8s.api import ApiError
from pkg.k8s.gateway import GATEWAY_CLASS, LISTENER_SET, GatewayClass, ListenerSet, ParentRef, Route
from pkg.k8s.gateway_settings import (
    CONFIGURATIONS,
    RuleConfiguration,
)
from pkg.k8s.meta import Json, Kind, Object
from pkg.model.problems import Obstacle, Undetermined
from pkg.model.settings import Settings
from pkg.runtime.cache import intent_changed
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, RequeueAfter
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.view import View, require_readable
from pkg.runtime.workers import Result, Workers
from pkg.runtime.writer import Writer

log = Log("gateway")
_GONE = Fault("ParentRefDoesNotExist", "the parent does not exist", "Create it, or remove the reference")


class GatewayParts:
    def __init__(
        self,
        settings: Settings,
        subscriptions: Subscriptions,
        writer: Writer,
        events: Events,
        statuses: ConditionStatuses,
    ) -> None:
        self._settings = settings
        self._caches = subscriptions.caches
        self._writer = writer
        self._events = events
        self._statuses = statuses
        served = flavours(settings)
        self._controllers = {flavour.controller for flavour in served}
        self._routes = [kind for flavour in served for kind in flavour.routes]
        sets = [LISTENER_SET] if LISTENER_SET in self._caches else []
        kinds: list[Kind[Any]] = [GATEWAY_CLASS, *CONFIGURATIONS, *self._routes, *sets]
        self._kinds = {kind.name: kind for kind in kinds}
        self.workers = Workers("gatewayParts", self._reconcile, statuses.clock, count=1)
        self._dependencies = subscriptions.dependencies(lambda key, initial: self.workers.queue.add(key, Priority.EDIT))
        for kind in kinds:
            subscriptions.subscribe(kind, self._changed)

    def _changed(self, old: Object | None, new: Object | None, initial: bool) -> None:
        if (obj := new or old) and intent_changed(old, new):
            self.workers.queue.add(str(obj.ref), Priority.STARTUP if initial else Priority.EDIT)

    def _reconcile(self, key: str) -> Result:
        if not self._caches.synced:
            raise RequeueAfter(0.2, "a kind whose CRD has just come is not listed yet")
        name, _, object_key = key.partition(" ")
        obj = self._caches[kind := self._kinds[name]].get(object_key)
        if obj is None:
            self._dependencies.forget(key)
            return Result()
        try:
            with self._dependencies.view(key) as view:
                self._reconcile_object(kind, obj, view)
        except Undetermined:
            pass  # the unreadable object has its own Warning, and a change to it wakes this one
        except ApiError as error:
            log.warning("cannot update an object", object=key, error=error)
            return Result(failed=True)
        return Result()

    def _reconcile_object(self, kind: Kind[Any], obj: Object, view: View) -> None:
        if not obj.deleting:
            require_readable(obj)
        usage = Usage(
            view,
            controllers=self._controllers,
            route_kinds=self._routes,
            watches_listener_sets=LISTENER_SET in self._caches,
            watch_namespace=self._settings.watch_namespace,
        )
        if isinstance(obj, Route):
            gone = {ref for ref in obj.spec.parent_refs if usage.has_gone(ref, obj.namespace)}
            self._statuses.put(kind, obj, "gone", partial(self._without_stale_parents, gone))
        elif isinstance(obj, ListenerSet):
            status = {"conditions": [statuses.true_unless(obj, name, _GONE) for name in ("Accepted", "Programmed")]}
            orphaned = usage.has_gone(obj.spec.parent_ref, obj.namespace)
            self._statuses.put(
                kind, obj, "gone", lambda now: status if orphaned and "listeners" in now.status else None
            )
        elif not isinstance(obj, GatewayClass):
            self._keep_while_in_use(kind, obj, f"gateway.k8s.aws/{kind.plural}", usage)
            if isinstance(obj, RuleConfiguration):
                self._report_rule_configuration(kind, obj, view)
        elif obj.spec.controller_name in self._controllers:
            self._keep_while_in_use(kind, obj, "gateway.k8s.aws/gatewayclass", usage)
            self._report_class(obj, view)

    def _without_stale_parents(self, gone: set[ParentRef], route: Route) -> Json:
        """Returns the route's status without our entries for parents that it has left, and with those `gone` marked."""
        parents = []
        for entry in route.status.get("parents") or ():
            ref = statuses.parent_of(entry) if entry.get("controllerName") in self._controllers else None
            if ref in gone:
                conditions = [
                    statuses.true_unless(route, "Accepted", _GONE),
                    statuses.true_unless(route, "ResolvedRefs", None),
                ]
                parents.append(entry | {"conditions": conditions})
            elif ref is None or ref in route.spec.parent_refs:
                parents.append(entry)
        return {"parents": parents}

    def _keep_while_in_use(self, kind: Kind[Any], obj: Object, finalizer: str, usage: Usage) -> None:
        """Adds the finalizer to a class or a configuration, and removes it only when nothing uses that any more."""
        if not obj.deleting:
            self._writer.add_finalizer(kind, obj, finalizer)
        elif users := usage.users_of(obj):
            self._events.warning(obj, "InUse", f"{users[0].ref} still uses it. It goes when nothing does.")
        else:
            self._writer.remove_finalizer(kind, obj, finalizer)

    def _report_class(self, gateway_class: GatewayClass, view: View) -> None:
        fault = None
        try:
            class_configuration(gateway_class, view)
        except Fault as error:
            fault = error
        status = {"conditions": [statuses.true_unless(gateway_class, "Accepted", fault)]}
        self._statuses.put(GATEWAY_CLASS, gateway_class, "accepted", lambda current: status)

    def _report_rule_configuration(self, kind: Kind[Any], configuration: RuleConfiguration, view: View) -> None:
        status = {"accepted": True, "message": "Accepted", "observedGeneration": configuration.metadata.generation}
        try:
            filters.authentication(
                configuration.spec, configuration.namespace, Context(self._settings, view, AssumedFacts())
            )
        except Obstacle as fault:
            status |= {"accepted": False, "message": str(fault)}
        self._statuses.put(kind, configuration, "accepted", lambda current: status)
