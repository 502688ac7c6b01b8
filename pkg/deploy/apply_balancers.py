"""Writes to load balancers, their add-ons and their security groups."""

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import tag_list
from pkg.aws.details import SHIELD_NAME, SHIELD_NAMES, protection_of
from pkg.aws.errors import AwsError
from pkg.aws.lookups import BALANCER
from pkg.aws.resource_codec import decode_balancer, encode_permissions, encode_subnets
from pkg.deploy.compare import balancer_fields
from pkg.deploy.site import Site
from pkg.model.stack import DELETION_PROTECTION, LoadBalancer, SecurityGroup


def create_security_group(site: Site, group: SecurityGroup) -> None:
    arn = site.aws.ec2(
        "CreateSecurityGroup",
        GroupName=group.name,
        Description=group.description,
        VpcId=site.settings.aws_vpc_id,
        TagSpecifications=[{"ResourceType": "security-group", "Tags": tag_list(group.tags)}],
    )["GroupId"]
    site.live.security_groups[arn] = replace(group, arn=arn, permissions={})
    site.created(group.arn, arn)
    update_security_group(site, group)


def update_security_group(site: Site, group: SecurityGroup) -> None:
    arn = site.arn(group.arn)
    old = site.live.security_groups[arn].permissions
    for verb, rules, others in (("Authorize", group.permissions, old), ("Revoke", old, group.permissions)):
        if changed := {rule: text for rule, text in rules.items() if rule not in others}:
            site.call("ec2", f"{verb}SecurityGroupIngress", GroupId=arn, IpPermissions=encode_permissions(changed))
    site.live.update(arn, permissions=group.permissions)
    site.retag(arn, group.tags)


def _check_name(site: Site, name: str) -> None:
    for found in lookups.describe(site.aws, BALANCER, [name]):
        arn = found["LoadBalancerArn"]
        site.check_owner("load balancer", name, arn, lookups.tags_of(site.aws, [arn]).get(arn))


def create_balancer(site: Site, balancer: LoadBalancer, name_seen: bool) -> None:
    if name_seen:
        _check_name(site, balancer.name)
    site.live.suspects.add(suspect := (BALANCER, balancer.name))
    try:
        found = site.elb(
            "CreateLoadBalancer",
            Name=balancer.name,
            Type=balancer.type,
            Scheme=balancer.scheme,
            IpAddressType=balancer.ip_address_type,
            SubnetMappings=encode_subnets(balancer.subnets),
            SecurityGroups=[site.arn(group) for group in balancer.security_groups] or None,
            CustomerOwnedIpv4Pool=balancer.customer_owned_pool,
            EnablePrefixForIpv6SourceNat=balancer.source_nat,
            IpamPools=balancer.ipam_pool and {"Ipv4IpamPoolId": balancer.ipam_pool},
            Tags=tag_list(balancer.tags),
        )["LoadBalancers"][0]
    except AwsError as error:
        if error.code == "DuplicateLoadBalancerName":
            _check_name(site, balancer.name)
        raise
    arn = found["LoadBalancerArn"]
    site.created(balancer.arn, arn)
    tags = lookups.tags_of(site.aws, [arn]).get(arn)
    site.check_owner("load balancer", balancer.name, arn, tags)
    made = decode_balancer(found, balancer.id, tags or {})
    site.live.balancers[arn] = replace(made, capacity=0, wafv2_acl="", waf_acl="", shield=False)
    site.live.suspects.discard(suspect)
    update_balancer(site, balancer)


def update_balancer(site: Site, balancer: LoadBalancer) -> None:
    arn, live = site.arn(balancer.arn), site.live
    balancer = replace(balancer, security_groups=tuple(sorted(map(site.arn, balancer.security_groups))))
    changed = {field.name for field in balancer_fields(live.balancers[arn], balancer)}

    def write(operation: str, fields: tuple[str, ...], **params: object) -> None:
        if changed.intersection(fields):
            site.elb(operation, LoadBalancerArn=arn, **params)
            live.update(arn, **{name: getattr(balancer, name) for name in changed.intersection(fields)})
            changed.difference_update(fields)

    if balancer.ipam_pool is None:
        write("ModifyIpPools", ("ipam_pool",), RemoveIpamPools=["ipv4"])
    site.retag(arn, balancer.tags)
    write(
        "SetSecurityGroups",
        ("security_groups", "private_link_rules"),
        SecurityGroups=list(balancer.security_groups),
        EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic=balancer.private_link_rules,
    )
    to_dual = balancer.type == "network" and "ip_address_type" in changed and balancer.ip_address_type == "dualstack"
    write(
        "SetSubnets",
        ("subnets", "source_nat"),
        SubnetMappings=encode_subnets(balancer.subnets),
        EnablePrefixForIpv6SourceNat=balancer.source_nat,
        IpAddressType="dualstack" if to_dual else None,
    )
    write("SetIpAddressType", ("ip_address_type",), IpAddressType=balancer.ip_address_type)
    site.set_attributes(arn, balancer.attributes)
    write("ModifyIpPools", ("ipam_pool",), IpamPools={"Ipv4IpamPoolId": balancer.ipam_pool})
    reservation = {"MinimumLoadBalancerCapacity": {"CapacityUnits": balancer.capacity}}
    write(
        "ModifyCapacityReservation",
        ("capacity",),
        **(reservation if balancer.capacity else {"ResetCapacityReservation": True}),
    )
    _set_add_ons(site, arn, balancer, changed)


def _set_add_ons(site: Site, arn: str, balancer: LoadBalancer, changed: set[str]) -> None:
    for name, service, parameter in (("wafv2_acl", "wafv2", "WebACLArn"), ("waf_acl", "waf-regional", "WebACLId")):
        if name in changed:
            acl = getattr(balancer, name)
            site.call(
                service, "AssociateWebACL" if acl else "DisassociateWebACL", ResourceArn=arn, **{parameter: acl or None}
            )
            site.live.update(arn, **{name: acl})
    if "shield" in changed:
        if balancer.shield:
            site.call("shield", "CreateProtection", Name=SHIELD_NAME, ResourceArn=arn)
        elif (protection := protection_of(site.aws, arn)) and protection["Name"] in SHIELD_NAMES:
            site.call("shield", "DeleteProtection", ProtectionId=protection["Id"])
        site.live.update(arn, shield=balancer.shield)


def delete_balancer(site: Site, balancer: LoadBalancer) -> None:
    """The deployer has made sure that the spec allows it, if it is protected."""
    if (balancer.attributes or {}).get(DELETION_PROTECTION) == "true":
        site.set_attributes(balancer.arn, {DELETION_PROTECTION: "false"})
    site.delete("elbv2", "DeleteLoadBalancer", balancer.arn, "LoadBalancerArn")
