"""What requested and imported certificates have in common."""

import dataclasses
from collections.abc import Callable, Iterator

from pkg.aws.errors import AwsError
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.plan.change import Change, Description, Verb
from pkg.deploy.plan.comparison import Comparison
from pkg.model.certificate import CERTIFICATE_IDS, Certificate

DESCRIPTION = Description("certificate", essentials=("names", "authority", "zones"))


def unwanted_certificates(comparison: Comparison) -> list[Certificate]:
    """A frozen member's listeners name its certificates by ARN, and so do those that wait for a successor."""
    kept = {
        certificate.arn for certificate in comparison.final.of(Certificate)
    } | comparison.final.listener_certificates()
    return [one for one in comparison.live.of(Certificate) if one.arn not in kept and not one.used_elsewhere]


def certificate_deletion(
    comparison: Comparison, certificate: Certificate, apply: Callable[[ApplySession], None]
) -> Change:
    is_listed = certificate.arn in comparison.live.listener_certificates()
    return Change(
        DESCRIPTION,
        Verb.DELETE,
        certificate,
        certificate.name,
        apply,
        part=certificate.arn,
        owners=comparison.owners_of_leftover(),
        waits_for="its listeners to let go of a certificate" if is_listed else "",
        optional=True,
        cleanup=True,
    )


def delete_certificate(arn: str, session: ApplySession) -> None:
    try:
        session.call("acm", "DeleteCertificate", CertificateArn=arn)
    except AwsError as error:
        if not error.not_found:
            raise
    session.certificates.remove(arn)


def create_certificate(operation: str, session: ApplySession, **request: object) -> str:
    try:
        return str(session.call("acm", operation, **request)["CertificateArn"])
    except AwsError as error:
        if error.outcome_unknown:
            session.certificates.list_again()
        raise


def unread_certificates(comparison: Comparison) -> Iterator[Change]:
    """A stack that has had certificates is not let go of while we cannot see whether they are gone."""
    if fault := comparison.observed.certificate_fault:
        for certificate_id in CERTIFICATE_IDS.get(comparison.observed.state):
            certificate = Certificate(certificate_id, (certificate_id,))
            deletion = certificate_deletion(comparison, certificate, lambda session: None)
            yield dataclasses.replace(deletion, fault=fault, hidden=True)
