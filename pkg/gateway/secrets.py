"""A listener's `certificateRefs`, as certificates to import."""

from pkg.building.context import Context
from pkg.building.grants import is_granted
from pkg.building.tls_secrets import secret_certificate
from pkg.gateway.attachment import ListenerSection
from pkg.gateway.configuration import Fault
from pkg.k8s.gateway import names_group
from pkg.model.certificate import Certificate
from pkg.model.owner import Owner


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
