"""A route's backends as target groups."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pkg.building import node_access, target_groups
from pkg.building.grants import is_granted
from pkg.building.tags import checked_tags, with_defaults
from pkg.building.target_groups import outside_group
from pkg.gateway.attachment import RouteAttachment
from pkg.gateway.backend_tls import ENCRYPTED, policies_for, stray_policies
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault, attributes, group_settings
from pkg.gateway.flavours import ALB
from pkg.gateway.shares import Shares
from pkg.k8s.bindings import without_reserved_keys
from pkg.k8s.core import SERVICE, Service, ServicePort
from pkg.k8s.gateway import BACKEND_TLS_POLICY, GATEWAY, GROUP, BackendRef, names_group
from pkg.k8s.gateway_settings import CheckSettings, GroupSettings, GroupSpec
from pkg.k8s.meta import Ref
from pkg.model.intent import Guard, GuardType
from pkg.model.names import resource_name
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import EMPTY_GROUP_SUFFIX, HealthCheck, Target, TargetGroup, reference

_TLS_TO_BACKEND = {"HTTP": "HTTPS", "HTTPS": "HTTPS", "TLS": "TLS"}  # by the listener's protocol
_LONGEST_STEM = 230  # of an id, which is a tag's value


class Backends:
    """Builds one route's target groups. A reference that leads nowhere is noted; other faults are raised."""

    def __init__(self, setup: BalancerSetup, attachment: RouteAttachment) -> None:
        self._setup = setup
        self._attachment = attachment
        self._route = attachment.route
        self._view = setup.context.view
        self.groups: dict[str, TargetGroup] = {}
        self.guards: list[Guard] = []
        self.securing: set[str] = set()  # see `Judged.securing`

    def shares(self, refs: Sequence[BackendRef], protocol: str) -> Shares:
        shares = Shares()
        for ref in refs:
            try:
                group = self._group(ref, protocol)
            except Fault as fault:
                self._attachment.unresolved = self._attachment.unresolved or fault
                if ref.weight:
                    shares.invalid.append((ref, fault))
            else:
                shares.weights[group] = shares.weights.get(group, 0) + ref.weight
        return shares

    def empty_group(self, shares: Shares, listener: str) -> str:
        """Builds the target group for the invalid backends' share. AWS wants it to be like the others of its rule."""
        setup, route = self._setup, self._route
        sibling = next((self.groups[key] for key in self.groups if reference(key) in shares.weights), None)
        protocol = sibling.protocol if sibling else self._protocol(GroupSettings(), listener)
        version = sibling.protocol_version if sibling else self._version(GroupSettings(), listener, ServicePort(1))
        family = sibling.ip_address_type if sibling else "ipv4"
        stem = f"{setup.gateway.key}:{route.namespace}-{route.name}:{route.KIND}-"[:_LONGEST_STEM]
        hashed = (
            setup.context.settings.cluster_name,
            setup.gateway.key,
            route.KIND,
            route.key,
            protocol,
            version,
            family,
        )
        name = resource_name(route.key, *map(str, hashed))
        group = TargetGroup(
            id=f"{stem}{name[-10:]}{EMPTY_GROUP_SUFFIX}",
            name=name,
            target_type=sibling.target_type if sibling and sibling.binding else "ip",
            protocol=protocol,
            port=1,
            health_check=_usual_check(protocol),
            protocol_version=version,
            ip_address_type=family,
            tags=with_defaults(setup.context.settings, {}),
            owner=self._attachment.owner,
        )
        self.groups[group.id] = replace(group, health_check=_health_check(group, CheckSettings(), ""))
        return reference(group.id)

    def _group(self, ref: BackendRef, protocol: str) -> str:
        if ref.kind == "TargetGroupName":
            try:
                arn = self._setup.context.facts.target_group_arn(ref.name)
            except ConfigError as missing:
                raise Fault("BackendNotFound", missing.wrong, "Correct the name") from None
            try:
                return outside_group(self._setup.context, arn, self._route.namespace)
            except ConfigError as foreign:
                raise Fault("RefNotPermitted", foreign.wrong, foreign.remedy) from None
        namespace, group = ref.namespace or self._route.namespace, GROUP if ref.kind == "Gateway" else ""
        key = f"{namespace}/{ref.name}"
        if ref.kind not in ("Service", "Gateway") or not names_group(ref.group, group):
            raise Fault(
                "InvalidKind", f"a {ref.kind} cannot be a backend", "Name a Service, a Gateway or a TargetGroupName"
            )
        if ref.port is None:
            raise ConfigError(f"the backend {ref.name} has no port", "Add it")
        if not is_granted(self._route, group, ref.kind, namespace, ref.name, self._view):
            raise Fault(
                "RefNotPermitted", f"nothing lets it use the {ref.kind} {key}", f"Add a ReferenceGrant in {namespace}"
            )
        if group:
            return self._added(self._group_for_gateway(key, ref.port, protocol))
        service, port = self._service_port(key, ref.port, protocol)
        added = self._added(self._group_for_service(service, port, protocol))
        self.guards += [
            dataclasses.replace(guard, groups=frozenset([added])) for guard in self._tls_guards(service, port, protocol)
        ]
        return added

    def _added(self, group: TargetGroup) -> str:
        group = self._setup.group_ids.sharing_its_name(group)
        return reference(self.groups.setdefault(group.id, group).id)

    def _service_port(self, key: str, number: int, protocol: str) -> tuple[Service, ServicePort]:
        service = self._view.get(SERVICE, key)
        port = service and service.port(number, "UDP" if protocol in ("UDP", "QUIC") else "TCP")
        if not service or not port:
            raise Fault(
                "BackendNotFound",
                f"there is no Service {key} with the port {number}",
                "Create it, or correct the reference",
            )
        return service, port

    def _tls_guards(self, service: Service, port: ServicePort, listener: str) -> Iterator[Guard]:
        is_passed_through = self._route.KIND == "TLSRoute" and listener == "TCP"  # the client's own TLS reaches it
        if is_passed_through or self._route.KIND == "UDPRoute":
            return
        wrong = f"requests go to {service.ref} in clear"
        for policy in policies_for(service, port, self._view):
            if listener in _TLS_TO_BACKEND:
                remedy = "Edit the policy or create it again, or give a TargetGroupConfiguration a protocol with TLS"
            else:
                remedy = f"An NLB cannot add TLS behind a {listener} listener: use a TLS listener, or remove the policy"
            yield Guard(GuardType.BACKEND_TLS, f"spec.targetRefs of {policy.ref}", wrong, remedy)
        for policy in stray_policies(service, self._view):
            remedy = f"Give sectionName the name of one of its ports: {service.describe_ports()}"
            yield Guard(GuardType.BACKEND_TLS, f"spec.targetRefs of {policy.ref}", wrong, remedy)

    def _with_tls(self, given: GroupSettings, service: Service, port: ServicePort, listener: str) -> GroupSettings:
        """Returns the settings with the protocol that the backend's policies ask for."""
        if listener not in _TLS_TO_BACKEND or self._protocol(given, listener) in ENCRYPTED:
            return given
        setup, entry = self._setup, f"tls:{service.key}:{port.port}"
        policies = policies_for(service, port, self._view)
        had_tls = entry in setup.context.state.judged_of(self._route.ref).securing
        if not policies:
            # A policy that we may no longer read has not been deleted.
            if self._view.can_read(BACKEND_TLS_POLICY) or not had_tls or given.protocol:
                return given
        else:
            are_inherited = not had_tls and all(policy in setup.inherited_policies for policy in policies)
            if are_inherited and self._serves_in_clear(service, port, given):
                return given
        self.securing.add(entry)
        return replace(given, protocol=_TLS_TO_BACKEND[listener])

    def _serves_in_clear(self, service: Service, port: ServicePort, given: GroupSettings) -> bool:
        """Whether the route has target groups for the backend in AWS, and none of them has TLS."""
        usual_id = self._usual_id(service.ref, port)
        protocols = {
            group.protocol
            for group in self._setup.live.target_groups
            if group.id.partition("@")[0] == usual_id or group.name == given.target_group_name
        }
        return bool(protocols) and protocols.isdisjoint(ENCRYPTED)

    def _usual_id(self, backend: Ref, port: ServicePort) -> str:
        route, known_as = self._route, port.target_port or port.port
        stem = f"{self._setup.gateway.key}:{route.namespace}-{route.name}:{route.KIND}"
        return f"{stem}-{backend.key.replace('/', '-')}:{known_as}"

    def _group_for_service(self, service: Service, port: ServicePort, protocol: str) -> TargetGroup:
        setup, key = self._setup, service.key
        settings = setup.context.settings
        given = group_settings(service.ref, self._route, setup.configuration.groups, self._view)
        given = self._with_tls(given, service, port, protocol)
        target_type = given.target_type or settings.default_target_type
        is_local = target_type == "instance" and service.spec.external_traffic_policy == "Local"
        checks_for_local_pods = is_local and setup.flavour is not ALB
        group = self._basic_group(
            service.ref,
            given,
            listener_protocol=protocol,
            target_type=target_type,
            port=port,
            number=target_groups.group_port(settings, service, port, target_type),
        )
        given_check = given.health_check_config or CheckSettings()
        local_port = given_check.health_check_port or str(service.spec.health_check_node_port or "")
        check = _health_check(group, given_check, local_port if checks_for_local_pods else "")
        group = replace(
            group,
            health_check=replace(check, port=target_groups.check_port(service, check.port, target_type)),
            ip_address_type=target_groups.address_family(service, setup.balancer.ip_address_type),
        )
        if given.ip_address_type not in (None, group.ip_address_type):
            self._attachment.notes.append(f"ipAddressType has no effect: the target group of {key} follows its Service")
        if given.target_control_port:
            self._attachment.notes.append(
                f"targetControlPort has no effect on the target group of {key}, as with upstream"
            )
        return self._with_binding(group, service, port, given)

    def _with_binding(
        self, group: TargetGroup, service: Service, port: ServicePort, given: GroupSettings
    ) -> TargetGroup:
        setup, target_port = self._setup, target_groups.target_port(port, group.target_type)
        if setup.security.groups:
            networking = node_access.networking_by_port(
                setup.context.settings, setup.security.source, group, target_port
            )
        else:
            clients = node_access.Clients(
                setup.balancer.scheme, setup.subnets, setup.source_ranges or (), checks_apart_from_udp=True
            )
            networking = node_access.networking_by_address(setup.context, setup.live, group, target_port, clients)
        multi_cluster, extras = bool(given.enable_multi_cluster), setup.gateway.spec.infrastructure
        binding = target_groups.binding_for(
            setup.context.settings,
            group,
            service,
            port=port.port,
            networking=networking,
            nodes=given.node_selector,
            multi_cluster=multi_cluster,
        )
        labels, annotations = without_reserved_keys(extras.labels), without_reserved_keys(extras.annotations)
        return replace(group, binding=replace(binding, labels=labels, annotations=annotations))

    def _group_for_gateway(self, key: str, port: int, protocol: str) -> TargetGroup:
        gateway = self._view.get(GATEWAY, key)
        arn = gateway.balancer_arn if gateway and not gateway.deleting else None
        if self._setup.flavour is ALB:
            raise Fault("InvalidKind", "only an NLB can have a Gateway as its backend", "Name a Service")
        if gateway and not gateway.deleting and not arn:
            raise ConfigError(f"the Gateway {key} has no load balancer yet", "Wait for it to be programmed")
        if not arn or ":loadbalancer/app/" not in arn:
            raise Fault(
                "BackendNotFound", f"there is no Gateway {key} with an ALB", "Create it, or correct the reference"
            )
        backend = Ref(GATEWAY.name, key)
        given = group_settings(backend, self._route, GroupSpec(), self._view)
        alb_port = ServicePort(port, target_port=port)
        group = self._basic_group(
            backend, given, listener_protocol=protocol, target_type="alb", port=alb_port, number=port
        )
        check = _health_check(group, given.health_check_config or CheckSettings(), "")
        check = check if check.port == target_groups.TRAFFIC_PORT else replace(check, port=str(port))
        return replace(group, health_check=check, balancer_targets=(Target(arn, port),))

    def _basic_group(
        self,
        backend: Ref,
        given: GroupSettings,
        *,
        listener_protocol: str,
        target_type: str,
        port: ServicePort,
        number: int,
    ) -> TargetGroup:
        """Builds a target group without its health check, and without what only a Service has."""
        setup, route, key = self._setup, self._route, backend.key
        settings = setup.context.settings
        protocol = self._protocol(given, listener_protocol)
        version = self._version(given, listener_protocol, port)
        known_as = port.target_port or port.port
        names = [*setup.gateway.key.split("/"), route.namespace, route.name, route.KIND]
        hashed = [settings.cluster_name, *names, *key.split("/"), number if target_type == "instance" else known_as]
        problems = Problems()
        tags = checked_tags(settings, given.tags, route.ref, "tags", problems)
        for problem in problems:
            wrong = f"in the TargetGroupConfiguration of {key}, {problem.wrong}"
            if problem.blocking:
                raise ConfigError(wrong, problem.remedy)
            self._attachment.notes.append(wrong)
        usual_id = self._usual_id(backend, port)
        return TargetGroup(
            id=setup.group_ids.assign(usual_id, self._attachment.owner, backend, f"{protocol} {version}"),
            name_is_chosen=bool(given.target_group_name),
            name=given.target_group_name
            or resource_name(route.key, *hashed, target_type, protocol, version or "", given.target_control_port or ""),
            target_type=target_type,
            protocol=protocol,
            port=number,
            health_check=_usual_check(protocol),
            protocol_version=version,
            attributes=attributes(given.target_group_attributes),
            tags=with_defaults(settings, tags),
            owner=self._attachment.owner,
        )

    def _protocol(self, given: GroupSettings, listener: str) -> str:
        if listener in ("TCP_UDP", "QUIC", "TCP_QUIC"):
            return listener
        by_route = {"UDPRoute": "UDP", "TCPRoute": "TCP", "TLSRoute": listener}
        protocol = given.protocol or by_route.get(self._route.KIND, "HTTP")
        if protocol.startswith("HTTP") != listener.startswith("HTTP"):
            raise ConfigError(
                f"a {listener} listener cannot have a {protocol} target group", "Correct the TargetGroupConfiguration"
            )
        return protocol

    def _version(self, given: GroupSettings, listener: str, port: ServicePort) -> str | None:
        if listener != "HTTPS":
            return "HTTP1" if listener == "HTTP" else None
        by_backend = "HTTP2" if port.app_protocol == "kubernetes.io/h2c" else "HTTP1"
        return given.protocol_version or ("GRPC" if self._route.KIND == "GRPCRoute" else by_backend)


