"""What nginx does with each request for one host, as a list of which the first route that is met wins.

nginx works in phases: a server's own answers, the choice of a location, that location's own answers, the redirect to
HTTPS, the guards, and the backend. A route may have any number of values and any regular expression.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from msgspec import structs

from pkg.model.evaluation import Request, meets
from pkg.model.overlap import shadowed
from pkg.model.routing import PATH, SOURCE_IP, Condition, FixedResponse, Redirect, Rewrite, Rule, text_response
from pkg.tools.nginx.annotations import Options, redirect_of
from pkg.tools.nginx.backends import Services
from pkg.tools.nginx.locations import Match, matches_of, uses_regexes
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.redirects import TO_HTTPS
from pkg.tools.nginx.servers import Location, Server
from pkg.tools.nginx.snippets import FORBIDDEN, NOT_FOUND, Access, Exit
from pkg.tools.plan.backends import ServiceBackend

PORTS = {"http": 80, "https": 443}
Conditions = tuple[Condition, ...]
Targets = tuple[tuple[ServiceBackend, int], ...]  # each with its weight


@dataclass(frozen=True)
class Route:
    conditions: Conditions
    options: Options
    answer: Redirect | FixedResponse | None = None
    targets: Targets = ()
    backend: ServiceBackend | None = None  # that of its path, though a canary may take the request
    rewrite: Rewrite | None = None  # as nginx means it: where the path has a match, all of it is replaced
    needs_sign_in: bool = False
    shut: Note | None = None  # why an ALB must not forward it
    guard: tuple[object, ...] = ()  # equal for the routes of paths that are guarded alike, and empty for open ones
    name: str = ""  # for its action, where its answer does not say what it is for

    @property
    def path(self) -> Condition | None:
        return next((condition for condition in self.conditions if condition.field == PATH), None)


_Step = TypeVar("_Step", Route, Match)


def routes_of(server: Server, services: Services) -> dict[str, list[Route]]:
    """Returns the routes for each scheme that the host is served by."""
    matches = matches_of(server)
    schemes = ["http", "https"] if server.has_https else ["http"]
    routes = {scheme: reachable(list(_Routes(server, services, scheme).of_server(matches))) for scheme in schemes}
    _note_idle_paths(server, matches)
    return routes


def reachable(routes: list[_Step]) -> list[_Step]:
    """Leaves out each whose requests an earlier one takes."""
    rules = [Rule(route.conditions, ()) for route in routes]
    hidden = {id(rule) for rule, _ in shadowed(rules)}
    return [route for route, rule in zip(routes, rules, strict=True) if id(rule) not in hidden]


def _note_idle_paths(server: Server, matches: list[Match]) -> None:
    reached, is_regex = {match.location for match in reachable(matches)}, uses_regexes(server)
    for location in dict.fromkeys([*server.locations, *(match.location for match in matches)]):
        field = f"path {server.host}{location.path}"
        if location not in reached and not location.is_fallback:
            location.options.note(Effect.IGNORED, field, "another location of that host takes all its requests")
        elif not is_regex and location.backend and set(location.path) & set("*(?$"):
            location.options.note(Effect.REMARK, field, "without use-regex, nginx takes that for plain text")


class _Routes:
    def __init__(self, server: Server, services: Services, scheme: str) -> None:
        self._server = server
        self._services = services
        self._scheme = scheme
        self._config = server.installation.config
        self._server_fault = server.shut or next(iter(self._config.faults), None)

    def of_server(self, matches: list[Match]) -> Iterator[Route]:
        server, config = self._server, self._config
        exits = [(exit, server.owner) for exit in config.first.exits]
        exits += [(exit, server.snippet_of or server.owner) for exit in server.snippet.exits]
        for options in (location.options for location in server.locations):
            if options.app_root:
                exits.append((Exit(options.app_root, (Condition(PATH, ("/",)),)), options))
        if server.redirects_to:
            exits.append((Exit(Redirect(config.redirect_status, host=server.redirects_to)), server.owner))
        exits += [(exit, server.owner) for exit in config.last.exits]
        for exit, options in exits:
            self._server_fault = self._server_fault or self._host_test_fault(exit, options)
            if exit.applies(server.host, self._scheme):
                route = Route(exit.conditions, options, exit.action)
                yield replace(route, guard=(exit,)) if _denies(exit) and route.path else route
        for match in matches:
            if match.adds_slash:
                yield Route(match.conditions, match.location.options, Redirect("HTTP_301", path=match.adds_slash))
            else:
                yield from self._of_location(match.conditions, match.location)

    def _host_test_fault(self, exit: Exit, options: Options) -> Note | None:
        if exit.variable != "host" or not self._server.is_for_many_hosts:
            return None
        text = "a snippet tests $host, and this rule is for many hosts"
        return options.note(Effect.BLOCKED, "spec.rules", text, "Give each host a rule of its own")

    def _of_location(self, conditions: Conditions, location: Location) -> Iterator[Route]:
        options, config = location.options, self._config
        exits = [options.cors.preflight] if options.cors and location.backend else []
        is_of_a_path = location in self._server.locations
        exits += options.snippet.exits + (config.location.exits if is_of_a_path else [])
        access = self._access(location, is_of_a_path)
        needs_sign_in = options.guards.needs_sign_in and not location.path.startswith(config.without_sign_in)
        shut = location.shut or options.guards.shut or options.snippet.fault or options.guards.no_web_acl
        guard = (*access, *filter(_denies, exits), *filter(None, [needs_sign_in and options, not is_of_a_path]))
        route = Route(conditions, options, guard=() if location.is_fallback and not location.backend else guard)
        for exit in exits:
            shut = shut or self._host_test_fault(exit, options)
            joined = _joined(conditions, exit.conditions)
            if joined is None:
                text = f"a snippet tests the path within {location.path}, and a rule has one condition on the path"
                shut = options.note(Effect.BLOCKED, "spec.rules", text, "Make that a path of its own")
            elif exit.applies(self._server.host, self._scheme):
                yield from (replace(route, conditions=its, answer=exit.action) for its in joined)
        if redirect := redirect_of(options, location.path):
            yield replace(route, answer=redirect)
        elif self._redirects_to_https(location):
            yield replace(route, answer=structs.replace(TO_HTTPS, status_code=config.redirect_status))
        elif location.is_fallback and location.backend is None:
            yield replace(route, answer=NOT_FOUND)
        else:
            route = replace(route, shut=shut or self._server_fault, needs_sign_in=needs_sign_in)
            route = replace(route, guard=(*route.guard, shut)) if shut else route
            yield from self._by_source(route, location, access)

    def _redirects_to_https(self, location: Location) -> bool:
        options = location.options
        if self._scheme != "http" or location.path.startswith(self._config.without_redirect):
            return False
        return options.force_ssl_redirect or (options.ssl_redirect and self._server.certificate is not None)

    def _access(self, location: Location, is_of_a_path: bool) -> list[Access]:
        """A location with a list of its own inherits none. Whoever a list does not name meets the next guard."""
        options, config = location.options, self._config
        own = options.guards.access + options.snippet.access + (config.location.access if is_of_a_path else [])
        access = own or self._server.snippet.access + config.last.access or config.first.access
        if access and config.trusts_a_proxy and location.backend:
            text = f"{config.ref} takes the client's address from a header, and an ALB tests its TCP peer"
            options.note(Effect.DIFFERS, "sources", text, "If a CDN stays in front, test addresses in a web ACL")
        is_ipv4 = self._server.installation.entrance.ip_address_type == "ipv4"
        return [Access(step.allows) if is_ipv4 and "0.0.0.0/0" in step.cidrs else step for step in access]

    def _by_source(self, route: Route, location: Location, access: list[Access]) -> Iterator[Route]:
        any_suffices = route.needs_sign_in and location.options.guards.any_suffices
        for step in access:
            sources = (Condition(SOURCE_IP, step.cidrs),) if step.cidrs else ()
            narrowed = replace(route, conditions=route.conditions + sources)
            if any_suffices:
                yield from self._to_backend(replace(narrowed, needs_sign_in=not step.allows), location)
            elif step.allows:
                yield from self._to_backend(narrowed, location)
            else:
                yield Route(narrowed.conditions, route.options, FORBIDDEN, guard=route.guard)
        yield from self._to_backend(route, location)

    def _to_backend(self, route: Route, location: Location) -> Iterator[Route]:
        options, main = location.options, location.backend
        if main is None:
            yield Route(route.conditions, options, NOT_FOUND, guard=route.guard)
            return
        main = self._services.as_nginx_finds(main, options)
        route = replace(
            route, backend=main, shut=route.shut or (options.guards.no_sign_in if route.needs_sign_in else None)
        )
        if self._services.lacks_port(main) and not route.shut and not route.needs_sign_in:
            options.note(Effect.REMARK, f"path {location.path}", f"{main.key} has no port {main.port}, so it is a 503")
            yield replace(route, answer=text_response("503"))
            return
        if options.rewrites(location.path):
            route = replace(route, rewrite=Rewrite(location.path, options.rewrite_target))
        targets: Targets = ((main, 1),)
        backend = location.canary and self._services.as_nginx_finds(*location.canary)
        if location.canary and backend and not self._services.lacks_port(backend):
            canary = location.canary[1].canary
            assert canary
            for condition, is_chosen in canary.choices:
                chosen = backend if is_chosen else main
                yield replace(route, conditions=(*route.conditions, condition), targets=((chosen, 1),))
            shares = (main, canary.total - canary.weight), (backend, canary.weight)
            targets = tuple(share for share in shares if share[1])
        yield replace(route, targets=targets)


def _denies(exit: Exit) -> bool:
    return isinstance(exit.action, FixedResponse) and exit.action.status_code >= "400"


def _joined(outer: Conditions, inner: Conditions) -> list[Conditions] | None:
    """Returns the conditions for meeting both, if any request can. None means that no rule can say it."""
    path = next((condition for condition in inner if condition.field == PATH), None)
    if not outer or path is None:
        return [outer + inner]
    if path.regex_values:
        return None
    return [inner] if meets(Request("", path.values[0]), outer[0]) else []
