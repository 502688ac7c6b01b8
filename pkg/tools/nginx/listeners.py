"""What a host asks of its whole listener or ALB. Hosts can share one only if they agree on all of it."""

from typing import NamedTuple

from pkg.tools.nginx.annotations import Options
from pkg.tools.nginx.notes import Effect
from pkg.tools.nginx.servers import Server

HSTS = "strict-transport-security"
_CORS = "allow-origin", "allow-methods", "allow-headers", "allow-credentials", "expose-headers", "max-age"
_SETTABLE = {
    HSTS,
    "content-security-policy",
    "x-content-type-options",
    "x-frame-options",
    *(f"access-control-{name}" for name in _CORS),
}
_LONGEST_VALUE = 1024


class ListenerSettings(NamedTuple):
    headers: tuple[tuple[str, str], ...]  # of responses
    trust_store: str
    web_acl: str


def listener_settings(server: Server) -> ListenerSettings:
    """A listener adds a header to every response, so it gets only those that all the host's paths have."""
    serving = list(dict.fromkeys(location.options for location in server.locations if location.backend))
    asked = {options: _headers(server, options) for options in serving or [server.owner]}
    shared = {
        name: value
        for name, value in next(iter(asked.values())).items()
        if name in _SETTABLE and 0 < len(value) <= _LONGEST_VALUE
        if all(headers.get(name) == value for headers in asked.values())
    }
    if "access-control-allow-origin" not in shared:
        shared = {name: value for name, value in shared.items() if not name.startswith("access-control-")}
    if server.installation.config.hsts:
        shared.setdefault(HSTS, server.installation.config.hsts)
    for options, headers in asked.items():
        if lost := [name for name, value in headers.items() if shared.get(name) != value]:
            text = f"{', '.join(lost)} will not be sent: a listener has only some headers, and the same on every path"
            options.note(Effect.DIFFERS, "response headers", text, "Set them in the application")
    web_acl = next(filter(None, (options.guards.web_acl for options in serving)), "")
    return ListenerSettings(tuple(sorted(shared.items())), server.trust_store if server.has_https else "", web_acl)


def _headers(server: Server, options: Options) -> dict[str, str]:
    config = server.installation.config
    headers = config.first.headers | server.snippet.headers | config.last.headers
    return headers | (options.cors.headers if options.cors else {}) | options.snippet.headers | config.location.headers
