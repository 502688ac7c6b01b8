"""TargetGroupBindings."""

from msgspec import field
from msgspec.structs import replace

from pkg.k8s.meta import Condition, Json, Kind, LabelSelector, Object, Struct

BINDING_FINALIZER = "elbv2.k8s.aws/resources"
STACK_PREFIXES = ("ingress.k8s.aws", "service.k8s.aws", "gateway.k8s.aws.alb", "gateway.k8s.aws.nlb")
STACK_ANNOTATION = "lbc/stack"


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
    service_ref: ServiceRef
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
    spec: BindingSpec = BindingSpec(ServiceRef("", 0))
    status: BindingStatus = BindingStatus()

    @property
    def service_key(self) -> str:
        return f"{self.namespace}/{self.spec.service_ref.name}"

    @property
    def stack(self) -> str | None:
        """The stack that made it, as `prefix:name`; None for a user's own binding."""
        labels = self.metadata.labels
        for prefix in STACK_PREFIXES:
            if name := labels.get(f"{prefix}/stack"):
                return f"{prefix}:{name}"
            if name := labels.get(f"{prefix}/stack-name"):
                labelled = f"{prefix}:{labels.get(f'{prefix}/stack-namespace', '')}/{name}"
                return self.metadata.annotations.get(STACK_ANNOTATION, labelled)
        return None


def _peer_groups(binding: Binding) -> list[str]:
    rules = binding.spec.networking.ingress if binding.spec.networking else ()
    return [peer.security_group.group_id for rule in rules for peer in rule.peers if peer.security_group]


BINDING = Kind(
    Binding,
    "elbv2.k8s.aws/v1beta1",
    "targetgroupbindings",
    indexes={
        "service": lambda binding: [binding.service_key],
        "stack": lambda binding: [binding.stack] if binding.stack else [],
        "arn": lambda binding: [binding.spec.target_group_arn],
        "peer": _peer_groups,
    },
)
