"""No request reaches an Ingress's backend round a guard that the Ingress or its class asks for."""

import json

import pytest

from tests.controller.safe.sites import (
    BOTH_PORTS,
    NGINX,
    OFFICE,
    OIDC,
    TOKEN,
    WWW,
    after_each_write,
    crash_after,
    https,
    login,
    reached,
    reason,
    site,
    split,
)
from tests.harness.cli import change, plan
from tests.harness.manifests import class_params, deployment, ingress_class, service
from tests.harness.simulation import Simulation

FROM_THE_OFFICE = [{"field": "source-ip", "sourceIpConfig": {"values": [OFFICE]}}]
LOST_GUARDS = {
    "misspelt": {"inbound-cidr": OFFICE},
    "underscore": {"inbound_cidrs": OFFICE},
    "misspelt prefix": {"alb.ingress.k8s.io/inbound-cidrs": OFFICE},
    "the other kind's": {"service.beta.kubernetes.io/load-balancer-source-ranges": OFFICE},
    "misspelt sign-in": {"auth-typ": "oidc"},
    "misspelt web ACL": {"wafv2-acl-ar": "arn"},
    "misspelt scheme": {"scheme": "internet-facing", "enable-frontend-nlb": "false", "inbound-cirds": OFFICE},
    "sign-in with no HTTPS": TOKEN,
    "a provider with no auth-type": {"auth-idp-oidc": OIDC["auth-idp-oidc"]},
    "conditions of no backend": {"conditions.gone": FROM_THE_OFFICE},
    "unknown condition": {"conditions.red": [{"field": "source-ips"}]},
    "client certificates of no port": {"mutual-authentication": [{"port": 8443, "mode": "verify", "trustStore": "s"}]},
    "nginx's sign-in": {NGINX + "auth-url": "https://login.example.com"},
    "nginx's name under our prefix": {"whitelist-source-range": OFFICE},
    "nginx's sources": {NGINX + "whitelist-source-range": OFFICE},
    "nginx's redirect": {NGINX + "force-ssl-redirect": "true"},
    "nginx's snippet": {NGINX + "configuration-snippet": "allow 192.0.2.1; deny all;"},
}


@pytest.mark.parametrize("annotations", LOST_GUARDS.values(), ids=LOST_GUARDS)
def test_a_guard_that_cannot_be_built_holds_a_new_ingress(world, annotations):
    world.deploy(site("shop", "red", annotations))
    assert world.writes() == []
    assert reason(world, "red") == "Invalid"
    assert "this change is held" in world.cluster.status("red")["message"]


@pytest.mark.parametrize("annotations", LOST_GUARDS.values(), ids=LOST_GUARDS)
def test_what_already_serves_without_it_is_left_alone_and_gains_no_path(world, annotations):
    scheme = {key: value for key, value in annotations.items() if key == "scheme"}
    world.deploy(site("shop", "red", scheme))
    world.sandbox.calls.clear()
    world.deploy(site("shop", "red", annotations))
    assert world.writes() == [] and reason(world, "red") == "Unguarded"
    world.deploy(site("shop", "red", annotations, paths={"/": "red", "/new": "red"}))
    assert world.writes() == [] and reason(world, "red") == "Invalid"


@pytest.mark.parametrize(
    "annotations",
    [
        {"healthcheck-pat": "/"},
        {"schem": "internal"},
        {"auth-type": "none", "auth-idp-oidc": OIDC["auth-idp-oidc"]},
        {"schem": "internet-facing"},
        {"inbound-cidr": OFFICE, "inbound-cidrs": "0.0.0.0/0"},
        {"conditions.gone": [{"field": "host-header", "hostHeaderConfig": {"values": [WWW]}}]},
        {NGINX + "whitelist-source-range": "0.0.0.0/0", NGINX + "proxy-body-size": "8m"},
        {NGINX + "configuration-snippet": "more_set_headers 'X: y';"},
        {"traefik.ingress.kubernetes.io/auth-type": "basic", "example.com/scheme": "internal"},
        {"service.beta.kubernetes.io/aws-load-balancer-ssl-cert": "arn", "prometheus.io/scheme": "https"},
    ],
)
def test_what_guards_nothing_holds_nothing(world, annotations):
    world.deploy(site("shop", "red", annotations))
    assert reached(world) == {"red"} and reason(world, "red") == "Applied"


