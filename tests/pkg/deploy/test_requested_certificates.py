"""Certificates that we request from ACM, and their validation records."""

import dataclasses

import pytest

from pkg.sandbox.faults import AwsFault
from pkg.sandbox.services.acm import validation_record
from tests.harness.manifests import ingress, member, nlb
from tests.harness.simulation import Crash, Simulation

AUTHORITY = "arn:aws:acm-pca:us-west-2:123456789012:certificate-authority/00000000-0000-4000-8000-000000000001"


@pytest.fixture
def world():
    world = Simulation(feature_gates={"EnableCertificateManagement": True})
    world.add_backend("red")
    world.sandbox.add_zone("example.com")
    return world


def asking(name="web", host="shop.example.com", **annotations):
    return ingress(name, {"/": "red"}, host=host, annotations={"create-acm-cert": "true"} | annotations)


def certificates(world):
    with world.sandbox.locked() as account:
        return {arn: certificate.domains for arn, certificate in account.certificates.items()}


def served_names(world):
    return certificates(world)[world.aws.listeners()[443]["Certificates"][0]["CertificateArn"]]


def test_a_pending_certificate_blocks_nobody_and_its_ingress_says_so(world):
    world.sandbox.seconds_to_issue = 600
    world.deploy(asking(**{"group.name": "g"}), member("other", {"/other": "red"}))
    assert world.cluster.status("other")["applied"]
    assert "ACM to issue" in world.cluster.status("web")["message"]
    world.run(620)
    assert served_names(world) == ["shop.example.com"]


@pytest.mark.parametrize("seconds_to_issue", [0, 100])
@pytest.mark.parametrize("others", [1, 3])
def test_a_group_that_waited_for_a_certificate_ends_as_one_that_did_not(world, seconds_to_issue, others):
    world.sandbox.seconds_to_issue = seconds_to_issue
    arn = world.sandbox.add_certificate("other.example.org")
    served_first = [member(f"x{n}", {f"/x{n}": "red"}, certificate_arn=arn) for n in range(others)]
    world.deploy(asking(**{"group.name": "g"}), *served_first, seconds=seconds_to_issue + 20)
    rules = world.aws.rules(world.aws.listeners()[443])[:-1]
    tags = [world.aws.tags(rule["RuleArn"])["ingress.k8s.aws/resource"] for rule in rules]
    assert tags == [f"443:{priority}" for priority in range(1, others + 2)]


def test_the_old_certificate_serves_until_the_new_one_is_issued(world):
    world.deploy(asking())
    world.sandbox.seconds_to_issue = 100
    world.deploy(asking(host="new.example.com"), seconds=50)
    assert served_names(world) == ["shop.example.com"]
    world.run(80)
    assert list(certificates(world).values()) == [served_names(world)] == [["new.example.com"]]
    assert [name.partition(".")[2] for name in world.sandbox.cnames()] == ["new.example.com."]


@pytest.mark.parametrize("second_host", ["shop.example.com", "*.shop.example.com"])
def test_a_record_stays_while_another_certificate_needs_it(world, second_host):
    world.deploy(asking(), asking("second", second_host))
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert len(world.sandbox.cnames()) == 1
    world.cluster.remove("Ingress", "second")
    world.run(30)
    assert world.leftovers() == []


@pytest.mark.parametrize(
    ("name", "refusal", "stays"),
    [
        ("shop.example.com", None, ["shop.example.com."]),
        ("*.shop.example.com", None, ["shop.example.com."]),
        ("other.example.com", None, []),
        ("other.example.com", "UnrecognizedClientException", []),  # the Region is not enabled
        ("other.example.com", "AccessDeniedException", ["shop.example.com.", "www.example.com."]),
        ("other.example.com", "InternalFailure", ["shop.example.com.", "www.example.com."]),
    ],
)
def test_a_record_stays_if_another_region_may_need_it(world, name, refusal, stays):
    elsewhere = Simulation()
    world.other_regions = {"ap-east-1": Simulation(), "us-east-1": elsewhere}
    elsewhere.sandbox.call("acm", "RequestCertificate", DomainName="a.example.org", ValidationMethod="DNS")
    request = {"DomainName": "b.example.org", "SubjectAlternativeNames": [name], "ValidationMethod": "DNS"}
    elsewhere.sandbox.call("acm", "RequestCertificate", **request)
    if refusal:
        elsewhere.aws.fail("ListCertificates", refusal)
    two_hosts = asking()
    two_hosts["spec"]["tls"] = [{"hosts": ["www.example.com"]}]
    world.deploy(two_hosts)
    delete(world, "web")
    assert sorted(record.partition(".")[2] for record in world.sandbox.cnames()) == stays
    assert certificates(world) == {} and not world.cluster.stored("Ingress", "web")


