"""A real nginx on loopback, with the servers and locations that ingress-nginx would give it for some Ingresses.

It shares no code with the product. What ingress-nginx does in Lua, the redirect to HTTPS and the choice of a canary,
is done with `if` here. Nobody is signed in, and a client says in a header where it pretends to be.
"""

import contextlib
import grp
import http.client
import os
import re
import socket
import ssl
import subprocess
from typing import NamedTuple

from pkg.sandbox.pki import write_certificate
from tests.harness.process import free_port
from tests.harness.waiting import wait_for
from tests.pkg.tools.nginx.inputs import NGINX


class Place(NamedTuple):
    """One path of one host."""

    path: str
    is_exact: bool
    service: str | None
    ingress: str
    settings: dict

    @property
    def rewrites(self):
        return self.settings.get("rewrite-target", self.path) != self.path

    @property
    def is_regex(self):
        return self.rewrites or self.settings.get("use-regex") == "true"


def _settings(ingress):
    return {key.removeprefix(NGINX): value for key, value in ingress["metadata"]["annotations"].items()}


def _places(ingress):
    for rule in ingress["spec"].get("rules", ()):
        for path in rule["http"]["paths"]:
            service, name = path["backend"]["service"]["name"], ingress["metadata"]["name"]
            yield (
                rule.get("host", "_"),
                Place(path["path"], path["pathType"] == "Exact", service, name, _settings(ingress)),
            )


class Configuration:
    """The Ingresses are given from the oldest."""

    def __init__(self, ingresses, config):
        self.config = config
        self.hosts = {"_": {("/", False): Place("/", False, None, "", {})}}
        self.members = {"_": []}
        self.canaries = {}
        named = set()
        for ingress in (its for its in ingresses if "canary" not in _settings(its)):
            fallback = ingress["spec"].get("defaultBackend", {}).get("service", {}).get("name")
            for host, place in _places(ingress):
                root = place._replace(path="/", is_exact=False, service=fallback)
                places = self.hosts.setdefault(host, {("/", False): root})
                self.members.setdefault(host, []).append(ingress)
                if (host, *place[:2]) not in named:
                    named.add((host, *place[:2]))
                    places[place[:2]] = place
        for ingress in (its for its in ingresses if "canary" in _settings(its)):
            for host, place in _places(ingress):
                if (main := self.hosts.get(host, {}).get(place[:2])) and main.service:
                    self.canaries.setdefault(main.service, place)

    def first(self, host, name):
        return next((_settings(its)[name] for its in self.members[host] if name in _settings(its)), "")

    def has_certificate(self, host):
        owners = (*self.members.get(host, ()), *self.members.get("*." + host.partition(".")[2], ()))
        return host != "_" and any("tls" in ingress["spec"] for ingress in owners)

    def locations(self, host):
        """Yields the head of each location, with its place."""
        places = sorted(self.hosts[host].values(), key=lambda place: (len(place.path), place.path), reverse=True)
        is_regex, exact = any(place.is_regex for place in places), {place.path for place in places if place.is_exact}
        for place in places:
            heads = [(place.is_exact, place.path)]
            if not place.is_exact and place.path != "/" and not place.is_regex:
                heads = [(False, place.path.rstrip("/") + "/")] + [(True, place.path)] * (place.path not in exact)
            for is_exact, path in heads:
                yield f'~* "^{_quoted(path)}"' if is_regex else f'{"= " * is_exact}"{path}"', place

    def server(self, host, listen, upstream):
        name = r"~^[\w-]+" + re.escape(host[1:]) + "$" if host.startswith("*") else host
        alias = self.first(host, "server-alias")
        yield f'server {{ server_name "{name}" {alias}; {listen("default_server" * (host == "_"))}'
        yield self.first(host, "server-snippet")
        locations = list(self.locations(host))
        for _, place in locations:
            if root := place.settings.get("app-root"):
                yield f"if ($uri = /) {{ return 302 $scheme://$http_host{root}; }}"
        for head, place in locations:
            yield from (f"location {head} {{", *self._location(host, place, alias), f"proxy_pass {upstream}; }}")
        yield "location = /_auth { internal; return 401; } }"

    def _location(self, host, place, alias):
        settings, config = place.settings, self.config if place.ingress else {}
        yield f'set $ingress "{place.ingress}"; set $service "{place.service or ""}";'
        yield f"set $has_rule {int(bool(place.service))};"
        if canary := self.canaries.get(place.service):
            yield from _canary(canary, place.service)
        yield from (f"deny {cidr};" for cidr in _ranges(settings, config, "denylist-source-range"))
        if allowed := _ranges(settings, config, "whitelist-source-range"):
            yield "".join(f"allow {cidr};" for cidr in allowed) + "deny all;"
        if "enable-cors" in settings:
            yield "if ($request_method = OPTIONS) { return 204; }"
        if "auth-url" in settings:
            yield "auth_request /_auth;"
        yield settings.get("configuration-snippet", "")
        yield f"satisfy {settings.get('satisfy', 'all')};"
        for name, status in ("temporal-redirect", 302), ("permanent-redirect", 301):
            if name in settings:
                yield f"return {status} {settings[name]};"
        is_forced = settings.get("force-ssl-redirect") == "true"
        if is_forced or (place.ingress and settings.get("ssl-redirect") != "false" and self.has_certificate(host)):
            yield "set $plain $scheme;" + (
                f'if ($host = "{alias}") {{ set $plain ""; }}' if alias and not is_forced else ""
            )
            yield "if ($plain = http) { return 308 https://$host$request_uri; }"
        if place.rewrites:
            yield f'rewrite "(?i){_quoted(place.path)}" {settings["rewrite-target"]} break;'
        yield f"proxy_set_header Host {settings.get('upstream-vhost', '$http_host')};"
        yield "proxy_set_header X-Service $service;"


