"""What requested and imported certificates have in common: which of them a stack answers for, and their deletion."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.certificate_reads import describe_certificate
from pkg.aws.certificates import CertificateInventory
from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.aws.recent import LONGEST_LAG
from pkg.deploy.change import Change, Description, Verb, no_write
from pkg.deploy.execute.session import ApplySession, PlanAgain
from pkg.deploy.kind import ResourceKind
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.state_store import SHARED_STATE, StateStore
from pkg.k8s.meta import Json
from pkg.k8s.names import shortened
from pkg.model.certificate import (
    CERTIFICATE_IDS,
    DNS_RECORDS,
    IMPORTER_TAG,
    REPLACED_CERTIFICATES,
    Certificate,
    DnsRecord,
    counterpart,
    requester_digest,
)
from pkg.model.stack import Listener, Stack, StackId, reference
from pkg.model.state import State
from pkg.runtime.log import Log
from pkg.runtime.priority import RequeueAfter

log = Log("certificates")
DESCRIPTION = Description("certificate", essentials=("names", "authority", "zones"))


@dataclass(frozen=True)
class CertificateReads:
    """What is read beside the certificates, which go into the live stack."""

    # Those that have been seen to lately. They are read only while ACM waits for a record.
    dns_records: Mapping[str, DnsRecord] = field(default_factory=dict)
    error: AwsError | None = None  # why the live stack has no certificates
    is_partial: bool = False  # it has the wanted ones, and may lack some that are left over


def certificate_reads(observed: Observed) -> CertificateReads:
    return observed.read_by_kind(CertificateReads) or CertificateReads()


def importer_tag(stack_id: StackId) -> str:
    return shortened(str(stack_id), 256)


class Certificates(ResourceKind):
    """Reads and remembers the certificates. The two kinds that follow it make their changes."""

    is_prerequisite = True

    def __init__(self, certificates: CertificateInventory, inventory: Inventory, states: StateStore) -> None:
        self._certificates = certificates
        self._inventory = inventory
        self._states = states

    def observe(self, wanted: Stack, observed: Observed) -> Observed:
        self._claim(wanted, observed)
        reads = CertificateReads()
        try:
            self._look_up(wanted, observed)
        except AwsError as error:
            if not wanted.of(Certificate):
                return dataclasses.replace(observed, of_kinds=(*observed.of_kinds, CertificateReads(error=error)))
            reads = CertificateReads(is_partial=True)  # the builder has looked up the wanted ones
        certificates = self._answered_for(wanted, observed)
        if any(not record.proven for certificate in certificates for record in certificate.records):
            with self._certificates.writing:
                records = DNS_RECORDS.get(self._states.get(SHARED_STATE))
            is_due = self._certificates.is_record_check_due
            seen_to = {name: record for name, record in records.items() if not is_due(name)}
            reads = dataclasses.replace(reads, dns_records=seen_to)
        live = replace(observed.live, others=(*observed.live.others, *certificates))
        return dataclasses.replace(observed, live=live, of_kinds=(*observed.of_kinds, reads))

    def _claim(self, wanted: Stack, observed: Observed) -> None:
        """Keeps another stack's worker from deleting an import that this one is about to use."""
        certificates, stack_id = self._certificates, observed.live.id
        if stack_id not in certificates.claims:
            # An id is stored just before its certificate is made, so the last leader may have made one that lags.
            for certificate in wanted.of(Certificate):
                if certificate.id in CERTIFICATE_IDS.get(observed.state) and not certificate.arn.startswith("arn:"):
                    certificates.unanswered.setdefault(certificate.id, certificates.started_at)
        certificates.claims[stack_id] = {certificate.arn or certificate.id for certificate in wanted.of(Certificate)}

    def _look_up(self, wanted: Stack, observed: Observed) -> None:
        """Reads the certificates that the stack may answer for.

        To read them all can take minutes, so that is done only for a deletion, or to find one that is left over.
        """
        certificates = self._certificates
        arns = *sorted(observed.live.listener_certificates()), *REPLACED_CERTIFICATES.get(observed.state)
        if sought := (*certificates.look_up(arns).values(), *wanted.of(Certificate)):
            certificates.known_with(name for certificate in sought for name in certificate.sought_names)
        ids = {certificate.id for certificate in (*certificates.known(), *sought)}
        if not (wanted.load_balancers or wanted.of(Certificate)) or not ids >= set(CERTIFICATE_IDS.get(observed.state)):
            certificates.all()

    def _answered_for(self, wanted: Stack, observed: Observed) -> list[Certificate]:
        """Returns those requested for the stack, the imports that it wants or has made, and all that it has used."""
        stack_id = observed.live.id
        claimed = self._certificates.claims[stack_id]
        wanted_ids = {certificate.id for certificate in wanted.of(Certificate)}
        used_ids = set(CERTIFICATE_IDS.get(observed.state))
        on_listeners = observed.live.listener_certificates()
        certificates = []
        for certificate in self._certificates.known():
            requester = None if certificate.secret else lookups.stack_of(certificate.tags)
            is_used = certificate.id in used_ids or certificate.arn in on_listeners
            if requester is None:
                is_our_import = certificate.tags.get(IMPORTER_TAG) == importer_tag(stack_id)
                is_answered_for = is_our_import or is_used or certificate.id in wanted_ids
            else:
                # An Ingress that has moved here asks for the same id, and gets a certificate of its own.
                is_answered_for = requester == stack_id or (is_used and certificate.id not in wanted_ids)
            if not is_answered_for:
                continue
            # A borrower never delays its lender's deletion. The certificate stays, and its last user deletes it.
            is_lent = requester is not None and requester != stack_id and self._exists(requester)
            is_used_elsewhere = certificate.arn not in claimed and self._is_used_elsewhere(certificate, stack_id)
            certificates.append(replace(certificate, used_elsewhere=is_lent or is_used_elsewhere))
        return certificates

    def _exists(self, stack_id: StackId) -> bool:
        return any(other.id == stack_id and other.has_resources for other in self._inventory.stacks())

    def _is_used_elsewhere(self, certificate: Certificate, stack_id: StackId) -> bool:
        if certificate.has_outside_user:
            return True
        for other_id, claimed in list(self._certificates.claims.items()):
            if other_id != stack_id and (
                certificate.arn in claimed or (certificate.secret and certificate.id in claimed)
            ):
                return True
        for other in self._inventory.stacks():
            if other.id == stack_id:
                continue
            if other.children_read:
                if any(certificate.arn in listener.certificates for listener in other.of(Listener)):
                    return True
            # What ACM says of a certificate's users lags by minutes, so it counts only for a stack that is not read.
            elif any(balancer in other for balancer in certificate.balancers):
                return True
        return False

    def doubt_reads(self) -> None:
        self._certificates.list_again()

    def await_unseen_write(self) -> None:
        self._certificates.list_again()

    def forget(self, stack_id: StackId) -> None:
        self._certificates.claims.pop(stack_id, None)

    def counterparts(self, wanted: Stack, observed: Observed) -> dict[str, str]:
        live = observed.live.of(Certificate)
        matches = (counterpart(certificate, live) for certificate in wanted.of(Certificate))
        return {reference(match.id): match.arn for match in matches if match and not match.failed}

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        """A stack that has had certificates keeps its finalizer while we cannot see whether they are gone."""
        if error := certificate_reads(comparison.observed).error:
            for certificate_id in CERTIFICATE_IDS.get(comparison.observed.state):
                deletion = certificate_deletion(comparison, Certificate(certificate_id, (certificate_id,)), no_write)
                yield dataclasses.replace(deletion, fault=error, hidden=True)

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        """Their ids are stored before a listener lets go of one, so that a later leader still deletes it."""
        observed, reads = comparison.observed, certificate_reads(comparison.observed)
        wanted = {certificate.id: certificate.arn for certificate in comparison.final.of(Certificate)}
        ids, replaced = set(CERTIFICATE_IDS.get(observed.state)), set(REPLACED_CERTIFICATES.get(observed.state))
        if not (reads.error or reads.is_partial):
            lost_at = self._certificates.unanswered  # such a certificate may yet show
            ids = {stored for stored in ids if observed.monotonic < lost_at.get(stored, -math.inf) + LONGEST_LAG}
            replaced = set()
        # A role that lacks the policy could never show that it has made none, and so never let the object go.
        ids = (ids | wanted.keys()) - self._certificates.denied
        on_listeners = comparison.live.listener_certificates()
        for certificate in comparison.live.of(Certificate):
            if certificate.arn in on_listeners or not certificate.used_elsewhere:
                ids.add(certificate.id)
                if wanted.get(certificate.id, certificate.arn) != certificate.arn:
                    replaced.add(certificate.arn)
        return REPLACED_CERTIFICATES.set(CERTIFICATE_IDS.set(state, tuple(sorted(ids))), tuple(sorted(replaced)))


