"""Who may be a guest, and what the owner and its guest leave to each other."""

import pytest

from tests.harness.manifests import ingress_class, placed
from tests.harness.two_clusters import INVITE, WWW, TwoClusters, site, visitor

BLUE, GREEN, NEW = {"blue": 100}, {"green": 100}, "new.example.com"
BOTH_PORTS = [{"HTTP": 80}, {"HTTPS": 443}]


def rules_of(pair, cluster):
    return [arn for arn in pair.made_by(cluster) if ":listener-rule/" in arn]


@pytest.mark.parametrize("gates", [{}, {"ListenerRulesTagging": False}])
def test_a_guests_rules_outlast_audits_edits_and_restarts(gates):
    pair = TwoClusters(audit_period=30, feature_gates=gates)
    pair.own(site("green"))
    pair.visit(visitor(host=NEW))
    seen = pair.watch(host=NEW)
    pair.own(site("green", {"/": "web", "/api": "api"}))
    pair.blue.restart()
    pair.run(1)
    assert set(pair.writes_in(32)) <= {"AddTags"} and seen == [GREEN]  # the audit renumbers a tag
    assert pair.green.cluster.status("web")["applied"] and not pair.green.cluster.warnings("web")


@pytest.mark.parametrize("invite", [None, "yellow=10"])
def test_a_guest_that_is_not_invited_writes_nothing_until_it_is(pair, invite):
    pair.own(site(invite))
    pair.visit(visitor(host=NEW))
    assert not pair.made_by("green") and "has not invited the cluster green" in pair.green.cluster.warnings("web")[0]
    pair.own(site("green"), seconds=12)
    assert pair.shares(host=NEW) == GREEN and pair.green.cluster.status("web")["applied"]


def test_an_invitation_that_is_taken_back_ends_the_visit_for_good(hosted):
    hosted.own(site("green=50"), seconds=1)
    seen = hosted.watch()
    hosted.stopped = {hosted.green}
    hosted.own(site())
    hosted.stopped = set()
    hosted.run(20)
    assert seen == [{"blue": 50, "green": 50}, BLUE] and not rules_of(hosted, "green")
    assert hosted.green.cluster.status("web")["reason"] == "Invalid" and hosted.writes_in(32) == []
    hosted.green.cluster.remove("Ingress", "web")
    hosted.run(20)
    assert not hosted.made_by("green")


def test_the_class_invites_and_no_annotation_gets_round_it(pair):
    pair.own(ingress_class(annotations={INVITE: "green=20"}), site("green=90,yellow"))
    pair.visit(visitor(), seconds=20)
    assert pair.shares() == {"blue": 80, "green": 20} and pair.aws.tags(pair.arn)[INVITE] == "green=20"


def test_no_other_namespace_invites_a_guest_to_a_shared_load_balancer(pair):
    pair.own(site(group__name="g"))
    pair.blue.add_backend("web", "blog")
    pair.own(*placed("blog", site("green=100", name="blog", host="blog.example.com", group__name="g")))
    pair.own(*placed("blog", site(name="tagger", host="t.example.com", group__name="g", tags=f"{INVITE}=green")))
    assert (
        INVITE not in pair.aws.tags(pair.arn) and "belongs to Ingress shop/web" in pair.blue.cluster.warnings("blog")[0]
    )


def test_a_bad_invitation_changes_nothing(hosted):
    hosted.own(site("green=30"), seconds=1)
    hosted.own(site("green=130"), seconds=30)
    assert hosted.shares() == {"blue": 70, "green": 30} and "more than 100" in hosted.blue.cluster.warnings("web")[-1]


def test_a_guest_may_not_have_the_owners_priorities(pair):
    pair.own(site("green"))
    pair.visit(visitor(), priorities="1-50")
    assert not pair.made_by("green") and "below 100" in pair.green.cluster.warnings("web")[0]


def test_a_rule_of_a_guests_that_is_put_ahead_of_the_owners_goes(hosted):
    (ours,), (theirs,) = rules_of(hosted, "blue"), rules_of(hosted, "green")
    hosted.stopped = {hosted.green}
    swapped = [{"RuleArn": theirs, "Priority": 1}, {"RuleArn": ours, "Priority": 2}]
    hosted.aws.elb("SetRulePriorities", RulePriorities=swapped)
    hosted.own(site("green=0"), seconds=2)
    assert hosted.shares() == BLUE
    hosted.stopped = set()
    hosted.run(20)
    assert hosted.shares() == BLUE and rules_of(hosted, "green") and hosted.writes_in(32) == []


