"""What becomes of the requests for a backend that is not there."""

import pytest

from tests.harness import manifests as m
from tests.pkg.gateway.site import HTTP, TCP, Site, gateway, grant, route, to

KINDS = pytest.mark.parametrize(("listener", "kind"), [(HTTP, "HTTPRoute"), (TCP, "TCPRoute")])
INVALID = {
    "misspelt": to("rde", 99),
    "another port": to("red", 99, port=81),
    "not granted": to("far", 99, namespace="other"),
    "another kind": to("red", 99, kind="Servce"),
}


@pytest.fixture
def site():
    return Site()


@KINDS
@pytest.mark.parametrize("others", [[], [to("green")]], ids=["alone", "with a canary"])
def test_an_edit_to_an_invalid_backend_waits(site, listener, kind, others):
    site.deploy(*gateway(listener), route(to("red", 99), *others, kind=kind))
    for invalid in INVALID.values():
        assert site.writes_during(route(invalid, *others, kind=kind)) == []
        assert "is served today" in site.accepted(kind=kind)[1]
    site.deploy(route(to("blue"), kind=kind))
    assert (site.shares(), site.accepted(kind=kind)[0]) == ({"blue": 100}, "Accepted")


def test_an_edit_that_keeps_each_backend_and_sends_most_requests_nowhere_waits(site):
    site.deploy(*gateway(HTTP), route(to("red", 99), to("green")))
    assert site.writes_during(route(to("red"), to("green"), to("rde", 98))) == []


def test_an_edit_to_a_configuration_that_is_missing_waits(site):
    missing = {"group": "gateway.k8s.aws", "kind": "ListenerRuleConfiguration", "name": "missing"}
    filters = [{"type": "ExtensionRef", "extensionRef": missing}]
    site.deploy(*gateway(HTTP), route(to("red"), path="/a"), route(to("red"), name="b", path="/b", filters=filters))
    assert site.writes_during(route(to("red"), path="/a", filters=filters)) == []
    assert (site.aws.route("/a"), site.aws.route("/b")) == ("red", 500)


@pytest.mark.parametrize("invalid", INVALID.values(), ids=INVALID)
def test_a_new_route_with_no_valid_backend_answers_500(site, invalid):
    site.deploy(*gateway(HTTP), route(invalid))
    assert (site.aws.route(), site.accepted()[0]) == (500, "Accepted")


@pytest.mark.parametrize("path", ["/", "/new"])
def test_it_does_so_in_the_place_of_another_route_too(site, path):
    site.deploy(*gateway(HTTP), route(to("red")))
    if path == "/":
        site.cluster.remove("HTTPRoute", "a")
    site.crash_after_each_write()
    site.deploy(route(to("rde"), name="b", path=path), seconds=1)
    assert (site.aws.route(path), site.accepted("b")[0]) == (500, "Accepted")


@KINDS
def test_a_new_routes_canary_gets_only_its_share_until_the_other_backend_comes(site, listener, kind):
    site.deploy(*gateway(listener), route(to("late", 99), to("green"), kind=kind))
    assert site.shares() == {"green": 1}
    assert site.inherit() == []
    site.add_backend("late")
    site.run(30)
    assert (site.shares(), len(site.aws.groups())) == ({"late": 99, "green": 1}, 2)


@KINDS
@pytest.mark.parametrize("deleted", [("Service", "far", "other"), ("ReferenceGrant", "grant", "other")])
def test_a_backend_that_is_taken_away_costs_its_own_share_and_no_more(site, listener, kind, deleted):
    site.deploy(*gateway(listener), grant(kind), route(to("far", 90, namespace="other"), to("green", 10), kind=kind))
    site.cluster.remove(*deleted)
    site.run(15)
    assert (site.shares(), site.accepted(kind=kind)[0]) == ({"green": 10}, "Accepted")
    site.cluster.remove("Gateway", "gw")
    site.run(60)
    assert not site.leftovers()


@KINDS
def test_a_rule_that_already_gives_the_others_that_share_is_left(site, listener, kind):
    site.deploy(*gateway(listener), route(to("green"), kind=kind))
    assert site.inherit(route(to("rde", 99), to("green"), kind=kind)) == []
    assert "keep the invalid ones' share" in site.accepted(kind=kind)[1]


@pytest.mark.parametrize("is_granted", [False, True])
def test_only_a_route_that_may_use_a_service_keeps_its_configuration(site, is_granted):
    configuration = m.placed("other", m.custom("TargetGroupConfiguration", "far", targetReference={"name": "far"}))
    site.deploy(*gateway(HTTP), *configuration, *[grant()] * is_granted, route(to("far", namespace="other")))
    site.cluster.remove("TargetGroupConfiguration", "far", "other")
    site.run(5)
    assert bool(site.cluster.stored("TargetGroupConfiguration", "far", "other")) == is_granted
    site.cluster.apply(grant("GRPCRoute"))
    site.run(5)
    assert not site.cluster.stored("TargetGroupConfiguration", "far", "other")


@pytest.mark.parametrize("kind", ["LoadBalancerConfiguration", "ListenerRuleConfiguration"])
def test_a_reference_into_another_namespace_keeps_no_configuration(site, kind):
    reference = {"group": "gateway.k8s.aws", "kind": kind, "name": "theirs", "namespace": "other"}
    site.deploy(
        *m.placed("other", m.custom(kind, "theirs")),
        m.gateway_class(),
        m.gateway(infrastructure={"parametersRef": reference}),
        route(to("red"), filters=[{"type": "ExtensionRef", "extensionRef": reference}]),
    )
    site.cluster.remove(kind, "theirs", "other")
    site.run(5)
    assert not site.cluster.stored(kind, "theirs", "other")
