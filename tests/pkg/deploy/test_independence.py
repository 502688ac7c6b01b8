"""The third guarantee: a failure stops only what depends on it, and only its owner is told."""

import dataclasses

import pytest

from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import CONFIG_MAP
from pkg.k8s.ingress import INGRESS
from pkg.k8s.names import ObjectName
from tests.harness import manifests as m
from tests.harness.manifests import ingress, member
from tests.harness.simulation import Simulation


def only_a_is_told(world, *words):
    told = str(world.cluster.warnings("a"))
    assert all(word in told for word in words), told
    assert not world.cluster.status("a")["applied"]
    assert world.cluster.status("b")["applied"] and not world.cluster.warnings("b")
    assert world.aws.route("/b/new") == "blue"


@pytest.mark.parametrize("code", ["ValidationError", "AccessDenied", "NeverHeardOf", "InternalFailure"])
@pytest.mark.parametrize(
    ("operation", "mark", "paths", "annotations"),
    [
        ("CreateRule", "/a/new", {"/a/new": "red"}, {}),
        ("CreateTargetGroup", "green", {"/a": "green"}, {}),
        ("ModifyTargetGroup", "/up", {"/a": "red"}, {"healthcheck_path": "/up"}),
        ("CreateListener", "81", {"/a": "red"}, {"listen_ports": [{"HTTP": 80}, {"HTTP": 81}]}),
        ("AuthorizeSecurityGroupIngress", "'FromPort': 81", {"/a": "red"}, {"listen_ports": [{"HTTP": 81}]}),
        ("ModifyLoadBalancerAttributes", "idle", {"/a": "red"}, {"load_balancer_attributes": "idle=1"}),
    ],
)
def test_any_refusal_costs_only_the_member_that_asked(world, code, operation, mark, paths, annotations):
    world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "red"}))
    world.aws.fail(operation, code, lambda call: mark in str(call.params))
    world.deploy(member("a", paths, **annotations), member("b", {"/b": "red", "/b/new": "blue"}), seconds=40)
    only_a_is_told(world, code, "refused by the test")


def test_a_policy_engine_that_refuses_a_binding_costs_only_its_member(world, monkeypatch):
    def create(kind, body, create=world.cluster.create):
        if kind is BINDING and body["spec"]["serviceRef"]["name"] == "green":
            raise ApiError(403, "denied by policy")
        return create(kind, body)

    monkeypatch.setattr(world.cluster, "create", create)
    world.deploy(member("a", {"/a": "green"}), member("b", {"/b/new": "blue"}))
    only_a_is_told(world, "denied by policy")


def test_a_state_that_cannot_be_stored_stops_nobody(world, monkeypatch):
    def create(kind, body, create=world.cluster.create):
        if kind is CONFIG_MAP:
            raise ApiError(403, "exceeded quota")
        return create(kind, body)

    monkeypatch.setattr(world.cluster, "create", create)
    world.deploy(member("a", {"/a": "green"}))
    assert world.aws.route("/a") == "green"


def test_the_member_that_grows_past_a_quota_gives_its_room_back(world):
    world.sandbox.quota_values["TooManyRules"] = 4
    world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "red"}))
    world.deploy(member("a", {f"/a{number}": "red" for number in range(5)} | {"/a": "red"}))
    world.deploy(member("b", {"/b": "red", "/b/new": "blue"}))
    only_a_is_told(world, "TooManyRules")
    assert world.aws.route("/a") == "red"


def test_a_member_at_a_quota_does_not_take_an_equal_rule_of_another_with_it(world):
    world.sandbox.quota_values["TooManyRules"] = 2
    world.deploy(member("b", {"/b": "red", "/b/new": "blue"}))
    world.deploy(member("a", {"/b/new": "green", "/x": "green"}), seconds=100)
    only_a_is_told(world, "TooManyRules")


def test_a_neighbours_edit_does_not_retry_what_was_refused(world):
    world.aws.fail("CreateRule", "ValidationError", lambda call: "/a" in str(call.params["Conditions"]))
    world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "red"}), seconds=1)
    for number in range(5):
        world.deploy(member("b", {f"/b{number}": "red"}), seconds=1)
    assert len([call for call in world.writes() if call.error]) <= 2