@pytest.mark.parametrize(("host", "fits"), [(NEW, True), (WWW, False)])
def test_an_owner_grows_past_a_guests_rule_only_if_that_takes_none_of_its_requests(pair, host, fits):
    pair.sandbox.quota_values["TooManyRules"] = 200
    pair.own(site("green"))
    pair.visit(visitor(host=host))
    pair.own(site("green", {"/": "web"} | {f"/p{number}": "web" for number in range(101)}))
    assert pair.shares() == BLUE and len(rules_of(pair, "blue")) == (102 if fits else 1) and rules_of(pair, "green")
    assert fits or "begin later" in str(pair.blue.cluster.warnings("web"))


def test_the_owners_redirect_to_https_covers_a_guest(pair):
    tls = {"listen_ports": BOTH_PORTS, "certificate_arn": pair.sandbox.add_certificate(WWW)}
    pair.own(site("green", **tls))
    pair.visit(visitor(listen_ports=BOTH_PORTS))
    seen = pair.watch()
    pair.stopped = {pair.green}
    pair.own(site("green", ssl_redirect="443", **tls))
    pair.stopped = set()
    pair.run(20)
    assert seen == [BLUE, {301: 100}] and pair.green.cluster.status("web")["applied"]
    pair.visit(visitor(name="plain", host=NEW))
    assert "redirects port 80 to HTTPS" in pair.green.cluster.warnings("plain")[0]


def test_a_guest_may_not_forward_to_the_owners_backend(pair):
    pair.own(site("green"))
    action = {"type": "forward", "targetGroupARN": pair.aws.groups()[0]["TargetGroupArn"]}
    pair.visit(visitor({"/": ("theirs", "use-annotation")}, host=NEW, actions__theirs=action))
    assert pair.shares(host=NEW) == {404: 100} and "the ALB's owner" in pair.green.cluster.warnings("web")[0]


@pytest.mark.parametrize(
    "edit",
    [{"listen_ports": [{"HTTP": 8080}]}, {"scheme": "internet-facing", "lbc_replace_load_balancer": "internet-facing"}],
)
def test_the_owner_takes_no_listener_from_under_a_guest(hosted, edit):
    hosted.blue.cluster.apply(site("green", **edit))
    assert hosted.writes_in(30) == [] and "guest cluster green" in hosted.blue.cluster.warnings("web")[-1]


def test_the_owner_keeps_the_security_group_that_a_guests_nodes_admit(hosted):
    hosted.own(site("green=50"), seconds=1)
    seen = hosted.watch()
    open_group = hosted.sandbox.add_security_group(name="edge")
    everybody = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    hosted.sandbox.call("ec2", "AuthorizeSecurityGroupIngress", GroupId=open_group, IpPermissions=[everybody])
    hosted.own(site("green=50", security_groups=open_group))
    assert "which it would lose" in hosted.blue.cluster.warnings("web")[-1]
    hosted.own(site("green=50", security_groups=open_group, manage_backend_security_group_rules="true"), seconds=30)
    assert len(seen) == 1 and open_group in hosted.aws.balancer()["SecurityGroups"]


@pytest.mark.parametrize("group", [{}, {"group__name": "g"}])
def test_a_deleted_owner_keeps_all_but_its_routes_until_the_guest_has_gone(pair, group):
    certificate = pair.sandbox.add_certificate(WWW)
    guards = {"inbound_cidrs": "10.0.0.0/8", "load_balancer_attributes": "idle_timeout.timeout_seconds=9"}
    pair.own(site("green", listen_ports=BOTH_PORTS, certificate_arn=certificate, **guards, **group))
    pair.visit(visitor(listen_ports=BOTH_PORTS))
    seen, stranger = pair.watch(port=443), pair.watch(source="203.0.113.1")
    pair.blue.cluster.remove("Ingress", "web")
    assert set(pair.writes_in(32)) == {
        "DeleteRule",
        "DeregisterTargets",
        "RevokeSecurityGroupIngress",
        "DeleteTargetGroup",
    }
    pair.blue.lose_state()
    assert pair.writes_in(5) == [] and (seen, stranger) == ([BLUE, GREEN], [{"refused": 100}])
    assert "only its routes are deleted" in pair.blue.cluster.warnings("web")[-1]
    pair.green.cluster.remove("Ingress", "web")
    pair.run(25)
    assert pair.made_by("blue") == pair.made_by("green") == [] and not pair.blue.cluster.stored("Ingress", "web")


