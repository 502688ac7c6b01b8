"""Certificates that are imported from TLS Secrets. All stacks that use a Secret share its import."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from pkg.aws.certificates import CertificateInventory
from pkg.aws.client import tag_list
from pkg.aws.errors import AwsError
from pkg.deploy.change import Change, Stage, Verb, differing
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.certificate import (
    DESCRIPTION,
    certificate_deletion,
    create_certificate,
    delete_certificate,
    describe_for_deletion,
    has_gone,
    importer_tag,
    unwanted_certificates,
)
from pkg.model.certificate import IMPORTER_TAG, SECRET_TAG, Certificate, counterpart
from pkg.model.owner import UNKNOWN_OWNER, owned_by
from pkg.model.stack import CLUSTER_TAG, is_reference


class ImportedCertificates(ResourceKind):
    is_prerequisite = True

    def __init__(self, certificates: CertificateInventory) -> None:
        self._certificates = certificates

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {certificate.arn: certificate for certificate in comparison.live.of(Certificate)}
        for wanted in comparison.wanted.of(Certificate):
            old = live.get(wanted.arn)
            if wanted.material and (old is None or old.digest != wanted.digest):
                yield Change(
                    DESCRIPTION,
                    Verb.UPDATE if old else Verb.CREATE,
                    wanted,
                    wanted.name,
                    partial(_import, self._certificates, wanted),
                    fields=differing(old, wanted, ("names", "digest")) if old else (),
                    owners=owned_by(wanted.owner),
                    provides=[] if old else [(Stage.EXISTS, wanted.arn)],
                    optional=old is not None,
                    alters_facts=True,
                )
        for certificate in unwanted_certificates(comparison):
            if certificate.secret:
                yield certificate_deletion(comparison, certificate, partial(_delete, self._certificates, certificate))


def _import(certificates: CertificateInventory, wanted: Certificate, session: ApplySession) -> None:
    with certificates.writing:  # another stack's worker may just have done it
        live = counterpart(wanted, certificates.known_with(wanted.sought_names))
        if live and (live.digest == wanted.digest or _renew(certificates, live, wanted, session)):
            arn = live.arn
        else:
            arn = _create(certificates, wanted, session)
    if is_reference(wanted.arn):
        session.arns[wanted.arn] = arn


def _request(wanted: Certificate) -> dict[str, bytes | None]:
    assert wanted.material
    return {
        "Certificate": wanted.material.certificate,
        "CertificateChain": wanted.material.chain or None,
        "PrivateKey": wanted.material.private_key,
    }


def _create(certificates: CertificateInventory, wanted: Certificate, session: ApplySession) -> str:
    tags = wanted.tags | {
        CLUSTER_TAG: session.settings.cluster_name,
        SECRET_TAG: wanted.secret,
        IMPORTER_TAG: importer_tag(session.live.id),
    }
    arn = create_certificate(
        certificates, wanted, "ImportCertificate", session, Tags=tag_list(tags), **_request(wanted)
    )
    # A stack that was built with the Secret's former import must not take this one for a leftover.
    certificates.claims[session.live.id] = {*certificates.claims.get(session.live.id, ()), arn}
    certificates.put(replace(wanted, arn=arn, tags=tags, owner=UNKNOWN_OWNER))
    return arn


def _renew(certificates: CertificateInventory, live: Certificate, wanted: Certificate, session: ApplySession) -> bool:
    """Imports under the same ARN. Returns False if ACM refuses that, as it does when a key usage has been dropped."""
    try:
        session.call("acm", "ImportCertificate", CertificateArn=live.arn, **_request(wanted))
    except AwsError as error:
        if has_gone(live.arn, error, session):
            certificates.remove(live.arn)
            return False
        if error.refused and not error.over_quota:
            return False
        raise
    certificates.put(replace(live, names=wanted.names, digest=wanted.digest, expires_at=wanted.expires_at))
    return True


def _delete(certificates: CertificateInventory, certificate: Certificate, session: ApplySession) -> None:
    describe_for_deletion(certificates, certificate, session)
    delete_certificate(certificates, certificate.arn, session)