def test_an_equivalent_of_ours_beside_nginx_s_guard_is_enough(world):
    world.deploy(site("shop", "red", {NGINX + "whitelist-source-range": OFFICE, "inbound-cidrs": OFFICE}))
    assert reached(world, source="192.0.2.7") == {"red"} and reason(world, "red") == "Applied"


@pytest.mark.parametrize("guard", ["inbound-cidrs", "auth-type", "conditions.red"])
def test_an_edit_that_misspells_a_guard_in_force_does_not_lift_it(world, guard):
    rest = https(world) | ({"auth-idp-oidc": OIDC["auth-idp-oidc"]} if guard == "auth-type" else {})
    value = {"inbound-cidrs": OFFICE, "auth-type": "oidc", "conditions.red": FROM_THE_OFFICE}[guard]
    world.deploy(login(), site("shop", "red", rest | {guard: value}))
    seen = after_each_write(world, lambda: reached(world, port=443))
    world.deploy(site("shop", "red", rest | {guard[:-1]: value}))
    assert seen == [set()] and reason(world, "red") == "Invalid"
    world.deploy(site("shop", "red", https(world)))  # to remove it is the way to lift it
    assert seen == [set(), {"red"}]


@pytest.mark.parametrize("check", [OIDC, TOKEN], ids=["oidc", "token"])
@pytest.mark.parametrize("as_default", [False, True])
def test_sign_in_on_a_plain_port_redirects_to_https(world, check, as_default):
    made = site("shop", "red", https(world, BOTH_PORTS) | check)
    if as_default:
        made["spec"]["defaultBackend"] = made["spec"].pop("rules")[0]["http"]["paths"][0]["backend"]
    seen = after_each_write(world, lambda: reached(world) | reached(world, port=443))
    world.deploy(login(), made)
    assert seen == [set()] and reason(world, "red") == "Applied"
    assert world.aws.route(host=WWW) == 301 and reached(world, port=443, signed_in=True) == {"red"}


@pytest.mark.parametrize("writes", [1, 2])
def test_sign_in_that_is_added_reaches_the_plain_port_across_a_crash(world, writes):
    ports = https(world, BOTH_PORTS)
    world.deploy(login(), site("shop", "red", ports))
    crashed = crash_after(world, writes)
    world.deploy(site("shop", "red", ports | OIDC), seconds=30)
    assert crashed and not reached(world) and reason(world, "red") == "Applied"


@pytest.mark.parametrize("served_before", [False, True])
@pytest.mark.parametrize(("mode", "answer"), [("verify", 301), ("passthrough", "red")])
def test_client_certificates_cannot_be_got_round_by_a_plain_port(world, mode, answer, served_before):
    ports = https(world, BOTH_PORTS)
    world.sandbox.add_trust_store("clients")
    if served_before:
        world.deploy(site("shop", "red", ports))
    check = {"port": 443, "mode": mode} | ({"trustStore": "clients"} if mode == "verify" else {})
    crashed = crash_after(world, 1)
    world.deploy(site("shop", "red", ports | {"mutual-authentication": [check]}), seconds=30)
    assert crashed and world.aws.route(host=WWW) == answer and reason(world, "red") == "Applied"