def test_one_members_wait_holds_up_neither_an_edit_nor_a_deletion(world):
    world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "red"}), member("c", {"/c": "red"}))
    world.add_backend("green", healthy=False)
    world.cluster.remove("Ingress", "c")
    world.deploy(member("a", {"/a": "green"}), member("b", {"/b": "blue"}))
    assert [world.aws.route(path) for path in ("/a", "/b", "/c")] == ["red", "blue", 404]
    assert world.cluster.status("a")["reason"] == "Switching" and world.cluster.status("b")["applied"]
    assert not world.cluster.stored("Ingress", "c")


def test_the_route_of_a_broken_gateway_gets_a_status(world):
    missing = {"parametersRef": {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "none"}}
    world.deploy(m.gateway_class(), m.gateway(infrastructure=missing), m.route("a", {"/": "red"}))
    (parent,) = world.cluster.stored("HTTPRoute", "a")["status"]["parents"]
    assert "Gateway shop/gw" in parent["conditions"][0]["message"]


def test_a_class_can_lift_its_protection_after_the_deletion_has_begun(world):
    def protection(value):
        return m.class_params(loadBalancerAttributes=[{"key": "deletion_protection.enabled", "value": value}])

    world.deploy(protection("true"), m.ingress_class(params="alb"), m.ingress(paths={"/": "red"}))
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert world.aws.route() == "red"
    world.deploy(protection("false"))
    assert not world.aws.balancers()


def test_another_clusters_stack_of_the_same_name_is_left_alone(world):
    world.deploy(m.ingress(paths={"/": "red"}))
    theirs = world.aws.everything()
    with world.sandbox.locked() as account:
        for arn in (*account.load_balancers, *account.target_groups, *account.security_groups):
            if "elbv2.k8s.aws/cluster" in account.tags.of(arn):
                account.tags.update(arn, {"elbv2.k8s.aws/cluster": "another"})
    world.restart()
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert len(world.aws.everything()) == len(theirs) and world.aws.balancers()


def test_tags_that_others_manage_stay_and_stray_ones_go():
    world = Simulation(audit_period=60, external_managed_tags=("theirs",))
    world.add_backend("web")
    world.deploy(m.ingress())
    arn = world.aws.balancer()["LoadBalancerArn"]
    world.aws.elb("AddTags", ResourceArns=[arn], Tags=[{"Key": key, "Value": "1"} for key in ("theirs", "stray")])
    world.run(70)
    assert {"theirs", "stray"} & world.aws.tags(arn).keys() == {"theirs"}


def test_of_two_bindings_for_one_group_only_the_older_fills_it(world):
    arn = world.sandbox.add_target_group(name="shared")
    world.deploy(m.binding(arn, "first", service="red"))
    before = world.aws.targets()
    world.deploy(m.binding(arn, "second", service="green"))
    assert world.aws.targets() == before and "already fills" in str(world.cluster.warnings("second"))


@pytest.mark.parametrize("order", [-1, 0])
def test_equal_rules_keep_their_owners_when_a_change_is_cut_short(world, watch, order):
    world.deploy(member("a", {"/x": "red"}), member("b", {"/x": "green"}), member("c", {"/x": "blue"}))
    world.deploy(member("b", {"/x": "green"}, healthcheck_interval_seconds="soon"))
    answers = watch("/x")
    allow = world.aws.fail("DeleteRule", "NeverHeardOf")
    world.deploy(member("a", {"/other": "red"}, group_order=order))
    assert "NeverHeardOf" in str(world.cluster.warnings("a"))
    assert "NeverHeardOf" not in str([world.cluster.warnings(name) for name in "bc"])
    allow()
    world.run(60)
    assert answers == ["red", "green"]


def test_a_read_that_fails_before_the_first_plan_shows_in_the_status(world):
    world.aws.fail("DescribeSecurityGroups", "UnauthorizedOperation", lambda call: "backend-sg" in str(call.params))
    world.deploy(ingress(paths={"/": "red"}))
    assert world.cluster.status("web")["reason"] == "Failed"


BROKEN = {"healthcheck-interval-seconds": "soon"}


def strip_finalizers(world, name):
    world.cluster.patch(INGRESS, ObjectName("shop", name), {"metadata": {"finalizers": None}})


