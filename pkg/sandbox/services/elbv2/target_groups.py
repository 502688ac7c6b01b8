"""Target groups and their health check settings."""

import re

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.elbv2.naming import check_name, check_selectors
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, TargetGroup

_HTTP = ("HTTP", "HTTPS")
_CONFLICT = "InvalidConfigurationRequest"
_CHECK_FIELDS = (
    "HealthCheckEnabled",
    "HealthCheckProtocol",
    "HealthCheckPort",
    "HealthCheckPath",
    "HealthCheckIntervalSeconds",
    "HealthCheckTimeoutSeconds",
    "HealthyThresholdCount",
    "UnhealthyThresholdCount",
    "Matcher",
)


def _check_codes(codes: str, low: int, high: int) -> None:
    well_formed = re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", codes)
    in_range = all(low <= int(code) <= high for code in re.findall(r"\d+", codes))
    require(well_formed and in_range, f"The health check codes '{codes}' must be between {low} and {high}")


def _with_health_check(description: Json, params: Json) -> Json:
    """The description with a request's health check settings, and with AWS's defaults for the rest."""
    asked = {key: params[key] for key in _CHECK_FIELDS if key in params}
    is_http, is_grpc = description["Protocol"] in _HTTP, description.get("ProtocolVersion") == "GRPC"
    default_protocol = "HTTP" if is_http or description["TargetType"] == "alb" else "TCP"
    protocol = (description | asked).get("HealthCheckProtocol", default_protocol)
    defaults: Json = {
        "HealthCheckEnabled": True,
        "HealthCheckProtocol": protocol,
        "HealthCheckPort": "traffic-port",
        "HealthCheckPath": "/AWS.ALB/healthcheck" if is_grpc else "/",
        "HealthCheckIntervalSeconds": 30,
        "HealthCheckTimeoutSeconds": 5 if is_http else 6 if protocol == "HTTP" else 10,
        "HealthyThresholdCount": 5,
        "UnhealthyThresholdCount": 2,
        "Matcher": {"GrpcCode": "12"} if is_grpc else {"HttpCode": "200" if is_http else "200-399"},
    }
    result = defaults | description | asked
    port = result["HealthCheckPort"]
    require(result["HealthCheckEnabled"], "Health checks cannot be disabled for this target type")
    require(port == "traffic-port" or (port.isdecimal() and 0 < int(port) < 65536), f"No health check port '{port}'")
    # Network groups may use the whole interval.
    slack = result["HealthCheckIntervalSeconds"] - result["HealthCheckTimeoutSeconds"]
    require(slack >= (1 if is_http else 0), "The health check timeout must be smaller than the interval")
    if protocol not in _HTTP:
        require(protocol == default_protocol, f"This target group cannot have {protocol} health checks")
        require(not asked.keys() & {"HealthCheckPath", "Matcher"}, "TCP health checks take no path and no matcher")
        del result["HealthCheckPath"], result["Matcher"]
        return result
    require(re.fullmatch(r"/[!-~]*", result["HealthCheckPath"]), "The health check path must be ASCII and start with /")
    code = "GrpcCode" if is_grpc else "HttpCode"
    require(result["Matcher"].keys() == {code}, f"The matcher of this target group must be a {code}", _CONFLICT)
    _check_codes(result["Matcher"][code], *((0, 99) if is_grpc else (200, 499 if is_http else 599)))
    return result


def _checked(account: Account, params: Json) -> Json:
    target_type = params.get("TargetType", "instance")
    require(target_type != "lambda", "The sandbox does not model Lambda targets")
    for key in ("Protocol", "Port", "VpcId"):
        require(key in params, f"A target group needs a {key}")
    protocol = params["Protocol"]
    require(params["VpcId"] == account.vpc_id, f"The VPC '{params['VpcId']}' does not exist")
    require(protocol != "GENEVE", "The sandbox does not model Gateway Load Balancers")
    require(target_type != "alb" or protocol == "TCP", "A target group of type alb must use TCP")
    description: Json = {
        "TargetGroupName": params["Name"],
        "TargetType": target_type,
        "IpAddressType": params.get("IpAddressType", "ipv4"),
        **{key: params[key] for key in ("Protocol", "Port", "VpcId", "TargetControlPort") if key in params},
    }
    if protocol in _HTTP:
        version = description["ProtocolVersion"] = params.get("ProtocolVersion", "HTTP1").upper()
        require(version in ("HTTP1", "HTTP2", "GRPC"), f"'{version}' is not a protocol version")
    else:
        for key in ("ProtocolVersion", "TargetControlPort"):
            require(key not in params, f"A {protocol} target group takes no {key}")
    return _with_health_check(description, params)


