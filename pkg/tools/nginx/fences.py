"""Keeps the rules for a wildcard, or for any host, from taking the requests of a guarded host.

nginx has all hosts in one place, where the narrowest wins. Here they may be on several ALBs, and a client can name any
host to any of them.
"""

from collections.abc import Collection, Iterator, Sequence

from pkg.model.routing import HOST, Condition
from pkg.tools.nginx.conditions import host_condition
from pkg.tools.nginx.routes import PORTS, Route
from pkg.tools.nginx.servers import ANY_HOST
from pkg.tools.nginx.snippets import NOT_FOUND
from pkg.tools.nginx.translation import HTTPS, AlbRule, Site

_HOSTS_IN_A_RULE = 5


def wider_hosts(host: str) -> Iterator[str]:
    """Yields the hosts of the rules that an ALB would also match to this one."""
    labels = host.split(".")
    wildcards = (".".join(["*", *labels[start:]]) for start in range(1, len(labels)))
    yield from (wider for wider in (*wildcards, ANY_HOST) if wider != host)


def set_fences(sites: Sequence[Site]) -> None:
    """A fence is needed if the wider host has the same backend, or has HTTPS while the guarded one has not."""
    by_host = {site.server.host: site for site in sites}
    backends = {site: _backends(site) for site in sites}
    for site in filter(_is_guarded, sites):
        for wider in filter(None, map(by_host.get, wider_hosts(site.server.host))):
            if backends[wider] & backends[site] or (backends[wider] and _lacks_https_of(site, wider)):
                wider.fenced.append(site)


def _backends(site: Site) -> set[str]:
    return {backend.key for routes in site.routes.values() for route in routes for backend, _ in route.targets}


def _is_guarded(site: Site) -> bool:
    routes = (route for routes in site.routes.values() for route in routes)
    return bool(site.server.trust_store or site.settings.web_acl or site.server.snippet.exits) or any(
        its.guard or its.shut for its in routes
    )


def _lacks_https_of(site: Site, wider: Site) -> bool:
    return wider.server.has_https and not site.server.has_https


def fence_rules(site: Site, neighbours: Collection[Site]) -> Iterator[AlbRule]:
    """Yields the rules that go before the site's own. `neighbours` share its ALB, and so have rules there."""
    hosts: dict[tuple[int, ...], list[str]] = {}
    forwarding = tuple(
        port for port in PORTS.values() if any(port in its.ports and its.route.targets for its in site.rules)
    )
    for other in site.fenced:
        ports = tuple(
            port for port in forwarding if other not in neighbours or (port == HTTPS and _lacks_https_of(other, site))
        )
        (condition,) = host_condition(other.server.host)
        if ports and condition.values:
            hosts.setdefault(ports, []).append(other.server.host)
        elif ports:
            yield AlbRule(Route((condition,), site.server.owner, NOT_FOUND), ports)
    for ports, names in hosts.items():
        for start in range(0, len(names), _HOSTS_IN_A_RULE):
            condition = Condition(HOST, tuple(names[start : start + _HOSTS_IN_A_RULE]))
            yield AlbRule(Route((condition,), site.server.owner, NOT_FOUND), ports)
