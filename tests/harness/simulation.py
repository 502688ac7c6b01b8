"""The whole pipeline on one thread, with a cluster in memory and a clock that only the test moves.

It is for tests that need thousands of passes, or a look at the account after each single write. The account is the
sandbox's, called without HTTP. What needs a real API server uses the `lab` fixture.
"""

import contextlib
import copy
import json
import logging
import pickle
from collections import deque
from functools import cache, lru_cache, partial
from unittest import mock

import botocore.exceptions

from controller.daemon.pipeline import Pipeline
from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.operations import OPERATIONS, is_write
from pkg.aws.sessions import Connection
from pkg.deploy.environment import Environment
from pkg.k8s.core import CONFIG_MAP, EVENT, SECRET
from pkg.k8s.names import ObjectName
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.fence import Fence
from pkg.runtime.tuning import Tuning
from pkg.sandbox import services
from pkg.sandbox.account import AwsFault, Call, Sandbox
from pkg.sandbox.wire import operation_model
from pkg.tools.manifests.memory_api import MemoryApi
from pkg.watched_kinds import watched_kinds
from tests.harness import manifests
from tests.harness.account import Account
from tests.harness.iam import ShippedRole

NAMESPACE = "shop"
_CLUSTER_SCOPED = ("IngressClass", "IngressClassParams", "GatewayClass", "Node", "Namespace")
# The parts of an account that the controller writes, and of which a read may show an earlier state.
_WRITTEN = ("load_balancers", "load_balancer_arns", "target_groups", "target_group_arns", "listeners", "rules")
_WRITTEN += ("security_groups", "security_group_ids", "tags", "certificates", "accelerators", "endpoint_services")


class Crash(BaseException):
    """Raised from a hook, it ends the controller as a kill would. A new one starts."""


class ManualClock(Clock):
    def __init__(self):
        self.seconds = 1000.0
        self.epoch = 1_800_000_000

    def skip(self, seconds):
        self.seconds += seconds

    def now(self):
        return self.epoch + self.seconds

    def monotonic(self):
        return self.seconds


class Cluster(MemoryApi):
    """Manifests are as `tests.harness.manifests` makes them. Those without a namespace go into NAMESPACE."""

    def __init__(self, settings):
        super().__init__(self._changed_object)
        self.caches = Caches(watched_kinds(settings))
        self.kinds = {kind.name: kind for kind in (SECRET, CONFIG_MAP, *(cache.kind for cache in self.caches))}
        self.after_write = []
        self.events = []
        for cache_of_kind in self.caches:
            cache_of_kind.synced.set()
        self.apply(manifests.ingress_class())

    def _changed_object(self, kind, obj, gone):
        if kind in self.caches:
            self.caches[kind].observe(obj, deleted=gone)
        for hook in self.after_write:
            hook()

    def create(self, kind, body):
        if kind is EVENT:
            return self.events.append(body)
        return super().create(kind, body)

    def get(self, kind, name):
        """A reader may decode an object as another type than the cache does."""
        stored_as = next((known for known in self.kinds.values() if known.plural == kind.plural), kind)
        body = self.body(stored_as, str(name))
        return kind.decode(json.dumps(body).encode()) if body else None

    def _place(self, kind, name, namespace):
        return self.kinds[kind], ObjectName("" if kind in _CLUSTER_SCOPED else namespace or NAMESPACE, name)

    def stored(self, kind, name, namespace=None):
        kind, key = self._place(kind, name, namespace)
        return self.body(kind, str(key))

    def apply(self, *objects):
        """Like `kubectl apply`, it keeps the status, the finalizers and the controller's annotation."""
        for obj in objects:
            given = obj["metadata"]
            kind, key = self._place(obj["kind"], given["name"], given.get("namespace"))
            old = self.body(kind, str(key)) or {"metadata": {}}
            ours = {
                k: v for k, v in old["metadata"].get("annotations", {}).items() if k in ("lbc/status", "lbc/member-of")
            }
            metadata = old["metadata"] | given | {"annotations": ours | given.get("annotations", {})}
            self.put(kind, old | obj | {"metadata": metadata | {"namespace": key.namespace}})

    def remove(self, kind, name, namespace=None):
        self.delete(*self._place(kind, name, namespace))

    def keys(self, kind):
        return [key for its_kind, key in self._bodies if its_kind is kind]

    def status(self, name, kind="Ingress", namespace=None):
        """What its annotation `lbc/status` says."""
        return json.loads(self.stored(kind, name, namespace)["metadata"]["annotations"].get("lbc/status", "{}"))

    def warnings(self, name):
        about = (event for event in self.events if event["involvedObject"]["name"] == name)
        return [event["message"] for event in about if event["type"] == "Warning"]


