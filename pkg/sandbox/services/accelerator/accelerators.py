"""Accelerators and their listeners."""

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.accelerator.table import (
    SERVICE,
    below,
    create,
    delete,
    dns_names,
    find,
    picked,
    store,
)
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


def _described(account: Account, arn: str) -> Json:
    accelerator, number = account.accelerators[arn], int(arn[-2:], 16) % 127
    own = accelerator.get("IpAddresses", [])
    addresses = {"IPv4": [*own, f"192.0.2.{number + 1}", f"192.0.2.{number + 128}"][:2]}
    if accelerator["IpAddressType"] == "DUAL_STACK":
        addresses["IPv6"] = [f"2001:db8:ffff:{side}::{number + 1:x}" for side in (1, 2)]
    is_deployed = account.now >= account.changed_at[arn] + account.knobs.seconds_to_deploy
    return (
        picked(accelerator, "AcceleratorArn", "Name", "IpAddressType", "Enabled")
        | dns_names(accelerator)
        | {
            "Status": "DEPLOYED" if is_deployed else "IN_PROGRESS",
            "IpSets": [{"IpAddressFamily": family, "IpAddresses": listed} for family, listed in addresses.items()],
        }
    )


@operation(SERVICE)
def create_accelerator(account: Account, params: Json) -> Json:
    tags = tag_store.checked(params.get("Tags", ()), SERVICE)
    given = picked(params, "Name", "IpAddressType", "IpAddresses", "Enabled")
    stem = f"arn:aws:globalaccelerator::{account.id}:accelerator/"
    arn = create(account, params, "Accelerator", stem, {"IpAddressType": "IPV4", "Enabled": True} | given)
    if not account.tags.kind_of(arn):
        account.tags.add("accelerator", arn, tags)
    return {"Accelerator": _described(account, arn)}


@operation(SERVICE)
def describe_accelerator(account: Account, params: Json) -> Json:
    return {"Accelerator": _described(account, find(account, params, "Accelerator")[0])}


@operation(SERVICE)
def list_accelerators(account: Account, params: Json) -> Json:
    listed = below(account.accelerators, "", "Accelerator")
    return {"Accelerators": [_described(account, accelerator["AcceleratorArn"]) for accelerator in listed]}


@operation(SERVICE)
def update_accelerator(account: Account, params: Json) -> Json:
    arn, accelerator = find(account, params, "Accelerator")
    store(account, arn, accelerator | picked(params, "Name", "IpAddressType", "Enabled"))
    return {"Accelerator": _described(account, arn)}


@operation(SERVICE)
def delete_accelerator(account: Account, params: Json) -> Json:
    arn, accelerator = find(account, params, "Accelerator")
    is_disabled = not accelerator["Enabled"] and _described(account, arn)["Status"] == "DEPLOYED"
    require(is_disabled, "The accelerator is not disabled yet", "AcceleratorNotDisabledException")
    delete(account, params, "Accelerator", "Listener")
    account.tags.forget(arn)
    return {}


@operation(SERVICE)
def list_tags_for_resource(account: Account, params: Json) -> Json:
    return {"Tags": account.tags.listed(find(account, params, "Accelerator")[0])}


@operation(SERVICE)
def tag_resource(account: Account, params: Json) -> Json:
    arn, _ = find(account, params, "Accelerator")
    account.tags.update(arn, tag_store.checked(params["Tags"], SERVICE, account.tags.of(arn)))
    return {}


@operation(SERVICE)
def untag_resource(account: Account, params: Json) -> Json:
    account.tags.remove(find(account, params, "Accelerator")[0], params["TagKeys"])
    return {}


@operation(SERVICE)
def create_listener(account: Account, params: Json) -> Json:
    stem = f"{find(account, params, 'Accelerator')[0]}/listener/"
    listener = {"ClientAffinity": "NONE"} | picked(params, "PortRanges", "Protocol", "ClientAffinity")
    return {"Listener": account.accelerators[create(account, params, "Listener", stem, listener)]}


@operation(SERVICE)
def describe_listener(account: Account, params: Json) -> Json:
    return {"Listener": find(account, params, "Listener")[1]}


@operation(SERVICE)
def list_listeners(account: Account, params: Json) -> Json:
    return {"Listeners": below(account.accelerators, find(account, params, "Accelerator")[0], "Listener")}


@operation(SERVICE)
def update_listener(account: Account, params: Json) -> Json:
    arn, listener = find(account, params, "Listener")
    return {"Listener": store(account, arn, listener | params)}


@operation(SERVICE)
def delete_listener(account: Account, params: Json) -> Json:
    return delete(account, params, "Listener", "EndpointGroup")