def _add(account: Account, arn: str | None, description: Json, tags: dict[str, str]) -> TargetGroup:
    name = description["TargetGroupName"]
    arn = arn or account.arn("elasticloadbalancing", f"targetgroup/{name}/{account.new_id('targetgroup', name, 16)}")
    group = account.target_groups[arn] = TargetGroup(arn, description, {})
    account.target_group_arns[name] = arn
    account.tags.add("targetgroup", arn, tags)
    return group


def add_stand_in(
    account: Account, arn: str | None, name: str | None, target_type: str, protocol: str, ip_address_type: str
) -> str:
    known = arn or account.target_group_arns.get(name or "")
    if known and known in account.target_groups:
        return known
    name = name or f"{arn or ''}/stand-in-{len(account.target_groups)}".split("/")[1]
    params = {"Name": name, "TargetType": target_type, "Protocol": protocol, "IpAddressType": ip_address_type}
    return _add(account, arn, _checked(account, params | {"Port": 80, "VpcId": account.vpc_id}), {}).arn


def _describe(group: TargetGroup) -> Json:
    balancers = [group.load_balancer.arn] if group.load_balancer else []
    return group.description | {"TargetGroupArn": group.arn, "LoadBalancerArns": balancers}


@operation("elbv2")
def create_target_group(account: Account, params: Json) -> Json:
    name = params["Name"]
    check_name(name)
    description = _checked(account, params)
    tags = tag_store.checked(params.get("Tags", []), "elbv2")
    if name in account.target_group_arns:
        # The repeat succeeds, whoever made the first one, and leaves the tags as they are.
        group = account.target_groups[account.target_group_arns[name]]
        same = group.description == description
        require(same, f"'{name}' already exists, with other settings", "DuplicateTargetGroupName")
    else:
        account.check_quota(len(account.target_groups) + 1, 3000, "TooManyTargetGroups", "target groups")
        group = _add(account, None, description, tags)
        group.created_at = account.now
    return {"TargetGroups": [_describe(group)]}


@operation("elbv2")
def describe_target_groups(account: Account, params: Json) -> Json:
    check_selectors(params, "LoadBalancerArn", "TargetGroupArns", "Names")
    owner = account.load_balancer(params["LoadBalancerArn"]) if "LoadBalancerArn" in params else account
    named = [account.target_group_arns.get(name, name) for name in params.get("Names", [])]
    selected = [account.target_group(arn) for arn in named or params.get("TargetGroupArns", [])]
    return {"TargetGroups": [_describe(group) for group in selected or owner.target_groups.values()]}


@operation("elbv2")
def modify_target_group(account: Account, params: Json) -> Json:
    group = account.target_group(params["TargetGroupArn"])
    group.description = _with_health_check(group.description, params)
    return {"TargetGroups": [_describe(group)]}


@operation("elbv2")
def delete_target_group(account: Account, params: Json) -> Json:
    group = account.target_groups.get(params["TargetGroupArn"])
    if group is None:
        return {}
    used = group.users or account.is_recent(group.released_at)
    require(not used, f"'{group.arn}' is currently in use by a listener or a rule", "ResourceInUse")
    for id, _ in group.targets:
        if id in account.load_balancers:
            del account.load_balancers[id].target_of[group.arn]
    del account.target_groups[group.arn]
    account.target_group_arns.pop(group.description["TargetGroupName"], None)
    account.bury("targetgroup", group.arn, group.arn)
    return {}
