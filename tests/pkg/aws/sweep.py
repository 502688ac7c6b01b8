"""Has each AWS call of a feature's life go wrong in turn, and compares the outcome with that of an undisturbed life.

`python -m tests.pkg.aws.sweep [FEATURE...]` tries every call in every way. `test_sweep.py` tries some.

A read fails or is denied for 30 s: during a change, for a new leader, and in an audit. Nothing more may be taken away.
At rest nothing may be written, and the address must stay.

A write loses its reply, is sent twice, or is followed by the leader's death, while reads lag by 3 s. No second
certificate may be made, and no other load balancer or listener deleted.
"""

import contextlib
import itertools
import sys
from collections import Counter
from functools import cache

from pkg.aws.operations import NOT_IDEMPOTENT, is_write
from pkg.sandbox.account import AwsFault
from tests.harness.simulation import Crash
from tests.pkg.aws.features import FEATURES, STEPS, Life

# The code with which a read fails, and how many such reads succeed first.
READ_FAULTS = ("InternalFailure", 0), ("AccessDenied", 0), ("AccessDenied", 1)
WRITE_FAULTS = "lost reply", "sent twice", "crash"
AT_REST = "taken over", "audited"  # further steps, in which there is nothing to do
_TAKING_AWAY = "Delete", "Remove", "Revoke", "Deregister", "Disassociate", "Reject"
_RECOVERY_SECONDS = 200


def _life_before(name, step):
    life = Life(name, audit_period=50 if step == "audited" else 0)
    life.take(*STEPS[: 1 if step in AT_REST else STEPS.index(step)])
    life.world.sandbox.calls.clear()
    return life


def _begin(life, step):
    if step == "taken over":
        life.world.restart()
    elif step in STEPS:
        life.begin(step)


def _effects(life, *, of_a_write):
    """How often each call that makes a certificate or takes something away has had its effect.

    After a write of unknown outcome, reads lag. So a removal may be repeated, and a rule's twin made and deleted.
    """
    made = [call for call in life.world.writes() if not call.error and call.operation != "DeleteTags"]
    effects = Counter(call.operation for call in made if call.operation.startswith(_TAKING_AWAY) and not of_a_write)
    effects.update(call.operation for call in made if call.operation in ("DeleteLoadBalancer", "DeleteListener"))
    return effects + Counter({"a new certificate": len(life.certificates_seen)})


@cache
def undisturbed(name, step):
    life = _life_before(name, step)
    _begin(life, step)
    life.world.run(40)
    return life


def _fail_read(life, service, operation, code, successes):
    count = itertools.count()
    return life.world.aws.fail(operation, code, when=lambda call: call.service == service and next(count) >= successes)


def _disturb_write(life, service, operation, fault):
    """The first such call has its effect, and the controller does not learn that."""
    sandbox = life.world.sandbox
    hooks = sandbox.before_call if fault == "sent twice" else sandbox.after_call

    def disturb(call):
        if (call.service, call.operation) != (service, operation):
            return
        hooks.remove(disturb)
        if fault != "sent twice":
            raise Crash if fault == "crash" else AwsFault("InternalFailure")
        with contextlib.suppress(AwsFault):  # botocore's first attempt, whose reply is lost
            sandbox.call(service, operation, **call.params)

    hooks.insert(0, disturb)


def check(name, step, service, operation, fault):
    expected, life = undisturbed(name, step), _life_before(name, step)
    world, of_a_write = life.world, is_write(operation)
    if of_a_write:
        world.lag = 3
        _disturb_write(life, service, operation, fault)
        _begin(life, step)
    else:
        address = life.address()
        mend = _fail_read(life, service, operation, *fault)
        _begin(life, step)
        if step in STEPS:
            world.restart()  # so that nothing is known from an earlier read
        world.run(30)
        if step in AT_REST:
            assert not world.writes(), f"it wrote {world.writes()[0].operation}"
            assert life.address() == address, "the object has lost its address"
        mend()
    world.run(_RECOVERY_SECONDS)
    surplus = _effects(life, of_a_write=of_a_write) - _effects(expected, of_a_write=of_a_write)
    assert not surplus, f"it also made {dict(surplus)}"
    held, due = Counter(life.in_aws()), Counter(expected.in_aws())
    assert held == due, f"AWS has {list(held - due)}, and lacks {list(due - held)}"
    assert (life.asker() is None) == (step == "deleted"), "the object has not gone"


def cases(name):
    for step in (*STEPS, *AT_REST):
        calls = undisturbed(name, step).world.sandbox.calls
        for service, operation in dict.fromkeys((call.service, call.operation) for call in calls):
            for fault in WRITE_FAULTS if is_write(operation) else READ_FAULTS:
                if fault != "sent twice" or (service, operation) not in NOT_IDEMPOTENT:
                    yield name, step, service, operation, fault


def main():
    """A call that an earlier feature has made in the same step is not tried again, unless it reads certificates."""
    tried, failures = set(), 0
    for name in sys.argv[1:] or FEATURES:
        for case in cases(name):
            if (key := case if case[2] == "acm" else case[1:]) not in tried:
                tried.add(key)
                try:
                    check(*case)
                except AssertionError as error:
                    failures += 1
                    print(*case, str(error)[:600], sep=" | ", flush=True)
    print(f"{failures} of {len(tried)} cases failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
