"""The cluster's own certificates in ACM.

They are kept apart from the Inventory. Several stacks share an imported one, and ACM being unreadable must not stop a
stack that has no such certificate.
"""

import threading
from collections.abc import Iterator

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict
from pkg.aws.errors import AwsError
from pkg.aws.recent import RecentWrites, overlaid
from pkg.k8s.meta import Json
from pkg.model.certificate import PENDING, SECRET_TAG, Certificate, ValidationRecord, imported_id, pem_digest
from pkg.model.settings import Settings
from pkg.model.stack import CLUSTER_TAG, StackId
from pkg.runtime.clock import Clock

# Without this filter ACM lists only RSA 2048.
_KEY_TYPES = ["RSA_1024", "RSA_2048", "RSA_3072", "RSA_4096", "EC_prime256v1", "EC_secp384r1", "EC_secp521r1"]
_POLL_SECONDS = 0.5
_SECONDS_AFTER_A_FAILURE = 2.0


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
    return tuple(
        ValidationRecord(
            domain=option["DomainName"],
            name=option.get("ResourceRecord", {}).get("Name", ""),
            value=option.get("ResourceRecord", {}).get("Value", ""),
            proven=option.get("ValidationStatus") == "SUCCESS",
        )
        for option in description.get("DomainValidationOptions", ())
        if option.get("ValidationMethod") == "DNS"
    )


class CertificateInventory:
    def __init__(self, aws: Aws, settings: Settings, clock: Clock) -> None:
        self._aws = aws
        self._settings = settings
        self._clock = clock
        # Held from a look at what stacks share, such as an import or a validation record, to the write that follows.
        self.writing = threading.Lock()
        self._listing = threading.Lock()
        self._lock = threading.Lock()  # guards `_ours`
        self._ours: dict[str, Certificate] = {}
        self._recent: RecentWrites[str, Certificate] = RecentWrites(clock)
        self._tags: dict[str, dict[str, str]] = {}  # of anybody's certificates
        self._polled_at: dict[str, float] = {}
        self._listed = False
        self._trusted = True  # whether the next listing may skip the certificates that are known
        self._failure: tuple[float, AwsError] | None = None
        self.claims: dict[StackId, set[str]] = {}  # the ARNs that each stack asks for; the id, where there is none yet

    def all(self) -> list[Certificate]:
        if not self._listed:
            with self._listing:
                self._list_unless_it_failed()
        with self._lock:
            return list(self._ours.values())

    def requested_for(self, stack_id: StackId) -> list[Certificate]:
        return [
            certificate
            for certificate in self.all()
            if not certificate.secret and lookups.stack_of(certificate.tags) == stack_id
        ]

    def poll(self, stack_id: StackId) -> None:
        """Read the stack's pending certificates again."""
        for certificate in self.requested_for(stack_id):
            now = self._clock.monotonic()
            if certificate.status == PENDING and now >= self._polled_at.get(certificate.arn, 0) + _POLL_SECONDS:
                self._polled_at[certificate.arn] = now
                if read := self._read(certificate.arn, certificate.tags):
                    self.put(read)
                elif certificate.arn not in self._recent.current():
                    self.remove(certificate.arn)

    def poll_soon(self, arn: str) -> None:
        self._polled_at.pop(arn, None)

    def tags_of(self, arn: str) -> dict[str, str]:
        if arn not in self._tags:
            try:
                tags = tag_dict(self._aws.call("acm", "ListTagsForCertificate", CertificateArn=arn).get("Tags"))
            except AwsError as error:
                if error.not_found:
                    return {}
                raise
            self._tags[arn] = tags
            return tags
        return self._tags.get(arn, {})

    def put(self, certificate: Certificate) -> None:
        with self._lock:
            known = self._ours.get(certificate.arn)
            certificate = replace(certificate, material=None, seen_at=known.seen_at if known else self._clock.now())
            self._ours[certificate.arn] = certificate
            self._tags[certificate.arn] = certificate.tags
            self._recent.note(certificate.arn, certificate)

    def remove(self, arn: str) -> None:
        with self._lock:
            self._ours.pop(arn, None)
            self._polled_at.pop(arn, None)
            self._recent.note(arn, None)

    def list_again(self) -> None:
        """Has the next read list the certificates again, because one may have come or gone unseen."""
        self._listed = False

    def forget(self) -> None:
        """Has every certificate read again, for the audit."""
        self._tags = {}
        self._listed = self._trusted = False

    def _list_unless_it_failed(self) -> None:
        if self._listed:
            return
        if self._failure and self._clock.monotonic() < self._failure[0] + _SECONDS_AFTER_A_FAILURE:
            raise self._failure[1]
        try:
            self._list()
        except AwsError as error:
            self._failure = self._clock.monotonic(), error
            raise

    def _list(self) -> None:
        read: dict[str, Certificate] = {}
        for summary in list_certificates(self._aws):
            arn = summary["CertificateArn"]
            known = self._ours.get(arn)
            if known and self._trusted:
                read[arn] = known
            elif self._is_ours(summary) and (certificate := self._read(arn, self.tags_of(arn))):
                read[arn] = replace(certificate, seen_at=known.seen_at if known else self._clock.now())
        with self._lock:
            self._ours = overlaid(read, self._recent.current())
        self._listed = self._trusted = True

    def _is_ours(self, summary: Json) -> bool:
        """Whether the certificate has this cluster's tags. Those of a feature that is switched off are left alone."""
        settings = self._settings
        is_import = summary.get("Type") == "IMPORTED"
        if not (settings.import_tls_secrets if is_import else settings.enabled("EnableCertificateManagement")):
            return False
        tags = self.tags_of(summary["CertificateArn"])
        has_owner = SECRET_TAG in tags if is_import else lookups.stack_of(tags) is not None
        return has_owner and tags.get(CLUSTER_TAG) == settings.cluster_name

    def _read(self, arn: str, tags: dict[str, str]) -> Certificate | None:
        description = describe_certificate(self._aws, arn)
        if description is None:
            return None
        stack_id = lookups.stack_of(tags)
        names = [description.get("DomainName"), *description.get("SubjectAlternativeNames", ())]
        certificate = Certificate(
            id=tags[stack_id.resource_tag] if stack_id else "",
            names=tuple(dict.fromkeys(filter(None, names))),
            authority=description.get("CertificateAuthorityArn", ""),
            tags=tags,
            arn=arn,
            status=description["Status"],
            failure=description.get("FailureReason", ""),
            expires_at=description["NotAfter"].timestamp() if "NotAfter" in description else 0,
            records=validation_records(description),
            balancers=tuple(description.get("InUseBy", ())),
        )
        if description.get("Type") != "IMPORTED":
            return certificate
        body = self._aws.call("acm", "GetCertificate", CertificateArn=arn)
        return replace(
            certificate,
            id=imported_id(tags[SECRET_TAG]),
            secret=tags[SECRET_TAG],
            digest=pem_digest(body["Certificate"] + body.get("CertificateChain", "")),
            key_algorithm=description["KeyAlgorithm"].replace("-", "_"),
        )
