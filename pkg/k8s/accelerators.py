"""GlobalAccelerator objects."""

from msgspec import field

from pkg.k8s.meta import Json, Kind, Object, Ref, Struct


class PortSpan(Struct, frozen=True):
    from_port: int
    to_port: int


class OverrideSpec(Struct, frozen=True):
    listener_port: int
    endpoint_port: int


class EndpointSpec(Struct, frozen=True):
    type: str
    name: str = ""
    namespace: str = ""
    endpoint_id: str = field(default="", name="endpointID")
    weight: int = 128
    preserves_client_ip: bool = field(default=True, name="clientIPPreservationEnabled")

    def describe(self, namespace: str) -> str:
        """The same for two entries that name one endpoint."""
        return self.endpoint_id or f"{self.type} {self.namespace or namespace}/{self.name}"


class EndpointGroupSpec(Struct, frozen=True):
    region: str = ""
    traffic_dial_percentage: int = 100
    port_overrides: tuple[OverrideSpec, ...] = ()
    endpoints: tuple[EndpointSpec, ...] = ()


class AcceleratorListenerSpec(Struct, frozen=True):
    protocol: str = ""
    port_ranges: tuple[PortSpan, ...] = ()
    client_affinity: str = "NONE"
    endpoint_groups: tuple[EndpointGroupSpec, ...] = ()


class AcceleratorSpec(Struct, frozen=True):
    name: str = ""
    ip_addresses: tuple[str, ...] = ()
    ip_address_type: str = "IPV4"
    tags: dict[str, str] = {}
    listeners: tuple[AcceleratorListenerSpec, ...] = ()


class GlobalAccelerator(Object, frozen=True):
    KIND = "GlobalAccelerator"
    spec: AcceleratorSpec = AcceleratorSpec()
    status: Json = {}

    def named_objects(self) -> set[Ref]:
        """Returns the Ingresses, Services and Gateways whose load balancers are to be its endpoints."""
        groups = (group for listener in self.spec.listeners for group in listener.endpoint_groups)
        endpoints = (endpoint for group in groups for endpoint in group.endpoints if endpoint.name)
        return {Ref(endpoint.type, f"{endpoint.namespace or self.namespace}/{endpoint.name}") for endpoint in endpoints}


GLOBAL_ACCELERATOR = Kind(GlobalAccelerator, "aga.k8s.aws/v1beta1", "globalaccelerators", optional=True)
