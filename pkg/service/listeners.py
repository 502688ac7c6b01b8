"""One listener for each port of a Service."""

from typing import NamedTuple

from msgspec.structs import replace

from pkg.annotations import nlb
from pkg.annotations.declaration import Annotation
from pkg.annotations.documents import Destination
from pkg.building.limits import MOST_TARGET_GROUPS, action_faults
from pkg.building.target_groups import find_port, outside_group, target_port, transports
from pkg.k8s.core import SERVICE, Service, ServicePort
from pkg.model.intent import Guard, GuardType
from pkg.model.problems import ConfigError
from pkg.model.routing import Forward, Weighted
from pkg.model.stack import DEFAULT_ACTION_KEY, Listener, TargetGroup, reference
from pkg.service.backends import build_target_group, target_type_of
from pkg.service.balancer import BalancerSetup
from pkg.service.classification import group_of

_WITH_QUIC = {"UDP": "QUIC", "TCP_UDP": "TCP_QUIC"}
_FOR_BOTH = "TCP_UDP", "TCP_QUIC"


class Listeners(NamedTuple):
    listeners: tuple[Listener, ...]
    groups: tuple[TargetGroup, ...]
    guards: list[Guard]  # for the ports that are left half served


def _securing(port: int) -> str:
    return f"tcp-udp:{port}"


def build_listeners(setup: BalancerSetup) -> Listeners:
    builder, listeners = _ListenerBuilder(setup), []
    by_number: dict[int, list[ServicePort]] = {}
    for port in setup.service.spec.ports:
        by_number.setdefault(port.port, []).append(port)
    for ports in by_number.values():
        with setup.reader.problems.at(setup.service.ref, f"spec.ports[{setup.service.spec.ports.index(ports[0])}]"):
            listeners.append(builder.listener(ports))
    if not setup.reader.problems.blocking:
        _warn_of_unused(setup, listeners)
    return Listeners(tuple(listeners), tuple(builder.groups.values()), builder.guards)


def _warn_of_unused(setup: BalancerSetup, listeners: list[Listener]) -> None:
    if all(listener.protocol != "TLS" for listener in listeners):
        setup.reader.warn_if_set("no listener is TLS", nlb.CERTIFICATES, nlb.TLS_PORTS, nlb.SSL_POLICY, nlb.ALPN)
    names = {f"{listener.protocol}-{listener.port}" for listener in listeners}
    numbers = {str(listener.port) for listener in listeners}
    for annotation, served in ((nlb.ACTION, names), (nlb.LISTENER_ATTRIBUTES, names), (nlb.PORT_ATTRIBUTES, numbers)):
        for name in sorted(setup.reader.parameters(annotation) - served):
            setup.reader.warn(annotation, "it names no listener", f"Use one of {', '.join(sorted(served))}", name)


