"""The links of one stack: its problems, load balancers, entrances, rules and target groups."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pkg.aws import lookups
from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import ROUTES, Gateway
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.names import name_in
from pkg.model.owner import UNKNOWN_OWNER, Owner, could_own
from pkg.model.routing import groups_of
from pkg.model.stack import LoadBalancer, Stack, StackId, is_reference
from pkg.service.classification import group_of
from pkg.tools.diagnose.add_ons import accelerator_steps, certificate_steps, publication_steps
from pkg.tools.diagnose.entrance import Entrance, guest_steps, request_steps
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, unless_refused, warning
from pkg.tools.diagnose.targets import binding_steps
from pkg.tools.plan.run import Run, remarks_on


@dataclass(frozen=True)
class Focus:
    """The part of a stack that is asked about."""

    owner: Owner = UNKNOWN_OWNER  # with none, every member's
    source: str | None = None  # a client's address
    # For one request: the ports that it meets, the links that lead it from there, and the target groups it reaches.
    ports: Collection[int] | None = None
    route: Collection[Step] = ()
    groups: Collection[str] | None = None


def is_group(stack_id: StackId) -> bool:
    return "/" not in stack_id.name or bool(group_of(stack_id))


class StackChain:
    def __init__(self, run: Run, stack_id: StackId, focus: Focus) -> None:
        """The run must have made a pass over the stack."""
        self._pipeline = run.pipeline
        self._id = stack_id
        self._result = run.stacks[stack_id]
        self._wanted = self._result.build.stack if self._result.build else None
        self._focus = focus
        self._owner = focus.owner

    def steps(self) -> Iterator[Step]:
        return unless_refused("its load balancer", self._steps(), 1)

    def _steps(self) -> Iterator[Step]:
        pipeline = self._pipeline
        yield from self._problems()
        live = pipeline.inventory_of(self._id).stack(self._id).snapshot()
        if self._id.prefix == ACCELERATOR_PREFIX:
            yield from accelerator_steps(pipeline, live, 1)
        else:
            yield from certificate_steps(pipeline, self._wanted, self._owner, 1) if self._wanted else ()
            if not live.load_balancers:
                remedy = "Mend what is shown above, or see the controller's log and `lbc doctor`"
                yield broken("It has no load balancer", remedy, 1)
        for balancer in live.load_balancers:
            yield from self._balancer(balancer)
        yield from self._focus.route
        if self._wanted and live.load_balancers and self._focus.ports is None:
            yield from request_steps(pipeline, self._wanted, live, self._owner, 1)
        changes = self._result.changes
        if pending := [
            change for change in changes if self._owner in change.owners or not (self._owner and change.owners)
        ]:
            text = f"AWS is {len(pending)} change(s) behind the spec. The first: {pending[0]}"
            yield warning(text, "If it stays so, see the events of the object and the controller's log", 1)
        yield from self._target_groups(live)

    def _problems(self) -> Iterator[Step]:
        """Where one request is followed, its own way shows whether a problem has broken it."""
        for problem in (*self._result.problems, *remarks_on(self._result)):
            if self._owner and problem.object != self._owner and problem.object.kind != Gateway.KIND:
                continue
            if problem.undetermined:
                remedy = "Run this with the right to read that"
                yield unchecked(str(problem.object), problem.wrong, remedy, 1, fails=True)
            else:
                breaks = (problem.blocking or problem.loses_requests) and not self._focus.route
                text = f"{problem.object}: {problem.field}: {problem.wrong}"
                yield (broken if breaks else warning)(text, problem.remedy, 1)
        if not self._result.concluded and not self._result.problems:
            yield unchecked("its spec", "a read was throttled or has failed", "Try again", 1, fails=True)
        caches, routes = self._pipeline.caches, ROUTES["HTTPRoute"]
        if self._id.prefix.startswith("gateway") and routes in caches and not caches[routes].readable:
            yield unchecked("its routes", "httproutes cannot be listed", "Run `lbc doctor`", 1, fails=True)

    def _balancer(self, balancer: LoadBalancer) -> Iterator[Step]:
        ports = ", ".join(f"{listener.protocol} {listener.port}" for listener in balancer.listeners) or "nothing"
        text = f"{balancer.name} ({balancer.scheme}) is at {balancer.dns_name}, and listens on {ports}"
        if balancer.provisioning:
            yield broken(f"{text}, but is not active yet", "Wait a few minutes", 1)
        elif balancer.failed:
            yield broken(f"{text}, but AWS says that it has failed", "See the controller's log", 1)
        else:
            yield ok(text, 1)
        entrance = Entrance(self._pipeline, balancer, self._wanted, self._owner, self._focus.source)
        yield from unless_refused("its security groups", entrance.steps(self._focus.ports, 1), 1)
        yield from publication_steps(balancer, 1)
        if self._focus.ports is None:
            yield from guest_steps(self._pipeline, balancer, 1)

    def _target_groups(self, live: Stack) -> Iterator[Step]:
        own = {group.arn: group for group in live.target_groups}
        arns = self._focus.groups if self._focus.groups is not None else [*self._outside(live), *self._own(live)]
        for arn in arns:
            bindings = self._pipeline.caches[BINDING].find("arn", arn)
            for binding in bindings:
                yield from binding_steps(self._pipeline, binding, 1)
            if bindings or (arn in own and own[arn].target_type == "alb"):
                continue
            if arn in own:
                yield broken(f"The target group {own[arn].name} has no binding", "See the controller's log", 1)
            else:
                yield self._unbound(arn)

    def _unbound(self, arn: str) -> Step:
        tags = lookups.tags_of(self._pipeline.aws, [arn]).get(arn, {})
        cluster, what = lookups.cluster_of(tags), f"the targets of {name_in(arn)}"
        if cluster in (None, self._pipeline.settings.cluster_name):
            return unchecked(what, "no binding fills it", "See it in the AWS console", 1)
        return unchecked(what, f"the cluster {cluster} fills it", "Run this with that cluster's --context", 1)

    def _own(self, live: Stack) -> Iterator[str]:
        built_for = {group.id: group.owner for group in self._wanted.target_groups} if self._wanted else {}
        for group in live.target_groups:
            is_owners = built_for[group.id] == self._owner if group.id in built_for else could_own(self._owner, group)
            if is_owners or not (self._owner and (is_group(self._id) or self._owner.kind in ROUTES)):
                yield group.arn

    def _outside(self, live: Stack) -> list[str]:
        """Returns the target groups that the owner's rules forward to, and that are not the stack's own."""
        if self._wanted is None:
            return []
        named: set[str] = set()
        for listener in self._wanted.listeners():
            for rule in (*listener.rules, listener.default_rule):
                if self._owner in (UNKNOWN_OWNER, rule.owner):
                    named |= groups_of(rule.actions)
        if self._id.outside_balancer:  # its default actions are somebody else's
            named -= {group for listener in self._wanted.listeners() for group in groups_of(listener.default_actions)}
        named -= {group.arn for group in live.target_groups}
        return sorted(group for group in named if not is_reference(group))
