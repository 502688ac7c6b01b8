"""The fate of a member: the order of precedence, and that every builder honours a refusal."""

from dataclasses import replace

import pytest

from controller.webhooks.preview import context_for
from pkg.building.context import AssumedFacts, Build, Context, Exclusions, Standing
from pkg.building.membership import Candidate, Fate, Membership, fate_of
from pkg.gateway.build import build_gateway
from pkg.gateway.flavours import ALB
from pkg.gateway.statuses import route_entry
from pkg.ingress.build import build_group
from pkg.k8s.core import Service
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.meta import Meta, Ref
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.model.state import STATE_VERSION, State
from pkg.service.build import build_stack
from tests.harness import manifests as m
from tests.harness.simulation import Cluster

SETTINGS = Settings("demo", default_target_type="ip")
HERE, THERE = StackId("prefix", "here"), StackId("prefix", "there")
WEB = Ref("Service", "shop/web")
FAULT, BAR, REFUSAL = (Problem(WEB, "spec", wrong, "Mend it") for wrong in ("fault", "bar", "refusal"))


def case(*traits):
    """Returns a candidate with these traits, and its context."""
    annotations = {f"lbc/{name}": "true" for name in ("paused", "retain") if name in traits}
    deleted_at = "2030-01-01T00:00:00Z" if "deleting" in traits else None
    candidate = Candidate(
        Service(Meta("web", "shop", annotations=annotations, deletion_timestamp=deleted_at)),
        wanted=None if "not ours" in traits else THERE if "moves" in traits else HERE,
        joined=[THERE] if "joined there" in traits else [HERE],
        fault=FAULT if "fault" in traits else None,
        barred_by=[BAR] if "barred" in traits else [],
        is_still_needed=lambda: "needed" in traits,
        is_sole_owner="alone" in traits,
    )
    exclusions = Exclusions(
        set_aside={WEB: False} if "set aside" in traits else {}, refused={WEB: [REFUSAL]} if "refused" in traits else {}
    )
    return candidate, Context(SETTINGS, None, AssumedFacts(), now=50, waits="plan" not in traits, exclusions=exclusions)


# Each row wins over all the rows below it.
PRECEDENCE = [
    (["paused"], Fate.PAUSED, Standing.PAUSED, []),
    (["deleting"], Fate.REMOVED, Standing.LEAVING, []),
    (["fault"], Fate.REJECTED, Standing.REJECTED, [FAULT]),
    (["not ours", "needed"], Fate.MOVING_AWAY, None, []),
    (["moves", "needed"], Fate.MOVING_AWAY, None, []),
    (["barred"], Fate.BARRED, Standing.REJECTED, [BAR]),
    (["refused"], Fate.BROKEN, Standing.BROKEN, [REFUSAL]),
    (["set aside"], Fate.SET_ASIDE, Standing.SET_ASIDE, []),
    ([], Fate.WORKING, Standing.SERVING, []),
]


@pytest.mark.parametrize("row", range(len(PRECEDENCE)))
def test_the_first_case_that_applies_wins(row):
    _, fate, standing, problems = PRECEDENCE[row]
    candidate, context = case(*(trait for traits, *_ in PRECEDENCE[row:] for trait in traits))
    membership = Membership(HERE, context)
    assert membership.enrol(candidate) is fate
    build = membership.fill(Build())
    assert [its_standing for _, its_standing in build.standings.values()] == ([standing] if standing else [])
    assert [problem for problem in build.problems if problem.blocking] == problems


@pytest.mark.parametrize(
    ("traits", "fate"),
    [
        (["paused", "joined there"], Fate.PAUSED_ELSEWHERE),
        (["paused", "plan"], Fate.WORKING),
        (["paused", "deleting", "retain"], Fate.PAUSED),
        (["deleting", "retain", "fault"], Fate.RETAINED),
        (["retain"], Fate.WORKING),
        (["moves", "refused"], Fate.REMOVED),
        (["alone", "set aside"], Fate.WORKING),
        (["alone", "refused"], Fate.BROKEN),
    ],
)
def test_traits_that_depend_on_each_other(traits, fate):
    candidate, context = case(*traits)
    assert fate_of(candidate, HERE, context) is fate


@pytest.mark.parametrize(("stored", "since"), [({}, 50), ({WEB: 7}, 7)])
def test_a_pause_keeps_its_start(stored, since):
    candidate, context = case("paused")
    membership = Membership(HERE, replace(context, state=State(STATE_VERSION, paused=stored)))
    membership.enrol(candidate)
    assert membership.fill(Build()).paused == {WEB: since}


def ingresses(name):
    return lambda context: build_group(StackId("ingress.k8s.aws", name), context)


def services(name):
    return lambda context: build_stack(StackId("service.k8s.aws", f"shop/{name}"), context)


def the_gateway(context):
    return build_gateway(context.view.all(GATEWAY)[0], ALB, context)


def grouped_nlb(name, port):
    return m.nlb(name, annotations={"lbc/group": "edge"}, ports=[{"name": "http", "port": port, "targetPort": 8080}])


def build_refusing(objects, build_with):
    """Builds with the first object refused. Returns the build, that object and its problem."""
    cluster = Cluster(SETTINGS)
    cluster.apply(m.service("red"), m.gateway_class(), *objects)
    refused = Ref(objects[0]["kind"], f"shop/{objects[0]['metadata']['name']}")
    problem = Problem(refused, "spec", "it takes another's host", "Ask for trust")
    context = context_for(cluster.caches, SETTINGS)
    assert refused in {group.owner for group in build_with(context).stack.target_groups} or refused.kind == "Gateway"
    return build_with(replace(context, exclusions=Exclusions(refused={refused: [problem]}))), refused, problem


ROUTES = [m.route("a", {"/a": "red"}), m.route("b", {"/b": "red"})]


@pytest.mark.parametrize(
    ("objects", "build_with", "standing", "served"),
    [
        ([m.ingress(paths={"/": "red"})], ingresses("shop/web"), Standing.BROKEN, None),
        (
            [m.member("a", {"/a": "red"}, group="g"), m.member("b", {"/b": "red"}, group="g")],
            ingresses("g"),
            Standing.BROKEN,
            {"b"},
        ),
        ([m.nlb("web")], services("web"), Standing.BROKEN, None),
        ([grouped_nlb("a", 80), grouped_nlb("b", 81)], services("group_edge"), Standing.BROKEN, {"b"}),
        ([m.gateway(), *ROUTES], the_gateway, Standing.REJECTED, None),
        ([*ROUTES, m.gateway()], the_gateway, None, {"b"}),
    ],
)
def test_a_refused_member_is_told_and_the_others_go_ahead(objects, build_with, standing, served):
    build, refused, problem = build_refusing(objects, build_with)
    assert [problem for problem in build.problems if problem.blocking] == [problem]
    assert build.standings.get(refused, (None, None))[1] is standing
    assert (build.stack and {group.owner.name for group in build.stack.target_groups}) == served
    assert refused not in build.separable


def test_a_refused_route_is_told_in_its_status():
    build, refused, _ = build_refusing([*ROUTES, m.gateway()], the_gateway)
    attachment = build.topology.attachments[refused]
    accepted = route_entry(attachment, next(iter(attachment.parents)), ALB.controller)["conditions"][0]
    assert (accepted["status"], accepted["message"]) == ("False", "spec: it takes another's host. Ask for trust.")
