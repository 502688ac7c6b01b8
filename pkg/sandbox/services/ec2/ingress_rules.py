"""The inbound rules of security groups. A batch is applied whole or not at all."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network

from pkg.sandbox.faults import AwsFault, require
from pkg.sandbox.services.ec2.security_groups import SOURCE_FIELDS, TEXT, release
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, Permission

_PROTOCOL_NAMES = {"6": "tcp", "17": "udp", "1": "icmp", "58": "icmpv6", "all": "-1"}
_INVALID = "InvalidParameterValue"


def _protocol_and_ports(permission: Json) -> tuple[str, tuple[int, int] | None]:
    protocol = permission.get("IpProtocol", "").lower()
    protocol = _PROTOCOL_NAMES.get(protocol, protocol)
    low, high = permission.get("FromPort", -1), permission.get("ToPort", -1)
    if protocol in ("tcp", "udp"):
        require(0 <= low <= high <= 65535, f"{low}-{high} is not a range of {protocol} ports", _INVALID)
        return protocol, (low, high)
    if protocol in ("icmp", "icmpv6"):
        require(-1 <= low <= 255 and -1 <= high <= 255, f"{low} and {high} are no ICMP type and code", _INVALID)
        return protocol, (low, high)
    require(protocol == "-1" or (protocol.isdecimal() and int(protocol) < 256), f"No protocol '{protocol}'", _INVALID)
    return protocol, None


def _canonical(kind: str, source: str) -> str:
    if kind == "PrefixListIds":
        require(re.fullmatch(r"pl-\w+", source), f"'{source}' is no prefix list", "InvalidPrefixListId.Malformed")
    if kind not in ("IpRanges", "Ipv6Ranges"):
        return source
    require("/" in source, f"CIDR block {source} is malformed", _INVALID)
    try:
        return str((IPv4Network if kind == "IpRanges" else IPv6Network)(source, strict=False))
    except ValueError:
        raise AwsFault(_INVALID, f"CIDR block {source} is malformed") from None


def _requested(account: Account, params: Json) -> dict[Permission, Json]:
    permissions = params.get("IpPermissions", [])
    if "CidrIp" in params:
        permissions = [params | {"IpRanges": [{"CidrIp": params["CidrIp"]}]}]
    rules = {}
    for permission in permissions:
        protocol, ports = _protocol_and_ports(permission)
        for kind, field in SOURCE_FIELDS.items():
            for entry in permission.get(kind, []):
                rule = Permission(protocol, ports, kind, _canonical(kind, entry.get(field, "")))
                require(rule not in rules, "The same permission must not appear multiple times", _INVALID)
                require(TEXT.fullmatch(entry.get("Description", "")), "The rule's description is invalid", _INVALID)
                owner = {"UserId": account.id} if kind == "UserIdGroupPairs" else {}
                rules[rule] = owner | {key: value for key, value in entry.items() if value} | {field: rule.source}
    require(rules, "The request names no rule", "MissingParameter")
    return rules


def _check_quota(account: Account, rules: Iterable[Permission]) -> None:
    counts = dict.fromkeys(SOURCE_FIELDS, 0)
    for rule in rules:
        counts[rule.kind] += account.knobs.prefix_list_sizes.get(rule.source, 1)
    # Each address family has its own quota. Groups and prefix lists are counted against both.
    count = max(counts["IpRanges"], counts["Ipv6Ranges"]) + counts["PrefixListIds"] + counts["UserIdGroupPairs"]
    account.check_quota(count, 60, "RulesPerSecurityGroupLimitExceeded", "inbound rules per security group")


@operation("ec2")
def authorize_security_group_ingress(account: Account, params: Json) -> Json:
    group = account.security_group(params.get("GroupId", ""))
    rules = _requested(account, params)
    for rule in rules:
        require(rule not in group.rules, f"The rule for {rule.source} already exists", "InvalidPermission.Duplicate")
    sources = [
        account.security_group(rule.source) for rule, entry in rules.items() if entry.get("UserId") == account.id
    ]
    if account.knobs.quotas:
        _check_quota(account, [*group.rules, *rules])
    group.rules.update(rules)
    for source in sources:
        source.users[group.id] += 1
    return {"Return": True}


@operation("ec2")
def revoke_security_group_ingress(account: Account, params: Json) -> Json:
    group = account.security_group(params.get("GroupId", ""))
    rules = _requested(account, params)
    for rule in rules:
        require(rule in group.rules, f"The rule for {rule.source} does not exist", "InvalidPermission.NotFound")
    for rule in rules:
        del group.rules[rule]
        release(account, rule.source, group.id)
    return {"Return": True}
