"""Registration of targets, their health over time, and which of them the data plane sends to."""

import re
from collections import Counter
from collections.abc import Iterable
from ipaddress import ip_address, ip_network

from pkg.sandbox.faults import AwsFault, require
from pkg.sandbox.services.ec2.network import subnet_holding
from pkg.sandbox.services.elbv2 import firewall
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, LoadBalancer, Target, TargetGroup

_PRIVATE = [ip_network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")]
_DEFAULT_DELAY = 300

_Key = tuple[str, int]


def _key(group: TargetGroup, target: Json) -> _Key:
    id = target["Id"]
    if group.description["TargetType"] == "ip":
        try:
            id = str(ip_address(id))
        except ValueError:
            raise AwsFault("ValidationError", f"'{id}' is not an IP address") from None
    return id, target.get("Port") or group.description["Port"]


def _zone_of_address(account: Account, group: TargetGroup, id: str, zone: str | None) -> str:
    address, family = ip_address(id), group.description["IpAddressType"]
    require(family == f"ipv{address.version}", f"The IP address '{id}' is not a valid {family} address")
    if subnet := subnet_holding(account, address):
        require(zone in (None, subnet.zone), f"The IP address '{id}' is within the VPC, so its zone cannot be '{zone}'")
        return subnet.zone
    private = address.version == 6 or any(address in network for network in _PRIVATE)
    require(private, f"The IP address '{id}' is not within the VPC, RFC 1918 or RFC 6598")
    require(zone in ("all", *account.zones), f"The IP address '{id}' is outside the VPC, so it needs a zone or 'all'")
    return str(zone)


def _checked(account: Account, group: TargetGroup, key: _Key, asked: Json) -> Target:
    id, port = key
    description = asked | {"Id": id, "Port": port}
    kind, zone = group.description["TargetType"], None
    require(kind == "ip" or "AvailabilityZone" not in asked, f"The {kind} target '{id}' takes no Availability Zone")
    if kind == "ip":
        zone = description["AvailabilityZone"] = _zone_of_address(account, group, id, asked.get("AvailabilityZone"))
    elif kind == "instance":
        running = id in account.instances and account.instances[id]["State"]["Name"] == "running"
        require(running, f"The following targets are not running instances: '{id}'", "InvalidTarget")
        zone = account.instances[id]["Placement"]["AvailabilityZone"]
    else:
        balancer = account.load_balancers.get(id)
        listens = balancer and balancer.is_application and port in balancer.listeners
        require(listens, f"'{id}' is not an Application Load Balancer with a listener on port {port}", "InvalidTarget")
    server_id = asked.get("QuicServerId")
    if "QUIC" in group.description["Protocol"]:
        require(re.fullmatch(r"0x[0-9a-fA-F]{16}", server_id or ""), f"'{id}' needs a QuicServerId of 16 hex digits")
        held = group.targets[key].description["QuicServerId"] if key in group.targets else server_id
        require(held == server_id, f"The QuicServerId of '{id}' cannot be changed")
    else:
        require(not server_id, f"'{id}' takes no QuicServerId in this target group")
    return Target(description, zone, account.now)


def _check_quotas(account: Account, group: TargetGroup, added: dict[_Key, Target]) -> None:
    count, code = len(group.targets) + len(added), "TooManyTargets"
    if group.description["TargetType"] == "alb":
        account.check_quota(count, 1, code, "load balancer per target group", fixed=True)
    account.check_quota(count, 1000, code, "targets per target group")
    if balancer := group.load_balancer:
        check_room(account, balancer, balancer.target_groups.values(), added.values())


def check_room(
    account: Account, balancer: LoadBalancer, groups: Iterable[TargetGroup], added: Iterable[Target] = ()
) -> None:
    """Refuses if these groups' targets, and the added ones, are more than the load balancer may have."""
    if not account.knobs.quotas:
        return
    everyone, code = [*added, *(target for group in groups for target in group.targets.values())], "TooManyTargets"
    if balancer.is_application:
        account.check_quota(len(everyone), 1000, code, "targets per load balancer")
        most = max(Counter(target.description["Id"] for target in everyone).values(), default=0)
        account.check_quota(most, 1000, "TooManyRegistrationsForTargetId", "registrations of one target")
        return
    cross_zone = balancer.attributes.get("load_balancing.cross_zone.enabled") == "true"
    account.check_quota(len(everyone), 500 if cross_zone else 3000, code, "targets per load balancer")
    account.check_quota(max(Counter(t.zone for t in everyone).values(), default=0), 500, code, "targets per zone")


@operation("elbv2")
def register_targets(account: Account, params: Json) -> Json:
    group = account.target_group(params["TargetGroupArn"])
    require(params["Targets"], "At least one target is required")
    asked = {_key(group, target): target for target in params["Targets"]}
    checked = {key: _checked(account, group, key, target) for key, target in asked.items()}
    added = {key: target for key, target in checked.items() if key not in group.targets}
    _check_quotas(account, group, added)
    for (id, port), target in added.items():
        if before := group.draining.pop((id, port), None):
            target.receives_until = before.receives_until
        if id in account.load_balancers:
            account.load_balancers[id].target_of[group.arn] = port
    group.targets.update(added)
    return {}


@operation("elbv2")
def deregister_targets(account: Account, params: Json) -> Json:
    group = account.target_group(params["TargetGroupArn"])
    require(params["Targets"], "At least one target is required")
    keys = [_key(group, target) for target in params["Targets"]]
    served = set(receiving(account, group)) if account.knobs.deregistration_lag else set()
    for key in keys:
        if target := group.targets.pop(key, None):
            target.deregistered_at = account.now
            target.delay = int(group.attributes.get("deregistration_delay.timeout_seconds", _DEFAULT_DELAY))
            if key in served:
                target.receives_until = account.now + account.knobs.deregistration_lag
            group.draining[key] = target
            if key[0] in account.load_balancers:
                del account.load_balancers[key[0]].target_of[group.arn]
    group.draining = {
        key: target
        for key, target in group.draining.items()
        if _is_draining(account, target) or account.now < target.receives_until
    }
    return {}


def _is_draining(account: Account, target: Target) -> bool:
    seconds = account.knobs.drain_seconds
    return account.now < target.deregistered_at + (target.delay if seconds is None else seconds)


def _state(state: str, reason: str, description: str) -> Json:
    return {"State": state, "Reason": reason, "Description": description}


def _health(account: Account, group: TargetGroup, key: _Key) -> Json:
    target, balancer = group.targets.get(key), group.load_balancer
    if target is None:
        if key in group.draining and _is_draining(account, group.draining[key]):
            return _state("draining", "Target.DeregistrationInProgress", "Target deregistration is in progress")
        return _state("unused", "Target.NotRegistered", "Target is not registered to the target group")
    if balancer is None:
        return _state("unused", "Target.NotInUse", "Target group is not configured to receive traffic")
    if target.zone not in (None, "all", *(zone["ZoneName"] for zone in balancer.description["AvailabilityZones"])):
        return _state("unused", "Target.NotInUse", "Target is in an Availability Zone that is not enabled")
    if key[0] in account.instances and (state := account.instances[key[0]]["State"]["Name"]) != "running":
        return _state("unused", "Target.InvalidState", f"Target is in the {state} state")
    checked_from = max(target.registered_at, group.in_use_since, account.active_from(balancer))
    if not balancer.is_application:
        checked_from += account.knobs.seconds_to_register
        if account.now < checked_from and account.knobs.seconds_to_register:
            return _state("initial", "Elb.RegistrationInProgress", "Target registration is in progress")
    if account.now < checked_from + account.knobs.seconds_to_healthy:
        return _state("initial", "Elb.InitialHealthChecking", "Initial health checks in progress")
    if not firewall.passes_checks(account, group, target):
        return _state("unhealthy", "Target.Timeout", "Request timed out")
    if key[0] in account.knobs.failing_targets:
        return _state("unhealthy", "Target.FailedHealthChecks", "Health checks failed")
    return {"State": "healthy"}


def receiving(account: Account, group: TargetGroup) -> list[_Key]:
    if group.load_balancer is None:
        return []
    by_state: dict[str, list[_Key]] = {}
    for key in group.targets:
        by_state.setdefault(_health(account, group, key)["State"], []).append(key)
    # With no healthy target, a load balancer fails open.
    current = by_state.get("healthy") or by_state.get("unhealthy", [])
    lagging = [key for key, target in (group.draining | group.targets).items() if account.now < target.receives_until]
    return sorted({*current, *lagging})


def is_reached(account: Account, group: TargetGroup, key: _Key, client: str, transport: str = "tcp") -> bool:
    """Whether what is sent to a receiving target gets through its security groups."""
    target = group.targets.get(key) or group.draining[key]
    return firewall.passes_traffic(account, group, target, client, transport)


def has_healthy_target(account: Account, group: TargetGroup) -> bool:
    return any(_health(account, group, key)["State"] == "healthy" for key in group.targets)


@operation("elbv2")
def describe_target_health(account: Account, params: Json) -> Json:
    group = account.target_group(params["TargetGroupArn"])
    listed = group.targets | {key: target for key, target in group.draining.items() if _is_draining(account, target)}
    check_port = group.description["HealthCheckPort"]
    descriptions = [
        {
            "Target": listed[key].description if key in listed else {"Id": key[0], "Port": key[1]},
            "HealthCheckPort": str(key[1]) if check_port == "traffic-port" else check_port,
            "TargetHealth": _health(account, group, key),
        }
        for key in [_key(group, target) for target in params.get("Targets", [])] or listed
    ]
    return {"TargetHealthDescriptions": descriptions}
