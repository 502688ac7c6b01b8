"""`lbc doctor`'s checks of objects, and `lbc explain` for one request, on a simulated cluster."""

import dataclasses

import pytest

from controller.daemon.pipeline import Pipeline
from pkg.runtime.clock import SkippingClock
from pkg.tools.diagnose.addresses import explain
from pkg.tools.diagnose.object_checks import objects
from pkg.tools.plan.routing import parse_request
from pkg.tools.plan.run import Run
from pkg.tools.subjects import parse_subject
from tests.controller.safe.sites import OFFICE, OIDC, WWW, https, login
from tests.harness.manifests import (
    backend,
    custom,
    gateway,
    gateway_class,
    ingress,
    ip_targets,
    member,
    nlb,
    outside_class,
    route,
)
from tests.harness.two_clusters import TwoClusters, site, visitor


def dry_run(world):
    world.pipeline.stop()
    return Run(Pipeline, dataclasses.replace(world.pipeline._environment, dry_run=True, clock=SkippingClock()))


def steps_of(world, subject=None):
    """Returns the steps of `explain` for the subject, or else of `doctor`."""
    run = dry_run(world)
    with world._running():
        if subject:
            parsed = parse_subject(subject, "shop")
            steps = list(explain(run, parsed, parse_request(subject, "GET", (), None) if parsed.url else None, None))
        else:
            run.finish(stacks_only=True)
            steps = list(objects(run, lambda text: None))
    assert steps
    return steps


def broken(world, subject=None):
    return [step.text for step in steps_of(world, subject) if step.state == "broken" or step.fails]


def grouped(name, port):
    ports = [{"name": "http", "port": port, "targetPort": 8080}]
    return nlb(name, ports=ports, annotations={"lbc/group": "edge"})


def sound_arrangements(world):
    secure = https(world, [{"HTTP": 80}, {"HTTPS": 443}]) | {"ssl-redirect": "443"}
    redirect = {"type": "redirect", "redirectConfig": {"host": "elsewhere.example.org", "statusCode": "HTTP_301"}}
    hosts = [ingress(host=f"h{number}.example.com", paths={"/": "red"})["spec"]["rules"][0] for number in range(7)]
    tcp = custom("TCPRoute", "tcp", parentRefs=[{"name": "gw"}], rules=[{"backendRefs": [{"name": "red", "port": 80}]}])
    return {
        "settings and a default backend": [
            member("a", {"/a": "red"}),
            ingress("b", rules=None, defaultBackend=backend("blue"), annotations={"group.name": "g"}),
        ],
        "a sign-in behind a redirect": [
            login(),
            ingress(host=WWW, paths={"/": "red"}, annotations=https(world) | OIDC),
            ingress("b", {"/": "red"}, host="b.example.com", annotations=secure),
        ],
        "only a redirect": [ingress(paths={"/": ("away", "use-annotation")}, annotations={"actions.away": redirect})],
        "merged rules": [ingress(rules=hosts, annotations={"lbc/merge-rules": "true", "group.name": "g"})],
        "a frontend NLB": [ingress(paths={"/": "red"}, annotations={"enable-frontend-nlb": "true"})],
        "a shared NLB": [grouped("red", 80), grouped("blue", 81)],
        "an NLB Gateway": [
            gateway_class("nlb"),
            gateway({"protocol": "TCP"}, gatewayClassName="nlb"),
            tcp,
            ip_targets("red"),
        ],
        "somebody else's ALB": [
            outside_class(world.sandbox.add_load_balancer("theirs", {80: "HTTP"})),
            ingress(host=WWW, paths={"/": "red"}, ingressClassName="outside"),
        ],
    }


@pytest.mark.parametrize("number", range(8))
def test_doctor_finds_nothing_in_what_serves(world, number):
    name, arrangement = list(sound_arrangements(world).items())[number]
    world.deploy(*arrangement, seconds=60)
    assert not broken(world), name


def test_an_edit_that_waits_does_not_make_its_object_serve_nothing(world):
    world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "blue"}))
    world.deploy(member("b", {"/new": "blue"}, **{"lbc/paused": "true"}))
    assert not broken(world)


def test_a_paused_deletion_is_stuck(world):
    world.deploy(ingress(paths={"/": "red"}))
    world.deploy(ingress(paths={"/": "red"}, annotations={"lbc/paused": "true"}))
    world.cluster.remove("Ingress", "web")
    world.run(5)
    (text,) = broken(world)
    assert "shop/web is stuck deleting" in text and "paused" in text


def test_a_url_is_judged_by_its_own_way(world):
    world.add_backend("sick", healthy=False)
    office = {"conditions.blue": [{"field": "source-ip", "sourceIpConfig": {"values": [OFFICE]}}]}
    secure = https(world, [{"HTTP": 80}, {"HTTPS": 443}]) | {"ssl-redirect": "443"}
    paths = {"/ok": "red", "/sick": "sick", "/gone": "missing", "/office": "blue"}
    world.deploy(ingress(host="*.example.com", paths=paths, annotations=secure | office), nlb("green"), seconds=30)
    nlb_name = next(one["DNSName"] for one in world.aws.balancers() if one["Type"] == "network")
    for url in (f"http://{WWW.upper()}/ok/x?a=b", f"https://{WWW}/office", f"tcp://{nlb_name}:80", f"{WWW}/ok"):
        assert not broken(world, url), url
    for url, said in (
        (f"http://{WWW}/sick", "unhealthy"),
        (f"https://{WWW}/gone", "does not exist"),
        (f"tcp://{nlb_name}:1", "No listener"),
    ):
        assert said in broken(world, url)[0]


def test_a_url_of_a_route_without_hosts_is_followed(world):
    world.deploy(gateway_class(), gateway(), route("a", {"/a": "red"}), ip_targets("red"), seconds=30)
    assert not broken(world, f"http://{WWW}/a") and not broken(world, "httproute/a")
    assert "No object" in broken(world, f"http://{WWW}/b")[0]


def test_a_guests_rules_and_share_are_shown_as_that_clusters():
    pair = TwoClusters()
    pair.own(site("green=10"))
    pair.visit(visitor(), visitor(name="new", host="new.example.com"), seconds=60)
    dns_name = pair.aws.balancer()["DNSName"]
    assert "The cluster green has rules on it" in str(steps_of(pair.blue, dns_name))
    assert "the cluster green fills it" in str(steps_of(pair.blue, f"http://{WWW}/"))
    assert "the cluster green's" in broken(pair.blue, "http://new.example.com/")[0]
    assert "the cluster blue's" in broken(pair.green, f"http://{WWW}/")[0]
    assert not broken(pair.green, "http://new.example.com/") and not broken(pair.green, dns_name)
    assert not broken(pair.blue) and not broken(pair.green)


def test_a_throttled_look_up_is_not_taken_for_fine(world):
    world.deploy(ingress(host=WWW, paths={"/": "red"}))
    world.aws.fail("DescribeSubnets", "Throttling")
    assert "Could not check" in broken(world, f"http://{WWW}/")[0]


def test_a_deletion_that_waits_for_a_guest_says_so():
    pair = TwoClusters()
    pair.own(site("green"))
    pair.visit(visitor(host="new.example.com"))
    pair.blue.cluster.remove("Ingress", "web")
    pair.run(30)
    (text,) = broken(pair.blue)
    assert "is stuck deleting" in text and "green" in text
