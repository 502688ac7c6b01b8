"""The ACM certificates that we look after: those that we request, and those that we import from TLS Secrets."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.routing import Value, covers_host
from pkg.model.state import StateKey, Stored

ISSUED = "ISSUED"
PENDING = "PENDING_VALIDATION"
SECRET_TAG = "lbc/secret"
IMPORTER_TAG = "lbc/imported-by"
_FIRST_DELAY = 300.0
_LONGEST_DELAY = 86400.0


class DnsRecord(Stored, frozen=True):
    """A validation record that we have asked Route 53 for."""

    zone: str
    value: str
    made: bool  # false if it was there already
    checked_for: tuple[str, ...] = ()  # the certificates for whose sake we have seen to it


class FailedRequests(Stored, frozen=True):
    """The requests for one certificate that have failed in a row."""

    count: int
    at: float  # when the last failure was first seen
    arns: tuple[str, ...] = ()  # the failed certificates that have been counted, and may still exist

    @property
    def next_request_at(self) -> float:
        """Each request counts against the account's quota for a year, and a cause lasts until somebody mends it."""
        return self.at + min(_FIRST_DELAY * 2.0 ** min(self.count - 1, 20), _LONGEST_DELAY)


# By the certificate's id.
FAILED_REQUESTS: StateKey[dict[str, FailedRequests]] = StateKey("failedRequests", dict[str, FailedRequests], {})
# The ids of the certificates that a stack may have to delete.
CERTIFICATE_IDS: StateKey[tuple[str, ...]] = StateKey("certificates", tuple[str, ...], ())
# The ARNs of those among them that another with the same id replaces. Neither a listener nor a name may lead to one.
REPLACED_CERTIFICATES: StateKey[tuple[str, ...]] = StateKey("replacedCertificates", tuple[str, ...], ())
# By name. They are in the one state that all stacks share, since certificates for one name share their record.
DNS_RECORDS: StateKey[dict[str, DnsRecord]] = StateKey("dnsRecords", dict[str, DnsRecord], {})


@dataclass(frozen=True)
class KeyMaterial:
    """As PEM text. It is no Value, so nothing serialises it by accident."""

    certificate: bytes = field(repr=False)
    chain: bytes = field(repr=False)
    private_key: bytes = field(repr=False)
    common_names: tuple[str, ...] = ()  # ACM lists them among the names, though clients ignore them


class ValidationRecord(Value, frozen=True):
    """The CNAME by which ACM checks a name. It is empty for the first seconds after a request."""

    domain: str
    name: str
    value: str
    proven: bool


class Certificate(Value, frozen=True):
    id: str
    names: tuple[str, ...]  # empty for a new request whose names ACM does not show yet
    authority: str = ""  # the private CA that issues it
    zones: dict[str, str] = {}  # by name, for a public one that is not proven: where its record goes
    secret: str = ""  # for an imported one: the Secret's namespace and name
    digest: str = ""  # of the imported certificate and its chain
    key_algorithm: str = ""
    material: KeyMaterial | None = None  # None keeps what is imported
    tags: dict[str, str] = {}
    owner: Owner = UNKNOWN_OWNER
    # The rest is what AWS says of one that exists.
    arn: str = ""
    status: str = ISSUED
    failure: str = ""
    expires_at: float = 0
    records: tuple[ValidationRecord, ...] = ()
    balancers: tuple[str, ...] = ()  # those that used it when it was read
    seen_at: float = 0  # when this leader first saw it
    has_outside_user: bool = False  # known only once we have tried to delete it
    used_elsewhere: bool = False  # by another stack, or by an outside user

    @property
    def name(self) -> str:
        return f"of the Secret {self.secret}" if self.secret else f"for {self.names[0] if self.names else self.id}"

    @property
    def failed(self) -> bool:
        return self.status not in (ISSUED, PENDING)

    @property
    def sought_names(self) -> tuple[str, ...]:
        """These cover every domain name of a live certificate that can be this one."""
        return *self.names, *(self.material.common_names if self.material else ())

    def can_be(self, wanted: "Certificate") -> bool:
        """A requested certificate can change nothing, and an import all but the type of its key.

        Nor does an import ever lose a name, since another of its users may serve that host.
        """
        if self.secret or wanted.secret:
            is_alike = (self.secret, self.key_algorithm) == (wanted.secret, wanted.key_algorithm)
            return is_alike and (self.digest == wanted.digest or not self._has_names_beyond(wanted))
        has_the_names = set(self.names) == set(wanted.names) or not self.names
        return has_the_names and (self.id, self.authority) == (wanted.id, wanted.authority)

    def _has_names_beyond(self, other: "Certificate") -> bool:
        others = other.sought_names
        return any("." in name and not any(covers_host(wider, name) for wider in others) for name in self.names)


def counterpart(wanted: Certificate, live: Iterable[Certificate]) -> Certificate | None:
    """Returns the live certificate that the wanted one is. Of several, the furthest on counts.

    There can be several after a lost answer, and after a renewal that ACM has taken only as a new import.
    """
    candidates = (certificate for certificate in live if certificate.can_be(wanted))

    def rank(certificate: Certificate) -> tuple[bool, bool, bool, float, bool, str]:
        return (
            certificate.failed,
            certificate.status != ISSUED,
            certificate.digest != wanted.digest,
            -certificate.expires_at if certificate.secret else 0,
            not certificate.balancers,
            certificate.arn,
        )

    return min(candidates, key=rank, default=None)


def requester_digest(ingress_key: str) -> str:
    """Returns the end of the id of a certificate that is requested for this Ingress."""
    return hashlib.sha256(ingress_key.encode()).hexdigest()[:8]


def imported_id(secret: str) -> str:
    return f"secret/{secret}"


def pem_digest(text: str) -> str:
    """Returns a digest of PEM text that does not depend on how its lines are broken."""
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()[:32]
