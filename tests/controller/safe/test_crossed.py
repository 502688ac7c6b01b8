"""Guards and trust where they cross other features, pauses, restarts and failed calls."""

import pytest

from tests.controller.safe.sites import (
    BOTH_PORTS,
    OFFICE,
    OIDC,
    WWW,
    after_each_write,
    https,
    login,
    reached,
    reason,
    site,
    split,
)
from tests.harness.manifests import class_params, custom, gateway, gateway_class, ingress_class, placed, route, service
from tests.harness.simulation import Simulation

GROUP = {"group.name": "g"}
OTHER_HOST = "b.example.com"


@pytest.fixture
def world():
    world = Simulation(keep_old_rules_for=300, default_target_type="ip")
    for namespace, name in (("shop", "red"), ("shop", "green"), ("team", "other")):
        world.add_backend(name, namespace)
    return world


def test_a_move_with_a_misspelt_guard_leaves_the_old_group_serving(world):
    world.deploy(site("shop", "red", {"inbound-cidrs": OFFICE}))
    seen = after_each_write(world, lambda: (reached(world), reached(world, source="192.0.2.1")))
    world.deploy(site("shop", "red", GROUP | {"inbound-cidr": OFFICE}), seconds=400)
    world.restart()
    world.run(400)
    assert seen == [(set(), {"red"})] and reason(world, "red") == "Invalid"


def test_a_move_onto_a_neighbours_host_leaves_both_serving(world):
    world.deploy(site("shop", "red", GROUP), site("team", "other"))
    seen = after_each_write(world, lambda: reached(world))
    world.deploy(site("team", "other", GROUP | {"group.order": "-1"}), seconds=800)
    assert seen == [{"red", "other"}] and "lbc/trust" in world.cluster.status("other", namespace="team")["message"]


def test_a_guard_that_is_added_with_a_move_leaves_the_old_rules_no_longer_than_the_move(world):
    world.deploy(site("shop", "red"))
    world.deploy(site("shop", "red", GROUP | {"inbound-cidrs": OFFICE}))
    assert reason(world, "red") == "Switching"
    world.restart()
    world.run(330)
    assert not reached(world) and reason(world, "red") == "Applied"


def test_a_member_that_has_moved_away_keeps_its_guard_on_its_old_rules(world):
    guarded = {"inbound-cidrs": OFFICE}
    world.deploy(site("shop", "red", GROUP | guarded), site("shop", "green", GROUP, host=OTHER_HOST))
    seen = after_each_write(world, lambda: reached(world))
    world.deploy(site("shop", "red", guarded))
    world.deploy(site("shop", "green", GROUP | {"inbound-cidrs": "0.0.0.0/0"}, host=OTHER_HOST), seconds=400)
    assert seen == [set()] and reached(world, OTHER_HOST) == {"green"}


@pytest.mark.parametrize("operation", ["CreateRule", "ModifyRule", "ModifyListener", "SetRulePriorities"])
def test_a_new_path_with_a_new_sign_in_is_never_open_while_calls_fail(world, operation):
    ports = https(world, BOTH_PORTS)
    world.deploy(login(), site("shop", "red", ports))
    seen = after_each_write(world, lambda: "green" in reached(world, path="/new") | reached(world, WWW, "/new", 443))
    mend = world.aws.fail(operation)
    world.deploy(site("shop", "red", ports | OIDC, paths={"/": "red", "/new": "green"}), seconds=60)
    world.restart()
    mend()
    world.run(120)
    assert seen == [False] and not reached(world) and reason(world, "red") == "Applied"


