"""How clients reach nginx: the scheme, sources and certificates of its own Service."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pkg.annotations import alb, nlb
from pkg.annotations.declaration import Reader
from pkg.k8s.core import Service
from pkg.model.problems import Problem, Problems
from pkg.tools.nginx.values import cidrs_of

_PUBLIC = "internet-facing"


@dataclass(frozen=True)
class Entrance:
    reason: str  # for its scheme
    is_known: bool = False
    scheme: str = "internal"
    ip_address_type: str = "ipv4"
    sources: tuple[str, ...] = ()  # ranges and prefix lists; with none, everybody
    has_own_groups: bool = False
    certificates: tuple[str, ...] = ()  # of a load balancer that ends TLS for every host
    annotations: dict[str, str] = field(default_factory=dict)  # all that, for an ALB
    problems: tuple[Problem, ...] = ()


def entrance_of(services: Sequence[Service]) -> Entrance:
    """Of several Services, such as a chart's public and internal ones, a public one is followed."""
    if not services:
        return Entrance("since nginx's own Service is not in the input", annotations={alb.SCHEME.key(): "internal"})
    entrances = sorted(
        map(_entrance, services), key=lambda entrance: (entrance.scheme != _PUBLIC, not entrance.sources)
    )
    others = ". Its other Services get no ALB" if len(services) > 1 else ""
    return replace(entrances[0], reason=entrances[0].reason + others)


def _entrance(service: Service) -> Entrance:
    problems = Problems()
    reader = Reader(service, problems)
    scheme, reason = _scheme(service, reader)
    annotated = reader.get(nlb.SOURCE_RANGES) or []
    try:
        cidrs = cidrs_of(",".join(service.spec.load_balancer_source_ranges)) or tuple(annotated)
    except ValueError as error:
        cidrs = ()
        problems.error(service.ref, "spec.loadBalancerSourceRanges", str(error)[:120], "Correct it")
    groups, lists = reader.value(nlb.SECURITY_GROUPS), reader.get(nlb.PREFIX_LISTS) or []
    if groups:
        cidrs, lists = (), []
    address_type = reader.value(nlb.ADDRESS_TYPE)
    annotations = {
        alb.SCHEME.key(): scheme,
        alb.ADDRESS_TYPE.key(): address_type if address_type != "ipv4" else "",
        alb.SUBNETS.key(): ",".join(reader.get(nlb.SUBNETS) or ()),
        alb.INBOUND_CIDRS.key(): ",".join(cidrs),
        alb.PREFIX_LISTS.key(): ",".join(lists),
        alb.SECURITY_GROUPS.key(): ",".join(groups),
        alb.MANAGE_NODE_RULES.key(): "true" if groups else "",
    }
    return Entrance(
        reason,
        True,
        scheme,
        address_type,
        (*cidrs, *lists),
        bool(groups),
        tuple(reader.value(nlb.CERTIFICATES)),
        {key: value for key, value in annotations.items() if value},
        tuple(problem for problem in problems if problem.blocking),
    )


def _scheme(service: Service, reader: Reader) -> tuple[str, str]:
    """Returns it with the reason. Kubernetes' own provider makes a public load balancer, and the controllers do not."""
    follows, annotations = f"like {service.ref}", service.metadata.annotations
    if scheme := reader.get(nlb.SCHEME):
        return scheme, follows
    if internal := annotations.get(nlb.INTERNAL.key()):
        return _PUBLIC if internal.lower() == "false" else "internal", follows
    kind = annotations.get(nlb.TYPE.key())
    if service.spec.load_balancer_class or kind in ("external", "nlb-ip"):
        return "internal", follows
    if kind == "nlb" or service.metadata.uid:
        return _PUBLIC, follows
    return "internal", f"since {service.ref} names no scheme. Add {nlb.SCHEME.key()} to it, or use --from-cluster"
