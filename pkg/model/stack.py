"""A Stack: everything in AWS that one Ingress group, Service, Gateway or GlobalAccelerator owns.

A builder's stack refers to its own resources by `reference(id)` and leaves `arn` empty. The Inventory's stack has ARNs
throughout. A setting that is None is not managed in the first, and has not been read in the second.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from pkg.k8s.bindings import STACK_ANNOTATION, STACK_PREFIXES, BindingSpec, stack_labels
from pkg.k8s.names import LONGEST_LABEL
from pkg.model.owner import UNKNOWN_OWNER, Owner, Owners
from pkg.model.routing import Actions, ClientSecret, Rule, Value, targets_of

R = TypeVar("R")

CLUSTER_TAG = "elbv2.k8s.aws/cluster"
LEGACY_CLUSTER_TAG = "ingress.k8s.aws/cluster"
ADOPTED_TAG = "lbc/adopted"  # on a load balancer that has been handed to us, until we first deploy to it
GUESTS_TAG = "lbc/guest-clusters"  # on an ALB whose owner invites other clusters; see `pkg.model.guests`
MAIN_BALANCER = "LoadBalancer"
_OUTSIDE = "on_"  # no group that a user can name has an underscore
EMPTY_GROUP_SUFFIX = "@empty"  # of a target group's id
DELETION_PROTECTION = "deletion_protection.enabled"
PROXY_PROTOCOL = "proxy_protocol_v2.enabled"
PRESERVE_CLIENT_IP = "preserve_client_ip.enabled"
PROVISIONING = "provisioning"
_REFERENCE = "ref:"
# The tags by which any controller finds its resources. A user who could set one could pass a resource off as another's.
TRACKING_TAGS = frozenset(
    {CLUSTER_TAG, LEGACY_CLUSTER_TAG, ADOPTED_TAG, GUESTS_TAG, "elbv2.k8s.aws/resource"}
    | {f"{prefix}/{name}" for prefix in STACK_PREFIXES for name in ("stack", "resource")}
)


# The keys of `Listener.owners` are the ARNs of its certificates, and this one.
DEFAULT_ACTION_KEY = "default"

# The keys of `LoadBalancer.owners` are the names of its fields and extras, and those that follow.
FALLBACK_KEY = ""  # who answers for a setting that nobody asks for
REDIRECT_KEY = "redirect"  # who asks for the redirect to HTTPS
FRONTEND_KEY = "frontend"  # who asks for an NLB in front of the ALB


def attribute_key(name: str) -> str:
    return f"attributes:{name}"


def port_key(port: int) -> str:
    """Returns the key of those who ask for a listener on the port."""
    return f"port:{port}"


def sources_key(port: int) -> str:
    """Returns the key of those who say which clients may reach the port."""
    return f"sources:{port}"


def tls_key(port: int) -> str:
    """Returns the key of those who set the port's TLS settings, other than its certificates."""
    return f"tls:{port}"


def listener_attributes_key(port: int) -> str:
    return f"listener-attributes:{port}"


def reference(resource_id: str) -> str:
    """Returns what stands for the ARN of one of the stack's own resources, until that is known."""
    return _REFERENCE + resource_id


def is_reference(value: str) -> bool:
    return value.startswith(_REFERENCE)


BACKEND_GROUP = reference("backend-sg")  # the one security group that all stacks share
BACKEND_GROUP_TAGS = {"elbv2.k8s.aws/resource": "backend-sg"}  # beside its cluster's


class StackId(Value, frozen=True, order=True):
    prefix: str  # of its tags and labels, such as ingress.k8s.aws
    name: str  # namespace/name, or the name of an Ingress group

    def __str__(self) -> str:
        return f"{self.prefix}:{self.name}"

    @classmethod
    def on_outside_balancer(cls, prefix: str, balancer_name: str, class_name: str) -> "StackId":
        """The name alone must lead to the load balancer, for the class may have gone before its rules."""
        return cls(prefix, f"{_OUTSIDE}{balancer_name}_{hashlib.sha256(class_name.encode()).hexdigest()[:10]}")

    @property
    def outside_balancer(self) -> str:
        """For a stack whose rules are on somebody else's load balancer: the name of that."""
        return self.name.removeprefix(_OUTSIDE).rpartition("_")[0] if self.name.startswith(_OUTSIDE) else ""

    @property
    def resource_tag(self) -> str:
        return f"{self.prefix}/resource"

    def tags(self, cluster: str, resource_id: str) -> dict[str, str]:
        return {CLUSTER_TAG: cluster, f"{self.prefix}/stack": self.name, self.resource_tag: resource_id}

    def labels(self) -> dict[str, str]:
        return stack_labels(self.prefix, self.name)

    def annotations(self) -> dict[str, str]:
        """The whole name, where the labels hold a shortened one."""
        return {STACK_ANNOTATION: str(self)} if len(self.name.rpartition("/")[2]) > LONGEST_LABEL else {}


