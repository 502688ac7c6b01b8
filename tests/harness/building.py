"""Takes objects through every step that needs no I/O, and fails if one of them raises."""

import msgspec

from pkg.accelerator.build import build_accelerator
from pkg.aws.rule_codec import encode_actions, encode_conditions, encode_transforms
from pkg.building.preview import context_for
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.decision import PlanOptions
from pkg.deploy.plan.planner import plan
from pkg.deploy.resources.kinds import KINDS, accelerator_kinds
from pkg.gateway.build import build_gateway
from pkg.gateway.flavours import flavours
from pkg.ingress.build import build_group
from pkg.ingress.classification import classify
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR
from pkg.k8s.core import SERVICE
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS
from pkg.model.probes import distinguishing_requests
from pkg.model.settings import Settings
from pkg.model.stack import Stack
from pkg.model.state import EMPTY_STATE, encode_state
from pkg.model.traffic import TrafficModel
from pkg.runtime.failures import UNEXPECTED_ERRORS
from pkg.service.build import build_stack
from pkg.service.classification import wanted_stack
from tests.harness.simulation import Cluster

SETTINGS = Settings("demo", feature_gates={"GlobalAcceleratorController": True})


def build_all(*objects, settings=SETTINGS):
    """Returns the builds of all stacks, as if nothing were deployed."""
    cluster = Cluster(settings)
    cluster.apply(*objects)
    caches, errors_before = cluster.caches, UNEXPECTED_ERRORS._value.get()
    context = context_for(caches, settings)
    stacks = {classify(ingress, context.view, settings).stack for ingress in caches[INGRESS].all()} - {None}
    builds = [build_group(stack_id, context) for stack_id in sorted(stacks)]
    stacks = {wanted_stack(service, settings) for service in caches[SERVICE].all()} - {None}
    builds += [build_stack(stack_id, context) for stack_id in sorted(stacks)]
    builds += [build_gateway(one, flavour, context) for one in caches[GATEWAY].all() for flavour in flavours(settings)]
    if GLOBAL_ACCELERATOR in caches:
        builds += [build_accelerator(one, context) for one in caches[GLOBAL_ACCELERATOR].all()]
    assert UNEXPECTED_ERRORS._value.get() == errors_before, "a builder raised, and its member was set aside"
    for build in builds:
        "".join(map(str, build.problems)).encode()
        if build.stack:
            _use(build, settings)
    return builds


def _use(build, settings):
    options = PlanOptions(settings, kinds=(*KINDS, *accelerator_kinds()))
    decision = plan(build, Observed(Stack(build.stack.id), (), EMPTY_STATE, 0), History(is_ours=True), options)
    msgspec.json.encode([encode_state(decision.state), [str(change) for change in decision.graph.changes]])
    for listener in build.stack.listeners():
        for rule in (*listener.rules, listener.default_rule):
            encode_conditions(rule.conditions)
            encode_actions(rule.actions, rule.client_secret)
            encode_transforms(rule.transforms)
    model = TrafficModel(build.stack)
    for request in distinguishing_requests(model, model)[:20]:
        str(model.answer(request))
