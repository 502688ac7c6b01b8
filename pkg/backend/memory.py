"""What one pass over a binding hands to the next. It is not stored: a new leader starts with none."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pkg.aws.errors import AwsError
from pkg.backend.old_targets import KeepClock, SeenTarget
from pkg.model.stack import Target


@dataclass(frozen=True)
class BindingMemory:
    in_sync_with: frozenset[Target] | None = None  # the wanted targets, if the last pass left just those in AWS
    potentially_ready_passes: int = 0  # passes in a row whose endpoints were ahead of the pod cache
    rejected: Mapping[Target, AwsError] = field(default_factory=dict)  # those that AWS last refused to register
    needs_node_zone: bool = False  # the group has refused the zone `all`
    seen: Mapping[Target, SeenTarget] = field(default_factory=dict)
    never_seen: frozenset[Target] | None = None  # registered before the first pass, and not selected since
    keep_clock: KeepClock | None = None  # set while old targets are kept
    foreign_polls: int = 0  # passes in a row that have waited for a new binding's first healthy target
    last_write_at: float = 0  # monotonic
    debounce: float = 0  # the pause that followed the last write
