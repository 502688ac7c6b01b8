"""The one table of accelerators, listeners and endpoint groups. A child's ARN starts with its parent's."""

import itertools

from pkg.sandbox.faults import require
from pkg.sandbox.services.state import Account, Json

SERVICE = "globalaccelerator"
INVALID = "InvalidArgumentException"
_DEPTHS = {"Accelerator": 1, "Listener": 3, "EndpointGroup": 5}  # the slashes in an ARN


def find(account: Account, params: Json, kind: str) -> tuple[str, Json]:
    arn = params.get(f"{kind}Arn") or params["ResourceArn"]
    exists = arn in account.accelerators and arn.count("/") == _DEPTHS[kind]
    require(exists, f"'{arn}' does not exist", f"{kind}NotFoundException")
    return arn, account.accelerators[arn]


def below(table: dict[str, Json], parent: str, kind: str) -> list[Json]:
    return [resource for arn, resource in table.items() if arn.startswith(parent) and arn.count("/") == _DEPTHS[kind]]


def picked(params: Json, *names: str) -> Json:
    return {name: params[name] for name in names if name in params}


def store(account: Account, arn: str, resource: Json) -> Json:
    """Only if the whole accelerator is still valid with it."""
    root, table = "/".join(arn.split("/")[:2]), account.accelerators | {arn: resource}
    listeners = below(table, root, "Listener")
    spans = sorted(
        (listener["Protocol"], r["FromPort"], r["ToPort"]) for listener in listeners for r in listener["PortRanges"]
    )
    apart = all(first[0] != second[0] or first[2] < second[1] for first, second in itertools.pairwise(spans))
    require(apart, "Two port ranges of one protocol overlap", "InvalidPortRangeException")
    users: dict[int, Json] = {}
    for listener in listeners:
        for group in below(table, listener["ListenerArn"], "EndpointGroup"):
            for override in group["PortOverrides"]:
                port, endpoint_port = override["ListenerPort"], override["EndpointPort"]
                require(
                    any(r["FromPort"] <= port <= r["ToPort"] for r in listener["PortRanges"]),
                    f"Port {port} is not the listener's",
                    INVALID,
                )
                require(
                    not any(low <= endpoint_port <= high for _, low, high in spans),
                    f"The endpoint port {endpoint_port} is a listener's",
                    INVALID,
                )
                require(
                    users.setdefault(endpoint_port, listener) is listener,
                    f"Two listeners use the endpoint port {endpoint_port}",
                    INVALID,
                )
            for endpoint in group["EndpointDescriptions"]:
                balancer = account.load_balancers.get(endpoint["EndpointId"])
                is_ipv4 = balancer and balancer.description["IpAddressType"] == "ipv4"
                require(
                    not is_ipv4 or table[root]["IpAddressType"] == "IPV4",
                    "A dual-stack accelerator needs dual-stack endpoints",
                    INVALID,
                )
    account.accelerators[arn] = resource
    account.changed_at[root] = account.now
    return resource


def create(account: Account, params: Json, kind: str, stem: str, resource: Json) -> str:
    if account.tokens.get(params["IdempotencyToken"]) not in account.accelerators:
        arn = stem + account.new_id(kind, stem, 12)
        store(account, arn, resource | {f"{kind}Arn": arn})
        account.tokens[params["IdempotencyToken"]] = arn
    return account.tokens[params["IdempotencyToken"]]


def delete(account: Account, params: Json, kind: str, child: str) -> Json:
    arn, _ = find(account, params, kind)
    require(
        not child or not below(account.accelerators, arn, child),
        f"'{arn}' is not empty",
        f"Associated{child}FoundException",
    )
    del account.accelerators[arn]
    return {}


def dns_names(accelerator: Json) -> dict[str, str]:
    label = f"a{accelerator['AcceleratorArn'][-12:]}"
    names = {"DnsName": f"{label}.awsglobalaccelerator.com"}
    if accelerator["IpAddressType"] == "DUAL_STACK":
        names["DualStackDnsName"] = f"{label}.dualstack.awsglobalaccelerator.com"
    return names
