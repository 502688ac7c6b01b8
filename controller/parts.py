"""What the reconcilers of one leadership share. A new leadership starts with new parts, and so trusts nothing old."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from controller.options import Tuning
from pkg.aws.client import Aws
from pkg.aws.inventory import Inventory
from pkg.aws.targets import TargetInventory
from pkg.building.context import Build, Facts
from pkg.deploy.apply import Applier
from pkg.deploy.deployer import Deployer
from pkg.deploy.plan import Plan
from pkg.deploy.state_store import StateStore
from pkg.k8s.api import Api
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.client import Client
from pkg.k8s.meta import Kind, Object, Ref, T
from pkg.k8s.pods import POD
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import StackId, Target
from pkg.networking.backend_group import BackendGroup
from pkg.networking.discovery import Discovery
from pkg.networking.interfaces import Interfaces
from pkg.networking.node_rules import NodeRules
from pkg.networking.scope import Scope
from pkg.runtime.cache import Caches, Handler
from pkg.runtime.clock import Clock
from pkg.runtime.events import Events
from pkg.runtime.fence import Fence
from pkg.runtime.named_watches import NamedWatches
from pkg.runtime.status import Statuses
from pkg.runtime.view import Dependencies
from pkg.runtime.writer import Writer


@dataclass(frozen=True)
class Pass:
    """What one pass over a stack did, or in a dry run would do."""

    stack_id: StackId
    build: Build | None
    changes: Plan
    problems: list[Problem]


@dataclass(frozen=True)
class Environment:
    """Where objects come from and where changes go: all that differs between `lbc run` and `lbc plan`."""

    settings: Settings
    caches: Caches
    api: Api
    aws: Aws
    clock: Clock
    tuning: Tuning = field(default_factory=Tuning)
    watch_client: Client | None = None  # with it, the Secrets that are read are watched too
    dry_run: bool = False  # the clients refuse every write
    observe: Callable[[Pass], None] = lambda found: None
    # After a binding's pass: in a dry run the targets that it would gain and lose, and its problems.
    observe_binding: Callable[[Binding, list[Target], list[Target], list[Problem]], None] = lambda *found: None
    wrap_facts: Callable[[Facts], Facts] = lambda facts: facts


class Parts:
    def __init__(self, environment: Environment, fence: Fence, initial_sync_done: Callable[[], bool]) -> None:
        self.settings, self.caches, self.clock, self.tuning = (
            environment.settings,
            environment.caches,
            environment.clock,
            environment.tuning,
        )
        self.fence, self.dry_run, self.observe = fence, environment.dry_run, environment.observe
        self.observe_binding = environment.observe_binding
        if environment.dry_run:
            fence.close()
        self.aws = environment.aws.writing(fence)
        self.writer = Writer(environment.api, self.caches, fence)
        self.statuses = Statuses(self.caches, self.writer, self.clock)
        self.events = Events(self.caches, self.writer, self.clock)
        self.inventory = Inventory(self.aws, self.settings)
        self.targets = TargetInventory()
        self.backend_group = BackendGroup(
            self.aws, self.inventory, self.caches, self.settings, self.clock, initial_sync_done
        )
        self.discovery = Discovery(self.aws, self.inventory, self.backend_group, self.settings, self.clock)
        self.facts = environment.wrap_facts(self.discovery)
        self.interfaces = Interfaces(self.aws, self.settings, self.discovery.vpc_subnets)
        self.states = StateStore(self.writer, self.tuning.state_namespace, self.settings.cluster_name)
        applier = Applier(self.inventory, self.targets, self.backend_group, self.writer, self.caches)
        self.deployer = Deployer(self.aws, applier, self.states, self.settings, self.clock)
        self.scope = Scope(self.inventory, self.backend_group, self.settings)
        self.node_rules = NodeRules(self.aws, self.caches, self.settings, self.clock, self.scope.sees_all_users_of)
        self._named = NamedWatches(environment.watch_client, self._named_changed) if environment.watch_client else None
        self._dependencies: list[Dependencies] = []
        self._subscriptions: list[Callable[[], None]] = []
        self.subscribe(BINDING, self.node_rules.binding_changed)
        for cache in self.caches:
            self.subscribe(cache.kind, partial(self.statuses.changed, cache.kind), replay=False)

    def subscribe(self, kind: Kind[T], handler: Handler[T], *, replay: bool = True) -> Callable[[], None]:
        """When this returns, the handler has processed every cached object. It hears of changes until `close`."""
        self._subscriptions.append(self.caches[kind].subscribe(handler, replay=replay))
        return self._subscriptions[-1]

    def dependencies(self, wake: Callable[[str, bool], None]) -> Dependencies:
        """Views for one queue's keys. Pods are left out: they have their own watcher."""
        found = Dependencies(self.caches, self._named.get if self._named else self.writer.get, wake)
        self._dependencies.append(found)
        for cache in self.caches:
            if cache.kind is not POD:
                self.subscribe(cache.kind, partial(found.changed, cache.kind), replay=False)
        return found

    def _named_changed(self, kind: Kind[T], old: T | None, new: T | None, initial: bool) -> None:
        for dependencies in self._dependencies:
            dependencies.changed(kind, old, new, initial)

    def find(self, ref: Ref) -> Object | None:
        return next((cache.get(ref.key) for cache in self.caches if cache.kind.name == ref.kind), None)

    def forget(self, stack_id: StackId) -> None:
        """For a stack that no object belongs to any more."""
        self.inventory.forget(stack_id)
        self.states.forget(stack_id)
        self.backend_group.unclaim(stack_id)

    def drop_unread_watches(self) -> None:
        if self._named:
            self._named.keep_only(lambda kind, key: any(found.is_read(kind, key) for found in self._dependencies))

    def close(self) -> None:
        for cancel in self._subscriptions:
            cancel()
        if self._named:
            self._named.keep_only(lambda kind, key: False)
