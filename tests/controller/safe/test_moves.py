"""An object that changes its group, class or scheme is served at its old address until DNS can follow."""

import pytest

from pkg.k8s.meta import seconds_of
from pkg.model.evaluation import Request
from tests.controller.safe.sites import OFFICE, STRANGER, after_each_write, crash_after
from tests.harness import requests
from tests.harness.manifests import custom, gateway, gateway_class, ingress, ingress_class, member, nlb, route
from tests.harness.simulation import Simulation

DELAY = 300
PUBLIC = {"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"}
INTERNAL = {"scheme": "internal", "lbc/replace-load-balancer": "internal"}


@pytest.fixture
def world():
    world = Simulation(keep_old_rules_for=DELAY, default_target_type="ip")
    world.add_backend("red")
    world.cluster.apply(ingress_class("nginx", controller="k8s.io/ingress-nginx"))
    return world


def put(world, kind, annotations=None, seconds=15, backend="red", **spec):
    if kind == "Ingress":
        world.cluster.apply(ingress("red", {"/": backend}, annotations=annotations, **spec))
    else:
        world.add_backend("red", service=nlb("red", annotations=annotations, **spec))
    world.run(seconds)


def address(world, kind):
    shown = world.cluster.stored(kind, "red").get("status", {}).get("loadBalancer", {}).get("ingress")
    return shown[0]["hostname"] if shown else None


def show(world, kind, hostname):
    """Writes an address as another controller would."""
    status = {"loadBalancer": {"ingress": [{"hostname": hostname}]}}
    world.cluster.put(world.cluster.kinds[kind], world.cluster.stored(kind, "red") | {"status": status})


def serves(world, hostname, source="10.0.0.1"):
    with world.sandbox.locked() as account:
        for balancer in account.load_balancers.values():
            if balancer.description["DNSName"].lower() == hostname:
                scheme = "http" if balancer.description["Type"] == "application" else "tcp"
                return requests.is_served(account, balancer, Request("example.com", source=source, scheme=scheme))
    return False


MOVES = [
    pytest.param("Ingress", {}, {"group.name": "g"}, id="an Ingress joins a group"),
    pytest.param("Ingress", {"group.name": "g"}, {}, id="an Ingress leaves its group"),
    pytest.param("Ingress", {}, PUBLIC, id="an ALB becomes public"),
    pytest.param("Ingress", {"group.name": "g"} | PUBLIC, {"group.name": "g"} | INTERNAL, id="a group's scheme"),
    pytest.param("Service", {}, {"lbc/group": "g"}, id="a Service joins a group"),
    pytest.param("Service", {}, PUBLIC, id="an NLB becomes public"),
    pytest.param("Service", {"lbc/group": "g"}, {"lbc/group": "g"} | PUBLIC, id="a shared NLB becomes public"),
]


@pytest.mark.parametrize(("kind", "before", "after"), MOVES)
def test_the_old_address_serves_until_the_time_that_the_status_gives(world, kind, before, after):
    put(world, kind, before)
    old = address(world, kind)
    shown_serves = after_each_write(world, lambda: serves(world, address(world, kind)))
    world.sandbox.seconds_to_healthy = 1
    put(world, kind, after, seconds=0)
    assert address(world, kind) == old
    world.run(15)
    status = world.cluster.status("red", kind)
    assert address(world, kind) != old and not status["applied"] and status["movingUntil"] in status["message"]
    seconds_left = seconds_of(status["movingUntil"]) - world.clock.now()
    assert DELAY - 15 <= seconds_left <= DELAY

    world.restart()
    world.run(seconds_left - 1)
    assert serves(world, old)
    world.run(40)
    assert shown_serves == [True] and world.cluster.status("red", kind)["applied"]
    assert len(world.aws.balancers()) == len(world.aws.groups()) == 1
    assert not world.cluster.warnings("red") and not [call for call in world.writes() if call.error]

    world.cluster.remove(kind, "red")
    world.run(30)
    assert world.leftovers() == []


@pytest.mark.parametrize(("kind", "before", "after"), MOVES)
def test_a_deletion_does_not_wait_for_a_move(world, kind, before, after):
    put(world, kind, before)
    put(world, kind, after)
    world.cluster.remove(kind, "red")
    world.run(30)
    assert world.leftovers() == [] and world.cluster.stored(kind, "red") is None


@pytest.mark.parametrize("after", [{"group.name": "g"}, PUBLIC, {"kubernetes.io/ingress.class": "nginx"}])
def test_the_annotation_overrides_the_flag(world, after):
    put(world, "Ingress")
    old = address(world, "Ingress")
    put(world, "Ingress", after | {"lbc/keep-old-rules-for": "0"})
    assert not serves(world, old)


