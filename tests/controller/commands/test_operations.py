"""`list`, `history`, `explain` and `doctor` on a real API server, under the read-only IAM policy."""

import json

import pytest
import yaml

from tests.harness.cli import lbc
from tests.harness.fleet import add_albs
from tests.harness.manifests import deployment, gateway, gateway_class, ingress, ip_targets, nlb, route, service
from tests.harness.waiting import wait_for

WWW, API, OFFICE = "www.example.com", "api.example.com", "192.0.2.0/24"
PUBLIC = {"group.name": "shop", "scheme": "internet-facing"}


@pytest.fixture
def lab(lab):
    role = lab.restrict_commands("read-only")
    lab.apply(deployment(), service())
    yield lab
    assert not role.denied


def as_admin(lab, *arguments):
    return lab.cli(*arguments, kubeconfig=lab.plane.kubeconfig)


def address(lab, name, kind="Ingress"):
    return lab.get(kind, name)["status"]["loadBalancer"]["ingress"][0]["hostname"]


def force_out(lab, kind, name):
    lab.patch(kind, name, {"metadata": {"finalizers": None}})
    lab.delete(kind, name)


def test_an_orphan_needs_evidence_from_its_own_cluster(lab, tmp_path):
    retained = {"lbc/retain": "true"}
    lab.apply(ingress(), ingress("lost"), ingress("kept", annotations=retained), nlb("queue", annotations=retained))
    lab.apply(gateway_class(), gateway() | {"metadata": {"name": "gw", "annotations": retained}})
    lab.start()
    lab.settle()
    for kind, name in (("Ingress", "kept"), ("Service", "queue"), ("Gateway", "gw")):
        lab.delete(kind, name)
    lab.settle()
    lab.stop(lab.apps[0])
    force_out(lab, "Ingress", "lost")
    add_albs(lab.sandbox, 1, secure=False)

    def states(*arguments, **keywords):
        result = lab.cli("list", "-o", "json", *arguments, **keywords)
        rows = json.loads(result.stdout)["loadBalancers"]
        return result.exit_code, {row["stack"].rpartition("/")[2]: row["standing"] for row in rows}

    left = {"lost": "orphan", "kept": "retained", "queue": "retained", "gw": "retained"}
    assert states("--orphans") == (0, left)
    assert states(kubeconfig=lab.plane.kubeconfig) == (0, left | {"web": "owned", "app0": "unknown"})
    assert f"{lab.namespace}/queue has gone, and has retained" in lab.cli("doctor").stdout

    config = yaml.safe_load(lab.plane.kubeconfig.read_text())
    config["users"].append({"name": "nobody", "user": {"token": "wrong"}})
    config["contexts"].append({"name": "refused", "context": {"cluster": "sandbox", "user": "nobody"}})
    (both := tmp_path / "kubeconfig").write_text(json.dumps(config))
    assert states("--orphans", "--context=refused", kubeconfig=both) == (1, {})
    assert states("--orphans", "--context=refused", "--context=sandbox", "--context=x", kubeconfig=both) == (1, left)
    lab.sandbox.cluster_name = "other"  # a wrong --cluster-name makes no orphan of that cluster's
    assert "app0" not in states("--orphans")[1]


