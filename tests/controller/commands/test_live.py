"""The commands that read a real cluster and account, and shadow mode. None may write."""

import json

import pytest
from prometheus_client import REGISTRY

from pkg.k8s.client import Client
from tests.harness.cli import as_yaml
from tests.harness.manifests import ALB, custom, deployment, ingress, service


@pytest.fixture
def lab(lab):
    """Deployed, with no controller left running."""
    lab.apply(deployment(), service(), ingress())
    lab.start()
    lab.settle()
    lab.stop(lab.apps[0])
    lab.sandbox.calls.clear()
    written = len(lab.api_writes())
    roles = lab.restrict_commands("read-only"), lab.restrict("read-only")
    yield lab
    assert not any(role.denied for role in roles)
    assert not lab.sandbox.writes() and len(lab.api_writes()) == written


def test_a_live_plan_is_empty_until_something_differs(lab, tmp_path):
    assert lab.cli("plan", "--live", "--fail-on=changes").exit_code == 0
    (tmp_path / "new.yaml").write_text(as_yaml(ingress(paths={"/": "web", "/new": "web"})))
    changes = json.loads(lab.cli("plan", "--live", "-f", tmp_path, "-o", "json").stdout)["changes"]
    assert [change["name"] for change in changes if change["action"] == "create" and "/new" in change["name"]]
    assert not [change for change in changes if change["risk"]]


def test_a_live_plan_leaves_out_what_admission_would_refuse(lab, tmp_path):
    (tmp_path / "new.yaml").write_text(as_yaml(ingress(annotations={"group.name": "shared"})))
    result = lab.cli("plan", "--live", "-f", tmp_path, "--disable-ingress-group-name-annotation", "-o", "json")
    assert result.exit_code == 1 and "switched off" in result.stdout and not json.loads(result.stdout)["changes"]


def test_a_read_only_client_refuses_to_write(lab):
    with pytest.raises(Exception, match="can only read"):
        Client(str(lab.plane.kubeconfig), read_only=True).request(
            "DELETE", lab.api.path("Ingress", lab.namespace, "web")
        )
    assert "deletionTimestamp" not in lab.get("Ingress", "web")["metadata"]


def test_route_names_the_owner_and_the_targets(lab):
    shown = lab.cli("route", "http://example.com/", "--live").stdout
    assert f"Ingress {lab.namespace}/web" in shown and all(f"{ip}:8080 healthy" in shown for ip in lab.aws.targets())


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        ([deployment(replicas=0)], 4),
        ([service(selector={"app": "wbe"})], 4),
        ([service(selector={"app": "next"}), deployment("next")], 0),
        ([deployment(image="next"), service(), ingress()], 0),
        ([custom("HelmRelease", "shop") | {"apiVersion": "helm.toolkit.fluxcd.io/v2"}], 1),
    ],
)
def test_a_live_gate_knows_the_pods(lab, tmp_path, objects, code):
    (tmp_path / "new.yaml").write_text(as_yaml(*objects))
    assert lab.cli("plan", "--live", "-f", tmp_path / "new.yaml", "--fail-on=destructive").exit_code == code


def test_a_live_plan_keeps_what_only_the_cluster_knows(lab, tmp_path):
    lab.patch("Ingress", "web", {"metadata": {"annotations": {ALB + "healthcheck-path": "/by-hand"}}})
    applied = ingress()
    applied["metadata"]["annotations"] = {ALB + "success-codes": "204"}
    (tmp_path / "new.yaml").write_text(as_yaml(applied))
    (group,) = json.loads(lab.cli("plan", "--live", "-f", tmp_path / "new.yaml", "-o", "json").stdout)["stacks"][0][
        "targetGroups"
    ]
    assert group["targetType"] == "instance" and "/by-hand" in group["healthCheck"]


def test_explain_starts_from_any_link(lab):
    for kind, name in (("pod", "Pod"), ("service", "Service"), ("binding", "TargetGroupBinding")):
        assert "healthy" in lab.cli("explain", kind, lab.list(name)[0]["metadata"]["name"]).stdout
    assert lab.cli("explain", "pod", "none").exit_code == 1


def test_doctor_reports_an_orphan(lab):
    lab.patch("Ingress", "web", {"metadata": {"finalizers": None}})
    lab.delete("Ingress", "web")
    assert lab.aws.balancer()["LoadBalancerName"] in lab.cli("doctor").stdout


def test_a_live_plan_and_doctor_show_what_an_upgrade_would_hold(lab, tmp_path):
    def problems(*args):
        return json.loads(lab.cli("plan", "--live", *args, "-o", "json").stdout)["problems"]

    assert "inbound-cidr" not in lab.cli("doctor").stdout
    misspelt = {"inbound-cidr": "192.0.2.0/24"}
    lab.patch("Ingress", "web", {"metadata": {"annotations": {ALB + key: value for key, value in misspelt.items()}}})
    assert "already serves" in str(problems()) and not any(problem["heldFor"] for problem in problems())
    assert "inbound-cidr" in lab.cli("doctor").stdout

    (tmp_path / "new.yaml").write_text(as_yaml(ingress(paths={"/": "web", "/new": "web"}, annotations=misspelt)))
    assert "guards" in [problem["heldFor"] for problem in problems("-f", tmp_path)]
    assert lab.cli("plan", "--live", "-f", tmp_path, "--fail-on=exposure").exit_code == 5


def test_shadow_mode_says_what_it_would_do(lab):
    lab.apply(ingress(paths={"/": "web", "/new": "web"}), deployment(replicas=3))
    lab.start("--dry-run")
    lab.settle()
    assert lab.leader() is None and lab.logged("would create") and lab.logged("would register")
    samples = [sample for family in REGISTRY.collect() if "pending" in family.name for sample in family.samples]
    assert sum(sample.value for sample in samples) >= 2