@pytest.mark.parametrize("after", [{"group.name": "g"}, PUBLIC])
@pytest.mark.parametrize("backend", ["idle", "missing"])
def test_no_address_is_shown_that_has_no_target_while_the_old_one_serves(world, after, backend):
    world.add_backend("idle")
    world.cluster.remove("EndpointSlice", "idle")
    put(world, "Ingress")
    old = address(world, "Ingress")
    put(world, "Ingress", after, backend=backend, seconds=700)
    assert address(world, "Ingress") == old and serves(world, old)
    world.add_backend(backend)
    world.run(30)
    assert address(world, "Ingress") != old and serves(world, address(world, "Ingress"))


@pytest.mark.parametrize("after", [{"group.name": "g"}, PUBLIC])
def test_a_backend_that_has_no_pods_on_either_side_delays_no_move(world, after):
    world.add_backend("idle")
    world.cluster.remove("EndpointSlice", "idle")
    paths = {"/": "red", "/idle": "idle", "/gone": "missing"}
    world.deploy(ingress("red", paths))
    old = address(world, "Ingress")
    world.deploy(ingress("red", paths, annotations=after))
    assert address(world, "Ingress") != old


def hand_over(world, kind):
    if kind == "Ingress":
        put(world, kind)
        put(world, kind, ingressClassName="nginx", seconds=60)
    else:
        put(world, kind, {"type": "external"}, loadBalancerClass=None)
        put(world, kind, {"type": "nlb"}, loadBalancerClass=None, seconds=60)
    return address(world, kind)


@pytest.mark.parametrize("kind", ["Ingress", "Service"])
def test_another_controllers_address_starts_the_delay_and_is_left_alone(world, kind):
    old = hand_over(world, kind)
    show(world, kind, "theirs.example.net")
    world.run(DELAY - 5)
    assert serves(world, old) and "a move is under way" in world.cluster.status("red", kind)["message"]
    world.run(30)
    assert world.leftovers() == [] and address(world, kind) == "theirs.example.net"
    assert not world.cluster.stored(kind, "red")["metadata"].get("finalizers") and not world.cluster.status("red", kind)


def test_a_controller_that_shows_no_address_is_not_waited_for_for_ever(world):
    old = hand_over(world, "Ingress")
    world.restart()
    world.run(world.settings.switch_timeout + DELAY - 70)
    assert serves(world, old)
    world.run(40)
    assert world.leftovers() == []


def test_a_service_that_can_show_no_address_moves_by_its_status(world):
    put(world, "Service", {"type": "external"}, type="NodePort", loadBalancerClass=None)
    put(world, "Service", {"type": "external", "lbc/group": "g"}, DELAY - 10, type="NodePort", loadBalancerClass=None)
    assert len(world.aws.balancers()) == 2
    world.run(30)
    assert len(world.aws.balancers()) == 1


def test_a_service_that_asks_for_no_load_balancer_loses_it_at_once(world):
    put(world, "Service")
    put(world, "Service", type="ClusterIP", loadBalancerClass=None)
    assert world.leftovers() == []


def test_the_new_load_balancers_sources_do_not_open_the_old_one(world):
    put(world, "Ingress", PUBLIC | {"inbound-cidrs": OFFICE})
    old = address(world, "Ingress")
    put(world, "Ingress", INTERNAL)
    assert serves(world, old, "192.0.2.1") and not serves(world, old, STRANGER)
    assert serves(world, address(world, "Ingress"))


@pytest.mark.parametrize("seconds", [0, 15], ids=["before the switch", "after it"])
def test_a_change_of_scheme_can_be_taken_back(world, seconds):
    put(world, "Ingress")
    old = address(world, "Ingress")
    old_serves = after_each_write(world, lambda: serves(world, old))
    put(world, "Ingress", PUBLIC, seconds=seconds)
    put(world, "Ingress", INTERNAL)
    assert address(world, "Ingress") == old and len(world.aws.balancers()) == (2 if seconds else 1)
    world.run(DELAY + 30)
    assert old_serves == [True] and len(world.aws.balancers()) == len(world.aws.groups()) == 1


@pytest.mark.parametrize(("name", "is_down"), [("same", True), ("other", False)])
def test_only_a_name_that_both_need_has_the_old_one_deleted_first(world, name, is_down):
    put(world, "Ingress", {"load-balancer-name": "same"})
    counts = after_each_write(world, lambda: len(world.sandbox.call("elbv2", "DescribeLoadBalancers")["LoadBalancers"]))
    put(world, "Ingress", PUBLIC | {"load-balancer-name": name}, seconds=DELAY + 30)
    assert counts == [1, 0 if is_down else 2, 1] and serves(world, address(world, "Ingress"))


def test_a_frontend_nlb_leads_to_the_old_alb_until_the_new_one_is_ready(world):
    def frontends_target():
        (group,) = (group for group in world.aws.groups() if group["TargetType"] == "alb")
        return world.aws.targets(group["TargetGroupArn"])

    frontend = {"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"}
    put(world, "Ingress", frontend | PUBLIC)
    old = frontends_target()
    put(world, "Ingress", frontend | INTERNAL, seconds=0)
    assert frontends_target() == old and len(world.aws.balancers()) == 3
    world.run(DELAY + 60)
    assert len(frontends_target() - old) == 1 and len(world.aws.balancers()) == 2
    assert world.cluster.status("red")["applied"]


