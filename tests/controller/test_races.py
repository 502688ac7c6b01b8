"""The three races, each forced. Each mechanism is also taken out once, to show that the race then bites."""

import threading

import pytest

from controller.daemon.pipeline import Pipeline
from controller.reconcilers import stack
from pkg.backend.watcher import PodWatcher
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SERVICE
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.pods import POD
from tests.harness.manifests import binding, deployment, ingress, nlb, pod, service
from tests.harness.waiting import wait_for


class Stall:
    """A handler that holds up its cache, as a slow one would, at the first object that `when` accepts."""

    def __init__(self, cache, when):
        self.when, self.reached, self.released = when, threading.Event(), threading.Event()
        cache.subscribe(self)

    def __call__(self, old, new, initial):
        if self.when((new or old).name):
            self.reached.set()
            self.released.wait(60)


def two_bindings(lab):
    source = lab.sandbox.add_security_group(name="balancer")
    for name, port in (("a", 8080), ("b", 9090)):
        rule = {"from": [{"securityGroup": {"groupID": source}}], "ports": [{"port": port}]}
        lab.apply(binding(lab.sandbox.add_target_group(name=name), name, networking={"ingress": [rule]}))
    lab.apply(deployment(), service())


def second_controller(lab):
    """Not yet started, on a converged state whose node rule needs both bindings."""
    two_bindings(lab)
    lab.start()
    lab.settle()
    assert lab.aws.node_rules() == {(8080, 9090)}
    lab.stop(lab.apps[0])
    lab.sandbox.calls.clear()
    return lab.build("--enable-leader-election=false")


def test_nothing_reconciles_while_a_handler_is_behind_the_first_list(lab):
    app = second_controller(lab)
    stall = Stall(app.caches[BINDING], lambda name: name == "a")
    app.start()
    wait_for(lambda: stall.reached.is_set() and app.unready() == ["targetgroupbindings are not listed yet"])
    assert app.pipeline is None
    stall.released.set()
    lab.settle(patience=400)
    assert not lab.sandbox.writes()


@pytest.mark.parametrize("mechanism", [True, False])
def test_node_rules_are_never_computed_from_part_of_the_bindings(lab, monkeypatch, mechanism):
    app = second_controller(lab)
    cache, halfway, released = app.caches[BINDING], threading.Event(), threading.Event()

    def slowly(pages):
        for objects, version in pages:
            yield objects[:1], version
            if not mechanism:  # the list has ended, though the handlers have seen only some of it
                cache.synced.set()
            halfway.set()
            released.wait(60)
            yield objects[1:], version

    monkeypatch.setattr(cache, "replace", lambda pages, replace=cache.replace: replace(slowly(pages)))
    app.start()
    wait_for(halfway.is_set)
    if not mechanism:
        wait_for(lambda: lab.clock.skip(10) or lab.aws.node_rules() == {(8080, 8080)})
    released.set()
    lab.settle(patience=400)
    assert bool(lab.sandbox.writes()) is not mechanism


def test_workers_of_a_new_leader_wait_for_an_informer_that_starts_late(lab):
    two_bindings(lab)
    app = lab.start()
    lab.settle()
    lab.sandbox.calls.clear()
    app.caches[BINDING].synced.clear()
    lab.delete("TargetGroupBinding", "b")
    wait_for(lambda: any(call.operation == "DeregisterTargets" for call in lab.sandbox.calls))
    lab.settle(patience=0)
    assert lab.aws.node_rules() == {(8080, 9090)}
    app.caches[BINDING].synced.set()
    lab.settle(patience=700)
    assert lab.aws.node_rules() == {(8080, 8080)}


@pytest.mark.parametrize("mechanism", [True, False])
def test_a_status_that_the_old_leader_never_wrote_is_written_by_the_new_one(lab, monkeypatch, mechanism):
    lab.apply(deployment(), nlb())
    leader = lab.start()
    lab.settle()
    follower = lab.start()
    assert follower.pipeline is None
    leader.pipeline.statuses.workers.queue.close()  # its writer gets no further
    lab.patch("Service", "web", {"status": {"loadBalancer": {"ingress": None}}}, "status")
    wait_for(lambda: "hostname" not in repr(follower.caches[SERVICE].get(f"{lab.namespace}/web").status))
    if not mechanism:  # as if only changes woke a reconciler
        changed = stack.StackReconciler._object_changed
        monkeypatch.setattr(stack.StackReconciler, "_object_changed", lambda *a: a[3] or changed(*a))
    lab.stop(leader)
    wait_for(lambda: isinstance(follower.pipeline, Pipeline))
    lab.settle()
    shown = lab.get("Service", "web")["status"]["loadBalancer"].get("ingress")
    assert (lab.aws.balancer()["DNSName"] in str(shown)) is mechanism


