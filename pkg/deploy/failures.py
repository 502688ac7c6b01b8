"""What has failed for a stack: who is told, when it is tried again, and who is set aside meanwhile.

The graph lets independent changes go on past a failure. But members of a group also share writes, such as the one that
orders a listener's rules. When one member's failure is in the way of those, the stack is built again with that member
set aside: it keeps what it has, as a broken member does, and the others' plan no longer has its changes.

A change may carry the settings of several members, and AWS does not say whose it refused. Then the suspects are set
aside in turn, the newest first, until the change succeeds.

These are frozen values. Each method returns the next one.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pkg.aws.errors import AwsError
from pkg.deploy.change import Change, Verb
from pkg.k8s.api import ApiError
from pkg.model.owner import Owner, Owners, owned_by
from pkg.model.problems import ConfigError, Obstacle
from pkg.runtime.clock import backoff

_FIRST_RETRY = 20.0
_LONGEST_RETRY = 60.0
_LONGEST_RETRY_IN_USE = 5.0
_IN_USE_PATIENCE = 120.0  # a deleted load balancer's network interfaces linger
_LONGEST_RETRY_AT_A_QUOTA = 600.0  # each such try makes and removes a member's first rules
_TRANSIENT_PATIENCE = 5.0  # an error that should pass, and has not by then, no longer delays other members


def is_transient(error: Exception) -> bool:
    return isinstance(error, AwsError | ApiError) and error.transient


def _is_throttling(error: Exception) -> bool:
    return isinstance(error, AwsError) and error.throttled


def _is_in_use(error: Exception) -> bool:
    return isinstance(error, AwsError) and error.in_use


@dataclass(frozen=True)
class Failure:
    attempt: str  # such as "create rule host example.com on 443"
    error: Exception
    owners: Owners
    since: float
    optional: bool = False  # as the change has them
    cleanup: bool = False
    tries: int = 0
    retry_at: float = 0
    met_in_this_pass: bool = False
    set_aside: Owners = ()  # the present suspects
    other_suspects: tuple[Owners, ...] = ()  # their turn comes if the present ones prove innocent
    guilty: Owners = ()  # set aside for an earlier failure of the same change
    suspects_exhausted: bool = False  # it has failed without each of them, so until the retry nobody is set aside

    @property
    def owners_to_tell(self) -> Owners:
        return owned_by(*self.guilty, *(self.set_aside or self.owners))

    @property
    def left_out(self) -> set[Owner]:
        return {*self.guilty, *self.set_aside}

    @property
    def over_quota(self) -> bool:
        return isinstance(self.error, AwsError) and self.error.over_quota

    @property
    def is_refusal(self) -> bool:
        """Whether what was asked for is at fault, and not our permissions or the state of the world."""
        if isinstance(self.error, Obstacle):
            return self.attempt.startswith(Verb.CREATE)
        if isinstance(self.error, AwsError):
            return self.error.refused
        return not is_transient(self.error)

    def is_worth_a_warning(self, now: float) -> bool:
        if self.cleanup and _is_in_use(self.error):
            return now - self.since > _IN_USE_PATIENCE
        return not _is_throttling(self.error)

    def explained(self) -> Obstacle:
        """Returns what its owners are told."""
        error = self.error
        if isinstance(error, Obstacle):
            return error
        if not self.is_refusal:
            return ConfigError(f"could not {self.attempt}: {error}", "It is tried again")
        if isinstance(error, ApiError):
            return ConfigError(f"the API server refused to {self.attempt}: {error}", "Correct that")
        remedy = "Have the quota raised, or use fewer" if self.over_quota else "Correct the setting that it names"
        return ConfigError(f"AWS refused to {self.attempt}: {error}", remedy)

    def seconds_until_next_try(self) -> float:
        if _is_in_use(self.error):
            return backoff(self.tries, 0.5, _LONGEST_RETRY_IN_USE)
        if is_transient(self.error):
            return backoff(self.tries, 0.1, _FIRST_RETRY)
        if not self.is_refusal:
            return _FIRST_RETRY
        return backoff(self.tries, _FIRST_RETRY, _LONGEST_RETRY_AT_A_QUOTA if self.over_quota else _LONGEST_RETRY)


@dataclass(frozen=True)
class Failures:
    """All those of one stack."""

    by_attempt: Mapping[Hashable, Failure] = field(default_factory=dict)
    asked: Mapping[Owner, object] = field(default_factory=dict)  # what each object asked for when they happened
    now: float = 0  # when the present pass began

    def __iter__(self) -> Iterator[Failure]:
        return iter(self.by_attempt.values())

    def __bool__(self) -> bool:
        return bool(self.by_attempt)

    @property
    def set_aside(self) -> dict[Owner, bool]:
        """As `Exclusions.set_aside` takes it."""
        takes_back: dict[Owner, bool] = {}
        for failure in self:
            for owner in (*failure.guilty, *failure.set_aside):
                takes_back[owner] = takes_back.get(owner, False) or failure.over_quota
        return takes_back

    def knows(self, change: Change) -> bool:
        return _key(change) in self.by_attempt

    def error_if_not_due(self, change: Change) -> Exception | None:
        """Returns the last error of a change that is not to be tried again yet."""
        failure = self.by_attempt.get(_key(change))
        if failure is None or failure.set_aside or failure.owners != change.owners:
            return None
        return failure.error if failure.met_in_this_pass or self.now < failure.retry_at else None

    def may_be_due_to_old_reads(self, now: float) -> bool:
        """Whether a change is due again that may have failed because AWS is not as we last read it."""
        due = (failure.error for failure in self if now >= failure.retry_at and not failure.cleanup)
        return any(isinstance(error, AwsError) and error.transient and not error.throttled for error in due)

    def seconds_until_retry(self, now: float) -> float | None:
        return min((max(0.05, failure.retry_at - now) for failure in self), default=None)

    def at_start_of_pass(self, asked: Mapping[Owner, object], now: float) -> "Failures":
        """Forgets each failure whose owner has been edited, and lets back in the members whose retry is due."""
        kept = {}
        for key, failure in self.by_attempt.items():
            if any(self.asked.get(owner) != asked.get(owner) for owner in failure.owners_to_tell or asked):
                continue
            if now >= failure.retry_at:
                failure = replace(failure, set_aside=(), guilty=(), suspects_exhausted=False)
            # The change of a member that is set aside will not be planned, so its failure must not seem to be over.
            kept[key] = replace(failure, met_in_this_pass=bool(failure.set_aside))
        return Failures(kept, asked, now)

    def at_end_of_pass(self) -> "Failures":
        """Forgets each failure that the pass has not met."""
        met = {key: failure for key, failure in self.by_attempt.items() if failure.met_in_this_pass}
        return replace(self, by_attempt=met)

    def after_success(self, change: Change) -> "Failures":
        """Room that a working member has given up may be what a refused one lacked, so that one is tried sooner."""
        if not (self and change.frees and change.owners):
            return self
        if any(owner in failure.owners_to_tell for failure in self for owner in change.owners):
            return self
        soon = self.now + _FIRST_RETRY
        sooner = {
            key: replace(failure, retry_at=min(failure.retry_at, soon))
            for key, failure in self.by_attempt.items()
            if failure.over_quota
        }
        return replace(self, by_attempt={**self.by_attempt, **sooner})

    def after_failure(
        self, change: Change, error: Exception, *, is_in_the_way: bool, separable: Sequence[Owner]
    ) -> tuple["Failures", bool]:
        """Enters a failed change. Also returns whether other members are now set aside for it than before.

        `separable` are the members that the stack can be built without, oldest first.
        """
        key = _key(change)
        failure = self._counted(key, str(change), error, change.owners)
        failure = replace(failure, optional=change.optional, cleanup=change.cleanup)
        left_out_before = failure.left_out
        may_yet_pass = self.now - failure.since < _TRANSIENT_PATIENCE or _is_throttling(error)
        if not (is_transient(error) and may_yet_pass):
            failure = _with_next_suspects(failure, change, is_in_the_way, separable)
            if failure.set_aside and is_transient(error):
                failure = replace(failure, retry_at=self.now + _FIRST_RETRY)
        return self._with(key, failure), failure.left_out != left_out_before

    def after_refusal(self, owner: Owner, attempt: str, error: Exception) -> "Failures":
        """Sets aside a member that cannot be deployed at all."""
        key = attempt, owner
        return self._with(key, replace(self._counted(key, attempt, error, (owner,)), set_aside=(owner,)))

    def _counted(self, key: Hashable, attempt: str, error: Exception, owners: Owners) -> Failure:
        """Returns the failure with this try counted, unless it came early or is not the pass's first."""
        failure = self.by_attempt.get(key) or Failure(attempt, error, owners, since=self.now)
        if not failure.met_in_this_pass and self.now >= failure.retry_at:
            failure = replace(failure, tries=failure.tries + 1, error=error)
            failure = replace(failure, retry_at=self.now + failure.seconds_until_next_try())
        return replace(failure, attempt=attempt, error=error, met_in_this_pass=True)

    def _with(self, key: Hashable, failure: Failure) -> "Failures":
        return replace(self, by_attempt={**self.by_attempt, key: failure})


