"""The chart, installed by Helm in a real API server. No pod runs, so the controller is always down."""

import os
import subprocess

import pytest
import yaml

from tests.harness.admin_api import ApiError
from tests.harness.control_plane import ControlPlane

from .chart import NAME, Refused
from .files import CONFIG

NAMESPACE = "lbc"
GATES, SAFE_TERMINATION = "elbv2.k8s.aws/pod-readiness-gate-inject", "lbc/safe-termination"
BINDING = {
    "kind": "TargetGroupBinding",
    "metadata": {"name": "web"},
    "spec": {"targetGroupName": "web", "serviceRef": {"name": "web", "port": 80}},
}


@pytest.fixture(scope="module")
def plane(bin_dir, chart, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), bin_dir) as plane:
        plane.api.apply(namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"}))
        helm(plane, chart, "install", NAME)
        yield plane


def helm(plane, chart, *arguments, **values):
    return chart.run(*arguments, f"--namespace={NAMESPACE}", f"--kubeconfig={plane.kubeconfig}", **values)


def namespace(name, labels):
    return {"kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def try_create(plane, obj, namespace="default"):
    """The object as the API server would store it."""
    path = plane.api.path(obj["kind"], namespace, api_version=obj.get("apiVersion"))
    version = "/".join(path.split("/")[2:4]) if path.startswith("/apis/") else "v1"
    return plane.api.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", {"apiVersion": version} | obj)


def pod(spec):
    return {"kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}


def service(**spec):
    return {"kind": "Service", "metadata": {"name": "trial"}, "spec": {"ports": [{"port": 80}]} | spec}


def test_the_pod_meets_the_restricted_security_level(plane):
    spec = plane.api.get("Deployment", NAMESPACE, NAME)["spec"]["template"]["spec"]
    assert try_create(plane, pod(spec), NAMESPACE)["metadata"]["namespace"] == NAMESPACE
    with pytest.raises(ApiError, match="violates PodSecurity"):
        try_create(plane, pod(spec | {"securityContext": {}}), NAMESPACE)


def test_an_outage_blocks_nothing_unrelated(plane):
    plane.api.apply(namespace("gated", {GATES: "enabled"}))
    plane.api.apply(namespace("safe", {SAFE_TERMINATION: "enabled"}))
    for where in ("default", "gated", "safe"):
        assert try_create(plane, pod({"containers": [{"name": "web", "image": "web"}]}), where)["metadata"]["uid"]
    for spec in ({}, {"type": "NodePort"}, {"type": "LoadBalancer", "loadBalancerClass": "example.com/other"}):
        assert try_create(plane, service(**spec))["metadata"]["uid"]


@pytest.mark.parametrize("obj", [service(type="LoadBalancer"), BINDING], ids=lambda obj: obj["kind"])
def test_an_outage_blocks_what_would_go_wrong_unchecked(plane, obj):
    with pytest.raises(ApiError, match="failed calling webhook"):
        try_create(plane, obj)


def test_the_samples_are_accepted(plane):
    objects = [obj for path in (CONFIG / "samples").glob("*.yaml") for obj in yaml.safe_load_all(path.read_text())]
    for obj in objects:
        obj["metadata"]["name"] += "-sample"
    kinds = {try_create(plane, obj)["kind"] for obj in objects}
    assert kinds == {"IngressClass", "Ingress", "Service", "Deployment"}


def test_a_kustomize_overlay_of_the_base_is_accepted(plane, bin_dir, tmp_path):
    overlay = {
        "namespace": "kube-system",
        "resources": [os.path.relpath(CONFIG / "base", tmp_path)],
        "configMapGenerator": [{"name": NAME, "literals": ["clusterName=demo"]}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    kubectl = [bin_dir / "kubectl", f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path / 'cache'}"]
    apply = ["apply", "-k", tmp_path, "--server-side", "--force-conflicts", "--dry-run=server", "-o", "yaml"]
    done = subprocess.run([*kubectl, *apply], stdout=subprocess.PIPE, check=True, timeout=120)
    applied = {obj["kind"]: obj for obj in yaml.safe_load(done.stdout)["items"]}
    (variable,) = applied["Deployment"]["spec"]["template"]["spec"]["containers"][0]["env"]
    assert variable["valueFrom"]["configMapKeyRef"]["name"] == applied["ConfigMap"]["metadata"]["name"]
    assert "CustomResourceDefinition" in applied


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_the_gateway_crds_fill_defaults_and_enforce_their_rules(plane, version):
    def rule(*actions):
        head = {"apiVersion": f"gateway.k8s.aws/{version}", "kind": "ListenerRuleConfiguration"}
        return try_create(plane, head | {"metadata": {"name": "rule"}, "spec": {"actions": actions}})

    (action,) = rule({"type": "fixed-response", "fixedResponseConfig": {"statusCode": 404}})["spec"]["actions"]
    assert action["fixedResponseConfig"]["contentType"] == "text/plain"
    with pytest.raises(ApiError, match="type redirect and redirectConfig go together"):
        rule({"type": "redirect"})


def test_an_upgrade_keeps_the_bundle_that_the_controller_set(plane, chart):
    kind, name = "ValidatingWebhookConfiguration", "aws-load-balancer-webhook"
    bundle = {"webhooks": [{"name": "vingress.elbv2.k8s.aws", "clientConfig": {"caBundle": plane.ca_bundle}}]}
    plane.api.patch(kind, None, name, bundle, type="strategic")
    helm(plane, chart, "upgrade", NAME, logLevel="debug")
    assert plane.ca_bundle in [
        hook["clientConfig"].get("caBundle") for hook in plane.api.get(kind, None, name)["webhooks"]
    ]


def test_a_shadow_installs_beside_the_release_but_never_over_it(plane, chart):
    helm(plane, chart, "install", "trial", "--skip-crds", shadow=True)
    with pytest.raises(Refused, match="another release name"):
        helm(plane, chart, "upgrade", NAME, shadow=True)
    names = {found["metadata"]["name"] for found in plane.api.list("Deployment", NAMESPACE)}
    assert names == {NAME, f"trial-{NAME}-shadow"}