class Permission(Value, frozen=True, order=True):
    """An inbound rule of a security group. For ICMP the ports are the type and the code."""

    protocol: str
    from_port: int
    to_port: int
    source: str  # a CIDR, a prefix list or a security group

    def covers(self, other: "Permission") -> bool:
        same = (self.protocol, self.source) == (other.protocol, other.source)
        return same and self.from_port <= other.from_port and other.to_port <= self.to_port

    def __str__(self) -> str:
        ports = self.from_port if self.from_port == self.to_port else f"{self.from_port}-{self.to_port}"
        return f"{self.protocol} {ports} from {self.source}"


class SecurityGroup(Value, frozen=True):
    id: str
    name: str
    description: str
    permissions: dict[Permission, str] = {}  # with each one's description
    tags: dict[str, str] = {}
    arn: str = ""  # the group's id


class HealthCheck(Value, frozen=True):
    protocol: str
    port: str
    interval: int
    timeout: int
    healthy_threshold: int
    unhealthy_threshold: int
    path: str | None = None
    http_codes: str | None = None
    grpc_codes: str | None = None


class Target(Value, frozen=True, order=True):
    id: str
    port: int

    def __str__(self) -> str:
        return f"{self.id}:{self.port}"


class BindingTemplate(Value, frozen=True):
    """The TargetGroupBinding that fills a group."""

    namespace: str
    spec: BindingSpec
    name: str = ""  # set when the stack is bound to what exists
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class TargetGroup(Value, frozen=True):
    id: str
    name: str
    target_type: str
    protocol: str
    port: int
    health_check: HealthCheck
    protocol_version: str | None = None
    ip_address_type: str = "ipv4"
    control_port: int | None = None
    attributes: dict[str, str] | None = None
    tags: dict[str, str] = {}
    binding: BindingTemplate | None = None
    balancer_targets: tuple[Target, ...] | None = None  # for a group of type alb
    owner: Owner = UNKNOWN_OWNER
    name_is_chosen: bool = False  # by the user; a name of ours can give way to another
    arn: str = ""

    @property
    def stays_empty(self) -> bool:
        """Whether it takes the share of backends that are not there, and so is never to have a target."""
        return self.id.endswith(EMPTY_GROUP_SUFFIX)

    def can_be(self, wanted: "TargetGroup") -> bool:
        """Whether this group can be changed into the wanted one. Its port is fixed too, but each target has its own."""
        fixed = ("id", "target_type", "protocol", "ip_address_type", "control_port")
        same_version = wanted.protocol_version in (None, self.protocol_version)
        return same_version and all(getattr(self, name) == getattr(wanted, name) for name in fixed)

    def preserves_clients(self, attribute: str | None) -> bool:
        """Whether, with this value of PRESERVE_CLIENT_IP, an NLB's targets see the addresses of its TCP clients."""
        return self.target_type == "instance" if attribute is None else attribute.lower() in ("true", "1", "t")


class MutualTls(Value, frozen=True):
    mode: str = "off"
    trust_store_arn: str | None = None
    ignore_client_certificate_expiry: bool = False
    advertise_trust_store_ca_names: str = "off"


class Listener(Value, frozen=True):
    id: str
    port: int
    protocol: str
    default_actions: Actions
    rules: tuple[Rule, ...] = ()
    certificate: str | None = None
    extra_certificates: tuple[str, ...] = ()
    ssl_policy: str | None = None
    alpn_policy: str | None = None
    mutual_tls: MutualTls | None = None
    client_secret: ClientSecret | None = None
    attributes: dict[str, str] | None = None
    tags: dict[str, str] = {}
    # On a listener that is shared with others: the rules that are not ours, and the priorities that ours may have.
    foreign_rules: tuple[Rule, ...] = ()
    priorities: tuple[int, ...] | None = None
    owners: dict[str, Owner] = {}  # who asks for each part; the top of this module lists the keys
    arn: str = ""

    @property
    def default_rule(self) -> Rule:
        """The default action is a last rule that every request meets."""
        owner = self.owners.get(DEFAULT_ACTION_KEY, UNKNOWN_OWNER)
        return Rule((), self.default_actions, client_secret=self.client_secret, owner=owner)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        """Ours and the foreign ones, in the order in which a request meets them."""
        if not self.foreign_rules:
            return self.rules
        return tuple(sorted((*self.rules, *self.foreign_rules), key=lambda rule: rule.priority))

    @property
    def certificates(self) -> tuple[str, ...]:
        """The default one first."""
        return tuple(dict.fromkeys((self.certificate, *self.extra_certificates))) if self.certificate else ()

    def forwarded_groups(self) -> set[str]:
        return {target.group for actions in self.all_actions() for target in targets_of(actions)}

    def all_actions(self) -> Iterator[Actions]:
        yield self.default_actions
        yield from (rule.actions for rule in self.rules)


