"""Every kind of resource. Where nothing else decides, changes are made in this order.

The module of a feature that is switched off is never loaded.
"""

from pkg.deploy.plan.comparison import ResourceKind
from pkg.deploy.resources.add_ons import AddOns
from pkg.deploy.resources.backend_group import BackendGroups
from pkg.deploy.resources.binding import Bindings
from pkg.deploy.resources.endpoint_service import EndpointServices
from pkg.deploy.resources.listener import Listeners
from pkg.deploy.resources.load_balancer import LoadBalancers
from pkg.deploy.resources.rule import Rules
from pkg.deploy.resources.security_group import SecurityGroups
from pkg.deploy.resources.target_group import TargetGroups
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.settings import Settings
from pkg.model.stack import StackId

KINDS: tuple[ResourceKind, ...] = (
    BackendGroups(),
    SecurityGroups(),
    LoadBalancers(),
    AddOns(),
    EndpointServices(),
    TargetGroups(),
    Bindings(),
    Listeners(),
    Rules(),
)


def certificate_kinds(settings: Settings) -> tuple[ResourceKind, ...]:
    if not settings.manages_certificates:
        return ()
    from pkg.deploy.resources.imported_certificate import ImportedCertificates
    from pkg.deploy.resources.requested_certificate import RequestedCertificates

    return RequestedCertificates(), ImportedCertificates()


def accelerator_kinds() -> tuple[ResourceKind, ...]:
    from pkg.deploy.resources.accelerator import Accelerators
    from pkg.deploy.resources.accelerator_listener import AcceleratorListeners, EndpointGroups

    return Accelerators(), AcceleratorListeners(), EndpointGroups()


def kinds_for(stack_id: StackId, settings: Settings) -> tuple[ResourceKind, ...]:
    if stack_id.outside_balancer:  # with no other kind, no plan can write to the load balancer or its listeners
        return TargetGroups(), Bindings(), Rules()
    return accelerator_kinds() if stack_id.prefix == ACCELERATOR_PREFIX else (*certificate_kinds(settings), *KINDS)
