"""Security groups and their rules, to and from the shapes of EC2's API. Stacks and node rules both need them."""

from collections.abc import Mapping

from pkg.aws.client import tag_dict
from pkg.k8s.meta import Json
from pkg.model.stack import (
    Permission,
    SecurityGroup,
)

_SOURCES = {
    "IpRanges": "CidrIp",
    "Ipv6Ranges": "CidrIpv6",
    "PrefixListIds": "PrefixListId",
    "UserIdGroupPairs": "GroupId",
}


def decode_security_group(group: Json, resource_id: str = "") -> SecurityGroup:
    permissions = {}
    for rule in group.get("IpPermissions", ()):
        for kind, field in _SOURCES.items():
            for entry in rule.get(kind, ()):
                permission = Permission(
                    rule["IpProtocol"], rule.get("FromPort", -1), rule.get("ToPort", -1), entry[field]
                )
                permissions[permission] = entry.get("Description", "")
    tags = tag_dict(group.get("Tags"))
    return SecurityGroup(resource_id, group["GroupName"], group["Description"], permissions, tags, group["GroupId"])


def encode_permissions(permissions: Mapping[Permission, str]) -> list[Json]:
    def encode(permission: Permission, description: str) -> Json:
        source = permission.source
        by_prefix = {"sg-": "UserIdGroupPairs", "pl-": "PrefixListIds"}
        kind = by_prefix.get(source[:3], "Ipv6Ranges" if ":" in source else "IpRanges")
        entry = {_SOURCES[kind]: source} | ({"Description": description} if description else {})
        ports = {} if permission.protocol == "-1" else {"FromPort": permission.from_port, "ToPort": permission.to_port}
        return {"IpProtocol": permission.protocol, kind: [entry]} | ports

    return [encode(permission, description) for permission, description in sorted(permissions.items())]
