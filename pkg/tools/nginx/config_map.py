"""The controller's ConfigMap: what holds for every Ingress of a class."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pkg.building.stray_guards import asks_for_nothing
from pkg.k8s.meta import Ref
from pkg.model.routing import HEADER, Condition
from pkg.tools.nginx.catalogue import fate_of
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.redirects import status_for
from pkg.tools.nginx.snippets import FORBIDDEN, Access, Exit, Snippet, read_snippet
from pkg.tools.nginx.values import Values, cidrs_of, items_of

DEFAULT_TIMEOUT = 60
GUARD_KEYS = [
    "whitelist-source-range",
    "allowlist-source-range",
    "denylist-source-range",
    "block-cidrs",
    "block-user-agents",
    "block-referers",
    "global-auth-url",
    "enable-modsecurity",
    "http-snippet",
    "server-snippet",
    "location-snippet",
]
_LIKENESS = 0.9
_ACME = "/.well-known/acme-challenge"


@dataclass(frozen=True)
class Config:
    ref: Ref  # empty if the ConfigMap is not known
    allowed: tuple[str, ...]
    denied: tuple[str, ...]
    first: Snippet  # of each server, before an Ingress's own; its access is for locations with none
    last: Snippet  # of each server
    location: Snippet
    sign_in_url: str
    has_modsecurity: bool
    without_sign_in: tuple[str, ...]  # the starts of paths
    without_redirect: tuple[str, ...]
    ssl_redirect: bool
    force_ssl_redirect: bool
    redirect_status: str
    hsts: str
    timeouts: tuple[int, int]
    allows_snippets: bool
    trusts_a_proxy: bool
    faults: tuple[Note, ...]  # each shuts every path
    notes: tuple[Note, ...]


def read_config(ref: Ref, data: Mapping[str, str]) -> Config:
    values = Values(ref, data, "data.")
    http = read_snippet(values, "http-snippet")
    if values.text("plugins"):
        values.note(
            Effect.BLOCKED, "plugins", "a Lua plug-in may be a guard", "Leave it out of the input if it is none"
        )
    for name in values.unread():
        if name not in GUARD_KEYS and (meant := guard_meant_by(name)) and not asks_for_nothing(values.peek(name)):
            values.note(Effect.BLOCKED, name, f"it looks like {meant}, which is a guard", "Correct or remove it")
    blocked = _ranges(values, "block-cidrs")
    first = Snippet([*_blocked_clients(values)], [Access(False, blocked)] * bool(blocked) + http.access, http.headers)
    return Config(
        ref,
        allowed=_ranges(values, "whitelist-source-range") or _ranges(values, "allowlist-source-range"),
        denied=_ranges(values, "denylist-source-range"),
        first=first,
        last=read_snippet(values, "server-snippet"),
        location=read_snippet(values, "location-snippet"),
        sign_in_url=values.text("global-auth-url"),
        has_modsecurity=values.flag("enable-modsecurity"),
        without_sign_in=_starts(values, "no-auth-locations"),
        without_redirect=_starts(values, "no-tls-redirect-locations"),
        ssl_redirect=values.flag("ssl-redirect", True),
        force_ssl_redirect=values.flag("force-ssl-redirect"),
        redirect_status=status_for(values.number("http-redirect-code", 308)),
        hsts=_hsts(values),
        timeouts=(
            values.number("proxy-read-timeout", DEFAULT_TIMEOUT),
            values.number("proxy-send-timeout", DEFAULT_TIMEOUT),
        ),
        allows_snippets=values.flag("allow-snippet-annotations", not ref),
        trusts_a_proxy=values.flag("use-forwarded-headers") | values.flag("enable-real-ip"),
        faults=tuple(note for note in values.notes if note.effect is Effect.BLOCKED),
        notes=_all_notes(values),
    )


def guard_meant_by(key: str) -> str:
    """Returns the guard's key that this is, or is a slip of. It may have an annotation's prefix."""
    name = key.rpartition("/")[2].strip().lower().replace("_", "-")
    return next(iter(difflib.get_close_matches(name, GUARD_KEYS, 1, _LIKENESS)), "")


def _ranges(values: Values, name: str) -> tuple[str, ...]:
    try:
        return cidrs_of(values.text(name))
    except ValueError as error:
        values.note(Effect.BLOCKED, name, str(error)[:120], "Correct it")
        return ()


def _starts(values: Values, name: str) -> tuple[str, ...]:
    return items_of(values.text(name)) if name in values else (_ACME,)


def _blocked_clients(values: Values) -> Iterator[Exit]:
    for name, header in ("block-user-agents", "User-Agent"), ("block-referers", "Referer"):
        entries = [entry.strip("\"'") for entry in items_of(values.text(name))]
        patterns = [re.sub(r"^~\*?", "", entry) if entry[:1] == "~" else f"^{re.escape(entry)}$" for entry in entries]
        if patterns:
            yield Exit(FORBIDDEN, (Condition(HEADER, regex_values=tuple(patterns), header_name=header),))


def _hsts(values: Values) -> str:
    parts = [f"max-age={values.number('hsts-max-age', 31536000)}"]
    parts += ["includeSubDomains"] * values.flag("hsts-include-subdomains", True)
    parts += ["preload"] * values.flag("hsts-preload")
    return "; ".join(parts) if values.flag("hsts", True) else ""


def _all_notes(values: Values) -> tuple[Note, ...]:
    """Adds a note for each key that has not been read, so it must come last."""
    others = []
    for name in values.unread():
        fate = fate_of(name)
        if fate and fate[0] is Effect.DIFFERS and values.text(name) not in ("", "false", "0", "off"):
            values.note(fate[0], name, *fate[1:])
        else:
            others.append(name)
    if others:
        values.notes.append(Note(Effect.REMARK, values.ref, "data", f"not carried over: {', '.join(others)}"))
    return tuple(values.notes)
