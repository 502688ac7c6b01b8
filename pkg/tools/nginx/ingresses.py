"""The new Ingresses of a group, with new names so that they can run beside the old."""

import json
from collections.abc import Iterable, Iterator

from pkg.annotations import alb, own
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Json, split_key
from pkg.k8s.names import LONGEST_NAME, shortened
from pkg.model.routing import covers_host
from pkg.model.settings import Settings
from pkg.tools.migrate.objects import compact
from pkg.tools.nginx.backends import Services
from pkg.tools.nginx.config_map import DEFAULT_TIMEOUT
from pkg.tools.nginx.listeners import HSTS
from pkg.tools.nginx.notes import Effect
from pkg.tools.nginx.packing import Group
from pkg.tools.nginx.parts import Part, parts_of
from pkg.tools.nginx.paths import Paths
from pkg.tools.nginx.servers import Certificate, Server
from pkg.tools.nginx.translation import HTTP, HTTPS

ORIGIN_LABEL = "lbc/migrated-from"
DNS_IDENTIFIER, DNS_WEIGHT = (f"external-dns.alpha.kubernetes.io/{name}" for name in ("set-identifier", "aws-weight"))
_PROTOCOLS = {HTTP: "HTTP", HTTPS: "HTTPS"}


class IngressWriter:
    def __init__(self, settings: Settings, services: Services, taken: Iterable[str]) -> None:
        """`taken` has the keys of the Ingresses that exist."""
        self._settings = settings
        self._services = services
        self._taken = set(taken)

    def ingresses_of(self, group: Group) -> Iterator[tuple[Part, Json]]:
        """Yields them in the order of their rules, so that a guard is applied before what it stands in front of."""
        shared, parts = _of_group(group), list(parts_of(group, self._services))
        imported = self._importers(parts)
        for part in parts:
            kind = part.kind
            paths = Paths({split_key(its.key)[1] for _, rule in part.rules for its, _ in rule.route.targets})
            for site, rule in part.rules:
                # A host in the spec has a certificate looked for, which an import from another namespace is not.
                certificate = imported.get(site.server) if HTTPS in kind.ports else None
                paths.add(rule, "" if certificate and certificate.namespace != kind.namespace else site.server.host)
            annotations = shared | _of_listeners(group, part) | dict(kind.annotations) | paths.annotations
            if trusted := _trusted(part, parts, imported):
                annotations[own.TRUST.key()] = ",".join(trusted)
            metadata = {
                "name": self._name(part, parts),
                "namespace": kind.namespace,
                "labels": {ORIGIN_LABEL: "nginx"},
                "annotations": annotations | {DNS_IDENTIFIER: "alb", DNS_WEIGHT: "0"},
            }
            tls = _tls(part, imported)
            spec = compact(ingressClassName=self._settings.ingress_class or "alb", tls=tls, rules=paths.rules)
            yield part, {"apiVersion": INGRESS.api_version, "kind": INGRESS.name, "metadata": metadata, "spec": spec}

    def _importers(self, parts: list[Part]) -> dict[Server, Certificate]:
        """Returns the hosts whose Secrets are imported. That takes a rule on HTTPS in the Secret's namespace."""
        imported: dict[Server, Certificate] = {}
        asking: dict[Server, Certificate] = {}
        for part in parts if self._settings.import_tls_secrets else ():
            for server in _servers_on_https(part):
                if (certificate := server.certificate) and certificate.secret_name:
                    (imported if certificate.namespace == part.kind.namespace else asking)[server] = certificate
        for server in (server for server in asking if server not in imported):
            text = f"the Secret for {server.host} is in {asking[server].namespace}, and so cannot be imported for it"
            server.owner.note(Effect.DIFFERS, "spec.tls", text, "Have a certificate in ACM, or a Secret of its own")
        return imported

    def _name(self, part: Part, parts: list[Part]) -> str:
        kind = part.kind
        has_https = kind.ports == (HTTP,) and any(
            other.kind.source == kind.source and HTTPS in other.kind.ports for other in parts
        )
        stem = shortened(kind.source.name, LONGEST_NAME - 20) + ("-alb-http" if has_https else "-alb")
        name, number = stem, 1
        while f"{kind.namespace}/{name}" in self._taken:
            name = f"{stem}-{(number := number + 1)}"
        self._taken.add(f"{kind.namespace}/{name}")
        return name


