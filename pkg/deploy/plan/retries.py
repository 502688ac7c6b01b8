"""Which failed changes are tried again in this pass."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.context import Build, Standing
from pkg.deploy.change import Change, Verb
from pkg.deploy.history import History
from pkg.model.owner import UNKNOWN_OWNER, Owner, Owners
from pkg.model.problems import ConfigError

_MOST_REPEATS = 2  # of one update in one pass


def after_first_build(history: History, build: Build, now: float) -> History:
    """A failed change waits for its retry, unless its own owner has been edited. A neighbour's edit does not count."""
    asked = asked_by_each(build) if history.failures else {}
    history = dataclasses.replace(
        history,
        failures=history.failures.at_start_of_pass(asked, now),
        had_waiting_member=history.had_waiting_member or bool(build.objects(Standing.WAITING)),
    )
    return history.with_progress(first_build=build)


def not_due(changes: Sequence[Change], history: History) -> dict[Change, Exception]:
    """Returns the changes that are not to be tried now, each with the error that stands for it."""
    repeats = Counter(_signature(change) for change in history.progress.made if change.verb is Verb.UPDATE)
    errors: dict[Change, Exception] = {}
    for change in changes:
        if repeats and repeats[_signature(change)] >= _MOST_REPEATS:
            wrong = f"AWS takes the call to {change}, and then shows other values"
            errors[change] = ConfigError(wrong, "Write them as AWS does")
        elif history.failures and (error := history.failures.error_if_not_due(change)):
            errors[change] = error
    return errors


def _signature(change: Change) -> tuple[str, str]:
    return str(change), repr(change.fields)


def separable(build: Build) -> Owners:
    """Returns the members that may be set aside.

    One must always be left. If the stack has other objects, an unknown owner stands for those, so that even the last
    working member can be set aside.
    """
    has_others = any(owner not in build.separable for owner in build.standings)
    return (*build.separable, UNKNOWN_OWNER) if has_others else build.separable


def asked_by_each(build: Build) -> dict[Owner, object]:
    """Returns what each object asks for, in a form that does not change with its neighbours."""
    stack = build.stack
    if stack is None:
        return {}
    of_member: dict[Owner, list[object]] = {owner: [build.members.get(owner)] for owner in build.separable}
    shared: list[object] = [stack.security_groups, stack.unprotected]
    for balancer in stack.load_balancers:
        listeners = tuple(replace(listener, rules=()) for listener in balancer.listeners)
        shared.append(replace(balancer, listeners=listeners))
    for listener in stack.listeners():
        for rule in (*listener.rules, listener.default_rule):
            of_member.get(rule.owner, shared).append(replace(rule, priority=0))
    for group in stack.target_groups:
        of_member.get(group.owner, shared).append(group)
    for resource in stack.others:
        of_member.get(getattr(resource, "owner", UNKNOWN_OWNER), shared).append(replace(resource, arn=""))
    return {**dict.fromkeys(build.standings, shared), **of_member}