class _Client:
    """Takes the place of a boto3 client."""

    def __init__(self, service, answer=None):
        self.service = service
        self.answer = answer

    def __getattr__(self, operation):
        return partial(self.answer, self.service, operation)


class _Clients(dict):
    """Takes the place of `pkg.aws.sessions.Clients`."""

    other_regions = {}  # the running simulation's

    def in_other_regions(self, service):
        return {region: {service: _Client(service, answer)} for region, answer in self.other_regions.items()}


@cache
def _aws():
    """One for all simulations, since a boto3 session takes long to make."""
    aws = Aws(Connection("us-west-2", retries=0, transport=lambda request: None), Limiter((), Clock()))
    clients = _Clients({service: _Client(service) for service in OPERATIONS})
    aws._clients = clients
    return aws, clients


class Simulation(logging.Handler):
    """`sandbox.before_call` and `sandbox.after_call` work as usual. Reads lag writes by `lag` seconds."""

    def __init__(self, audit_period=0, beside=None, cluster_name="demo", **settings):
        """With `beside`, it is a second cluster in that simulation's account."""
        super().__init__()
        self.clock = beside.clock if beside else ManualClock()
        self.sandbox = beside.sandbox if beside else Sandbox(clock=self.clock.monotonic)
        self.sandbox.seconds_to_healthy = 3
        self.sandbox.drain_seconds = 2
        self.sandbox.quota_values["CapacityUnitsLimitExceeded"] = 10_000
        self.settings = Settings(cluster_name, self.sandbox.vpc_id, **{"keep_old_rules_for": 0} | settings)
        self.aws = Account(self.sandbox)
        self.cluster = Cluster(self.settings)
        self.lag = 0
        self.other_regions = {}  # by name: a simulation whose account stands for ours in that Region
        self.most_passes = 300  # at one moment
        self.records = []
        self._tuning = Tuning(audit_period=audit_period)
        self._past = deque()  # each write's time, and the account as it was just before
        _restored.cache_clear()  # a read can change what it is shown, as when it has a certificate issued
        self._addresses = {}
        self._node = self.sandbox.nodes[0]
        if beside:
            self._node = self.aws.add_cluster(cluster_name)
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        node = {"metadata": {"name": self._node.name}, "spec": {"providerID": self._node.provider_id}, "status": ready}
        self.cluster.apply({"kind": "Node"} | node)
        self.pipeline = None
        self.restart()

    def restart(self):
        if self.pipeline:
            self.pipeline.stop()
        environment = Environment(self.settings, self.cluster.caches, self.cluster, _aws()[0], self.clock, self._tuning)
        self.pipeline = Pipeline(environment, Fence(self.clock))

    def restrict(self, *policies):
        """Puts this cluster's controller under these policies of config/iam, and returns its role."""
        return ShippedRole(self.sandbox, [self.settings.cluster_name], policies)

    def share_lag_of(self, other):
        """Has each cluster's reads lag the other's writes too."""
        self._past = other._past

    def add_backend(self, name, namespace=NAMESPACE, *, target_port=8080, healthy=True, service=None):
        """A Service with one ready pod. It may exist already. Returns the pod's address."""
        if (namespace, name) not in self._addresses:
            self._addresses[namespace, name] = self.sandbox.assign_pod_ip(self._node.name)
        address = self._addresses[namespace, name]
        failing = self.sandbox.failing_targets
        (failing.discard if healthy else failing.add)(address)
        service = service or manifests.service(name)
        ports = [port | {"targetPort": target_port, "protocol": "TCP"} for port in service["spec"]["ports"]]
        pod = manifests.pod(name, app=name, nodeName=self._node.name)
        pod["status"] = {"conditions": [{"type": "ContainersReady", "status": "True"}]}
        endpoints = {
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "ports": [{"name": port["name"], "port": target_port} for port in ports],
            "endpoints": [{"addresses": [address], "targetRef": {"kind": "Pod", "name": name}}],
        }
        for obj in (pod, service | {"spec": service["spec"] | {"ports": ports}}, endpoints):
            self.cluster.apply(obj | {"metadata": obj["metadata"] | {"namespace": namespace}})
        return address

    def audit(self):
        """Begins one now. `run` sees it through."""
        with self._running():
            self.pipeline.audit._run("audit")

    def run(self, seconds):
        """Lets that much time pass, and has each key's pass made when it is due."""
        end = self.clock.monotonic() + seconds
        with self._running():
            while True:
                self._work_until_idle()
                left = end - self.clock.monotonic()
                if left <= 0:
                    return
                dues = [due for workers in self.pipeline.workers if (due := workers.queue.next_due()) is not None]
                self.clock.skip(max(min([left, *dues]), 1e-6))

    def _work_until_idle(self):
        for _ in range(self.most_passes):
            try:
                if not any(workers.step() for workers in self.pipeline.workers):
                    return
            except Crash:
                self.restart()
        raise AssertionError("the controller is never idle")

    def lose_state(self):
        """Deletes the state ConfigMaps, and starts a leader that has never seen them."""
        for key in self.cluster.keys(CONFIG_MAP):
            self.cluster.delete(CONFIG_MAP, ObjectName(*key.split("/")))
        self.restart()

    def leftovers(self):
        """Whatever a controller has made that still exists."""
        with self.sandbox.locked() as account:
            tables = account.load_balancers, account.target_groups, account.security_groups, account.certificates
            ours = [key for table in tables for key in table if "elbv2.k8s.aws/cluster" in account.tags.of(key)]
            ours += [*account.accelerators, *account.endpoint_services]
            ours += [arn for arn in account.rules if "elbv2.k8s.aws/cluster" in account.tags.of(arn)]
        return [*ours, *self.aws.node_rules(), *self.sandbox.cnames()]

    def deploy(self, *objects, seconds=15):
        self.cluster.apply(*objects)
        self.run(seconds)

    def writes(self):
        return self.sandbox.writes()

    def emit(self, record):
        self.records.append({"msg": record.getMessage()} | getattr(record, "fields", {}))
        if record.exc_info:
            raise Unexpected(self.format(record)) from record.exc_info[1]

    @contextlib.contextmanager
    def _running(self):
        logger = logging.getLogger("lbc")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        for client in _aws()[1].values():
            client.answer = self._answer
        _aws()[1].other_regions = {region: other._answer for region, other in self.other_regions.items()}
        # Only the retries' sleep is replaced, or any thread that sleeps would move our clock.
        skipping = mock.Mock(sleep=self.clock.skip)
        try:
            with mock.patch("tenacity.nap.time", skipping), mock.patch.object(logger, "propagate", False):
                yield
        finally:
            logger.removeHandler(self)

    def _answer(self, service, operation, /, **params):
        model = _model(service, operation)
        call = Call(service, model.name, params, self.clock.monotonic(), self.sandbox.account_id)
        call.access_key = self.settings.cluster_name
        self.sandbox.calls.append(call)
        try:
            for hook in list(self.sandbox.before_call):
                hook(call)
            with self.sandbox.locked() as account:
                seen = self._remembering(account) if is_write(model.name) else self._lagging(account)
                reply = pickle.loads(pickle.dumps(services.perform(seen, service, model, params)))
            for hook in list(self.sandbox.after_call):
                hook(call)
        except AwsFault as fault:
            call.error = fault.code
            error = {"Error": {"Code": fault.code, "Message": fault.message}}
            status = {"ResponseMetadata": {"HTTPStatusCode": fault.status}}
            raise botocore.exceptions.ClientError(error | status, model.name) from None
        return reply

    def _remembering(self, account):
        if self.lag:
            # A read brings a certificate's status up to date, and one that lags has done so only in its copy.
            services.perform(account, "acm", _model("acm", "ListCertificates"), {})
            self._past.append((account.now, pickle.dumps({name: getattr(account, name) for name in _WRITTEN})))
        return account

    def _lagging(self, account):
        while self._past and self._past[0][0] + self.lag <= account.now:
            self._past.popleft()
        if not self._past:
            return account
        earlier = copy.copy(account)
        vars(earlier).update(_restored(self._past[0][1]))
        return earlier


class Unexpected(BaseException):
    """The controller has logged an exception. No handler of its own may swallow this."""


_model = cache(operation_model)
_restored = lru_cache(maxsize=1)(pickle.loads)
