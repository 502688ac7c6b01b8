"""The second guarantee: an end that fits AWS's quotas is reached, with the least harm, and the plan says what harm."""

import pytest

from pkg.sandbox.faults import AwsFault
from tests.harness import manifests as m
from tests.harness.cli import as_yaml, plan
from tests.harness.manifests import ingress, service


def fill(world, code, count):
    world.sandbox.quota_values[code] = count


def is_applied(world):
    return world.cluster.status("web")["applied"]


def test_at_the_quota_of_rules_a_path_is_renamed_and_the_others_serve_on(world, watch):
    fill(world, "TooManyRules", 2)
    world.deploy(ingress(paths={"/a": "red", "/b": "green"}))
    untouched, new = watch("/a"), watch("/c")
    world.deploy(ingress(paths={"/a": "red", "/c": "green"}))
    assert (untouched, new) == (["red"], [404, "green"]) and is_applied(world)


def test_at_the_quota_of_rules_a_backend_still_waits_for_health(world, watch):
    fill(world, "TooManyRules", 1)
    world.deploy(ingress(paths={"/": "red"}))
    answers = watch()
    world.deploy(ingress(paths={"/": "green"}))
    assert answers == ["red", "green"] and is_applied(world)


@pytest.mark.parametrize("code", ["TooManyUniqueTargetGroupsPerLoadBalancer", "TooManyTargetGroups"])
def test_at_a_quota_of_target_groups_only_the_changed_path_is_at_risk(world, watch, code):
    fill(world, code, 2)
    world.deploy(ingress(paths={"/a": "red", "/b": "green"}))
    untouched = watch("/a")
    world.deploy(ingress(paths={"/a": "red", "/b": "blue"}), seconds=30)
    assert untouched == ["red"] and world.aws.route("/b") == "blue" and is_applied(world)
    assert [record for record in world.records if "risk" in record]


def test_at_the_quota_of_listeners_a_port_moves(world):
    fill(world, "TooManyListeners", 1)
    world.deploy(ingress(paths={"/": "red"}))
    world.deploy(ingress(paths={"/": "red"}, annotations={"listen-ports": [{"HTTP": 81}]}))
    assert world.aws.route(port=81) == "red" and is_applied(world)


def test_at_the_quota_of_certificates_one_is_exchanged(world):
    first, second, third = (world.sandbox.add_certificate(f"{name}.example.com") for name in "abc")
    fill(world, "TooManyCertificates", 1)
    for extra in (second, third):
        world.deploy(ingress(paths={"/": "red"}, annotations={"certificate-arn": f"{first},{extra}"}))
    listed = world.aws.elb("DescribeListenerCertificates", ListenerArn=world.aws.listeners()[443]["ListenerArn"])
    assert {certificate["CertificateArn"] for certificate in listed["Certificates"]} == {first, third}
    assert is_applied(world)


def test_a_full_security_group_is_never_opened_wider(world, watch):
    fill(world, "RulesPerSecurityGroupLimitExceeded", 2)
    world.deploy(ingress(paths={"/": "red"}, annotations={"inbound-cidrs": "10.0.0.0/16,10.1.0.0/16"}))
    kept, stranger, new = watch(), watch(source="10.3.0.1"), watch(source="10.2.0.1")
    world.deploy(ingress(paths={"/": "red"}, annotations={"inbound-cidrs": "10.0.0.0/16,10.2.0.0/16"}))
    assert (kept, stranger, new) == (["red"], ["refused"], ["refused", "red"]) and is_applied(world)


def test_an_end_that_does_not_fit_gives_nothing_up(world, watch):
    fill(world, "TooManyRules", 2)
    world.deploy(ingress(paths={"/a": "red", "/b": "green"}))
    answers = watch("/b")
    world.deploy(ingress(paths={"/a": "red", "/c": "green", "/d": "green"}), seconds=100)
    assert answers == ["green"] and "TooManyRules" in str(world.cluster.warnings("web"))


