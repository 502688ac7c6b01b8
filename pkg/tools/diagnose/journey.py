"""The way of one request through the listeners and rules that a stack has in AWS."""

import dataclasses
import ipaddress
from collections.abc import Iterator

from pkg.aws import lookups
from pkg.deploy.naming import Namer
from pkg.model.evaluation import Request
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.routing import SOURCE_IP, Rule, receiving_groups
from pkg.model.stack import Listener, Stack, StackId
from pkg.model.traffic import DEFAULT_PORTS, MOST_REDIRECTS, Hop, TrafficModel
from pkg.tools.diagnose.stack_chain import Focus
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, warning
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.run import Run

_SEE_HISTORY = "See the object's events, and `lbc history` for this host"


class Journey:
    def __init__(self, run: Run, stack_id: StackId, request: Request) -> None:
        """Security groups are left to the entrance, so that the rest of the way is shown also behind a shut one."""
        pipeline, result = run.pipeline, run.stacks[stack_id]
        self.stack_id = stack_id
        self._request = request
        self._cluster = pipeline.settings.cluster_name
        live = run.live(stack_id)
        wanted = (result.build and result.build.stack) or Stack(stack_id)
        self._live = TrafficModel(live)
        self._namer = Namer(pipeline.caches, None, wanted, live)
        self._hops = list(_hops(self._live, request))
        self._asked = list(_hops(TrafficModel(wanted), request))

    @property
    def fit(self) -> int:
        """How likely the request is meant for this stack: 2 with a rule for it, 1 with a default action."""
        last_hops = [hops[-1][2] for hops in (self._hops, self._asked) if hops]
        return max((2 if hop.rule else int(bool(hop.backends)) for hop in last_hops), default=0)

    def heading(self) -> Step:
        owner, stack = self._owner(), stack_label(self.stack_id)
        place = f"{owner}, in {stack}" if owner and str(owner) != stack else stack
        return ok(f"{_url(self._request)} is for {place}")

    def focus(self) -> Focus:
        ports = {self._request.port, *(request.port for request, _, _ in self._hops)}
        groups = sorted(receiving_groups(_rule_of(*self._hops[-1][1:]).actions)) if self._hops else []
        return Focus(self._owner(), self._request.source, ports, tuple(self._steps()), groups)

    def _owner(self) -> Owner:
        """The owner of the rule that the spec has for it; or else of the one that AWS has."""
        rules = (_rule_of(*hops[-1][1:]) for hops in (self._asked, self._hops) if hops)
        return next((rule.owner for rule in rules if rule.owner), UNKNOWN_OWNER)

    def _steps(self) -> Iterator[Step]:
        if self._live.balancer and not self._hops:
            text = f"No listener takes {self._request.scheme} on port {self._request.port}"
            yield broken(text, "Check the URL, or add the port to the object", 1)
        for request, listener, hop in self._hops:
            yield self._step(request, listener, hop)
            if hop.sign_in or hop.needs_client_certificate:
                needs = [self._namer.action(hop.sign_in)] if hop.sign_in else []
                needs += ["a client certificate"] if hop.needs_client_certificate else []
                yield ok(f"Only a client that passes this gets through: {' and '.join(needs)}", 1)
        if len(self._hops) > MOST_REDIRECTS:
            yield broken("Its redirects never end", "Correct the rule that redirects", 1)
        elif self._hops and (following := self._live.follow(self._hops[-1][0], self._hops[-1][2])):
            yield broken(f"No listener takes {_url(following)}", "Correct the redirect, or add that port", 1)
        if self._asked and self._hops:
            asked, met = (_rule_of(*hops[-1][1:]) for hops in (self._asked, self._hops))
            if asked.conditions and asked.identity != met.identity and met.conditions:
                text = f"By the spec it meets the rule for {asked.describe()}, and goes to {self._words(asked)}"
                yield warning(text, _SEE_HISTORY, 1)

    def _step(self, request: Request, listener: Listener, hop: Hop) -> Step:
        rule = _rule_of(listener, hop)
        met = f"the rule for {rule.describe()}" if hop.rule else "no rule" if listener.all_rules else "the listener"
        text = f"{_url(request)} meets {met}: {self._words(rule)}"
        if (cluster := lookups.cluster_of(rule.tags)) not in (None, self._cluster):
            why = f"it meets the rule for {rule.describe()}, which is the cluster {cluster}'s"
            return unchecked(_url(request), why, "Run this with that cluster's --context", 1, fails=True)
        if hop.status is None or hop.status < 400:
            return ok(text, 1)
        if not hop.rule and not request.source and (sources := self._sources_with_a_rule(listener, request)):
            return warning(f"{text}, unless it comes from {', '.join(sources)}", "Give --source-ip", 1)
        return broken(text, _SEE_HISTORY if hop.rule else f"Check the path. {_SEE_HISTORY}", 1)

    def _words(self, rule: Rule) -> str:
        return self._namer.actions(rule.actions)

    def _sources_with_a_rule(self, listener: Listener, request: Request) -> list[str]:
        conditions = filter(None, (rule.condition(SOURCE_IP) for rule in listener.all_rules))
        cidrs = dict.fromkeys(cidr for condition in conditions for cidr in condition.values)
        clients = {cidr: str(ipaddress.ip_network(cidr, strict=False)[0]) for cidr in cidrs}
        tried = {cidr: dataclasses.replace(request, source=client) for cidr, client in clients.items()}
        return [cidr for cidr, from_there in tried.items() if self._live.routed(listener, from_there).rule]


def _hops(model: TrafficModel, first: Request) -> Iterator[tuple[Request, Listener, Hop]]:
    request: Request | None = first
    for _ in range(MOST_REDIRECTS + 1):
        if request is None or (listener := model.listener_for(request)) is None:
            return
        hop = model.routed(listener, request)
        yield request, listener, hop
        request = model.follow(request, hop)


def _rule_of(listener: Listener, hop: Hop) -> Rule:
    return hop.rule or listener.default_rule


def _url(request: Request) -> str:
    port = "" if DEFAULT_PORTS.get(request.scheme) == request.port else f":{request.port}"
    return f"{request.scheme}://{request.host}{port}{request.path if request.scheme in DEFAULT_PORTS else ''}"