def test_a_record_goes_with_its_last_certificates_although_reads_still_show_one(world):
    world.deploy(asking(), asking("second"))
    world.lag = 3
    delete(world, "web", "second")
    assert world.leftovers() == []


def change_record_by_hand(world, action, value=None):
    """The record that validates shop.example.com, perhaps with another value. Returns its name."""
    with world.sandbox.locked() as account:
        record = validation_record(account, "shop.example.com")
    values = [{"Value": value or record["Value"]}]
    record_set = {"Name": record["Name"], "Type": "CNAME", "TTL": 60, "ResourceRecords": values}
    batch = {"Changes": [{"Action": action, "ResourceRecordSet": record_set}]}
    zone = world.sandbox.add_zone("example.com")
    world.sandbox.call("route53", "ChangeResourceRecordSets", HostedZoneId=zone, ChangeBatch=batch)
    return record["Name"]


def delete(world, *names):
    for name in names or ["web"]:
        world.cluster.remove("Ingress", name)
    world.run(40)


def test_a_record_that_we_did_not_make_is_never_deleted(world):
    def come_first(call):
        """The sandbox sees a record at once, and lbc makes none that ACM has seen. So theirs comes just before ours."""
        if call.operation == "ChangeResourceRecordSets" and not theirs:
            theirs.append(change_record_by_hand(world, "CREATE"))

    theirs = []
    world.sandbox.before_call.append(come_first)
    world.deploy(asking())
    assert [call.error for call in world.writes() if call.service == "route53"] == ["InvalidChangeBatch"]
    assert served_names(world) == ["shop.example.com"]
    delete(world)
    assert world.leftovers() == theirs


@pytest.mark.parametrize("ours", ["refused", "deleted"])
def test_a_record_that_somebody_makes_in_place_of_ours_is_never_deleted(world, ours):
    mend = world.aws.fail("ChangeResourceRecordSets", "AccessDenied", when=lambda call: ours == "refused")
    world.deploy(asking())
    if ours == "deleted":
        delete(world)
    mend()
    theirs = change_record_by_hand(world, "CREATE")
    world.deploy(asking(), seconds=40)
    delete(world)
    assert world.leftovers() == [theirs]


def test_a_kill_does_not_make_a_record_ours_that_is_known_to_be_somebody_elses(world):
    def kill(call):
        if call.operation == "ChangeResourceRecordSets":
            world.sandbox.before_call.remove(kill)
            raise Crash

    change_record_by_hand(world, "CREATE", "outdated.example.com.")
    world.deploy(asking())
    world.sandbox.before_call.append(kill)
    world.deploy(asking("second"))
    theirs = change_record_by_hand(world, "UPSERT")
    delete(world, "web", "second")
    assert kill not in world.sandbox.before_call and world.leftovers() == [theirs]


@pytest.mark.parametrize("is_made", [False, True], ids=["refused", "its answer lost"])
def test_a_record_whose_creation_fails_once_is_made_and_is_ours(world, is_made):
    def fail(call):
        if call.operation == "ChangeResourceRecordSets":
            hooks.remove(fail)
            raise AwsFault("InternalFailure" if is_made else "Throttling")

    hooks = world.sandbox.after_call if is_made else world.sandbox.before_call
    hooks.append(fail)
    world.deploy(asking(), seconds=40)
    assert served_names(world) == ["shop.example.com"]
    delete(world)
    assert world.leftovers() == []


def test_a_record_that_somebody_has_changed_stays_and_its_certificate_goes(world):
    world.deploy(asking())
    theirs = change_record_by_hand(world, "UPSERT", "theirs.example.com.")
    delete(world)
    assert world.leftovers() == [theirs] and not world.cluster.stored("Ingress", "web")


def request_by_hand(world, tags):
    tag_list = [{"Key": key, "Value": value} for key, value in tags.items()]
    request = {"DomainName": "shop.example.com", "ValidationMethod": "DNS", "Tags": tag_list}
    return world.sandbox.call("acm", "RequestCertificate", **request)["CertificateArn"]


@pytest.mark.parametrize(
    "tags",
    [
        {"team": "ops"},
        {"elbv2.k8s.aws/cluster": "demo"},
        {"elbv2.k8s.aws/cluster": "demo", "ingress.k8s.aws/stack": "shop/other", "ingress.k8s.aws/resource": "x"},
        {"elbv2.k8s.aws/cluster": "another", "ingress.k8s.aws/stack": "shop/web", "ingress.k8s.aws/resource": "x"},
    ],
    ids=["made by hand", "of no stack", "another stack's", "another cluster's"],
)
def test_somebody_elses_certificate_stays_and_so_does_the_record_that_renews_it(world, tags):
    world.deploy(asking())
    records = world.sandbox.cnames()
    theirs = request_by_hand(world, tags)
    world.restart()
    delete(world)
    assert not world.cluster.stored("Ingress", "web")
    assert list(certificates(world)) == [theirs] and world.sandbox.cnames() == records


