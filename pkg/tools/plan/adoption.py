"""What would follow if an existing load balancer had an object's tags, and the commands that give it those."""

import dataclasses
import json
import shlex
from collections.abc import Iterator
from typing import Any

from pkg.annotations import own
from pkg.aws import lookups
from pkg.aws.inventory import Inventory
from pkg.deploy.resources.kinds import KINDS
from pkg.ingress.classification import classify
from pkg.k8s.core import Service
from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Kind, Object, Ref
from pkg.model.guests import invitation_in
from pkg.model.problems import ConfigError
from pkg.model.stack import ADOPTED_TAG, CLUSTER_TAG, GUESTS_TAG, MAIN_BALANCER, TRACKING_TAGS, LoadBalancer, StackId
from pkg.service.classification import wanted_stack
from pkg.tools.manifests.reading import Manifests
from pkg.tools.plan.live import Cluster, connect_aws, plan_in_cluster
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.pipeline import Pipeline
from pkg.tools.plan.run import Results
from pkg.tools.terminal import printable, styled

_NEW_ONE = "Let the object get a load balancer of its own, and move DNS to that"
_FORMER_OWNERS_TAGS = TRACKING_TAGS - {GUESTS_TAG}  # guests stay invited until the new owner has deployed
_IN_TREE_TAG = "kubernetes.io/service-name"


