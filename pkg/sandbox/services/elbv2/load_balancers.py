"""Creating, changing and deleting load balancers."""

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.ec2 import security_groups
from pkg.sandbox.services.ec2.endpoint_services import is_published
from pkg.sandbox.services.elbv2 import listeners, placement
from pkg.sandbox.services.elbv2.naming import check_name, check_selectors
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import EPOCH, Account, Json, LoadBalancer

_CONFLICT = "InvalidConfigurationRequest"
_ENFORCE = "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"
_SOURCE_NAT = "EnablePrefixForIpv6SourceNat"


def _describe(account: Account, balancer: LoadBalancer) -> Json:
    return balancer.description | {"State": {"Code": account.state_of(balancer)}}


def _checked_groups(account: Account, ids: list[str]) -> list[str]:
    for id in ids:
        require(id in account.security_groups, f"The security group '{id}' does not exist", "InvalidSecurityGroup")
    ids = list(dict.fromkeys(ids))
    account.check_quota(len(ids), 5, _CONFLICT, "security groups per load balancer")
    return ids


def _check_pools(description: Json) -> None:
    if "IpamPools" in description:
        allowed = (description["Type"], description["Scheme"]) == ("application", "internet-facing")
        require(allowed, "Only an internet-facing Application Load Balancer can use an IPAM pool", _CONFLICT)


def _redescribe(account: Account, balancer: LoadBalancer, description: Json) -> None:
    """Takes up the security groups and Elastic IPs of the new description, and lets go of the old one's."""
    for id in balancer.description.get("SecurityGroups", []):
        security_groups.release(account, id, balancer.arn)
        account.security_groups[id].released_at = account.now
    for allocation in placement.allocations(balancer.description.get("AvailabilityZones", [])):
        del account.elastic_ips[allocation]
    balancer.description = description
    for id in description.get("SecurityGroups", []):
        account.security_groups[id].users[balancer.arn] += 1
    for allocation in placement.allocations(description.get("AvailabilityZones", [])):
        account.elastic_ips[allocation] = description["LoadBalancerName"]


def _settings(description: Json) -> object:
    subnets = {zone["SubnetId"] for zone in description["AvailabilityZones"]}
    groups = set(description.get("SecurityGroups", []))
    return description["Type"], description["Scheme"], description["IpAddressType"], subnets, groups


@operation("elbv2")
def create_load_balancer(account: Account, params: Json) -> Json:
    return add(account, params)


def add(account: Account, params: Json, arn: str | None = None) -> Json:
    """Only a stand-in is given its ARN."""
    name, kind = params["Name"], params.get("Type", "application")
    check_name(name)
    require(not name.startswith("internal-"), "A load balancer's name cannot start with 'internal-'")
    require(kind != "gateway", "The sandbox does not model Gateway Load Balancers")
    require(kind == "network" or _SOURCE_NAT not in params, f"{_SOURCE_NAT} is only for Network Load Balancers")
    description: Json = {
        "LoadBalancerName": name,
        "Type": kind,
        "Scheme": params.get("Scheme", "internet-facing"),
        "IpAddressType": params.get("IpAddressType", "ipv4"),
        "VpcId": account.vpc_id,
        "CreatedTime": EPOCH,
        "CanonicalHostedZoneId": f"ZSANDBOX{kind[:3].upper()}",
        _SOURCE_NAT: params.get(_SOURCE_NAT, "off"),
        **{key: params[key] for key in ("CustomerOwnedIpv4Pool", "IpamPools") if params.get(key)},
    }
    description["AvailabilityZones"] = placement.checked_zones(account, description, params)
    placement.check_address_type(account, description)
    _check_pools(description)
    if params.get("SecurityGroups") or kind == "application":
        ids = params.get("SecurityGroups") or [account.security_group_ids["default"]]
        description["SecurityGroups"] = _checked_groups(account, ids)
    tags = tag_store.checked(params.get("Tags", []), "elbv2")

    if name in account.load_balancer_arns:
        # The repeat succeeds, whoever made the first one, and leaves the tags as they are.
        existing = account.load_balancers[account.load_balancer_arns[name]]
        same = _settings(existing.description) == _settings(description)
        require(same, f"'{name}' already exists, with other settings", "DuplicateLoadBalancerName")
        return {"LoadBalancers": [_describe(account, existing)]}

    resource = f"loadbalancer/{kind[:3]}"
    if account.knobs.quotas:
        count = len(account.tags.find(resource, {})) + 1
        account.check_quota(count, 50, "TooManyLoadBalancers", f"{kind} load balancers")
    digits = account.new_id("loadbalancer", name, 16)
    arn = description["LoadBalancerArn"] = arn or account.arn("elasticloadbalancing", f"{resource}/{name}/{digits}")
    if kind == "application":
        internal = "internal-" if description["Scheme"] == "internal" else ""
        description["DNSName"] = f"{internal}{name}-{int(digits[:7], 16)}.{account.region}.elb.amazonaws.com"
    else:
        description["DNSName"] = f"{name}-{digits}.elb.{account.region}.amazonaws.com"
    balancer = account.load_balancers[arn] = LoadBalancer(arn, {}, {}, created_at=account.now)
    _redescribe(account, balancer, description)
    account.load_balancer_arns[name] = arn
    account.tags.add(resource, arn, tags)
    return {"LoadBalancers": [description | {"State": {"Code": "provisioning"}}]}


