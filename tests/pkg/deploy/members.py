"""Random members of an Ingress group, small edits to them, and the answers that they ask for."""

import itertools
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from hypothesis import strategies as st

from pkg.building.preview import context_for
from pkg.ingress.build import build_group
from pkg.model.evaluation import Request
from pkg.model.settings import Settings
from pkg.model.stack import Stack, StackId
from pkg.model.traffic import TrafficModel
from tests.harness import manifests
from tests.harness.requests import REFUSED
from tests.harness.simulation import Cluster

OUTSIDE = "outside"  # the class whose rules are on somebody else's ALB
GROUPS = ("one", "two", OUTSIDE)
FOREIGN_PATH = "/z"  # there, a rule that is not ours answers it with 403
SERVICES = ("red", "green", "blue", "sick")  # the pod of the last never passes a health check
REFUSED_PATH = "/refused"  # AWS refuses every rule for it
CERTIFICATE = "arn:aws:acm:us-west-2:123456789012:certificate/"
REQUESTS = [
    Request(host, path, source=source, scheme=scheme, port=port)
    for host, path in itertools.product(("a.example.com", "b.example.com"), ("/", "/x", "/x/y", "/z"))
    for scheme, port in (("http", 80), ("https", 443))
    for source in ("10.1.0.1", "172.16.0.1")
]
_ACTIONS = {"deny": {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}}


@dataclass(frozen=True)
class Member:
    """Only the member `lead` sets what the group shares, so that members never conflict."""

    name: str
    group: str = GROUPS[0]
    order: int = 0
    paths: tuple[tuple[str, str, str], ...] = ()  # host, prefix and backend
    ports: tuple[int, ...] = (80,)
    protocol: str = "HTTP"  # another makes new target groups
    weight: int = 50  # of red, in the backend `split`
    broken: bool = False
    default: str = ""
    redirects: bool = False
    sources: str = ""
    certificate: str = "named"  # or requested, or from a Secret
    paused: bool = False
    merges: bool = False

    @property
    def is_troubled(self):
        return self.broken or self.paused or any(path == REFUSED_PATH for _, path, _ in self.paths)

    def manifest(self):
        shares = {"red": self.weight, "green": 100 - self.weight}
        split = [{"serviceName": name, "servicePort": 80, "weight": weight} for name, weight in shares.items()]
        annotations = {
            "group.name": self.group,
            "group.order": self.order,
            "listen-ports": [{"HTTPS" if port == 443 else "HTTP": port} for port in self.ports],
            "lbc/paused": self.paused,
            "lbc/merge-rules": self.merges,
            "backend-protocol": self.protocol,
            "actions.deny": _ACTIONS["deny"],
            "actions.split": {"type": "forward", "forwardConfig": {"targetGroups": split}},
        }
        if self.certificate == "named":
            annotations["certificate-arn"] = CERTIFICATE + self.name
        annotations["create-acm-cert"] = self.certificate == "requested"
        if self.broken:
            annotations["healthcheck-interval-seconds"] = annotations["ssl-redirect"] = "soon"
        elif self.name == "lead" and self.redirects and 443 in self.ports:
            annotations["ssl-redirect"] = "443"
        if self.name == "lead" and self.sources:
            annotations["inbound-cidrs"] = self.sources
        rules = [
            {"http": {"paths": [{"path": path, "pathType": "Prefix", "backend": _backend(backend)}]}}
            | ({"host": host} if host else {})
            for host, path, backend in self.paths
        ]
        default = _backend(self.default) if self.name == "lead" and self.default else None
        return manifests.ingress(
            self.name,
            annotations=annotations,
            rules=rules,
            defaultBackend=default,
            tls=[{"hosts": ["a.example.com"], "secretName": "wildcard"}],
            ingressClassName=OUTSIDE if self.group == OUTSIDE else "alb",
        )


def _backend(name):
    return manifests.backend(name, 80 if name in SERVICES else "use-annotation")


_BACKENDS = st.sampled_from([*SERVICES[:3], *SERVICES, "deny", "split"])
_PATHS = st.tuples(
    st.sampled_from(["", "a.example.com", "b.example.com", "*.example.com"]),
    st.sampled_from(["/", "/x", "/x/y", "/z"]),
    _BACKENDS,
)
_SETTINGS = {
    "group": st.sampled_from(GROUPS),
    "order": st.integers(-1, 1),
    "ports": st.sampled_from([(80,), (443,), (80, 443)]),
    "protocol": st.sampled_from(["HTTP", "HTTPS"]),
    "weight": st.sampled_from([0, 20, 100]),
    "default": st.sampled_from(["", *SERVICES]),
    "redirects": st.booleans(),
    "merges": st.booleans(),
    "certificate": st.sampled_from(["named", "requested", "secret"]),
    "sources": st.sampled_from(["", "10.0.0.0/8", "10.1.0.0/16,192.168.0.0/16", "172.16.0.0/12"]),
}
# Each is a list of steps: set a field, or replace so many paths from a place on.
EDITS = st.lists(
    st.one_of(
        st.tuples(st.just("paths"), st.tuples(st.integers(0, 3), st.integers(0, 2), st.lists(_PATHS, max_size=2))),
        st.sampled_from(list(_SETTINGS)).flatmap(lambda name: st.tuples(st.just(name), _SETTINGS[name])),
    ),
    min_size=1,
    max_size=3,
)


def edited(member, edit):
    for name, value in edit:
        if name == "paths":
            place, count, new = value
            value = (*member.paths[:place], *new, *member.paths[place + count :])[:4]
        member = replace(member, **{name: value})
    if member.group == OUTSIDE:  # these cannot apply there
        return replace(member, default="", redirects=False, sources="")
    return member


@cache
def _cluster():
    cluster = Cluster(Settings("demo"))
    cluster.apply(*map(manifests.service, SERVICES))
    return cluster


@lru_cache(maxsize=4096)
def asked_stack(group, members):
    """What the builder makes of these members alone, with nothing deployed."""
    cluster, stack_id = _cluster(), StackId("ingress.k8s.aws", "one")
    plain = (replace(member, group="one", certificate="named", paused=False) for member in members)
    cluster.apply(*(member.manifest() for member in plain))
    stack = build_group(stack_id, context_for(cluster.caches, Settings("demo"))).stack
    for member in members:
        cluster.remove("Ingress", member.name)
    return stack or Stack(stack_id)


@lru_cache(maxsize=4096)
def asked_answers(group, members):
    """For each request the first answer, and whether a healthy target is to serve it in the end."""
    unmerged = tuple(replace(member, merges=False) for member in members)
    model = TrafficModel(asked_stack(group, unmerged), lambda target_group: "-sick:" not in target_group)
    answers = [(_plain(answer.hops[0]), answer.served) for answer in map(model.answer, REQUESTS)]
    if group != OUTSIDE:
        return answers
    return [
        (("status", 403), False)
        if request.path == FOREIGN_PATH
        else (("status", 404) if first == REFUSED else first, served)
        for request, (first, served) in zip(REQUESTS, answers, strict=True)
    ]


def _plain(hop):
    if hop.refused:
        return REFUSED
    if hop.backends:
        return "forward", tuple((backend.group, backend.share) for backend in hop.backends)
    return ("redirect", 443) if hop.location else ("status", hop.status)