def test_a_record_stays_for_a_name_that_acm_leaves_out_of_its_listing(world):
    world.deploy(asking())
    theirs = request_by_hand(world, {"team": "ops"})
    with world.sandbox.locked() as account:
        account.certificates[theirs].domains[:0] = [f"site{number}.example.org" for number in range(100)]
    delete(world)
    assert list(certificates(world)) == [theirs] and len(world.sandbox.cnames()) == 1


def test_certificates_are_left_alone_once_the_feature_is_switched_off(world):
    world.deploy(asking())
    world.settings = dataclasses.replace(world.settings, feature_gates={}, import_tls_secrets=True)
    world.restart()
    delete(world)
    assert len(certificates(world)) == 1


@pytest.mark.parametrize("operation", ["ListCertificates", "ChangeResourceRecordSets", "DeleteCertificate"])
def test_the_finalizer_stays_until_the_certificate_and_its_record_are_gone(world, operation):
    world.deploy(asking())
    mend = world.aws.fail(operation, "AccessDenied")
    world.restart()
    delete(world)
    assert world.cluster.stored("Ingress", "web")
    mend()
    world.run(90)
    assert world.leftovers() == [] and not world.cluster.stored("Ingress", "web")


@pytest.mark.parametrize("operation", ["DescribeCertificate", "DeleteCertificate"])
def test_a_certificate_that_somebody_has_just_deleted_is_no_failure(world, operation):
    def come_first(call):
        if call.operation == operation and not world.aws.balancers():
            world.sandbox.before_call.remove(come_first)
            world.sandbox.call("acm", "DeleteCertificate", **call.params)

    world.deploy(asking())
    world.sandbox.before_call.append(come_first)
    delete(world)
    assert come_first not in world.sandbox.before_call
    assert not world.cluster.stored("Ingress", "web") and world.cluster.warnings("web") == []


def test_only_a_public_zone_is_written_to(world):
    world.sandbox.add_zone("shop.example.com", private=True)
    world.sandbox.add_zone("example.org", private=True)
    world.deploy(asking(), asking("inner", "a.example.org"))
    assert world.sandbox.cnames(private=True) == {}
    assert world.cluster.status("web")["applied"]
    assert "no public Route 53 zone" in world.cluster.warnings("inner")[0]


def test_a_failed_certificate_is_told_and_requested_again(world):
    world.sandbox.failing_authorities.add(AUTHORITY)
    world.deploy(asking(**{"acm-pca-arn": AUTHORITY}), seconds=200)
    assert "PCA_ACCESS_DENIED" in world.cluster.status("web")["message"]
    assert len(certificates(world)) == 1
    world.sandbox.failing_authorities.clear()
    world.run(200)
    assert world.cluster.status("web")["applied"]
    assert len(certificates(world)) == 1


@pytest.mark.parametrize("lag", [0, 8])
@pytest.mark.parametrize("operation", ["RequestCertificate", "ChangeResourceRecordSets", "CreateListener"])
def test_a_kill_and_then_a_deletion_leak_nothing(world, operation, lag):
    def kill(call):
        if call.operation == operation:
            world.sandbox.after_call.clear()
            world.cluster.remove("Ingress", "web")
            raise Crash

    world.lag = lag
    world.sandbox.after_call.append(kill)
    world.deploy(asking(), seconds=120)
    assert not world.cluster.stored("Ingress", "web")
    assert world.leftovers() == []


def test_a_cluster_that_uses_none_of_the_features_calls_none_of_their_services():
    world = Simulation()
    world.add_backend("red")
    world.deploy(ingress(paths={"/": "red"}), nlb("queue"))
    world.restart()
    world.run(30)
    assert {call.service for call in world.sandbox.calls} == {"elbv2", "ec2"}
    assert not [call for call in world.sandbox.calls if "VpcEndpoint" in call.operation]


def test_a_certificate_that_somebody_else_has_begun_to_use_keeps_its_record(world):
    """ACM renews a certificate only while its record resolves."""
    world.deploy(asking())
    (arn,) = certificates(world)
    records = world.sandbox.cnames()
    theirs = world.sandbox.add_load_balancer("theirs", {443: "HTTPS"})
    listener = {"ListenerArn": world.aws.listeners({"LoadBalancerArn": theirs})[443]["ListenerArn"]}
    world.aws.elb("AddListenerCertificates", **listener, Certificates=[{"CertificateArn": arn}])
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert arn in certificates(world) and world.sandbox.cnames() == records
    assert not world.cluster.stored("Ingress", "web")


