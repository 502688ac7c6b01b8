"""No request gets round a guard of a route, a Gateway or a class, and no namespace takes another's host."""

import pytest

from tests.harness import manifests as m
from tests.pkg.gateway.site import HTTP, HTTPS, OFFICE, TCP, TLS, Site, gateway, grant, route, to

JWT = {"type": "jwt-validation", "jwtValidationConfig": {"jwksEndpoint": "https://id.example/k", "issuer": "https://i"}}
POOL = {"userPoolArn": "arn:aws:cognito-idp:us-west-2:1:userpool/a", "userPoolClientId": "a", "userPoolDomain": "a"}
COGNITO = {"type": "authenticate-cognito", "authenticateCognitoConfig": POOL}
EXTENSION = {"group": "gateway.k8s.aws", "kind": "ListenerRuleConfiguration", "name": "check"}
CHECKED = [{"type": "ExtensionRef", "extensionRef": EXTENSION}]
ACL = {"wafV2": {"webACL": "arn:aws:wafv2:us-west-2:123456789012:regional/webacl/edge/1"}}
RANGES = {"sourceRanges": [OFFICE]}
LISTS = {"securityGroupPrefixes": ["pl-0123456789abcdef0"]}


def check(*actions, **spec):
    return m.custom("ListenerRuleConfiguration", "check", actions=list(actions), **spec)


def verify(name):
    mutual = {"mode": "verify", "trustStore": "arn:aws:elasticloadbalancing:us-west-2:1:truststore/a/1"}
    return {"listenerConfigurations": [{"protocolPort": name, "mutualAuthentication": mutual}]}


@pytest.fixture
def site():
    site = Site(enable_wafv2=False)
    site.sandbox.add_security_group(name="wide", tags={"Name": "wide"})
    return site


@pytest.mark.parametrize("action", [JWT, COGNITO])
@pytest.mark.parametrize("serves_first", [False, True])
def test_plain_http_is_redirected_to_the_check_though_the_controller_dies_after_each_write(site, action, serves_first):
    site.deploy(*gateway(HTTP, HTTPS), *[route(to("red"))] * serves_first)
    site.crash_after_each_write()
    site.deploy(check(action), route(to("red"), filters=CHECKED), seconds=60)
    assert (site.aws.route(), site.aws.route(port=443), site.accepted()[0]) == (301, "red", "Accepted")
    assert site.inherit() == []


def test_a_check_that_upstream_left_off_plain_http_is_reported_and_left(site):
    def attached(name, section, **rule):
        obj = route(to("red"), name=name, **rule)
        obj["spec"]["parentRefs"][0]["sectionName"] = section
        return obj

    site.deploy(*gateway(HTTP, HTTPS), check(JWT), attached("a", "https", filters=CHECKED))
    secure = site.aws.rules(site.aws.listeners()[443])[0]
    site.deploy(route(to("red")))
    site.aws.elb("ModifyRule", RuleArn=secure["RuleArn"], Actions=secure["Actions"])
    assert site.inherit(route(to("red"), filters=CHECKED)) == []
    reason, message = site.accepted()
    assert (site.aws.route(), reason) == ("red", "Unguarded") and "sectionName" in message


SOURCE = {"field": "source-ip", "sourceIPConfig": {"values": [OFFICE]}}
OF_A_RULE = {
    "a check with no HTTPS": (check(JWT), route(to("red"), filters=CHECKED)),
    "a check with no settings": (check({"type": "authenticate-oidc"}), route(to("red"), filters=CHECKED)),
    "a source for no match": (check(conditions=[SOURCE | {"matchIndexes": [1]}]), route(to("red"), filters=CHECKED)),
    **{
        f"{name} on a backend": (route(to("red", filters=[{"type": name}])),)
        for name in ("RequestHeaderModifier", "ResponseHeaderModifier", "URLRewrite", "RequestRedirect", "CORS")
    },
}


@pytest.mark.parametrize("objects", OF_A_RULE.values(), ids=OF_A_RULE)
def test_a_rule_whose_guard_cannot_be_built_waits_unless_it_serves(site, objects):
    site.deploy(*gateway(HTTP), *objects, route(to("green"), name="b", path="/b"))
    assert (site.shares(), site.shares("/b")) == ({}, {"green": 100})
    assert "is held" in site.accepted()[1]
    site.deploy(route(to("red")))
    assert site.inherit(*objects) == []
    assert (site.shares(), site.accepted()[0]) == ({"red": 100}, "Unguarded")


