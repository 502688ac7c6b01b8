"""The targets' planner: pure functions from what was observed of one binding to the writes, in their order.

Terminating targets go first, then new ones come, then the other old ones go. Old targets that still run are kept until
a new one is healthy, but for no longer than LONGEST_KEEP:

    old target   new target    the group gets              the old target
    healthy      not healthy   all of an action's requests is kept
    healthy      initial       a share of a split          is kept
    healthy      unhealthy     a share of a split          goes, or it would hide a failing canary from its judge
    healthy      any           no requests                 goes
    any          healthy       any                         goes
    unhealthy    any           any                         goes

Two kinds of unwanted target stay whatever the clock says: see `new_binding` and `takeover`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.aws.errors import AwsError
from pkg.backend import checkpoint, new_binding, takeover
from pkg.backend.memory import BindingMemory
from pkg.backend.observed import Observed, ObservedDeletion
from pkg.backend.old_targets import KeepClock
from pkg.backend.resolver import Backend, Resolution
from pkg.backend.takeover import Inheritance
from pkg.k8s.bindings import Binding
from pkg.model.problems import ConfigError, Problems
from pkg.model.settings import Settings
from pkg.model.stack import Target
from pkg.model.targets import LONGEST_REGISTRATION, Role, Targets


@dataclass(frozen=True)
class TargetPlan:
    # The writes, in their order.
    annotations: Mapping[str, str | None] = field(default_factory=dict)  # of the binding; None removes one
    deregister_first: Targets = field(default_factory=dict)  # terminating, in the way, or with a stale QUIC server id
    register: list[Target] = field(default_factory=list)
    deregister_last: Targets = field(default_factory=dict)

    must_annotate_first: bool = False  # the annotations record the targets, which are not registered without that
    register_alone: Collection[Target] = ()  # AWS has rejected these before, so each gets a call of its own
    use_node_zone: bool = False  # for targets outside the VPC, in place of the zone `all`
    left_out: list[Target] = field(default_factory=list)  # for lack of room

    kept_old_targets: set[Target] = field(default_factory=set)
    keep_clock: KeepClock | None = None  # None also in the pass that begins to keep them
    keep_timed_out: bool = False

    foreign_targets: set[Target] = field(default_factory=set)  # they stay, because the binding is new
    inheritance: Inheritance = field(default_factory=Inheritance)  # what the takeover guard holds

    backends: Mapping[Target, Backend] = field(default_factory=dict)  # all that the node rules must admit
    knows_all_backends: bool = True  # otherwise no node rule of this binding may be narrowed
    repairs_drift: bool = False  # the cluster asks for nothing new, so any write undoes somebody else's


def rivalry(binding: Binding, same_group: Sequence[Binding]) -> ConfigError | None:
    """Why a binding may not fill its target group. Two would deregister each other's targets, so the older has it."""
    claimants = [other for other in same_group if not other.deleting and other.key != binding.key]
    claimants.append(binding)
    if all(claimant.spec.multi_cluster_target_group for claimant in claimants):
        return None
    oldest = min(claimants, key=lambda claimant: (claimant.metadata.creation_timestamp or "", claimant.key))
    if oldest is binding:
        return None
    return ConfigError(
        f"{oldest.ref} already fills this target group", "Delete one, or make both multiClusterTargetGroup"
    )


