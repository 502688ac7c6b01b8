"""`lbc/merge-rules` changes no request, also at the quota of rules, and gets round no guard and no trust."""

import json
import random

import pytest

from tests.controller.safe.sites import (
    BOTH_PORTS,
    OIDC,
    after_each_write,
    crash_after,
    https,
    login,
    reached,
    reason,
)
from tests.harness.manifests import (
    backend,
    class_params,
    gateway,
    gateway_class,
    ingress,
    ingress_class,
    ip_targets,
    outside_class,
    placed,
    route,
    service,
)

MERGE = {"lbc/merge-rules": "true"}
GROUP = {"group.name": "g"}


def host(number):
    return f"h{number}.example.com"


def sites(routes, annotations=None, name="web", **spec):
    """`routes` are a host's number, a prefix and a Service."""
    rules = [
        {"host": host(number), "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend(to)}]}}
        for number, path, to in routes
    ]
    return ingress(name, annotations=annotations, rules=rules, **spec)


def each(numbers, to="red"):
    return [(number, "/", to) for number in numbers]


def rule_count(world):
    with world.sandbox.locked() as account:
        return len(account.rules) - len(account.listeners)


def watch_all(world, numbers, port=80):
    def answers():
        return [world.aws.route(path, host=host(n), port=port) for n in numbers for path in ("/", "/api", "/z")]

    return after_each_write(world, answers)


def risks(world):
    return [record["risk"] for record in world.records if record.get("risk")]


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 20])
def test_switching_it_on_and_off_at_the_quota_changes_no_answer(world, seed):
    choose = random.Random(seed)
    routes = [(number, "/api", "green") for number in range(6) if choose.random() < 0.7]
    routes += each(number for number in range(6) if choose.random() < 0.9)
    routes.append((choose.randrange(6), "/z", "blue"))
    routes.sort(key=lambda entry: (entry[0] * (seed % 2), entry[1] == "/", choose.random()))
    world.sandbox.quota_values["TooManyRules"] = len(routes)
    world.deploy(sites(routes))
    seen = watch_all(world, range(6))
    for annotations in (MERGE, {}):
        crash_after(world, choose.randrange(1, 12))
        world.deploy(sites(routes, annotations), seconds=90)
        assert reason(world, "web") == "Applied" and (rule_count(world) < len(routes)) == bool(annotations)
        assert len(seen) == 1


def test_a_merged_rule_that_shields_another_is_parted_at_the_quota(world):
    routes = [(1, "/api", "green"), (1, "/", "red"), (5, "/z", "blue"), (2, "/api", "green"), *each([2, 3, 4])]
    world.sandbox.quota_values["TooManyRules"] = len(routes)
    world.deploy(sites(routes, MERGE))
    seen = watch_all(world, range(6))
    world.deploy(sites(routes), seconds=60)
    assert len(seen) == 1 and rule_count(world) == len(routes) and not risks(world)


def test_so_are_rules_that_redirect_to_each_other(world):
    signed_in = https(world, BOTH_PORTS) | OIDC
    routes = [entry for number in range(4) for entry in ((number, "/api", "green"), (number, "/", "red"))]
    world.sandbox.quota_values["TooManyRules"] = 2 * len(routes)
    world.deploy(login(), sites(routes, signed_in))
    seen = [watch_all(world, range(4), port) for port in (80, 443)]
    for annotations in (MERGE, {}):
        world.deploy(sites(routes, signed_in | annotations), seconds=60)
        assert reason(world, "web") == "Applied" and list(map(len, seen)) == [1, 1]


def test_a_backend_with_no_healthy_target_does_not_delay_it(world):
    world.add_backend("sick", healthy=False)
    routes = [entry for number in range(3) for entry in ((number, "/api", "green"), (number, "/", "sick"))]
    world.deploy(sites(routes))
    for annotations, count in ((MERGE, 2), ({}, 6)):
        world.deploy(sites(routes, annotations), seconds=3)
        assert rule_count(world) == count and reason(world, "web") == "Applied"


def test_on_a_full_load_balancer_hosts_come_and_go(world):
    world.sandbox.quota_values["TooManyRules"] = 3
    world.deploy(sites(each(range(1, 12)), MERGE))
    seen = watch_all(world, [1, 3, 4, 5, 6, 7, 8, 9, 10, 11])
    for numbers in (range(12), [0, 1, *range(3, 12)], [20, 0, 1, *range(3, 12)]):
        world.deploy(sites(each(numbers), MERGE), seconds=60)
        assert {number for number in range(21) if reached(world, host(number))} == set(numbers)
    assert len(seen) == 1


