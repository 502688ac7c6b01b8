"""Random Ingresses of several namespaces, and what each asks for, by the manual and none of the controller's code."""

from dataclasses import dataclass, replace

from hypothesis import strategies as st

from tests.harness import manifests

NAMESPACE_OF = {"cart": "shop", "till": "shop", "news": "blog", "demo": "labs"}  # by the name of the Ingress
NAMESPACES = ("shop", "blog", "labs")
SERVICES = ("red", "green")  # each namespace has both
SPLIT = "split"  # a backend that is an action: half to each Service
TYPO = "rde"  # a backend that does not exist
GROUP = "shared"
OFFICE, COMPANY, EVERYBODY = "10.1.0.0/16", "10.0.0.0/8", "0.0.0.0/0"
INTERNAL, PUBLIC = "internal", "internet-facing"
CERTIFICATE = "arn:aws:acm:us-west-2:123456789012:certificate/wildcard"
WEB_ACLS = {
    name: f"arn:aws:wafv2:us-west-2:123456789012:regional/webacl/{name}/{digit * 8}-2222-3333-4444-555555555555"
    for name, digit in (("strict", "1"), ("lax", "2"))
}
SIGN_IN = {
    "auth-type": "cognito",
    "auth-idp-cognito": {
        "userPoolARN": "arn:aws:cognito-idp:us-west-2:123456789012:userpool/staff",
        "userPoolClientID": "client",
        "userPoolDomain": "login",
    },
}
# The IngressClassParams of each class.
CLASSES = {
    "open": {},
    "alb": {"scheme": INTERNAL, "inboundCIDRs": [COMPANY], "wafv2AclArn": WEB_ACLS["strict"]},
    "private": {"scheme": INTERNAL, "inboundCIDRs": [COMPANY]},
    "screened": {"wafv2AclArn": WEB_ACLS["strict"]},
}
# Annotations that lbc does not act on, though their author wants a guard: the value, and the field that they stand for.
STRAYS = {
    "inbound-cidr": (OFFICE, "sources"),
    "nginx.ingress.kubernetes.io/whitelist-source-range": (OFFICE, "sources"),
    "auth-typ": ("cognito", "signs_in"),
    "nginx.ingress.kubernetes.io/auth-url": ("https://login.example.com", "signs_in"),
    "wafv2-acl-nam": ("strict", "web_acl"),
    "schema": (INTERNAL, "scheme"),
}


@dataclass(frozen=True)
class Guards:
    """What a request must have passed to reach a backend. An empty value asks for nothing."""

    sign_in: bool
    sources: str
    internal: bool
    web_acl: str


