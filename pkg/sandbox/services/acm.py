"""ACM. A certificate is only a record of its domains: there is no key to generate."""

from collections.abc import Sequence
from datetime import timedelta

from pkg.sandbox.faults import require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import EPOCH, Account, Certificate, Json

_MAX_SUMMARY_NAMES = 100


def add_certificate(account: Account, domains: Sequence[str], arn: str | None, status: str, key_algorithm: str) -> str:
    names = list(domains) or ["stand-in.invalid"]
    arn = arn or account.arn("acm", f"certificate/{account.new_uuid('certificate', names[0])}")
    account.certificates.setdefault(arn, Certificate(arn, names, status, key_algorithm))
    return arn


def _basics(certificate: Certificate) -> Json:
    return {
        "CertificateArn": certificate.arn,
        "DomainName": certificate.domains[0],
        "Status": certificate.status,
        "Type": "AMAZON_ISSUED",
        # Replies spell it with a hyphen, and requests with an underscore.
        "KeyAlgorithm": certificate.key_algorithm.replace("_", "-"),
        "CreatedAt": EPOCH,
        "NotBefore": EPOCH,
        "NotAfter": EPOCH + timedelta(days=36500),
    }


@operation("acm")
def list_certificates(account: Account, params: Json) -> Json:
    algorithms = params.get("Includes", {}).get("keyTypes") or ["RSA_2048"]
    statuses = params.get("CertificateStatuses")
    summaries = [
        _basics(certificate)
        | {
            "SubjectAlternativeNameSummaries": certificate.domains[:_MAX_SUMMARY_NAMES],
            "HasAdditionalSubjectAlternativeNames": len(certificate.domains) > _MAX_SUMMARY_NAMES,
            "InUse": bool(certificate.users),
        }
        for certificate in account.certificates.values()
        if certificate.key_algorithm in algorithms and (not statuses or certificate.status in statuses)
    ]
    return {"CertificateSummaryList": summaries}


@operation("acm")
def describe_certificate(account: Account, params: Json) -> Json:
    arn = params["CertificateArn"]
    require(arn in account.certificates, f"'{arn}' does not exist", "ResourceNotFoundException")
    certificate = account.certificates[arn]
    details = {"SubjectAlternativeNames": certificate.domains, "InUseBy": sorted(set(certificate.users.values()))}
    return {"Certificate": _basics(certificate) | details}