def plan_targets(observed: Observed, memory: BindingMemory, settings: Settings) -> TargetPlan:
    """Decide one pass's writes."""
    resolution = observed.wanted.resolution
    registered = observed.registered

    leaving = unwanted(resolution, registered, observed.ours)
    inheritance = takeover.inheritance_of(observed, leaving, settings)
    leaving -= inheritance.targets | inheritance.endpoints
    own_targets = new_binding.own_targets_while_new(observed)
    foreign = set() if own_targets is None else leaving - own_targets
    leaving -= foreign

    stale = _with_stale_server_id(observed)
    first = (leaving & resolution.terminating) | stale
    missing = (resolution.targets.keys() - registered.keys()) | stale
    joining = sorted(missing - observed.wanted.without_server_id.keys())

    keep_clock = _advance(memory.keep_clock, observed)
    worth_keeping = _are_old_targets_worth_keeping(observed)
    timed_out = worth_keeping and keep_clock is not None and keep_clock.has_run_out(observed.now)
    kept = (observed.old_targets.keys() & leaving) - first if worth_keeping and not timed_out else set()

    max_targets = settings.max_targets_per_target_group  # 0 is no limit
    room = max_targets - len(registered) + len(first) if max_targets else len(joining)
    if room < len(joining):
        in_the_way = sorted(leaving - first - kept)[: len(joining) - room]
        first.update(in_the_way)
        room += len(in_the_way)
    is_full = room <= 0 or any(error.over_quota for error in memory.rejected.values())
    if kept and joining and is_full and resolution.selected().isdisjoint(registered):
        # One old target must make way, or no new one could ever become healthy.
        traded = min(kept)
        kept.remove(traded)
        first.add(traded)
        room += 1
    room = max(0, room)

    register = joining[:room]
    last = leaving - first - kept

    if own_targets is not None:
        own_targets.update(register)
    annotations = _annotations(observed, own_targets, inheritance, changes_targets=bool(first or register or last))
    held_pods = inheritance.endpoints & resolution.ready_without_containers.keys()

    return TargetPlan(
        annotations=annotations,
        deregister_first={target: registered[target] for target in first},
        register=register,
        deregister_last={target: registered[target] for target in last},
        must_annotate_first=own_targets is not None,
        # TooManyTargets says nothing against the target itself.
        register_alone={target for target, error in memory.rejected.items() if error.code != "TooManyTargets"},
        use_node_zone=memory.needs_node_zone,
        left_out=joining[room:],
        kept_old_targets=kept,
        keep_clock=keep_clock if kept else None,
        keep_timed_out=timed_out,
        foreign_targets=foreign,
        inheritance=inheritance,
        backends={
            **resolution.targets,
            **{target: observed.old_targets[target] for target in kept if target not in observed.unexplained},
            **{target: resolution.ready_without_containers[target] for target in held_pods},
        },
        knows_all_backends=resolution.undecided.isdisjoint(registered) and kept.isdisjoint(observed.unexplained),
        repairs_drift=observed.is_audit and memory.in_sync_with == resolution.targets.keys(),
    )


def unwanted(resolution: Resolution, registered: Collection[Target], ours: Collection[Target] | None) -> set[Target]:
    """The registered targets that the binding does not want, and may deregister."""
    targets = set(registered) - resolution.targets.keys() - resolution.undecided
    return targets if ours is None else targets.intersection(ours)


def _annotations(
    observed: Observed, own_targets: set[Target] | None, inheritance: Inheritance, changes_targets: bool
) -> dict[str, str | None]:
    """Those of the binding's annotations that must change before its targets do."""
    binding = observed.wanted.binding
    annotations = new_binding.annotation_for(own_targets) | takeover.annotation_for(binding, inheritance)
    # Without the checkpoint, the next leader knows that the takeover guard has judged the binding. While something is
    # held the guard's own annotation says so, and the checkpoint keeps a returning upstream from cutting it.
    if changes_targets or not inheritance:
        annotations |= checkpoint.REMOVAL
    return {key: value for key, value in annotations.items() if binding.metadata.annotations.get(key) != value}


def _with_stale_server_id(observed: Observed) -> set[Target]:
    """Targets that are registered with another QUIC server id. Only a new registration changes that."""
    return {
        target
        for target, server_id in observed.wanted.server_ids.items()
        if target in observed.registered and observed.registered[target].quic_server_id != server_id
    }


# Reads that cost a call, and so are made only when the plan depends on them


def needs_health(observed: Observed) -> bool:
    """Whether the targets' health decides if one is deregistered in this pass."""
    if observed.is_first_sight and unwanted(observed.wanted.resolution, observed.registered, observed.ours):
        return True
    return _may_keep_old_targets(observed)


def awaits_first_healthy_target(observed: Observed) -> bool:
    """Whether the binding is new, and has a registered target whose health could end that."""
    is_new = new_binding.recorded_targets(observed.wanted.binding) is not None
    return is_new and bool(new_binding.serving_candidates(observed))


def needs_role(observed: Observed, memory: BindingMemory) -> bool:
    """Whether the plan depends on the group's role. That costs several calls, so it is not read at every poll."""
    would_begin_to_keep = memory.keep_clock is None
    return _only_old_targets_serve(observed) and (would_begin_to_keep or _has_unhealthy_new_target(observed))


# Keeping old targets