OF_A_GATEWAY = {
    "a web ACL that is switched off": (HTTP, {"own": ACL}),
    "a class's web ACL that is switched off": (HTTP, {"of_class": ACL}),
    "a web ACL on an NLB": (TCP, {"own": ACL}),
    "client certificates on another port": (HTTPS, {"own": verify("HTTPS:8443")}),
    "a class's client certificates on another port": (HTTPS, {"of_class": verify("HTTPS:8443")}),
    "client certificates on HTTP": (HTTP, {"own": verify("HTTP:80")}),
    "client certificates on an NLB": (TLS, {"own": verify("TLS:443")}),
    "groups against a class's ranges": (HTTP, {"of_class": RANGES, "own": {"securityGroups": ["wide"]}}),
    "lists against a class's ranges": (HTTP, {"of_class": RANGES, "own": LISTS}),
    "ranges against a class's groups": (HTTP, {"of_class": {"securityGroups": ["wide"]}, "own": RANGES}),
    "no group against a class's ranges": (TCP, {"of_class": RANGES, "own": {"disableSecurityGroup": True}}),
    "ranges with no group": (TCP, {"own": RANGES | {"disableSecurityGroup": True}}),
}


def route_for(listener, backend, **more):
    return route(to(backend), kind="HTTPRoute" if listener in (HTTP, HTTPS) else "TCPRoute", **more)


@pytest.mark.parametrize(("listener", "configurations"), OF_A_GATEWAY.values(), ids=OF_A_GATEWAY)
def test_no_route_gets_round_a_guard_of_its_gateway_and_both_are_told(site, listener, configurations):
    site.deploy(*gateway(listener, **configurations), new := route_for(listener, "red"))
    assert site.shares(port=listener["port"]) == {}
    assert "owner of Gateway shop/gw" in site.accepted(kind=new["kind"])[1]
    assert site.accepted("gw", "Gateway")[0] == "Unguarded"


IN_ORDER = {
    "a class's entry for HTTPS, on plain HTTP": (HTTP, {"of_class": verify("HTTPS:443")}),
    "groups beside ranges": (HTTP, {"own": RANGES | {"securityGroups": ["wide"]}}),
    "groups against a class's default": (
        HTTP,
        {"of_class": RANGES | {"mergingMode": "prefer-gateway"}, "own": {"securityGroups": ["wide"]}},
    ),
    "a class's ranges and scheme": (HTTP, {"of_class": RANGES | {"scheme": "internal"}, "own": {"sourceRanges": []}}),
    "ranges on an NLB": (TCP, {"own": RANGES}),
}


@pytest.mark.parametrize(("listener", "configurations"), IN_ORDER.values(), ids=IN_ORDER)
def test_what_is_guarded_as_asked_is_not_held(site, listener, configurations):
    site.deploy(*gateway(listener, **configurations), route_for(listener, "red"))
    assert (site.shares(), site.accepted("gw", "Gateway")[0]) == ({"red": 100}, "Accepted")


def test_nodes_that_see_the_clients_can_keep_strangers_out(site):
    attribute = {"targetGroupAttributes": [{"key": "preserve_client_ip.enabled", "value": "true"}]}
    settings = m.custom(
        "TargetGroupConfiguration", "red", targetReference={"name": "red"}, defaultConfiguration=attribute
    )
    site.deploy(*gateway(TCP, own=RANGES | {"disableSecurityGroup": True}), settings, route_for(TCP, "red"))
    assert site.shares() == {"red": 100}


def test_routes_that_serve_without_a_gateways_guard_stay_and_can_be_deleted(site):
    site.deploy(*gateway(HTTP), route(to("red"), path="/a"))
    assert site.writes_during(*gateway(HTTP, own=ACL), route(to("green"), name="b", path="/b")) == []
    reason, message = site.accepted("gw", "Gateway")
    assert (site.accepted()[0], reason) == ("Accepted", "Unguarded") and "--enable-wafv2" in message
    site.cluster.remove("HTTPRoute", "a")
    site.run(15)
    assert site.shares("/a") == site.shares("/b") == {}


@pytest.mark.parametrize("own", [{"securityGroups": ["wide"]}, LISTS])
@pytest.mark.parametrize("annotations", [{}, {"lbc/paused": "true"}])
def test_a_gateway_that_would_open_what_its_class_shuts_is_held(site, own, annotations):
    site.deploy(*gateway(HTTP, of_class=RANGES), serving := route(to("red")))
    serving["metadata"]["annotations"] = annotations
    assert site.writes_during(serving, *gateway(HTTP, of_class=RANGES, own=own)) == []
    assert "Remove securityGroups" in site.accepted("gw", "Gateway")[1]