def test_one_host_of_a_merged_rule_waits_for_its_new_backend(world, watch):
    world.deploy(sites(each(range(3)), MERGE))
    moved, other = watch(host=host(1)), watch(host=host(2))
    world.deploy(sites([*each([0, 2]), (1, "/", "green")], MERGE))
    assert (moved, other) == (["red", "green"], ["red"])


def test_nor_is_it_sent_to_a_missing_service(world):
    world.deploy(sites(each(range(3)), MERGE))
    world.deploy(sites([*each([0]), *each([1, 2], "misspelt")], MERGE))
    assert reached(world, host(1)) == {"red"} and reason(world, "web") == "Invalid"


@pytest.mark.parametrize("fault", [{"lbc/paused": "true"}, {"healthcheck-port": "-"}])
@pytest.mark.parametrize("loses_state", [False, True])
def test_a_frozen_member_keeps_its_merged_rules(world, fault, loses_state):
    world.deploy(sites(each(range(6)), GROUP | MERGE))
    seen = watch_all(world, range(6))
    world.deploy(sites(each(range(2)), GROUP | fault))
    if loses_state:
        world.lose_state()
    world.deploy(sites(each([7, 8], "green"), GROUP | MERGE, "other"))
    assert len(seen) == 1 and rule_count(world) == 3


def test_a_sign_in_stays_on_every_host(world):
    signed_in = https(world, BOTH_PORTS) | OIDC
    world.deploy(login(), sites(each(range(5)), signed_in))
    seen = after_each_write(
        world, lambda: {to for n in range(5) for port in (80, 443) for to in reached(world, host(n), port=port)}
    )
    world.deploy(sites(each(range(5)), signed_in | MERGE))
    assert seen == [set()] and rule_count(world) == 4 and reached(world, host(4), port=443, signed_in=True) == {"red"}


def test_a_condition_that_cannot_be_built_is_not_lost_in_a_merged_rule(world):
    world.deploy(sites(each(range(3)), MERGE | {"conditions.red": [{"field": "sourceip"}]}))
    assert not reached(world, host(0)) and reason(world, "web") == "Invalid"


def stranger(numbers):
    return placed("team-b", sites(each(numbers, "other"), GROUP | MERGE | {"group.order": "-1"}, "other"))[0]


def test_a_merged_rule_takes_no_host_and_loses_none(world):
    world.add_backend("other", "team-b")
    world.deploy(sites(each(range(3)), GROUP | MERGE))
    world.deploy(stranger([7, 1]))
    assert reached(world, host(1)) == {"red"} and reason(world, "other", "team-b") == "Invalid"


@pytest.mark.parametrize("is_paused", [False, True])
def test_trust_that_is_taken_back_takes_only_the_borrowed_host_out_of_a_merged_rule(world, is_paused):
    world.add_backend("other", "team-b")
    world.deploy(sites(each(range(3)), GROUP | MERGE | {"lbc/trust": "team-b"}))
    borrower = stranger([7, 1, 8])
    world.deploy(borrower)
    assert reached(world, host(1)) == {"other"}
    borrower["metadata"]["annotations"]["lbc/paused"] = json.dumps(is_paused)
    world.deploy(borrower)
    own = watch_all(world, [7, 8])
    world.deploy(sites(each(range(3)), GROUP | MERGE), seconds=60)
    assert reached(world, host(1)) == {"red"} and len(own) == 1


def test_more_hosts_fit_into_a_range_on_somebody_elses_load_balancer(world):
    world.deploy(outside_class(world.sandbox.add_load_balancer("theirs", {80: "HTTP"}), "100-101"))
    world.deploy(sites(each(range(8)), MERGE, ingressClassName="outside"))
    assert all(reached(world, host(number)) == {"red"} for number in range(8))


def test_the_warning_at_the_quota_says_how_many_whose_and_what_merging_saves(world):
    world.sandbox.quota_values["TooManyRules"] = 6
    world.deploy(sites(each(range(4)), GROUP), sites(each([9], "green"), GROUP, "other"))
    world.deploy(sites(each(range(8)), GROUP), seconds=60)
    told = world.cluster.status("web")["message"]
    assert "9 rules (8 for Ingress shop/web, 1 for Ingress shop/other; " in told
    assert 'lbc/merge-rules: "true" on Ingress shop/web would save 6' in told


@pytest.mark.parametrize("kind", ["Gateway", "HTTPRoute", "IngressClass", "IngressClassParams", "Service"])
def test_on_another_kind_it_draws_a_warning(world, kind):
    objects = [gateway(), route("a", {"/": "red"}), ingress_class(params="alb"), class_params(), service("red")]
    next(obj for obj in objects if obj["kind"] == kind)["metadata"]["annotations"] |= MERGE
    world.deploy(gateway_class(), ip_targets("red"), sites(each([1])), *objects, seconds=1)
    assert any("read only on the kind Ingress" in event["message"] for event in world.cluster.events)
