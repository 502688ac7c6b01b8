"""Who still uses a GatewayClass or a configuration, and whether a route's parent still exists."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pkg.building.grants import is_granted
from pkg.k8s.gateway import (
    GATEWAY,
    GATEWAY_CLASS,
    GROUP,
    LISTENER_SET,
    Gateway,
    GatewayClass,
    ListenerSet,
    ParentRef,
    Route,
)
from pkg.k8s.gateway_settings import (
    BALANCER_CONFIGURATION,
    BalancerConfiguration,
    GroupConfiguration,
    RuleConfiguration,
)
from pkg.k8s.meta import Kind, Object
from pkg.runtime.view import View


@dataclass(frozen=True)
class Usage:
    view: View
    controllers: Collection[str]  # the controller names of the classes that are ours
    route_kinds: Sequence[Kind[Route]]
    watches_listener_sets: bool
    watch_namespace: str

    def has_gone(self, ref: ParentRef, namespace: str) -> bool:
        """Whether a parent is known not to exist. Of one that we do not watch, we cannot know."""
        parent = ref.target(namespace)
        if parent.kind == ListenerSet.KIND and self.watches_listener_sets:
            listener_set = self.view.get(LISTENER_SET, parent.key)
            return listener_set is None or self.has_gone(listener_set.spec.parent_ref, listener_set.namespace)
        is_watched = not self.watch_namespace or parent.key.startswith(f"{self.watch_namespace}/")
        if parent.kind != Gateway.KIND or not is_watched:
            return False
        gateway = self.view.get(GATEWAY, parent.key)
        return gateway is None or gateway.deleting

    def users_of(self, obj: Object) -> Sequence[Object]:
        """Returns the objects that use a class, or a configuration of any of the three kinds."""
        if isinstance(obj, GatewayClass):
            return self.view.find(GATEWAY, "class", obj.name, partial=True)
        if isinstance(obj, RuleConfiguration):
            return self._routes("extension", obj.key)
        if isinstance(obj, BalancerConfiguration):
            return self._users_of_balancer_configuration(obj)
        assert isinstance(obj, GroupConfiguration)
        return self._users_of_group_configuration(obj)

    def _routes(self, index: str, value: str) -> list[Route]:
        return [route for kind in self.route_kinds for route in self.view.find(kind, index, value, partial=True)]

    def _users_of_balancer_configuration(self, configuration: BalancerConfiguration) -> list[Object]:
        classes: list[Object] = []
        gateways: list[Object] = []
        for gateway_class in self.view.all(GATEWAY_CLASS, partial=True):
            if gateway_class.spec.controller_name not in self.controllers:
                continue
            ref = gateway_class.spec.parameters_ref
            if ref and f"{ref.namespace}/{ref.name}" == configuration.key:
                classes.append(gateway_class)
            for gateway in self.view.find(GATEWAY, "class", gateway_class.name, partial=True):
                ref = gateway.spec.infrastructure.parameters_ref
                if ref and f"{gateway.namespace}/{ref.name}" == configuration.key:
                    gateways.append(gateway)
        return classes + gateways

    def _users_of_group_configuration(self, configuration: GroupConfiguration) -> list[Object]:
        users: list[Object] = []
        if target := configuration.spec.target_reference:
            for route in self._routes("backend", f"{target.kind} {configuration.namespace}/{target.name}"):
                # A stranger's reference has no effect, and must not keep the owner from deleting what is theirs.
                group = GROUP if target.kind == Gateway.KIND else ""
                if not is_granted(route, group, target.kind, configuration.namespace, target.name, self.view):
                    continue
                if not all(self.has_gone(ref, route.namespace) for ref in route.spec.parent_refs):
                    users.append(route)
            return users
        # With no target, it may be the default of a LoadBalancerConfiguration.
        for balancer in self.view.all(BALANCER_CONFIGURATION, partial=True):
            default = balancer.spec.default_target_group_configuration
            if default and f"{balancer.namespace}/{default.name}" == configuration.key and self.users_of(balancer):
                users.append(balancer)
        return users
