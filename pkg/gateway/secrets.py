"""A listener's `certificateRefs`, as certificates to import."""

from collections.abc import Sequence

from pkg.building.context import Context
from pkg.building.grants import is_granted
from pkg.building.tls_secrets import as_imported, secret_certificate, serves_host
from pkg.gateway.attachment import ListenerSection
from pkg.gateway.configuration import Fault
from pkg.k8s.gateway import names_group
from pkg.k8s.meta import split_key
from pkg.model.certificate import Certificate
from pkg.model.owner import Owner
from pkg.model.stack import Listener


def secret_certificates(
    context: Context, section: ListenerSection, owner: Owner
) -> tuple[list[Certificate], list[Fault]]:
    # Several certificates may divide a wildcard's hosts among them.
    hosts = [section.spec.hostname] if section.spec.hostname and len(section.spec.tls.certificate_refs) == 1 else []
    return _covering(context, section, hosts, owner)


def placeholder_certificates(context: Context, section: ListenerSection, owner: Owner) -> list[Certificate]:
    """Returns the certificates that name no domain.

    The specification counts them as valid, and they can take no other host's clients.
    """
    certificates, _ = _covering(context, section, [], owner)
    return [certificate for certificate in certificates if not any("." in name for name in certificate.names)]


def kept_imports(
    context: Context, section: ListenerSection, sections: Sequence[ListenerSection], live: Listener, owner: Owner
) -> list[Certificate]:
    """Returns the listener's imports that may have served a section, one of whose Secrets cannot be used now.

    Those are the ones that no section names any longer. If it has no other, they are also those that cover its hosts.
    An import that the section may no longer use is never kept.
    """
    named = {
        f"{ref.namespace or other.parent.namespace}/{ref.name}"
        for other in sections
        if other.spec.port == live.port
        for ref in other.spec.tls.certificate_refs
    }
    hosts = {section.spec.hostname, *(host for hosts in section.routes.values() for host in hosts)} - {""}
    kept = []
    for imported in context.facts.imports_among(live.certificates).values():
        covers = not hosts or any(serves_host(imported, host) for host in hosts)
        if imported.secret not in named or (covers and not section.certificates):
            namespace, name = split_key(imported.secret)
            if is_granted(section.parent, "", "Secret", namespace, name, context.view):
                kept.append(as_imported(context, imported, owner))
    return kept


def _covering(
    context: Context, section: ListenerSection, hosts: list[str], owner: Owner
) -> tuple[list[Certificate], list[Fault]]:
    certificates, faults = [], []
    for ref in section.spec.tls.certificate_refs:
        namespace, kind = ref.namespace or section.parent.namespace, ref.kind or "Secret"
        if not is_granted(section.parent, ref.group, kind, namespace, ref.name, context.view):
            wrong = f"nothing lets it use the {kind} {namespace}/{ref.name}"
            faults.append(Fault("RefNotPermitted", wrong, f"Add a ReferenceGrant in {namespace}"))
        elif kind != "Secret" or not names_group(ref.group, ""):
            faults.append(Fault("InvalidCertificateRef", f"a {kind} cannot hold its certificate", "Name a Secret"))
        elif not context.settings.import_tls_secrets:
            wrong = "certificateRefs are imported into ACM only with --import-tls-secrets"
            faults.append(Fault("InvalidCertificateRef", wrong, "Switch that on, or put a certificate in ACM"))
        else:
            certificate, fault = secret_certificate(context, namespace, ref.name, hosts, owner)
            if certificate:
                certificates.append(certificate)
            if fault:
                faults.append(Fault("InvalidCertificateRef", fault.wrong, fault.remedy))
    return certificates, faults
