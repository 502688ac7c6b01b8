"""A change waits for what its requests depend on: before the load balancer, behind it, and in another stack."""

import pytest

from pkg.model.evaluation import Request
from tests.controller.safe.sites import BOTH_PORTS, WWW, after_each_write, https
from tests.controller.safe.test_moves import INTERNAL, PUBLIC, address, show
from tests.harness import requests
from tests.harness.journeys import Address, targets_reached
from tests.harness.manifests import accelerator, custom, ingress, ingress_class, member, nlb
from tests.harness.simulation import Simulation
from tests.pkg.accelerator.test_accelerators import endpoints

GROUP = {"group.name": "g"}
REDIRECT = {"ssl-redirect": "443"}


@pytest.fixture
def world():
    gates = {"GlobalAcceleratorController": True, "EnableCertificateManagement": True}
    world = Simulation(default_target_type="ip", feature_gates=gates, switch_timeout=30)
    world.add_backend("red")
    return world


def red(annotations=None, backend="red"):
    return ingress("red", {"/": backend}, host=WWW, annotations=annotations)


def accelerate(world):
    group = {"endpoints": [{"type": "Ingress", "name": "red"}]}
    world.deploy(custom("GlobalAccelerator", "fast", listeners=[{"endpointGroups": [group]}]))


def serves(world, arn):
    with world.sandbox.locked() as account:
        balancer = account.load_balancers.get(arn)
        return bool(balancer) and requests.is_served(account, balancer, Request(WWW, source="10.0.0.1"))


def alb(world):
    return next(balancer for balancer in world.aws.balancers() if balancer["Type"] == "application")


def redirects(world):
    return world.aws.action(host=WWW, balancer=alb(world))["Type"] == "redirect"


@pytest.mark.parametrize(("before", "after"), [({}, GROUP), (GROUP, {}), ({}, PUBLIC)])
def test_an_accelerators_old_endpoint_serves_until_it_has_the_new_one(world, before, after):
    world.deploy(red(before), member("other", {"/other": "red"}))
    accelerate(world)
    (old,) = endpoints(world)
    served = after_each_write(world, lambda: all(serves(world, arn) for arn in endpoints(world)))
    world.aws.fail("UpdateEndpointGroup")
    world.deploy(red(after), seconds=15)
    world.restart()
    world.run(40)
    assert endpoints(world) == [old] and served == [True]
    world.sandbox.before_call.pop()
    world.run(120)
    assert served == [True] and endpoints(world) != [old] and not serves(world, old)


@pytest.mark.parametrize("shown", [None, "theirs.example.net"])
@pytest.mark.parametrize("delay", ["0", "20s"])
def test_an_object_that_is_handed_over_serves_for_as_long_as_an_accelerator_leads_to_it(world, shown, delay):
    world.deploy(red(), ingress_class("nginx", controller="k8s.io/ingress-nginx"))
    world.deploy(accelerator(([80], ["Ingress/red"])))
    (old,) = endpoints(world)
    world.deploy(red({"kubernetes.io/ingress.class": "nginx", "lbc/keep-old-rules-for": delay}), seconds=1)
    if shown:
        show(world, "Ingress", shown)
    world.restart()
    world.run(120)
    assert endpoints(world) == [old] and serves(world, old)
    assert "GlobalAccelerator" in world.cluster.status("red")["message"]
    world.deploy(accelerator(([80], [])), seconds=40)
    assert world.aws.balancers() == [] and not world.cluster.stored("Ingress", "red")["metadata"].get("finalizers")


@pytest.mark.parametrize("passes_checks", [True, False])
@pytest.mark.parametrize("restarts", [True, False])
def test_a_frontend_nlb_always_has_a_target_while_its_alb_is_replaced(world, passes_checks, restarts):
    def has_target():
        (frontend,) = (balancer for balancer in world.aws.balancers() if balancer["Type"] == "network")
        groups = world.aws.listeners(frontend)[80]["DefaultActions"][0]["ForwardConfig"]["TargetGroups"]
        targets = [world.sandbox.receiving(group["TargetGroupArn"]) for group in groups if group.get("Weight", 1)]
        return all(targets) and all(serves(world, arn) for ((arn, _),) in targets)

    fronted = {"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"}
    world.deploy(red(fronted | PUBLIC))
    served = after_each_write(world, has_target)
    world.cluster.apply(red(fronted | INTERNAL))
    for _ in range(20):
        world.run(1)
        if not passes_checks:
            world.sandbox.failing_targets.update(balancer["LoadBalancerArn"] for balancer in world.aws.balancers())
        if restarts:
            world.restart()
    world.run(40)
    assert served == [True] and world.cluster.status("red")["applied"] and len(world.aws.groups()) == 2
    assert not world.cluster.warnings("red")


@pytest.mark.parametrize("after", [GROUP, PUBLIC])
def test_no_address_is_shown_while_its_load_balancer_is_provisioning(world, after):
    answer = {"actions.answer": {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "200"}}}
    world.deploy(red(answer, "action:answer"))
    old = address(world, "Ingress")
    world.sandbox.seconds_to_active = 40
    world.deploy(red(answer | after, "action:answer"), seconds=35)
    assert address(world, "Ingress") == old and len(world.aws.balancers()) == 2
    assert "waiting for AWS to provision" in world.cluster.status("red")["message"]
    world.run(40)
    assert address(world, "Ingress") != old and len(world.aws.balancers()) == 1


