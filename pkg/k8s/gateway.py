"""The Gateway API's kinds. Defaults are those of its CRDs, so that a manifest from a file reads the same."""

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec import field

from pkg.k8s.meta import Json, Kind, LabelSelector, Object, Ref, Struct

GROUP = "gateway.networking.k8s.io"
R = TypeVar("R", bound="Route")


def names_group(given: str, group: str) -> bool:
    """Returns whether a reference's API group may be taken for this one.

    Upstream does not look at it, so users leave it empty, or write `core` or a version.
    """
    return given in (group, "", "core", "v1", "v1beta1", "v1alpha2")


class Reference(Struct, frozen=True):
    name: str
    group: str = ""
    kind: str = ""
    namespace: str = ""


class ClassSpec(Struct, frozen=True):
    controller_name: str = ""
    parameters_ref: Reference | None = None


class GatewayClass(Object, frozen=True):
    KIND = "GatewayClass"
    spec: ClassSpec = ClassSpec()
    status: Json = {}


class Namespaces(Struct, frozen=True):
    origin: str = field(default="", name="from")
    selector: LabelSelector | None = None


class RouteKind(Struct, frozen=True):
    kind: str
    group: str = GROUP


class Allowed(Struct, frozen=True):
    namespaces: Namespaces = Namespaces()
    kinds: tuple[RouteKind, ...] = ()


class ListenerTls(Struct, frozen=True):
    mode: str = "Terminate"
    certificate_refs: tuple[Reference, ...] = ()


class ListenerSpec(Struct, frozen=True):
    name: str
    port: int
    protocol: str
    hostname: str = ""
    tls: ListenerTls = ListenerTls()
    allowed_routes: Allowed = Allowed()


