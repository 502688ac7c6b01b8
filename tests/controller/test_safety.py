import json

import pytest

from pkg.sandbox.account import AwsFault
from tests.harness.manifests import ALB, deployment, ingress, nlb, service

PROTECTED = "deletion_protection.enabled="


def member(name, paths, **annotations):
    return ingress(
        name, paths, annotations={"group.name": "g"} | {k.replace("_", "-"): v for k, v in annotations.items()}
    )


def status(lab, name="web"):
    return json.loads(lab.get("Ingress", name)["metadata"]["annotations"]["lbc/status"])


@pytest.fixture
def lab(lab):
    for name in ("web", "api"):
        lab.apply(deployment(name, 1), service(name))
    lab.start()
    return lab


@pytest.mark.parametrize("fault", [{"success_codes": "many"}, {"scheme": "internet-facing"}])
@pytest.mark.parametrize("state", ["kept", "lost", "garbled"])
def test_a_broken_member_keeps_its_rules_and_holds_up_nobody(lab, fault, state):
    lab.apply(member("a", {"/a": "web"}), member("b", {"/b": "api"}, scheme="internal"))
    lab.settle()
    lab.apply(member("a", {"/a2": "web"}, **fault))
    lab.settle()
    lab.stop(lab.apps[0])
    (name,) = (item["metadata"]["name"] for item in lab.list("ConfigMap"))
    if state == "lost":
        lab.delete("ConfigMap", name)
    elif state == "garbled":
        lab.patch("ConfigMap", name, {"data": {"state.json": "{"}})
    lab.start()
    lab.apply(member("b", {"/b": "api", "/b2": "api"}, scheme="internal"))
    lab.settle()
    assert [lab.aws.route(path) for path in ("/a", "/a2", "/b", "/b2")] == ["web", 404, "api", "api"]
    assert lab.warnings("a") and not lab.warnings("b")
    assert (status(lab, "a")["applied"], status(lab, "b")["applied"]) == (False, True)


def test_the_stored_state_has_its_documented_form(lab):
    lab.apply(member("a", {"/a": "web"}))
    lab.settle()
    state = json.loads(lab.list("ConfigMap")[0]["data"]["state.json"])
    assert state["version"] == 1
    assert len(state["members"][f"Ingress {lab.namespace}/a"]["listeners"]["80"]["rules"]) == 1


def test_a_rule_that_aws_refuses_costs_only_its_member(lab):
    lab.aws.fail("CreateRule", "ValidationError", lambda call: "/bad" in str(call.params))
    lab.apply(member("a", {"/bad": "web"}), member("b", {"/b": "api"}))
    lab.settle()
    assert lab.aws.route("/b") == "api" and lab.warnings("a") and not lab.warnings("b")


def test_what_aws_never_allows_is_refused_before_any_write(lab):
    values = [{"field": "http-header", "httpHeaderConfig": {"httpHeaderName": "X-A", "values": ["*a*b*c*d*e*"]}}]
    lab.apply(ingress(paths={"/a": "web"}, host="example.com", annotations={"conditions.web": values}))
    lab.settle()
    assert not lab.sandbox.writes() and lab.warnings("web")


def test_protection_set_by_hand_stops_a_deletion_until_the_spec_lifts_it(lab):
    lab.apply(ingress())
    lab.settle()
    protection = [{"Key": PROTECTED[:-1], "Value": "true"}]
    lab.aws.elb(
        "ModifyLoadBalancerAttributes", LoadBalancerArn=lab.aws.balancer()["LoadBalancerArn"], Attributes=protection
    )
    lab.delete("Ingress", "web")
    lab.settle()
    assert lab.aws.route() == "web" and "protection" in str(lab.warnings("web"))
    lab.patch("Ingress", "web", {"metadata": {"annotations": {f"{ALB}load-balancer-attributes": f"{PROTECTED}false"}}})
    lab.settle(patience=30)
    assert not lab.leftovers()


def test_a_change_of_scheme_needs_approval(lab):
    lab.apply(ingress())
    lab.settle()
    lab.apply(ingress(annotations={"scheme": "internet-facing"}))
    lab.settle()
    assert lab.aws.balancer()["Scheme"] == "internal" and "lbc/replace-load-balancer" in str(lab.warnings("web"))
    lab.apply(ingress(annotations={"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"}))
    lab.settle(patience=30)
    assert lab.aws.balancer()["Scheme"] == "internet-facing" and lab.aws.route() == "web"


def test_a_deleted_class_and_a_malformed_group_name_delete_nothing(lab):
    lab.apply(ingress(), member("a", {"/": "api"}))
    lab.settle()
    lab.sandbox.calls.clear()
    lab.apply(ingress("a", {"/": "api"}, annotations={"group.name": "Not Valid"}))
    lab.settle()
    lab.delete("IngressClass", "alb")
    lab.settle()
    assert not lab.sandbox.writes() and lab.warnings("a") and lab.warnings("web")
    lab.delete("Ingress", "web")
    lab.delete("Ingress", "a")
    lab.settle(patience=30)
    assert not lab.leftovers()


def test_a_retained_load_balancer_serves_on_and_is_adopted(lab):
    lab.apply(ingress(annotations={"lbc/retain": "true"}))
    lab.settle()
    lab.sandbox.calls.clear()
    lab.delete("Ingress", "web")
    lab.settle(patience=700)
    assert not lab.get("Ingress", "web") and lab.aws.route() == "web"
    lab.apply(ingress())
    lab.settle()
    assert not lab.sandbox.writes() and status(lab)["applied"]


