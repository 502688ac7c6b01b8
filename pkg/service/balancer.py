"""A Service's NLB: scheme, subnets, addresses, attributes and security groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pkg.annotations import nlb
from pkg.annotations.declaration import Reader
from pkg.annotations.syntax import parse_cidr
from pkg.building.context import Context
from pkg.building.replacement import check_replacement
from pkg.building.security_groups import EVERYBODY, SecurityGroupChoice, choose_security_groups, open_to
from pkg.building.subnets import choose_subnets, nat_prefixes, one_for_each, one_within_each, subnet_mappings
from pkg.building.tags import checked_tags, with_defaults
from pkg.k8s.core import Service
from pkg.k8s.meta import split_key
from pkg.model.names import resource_name
from pkg.model.network import Subnet, SubnetRequest, family_of
from pkg.model.problems import ConfigError
from pkg.model.stack import MAIN_BALANCER, LoadBalancer, Permission, SecurityGroup, Stack, SubnetMapping
from pkg.service.classification import group_of

_RANGES_FIELD = "spec.loadBalancerSourceRanges"


@dataclass(frozen=True)
class BalancerSetup:
    """An NLB without its listeners, and all that they depend on."""

    context: Context
    live: Stack
    service: Service
    reader: Reader
    balancer: LoadBalancer
    subnets: tuple[Subnet, ...]
    security: SecurityGroupChoice
    security_groups: tuple[SecurityGroup, ...]
    source_ranges: list[str]
    securing: set[str] = field(default_factory=set)  # filled as the listeners are built; see `Judged.securing`

    @property
    def ranges_field(self) -> str:
        return _RANGES_FIELD if self.service.spec.load_balancer_source_ranges else self.reader.field(nlb.SOURCE_RANGES)

    @property
    def limits_sources(self) -> bool:
        return bool(self.source_ranges) and EVERYBODY["ipv4"] not in self.source_ranges

    def was_securing(self, name: str) -> bool:
        return name in self.context.state.judged_of(self.service.ref).securing


def build_balancer(context: Context, live: Stack, service: Service, reader: Reader) -> BalancerSetup:
    settings, existing = context.settings, live.balancer()
    # A shared NLB is named after its group, whichever member is built.
    key, uid = (live.id.name, live.id.name) if group_of(live.id) else (service.key, service.metadata.uid)
    scheme, address_type = _scheme(context, reader, existing), reader.value(nlb.ADDRESS_TYPE)
    with reader.at(nlb.SCHEME):
        check_replacement(existing, scheme, [service])
    subnets: tuple[Subnet, ...] = ()
    with reader.at(nlb.SUBNETS):
        names = reader.get(nlb.SUBNETS)
        request = SubnetRequest("network", scheme, address_type, tuple(names) if names else None)
        subnets = choose_subnets(context, request, existing)
    staying = existing if existing and existing.scheme == scheme else None
    security = _security_groups(context, reader, staying)
    chosen_name = reader.lenient(staying is not None).get(nlb.NAME)
    tags = checked_tags(settings, reader.value(nlb.TAGS), service.ref, reader.field(nlb.TAGS), reader.problems)
    balancer = LoadBalancer(
        id=MAIN_BALANCER,
        name=chosen_name or resource_name(key, settings.cluster_name, uid, scheme),
        name_is_chosen=bool(chosen_name),
        owners={"": (service.ref,)},
        type="network",
        scheme=scheme,
        ip_address_type=address_type,
        subnets=_mappings(reader, subnets, scheme, address_type),
        security_groups=security.groups,
        attributes=_attributes(reader),
        tags=with_defaults(settings, tags),
        source_nat=reader.value(nlb.SOURCE_NAT),
        private_link_rules=reader.get(nlb.PRIVATE_LINK) if security.groups else None,
        capacity=reader.lenient(not settings.enabled("LBCapacityReservation")).get(nlb.CAPACITY),
    )
    ranges = _source_ranges(service, reader)
    name = resource_name(key, settings.cluster_name, split_key(key)[1], service.namespace, uid)
    permissions = _permissions(service, reader.lenient(not security.is_managed), ranges, address_type)
    managed = security.managed(name, permissions, balancer.tags)
    if ranges and security.groups and not managed:
        reader.warn(
            nlb.SECURITY_GROUPS, "with these groups, the source ranges have no effect", "Put the ranges in them"
        )
    return BalancerSetup(
        context=context,
        live=live,
        service=service,
        reader=reader,
        balancer=balancer,
        subnets=subnets,
        security=security,
        security_groups=managed,
        source_ranges=ranges,
    )


def _scheme(context: Context, reader: Reader, existing: LoadBalancer | None) -> str:
    if scheme := reader.get(nlb.SCHEME):
        reader.lenient().get(nlb.INTERNAL)
        return scheme
    if (internal := reader.get(nlb.INTERNAL)) is not None:
        return "internal" if internal else "internet-facing"
    return existing.scheme if existing else context.settings.default_load_balancer_scheme


def _security_groups(context: Context, reader: Reader, existing: LoadBalancer | None) -> SecurityGroupChoice:
    named = reader.value(nlb.SECURITY_GROUPS)
    wants_none = reader.value(nlb.NO_SECURITY_GROUPS) or not context.settings.enabled("NLBSecurityGroup")
    if existing and existing.security_groups and wants_none:
        wrong = "the NLB has security groups, and AWS cannot take away the last"
        reader.error(nlb.NO_SECURITY_GROUPS, wrong, "Remove this, and leave the feature gate NLBSecurityGroup on")
    elif wants_none or (existing and not existing.security_groups):
        for annotation in (nlb.SECURITY_GROUPS, nlb.PREFIX_LISTS, nlb.PRIVATE_LINK):
            if reader.has(annotation):
                reader.warn(annotation, "it has no effect on an NLB made without security groups", "Use a new Service")
    else:
        with reader.at(nlb.SECURITY_GROUPS):
            manages_node_rules = reader.lenient(not named).get(nlb.MANAGE_NODE_RULES)
            return choose_security_groups(context, named, manages_node_rules)
    return SecurityGroupChoice()


def _mappings(reader: Reader, subnets: Sequence[Subnet], scheme: str, address_type: str) -> tuple[SubnetMapping, ...]:
    dual, nat = address_type == "dualstack", reader.value(nlb.SOURCE_NAT) == "on"
    if nat and not dual:
        reader.error(nlb.SOURCE_NAT, "it needs a dual-stack NLB", "Set ip-address-type to dualstack")
    columns = []
    for annotation, place, allowed, needs in (
        (nlb.EIPS, one_for_each, scheme != "internal", "the scheme internet-facing"),
        (nlb.PRIVATE_ADDRESSES, one_within_each, scheme == "internal", "the scheme internal"),
        (nlb.IPV6_ADDRESSES, one_within_each, dual, "the ip-address-type dualstack"),
        (nlb.NAT_PREFIXES, nat_prefixes, nat, "enable-prefix-for-ipv6-source-nat"),
    ):
        column = place(subnets, None)
        with reader.at(annotation):
            if reader.has(annotation) and not allowed:
                raise ConfigError(f"it needs {needs}", "Set that, or remove this")
            column = place(subnets, reader.get(annotation))
        columns.append(column)
    return subnet_mappings(subnets, *columns)


def _attributes(reader: Reader) -> dict[str, str]:
    """Returns the NLB's attributes. The older annotations, one for each attribute, win."""
    older: dict[str, str | None] = {}
    if reader.value(nlb.ACCESS_LOG):
        older["access_logs.s3.enabled"] = "true"
        older["access_logs.s3.bucket"] = reader.get(nlb.ACCESS_LOG_BUCKET)
        older["access_logs.s3.prefix"] = reader.get(nlb.ACCESS_LOG_PREFIX)
    if (cross_zone := reader.get(nlb.CROSS_ZONE)) is not None:
        older["load_balancing.cross_zone.enabled"] = str(cross_zone).lower()
    return reader.value(nlb.ATTRIBUTES) | {key: value for key, value in older.items() if value is not None}


