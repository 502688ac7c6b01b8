"""The cluster's own certificates in ACM.

They are kept apart from the Inventory. Several stacks share an imported one, and ACM being unreadable must not stop a
stack that has no such certificate.

Only its tags tell whose a certificate is. ACM gives those of one at a time, and an account may hold thousands. So they
are read when a certificate is first asked for, by its ARN or by a name.

All are read, once by each leader, when a stack may have to delete one. No stack waits for an audit, which reads a few
of them again, in turn.
"""

import contextlib
import math
import threading
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.certificate_listing import CertificateListing
from pkg.aws.certificate_reads import describe_certificate, list_certificates, validation_records
from pkg.aws.client import Aws, tag_dict
from pkg.aws.errors import AwsError
from pkg.aws.recent import RecentWrites
from pkg.k8s.meta import Json
from pkg.model.certificate import ISSUED, PENDING, SECRET_TAG, Certificate, imported_id, pem_digest
from pkg.model.settings import Settings
from pkg.model.stack import CLUSTER_TAG, StackId
from pkg.runtime.clock import Clock

_POLL_SECONDS = 0.5
_SECONDS_AFTER_A_FAILURE = 2.0
_SECONDS_BETWEEN_RECORD_CHECKS = 300.0
_SECONDS_UNTIL_TAGS_SHOW = 60.0  # until then, a certificate that shows none may yet be ours
_READS_IN_AN_AUDIT = 25  # of our own certificates, and as many of the others


