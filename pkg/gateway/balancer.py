"""A Gateway's load balancer, from its merged configuration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pkg.annotations.syntax import parse_cidr
from pkg.building.context import Context
from pkg.building.group_ids import GroupIds
from pkg.building.replacement import check_replacement
from pkg.building.security_groups import EVERYBODY, SecurityGroupChoice, choose_security_groups, open_to
from pkg.building.subnets import choose_subnets, nat_prefixes, one_for_each, one_within_each, subnet_mappings
from pkg.building.tags import checked_tags, with_defaults
from pkg.gateway.attachment import ListenerSection
from pkg.gateway.backend_tls import InheritedPolicies
from pkg.gateway.configuration import Configuration, attributes
from pkg.gateway.flavours import ALB, NLB, Flavour
from pkg.k8s.gateway import BackendTlsPolicy, Gateway
from pkg.k8s.gateway_settings import SubnetSettings
from pkg.model.names import resource_name
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import MAIN_BALANCER, LoadBalancer, Permission, SecurityGroup, Stack, StackId, SubnetMapping

# These annotations say which add-ons were ours to set, and so are ours to remove. By the field of LoadBalancer.
ADD_ONS = {
    name: f"gateway.k8s.aws.addon.{suffix}"
    for name, suffix in (("wafv2_acl", "wafv2"), ("shield", "shield"), ("capacity", "provisionedcapacity"))
}
_REMOVED: dict[str, Any] = {"wafv2_acl": "", "shield": False, "capacity": 0}
PRESERVE_HOST = "routing.http.preserve_host_header.enabled"

# In the Gateway's `Judged.securing`
_KEEPS_HOST = "host"
_NARROWS_TO_PREFIX_LISTS = "prefix-lists"


@dataclass(frozen=True)
class BalancerSetup:
    """A load balancer without its listeners, and all that they depend on."""

    context: Context
    flavour: Flavour
    gateway: Gateway
    configuration: Configuration
    live: Stack
    problems: Problems
    balancer: LoadBalancer
    subnets: tuple[Subnet, ...]
    security: SecurityGroupChoice
    source_ranges: tuple[str, ...] | None
    group_ids: GroupIds
    inherited_policies: InheritedPolicies
    securing: tuple[str, ...]  # see `Judged.securing`

    def security_groups(self, sections: Sequence[ListenerSection]) -> tuple[SecurityGroup, ...]:
        spec, gateway = self.configuration.balancer, self.gateway
        sources = [
            *(EVERYBODY.values() if self.source_ranges is None else self.source_ranges),
            *(spec.security_group_prefixes or ()),
        ]
        permissions: dict[Permission, str] = {}
        for section in sections:
            protocol = "udp" if section.protocol == "UDP" else "tcp"
            permissions |= open_to(
                protocol, section.spec.port, sources, self.balancer.ip_address_type, path_mtu=bool(spec.enable_icmp)
            )
        hashed = self.context.settings.cluster_name, gateway.name, gateway.namespace, gateway.metadata.uid
        return self.security.managed(resource_name(gateway.key, *hashed), permissions, self.balancer.tags)


def build_setup(
    context: Context,
    flavour: Flavour,
    gateway: Gateway,
    configuration: Configuration,
    policies: Sequence[BackendTlsPolicy],
    problems: Problems,
) -> BalancerSetup:
    """Builds the load balancer without its listeners. What is wrong goes to `problems`."""
    settings, spec = context.settings, configuration.balancer
    live = context.facts.existing(StackId(flavour.prefix, gateway.key))
    existing, ref = live.balancer(), gateway.ref
    scheme = spec.scheme or settings.default_load_balancer_scheme
    address_type = spec.ip_address_type or "ipv4"
    with problems.at(ref, configuration.field("scheme")):
        check_replacement(existing, scheme, [gateway])
    subnets: tuple[Subnet, ...] = ()
    mappings: tuple[SubnetMapping, ...] = ()
    listed = spec.load_balancer_subnets or ()
    with problems.at(ref, configuration.field("loadBalancerSubnets")):
        names = _column(listed, "identifier")
        tags = None if names else spec.load_balancer_subnets_selector or None
        request = SubnetRequest(flavour.balancer_type, scheme, address_type, tuple(names) if names else None, tags)
        subnets = choose_subnets(context, request, existing)
        mappings = _mappings(listed, subnets, request)
    security = SecurityGroupChoice()
    made_without_groups = existing is not None and existing.scheme == scheme and not existing.security_groups
    with problems.at(ref, configuration.field("securityGroups")):
        if not (flavour is NLB and (spec.disable_security_group or made_without_groups)):
            security = choose_security_groups(
                context, spec.security_groups, bool(spec.manage_backend_security_group_rules)
            )
        elif existing and existing.scheme == scheme and not made_without_groups:
            raise ConfigError(
                "the NLB has security groups, and AWS cannot take away the last", "Remove disableSecurityGroup"
            )
    has_own_groups = bool(security.groups) and not security.is_managed
    report = problems.warn if has_own_groups else problems.error
    if has_own_groups and (spec.source_ranges or spec.security_group_prefixes):
        wrong = "with these groups, sourceRanges and securityGroupPrefixes have no effect"
        problems.warn(ref, configuration.field("securityGroups"), wrong, "Put those sources in them")
    ranges = None
    try:
        ranges = None if spec.source_ranges is None else tuple(map(parse_cidr, spec.source_ranges))
    except ValueError as error:
        report(ref, configuration.field("sourceRanges"), str(error), "Give one such as 192.0.2.0/24")

    securing, remembered = [], context.state.judged_of(ref).securing
    if ranges is None and spec.security_group_prefixes and security.is_managed:
        # Upstream admits everybody beside the lists. So does AWS for a moment, while we put them in everybody's place.
        admitted = {permission.source for group in live.security_groups for permission in group.permissions}
        is_open = not admitted.isdisjoint(EVERYBODY.values())
        is_inherited = is_open and admitted.issuperset(spec.security_group_prefixes)
        if _NARROWS_TO_PREFIX_LISTS in remembered or not is_inherited:
            ranges = ()
            securing += [_NARROWS_TO_PREFIX_LISTS] if is_open else []
    defaults = {}
    # The Gateway API has Host reach the backend unchanged. An ALB that we did not create so is left as it is.
    if flavour is ALB and (existing is None or existing.scheme != scheme or _KEEPS_HOST in remembered):
        defaults[PRESERVE_HOST] = "true"
        securing.append(_KEEPS_HOST)

    balancer = LoadBalancer(
        id=MAIN_BALANCER,
        name=spec.load_balancer_name or resource_name(gateway.key, settings.cluster_name, gateway.metadata.uid, scheme),
        name_is_chosen=bool(spec.load_balancer_name),
        owners={"": (ref,)},
        type=flavour.balancer_type,
        scheme=scheme,
        ip_address_type=address_type,
        subnets=mappings,
        security_groups=security.groups,
        attributes=defaults | attributes(spec.load_balancer_attributes),
        tags=with_defaults(settings, checked_tags(settings, spec.tags, ref, configuration.field("tags"), problems)),
        **_fields_for_type(flavour, gateway, configuration, problems),
    )
    if stray := [text for text in spec.security_group_prefixes or () if not text.startswith("pl-")]:
        report(ref, configuration.field("securityGroupPrefixes"), f"{stray[0][:60]!r} is no prefix list", "Give its id")
    return BalancerSetup(
        context=context,
        flavour=flavour,
        gateway=gateway,
        configuration=configuration,
        live=live,
        problems=problems,
        balancer=balancer,
        subnets=subnets,
        security=security,
        source_ranges=ranges,
        group_ids=GroupIds(live, context.view),
        inherited_policies=InheritedPolicies(context, gateway, live, policies),
        securing=tuple(securing),
    )


def _fields_for_type(
    flavour: Flavour, gateway: Gateway, configuration: Configuration, problems: Problems
) -> dict[str, Any]:
    """Returns the fields of LoadBalancer that depend on its type, and warns of settings for the other type."""
    spec = configuration.balancer
    for_alb: dict[str, Any] = {
        "wafv2_acl": spec.waf_v2 and spec.waf_v2.web_acl,
        "shield": spec.shield_configuration and spec.shield_configuration.enabled,
        "ipam_pool": spec.ipam_pool,
        "customer_owned_pool": spec.customer_owned_ipv4_pool,
    }
    nat = any(subnet.source_nat_ipv6_prefix for subnet in spec.load_balancer_subnets or ())
    fields: dict[str, Any]
    if flavour is NLB:
        fields = {"private_link_rules": spec.private_link_rules, "source_nat": "on" if nat else "off"}
        unusable = for_alb
    else:
        fields = for_alb
        unusable = {"private_link_rules": spec.private_link_rules, "disableSecurityGroup": spec.disable_security_group}
    set_in_vain = [name for name, value in unusable.items() if value]
    for name in set_in_vain:
        problems.warn(
            gateway.ref,
            f"spec of {configuration.source}",
            f"{name} has no effect on an {flavour.name.upper()}",
            "Remove it",
        )
    fields["capacity"] = spec.minimum_load_balancer_capacity and spec.minimum_load_balancer_capacity.capacity_units
    for name in fields.keys() & ADD_ONS.keys():
        if not fields[name]:
            fields[name] = _REMOVED[name] if gateway.metadata.annotations.get(ADD_ONS[name]) == "true" else None
    return fields


def _column(listed: Sequence[SubnetSettings], name: str) -> list[str] | None:
    """Returns one field's value in each entry of loadBalancerSubnets, or None if no entry has it."""
    values = [value for subnet in listed if (value := getattr(subnet, name))]
    if values and len(values) < len(listed):
        raise ConfigError(f"only some entries have a {name.replace('_', ' ')}", "Give it for all, or for none")
    return values or None


def _mappings(
    listed: Sequence[SubnetSettings], subnets: Sequence[Subnet], request: SubnetRequest
) -> tuple[SubnetMapping, ...]:
    columns, dual = [], request.ip_address_type == "dualstack"
    for name, place, allowed, needs in (
        ("eip_allocation", one_for_each, request.scheme != "internal", "an internet-facing"),
        ("private_ipv4_allocation", one_within_each, request.scheme == "internal", "an internal"),
        ("ipv6_allocation", one_within_each, dual, "a dual-stack"),
        ("source_nat_ipv6_prefix", nat_prefixes, dual, "a dual-stack"),
    ):
        values = _column(listed, name)
        if values and not (allowed and request.balancer_type == "network"):
            raise ConfigError(f"a {name.replace('_', ' ')} needs {needs} NLB", "Remove it")
        try:
            columns.append(place(subnets, values))
        except ValueError as error:
            raise ConfigError(str(error), "Give an IP address") from None
    return subnet_mappings(subnets, *columns)
