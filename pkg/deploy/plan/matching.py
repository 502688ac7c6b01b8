"""Binding a built stack to what exists: each resource gets the ARN of its live counterpart, or else a reference."""

import hashlib
import re
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.remaps import has_room_to_remap, receiving_by_default
from pkg.k8s.bindings import BindingSpec, GroupPeer, Networking, Peer
from pkg.model.routing import Actions, Forward, Redirect, Weighted, targets_of
from pkg.model.stack import Listener, LoadBalancer, Stack, Target, TargetGroup, reference

Arns = Mapping[str, str]  # by reference


def bind(wanted: Stack, observed: Observed, of_other_kinds: Arns) -> Stack:
    """Returns the wanted stack with the ARNs of what exists.

    Routing refers to load balancers and to target and security groups, so those are matched here.
    """
    live = observed.live
    groups = _live_groups(wanted, observed)
    balancers = {balancer.id: _live_balancer(balancer, live) for balancer in wanted.load_balancers}
    # Of two security groups with one id, the first is the one in use.
    existing = (*reversed(live.security_groups), *groups.values(), *balancers.values())
    arns = {reference(resource.id): resource.arn for resource in existing if resource} | dict(of_other_kinds)
    taken = {*observed.foreign_names, *(group.name for group in live.target_groups)}
    versions = {group.arn: group.protocol_version for group in live.target_groups}
    versions |= {_arn(group.id, arns): group.protocol_version for group in wanted.target_groups}
    return replace(
        wanted,
        security_groups=tuple(
            replace(group, name=free_name(group.name, observed.foreign_names), arn=_arn(group.id, arns))
            for group in wanted.security_groups
        ),
        others=tuple(replace(resource, arn=_arn(resource.id, arns)) for resource in wanted.others),
        target_groups=tuple(_bind_group(group, groups[group.id], arns, taken) for group in wanted.target_groups),
        load_balancers=tuple(
            _bind_balancer(balancer, balancers[balancer.id], arns, observed.foreign_names, versions)
            for balancer in wanted.load_balancers
        ),
    )


def _live_balancer(wanted: LoadBalancer, live: Stack) -> LoadBalancer | None:
    """AWS cannot change a scheme, so a load balancer with another one is no counterpart."""
    for balancer in live.load_balancers:
        if (balancer.id, balancer.scheme) == (wanted.id, wanted.scheme):
            return balancer
    return None


def _live_groups(wanted: Stack, observed: Observed) -> dict[str, TargetGroup | None]:
    """Returns each wanted group's counterpart, by id.

    Of several live groups with one id, it is the one that has the right Service's pods, and then the one in use.
    """
    in_use = observed.live.forwarded_groups()
    receiving = receiving_by_default(observed.live)
    services = {binding.spec.target_group_arn: binding.service_key for binding in observed.bindings}
    by_id: dict[str, list[TargetGroup]] = {}
    for group in observed.live.target_groups:
        by_id.setdefault(group.id, []).append(group)

    own_balancers = {balancer.arn for balancer in observed.live.load_balancers}

    def serves_on(live: TargetGroup, group: TargetGroup) -> bool:
        """A group has room for one port of one ALB. For another there is another group, while the old one serves on."""
        if group.name_is_chosen or not live.balancer_targets:
            return False
        staying = own_balancers | {target.id for target in group.balancer_targets or ()}
        is_remapped = _target_ports(live) != _target_ports(group) and has_room_to_remap(observed)
        return is_remapped or any(target.id not in staying for target in live.balancer_targets)

    def best(group: TargetGroup) -> TargetGroup | None:
        service = group.binding and f"{group.binding.namespace}/{group.binding.spec.service_ref.name}"

        def rank(live: TargetGroup) -> tuple[bool, bool, bool]:
            return services.get(live.arn) == service, live.arn in receiving, live.arn in in_use

        candidates = [live for live in by_id.get(group.id, ()) if live.can_be(group) and not serves_on(live, group)]
        return max(candidates, key=rank, default=None)

    return {group.id: best(group) for group in wanted.target_groups}


def _target_ports(group: TargetGroup) -> set[int]:
    return {target.port for target in group.balancer_targets or ()}


def _arn(resource_id: str, arns: Arns) -> str:
    return arns.get(reference(resource_id), reference(resource_id))


