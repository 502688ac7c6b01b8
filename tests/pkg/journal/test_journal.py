"""What the journal says of each change, and of its cause."""

import base64
import json

import pytest

from pkg.k8s.api import ApiError
from pkg.k8s.core import EVENT
from pkg.k8s.meta import timestamp
from tests.controller.safe.sites import OFFICE, OIDC, WWW, https, login
from tests.harness.manifests import (
    binding,
    class_params,
    gateway,
    gateway_class,
    ingress,
    ingress_class,
    ip_targets,
    member,
    nlb,
    route,
    service,
)
from tests.harness.two_clusters import TwoClusters, site, visitor


def records(world):
    annotated = (event["metadata"].get("annotations", {}) for event in world.cluster.events)
    return [json.loads(annotations["lbc/history"]) for annotations in annotated if annotations]


def causes(world):
    """Returns each change since the last call, with its cause."""
    told = {
        entry["change"]: f"{record['cause']['why']} {record['cause']['object']}"
        for record in records(world)
        for entry in record["entries"]
    }
    world.cluster.events.clear()
    return told


def deployed(world, *objects):
    world.deploy(*objects, seconds=30)
    world.cluster.events.clear()


def rule_for(world, path):
    return next(rule for rule in world.aws.rules(world.aws.listeners()[80]) if path in str(rule["Conditions"]))


def test_a_replaced_load_balancer_leaves_both_addresses_and_the_edit(world):
    deployed(world, ingress(paths={"/": "red"}))
    old = world.aws.balancer()["DNSName"].lower()
    public = {"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"}
    world.deploy(ingress(paths={"/": "red"}, annotations=public), seconds=90)
    fields = [field for record in records(world) for entry in record["entries"] for field in entry.get("fields", ())]
    assert {"name": "address", "old": old, "new": None} in fields
    assert {"name": "address", "old": None, "new": world.aws.balancer()["DNSName"].lower()} in fields
    assert set(causes(world).values()) == {"edit Ingress shop/web"}


def test_the_same_change_is_recorded_each_time_and_the_log_has_its_fields(world):
    deployed(world, ingress(paths={"/": "red"}))
    for path in ("/a", "/b") * 2:
        world.deploy(ingress(paths={"/": "red"}, annotations={"healthcheck-path": path}))
    stored = [entry["fields"] for record in records(world) for entry in record["entries"]]
    assert [fields[0]["new"] for fields in stored] == ["/a", "/b"] * 2
    logged = [line for line in world.records if line.get("cause") == "edit"]
    assert [list(line["fields"]) for line in logged] == stored and logged[0]["object"] == "Ingress shop/web"


DRIFTS = {
    "a rule is deleted": lambda world: world.aws.elb("DeleteRule", RuleArn=rule_for(world, "/a")["RuleArn"]),
    "a rule is added": lambda world: world.aws.deny(world.aws.listeners()[80], 99, "/console"),
    "a rule is changed": lambda world: world.aws.elb(
        "ModifyRule",
        RuleArn=rule_for(world, "/a")["RuleArn"],
        Actions=[{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "403"}}],
    ),
}


@pytest.mark.parametrize("drift", DRIFTS.values(), ids=DRIFTS)
def test_drift_that_a_neighbours_edit_reveals_is_not_that_neighbours_doing(world, drift):
    deployed(world, member("a", {"/a": "red"}), member("b", {"/b": "blue"}))
    drift(world)
    world.deploy(member("b", {"/b": "blue"}, healthcheck_path="/up"), seconds=30)
    for change, cause in causes(world).items():
        assert cause.startswith("edit Ingress shop/b" if "group k8s-shop-blue" in change else "drift"), change


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda world: world.cluster.apply(member("b", {"/b": "blue"})), "edit Ingress shop/b"),
        (lambda world: world.cluster.remove("Ingress", "b"), "deletion Ingress shop/b"),
        (lambda world: world.add_backend("red", target_port=9090), "edit Service shop/red"),
        (lambda world: world.cluster.apply(member("c", {"/c": "green"})), "creation Ingress shop/c"),
    ],
)
def test_every_later_step_of_a_change_has_the_same_cause(world, edit, cause):
    deployed(world, member("a", {"/a": "red"}), member("b", {"/b": "blue"}, inbound_cidrs=OFFICE))
    edit(world)
    world.run(1)
    world.cluster.apply(member("a", {"/a": "red"}, **{"example.com/note": "of no effect"}))
    world.run(60)
    assert set(causes(world).values()) == {cause}


def test_a_deleted_route_and_an_edited_configuration_are_named(world):
    deployed(
        world,
        gateway_class(),
        gateway(),
        route("a", {"/a": "red"}),
        route("b", {"/b": "blue"}),
        *map(ip_targets, ("red", "blue")),
    )
    world.cluster.remove("HTTPRoute", "b")
    world.run(30)
    assert set(causes(world).values()) == {"deletion HTTPRoute shop/b"}
    world.deploy(ip_targets("red", tags={"team": "a"}))
    assert set(causes(world).values()) == {"edit TargetGroupConfiguration shop/red"}


