"""One host of ingress-nginx as a traffic model, so that it can be judged against an ALB like any other stack."""

import dataclasses
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import unquote

from pkg.model.evaluation import Request, first_match
from pkg.model.routing import Action, Forward, Jwt, Rewrite, Rule, Transform, Weighted
from pkg.model.stack import (
    MAIN_BALANCER,
    Listener,
    LoadBalancer,
    MutualTls,
    Permission,
    SecurityGroup,
    Stack,
    StackId,
    reference,
)
from pkg.model.traffic import Hop, TrafficModel
from pkg.tools.nginx.entrance import Entrance
from pkg.tools.nginx.locations import as_sent
from pkg.tools.nginx.routes import PORTS, Route
from pkg.tools.nginx.servers import Server
from pkg.tools.nginx.snippets import NOT_FOUND
from pkg.tools.plan.backends import ServiceBackend

_SIGN_IN = Jwt("", "ingress-nginx")  # stands for any check that turns strangers away


def normal_path(path: str) -> str:
    """Returns the path that nginx matches: decoded, with its slashes merged and its dots resolved."""
    decoded = re.sub("/+", "/", unquote(path.partition("#")[0], errors="surrogateescape"))
    resolved = posixpath.normpath(decoded)
    return as_sent(resolved + "/" * (resolved != "/" and decoded.endswith(("/", "/.", "/.."))))


class NginxModel(TrafficModel):
    """Its redirects have the status that an ALB would give, since that difference is said once for all hosts."""

    def __init__(
        self,
        server: Server,
        routes: Mapping[str, Sequence[Route]],
        entrance: Entrance,
        name: Callable[[ServiceBackend], str],
    ) -> None:
        self._routes: dict[int, Route] = {}
        listeners = []
        for scheme, its_routes in routes.items():
            rules = tuple(_rule(route, name) for route in its_routes)
            self._routes |= dict(zip(map(id, rules), its_routes, strict=True))
            verifies = MutualTls("verify") if server.trust_store and scheme == "https" else None
            listeners.append(Listener(scheme, PORTS[scheme], scheme.upper(), (NOT_FOUND,), rules, mutual_tls=verifies))
        super().__init__(_stack(entrance, tuple(listeners)))

    def route_of(self, hop: Hop) -> Route | None:
        return self._routes.get(id(hop.rule))

    def routed(self, listener: Listener, request: Request) -> Hop:
        normal = dataclasses.replace(request, path=normal_path(request.path))
        rule = first_match(self.rules_on(listener).candidates(request.host, normal.path), normal)
        if rule is None or not self._routes[id(rule)].rewrite:
            return self.by_rule(listener, rule, request)
        # nginx rewrites the path alone, and keeps the query.
        hop = self.by_rule(listener, rule, dataclasses.replace(normal, query=""))
        return dataclasses.replace(hop, sent_as=hop.sent_as and (*hop.sent_as[:2], request.query))


def _rule(route: Route, name: Callable[[ServiceBackend], str]) -> Rule:
    if route.answer:
        return Rule(route.conditions, (route.answer,), owner=route.options.ingress.ref)
    actions: list[Action] = [_SIGN_IN] if route.needs_sign_in else []
    actions.append(Forward(tuple(Weighted(name(backend), weight) for backend, weight in route.targets)))
    transforms = []
    if route.rewrite:
        whole_path = Rewrite(f"(?i)^.*?(?:{route.rewrite.regex}).*", route.rewrite.replace)
        transforms.append(Transform("url-rewrite", (whole_path,)))
    if route.options.upstream_host:
        transforms.append(Transform("host-header-rewrite", (Rewrite(".+", route.options.upstream_host),)))
    return Rule(route.conditions, tuple(actions), tuple(transforms), owner=route.options.ingress.ref)


def _stack(entrance: Entrance, listeners: tuple[Listener, ...]) -> Stack:
    sources = entrance.sources or ("0.0.0.0/0", "::/0")
    permissions = {Permission("tcp", its.port, its.port, source): "" for its in listeners for source in sources}
    groups = () if entrance.has_own_groups else (SecurityGroup("nginx", "", "", permissions),)
    balancer = LoadBalancer(
        MAIN_BALANCER,
        "nginx",
        "application",
        entrance.scheme,
        entrance.ip_address_type,
        subnets=(),
        security_groups=tuple(reference(group.id) for group in groups),
        listeners=listeners,
    )
    return Stack(StackId("", "nginx"), (balancer,), security_groups=groups)
