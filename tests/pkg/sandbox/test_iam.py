"""The sandbox refuses what a role's policies do not allow."""

import pytest

from pkg.sandbox.account import AwsFault, Call, Sandbox
from pkg.sandbox.iam.policy import Permission, Policies
from tests.harness.iam import ShippedRole, documents

CLUSTER = "elbv2.k8s.aws/cluster"
OUR_TAG = [{"Key": CLUSTER, "Value": "demo"}]
OTHER_TAG = [{"Key": "team", "Value": "a"}]


def policy(*statements):
    return {"Statement": [{"Effect": "Allow", "Action": "ec2:*", "Resource": "*"} | each for each in statements]}


def when(operator, values):
    return {"Condition": {operator: {"aws:TagKeys": values}}}


@pytest.mark.parametrize(
    ("statements", "keys", "is_allowed"),
    [
        ([], [], False),
        ([{}], [], True),
        ([{}, {"Effect": "Deny"}], [], False),
        ([{}, {"Effect": "Deny"} | when("StringEquals", "a")], ["b"], True),
        ([{"Action": ["EC2:create?ags"]}], [], True),
        ([{"Action": "ec2:Create"}], [], False),
        ([{"Resource": "arn:*:ec2:*:*:security-group/*"}], [], True),
        ([{"Resource": "arn:*:ec2:*:*:Security-Group/*"}], [], False),
        ([{"Resource": "arn:aws-cn:ec2:*"}], [], False),
        ([{"Resource": "arn:aws:ec2:*:security-group/sg.1"}], [], False),
        ([when("Null", "true")], [], True),
        ([when("Null", True)], ["a"], False),
        ([when("Null", "false")], [], False),
        ([when("Null", "false")], [""], True),
        ([when("StringEquals", ["a", "b"])], ["b"], True),
        ([when("StringEquals", "a*")], ["ab"], False),
        ([when("StringEquals", "a")], [], False),
        ([when("StringLike", "a*")], ["ab"], True),
        ([when("ForAllValues:StringLike", "a*")], ["ab", "b"], False),
        ([when("ForAllValues:StringLike", "a*")], [], True),
        ([when("ForAnyValue:StringEquals", "a")], ["a", "b"], True),
        ([{"Condition": {"Null": {"AWS:tagkeys": "false", "aws:RequestTag/a": "false"}}}], ["a"], False),
        ([{"Condition": {"Null": {"AWS:tagkeys": "false"}}}], ["a"], True),
    ],
)
def test_evaluation(statements, keys, is_allowed):
    permission = Permission("ec2:CreateTags", "arn:aws:ec2:us-west-2:1:security-group/sg-1", {"aws:TagKeys": keys})
    assert Policies([policy(*statements)]).allow(permission) is is_allowed


@pytest.mark.parametrize(
    "statement", [{"NotAction": "a"}, when("Bool", "true"), when("Some:StringLike", "a"), {"Resource": "${aws:userid}"}]
)
def test_a_policy_that_cannot_be_evaluated_is_refused(statement):
    with pytest.raises(ValueError, match="cannot evaluate"):
        Policies([policy(statement)])


def denied(sandbox, policies, service, operation, **params):
    """The action that the call lacks, or None."""
    role = ShippedRole(sandbox, ["key"], policies)
    try:
        sandbox.before_call.pop(0)(Call(service, operation, params, 0, sandbox.account_id, access_key="key"))
    except AwsFault:
        return role.denied[0].action.partition(":")[2]
    return None


def without(action, *names):
    return [*documents(*names), policy({"Effect": "Deny", "Action": f"*:{action}"})]


