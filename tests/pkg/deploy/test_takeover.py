"""The takeover guard. Another controller's stack is one of ours whose records are gone."""

import dataclasses
from datetime import UTC, datetime

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from pkg.k8s.core import CONFIG_MAP
from pkg.k8s.meta import split_key
from pkg.k8s.names import ObjectName
from tests.harness.manifests import gateway, gateway_class, ingress, member, nlb, route, service
from tests.harness.simulation import Crash, Simulation
from tests.pkg.deploy import members


def disown(world):
    """Leaves the cluster as another controller would have, and stops ours."""
    world.pipeline.stop()
    cluster = world.cluster
    for kind, key in list(cluster._bodies):
        if kind is CONFIG_MAP:
            cluster.delete(kind, ObjectName(*split_key(key)))
        elif "lbc/status" in cluster.body(kind, key)["metadata"].get("annotations", {}):
            cluster.patch(kind, ObjectName(*split_key(key)), {"metadata": {"annotations": {"lbc/status": None}}})
    world.sandbox.calls.clear()


def first_rule(world):
    return world.aws.rules(world.aws.listeners()[80])[0]["RuleArn"]


def answer_403(world):
    denial = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "403"}}
    world.aws.elb("ModifyRule", RuleArn=first_rule(world), Actions=[denial])


def inherit(world, *objects):
    """The other controller has made the first path answer 403."""
    world.deploy(*objects or [ingress(paths={"/a": "red", "/": "green"})])
    disown(world)
    answer_403(world)
    world.restart()
    world.run(5)


def held_changes():
    return REGISTRY.get_sample_value("awslbc_takeover_held_changes", {"stack": "ingress.k8s.aws:shop/web"})


def test_a_stack_that_would_change_is_held_and_its_owner_is_told_how(world):
    inherit(world)
    assert world.writes() == []
    assert world.cluster.status("web")["reason"] == "Inherited"
    (warning,) = world.cluster.warnings("web")
    assert "http://*/a gets 403 and would get shop/web-red:80" in warning
    assert "lbc/accept-takeover" in warning
    assert held_changes() == 1


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_the_hold_survives_a_restart_and_an_audit(state_is_lost):
    world = Simulation(audit_period=20)
    world.add_backend("web")
    inherit(world, ingress())
    for kind, key in list(world.cluster._bodies):
        if kind is CONFIG_MAP and state_is_lost:
            world.cluster.delete(kind, ObjectName(*split_key(key)))
    world.restart()
    world.run(60)
    assert world.writes() == []
    assert world.cluster.status("web")["reason"] == "Inherited"


EDITS = {
    "a path": lambda: ingress(paths={"/a": "red", "/b": "blue", "/": "green"}),
    "an annotation": lambda: ingress(paths={"/a": "red", "/": "green"}, annotations={"healthcheck-path": "/up"}),
    "acceptance": lambda: ingress(paths={"/a": "red", "/": "green"}, annotations={"lbc/accept-takeover": "true"}),
    "a backend": lambda: service("green", annotations={"healthcheck-path": "/up"}),
}


@pytest.mark.parametrize("while_stopped", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_ends_the_hold(world, edit, while_stopped):
    inherit(world)
    if while_stopped:
        world.pipeline.stop()
    world.cluster.apply(EDITS[edit]())
    if while_stopped:
        world.restart()
    world.run(30)
    assert world.aws.route("/a") == "red"
    assert world.cluster.status("web")["reason"] == "Applied"
    assert world.cluster.events[-1]["reason"] == "SuccessfullyReconciled"
    assert held_changes() is None


def test_what_is_no_edit_of_the_stack_ends_no_hold(world):
    world.sandbox.add_certificate("example.com")
    secure = {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}]}
    inherit(world, ingress(paths={"/": "red"}, host="example.com", annotations=secure))
    world.sandbox.add_certificate("example.com")  # the builder finds one more
    world.clock.skip(120)
    world.restart()
    world.run(5)
    world.deploy(ingress(paths={"/": "red"}, host="example.com", annotations=secure | {"example.com/note": "x"}))
    world.deploy(service("red", selector={"app": "red", "hash": "1"}), service("unrelated"))
    assert {call.operation for call in world.writes()} <= {"DeregisterTargets", "RevokeSecurityGroupIngress"}
    assert world.cluster.status("web")["reason"] == "Inherited"