def test_a_frontend_nlb_keeps_the_port_that_the_old_alb_redirects_to(world):
    def through_frontend():
        with world.sandbox.locked() as account:
            return targets_reached(account, frontend, WWW, 80, "10.0.0.1")

    fronted = {"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"}
    world.deploy(red(fronted | PUBLIC | https(world, BOTH_PORTS) | REDIRECT))
    frontend = Address(world.cluster.stored("Ingress", "red")["status"]["loadBalancer"]["ingress"][1]["hostname"])
    reached = after_each_write(world, through_frontend)
    world.deploy(red(fronted | INTERNAL), seconds=60)
    assert len(reached) == 1 and world.cluster.status("red")["applied"] and len(world.aws.groups()) == 2


def test_a_redirect_waits_for_the_frontend_nlb(world):
    fronted = {"enable-frontend-nlb": "true"}
    world.deploy(red(fronted))
    world.sandbox.seconds_to_healthy = 15
    world.deploy(red(fronted | https(world, BOTH_PORTS) | REDIRECT), seconds=10)
    assert not redirects(world) and "frontend NLB" in world.cluster.status("red")["message"]
    world.run(30)
    assert redirects(world) and world.cluster.status("red")["applied"]


@pytest.mark.parametrize("recovers", [True, False])
def test_a_redirect_waits_for_an_accelerators_port_up_to_the_timeout(world, recovers):
    world.deploy(red())
    accelerate(world)
    world.aws.fail("UpdateListener")
    world.deploy(red(https(world, BOTH_PORTS) | REDIRECT), seconds=10)
    assert not redirects(world) and serves(world, alb(world)["LoadBalancerArn"])
    if recovers:
        world.sandbox.before_call.clear()
    world.run(25)
    assert redirects(world) and world.cluster.status("red")["applied"]


def test_a_redirect_waits_until_its_hosts_certificate_is_issued(world):
    world.sandbox.add_zone("example.com")
    world.sandbox.seconds_to_issue = 40
    ports = {"listen-ports": BOTH_PORTS}
    world.deploy(red(ports | {"certificate-arn": world.sandbox.add_certificate("other.example.org")}))
    world.deploy(red(ports | REDIRECT | {"create-acm-cert": "true"}), seconds=35)
    assert not redirects(world) and serves(world, alb(world)["LoadBalancerArn"])
    world.run(60)
    assert redirects(world) and world.cluster.status("red")["applied"]


@pytest.mark.parametrize("operation", ["AddListenerCertificates", "ModifyListener"])
def test_a_redirect_waits_until_the_listener_has_the_certificate(world, operation):
    old, new = world.sandbox.add_certificate("other.example.org"), world.sandbox.add_certificate(WWW)
    ports = {"listen-ports": BOTH_PORTS}
    world.deploy(red(ports | {"certificate-arn": old}))
    world.aws.fail(operation, when=lambda call: call.params.get("Certificates"))
    listed = new if operation == "ModifyListener" else f"{old},{new}"
    world.deploy(red(ports | REDIRECT | {"certificate-arn": listed}))
    assert not redirects(world)
    world.sandbox.before_call.clear()
    world.run(90)
    assert redirects(world)


@pytest.mark.parametrize("end", ["the consumer goes", "the user says so"])
@pytest.mark.parametrize("how", ["moved", "deleted"])
def test_a_published_service_keeps_its_port_on_a_shared_nlb_for_consumers(world, how, end):
    def publish(name, port, annotations):
        annotations = {"lbc/endpoint-service": "true"} | annotations
        ports = [{"name": "tcp", "port": port}]
        world.add_backend(name, service=nlb(name, annotations=annotations, ports=ports))

    publish("red", 7001, {"lbc/group": "g"})
    publish("blue", 7002, {"lbc/group": "g"})
    world.run(15)
    shared = world.aws.balancer()
    with world.sandbox.locked() as account:
        (service_id,) = account.endpoint_services
    endpoint = world.sandbox.connect_endpoint(service_id)
    place = {} if how == "moved" else {"lbc/group": "g"}
    publish("red", 7001, place)
    if how == "deleted":
        world.cluster.remove("Service", "red")
    world.run(60)
    assert set(world.aws.listeners(shared)) == {7001, 7002} and "1 consumer(s)" in world.cluster.warnings("red")[-1]
    assert world.cluster.status("blue", "Service")["applied"]
    if end == "the consumer goes":
        world.sandbox.call("ec2", "RejectVpcEndpointConnections", ServiceId=service_id, VpcEndpointIds=[endpoint])
    else:
        publish("red", 7001, place | {"lbc/keep-old-rules-for": "0"})
    world.run(40)
    assert set(world.aws.listeners(shared)) == {7002}
    assert (world.cluster.stored("Service", "red") is None) == (how == "deleted")
