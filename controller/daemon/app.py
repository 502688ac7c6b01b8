"""The running controller: informers, the HTTP server, the election, and one Pipeline for each leadership.

A follower has warm caches and answers webhooks. It has no Pipeline, and so nothing that could write.
"""

import dataclasses
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from controller.daemon.options import Options
from controller.daemon.pipeline import Pipeline
from controller.daemon.server import Server
from controller.daemon.watching import Watching
from controller.reconcilers import metrics
from controller.webhooks.listener import WebhookListener
from controller.webhooks.review import Admission
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.limiter import Limiter
from pkg.aws.placement import find_region, find_vpc
from pkg.aws.sessions import Connection
from pkg.backend import metrics as target_metrics
from pkg.deploy.environment import Environment
from pkg.k8s.api import ApiError
from pkg.k8s.client import Client, ConfigurationError
from pkg.model.problems import Obstacle
from pkg.runtime.clock import Clock
from pkg.runtime.election import Election, LeaseTiming
from pkg.runtime.failures import report_unexpected
from pkg.runtime.fence import Fence
from pkg.runtime.log import Log

log = Log("app")
STUCK_SECONDS = 600  # no pass waits for long, so one that lasts this long will never end


class App:
    def __init__(
        self,
        options: Options,
        *,
        watching: Watching | None = None,
        on_failure: Callable[[], None] = lambda: None,
        clock: Clock | None = None,
        transport: Callable[..., Any] | None = None,
        lease_timing: LeaseTiming | None = None,
    ) -> None:
        """`on_failure` is called when the controller cannot start; `failure` then says why."""
        self.options = options
        self._on_failure = on_failure
        self._transport = transport
        self._clock = clock or Clock()
        self._lease_timing = lease_timing or LeaseTiming()
        self._watching = watching or Watching(options)
        self.caches = self._watching.caches
        self.informers = self._watching.informers
        self.server = Server()
        self.webhooks: WebhookListener | None = None
        self.election: Election | None = None
        self.pipeline: Pipeline | None = None  # while leading
        self.failure: str | None = None
        self._started = threading.Event()
        self._stopped = threading.Event()
        self._lock = threading.Lock()

    def start(self) -> None:
        """Returns at once: whatever waits for the cluster or for AWS goes on in the background."""
        for warning in self.options.warnings:
            log.warning(warning)
        try:
            client = self._watching.start()
            self._listen(client)
        except ConfigurationError as error:
            self._fail(str(error))
            return
        threading.Thread(target=self._start_up, args=(client,), name="start-up", daemon=True).start()

    def stop(self) -> None:
        """Ends the leadership first, so that webhooks are answered for as long as we write."""
        with self._lock:
            self._stopped.set()
        if self.election:
            self.election.stop()
        elif self.pipeline:
            _Term(self, self.pipeline).stop()
        if self.webhooks:
            self.webhooks.stop()
        for informer in self.informers:
            informer.stop()
        self.server.stop()

    def unready(self) -> list[str]:
        """Returns the reasons why this replica should get no webhook requests."""
        if self._stopped.is_set():
            return ["stopping"]
        if not self._started.is_set():
            unsynced = [cache for cache in self.caches if not cache.synced.is_set()]
            return [f"{cache.kind.plural} are not listed yet" for cache in unsynced] or ["starting"]
        return ["the webhooks have no certificate"] if self.webhooks and not self.webhooks.settled else []

    def unhealthy(self) -> list[str]:
        """Returns the faults that only a restart can mend."""
        threads = [informer.thread for informer in self.informers]
        threads += [part.thread for part in (self.election, self.webhooks) if part]
        threads.append(self.server.thread)
        pipeline = self.pipeline
        stuck = [
            f"the informer of {informer.kind.plural} keeps failing" for informer in self.informers if informer.broken
        ]
        for workers in pipeline.workers if pipeline else ():
            threads += workers.threads
            if max(workers.running_for(), default=0) > STUCK_SECONDS:
                stuck.append(f"a worker of {workers.name} is stuck")
        dead = [f"the thread {thread.name} has died" for thread in threads if thread.ident and not thread.is_alive()]
        return [] if self._stopped.is_set() or pipeline is not self.pipeline else dead + stuck

    def _listen(self, client: Client) -> None:
        options = self.options
        self.server.start()
        if options.probe_address:
            self.server.serve_probes(options.probe_address, self.unhealthy, self.unready)
        if options.metrics_address:
            self.server.serve_metrics(options.metrics_address)
        if options.webhooks:
            namespace = options.tuning.state_namespace
            self.webhooks = WebhookListener(self.server, options.webhooks, client, namespace, self._clock)

    def _fail(self, reason: str) -> None:
        log.error(f"cannot start: {reason}")
        self.failure = reason
        self._on_failure()

    def _start_up(self, client: Client) -> None:
        try:
            environment = self._connect(client)
            minor = self._await_cluster(client)
            with self._lock:
                if not self._stopped.is_set():
                    self._begin(client, environment, minor)
        except (Obstacle, AwsError) as error:
            self._fail(str(error))
        except Exception as error:
            report_unexpected("start-up")
            self._fail(repr(error))

    def _connect(self, client: Client) -> Environment:
        """Finds the Region and the VPC, and makes the AWS clients. It runs while the first lists arrive."""
        options = self.options
        region, cluster_name = find_region(options.region), options.settings.cluster_name
        connection = Connection(region, options.endpoints, options.retries, self._transport, cluster_name)
        aws = Aws(connection, Limiter(options.limits, self._clock))
        aws.warm_up()
        vpc_id = find_vpc(aws, options.settings.aws_vpc_id, options.vpc_tags)
        settings = dataclasses.replace(options.settings, aws_vpc_id=vpc_id)
        log.info("starting", cluster=settings.cluster_name, region=connection.region, vpc=vpc_id)
        return Environment(settings, self.caches, client, aws, self._clock, options.tuning, client, options.dry_run)

    def _await_cluster(self, client: Client) -> int:
        """Returns the API server's minor version, once every cache is synced."""
        minor = 0
        while not (minor and self.caches.synced) and not self._stopped.is_set():
            try:
                minor = minor or client.minor_version()
            except ApiError as error:
                log.warning("cannot read the API server's version; will retry", error=error)
            self._stopped.wait(0.01 if minor else 2)
        return minor

    def _begin(self, client: Client, environment: Environment, minor: int) -> None:
        metrics.count_objects_in(self.caches)
        if self.webhooks:
            self.webhooks.start(Admission(environment.settings, self.caches, environment.aws, client, minor))
        if lease := self.options.lease:
            # Other replicas judge the lease by real time, whatever clock the work runs on.
            namespace, timing = environment.tuning.state_namespace, self._lease_timing
            lead = partial(self._lead, client, environment)
            self.election = Election(client, namespace, lease, lead, Clock(), timing)
            self.election.start()
        else:
            self._lead(client, environment, Fence(self._clock), stood_by=False)
        self._started.set()

    def _lead(self, client: Client, environment: Environment, fence: Fence, stood_by: bool) -> "_Term":
        """Starts a leadership's Pipeline.

        A standby lists everything again first: its watches may have gone silent, and acting on stale caches would undo
        the last leader's work.
        """
        relisted = []
        if stood_by:
            client.drop_idle_connections()
            relisted = [informer.relist() for informer in self.informers]
        self.pipeline = pipeline = Pipeline(environment, fence)
        pipeline.start(relisted)
        return _Term(self, pipeline)


@dataclasses.dataclass
class _Term:
    """One leadership."""

    app: App
    pipeline: Pipeline

    def stop(self) -> bool:
        self.app.pipeline = None
        quiet = self.pipeline.stop()
        metrics.forget_objects()
        target_metrics.forget_all()
        return quiet