def test_a_follower_writes_nothing(lab):
    lease = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
    lab.apply({"kind": "Lease", "metadata": {"name": "aws-load-balancer-controller-leader"}, "spec": lease})
    app = lab.start()
    lab.apply(deployment(), service(), ingress())
    wait_for(lambda: len(app.caches[POD]) == 2)
    assert not lab.sandbox.writes() and not lab.api_writes()
    lab.patch("Lease", "aws-load-balancer-controller-leader", {"spec": {"holderIdentity": ""}})
    lab.settle()
    assert lab.aws.route() == "web"


@pytest.mark.parametrize(("requeue", "watcher"), [(True, False), (False, True), (False, False)])
def test_an_endpoint_that_is_ahead_of_the_pod_cache_is_registered_by_either_mechanism(lab, requeue, watcher):
    lab.apply(service(), binding(lab.sandbox.add_target_group(name="web")))
    app = lab.start(tuning={"missing_pod_delay": 5 if requeue else 86400})
    lab.settle()
    if not watcher:
        app.pipeline.bindings.stop_watching_pods()
    stall = Stall(app.caches[POD], lambda name: name == "decoy")
    lab.apply(pod("decoy", app="other"))
    wait_for(stall.reached.is_set)
    lab.apply(pod())
    queue = app.pipeline.bindings.workers[0].queue
    slices, key = app.caches[endpoints_kind(True)], f"{lab.namespace}/web-0"
    wait_for(lambda: any(e.ready for found in slices.find("pod", key) for s in found.subsets for e in s.endpoints))
    wait_for(lambda: queue.idle and (queue.next_due() or 0) > 1)
    assert not lab.aws.targets()
    stall.released.set()
    lab.settle(patience=0)
    lab.settle(patience=25 if requeue else 0)
    assert lab.aws.targets() == ({lab.get("Pod", "web-0")["status"]["podIP"]} if requeue or watcher else set())


def test_a_switch_waits_for_a_group_whose_pods_the_cache_lacks(lab):
    arn = lab.sandbox.add_target_group(name="next")
    lab.apply(deployment(), service(), ingress(), service("next"), binding(arn, "next", service="next"))
    app = lab.start()
    lab.settle()
    stall = Stall(app.caches[POD], lambda name: name == "decoy")
    lab.apply(pod("decoy", app="other"))
    wait_for(stall.reached.is_set)
    lab.apply(pod("next-0", app="next"))
    slices, key = app.caches[endpoints_kind(True)], f"{lab.namespace}/next-0"
    wait_for(lambda: any(e.ready for found in slices.find("pod", key) for s in found.subsets for e in s.endpoints))
    lab.sandbox.calls.clear()
    action = {"actions.next": {"type": "forward", "targetGroupARN": arn}}
    lab.apply(ingress(paths={"/": ("next", "use-annotation")}, annotations=action))
    queue = app.pipeline.stacks[0].workers.queue
    wait_for(lambda: lab.sandbox.writes() and queue.idle)
    route_meanwhile = lab.aws.route()
    stall.released.set()
    lab.settle(patience=60)
    assert (route_meanwhile, lab.aws.action()["ForwardConfig"]["TargetGroups"][0]["TargetGroupArn"]) == ("web", arn)


def test_a_pod_change_wakes_only_its_bindings(lab):
    for name in ("web", "api"):
        lab.apply(
            pod(f"{name}-0", app=name),
            service(name),
            binding(lab.sandbox.add_target_group(name=name), name, service=name),
        )
    app = lab.start()
    lab.settle()
    woken = []
    watcher = PodWatcher(app.caches, endpoints_kind(True), lambda key, priority: woken.append(key))
    app.caches[POD].subscribe(watcher.changed, replay=False)
    lab.patch("Pod", "web-0", {"metadata": {"annotations": {"irrelevant": "yes"}}})
    lab.apply(pod("other", app="other"))
    lab.settle()
    assert not woken
    lab.patch("Pod", "web-0", {"metadata": {"annotations": {"sandbox.lbc/ready": "false"}}})
    lab.settle()
    assert set(woken) == {f"{lab.namespace}/web"}
    assert lab.aws.targets() == {lab.get("Pod", "api-0")["status"]["podIP"]}
