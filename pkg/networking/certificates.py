"""Finding the ACM certificates that cover a set of hosts."""

from collections.abc import Callable, Sequence

from pkg.aws.certificate_reads import describe_certificate, list_certificates
from pkg.aws.client import Aws
from pkg.k8s.meta import Json
from pkg.model.certificate import ISSUED
from pkg.model.problems import ConfigError
from pkg.model.routing import covers_host
from pkg.networking.memo import Memo


class Certificates:
    def __init__(self, aws: Aws, authorities: Sequence[str], lists: Memo, details: Memo) -> None:
        self._aws = aws
        self._authorities = authorities
        self._lists = lists
        self._details = details
        self.last_read: dict[str, list[str]] = {}  # each certificate's names, by ARN
        self._imports: set[str] = set()

    def covering(self, hosts: Sequence[str], is_reserved: Callable[[str, bool], bool]) -> tuple[str, ...]:
        """Returns the ARNs of the issued certificates that cover the hosts.

        `is_reserved` tells whether a certificate is only for whoever had it made. It gets the ARN, and whether the
        certificate is an import.
        """

        def choose(domains: dict[str, list[str]]) -> tuple[str, ...]:
            def for_host(host: str) -> list[str]:
                fitting = (arn for arn, names in domains.items() if any(covers_host(name, host) for name in names))
                return [arn for arn in fitting if not is_reserved(arn, arn in self._imports)]

            by_host = {host: for_host(host) for host in hosts}
            if missing := [host for host, arns in by_host.items() if not arns]:
                raise ConfigError(
                    f"no issued ACM certificate covers {', '.join(missing)}",
                    "Request or import one in this region, or name a certificate by its ARN",
                )
            return tuple(sorted({arn for arns in by_host.values() for arn in arns}))

        return self._lists.resolve("certificates", self._read, choose)

    def _read(self) -> dict[str, list[str]]:
        summaries = list(list_certificates(self._aws, ISSUED))
        self._imports = {summary["CertificateArn"] for summary in summaries if summary.get("Type") == "IMPORTED"}
        domains = self.last_read = {summary["CertificateArn"]: self._domains(summary) for summary in summaries}
        return domains

    def _domains(self, summary: Json) -> list[str]:
        names: list[str] | None = summary.get("SubjectAlternativeNameSummaries")
        if names and not summary.get("HasAdditionalSubjectAlternativeNames") and not self._authorities:
            return names
        arn = summary["CertificateArn"]
        description = self._details.get(arn, lambda: describe_certificate(self._aws, arn)) or {}
        allowed = not self._authorities or description.get("CertificateAuthorityArn") in self._authorities
        return list(description.get("SubjectAlternativeNames", ())) if allowed else []
