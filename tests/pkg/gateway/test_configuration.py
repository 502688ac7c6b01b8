"""The three kinds that hold AWS's settings for Gateways."""

import pytest

from tests.pkg.gateway.conftest import reasons, to

GROUP = "gateway.k8s.aws"
BALANCER, TARGETS, RULES = "LoadBalancerConfiguration", "TargetGroupConfiguration", "ListenerRuleConfiguration"


def parameters(name, **more):
    return {"parametersRef": {"group": GROUP, "kind": BALANCER, "name": name} | more}


def extension(name):
    return {"filters": [{"type": "ExtensionRef", "extensionRef": {"group": GROUP, "kind": RULES, "name": name}}]}


@pytest.mark.parametrize(("mode", "winner"), [("prefer-gateway-class", "class"), ("prefer-gateway", "own")])
def test_the_classes_and_the_gateways_settings_are_merged(gw, lab, mode, winner):
    lab.apply(
        gw.manifest(BALANCER, "class", mergingMode=mode, loadBalancerName="class", tags={"by": "class", "a": "1"}),
        gw.manifest(BALANCER, "own", loadBalancerName="own", scheme="internet-facing", tags={"by": "own", "b": "2"}),
    )
    lab.patch("GatewayClass", "alb", {"spec": parameters("class", namespace=lab.namespace)})
    lab.settle()
    gw.gateway(infrastructure=parameters("own"))
    lab.settle()
    found = lab.aws.balancer()
    assert (found["LoadBalancerName"], found["Scheme"]) == (winner, "internet-facing")
    assert {"by": winner, "a": "1", "b": "2"}.items() <= lab.aws.tags(found["LoadBalancerArn"]).items()


def test_a_configuration_stays_while_it_is_used(gw, lab):
    lab.apply(gw.manifest(BALANCER, "own"))
    gw.gateway(infrastructure=parameters("own"))
    lab.settle()
    lab.delete(BALANCER, "own")
    assert gw.stored(BALANCER, "own") and "still uses it" in lab.warnings("own")[0]
    gw.gateway()
    assert gw.stored(BALANCER, "own") is None


def test_a_missing_configuration_leaves_the_gateway_serving(gw):
    gw.gateway()
    gw.route(to("red"))
    assert gw.goes("/") == "red"
    gw.gateway(infrastructure=parameters("none"))
    assert reasons(gw.stored("Gateway", "gw")["status"])["Accepted"] == "Invalid" and gw.goes("/") == "red"


def test_a_target_group_takes_its_routes_settings_then_its_services_then_the_gateways(gw, lab):
    def tagged(name, *keys):
        return {"tags": dict.fromkeys(keys, name)}

    for_route = {"kind": "HTTPRoute", "namespace": lab.namespace, "name": "route"}
    lab.apply(
        gw.manifest(TARGETS, "base", defaultConfiguration=tagged("gateway", "a", "b", "c") | {"targetType": "ip"}),
        gw.manifest(BALANCER, "own", defaultTargetGroupConfiguration={"name": "base"}),
        gw.manifest(
            TARGETS,
            "red",
            targetReference={"name": "red"},
            defaultConfiguration=tagged("service", "a", "b") | {"healthCheckConfig": {"healthCheckPath": "/well"}},
            routeConfigurations=[{"routeIdentifier": for_route, "targetGroupProps": tagged("route", "a")}],
        ),
    )
    gw.gateway(infrastructure=parameters("own"))
    gw.route(to("red"))
    lab.settle(patience=30)
    (group,) = lab.aws.groups()
    assert (group["TargetType"], group["HealthCheckPath"]) == ("ip", "/well")
    assert {"a": "route", "b": "service", "c": "gateway"}.items() <= lab.aws.tags(group["TargetGroupArn"]).items()


def test_a_rule_configuration_adds_a_condition_and_an_action(gw, lab):
    office = {"field": "source-ip", "sourceIPConfig": {"values": ["192.0.2.0/24"]}}
    teapot = {"type": "fixed-response", "fixedResponseConfig": {"statusCode": 418, "contentType": "text/plain"}}
    lab.apply(gw.manifest(RULES, "office", conditions=[office]), gw.manifest(RULES, "tea", actions=[teapot]))
    gw.gateway()
    gw.route(to("red", "/in") | extension("office"), {"matches": to("", "/tea")["matches"]} | extension("tea"))
    found = [gw.answer("example.com/in", f"--source-ip={ip}")["status"] for ip in ("192.0.2.9", "198.51.100.9")]
    assert found == [None, 404] and gw.goes("/tea") == 418
    assert lab.get(RULES, "tea")["status"]["accepted"]


def test_a_rule_whose_configuration_is_missing_is_not_served_without_it(gw):
    gw.gateway()
    gw.route(to("red") | extension("sign-in"))
    assert gw.goes("/") != "red" and "IncompatibleFilters" in gw.verdict()
