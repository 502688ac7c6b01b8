"""What a binding needs of the node rules: its `networking`, worked out for the targets that it has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.backend.resolver import Backend
from pkg.k8s.bindings import Binding, NetworkPort, Peer
from pkg.k8s.pods import Pod
from pkg.model.problems import ConfigError
from pkg.model.routing import canonical_cidr
from pkg.model.stack import Permission, Target
from pkg.networking.interfaces import Host, Interfaces
from pkg.networking.node_needs import Need


@dataclass
class Needs:
    rules: set[Need] = field(default_factory=set)
    transitional: set[Need] = field(default_factory=set)  # for targets on a port that the binding does not name
    faults: dict[str, ConfigError] = field(default_factory=dict)  # by message; with any, `rules` is incomplete


def needs_of(binding: Binding, targets: Mapping[Target, Backend], interfaces: Interfaces) -> Needs:
    needs = Needs()
    if not (binding.spec.networking and binding.spec.networking.ingress and targets):
        return needs
    hosts = [Host(b.node, t.id, b.pod.has_own_interface) if b.pod else Host(b.node) for t, b in targets.items()]
    seen: set[tuple[str, object]] = set()
    for (target, backend), group in zip(targets.items(), interfaces.groups_for_rules(hosts), strict=True):
        if isinstance(group, ConfigError):
            needs.faults[str(group)] = group
        elif group and (shape := (group, (target.port, backend.pod and backend.pod.ports))) not in seen:
            seen.add(shape)
            permissions = list(_permissions(binding, backend.pod, needs))
            needs.rules.update((group, permission) for permission in permissions)
            if binding.stack and backend.pod:
                needs.transitional.update((group, permission) for permission in _moved(permissions, target.port))
    return needs


def _moved(permissions: Sequence[Permission], port: int) -> list[Permission]:
    """While a target port changes, a stack's binding names one port and has targets on another. Both must be open."""
    if not permissions or any(rule.from_port <= port <= rule.to_port for rule in permissions):
        return []
    traffic_port = permissions[0].from_port
    return [replace(rule, from_port=port, to_port=port) for rule in permissions if rule.from_port == traffic_port]


def _permissions(binding: Binding, pod: Pod | None, needs: Needs) -> Iterator[Permission]:
    for rule in binding.spec.networking.ingress if binding.spec.networking else ():
        for peer in rule.peers:
            for port in rule.ports:
                try:
                    yield Permission((port.protocol or "TCP").lower(), *_range(port, pod), _source(peer))
                except ConfigError as fault:
                    needs.faults[str(fault)] = fault


def _source(peer: Peer) -> str:
    if peer.security_group:
        return peer.security_group.group_id
    cidr = peer.ip_block.cidr if peer.ip_block else ""
    try:
        return canonical_cidr(cidr)
    except ValueError:
        raise ConfigError(
            f"spec.networking has the peer {cidr!r}", "Give each an ipBlock with a CIDR, or a securityGroup"
        ) from None


def _range(port: NetworkPort, pod: Pod | None) -> tuple[int, int]:
    if port.port is None:
        return 0, 65535
    if isinstance(port.port, int):
        return port.port, port.port
    for found in pod.ports if pod else ():
        if found.name == port.port:
            return found.container_port, found.container_port
    whose = pod.ref if pod else "an instance target"
    raise ConfigError(f"spec.networking names the port {port.port}, which {whose} does not have", "Give a number")
