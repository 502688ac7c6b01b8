"""Security groups, and what stops one from being deleted."""

import re

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.ec2.filters import Listing, itself
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, SecurityGroup

# What EC2 allows in the name or description of a group or rule.
TEXT = re.compile(r"[a-zA-Z0-9 ._\-:/()#,@\[\]+=&;{}!$*]{0,255}")
# The lists of sources in a permission, and the field that holds the source in each.
SOURCE_FIELDS = {
    "IpRanges": "CidrIp",
    "Ipv6Ranges": "CidrIpv6",
    "PrefixListIds": "PrefixListId",
    "UserIdGroupPairs": "GroupId",
}


def add(account: Account, id: str, name: str, description: str, tags: dict[str, str]) -> SecurityGroup:
    group = account.security_groups[id] = SecurityGroup(id, name, description)
    account.security_group_ids[name.lower()] = id
    account.tags.add("security-group", id, tags)
    return group


def release(account: Account, id: str, user: str) -> None:
    """Undoes one use of a group. It may be another account's, and so unknown here."""
    if group := account.security_groups.get(id):
        group.users[user] -= 1
        if group.users[user] <= 0:
            del group.users[user]


def _permissions(group: SecurityGroup) -> list[Json]:
    merged: dict[object, Json] = {}
    for rule, source in group.rules.items():
        if rule[:2] not in merged:
            ports = {"FromPort": rule.ports[0], "ToPort": rule.ports[1]} if rule.ports else {}
            merged[rule[:2]] = {"IpProtocol": rule.protocol, **ports, **{kind: [] for kind in SOURCE_FIELDS}}
        merged[rule[:2]][rule.kind].append(source)
    return list(merged.values())


def _describe(account: Account, id: str) -> Json:
    group = account.security_groups[id]
    anywhere = {"IpProtocol": "-1", **{kind: [] for kind in SOURCE_FIELDS}, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    return {
        "GroupId": id,
        "GroupName": group.name,
        "Description": group.description,
        "SecurityGroupArn": account.arn("ec2", f"security-group/{id}"),
        "OwnerId": account.id,
        "VpcId": account.vpc_id,
        "IpPermissions": _permissions(group),
        "IpPermissionsEgress": [anywhere],
    }


_GROUPS = Listing(
    "security-group",
    "GroupIds",
    "InvalidGroup.NotFound",
    _describe,
    {
        "vpc-id": "VpcId",
        "group-id": "GroupId",
        "group-name": "GroupName",
        "description": "Description",
        "ip-permission.group-id": "IpPermissions.UserIdGroupPairs.GroupId",
    },
    {"group-id": itself, "group-name": lambda account, name: account.security_group_ids.get(name.lower())},
)


@operation("ec2")
def describe_security_groups(account: Account, params: Json) -> Json:
    require(not params.get("GroupNames"), "Groups have names only in a default VPC", "VPCIdNotSpecified")
    for id in params.get("GroupIds", []):
        account.security_group(id)
    return {"SecurityGroups": _GROUPS.select(account, params)}


@operation("ec2")
def create_security_group(account: Account, params: Json) -> Json:
    name, description, vpc = params["GroupName"], params["Description"], params.get("VpcId")
    require(vpc, "The account has no default VPC", "VPCIdNotSpecified")
    require(vpc == account.vpc_id, f"'{vpc}' does not exist", "InvalidVpcID.NotFound")
    for text in (name, description):
        require(text and TEXT.fullmatch(text), f"'{text}' is no valid name or description", "InvalidParameterValue")
    require(not name.startswith("sg-"), "A group's name cannot start with sg-", "InvalidParameterValue")
    require(name.lower() not in account.security_group_ids, f"'{name}' already exists", "InvalidGroup.Duplicate")
    account.check_quota(len(account.security_groups) + 1, 2500, "SecurityGroupLimitExceeded", "security groups")
    specifications = params.get("TagSpecifications", [])
    for specification in specifications:
        right_type = specification.get("ResourceType") == "security-group"
        require(right_type, "Tags must be for the resource type security-group", "InvalidParameterValue")
    tags = tag_store.checked([tag for specification in specifications for tag in specification.get("Tags", [])], "ec2")
    group = add(account, f"sg-{account.new_id('sg', name)}", name, description, tags)
    group.created_at = account.now
    arn = account.arn("ec2", f"security-group/{group.id}")
    return {"GroupId": group.id, "SecurityGroupArn": arn, "Tags": account.tags.listed(group.id)}


@operation("ec2")
def delete_security_group(account: Account, params: Json) -> Json:
    group = account.security_group(params.get("GroupId", ""))
    require(group.name != "default", "The default group cannot be deleted", "CannotDelete")
    used = any(user != group.id for user in group.users) or account.is_recent(group.released_at)
    require(not used, f"resource {group.id} has a dependent object", "DependencyViolation")
    for rule in group.rules:
        release(account, rule.source, group.id)
    del account.security_groups[group.id]
    account.security_group_ids.pop(group.name.lower(), None)
    account.bury("security-group", group.id, account.arn("ec2", f"security-group/{group.id}"))
    return {"Return": True, "GroupId": group.id}
