"""What the clusters say of the stacks that AWS has. Only a stack's own cluster can show that it is an orphan."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from pkg.aws.client import Aws
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.meta import Object
from pkg.model.problems import Obstacle
from pkg.model.stack import StackId
from pkg.tools.directory import DIRECTORY_KINDS, UNNAMED, Directory, was_retained
from pkg.tools.fleet.reading import Reading
from pkg.tools.fleet.survey import Provenance, Survey
from pkg.tools.plan.live import Cluster, load_cluster, vpc_of

ORPHAN, RETAINED, OWNED, UNKNOWN = "orphan", "retained", "owned", "unknown"
NO_STACK = ""


class Testimony(NamedTuple):
    standing: str
    members: Sequence[Object] = ()


class _Witness:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self._name = name
        self._directory = Directory(cluster.caches, cluster.options.settings)

    @cached_property
    def _afresh(self) -> Cluster:
        """The objects were listed before the load balancers, and may lack one that was made in between."""
        cluster = self._cluster
        return load_cluster(cluster.client, cluster.deployment, cluster.options, cluster.make_pipeline, DIRECTORY_KINDS)

    @cached_property
    def _members_afresh(self) -> dict[StackId, list[Object]]:
        return Directory(self._afresh.caches, self._cluster.options.settings).members

    def testify(self, stack_id: StackId) -> Testimony:
        """Raises ApiError."""
        if members := self._directory.members.get(stack_id) or self._members_afresh.get(stack_id):
            return Testimony(OWNED, members)
        client = self._cluster.client
        if (
            stack_id.prefix.startswith("gateway")
            and not self._afresh.caches[GATEWAY].readable
            and client.serves(GATEWAY)
        ):
            raise ApiError(403, "you may not list its Gateways")
        is_retained = was_retained(client, self._name, self._cluster.options.tuning.state_namespace, stack_id)
        return Testimony(UNKNOWN if is_retained is None else RETAINED if is_retained else ORPHAN)


class Witnesses:
    def __init__(
        self, clusters: Sequence[Cluster], aws: Aws, reading: Reading, survey: Survey, *, several: bool
    ) -> None:
        """With `several` contexts, --cluster-name alone does not tell which of them it names."""
        self._reading = reading
        self._by_identity: dict[tuple[str, str], list[_Witness]] = {}
        self._testimonies: dict[Provenance, Testimony] = {}
        for cluster in clusters:
            for name, vpc_id in _identities(cluster, aws, reading, survey, trusts_flag=not several):
                self._by_identity.setdefault((name, vpc_id), []).append(_Witness(cluster, name))

    def about(self, maker: Provenance) -> Testimony:
        if maker not in self._testimonies:
            self._testimonies[maker] = self._ask(maker)
        return self._testimonies[maker]

    def _ask(self, maker: Provenance) -> Testimony:
        if maker.stack is None:  # the backend group, or what somebody has tagged for an IAM policy's sake
            return Testimony(NO_STACK)
        witnesses = self._by_identity.get((maker.cluster, maker.vpc_id), [])
        if not witnesses:
            text = f"The cluster {maker.cluster} in {maker.vpc_id} was not read, so it is not known what it has let go"
            self._reading.note(f"{text}. Give its --context", is_failure=False)
        testimonies = []
        for witness in witnesses:
            try:
                testimonies.append(witness.testify(maker.stack))
            except ApiError as error:
                text = f"Could not read the cluster {maker.cluster}: {error}"
                self._reading.note(text, is_failure=True, once_for=maker.cluster)
                testimonies.append(Testimony(UNKNOWN))
        order = OWNED, RETAINED, UNKNOWN, ORPHAN
        return min(testimonies, key=lambda testimony: order.index(testimony.standing), default=Testimony(UNKNOWN))


def _identities(
    cluster: Cluster, aws: Aws, reading: Reading, survey: Survey, *, trusts_flag: bool
) -> set[tuple[str, str]]:
    """Returns the cluster's name with its VPC, since names are not unique. It is empty if they cannot be told.

    Without a Deployment, the target groups of the cluster's bindings tell, and can show the flag to be wrong.
    """
    name = cluster.options.settings.cluster_name
    arns = (binding.spec.target_group_arn for binding in cluster.caches[BINDING].all() if binding.stack)
    bound = {(maker.cluster, maker.vpc_id) for maker in filter(None, map(survey.group_makers.get, arns))}
    if confirmed := {identity for identity in bound if identity[0] == name}:
        return confirmed
    if name != UNNAMED and (cluster.deployment or (trusts_flag and not bound)):
        try:
            vpc_id = reading.attempt(f"the VPC of {name}", lambda: vpc_of(cluster, aws))
        except Obstacle as fault:
            reading.note(f"{name}: {fault.wrong}. {fault.remedy}", is_failure=True)
            return set()
        return {(name, vpc_id)} if vpc_id else set()
    return bound if len(bound) == 1 else set()
