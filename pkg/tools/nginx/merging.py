"""How ingress-nginx merges Ingresses into one server for each host, and who wins where they conflict.

The oldest Ingress wins. Files tell no age, and then a guess must lose no guard: a guarded Ingress counts as older than
an open one, and what two guard in different ways is shut.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pkg.k8s.ingress import Backend, Path
from pkg.model.routing import covers_host
from pkg.tools.nginx.annotations import Options, read_options
from pkg.tools.nginx.installations import Installation
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.servers import ANY_HOST, Certificate, Location, Server
from pkg.tools.nginx.snippets import Snippet
from pkg.tools.plan.backends import ServiceBackend


def options_in_order(installation: Installation) -> list[Options]:
    """Returns them from the oldest."""
    every = [read_options(ingress, installation.config, installation.prefix) for ingress in installation.ingresses]

    def rank(options: Options) -> tuple[str, bool, bool]:
        created = options.ingress.metadata.creation_timestamp
        return (created, False, False) if created else ("~", options.canary is not None, not _guards_of(options))

    return sorted(sorted(every, key=lambda options: options.ingress.key, reverse=True), key=rank)


def _guards_of(options: Options) -> tuple[object, ...]:
    """Returns a value that is equal for Ingresses whose paths are guarded alike, and empty for open ones."""
    guards, snippet = options.guards, options.snippet
    lists = guards.access, snippet.access, snippet.exits
    checks = guards.needs_sign_in, guards.sign_in, guards.needs_web_acl, guards.web_acl
    parts = *lists, *checks, bool(guards.shut or snippet.fault)
    return (*parts, guards.any_suffices) if any(parts) else ()


def _lose(loser: Options, winner: Options, field: str, *, loses_a_guard: bool = True) -> Note | None:
    """Notes a conflict. Returns why what they contend for must be shut, if it is not known who wins."""
    if winner.ingress.metadata.creation_timestamp or not loses_a_guard:
        loser.note(Effect.IGNORED, field, f"{winner.ingress.ref} has it first")
        return None
    text = f"{winner.ingress.ref} has it too, and it is not known which is older and so wins"
    return loser.note(Effect.BLOCKED, field, text, "Keep one, or use --from-cluster")


def servers_of(installation: Installation, every: Sequence[Options]) -> list[Server]:
    """Returns a server for each name that nginx answers to, an alias too."""
    servers: dict[str, Server] = {}
    for options in every:
        if not options.canary:
            _add_ingress(servers, installation, options)
    _add_canaries(servers, every)
    # A name goes to the first in nginx.conf that has it: the redirects, and then the hosts by the alphabet.
    named = [servers[host] for host in sorted(servers)]
    for server in named:
        server.locations.sort(key=lambda location: (len(location.path), location.path), reverse=True)
        _add_www_twin(servers, server)
    for server in named:
        _add_aliases(servers, server)
    for server in servers.values():
        wildcard = servers.get("*." + server.host.partition(".")[2])
        server.certificate = server.certificate or (wildcard.certificate if wildcard else None)
    _note_idle_redirects(named, installation.prefix)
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
    _add_host_guards(server, options)
    if server.host == ANY_HOST and options.ingress.spec.tls:
        options.note(Effect.IGNORED, "spec.tls", "a rule without a host has only the default certificate")
    elif server.certificate is None:
        server.certificate = _certificate(server.host, options)
    if options.server_snippet in (Snippet(), server.snippet):
        return
    if server.snippet_of is None:
        server.snippet_of = options
    else:
        server.shut = (
            _lose(options, server.snippet_of, f"annotation server-snippet, for {server.host or '*'}") or server.shut
        )


def _add_host_guards(server: Server, options: Options) -> None:
    server.shut = server.shut or options.guards.shuts_host or options.server_snippet.fault
    if options.guards.trust_store in ("", server.trust_store):
        return
    if server.trust_store_of is None:
        server.trust_store_of = options
    else:
        field = f"annotation auth-tls-secret, for {server.host or '*'}"
        server.shut = _lose(options, server.trust_store_of, field) or server.shut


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
        loses_a_guard = _guards_of(options) not in ((), _guards_of(rival.options))
        field = f"path {server.host}{location.path}"
        rival.shut = _lose(options, rival.options, field, loses_a_guard=loses_a_guard) or rival.shut


def _at(server: Server, path: Path) -> Location | None:
    place = path.path or "/", path.path_type == "Exact"
    return next((location for location in server.locations if (location.path, location.is_exact) == place), None)


def _add_canaries(servers: dict[str, Server], every: Sequence[Options]) -> None:
    """A canary stands beside a backend, and so on every path that has that backend, whatever its host."""
    locations = [location for server in servers.values() for location in server.locations]
    main_backends = {location.backend for location in locations}
    canaries: dict[ServiceBackend | None, tuple[ServiceBackend, Options]] = {}
    for options in (options for options in every if options.canary):
        for host in servers.keys() & {rule.host for rule in options.ingress.spec.rules}:
            _add_host_guards(servers[host], options)
        for host, path in _paths(options):
            backend, field = _backend(options, path.backend), f"path {host}{path.path}"
            main = _at(servers[host], path) if host in servers else None
            if backend and backend in main_backends and host in servers and main is None:
                text = (
                    "its backend is also that of an Ingress which is no canary, so nginx may serve it as a plain path"
                )
                shut = options.note(Effect.BLOCKED, field, text, "Remove the annotation canary, or this path")
                servers[host].locations.append(
                    Location(path.path or "/", path.path_type == "Exact", options, backend, shut=shut)
                )
            elif backend is None or main is None or main.backend is None:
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


def _add_www_twin(servers: dict[str, Server], server: Server) -> None:
    asking = (location.options for location in server.locations if not location.is_fallback)
    options = next((options for options in asking if options.redirects_www), None)
    if options is None:
        return
    host = server.host.removeprefix("www.") if server.host.startswith("www.") else f"www.{server.host}"
    if server.is_for_many_hosts or host in servers:
        text = "it needs a rule for one host" if server.is_for_many_hosts else f"{host} has rules of its own"
        options.note(Effect.IGNORED, "annotation from-to-www-redirect", text)
    else:
        certificate = _certificate_for(host, server)
        servers[host] = Server(host, options, server.installation, [], [options], certificate, redirects_to=server.host)


def _add_aliases(servers: dict[str, Server], server: Server) -> None:
    options = next((member for member in server.members if member.aliases), None)
    if options is None:
        return
    field = "annotation server-alias"
    for alias in options.aliases:
        if alias in servers:
            options.note(Effect.IGNORED, field, f"{servers[alias].owner.ingress.ref} already answers for {alias}")
        elif re.fullmatch(r"(\*\.)?[-a-z0-9.]+", alias):
            servers[alias] = replace(server, host=alias, certificate=_certificate_for(alias, server))
        else:
            options.note(Effect.DIFFERS, field, f"{alias} is not served", "List the names")
    for member in server.members:
        if member.aliases not in ((), options.aliases):
            member.note(Effect.IGNORED, field, f"{options.ingress.ref} has this host's aliases")


def _certificate_for(other_name: str, server: Server) -> Certificate | None:
    names = server.certificate.hosts if server.certificate else ()
    return server.certificate if any(covers_host(name, other_name) for name in names) else None


def _note_idle_redirects(servers: Iterable[Server], prefix: str) -> None:
    """Notes each Ingress that asks for the redirect to HTTPS, and gets it on none of its hosts."""
    has_certificate: dict[Options, bool] = {}
    for server in servers:
        for options in server.members:
            has_certificate[options] = has_certificate.get(options) or server.certificate is not None
    key = f"{prefix}ssl-redirect"
    for options, has_one in has_certificate.items():
        asks = key in options.ingress.metadata.annotations and options.ssl_redirect
        if asks and not has_one and not options.force_ssl_redirect:
            options.note(Effect.IGNORED, f"annotation {key}", "no spec.tls gives its host a certificate")
