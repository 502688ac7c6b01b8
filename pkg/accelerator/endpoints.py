"""From an endpoint's entry to its id in AWS, and to the ports that it serves."""

from collections.abc import Iterable
from typing import Any

from pkg.building.context import Context
from pkg.building.grants import is_granted
from pkg.building.target_groups import transports
from pkg.k8s.accelerators import EndpointSpec, GlobalAccelerator
from pkg.k8s.core import SERVICE, Address
from pkg.k8s.gateway import GATEWAY, Gateway
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Kind, Ref
from pkg.model.accelerator import ACCELERATOR_PREFIX, Accelerator
from pkg.model.owner import could_own
from pkg.model.problems import ConfigError
from pkg.model.stack import Stack, StackId

_KINDS: dict[str, Kind[Any]] = {kind.name: kind for kind in (SERVICE, INGRESS, GATEWAY)}


def endpoints_in_use(live: Stack) -> set[str]:
    return {
        endpoint.endpoint_id
        for accelerator in live.of(Accelerator)
        for listener in accelerator.listeners
        for group in listener.groups
        for endpoint in group.endpoints
    }


def _by_transport(served: Iterable[tuple[str, int]]) -> dict[str, set[int]]:
    ports: dict[str, set[int]] = {}
    for protocol, port in served:
        for transport in transports(protocol):
            ports.setdefault(transport, set()).add(port)
    return ports


class Endpoints:
    """Looks endpoints up. Raises ConfigError for one that does not exist, and Undetermined if that cannot be told."""

    def __init__(self, context: Context, owner: GlobalAccelerator, *, checks_grants: bool = True) -> None:
        self._checks_grants = checks_grants
        self._context = context
        self._owner = owner

    def id_of(self, endpoint: EndpointSpec) -> str:
        if endpoint.type not in _KINDS:
            return endpoint.endpoint_id
        obj = self._object(endpoint)
        try:
            return self._context.facts.balancer_arn(self._address(endpoint).hostname.lower())
        except ConfigError:
            if former := self._former_balancer(obj.ref):
                return former
            raise

    def _former_balancer(self, obj: Ref) -> str | None:
        """Returns the endpoint that still serves an object whose next controller shows no load balancer's address."""
        facts = self._context.facts
        for arn in sorted(endpoints_in_use(facts.existing(StackId(ACCELERATOR_PREFIX, self._owner.key)))):
            stack_id = facts.stack_of_balancer(arn)
            if stack_id and any(could_own(obj, group) for group in facts.last_seen(stack_id).target_groups):
                return arn
        return None

    def ports_of(self, endpoint: EndpointSpec) -> dict[str, set[int]]:
        """Returns the ports that the endpoint serves, by protocol."""
        if endpoint.type not in _KINDS:
            if ":loadbalancer/" not in endpoint.endpoint_id:
                raise ConfigError("ports can be taken only from a load balancer", "Give protocol and portRanges")
            served = self._context.facts.listener_ports(endpoint.endpoint_id)
        elif isinstance(obj := self._object(endpoint), Gateway):
            served = [(listener.protocol, listener.port) for listener in obj.spec.listeners]
        else:
            served = [(port.protocol, port.port) for port in self._address(endpoint).ports]
        ports = _by_transport(served)
        if endpoint.type != GATEWAY.name and (both := ports.get("TCP", set()) & ports.get("UDP", set())):
            raise ConfigError(f"its endpoint has port {min(both)} for TCP and UDP", "Give a listener for each")
        return ports

    def open_ports(self, endpoint: EndpointSpec) -> dict[str, set[int]]:
        """Returns the ports on which the endpoint's load balancer listens now, by protocol. This costs a call."""
        try:
            balancer = self.id_of(endpoint)
        except ConfigError:
            return {}
        return _by_transport(self._context.facts.listener_ports(balancer))

    def _object(self, endpoint: EndpointSpec) -> Any:
        kind, namespace = _KINDS[endpoint.type], endpoint.namespace or self._owner.namespace
        name, group = endpoint.describe(self._owner.namespace), kind.api_version.rpartition("/")[0]
        if self._checks_grants and not is_granted(
            self._owner, group, kind.name, namespace, endpoint.name, self._context.view
        ):
            raise ConfigError(f"nothing lets it use the {name}", f"Add a ReferenceGrant in {namespace}")
        obj = self._context.view.get_with_status(kind, f"{namespace}/{endpoint.name}")
        if obj is None:
            raise ConfigError(f"there is no {name}", "Create it, or correct this")
        return obj

    def _address(self, endpoint: EndpointSpec) -> Address:
        """Returns the address in the object's status. Of an Ingress's two it is the ALB's, which alone has ports."""
        obj = self._object(endpoint)
        if isinstance(obj, Gateway):
            addresses = [Address(str(address.get("value"))) for address in obj.status.get("addresses") or ()]
        else:
            addresses = sorted(obj.status.load_balancer.ingress, key=lambda address: not address.ports)
        for address in addresses:
            if address.hostname:
                return address
        raise ConfigError(f"the {obj.ref} has no load balancer yet", "Wait for it, or see its events")
