"""Where requests go, by `lbc route --live`."""

from tests.harness.manifests import deployment, service
from tests.pkg.gateway.conftest import to


def test_a_route_is_served_and_everything_goes_with_the_gateway(gw, lab):
    lab.apply(deployment("red"))
    gw.gateway()
    gw.route(to("red"))
    assert gw.goes("/any") == "red" and gw.verdict() == ("Accepted", "ResolvedRefs")
    assert lab.get("Gateway", "gw")["status"]["addresses"][0]["value"] == lab.aws.balancer()["DNSName"]
    written = len(lab.sandbox.writes()), len(lab.api_writes())
    lab.restart()
    lab.settle()
    assert (len(lab.sandbox.writes()), len(lab.api_writes())) == written, lab.api_writes()[-1]
    assert lab.cli("explain", "gateway", "gw").exit_code == 0
    lab.delete("Gateway", "gw")
    lab.settle(patience=30)
    assert not lab.leftovers() and "Accepted" not in gw.verdict()


def test_an_exact_path_matches_nothing_else(gw):
    gw.gateway()
    gw.route(to("red", "=/cart"))
    assert [gw.goes(path) for path in ("/cart", "/cart/", "/cart/x", "/Cart", "/")] == ["red", 404, 404, 404, 404]


def test_exact_beats_prefix_and_the_longer_prefix_wins(gw):
    gw.gateway()
    gw.route(to("red", "/shop"), to("green", "/shop/cart"), to("blue", "=/shop"))
    found = [gw.goes(path) for path in ("/shop", "/shop/x", "/shop/cart/x", "/shop/carts", "/shopping")]
    assert found == ["blue", "red", "green", "red", 404]


def test_more_headers_win_and_matches_are_alternatives(gw):
    gw.gateway()
    gw.route(
        to("red", {"tier": "gold"}), to("green", {"tier": "gold", "zone": "eu"}), to("blue", {"zone": "us"}, "/us")
    )
    assert gw.goes("/", "Tier: gold") == gw.goes("/", "tier: gold", "zone: us") == "red"
    assert gw.goes("/", "tier: gold", "zone: eu") == "green"
    assert gw.goes("/", "zone: us") == gw.goes("/us", "tier: gold") == "blue"
    assert gw.goes("/", "zone: eu") == 404


def test_precedence_holds_across_routes(gw):
    gw.gateway()
    gw.route(to("red", "/"), name="a", hostnames=["a.example.com", "b.example.com"])
    gw.route(to("green", "/next", {"beta": "on"}), name="b", hostnames=["a.example.com"])
    gw.route(to("blue", "/"), name="c", hostnames=["a.example.com"])
    assert gw.goes("http://a.example.com/next") == gw.goes("http://a.example.com/", "beta: on") == "green"
    assert gw.goes("http://a.example.com/") == gw.goes("http://b.example.com/next") == "red"


def test_hostnames_are_intersected(gw):
    gw.gateway({"hostname": "*.example.com"})
    gw.route(to("red"), hostnames=["a.example.com", "a.example.org", "example.com"])
    gw.route(to("green", "/wide"), name="wide", hostnames=["*.com"])
    gw.route(to("blue"), name="outside", hostnames=["b.example.org"])
    urls = ("a.example.com", "a.example.org", "example.com", "x.y.example.com/wide", "other.com/wide")
    assert [gw.goes(f"http://{url}") for url in urls] == ["red", 404, 404, "green", 404]
    assert gw.verdict("outside")[0] == "NoMatchingListenerHostname" and gw.listeners()["http"]["attachedRoutes"] == 2


def test_the_listener_with_the_narrowest_hostname_takes_the_request(gw):
    gw.gateway({"name": "wide", "hostname": "*.example.com"}, {"name": "one", "hostname": "a.example.com"})
    gw.route(to("red"), name="a", parents=[{"sectionName": "wide"}])
    gw.route(to("green"), name="b", parents=[{"sectionName": "one"}])
    assert [gw.goes(f"http://{host}") for host in ("a.example.com", "b.example.com", "example.com")] == [
        "green",
        "red",
        404,
    ]


def test_a_route_can_have_two_gateways(gw):
    gw.gateway()
    gw.gateway(name="g" * 70)
    gw.route(to("red"), parents=[{}, {"name": "g" * 70}])
    assert gw.goes("/", via="gw") == "red"
    assert len(gw.stored("HTTPRoute", "route")["status"]["parents"]) == 2


def test_weights_are_kept_and_zero_gets_nothing(gw):
    gw.gateway()
    gw.route(
        {"backendRefs": [{"name": n, "port": 80, "weight": w} for n, w in (("red", 70), ("green", 30), ("blue", 0))]}
    )
    found = {backend["name"].split("/")[1]: backend["weight"] for backend in gw.answer("example.com")["backends"]}
    assert {name: weight for name, weight in found.items() if weight} == {"red:80": 70, "green:80": 30}


def test_a_redirect_takes_host_and_status(gw):
    gw.gateway()
    filters = [
        [{"type": "RequestRedirect", "requestRedirect": {"hostname": "new.example"} | more}]
        for more in ({}, {"statusCode": 301})
    ]
    gw.route(
        *({"matches": to("", path)["matches"], "filters": f} for path, f in zip(("/a", "/b"), filters, strict=True))
    )
    found = [(one["status"], one["location"]) for one in map(gw.answer, ("example.com/a", "example.com/b"))]
    assert found == [(302, "http://new.example/a"), (301, "http://new.example/b")]


def test_a_rule_with_no_backend_answers_500(gw):
    gw.gateway()
    gw.route({})
    assert gw.goes("/") == 500 and gw.verdict() == ("Accepted", "ResolvedRefs")


def test_a_headless_service_can_be_a_backend(gw, lab):
    lab.apply(deployment("bare"), service("bare", type="ClusterIP", clusterIP="None"))
    lab.restart("--default-target-type=ip")
    gw.gateway()
    gw.route(to("bare"))
    assert len(gw.answer("example.com")["backends"][0]["targets"]) == 2


def test_a_broken_route_keeps_its_rules_and_holds_up_no_other(gw):
    gw.gateway()
    gw.route(to("red", "/a"))
    assert gw.goes("/a") == "red"
    header = {"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": [{"name": "a", "value": "b"}]}}
    gw.route(to("blue", "/a") | {"filters": [header]})
    gw.route(to("green", "/b"), name="fine")
    assert (gw.goes("/a"), gw.goes("/b"), gw.verdict()[0]) == ("red", "green", "UnsupportedValue")


def test_a_prefix_and_the_host_are_rewritten(gw):
    gw.gateway()
    change = {"hostname": "inner.example", "path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/v2"}}
    gw.route(to("red", "/api") | {"filters": [{"type": "URLRewrite", "urlRewrite": change}]})
    assert gw.answer("example.com/api/cart")["rewritten"] == "inner.example/v2/cart"
