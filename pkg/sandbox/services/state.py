"""What one account holds. A `description` is what AWS says about the resource, in the API's own shape."""

import hashlib
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network, IPv6Network
from typing import Any, NamedTuple, TypeVar

from pkg.sandbox.faults import AwsFault
from pkg.sandbox.knobs import Knobs
from pkg.sandbox.services.tag_store import TagStore

Json = dict[str, Any]

# Replies carry a fixed date, so that the same calls give the same answers.
EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
# moto's own backends are shared by the whole process, so each account has an id of its own there.
_MOTO_IDS = itertools.count(900_000_000_000)


@dataclass(frozen=True)
class Subnet:
    id: str
    zone: str
    cidr: str
    public: bool
    ipv6_cidr: str | None
    # Whether it stands for somebody's real subnet, whose address range is unknown.
    stand_in: bool = False


@dataclass(frozen=True)
class Node:
    name: str
    instance_id: str
    zone: str
    provider_id: str
    ip: str
    ipv6: str


@dataclass
class AddressPool:
    """Hands out a subnet's addresses from the bottom, and its prefixes from the top."""

    network: IPv4Network | IPv6Network
    addresses: int = 0
    prefixes: int = 0


class Permission(NamedTuple):
    """The identity of an inbound rule. Its description is no part of it."""

    protocol: str
    ports: tuple[int, int] | None
    kind: str  # the list that names it: IpRanges, Ipv6Ranges, PrefixListIds or UserIdGroupPairs
    source: str


@dataclass(kw_only=True)
class Resource:
    created_at: float = -math.inf
    # When something last let go of it. AWS takes a while to notice.
    released_at: float = -math.inf


@dataclass
class SecurityGroup(Resource):
    id: str
    name: str
    description: str
    rules: dict[Permission, Json] = field(default_factory=dict)
    users: Counter[str] = field(default_factory=Counter)


@dataclass
class Target:
    description: Json
    zone: str | None
    registered_at: float
    deregistered_at: float = -math.inf
    delay: float = 0
    receives_until: float = -math.inf


@dataclass
class TargetGroup(Resource):
    arn: str
    description: Json
    attributes: dict[str, str]
    targets: dict[tuple[str, int], Target] = field(default_factory=dict)
    draining: dict[tuple[str, int], Target] = field(default_factory=dict)
    users: set[str] = field(default_factory=set)  # listeners and rules
    load_balancer: "LoadBalancer | None" = None
    in_use_since: float = 0


@dataclass
class Rule(Resource):
    arn: str
    listener: "Listener"
    priority: int | None  # None is the default rule
    actions: list[Json]
    conditions: list[Json] = field(default_factory=list)
    transforms: list[Json] = field(default_factory=list)


@dataclass
class Listener(Resource):
    arn: str
    load_balancer: "LoadBalancer"
    description: Json  # without the default actions, which are the default rule's
    attributes: dict[str, str]
    rules: dict[int | None, Rule] = field(default_factory=dict)
    extra_certificates: list[str] = field(default_factory=list)


@dataclass
class LoadBalancer(Resource):
    arn: str
    description: Json
    attributes: dict[str, str]
    listeners: dict[int, Listener] = field(default_factory=dict)
    target_groups: dict[str, TargetGroup] = field(default_factory=dict)
    target_of: dict[str, int] = field(default_factory=dict)  # the port, by the ARN of a group of type `alb`
    capacity_units: int = 0
    capacity_decreases_left: int = 2
    web_acls: dict[str, str] = field(default_factory=dict)  # by service

    @property
    def is_application(self) -> bool:
        return bool(self.description["Type"] == "application")


@dataclass
class Certificate:
    arn: str
    domains: list[str]
    status: str
    key_algorithm: str
    users: dict[str, str] = field(default_factory=dict)  # the load balancer, by listener
    type: str = "AMAZON_ISSUED"
    authority: str | None = None
    failure: str | None = None
    requested_at: float | None = None  # None for a stand-in or an import
    expires_at: datetime = EPOCH + timedelta(days=36500)
    is_due_for_renewal: bool = False  # so its records must resolve again
    body: Json = field(default_factory=dict)  # of an import: the certificate and its chain, and never the key


class Deleted(NamedTuple):
    at: float
    kind: str
    arn: str
    tags: dict[str, str]


R = TypeVar("R", bound=Resource)


