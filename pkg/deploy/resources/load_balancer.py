"""Load balancers, with their subnets, addresses and attributes. `attached_groups` changes their security groups."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict, tag_list
from pkg.aws.errors import AwsError
from pkg.aws.rule_codec import fields_of
from pkg.deploy.change import (
    Change,
    Description,
    EndStateRisk,
    FieldChange,
    Fields,
    Milestone,
    Stage,
    Verb,
    differing,
    milestones,
)
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.settings import attribute_change, tag_changes
from pkg.k8s.meta import Json
from pkg.model.owner import Owners
from pkg.model.problems import ConfigError
from pkg.model.stack import (
    DELETION_PROTECTION,
    MAIN_BALANCER,
    PROVISIONING,
    LoadBalancer,
    StackId,
    SubnetMapping,
    attribute_key,
    is_reference,
)

DESCRIPTION = Description("load balancer", essentials=("type", "scheme"), fixed=("scheme",))
_REPLACED = "all its traffic stops until its replacement is ready, and the address changes"
_SUCCEEDED = "the address changes, and the old one stops serving once DNS has had time to follow"
_CREATED_WITH = "name", "subnets", "security_groups", "ip_address_type", "ipam_pool", "customer_owned_pool", "tags"


def _read_attributes(aws: Aws, arn: str) -> dict[str, str]:
    return tag_dict(aws.elb("DescribeLoadBalancerAttributes", LoadBalancerArn=arn).get("Attributes"))


def _write_attributes(session: ApplySession, arn: str, attributes: list[Json] | None) -> None:
    session.elb("ModifyLoadBalancerAttributes", LoadBalancerArn=arn, Attributes=attributes)


def _read_state(aws: Aws, arn: str) -> str:
    return next(
        (decode_balancer(described).state for described in lookups.describe(aws, lookups.BALANCER, [arn])), PROVISIONING
    )


class LoadBalancers(ResourceKind):
    type = LoadBalancer
    details = {"attributes": _read_attributes, "state": _read_state}

    def survey(self, aws: Aws, vpc_id: str) -> Iterable[LoadBalancer]:
        return map(decode_balancer, lookups.describe_all(aws, lookups.BALANCER, vpc_id))

    def read(self, aws: Aws, vpc_id: str, stack_id: StackId, known: Collection[str]) -> Iterable[LoadBalancer]:
        return map(decode_balancer, lookups.describe(aws, lookups.BALANCER, known))

    def read_foreign(self, aws: Aws, vpc_id: str, stack_id: StackId) -> Iterator[LoadBalancer]:
        for described in lookups.describe(aws, lookups.BALANCER, list(filter(None, [stack_id.outside_balancer]))):
            if described.get("VpcId") == vpc_id:
                yield replace(decode_balancer(described), id=MAIN_BALANCER)

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        wanted_arns = {balancer.arn for balancer in comparison.wanted.load_balancers}
        for balancer in comparison.wanted.load_balancers:
            live = comparison.live_balancers.get(balancer.arn)
            balancer = replace(balancer, tags=comparison.tags(balancer.tags, balancer.id, live.tags if live else {}))
            if live:
                yield from tag_changes(DESCRIPTION, live, balancer, live.name, balancer.owners_of("tags"))
            else:
                yield _creation(balancer)
            yield from _network_changes(comparison, live or balancer, balancer)
            yield from _attribute_changes(comparison, live, balancer)
        for balancer in comparison.live.load_balancers:
            if balancer.arn not in wanted_arns:
                yield _deletion(comparison, balancer)


def _creation(balancer: LoadBalancer) -> Change:
    return Change(
        DESCRIPTION,
        Verb.CREATE,
        balancer,
        balancer.name,
        partial(_create, balancer),
        owners=balancer.owners_of(*_CREATED_WITH),
        suspects=tuple(dict.fromkeys(balancer.owners[name] for name in _CREATED_WITH if name in balancer.owners)),
        provides=[(Stage.EXISTS, balancer.arn), (Stage.USABLE, balancer.arn)],
        follows=[(Stage.VACATED, balancer.id), *milestones(Stage.EXISTS, balancer.security_groups)],
    )


def _deletion(comparison: Comparison, balancer: LoadBalancer) -> Change:
    groups = {group for listener in balancer.listeners for group in listener.forwarded_groups()}
    provides = milestones(Stage.RELEASED, {*groups, *balancer.security_groups})
    follows: list[Milestone] = [(Stage.RELEASED, balancer.arn)]
    successor = comparison.wanted.balancer(balancer.id)
    if successor and comparison.overlaps:
        risk = _SUCCEEDED
        follows += milestones(Stage.EXISTS, [(successor.arn, listener.port) for listener in successor.listeners])
    else:
        risk = _REPLACED if successor else "all its traffic stops"
        provides.append((Stage.VACATED, balancer.id))
    return Change(
        DESCRIPTION,
        Verb.DELETE,
        balancer,
        balancer.name,
        partial(_delete, balancer),
        risk=EndStateRisk(risk),
        owners=comparison.default_owners,
        provides=provides,
        follows=follows,
        fault=why_it_must_stay(comparison, balancer),
    )


def why_it_must_stay(comparison: Comparison, balancer: LoadBalancer) -> Exception | None:
    """Returns why the load balancer may not be deleted: it is protected, or we cannot read whether it is."""
    unread = comparison.need_detail(balancer, "attributes")
    if _is_protected(balancer) and not comparison.wanted.unprotected:
        return ConfigError(
            f"the load balancer {balancer.name} would have to go, but has deletion protection, so it serves on",
            f"Set the load balancer attribute {DELETION_PROTECTION}=false on this object, or lift it in AWS",
        )
    return unread


def _is_protected(balancer: LoadBalancer) -> bool:
    return (balancer.attributes or {}).get(DELETION_PROTECTION) == "true"


def _subnets_differ(live: LoadBalancer, wanted: LoadBalancer) -> bool:
    """Whether the subnets differ in a way that SetSubnets can change.

    AWS cannot change the IPv4 address in a subnet, and can set an IPv6 one only with the address type.
    """
    present = {mapping.subnet_id: mapping for mapping in live.subnets}
    if present.keys() != {mapping.subnet_id for mapping in wanted.subnets}:
        return True
    return any(
        mapping.source_nat_ipv6_prefix not in (None, "auto_assigned", present[mapping.subnet_id].source_nat_ipv6_prefix)
        or (mapping.ipv6_address and live.ip_address_type == "ipv4")
        for mapping in wanted.subnets
    )


def _network_changes(comparison: Comparison, live: LoadBalancer, wanted: LoadBalancer) -> Iterator[Change]:
    """Changes the subnets, the address type and the IPAM pool.

    A pool is removed before the subnets and the address type change, and added after.
    """

    def step(name: str) -> Milestone:
        return Stage.STEP, (wanted.arn, name)

    def update(
        fields: Fields,
        operation: str,
        request: Json,
        follows: list[Milestone],
        *,
        provides: Sequence[Milestone] = (),
        risk: str = "",
        optional: bool = False,
    ) -> Change:
        return Change(
            DESCRIPTION,
            Verb.UPDATE,
            wanted,
            live.name,
            partial(_update, wanted, fields, operation, request),
            fields=fields,
            owners=wanted.owners_of(*(field.name for field in fields)),
            follows=[(Stage.EXISTS, wanted.arn), *follows],
            hidden=is_reference(wanted.arn),
            provides=provides,
            risk=risk,
            optional=optional,
        )

    pool = (FieldChange("ipam_pool", live.ipam_pool, wanted.ipam_pool),) if live.ipam_pool != wanted.ipam_pool else ()
    if pool and wanted.ipam_pool is None:
        yield update(pool, "ModifyIpPools", {"RemoveIpamPools": ["ipv4"]}, [], provides=[step("pool")])
    address = differing(live, wanted, ["ip_address_type"])
    to_dual = bool(address) and wanted.ip_address_type == "dualstack"
    # Rules may forward to IPv6 targets only while the load balancer has IPv6 addresses.
    ipv6_groups = [group.arn for group in comparison.wanted.target_groups if group.ip_address_type == "ipv6"]
    enables = milestones(Stage.USABLE, ipv6_groups) if address else []
    subnets = differing(live, wanted, ["source_nat"])
    if _subnets_differ(live, wanted):
        subnets += (FieldChange("subnets", live.subnets, wanted.subnets),)
    if subnets:
        request: Json = {"SubnetMappings": _encode_subnets(wanted), "EnablePrefixForIpv6SourceNat": wanted.source_nat}
        if to_dual and wanted.type == "network":
            request["IpAddressType"] = "dualstack"
            subnets, address = (*subnets, *address), ()
        lost = {mapping.subnet_id for mapping in live.subnets} - {mapping.subnet_id for mapping in wanted.subnets}
        risk = "clients of the dropped zones are cut off" if lost else ""
        yield update(subnets, "SetSubnets", request, [step("pool")], risk=risk, provides=[step("subnets"), *enables])
    if address:
        going = [group.arn for group in comparison.live.target_groups if group.ip_address_type == "ipv6"]
        follows = [step("pool"), step("subnets")]
        if wanted.ip_address_type == "ipv4":
            follows += milestones(Stage.RELEASED, going)
        risk = "" if to_dual else "clients of the dropped address family are cut off"
        request = {"IpAddressType": wanted.ip_address_type}
        yield update(address, "SetIpAddressType", request, follows, risk=risk, provides=[step("address"), *enables])
    if pool and wanted.ipam_pool:
        request = {"IpamPools": {"Ipv4IpamPoolId": wanted.ipam_pool}}
        yield update(pool, "ModifyIpPools", request, [step("subnets"), step("address")], optional=True)


def _attribute_changes(comparison: Comparison, live: LoadBalancer | None, wanted: LoadBalancer) -> Iterator[Change]:
    """Makes one change for each set of owners, so that a refused attribute stops nobody else's.

    The attributes of one feature, such as access logs, go together.
    """
    if not wanted.attributes:
        return
    fault = comparison.need_detail(live, "attributes") if live else None
    features: dict[str, dict[str, str]] = {}
    for key, value in wanted.attributes.items():
        feature_name = key.partition(".")[0] if "_logs." in key else key
        features.setdefault(feature_name, {})[key] = value
    by_owners: dict[Owners, dict[str, str]] = {}
    for feature in features.values():
        by_owners.setdefault(wanted.owners_of(*(attribute_key(key) for key in feature)), {}).update(feature)
    for owners, attributes in by_owners.items():
        yield from attribute_change(
            DESCRIPTION,
            live,
            wanted,
            wanted.name,
            _write_attributes,
            attributes,
            owners=owners,
            optional=True,
            fault=fault,
        )


def _decode_zone(zone: Json) -> SubnetMapping:
    addresses = {key: value for address in zone.get("LoadBalancerAddresses", ()) for key, value in address.items()}
    return SubnetMapping(
        zone["SubnetId"],
        addresses.get("AllocationId"),
        addresses.get("PrivateIPv4Address"),
        addresses.get("IPv6Address"),
        next(iter(zone.get("SourceNatIpv6Prefixes", ())), None),
    )


def decode_balancer(described: Json) -> LoadBalancer:
    zones = map(_decode_zone, described.get("AvailabilityZones", ()))
    return LoadBalancer(
        id="",
        name=described["LoadBalancerName"],
        type=described["Type"],
        scheme=described.get("Scheme", ""),  # a Gateway Load Balancer has neither a scheme nor a DNS name
        ip_address_type=described.get("IpAddressType", "ipv4"),
        subnets=tuple(sorted(zones, key=lambda mapping: mapping.subnet_id)),
        security_groups=tuple(sorted(described.get("SecurityGroups", ()))),
        ipam_pool=described.get("IpamPools", {}).get("Ipv4IpamPoolId"),
        customer_owned_pool=described.get("CustomerOwnedIpv4Pool"),
        source_nat=described.get("EnablePrefixForIpv6SourceNat", "off"),
        private_link_rules=described.get("EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"),
        arn=described["LoadBalancerArn"],
        dns_name=described.get("DNSName", "").lower(),
        state=described.get("State", {}).get("Code", "active"),
    )


def _encode_subnets(balancer: LoadBalancer) -> list[Json]:
    return [fields_of(mapping) for mapping in balancer.subnets]


def _create(balancer: LoadBalancer, session: ApplySession) -> None:
    if session.inventory.has_seen(LoadBalancer, balancer.name):
        session.check_name(DESCRIPTION.noun, lookups.BALANCER, balancer)
    try:
        with session.creating(balancer):
            answer = session.elb(
                "CreateLoadBalancer",
                Name=balancer.name,
                Type=balancer.type,
                Scheme=balancer.scheme,
                IpAddressType=balancer.ip_address_type,
                SubnetMappings=_encode_subnets(balancer),
                SecurityGroups=[session.arn(group) for group in balancer.security_groups] or None,
                CustomerOwnedIpv4Pool=balancer.customer_owned_pool,
                EnablePrefixForIpv6SourceNat=balancer.source_nat,
                IpamPools=balancer.ipam_pool and {"Ipv4IpamPoolId": balancer.ipam_pool},
                Tags=tag_list(balancer.tags),
            )
    except AwsError as error:
        if error.code == "DuplicateLoadBalancerName":
            session.check_name(DESCRIPTION.noun, lookups.BALANCER, balancer)
        raise
    created = decode_balancer(answer["LoadBalancers"][0])
    session.unconfirmed[balancer.arn] = session.inventory.as_new(created)
    session.confirm_created(DESCRIPTION.noun, balancer)


def _update(wanted: LoadBalancer, fields: Fields, operation: str, request: Json, session: ApplySession) -> None:
    arn = session.arn(wanted.arn)
    session.elb(operation, LoadBalancerArn=arn, **request)
    session.live.update(arn, **{field.name: field.new for field in fields})


def _delete(balancer: LoadBalancer, session: ApplySession) -> None:
    if _is_protected(balancer):
        _write_attributes(session, balancer.arn, tag_list({DELETION_PROTECTION: "false"}))
        session.live.update(balancer.arn, attributes=(balancer.attributes or {}) | {DELETION_PROTECTION: "false"})
    with session.deleting(balancer.arn):
        session.aws.elb("DeleteLoadBalancer", LoadBalancerArn=balancer.arn)
