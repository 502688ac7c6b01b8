"""What a change to one load balancer does to requests.

The two traffic models name backends by their Services, and call one healthy if it has pods. Both are asked the
requests that tell them apart, and each pair of answers is judged.
"""

import dataclasses
import ipaddress
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pkg.model.evaluation import Request
from pkg.model.network import family_of, is_address
from pkg.model.overlap import covers, shadowed
from pkg.model.probes import describe_request, distinguishing_requests
from pkg.model.routing import SOURCE_IP, Rule, receiving_groups
from pkg.model.stack import Listener, reference
from pkg.model.traffic import Answer, Hop, TrafficModel
from pkg.model.verdicts import backends_of, exposure, is_denied, outage, working_share
from pkg.tools.plan.conditions import dropped_demand, is_for_url_of, near_misses

_REFUSED = Answer((Hop(),))
_ENCRYPTED = "HTTPS", "TLS"
_WAS_NOT_ADMITTED = "its source was not admitted"


@dataclass(frozen=True)
class Impact:
    subject: str  # the requests, in words
    request: Request  # one of them
    before: Answer
    after: Answer
    outage: str = ""  # why they were served and no longer are
    exposure: str = ""  # why they were kept from a backend and no longer are


def impacts(before: TrafficModel, after: TrafficModel) -> list[Impact]:
    """Returns the requests that are answered differently, or are less well guarded."""
    return list(_Comparison(before, after).impacts())


def impacts_on(requests: Iterable[Request], before: TrafficModel, after: TrafficModel) -> list[Impact]:
    """Returns the same for these requests alone, where the old side is ingress-nginx.

    It keeps a backend only by refusing requests. So a rule that asks for a header is a canary's, and no guard.
    """
    return list(_Comparison(before, after, requests, conditions_guard=False).of_requests())


