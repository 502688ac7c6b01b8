"""How ingress-nginx merges Ingresses into one server for each host, with a location for each path."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pkg.annotations import alb
from pkg.k8s.ingress import Backend, Path
from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.model.routing import covers_host
from pkg.tools.nginx.annotations import Options, read_options
from pkg.tools.nginx.installations import Installation
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.snippets import Snippet
from pkg.tools.nginx.values import items_of
from pkg.tools.plan.backends import ServiceBackend

ANY_HOST = ""
MOST_PATHS = 300  # of one host
DEFAULT_CERTIFICATE = "default-ssl-certificate"


@dataclass(eq=False)
class Location:
    path: str
    is_exact: bool  # ingress-nginx takes ImplementationSpecific for Prefix
    options: Options
    backend: ServiceBackend | None
    is_fallback: bool = False  # the `/` that a server has until a path takes its place
    canary: tuple[ServiceBackend, Options] | None = None


class Certificate(NamedTuple):
    namespace: str
    secret_name: str
    hosts: tuple[str, ...]


@dataclass(eq=False)
class Server:
    host: str
    owner: Options  # the first Ingress that names it
    installation: Installation
    locations: list[Location] = field(default_factory=list)
    members: list[Options] = field(default_factory=list)
    certificate: Certificate | None = None
    snippet_of: Options | None = None
    trust_store: str = ""
    shut: Note | None = None  # why none of its paths can be served
    redirects_to: str = ""  # for the twin of a host with from-to-www-redirect

    @property
    def snippet(self) -> Snippet:
        return self.snippet_of.server_snippet if self.snippet_of else Snippet()

    @property
    def ingresses(self) -> set[Ref]:
        canaries = [location.canary[1] for location in self.locations if location.canary]
        return {options.ingress.ref for options in (self.owner, *self.members, *canaries)}

    @property
    def is_for_many_hosts(self) -> bool:
        return self.host[:1] in (ANY_HOST, "*")

    @property
    def has_https(self) -> bool:
        """Whether it is served with a real certificate. To force a redirect makes sense only if it is."""
        if self.host == ANY_HOST:
            return bool(self.named_certificates)
        is_forced = any(location.options.force_ssl_redirect for location in self.locations)
        has_one = self.certificate or self.named_certificates or self.installation.flags.get(DEFAULT_CERTIFICATE)
        return bool(has_one or is_forced or self.trust_store)

    @property
    def named_certificates(self) -> tuple[str, ...]:
        """The ARNs that the user has added to its Ingresses, or else those of nginx's load balancer."""
        annotations = (member.ingress.metadata.annotations for member in self.members)
        named = [arn for its in annotations for arn in items_of(its.get(alb.CERTIFICATES.key(), ""))]
        return tuple(dict.fromkeys(named)) or self.installation.entrance.certificates


def size_problems(installation: Installation) -> Iterator[Problem]:
    counts: Counter[str] = Counter()
    for ingress in installation.ingresses:
        for rule in ingress.spec.rules:
            counts[rule.host] += len(rule.http.paths)
            if counts[rule.host] - len(rule.http.paths) <= MOST_PATHS < counts[rule.host]:
                wrong = f"the host {rule.host or '*'} has more than {MOST_PATHS} paths, and an ALB takes 100 rules"
                yield Problem(ingress.ref, "spec.rules", wrong, "Spread them over several hosts")


def options_in_order(installation: Installation) -> list[Options]:
    """The oldest Ingress wins a conflict. Files tell no age, and then a guess must lose no guard."""
    every = [read_options(ingress, installation.config, installation.prefix) for ingress in installation.ingresses]

    def rank(options: Options) -> tuple[str, bool, bool]:
        guards, created = options.guards, options.ingress.metadata.creation_timestamp
        snippet = options.snippet
        is_guarded = guards.access or guards.needs_sign_in or guards.shut or snippet != Snippet()
        return (created, False, False) if created else ("~", options.canary is not None, not is_guarded)

    return sorted(sorted(every, key=lambda options: options.ingress.key, reverse=True), key=rank)


