"""The first guarantee, case by case. Each test looks at requests after every call to AWS."""

import pytest

from pkg.sandbox.faults import AwsFault
from tests.harness.manifests import backend, ingress, member
from tests.harness.simulation import Crash

DENY = {"actions.deny": {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}}
DENIED = "deny", "use-annotation"
RED = ingress(paths={"/": "red"})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (RED, ingress(paths={"/": "green"})),
        (RED, ingress(paths={"/": "red", "/a": "green"})),
        (RED, ingress(rules=[], defaultBackend=backend("green"))),
        (ingress(paths={"/a": "red"}), ingress(paths={"/": "green"})),
        (ingress(paths={"/a": "red"}), ingress(paths={"/b": "red"}, defaultBackend=backend("green"))),
        (ingress(rules=[], defaultBackend=backend("red")), ingress(paths={"/a": "green"})),
        (ingress(rules=[], defaultBackend=backend("red")), ingress(rules=[], defaultBackend=backend("green"))),
    ],
)
def test_requests_move_only_to_a_healthy_target(world, watch, before, after):
    world.deploy(before)
    answers = watch("/a")
    world.deploy(after)
    assert answers == ["red", "green"]


def test_a_new_target_port_is_healthy_before_the_old_one_goes(world, watch):
    world.deploy(RED)
    answers = watch()
    world.add_backend("red", target_port=9090)
    world.run(15)
    assert answers == ["red"] and world.aws.node_rules() == {(9090, 9090)}


def test_a_redirect_comes_after_its_port_serves_and_goes_before_it_closes(world, watch):
    secure = {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}], "ssl-redirect": "443"}
    secure["certificate-arn"] = world.sandbox.add_certificate("example.com")
    world.deploy(RED)
    answers = watch()
    world.deploy(ingress(paths={"/": "green"}, annotations=secure))
    world.deploy(ingress(paths={"/": "blue"}))
    assert answers == ["red", "redirect", "blue"]


def test_a_guard_outlives_the_rule_that_it_guards(world, watch):
    world.deploy(ingress(paths={"/a/secret": DENIED, "/a": "red", "/b": "red"}, annotations=DENY))
    answers = watch("/a/secret")
    world.deploy(ingress(paths={"/b": "red"}))
    assert answers == [403, 404]


def test_overlapping_rules_change_places_in_one_step(world, watch):
    world.deploy(member("a", {"/": "red"}), member("b", {"/": "green", "/b": "green"}))
    answers = watch("/b")
    world.deploy(member("a", {"/": "red"}, **{"group.order": 1}))
    assert answers == ["red", "green"]


@pytest.mark.parametrize("has_groups", [True, False], ids=["our security group", "the user's"])
def test_a_new_listener_forwards_only_once_its_guards_exist(world, has_groups):
    own = {
        "security-groups": world.sandbox.add_security_group(name="open"),
        "manage-backend-security-group-rules": "true",
    }
    own = {} if has_groups else own

    def guarded(*ports):
        annotations = DENY | own | {"listen-ports": [{"HTTP": port} for port in ports]}
        return ingress(paths={"/secret": DENIED}, defaultBackend=backend("red"), annotations=annotations)

    def note(call):
        if 81 in world.aws.listeners():
            answers.add(world.aws.route("/secret", port=81))

    answers = set()
    world.deploy(guarded(80))
    world.sandbox.after_call.append(note)
    world.deploy(guarded(80, 81))
    assert answers == {503, 403} and world.aws.route(port=81) == "red"


def test_a_client_that_is_admitted_on_one_side_only_never_meets_the_other(world, watch):
    world.deploy(ingress(paths={"/": "red", "/a": "green"}, annotations={"inbound-cidrs": "10.0.0.0/8"}))
    old_client, new_client = watch(), watch(source="172.16.0.1")
    world.deploy(ingress(paths={"/": "green", "/a": "red"}, annotations={"inbound-cidrs": "172.16.0.0/12"}))
    assert (old_client, new_client) == (["red", "refused"], ["refused", "green"])


@pytest.mark.parametrize("after", [{"/": "blue", "/b": "green"}, {"/": "red", "/a": "blue", "/b": "green"}])
def test_a_new_client_never_meets_a_backend_that_stays_only_for_other_paths(world, watch, after):
    before = {"/": "red", "/a": "green", "/b": "green"}
    world.deploy(ingress(paths=before, annotations={"inbound-cidrs": "10.0.0.0/8"}))
    new_client = watch("/a", source="172.16.0.1")
    world.deploy(ingress(paths=after, annotations={"inbound-cidrs": "172.16.0.0/12"}))
    assert new_client == ["refused", "blue"]


OFFICE_ONLY = {"security-groups": "office"}
MANAGED = {"manage-backend-security-group-rules": "true"}