def applied_by(world, manager, obj):
    fields = {
        "manager": manager,
        "operation": "Apply",
        "time": timestamp(world.clock.now()),
        "fieldsV1": {"f:spec": {}},
    }
    return obj | {"metadata": obj["metadata"] | {"managedFields": [fields]}}


def authors(world):
    return {(record["cause"].get("manager"), record["cause"].get("byManager", False)) for record in records(world)}


def test_a_deleted_route_is_shown_with_its_last_writer(world):
    deployed(world, gateway_class(), gateway(), ip_targets("red"))
    deployed(world, applied_by(world, "flux", route("a", {"/a": "red"})))
    world.cluster.remove("HTTPRoute", "a")
    world.run(10)
    assert authors(world) == {("flux", False)}


@pytest.mark.parametrize(("seconds", "is_certain"), [(30, True), (2, False)])
def test_a_removed_annotation_is_its_appliers_unless_another_edit_came_just_before(world, seconds, is_certain):
    deployed(world, ingress(paths={"/": "red"}))
    checked = ingress(paths={"/": "red"}, annotations={"healthcheck-path": "/up"})
    world.deploy(applied_by(world, "flux", checked), seconds=seconds)
    world.cluster.events.clear()
    world.deploy(applied_by(world, "flux", ingress(paths={"/": "red"})))
    assert authors(world) == {("flux", is_certain)}


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [({"healthcheck-path": "/up"}, "edit"), ({}, "unknown"), ({"lbc/resync": "1"}, "unknown")],
)
def test_after_a_restart_only_an_edit_is_called_one(world, annotations, cause):
    deployed(world, ingress(paths={"/": "red"}))
    world.pipeline.stop()
    world.aws.elb("ModifyTargetGroup", TargetGroupArn=world.aws.groups()[0]["TargetGroupArn"], HealthCheckPath="/x")
    world.cluster.apply(ingress(paths={"/": "red"}, annotations=annotations))
    world.restart()
    world.run(15)
    assert set(causes(world).values()) == {f"{cause} Ingress shop/web"}


def test_an_edit_that_waits_for_a_pause_or_a_failure_is_still_the_cause(world):
    deployed(world, nlb("queue", selector={"app": "red"}))
    allow = world.aws.fail("ModifyTargetGroup", "AccessDenied")
    for paused in ("true", "false"):
        world.deploy(nlb("queue", annotations={"healthcheck-interval": "20", "lbc/paused": paused}), seconds=30)
    allow()
    world.run(90)
    assert causes(world) == {
        f"update target group {world.aws.groups()[0]['TargetGroupName']}": "edit Service shop/queue"
    }


def test_no_secret_is_recorded(world):
    def secret(value):
        data = {key: base64.b64encode(f"{key}-hush{value}".encode()).decode() for key in ("clientID", "clientSecret")}
        return login() | {"data": data}

    def guarded(value):
        header = {"field": "http-header", "httpHeaderConfig": {"httpHeaderName": "X-Origin-Verify", "values": [value]}}
        query = {"field": "query-string", "queryStringConfig": {"values": [{"key": "api_token", "value": value}]}}
        annotations = secure | OIDC | {"conditions.red": [header, query]}
        return ingress(paths={"/": "red"}, host=WWW, annotations=annotations)

    secure = https(world)
    world.deploy(secret(1), guarded("hush and hush"))
    world.cluster.apply(secret(2))
    world.pipeline.subscriptions._named_changed(world.cluster.kinds["Secret"], *secrets(world), False)
    world.run(15)
    assert any(record["cause"]["object"] == "Secret shop/login" for record in records(world))
    world.deploy(guarded("hush-hush"))
    assert "(hidden)" in str(records(world)) and "hush" not in str([world.cluster.events, world.records])


def secrets(world):
    """An old and a new version, as the watch of a named Secret gives them."""
    new = world.cluster.kinds["Secret"].decode(json.dumps(world.cluster.stored("Secret", "login")).encode())
    return type(new)(new.metadata), new


def test_a_large_change_takes_few_events_and_loses_nothing(world):
    deployed(world, ingress(paths={"/": "red"}))
    world.deploy(ingress(paths={f"/{'p' * 100}{number}": "red" for number in range(90)}))
    stored = [event for event in world.cluster.events if event["reason"] == "Changed"]
    assert len(stored) <= 3 and max(len(json.dumps(event)) for event in stored) < 100_000
    assert sum(change.startswith("create rule") for change in causes(world)) == 90