def servers_of(installation: Installation, every: Sequence[Options]) -> list[Server]:
    """Returns a server for each name that nginx answers to, an alias too."""
    servers: dict[str, Server] = {}
    for options in every:
        if not options.canary:
            _add_ingress(servers, installation, options)
    _add_canaries(servers, every)
    for server in list(servers.values()):
        server.locations.sort(key=lambda location: (len(location.path), location.path), reverse=True)
        for twin in _other_names(server):
            servers.setdefault(twin.host, twin)
    for server in servers.values():
        wildcard = servers.get("*." + server.host.partition(".")[2])
        server.certificate = server.certificate or (wildcard.certificate if wildcard else None)
    return sorted(servers.values(), key=lambda server: server.host)


def _backend(options: Options, backend: Backend | None) -> ServiceBackend | None:
    service = backend and backend.service
    if not service:
        return None
    return ServiceBackend(f"{options.ingress.namespace}/{service.name}", service.port.name or service.port.number)


def _add_ingress(servers: dict[str, Server], installation: Installation, options: Options) -> None:
    spec = options.ingress.spec
    fallback = _backend(options, spec.default_backend)
    for host in dict.fromkeys(rule.host for rule in spec.rules) or [ANY_HOST]:
        if host not in servers:
            root = Location("/", False, options, fallback, is_fallback=True)
            if host == ANY_HOST:
                root = Location("/", False, Options(options.ingress), None, is_fallback=True)
            servers[host] = Server(host, options, installation, [root])
        if spec.rules:
            _add_host_settings(servers[host], options)
    for rule in spec.rules:
        for path in rule.http.paths:
            _add_path(servers[rule.host], options, path)
    if fallback and not spec.rules and servers[ANY_HOST].locations[0].is_fallback:
        _add_catch_all(servers[ANY_HOST], options, fallback)
    elif fallback and not any(servers[rule.host].locations[0].backend == fallback for rule in spec.rules):
        options.note(
            Effect.IGNORED, "spec.defaultBackend", "it is only for a host that has no `/` and no older Ingress"
        )


def _add_catch_all(server: Server, options: Options, backend: ServiceBackend) -> None:
    """An Ingress with no rule has its guards, but no redirect, no rewrite and no server snippet."""
    plain = replace(options, redirect=None, app_root=None, rewrite_target="", use_regex=False, force_ssl_redirect=False)
    plain.server_snippet = Snippet(fault=options.server_snippet.fault)
    is_routed = options.redirect or options.app_root or options.rewrite_target
    if is_routed or plain.server_snippet != options.server_snippet:
        options.note(Effect.IGNORED, "annotations", "without a rule it gets no redirect, rewrite or server snippet")
    server.locations[0] = Location("/", False, plain, backend)
    _add_host_settings(server, plain)


def _add_host_settings(server: Server, options: Options) -> None:
    server.members.append(options)
    server.shut = server.shut or options.guards.shuts_host or options.server_snippet.fault
    server.trust_store = server.trust_store or options.guards.trust_store
    if options.guards.trust_store not in ("", server.trust_store):
        options.note(Effect.IGNORED, "annotation auth-tls-secret", f"an older Ingress has one for {server.host}")
    if server.host == ANY_HOST and options.ingress.spec.tls:
        options.note(Effect.IGNORED, "spec.tls", "a rule without a host has only the default certificate")
    elif server.certificate is None:
        server.certificate = _certificate(server.host, options)
    if options.server_snippet in (Snippet(), server.snippet):
        return
    if server.snippet_of is None:
        server.snippet_of = options
    elif options.ingress.metadata.creation_timestamp:
        options.note(Effect.IGNORED, "annotation server-snippet", f"the older {server.snippet_of.ingress.ref} has one")
    else:
        text = f"{server.snippet_of.ingress.ref} has another for this host, and nginx takes only the older Ingress's"
        server.shut = options.note(Effect.BLOCKED, "annotation server-snippet", text, "Join them in one")


