"""Ingresses, their classes, and IngressClassParams."""

import re

from msgspec import field

from pkg.k8s.core import LoadBalancerStatus
from pkg.k8s.meta import Kind, LabelSelector, Object, Struct

GROUP_ANNOTATION = "alb.ingress.kubernetes.io/group.name"
GROUP_FINALIZER_PREFIX = "group.ingress.k8s.aws/"


class BackendPort(Struct, frozen=True):
    name: str = ""
    number: int = 0


class ServiceBackend(Struct, frozen=True):
    name: str
    port: BackendPort = BackendPort()


class Backend(Struct, frozen=True):
    service: ServiceBackend | None = None


class Path(Struct, frozen=True):
    backend: Backend
    path: str = ""
    path_type: str = "ImplementationSpecific"


class Http(Struct, frozen=True):
    paths: tuple[Path, ...] = ()


class HostRule(Struct, frozen=True):
    host: str = ""
    http: Http = Http()


class Tls(Struct, frozen=True):
    hosts: tuple[str, ...] = ()
    secret_name: str = ""


class IngressSpec(Struct, frozen=True):
    ingress_class_name: str | None = None
    default_backend: Backend | None = None
    rules: tuple[HostRule, ...] = ()
    tls: tuple[Tls, ...] = ()


class Ingress(Object, frozen=True):
    KIND = "Ingress"
    spec: IngressSpec = IngressSpec()
    status: LoadBalancerStatus = LoadBalancerStatus()


class Parameters(Struct, frozen=True):
    name: str
    kind: str = ""
    api_group: str = ""


class IngressClassSpec(Struct, frozen=True):
    controller: str = ""
    parameters: Parameters | None = None


class IngressClass(Object, frozen=True):
    KIND = "IngressClass"
    spec: IngressClassSpec = IngressClassSpec()

    @property
    def is_default(self) -> bool:
        return self.metadata.annotations.get("ingressclass.kubernetes.io/is-default-class") == "true"


class Pair(Struct, frozen=True):
    key: str
    value: str


class Group(Struct, frozen=True):
    name: str


class SubnetSelector(Struct, frozen=True):
    ids: tuple[str, ...] | None = None
    tags: dict[str, tuple[str, ...]] | None = None


class ListenerParams(Struct, frozen=True):
    protocol: str = ""
    port: int = 0
    listener_attributes: tuple[Pair, ...] = ()


class Capacity(Struct, frozen=True):
    capacity_units: int


class Ipam(Struct, frozen=True):
    pool_id: str | None = field(default=None, name="ipv4IPAMPoolId")


class ParamsSpec(Struct, frozen=True):
    namespace_selector: LabelSelector | None = None
    group: Group | None = None
    load_balancer_name: str = ""
    scheme: str = ""
    ip_address_type: str = ""
    subnets: SubnetSelector | None = None
    certificate_arn: tuple[str, ...] = ()
    inbound_cidrs: tuple[str, ...] = field(default=(), name="inboundCIDRs")
    prefix_lists: tuple[str, ...] = field(default=(), name="prefixListsIDs")
    legacy_prefix_lists: tuple[str, ...] = field(default=(), name="PrefixListsIDs")
    ssl_policy: str = ""
    ssl_redirect_port: str = ""
    target_type: str = ""
    tags: tuple[Pair, ...] = ()
    load_balancer_attributes: tuple[Pair, ...] = ()
    listeners: tuple[ListenerParams, ...] = ()
    minimum_load_balancer_capacity: Capacity | None = None
    ipam_configuration: Ipam = Ipam()
    wafv2_acl_arn: str = ""
    wafv2_acl_name: str = ""


class IngressClassParams(Object, frozen=True):
    KIND = "IngressClassParams"
    spec: ParamsSpec = ParamsSpec()


def _named_groups(ingress: Ingress) -> list[str]:
    """The groups that an Ingress asks for, or still has the finalizer of."""
    finalizers = [name for name in ingress.metadata.finalizers if name.startswith(GROUP_FINALIZER_PREFIX)]
    groups = [finalizer.removeprefix(GROUP_FINALIZER_PREFIX) for finalizer in finalizers]
    if asked := ingress.metadata.annotations.get(GROUP_ANNOTATION):
        groups.append(asked)
    return groups


def _named_services(ingress: Ingress) -> set[str]:
    """The keys of the Services that an Ingress names. Its action annotations are searched too, without parsing them."""
    spec = ingress.spec
    backends = [spec.default_backend, *(path.backend for rule in spec.rules for path in rule.http.paths)]
    names = [backend.service.name for backend in backends if backend and backend.service]
    for key, text in ingress.metadata.annotations.items():
        if "/actions." in key:
            names += re.findall(r'"serviceName"\s*:\s*"([^"]+)"', text, re.I)
    return {f"{ingress.namespace}/{name}" for name in names}


INGRESS = Kind(
    Ingress,
    "networking.k8s.io/v1",
    "ingresses",
    indexes={
        "group": _named_groups,
        "class": lambda ingress: [ingress.spec.ingress_class_name or ""],
        "service": _named_services,
    },
)
INGRESS_CLASS = Kind(IngressClass, "networking.k8s.io/v1", "ingressclasses", namespaced=False)
INGRESS_CLASS_PARAMS = Kind(IngressClassParams, "elbv2.k8s.aws/v1beta1", "ingressclassparams", namespaced=False)