@dataclass(frozen=True)
class Tenant:
    """One Ingress. An empty value leaves its annotation out."""

    name: str
    paths: tuple[tuple[str, str, str], ...]  # host, prefix and backend
    group: str = GROUP
    order: int = 0
    ports: tuple[int, ...] = (443,)
    ingress_class: str = "open"
    names_class_by_annotation: bool = False  # then the class is `alb`, the only one that can be named so
    signs_in: bool = False
    sources: str = ""
    scheme: str = ""
    frontend: str = ""  # the scheme of a frontend NLB
    web_acl: str = ""  # a name, or `none`
    names_web_acl_by_arn: bool = False
    stray: str = ""
    trusts: str = ""
    paused: bool = False

    @property
    def namespace(self):
        return NAMESPACE_OF[self.name]

    @property
    def stack(self):
        return self.group or f"{self.namespace}/{self.name}"

    @property
    def services(self):
        backends = {backend for _, _, backend in self.paths}
        return set(SERVICES) if SPLIT in backends else backends - {TYPO}

    def settings(self):
        """The shared settings that it gives a value. Its class wins over its annotations."""
        forced = {} if self.names_class_by_annotation else CLASSES[self.ingress_class]
        settings = {
            "scheme": forced.get("scheme", self.scheme),
            "frontend": self.frontend,
            "web ACL": "strict" if "wafv2AclArn" in forced else self.web_acl,
        }
        for port in self.ports:
            settings[f"sources of {port}"] = forced.get("inboundCIDRs", [self.sources])[0]
        return {setting: value for setting, value in settings.items() if value}

    def guards(self, service_signs_in=False):
        meant = self
        if self.names_class_by_annotation:  # that does not apply the class's parameters, but its guards count
            meant = replace(meant, ingress_class="alb", names_class_by_annotation=False)
        if self.stray:
            value, field = STRAYS[self.stray]
            meant = replace(meant, **{field: getattr(self, field) or value})
        settings = meant.settings()
        # An internal ALB behind a public NLB is what the frontend NLB is for, unless the class forbids it.
        publishes_itself = self.frontend == PUBLIC and "scheme" not in CLASSES[meant.ingress_class]
        return Guards(
            sign_in=bool(meant.signs_in) or service_signs_in,
            sources=settings.get(f"sources of {self.ports[0]}", ""),
            internal=settings.get("scheme") == INTERNAL and not publishes_itself,
            web_acl=settings.get("web ACL", "").replace("none", ""),
        )

    def manifest(self):
        by_arn = self.names_web_acl_by_arn
        halves = [{"serviceName": name, "servicePort": 80, "weight": 50} for name in SERVICES]
        annotations = {
            "group.name": self.group,
            "group.order": self.order,
            "listen-ports": [{"HTTPS" if port == 443 else "HTTP": port} for port in self.ports],
            "certificate-arn": CERTIFICATE,
            "inbound-cidrs": self.sources,
            "scheme": self.scheme,
            "enable-frontend-nlb": bool(self.frontend),
            "frontend-nlb-scheme": self.frontend,
            "wafv2-acl-arn": by_arn and WEB_ACLS.get(self.web_acl, self.web_acl),
            "wafv2-acl-name": not by_arn and self.web_acl,
            "kubernetes.io/ingress.class": self.names_class_by_annotation and "alb",
            "lbc/trust": self.trusts,
            "lbc/paused": self.paused,
        }
        if any(backend == SPLIT for _, _, backend in self.paths):
            annotations[f"actions.{SPLIT}"] = {"type": "forward", "forwardConfig": {"targetGroups": halves}}
        if self.signs_in:
            annotations |= SIGN_IN
        if self.stray:
            annotations[self.stray] = STRAYS[self.stray][0]
        ingress = manifests.ingress(
            self.name,
            annotations={key: value for key, value in annotations.items() if value},
            rules=[_rule(*path) for path in self.paths],
            ingressClassName=None if self.names_class_by_annotation else self.ingress_class,
        )
        return manifests.placed(self.namespace, ingress)[0]


def _rule(host, prefix, backend):
    to = manifests.backend(backend, "use-annotation" if backend == SPLIT else 80)
    return {"http": {"paths": [{"path": prefix, "pathType": "Prefix", "backend": to}]}} | (
        {"host": host} if host else {}
    )


def classes():
    for name, forced in CLASSES.items():
        yield manifests.class_params(name, **forced)
        yield manifests.ingress_class(name, params=name)


def ordinary(name):
    """A member with a host of its own."""
    return Tenant(name, paths=((f"{name}.example.com", "/", "red"),))


HOSTS = ("cart.example.com", "news.example.com", "demo.example.com", "till.example.com")
PREFIXES = ("/", "/x", "/x/y")
TRUSTED = st.sampled_from(["", "", "*", *NAMESPACES])
_PATHS = st.tuples(
    st.sampled_from([*HOSTS[:2], *HOSTS, "*.example.com", ""]),
    st.sampled_from(["/", *PREFIXES]),
    st.sampled_from([*SERVICES, *SERVICES, SPLIT, TYPO]),
)
_VALUES = {
    "paths": st.lists(_PATHS, min_size=1, max_size=2, unique_by=lambda path: path[:2]).map(tuple),
    "group": st.sampled_from([GROUP, GROUP, ""]),
    "order": st.integers(-1, 1),
    "ports": st.sampled_from([(80,), (443,), (80, 443)]),
    "ingress_class": st.sampled_from(list(CLASSES)),
    "names_class_by_annotation": st.booleans(),
    "signs_in": st.booleans(),
    "sources": st.sampled_from(["", OFFICE, COMPANY, EVERYBODY]),
    "scheme": st.sampled_from(["", INTERNAL, PUBLIC]),
    "frontend": st.sampled_from(["", INTERNAL, PUBLIC]),
    "web_acl": st.sampled_from(["", "none", *WEB_ACLS]),
    "names_web_acl_by_arn": st.booleans(),
    "stray": st.sampled_from(["", "", *STRAYS]),
    "trusts": TRUSTED,
}
# Each has new values for a few fields of a Tenant.
EDITS = st.lists(
    st.sampled_from(["paths", "paths", *_VALUES]).flatmap(lambda field: st.tuples(st.just(field), _VALUES[field])),
    min_size=1,
    max_size=3,
).map(dict)
