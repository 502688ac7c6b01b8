"""A Global Accelerator, with its listeners and their endpoint groups."""

from collections.abc import Collection, Iterable
from typing import ClassVar, Self

from msgspec.structs import replace

from pkg.model.routing import Value

ACCELERATOR_PREFIX = "aga.k8s.aws"
ACCELERATOR_ID = "GlobalAccelerator"
REGION_TAG = "elbv2.k8s.aws/cluster-region"
DEPLOYED = "DEPLOYED"
IN_PROGRESS = "IN_PROGRESS"


class PortRange(Value, frozen=True, order=True):
    from_port: int
    to_port: int

    def __contains__(self, port: int) -> bool:
        return self.from_port <= port <= self.to_port

    def __str__(self) -> str:
        return str(self.from_port) if self.from_port == self.to_port else f"{self.from_port}-{self.to_port}"


class PortOverride(Value, frozen=True, order=True):
    listener_port: int
    endpoint_port: int


class AcceleratorEndpoint(Value, frozen=True, order=True):
    endpoint_id: str
    weight: int = 128
    preserves_client_ip: bool = True


class EndpointGroup(Value, frozen=True):
    region: str
    traffic_dial: float = 100
    overrides: tuple[PortOverride, ...] = ()
    endpoints: tuple[AcceleratorEndpoint, ...] = ()
    arn: str = ""


class AcceleratorListener(Value, frozen=True):
    CHILDREN: ClassVar[str] = "groups"
    protocol: str
    ports: tuple[PortRange, ...]
    affinity: str = "NONE"
    groups: tuple[EndpointGroup, ...] = ()
    arn: str = ""

    @property
    def name(self) -> str:
        return f"{self.protocol} {', '.join(map(str, self.ports))}"

    def listens_on(self, port: int) -> bool:
        return any(port in span for span in self.ports)

    def endpoint_ports(self) -> set[int]:
        return {override.endpoint_port for group in self.groups for override in group.overrides}

    def ports_shared_with(self, other: "AcceleratorListener") -> tuple[PortRange, ...]:
        spans = (
            PortRange(max(ours.from_port, theirs.from_port), min(ours.to_port, theirs.to_port))
            for ours in self.ports
            for theirs in other.ports
            if self.protocol == other.protocol
        )
        return tuple(sorted(span for span in spans if span.from_port <= span.to_port))


class Accelerator(Value, frozen=True):
    CHILDREN: ClassVar[str] = "listeners"
    id: str
    name: str
    ip_address_type: str = "IPV4"
    enabled: bool = True
    own_addresses: tuple[str, ...] = ()  # they count only at creation
    token: str = ""  # makes a repeated creation return the first one's accelerator
    listeners: tuple[AcceleratorListener, ...] = ()
    tags: dict[str, str] = {}
    # The rest is what AWS says of one that exists.
    arn: str = ""
    status: str = DEPLOYED
    dns_name: str = ""
    dual_stack_dns_name: str = ""
    addresses: dict[str, tuple[str, ...]] = {}  # by family

    def without(self, arns: Collection[str]) -> Self:
        """Returns the accelerator less these endpoints."""

        def reduced(group: EndpointGroup) -> EndpointGroup:
            kept = tuple(endpoint for endpoint in group.endpoints if endpoint.endpoint_id not in arns)
            return replace(group, endpoints=kept)

        listeners = (replace(listener, groups=tuple(map(reduced, listener.groups))) for listener in self.listeners)
        return replace(self, listeners=tuple(listeners))


def as_ranges(ports: Iterable[int]) -> tuple[PortRange, ...]:
    spans: list[PortRange] = []
    for port in sorted(set(ports)):
        if spans and spans[-1].to_port == port - 1:
            spans[-1] = PortRange(spans[-1].from_port, port)
        else:
            spans.append(PortRange(port, port))
    return tuple(spans)
