"""The links of a chain between a client and a target group: security groups, listeners and rules."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator

from pkg.aws import lookups
from pkg.model.evaluation import Request
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.stack import Listener, LoadBalancer, Stack, StackId, port_key, sources_key
from pkg.model.traffic import TrafficModel
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, warning
from pkg.tools.plan.backends import Backends
from pkg.tools.plan.impact import impacts
from pkg.tools.plan.models import PodGuess, StackModels
from pkg.tools.plan.pipeline import Pipeline
from pkg.tools.plan.requests import describe_answer
from pkg.tools.terminal import first_few

_MOST_SHOWN = 5
_ANYBODY = "0.0.0.0/0"


class Entrance:
    """Who may connect to a load balancer."""

    def __init__(
        self, pipeline: Pipeline, balancer: LoadBalancer, wanted: Stack | None, owner: Owner, source: str | None
    ) -> None:
        """With no `owner`, it is for all members. `source` is a client that should be admitted."""
        self._pipeline = pipeline
        self._balancer = balancer
        self._asked = TrafficModel(wanted, balancer_id=balancer.id) if wanted else None
        self._owners = self._asked.balancer.owners if self._asked and self._asked.balancer else {}
        self._owner = owner
        self._source = source

    def steps(self, ports: Collection[int] | None, depth: int) -> Iterator[Step]:
        """Without `ports`, it looks at all that the owner uses."""
        balancer = self._balancer
        if not balancer.security_groups:
            yield ok(f"{balancer.name} has no security group, so the nodes' rules say who may connect", depth)
            return
        groups = lookups.security_groups_by_id(self._pipeline.aws, balancer.security_groups)
        model = TrafficModel(Stack(StackId("", ""), (balancer,), (), tuple(groups.values())), balancer_id=balancer.id)
        for listener in balancer.listeners if groups else ():
            users = self._owners.get(port_key(listener.port))
            is_used = not (self._owner and users) or self._owner in (users or ())
            if is_used if ports is None else listener.port in ports:
                yield dataclasses.replace(self._step(model, listener), depth=depth)

    def _step(self, model: TrafficModel, listener: Listener) -> Step:
        balancer, port, sources = self._balancer, listener.port, model.sources_of(listener)
        if not sources:
            remedy = f"Open it in one of {', '.join(balancer.security_groups)}, or see that a controller leads"
            return broken(f"No security group of {balancer.name} admits anybody on port {port}", remedy)
        is_public = balancer.scheme != "internal"
        asking = self._owners.get(sources_key(port)) or self._owners.get("security_groups", ())
        if _ANYBODY in sources:
            text = f"Port {port} admits anybody{'' if is_public else ' who can reach the VPC'} ({_few(sources)})"
        else:
            text = f"Port {port} admits only {_few(sources)}" + (
                f", as {_few(map(str, asking))} asks" if asking else ""
            )
        if self._source:
            return self._for_client(model, listener, text)
        if _ANYBODY in sources:
            return ok(text)
        if self._asked and _ANYBODY in (self._asked.sources_of(listener) or ()):
            return broken(f"{text}, though the spec admits anybody", "See that a controller leads, and set lbc/resync")
        users = self._owners.get(port_key(port), ())
        if others := [user for user in users if user not in asking and self._owner in (UNKNOWN_OWNER, user)]:
            text += f". That shuts everybody else out of {_few(map(str, others))}, which asks for no such limit"
            remedy = "Members of a port share its sources. Separate them, or if that is meant, give each the same"
            return (broken if is_public else warning)(text, remedy)
        return ok(text)

    def _for_client(self, model: TrafficModel, listener: Listener, text: str) -> Step:
        scheme = "udp" if listener.protocol in ("UDP", "QUIC") else "tcp"
        is_admitted = model.admits(Request("", source=self._source, scheme=scheme, port=listener.port))
        if is_admitted is None:
            why = f"{text}, and prefix lists and groups are not looked into"
            return unchecked(f"whether {self._source} may connect", why, "See them in the AWS console")
        if is_admitted:
            return ok(f"{text}, and so {self._source}")
        return broken(f"{text}, and not {self._source}", "Add it to the sources")


def _few(texts: Iterable[str]) -> str:
    return first_few(sorted(texts), _MOST_SHOWN)


def guest_steps(pipeline: Pipeline, balancer: LoadBalancer, depth: int) -> Iterator[Step]:
    """Names the rules that other clusters have on the load balancer."""
    by_cluster: dict[str, set[str]] = {}
    for rule in (rule for listener in balancer.listeners for rule in listener.all_rules):
        cluster = lookups.cluster_of(rule.tags)
        if cluster and cluster != pipeline.settings.cluster_name:
            by_cluster.setdefault(cluster, set()).add(rule.describe())
    for cluster, rules in sorted(by_cluster.items()):
        yield ok(f"The cluster {cluster} has rules on it, for {_few(rules)}", depth)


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
