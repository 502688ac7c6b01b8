"""The pure diff of a bound stack against the live one. All that is new comes before anything old goes."""

from collections.abc import Sequence
from dataclasses import replace as with_terms

import msgspec
from msgspec.structs import replace

from pkg.deploy import compare
from pkg.deploy.diff_listeners import Terms, diff_listener
from pkg.deploy.plan import Create, Delete, FieldChange, Plan, Update
from pkg.deploy.rule_pairs import pair_rules
from pkg.k8s.bindings import Binding
from pkg.model.stack import (
    BACKEND_GROUP,
    PROXY_PROTOCOL,
    BindingTemplate,
    LoadBalancer,
    SecurityGroup,
    Stack,
    TargetGroup,
    is_reference,
)

_REPLACED = "all its traffic stops until its replacement is ready, and the address changes"


def diff(terms: Terms, wanted: Stack, live: Stack, bindings: Sequence[Binding], rule_limit: int | None = None) -> Plan:
    if rule_limit is not None:
        terms = with_terms(
            terms, crowded=_count_rules(wanted) <= rule_limit < _count_rules(live) + _new_rules(wanted, live)
        )
    return _Diff(terms, wanted, live, bindings).plan()


def _count_rules(stack: Stack) -> int:
    return sum(len(listener.rules) for listener in stack.listeners())


def _new_rules(wanted: Stack, live: Stack) -> int:
    rules = {listener.arn: listener.rules for listener in live.listeners()}
    return sum(
        len(one.rules) - len(pair_rules(rules.get(one.arn, ()), one.rules).live_of) for one in wanted.listeners()
    )


