"""ReferenceGrants: whether an object may refer to one in another namespace."""

from pkg.k8s.accelerators import GlobalAccelerator
from pkg.k8s.gateway import GROUP, REFERENCE_GRANT
from pkg.k8s.meta import Object, Ref
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.runtime.view import View, require_readable


def is_granted(origin: Object | Ref, group: str, kind: str, namespace: str, name: str, view: View) -> bool:
    """Whether `origin` may refer to the named object. Raises Undetermined if an unreadable grant might allow it."""
    if namespace == origin.namespace:
        return True
    origin_kind = origin.kind if isinstance(origin, Ref) else origin.KIND
    origin_group = ACCELERATOR_PREFIX if origin_kind == GlobalAccelerator.KIND else GROUP
    grants = view.find(REFERENCE_GRANT, "namespace", namespace, partial=True)
    for grant in grants:
        origins = {(party.group, party.kind, party.namespace) for party in grant.spec.origins}
        names = {party.name for party in grant.spec.to if (party.group, party.kind) == (group, kind)}
        if (origin_group, origin_kind, origin.namespace) in origins and names & {"", name}:
            return True
    require_readable(*grants)
    return False
