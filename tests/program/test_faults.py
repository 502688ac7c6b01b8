from benchmarks import soak


def test_a_short_run_of_faults_ends_converged_with_no_leak(lab):
    with soak.Soak(lab, size=4) as run:
        for fault in (run.aws_errors, run.throttling, run.expired_credentials, run.kill, run.frozen_leader):
            fault(1)
            run.converge()
        run.clean_up()
    assert not lab.leftovers()
