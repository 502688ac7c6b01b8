"""One test's world: a namespace in the shared control plane, an AWS account of its own, and controllers."""

import contextlib
import itertools
import logging
import time
from types import SimpleNamespace

from controller.commands.run import command
from pkg.runtime.clock import SkippingClock
from pkg.sandbox.account import Sandbox
from tests.harness import admissions, manifests, quiet, rbac
from tests.harness.account import Account
from tests.harness.admin_api import ApiError
from tests.harness.cli import lbc
from tests.harness.iam import ShippedRole
from tests.harness.kubelet import Kubelet
from tests.harness.process import Process
from tests.harness.waiting import wait_for

_serial = itertools.count(1)
_CLUSTER_SCOPED = ("IngressClass", "IngressClassParams", "GatewayClass", "Node")
# Owners come before what they would make again.
_NAMESPACED = ("Deployment", "StatefulSet", "ReplicaSet", "Ingress", "Service", "TargetGroupBinding", "Pod")
_NAMESPACED += ("EndpointSlice", "Endpoints", "Gateway", "HTTPRoute", "GRPCRoute", "TCPRoute", "ListenerSet")
_NAMESPACED += ("UDPRoute", "TLSRoute", "ReferenceGrant", "LoadBalancerConfiguration", "TargetGroupConfiguration")
_NAMESPACED += ("ListenerRuleConfiguration", "ALBTargetControlConfig", "GlobalAccelerator", "BackendTLSPolicy")


def parse(*flags):
    """The Options that `lbc run` would make of these flags."""
    from controller.commands.options import options_from

    return options_from(command.make_context("run", list(flags)))


