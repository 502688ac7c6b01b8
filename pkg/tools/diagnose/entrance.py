"""The links of a chain between a client and a target group: security groups, listeners and rules."""

from collections.abc import Iterator

from pkg.aws import lookups
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.stack import LoadBalancer, Stack
from pkg.tools.diagnose.steps import Step, broken, ok, warning
from pkg.tools.plan.backends import Backends
from pkg.tools.plan.impact import impacts
from pkg.tools.plan.models import PodGuess, StackModels
from pkg.tools.plan.pipeline import Pipeline
from pkg.tools.plan.requests import describe_answer

_MOST_SHOWN = 5


def entrance_steps(pipeline: Pipeline, balancer: LoadBalancer, depth: int) -> Iterator[Step]:
    """Names each listener whose port no security group of the load balancer opens."""
    groups = lookups.security_groups_by_id(pipeline.aws, balancer.security_groups)
    rules = [rule for group in groups.values() for rule in group.permissions if not rule.protocol.startswith("icmp")]
    for listener in balancer.listeners if groups else ():
        if not any(rule.protocol == "-1" or rule.from_port <= listener.port <= rule.to_port for rule in rules):
            text = f"No security group of {balancer.name} admits anybody on port {listener.port}"
            yield broken(text, f"Open it in one of {', '.join(groups)}, or see that a controller leads", depth)


def request_steps(pipeline: Pipeline, wanted: Stack, live: Stack, owner: Owner, depth: int) -> Iterator[Step]:
    """Checks that AWS answers the owner's requests as its spec says. With no owner, it checks all the stack's rules."""
    backends = Backends(pipeline.caches, [], complete=False)  # later links look at the pods
    models = StackModels(wanted, live, PodGuess(backends, backends), pipeline.backend_group.id(), in_place=False)
    wrong = {}
    for balancer in wanted.load_balancers:
        asked, deployed = models.model(balancer.id, after=False), models.model(balancer.id, after=True)
        for impact in impacts(asked, deployed):
            if impact.before == impact.after or not impact.before.last.backends:
                continue
            rule = impact.before.last.rule or asked.listeners[impact.request.port].default_rule
            if owner in (UNKNOWN_OWNER, rule.owner or owner):
                wrong[impact.subject] = impact
    for subject, impact in list(wrong.items())[:_MOST_SHOWN]:
        text = f"{subject} should reach {describe_answer(impact.before)}, and gets {describe_answer(impact.after)}"
        step = broken if impact.outage else warning
        yield step(text, "See the object's events, that a controller leads, and `lbc plan --live`", depth)
    if not wrong:
        yield ok("Its listeners and rules send each request where the spec says", depth)
