"""What a binding needs of the node rules: its `spec.networking`, worked out for the targets that it has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.backend.resolver import Backend
from pkg.k8s.bindings import Binding, NetworkPort, NetworkRule, Peer
from pkg.k8s.pods import Pod
from pkg.model.problems import ConfigError
from pkg.model.routing import canonical_cidr
from pkg.model.settings import Settings
from pkg.model.stack import Permission, Target
from pkg.networking.interfaces import Host, Interfaces
from pkg.networking.node_needs import Need, sources_of
from pkg.networking.node_rule_planner import spanning


@dataclass
class Needs:
    rules: set[Need] = field(default_factory=set)
    transitional: set[Need] = field(default_factory=set)  # for targets on a port that the binding does not name
    errors: list[ConfigError] = field(default_factory=list)  # with any, `rules` is incomplete


def needs_of(binding: Binding, backends: Mapping[Target, Backend], interfaces: Interfaces) -> Needs:
    """Find each target's security group, and what that must admit."""
    needs = Needs()
    rules = binding.spec.networking.ingress if binding.spec.networking else ()
    if not rules or not backends:
        return needs
    groups = interfaces.groups_for_rules([host_of(target, backend) for target, backend in backends.items()])
    done: set[object] = set()
    for (target, backend), group in zip(backends.items(), groups, strict=True):
        if isinstance(group, ConfigError):
            needs.errors.append(group)
            continue
        # Replicas need the same as each other, and there may be thousands.
        likeness = (group, target.port, backend.pod.ports if backend.pod else None)
        if group is None or likeness in done:
            continue
        done.add(likeness)
        permissions, errors = _permissions(rules, backend.pod)
        needs.errors += errors
        needs.rules.update((group, permission) for permission in permissions)
        if binding.stack and backend.pod:
            needs.transitional.update((group, permission) for permission in _for_other_port(permissions, target.port))
    return needs


def rules_asked_for(
    binding: Binding, backends: Iterable[Backend], all_bindings: Iterable[Binding], settings: Settings
) -> set[Permission]:
    """The node rules that the specs of all bindings call for, on whichever security group.

    Only `binding`'s pods are known here. So another binding's named port stands for any port, except from a source of
    `binding`'s own, whose rules are not to be explained away by a guess.
    """
    asked: set[Permission] = set()
    own_rules = binding.spec.networking.ingress if binding.spec.networking else ()
    pods_by_ports = {backend.pod.ports if backend.pod else None: backend.pod for backend in backends}
    for pod in pods_by_ports.values():
        asked.update(_permissions(own_rules, pod)[0])
    own_sources = sources_of(binding)
    others = {other.spec.networking for other in all_bindings if other.spec.networking and other.key != binding.key}
    for networking in others:
        for rule in networking.ingress:
            asked.update(_permissions([rule], None)[0])
            any_port = tuple(NetworkPort(port.protocol) for port in rule.ports if isinstance(port.port, str))
            guesses, _ = _permissions([replace(rule, ports=any_port)], None)
            asked.update(guess for guess in guesses if guess.source not in own_sources)
    return asked if settings.disable_restricted_sg_rules else spanning(asked)


def host_of(target: Target, backend: Backend) -> Host:
    if backend.pod is None:
        return Host(backend.node)
    return Host(backend.node, target.id, backend.pod.has_own_interface)


def _for_other_port(permissions: Sequence[Permission], port: int) -> list[Permission]:
    """Copies of the permissions for traffic, for a target on a port that none of them opens.

    While a target port changes, a stack's binding names one port and has targets on another. Both must be open.
    """
    if not permissions or any(rule.from_port <= port <= rule.to_port for rule in permissions):
        return []
    traffic_port = permissions[0].from_port  # the builders list it before the health check's
    return [replace(rule, from_port=port, to_port=port) for rule in permissions if rule.from_port == traffic_port]


def _permissions(rules: Sequence[NetworkRule], pod: Pod | None) -> tuple[list[Permission], list[ConfigError]]:
    """A permission for each peer and port of the rules, and an error for each that makes no sense."""
    permissions = []
    errors = []
    for rule in rules:
        for peer in rule.peers:
            for port in rule.ports:
                try:
                    from_port, to_port = _port_range(port, pod)
                    permissions.append(Permission((port.protocol or "TCP").lower(), from_port, to_port, _source(peer)))
                except ConfigError as error:
                    errors.append(error)
    return permissions, errors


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


def _port_range(port: NetworkPort, pod: Pod | None) -> tuple[int, int]:
    if port.port is None:
        return 0, 65535
    if isinstance(port.port, int):
        return port.port, port.port
    for container_port in pod.ports if pod else ():
        if container_port.name == port.port:
            return container_port.container_port, container_port.container_port
    whose = pod.ref if pod else "an instance target"
    raise ConfigError(f"spec.networking names the port {port.port}, which {whose} does not have", "Give a number")
