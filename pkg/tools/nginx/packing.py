"""Packs hosts into as few groups as the quotas, and the settings that a whole listener shares, allow."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pkg.deploy.quotas import DEFAULTS, Quota
from pkg.k8s.names import LONGEST_LABEL, shortened
from pkg.tools.nginx.fences import fence_rules
from pkg.tools.nginx.servers import DEFAULT_CERTIFICATE, Server
from pkg.tools.nginx.translation import HTTP, HTTPS, AlbRule, Site
from pkg.tools.plan.quotas import Stated


class Room(NamedTuple):
    """What one ALB takes."""

    rules: int
    target_groups: int
    certificates: int

    @classmethod
    def of(cls, stated: Stated) -> "Room":
        quotas = {**DEFAULTS, **stated}
        # The listener's default certificate counts for no quota.
        return cls(quotas[Quota.RULES], quotas[Quota.ATTACHED_GROUPS], quotas[Quota.CERTIFICATES] + 1)


class Need(NamedTuple):
    """What some hosts take of an ALB, at most."""

    http_rules: int = 0
    https_rules: int = 0
    target_groups: int = 0
    certificates: frozenset[str] = frozenset()
    only_redirects_http: bool = True  # then one annotation takes the place of the rules for HTTP

    def plus(self, other: "Need") -> "Need":
        return Need(
            self.http_rules + other.http_rules,
            self.https_rules + other.https_rules,
            self.target_groups + other.target_groups,
            self.certificates | other.certificates,
            self.only_redirects_http and other.only_redirects_http,
        )

    @property
    def rules(self) -> int:
        return self.https_rules + (0 if self.only_redirects_http else self.http_rules)

    def load(self, room: Room) -> float:
        """Returns the share that it takes of its tightest quota."""
        shares = self.rules / room.rules, self.target_groups / room.target_groups
        return max(*shares, len(self.certificates) / room.certificates)


@dataclass
class Group:
    sites: list[Site] = field(default_factory=list)
    need: Need = field(default_factory=Need)

    @property
    def name(self) -> str:
        """After one of its hosts, so that the groups of two migrations stay apart."""
        server = min((site.server for site in self.sites), key=lambda server: (not server.host, server.host))
        name = f"{server.installation.class_name}-{server.host.replace('*', 'any') or 'any-host'}"
        return shortened(re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-."), LONGEST_LABEL)

    def rules(self) -> Iterator[tuple[Site, AlbRule]]:
        """Yields all its rules, first to last: the hosts, the wildcards from the narrowest, and then any host."""
        neighbours = set(self.sites)
        for site in sorted(self.sites, key=lambda site: _breadth(site.server)):
            for rule in (*fence_rules(site, neighbours), *site.rules):
                if not self.need.only_redirects_http:
                    yield site, rule
                elif HTTPS in rule.ports:
                    yield site, replace(rule, ports=(HTTP, HTTPS))


def _breadth(server: Server) -> tuple[bool, int, str]:
    return server.is_for_many_hosts, -len(server.host) * server.is_for_many_hosts, server.host


def pack(sites: Sequence[Site], room: Room) -> list[Group]:
    """First fit, from the largest. A host is never split, since it has one address."""
    needs = {site: _need(site) for site in sites}
    by_settings: dict[object, list[Group]] = {}
    for site in sorted(sites, key=lambda site: (not needs[site].only_redirects_http, -needs[site].load(room))):
        groups = by_settings.setdefault((site.server.installation, site.settings), [])
        group = next((group for group in groups if group.need.plus(needs[site]).load(room) <= 1), None)
        if group is None:
            groups.append(group := Group())
        group.sites.append(site)
        group.need = group.need.plus(needs[site])
    return sorted((group for groups in by_settings.values() for group in groups), key=lambda group: group.name)


def _need(site: Site) -> Need:
    rules = [*fence_rules(site, ()), *site.rules]
    return Need(
        sum(HTTP in rule.ports for rule in rules),
        sum(HTTPS in rule.ports for rule in rules),
        sum(len(rule.route.targets) for rule in rules),
        _certificates(site.server),
        site.only_redirects_http,
    )


def _certificates(server: Server) -> frozenset[str]:
    """ACM is not asked, so each TLS Secret is taken to become one certificate."""
    if not server.has_https:
        return frozenset()
    if server.named_certificates:
        return frozenset(server.named_certificates)
    if server.certificate and server.certificate.secret_name:
        return frozenset([f"{server.certificate.namespace}/{server.certificate.secret_name}"])
    return frozenset([server.installation.flags.get(DEFAULT_CERTIFICATE) or server.host])
