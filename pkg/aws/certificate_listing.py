"""One listing of the certificates in ACM. It shows their names, and so tells whose tags are worth a read."""

from collections.abc import Iterable

from pkg.k8s.meta import Json

_NAMELESS = ""


class CertificateListing:
    def __init__(self, summaries: Iterable[Json]) -> None:
        self.summaries = {summary["CertificateArn"]: summary for summary in summaries}
        self.examined: set[str] = set()  # those of which it is known whether they are ours
        self._by_name: dict[str, list[str]] = {}
        for arn, summary in self.summaries.items():
            for key in _keys(summary.get("SubjectAlternativeNameSummaries", ())):
                self._by_name.setdefault(key, []).append(arn)

    def named(self, names: Iterable[str]) -> list[str]:
        """Returns the ARNs of the certificates with a name that one of these covers, and of those that show none."""
        keys = _NAMELESS, *(name.lower() for name in names)
        return list(dict.fromkeys(arn for key in keys for arn in self._by_name.get(key, ())))


def _keys(names: Iterable[str]) -> set[str]:
    """Returns each domain name, and the wildcard that covers it."""
    domains = {name.lower() for name in names if "." in name}
    return domains | {f"*.{domain.partition('.')[2]}" for domain in domains} or {_NAMELESS}
