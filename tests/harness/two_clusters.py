"""Two simulated clusters in one account, under the shipped IAM policy. `blue` makes an ALB; `green` is its guest."""

from collections import Counter

from pkg.sandbox.answering import Incoming, admits, matching_rule
from tests.harness.manifests import ingress, outside_class
from tests.harness.requests import has_working_target
from tests.harness.simulation import Simulation

WWW = "www.example.com"
INVITE = "lbc/guest-clusters"
_CLUSTER = "elbv2.k8s.aws/cluster"


def site(invite=None, paths=None, name="web", host=WWW, **annotations):
    """An Ingress of the owner. Underscores in the names of annotations become hyphens, and `lbc_` becomes `lbc/`."""
    named = {key.replace("lbc_", "lbc/").replace("__", ".").replace("_", "-"): v for key, v in annotations.items()}
    return ingress(name, paths, host=host, annotations=named | ({} if invite is None else {INVITE: invite}))


def visitor(paths=None, **options):
    """An Ingress of the guest."""
    obj = site(None, paths, **options)
    return obj | {"spec": obj["spec"] | {"ingressClassName": "outside"}}


def shares(account, balancer, path="/", host=WWW, port=80, source="10.0.0.1"):
    """Who answers, in percent: a cluster, with a `!` if none of its targets can, or else a status."""
    listener = balancer and balancer.listeners.get(port)
    if not listener or not admits(account, listener, source):
        return {"refused": 100}
    request = Incoming("GET", host, path, "", [], source)
    action = matching_rule(listener, request).actions[-1]
    if action["Type"] != "forward":
        return {int((action.get("FixedResponseConfig") or action["RedirectConfig"])["StatusCode"][-3:]): 100}
    weights = Counter()
    for target in action["ForwardConfig"]["TargetGroups"]:
        group = account.target_groups[target["TargetGroupArn"]]
        cluster = account.tags.of(group.arn)[_CLUSTER]
        weights[cluster + "!" * (not has_working_target(account, group, request))] += target["Weight"]
    return {who: round(100 * weight / weights.total()) for who, weight in weights.items() if weight}


class TwoClusters:
    def __init__(self, lag=0, audit_period=0, **settings):
        first = Simulation()  # only its account is used, so that each cluster has nodes of its own
        first.pipeline.stop()
        self.sandbox, self.aws, self.clock = first.sandbox, first.aws, first.clock
        self.blue, self.green = self.clusters = [
            Simulation(audit_period=audit_period, switch_timeout=20, beside=first, cluster_name=name, **settings)
            for name in ("blue", "green")
        ]
        self.roles = [world.restrict("standard") for world in self.clusters]
        self.stopped = set()  # the clusters whose controllers do not run
        self.green.share_lag_of(self.blue)
        for world in self.clusters:
            world.lag = lag
            for name in ("web", "api"):
                world.add_backend(name)

    def run(self, seconds):
        end = self.clock.monotonic() + seconds
        running = [world for world in self.clusters if world not in self.stopped]
        while True:
            for world in running:
                world.run(0)
            if (left := end - self.clock.monotonic()) <= 0:
                break
            dues = (workers.queue.next_due() for world in running for workers in world.pipeline.workers)
            self.clock.skip(max(min([left, *(due for due in dues if due is not None)]), 1e-6))
        assert not [permission for role in self.roles for permission in role.denied]

    def add_cluster(self, name):
        self.clusters.append(Simulation(beside=self.blue, cluster_name=name))
        self.clusters[-1].add_backend("web")
        return self.clusters[-1]

    def own(self, *objects, seconds=6):
        self.blue.cluster.apply(*objects)
        self.run(seconds)

    def visit(self, *objects, priorities="100-199", seconds=15):
        self.green.cluster.apply(outside_class(self.arn, priorities), *objects)
        self.run(seconds)

    @property
    def arn(self):
        return self.aws.balancer()["LoadBalancerArn"]

    def hand_over(self, stack="shop/web"):
        """Tags the ALB for the guest, as the commands of `lbc adopt` do."""
        tags = {_CLUSTER: "green", "ingress.k8s.aws/stack": stack, "lbc/adopted": "true"}
        self.aws.elb("AddTags", ResourceArns=[self.arn], Tags=[{"Key": k, "Value": v} for k, v in tags.items()])

    def shares(self, *request, **more):
        with self.sandbox.locked() as account:
            return shares(account, next(iter(account.load_balancers.values()), None), *request, **more)

    def watch(self, *request, **more):
        """Returns the list of a request's shares, which grows with each write that changes them."""
        seen = [self.shares(*request, **more)]

        def note(call):
            if call.is_write and (now := self.shares(*request, **more)) != seen[-1]:
                seen.append(now)

        self.sandbox.after_call.append(note)
        return seen

    def made_by(self, cluster):
        """The resources that have the cluster's tag."""
        with self.sandbox.locked() as account:
            tables = account.load_balancers, account.target_groups, account.security_groups, account.rules
            return [key for table in tables for key in table if account.tags.of(key).get(_CLUSTER) == cluster]

    def writes_in(self, seconds):
        count = len(self.sandbox.writes())
        self.run(seconds)
        return [call.operation for call in self.sandbox.writes()[count:]]
