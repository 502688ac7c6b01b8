"""One host's routes as the rules of an ALB. A route that an ALB cannot follow answers 403, in its own place."""

import difflib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from pkg.building.splitting import split
from pkg.k8s.meta import split_key
from pkg.model.problems import ConfigError
from pkg.model.routing import HOST, PATH, Condition, Redirect, Rewrite, Transform
from pkg.tools.nginx.backends import Services
from pkg.tools.nginx.conditions import host_condition, is_buildable, widened
from pkg.tools.nginx.listeners import ListenerSettings, listener_settings
from pkg.tools.nginx.notes import Caveat, Effect, Note
from pkg.tools.nginx.odd_paths import odd_path_route
from pkg.tools.nginx.redirects import TO_HTTPS
from pkg.tools.nginx.rewrites import alb_rewrite
from pkg.tools.nginx.routes import PORTS, Route, Targets, reachable
from pkg.tools.nginx.servers import ANY_HOST, DEFAULT_CERTIFICATE, Server
from pkg.tools.nginx.snippets import FORBIDDEN, NOT_FOUND

_HEAVIEST = 999
HTTP, HTTPS = PORTS["http"], PORTS["https"]


@dataclass(frozen=True)
class AlbRule:
    route: Route  # with the host among its conditions, and no more values than AWS allows
    ports: tuple[int, ...]
    transforms: tuple[Transform, ...] = ()


@dataclass(eq=False)
class Site:
    """One host, with what nginx does for it and what an ALB is to do."""

    server: Server
    routes: dict[str, list[Route]]
    settings: ListenerSettings
    rules: list[AlbRule] = field(default_factory=list)
    fenced: list["Site"] = field(default_factory=list)  # the guarded hosts whose requests its rules must not take

    @property
    def only_redirects_http(self) -> bool:
        on_http = [rule.route for rule in self.rules if HTTP in rule.ports]
        is_for_all = all(condition.field == HOST for route in on_http for condition in route.conditions)
        return self.server.has_https and is_for_all and [route.answer for route in on_http] == [TO_HTTPS]


def translate(server: Server, routes: dict[str, list[Route]], services: Services, wider: Collection[str]) -> Site:
    """`wider` has the wildcards, and the empty host, whose rules would take what its own leave."""
    site = Site(server, routes, listener_settings(server))
    translator = _Translator(site, services)
    by_scheme = {scheme: translator.rules_for(scheme, is_covered=bool(wider)) for scheme in routes}
    site.rules = list(_merged(by_scheme["http"], by_scheme.get("https", [])))
    if server.host == ANY_HOST and not server.has_https and DEFAULT_CERTIFICATE in server.installation.flags:
        text = "there is no host to find a certificate for, so HTTPS is not served"
        server.owner.note(Effect.DIFFERS, "spec.rules", text, "Add the ALB's certificate-arn, and run this again")
    if server.host.startswith("*") and ANY_HOST in wider:
        text = "a name with more labels answers 404, where nginx gave it to the rules without a host"
        server.owner.note(Effect.DIFFERS, f"host {server.host}", text)
    return site


def _merged(http: Sequence[AlbRule], https: Sequence[AlbRule]) -> Iterator[AlbRule]:
    """One run of rules that both listeners have is written once. Several would each need Ingresses of their own."""
    matcher = difflib.SequenceMatcher(None, list(map(_key, http)), list(map(_key, https)), autojunk=False)
    runs = matcher.get_opcodes()
    if sum(verb == "equal" for verb, *_ in runs) > 1:
        yield from (*https, *http)
        return
    for verb, start, end, https_start, https_end in runs:
        if verb == "equal":
            yield from (replace(rule, ports=(HTTP, HTTPS)) for rule in http[start:end])
        else:
            yield from (*https[https_start:https_end], *http[start:end])


def _key(rule: AlbRule) -> object:
    return replace(rule.route, guard=()), rule.transforms