def test_the_standard_policy_keeps_the_role_to_what_has_our_tag():
    sandbox = Sandbox()
    ours, theirs = sandbox.add_target_group(name="ours"), sandbox.add_target_group(name="theirs")
    sandbox.call("elbv2", "AddTags", ResourceArns=[ours], Tags=OUR_TAG)
    specification = [{"ResourceType": "security-group", "Tags": OTHER_TAG}]
    for lacks, service, operation, params in [
        (None, "elbv2", "CreateTargetGroup", {"Name": "new", "Tags": OUR_TAG}),
        ("CreateTargetGroup", "elbv2", "CreateTargetGroup", {"Name": "new", "Tags": OTHER_TAG}),
        (None, "elbv2", "DeleteTargetGroup", {"TargetGroupArn": ours}),
        ("DeleteTargetGroup", "elbv2", "DeleteTargetGroup", {"TargetGroupArn": theirs}),
        ("DeleteTargetGroup", "elbv2", "DeleteTargetGroup", {"TargetGroupArn": f"{ours}-gone"}),
        (None, "elbv2", "RegisterTargets", {"TargetGroupArn": theirs}),
        (None, "elbv2", "AddTags", {"ResourceArns": [ours], "Tags": OTHER_TAG}),
        ("AddTags", "elbv2", "AddTags", {"ResourceArns": [ours, theirs], "Tags": OTHER_TAG}),
        ("AddTags", "elbv2", "AddTags", {"ResourceArns": [theirs], "Tags": OUR_TAG}),
        ("AddTags", "elbv2", "AddTags", {"ResourceArns": [ours], "Tags": OUR_TAG}),
        ("CreateTags", "ec2", "CreateSecurityGroup", {"TagSpecifications": specification}),
        ("CreateTags", "ec2", "CreateTags", {"Resources": [sandbox.node_security_group], "Tags": OUR_TAG}),
        ("DeleteSecurityGroup", "ec2", "DeleteSecurityGroup", {"GroupId": sandbox.node_security_group}),
    ]:
        assert denied(sandbox, ["standard"], service, operation, **params) == lacks, (operation, params)
    assert denied(sandbox, ["china"], "elbv2", "RegisterTargets", TargetGroupArn=ours) == "RegisterTargets"


@pytest.mark.parametrize(
    ("name", "kind", "lacks"), [("_a.b.", "CNAME", False), ("a.b", "CNAME", True), ("_a", "TXT", True)]
)
def test_the_certificates_policy_allows_only_validation_records(name, kind, lacks):
    batch = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": {"Name": name, "Type": kind}}]}
    request = {"HostedZoneId": "Z1", "ChangeBatch": batch}
    assert bool(denied(Sandbox(), ["certificates"], "route53", "ChangeResourceRecordSets", **request)) is lacks


def test_a_call_needs_what_aws_does_in_its_name():
    sandbox = Sandbox()
    listener = "arn:aws:elasticloadbalancing:us-west-2:123456789012:listener/app/a/1/2"
    sign_in = {"ListenerArn": listener, "Actions": [{"AuthenticateCognitoConfig": {"UserPoolArn": "a"}}]}
    for action, service, operation, params in [
        ("AddTags", "elbv2", "CreateLoadBalancer", {"Name": "a", "Tags": OUR_TAG}),
        ("AddTags", "elbv2", "CreateRule", {"ListenerArn": listener, "Tags": OUR_TAG}),
        ("CreateServiceLinkedRole", "elbv2", "CreateLoadBalancer", {"Name": "a", "Tags": OUR_TAG}),
        ("DescribeInternetGateways", "elbv2", "CreateTargetGroup", {"Name": "a", "Tags": OUR_TAG}),
        ("DescribeUserPoolClient", "elbv2", "CreateRule", sign_in),
        ("SetWebAcl", "wafv2", "AssociateWebACL", {"WebACLArn": "a"}),
        ("AddTagsToCertificate", "acm", "RequestCertificate", {"Tags": OUR_TAG}),
        ("IssueCertificate", "acm", "RequestCertificate", {"Tags": OUR_TAG, "CertificateAuthorityArn": "a"}),
    ]:
        assert denied(sandbox, ["standard", "certificates"], service, operation, **params) is None
        assert denied(sandbox, without(action, "standard", "certificates"), service, operation, **params) == action