def created_now(world, obj):
    """The cluster in memory gives every object a time long past, unless it is told another."""
    timestamp = datetime.fromtimestamp(world.clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return obj | {"metadata": obj["metadata"] | {"creationTimestamp": timestamp}}


@pytest.mark.parametrize(
    ("held", "joining"),
    [
        ([member("web", {"/a": "red"})], member("late", {"/b": "blue"})),
        ([gateway_class(), gateway(), route("web", {"/a": "red"})], route("late", {"/b": "blue"})),
    ],
    ids=["group", "gateway"],
)
def test_a_member_that_joins_ends_the_hold_however_old_it_is(held, joining):
    world = _world()
    world.add_backend("blue")
    inherit(world, *held)
    assert world.aws.route("/a") == 403
    world.deploy(joining, seconds=30)
    assert (world.aws.route("/a"), world.aws.route("/b")) == ("red", "blue")


def test_a_missing_backend_that_is_created_ends_the_hold(world):
    inherit(world, ingress(paths={"/a": "red", "/": "late"}))
    world.add_backend("late", service=created_now(world, service("late")))
    world.run(30)
    assert (world.aws.route("/a"), world.aws.route("/")) == ("red", "late")


@pytest.mark.parametrize(
    "objects",
    [[ingress(paths={"/a": "red", "/b": "missing"})], [gateway_class(), gateway(), route("web", {"/a": "red"})]],
    ids=["ingress", "gateway"],
)
def test_a_look_up_that_works_again_is_no_edit(objects):
    world = _world()
    world.deploy(*objects)
    disown(world)
    answer_403(world)
    mend = world.aws.fail("DescribeSubnets", "UnauthorizedOperation")
    world.restart()
    world.run(5)
    mend()
    world.restart()
    world.run(30)
    assert world.writes() == [] and "Inherited" in [event["reason"] for event in world.cluster.events]


def test_an_object_that_we_cannot_build_is_held_once_we_can(world):
    """Until then nothing shows that we would build the same."""
    named = ingress(paths={"/a": "red"}, annotations={"wafv2-acl-name": "strict"})
    world.deploy(ingress(paths={"/a": "red"}))
    disown(world)
    world.cluster.apply(named)
    world.restart()
    world.run(5)
    assert world.cluster.status("web")["reason"] == "Invalid"
    world.sandbox.add_web_acl("strict")
    world.restart()
    world.run(30)
    assert world.writes() == [] and world.cluster.status("web")["reason"] == "Inherited"


def test_the_flag_ends_every_hold(world):
    inherit(world)
    world.settings = dataclasses.replace(world.settings, takeover="apply")
    world.restart()
    world.run(15)
    assert world.aws.route("/a") == "red"


def test_targets_follow_the_pods_and_deleting_works(world):
    inherit(world)
    before = world.aws.targets()
    world.cluster.remove("Pod", "green")
    world.cluster.remove("EndpointSlice", "green")
    world.run(5)
    assert len(world.aws.targets()) == len(before) - 1
    world.cluster.remove("Ingress", "web")
    world.run(60)
    assert not world.aws.balancers() and not world.aws.groups() and not world.cluster.stored("Ingress", "web")


def test_a_load_balancer_whose_class_we_do_not_take_for_ours_is_not_deleted(world):
    legacy = {"kubernetes.io/ingress.class": "alb"}
    world.deploy(ingress(paths={"/": "red"}, annotations=legacy, ingressClassName=None))
    disown(world)
    world.settings = dataclasses.replace(world.settings, ingress_class="other")
    world.restart()
    world.run(30)
    assert world.writes() == []
    assert "http://*/* gets shop/web-red:80 and would get refused" in world.cluster.warnings("web")[0]


def test_with_no_difference_nothing_is_held_and_later_drift_is_repaired(world):
    world.deploy(ingress(paths={"/": "red"}))
    disown(world)
    world.restart()
    world.run(5)
    assert world.writes() == [] and world.cluster.warnings("web") == []
    answer_403(world)
    world.restart()
    world.run(15)
    assert world.aws.route("/") == "red"


def test_a_failure_of_the_first_pass_is_no_record(world):
    world.deploy(ingress(paths={"/": "red"}))
    disown(world)
    answer_403(world)
    mend = world.aws.fail("DescribeListeners", "AccessDenied")
    world.restart()
    world.run(5)
    assert world.cluster.status("web")["reason"] == "Failed"
    mend()
    world.restart()
    world.run(5)
    assert world.writes() == [] and world.cluster.status("web")["reason"] == "Inherited"


@pytest.mark.parametrize(
    "objects",
    [
        [nlb("edge")],
        [member("one", {"/a": "red"}), member("two", {"/b": "green"})],
        [gateway_class(), gateway(), route("app", {"/a": "red", "/b": "green"})],
    ],
    ids=["service", "group", "gateway"],
)
class TestEverySource:
    def test_it_is_held(self, objects):
        world = _world()
        world.deploy(*objects)
        disown(world)
        world.aws.elb(
            "ModifyTargetGroup", TargetGroupArn=world.aws.groups()[0]["TargetGroupArn"], HealthyThresholdCount=9
        )
        world.restart()
        world.run(30)
        owner = next(obj for obj in objects if obj["kind"] != "GatewayClass")
        assert world.writes() == []
        assert world.cluster.status(owner["metadata"]["name"], owner["kind"])["reason"] == "Inherited"
        assert "no request would go elsewhere" in world.cluster.warnings(owner["metadata"]["name"])[0]

    def test_what_we_have_begun_is_never_held(self, objects):
        undisturbed = _world()
        undisturbed.deploy(*objects, seconds=40)
        for writes in range(1, len(undisturbed.writes()) + 1):
            world = _world()
            crashes = crash_after(world, writes)
            world.deploy(*objects, seconds=40)
            assert crashes, f"there is no write number {writes}"
            assert "Inherited" not in [event["reason"] for event in world.cluster.events], crashes
            assert len(world.aws.everything()) == len(undisturbed.aws.everything()), crashes


def crash_after(world, writes):
    """Kills the controller once it has made so many writes. The list then has the last of them."""
    crashes = []

    def crash(call):
        if call.is_write and not crashes and len(world.writes()) >= writes:
            crashes.append(call)
            raise Crash

    world.sandbox.after_call.append(crash)
    return crashes


def _world():
    world = Simulation(default_target_type="ip")
    for name in ("red", "green"):
        world.add_backend(name)
    return world


def _drift(world, kind, pick):
    aws = world.aws
    listener = next(iter(aws.listeners().values()), None)
    rules = aws.rules(listener)[:-1] if listener else []
    arn = rules[pick % len(rules)]["RuleArn"] if rules else None
    teapot = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "418"}}]
    path = [{"Field": "path-pattern", "Values": ["/x*"]}]
    if kind == "action" and arn:
        aws.elb("ModifyRule", RuleArn=arn, Actions=teapot)
    elif kind == "condition" and arn:
        aws.elb("ModifyRule", RuleArn=arn, Conditions=path)
    elif kind == "order" and arn:
        aws.elb(
            "SetRulePriorities",
            RulePriorities=[{"RuleArn": arn, "Priority": 2000 + len(world.aws.rules(listener)) * 10 + pick}],
        )
    elif kind == "deletion" and arn:
        aws.elb("DeleteRule", RuleArn=arn)
    elif kind == "rule":
        aws.elb("CreateRule", ListenerArn=listener["ListenerArn"], Priority=100 + pick, Conditions=path, Actions=teapot)
    elif kind == "default":
        aws.elb("ModifyListener", ListenerArn=listener["ListenerArn"], DefaultActions=teapot)
    elif kind == "listener":
        balancer = aws.balancer()["LoadBalancerArn"]
        aws.elb("CreateListener", LoadBalancerArn=balancer, Protocol="HTTP", Port=81 + pick, DefaultActions=teapot)
    elif kind == "source":
        (group,) = (group for group in aws.security_groups() if "Managed" in group["Description"])
        rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": f"10.{pick}.0.0/16"}]}
        world.sandbox.call("ec2", "AuthorizeSecurityGroupIngress", GroupId=group["GroupId"], IpPermissions=[rule])


