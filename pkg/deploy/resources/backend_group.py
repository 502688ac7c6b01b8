"""The backend security group that all stacks share. `pkg.networking.backend_group` decides when it can go."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from pkg.deploy.change import Change, Description, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.model.stack import BACKEND_GROUP, SecurityGroup, Stack, StackId
from pkg.networking.backend_group import BackendGroup

_DESCRIPTION = Description("security group", essentials=("permissions",))


@dataclass(frozen=True)
class _ExistingGroup:
    id: str


def shared_group_of(observed: Observed) -> dict[str, str]:
    """Returns the group's id by its reference, if it exists and the stack asks for it."""
    existing = observed.read_by_kind(_ExistingGroup)
    return {BACKEND_GROUP: existing.id} if existing else {}


def _is_used_by(stack: Stack) -> bool:
    return any(BACKEND_GROUP in balancer.security_groups for balancer in stack.load_balancers)


class BackendGroups(ResourceKind):
    def __init__(self, group: BackendGroup) -> None:
        self._group = group

    def observe(self, wanted: Stack, observed: Observed) -> Observed:
        """The claim keeps another stack's worker from deleting the group between this read and our writes."""
        group_id = self._group.claim(wanted.id) if _is_used_by(wanted) else None
        if group_id is None:
            return observed
        return dataclasses.replace(observed, of_kinds=(*observed.of_kinds, _ExistingGroup(group_id)))

    def doubt_reads(self) -> None:
        self._group.forget()

    def forget(self, stack_id: StackId) -> None:
        self._group.unclaim(stack_id)

    def counterparts(self, wanted: Stack, observed: Observed) -> dict[str, str]:
        return shared_group_of(observed)

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        if _is_used_by(comparison.wanted):  # the reference is still there, so the group does not exist
            yield Change(
                _DESCRIPTION,
                Verb.CREATE,
                SecurityGroup(id="", name="", description="", arn=BACKEND_GROUP),
                "shared by all load balancers",
                self._create,
                owners=comparison.default_owners,
                provides=[(Stage.EXISTS, BACKEND_GROUP), (Stage.USABLE, BACKEND_GROUP)],
            )

    def _create(self, session: ApplySession) -> None:
        session.arns[BACKEND_GROUP] = self._group.create()

    def clean_up(self, stack: Stack, *, changed: bool) -> None:
        if not _is_used_by(stack) and (self._group.unclaim(stack.id) or changed):
            self._group.release()