def unwanted_certificates(comparison: Comparison) -> list[Certificate]:
    """Returns the live certificates that nothing needs any more."""
    kept = {certificate.arn for certificate in comparison.final.of(Certificate)}
    # A frozen member's listeners name its certificates by ARN, and so do those that wait for a successor.
    kept |= comparison.final.listener_certificates()
    live = comparison.live.of(Certificate)
    # One that was requested for a frozen member may be on no listener yet.
    endings = tuple(f"-{requester_digest(owner.key)}" for owner in comparison.frozen)
    kept |= {certificate.arn for certificate in live if not certificate.secret and certificate.id.endswith(endings)}
    return [certificate for certificate in live if certificate.arn not in kept and not certificate.used_elsewhere]


def certificate_deletion(
    comparison: Comparison, certificate: Certificate, apply: Callable[[ApplySession], None]
) -> Change:
    is_on_a_listener = certificate.arn in comparison.live.listener_certificates()
    return Change(
        DESCRIPTION,
        Verb.DELETE,
        certificate,
        certificate.name,
        apply,
        part=certificate.arn,
        owners=comparison.owners_of_leftover(),
        waits_for="its listeners to let go of a certificate" if is_on_a_listener else "",
        optional=True,
        cleanup=True,
        routine=True,  # its last other user may have gone
    )