class CertificateInventory:
    def __init__(self, aws: Aws, settings: Settings, clock: Clock) -> None:
        self._aws = aws
        self._settings = settings
        self._clock = clock
        # Held from a look at what stacks share, such as an import or a validation record, to the write that follows.
        self.writing = threading.Lock()
        self._listing_lock = threading.Lock()
        self._reading_all = threading.Lock()
        self._lock = threading.Lock()  # guards `_ours`
        self._ours: dict[str, Certificate] = {}
        self._recent: RecentWrites[str, Certificate] = RecentWrites(clock)
        self._tags: dict[str, dict[str, str]] = {}  # of anybody's certificates
        self._polled_at: dict[str, float] = {}
        self._doubts = 0  # a listing does not answer one that arises while it runs
        self._listed: tuple[int, CertificateListing] | None = None  # with the doubts that it answers
        self._read_at: dict[str, float] = {}
        self._records_checked_at: dict[str, float] = {}
        self.started_at = self._other_records_checked_at = clock.monotonic()
        self.unanswered: dict[str, float] = {}  # by id: when a creation lost its answer
        self.denied: set[str] = set()  # the ids that no certificate has, since the role may not create one
        self._failures: dict[str, tuple[float, AwsError]] = {}  # by what was read
        self.claims: dict[StackId, set[str]] = {}  # the ARNs that each stack asks for; the id, where there is none yet

    def all(self) -> list[Certificate]:
        """Returns every one of ours. The first time, that can take minutes."""
        with self._reading_all:
            self.look_up(self._listing().summaries)
        return self.known()

    def look_up(self, arns: Collection[str]) -> dict[str, Certificate]:
        """Returns those of the certificates that are ours, by ARN."""
        if not arns:
            return {}
        listing = self._listing()
        for arn in arns:
            if arn in listing.summaries and arn not in listing.examined and arn not in self._ours:
                with self._unless_it_just_failed(arn):
                    self._enter(listing.summaries[arn], self.tags_of(arn))
                listing.examined.add(arn)
        return {arn: certificate for arn in arns if (certificate := self._ours.get(arn))}

    def known_with(self, names: Iterable[str]) -> list[Certificate]:
        """Returns those that are known, once each with a name that one of these covers has been looked up.

        If no tags have been read yet, those of any certificate are. We must create none that we could not find again.
        """
        listing = self._listing()
        self.look_up(listing.named(names) or ([] if self._tags else list(listing.summaries)[:1]))
        return self.known()

    def known(self) -> list[Certificate]:
        """Returns those that have been read so far. This makes no call, and waits for none."""
        with self._lock:
            return list(self._ours.values())

    def requested_for(self, stack_id: StackId, names: Iterable[str]) -> list[Certificate]:
        """Returns some of the stack's requested certificates, among them all that have these names."""
        return [
            certificate
            for certificate in self.known_with(names)
            if not certificate.secret and lookups.stack_of(certificate.tags) == stack_id
        ]

    def poll(self, stack_id: StackId, names: Iterable[str]) -> None:
        """Read the stack's pending certificates again."""
        for certificate in self.requested_for(stack_id, names):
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
        tags = self._tags.get(arn)
        return self._read_tags(arn) if tags is None else tags

    def _read_tags(self, arn: str) -> dict[str, str]:
        self._read_at[arn] = self._clock.monotonic()
        try:
            tags = tag_dict(self._aws.call("acm", "ListTagsForCertificate", CertificateArn=arn).get("Tags"))
        except AwsError as error:
            if error.not_found:
                return {}
            raise
        if written := self._recent.current().get(arn):
            tags = written.tags
        self._tags[arn] = tags
        return tags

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

    def just_deleted(self) -> set[str]:
        """Returns the ARNs of those that we have deleted, and a read may still show."""
        return {arn for arn, written in self._recent.current().items() if written is None}

    def list_again(self) -> None:
        """Has the next read list the certificates again, because one may have come or gone unseen."""
        self._doubts += 1

    def audit(self) -> None:
        """Reads what may have drifted. No stack waits for it, since what is known stays in use meanwhile.

        ACM describes one certificate at a time, and an account may hold thousands. So they take turns.
        """
        if not self._settings.manages_certificates:
            return
        self._records_checked_at, self._other_records_checked_at = {}, -math.inf
        summaries = self._summaries()
        known = {certificate.arn: certificate for certificate in self.known()}

        def turn(summary: Json) -> tuple[bool, float]:
            arn = summary["CertificateArn"]
            has_changed = arn in known and known[arn].status != summary.get("Status")
            return not has_changed, self._read_at.get(arn, -math.inf)

        ours = [summary for summary in summaries if summary["CertificateArn"] in known]
        others = [summary for summary in summaries if summary["CertificateArn"] not in known]
        for group in (ours, others):
            for summary in sorted(group, key=turn)[:_READS_IN_AN_AUDIT]:
                self._enter(summary, self._read_tags(summary["CertificateArn"]))

    def is_record_check_due(self, name: str) -> bool:
        """Whether it is time to see again that a validation record exists. Somebody may have deleted it."""
        checked_at = self._records_checked_at.get(name, self._other_records_checked_at)
        return self._clock.monotonic() >= checked_at + _SECONDS_BETWEEN_RECORD_CHECKS

    def record_checked(self, name: str) -> None:
        self._records_checked_at[name] = self._clock.monotonic()

    def _listing(self) -> CertificateListing:
        with self._listing_lock:
            doubts = self._doubts
            if self._listed is None or self._listed[0] != doubts:
                with self._unless_it_just_failed("the listing"):
                    self._listed = doubts, CertificateListing(self._summaries())
            return self._listed[1]

    @contextlib.contextmanager
    def _unless_it_just_failed(self, subject: str) -> Iterator[None]:
        """Wraps a read. Every plan of every stack may ask for it, so for a while its failure is the answer."""
        failure = self._failures.get(subject)
        if failure and self._clock.monotonic() < failure[0] + _SECONDS_AFTER_A_FAILURE:
            raise failure[1].with_traceback(None)
        self._failures.pop(subject, None)
        try:
            yield
        except AwsError as error:
            self._failures[subject] = self._clock.monotonic(), error
            raise

    def _summaries(self) -> list[Json]:
        """Lists the certificates that may be ours, and drops those that have gone.

        Those of a feature that is switched off are left alone.
        """
        with self._lock:
            settled = self._ours.keys() - self._recent.current().keys()
        summaries = list(list_certificates(self._aws))
        listed = {summary["CertificateArn"] for summary in summaries}
        with self._lock:
            for arn in settled - listed:
                self._ours.pop(arn, None)
            for arn in set(self._tags) - listed - self._ours.keys():
                self._tags.pop(arn, None)
                self._read_at.pop(arn, None)
        imports, requests = self._settings.import_tls_secrets, self._settings.enabled("EnableCertificateManagement")
        return [summary for summary in summaries if (imports if summary.get("Type") == "IMPORTED" else requests)]

    def _enter(self, summary: Json, tags: dict[str, str]) -> None:
        """Reads the certificate if it has this cluster's tags. A write of our own wins over the read."""
        arn = summary["CertificateArn"]
        made_at = summary.get("CreatedAt") or summary.get("ImportedAt")
        if not tags and made_at and abs(self._clock.now() - made_at.timestamp()) < _SECONDS_UNTIL_TAGS_SHOW:
            self._tags.pop(arn, None)
        has_owner = SECRET_TAG in tags if summary.get("Type") == "IMPORTED" else lookups.stack_of(tags) is not None
        is_ours = has_owner and tags.get(CLUSTER_TAG) == self._settings.cluster_name
        known = self._ours.get(arn)
        if arn in self._recent.current():
            return
        read = self._read(arn, tags) if is_ours else None
        with self._lock:
            if self._ours.get(arn) is not known or arn in self._recent.current():
                return
            if read:
                self._ours[arn] = replace(read, seen_at=known.seen_at if known else self._clock.now())
            else:
                self._ours.pop(arn, None)

    def _read(self, arn: str, tags: dict[str, str]) -> Certificate | None:
        description = describe_certificate(self._aws, arn)
        if description is None:
            return None
        stack_id = lookups.stack_of(tags)
        names = [description.get("DomainName"), *description.get("SubjectAlternativeNames", ())]
        if description["Status"] != ISSUED and not description.get("SubjectAlternativeNames"):
            known = self._ours.get(arn)  # a new request may not show its names yet
            names = list(known.names) if known else []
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
