"""What has failed for a stack: who is told, when it is tried again, and who is set aside meanwhile.

The graph lets independent changes go on past a failure. But members of a group also share writes, such as the one that
orders a listener's rules. When one member's failure is in the way of those, the stack is built again with that member
set aside: it keeps what it has, as a broken member does, and the others' plan no longer holds its changes.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pkg.aws.errors import AwsError
from pkg.deploy.plan.change import Change, Verb
from pkg.k8s.api import ApiError
from pkg.model.owner import Owner, Owners, owned_by
from pkg.model.problems import ConfigError
from pkg.runtime.clock import backoff

_FIRST_RETRY = 20.0
_LONGEST_RETRY = 60.0
_LONGEST_RETRY_IN_USE = 5.0
_IN_USE_PATIENCE = 120.0  # a deleted load balancer's network interfaces linger
_LONGEST_RETRY_AT_A_QUOTA = 600.0  # each such try makes and removes a member's first rules
_TRANSIENT_PATIENCE = 5.0  # an error that should pass and has not by then no longer holds up others


def is_transient(error: Exception) -> bool:
    return isinstance(error, AwsError | ApiError) and error.transient


@dataclass
class Failure:
    attempt: str  # such as "create rule host example.com on 443"
    error: Exception
    owners: Owners
    since: float
    optional: bool = False
    cleanup: bool = False
    tries: int = 0
    retry_at: float = 0
    set_aside: Owners = ()
    untried: list[Owners] = field(default_factory=list)  # other suspects, should these prove innocent
    guilty: Owners = ()  # set aside for an earlier failure of the same change
    seen: bool = True  # in this pass
    all_cleared: bool = False  # it has failed without each of the suspects, so until the retry nobody is set aside

    @property
    def told(self) -> Owners:
        return owned_by(*self.guilty, *(self.set_aside or self.owners))

    def is_worth_a_warning(self, now: float) -> bool:
        if isinstance(self.error, AwsError) and self.error.in_use and self.cleanup:
            return now - self.since > _IN_USE_PATIENCE
        return not _is_throttling(self.error)

    @property
    def over_quota(self) -> bool:
        return isinstance(self.error, AwsError) and self.error.over_quota

    @property
    def is_refusal(self) -> bool:
        """What was asked for is at fault, and not our permissions or the state of the world."""
        error = self.error
        if isinstance(error, ConfigError):
            return self.attempt.startswith(Verb.CREATE)
        return error.refused if isinstance(error, AwsError) else not is_transient(error)

    def explained(self) -> ConfigError:
        error = self.error
        if isinstance(error, ConfigError):
            return error
        if not self.is_refusal:
            return ConfigError(f"could not {self.attempt}: {error}", "It is tried again")
        if isinstance(error, ApiError):
            return ConfigError(f"the API server refused to {self.attempt}: {error}", "Correct that")
        remedy = "Have the quota raised, or use fewer" if self.over_quota else "Correct the setting that it names"
        return ConfigError(f"AWS refused to {self.attempt}: {error}", remedy)


class Failures:
    """For one stack. It is lost with the leadership, which costs one more try of each."""

    def __init__(self) -> None:
        self._failures: dict[Hashable, Failure] = {}
        self._asked: Mapping[Owner, object] = {}
        self._what_is_asked: Callable[[], Mapping[Owner, object]] = dict
        self._now = 0.0

    def __iter__(self) -> Iterator[Failure]:
        return iter(self._failures.values())

    def begin_pass(self, asked: Callable[[], Mapping[Owner, object]], now: float) -> None:
        """`asked` gives what each object asks for. Only an owner's own edit ends the wait for a retry."""
        self._now = now
        before, self._asked = self._asked, asked() if self._failures else {}
        self._what_is_asked = asked
        for key, failure in list(self._failures.items()):
            if any(before.get(owner) != self._asked.get(owner) for owner in failure.told or self._asked):
                del self._failures[key]
            elif now >= failure.retry_at:
                failure.set_aside = failure.guilty = ()
                failure.all_cleared = False
            failure.seen = bool(failure.set_aside)

    def end_pass(self) -> None:
        self._failures = {key: failure for key, failure in self._failures.items() if failure.seen}
        if self._failures and not self._asked:
            self._asked = self._what_is_asked()
        self._what_is_asked = dict

    @property
    def set_aside(self) -> dict[Owner, bool]:
        """As `Context.set_aside` takes it."""
        owners: dict[Owner, bool] = {}
        for failure in self:
            for owner in (*failure.guilty, *failure.set_aside):
                owners[owner] = owners.get(owner, False) or failure.over_quota
        return owners

    def blames_our_view(self, now: float) -> bool:
        """Whether a change is due again that may have failed because AWS is not as we last read it."""
        return any(
            isinstance(failure.error, AwsError) and failure.error.transient and not failure.error.throttled
            for failure in self
            if now >= failure.retry_at and not failure.cleanup
        )

    def note_made(self, change: Change) -> None:
        """Room that a working member has given up may be what a refused one lacked."""
        if change.frees and change.owners and all(set(change.owners).isdisjoint(one.told) for one in self):
            for failure in self:
                if failure.over_quota:
                    failure.retry_at = min(failure.retry_at, self._now + _FIRST_RETRY)

    def knows(self, change: Change) -> bool:
        return _key(change) in self._failures

    def not_due(self, change: Change) -> Exception | None:
        failure = self._failures.get(_key(change))
        if failure and not failure.set_aside and (failure.seen or self._now < failure.retry_at):
            return failure.error if failure.owners == change.owners else None
        return None

    def record(self, change: Change, error: Exception, *, is_in_the_way: bool, separable: Sequence[Owner]) -> bool:
        """Returns whether other members are now set aside than before."""
        failure = self._note(_key(change), str(change), error, change.owners)
        failure.optional = change.optional
        failure.cleanup = change.cleanup
        before = {*failure.guilty, *failure.set_aside}
        if is_transient(error) and (self._now - failure.since < _TRANSIENT_PATIENCE or _is_throttling(error)):
            return False
        if failure.set_aside and set(change.owners) - set(failure.owners):  # the same change, with another's setting
            failure.guilty += failure.set_aside
            failure.set_aside = ()
        if not failure.set_aside and not failure.all_cleared:
            suspects = [group for group in change.suspects or [change.owners] if set(group) <= set(separable)]
            # The newest member is the likeliest cause. If no one setting is, all of them together may be.
            suspects.sort(key=lambda group: (len(group), -max(map(separable.index, group), default=0)))
            everyone = owned_by(*itertools.chain(*suspects))
            failure.untried = list(dict.fromkeys(filter(None, [*suspects, everyone]))) if is_in_the_way else []
        failure.untried = [group for group in failure.untried if set(group) < {*separable, *failure.set_aside}]
        failure.all_cleared |= bool(failure.set_aside) and not failure.untried
        failure.set_aside = failure.untried.pop(0) if failure.untried else ()
        failure.owners = owned_by(*failure.owners, *change.owners) if failure.set_aside else change.owners
        if failure.set_aside and is_transient(error):
            failure.retry_at = self._now + _FIRST_RETRY
        return before != {*failure.guilty, *failure.set_aside}

    def refuse(self, owner: Owner, attempt: str, error: Exception) -> None:
        """For a member that cannot be deployed at all."""
        self._note((attempt, owner), attempt, error, (owner,)).set_aside = (owner,)

    def _note(self, key: Hashable, attempt: str, error: Exception, owners: Owners) -> Failure:
        failure = self._failures.get(key)
        if failure is None:
            failure = self._failures[key] = Failure(attempt, error, owners, self._now, seen=False)
        if not failure.seen and self._now >= failure.retry_at:
            failure.tries += 1
            failure.error = error
            failure.retry_at = self._now + self._delay(failure)
        failure.attempt = attempt
        failure.error = error
        failure.seen = True
        return failure

    def _delay(self, failure: Failure) -> float:
        if isinstance(failure.error, AwsError) and failure.error.in_use:
            return backoff(failure.tries, 0.5, _LONGEST_RETRY_IN_USE)
        if is_transient(failure.error):
            return backoff(failure.tries, 0.1, _FIRST_RETRY)
        if not failure.is_refusal:
            return _FIRST_RETRY
        return backoff(failure.tries, _FIRST_RETRY, _LONGEST_RETRY_AT_A_QUOTA if failure.over_quota else _LONGEST_RETRY)

    def seconds_until_retry(self, now: float) -> float | None:
        return min((max(0.05, failure.retry_at - now) for failure in self), default=None)


def _key(change: Change) -> Hashable:
    """A change with suspects stays the same change while they are set aside in turn."""
    if change.fault and change.part:
        return change.noun, change.part, change.owners
    return str(change), change.part, change.suspects == () and change.verb is Verb.UPDATE and change.owners


def _is_throttling(error: Exception) -> bool:
    return isinstance(error, AwsError) and error.throttled
