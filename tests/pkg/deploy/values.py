"""Plain values for the tables that test `plan` and `conclude`: one ALB with one listener, in the namespace `shop`.

A routing is a mapping from a path to its owner and its Service, such as `{"/a": (A, "web")}`.
"""

from dataclasses import replace

import msgspec

from pkg.aws.errors import AwsError
from pkg.building.context import WORKING, Build, Standing
from pkg.deploy.change import Change, Description, Verb, no_write
from pkg.deploy.failures import Failures
from pkg.deploy.history import History
from pkg.deploy.observe.observed import GroupHealth, Observed
from pkg.deploy.plan.decision import PlanOptions
from pkg.deploy.plan.planner import plan
from pkg.deploy.resources.binding import Bindings
from pkg.deploy.resources.listener import Listeners
from pkg.deploy.resources.rule import Rules
from pkg.deploy.resources.target_group import TargetGroups
from pkg.k8s.bindings import Binding, BindingSpec, ServiceRef
from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Meta, Ref
from pkg.model.names import resource_name
from pkg.model.routing import PATH, Condition, Forward, Rule, Weighted, text_response
from pkg.model.settings import Settings
from pkg.model.stack import (
    MAIN_BALANCER,
    BindingTemplate,
    HealthCheck,
    Listener,
    LoadBalancer,
    Stack,
    StackId,
    TargetGroup,
    reference,
)
from pkg.model.state import EMPTY_STATE, ListenerRecord, MemberRecord

STACK = StackId("ingress.k8s.aws", "g")
A, B, C = (Ref("Ingress", f"shop/{name}") for name in "abc")
NOW = 5000.0
OURS = History(is_ours=True)
HEALTHY = GroupHealth(healthy=True, ready=True, registered=True)
INITIAL = GroupHealth(registered=True)
DRAINING = GroupHealth(draining=True)
BALANCER_ARN = "arn:balancer"
_KINDS = TargetGroups(), Bindings(), Listeners(), Rules()
_CHECK = HealthCheck("HTTP", "traffic-port", interval=15, timeout=5, healthy_threshold=2, unhealthy_threshold=2)


def ingress(owner, **metadata):
    return Ingress(Meta(name=owner.name, namespace=owner.namespace, **metadata))


def aws_error(code, operation="CreateRule", **options):
    return AwsError("elbv2", operation, code, "no", **options)


def change(*owners, verb=Verb.CREATE, name="x", **options):
    return Change(Description("rule"), verb, None, name, no_write, owners=owners, **options)


def failures_after(failed, error, *, now=0, is_in_the_way=False, separable=(A, B)):
    return Failures(now=now).after_failure(failed, error, is_in_the_way=is_in_the_way, separable=separable)[0]


def state(**fields):
    return msgspec.structs.replace(EMPTY_STATE, **fields)


def group_arn(service):
    return f"arn:group:{service}"


def group_name(service):
    return resource_name(f"shop/{service}")


def _group_id(owner, service):
    return f"{owner.key}-{service}:80"


def _group(owner, service, /, **fields):
    return TargetGroup(_group_id(owner, service), group_name(service), "ip", "HTTP", 8080, _CHECK, **fields)


def _rule(path, group, **fields):
    return Rule((Condition(PATH, (path,)),), (Forward((Weighted(group),)),), **fields)


def _balancer(rules, arn="", **of_listener):
    listener = Listener("80", 80, "HTTP", (text_response("404"),), tuple(rules), arn=arn and "arn:80", **of_listener)
    return LoadBalancer(MAIN_BALANCER, "alb", "application", "internal", "ipv4", (), listeners=(listener,), arn=arn)


def paths(of_a, of_b=0):
    """Returns a routing with so many paths for A and for B."""
    return {f"/a{n}": (A, "web") for n in range(of_a)} | {f"/b{n}": (B, "cart") for n in range(of_b)}


def identity(path):
    return _rule(path, "").identity


def records(routing):
    identities = {}
    for path, (owner, _) in routing.items():
        identities.setdefault(owner, []).append(identity(path))
    return {owner: MemberRecord(listeners={80: ListenerRecord(tuple(rules))}) for owner, rules in identities.items()}


def build(routing, standings=None, *, priorities=None, **fields):
    """What a builder makes of a routing. Its owners are SERVING unless `standings` says otherwise."""
    rules = [_rule(path, reference(_group_id(*backend)), owner=backend[0]) for path, backend in routing.items()]
    groups = [
        _group(owner, service, owner=owner, binding=BindingTemplate("shop", BindingSpec(ServiceRef(service, 80))))
        for owner, service in dict.fromkeys(routing.values())
    ]
    standings = {owner: Standing.SERVING for owner, _ in routing.values()} | (standings or {})
    built = Build(
        stack=Stack(STACK, (_balancer(rules, priorities=priorities),), tuple(groups)),
        members=records(routing),
        standings={owner: (ingress(owner), standing) for owner, standing in standings.items()},
        separable=tuple(owner for owner, standing in standings.items() if standing in WORKING),
    )
    return replace(built, **fields)


def observed(routing, *, unattached=(), unbound=(), more_rules=(), health=None, **fields):
    """What is read of a deployed routing. Each target group is healthy, unless `health` says otherwise by Service.

    `unattached` are owners and Services whose groups no path leads to. `unbound` are Services with no binding.
    """
    rules = [_rule(path, group_arn(service)) for path, (_, service) in routing.items()]
    rules = [
        msgspec.structs.replace(rule, arn=f"arn:rule:{priority}", priority=priority)
        for priority, rule in enumerate([*rules, *more_rules], start=1)
    ]
    backends = dict.fromkeys([*routing.values(), *unattached])
    groups = [
        _group(owner, service, arn=group_arn(service), tags=STACK.tags("demo", _group_id(owner, service)))
        for owner, service in backends
    ]
    bindings = [
        Binding(
            Meta(name=group_name(service), namespace="shop", labels=STACK.labels()),
            BindingSpec(ServiceRef(service, 80), group_arn(service)),
        )
        for _, service in backends
        if service not in unbound
    ]
    healths = {service: HEALTHY for _, service in backends} | (health or {})
    read = Observed(
        live=Stack(STACK, (_balancer(rules, BALANCER_ARN),), tuple(groups)),
        bindings=bindings,
        state=state(members=records(routing)),
        now=NOW,
        has_resources=True,
        health={group_arn(service): value for service, value in healths.items() if value},
    )
    return replace(read, **fields)


def options(*, waits=True, is_audit=False, **settings):
    untagged = Settings("demo", "vpc-1", feature_gates={"ListenerRulesTagging": False}, **settings)
    return PlanOptions(untagged, _KINDS, waits=waits, is_audit=is_audit)


def decide(built, read, history=OURS, **given):
    return plan(built, read, history, options(**given))


def writes(decision):
    """Returns the changes that a plan shows, in order."""
    return [f"{change.verb} {change.noun}" for change in decision.graph.changes if not change.hidden]
