"""Whose fault it is when a setting that a group shares is malformed, in conflict, or cannot be built."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from pkg.annotations import alb
from pkg.building.claims import Claims, Conflict, conflicts, same
from pkg.building.context import Context
from pkg.building.frozen import Frozen
from pkg.building.records import Records
from pkg.ingress.classification import Classification, is_shared
from pkg.ingress.idle import why_idle
from pkg.ingress.member import Member
from pkg.ingress.trades import is_trading
from pkg.model.owner import Owner
from pkg.model.problems import Problem

# No warning that these have no effect: other code gives it, or the member has not written them.
_NEVER_CALLED_IDLE = "/port", "/default-backend", alb.NAME.name, alb.CAPACITY.name


class SharedSettings:
    """The settings of one attempt at a group's stack. It only finds faults; `Group` freezes their authors."""

    def __init__(
        self,
        context: Context,
        records: Records,
        working: Sequence[Member],
        frozen: Frozen,
        classifications: Mapping[Owner, Classification],
    ) -> None:
        self._context = context
        self._records = records
        self._live = records.live
        self._working = {member.owner: member for member in working}
        self._frozen = frozen
        self._classifications = classifications
        self._claimants = {owner: self._defended_settings(owner) for owner in frozen.members}
        self._claimants |= {member.owner: member.claims for member in working}
        self._is_idle = self._why_idle(Claims(self._claimants.values()))

    def _why_idle(self, claims: Claims) -> Callable[[str], str]:
        return partial(why_idle, claims=claims, settings=self._context.settings, live=self._live)

    def malformed(self) -> list[Member]:
        """Returns the members that have a malformed setting which has an effect in this group."""
        return [member for member in self._working.values() if not all(map(self._is_idle, member.conditional_errors))]

    def lost_conflicts(self) -> list[Conflict]:
        """Returns the conflicts that a working member loses."""
        in_force = {owner: self._own_settings(owner) for owner in self._records.stored}
        if main := self._live.balancer():  # the scheme is all that AWS itself can say of who is right
            in_force = {owner: {alb.SCHEME.name: main.scheme} for owner in self._claimants} | in_force
        every_conflict = conflicts(self._claimants, in_force, self._is_idle)
        return [conflict for conflict in every_conflict if conflict.loser in self._working]

    def at_fault_for(self, key: str) -> list[Member]:
        """Returns those who changed the setting, else those who name it, else all."""
        working = list(self._working.values())
        return self._who_changed(key) or [member for member in working if key in member.claims] or working

    def inherited_scheme(self) -> str | None:
        """Returns the live scheme if the member that named it has left. The others have done nothing wrong."""
        main = self._live.balancer()
        if not main or not is_shared(self._live.id) or self._who_changed(alb.SCHEME.name):
            return None
        return main.scheme

    def idle_warnings(self, claims: Claims) -> Iterator[Problem]:
        """Yields a warning for each setting that has no effect beside the claims that the stack is built from."""
        why_is_idle = self._why_idle(claims)
        for member in self._working.values():
            yield from conditional_warnings(member)
            for key in member.claims:
                if not key.endswith(_NEVER_CALLED_IDLE) and (why := why_is_idle(key)):
                    wrong, remedy = f"it has no effect, since {why}", "Change that, or remove it"
                    yield Problem(member.owner, member.field_of(key), wrong, remedy, blocking=False)

    def _who_changed(self, key: str) -> list[Member]:
        """Returns the working members whose value of a setting is not the recorded one."""
        return [
            member
            for owner, member in self._working.items()
            if not same(member.claims.get(key), self._records.of(owner).settings.get(key))
        ]

    def _defended_settings(self, owner: Owner) -> dict[str, Any]:
        """Returns the settings in which a frozen member wins a conflict.

        One that moves away gives up its default backend if members trade groups, or each would wait for the next.
        """
        settings = self._own_settings(owner)
        defaults = {key for key in settings if key.endswith("/default-backend")}
        if not defaults or owner not in self._frozen.moving_away:
            return settings
        if not is_trading(self._live.id, self._classifications[owner].stack, self._context):
            others = (record for other, record in self._records.stored.items() if other != owner)
            defaults &= {key for record in others for key in record.settings}  # given up earlier
        return {key: value for key, value in settings.items() if key not in defaults}

    def _own_settings(self, owner: Owner) -> dict[str, Any]:
        """Returns a member's recorded settings, without those that only repeat another namespace's default."""
        followed = self._context.state.judged_of(owner).follows
        return {key: value for key, value in self._records.of(owner).settings.items() if key not in followed}


def conditional_warnings(member: Member) -> list[Problem]:
    """Returns, as warnings, the member's errors that count only if their setting has an effect."""
    return [replace(problem, blocking=False) for problem in itertools.chain(*member.conditional_errors.values())]