@pytest.mark.parametrize("guard", ["sign-in", "client certificate"])
def test_a_plain_port_that_upstream_left_open_stays_so_and_a_new_path_does_not(world, guard):
    verify = [{"port": 443, "mode": "verify", "trustStore": world.sandbox.add_trust_store("clients")}]
    annotations = https(world, BOTH_PORTS) | (OIDC if guard == "sign-in" else {"mutual-authentication": verify})
    world.deploy(login(), site("shop", "red", annotations))
    world.pipeline.stop()
    (rule, _) = world.aws.rules(world.aws.listeners()[80])
    forward = {"Type": "forward", "TargetGroupArn": world.aws.groups()[0]["TargetGroupArn"]}
    world.aws.elb("ModifyRule", RuleArn=rule["RuleArn"], Actions=[forward])
    world.sandbox.calls.clear()
    world.restart()
    world.run(30)
    assert world.writes() == [] and reason(world, "red") == "Unguarded"
    world.deploy(site("shop", "red", annotations, paths={"/": "red", "/new": "green"}))
    assert reached(world) == {"red"} and not reached(world, path="/new")
    assert reached(world, path="/new", port=443, signed_in=True) == {"green"}


@pytest.mark.parametrize(("asking", "is_built"), [(["red", "green"], True), (["red"], False), (["green"], False)])
def test_a_services_sign_in_does_not_vanish_when_a_canary_begins(world, asking, is_built):
    for name in asking:
        world.add_backend(name, service=service(name, annotations=OIDC))
    secure = https(world)
    world.deploy(login(), site("shop", "red", secure))
    seen = after_each_write(world, lambda: reached(world, port=443) & set(asking))
    world.deploy(site("shop", "red", secure | split(red=90, green=10), paths={"/": ("split", "use-annotation")}))
    assert seen == [set()]
    assert reached(world, port=443, signed_in=True) == ({"red", "green"} if is_built else {"red"})


def test_a_provider_on_the_ingress_may_serve_only_the_services_that_ask_for_it(world):
    world.add_backend("red", service=service("red", annotations={"auth-type": "oidc"}))
    provider = {"auth-idp-oidc": OIDC["auth-idp-oidc"]}
    world.deploy(login(), site("shop", "red", https(world) | provider, paths={"/": "red", "/open": "green"}))
    assert not reached(world, port=443) and reached(world, path="/open", port=443) == {"green"}


def test_conditions_do_not_guard_a_default_backend(world):
    made = site("shop", "red", {"conditions.red": FROM_THE_OFFICE})
    made["spec"]["defaultBackend"] = made["spec"].pop("rules")[0]["http"]["paths"][0]["backend"]
    world.deploy(made)
    assert world.writes() == [] and reason(world, "red") == "Invalid"


def test_a_guard_on_a_service_that_only_an_ingress_can_have_counts(world):
    world.add_backend("red", service=service("red", annotations={"inbound-cidrs": OFFICE}))
    world.deploy(site("shop", "red"))
    assert not reached(world) and "read only on an Ingress" in world.cluster.status("red")["message"]


def test_a_web_acl_counts_while_the_flag_is_off():
    world = Simulation(enable_wafv2=False)
    world.add_backend("red")
    world.deploy(site("shop", "red", {"wafv2-acl-arn": world.sandbox.add_web_acl("edge")}))
    assert world.writes() == [] and "--enable-wafv2" in world.cluster.status("red")["message"]


def test_spec_tls_adds_port_443_once_a_certificate_covers_it(world):
    world.deploy(site("shop", "red", tls=[{"hosts": [WWW]}]))
    assert world.writes() == [] and "listen-ports" in world.cluster.status("red")["message"]
    world.sandbox.add_certificate(WWW)
    world.run(90)
    assert reached(world) == reached(world, port=443) == {"red"} and reason(world, "red") == "Applied"