def test_a_name_that_another_stack_has_is_not_adopted(lab):
    lab.apply(ingress(annotations={"load-balancer-name": "shared"}))
    lab.settle()
    lab.apply(ingress("thief", {"/": "api"}, annotations={"load-balancer-name": "shared"}))
    lab.settle()
    lab.delete("Ingress", "thief")
    lab.settle(patience=30)
    assert lab.aws.route() == "web" and lab.warnings("thief")


def test_traffic_moves_to_a_new_backend_only_once_it_is_healthy(lab):
    lab.apply(ingress())
    lab.settle()
    lab.clock.skip(100)
    lab.sandbox.seconds_to_healthy = 60
    lab.apply(ingress(paths={"/": "api"}))
    lab.settle(patience=30)
    assert lab.aws.route() == "web" and status(lab)["reason"] == "Switching"
    lab.settle(patience=60)
    assert lab.aws.route() == "api" and len(lab.aws.groups()) == 1
    assert len(lab.aws.rules(lab.aws.listeners()[80])) == 2


def test_a_switch_to_a_backend_that_never_heals_is_bounded_and_warned_of(lab):
    lab.apply(ingress())
    lab.settle()
    lab.sandbox.failing_targets = {
        item["status"]["podIP"] for item in lab.list("Pod") if "api" in item["metadata"]["name"]
    }
    lab.apply(ingress(paths={"/": "api"}))
    lab.settle(patience=450)
    assert lab.aws.route() == "api" and lab.warnings("web")


def test_an_ingress_that_changes_group_is_served_by_the_new_one_first(lab):
    lab.apply(ingress())
    lab.settle()
    old = lab.aws.balancer()
    lab.clock.skip(100)
    lab.sandbox.seconds_to_healthy = 60
    lab.apply(ingress(annotations={"group.name": "g", "lbc/keep-old-rules-for": "5m"}))

    def address():
        return lab.get("Ingress", "web")["status"]["loadBalancer"]["ingress"][0]["hostname"]

    lab.settle(patience=30)
    assert address() == old["DNSName"]
    lab.settle(patience=90)
    assert address() != old["DNSName"] and lab.aws.route(balancer=old) == "web"
    lab.settle(patience=400)
    assert lab.aws.balancer()["DNSName"] == address()


def test_the_audit_repairs_rules_targets_and_node_rules(lab):
    lab.apply(ingress())
    lab.settle()
    aws, group = lab.aws, lab.aws.groups()[0]["TargetGroupArn"]
    aws.elb("DeleteRule", RuleArn=aws.rules(aws.listeners()[80])[0]["RuleArn"])
    aws.elb("DeregisterTargets", TargetGroupArn=group, Targets=[{"Id": ip, "Port": 8080} for ip in aws.targets()])
    for found in aws.security_groups():
        if ours := [rule for rule in found.get("IpPermissions", ()) if "targetGroupBinding" in str(rule)]:
            lab.sandbox.call("ec2", "RevokeSecurityGroupIngress", GroupId=found["GroupId"], IpPermissions=ours)
    lab.settle(patience=700)
    assert aws.route() == "web" and aws.node_rules() == {(8080, 8080)}
    assert "something else had changed what Ingress" in str(lab.warnings("web"))


def test_a_port_for_both_tcp_and_udp_is_not_half_served(lab):
    ports = [{"name": protocol.lower(), "port": 53, "protocol": protocol} for protocol in ("TCP", "UDP")]
    lab.apply(nlb("dns", ports=ports))
    lab.settle()
    assert lab.aws.listeners()[53]["Protocol"] == "TCP_UDP"


def test_an_nlb_listener_moves_to_a_new_group_only_once_that_is_healthy(lab):
    def receiving():
        groups = lab.aws.listeners()[80]["DefaultActions"][0]["ForwardConfig"]["TargetGroups"]
        return {port for g in groups if g.get("Weight", 1) for _, port in lab.sandbox.receiving(g["TargetGroupArn"])}

    lab.apply(nlb())
    lab.settle(patience=100)
    lab.sandbox.seconds_to_healthy = 60
    lab.apply(nlb(annotations={"nlb-target-type": "instance"}))
    lab.settle(patience=30)
    assert len(lab.aws.groups()) == 2 and receiving() == {8080}
    assert json.loads(lab.get("Service", "web")["metadata"]["annotations"]["lbc/status"])["reason"] == "Switching"
    lab.settle(patience=60)
    assert len(lab.aws.groups()) == 1 and receiving() == {lab.get("Service", "web")["spec"]["ports"][0]["nodePort"]}


@pytest.mark.parametrize("message", ["", "not authorized"])
def test_access_denied_names_the_action(lab, message):
    def deny(call):
        if call.operation == "CreateListener":
            raise AwsFault("AccessDenied", message)

    lab.sandbox.before_call.append(deny)
    lab.apply(ingress())
    lab.settle()
    assert "elasticloadbalancing:CreateListener" in str(lab.warnings("web"))


def test_a_switch_that_was_never_recorded_as_done_does_not_unguard_the_next(lab):
    lab.apply(ingress())
    lab.settle(patience=100)
    lab.sandbox.seconds_to_healthy = 60
    lab.apply(ingress(paths={"/": "api"}))
    lab.settle()
    (midway,) = lab.list("ConfigMap")
    lab.settle(patience=100)
    lab.stop(lab.apps[0])
    lab.apply(
        {"kind": "ConfigMap", "metadata": {"name": midway["metadata"]["name"]}, "data": midway["data"]}, ingress()
    )
    lab.start()
    lab.settle()
    assert lab.aws.route() == "api"
