"""Which names resolve, and to which listeners a name and a port lead."""

from collections.abc import Iterator
from typing import NamedTuple

from pkg.sandbox.services.accelerator import endpoint_groups, table
from pkg.sandbox.services.state import Account, Json, Listener

# QUIC is not served.
_TRANSPORTS = {"UDP": ["udp"], "TCP_UDP": ["tcp", "udp"], "QUIC": []}


class Place(NamedTuple):
    host: str  # a load balancer's or an accelerator's DNS name, in lower case
    port: int
    transport: str = "tcp"


class Way(NamedTuple):
    listener: Listener
    weight: int = 1
    is_healthy: bool = True


def resolves(account: Account, host: str) -> bool:
    for balancer in account.load_balancers.values():
        if balancer.description["DNSName"].lower() == host:
            is_known = account.now >= account.active_from(balancer) + account.knobs.seconds_to_resolve
            return is_known and account.state_of(balancer) == "active"
    accelerators = table.below(account.accelerators, "", "Accelerator")
    return any(host in table.dns_names(accelerator).values() for accelerator in accelerators)


def entrances(account: Account) -> dict[Place, list[Way]]:
    """Every place that has a listener behind it, whether that serves yet or not."""
    ways = {
        Place(listener.load_balancer.description["DNSName"].lower(), listener.description["Port"], transport): [
            Way(listener)
        ]
        for listener in account.listeners.values()
        for transport in _transports(listener)
    }
    for accelerator in table.below(account.accelerators, "", "Accelerator"):
        if accelerator["Enabled"]:
            for outer in table.below(account.accelerators, accelerator["AcceleratorArn"], "Listener"):
                for port, way in _accelerated(account, outer):
                    for host in table.dns_names(accelerator).values():
                        ways.setdefault(Place(host, port, outer["Protocol"].lower()), []).append(way)
    return ways


def _transports(listener: Listener) -> list[str]:
    return _TRANSPORTS.get(listener.description["Protocol"], ["tcp"])


def _accelerated(account: Account, outer: Json) -> Iterator[tuple[int, Way]]:
    """The ports of an accelerator's listener that lead somewhere. Its ranges can be far wider."""
    for group in table.below(account.accelerators, outer["ListenerArn"], "EndpointGroup"):
        overrides = {override["ListenerPort"]: override["EndpointPort"] for override in group["PortOverrides"]}
        for endpoint in group["EndpointDescriptions"]:
            if not (balancer := account.load_balancers.get(endpoint["EndpointId"])):
                continue
            is_healthy = endpoint_groups.health(account, endpoint["EndpointId"]) == "HEALTHY"
            for port, inner_port in ({port: port for port in balancer.listeners} | overrides).items():
                listener = balancer.listeners.get(inner_port)
                is_taken = any(span["FromPort"] <= port <= span["ToPort"] for span in outer["PortRanges"])
                if is_taken and listener and outer["Protocol"].lower() in _transports(listener):
                    yield port, Way(listener, endpoint["Weight"], is_healthy)


def open_ways(account: Account, place: Place) -> list[Way]:
    """Those that may get a connection now. With no healthy endpoint, an accelerator fails open."""
    ways = entrances(account).get(place, [])
    active = [way for way in ways if account.state_of(way.listener.load_balancer) == "active"]
    return [way for way in active if way.is_healthy and way.weight] or [way._replace(weight=1) for way in active]


def terminating(account: Account, listener: Listener) -> Listener:
    """The listener that reads what a client sends: an ALB's, if this one passes its connections on to an ALB."""
    for group in listener.rules[None].actions[-1].get("ForwardConfig", {}).get("TargetGroups", ()):
        for target, port in account.target_groups[group["TargetGroupArn"]].targets:
            if group["Weight"] and target in account.load_balancers:
                return account.load_balancers[target].listeners[port]
    return listener
