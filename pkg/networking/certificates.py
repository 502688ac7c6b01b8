"""Finding the ACM certificates that cover a set of hosts."""

from collections.abc import Sequence

from pkg.aws.client import Aws
from pkg.k8s.meta import Json
from pkg.model.problems import ConfigError
from pkg.networking.memo import Memo

# Without this filter ACM lists only RSA 2048.
_KEY_TYPES = ["RSA_1024", "RSA_2048", "RSA_3072", "RSA_4096", "EC_prime256v1", "EC_secp384r1", "EC_secp521r1"]


def covers(domain: str, host: str) -> bool:
    """A wildcard stands for exactly one label."""
    domain, host = domain.lower(), host.lower()
    return domain == host or (domain.startswith("*.") and domain[2:] == host.partition(".")[2])


class Certificates:
    def __init__(self, aws: Aws, authorities: Sequence[str], lists: Memo, details: Memo) -> None:
        self._aws, self._authorities, self._lists, self._details = aws, authorities, lists, details

    def covering(self, hosts: Sequence[str]) -> tuple[str, ...]:
        def choose(domains: dict[str, list[str]]) -> tuple[str, ...]:
            found = {
                host: [arn for arn, names in domains.items() if any(covers(n, host) for n in names)] for host in hosts
            }
            if missing := [host for host, arns in found.items() if not arns]:
                raise ConfigError(
                    f"no issued ACM certificate covers {', '.join(missing)}",
                    "Request or import one in this region, or name a certificate by its ARN",
                )
            return tuple(sorted({arn for arns in found.values() for arn in arns}))

        return self._lists.resolve("certificates", self._read, choose)

    def _read(self) -> dict[str, list[str]]:
        summaries = self._aws.list(
            "acm",
            "ListCertificates",
            "CertificateSummaryList",
            CertificateStatuses=["ISSUED"],
            Includes={"keyTypes": _KEY_TYPES},
        )
        return {summary["CertificateArn"]: self._domains(summary) for summary in summaries}

    def _domains(self, summary: Json) -> list[str]:
        names: list[str] | None = summary.get("SubjectAlternativeNameSummaries")
        if names and not summary.get("HasAdditionalSubjectAlternativeNames") and not self._authorities:
            return names
        arn = summary["CertificateArn"]
        found = self._details.get(arn, lambda: self._aws.call("acm", "DescribeCertificate", CertificateArn=arn))[
            "Certificate"
        ]
        allowed = not self._authorities or found.get("CertificateAuthorityArn") in self._authorities
        return list(found.get("SubjectAlternativeNames", ())) if allowed else []
