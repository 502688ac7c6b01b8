"""Rules on a load balancer that somebody else owns."""

import pytest

from tests.harness.cli import plan
from tests.harness.manifests import backend, deployment, ingress, outside_class, service
from tests.harness.simulation import Simulation

WEB_ACL = "arn:aws:wafv2:us-west-2:123456789012:regional/webacl/strict/499e8b99-6671-4614-a86d-adb1810b7fbe"
VERIFY = [{"port": 443, "mode": "verify", "trustStore": "clients"}]


@pytest.fixture
def theirs(world):
    arn = world.sandbox.add_load_balancer("theirs", {80: "HTTP", 443: "HTTPS"})
    world.aws.deny(world.aws.listeners()[80], 5, "/admin*")
    world.aws.deny(world.aws.listeners()[80], 101, "/inside")
    world.cluster.apply(outside_class(arn, "100-103"))
    return arn


def guest(name="web", paths=None, class_name="outside", **options):
    return ingress(name, paths or {"/a": "red"}, ingressClassName=class_name, **options)


def priorities(world):
    return {
        rule["Conditions"][-1]["Values"][0]: int(rule["Priority"])
        for rule in world.aws.rules(world.aws.listeners()[80])[:-1]
    }


def test_only_our_rules_groups_and_node_rules_are_written(world, theirs):
    world.deploy(guest(paths={"/a": "red", "/b": "green"}))
    assert priorities(world) == {"/admin*": 5, "/a": 100, "/inside": 101, "/b": 102}
    assert world.aws.route("/b") == "green" and world.aws.node_rules() == {(8080, 8080)}
    assert world.aws.balancer()["DNSName"] in str(world.cluster.stored("Ingress", "web")["status"])
    world.cluster.remove("Ingress", "web")
    world.run(15)
    assert priorities(world) == {"/admin*": 5, "/inside": 101} and world.leftovers() == []
    written = {call.operation for call in world.writes()}
    assert not [name for name in written if "Listener" in name or "LoadBalancer" in name or "Tags" in name]


def test_their_rules_stay_also_where_rules_on_our_own_load_balancers_get_no_tags():
    world = Simulation(feature_gates={"ListenerRulesTagging": False})
    world.add_backend("red")
    arn = world.sandbox.add_load_balancer("theirs", {80: "HTTP"})
    world.aws.deny(world.aws.listeners()[80], 101, "/inside")
    world.deploy(outside_class(arn), guest())
    assert priorities(world) == {"/a": 100, "/inside": 101}
    world.cluster.remove("Ingress", "web")
    world.run(15)
    assert priorities(world) == {"/inside": 101}


def test_on_our_own_load_balancer_every_rule_is_ours(world):
    world.deploy(ingress(paths={"/a": "red"}))
    world.aws.deny(world.aws.listeners()[80], 101, "/stray")
    world.sandbox.calls.clear()
    world.restart()
    world.run(15)
    assert [call.operation for call in world.writes()] == ["DeleteRule"] and priorities(world) == {"/a": 1}


@pytest.mark.parametrize("operation", ["DescribeListeners", "DescribeRules"])
def test_rules_that_cannot_be_read_are_not_taken_for_gone(world, theirs, operation):
    world.deploy(guest())
    world.sandbox.calls.clear()
    world.aws.fail(operation, "AccessDenied")
    world.cluster.remove("Ingress", "web")
    world.run(60)
    assert world.writes() == [] and world.cluster.stored("Ingress", "web")


def test_a_full_range_breaks_only_the_member_that_does_not_fit(world, theirs):
    world.deploy(guest(paths={"/a": "red", "/b": "red"}))
    world.deploy(guest("late", {"/c": "green", "/d": "green"}))
    assert "range 100-103 is full" in world.cluster.warnings("late")[0]
    assert world.cluster.status("web")["applied"] and "/c" not in priorities(world)


def test_an_edit_fits_into_a_range_with_no_priority_to_spare(world, theirs):
    world.deploy(guest(paths={"/a": "red", "/b": "red", "/c": "red"}))
    world.deploy(guest(paths={"/x": "red", "/y": "green", "/c": "red"}), seconds=30)
    assert priorities(world) == {"/admin*": 5, "/x": 100, "/inside": 101, "/y": 102, "/c": 103}


def test_rules_follow_their_range(world, theirs, watch):
    world.deploy(guest(paths={"/a": "red", "/b": "green"}))
    answers = watch("/b")
    world.deploy(outside_class(theirs, "200-201"))
    assert (priorities(world)["/a"], priorities(world)["/b"], answers) == (200, 201, ["green"])


