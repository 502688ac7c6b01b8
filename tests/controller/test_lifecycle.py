"""Whole lives of load balancers, and what each step costs in AWS calls."""

import json
import os
import signal
from pathlib import Path

import pytest

from pkg.runtime.election import LeaseTiming
from tests.harness.manifests import binding, deployment, ingress, nlb, pod, service
from tests.harness.process import http_get
from tests.harness.waiting import wait_for


def pod_addresses(lab):
    return {item["status"]["podIP"] for item in lab.list("Pod")}


def operations(lab):
    found = [call.operation for call in lab.sandbox.calls]
    lab.sandbox.calls.clear()
    return found


@pytest.mark.parametrize("objects", [[service(), ingress()], [nlb()]], ids=["alb", "nlb"])
def test_a_load_balancer_is_made_served_and_removed_without_a_trace(lab, objects):
    kind = objects[-1]["kind"]
    lab.sandbox.page_size, lab.sandbox.shuffle = 1, True
    lab.start(webhooks=True)
    lab.apply(deployment(), *objects)
    lab.settle()
    stored = lab.get(kind, "web")
    assert stored["status"]["loadBalancer"]["ingress"][0]["hostname"] == lab.aws.balancer()["DNSName"]
    assert json.loads(stored["metadata"]["annotations"]["lbc/status"])["applied"]
    assert lab.aws.targets() == pod_addresses(lab) and lab.aws.node_rules() == {(8080, 8080)}
    lab.delete(kind, "web")
    lab.settle(patience=30)
    assert not lab.get(kind, "web") and not lab.leftovers()


def test_a_second_pass_and_an_audit_write_nothing(lab):
    certificate = lab.sandbox.add_certificate("example.com")
    odd = {"inbound-cidrs": "10.1.2.3/8", "certificate-arn": certificate, "group.name": "g", "tags": "b=1,a=2"}
    lab.apply(deployment(), service(), ingress(host="example.com", annotations=odd), nlb("db"), deployment("db"))
    lab.apply(ingress("nodes", annotations={"target-type": "instance"}))
    lab.start()
    lab.settle()
    lab.sandbox.shuffle = True
    written = len(lab.sandbox.writes()), len(lab.api_writes())
    lab.restart()
    lab.settle()
    read, logged = len(lab.sandbox.calls), len(lab.records)
    lab.settle(patience=700)
    assert len(lab.sandbox.calls) > read and len(lab.records) == logged
    assert (len(lab.sandbox.writes()), len(lab.api_writes())) == written


def test_the_calls_that_each_operation_costs(lab):
    paths = {f"/p{number}": "web" for number in range(10)}
    lab.apply(deployment(replicas=3), service(), ingress(paths=paths))
    for number in range(30):
        lab.sandbox.add_target_group(f"somebody-elses-{number}")
    lab.start()
    lab.settle()
    operations(lab)
    lab.apply(pod("extra"))
    lab.settle()
    assert operations(lab) == ["RegisterTargets"]
    lab.delete("Pod", "extra")
    lab.settle()
    assert operations(lab) == ["DeregisterTargets"]
    lab.apply(ingress(paths=paths | {"/a/longer/path": "web"}))
    lab.settle()
    assert len(operations(lab)) <= 5
    lab.apply(ingress("second"))
    lab.settle()
    assert len(operations(lab)) <= 12


def test_instance_targets_leave_a_node_that_is_about_to_go(lab):
    lab.apply(deployment(), service(), ingress(annotations={"target-type": "instance"}))
    lab.start()
    lab.settle()
    assert len(lab.aws.targets()) == 3
    lab.patch("Node", "node-a", {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}})
    lab.patch(
        "Node", "node-b", {"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": ""}}}
    )
    lab.settle()
    assert lab.aws.targets() == {lab.get("Node", "node-c")["spec"]["providerID"].rpartition("/")[2]}


@pytest.mark.parametrize("thread", [min, max], ids=["main thread", "another thread"])
def test_a_process_serves_its_probes_and_hands_over_its_lease_on_sigterm(lab, thread):
    process = lab.spawn()
    lab.apply(deployment(), service(), ingress())
    wait_for(lambda: len(lab.aws.targets()) == 2)
    assert http_get(process.ports["probes"], "/healthz")[0] == 200
    assert (
        'controller_runtime_reconcile_total{controller="ingress"' in http_get(process.ports["metrics"], "/metrics")[1]
    )
    tasks = Path(f"/proc/{process.pid}/task")
    os.kill(thread(int(task.name) for task in tasks.iterdir()) if tasks.exists() else process.pid, signal.SIGTERM)
    assert process.wait(10) == 0 and lab.leader() is None
    assert process.logs()


@pytest.mark.parametrize("meddling", ["none", "annotate", "delete"])
def test_a_leader_reads_its_lease_again_only_if_somebody_has_touched_it(lab, meddling):
    def requests(verb):
        return [one for one in lab.plane.requests_by(lab.user) if (one.resource, one.verb) == ("leases", verb)]

    name = "aws-load-balancer-controller-leader"
    app = lab.start(lease_timing=LeaseTiming(renew=0.05))
    pipeline = app.pipeline
    if meddling == "annotate":
        lab.patch("Lease", name, {"metadata": {"annotations": {"note": "kept"}}})
    elif meddling == "delete":
        lab.delete("Lease", name)
    before = len(requests("update"))
    wait_for(lambda: len(requests("update")) > before + 5)
    assert app.pipeline is pipeline and lab.leader() == app.election.identity
    assert len(requests("get")) == 1 + (meddling != "none")
    assert ("kept" in str(lab.get("Lease", name))) is (meddling == "annotate")


def test_a_watched_namespace_leaves_the_rest_alone(lab):
    other = lab.add_namespace(f"{lab.namespace}-other")
    theirs = [
        obj | {"metadata": obj["metadata"] | {"namespace": other}} for obj in (deployment(), service(), ingress())
    ]
    lab.apply(*theirs, deployment(), service(), ingress())
    lab.start()
    lab.settle()
    lab.restart(f"--watch-namespace={lab.namespace}")
    lab.delete("Ingress", "web")
    lab.settle(patience=700)
    assert lab.aws.route() == "web" and lab.aws.node_rules() == {(8080, 8080)}


def test_a_restart_looks_first_at_the_endpoints_that_changed_last(lab):
    for name in (f"s{number}" for number in range(12)):
        lab.apply(service(name), binding(lab.sandbox.add_target_group(name=name), name, service=name))
    lab.start()
    lab.settle()
    lab.stop(lab.apps[0])
    lab.apply(pod(app="s9"))
    wait_for(lambda: '"ready": true' in json.dumps(lab.list("EndpointSlice")))
    lab.sandbox.calls.clear()
    lab.start("--targetgroupbinding-max-concurrent-reconciles=1")
    lab.settle()
    asked = [call.params["TargetGroupArn"] for call in lab.sandbox.calls if call.operation == "DescribeTargetHealth"]
    assert len(set(asked)) == 12 and "/s9/" in str(asked[:3])
