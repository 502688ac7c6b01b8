"""Random edits under faults. After every write, each request is routed as before the edit or as after it."""

import random

import pytest

from pkg.sandbox.account import AwsFault
from tests.harness.manifests import deployment, ingress, service

BACKENDS = ("red", "green", "blue")
PATHS = ("/", "/a", "/a/b", "/a/b/c", "/d")
HOSTS = (None, "one.example.com")
REQUESTS = [(path.rstrip("/") + "/x", host) for path in PATHS for host in ("example.com", HOSTS[1])]


def edited(spec, chance):
    """`spec` maps a member to its host and its paths."""
    name = chance.choice("ab")
    host, paths = spec.get(name, (chance.choice(HOSTS), {}))
    paths = {path: to for path, to in paths.items() if chance.random() < 0.7}
    paths |= {chance.choice(PATHS): chance.choice(BACKENDS) for _ in range(2)}
    return name, spec | {name: (host, paths)}


def expected(spec, path, host):
    for _, (only, paths) in sorted(spec.items()):
        matching = [prefix for prefix in paths if only in (None, host) and path.startswith(prefix.rstrip("/") + "/")]
        if matching:
            return paths[max(matching, key=len)]
    return 404


def manifest(spec, name, group="g"):
    return ingress(name, spec[name][1], host=spec[name][0], annotations={"group.name": group})


def shape(lab):
    rules = lab.aws.rules(lab.aws.listeners()[80])
    return [rule.get("Conditions") for rule in rules], len(lab.aws.groups()), lab.aws.node_rules()


@pytest.mark.parametrize("seed", range(4))
def test_no_write_misroutes_and_the_end_equals_a_fresh_deployment(lab, seed):
    chance, faults, misrouted = random.Random(seed), random.Random(seed), []
    for backend in BACKENDS:
        lab.apply(deployment(backend, 1), service(backend))
    name, before = edited({}, chance)
    after = before
    lab.apply(manifest(before, name))
    lab.start()
    lab.settle()

    allowance = []  # few enough for each edit that it can end

    def check(call):
        for request in REQUESTS if call.is_write else ():
            was, will, found = expected(before, *request), expected(after, *request), lab.aws.route(*request)
            # A path that nothing served may get its rule before its targets.
            if found not in (was, will) and not (was == 404 and found == f"{will}!"):
                misrouted.append((call.operation, request, found, before, after))

    def fail(call):
        if allowance and faults.random() < 0.08:
            allowance.pop()
            raise AwsFault("InternalFailure")

    lab.sandbox.after_call += [check, fail]
    lab.sandbox.before_call.append(fail)
    lab.sandbox.consistency_lag = 1
    for _ in range(6):
        name, after = edited(before, chance)
        allowance[:] = range(5)
        lab.apply(manifest(after, name))
        if chance.random() < 0.4:
            lab.settle(patience=0)
            lab.restart("--aws-max-retries=0")
        lab.settle(patience=120)
        assert not misrouted
        assert [lab.aws.route(*request) for request in REQUESTS] == [expected(after, *one) for one in REQUESTS]
        before = after
    lab.sandbox.after_call.clear()
    lab.sandbox.before_call.clear()
    lab.settle(patience=60)
    aged = shape(lab)
    for name in after:
        lab.delete("Ingress", name)
    lab.settle(patience=60)
    assert not lab.leftovers()
    lab.apply(*(manifest(after, name) for name in after))
    lab.settle(patience=60)
    assert shape(lab) == aged