@pytest.mark.parametrize(
    ("options", "words", "is_served"),
    [
        ({"annotations": {"listen-ports": [{"HTTP": 80}, {"HTTP": 81}]}}, "no listener HTTP 81", True),
        ({"annotations": {"listen-ports": [{"HTTPS": 80}]}}, "no listener HTTPS 80", False),
        ({"annotations": {"load-balancer-attributes": "idle_timeout.timeout_seconds=9"}}, "has no effect", True),
        ({"annotations": {"scheme": "internet-facing"}}, "has no effect", True),
        ({"annotations": {"inbound-cidrs": "10.0.0.0/8"}}, "guards the backends", False),
        ({"annotations": {"wafv2-acl-name": "strict"}}, "guards the backends", False),
        ({"annotations": {"wafv2-acl-arn": WEB_ACL}}, "guards the backends", False),
        ({"annotations": {"wafv2-acl-arn": "none"}}, "has no effect", True),
        ({"annotations": {"waf-acl-id": "499e8b99-6671-4614-a86d-adb1810b7fbe"}}, "guards the backends", False),
        ({"annotations": {"security-groups": "default"}}, "guards the backends", False),
        ({"annotations": {"security-group-prefix-lists": "pl-00000001"}}, "guards the backends", False),
        ({"annotations": {"listen-ports": [{"HTTPS": 443}], "mutual-authentication": VERIFY}}, "guards the", False),
        ({"annotations": {"create-acm-cert": "true"}}, "has no effect", True),
        ({"defaultBackend": backend("green")}, "spec.defaultBackend: it has no effect", True),
        ({"paths": {"/a": "red", "/admin/users": "red"}}, "has the priority 5", True),
    ],
)
def test_what_cannot_apply_draws_a_warning(world, theirs, options, words, is_served):
    world.deploy(guest(**options))
    assert words in " ".join(world.cluster.warnings("web"))
    assert ("/a" in priorities(world)) == is_served


@pytest.mark.parametrize(
    ("theirs_is", "ours_is", "is_served"),
    [
        ("internet-facing", "internal", False),
        ("internet-facing", "internet-facing", True),
        ("internal", "internal", True),
    ],
)
def test_an_internal_ingress_is_never_put_on_a_public_load_balancer(world, theirs, theirs_is, ours_is, is_served):
    with world.sandbox.locked() as account:
        account.load_balancers[theirs].description["Scheme"] = theirs_is
    world.deploy(guest(annotations={"scheme": ours_is}))
    assert world.aws.route("/a") == ("red" if is_served else 404)
    assert ["guards the backends" in warning for warning in world.cluster.warnings("web")] == (
        [] if is_served else [True]
    )


def test_ssl_redirect_becomes_rules(world, theirs):
    world.deploy(guest(annotations={"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}], "ssl-redirect": "443"}))
    assert [world.aws.route("/a"), world.aws.route("/a", port=443), world.aws.route("/b")] == [301, "red", 404]


def test_only_a_class_can_name_the_load_balancer(world, theirs):
    world.deploy(ingress(paths={"/a": "red"}, annotations={"lbc/load-balancer": theirs, "lbc/rule-priorities": "1-4"}))
    assert len(world.aws.balancers()) == 2
    assert "only on the kind IngressClass" in world.cluster.warnings("web")[0]


@pytest.mark.parametrize("span", ["199-100", "0-5", "100", "1-50001", ""])
def test_a_bad_range_changes_nothing(world, theirs, span):
    world.deploy(guest())
    world.sandbox.calls.clear()
    world.deploy(outside_class(theirs, span))
    assert world.writes() == [] and "lbc/rule-priorities" in world.cluster.warnings("web")[0]


def test_rules_go_with_their_ingress_when_the_class_has_gone_first(world, theirs):
    world.deploy(guest())
    world.cluster.remove("IngressClass", "outside")
    world.restart()
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert world.leftovers() == []


@pytest.mark.parametrize("delay", ["0", "5m"])
def test_an_ingress_moves_between_two_classes_of_one_load_balancer(world, theirs, watch, delay):
    world.deploy(guest(), outside_class(theirs, "50-59", "earlier"))
    answers = watch("/a")
    moved = guest(class_name="earlier")
    moved["metadata"]["annotations"]["lbc/keep-old-rules-for"] = delay  # no DNS has to follow
    world.deploy(moved, seconds=30)
    assert (priorities(world)["/a"], answers, len(world.aws.groups())) == (50, ["red"], 1)
    assert world.cluster.status("web")["applied"]


def test_a_site_moves_to_another_cluster_with_no_request_lost(world, theirs, watch):
    world.deploy(guest())
    answers = watch("/a")
    second = Simulation(beside=world, cluster_name="second")
    second.add_backend("green")
    second.deploy(outside_class(theirs, "50-59"), guest(paths={"/a": "green"}))
    assert answers == ["red"]
    trusting = outside_class(theirs, "50-59")
    trusting["metadata"]["annotations"]["lbc/trust"] = "shop"
    second.deploy(trusting)
    assert answers == ["red", "green"]
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert answers == ["red", "green"] and priorities(world) == {"/admin*": 5, "/a": 50, "/inside": 101}


def test_a_plan_shows_it_offline():
    arn = "arn:aws:elasticloadbalancing:eu-west-1:111111111111:loadbalancer/app/theirs/0123456789abcdef"
    document = plan(outside_class(arn), guest(paths={"/a": "web"}), service(), deployment())
    assert document["problems"] == []
    assert {change["resource"] for change in document["changes"]} == {"rule", "target group", "binding"}
