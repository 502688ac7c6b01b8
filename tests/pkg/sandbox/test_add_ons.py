"""ACM, WAF, Shield and the tagging API."""

import pytest
from botocore.awsrequest import AWSRequest

from tests.pkg.sandbox.conftest import NOWHERE, client_of, refused


def test_acm_lists_rsa_by_default_and_tells_who_uses_a_certificate(sandbox, make):
    acm, arn = client_of(sandbox, "acm"), sandbox.add_certificate("a.test", "*.a.test")
    sandbox.add_certificate("ec.test", key_algorithm="EC_prime256v1")
    pending = sandbox.add_certificate("new.test", status="PENDING_VALIDATION")
    [summary] = acm.list_certificates(CertificateStatuses=["ISSUED"])["CertificateSummaryList"]
    assert summary["SubjectAlternativeNameSummaries"] == ["a.test", "*.a.test"]
    with refused("UnsupportedCertificate"):
        make.secure_listener(Certificates=[{"CertificateArn": pending}])
    make.secure_listener(Certificates=[{"CertificateArn": arn}])
    assert acm.describe_certificate(CertificateArn=arn)["Certificate"]["InUseBy"] == [make.balancer()]


def test_a_second_web_acl_replaces_the_first(sandbox, make):
    waf, balancer = client_of(sandbox, "wafv2"), make.balancer()
    for name in ("first", "second"):
        waf.associate_web_acl(WebACLArn=sandbox.add_web_acl(name), ResourceArn=balancer)
    assert waf.get_web_acl_for_resource(ResourceArn=balancer)["WebACL"]["Name"] == "second"
    assert [acl["Name"] for acl in waf.list_web_acls(Scope="REGIONAL")["WebACLs"]] == ["first", "second"]
    waf.disassociate_web_acl(ResourceArn=balancer)
    assert "WebACL" not in waf.get_web_acl_for_resource(ResourceArn=balancer)
    with refused("WAFInvalidParameterException"):
        waf.associate_web_acl(WebACLArn=sandbox.add_web_acl("first"), ResourceArn=make.balancer("net", Type="network"))


def test_waf_classic_waits_for_a_new_load_balancer(sandbox, clock, make):
    sandbox.consistency_lag = 1
    waf, balancer = client_of(sandbox, "waf-regional"), make.balancer()
    with refused("WAFUnavailableEntityException"):
        waf.associate_web_acl(WebACLId="acl", ResourceArn=balancer)
    clock.now += 1
    waf.associate_web_acl(WebACLId="acl", ResourceArn=balancer)
    assert waf.get_web_acl_for_resource(ResourceArn=balancer)["WebACLSummary"]["WebACLId"] == "acl"
    waf.disassociate_web_acl(ResourceArn=balancer)
    assert "WebACLSummary" not in waf.get_web_acl_for_resource(ResourceArn=balancer)


def test_shield(sandbox, make):
    shield, balancer = client_of(sandbox, "shield"), make.balancer()
    assert shield.get_subscription_state()["SubscriptionState"] == "ACTIVE"
    id = shield.create_protection(Name="ours", ResourceArn=balancer)["ProtectionId"]
    assert shield.describe_protection(ResourceArn=balancer)["Protection"]["Id"] == id
    shield.delete_protection(ProtectionId=id)
    with pytest.raises(shield.exceptions.ResourceNotFoundException):
        shield.describe_protection(ResourceArn=balancer)


def test_the_tagging_api_filters_by_type_and_tags(sandbox, make):
    tags = [{"Key": "cluster", "Value": "demo"}, {"Key": "stack", "Value": "a"}]
    balancer, group, _ = make.balancer(Tags=tags), make.group(Tags=tags), make.group("other", Tags=tags[:1])
    listener = make.listener(balancer, Tags=tags)
    tagging, wanted = (
        client_of(sandbox, "resourcegroupstaggingapi"),
        [{"Key": "cluster"}, {"Key": "stack", "Values": ["a", "b"]}],
    )

    def found(*types):
        listed = tagging.get_resources(TagFilters=wanted, ResourceTypeFilters=types)["ResourceTagMappingList"]
        return [item["ResourceARN"] for item in listed]

    assert found("elasticloadbalancing:loadbalancer") == found("elasticloadbalancing:loadbalancer/app") == [balancer]
    assert found() == [balancer, group, listener]


def test_shield_also_answers_in_cbor(sandbox):
    def ask(operation, body):
        url = f"{NOWHERE}/service/AWSShield_20160616/operation/{operation}"
        return sandbox.send(AWSRequest("POST", url, {"smithy-protocol": "rpc-v2-cbor"}, body).prepare())

    answer, refusal = ask("GetSubscriptionState", b"\xa0"), ask("DeleteProtection", b"\xa0")
    assert (answer.status_code, answer.headers["smithy-protocol"]) == (200, "rpc-v2-cbor")
    assert b"ACTIVE" in answer.content
    assert refusal.status_code == 400
    assert b"ValidationException" in refusal.content
