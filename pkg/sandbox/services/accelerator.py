"""Global Accelerator, which moto lacks: standard accelerators, their listeners and their endpoint groups.

All three are in one table. A child's ARN starts with its parent's.
"""

import itertools

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json

_SERVICE = "globalaccelerator"
_INVALID = "InvalidArgumentException"
_DEPTHS = {"Accelerator": 1, "Listener": 3, "EndpointGroup": 5}  # the slashes in an ARN


def _find(account: Account, params: Json, kind: str) -> tuple[str, Json]:
    arn = params.get(f"{kind}Arn") or params["ResourceArn"]
    exists = arn in account.accelerators and arn.count("/") == _DEPTHS[kind]
    require(exists, f"'{arn}' does not exist", f"{kind}NotFoundException")
    return arn, account.accelerators[arn]


def _below(table: dict[str, Json], parent: str, kind: str) -> list[Json]:
    return [resource for arn, resource in table.items() if arn.startswith(parent) and arn.count("/") == _DEPTHS[kind]]


def _picked(params: Json, *names: str) -> Json:
    return {name: params[name] for name in names if name in params}


def _store(account: Account, arn: str, resource: Json) -> Json:
    """Only if the whole accelerator is still valid with it."""
    root, table = "/".join(arn.split("/")[:2]), account.accelerators | {arn: resource}
    listeners = _below(table, root, "Listener")
    spans = sorted(
        (listener["Protocol"], r["FromPort"], r["ToPort"]) for listener in listeners for r in listener["PortRanges"]
    )
    apart = all(first[0] != second[0] or first[2] < second[1] for first, second in itertools.pairwise(spans))
    require(apart, "Two port ranges of one protocol overlap", "InvalidPortRangeException")
    users: dict[int, Json] = {}
    for listener in listeners:
        for group in _below(table, listener["ListenerArn"], "EndpointGroup"):
            for override in group["PortOverrides"]:
                port, endpoint_port = override["ListenerPort"], override["EndpointPort"]
                require(
                    any(r["FromPort"] <= port <= r["ToPort"] for r in listener["PortRanges"]),
                    f"Port {port} is not the listener's",
                    _INVALID,
                )
                require(
                    not any(low <= endpoint_port <= high for _, low, high in spans),
                    f"The endpoint port {endpoint_port} is a listener's",
                    _INVALID,
                )
                require(
                    users.setdefault(endpoint_port, listener) is listener,
                    f"Two listeners use the endpoint port {endpoint_port}",
                    _INVALID,
                )
            for endpoint in group["EndpointDescriptions"]:
                balancer = account.load_balancers.get(endpoint["EndpointId"])
                is_ipv4 = balancer and balancer.description["IpAddressType"] == "ipv4"
                require(
                    not is_ipv4 or table[root]["IpAddressType"] == "IPV4",
                    "A dual-stack accelerator needs dual-stack endpoints",
                    _INVALID,
                )
    account.accelerators[arn] = resource
    account.changed_at[root] = account.now
    return resource


def _create(account: Account, params: Json, kind: str, stem: str, resource: Json) -> str:
    if account.tokens.get(params["IdempotencyToken"]) not in account.accelerators:
        arn = stem + account.new_id(kind, stem, 12)
        _store(account, arn, resource | {f"{kind}Arn": arn})
        account.tokens[params["IdempotencyToken"]] = arn
    return account.tokens[params["IdempotencyToken"]]


def _delete(account: Account, params: Json, kind: str, child: str) -> Json:
    arn, _ = _find(account, params, kind)
    require(
        not child or not _below(account.accelerators, arn, child),
        f"'{arn}' is not empty",
        f"Associated{child}FoundException",
    )
    del account.accelerators[arn]
    return {}


def _described(account: Account, arn: str) -> Json:
    accelerator, number = account.accelerators[arn], int(arn[-2:], 16) % 127
    own = accelerator.get("IpAddresses", [])
    addresses = {"IPv4": [*own, f"192.0.2.{number + 1}", f"192.0.2.{number + 128}"][:2]}
    names = {"DnsName": f"a{arn[-12:]}.awsglobalaccelerator.com"}
    if accelerator["IpAddressType"] == "DUAL_STACK":
        addresses["IPv6"] = [f"2001:db8:ffff:{side}::{number + 1:x}" for side in (1, 2)]
        names["DualStackDnsName"] = f"a{arn[-12:]}.dualstack.awsglobalaccelerator.com"
    is_deployed = account.now >= account.changed_at[arn] + account.knobs.seconds_to_deploy
    return (
        _picked(accelerator, "AcceleratorArn", "Name", "IpAddressType", "Enabled")
        | names
        | {
            "Status": "DEPLOYED" if is_deployed else "IN_PROGRESS",
            "IpSets": [{"IpAddressFamily": family, "IpAddresses": listed} for family, listed in addresses.items()],
        }
    )