class Infrastructure(Struct, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    parameters_ref: Reference | None = None


class ClientValidation(Struct, frozen=True):
    mode: str = "AllowValidOnly"


class FrontendTls(Struct, frozen=True):
    validation: ClientValidation | None = None


class PortTls(Struct, frozen=True):
    port: int
    tls: FrontendTls = FrontendTls()


class Frontend(Struct, frozen=True):
    default: FrontendTls = FrontendTls()
    per_port: tuple[PortTls, ...] = ()


class GatewayTls(Struct, frozen=True):
    frontend: Frontend = Frontend()
    backend: Any = None

    def client_validation(self, port: int) -> ClientValidation | None:
        for_port = (entry.tls for entry in self.frontend.per_port if entry.port == port)
        return next(for_port, self.frontend.default).validation


class GatewaySpec(Struct, frozen=True):
    gateway_class_name: str = ""
    listeners: tuple[ListenerSpec, ...] = ()
    infrastructure: Infrastructure = Infrastructure()
    allowed_listeners: Allowed = Allowed()
    addresses: tuple[Any, ...] = ()
    tls: GatewayTls = GatewayTls()


class Gateway(Object, frozen=True):
    KIND = "Gateway"
    spec: GatewaySpec = GatewaySpec()
    status: Json = {}

    @property
    def is_programmed(self) -> bool:
        """Whether its status says that AWS has all of its present spec."""
        done = {"type": "Programmed", "status": "True", "observedGeneration": self.metadata.generation}
        return any(done.items() <= condition.items() for condition in self.status.get("conditions") or ())

    @property
    def balancer_arn(self) -> str | None:
        """The ARN of its load balancer. Both controllers put it in the message of the condition Programmed."""
        for condition in self.status.get("conditions") or ():
            message = str(condition.get("message"))
            if condition.get("type") != "Programmed":
                continue
            if condition.get("status") == "True":
                return message
            if message.startswith("arn:"):  # it serves, and a switch waits
                return message.partition(" ")[0]
        return None

    def intent(self) -> object:
        return Object.intent(self), self.balancer_arn


class ParentRef(Struct, frozen=True, omit_defaults=False):
    name: str
    group: str = GROUP
    kind: str = "Gateway"
    namespace: str | None = None
    section_name: str | None = None
    port: int | None = None

    def target(self, namespace: str) -> Ref:
        """Returns the parent that this names.

        A kind of another API group is given with that group, so that it equals none of ours.
        """
        kind = self.kind if names_group(self.group, GROUP) else f"{self.kind}.{self.group}"
        return Ref(kind, f"{self.namespace or namespace}/{self.name}")


class ListenerSetSpec(Struct, frozen=True):
    parent_ref: ParentRef = ParentRef("")
    listeners: tuple[ListenerSpec, ...] = ()


class ListenerSet(Object, frozen=True):
    KIND = "ListenerSet"
    spec: ListenerSetSpec = ListenerSetSpec()
    status: Json = {}


class TextMatch(Struct, frozen=True):
    name: str
    value: str
    type: str = "Exact"


class PathMatch(Struct, frozen=True):
    type: str = "PathPrefix"
    value: str = "/"


class GrpcMethod(Struct, frozen=True):
    type: str = "Exact"
    service: str = ""
    method: str = ""


class Match(Struct, frozen=True):
    path: PathMatch = PathMatch()
    headers: tuple[TextMatch, ...] = ()
    query_params: tuple[TextMatch, ...] = ()
    method: str | GrpcMethod | None = None


class PathChange(Struct, frozen=True):
    replace_full_path: str | None = None
    replace_prefix_match: str | None = None


class UrlChange(Struct, frozen=True):
    """A redirect or a rewrite."""

    hostname: str | None = None
    path: PathChange = PathChange()
    scheme: str | None = None
    port: int | None = None
    status_code: int = 302


class Filter(Struct, frozen=True):
    type: str
    request_redirect: UrlChange | None = None
    url_rewrite: UrlChange | None = None
    extension_ref: Reference | None = None


class BackendRef(Struct, frozen=True):
    name: str
    group: str = ""
    kind: str = "Service"
    namespace: str = ""
    port: int | None = None
    weight: int = 1
    filters: tuple[Filter, ...] = ()


class RouteRule(Struct, frozen=True):
    matches: tuple[Match, ...] = ()
    filters: tuple[Filter, ...] = ()
    backend_refs: tuple[BackendRef, ...] = ()
    timeouts: Any = None
    retry: Any = None
    session_persistence: Any = None


class RouteSpec(Struct, frozen=True):
    parent_refs: tuple[ParentRef, ...] = ()
    hostnames: tuple[str, ...] = ()
    rules: tuple[RouteRule, ...] = (RouteRule(),)


class Route(Object, frozen=True):
    """All five kinds have this shape, or a part of it."""

    spec: RouteSpec = RouteSpec()
    status: Json = {}


class HttpRoute(Route, frozen=True):
    KIND = "HTTPRoute"


class GrpcRoute(Route, frozen=True):
    KIND = "GRPCRoute"


class TcpRoute(Route, frozen=True):
    KIND = "TCPRoute"


class UdpRoute(Route, frozen=True):
    KIND = "UDPRoute"


class TlsRoute(Route, frozen=True):
    KIND = "TLSRoute"


class GrantParty(Struct, frozen=True):
    kind: str
    group: str = ""
    namespace: str = ""
    name: str = ""


class GrantSpec(Struct, frozen=True):
    origins: tuple[GrantParty, ...] = field(default=(), name="from")
    to: tuple[GrantParty, ...] = ()


class ReferenceGrant(Object, frozen=True):
    KIND = "ReferenceGrant"
    spec: GrantSpec = GrantSpec()


class PolicyTarget(Struct, frozen=True):
    name: str
    group: str = ""
    kind: str = "Service"
    section_name: str = ""


class PolicySpec(Struct, frozen=True):
    target_refs: tuple[PolicyTarget, ...] = ()


class BackendTlsPolicy(Object, frozen=True):
    """Its `validation` is not read, since AWS verifies no backend."""

    KIND = "BackendTLSPolicy"
    spec: PolicySpec = PolicySpec()
    status: Json = {}

    @property
    def service_targets(self) -> list[PolicyTarget]:
        return [ref for ref in self.spec.target_refs if ref.kind == "Service" and names_group(ref.group, "")]

    def sections_of(self, service: str) -> set[str]:
        """Returns the names of the Service's ports that it is for. "" stands for all."""
        return {ref.section_name for ref in self.service_targets if ref.name == service}


def unknown_policy_target(namespace: str) -> str:
    """Where an unreadable policy is indexed: it may be that of any Service in its namespace."""
    return f"unknown {namespace}"


def _policy_targets(policy: BackendTlsPolicy) -> list[str]:
    if policy.unreadable and not policy.spec.target_refs:
        return [unknown_policy_target(policy.namespace)]
    return [f"{policy.namespace}/{ref.name}" for ref in policy.service_targets]


def _backends(route: Route) -> Iterator[str]:
    refs = (ref for rule in route.spec.rules for ref in rule.backend_refs)
    return (f"{ref.kind} {ref.namespace or route.namespace}/{ref.name}" for ref in refs)


def _extensions(route: Route) -> Iterator[str]:
    refs = (rule_filter.extension_ref for rule in route.spec.rules for rule_filter in rule.filters)
    return (f"{route.namespace}/{ref.name}" for ref in refs if ref)


def _route_kind(kind: type[Route], plural: str) -> Kind[Route]:
    indexes = {"backend": _backends, "extension": _extensions}
    return Kind(kind, f"{GROUP}/v1", plural, indexes={"parent": _parents, **indexes}, optional=True)


def _parents(route: Route) -> Iterator[str]:
    return (str(ref.target(route.namespace)) for ref in route.spec.parent_refs)


GATEWAY_CLASS = Kind(GatewayClass, f"{GROUP}/v1", "gatewayclasses", namespaced=False, optional=True)
GATEWAY = Kind(
    Gateway,
    f"{GROUP}/v1",
    "gateways",
    indexes={"class": lambda gateway: [gateway.spec.gateway_class_name]},
    optional=True,
)
LISTENER_SET = Kind(
    ListenerSet,
    f"{GROUP}/v1",
    "listenersets",
    indexes={"parent": lambda listener_set: [str(listener_set.spec.parent_ref.target(listener_set.namespace))]},
    optional=True,
)
# The version that both old and new releases of the CRD serve.
REFERENCE_GRANT = Kind(
    ReferenceGrant,
    f"{GROUP}/v1beta1",
    "referencegrants",
    indexes={"namespace": lambda grant: [grant.namespace]},
    optional=True,
)
BACKEND_TLS_POLICY = Kind(
    BackendTlsPolicy, f"{GROUP}/v1", "backendtlspolicies", indexes={"target": _policy_targets}, optional=True
)
L7_ROUTES = _route_kind(HttpRoute, "httproutes"), _route_kind(GrpcRoute, "grpcroutes")
L4_ROUTES = _route_kind(TcpRoute, "tcproutes"), _route_kind(UdpRoute, "udproutes"), _route_kind(TlsRoute, "tlsroutes")
ROUTES = {kind.name: kind for kind in (*L7_ROUTES, *L4_ROUTES)}
