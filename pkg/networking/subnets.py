"""Choosing a load balancer's subnets: by name, by tags, or by discovery."""

from collections import Counter
from collections.abc import Sequence

from pkg.aws.client import Aws, filters, tag_dict
from pkg.k8s.meta import Json
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.problems import ConfigError
from pkg.model.regexes import wildcard_match
from pkg.model.settings import Settings
from pkg.networking.memo import Memo

ROLE_TAGS = {"internal": "kubernetes.io/role/internal-elb", "internet-facing": "kubernetes.io/role/elb"}
_FREE_ADDRESSES = 8
_PLAIN_ZONE = "availability-zone"


def _decode(described: Json) -> Subnet:
    blocks = described.get("Ipv6CidrBlockAssociationSet", ())
    return Subnet(
        id=described["SubnetId"],
        zone=described["AvailabilityZone"],
        zone_id=described.get("AvailabilityZoneId", ""),
        ipv4_cidr=described.get("CidrBlock"),
        ipv6_cidrs=tuple(
            block["Ipv6CidrBlock"] for block in blocks if block["Ipv6CidrBlockState"]["State"] == "associated"
        ),
        free_addresses=described.get("AvailableIpAddressCount", 0),
        on_outpost=bool(described.get("OutpostArn")),
        tags=tag_dict(described.get("Tags")),
    )


def _has_tags(subnet: Subnet, wanted: dict[str, tuple[str, ...]]) -> bool:
    return all(
        key in subnet.tags and (not patterns or any(wildcard_match(pattern, subnet.tags[key]) for pattern in patterns))
        for key, patterns in wanted.items()
    )


