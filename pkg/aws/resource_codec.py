"""Load balancers, listeners, target groups and security groups, to and from the shapes of AWS's API."""

from collections.abc import Mapping

import msgspec

from pkg.aws.client import tag_dict
from pkg.aws.rule_codec import decode_actions, encode_actions, fields_of
from pkg.k8s.meta import Json
from pkg.model.stack import (
    HealthCheck,
    Listener,
    LoadBalancer,
    MutualTls,
    Permission,
    SecurityGroup,
    SubnetMapping,
    TargetGroup,
)

_SOURCES = {
    "IpRanges": "CidrIp",
    "Ipv6Ranges": "CidrIpv6",
    "PrefixListIds": "PrefixListId",
    "UserIdGroupPairs": "GroupId",
}


def _decode_zone(zone: Json) -> SubnetMapping:
    addresses = {key: value for address in zone.get("LoadBalancerAddresses", ()) for key, value in address.items()}
    return SubnetMapping(
        zone["SubnetId"],
        addresses.get("AllocationId"),
        addresses.get("PrivateIPv4Address"),
        addresses.get("IPv6Address"),
        next(iter(zone.get("SourceNatIpv6Prefixes", ())), None),
    )


def decode_balancer(found: Json, resource_id: str, tags: dict[str, str]) -> LoadBalancer:
    return LoadBalancer(
        id=resource_id,
        name=found["LoadBalancerName"],
        type=found["Type"],
        scheme=found["Scheme"],
        ip_address_type=found.get("IpAddressType", "ipv4"),
        subnets=tuple(sorted(map(_decode_zone, found["AvailabilityZones"]), key=lambda mapping: mapping.subnet_id)),
        security_groups=tuple(sorted(found.get("SecurityGroups", ()))),
        tags=tags,
        ipam_pool=found.get("IpamPools", {}).get("Ipv4IpamPoolId"),
        customer_owned_pool=found.get("CustomerOwnedIpv4Pool"),
        source_nat=found.get("EnablePrefixForIpv6SourceNat", "off"),
        private_link_rules=found.get("EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"),
        arn=found["LoadBalancerArn"],
        dns_name=found["DNSName"].lower(),
        provisioning=found.get("State", {}).get("Code") == "provisioning",
    )


def encode_subnets(subnets: tuple[SubnetMapping, ...]) -> list[Json]:
    return [fields_of(mapping) for mapping in subnets]


def decode_listener(found: Json, tags: dict[str, str]) -> Listener:
    mutual_tls = found.get("MutualAuthentication", {})
    return Listener(
        id=str(found["Port"]),
        port=found["Port"],
        protocol=found["Protocol"],
        default_actions=decode_actions(found["DefaultActions"]),
        certificate=next((certificate["CertificateArn"] for certificate in found.get("Certificates", ())), None),
        ssl_policy=found.get("SslPolicy"),
        alpn_policy=next(iter(found.get("AlpnPolicy", ())), "None"),
        mutual_tls=(
            msgspec.convert(mutual_tls, MutualTls)
            if mutual_tls.get("Mode") == "verify"
            else MutualTls(mutual_tls.get("Mode", "off"))
        ),
        tags=tags,
        arn=found["ListenerArn"],
    )


def _encode_mutual_tls(found: MutualTls) -> Json:
    return {
        key: value
        for key, value in fields_of(found).items()
        if found.mode == "verify" or key in ("Mode", "TrustStoreArn")
    }


def encode_listener(listener: Listener) -> Json:
    """What CreateListener and ModifyListener have in common."""
    mutual_tls = listener.mutual_tls
    return {
        "Port": listener.port,
        "Protocol": listener.protocol,
        "DefaultActions": encode_actions(listener.default_actions, listener.client_secret),
        "Certificates": listener.certificate and [{"CertificateArn": listener.certificate}],
        "SslPolicy": listener.ssl_policy,
        "AlpnPolicy": listener.alpn_policy and [listener.alpn_policy],
        "MutualAuthentication": mutual_tls and _encode_mutual_tls(mutual_tls),
    }


def decode_group(found: Json, resource_id: str, tags: dict[str, str]) -> TargetGroup:
    matcher = found.get("Matcher", {})
    return TargetGroup(
        id=resource_id,
        name=found["TargetGroupName"],
        target_type=found["TargetType"],
        protocol=found.get("Protocol", ""),
        port=found.get("Port", 0),
        health_check=HealthCheck(
            protocol=found.get("HealthCheckProtocol", ""),
            port=found.get("HealthCheckPort", ""),
            interval=found["HealthCheckIntervalSeconds"],
            timeout=found["HealthCheckTimeoutSeconds"],
            healthy_threshold=found["HealthyThresholdCount"],
            unhealthy_threshold=found["UnhealthyThresholdCount"],
            path=found.get("HealthCheckPath"),
            http_codes=matcher.get("HttpCode"),
            grpc_codes=matcher.get("GrpcCode"),
        ),
        protocol_version=found.get("ProtocolVersion"),
        ip_address_type=found.get("IpAddressType", "ipv4"),
        control_port=found.get("TargetControlPort"),
        tags=tags,
        arn=found["TargetGroupArn"],
    )


def encode_health_check(check: HealthCheck) -> Json:
    matcher = (
        {"GrpcCode": check.grpc_codes} if check.grpc_codes else check.http_codes and {"HttpCode": check.http_codes}
    )
    return {
        "HealthCheckEnabled": True,
        "HealthCheckProtocol": check.protocol,
        "HealthCheckPort": check.port,
        "HealthCheckPath": check.path,
        "HealthCheckIntervalSeconds": check.interval,
        "HealthCheckTimeoutSeconds": check.timeout,
        "HealthyThresholdCount": check.healthy_threshold,
        "UnhealthyThresholdCount": check.unhealthy_threshold,
        "Matcher": matcher or None,
    }


def decode_security_group(found: Json, resource_id: str = "") -> SecurityGroup:
    permissions = {
        Permission(rule["IpProtocol"], rule.get("FromPort", -1), rule.get("ToPort", -1), entry[field]): entry.get(
            "Description", ""
        )
        for rule in found.get("IpPermissions", ())
        for kind, field in _SOURCES.items()
        for entry in rule.get(kind, ())
    }
    tags = tag_dict(found.get("Tags"))
    return SecurityGroup(resource_id, found["GroupName"], found["Description"], permissions, tags, found["GroupId"])


def encode_permissions(permissions: Mapping[Permission, str]) -> list[Json]:
    def encode(permission: Permission, description: str) -> Json:
        source = permission.source
        by_prefix = {"sg-": "UserIdGroupPairs", "pl-": "PrefixListIds"}
        kind = by_prefix.get(source[:3], "Ipv6Ranges" if ":" in source else "IpRanges")
        entry = {_SOURCES[kind]: source} | ({"Description": description} if description else {})
        ports = {} if permission.protocol == "-1" else {"FromPort": permission.from_port, "ToPort": permission.to_port}
        return {"IpProtocol": permission.protocol, kind: [entry]} | ports

    return [encode(*item) for item in sorted(permissions.items())]