def test_spec_tls_that_was_served_in_clear_gets_443_only_with_an_edit(world):
    world.sandbox.add_certificate(WWW)
    world.deploy(site("shop", "red"))
    world.pipeline.stop()
    stored = world.cluster.stored("Ingress", "red")
    del stored["metadata"]["annotations"]["lbc/status"]
    world.cluster.put(world.cluster.kinds["Ingress"], stored | {"spec": stored["spec"] | {"tls": [{"hosts": [WWW]}]}})
    world.sandbox.calls.clear()
    world.restart()
    world.run(60)
    assert world.writes() == [] and reason(world, "red") == "Unguarded"
    crashed = crash_after(world, 1)
    world.deploy(site("shop", "red", {"tags": "a=b"}, tls=[{"hosts": [WWW]}]), seconds=30)
    assert crashed and reached(world, port=443) == {"red"} and reason(world, "red") == "Applied"


@pytest.mark.parametrize(
    ("forced", "annotations"),
    [
        ({"scheme": "internal"}, {"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"}),
        ({"scheme": "internal"}, {"kubernetes.io/ingress.class": "alb", "scheme": "internet-facing"}),
        ({"inboundCIDRs": [OFFICE]}, {"kubernetes.io/ingress.class": "alb"}),
        ({"inboundCIDRs": [OFFICE]}, {"security-group-prefix-lists": "pl-1"}),
        ({"wafv2AclArn": "ACL"}, {"wafv2-acl-name": "none"}),
        ({"wafv2AclArn": "ACL"}, {"wafv2-acl-name": "other"}),
        ({"wafv2AclName": "edge"}, {"kubernetes.io/ingress.class": "alb"}),
        ({"namespaceSelector": {"matchLabels": {"team": "x"}}}, {"kubernetes.io/ingress.class": "alb"}),
    ],
)
def test_nothing_gets_round_a_class(world, forced, annotations):
    acl, _ = world.sandbox.add_web_acl("edge"), world.sandbox.add_web_acl("other")
    forced = json.loads(json.dumps(forced).replace("ACL", acl))
    world.deploy(ingress_class(params="alb"), class_params(**forced), site("shop", "red", annotations))
    assert world.writes() == [] and reason(world, "red") == "Invalid"


def test_a_plan_shows_the_change_says_that_it_is_held_and_fails_the_gate():
    backend = [service("red"), deployment("red")]
    guarded, misspelt = (site("shop", "red", {key: OFFICE}) for key in ("inbound-cidrs", "inbound-cidr"))
    del guarded["metadata"]["namespace"], misspelt["metadata"]["namespace"]
    edit = change([*backend, guarded], [*backend, misspelt], "--fail-on", "exposure")
    assert edit["exit"] == 5 and "guards" in [problem["heldFor"] for problem in edit["problems"]]
    assert plan(*backend, misspelt)["summary"]["exposure"] == 1
    unchanged = change([*backend, misspelt], [*backend, misspelt], "--fail-on", "exposure")
    assert unchanged["exit"] == 0 and "already serves" in str(unchanged["problems"])


@pytest.mark.parametrize("key", [NGINX + "whitelist-source-range", "inbound-cidr"])
@pytest.mark.parametrize("paused", ["false", "true"])
@pytest.mark.parametrize("neighbour", ["edited", "widened", "deleted"])
def test_a_neighbours_sources_stay_while_they_stand_for_a_guard(world, key, paused, neighbour):
    group = {"group.name": "g"}
    world.deploy(site("shop", "red", group), site("shop", "blue", group | {"inbound-cidrs": OFFICE}, host="b.test"))
    world.deploy(site("shop", "green", group, host="c.test"))
    world.deploy(site("shop", "red", group | {key: OFFICE, "lbc/paused": paused}))
    seen = after_each_write(world, lambda: reached(world))
    if neighbour == "edited":
        world.cluster.apply(site("shop", "blue", group, host="b.test"))
    elif neighbour == "widened":
        world.cluster.apply(site("shop", "blue", group | {"inbound-cidrs": "0.0.0.0/0"}, host="b.test"))
    else:
        world.cluster.remove("Ingress", "blue")
    world.run(30)
    assert seen == [set()]
    world.deploy(site("shop", "red", group))
    assert reached(world) == {"red"}