def test_a_rule_at_the_last_priority_blocks_no_new_one(world):
    world.deploy(ingress(paths={"/a": "red"}))
    rule = world.aws.rules(world.aws.listeners()[80])[0]
    world.aws.elb("SetRulePriorities", RulePriorities=[{"RuleArn": rule["RuleArn"], "Priority": 50000}])
    world.restart()
    world.deploy(ingress(paths={"/a": "red", "/b": "red"}))
    assert [rule["Priority"] for rule in world.aws.rules(world.aws.listeners()[80])] == ["1", "2", "default"]


def test_refused_capacity_comes_last_and_blocks_nothing(world):
    world.aws.fail("ModifyCapacityReservation", "CapacityUnitsLimitExceeded")
    world.deploy(ingress(paths={"/": "red"}, annotations={"minimum-load-balancer-capacity": "CapacityUnits=200"}))
    assert world.aws.route() == "red" and world.cluster.stored("Ingress", "web")["status"]
    assert not is_applied(world) and "CapacityUnitsLimitExceeded" in str(world.cluster.warnings("web"))


def test_a_refused_registration_does_not_stop_a_deregistration(world):
    world.deploy(ingress(paths={"/": "red"}))
    world.aws.fail("RegisterTargets", "AccessDenied")
    endpoints = world.cluster.stored("EndpointSlice", "red")
    world.cluster.remove("Pod", "red")
    world.deploy(endpoints | {"endpoints": world.cluster.stored("EndpointSlice", "green")["endpoints"]})
    assert not world.aws.targets()


def test_a_plan_says_beforehand_what_a_full_load_balancer_risks(tmp_path):
    def risks(count):
        paths = {f"/{number}": "web" for number in range(count - 2)}
        (tmp_path / "old.yaml").write_text(as_yaml(service(), ingress(paths=paths | {"/a": "web", "/a/b": "web"})))
        new = ingress(paths=paths | {"/a/c": "web", "/": "web"})
        return str([change["risk"] for change in plan(service(), new, flags=["--from", tmp_path])["changes"]])

    assert "no room" in risks(100) and "no room" not in risks(10)


@pytest.mark.parametrize("operation", ["CreateSecurityGroup", "CreateLoadBalancer", "CreateTargetGroup"])
def test_what_was_made_without_an_answer_goes_with_its_object_though_reads_lag(world, operation):
    def lose_the_answer(call):
        if call.operation == operation:
            world.sandbox.after_call.remove(lose_the_answer)
            world.cluster.remove("Ingress", "web")
            raise AwsFault("InternalFailure")

    before = world.aws.everything()
    world.lag = 8
    world.sandbox.after_call.append(lose_the_answer)
    world.deploy(m.ingress(paths={"/": "red"}), seconds=60)
    assert not world.cluster.stored("Ingress", "web")
    assert world.aws.everything() == before


def test_at_the_quota_of_targets_a_backend_takes_the_old_ones_place(world, watch):
    world.deploy(ingress(paths={"/a": "red", "/b": "green"}))
    world.sandbox.quota_values["TooManyTargets"] = 2
    untouched = watch("/a")
    world.deploy(ingress(paths={"/a": "red", "/b": "blue"}), seconds=40)
    assert untouched == ["red"] and world.aws.route("/b") == "blue" and is_applied(world)
    assert [record for record in world.records if "risk" in record]


def test_at_the_quota_of_targets_an_nlb_gets_its_new_target_type(world):
    world.add_backend("web", service=m.nlb())
    world.run(15)
    world.sandbox.quota_values["TooManyTargets"] = 1
    ports = [{"name": "http", "port": 80, "nodePort": 30080}]
    world.add_backend("web", service=m.nlb(annotations={"nlb-target-type": "instance"}, ports=ports))
    world.run(60)
    assert [group["TargetType"] for group in world.aws.groups()] == ["instance"] and world.aws.targets()
    assert world.cluster.status("web", "Service")["applied"]
    assert "ModifyListener" in [call.operation for call in world.sandbox.calls if call.error == "TooManyTargets"]


def test_a_backend_for_which_no_trade_makes_room_leaves_the_old_one_serving(world, watch):
    world.deploy(ingress(paths={"/": "red"}))
    world.sandbox.quota_values["TooManyTargets"] = 1
    answers = watch("/b")
    world.deploy(ingress(paths={"/": "red", "/b": "blue"}), seconds=60)
    assert answers == ["red"] and "TooManyTargets" in str(world.cluster.warnings("web"))
