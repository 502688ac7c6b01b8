import pytest

from pkg.backend.readiness import PATIENCE, GroupState, by_health
from pkg.model.targets import LONGEST_REGISTRATION, Health

FAILING = Health("unhealthy", "Target.Timeout")
CHECKING = Health("initial", "Elb.InitialHealthChecking")
REGISTERING = Health("initial", "Elb.RegistrationInProgress")


def never_served(waited, **facts):
    return GroupState(has_served=False, waited=waited, **facts)


@pytest.mark.parametrize(
    ("health", "group", "is_open", "reason"),
    [
        ([Health("healthy")], GroupState(), True, ""),
        ([Health("healthy"), FAILING], GroupState(), False, "Target.Timeout"),
        ([FAILING], GroupState(waited=10**6, has_given_up=True), False, "Target.Timeout"),
        ([FAILING], GroupState(has_no_load_balancer=True), True, "NoLoadBalancer"),
        ([FAILING], never_served(PATIENCE - 1), False, "Target.Timeout"),
        ([FAILING], never_served(PATIENCE), True, "NeverHealthy"),
        ([FAILING], never_served(0, has_given_up=True), True, "NeverHealthy"),
        ([CHECKING], never_served(PATIENCE), True, "NeverHealthy"),
        ([CHECKING], never_served(PATIENCE, fails_open=True, has_given_up=True), False, CHECKING.reason),
        ([REGISTERING], never_served(PATIENCE, has_given_up=True), False, REGISTERING.reason),
        ([REGISTERING], never_served(LONGEST_REGISTRATION), True, "NeverHealthy"),
    ],
)
def test_the_gate_of_a_registered_pod(health, group, is_open, reason):
    assert by_health(health, group)[:2] == (is_open, reason)