def free_name(name: str, taken: Collection[str]) -> str:
    """Returns the name, or if that is taken, one with another hash.

    A generated name's hash leaves out some of what cannot change, and anybody can ask for such a name.
    """
    while name in taken:
        stem = name[:-10] if re.search("-[0-9a-f]{10}$", name) else f"{name[:21].rstrip('-')}-"
        name = stem + hashlib.sha256(name.encode()).hexdigest()[:10]
    return name


def _bind_group(group: TargetGroup, live: TargetGroup | None, arns: Arns, taken: set[str]) -> TargetGroup:
    """Readiness gates may already name the binding as built, so it keeps that name unless another group has it."""
    name = free_name(group.name, taken - {live.name} if live and group.name in taken else taken)
    taken.add(name)
    arn, template = _arn(group.id, arns), group.binding
    if template:
        spec = resolve_spec(replace(template.spec, target_group_arn=arn), arns)
        template = replace(template, name=name.lower(), spec=spec)
    targets = group.balancer_targets and resolve_targets(group.balancer_targets, arns)
    return replace(group, name=live.name if live else name, arn=arn, binding=template, balancer_targets=targets)


def _bind_balancer(
    balancer: LoadBalancer,
    live: LoadBalancer | None,
    arns: Arns,
    foreign_names: Collection[str],
    versions: Mapping[str, str | None],
) -> LoadBalancer:
    existing = {listener.port: listener for listener in live.listeners} if live else {}

    def bound(listener: Listener) -> Listener:
        listener = replace(
            listener,
            arn=reference(f"{balancer.id}/{listener.port}"),
            certificate=listener.certificate and arns.get(listener.certificate, listener.certificate),
            extra_certificates=tuple(arns.get(extra, extra) for extra in listener.extra_certificates),
            owners={arns.get(part, part): owner for part, owner in listener.owners.items()},
            default_actions=resolve_actions(listener.default_actions, arns),
            rules=tuple(replace(rule, actions=resolve_actions(rule.actions, arns)) for rule in listener.rules),
        )
        old = existing.get(listener.port)
        if old and balancer.type == "network":
            listener = _with_weight_as_shown(listener, old)
        if old is None:
            return listener
        if old.protocol == listener.protocol:
            return replace(listener, arn=old.arn)
        if _suits_any_protocol(old, versions) and _suits_any_protocol(listener, versions):
            return replace(listener, arn=old.arn)
        return listener

    return replace(
        balancer,
        name=live.name if live else free_name(balancer.name, foreign_names),
        arn=_arn(balancer.id, arns),
        security_groups=tuple(sorted({arns.get(group, group) for group in balancer.security_groups})),
        listeners=tuple(map(bound, balancer.listeners)),
    )


def _with_weight_as_shown(wanted: Listener, live: Listener) -> Listener:
    """An NLB does not show the weight of a forward's only group, so that weight is no difference."""
    forward, shown = wanted.default_actions[-1], targets_of(live.default_actions)
    if isinstance(forward, Forward) and len(forward.targets) == 1 and shown == (Weighted(forward.targets[0].group),):
        return replace(wanted, default_actions=(replace(forward, targets=shown),))
    return wanted


def _suits_any_protocol(listener: Listener, versions: Mapping[str, str | None]) -> bool:
    """Whether the listener's protocol can be changed in place.

    Sign-in, redirects and HTTP/2 backends depend on an ALB listener's protocol. With them it has to be replaced.
    """
    if any(len(actions) > 1 or isinstance(actions[-1], Redirect) for actions in listener.all_actions()):
        return False
    return all(versions.get(group) in (None, "HTTP1") for group in listener.forwarded_groups())


def resolve_actions(actions: Actions, arns: Arns) -> Actions:
    last = actions[-1]
    if not isinstance(last, Forward):
        return actions
    return *actions[:-1], replace(
        last, targets=tuple(Weighted(arns.get(target.group, target.group), target.weight) for target in last.targets)
    )


def resolve_targets(targets: tuple[Target, ...], arns: Arns) -> tuple[Target, ...]:
    return tuple(Target(arns.get(target.id, target.id), target.port) for target in targets)


def resolve_spec(spec: BindingSpec, arns: Arns) -> BindingSpec:
    def resolved(peer: Peer) -> Peer:
        group = peer.security_group
        return Peer(security_group=GroupPeer(arns.get(group.group_id, group.group_id))) if group else peer

    rules = spec.networking.ingress if spec.networking else ()
    networking = spec.networking and Networking(
        tuple(replace(rule, peers=tuple(map(resolved, rule.peers))) for rule in rules)
    )
    return replace(spec, target_group_arn=arns.get(spec.target_group_arn, spec.target_group_arn), networking=networking)
