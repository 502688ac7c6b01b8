"""What the leader remembers about a stack, from round to round and from pass to pass.

It is lost with the leadership. That is safe, because it only decides how soon something is tried: whatever must
survive is in AWS, on the objects, or in the stored state. It is a frozen value, which `plan` and `conclude` replace.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pkg.building.context import Build, Exclusions
from pkg.deploy.change import Change
from pkg.deploy.failures import Failures
from pkg.deploy.quotas import Limits
from pkg.model.judge.case import Breach
from pkg.model.owner import Owner
from pkg.model.problems import Problem


@dataclass(frozen=True)
class Hold:
    """The takeover guard's reason for leaving a stack as it is."""

    changes: Sequence[Change]
    differences: str  # in words


@dataclass(frozen=True)
class Progress:
    """How far the present pass has come."""

    first_build: Build | None = None  # with nobody set aside; None until the planner has seen it
    takeover_checked: bool = False
    hold: Hold | None = None
    refused: Mapping[Owner, Sequence[Problem]] = field(default_factory=dict)
    withdrawn: Mapping[Owner, frozenset[str]] = field(default_factory=dict)
    revoked: tuple[Breach, ...] = ()  # those that were ended in a stack that is otherwise left alone
    moved_on: frozenset[Owner] = frozenset()
    made: tuple[Change, ...] = ()
    overdue: tuple[tuple[Owner, str], ...] = ()  # an owner, and what was done without waiting any longer


@dataclass(frozen=True)
class History:
    is_ours: bool = False  # there is a record that we deployed the stack, or nothing speaks against our doing so
    failures: Failures = field(default_factory=Failures)
    limits: Limits = field(default_factory=dict)  # the quotas that AWS's refusals have shown
    limits_learnt_at: float = 0
    polling_since: float | None = None
    had_waiting_member: bool = False  # one waited for a prerequisite, and the stack has not come to rest since
    progress: Progress = field(default_factory=Progress)

    @property
    def exclusions(self) -> Exclusions:
        """Whom the next build leaves out. A pass's first build sets nobody aside, so that it shows every edit."""
        progress = self.progress
        set_aside = self.failures.set_aside if progress.first_build else {}
        return Exclusions(set_aside, progress.refused, progress.withdrawn, progress.moved_on)

    def with_progress(self, **fields: Any) -> "History":
        return dataclasses.replace(self, progress=dataclasses.replace(self.progress, **fields))
