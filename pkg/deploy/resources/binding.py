"""The TargetGroupBindings that fill a stack's target groups. They are read from the cache, and not from AWS."""

from collections.abc import Iterator, Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from pkg.deploy.change import (
    Change,
    Description,
    FieldChange,
    Fields,
    Milestone,
    Stage,
    Verb,
    milestones,
    waiting_for,
)
from pkg.deploy.execute.session import ApplySession, PlanAgain
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.matching import free_name, resolve_spec
from pkg.k8s.api import ApiError, merge_patch
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, Binding, Networking, NetworkPort, NetworkRule
from pkg.k8s.meta import Json
from pkg.k8s.names import ObjectName
from pkg.model.owner import owned_by
from pkg.model.stack import BindingTemplate, TargetGroup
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
        for group in comparison.wanted.target_groups:
            if group.binding is None:
                continue
            template = replace(
                group.binding,
                labels=group.binding.labels | stack_id.labels(),
                annotations=group.binding.annotations | stack_id.annotations(),
            )
            old = by_group.get((template.namespace, group.arn))
            if _moves_health_check(comparison, groups.get(group.arn), group):
                template = _with_old_check_port(template, old, groups[group.arn])
                yield from _wait_for_node_rules(comparison, group, template, old)
            if old is None:
                yield from _releases(comparison, group, template)
                yield _creation(comparison, group, template, by_key)
            elif not old.unreadable and (fields := _fields(old, template)):
                yield Change(
                    DESCRIPTION,
                    Verb.UPDATE,
                    replace(template, name=old.name),
                    old.key,
                    partial(_update, old, template),
                    fields=fields,
                    owners=owned_by(group.owner),
                    follows=_needs(template),
                )
        for binding in by_group.values():
            arn = binding.spec.target_group_arn
            if arn not in comparison.kept_groups and (arn or not binding.unreadable):
                yield Change(
                    DESCRIPTION,
                    Verb.DELETE,
                    binding,
                    binding.key,
                    partial(_delete, binding),
                    owners=comparison.owners_of_leftover(groups.get(arn)),
                    follows=[(Stage.RELEASED, arn)],
                    cleanup=True,
                )

    def withdraw(self, comparison: Comparison) -> Iterator[Change]:
        """A withdrawn group's binding is in the lender's namespace, and keeps its pods registered."""
        live = {group.arn for group in comparison.live.target_groups}
        for change in self.compare(comparison):
            if change.verb is Verb.DELETE and change.resource.spec.target_group_arn in live:
                yield change


def _needs(template: BindingTemplate) -> list[Milestone]:
    """Returns the milestones at which the target group and the security groups that it names exist."""
    rules = template.spec.networking.ingress if template.spec.networking else ()
    groups = {peer.security_group.group_id for rule in rules for peer in rule.peers if peer.security_group}
    return milestones(Stage.EXISTS, {template.spec.target_group_arn, *groups})


def _moves_health_check(comparison: Comparison, live: TargetGroup | None, group: TargetGroup) -> bool:
    """Whether the checks of a group that serves go to another port. The nodes then admit both ports meanwhile."""
    if live is None or group.arn not in comparison.attached_groups or comparison.observed.admitted_bindings is None:
        return False
    return live.health_check.port != group.health_check.port


def _with_old_check_port(template: BindingTemplate, old: Binding | None, live: TargetGroup) -> BindingTemplate:
    """Returns the template with the old binding's rule for the port that is still checked."""
    old_rules = old.spec.networking.ingress if old and old.spec.networking else ()
    if not old_rules or not old_rules[0].ports or not template.spec.networking:
        return template
    # The builders list the port for traffic first, and the rule for health checks last.
    checked = live.health_check.port
    port = NetworkPort("TCP", int(checked) if checked.isdecimal() else old_rules[0].ports[0].port)
    peers = next((rule.peers for rule in reversed(old_rules) if port in rule.ports), None)
    rules = template.spec.networking.ingress
    if peers is None or any(rule.peers == peers and port in rule.ports for rule in rules):
        return template
    networking = Networking((*rules, NetworkRule(peers, (port,))))
    return replace(template, spec=replace(template.spec, networking=networking))


def _wait_for_node_rules(
    comparison: Comparison, group: TargetGroup, template: BindingTemplate, old: Binding | None
) -> Iterator[Change]:
    """Delays the move of a health check until the binding names the new port, and AWS has the rules for it."""
    if not template.spec.networking:
        return
    admitted = comparison.observed.admitted_bindings or ()
    if old and old.spec.networking == template.spec.networking and old.key in admitted:
        return
    name = old.name if old else template.name
    reason = f"the node rules that admit the new health check; see the TargetGroupBinding {name}"
    provides = [(Stage.STEP, (group.arn, "check port open"))]
    yield waiting_for(reason, DESCRIPTION, template, owned_by(group.owner), provides=provides)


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