class _Comparison:
    def __init__(
        self, before: TrafficModel, after: TrafficModel, requests: Iterable[Request] = (), conditions_guard: bool = True
    ) -> None:
        self._conditions_guard = conditions_guard
        self._before = before
        self._after = after
        self._answers = {request: self._both_answers(request) for request in requests or self._requests()}

    def _requests(self) -> list[Request]:
        """Returns the requests to compare.

        A redirect or a new rule can lead a request to what another port guards, so each port gets every probe.
        """
        requests = distinguishing_requests(self._before, self._after)
        entrances = {*_entrances(self._before), *_entrances(self._after)}
        by_http = (request for request in requests if (request.scheme, request.port) in entrances)
        kinds = dict.fromkeys(dataclasses.replace(request, scheme="", port=0) for request in by_http)
        moved = (
            dataclasses.replace(request, scheme=scheme, port=port)
            for scheme, port in sorted(entrances)
            for request in kinds
        )
        return list(dict.fromkeys([*requests, *moved]))

    def _both_answers(self, request: Request) -> tuple[Answer, Answer]:
        """Returns the answers before and after.

        A source that one side surely admits, and the other only perhaps, counts as refused by the other.
        """
        before, after = self._before, self._after
        admitted = before.admits(request), after.admits(request)
        return (
            _REFUSED if admitted == (None, True) else before.answer(request),
            _REFUSED if admitted == (True, None) else after.answer(request),
        )

    def of_requests(self) -> Iterator[Impact]:
        for request, (before, after) in self._answers.items():
            lost, exposed = self._outage(request, before, after), self._exposure(request, before, after)
            if lost or exposed or (before != after and (_is_routed(before) or _is_routed(after))):
                yield Impact(describe_request(request), request, before, after, lost, exposed)

    def impacts(self) -> Iterator[Impact]:
        judged = set()
        for impact in self.of_requests():
            yield impact
            if (impact.outage or impact.exposure) and impact.before.last.rule:
                judged.add(impact.before.last.rule.identity)
        yield from self._ways_round()
        for listener in self._before.listeners.values():
            unreachable = {id(rule) for rule, _ in shadowed(listener.all_rules)}
            for rule in listener.rules:
                has_regex = any(condition.regex_values for condition in rule.conditions)
                if has_regex and rule.identity not in judged and id(rule) not in unreachable:
                    yield from self._of_regex_rule(listener, rule)

    def _ways_round(self) -> Iterator[Impact]:
        """Yields the requests that just missed a rule, and now reach its backend by a wider one.

        No probe stands for these, since they get the same two answers as the wider rule's other requests.
        """
        met = ((before.hops[0].rule, request) for request, (before, _) in self._answers.items())
        misses = dict.fromkeys(miss for rule, probe in met if rule for miss in near_misses(rule, probe))
        for request in (miss for miss in misses if miss not in self._answers):
            before, after = self._both_answers(request)
            if reason := self._exposure(request, before, after):
                yield Impact(describe_request(request), request, before, after, exposure=reason)

    def _outage(self, request: Request, before: Answer, after: Answer) -> str:
        """Returns why the request was served and no longer is, or ""."""
        old, new = self._before.balancer, self._after.balancer
        if not working_share(before):
            return ""
        if old is None or new is None:
            return "its load balancer goes"
        if old.scheme != new.scheme:
            return "its load balancer is replaced, and gets a new DNS name"
        if after.hops[0].refused:
            return "its source is not admitted" if self._after.listener_for(request) else "no listener takes it"
        return outage(before, after) or self._shadow(request, before, after)

    def _shadow(self, request: Request, before: Answer, after: Answer) -> str:
        rule, winner = before.hops[0].rule, after.hops[0].rule
        if rule is None or winner is None or before == after:
            return ""
        for dead in self._unreachable.get((request.port, rule.identity), ()):
            is_same_rule = set(map(self._after.name_of, receiving_groups(dead.actions))) == backends_of(before)
            if winner.identity != rule.identity or is_same_rule:
                return f"its rule is shadowed by that for {winner.describe()} of {winner.owner or 'somebody else'}"
        return ""

    @cached_property
    def _unreachable(self) -> dict[tuple[int, str], list[Rule]]:
        """The rules that no request reaches afterwards, by their ports and identities."""
        reached = {
            (request.port, id(self._after.routed(listener, request).rule))
            for request in self._answers
            if (listener := self._after.listener_for(request))
        }
        rules: dict[tuple[int, str], list[Rule]] = {}
        for port, listener in self._after.listeners.items():
            for rule in listener.rules:
                if (port, id(rule)) not in reached:
                    rules.setdefault((port, rule.identity), []).append(rule)
        return rules

    def _exposure(self, request: Request, before: Answer, after: Answer) -> str:
        """Returns why the request was kept from a backend and no longer is, or ""."""
        if not after.last.backends or self._before.balancer is None:
            return ""
        listener = self._before.listener_for(request)
        if listener and before.last.refused and not self._is_only_a_new_family(request):
            return _WAS_NOT_ADMITTED
        if reason := exposure(before, after):
            return reason
        if listener and (reason := self._kept_for_others(listener, request, before, after)):
            return reason
        if not before.last.backends and (reason := self._guard_on_other_ports(request, after)):
            return reason
        return self._lost_by_all or self._lost_tls_to_pods(after)

    def _is_only_a_new_family(self, request: Request) -> bool:
        """To admit every IPv6 client as well exposes nothing that was open to every IPv4 client."""
        source = request.source or ""
        if not is_address(source) or family_of(source) != "ipv6":
            return False
        stranger = dataclasses.replace(request, source="0.0.0.0")
        was_admitted = self._before.admits(stranger)
        return was_admitted is True or (was_admitted is None and self._after.admits(request) is None)

    def _kept_for_others(self, listener: Listener, request: Request, before: Answer, after: Answer) -> str:
        """Returns what the request lacked, if it gains a backend that a rule used to keep for other requests."""
        gained = backends_of(after) - backends_of(before)
        for rule in self._before.rules_on(listener).candidates(request.host, request.path) if gained else ():
            if gained.isdisjoint(map(self._before.name_of, receiving_groups(rule.actions))):
                continue
            if self._takes_it_from_elsewhere(listener, rule, request):
                return _WAS_NOT_ADMITTED
            demand = self._conditions_guard and dropped_demand(rule, after.last.rule)
            if demand and is_for_url_of(rule, request) and not self._is_rollout(listener, rule, before, after):
                return f"it needed {demand}"
        return ""

    def _takes_it_from_elsewhere(self, listener: Listener, rule: Rule, request: Request) -> bool:
        """Returns whether the rule took the same request from one of the sources that it names."""
        condition = rule.condition(SOURCE_IP)
        sources = (ipaddress.ip_network(cidr, strict=False)[0] for cidr in (condition.values if condition else ()))
        insiders = (dataclasses.replace(request, source=str(source)) for source in sources)
        return any(self._before.routed(listener, insider).rule is rule for insider in insiders)

    def _is_rollout(self, listener: Listener, preview: Rule, before: Answer, after: Answer) -> bool:
        """A canary's own rule stays as it is, and the rule that served everybody else now sends them there too."""
        old, new = (answer.last.rule and answer.last.rule.identity for answer in (before, after))
        return bool(before.last.backends) and old == new and (listener.port, preview.identity) in self._rules_after

    @cached_property
    def _rules_after(self) -> set[tuple[int, str]]:
        return {(port, rule.identity) for port, listener in self._after.listeners.items() for rule in listener.rules}

    def _guard_on_other_ports(self, request: Request, after: Answer) -> str:
        """Returns the guard that a host and path had on other ports, and lacks on this new one.

        It is "" if any other port served it as freely.
        """
        reasons = []
        for scheme, port in _entrances(self._before):
            twin = dataclasses.replace(request, scheme=scheme, port=port)
            before = Answer((self._before.routed(self._before.listeners[port], twin),))
            if backends_of(before) & backends_of(after):
                is_shut_out = self._before.admits(twin) is False and not self._is_only_a_new_family(twin)
                reasons.append(_WAS_NOT_ADMITTED if is_shut_out else exposure(before, after))
            elif is_denied(before):
                reasons += filter(None, [exposure(before, after)])
            elif reason := self._kept_for_others(self._before.listeners[port], twin, before, after):
                reasons.append(reason)
        return reasons[0] if reasons and all(reasons) else ""

    @cached_property
    def _lost_by_all(self) -> str:
        """Names a guard that the whole load balancer loses, or is ""."""
        old, new = self._before.balancer, self._after.balancer
        assert old and new
        if _is_public(self._after) and not _is_public(self._before):
            return "its load balancer was internal"
        had_waf, has_waf = (balancer.wafv2_acl or balancer.waf_acl for balancer in (old, new))
        return "it had to pass a WAF" if had_waf and not has_waf else ""

    @cached_property
    def _decrypted(self) -> set[str]:
        old, new = _encrypts(self._before), _encrypts(self._after)
        return {name for name, encrypts in new.items() if old.get(name) and not encrypts}

    def _lost_tls_to_pods(self, after: Answer) -> str:
        return "it reached its pods by TLS" if backends_of(after) & self._decrypted else ""

    def _of_regex_rule(self, listener: Listener, rule: Rule) -> Iterator[Impact]:
        """Compares a rule with each rule that may get its requests afterwards.

        One match of a regular expression does not stand for all, so probes are not enough.
        """
        request = Request("*", scheme=listener.protocol.lower(), port=listener.port)
        subject = f"{rule.describe()} on port {listener.port}"
        before = Answer((self._before.by_rule(listener, rule, request),))
        successor = self._after.listener_for(request)
        for heir in self._heirs(listener, rule, successor) if successor else [None]:
            after = Answer((self._after.by_rule(successor, heir, request),)) if successor else _REFUSED
            reasons = outage(before, after), exposure(before, after)
            if any(reasons):
                doubt = "for some match of its regular expression, perhaps"
                yield Impact(subject, request, before, after, *(reason and f"{doubt} {reason}" for reason in reasons))
                return

    def _heirs(self, listener: Listener, rule: Rule, successor: Listener) -> list[Rule | None]:
        """Returns the rules that may get this rule's requests afterwards. None stands for the default action."""
        earlier = set()
        for other in self._before.rules_on(listener).overlapping(rule):
            if other is rule:
                break
            earlier.add(other.identity)
        heirs: list[Rule | None] = []
        for other in self._after.rules_on(successor).overlapping(rule):
            if covers(other, rule):
                return [other] if other.identity == rule.identity else [*heirs, other]
            if other.identity not in earlier:
                heirs.append(other)
        return [*heirs, None]


def _entrances(model: TrafficModel) -> list[tuple[str, int]]:
    """The scheme and port of each listener that routes by HTTP."""
    return [
        (listener.protocol.lower(), port)
        for port, listener in model.listeners.items()
        if listener.protocol.startswith("HTTP")
    ]


def _is_routed(answer: Answer) -> bool:
    return bool(answer.last.rule or answer.last.backends)


def _is_public(model: TrafficModel) -> bool:
    """An NLB in front of an internal ALB counts too."""
    return any(balancer.scheme == "internet-facing" for balancer in model.stack.load_balancers)


def _encrypts(model: TrafficModel) -> dict[str, bool]:
    """Returns, for each backend, whether it is reached by TLS."""
    groups = model.stack.target_groups
    return {model.name_of(group.arn or reference(group.id)): group.protocol in _ENCRYPTED for group in groups}
