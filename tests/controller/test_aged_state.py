"""What a takeover meets: settings that no annotation names, secrets that AWS never returns, upstream's own marks."""

import pytest

from tests.harness.kubelet import MANUAL_LABEL
from tests.harness.manifests import binding, class_params, deployment, ingress, ingress_class, nlb, pod, service
from tests.harness.waiting import wait_for
from tests.pkg.annotations.effects import OIDC


def test_what_no_annotation_names_any_more_is_kept(lab):
    acl, subnets = lab.sandbox.add_web_acl("edge"), [lab.sandbox.add_subnet() for _ in range(2)]
    once = {
        "wafv2-acl-arn": acl,
        "load-balancer-attributes": "idle_timeout.timeout_seconds=9",
        "subnets": ",".join(subnets),
    }
    lab.apply(service(), ingress(annotations=once))
    lab.apply(nlb("db", annotations={"scheme": "internet-facing", "disable-nlb-sg": "true"}))
    lab.start()
    lab.settle()
    lab.stop(lab.apps[0])
    for state in lab.list("ConfigMap"):  # upstream keeps no record of what it has set
        lab.delete("ConfigMap", state["metadata"]["name"])
    lab.sandbox.calls.clear()
    lab.apply(ingress(), nlb("db"))
    lab.start()
    lab.settle()
    assert not lab.sandbox.writes()
    # A refusal writes nothing either.
    assert not lab.warnings("db") and not lab.warnings("web")


def test_an_oidc_secret_is_recorded_without_a_write_then_rotated_and_never_shown(lab):
    def secret(value):
        return {"kind": "Secret", "metadata": {"name": "oidc"}, "stringData": {"clientID": "id", "clientSecret": value}}

    annotations = {"auth-type": "oidc", "auth-idp-oidc": OIDC | {"secretName": "oidc"}}
    annotations["certificate-arn"] = lab.sandbox.add_certificate("example.com")
    lab.apply(secret("first-secret"), service(), ingress(annotations=annotations))
    lab.start()
    lab.settle()
    lab.stop(lab.apps[0])
    lab.delete("ConfigMap", lab.list("ConfigMap")[0]["metadata"]["name"])
    lab.sandbox.calls.clear()
    lab.start()
    lab.settle()
    assert not lab.sandbox.writes()
    lab.apply(secret("second-secret"))
    wait_for(lambda: "second-secret" in str(lab.sandbox.writes()))
    lab.settle()
    shown = [lab.records, lab.list("Event"), lab.list("ConfigMap"), lab.cli("plan", "--live", "-o", "json").output]
    assert "-secret" not in str(shown)


def test_a_checkpoint_goes_before_the_targets_change(lab):
    marked = binding(lab.sandbox.add_target_group(name="web"))
    marked["metadata"]["annotations"]["elbv2.k8s.aws/checkpoint"] = "upstream's"
    marked["metadata"]["finalizers"] = ["elbv2.k8s.aws/resources"]
    lab.apply(service(), marked, pod())

    def annotations():
        return lab.get("TargetGroupBinding", "web")["metadata"].get("annotations")

    assert annotations()
    seen = []
    lab.sandbox.before_call.append(lambda call: call.is_write and seen.append(annotations()))
    lab.start()
    lab.settle()
    assert seen == [None]


def test_a_class_parameter_wins_over_the_annotation(lab):
    lab.apply(class_params(scheme="internal"), ingress_class(params="alb"))
    lab.apply(service(), ingress(annotations={"scheme": "internet-facing", "shceme": "x"}))
    lab.start()
    lab.settle()
    assert lab.aws.balancer()["Scheme"] == "internal"
    assert "The nearest is alb.ingress.kubernetes.io/scheme" in str(lab.warnings("web"))


def test_a_multi_cluster_binding_leaves_the_targets_of_others(lab):
    arn = lab.sandbox.add_target_group(name="web")
    lab.aws.elb("RegisterTargets", TargetGroupArn=arn, Targets=[{"Id": "10.0.70.70", "Port": 80}])
    lab.apply(deployment(), service(), binding(arn, multiClusterTargetGroup=True))
    lab.start()
    lab.settle()
    assert len(lab.aws.targets()) == 3
    lab.delete("TargetGroupBinding", "web")
    lab.settle()
    assert lab.aws.targets() == {"10.0.70.70"} and not lab.leftovers()


def test_a_binding_can_fill_a_group_in_another_account(lab):
    other = lab.sandbox.account("210987654321")
    arn = other.add_target_group(name="theirs")
    lab.apply(deployment(), service(), binding(arn, iamRoleArnToAssume="arn:aws:iam::210987654321:role/targets"))
    lab.start()
    lab.settle()
    assert len(other.call("elbv2", "DescribeTargetHealth", TargetGroupArn=arn)["TargetHealthDescriptions"]) == 2


@pytest.mark.parametrize("kind", ["prefix", "own interface", "fargate"])
def test_node_rules_go_to_the_group_of_the_pods_interface(lab, kind):
    group, node, marks = lab.sandbox.add_security_group(name="pods"), "node-a", {}
    if kind == "prefix":
        address = lab.sandbox.assign_pod_ip(node, from_prefix=True)
    elif kind == "own interface":
        address, marks = lab.sandbox.add_pod_eni([group], node_name=node), {"vpc.amazonaws.com/pod-eni": "[]"}
    else:
        address, node = lab.sandbox.add_pod_eni([group]), "fargate"
        metadata = {"name": node, "labels": {"eks.amazonaws.com/compute-type": "fargate"}}
        lab.apply({"kind": "Node", "metadata": metadata, "spec": {"providerID": "aws:///us-west-2a/0a/fargate-ip-1"}})
    lab.apply(pod(annotations=marks, labels={MANUAL_LABEL: "true"}, nodeName=node), service(), ingress())
    conditions = [{"type": name, "status": "True"} for name in ("Ready", "ContainersReady")]
    lab.patch("Pod", "web-0", {"status": {"podIP": address, "conditions": conditions}}, "status")
    lab.start()
    lab.settle()
    (opened,) = (found["GroupId"] for found in lab.aws.security_groups() if "targetGroupBinding" in str(found))
    assert (opened == group) is (kind != "prefix")


def test_the_default_certificate_is_listed_among_the_others_as_upstream_lists_it(lab):
    lab.start()
    for certificate in (lab.sandbox.add_certificate(host) for host in ("a.example", "b.example")):
        lab.apply(service(), ingress(annotations={"certificate-arn": certificate}))
        lab.settle()
        listed = lab.aws.elb("DescribeListenerCertificates", ListenerArn=lab.aws.listeners()[443]["ListenerArn"])
        assert [found["CertificateArn"] for found in listed["Certificates"]] == [certificate] * 2
