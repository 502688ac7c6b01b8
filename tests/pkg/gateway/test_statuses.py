import pytest

from tests.pkg.gateway.conftest import API, reasons, to


@pytest.mark.parametrize(
    ("ref", "reason"),
    [({"name": "none"}, "BackendNotFound"), ({"group": "example.com", "kind": "Bucket"}, "InvalidKind")],
)
def test_an_invalid_backend_answers_500(gw, ref, reason):
    gw.gateway()
    gw.route({"backendRefs": [{"name": "red", "port": 80} | ref]})
    assert gw.verdict() == ("Accepted", reason) and gw.goes("/") == 500


def test_a_backend_in_another_namespace_needs_a_grant_that_fits(gw, lab):
    gw.gateway()
    gw.route(to("far", "/far", namespace=gw.other), to("red", "/"))
    gw.grant("wrong-kind", kind="Secret")
    gw.grant("wrong-origin", origin="GRPCRoute")
    assert gw.verdict() == ("Accepted", "RefNotPermitted") and (gw.goes("/far"), gw.goes("/")) == (500, "red")
    gw.grant()
    assert gw.verdict() == ("Accepted", "ResolvedRefs") and gw.goes("/far") == "far"
    lab.delete("ReferenceGrant", "grant", gw.other)
    assert gw.goes("/far") == 500


def test_a_route_from_another_namespace_needs_the_listeners_leave(gw):
    gw.gateway()
    gw.route(to("far"), namespace=gw.other)
    assert (
        gw.verdict(namespace=gw.other)[0] == "NotAllowedByListeners" and gw.listeners()["http"]["attachedRoutes"] == 0
    )
    gw.gateway({"allowedRoutes": {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "other"}}}}})
    assert gw.goes("/") == "far" and gw.listeners()["http"]["attachedRoutes"] == 1


def test_a_section_that_does_not_exist(gw):
    gw.gateway()
    gw.route(to("red"), parents=[{"sectionName": "other"}])
    assert gw.verdict()[0] == "NoMatchingParent" and gw.goes("/") is None


def test_invalid_listeners_say_why_and_the_others_serve(gw):
    odd, http = {"kind": "OddRoute"}, {"kind": "HTTPRoute"}
    gw.gateway(
        {},
        {"name": "protocol", "port": 81, "protocol": "example.com/odd"},
        {"name": "kind", "port": 82, "allowedRoutes": {"kinds": [odd]}},
        {"name": "kinds", "port": 83, "allowedRoutes": {"kinds": [odd, http]}},
        {"name": "secret", "port": 443, "protocol": "HTTPS", "tls": {"certificateRefs": [{"name": "tls"}]}},
        {
            "name": "far",
            "port": 444,
            "protocol": "HTTPS",
            "tls": {"certificateRefs": [{"name": "s", "namespace": "x"}]},
        },
    )
    gw.route(to("red"))
    found = gw.listeners()
    assert reasons(found["protocol"])["Accepted"] == "UnsupportedProtocol"
    unresolved = [reasons(found[name])["ResolvedRefs"] for name in ("kind", "kinds", "secret", "far")]
    assert unresolved == ["InvalidRouteKinds", "InvalidRouteKinds", "InvalidCertificateRef", "RefNotPermitted"]
    assert [found[name]["supportedKinds"] for name in ("kind", "kinds")] == [[], [http | {"group": API}]]
    assert "--import-tls-secrets" in str(found["secret"]) and gw.goes("/") == "red"


def test_parameters_that_cannot_be_found(gw):
    gw.gateway(infrastructure={"parametersRef": {"group": "example.com", "kind": "Odd", "name": "x"}})
    assert reasons(gw.stored("Gateway", "gw")["status"])["Accepted"] == "InvalidParameters"


def test_a_gateway_with_the_longest_name_is_told_why_aws_cannot_hold_it(gw, lab):
    gw.gateway(name="g" * 253)
    conditions = gw.stored("Gateway", "g" * 253)["status"]["conditions"]
    assert {found["observedGeneration"] for found in conditions} == {1} and "tag" in conditions[0]["message"]
    lab.delete("Gateway", "g" * 253)
    assert gw.stored("Gateway", "g" * 253) is None and not lab.leftovers()


def test_every_status_follows_its_generation_and_listeners_come_and_go(gw, lab):
    gw.gateway({}, {"name": "going", "port": 81})
    gw.route(to("red"))
    lab.settle()
    lab.patch("GatewayClass", "alb", {"spec": {"description": "changed"}})
    gw.gateway({}, {"name": "coming", "port": 82})
    gw.route(to("green"))
    assert {name: found["attachedRoutes"] for name, found in gw.listeners().items()} == {"http": 1, "coming": 1}
    holders = [lab.get("GatewayClass", "alb")["status"], lab.get("Gateway", "gw")["status"], *gw.listeners().values()]
    holders += lab.get("HTTPRoute", "route")["status"]["parents"]
    assert {found["observedGeneration"] for holder in holders for found in holder["conditions"]} == {2}
    assert lab.aws.listeners().keys() == {80, 82}


def test_another_controllers_entry_is_kept(gw, lab):
    theirs = {"parentRef": {"name": "theirs"}, "controllerName": "example.com/other", "conditions": []}
    gw.route(to("red"), parents=[{}, {"name": "theirs"}])
    lab.patch("HTTPRoute", "route", {"status": {"parents": [theirs]}}, "status")
    gw.gateway()
    found = gw.stored("HTTPRoute", "route")["status"]["parents"]
    assert theirs in found and len(found) == 2
