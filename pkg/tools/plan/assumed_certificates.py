"""The certificates that discovery is taken to find, where there is no account to ask."""

from collections.abc import Iterable


def certificate_domains(hosts: Iterable[str]) -> list[str]:
    """Returns a domain for each certificate. One covers a domain and the hosts in it, as a wildcard would."""
    return sorted({host.partition(".")[2] if host.count(".") > 1 else host for host in hosts})