def _with_next_suspects(failure: Failure, change: Change, is_in_the_way: bool, separable: Sequence[Owner]) -> Failure:
    if failure.set_aside and set(change.owners) - set(failure.owners):
        # The change now has the setting of somebody else. So those who were set aside had a bad one too.
        failure = replace(failure, guilty=failure.guilty + failure.set_aside, set_aside=())
    suspects = failure.other_suspects
    if not failure.set_aside and not failure.suspects_exhausted:
        suspects = _suspects_in_turn(change, separable) if is_in_the_way else ()
    # Somebody must be left to build the stack for.
    members = {*separable, *failure.set_aside}
    suspects = tuple(group for group in suspects if set(group) < members)
    set_aside = suspects[0] if suspects else ()
    return replace(
        failure,
        set_aside=set_aside,
        other_suspects=suspects[1:],
        suspects_exhausted=failure.suspects_exhausted or (bool(failure.set_aside) and not suspects),
        owners=owned_by(*failure.owners, *change.owners) if set_aside else change.owners,
    )


def _suspects_in_turn(change: Change, separable: Sequence[Owner]) -> tuple[Owners, ...]:
    """The newest member is the likeliest cause. If no one setting is, all of them together may be."""
    groups = [group for group in change.suspects or [change.owners] if set(group) <= set(separable)]
    groups.sort(key=lambda group: (len(group), -max(map(separable.index, group), default=0)))
    everyone = owned_by(*itertools.chain(*groups))
    return tuple(dict.fromkeys(group for group in (*groups, everyone) if group))


def _key(change: Change) -> Hashable:
    """Tells one attempt from another. A change with suspects stays the same while they are set aside in turn."""
    if change.fault and change.part:
        return change.noun, change.part, change.owners
    is_told_by_owners = change.verb is Verb.UPDATE and not change.suspects
    return str(change), change.part, change.owners if is_told_by_owners else None