class SubnetMapping(Value, frozen=True):
    subnet_id: str
    allocation_id: str | None = None
    private_ipv4_address: str | None = msgspec.field(default=None, name="PrivateIPv4Address")
    ipv6_address: str | None = msgspec.field(default=None, name="IPv6Address")
    source_nat_ipv6_prefix: str | None = None


class LoadBalancer(Value, frozen=True):
    id: str
    name: str
    type: str  # application or network
    scheme: str
    ip_address_type: str
    subnets: tuple[SubnetMapping, ...]
    security_groups: tuple[str, ...] = ()
    listeners: tuple[Listener, ...] = ()
    attributes: dict[str, str] | None = None
    tags: dict[str, str] = {}
    ipam_pool: str | None = None  # unlike the settings below, None here means no pool
    customer_owned_pool: str | None = None
    source_nat: str | None = None
    private_link_rules: str | None = None
    capacity: int | None = None  # 0 for no reservation
    wafv2_acl: str | None = None  # "" for none
    waf_acl: str | None = None
    shield: bool | None = None
    extras: dict[str, Any] | None = None  # what optional features attach to it; see `detail_of`
    name_is_chosen: bool = False  # by the user; a name of ours can give way to another
    owners: dict[str, Owners] = {}  # who asks for each setting; the top of this module lists the keys
    arn: str = ""
    dns_name: str = ""
    state: str = "active"  # as of the last read

    @property
    def provisioning(self) -> bool:
        return self.state == PROVISIONING

    @property
    def failed(self) -> bool:
        return self.state == "failed"

    def owners_of(self, *settings: str) -> Owners:
        """Returns those who ask for any of these keys of `owners`. If nobody does, returns the fallback."""
        asking = dict.fromkeys(owner for setting in settings for owner in self.owners.get(setting, ()))
        return tuple(asking) or self.owners.get(FALLBACK_KEY, ())


class Stack(Value, frozen=True):
    id: StackId
    load_balancers: tuple[LoadBalancer, ...] = ()
    target_groups: tuple[TargetGroup, ...] = ()
    security_groups: tuple[SecurityGroup, ...] = ()
    # The spec says that deletion protection is off, so it may be lifted from a load balancer that has to go.
    unprotected: bool = False
    others: tuple[Any, ...] = ()  # the resources of every other kind, such as certificates; each has an id and an ARN

    def of(self, resource_type: type[R]) -> list[R]:
        """Returns those of `others` that have this type."""
        return [resource for resource in self.others if isinstance(resource, resource_type)]

    def balancer(self, resource_id: str = MAIN_BALANCER) -> LoadBalancer | None:
        return next((balancer for balancer in self.load_balancers if balancer.id == resource_id), None)

    def listeners(self) -> Iterator[Listener]:
        return (listener for balancer in self.load_balancers for listener in balancer.listeners)

    def forwarded_groups(self) -> set[str]:
        return {group for listener in self.listeners() for group in listener.forwarded_groups()}

    def listener_certificates(self) -> set[str]:
        return {arn for listener in self.listeners() for arn in listener.certificates}

    @property
    def empty(self) -> bool:
        if self.id.outside_balancer:
            return not self.target_groups and not any(listener.rules for listener in self.listeners())
        return not (self.load_balancers or self.target_groups or self.security_groups or self.others)


def detail_of(resource: Any, name: str) -> Any:
    """Returns a field of a resource, or else one of its `extras`. It is None if it is not managed, or not read."""
    if name in resource.__struct_fields__:
        return getattr(resource, name)
    return (resource.extras or {}).get(name)


def with_details(resource: R, **details: Any) -> R:
    """Returns the resource with other values for what `detail_of` reads."""
    original: Any = resource
    fields = {name: value for name, value in details.items() if name in original.__struct_fields__}
    if extras := {name: value for name, value in details.items() if name not in fields}:
        merged = (original.extras or {}) | extras
        fields["extras"] = {name: value for name, value in merged.items() if value is not None} or None
    changed: R = msgspec.structs.replace(original, **fields)
    return changed
