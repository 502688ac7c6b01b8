"""Registering and deregistering targets: a pure diff, and batched calls in which one bad target fails alone."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from pkg.aws.client import Aws, batches
from pkg.aws.errors import AwsError
from pkg.aws.targets import BATCH, Placement, TargetInventory
from pkg.backend.resolver import Resolution
from pkg.model.stack import Target

Targets = dict[Target, Placement]


@dataclass(frozen=True)
class TargetDiff:
    leave_first: Targets  # terminating, or to be registered again with another QUIC server id
    join: list[Target]
    leave: Targets

    def __bool__(self) -> bool:
        return bool(self.leave_first or self.join or self.leave)


def diff_targets(
    resolution: Resolution, server_ids: Mapping[Target, str], registered: Targets, ours: Collection[Target] | None
) -> TargetDiff:
    """`ours` are the targets that we may deregister; None is all."""
    outdated = {
        t for t, server_id in server_ids.items() if t in registered and registered[t].quic_server_id != server_id
    }
    unwanted = registered.keys() - resolution.targets.keys() - resolution.kept
    if ours is not None:
        unwanted &= set(ours)
    first = (unwanted & resolution.terminating) | outdated
    return TargetDiff(
        {target: registered[target] for target in first},
        sorted((resolution.targets.keys() - registered.keys()) | outdated),
        {target: registered[target] for target in unwanted - first},
    )


def _blames_a_target(error: AwsError) -> bool:
    return error.code in ("InvalidTarget", "ValidationError")


def _isolating(write: Callable[[Targets], None], targets: Targets) -> dict[Target, AwsError]:
    """AWS refuses a whole call for one target, so a refused call is halved."""
    try:
        write(targets)
    except AwsError as error:
        if not _blames_a_target(error):
            raise
        if len(targets) == 1:
            return dict.fromkeys(targets, error)
        items = list(targets.items())
        named = {target: placement for target, placement in items if f"'{target.id}'" in error.message}
        first = named if 0 < len(named) < len(items) else dict(items[: len(items) // 2])
        return _isolating(write, {t: p for t, p in items if t not in first}) | _isolating(write, first)
    return {}


@dataclass(frozen=True)
class Registrar:
    aws: Aws
    inventory: TargetInventory
    arn: str

    def registered(self) -> Targets:
        return self.inventory.registered(self.aws, self.arn)

    def register(self, targets: Targets, suspects: Collection[Target] = ()) -> dict[Target, AwsError]:
        """Returns those that AWS rejected. `suspects` were rejected before, and each gets a call of its own."""
        calls = list(batches([target for target in targets if target not in suspects], BATCH))
        calls += [[target] for target in targets if target in suspects]
        return self._each(self.inventory.register, targets, calls)

    def deregister(self, targets: Targets) -> None:
        """One that AWS rejects is not there to be deregistered."""
        if self._each(self.inventory.deregister, targets, list(batches(list(targets), BATCH))):
            self.inventory.forget(self.arn)

    def _each(
        self, write: Callable[[Aws, str, Targets], None], targets: Targets, calls: list[list[Target]]
    ) -> dict[Target, AwsError]:
        rejected: dict[Target, AwsError] = {}
        for call in calls:
            rejected |= _isolating(
                lambda some: write(self.aws, self.arn, some), {target: targets[target] for target in call}
            )
        return rejected
