"""The certificates that each object has or asks for on a listener, and which of them are another namespace's.

Only a certificate that lbc has imported or requested is anybody's. Any other in the account may be used by all.
"""

from functools import cached_property

from pkg.building.context import WORKING, Build, Context
from pkg.building.lenders import Lender, classes_of, leave_by_grant, leave_of, objects_of, revoked_grant
from pkg.building.tls_secrets import listed_as
from pkg.k8s.api import ApiError
from pkg.k8s.core import SECRET
from pkg.k8s.gateway import LISTENER_SET, Gateway, ListenerSet
from pkg.k8s.ingress import Ingress, IngressClassParams
from pkg.k8s.meta import Object, Ref, split_key
from pkg.k8s.names import InvalidName, ObjectName
from pkg.model.certificate import IMPORTER_TAG, Certificate, requester_digest
from pkg.model.intent import CertificateUse, Leave, Loan
from pkg.model.owner import could_own
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.stack import Listener, Stack, StackId
from pkg.model.state import MemberRecord

_FIELD = "its certificates"
_INGRESSES = "ingress.k8s.aws"


class CertificateLoans:
    """For one finished build."""

    def __init__(self, build: Build, live: Stack, context: Context) -> None:
        self._build = build
        self._live = live
        self._context = context
        self._is_ingress_group = "/" not in live.id.name
        self._working = {obj.ref for obj in build.objects(*WORKING)}
        # Those that the builder has made from the objects' own Secrets and hosts.
        built = build.stack.of(Certificate) if build.stack else []
        self._built = {listed_as(certificate): certificate for certificate in built}

    @cached_property
    def _has_several_namespaces(self) -> bool:
        return self._is_ingress_group and len({owner.namespace for owner in self._build.standings}) > 1

    def uses(self, obj: Object) -> list[CertificateUse]:
        """Returns the object's certificates with their names, if it shares its listeners with other namespaces."""
        uses = []
        for port, arn in self._has(obj) if self._has_several_namespaces else ():
            try:
                live = self._context.facts.own_certificate(arn)
            except Undetermined:
                live = None
            certificate = self._built.get(arn) or live
            if certificate:
                # A renewal can add names to an import that is on the listener already.
                old_names = live.names if live else ()
                uses.append(CertificateUse(port, arn, certificate.id, certificate.names, old_names, certificate.digest))
            else:
                names = self._context.facts.known_names(arn)
                uses.append(CertificateUse(port, arn, arn, names, names))
        return uses

    def loans(self, obj: Object) -> list[Loan]:
        loans = []
        for arn in dict.fromkeys(arn for _, arn in self._has(obj)):
            is_its_own = arn in self._built and self._built[arn].owner == obj.ref
            if not is_its_own and (loan := self._loan(obj, arn)):
                loans.append(loan)
        return loans

    def _has(self, obj: Object) -> list[tuple[int, str]]:
        """Returns the ports and certificates that a working object asks for, or that a frozen one has."""
        if obj.ref not in self._working or self._build.stack is None:
            return self._deployed(obj)
        return self._part_of(obj, self._build.stack, self._build.members.get(obj.ref))

    def _deployed(self, obj: Object) -> list[tuple[int, str]]:
        return self._part_of(obj, self._live, self._context.state.members.get(obj.ref))

    def _part_of(self, obj: Object, stack: Stack, record: MemberRecord | None) -> list[tuple[int, str]]:
        listeners = () if stack.id.outside_balancer else stack.listeners()
        listed = [(listener.port, arn) for listener in listeners for arn in listener.certificates]
        if isinstance(obj, Gateway) or stack.id.name == obj.key:
            return listed
        recorded = record.listeners if record else {}
        # A Service has its whole listener.
        return [
            (port, arn)
            for port, arn in listed
            if port in recorded and (not self._is_ingress_group or arn in recorded[port].parts)
        ]

    def _is_in_use(self, obj: Object, arn: str) -> bool:
        records = self._context.state.members
        if obj.ref in records:
            return any(arn == deployed for _, deployed in self._deployed(obj))
        may_have_deployed = not records or any(could_own(obj.ref, group) for group in self._live.target_groups)
        return may_have_deployed and arn in self._live.listener_certificates()

    def _loan(self, obj: Object, arn: str) -> Loan | None:
        try:
            certificate = self._context.facts.own_certificate(arn)
        except Undetermined:  # no loan then begins, and none is taken back
            wrong = f"ACM cannot be read, so it is not known whose the certificate {arn} is"
            return Loan(arn, Leave.UNKNOWN, self._is_in_use(obj, arn), _FIELD, wrong, "It is tried again")
        if certificate is None or _is_named_by_class(obj, arn, self._context):
            return None
        is_in_use = self._is_in_use(obj, arn)
        if isinstance(obj, Gateway) and obj.ref not in self._working and self._is_referred_to(obj, certificate):
            return self._revoked_reference(obj, certificate)
        return _loan_of(obj, certificate, self._context, is_in_use=is_in_use)

    def _referrers(self, gateway: Gateway, certificate: Certificate) -> list[Ref]:
        """Returns the Gateway and those of its ListenerSets, if their `certificateRefs` name the Secret."""
        view = self._context.view
        parents: list[Gateway | ListenerSet] = [gateway]
        if view.can_read(LISTENER_SET):
            parents += view.find(LISTENER_SET, "parent", str(gateway.ref), partial=True)
        return [
            parent.ref
            for parent in parents
            for listener in parent.spec.listeners
            for ref in listener.tls.certificate_refs
            if f"{ref.namespace or parent.namespace}/{ref.name}" == certificate.secret
        ]

    def _is_referred_to(self, gateway: Gateway, certificate: Certificate) -> bool:
        """Whether the Gateway has the import by `certificateRefs`. That needs a grant, which trust does not replace."""
        return certificate.tags.get(IMPORTER_TAG) == str(self._live.id) or bool(self._referrers(gateway, certificate))

    def _revoked_reference(self, gateway: Gateway, certificate: Certificate) -> Loan | None:
        secret = Ref(SECRET.name, certificate.secret)
        origins = gateway.ref, *self._referrers(gateway, certificate)
        if any(leave_by_grant(origin, secret, self._context.view) is not Leave.NONE for origin in origins):
            return None
        return revoked_grant(certificate.arn, secret, "spec.listeners[].tls.certificateRefs", "Secret")


