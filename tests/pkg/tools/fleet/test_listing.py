"""`lbc list` against an account, with no cluster."""

import csv
import io
import time

import pytest

from pkg.aws import rule_codec
from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.sessions import Connection
from pkg.model.settings import Settings
from pkg.runtime.clock import Clock
from pkg.tools.fleet import routing
from pkg.tools.fleet.listing import Query, list_fleet
from pkg.tools.fleet.output import as_text_cell, csv_text, text_lines
from pkg.tools.fleet.reading import Reading
from tests.controller.safe.sites import OFFICE, OIDC, https, login
from tests.harness.fleet import add_albs
from tests.harness.manifests import gateway, gateway_class, ingress, ip_targets, nlb, outside_class, route
from tests.harness.two_clusters import TwoClusters, site, visitor


@pytest.fixture
def listed(world):
    return lister(world.sandbox)


def lister(sandbox):
    connection = Connection(sandbox.region, retries=0, transport=sandbox.send)
    aws = Aws(connection, Limiter((), Clock()))
    return lambda **query: list_fleet(aws, [], Settings("any", ""), Query(**query), Reading(str, time.monotonic()))


def by_stack(document):
    return {row["stack"]: row for row in document["loadBalancers"]}


def test_each_kind_of_stack_is_shown_with_its_guards(world, listed):
    guards = {
        "scheme": "internet-facing",
        "inbound-cidrs": OFFICE,
        "wafv2-acl-arn": world.sandbox.add_web_acl("strict"),
    }
    world.sandbox.quota_values["TooManyRules"] = 200
    world.sandbox.add_load_balancer("terraform", {80: "HTTP"})
    world.add_backend("sick", healthy=False)
    world.deploy(login(), ingress(paths={"/": "red"}, annotations=https(world) | OIDC | guards), nlb("blue"))
    world.deploy(gateway_class(), gateway(), route("a", {"/": "sick"}), ip_targets("sick"), seconds=60)
    cells = [line.split()[:-1] for line in text_lines(listed()) if line.startswith("demo")]
    assert [" ".join(row) for row in cells] == [
        "demo Gateway shop/gw ALB internal 0.0.0.0/0 on 80 no no no 1/200 0/25 0/1 active?",
        f"demo Ingress shop/web ALB internet-facing {OFFICE} on 443 443 strict all 1/200 1/25 1/1 active?",
        "demo Service shop/blue NLB internal 0.0.0.0/0 on 80 no no no - 0/25 1/1 active?",
    ]
    assert list(by_stack(listed(public=True))) == ["Ingress shop/web"]
    assert list(by_stack(listed(failing=True))) == ["Gateway shop/gw"]
    assert not listed(orphans=True)["loadBalancers"]


def test_rules_on_somebody_elses_alb_are_their_clusters(world, listed):
    arn = world.sandbox.add_load_balancer("terraform", {80: "HTTP"})
    world.deploy(outside_class(arn), ingress(paths={"/": "red"}, host="a.example.com", ingressClassName="outside"))
    (row,) = listed()["loadBalancers"]
    assert row["cluster"] == "" and [(guest["cluster"], guest["rules"]) for guest in row["guests"]] == [("demo", 1)]


def test_a_read_that_fails_is_never_shown_as_absence(world, listed):
    world.deploy(ingress(paths={"/": "red"}, annotations=https(world)))
    world.sandbox.calls.clear()
    whole = listed()
    (expected,) = whole["loadBalancers"]
    replaceable = {"ListWebACLs", "DescribeAccountLimits", "DescribeLoadBalancers", "DescribeTags"}
    for operation in {call.operation for call in world.sandbox.calls} - replaceable:
        allow = world.aws.fail(operation, "AccessDenied")
        document = listed()
        failing = listed(failing=True)["loadBalancers"]
        allow()
        (row,) = document["loadBalancers"]
        assert not document["ok"] and operation in str(document["notes"]) and not document["unused"]
        assert row != expected and bool(failing) == (row["failing"] is None), operation
        for name in (name for name in row if row[name] != expected[name]):
            assert row[name] is None or row["listeners"][0]["sources"] is None, (operation, name)
        assert "?" in str([*text_lines(document)][1].replace("active?", "")) and csv_text(document).count("unknown") > 1


