import pytest

from controller.webhooks.table import WEBHOOKS
from tests.harness import admissions
from tests.harness.admin_api import ApiError
from tests.harness.cli import lbc
from tests.harness.manifests import binding, class_params, ingress, nlb, pod, service


def test_a_new_load_balancer_service_gets_our_class(lab):
    lab.start(webhooks=True)
    assert lab.apply(nlb(loadBalancerClass=None))["spec"]["loadBalancerClass"] == "service.k8s.aws/nlb"
    assert "loadBalancerClass" not in lab.apply(service("plain"))["spec"]


def test_a_binding_is_completed_from_aws_and_its_group_cannot_change(lab):
    lab.start(webhooks=True)
    arn = lab.sandbox.add_target_group(name="web")
    spec = lab.apply(binding(None, targetGroupName="web", targetType=None))["spec"]
    assert (spec["targetGroupARN"], spec["targetType"], spec["vpcID"]) == (arn, "ip", lab.sandbox.vpc_id)
    with pytest.raises(ApiError, match="targetGroupARN"):
        lab.patch("TargetGroupBinding", "web", {"spec": {"targetGroupARN": lab.sandbox.add_target_group(name="b")}})


def test_a_finalizer_can_be_removed_while_aws_is_down(lab):
    lab.start(webhooks=True)
    lab.apply(binding(lab.sandbox.add_target_group(name="web")))
    lab.settle()
    lab.aws.fail("DescribeTargetGroups")
    lab.aws.fail("DescribeTargetHealth")
    lab.delete("TargetGroupBinding", "web")
    lab.patch("TargetGroupBinding", "web", {"metadata": {"finalizers": None}})
    assert not lab.get("TargetGroupBinding", "web")


@pytest.mark.parametrize(
    ("obj", "named"),
    [
        (ingress(ingressClassName="missing"), "missing"),
        (ingress(annotations={"group.name": "g"}), "group.name"),
        (ingress(annotations={"conditions.web": [{"field": "host-header"}]}), "conditions.web"),
        (class_params(inboundCIDRs=["10.0.0.1"]), "inboundCIDRs"),
    ],
)
def test_refusals_name_the_field(lab, obj, named):
    lab.start("--disable-ingress-group-name-annotation", webhooks=True)
    with pytest.raises(ApiError, match=f"denied the request.*{named}"):
        lab.apply(obj)


def test_a_change_that_would_be_held_is_admitted_with_a_warning(lab):
    lab.start(webhooks=True)
    lab.apply(service(), ingress(annotations={"inbound-cidr": "192.0.2.0/24"}))
    assert "looks like a guard, so it is held" in str(lab.api.warnings)


def test_what_cannot_be_deployed_is_admitted_with_a_warning(lab):
    lab.start(webhooks=True)
    lab.apply(ingress(annotations={"scheme": "public"}))
    assert "internet-facing" in str(lab.api.warnings)


def test_safe_termination_respects_hooks_and_annotations(lab):
    lab.start(webhooks=True)
    lab.apply(
        service(), ingress(), nlb("db"), service("api", selector={"app": "api", "rollouts-pod-template-hash": "1"})
    )
    lab.apply(ingress("api", {"/": "api"}))
    lab.settle()

    def ending(obj):
        spec = lab.apply(obj)["spec"]
        return spec["containers"][0].get("lifecycle", {}).get("preStop"), spec["terminationGracePeriodSeconds"]

    hooked, hook = pod("hooked"), {"exec": {"command": ["drain"]}}
    hooked["spec"]["containers"][0]["lifecycle"] = {"preStop": hook}
    assert ending(pod()) == ending(pod("canary", app="api")) == ({"sleep": {"seconds": 30}}, 60)
    assert ending(pod("db", app="db")) == ({"sleep": {"seconds": 120}}, 150)
    assert ending(pod("tuned", annotations={"lbc/termination-sleep": "5s"})) == ({"sleep": {"seconds": 5}}, 35)
    assert ending(pod("no", annotations={"lbc/termination-sleep": "0"})) == ending(pod("x", app="x")) == (None, 30)
    assert ending(hooked) == (hook, 30)


def test_a_selected_pod_that_lacks_the_named_port_is_left_alone(lab):
    lab.apply(service(ports=[{"port": 80, "targetPort": "http"}]), ingress())
    lab.start(webhooks=True)
    lab.settle()
    worker = pod("worker")
    del worker["spec"]["containers"][0]["ports"]
    assert ["readinessGates" in lab.apply(made)["spec"] for made in (pod(), worker)] == [True, False]


@pytest.mark.parametrize("values", [[["enabled"]], [["enabled"], ["enabled", "disabled"]]], ids=["upstream's", "ours"])
def test_doctor_warns_of_a_chart_that_needs_the_label(lab, values):
    (pods,) = (
        hook.entry("https://127.0.0.1:1", lab.plane.ca_bundle) for hook in WEBHOOKS if hook.path == "/mutate-v1-pod"
    )
    hooks = []
    for operator, listed in zip(("In", "NotIn"), values, strict=False):
        expression = {"key": "elbv2.k8s.aws/pod-readiness-gate-inject", "operator": operator, "values": listed}
        hooks.append(
            pods
            | {"name": f"{operator.lower()}.elbv2.k8s.aws", "namespaceSelector": {"matchExpressions": [expression]}}
        )
    admissions.install(
        lab.plane, {"kind": "MutatingWebhookConfiguration", "metadata": {"name": "lab"}, "webhooks": hooks}
    )
    as_admin = [*lab.flags()[:3], f"--kubeconfig={lab.plane.kubeconfig}"]
    shown = lbc("doctor", *as_admin, env={"AWS_ENDPOINT_URL": lab.sandbox.serve()}).stdout
    assert "Could not check the webhooks" not in shown
    assert ("Only namespaces with" in shown) is (len(hooks) == 1)


def test_a_namespace_opts_out_only_by_the_value_disabled(lab):
    gates, sleep = "elbv2.k8s.aws/pod-readiness-gate-inject", "lbc/safe-termination"
    lab.apply(service(), ingress())
    lab.start(webhooks=True)
    for number, (labels, expected) in enumerate(
        [
            ({}, (True, True)),
            ({gates: "enabled"}, (True, True)),
            ({gates: "disabled"}, (False, False)),
            ({sleep: "disabled"}, (True, False)),
            ({gates: "disabled", sleep: "enabled"}, (False, True)),
            ({gates: "false"}, (True, True)),
        ]
    ):
        lab.add_namespace(lab.namespace, labels)
        lab.settle()
        spec = lab.apply(pod(f"web-{number}"))["spec"]
        assert ("readinessGates" in spec, "lifecycle" in spec["containers"][0]) == expected, labels
    assert f"{gates}=false, which has no effect" in str(lab.warnings(lab.namespace, "default"))