class TestFrozenMembers:
    def test_one_that_was_deleted_by_force_is_not_frozen(self, world):
        world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "green"}))
        strip_finalizers(world, "a")
        world.cluster.remove("Ingress", "a")
        world.run(30)
        assert world.aws.route("/a") == 404

    def test_a_paused_one_keeps_its_rules_without_its_finalizer(self, world):
        world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "green"}))
        world.cluster.apply(member("a", {"/a": "blue"}, **{"lbc/paused": "true"}))
        strip_finalizers(world, "a")
        world.run(30)
        assert world.aws.route("/a") == "red"

    @pytest.mark.parametrize("state_is_lost", [False, True])
    def test_another_member_can_open_a_port(self, world, state_is_lost):
        world.deploy(member("a", {"/a": "red"}), member("b", {"/b": "green"}))
        world.deploy(member("a", {"/a": "red"}, **BROKEN))
        if state_is_lost:
            world.lose_state()
        secure = {"listen-ports": [{"HTTPS": 443}], "certificate-arn": world.sandbox.add_certificate("example.com")}
        world.deploy(member("b", {"/b": "green"}, **secure), seconds=30)
        assert (world.aws.route("/a"), world.aws.route("/b", port=443)) == ("red", "green")

    def test_a_default_backend_that_its_owner_drops_goes_whatever_else_is_in_doubt(self, world):
        with_default = m.ingress(
            "b", {"/b": "green"}, annotations={"group.name": "g"}, defaultBackend=m.backend("blue")
        )
        world.deploy(member("a", {"/a": "red"}), with_default)
        world.aws.deny(world.aws.listeners()[80], 99, "/unrecorded")
        world.restart()
        world.deploy(member("a", {"/a": "red"}, **BROKEN), member("b", {"/b": "green"}), seconds=30)
        assert [world.aws.route(path) for path in ("/a", "/unrecorded", "/other")] == ["red", 403, 404]

    def test_with_none_frozen_a_default_action_that_nobody_asks_for_goes(self, world):
        world.deploy(member("a", {"/a": "red"}))
        listener = world.aws.listeners()[80]["ListenerArn"]
        world.aws.elb("ModifyListener", ListenerArn=listener, DefaultActions=[world.aws.action("/a")])
        world.restart()
        world.run(15)
        assert world.aws.route("/other") == 404

    def test_a_certificate_of_its_unfinished_change_stays(self, world):
        old, new = (world.sandbox.add_certificate(name) for name in ("old.example.com", "new.example.com"))
        world.deploy(member("a", {"/a": "red"}, certificate_arn=old), member("b", {"/b": "red"}, certificate_arn=old))
        world.add_backend("green", healthy=False)
        world.deploy(member("a", {"/a": "green"}, certificate_arn=f"{old},{new}"), seconds=5)
        assert world.cluster.status("a")["reason"] == "Switching"
        world.deploy(member("a", {"/a": "green"}, certificate_arn=f"{old},{new}", **BROKEN))
        listener = world.aws.listeners()[443]["ListenerArn"]
        assert new in str(world.aws.elb("DescribeListenerCertificates", ListenerArn=listener))

    def test_the_others_get_back_a_listener_whose_default_backend_was_its_own(self, world):
        def with_default(annotations):
            return m.ingress("a", {"/a": "red"}, annotations=annotations, defaultBackend=m.backend("blue"))

        world.deploy(with_default({"group.name": "g"}), member("b", {"/b": "green"}))
        world.deploy(with_default({"group.name": "g"} | BROKEN))
        world.aws.elb("DeleteListener", ListenerArn=world.aws.listeners()[80]["ListenerArn"])
        world.restart()
        world.run(30)
        assert world.aws.route("/b") == "green"

    def deploy_routes(self, world, *, is_paused):
        world.settings = dataclasses.replace(world.settings, default_target_type="ip")
        world.restart()
        route = m.route("a", {"/a": "red"})
        world.deploy(m.gateway_class(), m.gateway(), route, m.route("b", {"/b": "green"}))
        route["metadata"]["annotations"] = {"lbc/paused": str(is_paused).lower()}
        world.deploy(route)

    @pytest.mark.parametrize("is_paused", [False, True])
    def test_a_rule_that_no_record_names_stays_only_beside_a_frozen_route(self, world, is_paused):
        self.deploy_routes(world, is_paused=is_paused)
        world.aws.deny(world.aws.listeners()[80], 99, "/unrecorded")
        world.restart()
        world.run(15)
        assert world.aws.route("/unrecorded") == (403 if is_paused else 404)

    @pytest.mark.parametrize("state_is_lost", [False, True])
    def test_a_paused_route_keeps_its_rules(self, world, state_is_lost):
        self.deploy_routes(world, is_paused=True)
        if state_is_lost:
            world.lose_state()
            world.run(5)  # an edit before the first pass would look like another controller's difference
        world.deploy(m.route("b", {"/c": "green"}), seconds=30)
        assert [world.aws.route(path) for path in ("/a", "/b", "/c")] == ["red", 404, "green"]
