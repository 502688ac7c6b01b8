"""The takeover guard, for bindings and node rules as upstream leaves them."""

import base64
import hashlib

import pytest

from pkg.k8s.meta import seconds_of
from tests.harness.manifests import binding, pod, service
from tests.harness.waiting import wait_for

MACHINE = "10.0.64.99"
ACCEPT = {"metadata": {"annotations": {"lbc/accept-takeover": "true"}}}


class Upstream:
    """Sets up one registered pod, and what else a test asks for."""

    def __init__(self, lab):
        self.lab = lab
        lab.apply(service(), pod())
        self.address = wait_for(lambda: lab.get("Pod", "web-0")["status"].get("podIP"))
        wait_for(lambda: self.address in str(lab.list("EndpointSlice")))
        self.arn = lab.aws.serving_group(self.address)
        self.source = lab.sandbox.add_security_group(name="balancer")

    def bind(self, *ports, name="web", arn=None):
        rule = {"from": [{"securityGroup": {"groupID": self.source}}], "ports": [{"port": port} for port in ports]}
        made = binding(arn or self.arn, name, networking={"ingress": [rule]} if ports else None)
        created_at = seconds_of(self.lab.get("Pod", "web-0")["metadata"]["creationTimestamp"])
        digest = hashlib.sha256(f"{self.address}:8080:{created_at:.0f}000".encode()).digest()
        checkpoint = base64.urlsafe_b64encode(digest).decode().rstrip("=") + "/spec"
        made["metadata"]["annotations"]["elbv2.k8s.aws/checkpoint"] = checkpoint
        made["metadata"]["finalizers"] = ["elbv2.k8s.aws/resources"]
        self.lab.apply(made)

    def open(self, first_port, last_port):
        pair = {"GroupId": self.source, "Description": "elbv2.k8s.aws/targetGroupBinding=shared"}
        rule = {"IpProtocol": "tcp", "FromPort": first_port, "ToPort": last_port, "UserIdGroupPairs": [pair]}
        (nodes,) = (group for group in self.lab.aws.security_groups() if "kubernetes.io/cluster/" in str(group))
        self.lab.sandbox.call("ec2", "AuthorizeSecurityGroupIngress", GroupId=nodes["GroupId"], IpPermissions=[rule])

    def register_by_hand(self):
        self.lab.aws.elb("RegisterTargets", TargetGroupArn=self.arn, Targets=[{"Id": MACHINE, "Port": 8080}])

    def hand_over(self, *flags):
        self.lab.sandbox.calls.clear()
        self.lab.start(*flags)
        self.lab.settle(patience=15)


@pytest.fixture
def upstream(lab):
    return Upstream(lab)


def ready_reason(lab):
    return lab.get("TargetGroupBinding", "web")["status"]["conditions"][0]["reason"]


def test_the_port_zero_is_every_port(lab, upstream):
    upstream.bind(0)
    upstream.open(0, 65535)
    upstream.hand_over()
    assert not lab.sandbox.writes() and not lab.warnings("web")


@pytest.mark.parametrize(
    ("ports", "check_port", "rules_afterwards"),
    [((), "traffic-port", set()), ((8000,), "traffic-port", {(8000, 8000)}), ((8080,), "9000", {(8080, 8080)})],
    ids=["no binding names its source", "it alone admits the requests", "it alone admits the health checks"],
)
def test_a_node_rule_that_serves_is_held_until_that_is_accepted(lab, upstream, ports, check_port, rules_afterwards):
    lab.aws.elb("ModifyTargetGroup", TargetGroupArn=upstream.arn, HealthCheckPort=check_port)
    upstream.bind(*ports)
    upstream.open(8000, 9000)
    upstream.hand_over()
    assert not lab.sandbox.writes() and ready_reason(lab) == "Inherited"
    assert "revoke tcp 8000-9000" in str(lab.warnings("web"))

    lab.apply(pod("next"))
    lab.settle()
    lab.restart()
    lab.settle(patience=15)
    assert lab.aws.node_rules() == {(8000, 9000)} and len(lab.aws.targets()) == 2

    lab.patch("TargetGroupBinding", "web", ACCEPT)
    lab.settle(patience=400)
    assert lab.aws.node_rules() == rules_afterwards and ready_reason(lab) == "SuccessfullyReconciled"


def test_a_node_rule_that_serves_nothing_is_not_held(lab, upstream):
    upstream.bind(8080)
    upstream.open(8080, 9090)
    upstream.hand_over()
    assert lab.aws.node_rules() == {(8080, 8080)} and not lab.warnings("web")


def test_no_rule_goes_while_a_binding_that_may_need_it_cannot_be_read(lab, upstream):
    upstream.bind()
    upstream.open(8080, 8080)
    lab.apply(binding(lab.sandbox.add_target_group(name="other"), "other", networking={"ingress": []}))
    mend = lab.aws.fail(
        "DescribeTargetHealth", "PriorRequestNotComplete", lambda call: upstream.arn in str(call.params)
    )
    upstream.hand_over()
    lab.restart()
    lab.settle(patience=15)
    mend()
    lab.settle(patience=30)
    assert lab.aws.node_rules() == {(8080, 8080)} and ready_reason(lab) == "Inherited"


def test_a_binding_that_is_broken_for_good_delays_no_revocation(lab, upstream):
    gone = lab.sandbox.add_target_group(name="gone")
    lab.aws.elb("DeleteTargetGroup", TargetGroupArn=gone)
    upstream.bind(name="broken", arn=gone)
    upstream.bind(8080)
    upstream.open(8080, 8080)
    upstream.hand_over()
    lab.delete("TargetGroupBinding", "web")
    lab.settle(patience=15)
    assert not lab.aws.node_rules()


def test_a_target_that_upstream_leaves_serving_is_held_until_an_edit(lab, upstream):
    upstream.bind()
    upstream.register_by_hand()
    upstream.hand_over()
    assert not lab.sandbox.writes() and f"deregister {MACHINE}:8080" in str(lab.warnings("web"))
    assert MACHINE in lab.cli("doctor").output

    lab.apply(pod("next"))
    lab.api.delete("Pod", lab.namespace, "web-0", grace=0)
    lab.restart()
    lab.settle(patience=15)
    address = lab.get("Pod", "next")["status"]["podIP"]
    assert lab.aws.targets() == {MACHINE, address}

    lab.patch("TargetGroupBinding", "web", {"spec": {"serviceRef": {"port": "http"}}})
    lab.settle()
    assert lab.aws.targets() == {address}


def test_a_pod_that_has_left_since_upstream_finished_is_deregistered(lab, upstream):
    upstream.bind()
    lab.api.delete("Pod", lab.namespace, "web-0", grace=0)
    wait_for(lambda: upstream.address not in str(lab.list("EndpointSlice")))
    upstream.hand_over()
    assert not lab.aws.targets() and not lab.warnings("web")
