"""Which of a Gateway's listeners are valid, and which routes attach to each. Nothing here depends on AWS."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pkg.building.membership import age
from pkg.gateway.configuration import Fault
from pkg.gateway.flavours import Flavour
from pkg.k8s.core import NAMESPACE
from pkg.k8s.gateway import (
    GROUP,
    LISTENER_SET,
    Gateway,
    ListenerSet,
    ListenerSpec,
    Namespaces,
    ParentRef,
    Route,
    names_group,
)
from pkg.k8s.meta import Ref
from pkg.model.certificate import Certificate
from pkg.model.owner import Owner
from pkg.model.settings import Settings
from pkg.runtime.view import View, why_unreadable


@dataclass(eq=False)
class ListenerSection:
    """One listener of the Gateway or of a ListenerSet, as a `sectionName` names it.

    All the sections of a port share one listener in AWS.
    """

    parent: Gateway | ListenerSet
    spec: ListenerSpec
    kinds: tuple[str, ...]
    fault: Fault | None = None
    # By route: the hostnames that it serves here. "" stands for any.
    routes: dict[Owner, set[str]] = field(default_factory=dict)
    certificates: list[Certificate] = field(default_factory=list)  # from its Secrets
    is_frozen: bool = False  # one of its Secrets cannot be used, so it keeps the certificates that it has

    @property
    def protocol(self) -> str:
        """The protocol as AWS calls it."""
        return "TCP" if (self.spec.protocol, self.spec.tls.mode) == ("TLS", "Passthrough") else self.spec.protocol


@dataclass(eq=False)
class RouteAttachment:
    """A route that names the Gateway or one of its ListenerSets, and what is to be said of it."""

    route: Route
    parents: dict[ParentRef, Fault | None] = field(default_factory=dict)  # with why each does not accept it
    refusal: Fault | None = None  # it is not accepted, by any parent
    pending: Fault | None = None  # its Gateway is broken, so that cannot be said
    unresolved: Fault | None = None  # one of its backends cannot be used
    unguarded: str = ""  # it serves without a guard that it asks for
    notes: list[str] = field(default_factory=list)

    @property
    def owner(self) -> Owner:
        return self.route.ref


@dataclass
class Topology:
    """A Gateway's listeners, ListenerSets and routes, and how they are attached to each other."""

    sections: list[ListenerSection] = field(default_factory=list)
    attachments: dict[Owner, RouteAttachment] = field(default_factory=dict)  # oldest first
    sets: list[ListenerSet] = field(default_factory=list)
    rejected_sets: list[ListenerSet] = field(default_factory=list)


def resolve_topology(gateway: Gateway, flavour: Flavour, view: View, settings: Settings) -> Topology:
    topology = Topology()
    for listener_set in _listener_sets(gateway, view, settings):
        namespaces = gateway.spec.allowed_listeners.namespaces
        if not _admits(namespaces, view, default="None", own=gateway.namespace, other=listener_set.namespace):
            topology.rejected_sets.append(listener_set)
        elif not listener_set.unreadable:
            topology.sets.append(listener_set)
        elif listener_set.status.get("listeners"):  # it has been deployed, and we cannot tell on which ports
            raise why_unreadable(listener_set)
    parents: list[Gateway | ListenerSet] = [gateway, *topology.sets]
    for parent in parents:
        for spec in parent.spec.listeners:
            topology.sections.append(_section(parent, spec, flavour, topology.sections))
    sections_of: dict[Ref, list[ListenerSection]] = {parent.ref: [] for parent in (*parents, *topology.rejected_sets)}
    for section in topology.sections:
        sections_of[section.parent.ref].append(section)
    routes = {
        route.ref: route
        for kind in flavour.routes
        for parent_ref in sections_of
        for route in view.find(kind, "parent", str(parent_ref), partial=True)
    }
    for route in sorted((route for route in routes.values() if not route.deleting), key=age):
        attachment = topology.attachments[route.ref] = RouteAttachment(route)
        for ref in route.spec.parent_refs:
            if (target := ref.target(route.namespace)) in sections_of:
                attachment.parents[ref] = _attach(route, ref, sections_of[target], view)
    return topology