def _source_ranges(service: Service, reader: Reader) -> list[str]:
    try:
        given = [parse_cidr(cidr.strip()) for cidr in service.spec.load_balancer_source_ranges]
    except ValueError as error:
        reader.problems.error(service.ref, _RANGES_FIELD, str(error), "Give one such as 192.0.2.0/24")
        return []
    return given or reader.value(nlb.SOURCE_RANGES)


def _permissions(service: Service, reader: Reader, ranges: list[str], address_type: str) -> dict[Permission, str]:
    if address_type == "ipv4" and (stray := [cidr for cidr in ranges if family_of(cidr) == "ipv6"]):
        wrong = f"{stray[0]} has no effect, since the NLB has no IPv6 address"
        reader.problems.warn(service.ref, _RANGES_FIELD, wrong, "Set ip-address-type to dualstack, or remove the range")
    lists = reader.get(nlb.PREFIX_LISTS)
    sources = [*ranges, *(lists or [])]
    if not ranges and lists is None:
        sources = list(EVERYBODY.values())
    permissions: dict[Permission, str] = {}
    for port in service.spec.ports:
        permissions |= open_to(
            port.protocol.lower(), port.port, sources, address_type, path_mtu=reader.get(nlb.PATH_MTU) == "on"
        )
    return permissions
