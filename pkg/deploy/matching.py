"""Binding a built stack to what exists: each resource gets the ARN of its live counterpart, or else a reference."""

import hashlib
from collections.abc import Mapping

from msgspec.structs import replace

from pkg.k8s.bindings import BindingSpec, GroupPeer, Networking, Peer
from pkg.model.routing import Actions, Forward, Weighted
from pkg.model.stack import BACKEND_GROUP, Listener, LoadBalancer, Stack, Target, TargetGroup, reference

Arns = Mapping[str, str]  # by reference


def bind(wanted: Stack, live: Stack, backend_group: str | None) -> Stack:
    in_use = live.forwarded_groups()
    candidates = sorted(live.target_groups, key=lambda group: group.arn not in in_use)
    by_id: dict[str, list[TargetGroup]] = {}
    for group in candidates:
        by_id.setdefault(group.id, []).append(group)
    groups = {
        g.id: next((found for found in by_id.get(g.id, ()) if found.can_be(g)), None) for g in wanted.target_groups
    }
    balancers = {
        balancer.id: next((b for b in live.load_balancers if (b.id, b.scheme) == (balancer.id, balancer.scheme)), None)
        for balancer in wanted.load_balancers
    }
    arns = {
        reference(found.id): found.arn
        for found in (*live.security_groups, *groups.values(), *balancers.values())
        if found
    }
    arns |= {BACKEND_GROUP: backend_group} if backend_group else {}
    taken = {group.name for group in live.target_groups}
    return replace(
        wanted,
        security_groups=tuple(replace(found, arn=_arn(found.id, arns)) for found in wanted.security_groups),
        target_groups=tuple(_bind_group(group, groups[group.id], arns, taken) for group in wanted.target_groups),
        load_balancers=tuple(_bind_balancer(found, balancers[found.id], arns) for found in wanted.load_balancers),
    )


def _arn(resource_id: str, arns: Arns) -> str:
    return arns.get(reference(resource_id), reference(resource_id))


def _bind_group(group: TargetGroup, live: TargetGroup | None, arns: Arns, taken: set[str]) -> TargetGroup:
    """Readiness gates may already name the binding as built, so it keeps that name unless another group has it."""
    name = group.name
    while name in taken and not (live and live.name == name):  # the hash leaves out some of what cannot change
        name = name[:-10] + hashlib.sha256(name.encode()).hexdigest()[:10]
    arn, template = _arn(group.id, arns), group.binding
    if template:
        template = replace(template, name=name, spec=resolve_spec(replace(template.spec, target_group_arn=arn), arns))
    targets = group.balancer_targets and resolve_targets(group.balancer_targets, arns)
    return replace(group, name=live.name if live else name, arn=arn, binding=template, balancer_targets=targets)


def _bind_balancer(balancer: LoadBalancer, live: LoadBalancer | None, arns: Arns) -> LoadBalancer:
    existing = {listener.port: listener for listener in live.listeners} if live else {}

    def bound(listener: Listener) -> Listener:
        found = existing.get(listener.port)
        # An ALB's rules depend on its listener's protocol, and no client survives a change of it anyway.
        usable = found and (found.protocol == listener.protocol or balancer.type == "network")
        return replace(
            listener,
            arn=found.arn if found and usable else reference(f"{balancer.id}/{listener.port}"),
            default_actions=resolve_actions(listener.default_actions, arns),
            rules=tuple(replace(rule, actions=resolve_actions(rule.actions, arns)) for rule in listener.rules),
        )

    return replace(
        balancer,
        name=live.name if live else balancer.name,
        arn=_arn(balancer.id, arns),
        security_groups=tuple(sorted({arns.get(group, group) for group in balancer.security_groups})),
        listeners=tuple(map(bound, balancer.listeners)),
    )


def resolve_actions(actions: Actions, arns: Arns) -> Actions:
    last = actions[-1]
    if not isinstance(last, Forward):
        return actions
    return *actions[:-1], replace(
        last, targets=tuple(Weighted(arns.get(t.group, t.group), t.weight) for t in last.targets)
    )


def resolve_targets(targets: tuple[Target, ...], arns: Arns) -> tuple[Target, ...]:
    return tuple(Target(arns.get(target.id, target.id), target.port) for target in targets)


def resolve_spec(spec: BindingSpec, arns: Arns) -> BindingSpec:
    def resolved(peer: Peer) -> Peer:
        group = peer.security_group
        return Peer(security_group=GroupPeer(arns.get(group.group_id, group.group_id))) if group else peer

    rules = spec.networking.ingress if spec.networking else ()
    networking = spec.networking and Networking(tuple(replace(r, peers=tuple(map(resolved, r.peers))) for r in rules))
    return replace(spec, target_group_arn=arns.get(spec.target_group_arn, spec.target_group_arn), networking=networking)
