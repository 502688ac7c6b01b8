"""Which of the cluster's certificates a stack answers for."""

from msgspec.structs import replace

from pkg.aws.certificates import CertificateInventory
from pkg.aws.inventory import Inventory
from pkg.deploy.observe.observed import Observed
from pkg.k8s.names import shortened
from pkg.model.certificate import CERTIFICATE_IDS, IMPORTER_TAG, Certificate
from pkg.model.stack import Listener, Stack, StackId
from pkg.model.state import State


def importer_tag(stack_id: StackId) -> str:
    return shortened(str(stack_id), 256)


def certificates_of(
    wanted: Stack, live: Stack, state: State, certificates: CertificateInventory, inventory: Inventory
) -> tuple[Certificate, ...]:
    """Those requested for it, and the imports that it wants, has made or has used. Also claims what it wants."""
    certificates.claims[live.id] = {certificate.arn or certificate.id for certificate in wanted.of(Certificate)}
    ids = {*CERTIFICATE_IDS.get(state), *(certificate.id for certificate in wanted.of(Certificate))}
    listed = live.listener_certificates()
    imports = [
        one
        if one.arn in certificates.claims[live.id]
        else replace(one, used_elsewhere=_is_used_elsewhere(one, live.id, certificates, inventory))
        for one in certificates.all()
        if one.secret
        if one.id in ids or one.arn in listed or one.tags.get(IMPORTER_TAG) == importer_tag(live.id)
    ]
    return *certificates.requested_for(live.id), *imports


def _is_used_elsewhere(
    certificate: Certificate, stack_id: StackId, certificates: CertificateInventory, inventory: Inventory
) -> bool:
    """What ACM says of a certificate's users lags by minutes, so it counts only for a stack that we have not read."""
    for other, claimed in list(certificates.claims.items()):
        if other != stack_id and (certificate.arn in claimed or certificate.id in claimed):
            return True
    return any(
        any(certificate.arn in listener.certificates for listener in other.of(Listener))
        if other.children_read
        else any(balancer in other for balancer in certificate.balancers)
        for other in inventory.stacks()
        if other.id != stack_id
    )


def certificates_to_remember(wanted: Stack, observed: Observed) -> tuple[str, ...]:
    """They are stored before a listener lets go of one, so that a later leader still deletes it."""
    if observed.certificate_fault:
        return CERTIFICATE_IDS.get(observed.state)
    listed = observed.live.listener_certificates()
    live = (one for one in observed.live.of(Certificate) if one.arn in listed or not one.used_elsewhere)
    return tuple(sorted({certificate.id for certificate in (*wanted.of(Certificate), *live)}))
