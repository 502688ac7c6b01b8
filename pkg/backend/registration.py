"""Registering and deregistering targets, in batched calls in which one bad target fails alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from pkg.aws.client import Aws, batches
from pkg.aws.errors import AwsError
from pkg.aws.targets import BATCH, TargetInventory
from pkg.model.stack import Target
from pkg.model.targets import Targets

Rejections = dict[Target, AwsError]


@dataclass(frozen=True)
class Registrar:
    aws: Aws
    inventory: TargetInventory
    arn: str

    def registered(self) -> Targets:
        return self.inventory.registered(self.aws, self.arn)

    def register(self, targets: Targets, alone: Collection[Target] = ()) -> Rejections:
        """Register targets, and return those that AWS has rejected. Each that is in `alone` gets a call of its own."""
        calls = list(batches([target for target in targets if target not in alone], BATCH))
        calls += [[target] for target in targets if target in alone]
        rejected: Rejections = {}
        for call in calls:
            rejected |= _write_or_split(partial(self.inventory.register, self.aws, self.arn), _part(targets, call))
        return rejected

    def deregister(self, targets: Targets) -> None:
        """Deregister targets. If AWS rejects one, it was not there, and so the group is to be read again."""
        rejected: Rejections = {}
        for call in batches(list(targets), BATCH):
            rejected |= _write_or_split(partial(self.inventory.deregister, self.aws, self.arn), _part(targets, call))
        if rejected:
            self.inventory.invalidate(self.arn)


def _write_or_split(write: Callable[[Targets], None], targets: Targets) -> Rejections:
    """Make one call. AWS refuses a whole call for one bad target, so a refused call is split until that is alone."""
    try:
        write(targets)
    except AwsError as error:
        if not _blames_a_target(error):
            raise
        if len(targets) == 1:
            return dict.fromkeys(targets, error)
        if error.code == "TooManyTargets":
            return _write_as_many_as_fit(write, targets, error)
        suspected = [target for target in targets if f"'{target.id}'" in error.message]
        if not 0 < len(suspected) < len(targets):  # the message does not help
            suspected = list(targets)[: len(targets) // 2]
        others = [target for target in targets if target not in suspected]
        return _write_or_split(write, _part(targets, others)) | _write_or_split(write, _part(targets, suspected))
    return {}


def _write_as_many_as_fit(write: Callable[[Targets], None], targets: Targets, too_many: AwsError) -> Rejections:
    middle = len(targets) // 2
    first_half = _part(targets, list(targets)[:middle])
    second_half = _part(targets, list(targets)[middle:])
    rejected = _write_or_split(write, first_half)
    if any(error.code == too_many.code for error in rejected.values()):
        return rejected | dict.fromkeys(second_half, too_many)  # the group is full, so these need no call
    return rejected | _write_or_split(write, second_half)


def _blames_a_target(error: AwsError) -> bool:
    return error.code in ("InvalidTarget", "ValidationError") or error.over_quota


def _part(targets: Targets, chosen: Collection[Target]) -> Targets:
    return {target: targets[target] for target in chosen}