class _Diff:
    def __init__(self, terms: Terms, wanted: Stack, live: Stack, bindings: Sequence[Binding]) -> None:
        self._terms, self._tags, self._wanted, self._live, self._bindings = (
            terms,
            terms.tagger.tags,
            wanted,
            live,
            bindings,
        )
        self._live_groups = {group.arn: group for group in live.target_groups}
        # A frozen or held rule names its groups by ARN, and they stay with it.
        self._kept_groups = {group.arn for group in wanted.target_groups} | wanted.forwarded_groups()

    def plan(self) -> Plan:
        wanted, live = self._wanted, self._live
        ids, arns = ({getattr(found, name) for found in wanted.load_balancers} for name in ("id", "arn"))
        going = [found for found in live.load_balancers if found.arn not in arns]
        replaced = [found for found in going if found.id in ids]
        opening, closing = self._security_groups()
        made, unbound = self._diff_bindings()
        listeners, closed_listeners = self._listeners()
        return [
            *opening,
            *self._unchain({found.arn for found in replaced}),
            *(Delete(found, found.name, risk=_REPLACED) for found in replaced),
            *(change for balancer in wanted.load_balancers for change in self._balancer(balancer)),
            *(change for group in wanted.target_groups for change in self._group(group)),
            *made,
            *listeners,
            *self._chain({found.arn for found in replaced}),
            *closed_listeners,
            *(Delete(found, found.name, risk="all its traffic stops") for found in going if found.id not in ids),
            *unbound,
            *(Delete(group, group.name) for group in live.target_groups if group.arn not in self._kept_groups),
            *closing,
        ]

    def _security_groups(self) -> tuple[Plan, Plan]:
        opening: Plan = []
        closing: Plan = []
        live = {group.arn: group for group in self._live.security_groups}
        if any(BACKEND_GROUP in balancer.security_groups for balancer in self._wanted.load_balancers):
            opening.append(Create(SecurityGroup("", "", "", arn=BACKEND_GROUP), "shared by all load balancers"))
        for group in self._wanted.security_groups:
            old = live.pop(group.arn, None)
            group = replace(group, tags=self._tags(group.tags, group.id, old.tags if old else {}))
            if old is None:
                opening.append(Create(group, group.name))
                continue
            both = replace(group, permissions=old.permissions | group.permissions)
            if fields := compare.permission_field(old, both) + compare.differing(old, group, ["tags"]):
                opening.append(Update(both, old.name, fields=fields))
            if fields := compare.permission_field(both, group):
                closing.append(
                    Update(group, old.name, fields=fields, risk="clients that only these rules admit are shut out")
                )
        return opening, closing + [Delete(group, group.name) for group in live.values()]

    def _balancer(self, balancer: LoadBalancer) -> Plan:
        old = next((found for found in self._live.load_balancers if found.arn == balancer.arn), None)
        balancer = replace(balancer, tags=self._tags(balancer.tags, balancer.id, old.tags if old else {}))
        if old is None:
            return [Create(balancer, balancer.name)]
        risks = {
            "clients of the dropped zones are cut off": {m.subnet_id for m in old.subnets}
            - {m.subnet_id for m in balancer.subnets},
            "clients that only the dropped groups admit are shut out": set(old.security_groups)
            - set(balancer.security_groups),
            "clients of the dropped address family are cut off": balancer.ip_address_type
            not in (old.ip_address_type, "dualstack"),
        }
        fields = compare.balancer_fields(old, balancer)
        return (
            [Update(balancer, old.name, "", fields, "; ".join(risk for risk in risks if risks[risk]))] if fields else []
        )

    def _group(self, group: TargetGroup) -> Plan:
        old = self._live_groups.get(group.arn)
        group = replace(group, tags=self._tags(group.tags, group.id, old.tags if old else {}))
        if old is None:
            return [Create(group, group.name, owner=group.owner)]
        fields = compare.group_fields(old, group)
        framing = any(found.name == "attributes" and PROXY_PROTOCOL in found.new for found in fields)
        risk = "targets that expect the other framing drop their connections" if framing else ""
        return [Update(group, group.name, "", fields, risk, group.owner)] if fields else []

    def _unchain(self, replaced: set[str]) -> Plan:
        """An ALB cannot go while it is a target."""
        chained = (g for g in self._live.target_groups if any(t.id in replaced for t in g.balancer_targets or ()))
        return [change for group in chained for change in _retarget(group, replace(group, balancer_targets=()))]

    def _chain(self, replaced: set[str]) -> Plan:
        plan: Plan = []
        going = (replace(g, balancer_targets=()) for g in self._live.target_groups if g.arn not in self._kept_groups)
        for group in (*self._wanted.target_groups, *going):
            if group.target_type == "alb":
                old = self._live_groups.get(group.arn) or replace(group, balancer_targets=())
                remaining = tuple(target for target in old.balancer_targets or () if target.id not in replaced)
                plan += _retarget(replace(old, balancer_targets=remaining), group)
        return plan

    def _listeners(self) -> tuple[Plan, Plan]:
        first: Plan = []
        main: Plan = []
        last: Plan = []
        live = {balancer.arn: balancer for balancer in self._live.load_balancers}
        for balancer in self._wanted.load_balancers:
            existing = {found.arn: found for found in live[balancer.arn].listeners} if balancer.arn in live else {}
            for listener in balancer.listeners:
                found = diff_listener(self._terms, balancer, existing.pop(listener.arn, None), listener)
                first += found.first
                main += found.main
            ports = {listener.port for listener in balancer.listeners}
            for old in existing.values():
                name = f"{old.protocol} {old.port} of {balancer.name}"
                deletion = Delete(
                    old, name, balancer.arn, risk=f"{old.protocol} connections to port {old.port} are refused"
                )
                (first if old.port in ports or self._terms.crowded else last).append(deletion)
        return first + main, last

    def _diff_bindings(self) -> tuple[Plan, Plan]:
        by_arn = {found.spec.target_group_arn: found for found in self._bindings if not found.deleting}
        going = {found.key: found for found in by_arn.values() if found.spec.target_group_arn not in self._kept_groups}
        made: Plan = []
        for group in self._wanted.target_groups:
            if group.binding is None:
                continue
            template = replace(
                group.binding,
                labels=group.binding.labels | self._wanted.id.labels(),
                annotations=group.binding.annotations | self._wanted.id.annotations(),
            )
            old = None if is_reference(group.arn) else by_arn.get(group.arn)
            if old is None:
                key = f"{template.namespace}/{template.name}"
                made += [Delete(namesake, key)] if (namesake := going.pop(key, None)) else []
                made.append(Create(template, key, owner=group.owner))
            elif fields := _binding_fields(old, template):
                made.append(Update(replace(template, name=old.name), old.key, "", fields, owner=group.owner))
        return made, [Delete(binding, key) for key, binding in going.items()]


def _retarget(old: TargetGroup, group: TargetGroup) -> Plan:
    fields = compare.differing(old, group, ["balancer_targets"])
    risk = "the NLB has no target for a while" if old.balancer_targets and group.balancer_targets else ""
    return [Update(group, group.name, "", fields, risk, group.owner)] if fields else []


def _binding_fields(old: Binding, template: BindingTemplate) -> compare.Fields:
    before, after = msgspec.to_builtins(old.spec), msgspec.to_builtins(template.spec)
    fields = [FieldChange(name, before.get(name), after.get(name)) for name in sorted(before | after)]
    for name in ("labels", "annotations"):
        present = getattr(old.metadata, name)
        fields.append(FieldChange(name, present, present | getattr(template, name)))
    return tuple(found for found in fields if found.old != found.new)
