"""What a few calls tell of a whole Region: its load balancers, target groups and security groups, and their tags."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import MOST_FILTER_VALUES, Aws, batches, filters
from pkg.aws.security_group_codec import decode_security_group
from pkg.deploy.resources.load_balancer import decode_balancer
from pkg.k8s.meta import Json
from pkg.model.stack import CLUSTER_TAG, LEGACY_CLUSTER_TAG, MAIN_BALANCER, LoadBalancer, SecurityGroup, StackId
from pkg.tools.fleet.reading import Reading

_TAGS_IN_A_CALL = 20


class Provenance(NamedTuple):
    """Whom a resource was made for, as its tags say."""

    cluster: str
    stack: StackId | None  # None for what a cluster's stacks share
    vpc_id: str


def provenance_of(tags: dict[str, str], vpc_id: str) -> Provenance | None:
    cluster = lookups.cluster_of(tags)
    return None if cluster is None else Provenance(cluster, lookups.stack_of(tags), vpc_id)


class Unused(NamedTuple):
    noun: str
    name: str
    id: str
    maker: Provenance


@dataclass
class Survey:
    balancers: list[LoadBalancer] = field(default_factory=list)  # those that a controller made, or has rules on
    vpcs: dict[str, str] = field(default_factory=dict)  # by a load balancer's ARN
    groups: dict[str, list[str]] | None = None  # by the same: the ARNs of its target groups
    group_makers: dict[str, Provenance] = field(default_factory=dict)  # by a target group's ARN
    security_groups: dict[str, SecurityGroup] = field(default_factory=dict)
    unused: list[Unused] = field(default_factory=list)

    def provenance(self, balancer: LoadBalancer) -> Provenance | None:
        return provenance_of(balancer.tags, self.vpcs[balancer.arn])


def read_survey(aws: Aws, reading: Reading) -> Survey:
    """Raises AwsError if the load balancers or their tags cannot be read: nothing could then be listed."""
    reading.progress("Reading the load balancers")
    described = reading.patiently(lambda: _all(aws, lookups.BALANCER))
    survey = Survey(vpcs={balancer["LoadBalancerArn"]: balancer.get("VpcId", "") for balancer in described})
    tags: dict[str, dict[str, str]] = {}
    for batch in batches(list(survey.vpcs), _TAGS_IN_A_CALL):
        tags |= reading.patiently(partial(lookups.tags_of, aws, batch))
    _read_target_groups(aws, reading, survey)
    balancers = [replace(decode_balancer(balancer), id=MAIN_BALANCER) for balancer in described]
    for balancer in (replace(balancer, tags=tags[balancer.arn]) for balancer in balancers if balancer.arn in tags):
        makers = filter(None, map(survey.group_makers.get, (survey.groups or {}).get(balancer.arn, ())))
        has_guests = any(maker.stack and maker.stack.outside_balancer == balancer.name for maker in makers)
        if survey.provenance(balancer) or has_guests:
            survey.balancers.append(balancer)
    attached = {group for balancer in survey.balancers for group in balancer.security_groups}
    survey.security_groups = (
        reading.attempt("security groups", lambda: lookups.security_groups_by_id(aws, attached)) or {}
    )
    in_use = {group for balancer in balancers for group in balancer.security_groups}
    survey.unused += reading.attempt("unused security groups", lambda: _unused_security_groups(aws, in_use)) or ()
    return survey


def read_tags(aws: Aws, reading: Reading, what: str, arns: list[str]) -> dict[str, dict[str, str]]:
    """Returns the tags of those resources whose tags could be read."""
    answers = reading.each(what, map(tuple, batches(arns, _TAGS_IN_A_CALL)), partial(lookups.tags_of, aws))
    return {arn: tags for answer in answers.values() for arn, tags in answer.items()}


def _all(aws: Aws, kind: str) -> list[Json]:
    return list(aws.list("elbv2", f"Describe{kind}s", f"{kind}s", PageSize=lookups.PAGE_SIZE))


def _read_target_groups(aws: Aws, reading: Reading, survey: Survey) -> None:
    groups = reading.attempt("target groups", lambda: _all(aws, lookups.GROUP))
    if groups is None:
        return
    tags = read_tags(aws, reading, "tags of target groups", [group["TargetGroupArn"] for group in groups])
    survey.groups = {}
    for group in groups:
        arn, balancers = group["TargetGroupArn"], group.get("LoadBalancerArns", ())
        for balancer in balancers:
            survey.groups.setdefault(balancer, []).append(arn)
        if maker := provenance_of(tags.get(arn, {}), group.get("VpcId", "")):
            survey.group_makers[arn] = maker
            if not balancers:
                survey.unused.append(Unused("target group", group["TargetGroupName"], arn, maker))


def _unused_security_groups(aws: Aws, on_balancers: set[str]) -> list[Unused]:
    """Returns the controllers' groups that are on no load balancer, and on no network interface."""
    tagged = filters({"tag-key": [CLUSTER_TAG, LEGACY_CLUSTER_TAG]})
    unused = {}
    for described in aws.list("ec2", "DescribeSecurityGroups", "SecurityGroups", Filters=tagged):
        group = decode_security_group(described)
        if group.arn not in on_balancers and (maker := provenance_of(group.tags, described.get("VpcId", ""))):
            unused[group.arn] = Unused("security group", group.name, group.arn, maker)
    for batch in batches(list(unused), MOST_FILTER_VALUES):
        query = filters({"group-id": batch})
        for interface in aws.list("ec2", "DescribeNetworkInterfaces", "NetworkInterfaces", Filters=query):
            for attached in interface.get("Groups", ()):
                unused.pop(attached["GroupId"], None)
    return list(unused.values())
