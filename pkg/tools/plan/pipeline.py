"""What the tools need of the controller's pipeline.

The tools run the controller's own reconcilers, so that a plan cannot disagree with what the controller does. Those
live in `controller`, which nothing in `pkg` may import, so the commands hand in a `PipelineFactory`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pkg.aws.certificates import CertificateInventory
from pkg.aws.client import Aws
from pkg.aws.inventory import Inventory
from pkg.aws.targets import TargetInventory
from pkg.building.context import Build, Context
from pkg.deploy.environment import Environment
from pkg.deploy.state_store import StateStore
from pkg.k8s.meta import Kind
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.networking.backend_group import BackendGroup
from pkg.networking.discovery import Discovery
from pkg.networking.interfaces import Interfaces
from pkg.networking.node_rules import NodeRules
from pkg.networking.scope import Scope
from pkg.runtime.cache import Caches
from pkg.runtime.events import Events
from pkg.runtime.fence import Fence
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.view import View
from pkg.runtime.workers import Workers


class StackSource(Protocol):
    """A kind of object that gets stacks, such as Ingress."""

    kind: Kind[Any]
    prefix: str  # of its stacks' ids

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        """Returns the stacks that the objects under this id belong to, or still have the finalizer of."""

    def build(self, stack_id: StackId, context: Context) -> Build: ...


class StackReconciler(Protocol):
    workers: Workers
    inventory: Inventory

    @property
    def source(self) -> StackSource: ...

    def reconcile(self, key: str) -> object:
        """Makes one pass over the stack of this name."""


class Pipeline(Protocol):
    """The reconcilers, and the services that they share. The tools step the workers, and start no thread."""

    settings: Settings
    caches: Caches
    view: View
    subscriptions: Subscriptions
    events: Events
    workers: list[Workers]

    aws: Aws
    inventory: Inventory
    states: StateStore
    targets: TargetInventory
    certificates: CertificateInventory
    discovery: Discovery
    interfaces: Interfaces
    backend_group: BackendGroup
    node_rules: NodeRules
    scope: Scope

    @property
    def stacks(self) -> Sequence[StackReconciler]: ...

    def inventory_of(self, stack_id: StackId) -> Inventory: ...


PipelineFactory = Callable[[Environment, Fence], Pipeline]