def _quoted(text):
    return text.replace("\\", "\\\\")


def _ranges(settings, config, name):
    return [cidr for cidr in settings.get(name, config.get(name, "")).split(",") if cidr]


def _canary(canary, main):
    """The last `set` wins, so the weakest reason comes first. A weight is 0 or 100, which leaves nothing to chance."""
    settings, choices = canary.settings, (("always", canary.service), ("never", main))
    if settings.get("canary-weight") == "100":
        yield f"set $service {canary.service};"
    if cookie := settings.get("canary-by-cookie"):
        yield from (f"if ($cookie_{cookie} = {word}) {{ set $service {service}; }}" for word, service in choices)
    if header := settings.get("canary-by-header"):
        choices = (
            [(settings["canary-by-header-value"], canary.service)] if "canary-by-header-value" in settings else choices
        )
        variable = header.lower().replace("-", "_")
        yield from (f"if ($http_{variable} = {word}) {{ set $service {service}; }}" for word, service in choices)


class Said(NamedTuple):
    status: int
    detail: str  # the backend with what it was sent, or else the redirect
    ingress: str | None  # whose location it was
    has_no_rule: bool


class RealNginx(contextlib.AbstractContextManager):
    def __init__(self, program, folder, configuration):
        self.ports = {name: free_port() for name in ("http", "https", "backend")}
        write_certificate(folder)
        (folder / "nginx.conf").write_text("\n".join(self._lines(folder, configuration)))
        self._errors = folder / "error.log"
        self._process = subprocess.Popen([program, "-e", self._errors, "-c", folder / "nginx.conf"])
        trusting = ssl.create_default_context(cafile=folder / "tls.crt")
        trusting.check_hostname = False
        self._connections = {
            "http": http.client.HTTPConnection("127.0.0.1", self.ports["http"], 20),
            "https": http.client.HTTPSConnection("127.0.0.1", self.ports["https"], timeout=20, context=trusting),
        }

    def _lines(self, folder, configuration):
        def listen(flags):
            return f"listen 127.0.0.1:{self.ports['http']} {flags}; listen 127.0.0.1:{self.ports['https']} ssl {flags};"

        if os.geteuid() == 0:  # it would look for the group `nobody`, which not every system has
            yield f"user root {grp.getgrgid(0).gr_name};"
        yield f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
        yield from (f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        yield f"ssl_certificate {folder}/tls.crt; ssl_certificate_key {folder}/tls.key; root {folder}/nothing;"
        yield "set_real_ip_from 127.0.0.1; real_ip_header X-Source; port_in_redirect off;"
        yield "uninitialized_variable_warn off; add_header X-Ingress $ingress always;"
        yield "add_header X-Has-Rule $has_rule always;"
        yield from (f"deny {cidr};" for cidr in _ranges({}, configuration.config, "block-cidrs"))
        for host in configuration.hosts:
            yield from configuration.server(host, listen, f"http://127.0.0.1:{self.ports['backend']}")
        yield f"server {{ listen 127.0.0.1:{self.ports['backend']};"
        yield 'if ($http_x_service = "") { return 404; } return 200 "$http_x_service $http_host$request_uri"; } }'

    def __enter__(self):
        def is_up():
            assert self._process.poll() is None, self._errors.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.ports["backend"])) == 0

        try:
            wait_for(is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for connection in self._connections.values():
            connection.close()
        self._process.kill()
        self._process.wait()

    def ask(self, scheme, request):
        connection = self._connections[scheme]
        headers = {"Host": request.host, "X-Source": request.source, **dict(request.headers)}
        connection.request(request.method, request.path + f"?{request.query}" * bool(request.query), headers=headers)
        response = connection.getresponse()
        body = response.read().decode()
        detail = body if response.status == 200 else response.getheader("Location", "")
        return Said(response.status, detail, response.getheader("X-Ingress"), response.getheader("X-Has-Rule") == "0")
