"""BackendTLSPolicy, and the Host that reaches a backend."""

import pytest

from pkg.gateway.balancer import PRESERVE_HOST
from pkg.k8s.gateway import BACKEND_TLS_POLICY
from pkg.k8s.meta import timestamp
from tests.harness import manifests as m
from tests.pkg.gateway.site import HTTP, HTTPS, TCP, TLS, Site, gateway, route, to

KIND = "BackendTLSPolicy"


def policy(name="red", hostname="example.com", **target):
    targets = [{"group": "", "kind": "Service", "name": name} | target]
    return m.custom(KIND, name, targetRefs=targets, validation={"hostname": hostname})


def protocols(site, path="/", port=80):
    return [group["Protocol"] for weight, group in site.groups_for(path, port) if weight]


@pytest.fixture
def site():
    return Site()


@pytest.mark.parametrize(
    ("listener", "kind", "target", "expected"),
    [
        (HTTP, "HTTPRoute", {}, ["HTTPS"]),
        (HTTPS, "HTTPRoute", {"sectionName": "http"}, ["HTTPS"]),
        (HTTPS, "GRPCRoute", {}, ["HTTPS"]),
        (TLS, "TCPRoute", {}, ["TLS"]),
        (TLS | {"tls": {"mode": "Passthrough"}}, "TLSRoute", {}, ["TCP"]),
        (TCP, "TCPRoute", {}, []),
        (HTTP, "HTTPRoute", {"sectionName": "htpp"}, []),
    ],
)
def test_a_new_route_reaches_the_backend_by_tls_or_waits(site, listener, kind, target, expected):
    site.deploy(*gateway(listener), policy(**target), route(to("red"), kind=kind))
    assert protocols(site, port=listener["port"]) == expected
    assert ("cannot verify" if expected else "is held") in site.accepted("red", KIND)[1]


def test_a_policy_for_another_port_changes_nothing(site):
    ports = [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]
    site.add_backend("red", service=m.service("red", ports=ports))
    site.deploy(*gateway(HTTP), policy(sectionName="admin"), route(to("red")))
    assert (protocols(site), site.accepted()[0]) == (["HTTP"], "Accepted")


def test_a_new_policy_takes_effect_through_crashes_and_goes_when_it_is_deleted(site):
    site.deploy(*gateway(HTTP), route(to("red")))
    site.crash_after_each_write()
    site.deploy(policy(), seconds=60)
    assert (protocols(site), site.aws.route()) == (["HTTPS"], "red")
    site.cluster.remove(KIND, "red")
    site.run(60)
    assert protocols(site) == ["HTTP"]


def test_a_route_that_is_inherited_in_clear_stays_so_until_its_policy_is_edited(site):
    site.deploy(*gateway(HTTP), route(to("red")))
    assert site.inherit(policy()) == []
    site.restart()
    site.deploy(route(to("red"), name="b", path="/b"))
    assert (protocols(site), protocols(site, "/b")) == (["HTTP"], ["HTTPS"])
    assert (site.accepted()[0], site.accepted("red", KIND)[0]) == ("Unguarded", "Invalid")
    site.deploy(policy(hostname="red.example.com"), seconds=30)
    assert (protocols(site), site.accepted()[0], site.accepted("red", KIND)[0]) == (["HTTPS"], "Accepted", "Accepted")


def test_when_policies_become_readable_only_those_that_came_since_take_effect(site):
    site.cluster.caches[BACKEND_TLS_POLICY].readable = False
    site.deploy(*gateway(HTTP), route(to("red")), route(to("green"), name="b", path="/b"))
    site.cluster.caches[BACKEND_TLS_POLICY].readable = True
    young = policy("green")
    young["metadata"]["creationTimestamp"] = timestamp(site.clock.now())
    site.deploy(policy(), young, seconds=30)
    assert (protocols(site), protocols(site, "/b")) == (["HTTP"], ["HTTPS"])


def test_tls_stays_when_policies_can_no_longer_be_read(site):
    site.deploy(*gateway(HTTP), policy(), route(to("red")))
    site.cluster.caches[BACKEND_TLS_POLICY].readable = False
    site.cluster.remove(KIND, "red")
    assert site.writes_during() == []


@pytest.mark.parametrize("deleted", [("HTTPRoute", "a"), ("Gateway", "gw")])
def test_a_policy_loses_our_entry_with_its_last_user_and_keeps_other_entries(site, deleted):
    theirs = {"ancestorRef": {"name": "gw"}, "controllerName": "example.com/other", "conditions": []}
    site.deploy(*gateway(HTTP), policy() | {"status": {"ancestors": [theirs]}}, route(to("red")))
    assert len(site.cluster.stored(KIND, "red")["status"]["ancestors"]) == 2
    site.cluster.remove(*deleted)
    site.run(30)
    assert site.cluster.stored(KIND, "red")["status"]["ancestors"] == [theirs]


def preserves_host(site):
    described = site.aws.elb("DescribeLoadBalancerAttributes", LoadBalancerArn=site.aws.balancer()["LoadBalancerArn"])
    return next(entry["Value"] for entry in described["Attributes"] if entry["Key"] == PRESERVE_HOST)


def test_a_new_alb_preserves_host_though_the_controller_dies_after_each_write(site):
    site.crash_after_each_write()
    site.deploy(*gateway(HTTP), route(to("red")))
    assert preserves_host(site) == "true"


def test_an_alb_that_is_told_otherwise_or_is_inherited_does_not(site):
    site.deploy(*gateway(HTTP, own={"loadBalancerAttributes": [{"key": PRESERVE_HOST, "value": "false"}]}))
    assert site.inherit(*gateway(HTTP)) == []
    assert preserves_host(site) == "false"
