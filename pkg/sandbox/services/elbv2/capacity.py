"""Capacity reservations. They are provisioned at once."""

from pkg.sandbox.faults import require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


@operation("elbv2")
def describe_capacity_reservation(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    reply: Json = {"DecreaseRequestsRemaining": balancer.capacity_decreases_left, "CapacityReservationState": []}
    if balancer.capacity_units:
        zones = balancer.description["AvailabilityZones"]
        share = {"State": {"Code": "provisioned"}, "EffectiveCapacityUnits": balancer.capacity_units / len(zones)}
        reply["MinimumLoadBalancerCapacity"] = {"CapacityUnits": balancer.capacity_units}
        reply["CapacityReservationState"] = [share | {"AvailabilityZone": zone["ZoneName"]} for zone in zones]
    return reply


@operation("elbv2")
def modify_capacity_reservation(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    units = params.get("MinimumLoadBalancerCapacity", {}).get("CapacityUnits")
    require((units is None) == params.get("ResetCapacityReservation", False), "Give either a capacity or a reset")
    require(units is None or units >= 0, "The capacity cannot be negative")
    if units:
        is_active = account.now >= account.active_from(balancer)
        require(is_active, "The load balancer is not active", "InvalidConfigurationRequest")
        reserved = sum(other.capacity_units for other in account.load_balancers.values() if other is not balancer)
        account.check_quota(reserved + units, 0, "CapacityUnitsLimitExceeded", "reserved capacity units")
    if (units or 0) < balancer.capacity_units:
        require(balancer.capacity_decreases_left, "No decreases are left", "CapacityDecreaseRequestLimitExceeded")
        balancer.capacity_decreases_left -= 1
    balancer.capacity_units = units or 0
    return describe_capacity_reservation(account, params)