class _Translator:
    def __init__(self, site: Site, services: Services) -> None:
        self._site = site
        self._server = site.server
        self._services = services
        self._host = host_condition(site.server.host)

    def rules_for(self, scheme: str, *, is_covered: bool) -> list[AlbRule]:
        routes = reachable([self._possible(route, scheme) for route in self._site.routes[scheme]])
        if odd := odd_path_route(routes):
            routes.insert(0, odd)
            odd.options.caveats.add(Caveat.ODD_PATHS_SHUT)
        last = routes[-1]
        while len(routes) > 1 and last.answer and routes[-2].answer == last.answer:
            del routes[-2]
        if last.answer == NOT_FOUND and len(routes) > 1 and not is_covered:
            routes.pop()  # the listener's default action says the same
        rules = [
            AlbRule(replace(route, conditions=conditions), (PORTS[scheme],), _transforms(route))
            for route in routes
            for conditions in split(self._host + route.conditions)
        ]
        if self._server.host.startswith("*") and any(route.targets for route in routes):
            deeper = (Condition(HOST, (f"*.{self._server.host}",)),)  # nginx's wildcard is for one label
            rules.insert(0, AlbRule(Route(deeper, self._server.owner, NOT_FOUND), (PORTS[scheme],)))
        return rules

    def _possible(self, route: Route, scheme: str) -> Route:
        """Returns the nearest route that an ALB can follow, and that lets nobody in whom this keeps out."""
        if fault := self._condition_fault(route):
            conditions = tuple(wider for its in route.conditions for wider in _kept_or_widened(its))
            return _shut(replace(route, conditions=conditions, guard=(*route.guard, fault)), fault)
        if isinstance(route.answer, Redirect):
            return self._redirect(route, route.answer, scheme)
        if not route.targets:
            return route
        if fault := route.shut or self._backend_fault(route):
            return _shut(route, fault)
        needs_tls = route.needs_sign_in or self._server.trust_store or route.options.protocol.startswith("GRPC")
        if needs_tls and scheme == "http":
            if self._server.has_https:
                return Route(route.conditions, route.options, TO_HTTPS, guard=route.guard)
            text = "an ALB has gRPC, sign-in and client certificates only on HTTPS"
            return _shut(route, route.options.note(Effect.BLOCKED, "spec.tls", text, "Add a host with a certificate"))
        return replace(route, targets=_weighted(route))

    def _condition_fault(self, route: Route) -> Note | None:
        unbuildable = next((condition for condition in route.conditions if not is_buildable(condition)), None)
        try:
            if unbuildable:
                wrong = f"an ALB cannot test {str(unbuildable)[:150]}, so every request that may meet it is refused"
                raise ConfigError(wrong, "Keep it to 128 ASCII characters, with no look-around or back-reference")
            split(self._host + route.conditions)
        except ConfigError as error:
            return route.options.note(Effect.BLOCKED, "spec.rules", error.wrong, error.remedy)
        return None

    def _backend_fault(self, route: Route) -> Note | None:
        options = route.options
        if route.rewrite and alb_rewrite(route.rewrite) is None:
            text = f"an ALB cannot rewrite {route.rewrite.regex} to {route.rewrite.replace}"
            return options.note(Effect.BLOCKED, "annotation rewrite-target", text, "Use only text and captures in it")
        if options.guards.web_acl not in ("", self._site.settings.web_acl):
            text = "another Ingress of its host has another web ACL"
            return options.note(Effect.BLOCKED, "annotation wafv2-acl-arn", text, "Use one for the host")
        return next(filter(None, (self._services.fault(backend, options) for backend, _ in route.targets)), None)

    def _redirect(self, route: Route, redirect: Redirect, scheme: str) -> Route:
        options = route.options
        if redirect == TO_HTTPS or self._server.redirects_to:
            options.caveats.add(Caveat.REDIRECTS)
        if (redirect.protocol, redirect.host) == ("HTTPS", "#{host}") and not self._server.has_https:
            text = "it redirects to HTTPS, for which there is no certificate"
            options.note(Effect.BLOCKED, "spec.tls", text, "Add a host with a certificate, or certificate-arn")
        if (redirect.protocol, scheme) == ("HTTP", "https"):  # AWS does not allow it
            port = "443" if redirect.port == "80" else redirect.port
            return replace(route, answer=structs.replace(redirect, protocol="HTTPS", port=port))
        return route


def _kept_or_widened(condition: Condition) -> tuple[Condition, ...]:
    return (condition,) if condition.field == PATH and is_buildable(condition) else widened(condition)


def _shut(route: Route, reason: Note) -> Route:
    options = route.options
    where = "" if reason.object == options.ingress.ref else f" of {reason.object}"
    options.note(Effect.BLOCKED, reason.field + where, reason.text, reason.remedy)
    return Route(route.conditions, options, FORBIDDEN, guard=route.guard)


def _weighted(route: Route) -> Targets:
    if len(route.targets) == 1:
        return ((route.targets[0][0], 1),)
    (main, main_weight), (canary, canary_weight) = route.targets
    if split_key(main.key)[0] != split_key(canary.key)[0]:
        text = f"an Ingress cannot share a path's requests with {canary.key}, which is in another namespace"
        route.options.note(Effect.DIFFERS, "canary-weight", text, "Move the canary into this one")
        return ((main, 1),)
    heaviest = max(main_weight, canary_weight)
    divisor = 1 if heaviest <= _HEAVIEST else max(math.gcd(main_weight, canary_weight), heaviest / _HEAVIEST)
    return tuple((backend, max(1, round(weight / divisor))) for backend, weight in route.targets)


def _transforms(route: Route) -> tuple[Transform, ...]:
    transforms = []
    if route.targets and route.rewrite and (rewrite := alb_rewrite(route.rewrite)):
        transforms.append(Transform("url-rewrite", (rewrite,)))
    if route.targets and route.options.upstream_host:
        transforms.append(Transform("host-header-rewrite", (Rewrite("^.+$", route.options.upstream_host),)))
    return tuple(transforms)
