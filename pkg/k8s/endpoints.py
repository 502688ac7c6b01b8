"""EndpointSlices, and the older Endpoints, both read into one shape."""

from pkg.k8s.meta import Kind, Meta, Object, Struct


class EndpointPort(Struct, frozen=True):
    name: str | None = None
    port: int | None = None


class Endpoint(Struct, frozen=True):
    address: str
    ready: bool
    terminating: bool
    pod: str | None  # the pod's key
    pod_uid: str | None


class Subset(Struct, frozen=True):
    ports: tuple[EndpointPort, ...]
    endpoints: tuple[Endpoint, ...]


class EndpointSet(Object, frozen=True):
    """Some or all of one Service's endpoints."""

    service: str | None  # the Service's key
    subsets: tuple[Subset, ...]

    def intent(self) -> object:
        return self.service, self.subsets


class EndpointSlice(EndpointSet, frozen=True):
    KIND = "EndpointSlice"


class Endpoints(EndpointSet, frozen=True):
    KIND = "Endpoints"


class _Target(Struct, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str | None = None


def _endpoint(address: str, ready: bool, terminating: bool, target: _Target | None, namespace: str) -> Endpoint:
    if target is None or target.kind != "Pod":
        return Endpoint(address, ready, terminating, None, None)
    # A slice may name another namespace's pod, as mesh and mirroring controllers do. The key is never put in a URL.
    return Endpoint(address, ready, terminating, f"{target.namespace or namespace}/{target.name}", target.uid)


def _bare(meta: Meta) -> Meta:
    return Meta(meta.name, meta.namespace, meta.uid, meta.resource_version)


class _Conditions(Struct, frozen=True):
    ready: bool | None = None
    terminating: bool | None = None


class _SliceEndpoint(Struct, frozen=True):
    addresses: tuple[str, ...] = ()
    conditions: _Conditions = _Conditions()
    target_ref: _Target | None = None


class _WireSlice(Struct, frozen=True):
    metadata: Meta
    address_type: str = "IPv4"
    ports: tuple[EndpointPort, ...] | None = None
    endpoints: tuple[_SliceEndpoint, ...] | None = None

    def slim(self) -> EndpointSlice:
        namespace = self.metadata.namespace
        service = self.metadata.labels.get("kubernetes.io/service-name")
        endpoints = tuple(
            _endpoint(
                endpoint.addresses[0],
                endpoint.conditions.ready is not False,
                bool(endpoint.conditions.terminating),
                endpoint.target_ref,
                namespace,
            )
            for endpoint in self.endpoints or ()
            if endpoint.addresses and self.address_type != "FQDN"
        )
        return EndpointSlice(
            _bare(self.metadata), service and f"{namespace}/{service}", (Subset(self.ports or (), endpoints),)
        )


class _Address(Struct, frozen=True):
    ip: str
    target_ref: _Target | None = None


class _WireSubset(Struct, frozen=True):
    ports: tuple[EndpointPort, ...] = ()
    addresses: tuple[_Address, ...] = ()
    not_ready_addresses: tuple[_Address, ...] = ()

    def slim(self, namespace: str) -> Subset:
        lists = ((True, self.addresses), (False, self.not_ready_addresses))
        endpoints = [
            _endpoint(address.ip, ready, False, address.target_ref, namespace)
            for ready, addresses in lists
            for address in addresses
        ]
        return Subset(self.ports, tuple(endpoints))


class _WireEndpoints(Struct, frozen=True):
    metadata: Meta
    subsets: tuple[_WireSubset, ...] = ()

    def slim(self) -> Endpoints:
        meta = self.metadata
        subsets = tuple(subset.slim(meta.namespace) for subset in self.subsets)
        return Endpoints(_bare(meta), f"{meta.namespace}/{meta.name}", subsets)


def _service_keys(endpoints: EndpointSet) -> list[str]:
    return [endpoints.service] if endpoints.service else []


def _pod_keys(endpoints: EndpointSet) -> list[str]:
    return [endpoint.pod for subset in endpoints.subsets for endpoint in subset.endpoints if endpoint.pod]


def endpoints_kind(slices: bool) -> Kind[EndpointSet]:
    return ENDPOINT_SLICE if slices else ENDPOINTS


_INDEXES = {"service": _service_keys, "pod": _pod_keys}
ENDPOINT_SLICE: Kind[EndpointSet] = Kind(
    EndpointSlice, "discovery.k8s.io/v1", "endpointslices", indexes=_INDEXES, wire=_WireSlice, slim=_WireSlice.slim
)
ENDPOINTS: Kind[EndpointSet] = Kind(
    Endpoints, "v1", "endpoints", indexes=_INDEXES, wire=_WireEndpoints, slim=_WireEndpoints.slim
)
