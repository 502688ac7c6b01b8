"""What the builders would make of an object, from the caches alone: for webhooks, which cannot wait for AWS."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from pkg.building.context import Build, Context
from pkg.building.preview import context_for
from pkg.gateway.build import build_gateway, is_ours
from pkg.gateway.flavours import Flavour, flavours
from pkg.ingress.build import build_group
from pkg.ingress.classification import classify
from pkg.ingress.group import setup_alone
from pkg.ingress.member import Member
from pkg.ingress.rules import build_part
from pkg.k8s.core import Service
from pkg.k8s.gateway import GATEWAY, LISTENER_SET, Gateway, ListenerSet
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Object, split_key
from pkg.model.judge.case import Case
from pkg.model.judge.judge import judge
from pkg.model.problems import Problem, Undetermined
from pkg.model.settings import Settings
from pkg.model.stack import Stack, TargetGroup
from pkg.runtime.cache import Caches
from pkg.service.build import build_stack
from pkg.service.classification import wanted_stack

_LAST = "9999-01-01T00:00:00Z"


def ingress_problems(ingress: Ingress, caches: Caches, settings: Settings) -> list[Problem]:
    # As the newest member, it is the one at fault in any conflict.
    ingress = replace(ingress, metadata=replace(ingress.metadata, creation_timestamp=_LAST))
    context = context_for(caches, settings, ingress)
    membership = classify(ingress, context.view, settings)
    if membership.stack is None:
        return [membership.fault] if membership.fault else []
    if membership.outside:  # what its load balancer has is not known here
        member = Member(ingress, membership.params, context)
        return [*member.problems, *build_part(setup_alone(membership.stack, context, member), member).problems]
    return _problems_of(ingress, build_group(membership.stack, context))


def service_problems(service: Service, caches: Caches, settings: Settings) -> list[Problem]:
    return _problems_of(service, _build_for(service, context_for(caches, settings, service)))


def _problems_of(obj: Object, build: Build) -> list[Problem]:
    """Adds what the judge finds. It is given no live stack, so it finds the guards that the object would lack."""
    breaches = judge(Case(Stack(build.stack.id), build.stack, build.intents)).breaches if build.stack else []
    unguarded = (
        Problem(breach.author, breach.field, f"{breach.wrong}, so it is held unless it serves like that", breach.remedy)
        for breach in breaches
    )
    return [problem for problem in (*build.problems, *unguarded) if problem.object == obj.ref]


def _build_for(service: Service, context: Context) -> Build:
    stack_id = wanted_stack(service, context.settings)
    return build_stack(stack_id, context) if stack_id else Build()


def has_users(service: Service, caches: Caches, settings: Settings) -> bool:
    """Whether the Service asks for a load balancer, or an Ingress or a route names it."""
    routes = (kind for flavour in flavours(settings) for kind in flavour.routes)
    return bool(
        service.unreadable
        or wanted_stack(service, settings)
        or caches[INGRESS].find("service", service.key)
        or any(caches[kind].find("backend", str(service.ref)) for kind in routes)
    )


def planned_groups(service: Service, caches: Caches, settings: Settings) -> Iterator[TargetGroup]:
    """The target groups that working objects ask for with this Service behind them."""
    with contextlib.suppress(Undetermined):
        for group in _groups_of_users(service, context_for(caches, settings)):
            template = group.binding
            if template and (template.namespace, template.spec.service_ref.name) == split_key(service.key):
                yield group


def _gateways_before(service: Service, flavour: Flavour, context: Context) -> list[Gateway]:
    view, gateways = context.view, {}
    for kind in flavour.routes:
        for route in view.find(kind, "backend", str(service.ref), partial=True):
            for parent in (ref.target(route.namespace) for ref in route.spec.parent_refs):
                if parent.kind == ListenerSet.KIND and context.settings.enabled("GatewayListenerSet"):
                    listener_set = view.get(LISTENER_SET, parent.key, partial=True)
                    parent = listener_set.spec.parent_ref.target(listener_set.namespace) if listener_set else parent
                gateway = view.get(GATEWAY, parent.key, partial=True) if parent.kind == Gateway.KIND else None
                if gateway and is_ours(gateway, flavour, view):
                    gateways[parent.key] = gateway
    return list(gateways.values())


def _groups_of_users(service: Service, context: Context) -> Iterator[TargetGroup]:
    settings = context.settings
    if settings.enabled("EnableServiceController"):
        stack = _build_for(service, context).stack
        yield from stack.target_groups if stack else ()
    for flavour in flavours(settings):
        for gateway in _gateways_before(service, flavour, context):
            stack = build_gateway(gateway, flavour, context).stack
            yield from stack.target_groups if stack else ()
    for ingress in context.view.find(INGRESS, "service", service.key, partial=True):
        membership = classify(ingress, context.view, settings)
        if membership.stack and not ingress.deleting:
            member = Member(ingress, membership.params, context)
            part = build_part(setup_alone(membership.stack, context, member), member)
            if not member.problems.blocking and not part.problems.blocking:
                yield from part.groups.values()
