"""No namespace takes, opens or shuts what is another's in a group of Ingresses, without its trust."""

import pytest

from tests.controller.safe.sites import OFFICE, OIDC, WWW, after_each_write, https, login, reached, reason, site
from tests.harness.manifests import ingress_class, outside_class

GROUP = {"group.name": "g"}
FIRST = GROUP | {"group.order": "-1"}
OTHER_HOST = "b.example.com"


@pytest.fixture
def world(world):
    world.add_backend("web", "team-a")
    world.add_backend("other", "team-b")
    return world


def stored(kind, name, trusted):
    return {"kind": kind, "metadata": {"name": name, "annotations": {"lbc/trust": trusted}}}


@pytest.mark.parametrize(
    ("host", "annotations"),
    [
        (WWW, {}),
        (None, {}),
        ("*.example.com", {}),
        (WWW, {"conditions.other": [{"field": "http-request-method", "httpRequestMethodConfig": {"values": ["GET"]}}]}),
        (OTHER_HOST, {"conditions.other": [{"field": "host-header", "hostHeaderConfig": {"values": [WWW]}}]}),
    ],
)
@pytest.mark.parametrize("event", ["none", "paused", "lost state"])
def test_a_neighbour_cannot_take_a_host(world, host, annotations, event):
    world.deploy(site("team-a", "web", GROUP))
    if event == "paused":
        world.deploy(site("team-a", "web", GROUP | {"lbc/paused": "true"}))
    elif event == "lost state":
        world.lose_state()
    seen = after_each_write(world, lambda: reached(world))
    world.deploy(site("team-b", "other", FIRST | annotations, host=host), seconds=45)
    assert seen == [{"web"}] and "lbc/trust" in world.cluster.status("other", namespace="team-b")["message"]
    assert world.cluster.warnings("web") == []


def test_nor_by_joining_behind_it_and_then_moving_ahead(world):
    world.deploy(site("team-a", "web", GROUP))
    world.deploy(site("team-b", "other", GROUP | {"group.order": "5"}))
    assert reason(world, "other", "team-b") == "Applied"
    world.deploy(site("team-b", "other", FIRST))
    assert reached(world) == {"web"} and reason(world, "other", "team-b") == "Invalid"


def test_nor_by_a_redirect_that_hides_its_rule(world):
    world.deploy(site("team-a", "web", GROUP))
    away = {"actions.away": {"type": "redirect", "redirectConfig": {"host": "x.example.org", "statusCode": "HTTP_302"}}}
    world.deploy(site("team-b", "other", FIRST | away, paths={"/": ("away", "use-annotation")}))
    assert reached(world) == {"web"}


def test_a_new_host_a_narrower_path_and_members_that_are_all_new_need_no_trust(world):
    world.deploy(site("team-a", "web", GROUP | {"inbound-cidrs": "0.0.0.0/0", "scheme": "internet-facing"}))
    world.deploy(site("team-b", "other", FIRST | {"scheme": "internet-facing", "tags": "a=b"}, paths={"/b": "other"}))
    world.deploy(site("shop", "red", FIRST, host=OTHER_HOST))
    assert [reached(world), reached(world, path="/b"), reached(world, OTHER_HOST)] == [{"web"}, {"other"}, {"red"}]
    new = {"group.name": "new"}
    shadowed = site("shop", "green", new, host="new.example.com")
    taker = site("team-b", "x", new | {"group.order": "-1", "inbound-cidrs": OFFICE}, host=None, paths={"/": "other"})
    world.deploy(shadowed, taker, seconds=45)
    assert reason(world, "green") == reason(world, "x", "team-b") == "Applied"


@pytest.mark.parametrize("place", ["object", "namespace", "class"])
@pytest.mark.parametrize("borrower", [{}, {"lbc/paused": "true"}, {"listen-ports": "broken"}], ids=str)
def test_trust_can_be_given_and_taken_back(world, place, borrower):
    def trust(namespaces):
        world.deploy(
            {
                "object": site("team-a", "web", GROUP | {"lbc/trust": namespaces}),
                "namespace": stored("Namespace", "team-a", namespaces),
                "class": ingress_class(annotations={"lbc/trust": namespaces}),
            }[place]
        )

    world.deploy(site("team-a", "web", GROUP))
    world.deploy(site("team-b", "other", FIRST))
    trust("shop, team-b")
    assert reached(world) == {"other"}
    world.deploy(site("team-b", "other", FIRST | borrower))
    trust("shop")
    assert reached(world) == {"web"}
    world.restart()
    world.deploy(site("team-b", "other", FIRST), seconds=45)
    assert reached(world) == {"web"} and reason(world, "other", "team-b") == "Invalid"