@pytest.mark.parametrize("operation", ["AssociateWebACL", "RevokeSecurityGroupIngress"])
def test_a_new_path_waits_for_a_guard_that_aws_refuses(world, operation):
    guard = {"wafv2-acl-arn": world.sandbox.add_web_acl("edge")} if "ACL" in operation else {"inbound-cidrs": OFFICE}
    world.deploy(site("shop", "red"))
    mend = world.aws.fail(operation, "AccessDenied")
    world.deploy(site("shop", "red", guard, paths={"/": "red", "/new": "green"}), seconds=60)
    assert "green" not in reached(world, path="/new") and reason(world, "red") != "Applied"
    mend()
    world.run(120)
    assert reached(world, path="/new", source="192.0.2.1") == {"green"}


def test_a_new_ingress_serves_nothing_until_its_web_acl_is_on(world):
    world.aws.fail("AssociateWebACL", "AccessDenied")
    world.deploy(site("shop", "red", {"wafv2-acl-arn": world.sandbox.add_web_acl("edge")}), seconds=60)
    assert not reached(world)


def test_a_sign_in_whose_secret_is_deleted_is_not_lost_in_a_canary(world):
    world.add_backend("red", service=service("red", annotations=OIDC))
    secure = https(world)
    world.deploy(login(), site("shop", "red", secure))
    seen = after_each_write(world, lambda: reached(world, port=443))
    world.cluster.remove("Secret", "login")
    world.deploy(site("shop", "red", secure | split(red=90, green=10), paths={"/": ("split", "use-annotation")}))
    world.lose_state()
    world.run(60)
    assert seen == [set()]


def test_a_class_that_becomes_strict_lets_no_new_path_out_by_the_frontend(world):
    frontend = {"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"}
    world.deploy(ingress_class(params="alb"), class_params(), site("shop", "red", frontend))
    world.deploy(class_params(scheme="internal"))
    assert reached(world) == {"red"} and reason(world, "red") == "Unguarded"
    world.deploy(site("shop", "red", frontend, paths={"/": "red", "/new": "green"}))
    assert reached(world, path="/new") == {"red"}


def test_a_held_host_is_served_once_its_owner_has_gone(world):
    world.deploy(site("shop", "red", GROUP))
    world.deploy(site("team", "other", GROUP | {"group.order": "-1"}))
    world.restart()
    world.cluster.remove("Ingress", "red")
    world.run(90)
    assert reached(world) == {"other"} and reason(world, "other", "team") == "Applied"


def test_a_held_edit_does_not_keep_its_object_from_being_deleted(world):
    world.deploy(site("shop", "red", GROUP), site("team", "other", GROUP, host=OTHER_HOST))
    world.deploy(site("team", "other", GROUP | {"group.order": "-1", "inbound-cidr": OFFICE}))
    world.cluster.remove("Ingress", "other", "team")
    world.cluster.remove("Ingress", "red")
    world.run(400)
    assert world.leftovers() == []


@pytest.mark.parametrize(
    ("hostname", "trusted", "is_kept"),
    [(WWW, "", True), ("*.example.com", "", True), (WWW, "team", False), (OTHER_HOST, "", True)],
)
def test_a_listener_set_takes_a_neighbours_host_only_by_trust(world, hostname, trusted, is_kept):
    victim = route("r", {"/": "red"}, hostnames=[WWW])
    victim["metadata"]["annotations"] = {"lbc/trust": trusted}
    world.deploy(gateway_class(), gateway(allowedListeners={"namespaces": {"from": "All"}}), victim)
    before = world.aws.action("/", host=WWW)
    listeners = [{"name": "mine", "protocol": "HTTP", "port": 80, "hostname": hostname}]
    joining = custom("ListenerSet", "set", parentRef={"name": "gw", "namespace": "shop"}, listeners=listeners)
    world.deploy(*placed("team", joining, route("r", {"/": "other"}, parent={"kind": "ListenerSet", "name": "set"})))
    world.restart()
    world.run(30)
    assert (world.aws.action("/", host=WWW) == before) is is_kept
    assert ("lbc/trust" in str(world.cluster.stored("ListenerSet", "set", "team")["status"])) is (
        is_kept and hostname != OTHER_HOST
    )