def unexplained_targets(observed: Observed, memory: BindingMemory) -> set[Target]:
    """The unwanted targets that this leader has never seen selected. The selector may have changed before it led.

    It cannot find their pods, so they count as old targets, and their health decides whether they are kept.
    """
    binding, resolution = observed.wanted.binding, observed.wanted.resolution
    if not resolution.service or not resolution.service.spec.selector or binding.spec.target_type == "instance":
        return set()
    if not resolution.targets and not resolution.undecided:
        return set()  # there is no new target to wait for
    if observed.is_first_sight or takeover.stored(binding) or new_binding.recorded_targets(binding) is not None:
        return set()  # these keep what they do not know by rules of their own
    targets = unwanted(resolution, observed.registered, observed.ours)
    targets -= resolution.listed | resolution.terminating | observed.old_targets.keys()
    return targets if memory.never_seen is None else targets & memory.never_seen


def _may_keep_old_targets(observed: Observed) -> bool:
    """Whether there are any, and neither the binding nor its Service opts out."""
    binding = observed.wanted.binding
    service = observed.wanted.resolution.service
    if service is None or not observed.old_targets:
        return False
    return bool(Reader(binding, Problems(), (binding, service)).value(own.KEEP_OLD_TARGETS))


def _are_old_targets_worth_keeping(observed: Observed) -> bool:
    if not _only_old_targets_serve(observed) or observed.role is Role.IDLE:
        return False
    return not (observed.role is Role.SPLIT and _has_unhealthy_new_target(observed))


def _only_old_targets_serve(observed: Observed) -> bool:
    if not _may_keep_old_targets(observed):
        return False
    serving = {target for target, health in observed.health.items() if health.may_serve}
    return not serving.isdisjoint(observed.old_targets) and not _has_healthy_new_target(observed)


def _has_healthy_new_target(observed: Observed) -> bool:
    # The pod of an unexplained target has more likely gone, so a mere doubt does not keep it.
    if observed.health_may_be_old and any(target not in observed.unexplained for target in observed.old_targets):
        return False
    healthy = {target for target, health in observed.health.items() if health.healthy}
    return not healthy.isdisjoint(observed.wanted.resolution.selected())


def _has_unhealthy_new_target(observed: Observed) -> bool:
    unhealthy = {target for target, health in observed.health.items() if health.state == "unhealthy"}
    return not unhealthy.isdisjoint(observed.wanted.resolution.selected())


def _advance(clock: KeepClock | None, observed: Observed) -> KeepClock | None:
    """Restart the count while AWS is still registering a new target, which has then had no chance to be healthy."""
    if clock is None or observed.now >= clock.began_at + LONGEST_REGISTRATION:
        return clock
    registering = {target for target, health in observed.health.items() if health.registering}
    if registering.isdisjoint(observed.wanted.resolution.targets):
        return clock
    return KeepClock(clock.began_at, counts_from=observed.now)


# Rejected targets that are tried again within the pass. All the others are tried by the next one.


def retry_with_node_zone(rejected: Mapping[Target, AwsError]) -> list[Target]:
    """The targets to register again, if the group has refused the zone `all`."""
    if any("Availability Zone" in error.message for error in rejected.values()):
        return list(rejected)
    return []


def retry_after_deregistration(plan: TargetPlan, rejected: Mapping[Target, AwsError]) -> list[Target]:
    """The targets to register again, once the plan's last deregistration has made room at a quota."""
    if not plan.deregister_last:
        return []
    return [target for target, error in rejected.items() if error.over_quota]


# A binding that is being deleted


def plan_deletion(observed: ObservedDeletion) -> Targets:
    """The targets that a deleted binding deregisters."""
    if is_left_to_heir(observed):
        return {}
    leaving = set(observed.registered)
    for record in (observed.ours, observed.own_targets):
        if record is not None:
            leaving.intersection_update(record)
    return {target: observed.registered[target] for target in leaving}


def is_left_to_heir(observed: ObservedDeletion) -> bool:
    """Whether another binding goes on filling the group, and so decides about all its targets."""
    heirs = [binding for binding in observed.same_group if not binding.deleting]
    # A ledger is in the binding's own namespace, so it is believed only where the group is really shared.
    is_shared = observed.ours is not None and all(heir.spec.multi_cluster_target_group for heir in heirs)
    return bool(heirs) and not is_shared