class Lab(logging.Handler):
    """
        def test_an_ingress_gets_a_load_balancer(lab):
            lab.start()
            lab.apply(deployment(), service(), ingress())
            lab.settle()
            assert lab.get("Ingress", "web")["status"]["loadBalancer"]["ingress"]

    `sandbox` is the AWS account, `aws` a view of it, and `api` the cluster's admin client. `clock.skip(seconds)`
    moves the time of the account and of in-process controllers, but not that of the Lease. Controllers have
    upstream's RBAC, may read Secrets in the lab's namespaces, and keep their Lease and state in `namespace`.
    `records` holds their log.
    """

    def __init__(self, plane, folder, wipe=True, beside=None, cluster_name=None):
        """With `beside`, it is a second cluster in that lab's account, with a node of its own."""
        super().__init__()
        self.wipe = wipe
        self.plane, self.api, self.folder = plane, plane.api, folder
        self.clock = beside.clock if beside else SkippingClock()
        self.sandbox = beside.sandbox if beside else Sandbox(clock=self.clock.monotonic)
        self.cluster_name = cluster_name or self.sandbox.cluster_name
        self.sandbox.drain_seconds = 0
        self.sandbox.quota_values["CapacityUnitsLimitExceeded"] = 10_000
        self.aws = Account(self.sandbox)
        nodes = self.sandbox
        if beside:
            node = self.aws.add_cluster(self.cluster_name)
            nodes = SimpleNamespace(nodes=[node], assign_pod_ip=self.sandbox.assign_pod_ip)
        self.kubelet = Kubelet(plane, nodes)
        self.namespace = f"lab-{next(_serial)}"
        self.user = f"system:serviceaccount:{rbac.ACCOUNTS}:{self.namespace}"
        self.apps, self.processes, self.records, self._labelled = [], [], [], []

    def __enter__(self):
        logging.getLogger("lbc").addHandler(self)
        logging.getLogger("lbc").setLevel(logging.INFO)
        self.add_namespace(self.namespace)
        self.token = self.plane.service_account_token(rbac.ACCOUNTS, self.namespace)
        self.api.apply(manifests.ingress_class())
        self.kubelet.start()
        return self

    def __exit__(self, *_):
        for app in list(self.apps):
            self.stop(app)
        for process in self.processes:
            process.kill()
            process.wait()
        self.kubelet.stop()
        self.sandbox.close()
        logging.getLogger("lbc").removeHandler(self)
        admissions.unregister(self.plane)
        if self.wipe:
            self._wipe()
        assert not self.sandbox.crashes and not self.kubelet.crashes
        assert not (crashes := self.logged("unexpected error")), crashes[0]["stacktrace"]

    def emit(self, record):
        line = {"level": record.levelname.lower(), "msg": record.getMessage()} | getattr(record, "fields", {})
        self.records.append(line | ({"stacktrace": self.format(record)} if record.exc_info else {}))

    def logged(self, text):
        """The log lines, as dicts, of all controllers whose message contains `text`."""
        lines = [*self.records, *(line for process in self.processes for line in process.logs())]
        return [line for line in lines if text in line["msg"]]

    # Controllers

    def flags(self, webhooks=False):
        """What every controller gets. A test's own flags come later, and so win."""
        return [
            f"--cluster-name={self.cluster_name}",
            f"--aws-region={self.sandbox.region}",
            f"--aws-vpc-id={self.sandbox.vpc_id}",
            f"--kubeconfig={self.plane.kubeconfig_for(self.token)}",
            f"--leader-election-namespace={self.namespace}",
            "--aws-rate-scale=0",
            "--keep-old-rules-for=0s",
            "--health-probe-bind-addr=127.0.0.1:0",
            "--metrics-bind-addr=127.0.0.1:0",
            f"--webhook-bind-address={'127.0.0.1' if webhooks else '0'}",
            "--webhook-bind-port=0",
            f"--webhook-cert-dir={self.plane.cert_dir}",
        ]

    def build(self, *flags, webhooks=False, tuning=None, **arguments):
        """An App that is not started yet. `tuning` replaces fields of its Tuning; `arguments` go to App."""
        from dataclasses import replace

        from controller.daemon.app import App

        options = parse(*self.flags(webhooks), *flags)
        options = replace(options, tuning=replace(options.tuning, **tuning or {}))
        self.apps.append(App(options, clock=self.clock, transport=self.sandbox.send, **arguments))
        return self.apps[-1]

    def start(self, *flags, webhooks=False, **arguments):
        """Runs a controller in this process, and returns its App once it is ready, and leads unless another does.

        With `webhooks`, the API server sends it all admissions. `--aws-rate-scale=1` switches the rate limits on.
        """
        app = self.build(*flags, webhooks=webhooks, **arguments)
        app.start()
        wait_for(lambda: app.failure or not app.unready())
        assert not app.failure
        wait_for(lambda: app.pipeline or self.leader() not in (None, app.election.identity))
        if webhooks:
            admissions.register(self.plane, app.server.ports["webhooks"])
        return app

    def stop(self, app):
        self.apps.remove(app)
        app.stop()

    def restart(self, *flags, **arguments):
        """Stops every in-process controller, and starts a new one."""
        for app in list(self.apps):
            self.stop(app)
        admissions.unregister(self.plane)
        return self.start(*flags, **arguments)

    def spawn(self, *flags, webhooks=False, wait=True, variables=None):
        """Runs `lbc run` as a process, which reaches the account over HTTP. `settle` cannot see into it."""
        log_file = self.folder / f"controller-{len(self.processes)}.log"
        variables = {"AWS_ACCESS_KEY_ID": "controller"} | (variables or {})
        process = Process([*self.flags(webhooks), *flags], log_file, self.sandbox.serve(), variables)
        self.processes.append(process)
        if wait:
            wait_for(process.ready, 60)
            if webhooks:
                admissions.register(self.plane, process.ports["webhooks"])
        return process

    def cli(self, *arguments, kubeconfig=None):
        """Runs a read-only command against this cluster and account, by default with the controller's rights."""
        variables = {"AWS_ENDPOINT_URL": self.sandbox.serve(), "AWS_ACCESS_KEY_ID": "commands"}
        namespace = [] if arguments[0] in ("doctor", "list") else ["-n", self.namespace]
        other_user = [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
        return lbc(*arguments, *self.flags()[:6], *namespace, *other_user, env=variables)

    def restrict(self, *policies):
        """Puts the controllers under these policies of config/iam, and returns their role."""
        # One in this process signs with the key `sandbox`, or not at all.
        return ShippedRole(self.sandbox, ["controller", "sandbox", ""], policies)

    def restrict_commands(self, *policies):
        """The same for `cli`."""
        return ShippedRole(self.sandbox, ["commands"], policies)

    def leader(self):
        """The identity of the Lease's holder, or None."""
        lease = self.get("Lease", "aws-load-balancer-controller-leader")
        return (lease and lease["spec"].get("holderIdentity")) or None

    def settle(self, patience=3, timeout=40):
        """Waits until the cluster is at rest, the caches equal it, and the leader's queues are idle.

        Work that is due within `patience` seconds is done too, by skipping the clock ahead. With more than the
        default, all of that time passes.
        """
        deadline, horizon = time.monotonic() + timeout, self.clock.monotonic() - time.monotonic() + patience
        before = writes_at_rest = None
        while True:
            app = wait_for(
                lambda: next((app for app in self.apps if app.pipeline and app.pipeline.started.is_set()), None)
            )
            queues = {workers.name: workers.queue for workers in app.pipeline.workers}
            lag = next((f"the queue {name} is busy" for name, queue in queues.items() if not queue.idle), None)
            due = min((due for queue in queues.values() if (due := queue.next_due()) is not None), default=None)
            is_due = due is not None and self.clock.monotonic() - time.monotonic() + due <= horizon
            # After a write the cluster comes to rest first, or a slow watch would use up the skipped time.
            if not lag and is_due and writes_at_rest == len(self.sandbox.writes()):
                self.clock.skip(max(due, 0))
                lag = "work is due"
            if not lag:
                found, objects = quiet.versions(self.api, app)
                lag = quiet.cluster_lag(self.api, objects, app.options.settings.watch_namespace)
                lag = lag or (found != quiet.cached_versions(app) and "the caches are behind")
                # Twice the same: a handler may not have run yet when its cache already shows the change.
                if not lag and found == before and all(queue.idle for queue in queues.values()):
                    writes_at_rest = len(self.sandbox.writes())
                    if not is_due:
                        self.clock.skip(max(0, horizon - self.clock.monotonic() + time.monotonic()) * (patience > 3))
                        return
                before = None if lag else found
            else:
                before = None
            assert time.monotonic() < deadline, f"nothing settles: {lag or 'objects keep changing'}"
            time.sleep(0.01)

    # The cluster

    def add_namespace(self, name, labels=None):
        """Also relabels one. A namespace outlives its test, so derive the name from `namespace`."""
        self.api.apply({"kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        self.api.apply(rbac.secret_reader(name))
        self._labelled += [name] * bool(labels)
        return name

    def forbid_secrets(self):
        self.delete("RoleBinding", "secret-reader")

    def apply(self, *objects):
        """Returns the last as stored. `api.warnings` then has its admission warnings."""
        stored = [self.api.apply(self._placed(obj)) for obj in objects]
        return stored[-1]

    def get(self, kind, name, namespace=None):
        return self.api.get(kind, namespace or self.namespace, name)

    def list(self, kind, namespace=None):
        return self.api.list(kind, namespace or self.namespace)

    def patch(self, kind, name, body, subresource=None, namespace=None):
        return self.api.patch(kind, namespace or self.namespace, name, body, subresource)

    def delete(self, kind, name, namespace=None):
        self.api.delete(kind, namespace or self.namespace, name)

    def events(self, name, namespace=None):
        return [event for event in self.list("Event", namespace) if event["involvedObject"]["name"] == name]

    def warnings(self, name, namespace=None):
        """The messages of our Warning events about objects of this name."""
        ours = [event for event in self.events(name, namespace) if event["source"].get("component") == "lbc"]
        return [event["message"] for event in ours if event["type"] == "Warning"]

    def api_writes(self):
        """What the controllers have written to the cluster, the Lease aside."""
        return [
            request
            for request in self.plane.requests_by(self.user)
            if request.is_write and request.resource != "leases"
        ]

    def leftovers(self):
        """Whatever a controller made, in AWS or in the cluster, that still exists."""
        call = self.sandbox.call
        found = [item["LoadBalancerArn"] for item in call("elbv2", "DescribeLoadBalancers")["LoadBalancers"]]
        groups = call("elbv2", "DescribeTargetGroups")["TargetGroups"]
        for arn in (group["TargetGroupArn"] for group in groups):
            if _made_by_us(call("elbv2", "DescribeTags", ResourceArns=[arn])["TagDescriptions"][0]):
                found.append(arn)
        for group in call("ec2", "DescribeSecurityGroups")["SecurityGroups"]:
            if _made_by_us(group):
                found.append(f"security group {group['GroupName']}")
            elif "elbv2.k8s.aws/" in str(group.get("IpPermissions")):
                found.append(f"rules in {group['GroupName']}")
        bindings = [item["metadata"] for item in self.api.list("TargetGroupBinding")]
        found += [f"binding {item['name']}" for item in bindings if "k8s.aws" in str(item.get("labels"))]
        return found + [f"ConfigMap {item['metadata']['name']}" for item in self.list("ConfigMap")]

    def _placed(self, obj):
        if obj["kind"] in (*_CLUSTER_SCOPED, "Namespace"):
            return obj
        return obj | {"metadata": {"namespace": self.namespace} | obj["metadata"]}

    def _wipe(self):
        """Deletes objects directly, since deleting a namespace takes seconds."""
        for name in self._labelled:
            self.api.apply({"kind": "Namespace", "metadata": {"name": name, "labels": {}}})
        dirty = True
        while dirty:
            dirty = False
            for kind in (*_NAMESPACED, *_CLUSTER_SCOPED):
                for metadata in (item["metadata"] for item in self.api.list(kind)):
                    where = metadata.get("namespace"), metadata["name"]
                    if where != ("default", "kubernetes"):
                        dirty = True
                        self.api.delete(kind, *where, grace=0)
                        if metadata.get("finalizers"):
                            with contextlib.suppress(ApiError):
                                self.api.patch(kind, *where, {"metadata": {"finalizers": None}})


def _made_by_us(resource):
    return any(tag["Key"] == "elbv2.k8s.aws/cluster" for tag in resource.get("Tags", []))