SETTINGS = {
    "sources": {"inbound-cidrs": OFFICE},
    "scheme": {"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"},
    "frontend": {"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"},
    "attribute": {"load-balancer-attributes": "idle_timeout.timeout_seconds=1"},
    "listener attribute": {"listener-attributes.HTTP-80": "routing.http.response.server.enabled=false"},
    "web ACL": {"wafv2-acl-name": "edge"},
    "address type": {"ip-address-type": "dualstack"},
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_a_default_setting_is_the_oldest_members(world, setting):
    world.sandbox.add_web_acl("edge")
    world.deploy(site("team-a", "web", GROUP))
    world.deploy(site("team-b", "other", GROUP, host=OTHER_HOST))
    world.sandbox.calls.clear()
    world.deploy(site("team-b", "other", GROUP | setting, host=OTHER_HOST), seconds=45)
    assert world.writes() == [] and reason(world, "other", "team-b") == "Invalid"
    world.deploy(site("team-b", "other", GROUP, host=OTHER_HOST), site("team-a", "web", GROUP | setting), seconds=45)
    assert world.writes() and reason(world, "web", "team-a") == reason(world, "other", "team-b") == "Applied"


def test_a_redirect_does_not_shut_a_neighbours_plain_port(world):
    world.deploy(site("team-a", "web", GROUP))
    world.deploy(site("team-b", "other", GROUP | https(world) | {"ssl-redirect": "443"}, host=OTHER_HOST))
    assert reached(world) == {"web"}


def test_to_repeat_a_default_does_not_make_it_ones_own(world):
    world.deploy(site("team-a", "web", GROUP))
    world.deploy(site("team-b", "other", GROUP | {"inbound-cidrs": "0.0.0.0/0"}, host=OTHER_HOST))
    assert reason(world, "other", "team-b") == "Applied"
    world.deploy(site("team-b", "other", GROUP | {"inbound-cidrs": OFFICE}, host=OTHER_HOST))
    assert reached(world) == {"web"}
    world.deploy(site("team-a", "web", GROUP | {"inbound-cidrs": "198.51.100.0/24"}))
    assert reason(world, "web", "team-a") == "Applied" and not reached(world)


def test_an_old_ingress_that_joins_late_is_not_the_oldest_member(world):
    world.deploy(site("team-b", "other", host=OTHER_HOST))
    world.deploy(site("team-a", "web", GROUP))
    world.deploy(site("team-b", "other", GROUP, host=OTHER_HOST), seconds=400)
    world.deploy(site("team-b", "other", GROUP | {"inbound-cidrs": OFFICE}, host=OTHER_HOST))
    assert reached(world) == {"web"}


def test_the_member_that_sets_a_setting_can_change_it_though_it_is_not_the_oldest(world):
    world.deploy(site("team-a", "web", GROUP), site("team-b", "other", GROUP | SETTINGS["sources"], host=OTHER_HOST))
    world.deploy(site("team-b", "other", GROUP | {"inbound-cidrs": "203.0.113.0/24"}, host=OTHER_HOST))
    assert reached(world) == {"web"} and reason(world, "other", "team-b") == "Applied"


@pytest.mark.parametrize("trusted", ["", "*"])
@pytest.mark.parametrize("paused", ["false", "true"])
def test_a_neighbour_cannot_lift_a_guard_by_another_key(world, trusted, paused):
    guarded = GROUP | {"wafv2-acl-arn": world.sandbox.add_web_acl("edge"), "lbc/trust": trusted}
    world.deploy(site("team-a", "web", guarded))
    world.deploy(site("team-a", "web", guarded | {"lbc/paused": paused}))
    world.deploy(site("team-b", "other", GROUP | {"wafv2-acl-name": "none"}, host=OTHER_HOST))
    assert "DisassociateWebACL" not in [call.operation for call in world.writes()]
    assert reason(world, "other", "team-b") == "Invalid" and world.cluster.warnings("web") == []


def test_a_neighbours_target_group_is_lent_only_by_trust(world):
    guarded = GROUP | https(world) | OIDC
    world.deploy(login("team-a"), site("team-a", "web", guarded))
    action = {"actions.go": {"type": "forward", "targetGroupARN": world.aws.groups()[0]["TargetGroupArn"]}}
    borrower = GROUP | action
    paths = {"/": ("go", "use-annotation")}
    world.deploy(site("team-b", "other", borrower, host=OTHER_HOST, paths=paths))
    assert not reached(world, OTHER_HOST)
    world.deploy(site("team-a", "web", guarded | {"lbc/trust": "team-b"}))
    assert reached(world, OTHER_HOST) == {"web"}
    world.deploy(site("team-b", "other", borrower | {"lbc/paused": "true"}, host=OTHER_HOST, paths=paths))
    world.deploy(site("team-a", "web", guarded))
    assert not reached(world, OTHER_HOST)


def test_the_rules_of_a_foreign_albs_owner_are_taken_only_by_the_classs_trust(world):
    arn = world.sandbox.add_load_balancer("theirs", {80: "HTTP"})
    world.aws.deny(world.aws.listeners()[80], 500, "/admin*")
    world.deploy(outside_class(arn), site("team-b", "other", host=None, ingressClassName="outside"))
    assert world.aws.route("/admin") == 403
    trusting = outside_class(arn)
    trusting["metadata"]["annotations"]["lbc/trust"] = "team-b"
    world.deploy(trusting)
    assert world.aws.route("/admin") == "other"
