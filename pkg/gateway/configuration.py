"""Finding and merging the configurations of a Gateway, its class, and its backends."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeVar

from pkg.annotations.syntax import normal_attributes
from pkg.k8s.gateway import Gateway, GatewayClass, Reference, Route
from pkg.k8s.gateway_settings import (
    BALANCER_CONFIGURATION,
    GROUP,
    GROUP_CONFIGURATION,
    BalancerConfiguration,
    BalancerSpec,
    GroupSettings,
    GroupSpec,
    unknown_target,
)
from pkg.k8s.ingress import Pair
from pkg.k8s.meta import Ref, split_key
from pkg.model.problems import ConfigError
from pkg.runtime.view import View

S = TypeVar("S", BalancerSpec, GroupSettings)
_KEYED_BY = {
    "load_balancer_attributes": "key",
    "target_group_attributes": "key",
    "listener_configurations": "protocol_port",
}


class Fault(ConfigError):
    """A ConfigError with the reason that a status gives for it."""

    def __init__(self, reason: str, wrong: str, remedy: str) -> None:
        super().__init__(wrong, remedy)
        self.reason = reason


def attributes(pairs: tuple[Pair, ...]) -> dict[str, str]:
    return normal_attributes({pair.key: pair.value for pair in pairs})


def overlay(high: S, low: S) -> S:
    """Merges two specs; `high` wins. Tags, attributes and listeners are merged by key, and the rest taken whole."""
    merged: dict[str, Any] = {}
    for name in high.__struct_fields__:
        first: Any = getattr(high, name)
        second: Any = getattr(low, name)
        if name == "tags":
            merged[name] = second | first
        elif key := _KEYED_BY.get(name):
            merged[name] = tuple({getattr(entry, key): entry for entry in (*second, *first)}.values())
        else:
            merged[name] = second if first is None else first
    return type(high)(**merged)


@dataclass(frozen=True)
class Configuration:
    balancer: BalancerSpec = dataclasses.field(default_factory=BalancerSpec)
    groups: GroupSpec = dataclasses.field(default_factory=GroupSpec)  # the defaults of every target group
    source: str = "spec"  # where to send a user who must change it
    own: BalancerSpec = dataclasses.field(default_factory=BalancerSpec)  # the part that is the Gateway's
    forced: BalancerSpec = dataclasses.field(default_factory=BalancerSpec)  # the class's, unless it is only a default

    def field(self, name: str) -> str:
        return f"spec.{name} of {self.source}"


def configuration_at(reference: Reference | None, namespace: str, view: View) -> Configuration | None:
    if reference is None:
        return None
    if not namespace:
        raise Fault("InvalidParametersRef", "parametersRef has no namespace", "Add it")
    configuration = view.get(BALANCER_CONFIGURATION, key := f"{namespace}/{reference.name}")
    if configuration is None and (reference.group, reference.kind) != (GROUP, BalancerConfiguration.KIND):
        raise Fault(
            "InvalidParameters",
            f"parametersRef names a {reference.kind}",
            f"Name a LoadBalancerConfiguration of {GROUP}",
        )
    if configuration is None:
        raise Fault("NotFound", f"there is no LoadBalancerConfiguration {key}", "Create it, or correct parametersRef")
    if (named := configuration.spec.default_target_group_configuration) is None:
        return Configuration(configuration.spec, source=str(configuration.ref))
    defaults = view.get(GROUP_CONFIGURATION, key := f"{namespace}/{named.name}")
    if defaults is None or defaults.spec.target_reference:
        wrong = (
            f"{configuration.ref} names the TargetGroupConfiguration {key}, which is missing or has a targetReference"
        )
        raise Fault("NotFound", wrong, "Create it, without one")
    return Configuration(configuration.spec, defaults.spec, str(configuration.ref))


def class_configuration(gateway_class: GatewayClass, view: View) -> Configuration | None:
    reference = gateway_class.spec.parameters_ref
    return configuration_at(reference, reference.namespace if reference else "", view)


def merged_configuration(gateway: Gateway, gateway_class: GatewayClass, view: View) -> Configuration:
    of_class = class_configuration(gateway_class, view)
    own = configuration_at(gateway.spec.infrastructure.parameters_ref, gateway.namespace, view)
    if of_class is None or of_class.balancer.merging_mode == "prefer-gateway":
        merged = _merged(own, of_class)
    else:
        merged = dataclasses.replace(_merged(of_class, own), forced=of_class.balancer)
    return dataclasses.replace(merged, own=own.balancer) if own else merged


def _merged(high: Configuration | None, low: Configuration | None) -> Configuration:
    if high is None or low is None:
        return high or low or Configuration(source="a LoadBalancerConfiguration")
    routes = (high if high.balancer.default_target_group_configuration else low).groups.route_configurations
    groups = GroupSpec(None, overlay(high.groups.default_configuration, low.groups.default_configuration), routes)
    return Configuration(overlay(high.balancer, low.balancer), groups, f"{high.source} or {low.source}")


def _for_route(spec: GroupSpec, route: Route) -> GroupSettings:
    """Returns the settings of the most specific entry that names the route, over the defaults."""
    by_scope = {
        (entry.route_identifier.namespace, entry.route_identifier.name): entry.target_group_props
        for entry in reversed(spec.route_configurations)
        if entry.route_identifier.kind == route.KIND
    }
    scopes = (route.namespace, route.name), (route.namespace, ""), ("", "")
    best = next((by_scope[scope] for scope in scopes if scope in by_scope), GroupSettings())
    return overlay(best, spec.default_configuration)


def group_settings(backend: Ref, route: Route, defaults: GroupSpec, view: View) -> GroupSettings:
    """Returns the target group settings for a route's backend: the backend's own, over the Gateway's defaults."""
    namespace, _ = split_key(backend.key)
    view.find(GROUP_CONFIGURATION, "target", unknown_target(namespace))  # raises if there is one
    own = next(
        (configuration.spec for configuration in view.find(GROUP_CONFIGURATION, "target", str(backend))), GroupSpec()
    )
    return overlay(_for_route(own, route), _for_route(defaults, route))
