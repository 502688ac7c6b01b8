"""A new binding, for a target group that serves from a machine outside the cluster."""

import pytest

from tests.harness.manifests import binding, pod, service
from tests.harness.waiting import wait_for

MACHINE = "10.0.64.99"


@pytest.fixture
def arn(lab):
    arn = lab.aws.serving_group(MACHINE)
    lab.apply(service())
    return arn


def failing_pod(lab, name="web-0"):
    lab.apply(pod(name))
    address = wait_for(lambda: lab.get("Pod", name)["status"].get("podIP"))
    lab.sandbox.failing_targets.add(address)
    return address


def test_foreign_targets_go_only_once_one_of_its_own_is_healthy(lab, arn):
    address = failing_pod(lab)
    lab.apply(binding(arn, service="wbe"))
    lab.start()
    lab.settle(patience=20)
    assert lab.aws.targets() == {MACHINE}
    lab.apply(binding(arn))
    lab.settle(patience=60)
    assert lab.aws.targets() == {MACHINE, address}
    lab.sandbox.failing_targets.clear()
    lab.settle(patience=30)
    assert lab.aws.targets() == {address}
    assert not lab.get("TargetGroupBinding", "web")["metadata"].get("annotations")
    assert "Something else" not in str(lab.warnings("web"))


def test_a_new_leader_tells_its_own_targets_from_foreign_ones(lab, arn):
    failing_pod(lab)
    lab.apply(binding(arn))
    lab.start()
    lab.settle()
    lab.stop(lab.apps[0])
    address = failing_pod(lab, "next")
    lab.api.delete("Pod", lab.namespace, "web-0", grace=0)
    lab.start()
    lab.settle(patience=20)
    assert lab.aws.targets() == {MACHINE, address}

    lab.stop(lab.apps[0])
    lab.delete("TargetGroupBinding", "web")
    lab.start()
    lab.settle()
    assert lab.aws.targets() == {MACHINE} and not lab.list("TargetGroupBinding")


def test_a_failed_read_of_health_cuts_nothing_and_delays_no_pod(lab, arn):
    failing_pod(lab)
    lab.apply(binding(arn))
    lab.start()
    lab.settle(patience=15)
    mend = lab.aws.fail("DescribeTargetHealth", "AccessDenied")
    lab.apply(pod("next"))
    lab.api.delete("Pod", lab.namespace, "web-0", grace=0)
    lab.settle()
    mend()
    address = lab.get("Pod", "next")["status"]["podIP"]
    assert lab.aws.targets() == {MACHINE, address}
    lab.settle(patience=30)
    assert lab.aws.targets() == {address}


@pytest.mark.parametrize("kind", ["upstream's", "multi-cluster"])
def test_other_bindings_do_as_upstream_does(lab, arn, kind):
    address = failing_pod(lab)
    made = binding(arn, multiClusterTargetGroup=kind == "multi-cluster")
    if kind == "upstream's":
        made["metadata"]["finalizers"] = ["elbv2.k8s.aws/resources"]
    else:
        lab.sandbox.failing_targets.clear()
    lab.apply(made)
    lab.start()
    lab.settle(patience=20)
    assert lab.aws.targets() == ({address} if kind == "upstream's" else {address, MACHINE})