class Subnets:
    def __init__(self, aws: Aws, settings: Settings, memo: Memo) -> None:
        self._aws = aws
        self._settings = settings
        self._memo = memo
        self._cluster_tag = f"kubernetes.io/cluster/{settings.cluster_name}"

    def of_vpc(self, vpc_id: str, max_age: float | None = None) -> list[Subnet]:
        return self._memo.get(("subnets", vpc_id), lambda: self._read(vpc_id), max_age)

    def _read(self, vpc_id: str) -> list[Subnet]:
        described = self._aws.list("ec2", "DescribeSubnets", "Subnets", Filters=filters({"vpc-id": [vpc_id]}))
        return sorted(map(_decode, described), key=lambda subnet: subnet.id)

    def choose(self, request: SubnetRequest) -> tuple[Subnet, ...]:
        """Named subnets come in the order given; others in the order of their ids."""

        def choose(subnets: list[Subnet]) -> tuple[Subnet, ...]:
            if request.names is None:
                return self._checked(self._one_per_zone(self._candidates(subnets, request), request), request)
            return self._checked(self._named(subnets, request.names), request)

        vpc_id = self._settings.aws_vpc_id
        return self._memo.resolve(("subnets", vpc_id), lambda: self._read(vpc_id), choose)

    def by_id(self, ids: Sequence[str]) -> tuple[Subnet, ...]:
        vpc_id = self._settings.aws_vpc_id
        return self._memo.resolve(
            ("subnets", vpc_id), lambda: self._read(vpc_id), lambda all: tuple(self._named(all, ids))
        )

    def _named(self, subnets: list[Subnet], names: Sequence[str]) -> list[Subnet]:
        chosen: list[Subnet] = []
        for name in names:  # a Name that several subnets share may be given once for each
            matches = (
                subnet
                for subnet in subnets
                if name == (subnet.id if name.startswith("subnet-") else subnet.tags.get("Name"))
            )
            match = next((subnet for subnet in matches if subnet not in chosen), None)
            if match is None:
                further = "further " if names.count(name) > 1 else ""
                wrong = f"{self._settings.aws_vpc_id} has no {further}subnet {name!r}"
                raise ConfigError(wrong, "Give the id or the Name tag of a subnet in the cluster's VPC")
            chosen.append(match)
        return chosen

    def _candidates(self, subnets: list[Subnet], request: SubnetRequest) -> list[Subnet]:
        by_role: dict[str, tuple[str, ...]] = {ROLE_TAGS[request.scheme]: ("", "1")}
        wanted = by_role if request.tags is None else request.tags
        tagged = [subnet for subnet in subnets if _has_tags(subnet, wanted)]
        if tagged or request.tags is not None or not self._settings.enabled("SubnetDiscoveryByReachability"):
            return tagged
        public = self._memo.get("routes", self._read_routes)
        return [
            subnet
            for subnet in subnets
            if public.get(subnet.id, public.get("main", False)) == (request.scheme != "internal")
        ]

    def _read_routes(self) -> dict[str, bool]:
        """Whether each subnet with its own route table, and "main" for the rest, reaches an internet gateway."""
        wanted = filters({"vpc-id": [self._settings.aws_vpc_id]})
        public = {}
        for table in self._aws.list("ec2", "DescribeRouteTables", "RouteTables", Filters=wanted):
            reaches = any(route.get("GatewayId", "").startswith("igw") for route in table.get("Routes", ()))
            for association in table.get("Associations", ()):
                public["main" if association.get("Main") else association.get("SubnetId", "")] = reaches
        return public

    def _unfit(self, subnet: Subnet, request: SubnetRequest) -> str | None:
        claimed = any(key.startswith("kubernetes.io/cluster") for key in subnet.tags)
        if claimed and self._cluster_tag not in subnet.tags and self._settings.enabled("SubnetsClusterTagCheck"):
            return "is tagged for another cluster"
        if subnet.free_addresses < _FREE_ADDRESSES:
            return f"has fewer than {_FREE_ADDRESSES} free addresses"
        if request.ip_address_type != "ipv4" and not subnet.ipv6_cidrs:
            return "has no IPv6 range"
        return None

    def _one_per_zone(self, candidates: list[Subnet], request: SubnetRequest) -> list[Subnet]:
        by_zone: dict[str, Subnet] = {}
        for subnet in sorted(candidates, key=lambda subnet: self._cluster_tag not in subnet.tags):
            if not self._unfit(subnet, request):
                by_zone.setdefault(subnet.zone, subnet)
        chosen = sorted(by_zone.values(), key=lambda subnet: subnet.id)
        if len(chosen) < (needed := self._zones_needed(chosen, request)):
            reasons = "".join(
                f"; {subnet.id} {reason}" for subnet in candidates if (reason := self._unfit(subnet, request))
            )
            raise ConfigError(
                f"subnets in {needed} zones are needed, and {len(chosen)} were found{reasons}",
                f"Tag one subnet per zone with {ROLE_TAGS[request.scheme]}=1, or name the subnets"
                if request.tags is None
                else "Change the tags so that they select a usable subnet in each zone",
            )
        return chosen

    def _locale(self, subnet: Subnet) -> str:
        def read() -> dict[str, str]:
            zones = self._aws.ec2("DescribeAvailabilityZones")["AvailabilityZones"]
            return {zone["ZoneId"]: zone.get("ZoneType", _PLAIN_ZONE) for zone in zones}

        return "outpost" if subnet.on_outpost else self._memo.get("zone types", read).get(subnet.zone_id, _PLAIN_ZONE)

    def _zones_needed(self, subnets: list[Subnet], request: SubnetRequest) -> int:
        plain = all(self._locale(subnet) == _PLAIN_ZONE for subnet in subnets)
        return (
            2
            if request.balancer_type == "application" and plain and not self._settings.enabled("ALBSingleSubnet")
            else 1
        )

    def _checked(self, subnets: list[Subnet], request: SubnetRequest) -> tuple[Subnet, ...]:
        for zone, count in Counter(subnet.zone for subnet in subnets).items():
            if count > 1:
                raise ConfigError(f"{count} of the subnets are in {zone}", "Name one subnet per zone")
        if len(locales := {self._locale(subnet) for subnet in subnets}) > 1:
            raise ConfigError(f"the subnets mix {' and '.join(sorted(locales))}", "Use subnets of one kind of zone")
        if len(subnets) < (needed := self._zones_needed(subnets, request)):
            raise ConfigError(
                f"subnets in {needed} zones are needed, and {len(subnets)} are named", "Name more subnets"
            )
        if request.ip_address_type != "ipv4" and (
            lacking := [subnet.id for subnet in subnets if not subnet.ipv6_cidrs]
        ):
            raise ConfigError(
                f"{', '.join(lacking)} has no IPv6 range", "Add one, name other subnets, or use the address type ipv4"
            )
        return tuple(subnets)
