"""Seeded Ingresses that crowd a few hosts and paths, and requests that come near their edges."""

from pkg.sandbox.answering import Incoming
from tests.harness.manifests import backend
from tests.pkg.tools.nginx.inputs import NGINX, nginx_ingress

SERVICES = "red", "green", "blue"
CANARY = "next"
_HOSTS = "a.example.com", "a.example.com", "b.example.com", "b.example.com", "c.example.org", "*.example.com", ""
_PATHS = "/", "/", "/api", "/api/v1", "/admin", "/docs/", "/a"
_REWRITES = [
    ("/api(/|$)(.*)", "/$2"),
    ("/app/?(.*)", "/new/$1"),
    ("/(a|b)/(.+)", "/$2/$1"),
    ("/img/([^/]+)/(.*)$", "/$1"),
    ("/admin(/|$)(.*)", "/$1$2/x"),
    ("/v([0-9]+)$", "/version/$1"),
    ("/api", "/"),
    ("/(.*)", "/$1"),
]
_REGEXES = "/api/v[0-9]+", r"/.*\.css$", "/admin$", "/(docs|app)/x", "/api(?!/v1)"
_OFFICE, _LAB = "198.51.100.0/24", "198.51.100.128/25"
_SETTINGS = [
    {"whitelist_source_range": _OFFICE},
    {"whitelist_source_range": f"{_LAB},10.0.0.0/8,192.0.2.1,192.0.2.2"},
    {"denylist_source_range": _LAB},
    {"auth_url": "https://login.example.com/check"},
    {"auth_url": "https://login.example.com/check", "satisfy": "any", "whitelist_source_range": _OFFICE},
    {"ssl_redirect": "false"},
    {"app_root": "/start"},
    {"permanent_redirect": "https://new.example.net/here"},
    {"temporal_redirect": "https://new.example.net/later?x=1"},
    {"upstream_vhost": "inner.example.net"},
    {"enable_cors": "true"},
    {"configuration_snippet": "deny 203.0.113.9;"},
    {"configuration_snippet": "if ($request_method = POST) { return 405; }"},
    {"configuration_snippet": "rewrite ^(/api)$ $1/ redirect;"},
    {"server_snippet": "location /admin { deny all; }"},
    {"server_snippet": "location ~* ^/api/(x|v1) { return 403; } location = /b { return 302 /docs/; }"},
    {"server_snippet": f"allow {_OFFICE}; deny all;"},
    {"server_snippet": "location ^~ /docs { return 404; } if ($uri ~ ^/v1) { return 403; }"},
    {"server_snippet": "if ($host = b.example.com) { return 301 https://new.example.net$request_uri; }"},
]
_CANARIES = [
    {"canary_by_header": "X-Canary"},
    {"canary_by_header": "X-Canary", "canary_by_header_value": "yes", "canary_by_cookie": "beta"},
    {"canary_by_header": "X-Canary", "canary_weight": "100"},
]
_CONFIGS = {}, {}, {}, {"whitelist-source-range": _OFFICE}, {"denylist-source-range": _LAB}, {"block-cidrs": _LAB}
_SEGMENTS = "api", "api", "admin", "admin", "docs", "a", "b", "app", "v1", "img", "x", "apis", "API", "s.css", "v12"
_ODD_STARTS = "/", "/x/..", "/.", "/docs/%2e%2e"


def random_case(chance):
    """Returns the Ingresses from the oldest, and the data of the ConfigMap."""
    ingresses = [_ingress(chance, f"i{number}") for number in range(chance.randint(4, 10))]
    if chance.random() < 0.6:
        rule = chance.choice(ingresses)["spec"]["rules"][0]
        path = rule["http"]["paths"][0]
        place = {"path": path["path"], "path_type": path["pathType"], "host": rule.get("host")}
        ingresses.append(nginx_ingress(CANARY, **place, canary="true", **chance.choice(_CANARIES)))
    if chance.random() < 0.4:
        ingresses[0]["metadata"]["annotations"][NGINX + "server-alias"] = "alias.example.net"
    for minute, ingress in enumerate(ingresses):
        ingress["metadata"]["creationTimestamp"] = f"2024-01-01T00:{minute:02}:00Z"
    return ingresses, chance.choice(_CONFIGS)


def _ingress(chance, name):
    host, path, settings = chance.choice(_HOSTS), chance.choice(_PATHS), {}
    path_type = chance.choice(["Prefix", "Prefix", "Exact", "ImplementationSpecific"])
    if (kind := chance.random()) < 0.15:
        path, settings["rewrite_target"] = chance.choice(_REWRITES)
    elif kind < 0.22:
        path, settings["use_regex"] = chance.choice(_REGEXES), "true"
    for more in chance.sample(_SETTINGS, chance.choice([0, 1, 1, 2])):
        settings |= more
    if host[:1] in ("", "*") and "$host" in settings.get("server_snippet", ""):
        del settings["server_snippet"]
    tls = bool(host) and chance.random() < 0.25
    path_type = "ImplementationSpecific" if kind < 0.22 else path_type
    ingress = nginx_ingress(name, path, path_type, host=host, tls=tls, to=chance.choice(SERVICES), **settings)
    if chance.random() < 0.15:
        ingress["spec"]["defaultBackend"] = backend(chance.choice(SERVICES))
    return ingress


def random_request(chance):
    host = chance.choice([*_HOSTS[:5], "other.example.com", "alias.example.net", "unknown.example.org"])
    path = "".join(f"/{chance.choice(_SEGMENTS)}" for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3])))
    path += "/" * (not path or chance.random() < 0.2)
    if (oddity := chance.random()) < 0.1:
        path = chance.choice(_ODD_STARTS) + path
    elif oddity < 0.15:
        path = path.replace("a", "%61", 1)
    headers = [
        *[("X-Canary", chance.choice(["always", "never", "yes"]))] * (chance.random() < 0.3),
        *[("Cookie", chance.choice(["beta=always", "a=b; beta=never", "nobeta=always"]))] * (chance.random() < 0.2),
    ]
    source = chance.choice(["198.51.100.7", "198.51.100.200", "203.0.113.9", "10.1.2.3"])
    method = chance.choice(["GET", "GET", "GET", "POST", "OPTIONS"])
    return Incoming(method, host, path, chance.choice(["", "", "v=2", "next=/a/b.css"]), headers, source)
