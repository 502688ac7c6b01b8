"""The guest takes the ALB over, and the old cluster goes."""

import pytest

from tests.harness.manifests import class_params, ingress_class, outside_class
from tests.harness.two_clusters import INVITE, TwoClusters, site, visitor

GREEN, NEW = {"green": 100}, "new.example.com"


def is_all_greens(pair, name="web"):
    return (
        not pair.made_by("blue")
        and INVITE not in pair.aws.tags(pair.arn)
        and pair.green.cluster.status(name)["applied"]
    )


@pytest.mark.parametrize(
    ("old_owner", "sources", "lag"),
    [
        ("running", {"inbound_cidrs": "10.0.0.0/8"}, 8),
        ("stopped", {}, 0),
        ("deleted", {"inbound_cidrs": "10.0.0.0/8"}, 0),
    ],
)
def test_the_address_stays_and_no_request_is_lost(old_owner, sources, lag):
    pair = TwoClusters(lag=lag, keep_old_rules_for=300)
    pair.own(site("green=100", **sources), seconds=40)
    pair.visit(visitor(), seconds=60)
    arn, seen, stranger = pair.arn, pair.watch(), pair.watch(source="203.0.113.1")
    if old_owner == "deleted":
        pair.blue.cluster.remove("Ingress", "web")
        pair.run(20)
    pair.stopped = {pair.blue} if old_owner == "stopped" else set()
    pair.hand_over()
    pair.visit(site(lbc_adopt=arn, **sources), seconds=30)
    assert pair.green.cluster.status("web")["reason"] == "Inherited"
    pair.visit(site(lbc_adopt=arn, lbc_accept_takeover="true", **sources), seconds=60)
    pair.stopped = set()
    pair.blue.restart()
    pair.run(20)
    if old_owner != "deleted":
        assert "the cluster green has taken over" in pair.blue.cluster.status("web")["message"]
        pair.blue.cluster.remove("Ingress", "web")
    pair.run(40)
    assert seen == [GREEN] and len(stranger) == 1 and pair.arn == arn and is_all_greens(pair)
    assert len(pair.aws.groups()) == 1 and not pair.blue.cluster.stored("Ingress", "web")


def test_a_whole_class_is_taken_over_at_once_and_straight_after_the_last_share(hosted):
    group = {"lbc_accept_takeover": "true", "lbc_adopt": hosted.arn}
    hosted.visit(visitor(**group), visitor(name="new", host=NEW, **group))
    hosted.own(site("green=100"), seconds=0)
    seen = hosted.watch(), hosted.watch(host=NEW)
    hosted.hand_over("g")
    hosted.green.cluster.apply(class_params("g", group={"name": "g"}), ingress_class("outside", params="g"))
    hosted.run(50)
    hosted.blue.cluster.remove("Ingress", "web")
    hosted.run(40)
    assert seen == ([GREEN], [GREEN]) and is_all_greens(hosted, "new") and len(hosted.aws.groups()) == 2


def test_a_guest_that_has_not_come_over_yet_is_served_on(hosted):
    hosted.visit(visitor(name="new", host=NEW))
    hosted.own(site("green=100"))
    seen = hosted.watch(host=NEW)
    hosted.sandbox.seconds_to_healthy = 0
    hosted.visit(site(lbc_adopt=hosted.arn, lbc_accept_takeover="true"))  # before the tags
    hosted.hand_over()
    hosted.run(50)
    assert seen == [GREEN] and hosted.shares() == GREEN and hosted.green.cluster.status("web")["applied"]


def test_the_new_owner_admits_nobody_whom_it_is_to_shut_out(hosted):
    hosted.own(site("green=100"))
    seen = hosted.watch()
    hosted.hand_over()
    hosted.visit(site(lbc_adopt=hosted.arn, lbc_accept_takeover="true", inbound_cidrs="10.0.0.0/8"), seconds=5)
    assert hosted.shares(source="203.0.113.1") == {"refused": 100}
    hosted.run(50)
    assert seen == [GREEN]


def test_the_old_owners_members_go_one_by_one_and_it_makes_no_new_load_balancer(pair):
    pair.own(site("green=50", group__name="g"), site(name="new", host=NEW, group__name="g"))
    pair.visit(visitor(), visitor(name="new", host=NEW))
    seen = pair.watch(host=NEW)
    pair.hand_over()
    pair.blue.cluster.remove("Ingress", "web")
    pair.blue.cluster.apply(site(name="late", host="late.example.com", group__name="g"))
    assert pair.writes_in(40) == [] and len(seen) == 1 and not pair.blue.cluster.stored("Ingress", "web")


def test_a_take_over_does_not_open_what_the_old_owner_kept_shut(pair):
    pair.own(site("green=100", inbound_cidrs="10.0.0.0/8"))
    pair.visit(visitor())
    pair.hand_over()
    pair.green.cluster.apply(site(lbc_adopt=pair.arn, lbc_accept_takeover="true"))
    assert pair.writes_in(20) == [] and "would be opened to all" in pair.green.cluster.status("web")["message"]


def test_a_third_cluster_stays_a_guest(hosted):
    hosted.own(site("green=70,yellow=30"), seconds=1)
    hosted.add_cluster("yellow").cluster.apply(outside_class(hosted.arn, "200-299"), visitor())
    hosted.run(16)
    seen = hosted.watch()
    hosted.hand_over()
    hosted.visit(site("yellow=30", lbc_adopt=hosted.arn, lbc_accept_takeover="true"), seconds=50)
    assert seen == [{"green": 70, "yellow": 30}] and hosted.green.cluster.status("web")["applied"]
