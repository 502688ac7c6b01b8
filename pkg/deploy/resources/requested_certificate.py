"""Certificates that we request from ACM, and the DNS records that validate the public ones.

We may not read records. So one is created, never overwritten, and AWS's refusal tells that it was there before. What
we have made is kept in one state for all stacks, since certificates for the same name share their record.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from pkg.aws.certificate_reads import validation_records
from pkg.aws.certificates import CertificateInventory
from pkg.aws.client import tag_list
from pkg.aws.errors import AwsError
from pkg.aws.validated_names import validated_elsewhere, validated_here
from pkg.deploy.change import Change, Description, FieldChange, Stage, Verb, waiting_for
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.certificate import (
    DESCRIPTION,
    certificate_deletion,
    certificate_reads,
    create_certificate,
    delete_certificate,
    describe_for_deletion,
    unwanted_certificates,
)
from pkg.deploy.state_store import SHARED_STATE, StateStore
from pkg.k8s.meta import timestamp
from pkg.model.certificate import (
    DNS_RECORDS,
    FAILED_REQUESTS,
    ISSUED,
    PENDING,
    Certificate,
    DnsRecord,
    FailedRequests,
    ValidationRecord,
)
from pkg.model.owner import UNKNOWN_OWNER, owned_by
from pkg.model.problems import ConfigError
from pkg.model.state import EMPTY_STATE, State

_RECORD = Description("validation record")
_TTL = 60


@dataclass(frozen=True)
class _Shared:
    """What the stacks share. The certificates' lock for writing also covers the records in the state."""

    certificates: CertificateInventory
    states: StateStore


class RequestedCertificates(ResourceKind):
    is_prerequisite = True

    def __init__(self, certificates: CertificateInventory, states: StateStore) -> None:
        self._shared = _Shared(certificates, states)

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {certificate.arn: certificate for certificate in comparison.live.of(Certificate)}
        for wanted in comparison.wanted.of(Certificate):
            if not wanted.secret:
                old = live.get(wanted.arn)
                wanted = replace(wanted, tags=comparison.tags(wanted.tags, wanted.id, {}))
                if old:
                    yield from _progress(self._shared, comparison, old, wanted)
                else:
                    yield from _request(self._shared, comparison, wanted)
        for certificate in unwanted_certificates(comparison):
            # A failed one stays for a while, since it is what delays the next request.
            delays_a_request = _next_request_at(comparison, certificate) is not None
            if not certificate.secret and not delays_a_request:
                yield certificate_deletion(comparison, certificate, partial(_delete, self._shared, certificate))

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        if certificate_reads(comparison.observed).error:
            return FAILED_REQUESTS.set(state, FAILED_REQUESTS.get(comparison.observed.state))
        return FAILED_REQUESTS.set(state, _failed_requests(comparison))


def _failed_requests(comparison: Comparison) -> dict[str, FailedRequests]:
    """Returns, by id, the failures of the wanted certificates. One that is issued starts afresh."""
    stored = FAILED_REQUESTS.get(comparison.observed.state)
    by_id = {}
    for wanted in comparison.wanted.of(Certificate):
        attempts = [live for live in comparison.live.of(Certificate) if live.can_be(wanted)]
        if wanted.secret or any(attempt.status == ISSUED for attempt in attempts):
            continue
        failures = stored.get(wanted.id, FailedRequests(0, 0))
        failed = {attempt.arn: attempt.seen_at for attempt in attempts if attempt.failed}
        if failed.keys() - set(failures.arns):
            failures = FailedRequests(failures.count + 1, max(failed.values()), tuple(sorted(failed)))
        if failures.count:
            by_id[wanted.id] = failures
    return by_id


def _next_request_at(comparison: Comparison, certificate: Certificate) -> float | None:
    """Returns until when a failed certificate delays the next request, or None if it does not."""
    failures = _failed_requests(comparison).get(certificate.id) if certificate.failed else None
    return failures.next_request_at if failures and comparison.observed.now < failures.next_request_at else None


def _request(shared: _Shared, comparison: Comparison, wanted: Certificate) -> Iterator[Change]:
    fault = None
    for failed in comparison.live.of(Certificate):
        if failed.can_be(wanted) and (due := _next_request_at(comparison, failed)):
            wrong = f"ACM shows the certificate {failed.name} as {failed.status} {failed.failure}".rstrip()
            remedy = f"Mend the cause. It is requested again at {timestamp(due)}, or once you delete it in ACM"
            fault = ConfigError(wrong, remedy)
    provides = [(Stage.EXISTS, wanted.arn)]
    yield Change(
        DESCRIPTION,
        Verb.CREATE,
        wanted,
        wanted.name,
        partial(_create, shared, wanted),
        owners=owned_by(wanted.owner),
        provides=provides,
        fault=fault,
        alters_facts=True,
    )


