"""What one Ingress's annotations ask of ingress-nginx, with a note for each that is not simply carried over."""

import re
from dataclasses import dataclass, field

from pkg.annotations import alb
from pkg.k8s.ingress import Ingress
from pkg.model.routing import Redirect
from pkg.tools.migrate.migration import RECORDS
from pkg.tools.nginx.canaries import Canary, read_canary
from pkg.tools.nginx.catalogue import MASTERS, fate_of, looks_like_a_guard
from pkg.tools.nginx.config_map import Config
from pkg.tools.nginx.cors import Cors, read_cors
from pkg.tools.nginx.guards import Guards, read_client_certificate, read_guards
from pkg.tools.nginx.notes import Caveat, Effect, Note
from pkg.tools.nginx.redirects import redirect_by_rewrite, redirect_to
from pkg.tools.nginx.snippets import Snippet, read_snippet
from pkg.tools.nginx.values import Values

PREFIX = "nginx.ingress.kubernetes.io/"
_LONGEST_TIMEOUT = 4000
_LONGEST_COOKIE = 604800
_STRAY = "nginx ignores it, but it looks like a guard"
_SNIPPETS = "configuration-snippet", "server-snippet"
_BY_CERT_MANAGER = "cert-manager.io/", "acme.cert-manager.io/", "certmanager.k8s.io/", "kubernetes.io/tls-acme"


@dataclass(eq=False)
class Options:
    ingress: Ingress
    guards: Guards = field(default_factory=Guards)
    snippet: Snippet = field(default_factory=Snippet)
    server_snippet: Snippet = field(default_factory=Snippet)
    canary: Canary | None = None
    cors: Cors | None = None
    use_regex: bool = False
    rewrite_target: str = ""
    redirect: Redirect | None = None
    app_root: Redirect | None = None
    ssl_redirect: bool = False
    force_ssl_redirect: bool = False
    redirects_www: bool = False
    aliases: tuple[str, ...] = ()
    protocol: str = "HTTP"
    upstream_host: str = ""
    sticky_seconds: int = 0
    timeout: int = 0
    caveats: set[Caveat] = field(default_factory=set)
    notes: list[Note] = field(default_factory=list)

    def note(self, effect: Effect, field: str, text: str, remedy: str = "") -> Note:
        note = Note(effect, self.ingress.ref, field, text, remedy)
        if note not in self.notes:
            self.notes.append(note)
        return note

    def rewrites(self, path: str) -> bool:
        return self.rewrite_target not in ("", path)


def read_options(ingress: Ingress, config: Config, prefix: str = PREFIX) -> Options:
    annotations = ingress.metadata.annotations
    own = {key.removeprefix(prefix): value for key, value in annotations.items() if key.startswith(prefix)}
    values = Values(ingress.ref, own, f"annotation {prefix}")
    options = Options(ingress, notes=values.notes)
    if values.flag("canary"):
        options.canary = read_canary(values)
        read_client_certificate(options.guards, ingress, values)  # nginx gives it to the whole host
        for name in values.unread():
            values.note(Effect.IGNORED, name, "a canary has the settings and guards of the path that it shares")
    else:
        options.guards = read_guards(ingress, values, config)
        _read_routing(options, values, config)
        _read_backend(options, values, config)
        _read_snippets(options, values, config)
        _note_unread(options, values)
    values.note_empty()
    for key in sorted(key for key in annotations if not key.startswith(prefix)):
        _note_foreign(options, key, prefix)
    return options


def _read_routing(options: Options, values: Values, config: Config) -> None:
    options.use_regex = values.flag("use-regex")
    options.rewrite_target = values.text("rewrite-target")
    options.ssl_redirect = values.flag("ssl-redirect", config.ssl_redirect)
    options.force_ssl_redirect = values.flag("force-ssl-redirect", config.force_ssl_redirect)
    options.redirects_www = values.flag("from-to-www-redirect")
    options.aliases = tuple(sorted(set(values.text("server-alias").lower().replace(",", " ").split())))
    options.cors = read_cors(values)
    if root := values.text("app-root"):
        options.app_root = redirect_to(root, 302) if root.startswith("/") else None
        if options.app_root is None:
            values.note(Effect.DIFFERS if root.startswith("/") else Effect.IGNORED, "app-root", "it is no plain path")
    for name, usual in ("permanent-redirect", 301), ("temporal-redirect", 302):
        if (url := values.text(name)) and not url.startswith("http"):
            values.note(Effect.IGNORED, name, "it starts with neither http:// nor https://")
        elif url and name == "permanent-redirect" and values.peek("temporal-redirect").startswith("http"):
            values.note(Effect.IGNORED, name, "temporal-redirect takes its place")
        elif url:
            code = values.number(f"{name}-code", usual)
            code = code if 300 <= code <= 308 - (usual == 302) else usual
            options.redirect = redirect_to(url, code)
            options.caveats |= set() if code in (301, 302) else {Caveat.REDIRECTS}
            if options.redirect is None:
                text, remedy = "an ALB cannot redirect to that", "Give a URL with parts of at most 128 characters"
                options.guards.shut = values.note(Effect.BLOCKED, name, text, remedy)


def redirect_of(options: Options, path: str) -> Redirect | None:
    """Returns the redirect that a path answers with. A rewrite to a whole URL is one too."""
    if options.redirect is None and re.match("https?://", options.rewrite_target):
        return redirect_by_rewrite(path, options.rewrite_target, 302)
    return options.redirect