def admitted(site):
    (group,) = (group for group in site.aws.security_groups() if "Managed" in group["Description"])
    rules = group["IpPermissions"]
    ranges = {entry["CidrIp"] for rule in rules for entry in rule.get("IpRanges", ())}
    return ranges | {entry["PrefixListId"] for rule in rules for entry in rule.get("PrefixListIds", ())}


def test_prefix_lists_alone_admit_nobody_else_unless_everybody_was_inherited(site):
    site.deploy(*gateway(HTTP, own=LISTS | {"sourceRanges": ["0.0.0.0/0"]}), route(to("red")))
    assert site.inherit(*gateway(HTTP, own=LISTS)) == []
    assert site.accepted("gw", "Gateway")[0] == "Unguarded"
    site.deploy(*gateway(HTTP))
    site.crash_after_each_write()
    site.deploy(*gateway(HTTP, own=LISTS))
    assert admitted(site) == set(LISTS["securityGroupPrefixes"])


def stranger(**match):
    obj = route(to("far"), name="b", namespace="other")
    obj["spec"]["rules"][0]["matches"][0] |= match
    return obj


@pytest.mark.parametrize("trusting", ["HTTPRoute", "Gateway", "Namespace"])
def test_a_route_takes_another_namespaces_requests_only_while_it_is_trusted(site, trusting):
    objects = [*gateway(HTTP), route(to("red")), m.custom("Namespace", "shop")]
    site.deploy(*objects)
    site.deploy(stranger(method="GET"))
    assert site.shares() == {"red": 100} and "lbc/trust" in site.accepted("b", namespace="other")[1]
    lender = next(obj for obj in objects if obj["kind"] == trusting)
    for trusted, served in (("other", "far"), ("third", "red")):
        lender["metadata"]["annotations"] = {"lbc/trust": trusted}
        site.deploy(lender)
        assert site.shares() == {served: 100}


def test_a_narrower_path_needs_no_trust(site):
    site.deploy(*gateway(HTTP), route(to("red")))
    site.deploy(stranger(path={"type": "PathPrefix", "value": "/blog"}))
    assert (site.shares(), site.shares("/blog")) == ({"red": 100}, {"far": 100})


def test_held_routes_stay_held_when_the_state_is_lost(site):
    site.deploy(*gateway(HTTP), route(to("red")), route(to("green"), name="c", path="/c"))
    site.deploy(stranger(method="GET"), route(to("gren"), name="c", path="/c"))
    assert site.inherit() == []
    site.deploy(route(to("blue"), name="d", path="/d"))
    assert [site.aws.route(path) for path in ("/", "/c", "/d")] == ["red", "green", "blue"]


def test_a_check_that_aws_refuses_for_a_while_still_ends_in_a_redirect(site):
    site.deploy(*gateway(HTTP, HTTPS), route(to("red")))
    site.aws.fail("ModifyRule", "AccessDenied", lambda call: call.params["Actions"][0]["Type"] == "redirect")
    site.deploy(check(JWT), route(to("red"), filters=CHECKED), seconds=60)
    site.sandbox.before_call.clear()
    site.restart()
    site.run(60)
    assert (site.aws.route(), site.accepted()[0]) == (301, "Accepted")


@pytest.mark.parametrize("loses_state", [False, True])
def test_an_older_route_takes_another_namespaces_port_only_while_it_is_trusted(site, loses_state):
    older, serving = route(to("far"), name="b", kind="TCPRoute", namespace="other"), route(to("red"), kind="TCPRoute")
    serving["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    site.deploy(*gateway(TCP | {"allowedRoutes": HTTP["allowedRoutes"]}), serving)
    assert (site.inherit if loses_state else site.writes_during)(older) == []
    assert "lbc/trust" in site.accepted("b", "TCPRoute", "other")[1]
    for trusted, served in (("other", "far"), ("third", "red")):
        serving["metadata"]["annotations"] = {"lbc/trust": trusted}
        site.deploy(serving, seconds=40)
        assert site.shares() == {served: 100}


def test_an_older_route_that_is_held_leaves_the_port_to_the_one_that_serves(site):
    serving = route(to("red"), name="b", kind="TCPRoute")
    site.deploy(*gateway(TCP), serving)
    assert site.writes_during(route(to("gren"), kind="TCPRoute")) == []


def test_a_grant_is_taken_back_from_a_gateway_that_is_held(site):
    site.deploy(*gateway(HTTP, of_class=RANGES), grant(), route(to("far", namespace="other")))
    site.deploy(route(to("red"), name="b", path="/b"))
    site.deploy(*gateway(HTTP, of_class=RANGES, own=LISTS))
    site.cluster.remove("ReferenceGrant", "grant", "other")
    site.run(15)
    assert (site.aws.route(), admitted(site)) == (500, {OFFICE})