def _servers_on_https(part: Part) -> list[Server]:
    """Returns the hosts for which the part needs a certificate that no ARN names."""
    servers = dict.fromkeys(site.server for site, _ in part.rules if HTTPS in part.kind.ports)
    return [server for server in servers if server.host and not server.named_certificates]


def _tls(part: Part, imported: dict[Server, Certificate]) -> list[Json]:
    hosts: dict[str, list[str]] = {}
    for server in _servers_on_https(part):
        certificate = imported.get(server)
        if certificate is None or certificate.namespace == part.kind.namespace:
            hosts.setdefault(certificate.secret_name if certificate else "", []).append(server.host)
    return [compact(hosts=its_hosts, secretName=secret) for secret, its_hosts in hosts.items()]


def _trusted(part: Part, parts: list[Part], imported: dict[Server, Certificate]) -> list[str]:
    """Returns the other namespaces that go before its rules, or have a certificate for its hosts, as under nginx.

    Without trust, lbc would hold one that happens to be applied later, and with it perhaps a guard.
    """
    sites = {site for site, _ in part.rules}
    earlier = (other for other in parts if other.order < part.order)
    namespaces = {other.kind.namespace for other in earlier if any(site in sites for site, _ in other.rules)}
    for certificate in set(imported.values()):
        if any(covers_host(name, site.server.host) for name in certificate.hosts for site in sites):
            namespaces.add(certificate.namespace)
    return sorted(namespaces - {part.kind.namespace})


def _of_group(group: Group) -> dict[str, str]:
    """Every member names what the group shares, so that none depends on another for a guard."""
    first = group.sites[0]
    annotations = {alb.GROUP_NAME.key(): group.name} | first.server.installation.entrance.annotations
    timeout = max((member.timeout for site in group.sites for member in site.server.members), default=0)
    if timeout not in (0, DEFAULT_TIMEOUT):
        annotations[alb.ATTRIBUTES.key()] = f"idle_timeout.timeout_seconds={timeout}"
    if first.settings.web_acl:
        annotations[alb.WAFV2_ARN.key()] = first.settings.web_acl
    if group.need.only_redirects_http:
        annotations[alb.SSL_REDIRECT.key()] = str(HTTPS)
    return annotations


def _of_listeners(group: Group, part: Part) -> dict[str, str]:
    settings, ports = group.sites[0].settings, part.kind.ports
    annotations = {alb.GROUP_ORDER.key(): str(part.order)} if part.order else {}
    annotations[alb.LISTEN_PORTS.key()] = json.dumps([{_PROTOCOLS[port]: port} for port in ports])
    for port in (HTTPS,) if group.need.only_redirects_http else ports:
        attributes = [
            f"routing.http.response.{name.replace('-', '_')}.header_value={_escaped(value)}"
            for name, value in settings.headers
            if name != HSTS or port == HTTPS
        ]
        if attributes:
            annotations[alb.LISTENER_ATTRIBUTES.key(f"{_PROTOCOLS[port]}-{port}")] = ",".join(attributes)
    if HTTPS in ports and part.kind.certificates:
        annotations[alb.CERTIFICATES.key()] = ",".join(part.kind.certificates)
    if HTTPS in ports and settings.trust_store:
        verification = {"port": HTTPS, "mode": "verify", "trustStore": settings.trust_store}
        annotations[alb.MUTUAL_TLS.key()] = json.dumps([verification])
    return annotations


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,")