def test_a_deleted_owner_can_send_a_guest_away_that_will_never_go(hosted):
    hosted.stopped = {hosted.green}
    hosted.blue.cluster.remove("Ingress", "web")
    hosted.run(20)
    hosted.own(site(""), seconds=150)  # its node rules keep a security group in use, which is waited for
    assert not hosted.aws.balancers() and not hosted.blue.cluster.stored("Ingress", "web")


def test_members_go_one_by_one_and_the_guest_keeps_its_invitation_and_certificates(pair):
    hosts = {name: f"{name}.example.com" for name in ("first", "second", "third")}
    certificates = {name: pair.sandbox.add_certificate(host) for name, host in hosts.items()}
    https = {"listen_ports": [{"HTTPS": 443}]}
    for name, host in hosts.items():
        pair.own(site("green" if name == "first" else None, name=name, host=host, group__name="g", **https))
    pair.visit(*(visitor(name=name, host=hosts[name], **https) for name in ("first", "second")))
    seen = [pair.watch(host=hosts[name], port=443) for name in ("first", "second")]
    for name in ("second", "first"):
        pair.blue.cluster.remove("Ingress", name)
        pair.run(30)
    assert pair.blue.cluster.stored("Ingress", "first") and not pair.blue.cluster.stored("Ingress", "second")
    pair.blue.cluster.remove("Ingress", "third")
    pair.run(30)
    listed = pair.aws.elb("DescribeListenerCertificates", ListenerArn=pair.aws.listeners()[443]["ListenerArn"])
    assert {certificates["first"], certificates["second"]} <= {one["CertificateArn"] for one in listed["Certificates"]}
    assert seen == [[BLUE, GREEN]] * 2 and pair.shares(host=hosts["third"], port=443) == {404: 100}


def test_an_owner_that_moves_to_another_group_leaves_the_guest_its_load_balancer(hosted):
    arn = hosted.arn
    hosted.own(site("green", group__name="g"), seconds=60)
    assert arn in hosted.made_by("blue") and rules_of(hosted, "green") and hosted.writes_in(30) == []
    hosted.green.cluster.remove("Ingress", "web")
    hosted.run(60)
    assert hosted.arn != arn


def test_a_new_rule_whose_tags_do_not_show_yet_is_not_taken_for_drift(pair):
    pair.own(site("green=10"))
    pair.visit(visitor(host=NEW), seconds=0)
    (rule,) = rules_of(pair, "green")
    tags = pair.aws.tags(rule)
    pair.aws.elb("RemoveTags", ResourceArns=[rule], TagKeys=list(tags))
    pair.stopped = {pair.green}
    pair.run(8)
    pair.aws.elb("AddTags", ResourceArns=[rule], Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
    pair.run(30)
    assert rules_of(pair, "green") == [rule]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_tag_that_is_removed_by_hand_comes_back(hosted, is_deleted):
    hosted.own(site("green=100"), seconds=1)
    if is_deleted:
        hosted.blue.cluster.remove("Ingress", "web")
    hosted.run(12)
    hosted.aws.elb("RemoveTags", ResourceArns=[hosted.arn], TagKeys=[INVITE])
    hosted.run(12)
    assert INVITE in hosted.aws.tags(hosted.arn) and hosted.shares() == GREEN


def test_a_guest_serves_no_route_to_clients_whom_the_owners_rule_keeps_out(hosted):
    office = {"conditions__web": [{"field": "source-ip", "sourceIpConfig": {"values": ["10.0.0.0/8"]}}]}
    stranger = hosted.watch(source="203.0.113.1")
    hosted.own(site("green=100", **office), seconds=20)
    assert "admits more clients" in hosted.green.cluster.warnings("web")[-1]
    hosted.visit(visitor(**office))
    assert stranger == [BLUE, {404: 100}] and hosted.shares() == GREEN
