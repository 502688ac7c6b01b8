"""The checks of `lbc doctor`, in the order that they are shown."""

from collections.abc import Callable, Iterator, Sequence

from pkg.aws.errors import AwsError
from pkg.model.problems import Obstacle
from pkg.tools.diagnose import account_checks, cluster_checks, object_checks, rollback
from pkg.tools.diagnose.steps import READ_ONLY_POLICY, Step, unchecked, unless_refused
from pkg.tools.plan.live import Cluster, start_run


def check_all(cluster: Cluster, required_webhooks: Sequence[str], progress: Callable[[str], None]) -> Iterator[Step]:
    """Checks the cluster, and then the account. `required_webhooks` are the paths that must be registered."""
    yield from cluster_checks.crds(cluster)
    yield from unless_refused("the controller's permissions", cluster_checks.permissions(cluster), essential=False)
    yield from unless_refused("the webhooks", cluster_checks.webhooks(cluster, required_webhooks), essential=False)
    try:
        run = start_run(cluster, progress)
    except Obstacle as fault:
        yield unchecked("AWS", fault.wrong, fault.remedy, fails=True)
    except AwsError as error:
        yield unchecked("AWS", error, READ_ONLY_POLICY, fails=True)
    else:
        yield from unless_refused("the VPC", account_checks.credentials(run.pipeline))
        yield from unless_refused("the subnets", account_checks.subnets(run.pipeline))
        yield from unless_refused("the nodes' security groups", account_checks.node_groups(run.pipeline))
        yield from unless_refused("for resources without an owner", account_checks.orphans(run.pipeline, cluster))
        yield from unless_refused("the takeover guard", account_checks.takeovers(run))
        yield from account_checks.breaches(run)
        yield from object_checks.objects(run, progress)
        yield from rollback.beyond_upstream(run)
