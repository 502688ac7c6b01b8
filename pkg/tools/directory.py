"""Which objects of a cluster belong to which stack, name which host, and show which address. AWS is not asked."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import msgspec

from pkg.annotations import own
from pkg.deploy.state_store import DATA_KEY, config_map_name
from pkg.gateway.build import is_ours
from pkg.gateway.flavours import ALB, NLB
from pkg.ingress import classification as of_ingresses
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR, GlobalAccelerator
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING
from pkg.k8s.client import Client
from pkg.k8s.core import CONFIG_MAP, NAMESPACE, NODE, SERVICE, Service
from pkg.k8s.gateway import GATEWAY, GATEWAY_CLASS, LISTENER_SET, ROUTES, Gateway, ListenerSet, Route
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS, INGRESS_CLASS_PARAMS, Ingress
from pkg.k8s.meta import Kind, Object
from pkg.k8s.names import ObjectName
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.regexes import wildcard_match
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.model.state import decode_state
from pkg.runtime.cache import Caches
from pkg.runtime.view import View
from pkg.service import classification as of_services

UNNAMED = "(unnamed)"  # in place of a cluster's name that neither a Deployment nor a flag gives
OWNER_KINDS: tuple[Kind[Any], ...] = INGRESS, SERVICE, GATEWAY, GLOBAL_ACCELERATOR
DIRECTORY_KINDS: tuple[Kind[Any], ...] = (
    *OWNER_KINDS,
    *ROUTES.values(),
    *(NAMESPACE, NODE, INGRESS_CLASS, INGRESS_CLASS_PARAMS, GATEWAY_CLASS, LISTENER_SET, BINDING),
)
_HOST = re.compile(r"[-\w*?]++(?:\.[-\w*?]++)++")
_NAMES_HOSTS = "alb.ingress.kubernetes.io/conditions.", "external-dns.alpha.kubernetes.io/"


def plain_host(text: str) -> str:
    """Returns a DNS name as AWS gives it. A record may have it with a prefix for IPv6, and a last dot."""
    host = text.lower().removesuffix(".")
    return host.removeprefix("dualstack.") if ".elb." in host else host


def is_host_among(host: str, patterns: Iterable[str]) -> bool:
    return any(wildcard_match(pattern.lower(), host) for pattern in patterns)


def addresses_of(obj: Object) -> list[str]:
    """Returns the DNS names in the object's status."""
    names = []
    if isinstance(obj, Ingress | Service):
        names = [address.hostname for address in obj.status.load_balancer.ingress]
    elif isinstance(obj, Gateway):
        names = [address.get("value") for address in obj.status.get("addresses") or ()]
    elif isinstance(obj, GlobalAccelerator):
        names = [obj.status.get("dnsName", ""), obj.status.get("dualStackDnsName", "")]
    return [str(name).lower() for name in names if name]


def hosts_of(obj: Object) -> Iterator[str]:
    """Yields the hosts in the object's spec, its conditions, and its annotations for ExternalDNS."""
    if isinstance(obj, Ingress):
        yield from (rule.host for rule in obj.spec.rules if rule.host)
    elif isinstance(obj, Route):
        yield from obj.spec.hostnames
    elif isinstance(obj, Gateway | ListenerSet):
        yield from (listener.hostname for listener in obj.spec.listeners if listener.hostname)
    for key, value in obj.metadata.annotations.items():
        if key.startswith(_NAMES_HOSTS):
            yield from _HOST.findall(value)


def _takes_any_host(obj: Object) -> bool:
    if isinstance(obj, Ingress):
        return obj.spec.default_backend is not None or any(not rule.host for rule in obj.spec.rules)
    return isinstance(obj, Route) and not obj.spec.hostnames


