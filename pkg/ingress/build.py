"""From a stack's id to what its Ingresses ask for."""

from pkg.building.context import Build, Context
from pkg.ingress.guests.host import HostGroup
from pkg.ingress.outside import OutsideGroup
from pkg.model.stack import StackId


def build_group(stack_id: StackId, context: Context) -> Build:
    return (OutsideGroup if stack_id.outside_balancer else HostGroup)(stack_id, context).build()
