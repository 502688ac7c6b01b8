"""What the observer and the executor of targets work with."""

from dataclasses import dataclass

from pkg.aws.client import Aws
from pkg.aws.targets import TargetInventory
from pkg.k8s.bindings import Binding
from pkg.model.settings import Settings
from pkg.networking.discovery import Discovery
from pkg.networking.interfaces import Interfaces
from pkg.networking.node_rules import NodeRules
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.writer import Writer


@dataclass(frozen=True)
class TargetServices:
    settings: Settings
    caches: Caches
    clock: Clock
    aws: Aws
    writer: Writer
    inventory: TargetInventory
    discovery: Discovery
    interfaces: Interfaces
    node_rules: NodeRules

    def aws_for(self, binding: Binding) -> Aws:
        """The client for a binding's target group, which may be in another account."""
        return self.aws.as_role(binding.spec.iam_role_arn_to_assume, binding.spec.assume_role_external_id)
