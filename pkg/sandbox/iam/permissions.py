"""The permissions that AWS checks for a call: its own, the tagging of what it creates, and those that it depends on.

The resources and condition keys are those of AWS's Service Authorization Reference. A resource that does not exist has
no tags, so a policy that asks for a tag denies a call on it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pkg.aws.operations import iam_action
from pkg.sandbox.iam.policy import Permission
from pkg.sandbox.services.state import Account, Json

_Context = dict[str, Sequence[str]]

# By service: the parameters that name what a call acts on. The first that a call has counts.
_SUBJECTS = {
    "elbv2": ("ResourceArns", "RulePriorities", "RuleArn", "ListenerArn", "LoadBalancerArn", "TargetGroupArn"),
    "ec2": ("Resources", "GroupId", "ServiceId", "ServiceIds"),
    "acm": ("CertificateArn",),
    "globalaccelerator": ("ResourceArn", "EndpointGroupArn", "ListenerArn", "AcceleratorArn"),
    "route53": ("HostedZoneId",),
    "wafv2": ("WebACLArn", "ResourceArn"),
    "waf-regional": ("ResourceArn",),
    "sts": ("RoleArn",),
}
_EC2_TYPES = {"sg": "security-group", "vpce-svc": "vpc-endpoint-service", "i": "instance", "eni": "network-interface"}
# By service: the action that a creation with tags needs too.
_TAGGING = {"elbv2": "AddTags", "ec2": "CreateTags", "acm": "AddTagsToCertificate", "globalaccelerator": "TagResource"}
_UNTAGGING = "RemoveTags", "DeleteTags", "UntagResource"
# By operation: the service whose linked role its first use creates.
_LINKED_ROLES = {"CreateLoadBalancer": "elasticloadbalancing", "CreateAccelerator": "globalaccelerator"}

_NETWORK = "ec2:DescribeInternetGateways", "ec2:DescribeSubnets", "ec2:DescribeVpcs"
_SET_WEB_ACL = ("elasticloadbalancing:SetWebAcl",)
# What AWS does in the caller's name while it carries out a call. These are from the guides of ELB and WAF.
_DEPENDENT = {
    "elasticloadbalancing:CreateLoadBalancer": (
        *_NETWORK,
        "ec2:DescribeAccountAttributes",
        "ec2:DescribeAddresses",
        "ec2:DescribeSecurityGroups",
    ),
    "elasticloadbalancing:CreateTargetGroup": ("ec2:DescribeInternetGateways", "ec2:DescribeVpcs"),
    "elasticloadbalancing:RegisterTargets": (*_NETWORK, "ec2:DescribeInstances"),
    "elasticloadbalancing:SetIpAddressType": ("ec2:DescribeSubnets",),
    "elasticloadbalancing:SetSubnets": ("ec2:DescribeSubnets",),
    "wafv2:AssociateWebACL": _SET_WEB_ACL,
    "wafv2:DisassociateWebACL": _SET_WEB_ACL,
    "wafv2:GetWebACLForResource": ("wafv2:GetWebACL",),
    "waf-regional:AssociateWebACL": _SET_WEB_ACL,
    "waf-regional:DisassociateWebACL": _SET_WEB_ACL,
}
# The same, for a call that has this parameter at any depth.
_DEPENDENT_ON_PARAMETER = {
    "AuthenticateCognitoConfig": ("cognito-idp:DescribeUserPoolClient",),
    "CertificateAuthorityArn": ("acm-pca:GetCertificate", "acm-pca:IssueCertificate", "acm-pca:ListPermissions"),
    "IpamPools": ("ec2:DescribeIpamPools",),
}


def needed_for(account: Account, service: str, operation: str, params: Json) -> Iterator[Permission]:
    action = iam_action(service, operation)
    context = _request_context(operation, params)
    created = _created(account, operation, params)
    subjects = _subjects(account, service, operation, params)
    for resource, tags in subjects.items():
        yield Permission(action, resource, context | _tag_keys("aws:ResourceTag", tags))
    if not subjects:
        yield Permission(action, created or "*", context)
    if created and context.get("aws:TagKeys"):
        tagging = iam_action(service, _TAGGING[service])
        yield Permission(tagging, created, context | {f"{tagging.partition(':')[0]}:CreateAction": [operation]})
    if operation in _LINKED_ROLES:
        linked = {"iam:AWSServiceName": [f"{_LINKED_ROLES[operation]}.amazonaws.com"]}
        yield Permission("iam:CreateServiceLinkedRole", context=linked)
    yield from map(Permission, _DEPENDENT.get(action, ()))
    for name in _names_in(params):
        yield from map(Permission, _DEPENDENT_ON_PARAMETER.get(name, ()))


def _subjects(account: Account, service: str, operation: str, params: Json) -> dict[str, dict[str, str]]:
    """Returns the ARN and the tags of each existing resource that the call is checked against."""
    is_listing = operation.startswith("Describe") and service in ("elbv2", "ec2")
    if is_listing and operation != "DescribeVpcEndpointServicePermissions":
        return {}  # these take no resource in a policy
    named: Any = next((params[name] for name in _SUBJECTS.get(service, ()) if name in params), [])
    ids = [named] if isinstance(named, str) else [each["RuleArn"] if isinstance(each, dict) else each for each in named]
    return {_arn(account, service, resource_id): _tags(account, service, resource_id) for resource_id in ids}


def _arn(account: Account, service: str, resource_id: str) -> str:
    if service == "ec2":
        prefix = resource_id.rpartition("-")[0]
        return account.arn("ec2", f"{_EC2_TYPES.get(prefix, prefix)}/{resource_id}")
    if service == "route53":
        return f"arn:{account.partition}:route53:::hostedzone/{resource_id}"
    return resource_id


def _tags(account: Account, service: str, resource_id: str) -> dict[str, str]:
    if service == "globalaccelerator":  # a listener or an endpoint group has its accelerator's
        resource_id = resource_id.partition("/listener/")[0]
    return account.tags.of(resource_id) if account.tags.kind_of(resource_id) else {}


def _created(account: Account, operation: str, params: Json) -> str | None:
    """Returns the ARN of what the call creates, if that can have tags. It has no id yet, so a star stands for that."""
    match operation:
        case "CreateLoadBalancer":
            kind = "net" if params.get("Type") == "network" else "app"
            return account.arn("elasticloadbalancing", f"loadbalancer/{kind}/{params.get('Name')}/*")
        case "CreateTargetGroup":
            return account.arn("elasticloadbalancing", f"targetgroup/{params.get('Name')}/*")
        case "CreateListener" if "LoadBalancerArn" in params:
            return f"{params['LoadBalancerArn']}/*".replace(":loadbalancer/", ":listener/")
        case "CreateRule":
            return f"{params.get('ListenerArn')}/*".replace(":listener/", ":listener-rule/")
        case "CreateSecurityGroup":
            return account.arn("ec2", "security-group/*")
        case "CreateVpcEndpointServiceConfiguration":
            return account.arn("ec2", "vpc-endpoint-service/*")
        case "RequestCertificate" | "ImportCertificate" if "CertificateArn" not in params:
            return account.arn("acm", "certificate/*")
        case "CreateAccelerator":
            return f"arn:{account.partition}:globalaccelerator::{account.id}:accelerator/*"
    return None


def _request_context(operation: str, params: Json) -> _Context:
    if "ChangeBatch" in params:
        changes = params["ChangeBatch"]["Changes"]
        records = [change["ResourceRecordSet"] for change in changes]
        prefix = "route53:ChangeResourceRecordSets"
        return {
            f"{prefix}Actions": [change["Action"] for change in changes],
            f"{prefix}RecordTypes": [record["Type"] for record in records],
            f"{prefix}NormalizedRecordNames": [record["Name"].lower().rstrip(".") for record in records],
        }
    listed = [*params.get("Tags", ()), *(tag for each in params.get("TagSpecifications", ()) for tag in each["Tags"])]
    tags = {tag.get("Key", ""): tag.get("Value", "") for tag in listed}
    keys: _Context = {"aws:TagKeys": [*tags, *params.get("TagKeys", ())]}
    return keys if operation in _UNTAGGING else keys | _tag_keys("aws:RequestTag", tags)


def _tag_keys(prefix: str, tags: dict[str, str]) -> _Context:
    return {f"{prefix}/{key}": [value] for key, value in tags.items()}


def _names_in(value: object) -> Iterator[str]:
    """Yields the name of each parameter that has a value, at any depth."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if inner:
                yield name
                yield from _names_in(inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _names_in(inner)