def _certificate(host: str, options: Options) -> Certificate | None:
    """Any `spec.tls` gives all the Ingress's hosts a certificate, if only the default one."""
    entries = options.ingress.spec.tls
    fitting = (tls for tls in entries if any(covers_host(name, host) for name in tls.hosts))
    tls = next(fitting, entries[0] if entries else None)
    return Certificate(options.ingress.namespace, tls.secret_name, tls.hosts) if tls else None


def _add_path(server: Server, options: Options, path: Path) -> None:
    backend = _backend(options, path.backend)
    if backend is None:
        options.note(Effect.IGNORED, f"path {path.path}", "its backend is no Service")
        return
    location = Location(path.path or "/", path.path_type == "Exact", options, backend)
    rival = _at(server, path)
    if rival is None:
        server.locations.append(location)
    elif rival.is_fallback:
        server.locations[0] = location
    else:
        options.note(Effect.IGNORED, f"path {server.host}{location.path}", f"{rival.options.ingress.ref} has it first")


def _at(server: Server, path: Path) -> Location | None:
    place = path.path or "/", path.path_type == "Exact"
    return next((location for location in server.locations if (location.path, location.is_exact) == place), None)


def _add_canaries(servers: dict[str, Server], every: Sequence[Options]) -> None:
    """A canary stands beside a backend, and so on every path that has that backend, whatever its host."""
    locations = [location for server in servers.values() for location in server.locations]
    main_backends = {location.backend for location in locations}
    canaries: dict[ServiceBackend | None, tuple[ServiceBackend, Options]] = {}
    for options in (options for options in every if options.canary):
        for host, path in _paths(options):
            backend, field = _backend(options, path.backend), f"path {host}{path.path}"
            main = _at(servers[host], path) if host in servers else None
            if backend is None or main is None or main.backend is None:
                options.note(Effect.IGNORED, field, "no other Ingress has that path, with that pathType")
            elif backend in main_backends:
                options.note(Effect.IGNORED, field, "its backend is also that of an Ingress which is no canary")
            elif canaries.setdefault(main.backend, (backend, options))[0] != backend:
                options.note(Effect.IGNORED, field, "that backend has a canary already")
    for location in locations:
        location.canary = canaries.get(location.backend)


def _paths(options: Options) -> Iterator[tuple[str, Path]]:
    spec = options.ingress.spec
    if spec.default_backend:
        yield ANY_HOST, Path(spec.default_backend, "/")
    yield from ((rule.host, path) for rule in spec.rules for path in rule.http.paths)


def _other_names(server: Server) -> Iterator[Server]:
    def certificate_for(host: str) -> Certificate | None:
        names = server.certificate.hosts if server.certificate else ()
        return server.certificate if any(covers_host(name, host) for name in names) else None

    options = next((member for member in server.members if member.aliases), None)
    for alias in options.aliases if options else ():
        if re.fullmatch(r"(\*\.)?[-a-z0-9.]+", alias):
            yield replace(server, host=alias, certificate=certificate_for(alias))
        elif options:
            options.note(Effect.DIFFERS, "annotation server-alias", f"{alias} is not served", "List the names")
    for member in server.members:
        if options and member.aliases not in ((), options.aliases):
            member.note(Effect.IGNORED, "annotation server-alias", f"{options.ingress.ref} has this host's aliases")
    asking = (location.options for location in server.locations if not location.is_fallback)
    options = next((options for options in asking if options.redirects_www), None)
    if options and not server.is_for_many_hosts:
        host = server.host.removeprefix("www.") if server.host.startswith("www.") else f"www.{server.host}"
        yield Server(host, options, server.installation, [], [options], certificate_for(host), redirects_to=server.host)
