"""Routes other than HTTPRoutes, ListenerSets, and what Gateways share with Ingresses."""

import pytest

from tests.harness.manifests import GATE, deployment, pod
from tests.pkg.gateway.conftest import API, reasons, to

RED = {"backendRefs": [{"name": "red", "port": 80}]}


@pytest.fixture
def nlb_class(gw, lab):
    lab.apply(gw.manifest("GatewayClass", "nlb", controllerName="gateway.k8s.aws/nlb"))


@pytest.mark.parametrize("protocol", ["TCP", "UDP", "TLS"])
def test_a_transport_route_gets_an_nlb(gw, lab, nlb_class, protocol):
    lab.sandbox.add_certificate("db.example.com")
    gw.gateway({"protocol": protocol, "port": 5432, "hostname": "db.example.com"}, gatewayClassName="nlb")
    gw.route(RED, kind=f"{protocol}Route")
    assert gw.goes(f"{'udp' if protocol == 'UDP' else 'tcp'}://db.example.com:5432") == "red"
    assert (lab.aws.balancer()["Type"], lab.aws.listeners()[5432]["Protocol"]) == ("network", protocol)


def test_a_grpc_route_matches_service_and_method(gw, lab):
    lab.sandbox.add_certificate("example.com")
    gw.gateway({"protocol": "HTTPS", "port": 443, "hostname": "example.com"})
    rules = [
        {"backendRefs": [{"name": name, "port": 80}], "matches": [{"method": {"service": "shop.Cart"} | more}]}
        for name, more in (("red", {}), ("green", {"method": "Add"}))
    ]
    gw.route(*rules, kind="GRPCRoute")
    found = [gw.goes(f"https://example.com/{call}") for call in ("shop.Cart/Add", "shop.Cart/List", "shop.Pay/Add")]
    assert found == ["green", "red", 404] and {group["ProtocolVersion"] for group in lab.aws.groups()} == {"GRPC"}


def test_an_nlb_is_chained_to_an_alb_that_comes_later(gw, lab, nlb_class):
    gw.gateway({"protocol": "TCP"}, name="front", gatewayClassName="nlb")
    chained = {"backendRefs": [{"group": API, "kind": "Gateway", "name": "gw", "port": 80}]}
    gw.route(chained, name="chain", kind="TCPRoute", parents=[{"name": "front"}])
    assert gw.verdict("chain", kind="TCPRoute")[1] == "BackendNotFound"
    gw.gateway()
    gw.route(to("red"))
    lab.settle(patience=30)
    (group,) = (found for found in lab.aws.groups() if found["TargetType"] == "alb")
    (alb,) = (found for found in lab.aws.balancers() if found["Type"] == "application")
    assert lab.aws.targets(group["TargetGroupArn"]) == {alb["LoadBalancerArn"]}
    lab.delete("Gateway", "gw")
    lab.delete("Gateway", "front")
    lab.settle(patience=60)
    assert not lab.leftovers()


def test_a_listener_set_needs_its_gateways_leave(gw, lab):
    listeners = [{"name": "more", "protocol": "HTTP", "port": 81}]
    gw.gateway()
    lab.apply(gw.manifest("ListenerSet", "set", parentRef={"name": "gw"}, listeners=listeners))
    gw.route(to("red"), parents=[{"kind": "ListenerSet", "name": "set"}])
    assert reasons(gw.stored("ListenerSet", "set")["status"])["Accepted"] == "NotAllowed"
    assert gw.goes("http://example.com:81") is None
    gw.gateway(allowedListeners={"namespaces": {"from": "Same"}})
    assert gw.goes("http://example.com:81") == "red"
    assert lab.get("Gateway", "gw")["status"]["attachedListenerSets"] == 1
    lab.delete("Gateway", "gw")
    lab.settle(patience=30)
    assert reasons(lab.get("ListenerSet", "set")["status"])["Accepted"] == gw.verdict()[0] == "ParentRefDoesNotExist"


def test_a_routes_first_pod_is_gated_until_it_is_healthy(gw, lab):
    lab.add_namespace(lab.namespace, {"elbv2.k8s.aws/pod-readiness-gate-inject": "enabled"})
    lab.restart("--default-target-type=ip", webhooks=True)
    gw.gateway()
    gw.route(to("red"))
    lab.settle()
    (gate,) = lab.apply(pod(app="red"))["spec"]["readinessGates"]
    assert gate["conditionType"] == GATE + lab.list("TargetGroupBinding")[0]["metadata"]["name"]
    lab.settle(patience=30)
    conditions = {found["type"]: found["status"] for found in lab.get("Pod", "web-0")["status"]["conditions"]}
    assert conditions[gate["conditionType"]] == "True"


def test_a_route_moves_to_a_new_backend_only_once_that_is_healthy(gw, lab):
    lab.restart("--default-target-type=ip")
    lab.apply(deployment("red"), deployment("green"))
    gw.gateway()
    gw.route(to("red"))
    lab.settle(patience=30)
    lab.sandbox.seconds_to_healthy = 20
    gw.route(to("green"))
    lab.settle()
    assert lab.aws.route().startswith("red")
    lab.settle(patience=60)
    assert lab.aws.route() == "green" and len(lab.aws.groups()) == 1
