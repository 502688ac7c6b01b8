"""What the builders would make of an object, from the caches alone: for webhooks, which cannot wait for AWS."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pkg.building.context import AssumedFacts, Context
from pkg.gateway.build import build_gateway, is_ours
from pkg.gateway.flavours import Flavour, flavours
from pkg.ingress.group import build_group, frame_alone
from pkg.ingress.member import Member
from pkg.ingress.membership import classify
from pkg.ingress.rules import build_part
from pkg.k8s.core import SECRET, Secret, Service
from pkg.k8s.gateway import GATEWAY, LISTENER_SET, Gateway, ListenerSet
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Kind, Meta, Object, T, split_key
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import TargetGroup
from pkg.runtime.cache import Caches
from pkg.runtime.view import View
from pkg.service.build import build_service, wants_balancer

_LAST = "9999-01-01T00:00:00Z"


class _Preview(View):
    """The caches as they would be with one object stored. Every Secret is taken to be in order."""

    def __init__(self, caches: Caches, settings: Settings, pending: Object | None = None) -> None:
        super().__init__(caches, self._secret)
        self._pending, self._label = pending, settings.required_secrets_label

    def _secret(self, kind: Kind[Any], key: str) -> Secret | None:
        namespace, name = split_key(key)
        label, _, value = self._label.partition("=")
        data = {"clientID": b"assumed", "clientSecret": b"assumed"}
        return Secret(Meta(name, namespace, labels={label: value}), data) if kind is SECRET else None

    def get(self, kind: Kind[T], key: str) -> T | None:
        pending = self._pending
        return pending if isinstance(pending, kind.type) and pending.key == key else super().get(kind, key)

    def find(self, kind: Kind[T], index: str, value: str) -> list[T]:
        found, pending = super().find(kind, index, value), self._pending
        if not isinstance(pending, kind.type):
            return found
        return [obj for obj in found if obj.key != pending.key] + [pending] * (value in kind.indexes[index](pending))


def context_for(caches: Caches, settings: Settings, pending: Object | None = None) -> Context:
    return Context(settings, _Preview(caches, settings, pending), AssumedFacts())


def ingress_problems(ingress: Ingress, caches: Caches, settings: Settings) -> list[Problem]:
    # As the newest member, it is the one at fault in any conflict.
    ingress = replace(ingress, metadata=replace(ingress.metadata, creation_timestamp=_LAST))
    context = context_for(caches, settings, ingress)
    membership = classify(ingress, context.view, settings)
    if membership.stack is None:
        return [membership.fault] if membership.fault else []
    return [problem for problem in build_group(membership.stack, context).problems if problem.object == ingress.ref]


def service_problems(service: Service, caches: Caches, settings: Settings) -> list[Problem]:
    return (
        build_service(service, context_for(caches, settings, service)).problems
        if wants_balancer(service, settings)
        else []
    )


def planned_groups(service: Service, caches: Caches, settings: Settings) -> Iterator[TargetGroup]:
    """The target groups that working objects ask for with this Service behind them."""
    for group in _groups_of_users(service, context_for(caches, settings)):
        if group.binding and (group.binding.namespace, group.binding.spec.service_ref.name) == split_key(service.key):
            yield group


def _gateways_before(service: Service, flavour: Flavour, context: Context) -> list[Gateway]:
    view, gateways = context.view, {}
    for route in (route for kind in flavour.routes for route in view.find(kind, "backend", str(service.ref))):
        for kind, _, key in (ref.target(route.namespace).partition(" ") for ref in route.spec.parent_refs):
            if (
                kind == ListenerSet.KIND
                and context.settings.enabled("GatewayListenerSet")
                and (found := view.get(LISTENER_SET, key))
            ):
                kind, _, key = found.spec.parent_ref.target(found.namespace).partition(" ")
            if kind == Gateway.KIND and (gateway := view.get(GATEWAY, key)) and is_ours(gateway, flavour, view):
                gateways[key] = gateway
    return list(gateways.values())


def _groups_of_users(service: Service, context: Context) -> Iterator[TargetGroup]:
    settings = context.settings
    if settings.enabled("EnableServiceController") and wants_balancer(service, settings):
        stack = build_service(service, context).stack
        yield from stack.target_groups if stack else ()
    for flavour in flavours(settings):
        for gateway in _gateways_before(service, flavour, context):
            stack = build_gateway(gateway, flavour, context).stack
            yield from stack.target_groups if stack else ()
    for ingress in context.view.find(INGRESS, "service", service.key):
        membership = classify(ingress, context.view, settings)
        if membership.stack and not ingress.deleting:
            member = Member(ingress, membership.params, context)
            part = build_part(frame_alone(membership.stack, context, member), member)
            if not member.problems.blocking and not part.problems.blocking:
                yield from part.groups.values()
