"""The certificates that we look after for an Ingress: one that it has us request, or those of its TLS Secrets."""

from msgspec.structs import replace

from pkg.annotations import alb
from pkg.building.context import Context
from pkg.building.tags import with_defaults
from pkg.building.tls_secrets import listed_as, secret_certificate
from pkg.ingress.member import ManagedCertificates, Member
from pkg.k8s.ingress import Ingress
from pkg.model.certificate import ISSUED, Certificate, counterpart, requester_digest
from pkg.model.problems import ConfigError, Obstacle
from pkg.model.routing import covers_host
from pkg.model.stack import StackId

_LONGEST_FIRST_NAME = 64
_MOST_NAMES = 100
_MOST_SECRETS = 100


def hosts_of(ingress: Ingress) -> list[str]:
    spec = ingress.spec
    return sorted({rule.host for rule in spec.rules if rule.host} | {host for tls in spec.tls for host in tls.hosts})


def managed_certificates(context: Context, stack_id: StackId, member: Member) -> ManagedCertificates:
    """Returns the certificates to request or import for the member. Problems go to the member."""
    reader, settings = member.reader, context.settings
    why_unused = ""
    if "HTTPS" not in member.ports.values():
        why_unused = "this Ingress has no HTTPS port"
    elif member.named_certificates:
        why_unused = "a certificate is named by its ARN"
    why_unrequested = why_unused
    if not settings.enabled("EnableCertificateManagement"):
        why_unrequested = "the feature gate EnableCertificateManagement is off"
    is_asked_for = reader.lenient(bool(why_unrequested)).value(alb.CREATE_CERTIFICATE)
    if is_asked_for and not why_unrequested:
        with reader.at(alb.CREATE_CERTIFICATE):
            return _requested(context, stack_id, member)
        return ManagedCertificates()
    if is_asked_for:
        reader.warn_if_set(why_unrequested, alb.CREATE_CERTIFICATE)
    reader.warn_if_set("no certificate is requested", alb.PRIVATE_CA)
    if not settings.import_tls_secrets or not any(tls.secret_name for tls in member.ingress.spec.tls):
        return ManagedCertificates()
    if why_unused:
        wrong = f"its Secrets are not imported, since {why_unused}"
        member.problems.warn(member.ingress.ref, "spec.tls", wrong, "Change that, or remove secretName")
        return ManagedCertificates()
    with member.problems.at(member.ingress.ref, "spec.tls"):
        return _imported(context, member)
    return ManagedCertificates()


def _requested(context: Context, stack_id: StackId, member: Member) -> ManagedCertificates:
    hosts = hosts_of(member.ingress)
    if not 0 < len(hosts) <= _MOST_NAMES:
        raise ConfigError(f"the Ingress has {len(hosts)} hosts", f"A certificate needs 1 to {_MOST_NAMES}: change that")
    authority = member.reader.get(alb.PRIVATE_CA) or context.settings.default_pca_arn
    # ACM takes the first name only if it is short, and the others in any order.
    names = sorted(hosts, key=lambda host: len(host) > _LONGEST_FIRST_NAME)
    if len(names[0]) > _LONGEST_FIRST_NAME:
        raise ConfigError(f"ACM needs one host of at most {_LONGEST_FIRST_NAME} characters", "Add one to spec.tls")
    digest = requester_digest(member.ingress.key)
    certificate = Certificate(
        id=f"{'private' if authority else 'amazon_issued'}/{names[0].replace('*', 'wildcard')}-{digest}",
        names=tuple(names),
        authority=authority,
        tags=with_defaults(context.settings, member.tags),
        owner=member.owner,
    )
    live = counterpart(certificate, context.facts.requested_certificates(stack_id, names))
    is_issued = live is not None and live.status == ISSUED
    if not is_issued and not authority:
        certificate = replace(certificate, zones={name: context.facts.public_zone(name) for name in names})
    elif live:
        certificate = replace(certificate, zones=_zones_for_renewal(context, member, live))
    certificate = replace(certificate, arn=live.arn if live and not live.failed else "")
    return ManagedCertificates(
        [certificate], listed=[listed_as(certificate)], hosts=set(hosts), is_pending=not is_issued
    )


def _zones_for_renewal(context: Context, member: Member, live: Certificate) -> dict[str, str]:
    """Returns the zones of the records that a renewal waits for. The certificate serves on without them."""
    zones = {}
    for record in live.records:
        if not record.proven:
            try:
                zones[record.domain] = context.facts.public_zone(record.domain)
            except Obstacle as fault:
                wrong = f"ACM cannot renew the certificate {live.name}: {fault.wrong}"
                member.problems.warn(member.ingress.ref, "spec.rules[].host", wrong, fault.remedy)
    return zones


def _imported(context: Context, member: Member) -> ManagedCertificates:
    ingress, managed = member.ingress, ManagedCertificates()
    hosts_by_secret: dict[str, list[str]] = {}
    for tls in ingress.spec.tls:
        if tls.secret_name:
            hosts_by_secret.setdefault(tls.secret_name, []).extend(tls.hosts)
    if len(hosts_by_secret) > _MOST_SECRETS:
        raise ConfigError(f"it names more than {_MOST_SECRETS} Secrets, and an ALB takes 26 certificates", "Split it")
    all_hosts = hosts_of(ingress)
    for name, hosts in hosts_by_secret.items():
        certificate, fault = secret_certificate(context, ingress.namespace, name, hosts, member.owner)
        if fault:
            member.problems.warn(ingress.ref, "spec.tls[].secretName", fault.wrong, fault.remedy)
        if certificate:
            managed.certificates.append(certificate)
            managed.listed.append(listed_as(certificate))
            managed.hosts.update(hosts)
            for covered in certificate.names:
                managed.hosts.update(host for host in all_hosts if covers_host(covered, host))
    return managed
