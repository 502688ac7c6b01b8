"""A ListenerSet must not take a host that another namespace serves on the same port, without its trust.

It could do so in two ways. A host belongs to the most specific listener. And AWS has one listener for the port, which
could choose either certificate. A ListenerSet cannot be frozen, so the judge cannot hold its change. Its listener
counts as conflicting instead, or its Secret as a bad one.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.building.lenders import classes_of
from pkg.building.records import Records
from pkg.building.trust import trusted_by
from pkg.gateway.attachment import ListenerSection, Topology
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault
from pkg.gateway.intents import route_trusts
from pkg.gateway.isolation import widening
from pkg.k8s.gateway import Gateway, Route
from pkg.model.certificate import Certificate
from pkg.model.intent import is_trusted
from pkg.model.owner import Owner, could_own
from pkg.model.routing import Rule, covers_host, groups_of, hosts_of_rules
from pkg.model.stack import Listener


def refuse_taken_hosts(setup: BalancerSetup, topology: Topology, records: Records) -> None:
    """Gives a fault to each listener that would take a host from a route which names it and serves it."""
    strangers = {
        (section.spec.port, section.spec.hostname): section
        for section in topology.sections
        if section.parent.namespace != setup.gateway.namespace and not section.fault
    }
    for section in topology.sections if strangers else ():
        port = section.spec.port
        for route, hosts in section.routes.items():
            for host in sorted(hosts):
                covering = widening(host)
                for narrower in covering[: covering.index(section.spec.hostname)]:
                    rival = strangers.get((port, narrower))
                    if rival and _would_take(setup, rival, topology.attachments[route].route, host, records):
                        remedy = f"Use another hostname, or have {rival.parent.namespace} added to lbc/trust on it"
                        rival.fault = Fault("HostnameConflict", f"it would take {host} from {route}", remedy)


def _would_take(setup: BalancerSetup, rival: ListenerSection, route: Route, host: str, records: Records) -> bool:
    live = records.live_listeners.get(rival.spec.port)
    if live is None or route.ref in rival.routes:
        return False
    is_served = host in hosts_of_rules(_rules_of(route.ref, live, records))
    return is_served and not route_trusts(setup, route, rival.parent.namespace)


def _rules_of(route: Owner, live: Listener, records: Records) -> Iterator[Rule]:
    """Yields the live rules that the route's record names, or that lead to its target groups."""
    recorded = records.on_port(route, live.port).parts
    own_groups = {arn for arn, group in records.live_groups.items() if could_own(route, group)}
    return (rule for rule in live.rules if rule.identity in recorded or own_groups & groups_of(rule.actions))


def drop_rivals(
    context: Context, section: ListenerSection, sections: Sequence[ListenerSection], live: Listener | None
) -> list[Fault]:
    """Takes each rival out of the section's certificates, and returns why. One that is renewed stays as imported."""
    if live is None or isinstance(section.parent, Gateway) or not section.certificates:
        return []
    listed = context.facts.imports_among(live.certificates)
    digests = {imported.digest for imported in listed.values()}
    served = hosts_of_rules(live.rules)
    neighbours = [
        other
        for other in sections
        if other.spec.port == live.port and other.parent.namespace != section.parent.namespace
    ]
    kept: list[Certificate] = []
    faults = []
    for certificate in section.certificates:
        old = listed.get(certificate.arn)
        new_names = set() if certificate.digest in digests else set(certificate.names) - set(old.names if old else ())
        taken = [
            (host, other.parent)
            for other in neighbours
            for host in sorted(_hosts_of(other) & served)
            if any(covers_host(name, host) for name in new_names) and not _trusts(context, other, section)
        ]
        if not taken:
            kept.append(certificate)
            continue
        host, neighbour = taken[0]
        wrong = f"the certificate {certificate.name} could answer for {host}, a host of {neighbour.ref}"
        remedy = f"Issue one for your own hosts alone, or have {section.parent.namespace} added to lbc/trust there"
        faults.append(Fault("InvalidCertificateRef", wrong, remedy))
        if old:
            kept.append(replace(certificate, names=old.names, digest=old.digest, material=None))
    section.certificates = kept
    return faults


def _hosts_of(section: ListenerSection) -> set[str]:
    return {host for hosts in section.routes.values() for host in hosts}


def _trusts(context: Context, lender: ListenerSection, borrower: ListenerSection) -> bool:
    trusted = trusted_by(context, lender.parent, *classes_of(lender.parent, context.view))
    return is_trusted(borrower.parent.namespace, trusted)