def _read_backend(options: Options, values: Values, config: Config) -> None:
    guards = options.guards
    options.protocol = values.text("backend-protocol", "HTTP").upper()
    if options.protocol in ("FCGI", "AJP", "AUTO_HTTP"):
        text = f"an ALB does not speak {options.protocol}"
        guards.shut = values.note(Effect.BLOCKED, "backend-protocol", text, "Serve HTTP or HTTPS from the pod")
    elif options.protocol not in ("HTTP", "HTTPS", "GRPC", "GRPCS"):
        values.note(Effect.IGNORED, "backend-protocol", "it knows no such protocol, and uses HTTP")
        options.protocol = "HTTP"
    if values.flag("ssl-passthrough"):
        remedy = "Give the backend a Service of type LoadBalancer, or remove this and set backend-protocol: HTTPS"
        guards.shuts_host = values.note(Effect.BLOCKED, "ssl-passthrough", "an ALB always ends TLS", remedy)
    if values.text("proxy-ssl-secret"):
        text = "an ALB shows a target no certificate, and checks none"
        guards.shut = values.note(Effect.BLOCKED, "proxy-ssl-secret", text, "Remove it if security groups suffice")
    if re.fullmatch(r"[-\w.]+", host := values.text("upstream-vhost")):
        options.upstream_host = host
    elif host:
        options.upstream_host = host.partition(":")[0] if re.fullmatch(r"[-\w.]+:[0-9]+", host) else ""
        values.note(Effect.DIFFERS, "upstream-vhost", "an ALB can put no port or variable into the Host header")
    if (affinity := values.text("affinity")) == "cookie":
        seconds = values.number("session-cookie-max-age") or values.number("session-cookie-expires")
        options.sticky_seconds = min(seconds or 86400, _LONGEST_COOKIE)
        values.note(Effect.DIFFERS, "affinity", f"the cookie is the ALB's own, and lasts {options.sticky_seconds} s")
    elif affinity:
        values.note(Effect.IGNORED, "affinity", "the only kind is `cookie`")
    for name, default in zip(("proxy-read-timeout", "proxy-send-timeout"), config.timeouts, strict=True):
        seconds = values.number(name, default)
        options.timeout = max(options.timeout, min(seconds, _LONGEST_TIMEOUT))
        if seconds > _LONGEST_TIMEOUT:
            values.note(Effect.DIFFERS, name, f"an ALB waits for {_LONGEST_TIMEOUT} s at most")
        options.caveats |= {Caveat.TIMEOUT} if name in values else set()
    if values.text("proxy-body-size") not in ("", "0"):
        options.caveats.add(Caveat.BODY_LIMIT)


def _read_snippets(options: Options, values: Values, config: Config) -> None:
    options.snippet, options.server_snippet = (read_snippet(values, name) for name in _SNIPPETS)
    for name in _SNIPPETS:
        if values.text(name) and not config.allows_snippets:
            text = f"{config.ref} does not set allow-snippet-annotations. It counts here, since it may be a guard"
            values.note(Effect.IGNORED, name, text)


def _note_unread(options: Options, values: Values) -> None:
    for name in values.unread():
        master = MASTERS.get(name)
        if master and master in values and values.text(master).lower() not in ("", "false"):
            values.note(Effect.REMARK, name, f"it goes with {master}, and is not carried over")
        elif master:
            values.note(Effect.IGNORED, name, f"it needs {master}")
        elif name == "x-forwarded-prefix" and not options.rewrite_target:
            values.note(Effect.IGNORED, name, "it needs rewrite-target")
        elif fate := fate_of(name):
            values.note(fate[0], name, *fate[1:])
        elif looks_like_a_guard(name, values.text(name)):
            _shut_for_stray_guard(options, name, values.note(Effect.BLOCKED, name, _STRAY, "Correct or remove it"))
        else:
            values.note(Effect.IGNORED, name, "it has no such annotation")


def _shut_for_stray_guard(options: Options, name: str, note: Note) -> None:
    options.guards.shut = note
    if re.search("server|tls", name, re.IGNORECASE):
        options.guards.shuts_host = note


def _note_foreign(options: Options, key: str, prefix: str) -> None:
    """Notes an annotation that is not ingress-nginx's."""
    guards, field, name = options.guards, f"annotation {key}", key.rpartition("/")[2]
    value = options.ingress.metadata.annotations[key]
    is_near = bool(re.search(r"nginx|^ingress\.", key.rpartition("/")[0])) or "/" not in key
    is_carried = (
        key in guards.sign_in or key == alb.CERTIFICATES.key() or (guards.web_acl and key == alb.WAFV2_ARN.key())
    )
    if is_carried or key.startswith(RECORDS):
        return
    is_twin = prefix + name in options.ingress.metadata.annotations
    if is_near and not is_twin and not options.canary and looks_like_a_guard(name, value):
        remedy = f"Write it with the prefix {prefix}, or remove it"
        _shut_for_stray_guard(options, name, options.note(Effect.BLOCKED, field, _STRAY, remedy))
    elif is_near or key.startswith(alb.FAMILY.prefix):
        options.note(Effect.IGNORED, field, f"it reads only the prefix {prefix}")
    elif key.startswith(_BY_CERT_MANAGER):
        options.note(Effect.REMARK, field, "cert-manager renews the Secret only while an Ingress or Certificate asks")
    else:
        options.note(Effect.REMARK, field, "it is another tool's, and is not carried over")
