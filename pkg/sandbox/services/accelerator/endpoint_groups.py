"""Endpoint groups, their endpoints, and the health of those."""

from pkg.sandbox.faults import require
from pkg.sandbox.services.accelerator.table import (
    INVALID,
    SERVICE,
    below,
    create,
    delete,
    find,
    picked,
    store,
)
from pkg.sandbox.services.elbv2.targets import has_healthy_target
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


def health(account: Account, endpoint_id: str) -> str:
    """A load balancer is healthy if each of its groups that has targets has a healthy one."""
    balancer = account.load_balancers.get(endpoint_id)
    if balancer is None:
        # What is not a load balancer of this account and region cannot be seen, and is taken to work.
        return "UNHEALTHY" if endpoint_id.startswith(account.arn("elasticloadbalancing", "")) else "HEALTHY"
    if (state := account.state_of(balancer)) == "provisioning":
        return "INITIAL"
    serves = all(has_healthy_target(account, group) for group in balancer.target_groups.values() if group.targets)
    return "HEALTHY" if serves and state == "active" else "UNHEALTHY"


def _described(account: Account, group: Json) -> Json:
    endpoints = [
        endpoint | {"HealthState": health(account, endpoint["EndpointId"])}
        for endpoint in group["EndpointDescriptions"]
    ]
    return group | {"EndpointDescriptions": endpoints}


def _group_settings(params: Json) -> Json:
    settings = picked(params, "TrafficDialPercentage", "PortOverrides")
    if "EndpointConfigurations" in params:
        settings["EndpointDescriptions"] = endpoints = [
            {"Weight": 128} | endpoint for endpoint in params["EndpointConfigurations"]
        ]
        require(
            len({endpoint["EndpointId"] for endpoint in endpoints}) == len(endpoints),
            "An endpoint is listed twice",
            INVALID,
        )
    return settings


@operation(SERVICE)
def create_endpoint_group(account: Account, params: Json) -> Json:
    listener, region = find(account, params, "Listener")[0], params["EndpointGroupRegion"]
    others = (
        sibling
        for sibling in below(account.accelerators, listener, "EndpointGroup")
        if sibling["EndpointGroupArn"] != account.tokens.get(params["IdempotencyToken"])
    )
    is_new = all(other["EndpointGroupRegion"] != region for other in others)
    require(is_new, f"The listener has a group in {region}", "EndpointGroupAlreadyExistsException")
    group = {
        "EndpointGroupRegion": region,
        "TrafficDialPercentage": 100,
        "PortOverrides": [],
        "EndpointDescriptions": [],
    }
    arn = create(account, params, "EndpointGroup", f"{listener}/endpoint-group/", group | _group_settings(params))
    return {"EndpointGroup": _described(account, account.accelerators[arn])}


@operation(SERVICE)
def list_endpoint_groups(account: Account, params: Json) -> Json:
    groups = below(account.accelerators, find(account, params, "Listener")[0], "EndpointGroup")
    return {"EndpointGroups": [_described(account, group) for group in groups]}


@operation(SERVICE)
def describe_endpoint_group(account: Account, params: Json) -> Json:
    return {"EndpointGroup": _described(account, find(account, params, "EndpointGroup")[1])}


@operation(SERVICE)
def update_endpoint_group(account: Account, params: Json) -> Json:
    arn, group = find(account, params, "EndpointGroup")
    return {"EndpointGroup": _described(account, store(account, arn, group | _group_settings(params)))}


@operation(SERVICE)
def delete_endpoint_group(account: Account, params: Json) -> Json:
    return delete(account, params, "EndpointGroup", "")


@operation(SERVICE)
def add_endpoints(account: Account, params: Json) -> Json:
    arn, group = find(account, params, "EndpointGroup")
    added = _group_settings(params)["EndpointDescriptions"]
    store(account, arn, group | {"EndpointDescriptions": _without(group, added) + added})
    return {"EndpointGroupArn": arn} | _described(account, {"EndpointDescriptions": added})


@operation(SERVICE)
def remove_endpoints(account: Account, params: Json) -> Json:
    arn, group = find(account, params, "EndpointGroup")
    store(account, arn, group | {"EndpointDescriptions": _without(group, params["EndpointIdentifiers"])})
    return {}


def _without(group: Json, endpoints: list[Json]) -> list[Json]:
    ids = {endpoint["EndpointId"] for endpoint in endpoints}
    return [endpoint for endpoint in group["EndpointDescriptions"] if endpoint["EndpointId"] not in ids]
