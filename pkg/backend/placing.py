"""What a registration must say besides the address and the port: a zone, and a QUIC server id."""

from collections.abc import Sequence

from pkg.backend.planner import Targets
from pkg.backend.resolver import Resolution
from pkg.k8s.bindings import Binding
from pkg.k8s.pods import Pod
from pkg.model.settings import Settings
from pkg.model.stack import Target
from pkg.model.targets import Placement
from pkg.networking.discovery import Discovery


class Placer:
    def __init__(self, binding: Binding, resolution: Resolution, discovery: Discovery, settings: Settings) -> None:
        self._spec, self._resolution, self._discovery, self._settings = binding.spec, resolution, discovery, settings
        self.server_ids: dict[Target, str] = {}
        self.without_server_id: dict[Target, Pod] = {}
        if "QUIC" in (binding.spec.target_group_protocol or ""):
            for target, (_, pod) in resolution.targets.items():
                if pod and (server_id := pod.quic_server_id(target.port, settings.quic_environment_variable_name)):
                    self.server_ids[target] = server_id
                elif pod:
                    self.without_server_id[target] = pod

    def explain(self, pod: Pod) -> str:
        variable = self._settings.quic_environment_variable_name
        return f"{pod.ref} has no QUIC server id, and is not registered. Give its container the variable {variable}."

    def place(self, targets: Sequence[Target], with_node_zone: bool) -> Targets:
        """A target outside the group's VPC needs a zone: `all`, unless the group has refused that."""
        spec, placed = self._spec, {}
        for target in targets:
            node, pod = self._resolution.targets[target]
            zone = None
            if pod and not self._discovery.in_vpc(target.id, spec.vpc_id or self._settings.aws_vpc_id):
                zone = (node.zone if with_node_zone and node and not spec.iam_role_arn_to_assume else None) or "all"
            placed[target] = Placement(zone, self.server_ids.get(target))
        return placed