def _listener_sets(gateway: Gateway, view: View, settings: Settings) -> list[ListenerSet]:
    if not settings.enabled("GatewayListenerSet"):
        return []
    sets = view.find(LISTENER_SET, "parent", str(gateway.ref), partial=True)
    return sorted((listener_set for listener_set in sets if not listener_set.deleting), key=age)


def _admits(namespaces: Namespaces, view: View, *, default: str, own: str, other: str) -> bool:
    """Whether `allowedRoutes` or `allowedListeners` in the namespace `own` admits objects from `other`."""
    origin = namespaces.origin or default
    if origin == "Selector":
        namespace = view.get(NAMESPACE, other)
        return bool(namespaces.selector and namespace and namespaces.selector.matches(namespace.metadata.labels))
    return origin == "All" or (origin == "Same" and own == other)


def _section(
    parent: Gateway | ListenerSet, spec: ListenerSpec, flavour: Flavour, earlier: list[ListenerSection]
) -> ListenerSection:
    asked, possible = spec.allowed_routes.kinds, [kind.name for kind in flavour.routes]
    kinds = tuple(kind.kind for kind in asked if names_group(kind.group, GROUP) and kind.kind in possible)
    section = ListenerSection(parent, spec, kinds if asked else flavour.protocols.get(spec.protocol, ()))
    sharing = [other for other in earlier if other.spec.port == spec.port and not other.fault]
    if len(kinds) < len(asked):
        section.fault = Fault(
            "InvalidRouteKinds",
            "it allows a kind of route that this class cannot serve",
            f"Use {' or '.join(possible)}",
        )
    elif any(
        other.protocol != section.protocol and {other.spec.protocol, spec.protocol} != {"TCP", "UDP"}
        for other in sharing
    ):
        section.fault = Fault("ProtocolConflict", f"port {spec.port} already has another protocol", "Use another port")
    elif spec.protocol not in flavour.protocols:
        remedy = f"Use {' or '.join(flavour.protocols)}"
        section.fault = Fault("UnsupportedProtocol", f"this class cannot serve {spec.protocol}", remedy)
    elif spec.hostname and any(other.spec.hostname == spec.hostname for other in sharing):
        section.fault = Fault(
            "HostnameConflict", f"port {spec.port} already has {spec.hostname}", "Use another hostname"
        )
    return section


def _attach(route: Route, ref: ParentRef, sections: list[ListenerSection], view: View) -> Fault | None:
    """Attaches the route to each listener that the reference names and that takes it. If none does, returns why."""
    faults = []
    for section in sections:
        if ref.section_name in (None, section.spec.name) and ref.port in (None, section.spec.port):
            faults.append(_attach_to(section, route, view))
    if not faults:
        return Fault("NoMatchingParent", f"{ref.name} has no such listener in force", "Correct sectionName and port")
    return None if None in faults else faults[0]


def _attach_to(section: ListenerSection, route: Route, view: View) -> Fault | None:
    name, allowed = section.spec.name, section.spec.allowed_routes.namespaces
    if not _admits(allowed, view, default="Same", own=section.parent.namespace, other=route.namespace):
        wrong = f"the listener {name} takes no routes from {route.namespace}"
        return Fault("NotAllowedByListeners", wrong, "Widen its allowedRoutes")
    if route.KIND not in section.kinds:
        return Fault("NotAllowedByListeners", f"the listener {name} takes no {route.KIND}", "Name another listener")
    hostnames = set(_intersection(route, section.spec.hostname))
    if not hostnames:
        wrong = f"the listener {name} serves only {section.spec.hostname}"
        return Fault("NoMatchingListenerHostname", wrong, "Use a hostname within it")
    section.routes.setdefault(route.ref, set()).update(hostnames)
    return None


def _within(narrow: str, wide: str) -> bool:
    return not wide or narrow == wide or (wide.startswith("*.") and narrow.endswith(wide[1:]))


def _intersection(route: Route, served: str) -> Iterator[str]:
    """Yields the narrower of each of the route's hostnames and the listener's, where one covers the other."""
    for hostname in route.spec.hostnames or ("",):
        if _within(hostname, served):
            yield hostname
        elif _within(served, hostname):
            yield served
