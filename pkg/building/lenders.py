"""Whose a load balancer or a certificate is, and whether they let another namespace's object use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pkg.building.context import Context
from pkg.building.grants import is_granted
from pkg.building.trust import trusted_by
from pkg.k8s.core import NAMESPACE, SERVICE
from pkg.k8s.gateway import GATEWAY, GATEWAY_CLASS, REFERENCE_GRANT, Gateway
from pkg.k8s.ingress import GROUP_FINALIZER_PREFIX, INGRESS, INGRESS_CLASS, INGRESS_CLASS_PARAMS, Ingress
from pkg.k8s.meta import Kind, Object, Ref, split_key
from pkg.model.intent import Leave, Loan, is_trusted
from pkg.model.owner import could_own
from pkg.model.problems import Undetermined
from pkg.model.stack import StackId, TargetGroup
from pkg.runtime.view import View

_KINDS: dict[str, Kind[Any]] = {kind.name.lower(): kind for kind in (INGRESS, SERVICE, GATEWAY)}
_GROUPS = {kind.name: kind.api_version.rpartition("/")[0] for kind in _KINDS.values()}


@dataclass(frozen=True)
class Lender:
    namespaces: frozenset[str]  # several for an Ingress group's ALB; none if its owner has gone from a group
    objects: Sequence[Object] = ()  # `lbc/trust` may stand on these
    granted_as: Sequence[Ref] = ()  # a ReferenceGrant to one of these lends the resource too
    is_partial: bool = False  # one more object could not be read

    def __str__(self) -> str:
        return f"the namespace {' or '.join(sorted(self.namespaces))}" if self.namespaces else "another namespace"


def lender_of_stack(stack_id: StackId, view: View) -> Lender:
    """Returns those whose load balancer the stack has."""
    objects = objects_of(stack_id, view)
    namespaces = {split_key(stack_id.name)[0], *(obj.namespace for obj in objects)} - {""}
    return Lender(frozenset(namespaces), objects, granted_as=[obj.ref for obj in objects])


def lender_of_group(stack_id: StackId, group: TargetGroup, view: View) -> Lender:
    """Returns the object that a target group was made for. The id of a frontend NLB's names none."""
    namespace = split_key(group.id)[0]
    if not namespace:
        return lender_of_stack(stack_id, view)
    owners = [obj for obj in objects_of(stack_id, view) if isinstance(obj, Gateway) or could_own(obj.ref, group)]
    return Lender(frozenset([namespace]), owners)


def objects_of(stack_id: StackId, view: View) -> list[Object]:
    """Returns the objects that a stack is deployed for."""
    kind = _KINDS.get(stack_id.prefix.partition(".")[0])
    namespace, name = split_key(stack_id.name)
    if kind is None or not view.can_read(kind):
        return []
    if not namespace:  # anybody can name a group, but only its members get its finalizer
        asking = view.find(INGRESS, "group", name, partial=True)
        return [ingress for ingress in asking if GROUP_FINALIZER_PREFIX + name in ingress.metadata.finalizers]
    if kind is SERVICE and "_" in name:
        return list(view.find(SERVICE, "group", f"{namespace}/{name.partition('_')[2]}", partial=True))
    return list(filter(None, [view.get(kind, stack_id.name, partial=True)]))


def classes_of(obj: Object, view: View) -> list[Object]:
    """Returns the object's class, and the parameters of an Ingress's."""
    if isinstance(obj, Gateway):
        return list(filter(None, [view.get(GATEWAY_CLASS, obj.spec.gateway_class_name, partial=True)]))
    if not isinstance(obj, Ingress):
        return []
    name = obj.spec.ingress_class_name
    classes: list[Object] = []
    for ingress_class in view.all(INGRESS_CLASS, partial=True):
        if ingress_class.name == name or (not name and ingress_class.is_default):
            named = ingress_class.spec.parameters
            params = view.get(INGRESS_CLASS_PARAMS, named.name, partial=True) if named else None
            classes += filter(None, (ingress_class, params))
    return classes


def leave_of(lender: Lender, borrower: Object, resource: str, context: Context) -> Leave:
    """Returns by what the borrower may use a resource of another namespace."""
    view = context.view
    # The Namespace's trust counts even when no object is left to stand for it.
    of_namespaces = [view.get(NAMESPACE, namespace, partial=True) for namespace in sorted(lender.namespaces)]
    for obj in (*lender.objects, *filter(None, of_namespaces)):
        if is_trusted(borrower.namespace, trusted_by(context, obj, *classes_of(obj, view))):
            return Leave.TRUST
    is_unknown = lender.is_partial or not lender.namespaces
    if not view.can_read(REFERENCE_GRANT):
        # A cluster may have no such CRD at all, and trust must still be taken back there.
        is_unknown |= Leave.GRANT.key(resource) in context.state.judged_of(borrower.ref).borrowed
        return Leave.UNKNOWN if is_unknown else Leave.NONE
    leaves = {leave_by_grant(borrower.ref, target, view) for target in lender.granted_as}
    if Leave.GRANT in leaves:
        return Leave.GRANT
    return Leave.UNKNOWN if is_unknown or Leave.UNKNOWN in leaves else Leave.NONE


def leave_by_grant(origin: Ref, target: Ref, view: View) -> Leave:
    """Returns whether `origin` may refer to `target`. A grant that cannot be read has not been taken back."""
    if origin.namespace != target.namespace and not view.can_read(REFERENCE_GRANT):
        return Leave.UNKNOWN
    try:
        granted = is_granted(origin, _GROUPS.get(target.kind, ""), target.kind, target.namespace, target.name, view)
    except Undetermined:
        return Leave.UNKNOWN
    return Leave.GRANT if granted else Leave.NONE


def revoked_grant(resource: str, target: Ref, field: str, noun: str) -> Loan:
    """Returns the loan of a resource that is still in use, although no ReferenceGrant names `target` any longer."""
    return Loan(
        resource=resource,
        leave=Leave.NONE,
        is_in_use=True,
        field=field,
        wrong=f"nothing lets it use the {target} any longer",
        remedy=f"Name another {noun}, or have a ReferenceGrant added in {target.namespace}",
        always_needed_leave=True,
    )
