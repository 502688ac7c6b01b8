"""The backend security group that all stacks share. `pkg.networking.backend_group` decides when it can go."""

from collections.abc import Iterator

from pkg.deploy.execute.session import ApplySession
from pkg.deploy.plan.change import Change, Description, Stage, Verb
from pkg.deploy.plan.comparison import Comparison, ResourceKind
from pkg.model.stack import BACKEND_GROUP, SecurityGroup

_DESCRIPTION = Description("security group", essentials=("permissions",))


class BackendGroups(ResourceKind):
    def compare(self, comparison: Comparison) -> Iterator[Change]:
        if any(BACKEND_GROUP in balancer.security_groups for balancer in comparison.wanted.load_balancers):
            yield Change(
                _DESCRIPTION,
                Verb.CREATE,
                SecurityGroup("", "", "", arn=BACKEND_GROUP),
                "shared by all load balancers",
                _create,
                owners=comparison.default_owners,
                provides=[(Stage.EXISTS, BACKEND_GROUP), (Stage.USABLE, BACKEND_GROUP)],
            )


def _create(session: ApplySession) -> None:
    session.arns[BACKEND_GROUP] = session.backend_group.create()
