import random
import threading

import pytest
from prometheus_client import REGISTRY

from pkg.sandbox.account import AwsFault
from tests.harness.kubelet import READY_ANNOTATION
from tests.harness.manifests import GATE, binding, deployment, ingress, pod, service
from tests.harness.waiting import wait_for

OPTED_OUT = {"elbv2.k8s.aws/pod-readiness-gate-inject": "disabled"}


def gate(lab, name="web-0"):
    conditions = lab.get("Pod", name)["status"]["conditions"]
    return next((found for found in conditions if found["type"].startswith(GATE)), {})


@pytest.mark.parametrize("protected", [True, False])
def test_a_rollout_has_no_bad_moment_with_gates_and_safe_termination(lab, protected):
    """A moment is bad if the load balancer could pick a dead pod, or has fewer than two healthy targets."""
    lab.add_namespace(lab.namespace, {} if protected else OPTED_OUT)
    lab.sandbox.seconds_to_healthy, lab.sandbox.deregistration_lag, lab.sandbox.drain_seconds = 1, 0.5, 1
    lab.kubelet.time_scale = 0.2
    lab.start(webhooks=True)
    strategy = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}
    lab.apply(service(), ingress())
    lab.settle()
    lab.apply(deployment(strategy=strategy))
    arn = lab.aws.groups()[0]["TargetGroupArn"]

    def healthy():
        found = lab.aws.elb("DescribeTargetHealth", TargetGroupArn=arn)["TargetHealthDescriptions"]
        return {item["Target"]["Id"] for item in found if item["TargetHealth"]["State"] == "healthy"}

    old = wait_for(lambda: len(found := healthy()) == 2 and found)
    bad = []

    def finished():
        dead = [ip for ip, _ in lab.sandbox.receiving(arn) if not lab.kubelet.is_alive(ip)]
        bad.extend(["dead pod"] * bool(dead) + ["too few"] * (len(healthy()) < 2))
        return len(healthy() - old) == 2 and not any(map(lab.kubelet.is_alive, old))

    lab.apply(deployment(image="next", strategy=strategy))
    wait_for(finished, 60)
    assert bool(bad) is not protected


def test_a_pod_that_is_older_than_its_binding_is_gated_and_told_why_it_waits(lab):
    lab.start(webhooks=True)
    lab.sandbox.seconds_to_healthy = 25
    mend = lab.aws.fail("CreateTargetGroup")
    lab.apply(service(), ingress())
    lab.settle(patience=0)
    lab.apply(pod())
    lab.settle()
    assert gate(lab)["reason"] == "WaitingForBinding"
    mend()
    lab.settle(patience=15)
    assert gate(lab)["status"] == "False" and gate(lab)["reason"].startswith("Elb.")
    lab.settle(patience=70)
    assert (gate(lab)["status"], gate(lab).get("reason")) == ("True", None)


def test_a_gate_is_counted_once_when_it_opens(lab):
    lab.apply(service(), ingress())
    lab.start()
    lab.settle()
    name = lab.list("TargetGroupBinding")[0]["metadata"]["name"]
    lab.sandbox.seconds_to_healthy = 20
    lab.apply(pod(gates=[name]))
    lab.settle()
    lab.restart()
    lab.clock.skip(30)
    lab.settle(patience=30)
    labels = {"namespace": lab.namespace, "name": name}
    assert REGISTRY.get_sample_value("awslbc_readiness_gate_ready_seconds_count", labels) == 1


def test_a_gate_whose_binding_never_comes_is_released(lab):
    lab.start()
    lab.apply(pod(gates=["never"]))
    lab.settle(patience=15)
    assert gate(lab)["status"] == "False"
    lab.settle(patience=30)
    assert (gate(lab)["status"], gate(lab)["reason"]) == ("True", "NoBinding")


