"""TargetGroupBindings."""

from msgspec import field
from msgspec.structs import replace

from pkg.k8s.meta import Condition, Json, Kind, LabelSelector, Object, Struct
from pkg.k8s.names import LONGEST_LABEL, shortened

BINDING_FINALIZER = "elbv2.k8s.aws/resources"
STACK_PREFIXES = ("ingress.k8s.aws", "service.k8s.aws", "gateway.k8s.aws.alb", "gateway.k8s.aws.nlb")
STACK_ANNOTATION = "lbc/stack"
INHERITED_ANNOTATION = "lbc/inherited"
RELEASED_ANNOTATION = "lbc/released"
CHECKPOINT_ANNOTATION = "elbv2.k8s.aws/checkpoint"  # only upstream writes it


def gate_name(binding_name: str) -> str:
    """A gate's name has at most 63 characters. No object's name has an underscore, so a shortened one is unique."""
    return shortened(binding_name, LONGEST_LABEL, "_")


def stack_labels(prefix: str, stack_name: str) -> dict[str, str]:
    """The labels by which a stack finds its bindings."""
    namespace, _, name = stack_name.rpartition("/")
    if not namespace:
        return {f"{prefix}/stack": name}
    return {f"{prefix}/stack-namespace": namespace, f"{prefix}/stack-name": shortened(name, LONGEST_LABEL)}


def without_reserved_keys(metadata: dict[str, str]) -> dict[str, str]:
    """Users' labels or annotations, less those that would pass a binding off as another stack's."""
    reserved = tuple(f"{prefix}/stack" for prefix in (*STACK_PREFIXES, "lbc"))
    return {key: value for key, value in metadata.items() if not key.startswith(reserved)}


class ServiceRef(Struct, frozen=True):
    name: str
    port: int | str


class IpBlock(Struct, frozen=True):
    cidr: str


class GroupPeer(Struct, frozen=True):
    group_id: str = field(name="groupID")


class Peer(Struct, frozen=True):
    ip_block: IpBlock | None = None
    security_group: GroupPeer | None = None


class NetworkPort(Struct, frozen=True):
    protocol: str | None = None
    port: int | str | None = None


class NetworkRule(Struct, frozen=True):
    peers: tuple[Peer, ...] = field(name="from")
    ports: tuple[NetworkPort, ...]


class Networking(Struct, frozen=True):
    ingress: tuple[NetworkRule, ...] = ()


class BindingSpec(Struct, frozen=True):
    service_ref: ServiceRef = ServiceRef("", 0)
    target_group_arn: str = field(default="", name="targetGroupARN")
    target_group_name: str = ""
    target_type: str | None = None
    target_group_protocol: str | None = None
    ip_address_type: str | None = None
    vpc_id: str = field(default="", name="vpcID")
    networking: Networking | None = None
    node_selector: LabelSelector | None = None
    multi_cluster_target_group: bool = False
    iam_role_arn_to_assume: str = ""
    assume_role_external_id: str = ""

    def completed_by(self, group: Json) -> "BindingSpec":
        """With what is left out taken from AWS's description of the target group."""
        return replace(
            self,
            target_group_arn=group["TargetGroupArn"],
            target_type=self.target_type or group["TargetType"],
            target_group_protocol=self.target_group_protocol or group.get("Protocol"),
            ip_address_type=self.ip_address_type or group.get("IpAddressType", "ipv4"),
            vpc_id=self.vpc_id or group.get("VpcId", ""),
        )


class BindingStatus(Struct, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()


class Binding(Object, frozen=True):
    KIND = "TargetGroupBinding"
    spec: BindingSpec = BindingSpec()
    status: BindingStatus = BindingStatus()

    @property
    def service_key(self) -> str:
        return f"{self.namespace}/{self.spec.service_ref.name}"

    @property
    def gate(self) -> str:
        return gate_name(self.name)

    @property
    def gate_key(self) -> str:
        """The value of the index `gate`, for this binding and for its pods."""
        return f"{self.namespace}/{self.gate}"

    @property
    def cleaned_up(self) -> bool:
        """We have finished with it, and only somebody else's finalizer keeps it."""
        return self.deleting and BINDING_FINALIZER not in self.metadata.finalizers

    @property
    def is_upstreams(self) -> bool:
        """Whether the last controller to reconcile it was upstream, which writes no Ready condition on a live one."""
        if self.deleting or BINDING_FINALIZER not in self.metadata.finalizers:
            return False
        has_ready = any(condition.type == "Ready" for condition in self.status.conditions)
        return CHECKPOINT_ANNOTATION in self.metadata.annotations or not has_ready

    @property
    def is_short_of_room(self) -> bool:
        """Whether its last pass had a target rejected at the quota of targets."""
        rejections = (condition for condition in self.status.conditions if condition.reason == "TargetRejected")
        return any("TooManyTargets" in condition.message for condition in rejections)

    @property
    def stack(self) -> str | None:
        """The stack that made it, as `prefix:name`; None for a user's own binding."""
        labels = self.metadata.labels
        for prefix in STACK_PREFIXES:
            if name := labels.get(f"{prefix}/stack"):
                return f"{prefix}:{name}"
            if name := labels.get(f"{prefix}/stack-name"):
                whole_name = self.metadata.annotations.get(STACK_ANNOTATION, "").removeprefix(f"{prefix}:")
                if whole_name and stack_labels(prefix, whole_name).items() <= labels.items():
                    return f"{prefix}:{whole_name}"
                return f"{prefix}:{labels.get(f'{prefix}/stack-namespace', '')}/{name}"
        return None


def network_rules(spec: BindingSpec) -> tuple[NetworkRule, ...]:
    return spec.networking.ingress if spec.networking else ()


def group_peers(spec: BindingSpec) -> list[str]:
    return [peer.security_group.group_id for rule in network_rules(spec) for peer in rule.peers if peer.security_group]


def peer_groups(binding: Binding) -> list[str]:
    """The security groups that the binding has the nodes admit."""
    return [] if binding.cleaned_up else group_peers(binding.spec)


BINDING = Kind(
    Binding,
    "elbv2.k8s.aws/v1beta1",
    "targetgroupbindings",
    indexes={
        "service": lambda binding: [binding.service_key],
        "stack": lambda binding: [binding.stack] if binding.stack else [],
        "arn": lambda binding: [binding.spec.target_group_arn],
        "peer": peer_groups,
        "gate": lambda binding: [binding.gate_key],
    },
)
