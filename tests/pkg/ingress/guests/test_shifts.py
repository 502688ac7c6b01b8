"""A guest's share of the owner's routes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkg.ingress.guests.shifts import blend
from pkg.model.routing import Weighted
from tests.controller.safe.sites import OIDC, TOKEN, login
from tests.harness.manifests import ingress_class
from tests.harness.two_clusters import INVITE, WWW, site, visitor

BLUE, GREEN, HALF = {"blue": 100}, {"green": 100}, {"blue": 50, "green": 50}
WEIGHTS = st.lists(st.integers(0, 999), min_size=1, max_size=3).filter(any)
CANARY = {
    "type": "forward",
    "forwardConfig": {
        "targetGroups": [
            {"serviceName": "web", "servicePort": 80, "weight": 2},
            {"serviceName": "api", "servicePort": 80, "weight": 1},
        ]
    },
}
BY_ACTION = {"/": ("split", "use-annotation")}


def weights(pair):
    return sorted(group["Weight"] for group in pair.aws.action(host=WWW)["ForwardConfig"]["TargetGroups"])


def told(world):
    return " ".join(world.cluster.warnings("web"))


@settings(derandomize=True, max_examples=60, database=None)
@given(WEIGHTS, WEIGHTS, st.integers(1, 100))
def test_blended_weights_fit_aws_and_keep_each_proportion(ours, theirs, share):
    sides = [
        [Weighted(f"{side}{n}", w) for n, w in enumerate(side_weights)]
        for side, side_weights in (("a", ours), ("b", theirs))
    ]
    blended = {target.group: target.weight for target in blend(zip(sides, (100 - share, share), strict=True))}
    for targets, percent in zip(sides, (100 - share, share), strict=True):
        for target in targets:
            exact = percent * target.weight / sum(other.weight for other in targets)
            assert bool(blended[target.group]) == bool(exact) and blended[target.group] <= 999
            assert 100 * blended[target.group] / sum(blended.values()) == pytest.approx(exact, abs=0.5)


def test_each_share_is_one_write_and_the_way_back_waits_for_nothing(hosted):
    seen = hosted.watch()
    for invite in ("green=10", "green=100", "green=0"):
        hosted.blue.cluster.apply(site(invite))
        assert sorted(hosted.writes_in(0)) == ["AddTags", "ModifyRule"]
        hosted.run(10)
    assert seen == [BLUE, {"blue": 90, "green": 10}, GREEN, BLUE] and not told(hosted.blue) + told(hosted.green)


def test_a_share_waits_for_a_healthy_target_and_comes_back_without_one(pair):
    pair.own(site("green=50"))
    pair.green.add_backend("web", healthy=False)
    seen = pair.watch()
    pair.visit(visitor(), seconds=45)
    assert seen == [BLUE] and "a healthy target in the cluster green" in pair.blue.cluster.status("web")["message"]
    pair.green.add_backend("web")
    pair.run(6)
    assert pair.shares() == HALF and pair.blue.cluster.status("web")["applied"]
    pair.green.add_backend("web", healthy=False)
    pair.run(6)
    assert pair.shares() == BLUE and "DriftRepaired" not in [event["reason"] for event in pair.blue.cluster.events]


def test_no_request_comes_back_to_an_owner_that_has_no_pods(hosted):
    hosted.own(site("green=100"), seconds=1)
    seen = hosted.watch()
    hosted.blue.cluster.remove("EndpointSlice", "web")
    hosted.run(20)
    hosted.own(site("green=0"), seconds=45)
    hosted.blue.cluster.remove("Service", "web")
    hosted.own(site("green=100"), seconds=30)
    assert seen == [GREEN]


def test_routes_with_no_match_are_listed_and_stay(hosted):
    hosted.own(site("green=100", {"/": "web", "/api": "api"}))
    assert (hosted.shares(), hosted.shares("/api")) == (GREEN, BLUE)
    assert "no rule with the same conditions: host www.example.com and path /api|/api/* on port 80" in told(hosted.blue)


def test_the_owners_weights_keep_their_proportion(hosted):
    hosted.own(site("green=10", BY_ACTION, actions__split=CANARY))
    assert weights(hosted) == [10, 30, 60]
    hosted.own(site("green=0", BY_ACTION, actions__split=CANARY))
    assert weights(hosted) == [1, 2]


@pytest.mark.parametrize("side", ["blue", "green"])
def test_a_sticky_target_group_keeps_its_clients_in_one_cluster(pair, side):
    sticky = {side: {"target_group_attributes": "stickiness.enabled=true,stickiness.lb_cookie.duration_seconds=90"}}
    pair.own(site("green=50", **sticky.get("blue", {})))
    pair.visit(visitor(**sticky.get("green", {})), seconds=20)
    stickiness = pair.aws.action(host=WWW)["ForwardConfig"]["TargetGroupStickinessConfig"]
    assert pair.shares() == HALF and stickiness == {"Enabled": True, "DurationSeconds": 90}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected", "words"),
    [
        (OIDC, OIDC, HALF, ""),
        (OIDC, {}, HALF, "asks for no sign-in"),
        ({}, TOKEN, BLUE, "another sign-in"),
        (OIDC, TOKEN, BLUE, "another sign-in"),
    ],
)
def test_no_request_misses_either_clusters_sign_in(pair, ours, theirs, expected, words):
    https = {"listen_ports": [{"HTTPS": 443}]}
    pair.own(login(), site("green=50", certificate_arn=pair.sandbox.add_certificate(WWW), **https, **ours))
    pair.visit(login(), visitor(**https, **theirs), seconds=20)
    assert pair.shares(port=443) == expected and words in told(pair.blue)
    assert len(pair.aws.rules(pair.aws.listeners()[443])[0]["Actions"]) == 1 + bool(ours)


def test_a_guard_that_the_guest_adds_ends_the_shift_and_is_not_applied_before(hosted):
    hosted.own(site("green=50"), seconds=1)
    hosted.stopped = {hosted.blue}
    deny = {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}
    hosted.visit(visitor({"/admin": ("deny", "use-annotation"), "/": "web"}, actions__deny=deny))
    assert "to stop sending it" in hosted.green.cluster.status("web")["message"]
    hosted.stopped = set()
    hosted.run(20)
    assert hosted.shares("/admin") == BLUE and hosted.green.cluster.status("web")["applied"]


@pytest.mark.parametrize("owner", ["working", "paused", "stopped"])
def test_a_guest_replaces_and_deletes_its_target_group_and_loses_no_request(hosted, owner):
    hosted.own(site("green=50"), seconds=1)
    hosted.own(site("green=50", **{"lbc_paused": "true"} if owner == "paused" else {}), seconds=1)
    seen = hosted.watch()
    for edit in (
        lambda: hosted.green.cluster.apply(visitor({"/": "api"})),
        lambda: hosted.green.cluster.remove("Ingress", "web"),
    ):
        hosted.stopped = {hosted.blue} if owner == "stopped" else set()
        edit()
        hosted.run(30)
        hosted.stopped = set()
        hosted.run(12)
        assert len([arn for arn in hosted.made_by("green") if ":targetgroup/" in arn]) <= 1
    assert seen == [HALF, BLUE] and not hosted.made_by("green") and not hosted.green.cluster.stored("Ingress", "web")


def test_a_broken_owner_can_go_back_and_cannot_go_on(hosted):
    hosted.own(site("green=50"), seconds=1)
    hosted.own(site("green=100", ssl_redirect="x"))
    assert hosted.shares() == HALF
    hosted.own(site("green=0", ssl_redirect="x"), seconds=0)
    assert hosted.shares() == BLUE and hosted.writes_in(12) == []


def test_a_paused_owners_share_waits(hosted):
    hosted.own(site("green=33", BY_ACTION, actions__split=CANARY))
    hosted.blue.cluster.apply(site("green=100", BY_ACTION, actions__split=CANARY, lbc_paused="true"))
    assert hosted.writes_in(12) == []


def test_a_frozen_neighbours_routes_come_back_with_the_others(pair):
    other = {"name": "other", "host": "other.example.com"}
    pair.own(site("green=50", group__name="g"), site(group__name="g", **other))
    pair.visit(visitor(), visitor(**other), seconds=20)
    seen = pair.watch(host=other["host"])
    pair.own(site(group__name="g", lbc_paused="true", **other))
    pair.own(site("green=100", group__name="g"))
    assert pair.shares() == GREEN and "no more than 50%" in pair.blue.cluster.warnings("other")[-1]
    pair.own(site("green", group__name="g"), seconds=0)
    assert seen == [HALF, BLUE]


def test_a_read_that_fails_moves_no_request(hosted):
    hosted.own(site("green=50"), seconds=1)
    (group,) = (arn for arn in hosted.made_by("green") if ":targetgroup/" in arn)
    hosted.aws.fail(
        "DescribeTargetHealth", "AccessDenied", lambda call: call.access_key == "blue" and group in str(call.params)
    )
    assert hosted.writes_in(12) == []
    hosted.own(site("green=0"), seconds=0)
    assert hosted.shares() == BLUE


def test_rules_are_not_merged_while_they_are_paired(pair):
    paths = {"/a": "web", "/b": "web"}
    pair.own(site("green=50", paths, lbc_merge_rules="true"))
    pair.visit(visitor(paths | {"/c": "web"}, lbc_merge_rules="true"))
    assert pair.shares("/b") == HALF and "are paired" in told(pair.blue) and "are paired" in told(pair.green)


def test_the_way_back_does_not_wait_for_another_routes_new_backend(hosted):
    hosted.own(site("green=100"), seconds=1)
    hosted.blue.add_backend("api", healthy=False)
    hosted.own(site("green=0", {"/": "web", "/api": "api"}), seconds=1)
    assert hosted.shares() == hosted.shares("/api") == BLUE


@pytest.mark.parametrize(
    ("invite", "paths", "expected"),
    [
        ("green=0", {"/a/b": "new"}, BLUE),
        ("green=50", {"/a/b": "new"}, HALF),
        ("green=0", {"/a": "new"}, BLUE),
        (None, {"/a/b": "new"}, BLUE),
        ("green=0", {"/a/b": BY_ACTION["/"], "/a/b/c": "new"}, BLUE),
    ],
)
def test_nor_for_its_own_routes_edit(pair, invite, paths, expected):
    pair.own(site("green=100", {"/a/b": BY_ACTION["/"] if len(paths) > 1 else "web"}, actions__split=CANARY))
    pair.visit(visitor({"/a/b": "web"}))
    seen = pair.watch("/a/b")
    pair.blue.add_backend("new", healthy=False)
    pair.own(site(invite, paths, actions__split=CANARY), seconds=1)
    assert seen == [GREEN, expected] and not pair.blue.cluster.status("web")["applied"]
    pair.blue.add_backend("new")
    pair.run(10)
    assert seen == [GREEN, expected] and pair.blue.cluster.status("web")["applied"]


@pytest.mark.parametrize(("sick", "invite", "expected"), [("green", "green=50", BLUE), ("blue", "green=0", None)])
def test_while_an_edit_waits_requests_move_only_to_a_healthy_side(hosted, sick, invite, expected):
    hosted.own(site("green=50"), seconds=1)
    hosted.blue.add_backend("api", healthy=False)
    getattr(hosted, sick).add_backend("web", healthy=False)
    hosted.own(site(invite, {"/": "api"}), seconds=8)
    assert hosted.shares() == (expected or {"blue!": 50, "green": 50})


@pytest.mark.parametrize("group", ["Not Valid", "elsewhere"])
def test_an_owner_that_is_rejected_or_moves_away_can_go_back_and_sends_no_guest_away(hosted, group):
    hosted.own(site("green=100"), seconds=1)
    hosted.own(site("green=50", group__name=group), seconds=1)
    assert hosted.shares() == HALF
    hosted.own(site("yellow", group__name=group), seconds=1)
    assert hosted.shares() == HALF


def test_the_warning_at_the_quota_counts_both_clusters_and_offers_no_merging(pair):
    paths = dict.fromkeys(("/a", "/b", "/c"), "web")
    pair.sandbox.quota_values["TooManyRules"] = 5
    pair.own(site("green", paths))
    pair.visit(visitor(paths))
    counts = "6 rules (3 for Ingress shop/web, 3 for the cluster blue; lbc/merge-rules has no effect beside"
    assert counts in pair.green.cluster.status("web")["message"]


def test_the_way_back_is_open_beside_a_broken_neighbour_when_the_records_are_lost(pair):
    other = {"name": "other", "host": "other.example.com", "group__name": "g"}
    pair.own(site("green=50", group__name="g"), site(**other))
    pair.visit(visitor())
    pair.own(site(ssl_redirect="x", **other), seconds=1)
    pair.blue.lose_state()
    pair.own(site("green=0", group__name="g"), seconds=1)
    assert pair.shares() == BLUE


def test_the_class_brings_a_paused_owners_requests_back(hosted):
    seen = hosted.watch()
    hosted.own(ingress_class(annotations={INVITE: "green=50"}), seconds=1)
    hosted.own(site("green", lbc_paused="true"), ingress_class(annotations={INVITE: "green"}), seconds=1)
    assert seen == [BLUE, HALF, BLUE]
