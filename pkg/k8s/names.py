"""Names of objects. Only a name that has passed Kubernetes' own rules can become part of a request's path."""

import hashlib
import re
from dataclasses import dataclass

LONGEST_LABEL = 63
LONGEST_NAME = 253
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_LABEL)
_DNS_SUBDOMAIN = re.compile(rf"{_LABEL}(\.{_LABEL})*")


class InvalidName(ValueError):
    pass


def is_dns_label(text: str) -> bool:
    return len(text) <= LONGEST_LABEL and _DNS_LABEL.fullmatch(text) is not None


def is_dns_subdomain(text: str) -> bool:
    return len(text) <= LONGEST_NAME and _DNS_SUBDOMAIN.fullmatch(text) is not None


def checked_namespace(namespace: str) -> str:
    """Returns the namespace, or raises InvalidName. An empty one is allowed: it means the whole cluster."""
    if namespace and not is_dns_label(namespace):
        raise InvalidName(f"{namespace[:LONGEST_LABEL]!r} is not a valid name for a namespace")
    return namespace


@dataclass(frozen=True)
class ObjectName:
    """A reference to one object. The API client accepts nothing else, so `../other/secret` never reaches a URL."""

    namespace: str
    name: str

    def __post_init__(self) -> None:
        checked_namespace(self.namespace)
        if not is_dns_subdomain(self.name):
            raise InvalidName(f"{self.name[:LONGEST_NAME]!r} is not a valid name for an object")

    def __str__(self) -> str:
        """The object's key in a cache."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def shortened(text: str, limit: int, separator: str = "-") -> str:
    """Text that is too long is cut, and ends in a hash of the whole, so that two long texts stay apart."""
    if len(text) <= limit:
        return text
    return text[: limit - 11] + separator + hashlib.sha256(text.encode()).hexdigest()[:10]
