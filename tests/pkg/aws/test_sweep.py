"""A sample of `sweep.py`: the calls that create, and the reads of the optional features."""

import pytest

from tests.pkg.aws.sweep import check


@pytest.mark.parametrize("fault", ["lost reply", "crash"])
@pytest.mark.parametrize(
    ("name", "service", "operation"),
    [
        ("an NLB", "ec2", "CreateSecurityGroup"),
        ("an NLB", "elbv2", "CreateLoadBalancer"),
        ("Shield", "shield", "CreateProtection"),
        ("an import", "acm", "ImportCertificate"),
        ("a request", "acm", "RequestCertificate"),
        ("a request", "route53", "ChangeResourceRecordSets"),
        ("PrivateLink", "ec2", "CreateVpcEndpointServiceConfiguration"),
        ("an accelerator", "globalaccelerator", "CreateAccelerator"),
    ],
)
def test_a_creation_of_unknown_outcome_makes_one_resource(name, service, operation, fault):
    check(name, "made", service, operation, fault)


@pytest.mark.parametrize(
    ("name", "service", "operation"),
    [
        ("a Gateway", "acm", "ListCertificates"),
        ("a Gateway's import", "acm", "ListTagsForCertificate"),
        ("a request", "acm", "DescribeCertificate"),
        ("WAF", "wafv2", "GetWebACLForResource"),
        ("PrivateLink", "ec2", "DescribeVpcEndpointServicePermissions"),
        ("an accelerator", "globalaccelerator", "ListEndpointGroups"),
    ],
)
def test_a_new_leader_that_cannot_read_writes_nothing(name, service, operation):
    check(name, "taken over", service, operation, ("AccessDenied", 0))


def test_a_deletion_that_is_sent_twice_ends():
    check("an import", "deleted", "acm", "DeleteCertificate", "sent twice")
