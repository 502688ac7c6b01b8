"""The traffic model: how a stack answers a request. It has no I/O; the health of target groups is handed in.

A built stack and the live one that was made from it give equal answers, so any two stacks can be compared by asking
both the requests of `probes.distinguishing_requests`.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from pkg.model.evaluation import Request, first_match, location, rewritten
from pkg.model.network import is_address, within
from pkg.model.overlap import OverlapIndex
from pkg.model.routing import HOST, Action, FixedResponse, Redirect, Rule, targets_of
from pkg.model.stack import MAIN_BALANCER, Listener, LoadBalancer, Permission, Stack, reference

MOST_REDIRECTS = 10
DEFAULT_PORTS = {"http": 80, "https": 443}
# A request's scheme -> the protocols of the listeners that can take it.
LISTENER_PROTOCOLS = {
    "http": ("HTTP", "TCP", "TCP_UDP", "TCP_QUIC"),
    "https": ("HTTPS", "TLS", "TCP", "TCP_UDP", "TCP_QUIC"),
    "tcp": ("TCP", "TLS", "TCP_UDP", "TCP_QUIC"),
    "udp": ("UDP", "QUIC", "TCP_UDP", "TCP_QUIC"),
}

IsHealthy = Callable[[str], bool]  # by a target group's ARN or reference


class Backend(NamedTuple):
    group: str  # as the model names it: by default the id of one of the stack's target groups, or else an ARN
    share: float
    healthy: bool


@dataclass(frozen=True)
class Hop:
    """One answer. With no status and no backend, the connection is refused."""

    status: int | None = None
    body: str = ""
    location: str | None = None
    backends: tuple[Backend, ...] = ()
    sent_as: tuple[str, str, str] | None = None  # the host, path and query after a rewrite
    sign_in: Action | None = None
    needs_client_certificate: bool = False
    rule: Rule | None = field(default=None, compare=False)
    encrypted: bool = field(default=False, compare=False)

    @property
    def refused(self) -> bool:
        return self.status is None and not self.backends

    def __str__(self) -> str:
        if self.refused:
            return "refused"
        if self.backends:
            several = len(self.backends) > 1
            text = ", ".join(f"{b.group} ({b.share:.0%})" if several else b.group for b in self.backends)
        else:
            text = f"{self.status} to {self.location}" if self.location else str(self.status)
        if self.sent_as:
            text += f" as {self.sent_as[0]}{self.sent_as[1]}"
        if self.sign_in:
            text += " after sign-in"
        if self.needs_client_certificate:
            text += " with a client certificate"
        return text


@dataclass(frozen=True)
class Answer:
    """What a client that follows redirects meets."""

    hops: tuple[Hop, ...]

    @property
    def last(self) -> Hop:
        return self.hops[-1]

    @property
    def served(self) -> bool:
        """Every share of such requests reaches a healthy target."""
        return bool(self.last.backends) and all(backend.healthy for backend in self.last.backends)

    def __str__(self) -> str:
        return ", then ".join(map(str, self.hops))


class TrafficModel:
    """For one load balancer of a stack."""

    def __init__(
        self,
        stack: Stack,
        is_healthy: IsHealthy = lambda group: True,
        balancer_id: str = MAIN_BALANCER,
        name_of: Callable[[str], str] | None = None,
    ) -> None:
        """With `name_of`, target groups of one name count as the same backend."""
        self.stack = stack
        self._is_healthy = is_healthy
        self.balancer = balancer = stack.balancer(balancer_id)
        self.listeners = {listener.port: listener for listener in balancer.listeners} if balancer else {}
        self.permissions = _permissions(stack, balancer) if balancer else None
        ids = {key: group.id for group in stack.target_groups for key in (group.arn, reference(group.id))}
        self.name_of = name_of or (lambda group: ids.get(group, group))
        self._indexes: dict[int, OverlapIndex[Rule]] = {}

    def rules_on(self, listener: Listener) -> OverlapIndex[Rule]:
        if listener.port not in self._indexes:
            self._indexes[listener.port] = OverlapIndex((rule, rule) for rule in listener.all_rules)
        return self._indexes[listener.port]

    def answer(self, request: Request) -> Answer:
        hops = [self.hop(request)]
        while len(hops) <= MOST_REDIRECTS and (following := self.follow(request, hops[-1])):
            request = following
            hops.append(self.hop(request))
        return Answer(tuple(hops))

    def follow(self, request: Request, hop: Hop) -> Request | None:
        """The request that a redirect leads to. DNS is not known, so another host is ours only if a rule names it."""
        try:
            url = urlsplit(hop.location or "")
            port = url.port or DEFAULT_PORTS.get(url.scheme)
        except ValueError:
            return None
        if not url.hostname or not port:
            return None
        following = dataclasses.replace(
            request, scheme=url.scheme, host=url.hostname, port=port, path=url.path or "/", query=url.query
        )
        if url.hostname == request.host.lower():
            return following
        rule = self.hop(following).rule
        return following if rule and rule.condition(HOST) else None

    def hop(self, request: Request) -> Hop:
        listener = self.listener_for(request)
        if listener is None or self.admits(request) is False:
            return Hop()
        return self.routed(listener, request)

    def listener_for(self, request: Request) -> Listener | None:
        listener = self.listeners.get(request.port)
        return listener if listener and listener.protocol in LISTENER_PROTOCOLS[request.scheme] else None

    def admits(self, request: Request) -> bool | None:
        """Returns whether the security groups let the request in.

        None means unknown: the groups are not ours, or the request has no source address, or that may be in a prefix
        list.
        """
        if self.balancer and self.balancer.ip_address_type == "ipv4" and ":" in (request.source or ""):
            return False
        if self.permissions is None:
            return None
        sources = self.sources(request.port, ["udp" if request.scheme == "udp" else "tcp"])
        if not sources:
            return False
        if request.source is None:
            return None
        if not is_address(request.source):
            return request.source in sources or "0.0.0.0/0" in sources
        cidrs = tuple(source for source in sources if "/" in source)
        if within(request.source, cidrs):
            return True
        return False if len(cidrs) == len(sources) else None

    def sources(self, port: int, protocols: Collection[str] = ("tcp", "udp")) -> set[str] | None:
        """Returns the sources that the stack's own security groups admit to a port, or None if it has none."""
        if self.permissions is None:
            return None
        return {
            permission.source
            for permission in self.permissions
            if permission.protocol == "-1"
            or (permission.protocol in protocols and permission.from_port <= port <= permission.to_port)
        }

    def sources_of(self, listener: Listener) -> set[str] | None:
        """The same for a listener, by the protocols that it takes."""
        protocols = [scheme for scheme in ("tcp", "udp") if listener.protocol in LISTENER_PROTOCOLS[scheme]]
        return self.sources(listener.port, protocols or ["tcp"])

    def routed(self, listener: Listener, request: Request) -> Hop:
        """The answer to a request that is admitted."""
        candidates = self.rules_on(listener).candidates(request.host, request.path)
        return self.by_rule(listener, first_match(candidates, request), request)

    def by_rule(self, listener: Listener, rule: Rule | None, request: Request) -> Hop:
        """Returns the answer that this rule gives the request. A rule of None is the default action."""
        *checks, last = rule.actions if rule else listener.default_actions
        sent = rewritten(request, rule)
        hop = Hop(
            sign_in=checks[0] if checks else None,
            needs_client_certificate=listener.mutual_tls is not None and listener.mutual_tls.mode == "verify",
            sent_as=None if sent == request else (sent.host, sent.path, sent.query),
            rule=rule,
            encrypted=listener.protocol in ("HTTPS", "TLS"),
        )
        if isinstance(last, Redirect):
            return dataclasses.replace(hop, status=int(last.status_code[-3:]), location=location(last, sent, listener))
        if isinstance(last, FixedResponse):
            return dataclasses.replace(hop, status=int(last.status_code), body=last.message_body or "")
        weights: Counter[tuple[str, bool]] = Counter()
        for target in targets_of((last,)):
            weights[self.name_of(target.group), self._is_healthy(target.group)] += target.weight
        backends = sorted(
            Backend(name, weight / weights.total(), healthy) for (name, healthy), weight in weights.items() if weight
        )
        return dataclasses.replace(hop, status=None if backends else 503, backends=tuple(backends))


def _permissions(stack: Stack, balancer: LoadBalancer) -> list[Permission] | None:
    """Returns the inbound rules of the load balancer's own security groups, or None if it has none.

    Beside a group of the stack's own it has only the backend group, which admits nobody.
    """
    attached = set(balancer.security_groups)
    own = [group for group in stack.security_groups if {group.arn, reference(group.id)} & attached]
    return [permission for group in own for permission in group.permissions] if own else None
