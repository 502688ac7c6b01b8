"""What a load balancer does with a request, read from what the sandbox stores.

It shares no code with the controller's traffic model, so that each can be checked against the other.
"""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from urllib.parse import parse_qsl

import re2

from pkg.sandbox.services.elbv2 import firewall
from pkg.sandbox.services.elbv2.targets import is_reached, receiving
from pkg.sandbox.services.state import Account, Json, Listener, Rule, TargetGroup

# The requests that an ALB can send to a target group, by the group's protocol version.
_CARRIES = {"HTTP1": ("HTTP/1.1", "HTTP/2"), "HTTP2": ("HTTP/2", "gRPC"), "GRPC": ("HTTP/2", "gRPC")}


@dataclass(frozen=True)
class Incoming:
    method: str
    host: str  # without a port
    path: str
    query: str
    headers: list[tuple[str, str]]
    source: str
    body: bytes = b""
    protocol: str = "HTTP/1.1"  # or HTTP/2, gRPC or UDP

    @property
    def transport(self) -> str:
        return "udp" if self.protocol == "UDP" else "tcp"


@dataclass(frozen=True)
class Reply:
    status: int
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    is_from_target: bool = False


# For a target's id and port, and a request: the text of the answer, or None if nothing listens there.
AnswerAt = Callable[[str, int, Incoming], str | None]


class Answerer:
    def __init__(self, answer_at: AnswerAt) -> None:
        self._answer_at = answer_at
        self._chance = random.Random(0)

    def reply(self, account: Account, listener: Listener, request: Incoming) -> Reply | None:
        """None if the connection is dropped. No client shows a certificate, and none has signed in."""
        if not admits(account, listener, request.source, request.transport):
            return None
        return self._route(account, listener, request)

    def _route(self, account: Account, listener: Listener, request: Incoming) -> Reply | None:
        verifies = listener.description.get("MutualAuthentication", {}).get("Mode") == "verify"
        if verifies or account.state_of(listener.load_balancer) != "active":
            return None
        rule = matching_rule(listener, request)
        *checks, action = rule.actions
        if denial := next(filter(None, map(_denial, checks)), None):
            return denial
        request = _transformed(request, rule)
        if action["Type"] == "fixed-response":
            return Reply(
                int(action["FixedResponseConfig"]["StatusCode"]), action["FixedResponseConfig"].get("MessageBody", "")
            )
        if action["Type"] == "redirect":
            return _redirect(action["RedirectConfig"], request, listener)
        outcome = self._forward(account, action["ForwardConfig"]["TargetGroups"], request)
        if isinstance(outcome, int):
            return Reply(outcome) if listener.load_balancer.is_application else None
        return outcome

    def _forward(self, account: Account, groups: list[Json], request: Incoming) -> Reply | int | None:
        """A target's reply, or the status with which an ALB says why there is none."""
        weights = [group["Weight"] for group in groups]
        if not any(weights):
            return 503
        group = account.target_groups[self._chance.choices(groups, weights)[0]["TargetGroupArn"]]
        if not _carries(group, request):
            return 464
        if not (targets := receiving(account, group)):
            return 503
        target, port = self._chance.choice(targets)
        if not is_reached(account, group, (target, port), request.source, request.transport):
            return 504
        if target in account.load_balancers:
            return self._route(account, account.load_balancers[target].listeners[port], request)
        text = None if target in account.knobs.failing_targets else self._answer_at(target, port, request)
        seen = {"X-Sandbox-Url": request.host + _with_query(request.path, request.query)}
        return 502 if text is None else Reply(200, text, seen, is_from_target=True)


def _carries(group: TargetGroup, request: Incoming) -> bool:
    version = group.description.get("ProtocolVersion")
    return not version or (request.protocol in _CARRIES[version] and (version != "GRPC" or request.method == "POST"))


