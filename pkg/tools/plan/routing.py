"""Following requests through planned or live load balancers."""

import ipaddress
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from pkg.aws.errors import AwsError
from pkg.aws.targets import read_health
from pkg.k8s.meta import Json
from pkg.model.evaluation import Request
from pkg.model.guests import maker_of
from pkg.model.routing import Rule, targets_of
from pkg.model.stack import Listener, Stack, StackId
from pkg.model.traffic import Hop, TrafficModel
from pkg.tools.plan.document import namer_for
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.run import Results
from pkg.tools.terminal import Node, printable, styled

_PORTS = {"http": 80, "https": 443, "tcp": None, "udp": None}


def parse_request(url: str, method: str, headers: Sequence[tuple[str, str]], source: str | None) -> Request:
    """Makes a request of the command's arguments. Raises ValueError."""
    parts = urlsplit(url if "://" in url else f"http://{url}")
    port = parts.port or _PORTS.get(parts.scheme)
    if parts.scheme not in _PORTS or not parts.hostname or not port:
        raise ValueError(f"{url} is no URL such as https://shop.example.com/cart or tcp://cache:11211")
    host = next((value.partition(":")[0] for name, value in headers if name.lower() == "host"), parts.hostname)
    source = source and str(ipaddress.ip_address(source))
    return Request(host, parts.path or "/", parts.query, method.upper(), tuple(headers), source, parts.scheme, port)


def parse_header(text: str) -> tuple[str, str]:
    """Splits `Name: value`. Raises ValueError."""
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError(f"the header {text!r} is not of the form 'Name: value'")
    return name.strip(), value.strip()


class _Candidate(NamedTuple):
    """A load balancer that listens on a request's port, and what it does with the request."""

    stack_id: StackId
    model: TrafficModel
    listener: Listener
    hop: Hop


class Router:
    def __init__(self, results: Results, *, as_deployed: bool) -> None:
        self._results = results
        self._models: list[tuple[StackId, TrafficModel]] = []
        for stack_id in sorted(results.stacks):
            inventory = results.pipeline.inventory_of(stack_id)
            stack = inventory.stack(stack_id).snapshot() if as_deployed else self._wanted(stack_id)
            self._models += [
                (stack_id, TrafficModel(stack, balancer_id=balancer.id)) for balancer in stack.load_balancers
            ]
        self._namer = cache(lambda stack_id: namer_for(results, stack_id))
        self._targets = cache(lambda arn: list(self._read_targets(arn)))

    def _wanted(self, stack_id: StackId) -> Stack:
        build = self._results.stacks[stack_id].build
        return (build and build.stack) or Stack(stack_id)

    def answers(self, request: Request, via: str | None) -> list[Json]:
        """Returns the answer of each load balancer that may get the request.

        DNS is not asked. Those with a rule for it answer; failing that, those with a default action; failing that, all
        on its port.
        """
        candidates = []
        for stack_id, model in self._models:
            assert model.balancer
            names = stack_id.name, stack_id.name.rpartition("/")[2].removeprefix("group_"), model.balancer.name
            if via in (None, *names) and (listener := model.listener_for(request)):
                candidates.append(_Candidate(stack_id, model, listener, model.routed(listener, request)))
        by_rule = [candidate for candidate in candidates if candidate.hop.rule]
        by_default = [candidate for candidate in candidates if candidate.hop.status != 404]
        return [self._answer(candidate, request) for candidate in by_rule or by_default or candidates]

    def _answer(self, candidate: _Candidate, request: Request) -> Json:
        stack_id, model, listener, hop = candidate
        assert model.balancer
        namer, rule = self._namer(stack_id), hop.rule
        actions = rule.actions if rule else listener.default_actions
        owners = self._rule_owners(stack_id, listener.port)
        host, path, query = hop.sent_as or ("", "", "")
        backends = [
            {
                "name": namer.backend(target.group),
                "otherNames": namer.other_names(target.group),
                "weight": target.weight,
                "targets": self._targets(namer.arn(target.group)),
            }
            for target in targets_of(actions)
        ]
        return {
            "stack": stack_label(stack_id),
            "loadBalancer": model.balancer.name,
            "listener": f"{listener.protocol} {listener.port}",
            "rule": rule and {"priority": _priority(stack_id, listener, rule), "conditions": rule.describe()},
            "owner": _foreign_owner(rule)
            if rule in listener.foreign_rules
            else owners.get((rule or listener.default_rule).identity),
            "action": namer.actions(actions),
            "status": None if targets_of(actions) else hop.status,
            "location": hop.location,
            "rewritten": f"{host}{path}{'?' if query else ''}{query}" if hop.sent_as else None,
            "backends": backends,
            "admitted": model.admits(request) if request.source else None,
        }

    def _rule_owners(self, stack_id: StackId, port: int) -> dict[str, str | None]:
        """Returns the owner of each wanted rule on a port, by the rule's identity. Live rules do not record it."""
        owners = {}
        for listener in self._wanted(stack_id).listeners():
            if listener.port == port:
                # In reverse, so that the first of two rules with the same conditions wins.
                for rule in (*reversed(listener.rules), listener.default_rule):
                    owners[rule.identity] = str(rule.owner) if rule.owner else None
        return owners

    def _read_targets(self, arn: str | None) -> Iterator[str]:
        try:
            health = read_health(self._results.pipeline.aws, arn) if arn else {}
        except AwsError as error:
            yield f"(unknown: {error})"
            return
        for target, state in sorted(health.items()):
            yield f"{target} {state.state}" if self._results.mode == "live" else str(target)