class Directory:
    def __init__(self, caches: Caches, settings: Settings) -> None:
        self._caches = caches
        self._settings = settings
        self._view = View(caches, lambda kind, name: None)

    def _all(self, *kinds: Kind[Any]) -> Iterator[Object]:
        for kind in kinds:
            yield from sorted(self._caches[kind].all(), key=lambda obj: obj.key) if kind in self._caches else ()

    @cached_property
    def members(self) -> dict[StackId, list[Object]]:
        """By stack: the objects that ask for it, or still have its finalizer."""
        members: dict[StackId, list[Object]] = {}
        for obj in self._all(*OWNER_KINDS):
            for stack_id in self.stacks_of(obj):
                members.setdefault(stack_id, []).append(obj)
        return members

    def stacks_of(self, obj: Object | None) -> set[StackId]:
        if isinstance(obj, Ingress):
            return of_ingresses.stacks_of(obj, of_ingresses.classify(obj, self._view, self._settings))
        if isinstance(obj, Service):
            return of_services.stacks_of(obj, self._settings)
        if isinstance(obj, Gateway):
            has_classes = GATEWAY_CLASS in self._caches
            return {
                StackId(flavour.prefix, obj.key)
                for flavour in (ALB, NLB)
                if flavour.controller in obj.metadata.finalizers or (has_classes and is_ours(obj, flavour, self._view))
            }
        if isinstance(obj, Route | ListenerSet):
            references = obj.spec.parent_refs if isinstance(obj, Route) else [obj.spec.parent_ref]
            parents = (self._caches.find(reference.target(obj.namespace)) for reference in references)
            above = Gateway | ListenerSet if isinstance(obj, Route) else Gateway
            return {stack for parent in parents if isinstance(parent, above) for stack in self.stacks_of(parent)}
        return {StackId(ACCELERATOR_PREFIX, obj.key)} if isinstance(obj, GlobalAccelerator) else set()

    def showing(self, address: str) -> list[Object]:
        return [obj for obj in self._all(*OWNER_KINDS) if address in addresses_of(obj) and self.stacks_of(obj)]

    def showing_balancer(self, arn: str) -> list[Object]:
        """Returns the objects whose address is that of a load balancer with the name in this ARN."""
        name = re.escape(arn.partition(":loadbalancer/")[2].partition("/")[2].partition("/")[0].lower())
        address = re.compile(rf"(internal-)?{name}-[0-9a-f]+\.")
        return [obj for obj in self._all(*OWNER_KINDS) if name and any(map(address.match, addresses_of(obj)))]

    def naming(self, host: str) -> list[Object]:
        """Returns the objects that name the host, whichever controller's they are."""
        objects = self._all(INGRESS, SERVICE, GATEWAY, LISTENER_SET, *ROUTES.values())
        return [obj for obj in objects if is_host_among(host, hosts_of(obj))]

    def inviting_guests(self) -> list[Object]:
        """Returns the Ingresses whose load balancers may have other clusters' rules."""
        key = own.GUEST_CLUSTERS.key()
        by_class = any(key in obj.metadata.annotations for obj in self._all(INGRESS_CLASS))
        return [obj for obj in self._all(INGRESS) if by_class or key in obj.metadata.annotations]

    def taking_any_host(self) -> list[Object]:
        return [obj for obj in self._all(INGRESS, *ALB.routes) if _takes_any_host(obj) and self.stacks_of(obj)]


def was_retained(client: Client, cluster_name: str, state_namespace: str, stack_id: StackId) -> bool | None:
    """Returns what the stack's stored state says, or None if that is damaged. Raises ApiError."""
    for data in _states(client, state_namespace, config_map_name(cluster_name, stack_id)):
        try:
            state = decode_state(data.get(DATA_KEY, ""))
        except (msgspec.DecodeError, ValueError):
            return None
        if state.retained or any(record.retained for record in state.members.values()):
            return True
    return False


def _states(client: Client, namespace: str, name: str) -> list[dict[str, str]]:
    """All namespaces are searched if that is allowed: the controller's may not be known."""
    try:
        listed = client.request("GET", CONFIG_MAP.path(), query={"fieldSelector": f"metadata.name={name}"})
    except ApiError as error:
        if error.status != 403:
            raise
        return [config_map.data for config_map in filter(None, [client.get(CONFIG_MAP, ObjectName(namespace, name))])]
    return [config_map.get("data", {}) for config_map in msgspec.json.decode(listed)["items"]]