class Adoption:
    """Plans the adoption of one load balancer by one object. Raises ConfigError if it cannot be adopted."""

    def __init__(self, cluster: Cluster, manifests: Manifests, kind: Kind[Any], key: str, balancer: str) -> None:
        environment = connect_aws(cluster)
        self._kind = kind
        self._key = key
        self._is_applied = cluster.caches[kind].get(key) is not None and Ref(kind.name, key) not in manifests.objects
        self._region = environment.aws.region
        described = lookups.describe(environment.aws, lookups.BALANCER, [balancer])
        if not described:
            raise ConfigError(f"there is no load balancer {balancer} in {self._region}", "Give its name or its ARN")
        self._described = described[0]
        self._arn: str = described[0]["LoadBalancerArn"]
        self._tags = lookups.tags_of(environment.aws, [self._arn]).get(self._arn, {})
        results = plan_in_cluster(cluster, environment, manifests, prepare=self._assume_tags)
        self.results = self._of_its_stack(results)
        self._check_what_is_fixed()

    def _assume_tags(self, pipeline: Pipeline) -> None:
        obj = pipeline.caches[self._kind].get(self._key)
        if obj is None:
            raise ConfigError(f"there is no {self._kind.name} {self._key}", "Check -n, or give its manifest with -f")
        self._object: Object = obj
        self._stack_id = stack_id = _stack_of(obj, pipeline)
        self._check_balancer(pipeline)
        self._new_tags = stack_id.tags(pipeline.settings.cluster_name, MAIN_BALANCER) | {ADOPTED_TAG: "true"}
        kept = {key: value for key, value in self._tags.items() if key not in _FORMER_OWNERS_TAGS}
        pipeline.inventory.assumed_tags[self._arn] = kept | self._new_tags

    def _check_balancer(self, pipeline: Pipeline) -> None:
        name = self._described["LoadBalancerName"]
        needed = "application" if isinstance(self._object, Ingress) else "network"
        if self._described["Type"] != needed:
            wrong = f"{name} is of the type {self._described['Type']}, and {self._object.ref} needs {needed}"
            raise ConfigError(f"{wrong}. AWS cannot change the type", _NEW_ONE)
        if self._described.get("VpcId") != pipeline.settings.aws_vpc_id:
            raise ConfigError(f"{name} is not in the cluster's VPC, and AWS cannot move it", _NEW_ONE)
        # Another inventory, since the pipeline's must not be read before it has the assumed tags.
        inventory = Inventory(pipeline.aws, pipeline.settings, pipeline.discovery.clock, KINDS)
        present = inventory.peek(self._stack_id).snapshot().balancer()
        if present and (present.arn != self._arn or ADOPTED_TAG not in present.tags):
            wrong = f"{stack_label(self._stack_id)} has the load balancer {present.name} already"
            raise ConfigError(wrong, "Adopt with a new object, which has the annotation lbc/adopt from the start")
        owner = inventory.owner(self._tags)
        if owner and owner != self._stack_id and _has_members(owner, pipeline):
            wrong = f"{name} belongs to {stack_label(owner)} of this cluster"
            raise ConfigError(wrong, 'Delete that with the annotation lbc/retain: "true" first')

    def _of_its_stack(self, results: Results) -> Results:
        result = results.stacks[self._stack_id]
        objects = {self._object.ref, *(result.build.standings if result.build else ())}
        findings = [finding for finding in results.findings if finding.file or finding.problem.object in objects]
        findings = [finding for finding in findings if finding.problem.field != "takeover"]  # the steps tell of that
        stacks = {self._stack_id: result}
        return dataclasses.replace(results, stacks=stacks, findings=findings, targets={}, node_rules=[])

    def _check_what_is_fixed(self) -> None:
        """Refuses if the object asks for a scheme or an address that AWS cannot give an existing load balancer."""
        result, live = self.results.stacks[self._stack_id], self.results.pipeline.inventory.peek(self._stack_id)
        present: LoadBalancer = live.get(self._arn)
        wanted = result.build.stack.balancer() if result.build and result.build.stack else None
        is_refused = any(own.REPLACE.key() in problem.remedy for problem in result.problems)
        if is_refused or (wanted and wanted.scheme != present.scheme):
            wrong = f"{present.name} is {present.scheme}, and AWS cannot change the scheme"
            raise ConfigError(wrong, f"Give {self._object.ref} the scheme {present.scheme}")
        placed = {mapping.subnet_id: mapping for mapping in present.subnets}
        for mapping in wanted.subnets if wanted else ():
            for name in ("allocation_id", "private_ipv4_address"):
                if getattr(mapping, name) not in (None, getattr(placed.get(mapping.subnet_id, mapping), name)):
                    wrong = f"{present.name} has another address in {mapping.subnet_id}, and AWS cannot change it"
                    raise ConfigError(wrong, f"Name the addresses that it has on {self._object.ref}")

    def steps(self) -> list[tuple[str, list[str]]]:
        """Returns what the user must do, in order, each step with its shell commands."""
        obj, aws = self._object, ["--region", self._region, "--resource-arns", self._arn]
        annotate = ["kubectl", "annotate", "--overwrite", obj.KIND.lower(), obj.name, "--namespace", obj.namespace]
        former = f"the in-tree cloud provider, for {self._tags[_IN_TREE_TAG]}" if _IN_TREE_TAG in self._tags else ""
        former = former or lookups.describe_owner(self._tags)
        letting_go = "See that they have let go of it, and will not change or delete it"
        if self._new_tags[CLUSTER_TAG] in invitation_in(self._tags):
            letting_go = "That cluster has invited this one, and lets go of it when it sees the new tags"
        tags = json.dumps(
            [{"Key": key, "Value": value} for key, value in self._new_tags.items()], separators=(",", ":")
        )
        tagging = [["aws", "elbv2", "add-tags", *aws, "--tags", tags]]
        if stale := sorted(_FORMER_OWNERS_TAGS.intersection(self._tags) - self._new_tags.keys()):
            tagging.insert(0, ["aws", "elbv2", "remove-tags", *aws, "--tag-keys", *stale])
        applying = f"Apply the manifests, with the annotation {own.ADOPT.key()}: {self._arn} on {obj.ref}"
        steps: list[tuple[str, list[list[str]]]] = [
            (f"It was made by {former}. {letting_go}", []),
            ("Give it our tags", tagging),
            ("Tell the controller", [[*annotate, f"{own.ADOPT.key()}={self._arn}"]])
            if self._is_applied
            else (applying, []),
            (
                "The controller changes nothing until you accept the plan",
                [[*annotate, f"{own.ACCEPT_TAKEOVER.key()}=true"]],
            ),
        ]
        return [(text, list(map(shlex.join, commands))) for text, commands in steps]


def step_lines(steps: list[tuple[str, list[str]]]) -> Iterator[str]:
    """Renders `Adoption.steps` as a numbered list."""
    for number, (text, commands) in enumerate(steps, 1):
        yield ""
        yield styled(f"{number}. {text}.", bold=True)
        for command in commands:
            yield f"   {printable(command)}"


def _has_members(stack_id: StackId, pipeline: Pipeline) -> bool:
    sources = [reconciler.source for reconciler in pipeline.stacks if reconciler.source.prefix == stack_id.prefix]
    return any(stack_id in source.stacks(stack_id, pipeline.view) for source in sources)


def _stack_of(obj: Object, pipeline: Pipeline) -> StackId:
    stack_id = wanted_stack(obj, pipeline.settings) if isinstance(obj, Service) else None
    if isinstance(obj, Ingress):
        membership = classify(obj, pipeline.view, pipeline.settings)
        if membership.fault:
            raise ConfigError(f"{obj.ref}: {membership.fault.wrong}", membership.fault.remedy)
        stack_id = membership.stack
    if stack_id is None or stack_id.outside_balancer:
        wrong = f"{obj.ref} gets no load balancer from this controller"
        raise ConfigError(wrong, "Give its manifest, with the class that it is to have, by -f")
    return stack_id
