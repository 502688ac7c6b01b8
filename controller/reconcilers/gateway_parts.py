"""The Gateway API's objects that own no stack: classes, configurations, and routes whose parent has gone."""

from functools import partial
from typing import Any

from controller.reconcilers.conditions import ConditionStatuses
from pkg.building.context import AssumedFacts, Context
from pkg.gateway import filters, statuses
from pkg.gateway.configuration import Fault, class_configuration
from pkg.gateway.flavours import flavours
from pkg.k8s.api import ApiError
from pkg.k8s.gateway import GATEWAY, GATEWAY_CLASS, LISTENER_SET, Gateway, GatewayClass, ListenerSet, ParentRef, Route
from pkg.k8s.gateway_settings import (
    BALANCER_CONFIGURATION,
    CONFIGURATIONS,
    BalancerConfiguration,
    GroupConfiguration,
    RuleConfiguration,
)
from pkg.k8s.meta import Json, Kind, Object
from pkg.model.problems import ConfigError, Undetermined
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
                self._look_after(kind, obj, view)
        except Undetermined:
            pass  # the unreadable object has its own Warning, and a change to it wakes this one
        except ApiError as error:
            log.warning("cannot update an object", object=key, error=error)
            return Result(failed=True)
        return Result()

    def _look_after(self, kind: Kind[Any], obj: Object, view: View) -> None:
        if not obj.deleting:
            require_readable(obj)
        if isinstance(obj, Route):
            gone = {ref for ref in obj.spec.parent_refs if self._has_gone(ref, obj.namespace, view)}
            self._statuses.put(kind, obj, "gone", partial(self._without_stale_parents, gone))
        elif isinstance(obj, ListenerSet):
            status = {"conditions": [statuses.unless(obj, name, _GONE) for name in ("Accepted", "Programmed")]}
            orphaned = self._has_gone(obj.spec.parent_ref, obj.namespace, view)
            self._statuses.put(
                kind, obj, "gone", lambda now: status if orphaned and "listeners" in now.status else None
            )
        elif not isinstance(obj, GatewayClass):
            self._keep_while_in_use(kind, obj, f"gateway.k8s.aws/{kind.plural}", view)
            if isinstance(obj, RuleConfiguration):
                self._judge_rule_configuration(kind, obj, view)
        elif obj.spec.controller_name in self._controllers:
            self._keep_while_in_use(kind, obj, "gateway.k8s.aws/gatewayclass", view)
            self._judge_class(obj, view)

    def _has_gone(self, ref: ParentRef, namespace: str, view: View) -> bool:
        parent = ref.target(namespace)
        kind, key = parent.kind, parent.key
        if kind == ListenerSet.KIND and LISTENER_SET in self._caches:
            found = view.get(LISTENER_SET, key)
            return found is None or self._has_gone(found.spec.parent_ref, found.namespace, view)
        watched = self._settings.watch_namespace
        if kind != Gateway.KIND or (watched and not key.startswith(f"{watched}/")):
            return False
        gateway = view.get(GATEWAY, key)
        return gateway is None or gateway.deleting

    def _without_stale_parents(self, gone: set[ParentRef], route: Route) -> Json:
        parents = []
        for entry in route.status.get("parents") or ():
            ref = statuses.parent_of(entry) if entry.get("controllerName") in self._controllers else None
            if ref in gone:
                parents.append(
                    entry
                    | {
                        "conditions": [
                            statuses.unless(route, "Accepted", _GONE),
                            statuses.unless(route, "ResolvedRefs", None),
                        ]
                    }
                )
            elif ref is None or ref in route.spec.parent_refs:
                parents.append(entry)
        return {"parents": parents}

    def _keep_while_in_use(self, kind: Kind[Any], obj: Object, finalizer: str, view: View) -> None:
        """A class or configuration stays for as long as something uses it."""
        if not obj.deleting:
            self._writer.add_finalizer(kind, obj, finalizer)
        elif user := next(iter(self._users(obj, view)), None):
            self._events.warning(obj, "InUse", f"{user.ref} still uses it. It goes when nothing does.")
        else:
            self._writer.remove_finalizer(kind, obj, finalizer)

    def _users(self, obj: Object, view: View) -> list[Object]:
        if isinstance(obj, GatewayClass):
            return [*view.find(GATEWAY, "class", obj.name, partial=True)]
        if isinstance(obj, RuleConfiguration):
            return [route for kind in self._routes for route in view.find(kind, "extension", obj.key)]
        if isinstance(obj, BalancerConfiguration):
            every_class = view.all(GATEWAY_CLASS, partial=True)
            classes = [found for found in every_class if found.spec.controller_name in self._controllers]
            gateways = [
                gateway for found in classes for gateway in view.find(GATEWAY, "class", found.name, partial=True)
            ]
            users: list[Object] = [
                c for c in classes if (ref := c.spec.parameters_ref) and f"{ref.namespace}/{ref.name}" == obj.key
            ]
            return users + [
                g
                for g in gateways
                if (ref := g.spec.infrastructure.parameters_ref) and f"{g.namespace}/{ref.name}" == obj.key
            ]
        assert isinstance(obj, GroupConfiguration)
        if target := obj.spec.target_reference:
            backend = f"{target.kind} {obj.namespace}/{target.name}"
            routes = [route for kind in self._routes for route in view.find(kind, "backend", backend)]
            return [r for r in routes if not all(self._has_gone(ref, r.namespace, view) for ref in r.spec.parent_refs)]
        configurations = view.all(BALANCER_CONFIGURATION, partial=True)
        named = ((found, found.spec.default_target_group_configuration) for found in configurations)
        return [
            found
            for found, name in named
            if name and f"{found.namespace}/{name.name}" == obj.key and self._users(found, view)
        ]

    def _judge_class(self, gateway_class: GatewayClass, view: View) -> None:
        fault = None
        try:
            class_configuration(gateway_class, view)
        except Fault as found:
            fault = found
        status = {"conditions": [statuses.unless(gateway_class, "Accepted", fault)]}
        self._statuses.put(GATEWAY_CLASS, gateway_class, "accepted", lambda current: status)

    def _judge_rule_configuration(self, kind: Kind[Any], found: RuleConfiguration, view: View) -> None:
        status = {"accepted": True, "message": "Accepted", "observedGeneration": found.metadata.generation}
        try:
            filters.authentication(found.spec, found.namespace, Context(self._settings, view, AssumedFacts()))
        except ConfigError as fault:
            status |= {"accepted": False, "message": str(fault)}
        self._statuses.put(kind, found, "accepted", lambda current: status)