@operation(_SERVICE)
def create_accelerator(account: Account, params: Json) -> Json:
    tags = tag_store.checked(params.get("Tags", ()), _SERVICE)
    given = _picked(params, "Name", "IpAddressType", "IpAddresses", "Enabled")
    stem = f"arn:aws:globalaccelerator::{account.id}:accelerator/"
    arn = _create(account, params, "Accelerator", stem, {"IpAddressType": "IPV4", "Enabled": True} | given)
    if not account.tags.kind_of(arn):
        account.tags.add("accelerator", arn, tags)
    return {"Accelerator": _described(account, arn)}


@operation(_SERVICE)
def describe_accelerator(account: Account, params: Json) -> Json:
    return {"Accelerator": _described(account, _find(account, params, "Accelerator")[0])}


@operation(_SERVICE)
def list_accelerators(account: Account, params: Json) -> Json:
    listed = _below(account.accelerators, "", "Accelerator")
    return {"Accelerators": [_described(account, accelerator["AcceleratorArn"]) for accelerator in listed]}


@operation(_SERVICE)
def update_accelerator(account: Account, params: Json) -> Json:
    arn, accelerator = _find(account, params, "Accelerator")
    _store(account, arn, accelerator | _picked(params, "Name", "IpAddressType", "Enabled"))
    return {"Accelerator": _described(account, arn)}


@operation(_SERVICE)
def delete_accelerator(account: Account, params: Json) -> Json:
    arn, accelerator = _find(account, params, "Accelerator")
    is_disabled = not accelerator["Enabled"] and _described(account, arn)["Status"] == "DEPLOYED"
    require(is_disabled, "The accelerator is not disabled yet", "AcceleratorNotDisabledException")
    _delete(account, params, "Accelerator", "Listener")
    account.tags.forget(arn)
    return {}


@operation(_SERVICE)
def list_tags_for_resource(account: Account, params: Json) -> Json:
    return {"Tags": account.tags.listed(_find(account, params, "Accelerator")[0])}


@operation(_SERVICE)
def tag_resource(account: Account, params: Json) -> Json:
    arn, _ = _find(account, params, "Accelerator")
    account.tags.update(arn, tag_store.checked(params["Tags"], _SERVICE, account.tags.of(arn)))
    return {}


@operation(_SERVICE)
def untag_resource(account: Account, params: Json) -> Json:
    account.tags.remove(_find(account, params, "Accelerator")[0], params["TagKeys"])
    return {}


@operation(_SERVICE)
def create_listener(account: Account, params: Json) -> Json:
    stem = f"{_find(account, params, 'Accelerator')[0]}/listener/"
    listener = {"ClientAffinity": "NONE"} | _picked(params, "PortRanges", "Protocol", "ClientAffinity")
    return {"Listener": account.accelerators[_create(account, params, "Listener", stem, listener)]}


@operation(_SERVICE)
def list_listeners(account: Account, params: Json) -> Json:
    return {"Listeners": _below(account.accelerators, _find(account, params, "Accelerator")[0], "Listener")}


@operation(_SERVICE)
def update_listener(account: Account, params: Json) -> Json:
    arn, listener = _find(account, params, "Listener")
    return {"Listener": _store(account, arn, listener | params)}


@operation(_SERVICE)
def delete_listener(account: Account, params: Json) -> Json:
    return _delete(account, params, "Listener", "EndpointGroup")


def _group_settings(params: Json) -> Json:
    settings = _picked(params, "TrafficDialPercentage", "PortOverrides")
    if "EndpointConfigurations" in params:
        settings["EndpointDescriptions"] = endpoints = [
            {"Weight": 128} | endpoint for endpoint in params["EndpointConfigurations"]
        ]
        require(
            len({endpoint["EndpointId"] for endpoint in endpoints}) == len(endpoints),
            "An endpoint is listed twice",
            _INVALID,
        )
    return settings


@operation(_SERVICE)
def create_endpoint_group(account: Account, params: Json) -> Json:
    listener, region = _find(account, params, "Listener")[0], params["EndpointGroupRegion"]
    others = (
        sibling
        for sibling in _below(account.accelerators, listener, "EndpointGroup")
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
    arn = _create(account, params, "EndpointGroup", f"{listener}/endpoint-group/", group | _group_settings(params))
    return {"EndpointGroup": account.accelerators[arn]}


@operation(_SERVICE)
def list_endpoint_groups(account: Account, params: Json) -> Json:
    return {"EndpointGroups": _below(account.accelerators, _find(account, params, "Listener")[0], "EndpointGroup")}


@operation(_SERVICE)
def update_endpoint_group(account: Account, params: Json) -> Json:
    arn, group = _find(account, params, "EndpointGroup")
    return {"EndpointGroup": _store(account, arn, group | _group_settings(params))}


@operation(_SERVICE)
def delete_endpoint_group(account: Account, params: Json) -> Json:
    return _delete(account, params, "EndpointGroup", "")