@pytest.mark.parametrize("state_is_lost", [False, True])
@pytest.mark.parametrize("writes", range(1, 9))
def test_a_change_of_scheme_survives_a_restart_after_any_write(world, writes, state_is_lost):
    put(world, "Ingress")
    shown_serves = after_each_write(world, lambda: serves(world, address(world, "Ingress")))
    crashed = crash_after(world, writes)
    put(world, "Ingress", PUBLIC, seconds=1 if writes % 2 else 30)
    if state_is_lost:
        world.lose_state()
    world.run(DELAY + 120)
    assert crashed and shown_serves == [True] and world.cluster.status("red")["applied"]
    assert world.aws.balancer()["Scheme"] == "internet-facing" and len(world.aws.groups()) == 1


@pytest.mark.parametrize("operation", ["CreateListener", "CreateRule", "RegisterTargets", "DeleteLoadBalancer"])
def test_while_a_call_of_a_replacement_fails_the_shown_address_serves(world, operation):
    put(world, "Ingress", {"group.name": "g"})
    allow = world.aws.fail(operation, "AccessDenied")
    put(world, "Ingress", PUBLIC | {"group.name": "g"}, seconds=700)
    assert serves(world, address(world, "Ingress")) and not world.cluster.status("red")["applied"]
    allow()
    world.run(1400)
    assert serves(world, address(world, "Ingress")) and world.aws.balancer()["Scheme"] == "internet-facing"


@pytest.mark.parametrize("seconds", [0, 15], ids=["before the switch", "after it"])
@pytest.mark.parametrize("trouble", [{"lbc/paused": "true"}, {"healthcheck-interval-seconds": "soon"}])
def test_a_member_that_is_frozen_during_a_replacement_stays_served(world, seconds, trouble):
    world.add_backend("green")
    world.cluster.apply(member("other", {"/other": "green"}))
    put(world, "Ingress", {"group.name": "g"})
    put(world, "Ingress", PUBLIC | {"group.name": "g"}, seconds=seconds)
    world.deploy(member("other", {"/other": "green"}, **trouble), seconds=DELAY + 60)
    shown = world.cluster.stored("Ingress", "other")["status"]["loadBalancer"]["ingress"][0]["hostname"]
    (balancer,) = (balancer for balancer in world.aws.balancers() if balancer["DNSName"].lower() == shown)
    assert world.aws.route("/other", balancer=balancer) == "green"
    world.deploy(member("other", {"/other": "green"}), seconds=DELAY + 60)
    assert world.aws.route("/other") == "green" and world.aws.balancer()["Scheme"] == "internet-facing"


def test_a_member_that_is_deleted_during_a_replacement_is_reached_at_neither_address(world):
    world.add_backend("green")
    world.cluster.apply(member("other", {"/other": "green"}))
    put(world, "Ingress", {"group.name": "g"})
    put(world, "Ingress", PUBLIC | {"group.name": "g"})
    world.cluster.remove("Ingress", "other")
    world.run(15)
    assert {world.aws.route("/other", balancer=balancer) for balancer in world.aws.balancers()} == {"red", "green!"}


@pytest.mark.parametrize("annotations", [{"lbc/endpoint-service": "true"}, {}])
def test_a_replacement_leaves_nothing_behind(annotations):
    world = Simulation(keep_old_rules_for=DELAY, enable_backend_security_group=False)
    put(world, "Service", annotations)
    old, at_rest = address(world, "Service"), len(world.leftovers())
    put(world, "Service", annotations | PUBLIC)
    assert serves(world, old) and serves(world, address(world, "Service"))
    world.run(DELAY + 400)
    assert len(world.leftovers()) == at_rest and serves(world, address(world, "Service"))
    assert world.cluster.status("red", "Service")["applied"]


def test_a_gateway_shows_its_old_address_until_the_new_one_serves(world):
    def deploy(scheme, seconds):
        parameters = {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "settings"}
        made = gateway(infrastructure={"parametersRef": parameters})
        made["metadata"]["annotations"] = {"lbc/replace-load-balancer": scheme}
        world.deploy(made, custom("LoadBalancerConfiguration", "settings", scheme=scheme), seconds=seconds)
        return world.cluster.stored("Gateway", "gw")["status"]["addresses"][0]["value"]

    world.cluster.apply(gateway_class(), route("web", {"/": "red"}))
    old = deploy("internal", 15)
    assert deploy("internet-facing", 0) == old
    new = deploy("internet-facing", 15)
    assert new != old and serves(world, old) and serves(world, new)
    world.run(DELAY + 30)
    assert serves(world, new) and len(world.aws.balancers()) == 1