def test_a_group_that_has_lost_its_load_balancer_opens_its_gates_after_a_minute(lab):
    lab.apply(pod("earlier", gates=["web"]))
    lab.patch("Pod", "earlier", {"status": {"conditions": [{"type": GATE + "web", "status": "True"}]}}, "status")
    lab.apply(service(), binding(lab.sandbox.add_target_group(name="web")), pod(gates=["web"]))
    lab.start()
    lab.settle(patience=40)
    assert gate(lab)["status"] == "False"
    lab.settle(patience=40)
    assert (gate(lab)["status"], gate(lab)["reason"]) == ("True", "NoLoadBalancer")


class Everything:
    def __contains__(self, target):
        return True


@pytest.mark.parametrize("trouble", ["fails its checks", "has no load balancer", "does not exist"])
def test_a_group_that_has_never_had_a_healthy_target_stalls_no_rollout(lab, trouble):
    lab.sandbox.failing_targets = Everything()
    arn = lab.sandbox.add_target_group(name="own")
    if trouble == "does not exist":
        lab.aws.elb("DeleteTargetGroup", TargetGroupArn=arn)
    lab.apply(service(), ingress() if trouble == "fails its checks" else binding(arn))
    lab.start(webhooks=True)
    lab.settle()
    lab.apply(pod())
    lab.settle(patience=10)
    assert gate(lab)["status"] == "False"
    lab.settle(patience=30)
    assert (gate(lab)["status"], gate(lab)["reason"]) == ("True", "NeverHealthy")

    lab.restart(webhooks=True)
    lab.apply(pod("next"))
    lab.settle(patience=5)
    assert gate(lab, "next")["status"] == "True"


def test_a_backend_that_a_paused_ingress_has_yet_to_get_stalls_no_rollout(lab):
    lab.apply(service(), service("api"), ingress())
    lab.start(webhooks=True)
    lab.settle()
    edited = ingress(paths={"/": "web", "/api": "api"})
    edited["metadata"]["annotations"]["lbc/paused"] = "true"
    lab.apply(edited)
    lab.settle()
    for name, patience in (("first", 35), ("second", 3)):
        lab.apply(pod(name, app="api"))
        lab.settle(patience=patience)
        conditions = lab.get("Pod", name)["status"]["conditions"]
        assert {condition["type"]: condition["status"] for condition in conditions}["Ready"] == "True"


@pytest.mark.parametrize("old_pod", ["is healthy and has no gate", "has an open gate and fails now"])
def test_a_group_that_has_served_keeps_a_failing_pod_shut_through_a_restart(lab, old_pod):
    lab.apply(service(), ingress())
    lab.start()
    lab.settle()
    name = lab.list("TargetGroupBinding")[0]["metadata"]["name"]
    lab.apply(pod("old", gates=[name] if "open gate" in old_pod else []))
    lab.settle()
    lab.stop(lab.apps[0])
    lab.apply(pod(gates=[name]))
    address = wait_for(lambda: lab.get("Pod", "web-0")["status"].get("podIP"))
    lab.sandbox.failing_targets = Everything() if "fails now" in old_pod else {address}
    lab.start()
    lab.settle(patience=45)
    assert gate(lab)["status"] == "False"


def test_a_rejected_target_is_named_and_delays_no_other(lab):
    lab.apply(deployment(replicas=4), service())
    lab.start()
    lab.settle()
    bad, *good = (item["status"]["podIP"] for item in lab.list("Pod"))
    mend = lab.aws.fail("RegisterTargets", "InvalidTarget", lambda call: f"'{bad}'" in str(call.params))
    lab.apply(binding(lab.sandbox.add_target_group(name="web")))
    lab.settle()
    assert lab.aws.targets() == set(good) and bad in str(lab.warnings("web"))
    mend()
    lab.settle(patience=30)
    assert bad in lab.aws.targets()


@pytest.mark.parametrize("keep", [True, False])
def test_old_pods_stay_for_a_while_when_a_selector_flips(lab, keep):
    annotations = {} if keep else {"lbc/hold-old-targets": "false"}
    lab.apply(pod(), pod("next", app="next"), service(annotations=annotations), ingress())
    lab.start()
    lab.settle()
    old, new = (lab.get("Pod", name)["status"]["podIP"] for name in ("web-0", "next"))
    lab.sandbox.failing_targets = {new}
    lab.apply(service(annotations=annotations, selector={"app": "next"}))
    lab.settle(patience=10)
    assert (old in lab.aws.targets()) is keep
    lab.settle(patience=30)
    assert (
        lab.aws.targets() == {new} and bool(lab.warnings(lab.list("TargetGroupBinding")[0]["metadata"]["name"])) is keep
    )


