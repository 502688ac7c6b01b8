"""The owner of a resource: the Kubernetes object that asks for it, and is told when it cannot be had.

A builder puts the owner into each rule, target group and certificate that it builds. AWS stores no owner, because we
may add no tag that upstream lacks. So the owner of a live rule comes from the stack's state, and that of a live target
group from `could_own`, the only code that reads an owner out of an id.
"""

from collections.abc import Iterable
from typing import Protocol, TypeAlias

from pkg.k8s.meta import Ref
from pkg.model.names import name_stem

Owner: TypeAlias = Ref
Owners: TypeAlias = tuple[Owner, ...]

UNKNOWN_OWNER = Owner("", "")  # it is false in a test, as None would be
_LONGEST_WHOLE_ID = 245


def owned_by(*owners: Owner) -> Owners:
    """Returns the known owners, each once."""
    return tuple(dict.fromkeys(owner for owner in owners if owner))


class LiveGroup(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...


def could_own(owner: Owner, group: LiveGroup) -> bool:
    """Whether a builder could have given this target group its id and name on the owner's behalf.

    Owner       The group's id
    Service     NAMESPACE/SERVICE:PORT
    Ingress     NAMESPACE/INGRESS-SERVICE:PORT
    a route     NAMESPACE/GATEWAY:NAMESPACE-ROUTE:KIND-NAMESPACE-SERVICE:PORT
    """
    if owner.kind == "Service":
        return group.id.rpartition(":")[0] == owner.key
    if owner.kind != "Ingress":
        return f":{owner.namespace}-{owner.name}:{owner.kind}-" in group.id
    if not group.id.startswith(f"{owner.key}-"):
        return False
    # The id `shop-api-web` fits the Ingress `shop` with the Service `api-web`, and `shop-api` with `web`.
    # The group's name is made from the Service's alone, and so tells them apart.
    service = group.id.removeprefix(f"{owner.key}-").partition(":")[0]
    return group.name.startswith(name_stem(f"{owner.namespace}/{service}"))


def is_routes_group_for(group: LiveGroup, namespace: str, service: str) -> bool:
    """Whether a Gateway's route has this group for the Service. An id may have been cut short before that part."""
    is_cut_short = len(group.id) >= _LONGEST_WHOLE_ID and group.id.count(":") < 3
    return is_cut_short or f"Route-{namespace}-{service}:" in group.id


def owner_of_groups(groups: Iterable[LiveGroup], candidates: Iterable[Owner]) -> Owner:
    """Returns the one candidate that could own any of these target groups. With none or several, it is unknown."""
    groups = list(groups)
    owners = {owner for owner in candidates if any(could_own(owner, group) for group in groups)}
    return owners.pop() if len(owners) == 1 else UNKNOWN_OWNER
