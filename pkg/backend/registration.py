"""Registering and deregistering targets, in batched calls in which one bad target fails alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from pkg.aws.client import Aws, batches
from pkg.aws.errors import AwsError
from pkg.aws.targets import BATCH, TargetInventory
from pkg.backend.planner import Targets
from pkg.model.stack import Target


def _blames_a_target(error: AwsError) -> bool:
    return error.code in ("InvalidTarget", "ValidationError") or error.over_quota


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
        if error.code == "TooManyTargets":  # as many as fit are registered, and the rest need no call
            half, rest = dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])
            rejected = _isolating(write, half)
            is_full = any(other.code == error.code for other in rejected.values())
            return rejected | (dict.fromkeys(rest, error) if is_full else _isolating(write, rest))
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
            self.inventory.invalidate(self.arn)

    def _each(
        self, write: Callable[[Aws, str, Targets], None], targets: Targets, calls: list[list[Target]]
    ) -> dict[Target, AwsError]:
        rejected: dict[Target, AwsError] = {}
        for call in calls:
            rejected |= _isolating(
                lambda some: write(self.aws, self.arn, some), {target: targets[target] for target in call}
            )
        return rejected
