"""The guards that a Gateway and its class ask of the load balancer. They cover all its routes."""

from collections.abc import Iterator, Sequence

from pkg.annotations.syntax import parse_cidr
from pkg.building.security_groups import EVERYBODY
from pkg.gateway.attachment import ListenerSection
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.flavours import ALB
from pkg.gateway.listeners import NO_CLIENT_VALIDATION, demands_client_certificates, frontend_field
from pkg.k8s.gateway_settings import BalancerSpec
from pkg.model.intent import Guard, GuardType
from pkg.model.stack import TargetGroup, reference


def guards_of(setup: BalancerSetup, sections: Sequence[ListenerSection], groups: Sequence[TargetGroup]) -> list[Guard]:
    """`sections` are the listeners that are in force, and `groups` the target groups of the working routes."""
    sources = [guard for guard in _sources(setup) if EVERYBODY["ipv4"] not in guard.sources]
    if not setup.security.groups:
        sources = [_by_node_rules(guard, groups) for guard in sources]
    return [*_scheme(setup), *sources, *_web_acl(setup), *_client_certificates(setup, sections)]


def _scheme(setup: BalancerSetup) -> Iterator[Guard]:
    if setup.configuration.balancer.scheme == "internal":
        field = setup.configuration.field("scheme")
        yield Guard(GuardType.INTERNAL, field, "it can be reached from the internet", "Remove what overrides it")


def _sources(setup: BalancerSetup) -> Iterator[Guard]:
    """Security groups take the place of the sources that are named beside them, and of no other configuration's."""
    configuration = setup.configuration
    merged, forced = configuration.balancer, configuration.forced
    wrong = "other sources are admitted too"
    if forced.security_groups:
        field = configuration.field("securityGroups")
        yield Guard(GuardType.SOURCES, field, wrong, "Remove disableSecurityGroup, or use a new Gateway")
    elif allowed := _named_sources(forced):
        remedy = "Remove securityGroups, sourceRanges and securityGroupPrefixes from the Gateway's own configuration"
        yield Guard(GuardType.SOURCES, _sources_field(setup, forced), wrong, remedy, sources=allowed)
        return
    own = configuration.own
    if own.security_groups and not forced.security_groups:
        field = configuration.field("securityGroups")
        yield Guard(GuardType.SOURCES, field, wrong, "Remove disableSecurityGroup, or use a new Gateway")
    elif (allowed := _named_sources(merged)) and (not merged.security_groups or _named_sources(own)):
        remedy = "Name sourceRanges too, or [] for none"
        if merged.security_groups:
            remedy = "Put those sources in the class's securityGroups, and remove them here"
        yield Guard(GuardType.SOURCES, _sources_field(setup, merged), wrong, remedy, sources=allowed)


def _named_sources(spec: BalancerSpec) -> tuple[str, ...]:
    sources = list(spec.security_group_prefixes or ())
    for text in spec.source_ranges or ():
        try:
            sources.append(parse_cidr(text))
        except ValueError:
            sources.append("unreadable")  # which admits nobody; the Gateway has been told
    return tuple(sources)


def _sources_field(setup: BalancerSetup, spec: BalancerSpec) -> str:
    return setup.configuration.field("sourceRanges" if spec.source_ranges else "securityGroupPrefixes")


def _by_node_rules(guard: Guard, groups: Sequence[TargetGroup]) -> Guard:
    """Returns the guard for an NLB with no security group, where only the nodes' rules can keep clients out."""
    if not guard.sources:
        return guard
    wrong = "the NLB has no security group, and the nodes' rules cannot keep other clients out"
    remedy = "Use sourceRanges with the target group attribute preserve_client_ip.enabled, or an NLB with groups"
    open_groups = frozenset(reference(group.id) for group in groups if not _admits_only(group, guard.sources))
    return Guard(GuardType.UNBUILT, guard.field, wrong, remedy, groups=open_groups)


def _admits_only(group: TargetGroup, sources: Sequence[str]) -> bool:
    networking = group.binding.spec.networking if group.binding else None
    if not (networking and networking.ingress):
        return False
    for_clients = networking.ingress[0]  # any other rule is for health checks
    return all(peer.ip_block and peer.ip_block.cidr in sources for peer in for_clients.peers)


def _web_acl(setup: BalancerSetup) -> Iterator[Guard]:
    waf = setup.configuration.balancer.waf_v2
    if waf is None or not waf.web_acl:
        return
    wrong, remedy = "requests pass no web ACL, since an NLB cannot have one", "Use an ALB, or remove it"
    if setup.flavour is ALB:
        wrong = "requests pass no web ACL, since --enable-wafv2 is false"
        remedy = "Have that switched on, or remove it"
    yield Guard(GuardType.WEB_ACL, setup.configuration.field("wafV2"), wrong, remedy, web_acl=waf.web_acl)


def _client_certificates(setup: BalancerSetup, sections: Sequence[ListenerSection]) -> Iterator[Guard]:
    gateway, configuration = setup.gateway, setup.configuration
    demanded = frozenset(
        section.spec.port
        for section in sections
        if demands_client_certificates(gateway, section.spec.port, section.protocol)
    )
    if demanded:
        wrong, remedy = NO_CLIENT_VALIDATION.wrong, NO_CLIENT_VALIDATION.remedy
        yield Guard(GuardType.CLIENT_CERTIFICATE, frontend_field(gateway), wrong, remedy, ports=demanded)

    field = configuration.field("listenerConfigurations")
    # A listener that is not in force counts too: its entry is no slip.
    written = {f"{spec.protocol}:{spec.port}" for spec in gateway.spec.listeners}
    ports = {f"{section.protocol}:{section.spec.port}": section.spec.port for section in sections}
    for settings in configuration.balancer.listener_configurations:
        name = settings.protocol_port.upper()
        if not (settings.mutual_authentication and settings.mutual_authentication.mode == "verify"):
            continue
        if name in ports:
            wrong = f"only an ALB's HTTPS listener can ask for a client certificate, and {name} does not"
            scope: frozenset[int] | None = frozenset([ports[name]])
            yield Guard(GuardType.CLIENT_CERTIFICATE, field, wrong, "Use HTTPS on an ALB, or remove it", ports=scope)
        elif name not in written:
            is_own = settings in configuration.own.listener_configurations
            scope = None if is_own else _ports_that_a_class_may_mean(setup, name, sections)
            wrong = f"the Gateway has no listener {name[:30]}, so no client certificate is asked for"
            remedy = "Name the protocol and port of one of its listeners"
            yield Guard(GuardType.CLIENT_CERTIFICATE, field, wrong, remedy, ports=scope)


def _ports_that_a_class_may_mean(
    setup: BalancerSetup, name: str, sections: Sequence[ListenerSection]
) -> frozenset[int]:
    """A class's entries serve many Gateways, so one may be idle. But no Gateway gets round it by another port."""
    configuration = setup.configuration
    known = {
        settings.protocol_port.upper()
        for settings in configuration.balancer.listener_configurations
        if settings not in configuration.own.listener_configurations
    }
    return frozenset(
        section.spec.port
        for section in sections
        if name.endswith(f":{section.spec.port}")
        or (section.protocol == "HTTPS" and f"HTTPS:{section.spec.port}" not in known)
    )
