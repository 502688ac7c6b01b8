"""Every kind of resource. Where nothing else decides, changes are made in this order."""

from pkg.deploy.comparison import ResourceKind
from pkg.deploy.resources.add_ons import AddOns
from pkg.deploy.resources.backend_group import BackendGroups
from pkg.deploy.resources.binding import Bindings
from pkg.deploy.resources.listener import Listeners
from pkg.deploy.resources.load_balancer import LoadBalancers
from pkg.deploy.resources.rule import Rules
from pkg.deploy.resources.security_group import SecurityGroups
from pkg.deploy.resources.target_group import TargetGroups

KINDS: tuple[ResourceKind, ...] = (
    BackendGroups(),
    SecurityGroups(),
    LoadBalancers(),
    AddOns(),
    TargetGroups(),
    Bindings(),
    Listeners(),
    Rules(),
)
