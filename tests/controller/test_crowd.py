"""The controller in a cluster with so many pods that it leaves some out."""

from functools import partial

import pytest

from controller.daemon import watching
from pkg.k8s.pods import POD
from tests.harness.manifests import binding, placed, pod, service
from tests.harness.waiting import wait_for


@pytest.fixture
def idle(lab, monkeypatch):
    """A namespace that has two running pods, and no Service."""
    monkeypatch.setattr(watching, "PodInformer", partial(watching.PodInformer, page_size=1))
    namespace = lab.add_namespace(f"{lab.namespace}-idle")
    lab.apply(*placed(namespace, pod("web-0"), pod("web-1")))
    wait_for(lambda: all(found["status"].get("podIP") for found in lab.list("Pod", namespace)))
    return namespace


def test_the_first_binding_of_a_namespace_gets_its_targets_with_no_requeue(lab, idle):
    app = lab.start(tuning={"missing_pod_delay": 86400})
    assert not len(app.caches[POD])
    lab.apply(*placed(idle, binding(lab.sandbox.add_target_group(name="web")), service()))
    wait_for(lambda: lab.aws.targets() == {found["status"]["podIP"] for found in lab.list("Pod", idle)})


def test_a_restart_deregisters_nothing(lab, idle):
    lab.apply(*placed(idle, binding(lab.sandbox.add_target_group(name="web")), service()))
    lab.start()
    lab.settle()
    lab.sandbox.calls.clear()
    lab.restart()
    lab.settle(patience=30)
    assert len(lab.aws.targets()) == 2 and not lab.sandbox.writes()


@pytest.mark.parametrize("is_before_the_start", [True, False])
def test_a_gate_in_a_namespace_with_no_service_and_no_binding_is_opened_in_the_end(lab, idle, is_before_the_start):
    steps = [lambda: lab.apply(*placed(idle, pod("web-2", gates=["nowhere"]))), lab.start]
    for step in steps if is_before_the_start else reversed(steps):
        step()
    wait_for(lambda: "WaitingForBinding" in str(lab.get("Pod", "web-2", idle)["status"]))
    lab.settle(patience=400)
    assert "NoBinding" in str(lab.get("Pod", "web-2", idle)["status"])
