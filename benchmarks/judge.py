"""`python -m benchmarks.judge`: the judge's share of the CPU of one edit, in a group of 100 rules over 10 namespaces.

The pipeline runs on a `Simulation`, and the time in the sandbox is taken off. No call passes through botocore or HTTP
there, so the share is larger than in a real controller.
"""

import contextlib
import statistics
import time
from collections import Counter
from unittest import mock

from pkg.deploy.plan import refusals
from pkg.ingress.group import Group
from tests.harness import manifests
from tests.harness.simulation import Simulation
from tests.pkg.deploy.tenants import CERTIFICATE, COMPANY, INTERNAL, SIGN_IN, WEB_ACLS

MEMBERS = 10
PATHS = 10  # of each member
EDITS = 100


def member(number, last_path="/last"):
    """Every member asks for the scheme, the sources and the web ACL, and every second one for a sign-in."""
    annotations = {
        "group.name": "shared",
        "listen-ports": [{"HTTPS": 443}],
        "certificate-arn": CERTIFICATE,
        "scheme": INTERNAL,
        "inbound-cidrs": COMPANY,
        "wafv2-acl-arn": WEB_ACLS["strict"],
    }
    if number % 2:
        annotations |= SIGN_IN
    paths = dict.fromkeys([*(f"/p{path}" for path in range(PATHS - 1)), last_path], "web")
    ingress = manifests.ingress("app", paths, host=f"h{number}.example.com", annotations=annotations)
    return manifests.placed(f"team{number}", ingress)[0]


def deployed_group():
    world = Simulation()
    world.sandbox.quota_values["TooManyRules"] = 200  # an edit makes its new rule before the old one goes
    world.sandbox.add_certificate(arn=CERTIFICATE)
    world.sandbox.add_web_acl("strict", WEB_ACLS["strict"])
    for number in range(MEMBERS):
        world.add_backend("web", f"team{number}")
    world.deploy(*map(member, range(MEMBERS)), seconds=60)
    return world


def edit(world, count):
    """Replaces one path of one member. Returns the AWS calls that it takes."""
    first_call = len(world.sandbox.calls)
    world.deploy(member(count % MEMBERS, f"/edit{count}"), seconds=2)
    calls = [call.operation for call in world.sandbox.calls[first_call:]]
    assert "CreateRule" in calls, "the edit was held"
    return calls


@contextlib.contextmanager
def timed(owner, function_name, seconds, part):
    """Adds the CPU time in a function to `seconds[part]`."""
    function = getattr(owner, function_name)

    def timing(*arguments, **keywords):
        started = time.process_time()
        try:
            return function(*arguments, **keywords)
        finally:
            seconds[part] += time.process_time() - started

    with mock.patch.object(owner, function_name, timing):
        yield


def measured_edit(world, count):
    seconds = Counter()
    with (
        timed(world, "run", seconds, "all"),
        timed(world, "_answer", seconds, "sandbox"),
        timed(Group, "_intents", seconds, "intents"),
        timed(refusals, "judgement_of", seconds, "judge"),
    ):
        calls = edit(world, count)
    return {
        "AWS calls": len(calls),
        "controller: CPU ms": 1000 * (seconds["all"] - seconds["sandbox"]),
        "intents: CPU ms": 1000 * seconds["intents"],
        "judge: CPU ms": 1000 * seconds["judge"],
        "intents and judge: percent": 100
        * (seconds["intents"] + seconds["judge"])
        / (seconds["all"] - seconds["sandbox"]),
    }


if __name__ == "__main__":
    world = deployed_group()
    figures = [measured_edit(world, count) for count in range(EDITS)]
    print(f"The median of {EDITS} edits")
    for name in figures[0]:
        print(f"{name:<48}{statistics.median(of_edit[name] for of_edit in figures):10.2f}")