def test_node_rules_widen_first_and_narrow_late(lab):
    other = pod("other")
    other["spec"]["containers"][0]["ports"][0]["containerPort"] = 9090
    lab.apply(pod(), service(ports=[{"port": 80, "targetPort": "http"}]), ingress())
    lab.start()
    lab.settle()
    seen = []
    lab.sandbox.before_call.append(
        lambda call: call.operation == "RegisterTargets" and seen.append(lab.aws.node_rules())
    )
    lab.apply(other)
    lab.settle()
    assert (8080, 9090) in seen[0]
    lab.delete("Pod", "other")
    lab.settle(patience=200)
    assert lab.aws.node_rules() == {(8080, 9090)}
    lab.settle(patience=120)
    assert lab.aws.node_rules() == {(8080, 8080)}


@pytest.mark.parametrize("seed", range(3))
def test_targets_converge_whatever_the_order_of_events_and_never_lose_a_good_pod(lab, seed):
    chance, serving, wrongly = random.Random(seed), set(), []
    lab.apply(service(), binding(lab.sandbox.add_target_group(name="web")))
    app = lab.start()
    valves = [threading.Event() for _ in range(3)]
    for valve, cache in zip(
        valves, (c for c in app.caches if c.kind.name in ("Pod", "EndpointSlice", "Node")), strict=True
    ):
        valve.set()
        cache.subscribe(lambda *_, valve=valve: valve.wait(30), replay=False)

    def meddle(call, faults=random.Random(seed)):  # noqa: B008
        if call.operation == "DeregisterTargets":
            wrongly.extend(serving & {target["Id"] for target in call.params["Targets"]})
        if faults.random() < 0.15:
            raise AwsFault("InternalFailure")

    lab.sandbox.before_call.append(meddle)
    lab.sandbox.after_call.append(meddle)
    pods = {}
    for step in range(30):
        valve = chance.choice(valves)
        (valve.clear if chance.random() < 0.4 else valve.set)()
        name, action = f"web-{chance.randrange(6)}", chance.choice(["delete", "fail", "node"])
        if name not in pods:  # a name comes back under a new UID
            lab.apply(pod(name))
            pods[name] = wait_for(lambda name=name: lab.get("Pod", name)["status"].get("podIP"))
            serving.add(pods[name])
        elif action == "node":
            lab.patch("Node", "node-a", {"metadata": {"labels": {"step": str(step)}}})
        elif action == "fail":
            serving.discard(pods[name])
            lab.patch("Pod", name, {"metadata": {"annotations": {READY_ANNOTATION: "false"}}})
        else:
            serving.discard(pods.pop(name))
            lab.api.delete("Pod", lab.namespace, name, grace=0)
        lab.clock.skip(1)
    for valve in valves:
        valve.set()
    lab.settle(patience=100)
    assert lab.aws.targets() == serving and not wrongly


def test_many_waiting_groups_share_one_budget_of_polls(lab):
    lab.start()
    lab.sandbox.seconds_to_healthy = 3600
    names = [f"s{number}" for number in range(30)]
    lab.apply(*map(service, names), ingress(paths={f"/{name}": name for name in names}))
    lab.settle()
    for found in lab.list("TargetGroupBinding"):
        lab.apply(pod(app := found["spec"]["serviceRef"]["name"], app=app, gates=[found["metadata"]["name"]]))
    lab.settle()
    lab.sandbox.calls.clear()
    started = lab.clock.monotonic()
    lab.settle(patience=20)
    polls = [call.params for call in lab.sandbox.calls if call.operation == "DescribeTargetHealth"]
    assert len({poll["TargetGroupArn"] for poll in polls}) == 30 and all(len(poll["Targets"]) == 1 for poll in polls)
    assert len(polls) <= 30 + 5 * (lab.clock.monotonic() - started)