def _usual_check(protocol: str) -> HealthCheck:
    return HealthCheck(
        protocol, target_groups.TRAFFIC_PORT, interval=15, timeout=5, healthy_threshold=3, unhealthy_threshold=3
    )


def _health_check(group: TargetGroup, given: CheckSettings, local_port: str) -> HealthCheck:
    """Builds the health check. If only nodes with pods are to get traffic, they say so at `local_port`."""
    grpc = group.protocol_version == "GRPC"
    if group.protocol_version:
        by_group = group.protocol
    elif group.target_type == "alb":
        by_group = "HTTP"
    else:
        by_group = "TCP"
    base = replace(group.health_check, protocol=by_group, path="/AWS.ALB/healthcheck" if grpc else "/")
    if local_port:
        base = target_groups.local_check(local_port)
    protocol = given.health_check_protocol or base.protocol
    return HealthCheck(
        protocol=protocol,
        port=given.health_check_port or base.port,
        interval=given.health_check_interval or base.interval,
        timeout=given.health_check_timeout or base.timeout,
        healthy_threshold=given.healthy_threshold_count or base.healthy_threshold,
        unhealthy_threshold=given.unhealthy_threshold_count or base.unhealthy_threshold,
        path=None if protocol == "TCP" else given.health_check_path or base.path,
        http_codes=None if protocol == "TCP" or grpc else given.matcher.http_code,
        grpc_codes=given.matcher.grpc_code if grpc else None,
    )
