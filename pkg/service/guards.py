"""The guards that a Service asks of its NLB."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pkg.annotations import alb, nlb
from pkg.annotations.declaration import Merge, Reader
from pkg.building.context import Context
from pkg.building.stray_guards import stray_guards
from pkg.k8s.core import Service
from pkg.k8s.ingress import INGRESS
from pkg.model.intent import Guard, GuardType
from pkg.model.problems import Problems
from pkg.model.stack import PRESERVE_CLIENT_IP, Listener, StackId, reference
from pkg.service.balancer import BalancerSetup
from pkg.service.classification import joined_stacks

_MEANS_TLS = "ssl", "tls", "https"


def guards_of(setup: BalancerSetup, listeners: Sequence[Listener]) -> list[Guard]:
    reader = setup.reader.reporting_to(Problems())
    return [*_stray(setup), *_sources(setup, reader), *_tls(setup.service, reader, listeners)]


def scheme_guards(context: Context, stack_id: StackId, service: Service, *, serves_others: bool) -> list[Guard]:
    """Returns the guard of a Service that names no scheme and is internal, for when it comes to another NLB.

    `serves_others` says that the NLB is there already, with a scheme that this Service had no part in choosing.
    """
    reader = Reader(service, Problems())
    if reader.has(nlb.SCHEME) or reader.has(nlb.INTERNAL):
        return []
    others = (context.facts.last_seen(other) for other in joined_stacks(service) - {stack_id})
    schemes = {balancer.scheme for stack in others for balancer in stack.load_balancers}
    if not schemes and serves_others:
        schemes = {context.settings.default_load_balancer_scheme}
    if "internal" not in schemes:
        return []
    wrong = "it names no scheme and so is internal, and the NLB that it would move to is internet-facing"
    remedy = "Set this to internet-facing if the Service is to be public, or use an internal NLB"
    return [Guard(GuardType.INTERNAL, reader.field(nlb.SCHEME), wrong, remedy, is_implied=True)]


def _stray(setup: BalancerSetup) -> Iterator[Guard]:
    """An Ingress reads some of its own annotations on its backends' Services, so there they are in their place."""
    service = setup.service
    for_ingresses = {
        key for key in service.metadata.annotations if (known := alb.FAMILY.find(key)) and known.merge is Merge.BACKEND
    }
    if for_ingresses and not setup.context.view.find(INGRESS, "service", service.key, partial=True):
        for_ingresses &= {alb.PROTOCOL.key()}  # it says what the pods speak, which an NLB passes through
    in_their_place = {f"annotation {key}" for key in for_ingresses}
    return (guard for guard in stray_guards(service, nlb.FAMILY) if guard.field not in in_their_place)


def _sources(setup: BalancerSetup, reader: Reader) -> Iterator[Guard]:
    ranges, lists = setup.source_ranges, reader.get(nlb.PREFIX_LISTS) or []
    named_groups = reader.value(nlb.SECURITY_GROUPS)
    if setup.security.groups and named_groups:
        return  # its own groups take the place of its own sources
    field = setup.ranges_field if ranges else reader.field(nlb.PREFIX_LISTS)
    if setup.security.groups:
        wrong, remedy = "other sources are admitted too", "Use an NLB of its own"
    else:
        wrong, remedy = _why_unfiltered(setup, reader)
        if named_groups:
            cannot = "an NLB that was made without security groups can never get one"
            yield Guard(GuardType.UNBUILT, reader.field(nlb.SECURITY_GROUPS), cannot, "Use a new Service, or remove it")
    if setup.limits_sources or (lists and not ranges):
        yield Guard(GuardType.SOURCES, field, wrong, remedy, sources=(*ranges, *lists))


def _why_unfiltered(setup: BalancerSetup, reader: Reader) -> tuple[str, str]:
    """Says why the nodes' rules may fail to keep strangers from an NLB that has no security group."""
    wrong, otherwise = "every client gets through, since the NLB has no security group", "use an NLB that has one"
    if not setup.source_ranges:
        return f"{wrong}, and the nodes' rules take no prefix list", f"Give source ranges, or {otherwise}"
    if not reader.get_or(nlb.MANAGE_NODE_RULES, True):
        return f"{wrong}, and the nodes' rules are not managed", f"Remove {nlb.MANAGE_NODE_RULES.key()}, or {otherwise}"
    if setup.balancer.ip_address_type != "ipv4":
        return f"{wrong}, and hides the clients of one address family from the nodes", f"Use ipv4, or {otherwise}"
    return (
        f"{wrong}, and the nodes' rules do not see the clients' addresses",
        f"Put {PRESERVE_CLIENT_IP}=true in {nlb.GROUP_ATTRIBUTES.key()} and name only Services, or {otherwise}",
    )


def _tls(service: Service, reader: Reader, listeners: Sequence[Listener]) -> Iterator[Guard]:
    names = reader.value(nlb.TLS_PORTS)
    named = frozenset(port.port for port in service.spec.ports if {port.name, str(port.port)}.intersection(names))
    if not reader.value(nlb.CERTIFICATES):
        if names:
            wrong, remedy = "there is no certificate, so no port is TLS", f"Add {nlb.CERTIFICATES.key()}, or remove it"
            yield Guard(GuardType.TLS, reader.field(nlb.TLS_PORTS), wrong, remedy, ports=named or None)
        return

    # A certificate alone is for every TCP port. With none, it can only be meant for the others.
    ports = named or frozenset(port.port for port in service.spec.ports if port.protocol == "TCP")
    wrong = "a port that it is for carries UDP, and only a TCP port can have TLS"
    remedy = f"Name only TCP ports in {nlb.TLS_PORTS.key()}, or remove the certificate"
    field = reader.field(nlb.TLS_PORTS if names else nlb.CERTIFICATES)
    yield Guard(GuardType.TLS, field, wrong, remedy, ports=ports or None)

    if (protocol := reader.get(nlb.BACKEND_PROTOCOL) or "").strip().lower() in _MEANS_TLS:
        wrong = f"the targets are spoken to without TLS, since {protocol!r} is not ssl"
        guard = Guard(GuardType.BACKEND_TLS, reader.field(nlb.BACKEND_PROTOCOL), wrong, "Write ssl, or remove it")
        for port in (listener.port for listener in listeners if listener.protocol == "TLS"):
            yield replace(guard, ports=frozenset([port]), groups=frozenset([reference(f"{service.key}:{port}")]))
