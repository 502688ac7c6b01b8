import pytest

from pkg.deploy.change import Verb
from pkg.deploy.failures import Failures
from pkg.deploy.quotas import Allowance, Quota
from pkg.k8s.api import ApiError
from pkg.model.problems import ConfigError
from tests.pkg.deploy.values import A, B, C, aws_error, change, failures_after

REFUSAL, QUOTA, THROTTLING = aws_error("ValidationError"), aws_error("TooManyRules"), aws_error("Throttling")
TRANSIENT = aws_error("PriorityInUse")
MEMBERS = A, B, C


def fail_again(failures, failed, error=REFUSAL):
    return failures.after_failure(failed, error, is_in_the_way=True, separable=MEMBERS)[0]


def only(failures):
    (failure,) = failures
    return failure


@pytest.mark.parametrize(
    ("error", "delays"),
    [
        pytest.param(REFUSAL, [20, 40, 60, 60], id="a refusal"),
        pytest.param(QUOTA, [20, 40, 80, 160, 320, 600, 600], id="a quota"),
        pytest.param(aws_error("AccessDenied"), [20, 20, 20], id="a missing permission"),
        pytest.param(aws_error("ResourceInUse"), [0.5, 1, 2, 4, 5, 5], id="in use"),
        pytest.param(THROTTLING, [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 20], id="throttling"),
    ],
)
def test_the_delay_before_each_retry(error, delays):
    failures, now = Failures(), 0
    for delay in delays:
        failures = failures.at_start_of_pass({}, now)
        for _round in range(2):  # a second failure in one pass is not counted
            failures, _ = failures.after_failure(change(A), error, is_in_the_way=False, separable=MEMBERS)
        assert failures.seconds_until_retry(now) == pytest.approx(delay)
        now = only(failures).retry_at


@pytest.mark.parametrize(
    ("verb", "error", "is_refusal", "told"),
    [
        (Verb.CREATE, REFUSAL, True, "AWS refused to create rule x"),
        (Verb.CREATE, QUOTA, True, "Have the quota raised"),
        (Verb.CREATE, aws_error("AccessDenied"), False, "could not create rule x: AWS denied"),
        (Verb.CREATE, TRANSIENT, False, "It is tried again"),
        (Verb.CREATE, ApiError(403, "no"), True, "the API server refused to create rule x"),
        (Verb.CREATE, ApiError(503, "no"), False, "It is tried again"),
        (Verb.CREATE, ConfigError("the name is taken", "Choose another"), True, "the name is taken"),
        (Verb.DELETE, ConfigError("it is protected", "Lift that"), False, "it is protected"),
    ],
)
def test_what_its_owner_is_told(verb, error, is_refusal, told):
    failure = only(failures_after(change(A, verb=verb), error))
    assert failure.is_refusal == is_refusal
    assert told in str(failure.explained())


def test_the_suspects_of_a_shared_write_are_set_aside_in_turn_and_then_nobody():
    shared = change(A, B, verb=Verb.UPDATE, suspects=((A,), (B,)))
    failures, turns = Failures(), []
    for _ in range(5):
        failures = fail_again(failures, shared)
        turns.append(sorted(failures.set_aside))
    assert turns == [[B], [A], [A, B], [], []]
    assert only(failures).owners_to_tell == (A, B)
    assert list(fail_again(failures.at_start_of_pass({}, 20), shared).set_aside) == [B]


def test_a_member_stays_aside_when_the_write_fails_for_anothers_setting_too():
    failures = fail_again(Failures(), change(C, verb=Verb.UPDATE, suspects=((C,),)))
    failures = fail_again(failures, change(B, verb=Verb.UPDATE, suspects=((B,),)))
    assert set(failures.set_aside) == set(only(failures).owners_to_tell) == {B, C}


@pytest.mark.parametrize(
    ("owners", "separable", "set_aside"),
    [((B,), (A, B), [B]), ((A,), (A,), []), ((A, B), (A, B), []), ((C,), (A, B), []), ((), (A, B), [])],
)
def test_somebody_must_be_left_to_build_the_stack_for(owners, separable, set_aside):
    assert (
        list(failures_after(change(*owners), REFUSAL, is_in_the_way=True, separable=separable).set_aside) == set_aside
    )


@pytest.mark.parametrize(
    ("error", "seconds", "is_set_aside"), [(TRANSIENT, 4, False), (TRANSIENT, 5, True), (THROTTLING, 500, False)]
)
def test_an_error_that_should_pass_is_given_time_to(error, seconds, is_set_aside):
    failures = fail_again(Failures(), change(B), error)
    failures = fail_again(failures.at_start_of_pass({}, seconds), change(B), error)
    assert bool(failures.set_aside) == is_set_aside


@pytest.mark.parametrize(
    ("owners", "asked", "is_kept"),
    [
        pytest.param((B,), {A: 1, B: 1}, True, id="no edit"),
        pytest.param((B,), {A: 2, B: 1}, True, id="a neighbour's edit"),
        pytest.param((B,), {A: 1, B: 2}, False, id="its owner's edit"),
        pytest.param((B,), {A: 1}, False, id="its owner has gone"),
        pytest.param((), {A: 2, B: 1}, False, id="with no owner, anybody's edit"),
    ],
)
def test_an_edit_ends_the_wait_for_a_retry(owners, asked, is_kept):
    failures = fail_again(Failures(asked={A: 1, B: 1}), change(*owners))
    assert bool(failures.at_start_of_pass(asked, now=1)) == is_kept


@pytest.mark.parametrize(("is_in_the_way", "is_kept"), [(False, False), (True, True)])
def test_a_failure_that_a_pass_does_not_meet_is_over_unless_its_owner_was_left_out(is_in_the_way, is_kept):
    failures = failures_after(change(B), REFUSAL, is_in_the_way=is_in_the_way)
    assert bool(failures.at_start_of_pass({}, now=1).at_end_of_pass()) == is_kept


@pytest.mark.parametrize(
    ("error", "freed_by", "retry_after"), [(QUOTA, (A,), 20), (QUOTA, (B,), 40), (QUOTA, (), 40), (REFUSAL, (A,), 40)]
)
def test_room_that_another_member_frees_brings_a_retry_forward(error, freed_by, retry_after):
    failures = fail_again(failures_after(change(B), error).at_start_of_pass({}, 20), change(B), error)
    deletion = change(*freed_by, verb=Verb.DELETE, frees={Allowance(Quota.RULES): 1})
    assert failures.after_success(deletion).seconds_until_retry(20) == retry_after