def discover_for(gateway: Gateway, host: str, live: Listener | None, context: Context) -> list[str]:
    """Returns the certificates in ACM that cover the host, less those that other namespaces requested and do not lend.

    Otherwise anybody could have the Gateway's changes held, by requesting a certificate for one of its hosts.
    """
    discovered = context.facts.certificates([host], requested_too=True)
    new = [arn for arn in discovered if not (live and arn in live.certificates)]
    refused: dict[str, Loan] = {}
    for arn in new:
        if ours := context.facts.own_certificate(arn):
            loan = _loan_of(gateway, ours, context, is_in_use=False)
            if loan and loan.leave not in (Leave.TRUST, Leave.GRANT):
                refused[arn] = loan
    if len(refused) == len(discovered):
        raise ConfigError(refused[discovered[0]].wrong, refused[discovered[0]].remedy)
    return [arn for arn in discovered if arn not in refused]


def _loan_of(obj: Object, certificate: Certificate, context: Context, *, is_in_use: bool) -> Loan | None:
    """Returns the loan, unless the certificate is of the object's own namespace."""
    if certificate.secret and split_key(certificate.secret)[0] == obj.namespace:
        return None
    lender = _importer(certificate, context) if certificate.secret else _requester(certificate, context)
    if obj.namespace in lender.namespaces:
        return None
    where = "that Secret" if certificate.secret else "the Ingress that requested it"
    return Loan(
        resource=certificate.arn,
        leave=leave_of(lender, obj, certificate.arn, context),
        is_in_use=is_in_use,
        field=_FIELD,
        wrong=f"the certificate {certificate.name} belongs to {lender}, which does not trust {obj.namespace}",
        remedy=f"Use one of your own, or have {obj.namespace} added to lbc/trust on {where} or its Namespace",
    )


def _is_named_by_class(obj: Object, arn: str, context: Context) -> bool:
    """A class is the administrator's, who needs no namespace's leave."""
    classes = classes_of(obj, context.view)
    return any(isinstance(params, IngressClassParams) and arn in params.spec.certificate_arn for params in classes)


def _importer(certificate: Certificate, context: Context) -> Lender:
    """An import is its Secret's. The objects of that namespace for which it was imported may lend it too."""
    namespace, name = split_key(certificate.secret)
    prefix, _, stack_name = certificate.tags.get(IMPORTER_TAG, "").partition(":")
    objects = [
        obj
        for obj in objects_of(StackId(prefix, stack_name), context.view)
        if obj.namespace == namespace
        and (not isinstance(obj, Ingress) or any(tls.secret_name == name for tls in obj.spec.tls))
    ]
    is_partial = False
    try:
        objects += filter(None, [context.view.fetch(SECRET, ObjectName(namespace, name))])
    except (ApiError, InvalidName, Undetermined):
        is_partial = True
    return Lender(frozenset([namespace]), objects, [Ref(SECRET.name, certificate.secret)], is_partial)


def _requester(certificate: Certificate, context: Context) -> Lender:
    stack_id = StackId(_INGRESSES, certificate.tags.get(f"{_INGRESSES}/stack", ""))
    objects = objects_of(stack_id, context.view)
    if namespace := split_key(stack_id.name)[0]:
        return Lender(frozenset([namespace]), objects)
    requesters = [obj for obj in objects if certificate.id.endswith(f"-{requester_digest(obj.key)}")]
    return Lender(frozenset(obj.namespace for obj in requesters), requesters)