def describe_for_deletion(certificates: CertificateInventory, certificate: Certificate, session: ApplySession) -> Json:
    """Returns what ACM says of it. Raises PlanAgain if it must stay for a user outside the cluster."""
    description = describe_certificate(session.aws, certificate.arn) or {}
    for user in description.get("InUseBy", ()):
        if _is_outside_user(user, certificate, session):
            log.warning("a certificate stays in ACM, since somebody else uses it", arn=certificate.arn, user=user)
            certificates.put(replace(certificate, has_outside_user=True))
            raise PlanAgain
    return description


def _is_outside_user(user: str, certificate: Certificate, session: ApplySession) -> bool:
    """ACM goes on naming a load balancer for minutes after we have deleted it, so one counts only if it exists."""
    service, region_and_account = user.split(":")[2], user.split(":")[3:5]
    if service != "elasticloadbalancing" or region_and_account != certificate.arn.split(":")[3:5]:
        return True
    tags = lookups.tags_of(session.aws, [user]).get(user)
    if tags is None or session.inventory.owner(tags):
        return False
    return bool(lookups.describe(session.aws, lookups.BALANCER, [user]))


def delete_certificate(certificates: CertificateInventory, arn: str, session: ApplySession) -> None:
    try:
        session.call("acm", "DeleteCertificate", CertificateArn=arn)
    except AwsError as error:
        if not has_gone(arn, error, session):
            raise
    certificates.remove(arn)


def has_gone(arn: str, error: AwsError, session: ApplySession) -> bool:
    """Whether a write has failed for want of its certificate. The policy asks for a tag, which that then lacks."""
    return error.not_found or (error.denied and describe_certificate(session.aws, arn) is None)


def create_certificate(
    certificates: CertificateInventory, wanted: Certificate, operation: str, session: ApplySession, **request: object
) -> str:
    """Returns the new certificate's ARN. After a lost answer, it creates none until a listing would show that one."""
    if (lost_at := certificates.unanswered.get(wanted.id)) is not None:
        seconds_left = lost_at + LONGEST_LAG - session.clock.monotonic()
        if seconds_left <= 0:
            certificates.list_again()
            certificates.unanswered.pop(wanted.id, None)
        raise RequeueAfter(
            max(seconds_left, 1), f"waiting for ACM to show whether it has the certificate {wanted.name}"
        )
    certificates.denied.discard(wanted.id)
    try:
        return str(session.call("acm", operation, **request)["CertificateArn"])
    except AwsError as error:
        if error.denied and all(known.id != wanted.id for known in certificates.known()):
            certificates.denied.add(wanted.id)
        if error.outcome_unknown:
            certificates.unanswered[wanted.id] = session.clock.monotonic()
            certificates.list_again()
        raise
