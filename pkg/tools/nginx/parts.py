"""Shares out a group's rules among new Ingresses, and orders those so that each request still meets its own rule first.

An Ingress has one namespace, one set of ports, one kind of health check and one place in its group. So an old one
becomes several if its rules differ in these, or if a neighbour's rule must come between them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pkg.annotations import alb
from pkg.k8s.meta import Ref, split_key
from pkg.model.overlap import OverlapIndex
from pkg.model.routing import Rule
from pkg.tools.nginx.backends import Services
from pkg.tools.nginx.packing import Group
from pkg.tools.nginx.routes import Route
from pkg.tools.nginx.translation import AlbRule, Site

Annotations = tuple[tuple[str, str], ...]


class Kind(NamedTuple):
    """What the rules of one Ingress have in common."""

    source: Ref
    namespace: str
    ports: tuple[int, ...]
    certificates: tuple[str, ...]
    annotations: Annotations = ()  # those about its backends


@dataclass
class Part:
    kind: Kind
    order: int
    rules: list[tuple[Site, AlbRule]] = field(default_factory=list)


def parts_of(group: Group, services: Services) -> Iterator[Part]:
    """Yields them by their order. Each round takes the kinds that wait for no other, or else begins the first."""
    rules = list(group.rules())
    kinds = _kinds(rules, services)
    earlier = _earlier_rivals(rules)
    waiting = dict.fromkeys(range(len(rules)))
    order = 0
    while waiting:
        ready: dict[Kind, list[int]] = {}
        stuck: set[Kind] = set()
        free: set[int] = set()
        for place in waiting:
            rivals = (rival for rival in earlier[place] if rival in waiting)
            if all(kinds[rival] == kinds[place] and rival in free for rival in rivals):
                free.add(place)
                ready.setdefault(kinds[place], []).append(place)
            else:
                stuck.add(kinds[place])
        for kind in [kind for kind in ready if kind not in stuck] or list(ready):
            yield Part(kind, order, [rules[place] for place in ready[kind]])
            for place in ready[kind]:
                del waiting[place]
        order += 1


def _earlier_rivals(rules: list[tuple[Site, AlbRule]]) -> list[list[int]]:
    """Returns, for each rule, the places of the earlier ones that may share a request with it."""
    index: OverlapIndex[int] = OverlapIndex()
    rivals = []
    for place, (_, rule) in enumerate(rules):
        shape = Rule(rule.route.conditions, ())
        rivals.append([other for other in index.overlapping(shape) if set(rules[other][1].ports) & set(rule.ports)])
        index.add(shape, place)
    return rivals


def _kinds(rules: list[tuple[Site, AlbRule]], services: Services) -> list[Kind]:
    """A rule that has no backend joins the first that has one and no sign-in."""
    kinds = []
    usual: dict[Kind, Annotations] = {}
    for site, rule in rules:
        route, source = rule.route, rule.route.options.ingress.ref
        namespace = split_key(route.targets[0][0].key)[0] if route.targets else source.namespace
        kind = Kind(source, namespace, rule.ports, site.server.named_certificates)
        annotations = tuple(_of_backend(route, services).items())
        if route.targets and not route.needs_sign_in:
            usual.setdefault(kind, annotations)
        kinds.append((kind, annotations))
    return [kind._replace(annotations=annotations or usual.get(kind, ())) for kind, annotations in kinds]


def _of_backend(route: Route, services: Services) -> dict[str, str]:
    if not route.targets or not route.backend:
        return {}
    options = route.options
    annotations = {alb.TARGET_TYPE.key(): "ip"}  # as nginx does, and a ClusterIP has no port on the nodes
    if options.protocol.endswith("S"):
        annotations[alb.PROTOCOL.key()] = "HTTPS"
    if options.protocol.startswith("GRPC"):
        annotations[alb.PROTOCOL_VERSION.key()] = "GRPC"
    if options.sticky_seconds:
        annotations[alb.GROUP_ATTRIBUTES.key()] = (
            f"stickiness.enabled=true,stickiness.type=lb_cookie,stickiness.lb_cookie.duration_seconds={options.sticky_seconds}"
        )
    annotations |= services.health_check(route.backend, options)
    return annotations | (options.guards.sign_in if route.needs_sign_in else {})
