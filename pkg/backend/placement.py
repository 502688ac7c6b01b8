"""What a registration must say besides the address and the port: a QUIC server id, and a zone."""

from pkg.backend.resolver import Resolution
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Node
from pkg.k8s.pods import Pod
from pkg.model.settings import Settings
from pkg.model.stack import Target


def quic_server_ids(
    binding: Binding, resolution: Resolution, settings: Settings
) -> tuple[dict[Target, str], dict[Target, Pod]]:
    """Each target's server id, and the pods that have none. Both are empty unless the group speaks QUIC."""
    server_ids = {}
    without_server_id = {}
    if "QUIC" in (binding.spec.target_group_protocol or ""):
        for target, pod in resolution.pods().items():
            if server_id := pod.quic_server_id(target.port, settings.quic_environment_variable_name):
                server_ids[target] = server_id
            else:
                without_server_id[target] = pod
    return server_ids, without_server_id


def zone_outside_vpc(binding: Binding, node: Node | None, use_node_zone: bool) -> str:
    """The zone of a target outside the group's VPC: `all`, unless the group has refused that."""
    # In another account, the same name may stand for another zone.
    if use_node_zone and node and node.zone and not binding.spec.iam_role_arn_to_assume:
        return node.zone
    return "all"
