"""Reads of anybody's certificates in ACM, and of the DNS records that validate them."""

from collections.abc import Iterator

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.k8s.meta import Json
from pkg.model.certificate import PENDING, ValidationRecord

# Without this filter ACM lists only RSA 2048.
_KEY_TYPES = ["RSA_1024", "RSA_2048", "RSA_3072", "RSA_4096", "EC_prime256v1", "EC_secp384r1", "EC_secp521r1"]


def list_certificates(aws: Aws, *statuses: str) -> Iterator[Json]:
    query = {"CertificateStatuses": list(statuses) or None, "Includes": {"keyTypes": _KEY_TYPES}}
    return aws.list("acm", "ListCertificates", "CertificateSummaryList", **query)


def describe_certificate(aws: Aws, arn: str) -> Json | None:
    try:
        description: Json = aws.call("acm", "DescribeCertificate", CertificateArn=arn)["Certificate"]
    except AwsError as error:
        if error.not_found:
            return None
        raise
    return description


def validation_records(description: Json) -> tuple[ValidationRecord, ...]:
    """Returns a record for each name. While a renewal waits, it is the renewal that says which are proven."""
    options = {option["DomainName"]: option for option in description.get("DomainValidationOptions", ())}
    renewal = description.get("RenewalSummary", {})
    if renewal.get("RenewalStatus") == PENDING:
        for option in renewal.get("DomainValidationOptions", ()):
            options[option["DomainName"]] = options.get(option["DomainName"], {}) | option
    return tuple(
        ValidationRecord(
            domain=option["DomainName"],
            name=option.get("ResourceRecord", {}).get("Name", ""),
            value=option.get("ResourceRecord", {}).get("Value", ""),
            proven=option.get("ValidationStatus") == "SUCCESS",
        )
        for option in options.values()
        if option.get("ValidationMethod") == "DNS"
    )
