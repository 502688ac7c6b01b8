"""The TargetGroupBindings that fill a stack's target groups. They are read from the cache, and not from AWS."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from pkg.building.target_groups import transports
from pkg.deploy.change import (
    Change,
    Description,
    FieldChange,
    Fields,
    Milestone,
    Stage,
    Verb,
    milestones,
)
from pkg.deploy.execute.session import ApplySession, PlanAgain
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.matching import free_name, resolve_spec
from pkg.deploy.resources.admission import Admission, remember_delay
from pkg.k8s.api import ApiError, merge_patch
from pkg.k8s.bindings import (
    BINDING,
    BINDING_FINALIZER,
    RELEASED_ANNOTATION,
    Binding,
    GroupPeer,
    Networking,
    NetworkPort,
    NetworkRule,
    Peer,
    group_peers,
    network_rules,
    peer_groups,
)
from pkg.k8s.meta import Json
from pkg.k8s.names import ObjectName
from pkg.model.owner import Owners, owned_by
from pkg.model.stack import BindingTemplate, TargetGroup
from pkg.model.state import State
from pkg.runtime.priority import RequeueAfter

DESCRIPTION = Description("binding")


class Bindings(ResourceKind):
    def compare(self, comparison: Comparison) -> Iterator[Change]:
        stack_id = comparison.live.id
        bindings = comparison.observed.bindings
        by_group = {
            (binding.namespace, binding.spec.target_group_arn): binding for binding in bindings if not binding.deleting
        }
        by_key = {binding.key: binding for binding in bindings}
        groups = {group.arn: group for group in comparison.live.target_groups}
        awaits_node_rules = comparison.observed.admitted_bindings is not None
        for group in comparison.wanted.target_groups:
            if group.binding is None:
                continue
            template = replace(
                group.binding,
                labels=group.binding.labels | stack_id.labels(),
                annotations=group.binding.annotations | stack_id.annotations(),
            )
            old = by_group.get((template.namespace, group.arn))
            if group.arn in groups and group.arn in comparison.attached_groups and awaits_node_rules:
                admission = Admission(comparison, groups[group.arn], group, old)
                template = admission.with_old_rules(template)
                yield from admission.waits(DESCRIPTION, template)
            if old is None:
                yield from _releases(comparison, group, template)
                yield _creation(comparison, group, template, by_key)
            elif not old.unreadable and _fields(old, template):
                yield _edit(old, template, owned_by(group.owner), _after_new_groups(comparison, old, template))
        yield from _leftovers(comparison)

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        return remember_delay(comparison, changes, state)

    def withdraw(self, comparison: Comparison) -> Iterator[Change]:
        """A withdrawn group's binding is in the lender's namespace, and keeps its pods registered."""
        live = {group.arn for group in comparison.live.target_groups}
        for change in self.compare(comparison):
            if change.verb is Verb.DELETE and change.resource.spec.target_group_arn in live:
                yield change


def _needs(template: BindingTemplate) -> list[Milestone]:
    """Returns the milestones at which the target group and the security groups that it names exist."""
    return milestones(Stage.EXISTS, {template.spec.target_group_arn, *group_peers(template.spec)})


def admitting(comparison: Comparison, group: TargetGroup, binding: Binding, source: str) -> Change:
    """Has a binding that no builder describes open the nodes to one more security group, on the ports in use."""
    health = comparison.reads.health_of(comparison.observed, group.arn)
    checked = group.health_check.port
    numbers = sorted(health.ports if health and health.ports else [group.port])
    numbers += filter(None, [checked.isdecimal() and int(checked), group.control_port])
    protocols = dict.fromkeys([*transports(group.protocol), "TCP"])
    ports = tuple(NetworkPort(protocol, number) for number in numbers for protocol in protocols)
    rule = NetworkRule((Peer(security_group=GroupPeer(source)),), ports)
    spec = replace(binding.spec, networking=Networking((*network_rules(binding.spec), rule)))
    return _edit(binding, BindingTemplate(binding.namespace, spec), comparison.default_owners)


def _edit(old: Binding, template: BindingTemplate, owners: Owners, follows: Sequence[Milestone] = ()) -> Change:
    return Change(
        DESCRIPTION,
        Verb.UPDATE,
        replace(template, name=old.name),
        old.key,
        partial(_update, old, template),
        fields=_fields(old, template),
        owners=owners,
        follows=[*_needs(template), *follows],
    )


def _after_new_groups(comparison: Comparison, old: Binding, template: BindingTemplate) -> list[Milestone]:
    """The nodes stop admitting a security group only once the load balancers have their new ones."""
    if set(peer_groups(old)) <= set(group_peers(template.spec)):
        return []
    return milestones(Stage.JOINED, comparison.live_balancers)


def _leftovers(comparison: Comparison) -> Iterator[Change]:
    """Deletes the bindings of the groups that go."""
    groups = {group.arn: group for group in comparison.live.target_groups}
    for binding in comparison.observed.bindings:
        arn = binding.spec.target_group_arn
        if arn in comparison.kept_groups or (binding.unreadable and not arn) or binding.cleaned_up:
            continue
        owners = comparison.owners_of_leftover(groups.get(arn))
        # A deleted binding serves on while a rule leads to its group. This one must not.
        if arn in comparison.abandoned and RELEASED_ANNOTATION not in binding.metadata.annotations:
            marked = BindingTemplate(binding.namespace, binding.spec, annotations={RELEASED_ANNOTATION: "true"})
            yield dataclasses.replace(_edit(binding, marked, owners), provides=[(Stage.RELEASED, arn)])
        if not binding.deleting:
            yield Change(
                DESCRIPTION,
                Verb.DELETE,
                binding,
                binding.key,
                partial(_delete, binding),
                owners=owners,
                follows=[(Stage.RELEASED, arn)],
                cleanup=True,
            )


def _releases(comparison: Comparison, group: TargetGroup, template: BindingTemplate) -> Iterator[Change]:
    """Lets a deleted binding of a group that serves go with no clean-up, so that its successor finds the targets."""
    if group.arn not in comparison.attached_groups:
        return
    for binding in comparison.observed.bindings:
        is_same = (binding.namespace, binding.spec.target_group_arn) == (template.namespace, group.arn)
        if is_same and binding.deleting and not binding.cleaned_up:
            finalizers = binding.metadata.finalizers
            others = tuple(finalizer for finalizer in finalizers if finalizer != BINDING_FINALIZER)
            yield Change(
                DESCRIPTION,
                Verb.UPDATE,
                replace(template, name=binding.name),
                binding.key,
                partial(_release, binding),
                fields=(FieldChange("finalizers", finalizers, others),),
                owners=owned_by(group.owner),
                follows=_needs(template),
            )


def _creation(
    comparison: Comparison, group: TargetGroup, template: BindingTemplate, by_key: Mapping[str, Binding]
) -> Change:
    """Creates the group's binding.

    If a binding of that name is about to go, it is waited for. If it stays, the new one gets another name.
    """
    prefix = f"{template.namespace}/"
    taken_keys = set(comparison.observed.foreign_names)
    if prefix + template.name in by_key:
        for key, binding in by_key.items():
            is_in_use = not binding.deleting and binding.spec.target_group_arn in comparison.kept_groups
            if binding.cleaned_up or is_in_use:
                taken_keys.add(key)
    taken = {key.removeprefix(prefix) for key in taken_keys if key.startswith(prefix)}
    template = replace(template, name=free_name(template.name, taken))
    key = prefix + template.name
    return Change(
        DESCRIPTION,
        Verb.CREATE,
        template,
        key,
        partial(_create, template),
        owners=owned_by(group.owner),
        # Without its binding a group gets no target, so no new rule leads to it.
        provides=[] if group.arn in comparison.attached_groups else [(Stage.USABLE, group.arn)],
        follows=_needs(template),
        waits_for=f"the earlier binding {key} to go" if key in by_key else "",
    )


def _fields(old: Binding, template: BindingTemplate) -> Fields:
    fields = []
    if old.spec != template.spec:
        before, after = msgspec.to_builtins(old.spec), msgspec.to_builtins(template.spec)
        fields += [FieldChange(name, before.get(name), after.get(name)) for name in sorted(before | after)]
    for name in ("labels", "annotations"):
        present = getattr(old.metadata, name)
        fields.append(FieldChange(name, present, present | getattr(template, name)))
    return tuple(field for field in fields if field.old != field.new)


def _body(template: BindingTemplate, session: ApplySession) -> tuple[Json, Json]:
    metadata = {"labels": template.labels, "annotations": template.annotations}
    return metadata, msgspec.to_builtins(resolve_spec(template.spec, session.arns))


def _create(template: BindingTemplate, session: ApplySession) -> None:
    metadata, spec = _body(template, session)
    metadata |= {"namespace": template.namespace, "name": template.name}
    try:
        session.writer.create(BINDING, {"metadata": metadata, "spec": spec})
    except ApiError as error:
        if error.status != 409:
            raise
        existing = session.writer.get(BINDING, ObjectName(template.namespace, template.name))
        if existing is None or existing.stack == str(session.live.id):
            raise RequeueAfter(0.5, f"the cache does not show the binding {template.name} yet") from error
        session.live.foreign_names.add(existing.key)
        raise PlanAgain from error


def _update(old: Binding, template: BindingTemplate, session: ApplySession) -> None:
    metadata, spec = _body(template, session)
    session.writer.patch(BINDING, old, {"metadata": metadata, "spec": merge_patch(msgspec.to_builtins(old.spec), spec)})


def _release(binding: Binding, session: ApplySession) -> None:
    session.writer.remove_finalizer(BINDING, binding, BINDING_FINALIZER)


def _delete(binding: Binding, session: ApplySession) -> None:
    session.writer.delete(BINDING, binding.object_name, binding.metadata.uid)