def _progress(shared: _Shared, comparison: Comparison, live: Certificate, wanted: Certificate) -> Iterator[Change]:
    """Tags a certificate that exists, creates the records that its issue or renewal needs, and waits for its issue."""
    # Upstream's IAM policy for this feature cannot remove a tag.
    if added := dict(wanted.tags.items() - live.tags.items()):
        fields = (FieldChange("tags", live.tags, live.tags | added),)
        yield Change(
            DESCRIPTION,
            Verb.UPDATE,
            wanted,
            wanted.name,
            partial(_add_tags, shared, live, added),
            owners=owned_by(wanted.owner),
            fields=fields,
            optional=True,
        )
    unproven = {record.name: record for record in live.records if not record.proven and record.name}
    for record in unproven.values():
        known = certificate_reads(comparison.observed).dns_records.get(record.name)
        if record.domain in wanted.zones and not (known and live.arn in known.checked_for):
            apply = partial(_create_record, shared, live.arn, wanted.zones[record.domain], record)
            owners = owned_by(wanted.owner)
            yield Change(
                _RECORD,
                Verb.CREATE,
                record,
                record.name,
                apply,
                owners=owners,
                hidden=True,
                alters_facts=True,
                optional=live.status == ISSUED,
            )
    if live.status == ISSUED:
        return
    reason = f"ACM to issue the certificate {wanted.name}"
    if unproven:
        reason += f", once the CNAME record {min(unproven)} resolves"
    yield waiting_for(reason, DESCRIPTION, wanted, owned_by(wanted.owner), wait_event="WaitingForCertificate")


def _create(shared: _Shared, wanted: Certificate, session: ApplySession) -> None:
    arn = session.arns[wanted.arn] = create_certificate(
        shared.certificates,
        wanted,
        "RequestCertificate",
        session,
        DomainName=wanted.names[0],
        SubjectAlternativeNames=list(wanted.names),
        ValidationMethod=None if wanted.authority else "DNS",
        CertificateAuthorityArn=wanted.authority or None,
        IdempotencyToken=uuid.uuid4().hex,  # for botocore's retries; a lasting one would bring a failed one back
        Tags=tag_list(wanted.tags),
    )
    shared.certificates.put(replace(wanted, arn=arn, status=PENDING, zones={}, owner=UNKNOWN_OWNER))


def _add_tags(shared: _Shared, live: Certificate, tags: dict[str, str], session: ApplySession) -> None:
    session.call("acm", "AddTagsToCertificate", CertificateArn=live.arn, Tags=tag_list(tags))
    shared.certificates.put(replace(live, tags=live.tags | tags))


def _store_record(shared: _Shared, name: str, record: DnsRecord | None) -> None:
    """Enters a record in the shared state, or with None removes it."""
    records = DNS_RECORDS.get(shared.states.get(SHARED_STATE)) | {name: record}
    kept = {name: record for name, record in records.items() if record}
    shared.states.put(SHARED_STATE, DNS_RECORDS.set(EMPTY_STATE, kept))


def _change_record(action: str, name: str, record: DnsRecord, session: ApplySession) -> None:
    record_set = {"Name": name, "Type": "CNAME", "TTL": _TTL, "ResourceRecords": [{"Value": record.value}]}
    batch = {"Changes": [{"Action": action, "ResourceRecordSet": record_set}]}
    session.call("route53", "ChangeResourceRecordSets", HostedZoneId=record.zone, ChangeBatch=batch)


def _create_record(
    shared: _Shared, certificate: str, zone: str, wanted: ValidationRecord, session: ApplySession
) -> None:
    with shared.certificates.writing:
        known = DNS_RECORDS.get(shared.states.get(SHARED_STATE)).get(wanted.name)
        record = DnsRecord(zone, wanted.value, made=True, checked_for=known.checked_for if known else ())
        if known is None:
            _store_record(shared, wanted.name, record)  # first, so that a record is never made and unknown to be ours
        try:
            _change_record("CREATE", wanted.name, record, session)
        except AwsError as error:
            if "already exists" not in error.message:
                if not error.outcome_unknown:
                    _store_record(shared, wanted.name, known)
                raise
            record = known or replace(record, made=False)
        if certificate not in record.checked_for:
            record = replace(record, checked_for=(*record.checked_for[-9:], certificate))
        _store_record(shared, wanted.name, record)
        shared.certificates.record_checked(wanted.name)
    shared.certificates.poll_soon(certificate)


def _delete(shared: _Shared, certificate: Certificate, session: ApplySession) -> None:
    """Deletes a certificate. Its records go first, since only the certificate says which they are."""
    description = describe_for_deletion(shared.certificates, certificate, session)
    if users := description.get("InUseBy"):
        raise AwsError("acm", "DeleteCertificate", "ResourceInUseException", f"it is in use by {users[0]}")
    names = {validation.domain: validation.name for validation in validation_records(description)}
    with shared.certificates.writing:
        records = DNS_RECORDS.get(shared.states.get(SHARED_STATE))
    made = [domain for domain, name in names.items() if name in records and records[name].made]
    # This takes a call in each Region, so no other stack is kept waiting for the lock meanwhile.
    needed_elsewhere = validated_elsewhere(session.aws, made, {certificate.arn}) if made else set()
    with shared.certificates.writing:
        stored = {domain for domain, name in names.items() if name in records}
        going = {certificate.arn} | shared.certificates.just_deleted()
        needed = validated_here(session.aws, stored, going, shared.certificates.known()) if stored else set()
        for name, domain in {names[domain]: domain for domain in sorted(stored - needed)}.items():
            if domain in made and domain not in needed_elsewhere:
                _delete_record(name, records[name], session)
            _store_record(shared, name, None)
        delete_certificate(shared.certificates, certificate.arn, session)


def _delete_record(name: str, record: DnsRecord, session: ApplySession) -> None:
    try:
        _change_record("DELETE", name, record, session)
    except AwsError as error:
        if error.code not in ("InvalidChangeBatch", "NoSuchHostedZone"):  # it has gone, or somebody has changed it
            raise
