"""A load balancer's own security group. Its inbound rules have a module of their own."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_list
from pkg.deploy.change import Change, Description, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.permissions import PermissionChanges
from pkg.deploy.resources.settings import tag_changes
from pkg.k8s.bindings import peer_groups
from pkg.model.stack import CLUSTER_TAG, LEGACY_CLUSTER_TAG, SecurityGroup, StackId

DESCRIPTION = Description("security group", essentials=("permissions",))


class SecurityGroups(ResourceKind):
    type = SecurityGroup

    def survey(self, aws: Aws, vpc_id: str) -> Iterable[SecurityGroup]:
        return lookups.security_groups(aws, vpc_id, {"tag-key": [CLUSTER_TAG, LEGACY_CLUSTER_TAG]})

    def read(self, aws: Aws, vpc_id: str, stack_id: StackId, known: Collection[str]) -> Iterable[SecurityGroup]:
        return lookups.security_groups(aws, vpc_id, {f"tag:{stack_id.prefix}/stack": [stack_id.name]})

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {group.arn: group for group in comparison.live.security_groups}
        main = comparison.wanted.balancer()
        for group in comparison.wanted.security_groups:
            assert main
            old = live.pop(group.arn, None)
            group = replace(group, tags=comparison.tags(group.tags, group.id, old.tags if old else {}))
            if old:
                yield from tag_changes(DESCRIPTION, old, group, old.name, main.owners_of("tags"))
            else:
                provides = [(Stage.EXISTS, group.arn), (Stage.USABLE, group.arn)]
                create = partial(_create, group)
                owners = main.owners_of("tags")
                yield Change(DESCRIPTION, Verb.CREATE, group, group.name, create, owners=owners, provides=provides)
            yield from PermissionChanges(DESCRIPTION, comparison, main, old, group).changes()
        for group in live.values():
            is_in_node_rules = any(group.arn in peer_groups(binding) for binding in comparison.observed.bindings)
            yield Change(
                DESCRIPTION,
                Verb.DELETE,
                group,
                group.name,
                partial(_delete, group.arn),
                owners=comparison.default_owners,
                follows=[(Stage.RELEASED, group.arn)],
                cleanup=True,
                waits_for="the node rules that name it to go" if is_in_node_rules else "",
            )


def _create(group: SecurityGroup, session: ApplySession) -> None:
    created = session.aws.ec2(
        "CreateSecurityGroup",
        GroupName=group.name,
        Description=group.description,
        VpcId=session.settings.aws_vpc_id,
        TagSpecifications=[{"ResourceType": "security-group", "Tags": tag_list(group.tags)}],
    )
    session.created(group.arn, replace(group, arn=created["GroupId"], permissions={}))


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.ec2("DeleteSecurityGroup", GroupId=arn)
