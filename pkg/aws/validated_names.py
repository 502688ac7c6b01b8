"""Which names certificates are validated for by DNS.

One record serves a name and its wildcard for the whole account, in every Region. ACM renews anybody's certificate only
while its records resolve.
"""

from collections.abc import Collection, Iterable, Set

from pkg.aws.certificate_reads import describe_certificate, list_certificates, validation_records
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.k8s.meta import Json
from pkg.model.certificate import ISSUED, PENDING, Certificate
from pkg.runtime.log import Log

log = Log("certificates")
_REGION_NOT_ENABLED = "UnrecognizedClientException"


def validated_here(aws: Aws, domains: Collection[str], going: Set[str], ours: Iterable[Certificate] = ()) -> set[str]:
    """Returns the domains whose records a certificate needs, unless it is `going`. A listing may still lack `ours`."""
    wanted = set(map(_record_domain, domains))

    def among(names: Iterable[str]) -> set[str]:
        return wanted.intersection(map(_record_domain, names))

    arns = {certificate.arn for certificate in ours if among(certificate.names)}
    for summary in list_certificates(aws, ISSUED, PENDING):
        names = summary.get("SubjectAlternativeNameSummaries")
        if not names or summary.get("HasAdditionalSubjectAlternativeNames") or among(names):
            arns.add(summary["CertificateArn"])
    needed: set[str] = set()
    for arn in sorted(arns - going):
        if needed != wanted:
            needed |= among(_names_to_validate(describe_certificate(aws, arn) or {}, wanted))
    return {domain for domain in domains if _record_domain(domain) in needed}


def validated_elsewhere(aws: Aws, domains: Collection[str], going: Set[str]) -> set[str]:
    """The same for the other Regions. One that cannot be read may need them all, and is not waited for."""
    needed: set[str] = set()
    for other in aws.in_other_regions("acm"):
        try:
            needed |= validated_here(other, set(domains) - needed, going)
        except AwsError as error:
            if error.code != _REGION_NOT_ENABLED:
                message = "validation records stay, since a Region's certificates cannot be read"
                log.warning(message, names=", ".join(sorted(domains)), region=other.region, error=error)
                return set(domains)
        if needed.issuperset(domains):
            break
    return needed


def _record_domain(name: str) -> str:
    return name.lower().removeprefix("*.")


def _names_to_validate(description: Json, if_unknown: Iterable[str]) -> Iterable[str]:
    """A new public certificate shows its records, and even its names, only after some seconds."""
    if description.get("Status") == PENDING and not description.get("CertificateAuthorityArn"):
        return description.get("SubjectAlternativeNames") or if_unknown
    return [record.domain for record in validation_records(description)]
