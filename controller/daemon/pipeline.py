"""The reconcilers of one leadership, and their workers.

Constructing it subscribes every handler, and a subscription returns only when the handler has processed every cached
object. Workers are started after that, and only once every first list has ended.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial

from controller.daemon.audit import Audit
from controller.daemon.health_watch import HealthWatch
from controller.reconcilers.binding import BindingReconciler
from controller.reconcilers.binding_report import BindingReporter
from controller.reconcilers.conditions import ConditionStatuses
from controller.reconcilers.gateway import GatewaySource
from controller.reconcilers.gateway_parts import GatewayParts
from controller.reconcilers.ingress import IngressSource
from controller.reconcilers.plan_annotation import PlanAnnotations
from controller.reconcilers.reporting import DryRunReporter, Reporter
from controller.reconcilers.service import ServiceSource
from controller.reconcilers.source import Source
from controller.reconcilers.stack import StackReconciler
from controller.reconcilers.stack_pass import StackServices
from controller.reconcilers.status_annotations import StatusAnnotations
from pkg.aws.certificates import CertificateInventory
from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.aws.targets import TargetInventory
from pkg.backend.execute import executor_type
from pkg.backend.gates import Gates
from pkg.backend.poller import GatePoller
from pkg.backend.resolver import selection
from pkg.backend.services import TargetServices
from pkg.deploy.environment import Environment
from pkg.deploy.execute.executor import Clients, Executor, Recorder
from pkg.deploy.loop import Deployer
from pkg.deploy.observe.observer import Observer
from pkg.deploy.plan.decision import PlanOptions
from pkg.deploy.resources.kinds import KINDS, StackTypes, accelerator_kinds
from pkg.deploy.state_store import StateStore
from pkg.gateway.flavours import flavours
from pkg.journal.journal import Journal
from pkg.journal.targets import TargetJournal
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.meta import Object
from pkg.k8s.pods import POD
from pkg.model.owner import UNKNOWN_OWNER
from pkg.model.stack import StackId
from pkg.networking.backend_group import BackendGroup
from pkg.networking.discovery import Discovery
from pkg.networking.interfaces import Interfaces
from pkg.networking.node_needs import NodeNeeds
from pkg.networking.node_rules import NodeRules
from pkg.networking.scope import Scope
from pkg.runtime.events import Events
from pkg.runtime.fence import Fence
from pkg.runtime.log import Log
from pkg.runtime.status import Statuses
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.view import View, why_unreadable
from pkg.runtime.workers import MAX_BACKOFF
from pkg.runtime.writer import Writer

log = Log("pipeline")
_STOP_SECONDS = 5.0
_WITHOUT_ACCELERATORS = ("cn-", "us-gov-", "us-iso", "eu-isoe-")  # the starts of Regions' names


class Pipeline:
    """A new leadership gets a new one, and so trusts nothing old."""

    def __init__(self, environment: Environment, fence: Fence) -> None:
        self._environment = environment
        self._fence = fence
        if environment.dry_run:
            fence.close()
        self._make_cluster_services()
        self._make_aws_services()
        self.stacks = [self._stack_reconciler(source, self.inventory, workers) for source, workers in self._sources()]
        self._balancer_stacks = list(self.stacks)
        if self.discovery.accelerators:
            self.stacks.append(self._accelerator_reconciler(self.discovery.accelerators))
        self.bindings = self._binding_reconciler()
        self.audit = Audit(
            environment,
            self.stacks,
            self.bindings,
            self.backend_group,
            self.node_rules,
            self.scope,
            before_audit=(self.subscriptions.drop_unread_watches, self.interfaces.forget, self.certificates.audit),
        )
        self.workers = [*self.bindings.workers, *(reconciler.workers for reconciler in self.stacks)]
        if flavours(self.settings) and not environment.dry_run:
            parts = GatewayParts(self.settings, self.subscriptions, self.writer, self.events, self._gateway_statuses)
            self.workers.append(parts.workers)
        self.workers.append(self.audit.workers)
        if environment.tuning.audit_period and not environment.dry_run:
            watch = HealthWatch(environment, self.aws, self.targets, self.events, self._owner_of)
            self.subscriptions.subscribe(BINDING, watch.binding_changed)
            self.workers.append(watch.workers)
        if not environment.dry_run:
            self.workers += [self.statuses.workers, self.events.workers]
        for cache in self.caches:
            self.subscriptions.subscribe(cache.kind, self._warn_if_unreadable)
        self._stopped = threading.Event()
        self.started = threading.Event()

    def _make_cluster_services(self) -> None:
        environment = self._environment
        self.settings = environment.settings
        self.caches = environment.caches
        self.writer = Writer(environment.api, self.caches, self._fence)
        self.view = View(self.caches, self.writer.get)  # for reads that are to wake nobody
        self.statuses = Statuses(self.caches, self.writer, environment.clock)
        self.events = Events(self.caches, self.writer, environment.clock, environment.tuning.state_namespace)
        keeps_journal = environment.keeps_journal and not environment.dry_run
        self._journal = Journal(self.caches, self.writer.get, self.events, environment.clock, enabled=keeps_journal)
        self.subscriptions = Subscriptions(self.caches, self.writer.get, environment.watch_client)
        self._gateway_statuses = ConditionStatuses(self.statuses, environment.clock)
        for cache in self.caches:
            self.subscriptions.subscribe(cache.kind, partial(self.statuses.changed, cache.kind), replay=False)

    def _make_aws_services(self) -> None:
        environment, settings, clock = self._environment, self.settings, self._environment.clock
        self.aws = environment.aws.writing(self._fence)
        self.inventory = Inventory(self.aws, settings, clock, KINDS)
        self.targets = TargetInventory(clock)
        self.backend_group = BackendGroup(
            self.aws, self.inventory, self.caches, settings, clock, self._initial_sync_done
        )
        self.certificates = CertificateInventory(self.aws, settings, clock)
        self.states = StateStore(self.writer, environment.tuning.state_namespace, settings.cluster_name)
        self.discovery = Discovery(
            self.aws, self.inventory, self.certificates, self.backend_group, settings, clock, self.states.get
        )
        self.interfaces = Interfaces(self.aws, settings, self.discovery.vpc_subnets)
        self.scope = Scope(self.inventory, self.backend_group, settings)
        needs = NodeNeeds(self.caches[BINDING], clock, self.scope.sees_all_users_of, self._stacks_have_their_bindings)
        self.subscriptions.subscribe(BINDING, needs.binding_changed)
        self.node_rules = NodeRules(self.aws, needs, settings, clock)
        if self._manages_accelerators():
            self.discovery.accelerators = Inventory(self.aws, settings, clock, accelerator_kinds())
        self._deployer = self._make_deployer()

    def _manages_accelerators(self) -> bool:
        if not self.settings.enabled("GlobalAcceleratorController"):
            return False
        if self.aws.region.startswith(_WITHOUT_ACCELERATORS):
            message = "GlobalAcceleratorController has no effect: AWS has no accelerators here"
            log.warning(message, region=self.aws.region)
            return False
        return True

    def _make_deployer(self) -> Deployer:
        environment, settings, clock = self._environment, self.settings, self._environment.clock
        states = self.states
        stack_types = StackTypes(
            settings,
            self.aws,
            self.inventory,
            self.backend_group,
            self.certificates,
            states,
            self.discovery.accelerators,
            environment.caches,
        )
        observer = Observer(
            settings=settings,
            aws=self.aws,
            facts=environment.wrap_facts(self.discovery),
            targets=self.targets,
            states=states,
            caches=self.caches,
            select=partial(selection, view=self.view, pods=self.caches[POD], settings=settings),
            clock=clock,
            node_rules_admit=None if environment.dry_run else self.node_rules.admit,
        )
        clients = Clients(self.aws, self.writer, states, self.targets, settings, clock)
        new_executor = partial(Recorder if environment.dry_run else Executor, clients)
        options = PlanOptions(
            settings,
            waits=not environment.dry_run,
            holds_breaches=environment.holds_breaches,
            judges_all_as_new=environment.judges_all_as_new,
        )
        return Deployer(stack_types.of, observer, new_executor, options)

    def _accelerator_reconciler(self, inventory: Inventory) -> StackReconciler:
        from controller.reconcilers.accelerator import AcceleratorSource

        tuning = self._environment.tuning
        source = AcceleratorSource(self.caches, ConditionStatuses(self.statuses, self._environment.clock))
        return self._stack_reconciler(source, inventory, tuning.accelerator_workers, tuning.accelerator_max_backoff)

    def inventory_of(self, stack_id: StackId) -> Inventory:
        return self.discovery.inventory_of(stack_id)

    def _initial_sync_done(self) -> bool:
        return all(reconciler.initial_sync_done for reconciler in self._balancer_stacks)

    def _stacks_have_their_bindings(self) -> bool:
        return all(reconciler.has_made_its_bindings for reconciler in self._balancer_stacks)

    def _sources(self) -> Iterator[tuple[Source, int]]:
        settings, tuning = self.settings, self._environment.tuning
        plans = PlanAnnotations(self.statuses, self.events)
        yield IngressSource(settings, self.caches, self.statuses, plans), tuning.ingress_workers
        if settings.enabled("EnableServiceController"):
            yield ServiceSource(settings, self.statuses), tuning.service_workers
        for flavour in flavours(settings):
            source = GatewaySource(flavour, self.caches, self._gateway_statuses, plans, self.inventory)
            yield source, tuning.gateway_workers[flavour.name]

    def _stack_reconciler(
        self, source: Source, inventory: Inventory, workers: int, max_backoff: float = MAX_BACKOFF
    ) -> StackReconciler:
        environment, clock = self._environment, self._environment.clock
        annotations = StatusAnnotations(source, self.statuses, enabled=self.settings.status_annotation)
        reporter_type = DryRunReporter if environment.dry_run else Reporter
        reporter = reporter_type(source, self.caches, self.writer, annotations, self.events, clock)
        services = StackServices(
            source, self._deployer, self.writer, reporter, self._journal, environment.observe, self._resync
        )
        return StackReconciler(services, inventory, self.subscriptions, clock, workers, max_backoff)

    def _binding_reconciler(self) -> BindingReconciler:
        environment = self._environment
        services = TargetServices(
            self.settings,
            self.caches,
            environment.clock,
            self.aws,
            self.writer,
            self.targets,
            self.discovery,
            self.interfaces,
            self.node_rules,
        )
        gates = Gates(self.statuses, environment.clock)
        poller = GatePoller(self.caches[POD], self.targets, gates, environment.clock)
        reporter = BindingReporter(
            services,
            self.statuses,
            self.events,
            TargetJournal(self._journal, self._owner_of),
            gates,
            poller,
            self._stack_has_drifted,
            environment.observe_binding,
        )
        executor = executor_type(environment.dry_run)
        return BindingReconciler(
            services, executor, reporter, self.subscriptions, environment.tuning, self._stack_routes_to
        )

    def _resync(self, stack_id: StackId) -> None:
        self.backend_group.forget()
        for binding in self.caches[BINDING].find("stack", str(stack_id)):
            self.bindings.resync(binding)
        try:
            self.certificates.audit()
        except AwsError as error:
            log.warning("cannot read the certificates afresh", stack=stack_id, error=error)

    def _stack_routes_to(self, stack: str, arn: str) -> bool:
        prefix, _, name = stack.partition(":")
        reconcilers = (reconciler for reconciler in self.stacks if reconciler.source.prefix == prefix)
        return any(reconciler.routes_to(name, arn, self.view) for reconciler in reconcilers)

    def _owner_of(self, binding: Binding) -> Object | None:
        """The Ingress, Service or route that asks for its target group. A user's own binding answers for itself."""
        if binding.stack is None:
            return binding
        prefix, _, name = binding.stack.partition(":")
        reconcilers = (reconciler for reconciler in self.stacks if reconciler.source.prefix == prefix)
        owners = (reconciler.owner_of_group(name, binding.spec.target_group_arn) for reconciler in reconcilers)
        return self.caches.find(next(owners, UNKNOWN_OWNER))

    def _stack_has_drifted(self, stack: str) -> None:
        prefix, _, name = stack.partition(":")
        for reconciler in self.stacks:
            if reconciler.source.prefix == prefix:
                reconciler.read_afresh(name)

    def start(self, relisted: Sequence[threading.Event] = ()) -> None:
        threading.Thread(target=self._start_when_synced, args=(relisted,), name="pipeline", daemon=True).start()

    def _warn_if_unreadable(self, old: Object | None, new: Object | None, initial: bool) -> None:
        if new and new.unreadable:
            self.events.warning(new, "Unreadable", str(why_unreadable(new)))

    def _start_when_synced(self, relisted: Sequence[threading.Event]) -> None:
        while not (self.caches.synced and all(event.is_set() for event in relisted)):
            if self._stopped.wait(0.02):
                return
        for workers in self.workers:
            workers.start()
        self.started.set()

    def stop(self) -> bool:
        """Returns whether every pass has ended. The fence keeps one that has not from writing again."""
        self._stopped.set()
        self._fence.close()
        self.subscriptions.close()
        for workers in self.workers:
            workers.queue.close()
        deadline = time.monotonic() + _STOP_SECONDS
        threads = [thread for workers in self.workers for thread in workers.threads if thread.is_alive()]
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in threads)