def _priority(stack_id: StackId, listener: Listener, rule: Rule) -> int:
    return rule.priority if stack_id.outside_balancer or listener.foreign_rules else listener.rules.index(rule) + 1


def _foreign_owner(rule: Rule) -> str | None:
    maker = maker_of(rule.tags)
    return f"the cluster {maker.cluster}" if maker else None


def is_met(answers: Sequence[Json], expected: str) -> bool:
    return all(_is_expected(answer, expected) for answer in answers) if answers else expected == "refused"


def _is_expected(answer: Json, expected: str) -> bool:
    """`expected` is a status, a redirect's URL, or a Service as `[namespace/]name[:port]`."""
    if answer["admitted"] is False:
        return expected == "refused"
    if expected.isdecimal() or "://" in expected:
        return expected in (str(answer["status"]), answer["location"])
    serving = (backend for backend in answer["backends"] if backend["weight"])
    names = (name for backend in serving for name in (backend["name"], *backend["otherNames"]))
    spellings = {
        spelling
        for name in names
        for full in (name, name.partition("/")[2])
        for spelling in (full, full.partition(":")[0])
    }
    return expected in spellings


def outcome_of(answer: Json) -> str:
    return f"redirect {answer['status']} to {answer['location']}" if answer["location"] else str(answer["action"])


def answer_lines(request: Request, answers: Sequence[Json]) -> Iterator[str]:
    """Renders the request's way through each load balancer as a tree."""
    if not answers:
        yield f"No load balancer takes {request.scheme} on port {request.port}."
    for answer in answers:
        yield from _answer_tree(answer).lines()


def _answer_tree(answer: Json) -> Node:
    steps = [f"listener {answer['listener']} of {answer['loadBalancer']}"]
    if answer["admitted"] is False:
        steps.append("the security group does not admit this source")
    if rule := answer["rule"]:
        steps.append(f"rule {rule['priority']}: {rule['conditions']}")
    else:
        steps.append("no rule matches: the default action")
    if answer["owner"]:
        steps.append(f"written by {answer['owner']}")
    if answer["rewritten"]:
        steps.append(f"rewritten to {answer['rewritten']}")
    backends = [
        Node(printable(f"{backend['name']}: {', '.join(backend['targets']) or 'no targets'}"))
        for backend in answer["backends"]
    ]
    outcome = Node(f"→ {styled(outcome_of(answer), 'cyan')}", backends)
    return Node(styled(answer["stack"], bold=True), [*(Node(printable(step)) for step in steps), outcome])