def count(world, operation):
    return sum(call.operation == operation for call in world.sandbox.calls)


def audited():
    world = Simulation(audit_period=60, feature_gates={"EnableCertificateManagement": True})
    world.add_backend("red")
    world.sandbox.add_zone("example.com")
    return world


@pytest.mark.parametrize("group", [{}, {"group.name": "g"}], ids=["alone", "in a group"])
def test_a_certificate_that_goes_on_failing_is_requested_ever_more_rarely_whoever_leads(world, group):
    world.sandbox.failing_authorities.add(AUTHORITY)
    world.deploy(asking(**{"acm-pca-arn": AUTHORITY}, **group), member("other", {"/other": "red"}))
    for _ in range(3):
        world.run(700)
        world.restart()
    assert count(world, "RequestCertificate") == 3 and len(certificates(world)) == 1
    delete(world, "web", "other")
    assert world.leftovers() == []


def test_a_failed_certificate_that_is_deleted_by_hand_is_requested_at_the_next_audit():
    world = audited()
    world.sandbox.failing_authorities.add(AUTHORITY)
    world.deploy(asking(**{"acm-pca-arn": AUTHORITY}))
    world.sandbox.failing_authorities.clear()
    world.sandbox.call("acm", "DeleteCertificate", CertificateArn=next(iter(certificates(world))))
    world.run(130)
    assert world.cluster.status("web")["applied"]


@pytest.mark.parametrize("lag", [0, 8])
def test_a_request_whose_answer_is_lost_is_not_made_again(world, lag):
    def lose(call):
        if call.operation == "RequestCertificate":
            world.sandbox.after_call.remove(lose)
            raise AwsFault("InternalFailure")

    world.lag = lag
    world.sandbox.after_call.append(lose)
    world.deploy(asking(), seconds=60)
    assert count(world, "RequestCertificate") == 1 and served_names(world) == ["shop.example.com"]


@pytest.mark.parametrize("is_new_leader", [False, True])
def test_a_record_that_is_deleted_while_its_certificate_is_pending_is_made_again(world, is_new_leader):
    world.sandbox.seconds_to_issue = 100
    world.deploy(asking())
    change_record_by_hand(world, "DELETE")
    if is_new_leader:
        world.restart()
    world.run(330)
    assert served_names(world) == ["shop.example.com"] and count(world, "ChangeResourceRecordSets") <= 3


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_record_that_a_renewal_waits_for_is_made_again_or_its_ingress_is_told(is_allowed):
    world = audited()
    change_record_by_hand(world, "CREATE")
    world.deploy(asking())
    change_record_by_hand(world, "DELETE")
    with world.sandbox.locked() as account:
        next(iter(account.certificates.values())).is_due_for_renewal = True
    world.aws.fail("ChangeResourceRecordSets", "AccessDenied", when=lambda call: not is_allowed)
    world.run(130)
    assert served_names(world) == ["shop.example.com"]
    assert len(world.sandbox.cnames()) == is_allowed and bool(world.cluster.warnings("web")) != is_allowed


@pytest.mark.parametrize("is_new_leader", [False, True])
def test_a_new_certificate_that_shows_no_names_yet_is_not_requested_again(world, monkeypatch, is_new_leader):
    def answer(service, operation, /, **params):
        reply = whole_answer(service, operation, **params)
        if "Certificate" in reply and world.clock.monotonic() < shown_at:
            for field in ("DomainName", "SubjectAlternativeNames", "DomainValidationOptions"):
                del reply["Certificate"][field]
        return reply

    whole_answer, shown_at = world._answer, world.clock.monotonic() + 20
    monkeypatch.setattr(world, "_answer", answer)
    world.deploy(asking(), seconds=5)
    if is_new_leader:
        world.restart()
    world.run(40)
    assert count(world, "RequestCertificate") == 1 and served_names(world) == ["shop.example.com"]


def test_other_peoples_certificates_are_not_read_for_a_plain_ingress_and_take_turns_in_the_audit():
    world = audited()
    theirs = {world.sandbox.add_certificate(f"n{number}.example.net") for number in range(60)}
    world.deploy(ingress("plain", {"/": "red"}))
    assert world.cluster.status("plain")["applied"] and count(world, "ListTagsForCertificate") == 0
    world.deploy(asking())
    world.sandbox.calls.clear()
    world.run(60)
    assert count(world, "ListTagsForCertificate") == 26
    world.run(130)
    assert theirs <= {call.params.get("CertificateArn") for call in world.sandbox.calls}