class _ListenerBuilder:
    def __init__(self, setup: BalancerSetup) -> None:
        self._setup = setup
        self._reader = setup.reader
        self._settings = setup.context.settings
        self.groups: dict[str, TargetGroup] = {}
        self.guards: list[Guard] = []
        self._certificates = self._reader.value(nlb.CERTIFICATES)
        self._tls_ports = self._named_ports(nlb.TLS_PORTS)
        self._quic_ports = self._named_ports(nlb.QUIC_PORTS)

    def _named_ports(self, annotation: Annotation[list[str]]) -> list[ServicePort]:
        service, ports = self._setup.service, []
        for name in self._reader.value(annotation):
            matching = [port for port in service.spec.ports if name in (port.name, str(port.port))]
            ports += matching
            if not matching:
                report = self._reader.error if annotation is nlb.TLS_PORTS and self._certificates else self._reader.warn
                report(annotation, f"there is no port {name}", f"Use one of {service.describe_ports()}")
        return ports

    def listener(self, ports: list[ServicePort]) -> Listener:
        """Builds the listener for the Service's ports of one number: there may be one for TCP and one for UDP."""
        port, reader = ports[0], self._reader
        protocol = group_protocol = self._transport(ports)
        if protocol == "TCP" and self._certificates and (not self._tls_ports or port in self._tls_ports):
            protocol = "TLS"
            group_protocol = "TLS" if reader.get(nlb.BACKEND_PROTOCOL) == "ssl" else "TCP"
        if port in self._quic_ports:
            if protocol not in _WITH_QUIC:
                raise ConfigError(
                    f"port {port.port} is {protocol}, and QUIC needs UDP", "Take it out of quic-enabled-ports"
                )
            protocol = group_protocol = _WITH_QUIC[protocol]
        name = f"{protocol}-{port.port}"
        forward = self._forward(name, protocol, self._group(self._setup.service, port, group_protocol))
        attributes = reader.value(nlb.LISTENER_ATTRIBUTES, name)
        listener = Listener(
            str(port.port),
            port.port,
            protocol,
            (forward,),
            attributes=attributes,
            tags=self._setup.balancer.tags,
            owners={DEFAULT_ACTION_KEY: self._setup.service.ref},
        )
        if protocol != "TLS":
            return listener
        if attributes:
            reader.warn(nlb.LISTENER_ATTRIBUTES, "TLS listeners have no attributes", "Remove it", name)
        default, *extra = dict.fromkeys(self._certificates)
        return replace(
            listener,
            attributes=None,
            certificate=default,
            extra_certificates=tuple(extra),
            ssl_policy=reader.get(nlb.SSL_POLICY) or self._settings.default_ssl_policy,
            alpn_policy=reader.get(nlb.ALPN) or ("None" if self._settings.enabled("EnhancedDefaultBehavior") else None),
        )

    def _transport(self, ports: list[ServicePort]) -> str:
        first, ref = ports[0], self._setup.service.ref
        if any(port.protocol not in ("TCP", "UDP") for port in ports):
            raise ConfigError(f"an NLB cannot carry SCTP on port {first.port}", "Use TCP or UDP")
        if len(ports) == 1:
            return first.protocol
        asked = self._reader.lenient().get(nlb.TCP_UDP)
        is_asked = self._settings.enabled("EnableTCPUDPListener") if asked is None else asked
        live = self._live_protocol(first.port)
        if live not in _FOR_BOTH:
            if not is_asked and self._is_inherited(ports):
                wrong = f"port {first.port} is listed for TCP and UDP, and only {first.protocol} is served"
                remedy = f"Add the annotation {nlb.TCP_UDP.key()}: true, or remove the other"
                self.guards.append(Guard(GuardType.UNBUILT, "spec.ports", wrong, remedy, ports=frozenset([first.port])))
                return first.protocol
            if live:
                self._setup.securing.add(_securing(first.port))
        if asked is False:
            wrong = f"port {first.port} is listed for TCP and UDP, and {nlb.TCP_UDP.key()} is false"
            raise ConfigError(wrong, "Remove that annotation, or one of the two")
        targets = {(port.target_port or port.port, port.node_port) for port in ports}
        if len(targets) > 1:
            wrong = f"TCP and UDP on port {first.port} share a target group, which has one target and node port"
            remedy = "Give both the same targetPort and nodePort"
            # Two names may stand for one number, and a user who asks for the listener knows.
            may_be_equal = is_asked and any(isinstance(target, str) for target, _ in targets)
            if live not in _FOR_BOTH and not may_be_equal and self._leads_to_two_ports(ports):
                raise ConfigError(wrong, remedy)
            self._reader.problems.warn(ref, "spec.ports", wrong, remedy)
        return "TCP_UDP"

    def _leads_to_two_ports(self, ports: list[ServicePort]) -> bool:
        return len({target_port(port, target_type_of(self._setup)) for port in ports}) > 1

    def _live_protocol(self, port: int) -> str | None:
        balancer = self._setup.live.balancer()
        listeners = balancer.listeners if balancer else ()
        return next((listener.protocol for listener in listeners if listener.port == port), None)

    def _is_inherited(self, ports: list[ServicePort]) -> bool:
        """Whether the port was deployed with both protocols listed and only the first served, as upstream does it.

        The Service's status lists the ports that it had when it was last deployed.
        """
        first, live = ports[0], self._live_protocol(ports[0].port)
        if live is None or first.protocol not in transports(live) or self._setup.was_securing(_securing(first.port)):
            return False
        addresses = self._setup.service.status.load_balancer.ingress
        shown = {port.protocol for address in addresses for port in address.ports if port.port == first.port}
        return shown != {first.protocol}

    def _group(self, service: Service, port: ServicePort, protocol: str) -> str:
        key = f"{service.key}:{port.port}"
        if group_of(self._setup.live.id) and service.key != self._setup.service.key:
            key = f"{key}@{self._setup.service.name}"  # that Service may be a member too, with settings of its own
        if key in self.groups and self.groups[key].protocol != protocol:
            key = f"{key}@{protocol}"  # one group cannot serve listeners of two protocols
        if key not in self.groups:
            if len(self.groups) >= MOST_TARGET_GROUPS:
                raise ConfigError(f"it has more than {MOST_TARGET_GROUPS} backends", "Split it")
            self.groups[key] = build_target_group(self._setup, key, service, port, protocol)
        return reference(key)

    def _forward(self, name: str, protocol: str, own_group: str) -> Forward:
        action = self._reader.get(nlb.ACTION, name)
        if action is None:
            return Forward((Weighted(own_group),))
        config = action.forward
        targets = [Weighted(own_group, 1 if config.base_service_weight is None else config.base_service_weight)]
        with self._reader.at(nlb.ACTION, name):
            for destination in config.target_groups:
                weight = 1 if destination.weight is None else destination.weight
                targets.append(Weighted(self._destination(destination, protocol), weight))
        forward = Forward(tuple(targets), config.target_group_stickiness_config.enabled)
        faults = action_faults(self._settings, (forward,), protocol)
        self._reader.problems.errors(self._setup.service.ref, self._reader.field(nlb.ACTION, name), faults)
        return forward

    def _destination(self, destination: Destination, protocol: str) -> str:
        context = self._setup.context
        if not destination.service_name:
            arn = destination.target_group_arn or context.facts.target_group_arn(destination.target_group_name or "")
            return outside_group(context, arn, self._setup.service.namespace)
        service = context.view.get(SERVICE, key := f"{self._setup.service.namespace}/{destination.service_name}")
        if service is None:
            raise ConfigError(f"there is no Service {key}", "Create it, or correct the name")
        decrypted = protocol == "TLS" and destination.decrypt
        return self._group(service, find_port(service, destination.port), "TCP" if decrypted else protocol)
