"""The facts that builders ask for, looked up in AWS."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from pkg.aws import lookups, neighbours
from pkg.aws.certificates import CertificateInventory
from pkg.aws.client import MOST_FILTER_VALUES, Aws, Pattern, batches, filters
from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.k8s.accelerators import GlobalAccelerator
from pkg.k8s.api import ApiError
from pkg.k8s.meta import Json
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.certificate import CERTIFICATE_IDS, SECRET_TAG, Certificate
from pkg.model.guests import GroupTraits
from pkg.model.network import Subnet, SubnetRequest, family_of, within
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.reach import Reach
from pkg.model.regexes import wildcard_match
from pkg.model.settings import Settings
from pkg.model.stack import CLUSTER_TAG, LoadBalancer, SecurityGroup, Stack, StackId, TargetGroup
from pkg.model.state import State
from pkg.networking.accelerator_reach import reach_of
from pkg.networking.backend_group import BackendGroup
from pkg.networking.certificates import Certificates
from pkg.networking.memo import Memo
from pkg.networking.subnets import Subnets
from pkg.runtime.clock import Clock
from pkg.runtime.priority import RequeueAfter

P = ParamSpec("P")
V = TypeVar("V")

_PATIENCE = 5.0  # a look-up that has failed for this long no longer delays those who do not need it


def _look_up(method: Callable[Concatenate["Discovery", P], V]) -> Callable[Concatenate["Discovery", P], V]:
    """A failed look-up is a problem of the object that asked, and of no other member of its stack."""

    @functools.wraps(method)
    def wrapper(self: "Discovery", /, *args: P.args, **kwargs: P.kwargs) -> V:
        try:
            answer = method(self, *args, **kwargs)
        except AwsError as error:
            now = self.clock.monotonic()
            if error.throttled or (error.transient and now - self.failing_since.setdefault(method, now) < _PATIENCE):
                raise RequeueAfter(1, str(error)) from error
            raise Undetermined(str(error), "It is tried again") from error
        self.failing_since.pop(method, None)
        return answer

    return wrapper


class Discovery:
    def __init__(
        self,
        aws: Aws,
        inventory: Inventory,
        own_certificates: CertificateInventory,
        backend_group: BackendGroup,
        settings: Settings,
        clock: Clock,
        state_of: Callable[[StackId], State],
    ) -> None:
        self._state_of = state_of
        self._own_certificates = own_certificates
        self.accelerators: Inventory | None = None  # set if they are managed
        self.clock = clock
        self.failing_since: dict[object, float] = {}
        self._backend_group = backend_group
        self._aws = aws
        self._inventory = inventory
        self._settings = settings
        self._memo = Memo(clock, 60)
        self._health = Memo(clock, 2)  # for the builds of one pass
        self._vpcs = Memo(clock, 3600)
        self.vpc_subnets = Subnets(aws, settings, self._memo)
        self._certificates = Certificates(
            aws, settings.allowed_certificate_authority_arns, self._memo, Memo(clock, 600)
        )

    def inventory_of(self, stack_id: StackId) -> Inventory:
        return self.accelerators if self.accelerators and stack_id.prefix == ACCELERATOR_PREFIX else self._inventory

    def existing(self, stack_id: StackId) -> Stack:
        return self.inventory_of(stack_id).stack(stack_id).snapshot()

    def last_seen(self, stack_id: StackId) -> Stack:
        """Returns the load balancers and target groups of a stack that is another worker's, without reading it."""
        live = self._inventory.peek(stack_id)
        return Stack(stack_id, tuple(live.of(LoadBalancer)), tuple(live.of(TargetGroup)))

    def reach_of(self, accelerator: GlobalAccelerator) -> Reach | None:
        return reach_of(accelerator, self.accelerators) if self.accelerators else Reach()

    def stack_of_group(self, arn: str) -> StackId | None:
        return next((live.id for live in self._inventory.stacks() if arn in live), None)

    def own_group(self, arn: str, *, waits: bool) -> tuple[StackId, TargetGroup] | None:
        """Returns a target group that we made, with its stack. Without `waits`, none is known before the survey."""
        for live in self._inventory.stacks() if waits or self._inventory.is_loaded else ():
            if (entry := live.entries.get(arn)) and isinstance(entry.resource, TargetGroup):
                return live.id, entry.resource
        return None

    @_look_up
    def stack_of_balancer(self, arn: str) -> StackId | None:
        """Returns the stack that the load balancer was made for, if it is one of ours."""
        return next(
            (live.id for live in self._inventory.stacks() if arn in live and not live.id.outside_balancer), None
        )

    @_look_up
    def detail(self, stack_id: StackId, arn: str, name: str, *, afresh: bool = False) -> Any:
        """Returns a field of a live resource that costs a call of its own."""
        return self._inventory.detail(self._inventory.stack(stack_id), arn, name, afresh=afresh)

    @_look_up
    def is_tagged_for(self, stack_id: StackId, arn: str) -> bool:
        """For a load balancer that the stack does not have. If it is, the pass must start again with it."""
        if self._inventory.look_for(stack_id, LoadBalancer, arn):
            raise RequeueAfter(0, "a load balancer has been handed to the stack")
        return False

    @_look_up
    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]:
        return self.vpc_subnets.choose(request)

    @_look_up
    def subnets_by_id(self, ids: Sequence[str]) -> tuple[Subnet, ...]:
        return self.vpc_subnets.by_id(ids)

    @_look_up
    def certificates(self, hosts: Sequence[str], *, requested_too: bool = False) -> tuple[str, ...]:
        """Upstream lets a Gateway, and not an Ingress, discover a certificate that was requested for an Ingress."""
        skips_requested = self._settings.enabled("EnableCertificateManagement") and not requested_too

        def is_reserved(arn: str, is_import: bool) -> bool:
            if not skips_requested and not (is_import and self._settings.import_tls_secrets):
                return False
            try:
                tags = self._own_certificates.tags_of(arn)
            except AwsError as error:
                if self._has_never_made_one(error):
                    return False
                raise
            return SECRET_TAG in tags or (skips_requested and CLUSTER_TAG in tags and bool(lookups.stack_of(tags)))

        return self._certificates.covering(hosts, is_reserved)

    @_look_up
    def requested_certificates(self, stack_id: StackId, names: Sequence[str]) -> list[Certificate]:
        """Returns some of the stack's, among them all that have these names."""
        self._own_certificates.poll(stack_id, names)
        return self._own_certificates.requested_for(stack_id, names)

    @_look_up
    def imports_of(self, secret: str, names: Sequence[str] | None) -> list[Certificate]:
        """Returns the Secret's imports that these names cover, and perhaps others. To ask for all can take minutes."""
        ours = self._own_certificates.all() if names is None else self._own_certificates.known_with(names)
        return [certificate for certificate in ours if certificate.secret == secret]

    @_look_up
    def imports_among(self, arns: Sequence[str]) -> dict[str, Certificate]:
        return {arn: ours for arn, ours in self._own_certificates.look_up(arns).items() if ours.secret}

    def own_certificate(self, arn: str) -> Certificate | None:
        """Returns the certificate if we have imported or requested it. Every stack asks, so a failure delays none."""
        try:
            return self._own_certificates.look_up([arn]).get(arn) if self._settings.manages_certificates else None
        except AwsError as error:
            if self._has_never_made_one(error):
                return None
            raise Undetermined(str(error), "It is tried again") from error

    def _has_never_made_one(self, error: AwsError) -> bool:
        """Whether a certificate feature is on without its policy, and the stored states show that it has made nothing.

        No certificate is then anybody's, so those who do not use the feature need not wait for the policy.
        """
        if not error.denied:
            return False
        try:
            return not any(CERTIFICATE_IDS.get(self._state_of(live.id)) for live in self._inventory.stacks())
        except ApiError:
            return False

    def known_names(self, certificate: str) -> tuple[str, ...]:
        """Returns a certificate's names if discovery has come across it. This makes no call."""
        return tuple(self._certificates.last_read.get(certificate, ()))

    @_look_up
    def public_zone(self, host: str) -> str:
        def read() -> dict[str, str]:
            zones = list(self._aws.list("route53", "ListHostedZones", "HostedZones"))
            public = (zone for zone in reversed(zones) if not zone.get("Config", {}).get("PrivateZone"))
            return {zone["Name"].rstrip(".").lower(): zone["Id"].rpartition("/")[2] for zone in public}

        def choose(zones: dict[str, str]) -> str:
            labels = host.lower().split(".")
            for start in range(len(labels)):
                if zone := zones.get(".".join(labels[start:])):
                    return zone
            raise ConfigError(
                f"no public Route 53 zone of this account holds {host}, so ACM could not validate it",
                "Create the zone, or use a private CA",
            )

        return self._memo.resolve("hosted zones", read, choose)

    def region(self) -> str:
        return self._aws.region

    @_look_up
    def balancer_arn(self, dns_name: str) -> str:
        for live in self._inventory.stacks():
            for balancer in live.of(LoadBalancer):
                if balancer.dns_name == dns_name:
                    return balancer.arn

        def read() -> dict[str, str]:
            balancers = self._aws.list("elbv2", "DescribeLoadBalancers", "LoadBalancers", PageSize=lookups.PAGE_SIZE)
            return {balancer.get("DNSName", "").lower(): balancer["LoadBalancerArn"] for balancer in balancers}

        def choose(arns: dict[str, str]) -> str:
            if dns_name not in arns:
                raise ConfigError(f"no load balancer has the address {dns_name}", "Wait for it, or correct this")
            return arns[dns_name]

        return self._memo.resolve("addresses", read, choose)

    @_look_up
    def listener_ports(self, arn: str) -> list[tuple[str, int]]:
        listeners = self._aws.list("elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=arn)
        return [(listener["Protocol"], listener["Port"]) for listener in listeners]

    @_look_up
    def security_groups(self, names: Sequence[str]) -> tuple[str, ...]:
        ids = [name for name in names if name.startswith("sg-")]
        tagged = [name for name in names if name not in ids]

        def read() -> dict[str, list[str]]:
            ids_by_name = {group_id: [group_id] for group_id in lookups.security_groups_by_id(self._aws, ids)}
            for batch in batches(tagged, MOST_FILTER_VALUES):
                patterns = {"tag:Name": [Pattern(name) for name in batch]}
                for group in lookups.security_groups(self._aws, self._settings.aws_vpc_id, patterns):
                    for name in (name for name in batch if wildcard_match(name, group.tags["Name"])):
                        ids_by_name.setdefault(name, []).append(group.arn)
            return ids_by_name

        def choose(ids_by_name: dict[str, list[str]]) -> tuple[str, ...]:
            if missing := [name for name in names if name not in ids_by_name]:
                raise ConfigError(
                    f"there is no security group {', '.join(missing)}",
                    "Give the id or the Name tag (not the group name) of a group in the cluster's VPC",
                )
            return tuple(dict.fromkeys(group_id for name in names for group_id in ids_by_name[name]))

        return self._memo.resolve(("security groups", *names), read, choose)

    @_look_up
    def tags_of(self, arn: str) -> Mapping[str, str]:
        return self._memo.get(("tags", arn), lambda: lookups.tags_of(self._aws, [arn]).get(arn, {}))

    @_look_up
    def traits_of(self, group: str) -> GroupTraits:
        return self._memo.get(("traits", group), lambda: neighbours.traits_of(self._aws, group))

    @_look_up
    def has_healthy_target(self, group: str) -> bool:
        return self._health.get(group, lambda: neighbours.has_healthy_target(self._aws, group))

    @_look_up
    def certificate_names(self, arn: str) -> Sequence[str]:
        return self._memo.get(("names", arn), lambda: neighbours.certificate_names(self._aws, arn))

    @_look_up
    def security_groups_by_id(self, ids: Sequence[str]) -> Mapping[str, SecurityGroup]:
        return self._memo.get(("groups by id", *ids), lambda: lookups.security_groups_by_id(self._aws, ids))

    def backend_group(self) -> str:
        return self._backend_group.id() or ""

    @_look_up
    def vpc_cidrs(self, family: str) -> tuple[str, ...]:
        return self._cidrs(self._settings.aws_vpc_id, family, 60)

    def in_vpc(self, address: str, vpc_id: str) -> bool:
        """A range that was added since the VPC was read makes an address seem outside, so that is read sooner."""
        return any(within(address, self._cidrs(vpc_id, family_of(address), age)) for age in (None, 10))

    def _cidrs(self, vpc_id: str, family: str, max_age: float | None) -> tuple[str, ...]:
        def read() -> list[Json]:  # through a filter, since the VPC may be another account's
            return list(self._aws.list("ec2", "DescribeVpcs", "Vpcs", Filters=filters({"vpc-id": [vpc_id]})))

        block = "Ipv6CidrBlock" if family == "ipv6" else "CidrBlock"
        associations = [
            association
            for vpc in self._vpcs.get(vpc_id, read, max_age)
            for association in vpc.get(f"{block}AssociationSet", ())
        ]
        return tuple(
            association[block] for association in associations if association[f"{block}State"]["State"] == "associated"
        )

    def _arn(self, noun: str, name: str, read: Callable[[], dict[str, str]]) -> str:
        def choose(arns: dict[str, str]) -> str:
            if name not in arns:
                raise ConfigError(
                    f"there is no {noun} named {name!r} in this region", "Correct the name, or give the ARN"
                )
            return arns[name]

        return self._memo.resolve((noun, name), read, choose)

    @_look_up
    def target_group_arn(self, name: str) -> str:
        def read() -> dict[str, str]:
            groups = lookups.describe(self._aws, lookups.GROUP, [name])
            return {group["TargetGroupName"]: group["TargetGroupArn"] for group in groups}

        return self._arn("target group", name, read)

    @_look_up
    def trust_store_arn(self, name: str) -> str:
        def read() -> dict[str, str]:
            try:
                stores = self._aws.elb("DescribeTrustStores", Names=[name])["TrustStores"]
            except AwsError as error:
                if error.not_found:
                    return {}
                raise
            return {store["Name"]: store["TrustStoreArn"] for store in stores}

        return self._arn("trust store", name, read)

    @_look_up
    def web_acl_arn(self, name: str) -> str:
        def read() -> dict[str, str]:
            return {
                acl["Name"]: acl["ARN"] for acl in self._aws.list("wafv2", "ListWebACLs", "WebACLs", Scope="REGIONAL")
            }

        return self._arn("web ACL", name, read)

    @_look_up
    def shield_subscribed(self) -> bool:
        response = self._memo.get("shield", lambda: self._aws.call("shield", "GetSubscriptionState"))
        return bool(response["SubscriptionState"] == "ACTIVE")
