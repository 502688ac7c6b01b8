"""What ingress-nginx makes of Ingresses: a server for each host, with a location for each path."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pkg.annotations import alb
from pkg.k8s.meta import Ref
from pkg.model.problems import Problem
from pkg.tools.nginx.annotations import Options
from pkg.tools.nginx.installations import Installation
from pkg.tools.nginx.notes import Note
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
    shut: Note | None = None  # why it cannot be served, though its Ingress's other paths may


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
    trust_store_of: Options | None = None
    shut: Note | None = None  # why none of its paths can be served
    redirects_to: str = ""  # for the twin of a host with from-to-www-redirect

    @property
    def snippet(self) -> Snippet:
        return self.snippet_of.server_snippet if self.snippet_of else Snippet()

    @property
    def trust_store(self) -> str:
        return self.trust_store_of.guards.trust_store if self.trust_store_of else ""

    @property
    def ingresses(self) -> set[Ref]:
        canaries = [location.canary[1] for location in self.locations if location.canary]
        of_paths = [location.options for location in self.locations]
        return {options.ingress.ref for options in (self.owner, *self.members, *of_paths, *canaries)}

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