def test_a_neighbour_shuts_the_public_out(lab):
    lab.apply(
        ingress(host=WWW, paths={"/shop": "web"}, annotations=PUBLIC), ingress("api", host=API, annotations=PUBLIC)
    )
    lab.start()
    lab.settle()
    balancer = lab.aws.balancer()
    assert "Port 80 admits anybody" in lab.cli("explain", f"http://{WWW}/shop/cart").stdout
    assert lab.cli("doctor").exit_code == 0
    for url, said in (
        (f"http://{WWW}/x", "meets no rule"),
        (f"https://{WWW}/", "No listener"),
        ("a.test", "No object"),
    ):
        result = lab.cli("explain", url)
        assert result.exit_code == 1 and said in result.stdout.partition("First broken link")[2], result.stdout

    patch = {"metadata": {"annotations": {"alb.ingress.kubernetes.io/inbound-cidrs": OFFICE}}}
    path = lab.api.path("Ingress", lab.namespace, "api") + "?fieldManager=night-shift"
    lab.api.request("PATCH", path, patch, "application/merge-patch+json")
    lab.settle()
    subjects = (
        f"http://{WWW}/shop",
        WWW,
        f"dualstack.{balancer['DNSName']}.",
        balancer["LoadBalancerArn"],
        "ingress/web",
    )
    for subject in (*subjects, lab.aws.listeners()[80]["ListenerArn"]):
        result = lab.cli("explain", subject)
        assert result.exit_code == 1 and f"only {OFFICE}, as Ingress {lab.namespace}/api asks" in result.stdout, subject
        told = as_admin(lab, "history", subject).stdout
        assert f"Edit of Ingress {lab.namespace}/api, by night-shift" in told, subject
        assert f"0.0.0.0/0, tcp 80 from {OFFICE} → tcp 80 from {OFFICE}" in told
    assert lab.cli("explain", "ingress", "api").exit_code == 0
    assert lab.cli("explain", f"http://{WWW}/shop", "--source-ip=192.0.2.7").exit_code == 0
    assert lab.cli("explain", f"http://{API}/", "--source-ip=203.0.113.7").exit_code == 1
    assert API not in as_admin(lab, "history", WWW).stdout

    for name in ("web", "api"):
        lab.delete("Ingress", name)
    lab.settle()
    for subject in (API, balancer["DNSName"], "ingress/api"):
        changes = json.loads(as_admin(lab, "history", subject, "-o", "json").stdout)["changes"]
        assert any(change["cause"] == "deletion" and "load balancer" in change["change"] for change in changes), subject
    # The lab's clock has skipped ahead, so the last change may lie a little in the future.
    assert wait_for(lambda: "No Event records" in as_admin(lab, "history", API, "--since=0").stdout)
    assert "lbc history" in lab.cli("explain", balancer["DNSName"]).stdout
    refused = lab.cli("history", API)
    assert refused.exit_code == 1 and "forbidden" in refused.output


def test_the_history_of_a_namespace_that_is_deleted_is_kept(lab):
    doomed = lab.add_namespace(f"{lab.namespace}-doomed")
    lab.apply(*({**obj, "metadata": obj["metadata"] | {"namespace": doomed}} for obj in (service(), ingress(host=WWW))))
    lab.start()
    lab.settle()
    dns_name = lab.aws.balancer()["DNSName"]
    lab.api.delete("Namespace", None, doomed)
    lab.delete("Ingress", "web", doomed)
    lab.settle(15)
    assert any(event["reason"] == "Changed" for event in lab.events("web"))
    assert f"Deletion of Ingress {doomed}/web" in as_admin(lab, "history", dns_name).stdout


def test_doctor_names_each_object_that_needs_help(lab):
    protected = {"load-balancer-attributes": "deletion_protection.enabled=true"}
    lab.apply(service("idle"), ingress(), ingress("empty", {"/": "idle"}), ingress("guarded", annotations=protected))
    lab.apply(ingress("edited"), ingress("half", {"/a": "web", "/b": "idle"}), ingress("dangling", {"/": "missing"}))
    lab.apply(gateway_class(), gateway(), ip_targets("web"), ip_targets("idle"))
    lab.apply(route("good", {"/a": "web"}), route("bad", {"/b": "idle"}, hostnames=[API]))
    lab.start()
    lab.settle()
    lab.delete("Ingress", "guarded")
    lab.apply(ingress("edited", annotations={"scheme": "public"}), ingress("typo", ingressClassName="albb"))
    lab.settle()
    lab.stop(lab.apps[0])
    lab.apply(nlb("late"))
    result = lab.cli("doctor", "-o", "json")
    texts = [step["text"] for step in json.loads(result.stdout)["steps"] if step["state"] == "broken"]
    found = {text.split()[1].rpartition("/")[2]: " ".join(text.split()[2:4]).rstrip(":") for text in texts}
    assert result.exit_code == 1 and found == {
        **dict.fromkeys(("empty", "dangling", "bad"), "serves nothing"),
        **dict.fromkeys(("late", "typo"), "has no"),
        "edited": "is held",
        "guarded": "is stuck",
    }
    assert f"HTTPRoute {lab.namespace}/bad" in lab.cli("explain", f"http://{API}/b").stdout
    assert lab.cli("explain", f"http://{address(lab, 'half')}/a").exit_code == 0


@pytest.mark.parametrize("words", [["web"], ["ingress", "../x"], ["http://["], ["a.test", "b.test"], ["\x1b[2J"]])
@pytest.mark.parametrize("command", ["history", "explain"])
def test_a_subject_that_is_none_is_refused_at_once(command, words):
    result = lbc(command, *words)
    assert result.exit_code == 2 and "\x1b" not in result.output