DRIFTS = st.sampled_from(["action", "condition", "order", "deletion", "rule", "default", "listener", "source"])


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(
    st.lists(members.EDITS, min_size=1, max_size=2),
    st.lists(st.tuples(DRIFTS, st.integers(0, 5)), max_size=3, unique_by=lambda drift: drift[1]),
    st.none() | members.EDITS,
)
def test_a_first_start_alters_no_route(edits, drifts, edit_meanwhile):
    world = Simulation()
    for name in members.SERVICES:
        world.add_backend(name)
    start = {"paths": (("", "/x", "red"),)}
    group = [
        members.edited(members.Member(name, **start), edit)
        for name, edit in zip(("lead", "second"), edits, strict=False)
    ]
    for version in group:
        world.sandbox.add_certificate(arn=members.CERTIFICATE + version.name)
    group = [dataclasses.replace(version, group="one") for version in group]
    world.deploy(*(version.manifest() for version in group))
    disown(world)
    for kind, pick in drifts:
        _drift(world, kind, pick)
    if edit_meanwhile:  # the other controller has not seen it, and we cannot tell it from a difference
        world.cluster.apply(dataclasses.replace(members.edited(group[0], edit_meanwhile), group="one").manifest())
    before = world.aws.everything()
    for _ in range(2):
        world.restart()
        world.run(25)
    assert world.writes() == []
    assert world.aws.everything() == before


def test_without_the_status_annotation_the_state_is_our_record():
    world = Simulation(status_annotation=False)
    world.add_backend("red")
    world.deploy(ingress(paths={"/": "red"}))
    assert "lbc/status" not in world.cluster.stored("Ingress", "web")["metadata"]["annotations"]
    world.aws.elb("DeleteRule", RuleArn=world.aws.rules(world.aws.listeners()[80])[0]["RuleArn"])
    world.restart()
    world.run(30)
    assert world.aws.route() == "red"
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert world.leftovers() == []