@pytest.mark.parametrize(("status", "namespace"), [(429, "shop"), (0, "shop"), (403, "kube-system")])
def test_an_event_outlasts_an_outage_and_its_namespace(world, status, namespace):
    deployed(world, ingress(paths={"/": "red"}))
    create, until = world.cluster.create, world.clock.monotonic() + 600

    def refusing(kind, body):
        if kind is EVENT and body["metadata"]["namespace"] == "shop" and world.clock.monotonic() < until:
            raise ApiError(status, "not now")
        return create(kind, body)

    world.cluster.create = refusing
    world.cluster.remove("Ingress", "web")
    world.run(700)
    assert {event["metadata"]["namespace"] for event in world.cluster.events} == {namespace}
    assert any(change.startswith("delete load balancer") for change in causes(world))


def test_targets_are_recorded_for_an_edit_and_not_for_their_pods(world):
    arn = world.aws.serving_group("10.0.0.9")
    deployed(world, binding(arn, service="red"))
    world.add_backend("red", service=service("red", selector={"app": "red", "track": "next"}), target_port=9090)
    world.run(60)
    assert set(causes(world).values()) == {"edit Service shop/red"}
    world.cluster.remove("EndpointSlice", "red")
    world.run(15)
    assert not causes(world)
    world.add_backend("red", service=service("red", selector={"app": "red", "track": "next"}), target_port=9090)
    world.run(15)
    world.cluster.remove("TargetGroupBinding", "web")
    world.run(15)
    assert causes(world) == {"deregister targets of theirs": "deletion TargetGroupBinding shop/web"}


def test_a_tenants_events_do_not_show_a_neighbours_rules(world):
    world.add_backend("web", "other")
    ours = member("a", {"/ours": "red"}, listen_ports=[{"HTTP": 80}], **{"lbc/trust": "*"})
    theirs = member("b", {"/private": "web"})
    world.deploy(ours, theirs | {"metadata": theirs["metadata"] | {"namespace": "other"}})
    world.deploy(member("a", {"/ours": "red", "/more": "red"}, tags="team=a", **{"lbc/trust": "*"}))
    assert "/private" in str(world.cluster.events)
    assert "/private" not in str([event for event in world.cluster.events if event["metadata"]["namespace"] == "shop"])


@pytest.mark.parametrize("group", ["g", "alone"])
def test_the_end_of_a_move_is_due_to_the_edit_that_began_it(world, group):
    deployed(world, member("a", {"/a": "red"}), member("b", {"/b": "blue"}, group))
    world.deploy(member("b", {"/b": "blue"}, "other", **{"lbc/keep-old-rules-for": "2m"}), seconds=200)
    told = causes(world)
    assert set(told.values()) == {"edit Ingress shop/b"} and any(change.startswith("delete target") for change in told)


def test_the_repair_of_a_deleted_load_balancer_is_drift_in_every_step(world):
    deployed(world, member("a", {"/a": "red"}), member("b", {"/b": "blue"}))
    world.aws.elb("DeleteLoadBalancer", LoadBalancerArn=world.aws.balancer()["LoadBalancerArn"])
    world.deploy(member("a", {"/a": "red"}, **{"lbc/resync": "1"}), seconds=60)
    told = causes(world)
    assert {cause.split()[0] for cause in told.values()} == {"drift"} and len(told) >= 4


def test_an_edit_during_a_pass_is_not_lost(world):
    deployed(world, member("a", {"/a": "red"}), member("b", {"/b": "blue"}))
    edits = [member("b", {"/b": "blue"}, healthcheck_path="/b")]
    world.sandbox.after_call.append(lambda call: call.is_write and edits and world.cluster.apply(edits.pop()))
    world.deploy(member("a", {"/a": "red"}, healthcheck_path="/a"))
    assert sorted(causes(world).values()) == ["edit Ingress shop/a", "edit Ingress shop/b"]


def test_a_classs_edit_and_an_accepted_takeover_are_causes(world):
    deployed(world, ingress_class(params="alb"), class_params(), ingress(paths={"/": "red"}))
    world.deploy(class_params(inboundCIDRs=[OFFICE]))
    assert set(causes(world).values()) == {"edit IngressClassParams alb"}
    world.aws.elb("ModifyTargetGroup", TargetGroupArn=world.aws.groups()[0]["TargetGroupArn"], HealthCheckPath="/x")
    world.pipeline.stop()
    del world.cluster.stored("Ingress", "web")["metadata"]["annotations"]["lbc/status"]
    world.cluster.apply(ingress(paths={"/": "red"}))
    world.lose_state()
    world.deploy()
    world.deploy(ingress(paths={"/": "red"}, annotations={"lbc/resync": "1"}))
    assert not causes(world)
    world.deploy(ingress(paths={"/": "red"}, annotations={"lbc/accept-takeover": "true"}))
    assert set(causes(world).values()) == {"edit Ingress shop/web"}


def test_a_shift_to_a_guest_is_the_owners_edit():
    pair = TwoClusters()
    pair.own(site("green"))
    pair.visit(visitor())
    for invitation in ("green=10", "green=0"):
        pair.blue.cluster.events.clear()
        pair.own(site(invitation), seconds=60)
        assert set(causes(pair.blue).values()) == {"edit Ingress shop/web"}, invitation
