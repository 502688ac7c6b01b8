"""The IAM policies allow every call that the code can make, and little else."""

import json
import re

import pytest

from pkg.aws.operations import OPERATIONS, iam_action, is_write

from .files import CONFIG, generate

CALLS = {iam_action(service, operation) for service, operations in OPERATIONS.items() for operation in operations}
ADD_ONS = "lookups", "cross-account", "certificates", "tls-secrets", "accelerators", "endpoint-services"
OPTIONAL = {"tag:GetResources", "wafv2:ListWebACLs", "sts:AssumeRole"}
OPTIONAL |= {call for call in CALLS if call.startswith(("acm", "route53", "globalaccelerator"))}
OPTIONAL |= {call for call in CALLS if "VpcEndpoint" in call}
OPTIONAL -= {"acm:ListCertificates", "acm:DescribeCertificate"}
FOR_COMMANDS = {"elasticloadbalancing:DescribeAccountLimits", "waf-regional:ListWebACLs"}
FOR_COMMANDS |= {call for call in CALLS if call.endswith("ListResourcesForWebACL")}
MANAGED_POLICY_LIMIT = 6144


def text(name):
    return (CONFIG / "iam" / f"{name}.json").read_text()


def statements(name):
    return json.loads(text(name))["Statement"]


def actions(statements):
    return {action for statement in statements for action in statement["Action"]}


@pytest.mark.parametrize("name", generate.PARTITIONS)
def test_allows_exactly_the_calls_that_the_code_can_make(name):
    direct = [statement for statement in statements(name) if not statement["Sid"].startswith("Indirect")]
    assert actions(direct) == CALLS - OPTIONAL - FOR_COMMANDS


def test_the_add_ons_allow_the_optional_calls():
    direct = [one for name in ADD_ONS for one in statements(name) if not one["Sid"].startswith("Indirect")]
    assert actions(direct) - {"sts:TagSession", "ec2:CreateTags", "ec2:DeleteTags"} == OPTIONAL <= CALLS


def test_the_read_only_policy_allows_every_read_and_no_write():
    reads = {call for call in CALLS if not is_write(call.partition(":")[2])}
    assert actions(one for one in statements("read-only") if not one["Sid"].startswith("Indirect")) == reads - {
        "sts:AssumeRole"
    }


@pytest.mark.parametrize(("name", "partition"), generate.PARTITIONS.items())
def test_names_only_its_own_partition_and_fits_a_managed_policy(name, partition):
    assert set(re.findall(r"arn:([^:]*):", text(name))) == {partition}
    assert len("".join(text(name).split())) <= MANAGED_POLICY_LIMIT


@pytest.mark.parametrize(
    "action",
    ["elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup", "ec2:DeleteSecurityGroup"],
)
def test_deletes_only_what_has_our_tag(action):
    conditions = [statement.get("Condition") for statement in statements("standard") if action in statement["Action"]]
    assert conditions == [{"Null": {"aws:ResourceTag/elbv2.k8s.aws/cluster": "false"}}]
