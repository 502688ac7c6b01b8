import threading

import pytest

from benchmarks import soak
from pkg.sandbox.account import AwsFault
from tests.harness.manifests import deployment, ingress, pod, service
from tests.harness.waiting import wait_for


def test_a_short_run_of_faults_ends_converged_with_no_leak(lab):
    with soak.Soak(lab, size=4) as run:
        for fault in (run.aws_errors, run.throttling, run.expired_credentials, run.kill, run.frozen_leader):
            fault(1)
            run.converge()
        run.clean_up()
    assert not lab.leftovers()


@pytest.mark.parametrize("hangs", [True, False], ids=["slow", "failing"])
@pytest.mark.parametrize("operation", ["CreateSecurityGroup", "CreateLoadBalancer", "CreateTargetGroup"])
def test_one_stack_in_trouble_holds_up_no_other(lab, operation, hangs):
    reached, mended = threading.Event(), threading.Event()

    def trouble(call):
        if call.operation == operation and "stuck" in str(call.params) and not mended.is_set():
            reached.set()
            if not hangs:
                raise AwsFault("InternalFailure")
            mended.wait()

    lab.sandbox.before_call.append(trouble)
    lab.apply(deployment(), service(), ingress("stuck"))
    lab.start()
    try:
        wait_for(reached.is_set)
        lab.apply(ingress())
        wait_for(lambda: len(lab.aws.targets()) == 2)
        lab.apply(pod("extra"))
        wait_for(lambda: len(lab.aws.targets()) == 3 and lab.get("Ingress", "web")["status"]["loadBalancer"])
        assert not lab.get("Ingress", "stuck")["status"]["loadBalancer"]
    finally:
        mended.set()
    lab.settle(patience=60)
    assert lab.get("Ingress", "stuck")["status"]["loadBalancer"]