def test_what_there_was_no_time_for_is_unknown(world, listed):
    add_albs(world.sandbox, 2)
    document = listed(timeout=1e-9)
    assert [row["targets"] for row in document["loadBalancers"]] == [None, None] and "--timeout" in str(
        document["notes"]
    )


def test_a_load_balancer_that_goes_meanwhile_is_left_out(world, listed):
    first, _ = add_albs(world.sandbox, 2)
    world.aws.fail("DescribeListeners", "LoadBalancerNotFound", lambda call: first in str(call.params))
    assert len(listed()["loadBalancers"]) == 1 and listed()["ok"]


def test_unused_groups_are_listed(world, listed):
    world.deploy(ingress(paths={"/": "red"}))
    world.sandbox.add_target_group(name="not-ours")
    world.aws.elb("DeleteLoadBalancer", LoadBalancerArn=world.aws.balancer()["LoadBalancerArn"])
    assert sorted(row["type"] for row in listed()["unused"]) == ["security group", "security group", "target group"]
    group = next(row["id"] for row in listed()["unused"] if row["type"] == "security group")
    world.sandbox.add_pod_eni([group])
    assert group not in str(listed()["unused"])


@pytest.mark.parametrize("oddity", ["none", "untagged", "a rule by hand", "denied", "refused"])
def test_a_large_fleet_is_read_in_bulk_with_the_same_result(world, listed, monkeypatch, oddity):
    add_albs(world.sandbox, 4, backends=2, tags_routing=oddity != "untagged")
    if oddity == "a rule by hand":
        listener = world.aws.listeners(world.aws.balancers()[0])[443]
        rule = world.aws.rules(listener)[0]["RuleArn"]
        world.aws.elb("SetRulePriorities", RulePriorities=[{"RuleArn": rule, "Priority": 9}])
        world.aws.deny(listener, 1, "/admin")
    one_by_one = listed()
    monkeypatch.setattr(routing, "LARGE_FLEET", 3)
    world.aws.fail("GetResources", "AccessDenied", lambda call: oddity == "denied")
    world.aws.fail("DescribeRules", "ValidationError", lambda call: oddity == "refused" and "RuleArns" in call.params)
    world.sandbox.calls.clear()
    assert listed() == one_by_one
    operations = [call.operation for call in world.sandbox.calls]
    assert oddity != "none" or (operations.count("DescribeRules"), operations.count("GetWebACLForResource")) == (1, 0)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", "a;=1", 'a;"=1'])
def test_no_cell_is_a_formula(text):
    for part in as_text_cell(text).split(";"):
        assert part.lstrip(' "')[0] in "'\\a"


def test_tags_stay_text(world, listed):
    add_albs(world.sandbox, 1, cluster="=cmd")
    document = listed()
    document["loadBalancers"][0]["owners"] = ["\x1b[2J[red]\n\u202e"]
    (record,) = csv.DictReader(io.StringIO(csv_text(document)))
    assert (record["cluster"], record["owners"]) == ("'=cmd", r"\x1b[2J[red]\n\u202e")
    assert r"\x1b[2J[red]\n\u202e" in [*text_lines(document)][1]


@pytest.mark.parametrize(
    ("operation", "code"),
    [("DescribeRules", "ListenerNotFound"), ("GetWebACLForResource", "WAFNonexistentItemException")],
)
def test_a_part_that_is_not_found_does_not_hide_its_load_balancer(world, listed, operation, code):
    add_albs(world.sandbox, 1)
    world.aws.fail(operation, code)
    assert len(listed()["loadBalancers"]) == 1


def test_a_rule_that_this_release_cannot_read_hides_nothing_else(world, listed, monkeypatch):
    add_albs(world.sandbox, 1)
    monkeypatch.delitem(rule_codec._ACTION_TYPES, "redirect")
    (row,) = listed()["loadBalancers"]
    assert row["listeners"] is None and row["targets"]


def test_a_guests_rules_are_that_clusters_and_count_against_the_quota():
    pair = TwoClusters()
    pair.own(site("green=10"))
    pair.visit(visitor(), seconds=60)
    (row,) = lister(pair.sandbox)()["loadBalancers"]
    assert (row["cluster"], row["rules"]["used"], row["failing"]) == ("blue", 2, False)
    assert [(guest["cluster"], guest["rules"]) for guest in row["guests"]] == [("green", 1)]