@pytest.mark.parametrize(
    ("before", "after", "paths", "answer"),
    [
        ({"inbound-cidrs": "10.0.0.0/8"}, {"backend-protocol": "HTTPS"}, {"/a": "red"}, "red"),
        (OFFICE_ONLY, {}, {"/a": "green"}, "green"),
        (OFFICE_ONLY, {"security-groups": "office,open"}, {"/a": "green"}, "green"),
        (OFFICE_ONLY | MANAGED, {"security-groups": "open"} | MANAGED, {"/a": "green"}, "green"),
        (OFFICE_ONLY, {"security-groups": "open"}, {"/b": "red"}, 404),
    ],
)
def test_a_new_client_is_admitted_only_once_the_old_targets_are_out_of_its_reach(
    world, watch, before, after, paths, answer
):
    for name, source in ("office", "10.0.0.0/8"), ("open", "0.0.0.0/0"):
        group = world.sandbox.add_security_group(name=name)
        world.aws.admit(group, source, 80)
        world.aws.admit(world.sandbox.node_security_group, group, 8080)
    world.deploy(ingress(paths={"/a": "red"}, annotations=before))
    old_client, new_client = watch("/a", source="10.0.0.1"), watch("/a", source="172.16.0.1")
    mend = world.aws.fail("DeleteRule" if answer == 404 else "ModifyRule")
    world.deploy(ingress(paths=paths, annotations=after))
    assert (old_client, new_client) == (["red"], ["refused"])
    mend()
    world.run(70)
    assert new_client == ["refused", answer] and world.cluster.status("web")["applied"]


def test_a_narrower_range_is_there_before_the_wider_one_goes(world, watch):
    world.deploy(RED)
    inside, outside = watch(), watch(source="192.0.2.1")
    world.deploy(ingress(paths={"/": "red"}, annotations={"inbound-cidrs": "10.0.0.0/8"}))
    assert (inside, outside) == (["red"], ["red", "refused"])


def test_two_backends_that_change_places_stay_attached(world, watch):
    world.deploy(ingress(paths={"/a": "red", "/b": "green"}))
    first, second = watch("/a"), watch("/b")
    world.deploy(ingress(paths={"/a": "green", "/b": "red"}))
    assert (first, second) == (["red", "green"], ["green", "red"])


def test_a_wait_is_timed_from_when_its_group_exists(world, watch):
    world.deploy(RED)
    answers, mend = watch(), world.aws.fail("CreateTargetGroup", "AccessDenied")
    world.deploy(ingress(paths={"/": "green"}), seconds=400)
    mend()
    world.run(60)
    assert answers == ["red", "green"]


def test_a_draining_group_is_not_deleted(world):
    world.sandbox.drain_seconds = 100
    world.deploy(RED)
    world.deploy(ingress(paths={"/": "green"}), seconds=90)
    assert len(world.aws.groups()) == 2
    world.run(40)
    assert len(world.aws.groups()) == 1


def test_nothing_is_deleted_on_an_old_view(world):
    world.deploy(ingress(paths={"/": "red", "/a": "green"}))
    (given_away,) = (group["TargetGroupArn"] for group in world.aws.groups() if "green" in group["TargetGroupName"])
    world.aws.elb("AddTags", ResourceArns=[given_away], Tags=[{"Key": "elbv2.k8s.aws/cluster", "Value": "another"}])
    world.deploy(RED)
    assert given_away in str(world.aws.groups())


@pytest.mark.parametrize("lag", [0, 8])
@pytest.mark.parametrize("writes", range(1, 8))
def test_a_kill_in_the_middle_of_a_switch_loses_no_request_and_leaks_nothing(world, watch, writes, lag):
    def kill(call):
        if call.is_write and len(world.writes()) == last:
            raise Crash

    world.deploy(RED)
    answers, last, world.lag = watch(), len(world.writes()) + writes, lag
    world.sandbox.after_call.append(kill)
    world.deploy(ingress(paths={"/": "green"}), seconds=60)
    assert answers == ["red", "green"] and len(world.aws.groups()) == 1 and len(world.writes()) >= last


def test_a_revert_is_not_lost_to_a_read_that_lags(world):
    world.deploy(ingress(paths={"/": "red", "/a": "red"}))
    world.lag = 8
    world.deploy(RED, seconds=1)
    world.deploy(ingress(paths={"/a": "red"}), seconds=1)
    assert (world.aws.route("/a"), world.aws.route("/")) == ("red", 404)


def test_a_new_resource_whose_tags_lag_is_asked_for_once_a_second_and_not_leaked(world):
    world.deploy(RED)
    world.lag, written = 8, len(world.writes())
    world.deploy(ingress(paths={"/": "red", "/a": "green"}), seconds=3)
    assert len(world.writes()) - written <= 4
    world.cluster.remove("Ingress", "web")
    world.run(60)
    assert not world.aws.groups() and not world.cluster.stored("Ingress", "web")


def test_a_creation_whose_answer_is_lost_is_found_again(world):
    def lose(call):
        if call.operation == "CreateSecurityGroup" and "k8s-shop" in call.params["GroupName"]:
            raise AwsFault("InternalFailure")

    world.lag = 8
    world.sandbox.after_call.append(lose)
    world.deploy(RED, seconds=60)
    assert world.aws.route() == "red"


def test_drift_that_a_read_of_health_reveals_is_repaired_at_once(world):
    world.deploy(RED)
    (group,) = world.aws.groups()
    stray = [{"Id": "10.0.70.70", "Port": 80}]
    world.aws.elb("RegisterTargets", TargetGroupArn=group["TargetGroupArn"], Targets=stray)
    world.add_backend("green", healthy=False)
    world.deploy(ingress(paths={"/": "green"}), seconds=20)
    assert "10.0.70.70" not in world.aws.targets()


def test_a_deletion_while_nobody_leads_leaves_nothing(world):
    world.deploy(RED)
    world.pipeline.stop()
    world.cluster.remove("Ingress", "web")
    world.restart()
    world.run(30)
    assert not world.aws.balancers() and not world.aws.groups() and not world.aws.node_rules()
    assert not [group for group in world.aws.security_groups() if group["GroupName"].startswith("k8s-")]
