"""Deletions come in an order that AWS accepts, stop at a protection, and end before the finalizer goes."""

import pytest

from pkg.k8s.bindings import BINDING
from tests.harness.manifests import backend, ingress, member, service
from tests.harness.simulation import Crash

PROTECTION = "deletion_protection.enabled"
BOTH_PORTS = {"listen-ports": [{"HTTP": 80}, {"HTTP": 81}]}
WHOLE = ingress(paths={"/": "red", "/a": "green"}, annotations=BOTH_PORTS)
# By the operation that it takes: what becomes of WHOLE. None deletes it.
EDITS = {
    "DeleteRule": ingress(paths={"/": "red"}, annotations=BOTH_PORTS),
    "DeleteListener": ingress(paths={"/": "red", "/a": "green"}),
    "DeleteTargetGroup": None,
    "DeleteLoadBalancer": None,
    "DeleteSecurityGroup": None,
}


def edit(world, operation):
    if EDITS[operation]:
        world.cluster.apply(EDITS[operation])
    else:
        world.cluster.remove("Ingress", "web")


def is_done(world):
    if world.cluster.stored("Ingress", "web"):
        return world.cluster.status("web")["reason"] == "Applied"
    return world.leftovers() == []


@pytest.mark.parametrize("operation", ["DeleteRule", "DeleteListener", "DeleteLoadBalancer"])
def test_aws_refuses_no_deletion_and_none_is_repeated(world, operation):
    world.deploy(WHOLE)
    world.lag = 8
    edit(world, operation)
    world.run(60)
    deletions = [str(call.params) for call in world.writes() if call.operation.startswith("Delete")]
    assert deletions and len(deletions) == len(set(deletions))
    assert not [call for call in world.writes() if call.error] and is_done(world)


@pytest.mark.parametrize("operation", ["DeleteTargetGroup", "DeleteLoadBalancer", "DeleteSecurityGroup"])
def test_the_finalizer_stays_while_a_deletion_is_refused(world, operation):
    world.deploy(WHOLE)
    mend = world.aws.fail(operation, "AccessDenied")
    edit(world, operation)
    world.run(40)
    assert world.cluster.stored("Ingress", "web")
    assert {call.operation for call in world.writes() if call.error} == {operation}
    mend()
    world.run(90)
    assert not world.cluster.stored("Ingress", "web") and world.leftovers() == []


@pytest.mark.parametrize("operation", EDITS)
def test_what_somebody_has_just_deleted_is_no_failure(world, operation):
    def come_first(call):
        if call.operation == operation:
            world.sandbox.before_call.remove(come_first)
            world.sandbox.call(call.service, operation, **call.params)

    world.deploy(WHOLE)
    world.sandbox.before_call.append(come_first)
    edit(world, operation)
    world.run(40)
    assert come_first not in world.sandbox.before_call
    assert is_done(world) and world.cluster.warnings("web") == []


def test_a_member_keeps_its_finalizer_while_its_rule_serves(world):
    world.deploy(member("stays", {"/": "red"}), member("goes", {"/a": "green"}))
    mend = world.aws.fail("DeleteRule", "AccessDenied")
    world.cluster.remove("Ingress", "goes")
    world.run(40)
    assert world.cluster.stored("Ingress", "goes")
    mend()
    world.run(90)
    assert not world.cluster.stored("Ingress", "goes")


@pytest.mark.parametrize("has_neighbour", [False, True])
@pytest.mark.parametrize("seconds_later", [0, 30])
def test_what_the_last_leader_made_unseen_is_not_leaked(world, has_neighbour, seconds_later):
    """The edit is to a Service, so nothing on the Ingress says that a change was under way."""

    def kill(call):
        if call.operation == "CreateTargetGroup":
            world.sandbox.after_call.remove(kill)
            world.add_backend("green")  # the edit is taken back, so no later creation meets the group
            if not seconds_later:
                world.cluster.remove("Ingress", "goes")
            raise Crash

    world.deploy(member("goes", {"/a": "green"}), *[member("stays", {"/": "red"})] * has_neighbour, seconds=30)
    world.lag = 8
    world.sandbox.after_call.append(kill)
    world.add_backend("green", service=service("green", annotations={"backend-protocol": "HTTPS"}))
    world.run(seconds_later)
    world.cluster.remove("Ingress", "goes")
    world.run(60)
    assert kill not in world.sandbox.after_call and not world.cluster.stored("Ingress", "goes")
    if has_neighbour and seconds_later:  # the group is found when the last member goes, or by the audit
        world.cluster.remove("Ingress", "stays")
        world.run(60)
    assert len(world.aws.groups()) == len(world.aws.balancers())


@pytest.mark.parametrize(("retain", "stays"), [("true", True), ("perhaps", True), ("false", False)])
def test_what_is_retained_stays_and_its_object_goes(world, retain, stays):
    world.deploy(ingress(paths={"/": "red"}))
    world.deploy(ingress(paths={"/": "red"}, annotations={"lbc/retain": retain}))
    world.cluster.remove("Ingress", "web")
    world.run(60)
    assert not world.cluster.stored("Ingress", "web") and bool(world.aws.balancers()) == stays


def risks(world, beginning):
    """What the log says of each change whose text begins so."""
    return [record.get("risk", "") for record in world.records if record["msg"].startswith(beginning)]


