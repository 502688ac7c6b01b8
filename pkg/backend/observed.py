"""What a pass has read about one binding: the input of `plan`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pkg.backend.resolver import Backend, BackendMissing, Resolution
from pkg.k8s.bindings import Binding
from pkg.k8s.pods import Pod
from pkg.model.stack import Permission, Target
from pkg.model.targets import Health, Role, Targets


@dataclass(frozen=True)
class Wanted:
    """What the cluster asks for."""

    binding: Binding  # with what its spec leaves out filled in from AWS
    resolution: Resolution
    backend_missing: BackendMissing | None = None  # with it, the resolution is empty
    server_ids: Mapping[Target, str] = field(default_factory=dict)  # only for a QUIC group
    without_server_id: Mapping[Target, Pod] = field(default_factory=dict)  # these cannot be registered


@dataclass(frozen=True)
class InheritedRules:
    """The node rules at the first sight of one of upstream's bindings."""

    asked: Collection[Permission] = ()  # the rules that all the bindings' specs call for
    unasked: Collection[tuple[str, Permission]] = ()  # by security group: rules in AWS that go beyond those
    ports_in_use: Mapping[str, Collection[int]] = field(default_factory=dict)  # by security group, for this binding


@dataclass(frozen=True)
class Observed:
    """What the cluster asks for, and what the target group has."""

    wanted: Wanted
    registered: Targets
    now: float  # monotonic
    ours: Collection[Target] | None = None  # from the ledger of a multi-cluster group; otherwise all are ours
    is_audit: bool = False  # `registered` was read afresh, to find drift
    old_targets: Mapping[Target, Backend] = field(default_factory=dict)  # no longer wanted, and still running
    unexplained: Collection[Target] = ()  # those of `old_targets` whose pods are unknown, and only may be running
    health: Mapping[Target, Health] = field(default_factory=dict)  # read only if `plan.needs_health` says so
    health_may_be_old: bool = False  # a new target that is shown as healthy may not be
    role: Role | None = None  # read only if `plan.needs_role` says so
    is_first_sight: bool = False  # the binding is upstream's, and the takeover guard has not judged it yet
    inherited_rules: InheritedRules = InheritedRules()  # read only at first sight


@dataclass(frozen=True)
class ObservedDeletion:
    """What matters for a binding that is being deleted."""

    arn: str = ""  # empty if the target group cannot be found
    same_group: Sequence[Binding] = ()  # all the bindings that name it
    ours: Collection[Target] | None = None  # as in `Observed`
    own_targets: Collection[Target] | None = None  # what it has registered, if it is still new
    registered: Targets = field(default_factory=dict)  # not read if `plan.is_left_to_heir` says so
