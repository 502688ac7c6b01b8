"""`lbc explain` and `lbc doctor`, with credentials that have only the read-only IAM policy."""

import json
import re

import pytest

from pkg.aws.operations import iam_action
from pkg.sandbox.account import AwsFault
from tests.conftest import ROOT
from tests.harness.manifests import deployment, ingress, nlb, service
from tests.harness.waiting import wait_for

POLICY = json.loads((ROOT / "config/iam/read-only.json").read_text())
READS = {action for statement in POLICY["Statement"] for action in statement["Action"]}


@pytest.fixture
def lab(lab):
    """Deployed, with no controller left running."""
    lab.apply(deployment(), service(), ingress())
    lab.start()
    lab.settle()
    lab.stop(lab.apps[0])

    def only_reads(call):
        if iam_action(call.service, call.operation) not in READS:
            raise AwsFault("AccessDenied", "the policy lacks it")

    lab.sandbox.before_call.append(only_reads)
    return lab


def revoke(lab, is_meant):
    for group in lab.aws.security_groups():
        if rules := [rule for rule in group.get("IpPermissions", ()) if is_meant(str(rule))]:
            lab.sandbox.call("ec2", "RevokeSecurityGroupIngress", GroupId=group["GroupId"], IpPermissions=rules)


def without_endpoints(lab, changed):
    lab.apply(changed)
    wait_for(lambda: not any(one.get("endpoints") and one.get("ports") for one in lab.list("EndpointSlice")))


def stop_being_ready(lab):
    lab.kubelet.stop()
    for pod in lab.list("Pod"):
        lab.patch(
            "Pod",
            pod["metadata"]["name"],
            {"status": {"conditions": [{"type": "ContainersReady", "status": "False"}]}},
            "status",
        )


def deregister(lab):
    targets = [{"Id": address, "Port": 8080} for address in lab.aws.targets()]
    lab.aws.elb("DeregisterTargets", TargetGroupArn=lab.aws.groups()[0]["TargetGroupArn"], Targets=targets)


def lose_the_binding(lab):
    name = lab.list("TargetGroupBinding")[0]["metadata"]["name"]
    lab.patch("TargetGroupBinding", name, {"metadata": {"finalizers": None}})
    lab.delete("TargetGroupBinding", name)


def shadow(lab):
    paths = [ingress(paths=one)["spec"]["rules"][0] for one in ({"/": "web"}, {"/a": "web"})]
    lab.apply(ingress(rules=paths))


def listener(lab):
    return lab.aws.listeners()[80]


DAMAGES = {
    "misspelt class": (lambda lab: lab.apply(ingress(ingressClassName="albb")), "no IngressClass albb"),
    "bad annotation": (lambda lab: lab.apply(ingress(annotations={"scheme": "public"})), "scheme"),
    "no certificate": (
        lambda lab: lab.apply(ingress(host="a.test", annotations={"listen-ports": [{"HTTPS": 443}]})),
        "certificate",
    ),
    "unknown subnet": (lambda lab: lab.apply(ingress(annotations={"subnets": "a,b"})), "subnet"),
    "Service deleted": (lambda lab: lab.delete("Service", "web"), "no Service"),
    "wrong port": (lambda lab: lab.apply(ingress(paths={"/": ("web", 81)})), "81"),
    "no node port": (
        lambda lab: lab.apply(
            service("plain", type="ClusterIP"), ingress(paths={"/": "plain"}, annotations={"target-type": "instance"})
        ),
        "(?i:node ?port)",
    ),
    "shadowed path": (shadow, "no request reaches"),
    "ALB deleted": (
        lambda lab: lab.aws.elb("DeleteLoadBalancer", LoadBalancerArn=lab.aws.balancer()["LoadBalancerArn"]),
        "no load balancer",
    ),
    "listener deleted": (
        lambda lab: lab.aws.elb("DeleteListener", ListenerArn=listener(lab)["ListenerArn"]),
        "gets refused",
    ),
    "rule deleted": (
        lambda lab: lab.aws.elb("DeleteRule", RuleArn=lab.aws.rules(listener(lab))[0]["RuleArn"]),
        "gets 404",
    ),
    "port closed": (lambda lab: revoke(lab, lambda rule: "0.0.0.0/0" in rule), "admits anybody on port 80"),
    "binding deleted": (lose_the_binding, "has no binding"),
    "wrong selector": (lambda lab: without_endpoints(lab, service(selector={"app": "none"})), "selector app=none"),
    "wrong target port": (
        lambda lab: without_endpoints(lab, service(ports=[{"name": "http", "port": 80, "targetPort": "htpp"}])),
        "no endpoint of this port",
    ),
    "pods not ready": (stop_being_ready, "not ready"),
    "targets deregistered": (deregister, "not registered"),
    "nodes closed": (lambda lab: revoke(lab, lambda rule: "targetGroupBinding" in rule), "port 8080 .* is closed"),
    "health checks fail": (lambda lab: lab.sandbox.failing_targets.update(lab.aws.targets()), "unhealthy"),
}