@operation("elbv2")
def describe_load_balancers(account: Account, params: Json) -> Json:
    check_selectors(params, "LoadBalancerArns", "Names")
    named = [account.load_balancer_arns.get(name, name) for name in params.get("Names", [])]
    selected = [account.load_balancer(arn) for arn in named or params.get("LoadBalancerArns", [])]
    return {"LoadBalancers": [_describe(account, balancer) for balancer in selected or account.load_balancers.values()]}


@operation("elbv2")
def delete_load_balancer(account: Account, params: Json) -> Json:
    balancer = account.load_balancers.get(params["LoadBalancerArn"])
    if balancer is None:
        return {}
    protected = balancer.attributes.get("deletion_protection.enabled") == "true"
    require(not protected, f"'{balancer.arn}' has deletion protection enabled", "OperationNotPermitted")
    require(not balancer.target_of, f"'{balancer.arn}' is a target of another load balancer", "ResourceInUse")
    require(not is_published(account, balancer.arn), f"'{balancer.arn}' has an endpoint service", "ResourceInUse")
    for listener in list(balancer.listeners.values()):
        listeners.remove(account, listener)
    del account.load_balancers[balancer.arn], account.load_balancer_arns[balancer.description["LoadBalancerName"]]
    account.bury(f"loadbalancer/{balancer.description['Type'][:3]}", balancer.arn, balancer.arn)
    _redescribe(account, balancer, {})
    return {}


def _check_ipv6_targets(balancer: LoadBalancer, description: Json) -> None:
    if description["IpAddressType"] == "ipv4":
        ipv6 = any(group.description["IpAddressType"] == "ipv6" for group in balancer.target_groups.values())
        require(not ipv6, "A load balancer with IPv6 target groups must stay dualstack", _CONFLICT)


@operation("elbv2")
def set_subnets(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    description = balancer.description | {key: params[key] for key in ("IpAddressType", _SOURCE_NAT) if key in params}
    description["AvailabilityZones"] = placement.checked_zones(account, description, params)
    placement.check_address_type(account, description)
    _check_ipv6_targets(balancer, description)
    _redescribe(account, balancer, description)
    return {key: description[key] for key in ("AvailabilityZones", "IpAddressType", _SOURCE_NAT)}


@operation("elbv2")
def set_ip_address_type(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    description = balancer.description | {"IpAddressType": params["IpAddressType"]}
    placement.check_address_type(account, description)
    _check_ipv6_targets(balancer, description)
    balancer.description = description
    return {"IpAddressType": params["IpAddressType"]}


@operation("elbv2")
def set_security_groups(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    ids = _checked_groups(account, params["SecurityGroups"])
    require("SecurityGroups" in balancer.description, "It was created without security groups", _CONFLICT)
    require(ids, "At least one security group is required")
    enforce = {_ENFORCE: params[_ENFORCE]} if _ENFORCE in params else {}
    require(not (enforce and balancer.is_application), f"{_ENFORCE} is only for Network Load Balancers", _CONFLICT)
    _redescribe(account, balancer, balancer.description | enforce | {"SecurityGroups": ids})
    return {"SecurityGroupIds": ids, **enforce}


@operation("elbv2")
def modify_ip_pools(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    require(bool(params.get("IpamPools")) != bool(params.get("RemoveIpamPools")), "Either set a pool or remove it")
    pools = {"IpamPools": params["IpamPools"]} if params.get("IpamPools") else {}
    description = {key: value for key, value in balancer.description.items() if key != "IpamPools"} | pools
    _check_pools(description)
    balancer.description = description
    return pools


@operation("elbv2")
def describe_account_limits(account: Account, params: Json) -> Json:
    """Only the quotas that lbc asks about."""
    values = account.knobs.quota_values
    limits = {
        "rules-per-application-load-balancer": values.get("TooManyRules", 100),
        "certificates-per-application-load-balancer": values.get("TooManyCertificates", 25),
        "certificates-per-network-load-balancer": values.get("TooManyCertificates", 25),
    }
    return {"Limits": [{"Name": name, "Max": str(most)} for name, most in limits.items()]}
