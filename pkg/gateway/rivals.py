"""A ListenerSet's Secret must not cover a host that another namespace's listener serves on the same port.

AWS has one listener for both, and could choose either certificate. A ListenerSet cannot be frozen, so the judge cannot
hold its change. Such a Secret counts as a bad one instead.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.building.lenders import classes_of
from pkg.building.trust import trusted_by
from pkg.gateway.attachment import ListenerSection
from pkg.gateway.configuration import Fault
from pkg.k8s.gateway import Gateway
from pkg.model.certificate import Certificate
from pkg.model.intent import ANYBODY
from pkg.model.routing import covers_host, hosts_of_rules
from pkg.model.stack import Listener


def drop_rivals(
    context: Context, section: ListenerSection, sections: Sequence[ListenerSection], live: Listener | None
) -> list[Fault]:
    """Takes each rival out of the section's certificates, and returns why. One that is renewed stays as imported."""
    if live is None or isinstance(section.parent, Gateway) or not section.certificates:
        return []
    listed = {
        imported.arn: imported
        for imported in context.facts.imported_certificates()
        if imported.arn in live.certificates
    }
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
    return not trusted.isdisjoint((borrower.parent.namespace, ANYBODY))