def test_a_port_closes_only_when_its_backends_have_the_new_one(world):
    world.deploy(ingress(paths={"/": "red"}))
    moved = ingress(paths={"/": "red"}, annotations={"listen-ports": [{"HTTP": 81}]})
    mend = world.aws.fail("CreateRule", "AccessDenied")
    world.deploy(moved)
    assert world.aws.route() == "red"
    mend()
    world.run(90)
    assert world.aws.listeners().keys() == {81}
    assert risks(world, "delete listener") == ["HTTP connections to port 80 are refused"]


def test_a_listener_makes_way_for_another_protocol_on_its_port(world):
    world.deploy(ingress(paths={"/": "red"}))
    certificate = world.sandbox.add_certificate("example.com")
    secure = {"listen-ports": [{"HTTPS": 80}], "certificate-arn": certificate}
    world.deploy(ingress(paths={"/": "red"}, annotations=secure))
    assert world.aws.listeners()[80]["Protocol"] == "HTTPS" and not [call for call in world.writes() if call.error]
    assert "no order" not in str(world.records)


def test_a_rule_stays_until_the_default_action_has_taken_over(world):
    world.deploy(ingress(paths={"/a": "green", "/b": "red"}))
    world.aws.fail("ModifyListener", "AccessDenied")
    world.deploy(ingress(paths={"/b": "red"}, defaultBackend=backend("red")))
    assert world.aws.route("/a") == "green"


def test_a_port_that_cannot_be_closed_costs_only_the_member_that_had_it(world):
    world.deploy(member("a", {"/a": "red"}, **BOTH_PORTS), member("b", {"/b": "green"}))
    world.aws.fail("DeleteListener", "AccessDenied")
    world.deploy(member("a", {"/a": "red"}))
    assert [world.cluster.status(name)["reason"] for name in "ab"] == ["Failed", "Applied"]


def test_a_rule_that_goes_early_to_make_room_says_so(world):
    world.sandbox.quota_values["TooManyRules"] = 1
    ports = ingress("ports", annotations=BOTH_PORTS | {"group.name": "g"}, rules=None, defaultBackend=backend("blue"))
    world.deploy(ports, member("a", {"/a": "red"}))
    world.deploy(member("a", {"/a": "red"}, listen_ports=[{"HTTP": 81}]), seconds=30)
    assert world.aws.route("/a", port=81) == "red" and "no room" in risks(world, "delete rule")[0]


def test_a_denial_stays_while_the_rule_behind_it_cannot_be_deleted(world):
    deny = {"actions.deny": {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}}
    world.deploy(ingress(paths={"/a/secret": ("deny", "use-annotation"), "/a": "red", "/b": "red"}, annotations=deny))
    behind = world.aws.rules(world.aws.listeners()[80])[1]["RuleArn"]
    world.aws.fail("DeleteRule", "AccessDenied", when=lambda call: call.params["RuleArn"] == behind)
    world.deploy(ingress(paths={"/b": "red"}))
    assert (world.aws.route("/a"), world.aws.route("/a/secret")) == ("red", 403)


def test_only_the_deletion_of_a_rule_that_served_has_a_risk(world):
    world.deploy(ingress(paths={"/a": "red", "/b": "red"}))
    world.deploy(ingress(paths={"/a": "red", "/c": "green"}, defaultBackend=backend("blue")), seconds=30)
    assert all(risks(world, "delete rule path /b")) and risks(world, "delete rule path /b")
    assert set(risks(world, "delete rule host")) == {""}  # those that warm a target group up


def test_a_binding_that_has_somebody_elses_finalizer_does_not_keep_its_target_group(world):
    world.deploy(ingress(paths={"/": "red"}))
    (binding,) = world.cluster.caches[BINDING].all()
    finalizers = [*binding.metadata.finalizers, "example.com/backup"]
    world.cluster.patch(BINDING, binding.object_name, {"metadata": {"finalizers": finalizers}})
    world.deploy(ingress(paths={"/": "green"}), seconds=60)
    assert ["green" in group["TargetGroupName"] for group in world.aws.groups()] == [True]


def test_a_teardown_waits_for_no_draining(world):
    world.sandbox.drain_seconds = 300
    world.deploy(WHOLE)
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert world.leftovers() == [] and risks(world, "delete load balancer") == ["all its traffic stops"]
    assert "ModifyLoadBalancerAttributes" not in [call.operation for call in world.writes()]


def protect_by_hand(world):
    arn = world.aws.balancer()["LoadBalancerArn"]
    attributes = [{"Key": PROTECTION, "Value": "true"}]
    world.aws.elb("ModifyLoadBalancerAttributes", LoadBalancerArn=arn, Attributes=attributes)
    world.sandbox.calls.clear()


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_protected_load_balancer_serves_on_until_its_object_lifts_the_protection(world, is_readable):
    world.deploy(WHOLE)
    protect_by_hand(world)
    mend = world.aws.fail("DescribeLoadBalancerAttributes", "AccessDenied", when=lambda call: not is_readable)
    world.cluster.remove("Ingress", "web")
    world.run(40)
    assert world.writes() == [] and world.aws.route("/a") == "green"
    mend()
    world.deploy(ingress(annotations={"load-balancer-attributes": f"{PROTECTION}=false"}), seconds=90)
    assert not world.cluster.stored("Ingress", "web") and world.leftovers() == []