def matching_rule(listener: Listener, request: Incoming) -> Rule:
    """The first rule, by priority, whose conditions the request meets. The default rule is last, and has none."""
    ordered = sorted(listener.rules.values(), key=lambda rule: (rule.priority is None, rule.priority))
    return next(rule for rule in ordered if all(_meets(request, condition) for condition in rule.conditions))


def _with_query(path: str, query: str) -> str:
    return f"{path}?{query}" if query else path


def admits(account: Account, listener: Listener, source: str, transport: str = "tcp") -> bool:
    """Whether the load balancer's security groups let this address connect to the listener."""
    groups = listener.load_balancer.description.get("SecurityGroups")
    return firewall.admits(account, groups, firewall.Sender(source), transport, listener.description["Port"])


@lru_cache(maxsize=1024)
def _fits(pattern: str, text: str, *, any_case: bool) -> bool:
    regex = "".join({"*": ".*", "?": "."}.get(character) or re2.escape(character) for character in pattern)
    return bool(re2.fullmatch(f"(?i){regex}" if any_case else regex, text))


def _meets(request: Incoming, condition: Json) -> bool:
    name = condition["Field"]
    config = next(value for key, value in condition.items() if key.endswith("Config"))
    values = config.get("Values", [])
    if name == "source-ip":
        return any(firewall.contains(cidr, request.source) for cidr in values)
    if name == "http-request-method":
        return request.method in values
    if name == "query-string":
        return any(
            _fits(pair.get("Key") or "*", key, any_case=True) and _fits(pair["Value"], value, any_case=True)
            for pair in values
            for key, value in parse_qsl(request.query, keep_blank_values=True)
        )
    texts = [request.path if name == "path-pattern" else request.host]
    if name == "http-header":
        texts = [value for header, value in request.headers if header.lower() == config["HttpHeaderName"].lower()]
    any_case = name != "path-pattern"
    regexes = [f"(?i){regex}" if any_case else regex for regex in config.get("RegexValues", [])]
    return any(
        any(_fits(value, text, any_case=any_case) for value in values)
        or any(re2.search(regex, text) for regex in regexes)
        for text in texts
    )


def _denial(check: Json) -> Reply | None:
    config = next(value for key, value in check.items() if key.endswith("Config"))
    on_stranger = config.get("OnUnauthenticatedRequest", "deny")
    if on_stranger == "authenticate":
        return Reply(302, "", {"Location": config.get("AuthorizationEndpoint") or config["UserPoolDomain"]})
    return Reply(401) if on_stranger == "deny" else None


def _transformed(request: Incoming, rule: Rule) -> Incoming:
    for transform in rule.transforms:
        config = next(value for key, value in transform.items() if key.endswith("Config"))
        for rewrite in config["Rewrites"]:
            template = re.sub(r"\$(\d)", r"\\g<\1>", rewrite["Replace"].replace("\\", "\\\\"))
            if transform["Type"] == "url-rewrite":
                url = re2.sub(rewrite["Regex"], template, _with_query(request.path, request.query), count=1)
                request = replace(request, path=url.partition("?")[0], query=url.partition("?")[2])
            else:
                request = replace(request, host=re2.sub(rewrite["Regex"], template, request.host, count=1))
    return request


def _redirect(config: Json, request: Incoming, listener: Listener) -> Reply:
    original = {
        "#{protocol}": listener.description["Protocol"],
        "#{host}": request.host,
        "#{port}": str(listener.description["Port"]),
        "#{path}": request.path.removeprefix("/"),
        "#{query}": request.query,
    }
    filled = {
        key: re.sub(r"#\{\w+\}", lambda word: original.get(word[0], word[0]), text) for key, text in config.items()
    }
    origin = f"{filled['Protocol'].lower()}://{filled['Host']}:{filled['Port']}"
    url = origin + _with_query(filled["Path"], filled["Query"])
    return Reply(int(config["StatusCode"].removeprefix("HTTP_")), "", {"Location": url})