@pytest.mark.parametrize(("damage", "said"), DAMAGES.values(), ids=DAMAGES)
def test_the_first_broken_link_is_named(lab, damage, said):
    damage(lab)
    result = lab.cli("explain", "ingress", "web")
    assert result.exit_code == 1 and re.search(f"First broken link: .*{said}", result.stdout), result.stdout


@pytest.mark.parametrize("command", [("explain", "ingress", "web"), ("doctor",)])
def test_a_refused_read_is_never_fine_nor_a_broken_link(lab, command):
    whole = json.loads(lab.cli(*command, "-o", "json").stdout)
    assert whole["ok"] and (whole["complete"] or command == ("doctor",))
    count = sum(not step["checked"] for step in whole["steps"])
    for operation in sorted({call.operation for call in lab.sandbox.calls[-200:] if not call.is_write}):
        lab.sandbox.calls.clear()
        allow = lab.aws.fail(operation, "AccessDenied")
        result = lab.cli(*command, "-o", "json")
        allow()
        steps = json.loads(result.stdout)["steps"]
        if any(call.error for call in lab.sandbox.calls):
            unchecked = [step["text"] for step in steps if not step["checked"]]
            assert len(unchecked) > count and any(operation in text for text in unchecked), (operation, steps)
            assert "broken" not in [step["state"] for step in steps], (operation, steps)


def test_beside_another_controller_the_hold_is_shown_and_only_doctor_fails(lab, tmp_path):
    lab.patch("Ingress", "web", {"metadata": {"annotations": {"lbc/status": None}}})
    for state in lab.list("ConfigMap"):
        lab.delete("ConfigMap", state["metadata"]["name"])
    assert "Nothing is broken" in lab.cli("explain", "ingress", "web").stdout
    lab.aws.elb("ModifyTargetGroup", TargetGroupArn=lab.aws.groups()[0]["TargetGroupArn"], HealthCheckPath="/theirs")
    for command in (("explain", "ingress", "web"), ("doctor",), ("plan", "--live")):
        result = lab.cli(*command)
        assert result.exit_code == (command == ("doctor",)) and "another controller deployed this" in result.stdout


def test_doctor_lists_what_upstream_lacks(lab):
    hosts = [{"field": "host-header", "hostHeaderConfig": {"values": [f"{n}.test" for n in range(8)]}}]
    lab.apply(
        nlb("queue", annotations={"lbc/group": "edge"}),
        ingress(annotations={"lbc/paused": "true", "conditions.web": hosts}),
    )
    shown = lab.cli("doctor").stdout
    for feature, kind in (("lbc/group", "Service"), ("lbc/paused", "Ingress"), ("five values", "Ingress")):
        assert f"{feature}, in use on {kind}" in shown
    assert "makes none of its changes" in lab.cli("plan", "--live").stdout
