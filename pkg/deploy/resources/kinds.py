"""Every kind of resource, and which of them a stack is made of.

The module of a feature that is switched off is never loaded.
"""

from pkg.aws.certificates import CertificateInventory
from pkg.aws.client import Aws
from pkg.aws.inventory import Inventory
from pkg.deploy.kind import ResourceKind, StackType
from pkg.deploy.resources.add_ons import AddOns
from pkg.deploy.resources.attached_groups import AttachedGroups
from pkg.deploy.resources.backend_group import BackendGroups
from pkg.deploy.resources.binding import Bindings
from pkg.deploy.resources.endpoint_service import EndpointServices
from pkg.deploy.resources.fronts import Fronts
from pkg.deploy.resources.guests import Guests, Host
from pkg.deploy.resources.listener import Listeners
from pkg.deploy.resources.load_balancer import LoadBalancers
from pkg.deploy.resources.rule import Rules
from pkg.deploy.resources.security_group import SecurityGroups
from pkg.deploy.resources.target_group import TargetGroups
from pkg.deploy.state_store import StateStore
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.networking.backend_group import BackendGroup
from pkg.runtime.cache import Caches

# Those of a stack with load balancers. Where nothing else decides, changes are made in this order.
KINDS: tuple[ResourceKind, ...] = (
    SecurityGroups(),
    LoadBalancers(),
    AddOns(),
    EndpointServices(),
    TargetGroups(),
    Bindings(),
    Listeners(),
    Guests(),
    Rules(),
)


def accelerator_kinds() -> tuple[ResourceKind, ...]:
    from pkg.deploy.resources.accelerator import Accelerators
    from pkg.deploy.resources.accelerator_listener import AcceleratorListeners, EndpointGroups

    return Accelerators(), AcceleratorListeners(), EndpointGroups()


def _certificate_kinds(
    certificates: CertificateInventory, inventory: Inventory, states: StateStore
) -> tuple[ResourceKind, ...]:
    from pkg.deploy.resources.certificate import Certificates
    from pkg.deploy.resources.imported_certificate import ImportedCertificates
    from pkg.deploy.resources.requested_certificate import RequestedCertificates

    return (
        Certificates(certificates, inventory, states),
        RequestedCertificates(certificates, states),
        ImportedCertificates(certificates),
    )


class StackTypes:
    def __init__(
        self,
        settings: Settings,
        aws: Aws,
        inventory: Inventory,
        backend_group: BackendGroup,
        certificates: CertificateInventory,
        states: StateStore,
        accelerators: Inventory | None,
        caches: Caches,
    ) -> None:
        """Accelerators have an inventory of their own, so that neither API's failure stops the other's stacks."""
        shared_group = BackendGroups(backend_group)
        of_certificates = _certificate_kinds(certificates, inventory, states) if settings.manages_certificates else ()
        self._own_balancers = StackType(
            (*of_certificates, shared_group, AttachedGroups(aws), *KINDS, Fronts(caches, accelerators)), inventory
        )
        # With no other kind, no plan can write to somebody else's load balancer or its listeners.
        self._guest = StackType((shared_group, TargetGroups(), Bindings(), Rules(), Host()), inventory, is_guest=True)
        self._accelerator = accelerators and StackType(accelerator_kinds(), accelerators)

    def of(self, stack_id: StackId) -> StackType:
        if self._accelerator and stack_id.prefix == ACCELERATOR_PREFIX:
            return self._accelerator
        return self._guest if stack_id.outside_balancer else self._own_balancers