class Account:
    def __init__(self, id: str, region: str, knobs: Knobs, clock: Callable[[], float], network: int = 0) -> None:
        self.id = id
        self.region = region
        self.partition = "aws-cn" if region.startswith("cn-") else "aws-us-gov" if "-gov-" in region else "aws"
        self.knobs = knobs
        self.clock = clock
        # Both are set for the length of one call.
        self.now = clock()
        self.lag = 0.0
        self._issued: Counter[tuple[str, object]] = Counter()
        self.tags = TagStore()
        self.deleted: deque[Deleted] = deque()

        self.vpc_id = f"vpc-{self.new_id('vpc')}"
        self.tags.add("vpc", self.vpc_id, {})
        self.cidr = IPv4Network(f"10.{network}.0.0/16")
        self.ipv6_cidr = IPv6Network(f"2001:db8:{network + 1:x}::/56")
        self.zones = [region + letter for letter in "abc"]
        self.subnets: dict[str, Subnet] = {}
        self.pools: dict[tuple[str, int], AddressPool] = {}  # by subnet and IP version
        self.route_tables: dict[str, Json] = {}
        self.nodes: dict[str, Node] = {}
        self.instances: dict[str, Json] = {}
        self.interfaces: dict[str, Json] = {}
        self.interface_ids: dict[str, str] = {}  # by address
        self.delegated_ids: dict[str, str] = {}  # the same for addresses out of a prefix, which no filter finds
        self.prefix_pools: dict[tuple[str, int], AddressPool] = {}  # an ENI's newest prefix, by IP version
        self.security_groups: dict[str, SecurityGroup] = {}
        self.security_group_ids: dict[str, str] = {}  # by name, in lower case
        self.elastic_ips: dict[str, str] = {}  # the load balancer that holds each

        self.load_balancers: dict[str, LoadBalancer] = {}
        self.load_balancer_arns: dict[str, str] = {}  # by name
        self.target_groups: dict[str, TargetGroup] = {}
        self.target_group_arns: dict[str, str] = {}  # by name
        self.listeners: dict[str, Listener] = {}
        self.rules: dict[str, Rule] = {}
        self.trust_stores: dict[str, Json] = {}

        self.certificates: dict[str, Certificate] = {}
        self.endpoint_services: dict[str, Json] = {}
        self.accelerators: dict[str, Json] = {}  # with their listeners and groups, all by ARN
        self.changed_at: dict[str, float] = {}  # by accelerator
        self.tokens: dict[str, str] = {}  # what each idempotency token has made
        self.moto_id = str(next(_MOTO_IDS))
        self.web_acls: dict[str, Json] = {}
        self.classic_web_acls: dict[str, Json] = {}
        self.protections: dict[str, Json] = {}  # by resource
        self.protected: dict[str, str] = {}  # the resource, by protection id

    def new_id(self, kind: str, seed: object = None, length: int = 17) -> str:
        """Hex digits that depend on the seed and on how often it was used, but not on other resources."""
        self._issued[kind, seed] += 1
        text = f"{self.id} {self.region} {kind} {seed} {self._issued[kind, seed]}"
        return hashlib.sha256(text.encode()).hexdigest()[:length]

    def new_uuid(self, kind: str, seed: object) -> str:
        digits = self.new_id(kind, seed, 32)
        return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.id}:{resource}"

    def is_recent(self, moment: float) -> bool:
        """Whether AWS has yet to notice what happened at that moment."""
        return self.now < moment + self.lag

    def active_from(self, balancer: LoadBalancer) -> float:
        """When a load balancer stops being `provisioning`."""
        return balancer.created_at + self.knobs.seconds_to_active

    def state_of(self, balancer: LoadBalancer) -> str:
        if self.now < self.active_from(balancer):
            return "provisioning"
        return "failed" if balancer.description["LoadBalancerName"] in self.knobs.failing_balancers else "active"

    def check_quota(self, count: int, most: int, code: str, what: str, *, fixed: bool = False) -> None:
        most = self.knobs.quota_values.get(code, most)
        if count > most and (fixed or self.knobs.quotas):
            raise AwsFault(code, f"The limit of {most} {what} has been reached")

    def bury(self, kind: str, resource: str, arn: str) -> None:
        """Drops a deleted resource's tags. The tagging API goes on listing it while the lag lasts."""
        self.deleted.append(Deleted(self.now, kind, arn, dict(self.tags.of(resource))))
        self.tags.forget(resource)
        while self.deleted and self.deleted[0].at + self.knobs.consistency_lag <= self.now:
            self.deleted.popleft()

    def load_balancer(self, arn: str) -> LoadBalancer:
        return self._find(self.load_balancers, arn, "LoadBalancerNotFound")

    def target_group(self, arn: str) -> TargetGroup:
        return self._find(self.target_groups, arn, "TargetGroupNotFound")

    def listener(self, arn: str) -> Listener:
        return self._find(self.listeners, arn, "ListenerNotFound")

    def rule(self, arn: str) -> Rule:
        return self._find(self.rules, arn, "RuleNotFound")

    def security_group(self, id: str) -> SecurityGroup:
        return self._find(self.security_groups, id, "InvalidGroup.NotFound")

    def _find(self, resources: Mapping[str, R], key: str, code: str) -> R:
        resource = resources.get(key)
        if resource is None or self.is_recent(resource.created_at):
            raise AwsFault(code, f"'{key}' does not exist")
        return resource
