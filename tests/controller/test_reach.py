"""Health checks and traffic get through the security groups that the controller sets up, in every arrangement."""

import pytest

from pkg.sandbox.services.elbv2.targets import has_healthy_target, is_reached
from tests.harness.manifests import custom, gateway, gateway_class, ingress, nlb, pod, route, service
from tests.harness.simulation import Simulation

OFFICE, CLIENT = "198.51.100.0/24", "198.51.100.7"
NODE_PORT = [{"name": "http", "port": 80, "nodePort": 30080}]
UDP = [{"name": "dns", "port": 53, "protocol": "UDP", "targetPort": 8080, "nodePort": 30053}]
INSTANCE, PUBLIC = {"nlb-target-type": "instance"}, {"scheme": "internet-facing"}
NO_GROUP = {"disable-nlb-sg": "true"} | PUBLIC
KEEPS_CLIENT = {"target-group-attributes": "preserve_client_ip.enabled=true"}
LOCAL = {"externalTrafficPolicy": "Local", "healthCheckNodePort": 31000}
TCP_ROUTE = custom(
    "TCPRoute", "web", parentRefs=[{"name": "gw"}], rules=[{"backendRefs": [{"name": "web", "port": 80}]}]
)
ARRANGEMENTS = {
    "another port for checks": [ingress(annotations={"healthcheck-port": "9000"})],
    "instances": [service(ports=NODE_PORT), ingress(annotations={"target-type": "instance"})],
    "a frontend NLB": [ingress(annotations={"enable-frontend-nlb": "true"})],
    "a Gateway": [gateway_class(), gateway(), route("web", {"/": "web"})],
    "an NLB Gateway": [gateway_class("nlb"), gateway({"protocol": "TCP"}, gatewayClassName="nlb"), TCP_ROUTE],
    "an NLB, local": [nlb(ports=NODE_PORT, annotations=INSTANCE, **LOCAL)],
    "an NLB, UDP": [nlb(ports=UDP, annotations=INSTANCE)],
    "an open NLB": [nlb(annotations=NO_GROUP)],
    "an open NLB that keeps the client": [nlb(annotations=NO_GROUP | KEEPS_CLIENT, loadBalancerSourceRanges=[OFFICE])],
    "an open NLB, local": [nlb(ports=NODE_PORT, annotations=NO_GROUP | INSTANCE, **LOCAL)],
    "an open NLB, UDP": [nlb(ports=UDP, annotations=NO_GROUP | INSTANCE, loadBalancerSourceRanges=[OFFICE])],
}
SETTINGS = {
    "default": {},
    "no backend group": {"enable_backend_security_group": False},
}


def all_is_reached(world):
    with world.sandbox.locked() as account:
        groups = account.target_groups.values()
        if not groups or not all(has_healthy_target(account, group) for group in groups):
            return False
        return all(
            is_reached(account, group, key, CLIENT, "udp" if group.description["Protocol"] == "UDP" else "tcp")
            for group in groups
            for key in group.targets
        )


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_every_target_is_healthy_and_reached(arrangement, settings):
    world = Simulation(default_target_type="ip", **SETTINGS[settings])
    world.add_backend("web")
    world.deploy(*ARRANGEMENTS[arrangement])
    assert all_is_reached(world)


@pytest.mark.parametrize("place", ["own interface", "prefix"])
def test_a_pod_is_reached_wherever_its_address_is(place):
    world = Simulation()
    own = world.sandbox.add_security_group(name="pods")
    world._addresses["shop", "web"] = (
        world.sandbox.assign_pod_ip("node-a", from_prefix=True)
        if place == "prefix"
        else world.sandbox.add_pod_eni([own], node_name="node-a")
    )
    world.add_backend("web")
    marks = {"vpc.amazonaws.com/pod-eni": "[]"} if place == "own interface" else {}
    world.deploy(pod("web", annotations=marks, nodeName="node-a"), ingress())
    assert all_is_reached(world)


def test_requests_stay_with_the_old_backend_while_the_new_ones_node_rule_is_refused(world, watch):
    world.deploy(ingress(paths={"/": "red"}))
    world.add_backend("blue", target_port=9090)
    answers, mend = watch(), world.aws.fail("AuthorizeSecurityGroupIngress", "UnauthorizedOperation")
    world.deploy(ingress(paths={"/": "blue"}), seconds=60)
    assert answers == ["red"]
    mend()
    world.run(120)
    assert answers == ["red", "blue"]
