"""When our copy of a stack cannot be trusted, and what is done about it.

AWS's reads can lag its writes by up to LONGEST_LAG. A write whose answer we have had is no problem, since the inventory
lays it over what a read shows (`pkg.aws.recent`). These are the other cases:

    Sign                                                   Remedy
    the audit, or a binding has met drift                  read now
    a user has edited what the stack is built from         read its listeners and rules
    the load balancer is somebody else's                   read at every pass
    other clusters are invited to it                       read its listeners and rules at every pass
    a change failed for a reason that we cannot explain    read before anybody is blamed, and before each retry
    a read finds that a resource has gone                  read the whole stack
    the planner is about to delete, or to let go           read now, unless this pass has
    a write's answer was lost                              read again after the lag; keep the finalizers until then
    the last leader may have written just before we read   the same
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pkg.aws.errors import AwsError
from pkg.aws.live import LiveStack
from pkg.aws.recent import LONGEST_LAG
from pkg.deploy.failures import Failures
from pkg.deploy.kind import ResourceKind, StackType
from pkg.model.stack import LoadBalancer


@dataclass
class Handover:
    """What an earlier leader may have done to a stack that our first reads do not show. Each doubt is used up once."""

    had_earlier_leader: bool = False  # that matters when we let go of an object
    was_interrupted: bool = False  # it may have been in the middle of a change, which matters at once


@dataclass(frozen=True)
class Trigger:
    """Why a pass may have to read afresh."""

    handover: Handover
    audit: bool = False
    drifted: bool = False  # a read elsewhere has shown that AWS is not as we think
    edited: bool = False


def at_start_of_pass(live: LiveStack, stack_type: StackType, trigger: Trigger, failures: Failures, now: float) -> None:
    """Marks the stack as stale if anything calls for a fresh read."""
    inventory, handover = stack_type.inventory, trigger.handover
    if handover.was_interrupted and now < inventory.loaded_at + LONGEST_LAG:
        live.doubt(since=inventory.loaded_at)
    handover.was_interrupted = False

    is_reread_due = live.reread_at is not None and now >= live.reread_at
    if is_reread_due and live.incomplete:
        for kind in stack_type.kinds:
            kind.await_unseen_write()
        if handover.had_earlier_leader:
            inventory.resurvey_once_settled()
            handover.had_earlier_leader = False

    live.routing_stale |= trigger.edited or bool(live.shared_balancers)
    was_asked_for = trigger.audit or trigger.drifted
    if was_asked_for or is_reread_due or stack_type.is_guest or failures.may_be_due_to_old_reads(now):
        live.stale = True


def after_unexplained_failure(live: LiveStack, kinds: Sequence[ResourceKind], *, is_fresh: bool) -> None:
    for kind in kinds:
        kind.doubt_reads()
    if not is_fresh:
        live.stale = True


def after_failed_health_read(live: LiveStack, arn: str, error: AwsError) -> None:
    """A target group that we have only just made may not show yet. Any other that is not found has gone."""
    if error.not_found and arn in live and arn not in live.recent.current():
        live.stale = True


def after_failed_detail_read(live: LiveStack, error: AwsError, *, is_fresh: bool) -> None:
    if error.not_found and not is_fresh:
        live.stale = True


def after_creation(live: LiveStack, stack_type: StackType, handover: Handover, now: float) -> None:
    """What a new leader has found missing, the last one may have made just before. There may now be two."""
    loaded_at = stack_type.inventory.loaded_at
    if handover.had_earlier_leader and now < loaded_at + LONGEST_LAG:
        live.doubt(since=loaded_at)


def before_letting_go(live: LiveStack, stack_type: StackType, handover: Handover, now: float) -> None:
    """An object's finalizer must outlast whatever the last leader made for it, even if our first reads missed that."""
    loaded_at = stack_type.inventory.loaded_at
    is_teardown = not live.of(LoadBalancer)
    if handover.had_earlier_leader and (is_teardown or now < loaded_at + LONGEST_LAG):
        live.doubt(since=loaded_at)
