"""The chain from what an alarm gives: a URL, a host, a DNS name or an ARN."""

from collections.abc import Iterable, Iterator

from pkg.aws import lookups
from pkg.k8s.bindings import BINDING
from pkg.k8s.meta import Json
from pkg.model.evaluation import Request
from pkg.model.stack import StackId
from pkg.tools.diagnose.chain import explain_object, plan_stack
from pkg.tools.diagnose.journey import Journey
from pkg.tools.diagnose.stack_chain import Focus, StackChain
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, unless_refused
from pkg.tools.diagnose.targets import binding_steps
from pkg.tools.directory import Directory
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.run import Run
from pkg.tools.subjects import Subject

_AWS_DOMAINS = ".amazonaws.com", ".amazonaws.com.cn", ".awsglobalaccelerator.com"


def explain(run: Run, subject: Subject, request: Request | None, source: str | None) -> Iterator[Step]:
    """Yields each link between the subject and its targets, in the order that a request passes them."""
    if subject.ref:
        return explain_object(run, subject.ref, source)
    return unless_refused(str(subject), _Search(run, request, source).steps(subject))


class _Search:
    def __init__(self, run: Run, request: Request | None, source: str | None) -> None:
        self._run = run
        self._pipeline = run.pipeline
        self._request = request
        self._source = source
        self._directory = Directory(run.pipeline.caches, run.pipeline.settings)

    def steps(self, subject: Subject) -> Iterator[Step]:
        if bindings := self._pipeline.caches[BINDING].find("arn", subject.arn) if subject.arn else []:
            for binding in bindings:
                yield from binding_steps(self._pipeline, binding, 0)
        elif subject.arn or subject.host.endswith(_AWS_DOMAINS):
            yield from self._from_address(lookups.balancer_arn_in(subject.arn) or subject.arn or subject.host)
        else:
            yield from self._from_host(subject.host)

    def _from_address(self, address: str) -> Iterator[Step]:
        stacks = {stack for obj in self._directory.showing(address) for stack in self._directory.stacks_of(obj)}
        described = self._describe(address)
        name = described.get("LoadBalancerName")
        # An object that moves belongs to two stacks, so what AWS has comes before what the objects show.
        stacks = self._stacks_having(address) or stacks
        stacks |= {stack_id for stack_id in self._directory.members if name and stack_id.outside_balancer == name}
        if planned := self._planned(stacks):
            yield from self._follow(planned) if self._request else self._whole(planned, address)
        elif stacks:
            remedy = "See `lbc list --orphans`. An object with the same namespace and name takes it over"
            yield broken(f"{address} was made for {stack_label(min(stacks))}, which the cluster does not have", remedy)
        elif arn := described.get("LoadBalancerArn") or described.get("TargetGroupArn"):
            tags = lookups.tags_of(self._pipeline.aws, [arn]).get(arn, {})
            remedy = "Run this with its cluster's --context" if lookups.cluster_of(tags) else "See the AWS console"
            yield unchecked(address, f"it belongs to {lookups.describe_owner(tags)}", remedy, fails=True)
        else:
            remedy = "Check the account and Region. If it was replaced or deleted, `lbc history` tells"
            yield broken(f"{address} is no load balancer, target group or accelerator here", remedy)

    def _describe(self, address: str) -> Json:
        """Looks in the whole account, and gives nothing for what is not ELB's."""
        aws = self._pipeline.aws
        if ":targetgroup/" in address:
            return next(iter(lookups.describe(aws, lookups.GROUP, [address])), {})
        for balancer in aws.list("elbv2", "DescribeLoadBalancers", "LoadBalancers", PageSize=lookups.PAGE_SIZE):
            if address in (balancer["LoadBalancerArn"], balancer.get("DNSName", "").lower()):
                return balancer
        return {}

    def _stacks_having(self, address: str) -> set[StackId]:
        pipeline = self._pipeline
        inventory = pipeline.discovery.accelerators if "globalaccelerator" in address else pipeline.inventory
        return {
            live.id
            for live in (inventory.stacks() if inventory else ())
            for entry in live.entries.values()
            if not entry.foreign and address in (entry.resource.arn, getattr(entry.resource, "dns_name", ""))
        }

    def _planned(self, stacks: Iterable[StackId]) -> list[StackId]:
        return [stack_id for stack_id in sorted(stacks) if plan_stack(self._run, stack_id)]

    def _whole(self, stacks: list[StackId], address: str) -> Iterator[Step]:
        for stack_id in stacks:
            members = ", ".join(str(obj.ref) for obj in self._directory.members.get(stack_id, ()))
            yield ok(f"{address} serves {members}")
            yield from StackChain(self._run, stack_id, Focus(source=self._source)).steps()

    def _from_host(self, host: str) -> Iterator[Step]:
        directory = self._directory
        naming = directory.naming(host)
        ours = [obj for obj in naming if directory.stacks_of(obj)]
        if naming and not (ours and self._request):
            for obj in ours or naming:
                yield from explain_object(self._run, obj.ref, self._source)
            return
        objects = ours or [*directory.taking_any_host(), *directory.inviting_guests()]
        stacks = self._planned({stack_id for obj in objects for stack_id in directory.stacks_of(obj)})
        self._request = self._request or Request(host, source=self._source)
        steps = list(self._follow(stacks, only_if_taken=not ours))
        remedy = "Check its spelling, and the cluster. If it was served before, `lbc history` tells what has changed"
        yield from steps or [broken(f"No object of this cluster names the host {host}", remedy)]

    def _follow(self, stacks: list[StackId], *, only_if_taken: bool = False) -> Iterator[Step]:
        """DNS is not asked. The stacks that have a rule for the request answer; failing that, the others."""
        assert self._request
        journeys = [Journey(self._run, stack_id, self._request) for stack_id in stacks]
        best = max((journey.fit for journey in journeys), default=0)
        for journey in journeys:
            if journey.fit == best and (best or not only_if_taken):
                yield journey.heading()
                yield from StackChain(self._run, journey.stack_id, journey.focus()).steps()
