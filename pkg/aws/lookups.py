"""Reads of ELB and EC2 resources that several parts need, with AWS's batching and its not-found errors handled."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from pkg.aws.client import Aws, batches, filters, tag_dict
from pkg.aws.errors import AwsError
from pkg.aws.security_group_codec import decode_security_group
from pkg.k8s.bindings import STACK_PREFIXES
from pkg.k8s.meta import Json
from pkg.model.accelerator import ACCELERATOR_PREFIX
from pkg.model.stack import CLUSTER_TAG, LEGACY_CLUSTER_TAG, SecurityGroup, StackId

_BATCH = 20
PAGE_SIZE = 400
BALANCER, GROUP = "LoadBalancer", "TargetGroup"


def _existing(read: Callable[[list[str]], Iterable[Json]], keys: Sequence[str]) -> list[Json]:
    """Reads the keys in batches, and passes over those that do not exist.

    One dead ARN fails a whole batch, so a batch that fails is halved.
    """
    existing: list[Json] = []
    for batch in batches(keys, _BATCH):
        try:
            existing += list(read(batch))
        except AwsError as error:
            if not error.not_found:
                raise
            if half := len(batch) // 2:
                existing += _existing(read, batch[:half]) + _existing(read, batch[half:])
    return existing


def describe_all(aws: Aws, kind: str, vpc_id: str) -> Iterator[Json]:
    """The load balancers or target groups of a VPC."""
    resources = aws.list("elbv2", f"Describe{kind}s", f"{kind}s", PageSize=PAGE_SIZE)
    return (resource for resource in resources if resource.get("VpcId") == vpc_id)


def describe(aws: Aws, kind: str, keys: Iterable[str]) -> list[Json]:
    """The load balancers or target groups that exist among these ARNs and names."""

    def by(parameter: str) -> Callable[[list[str]], Iterable[Json]]:
        return lambda batch: aws.list("elbv2", f"Describe{kind}s", f"{kind}s", **{parameter: batch})

    arns = sorted(key for key in keys if key.startswith("arn:"))
    names = sorted(set(keys) - set(arns))
    described = _existing(by(f"{kind}Arns"), arns) + _existing(by("Names"), names)
    return list({resource[f"{kind}Arn"]: resource for resource in described}.values())


def tags_of(aws: Aws, arns: Sequence[str]) -> dict[str, dict[str, str]]:
    def read(batch: list[str]) -> list[Json]:
        try:
            return list(aws.elb("DescribeTags", ResourceArns=batch)["TagDescriptions"])
        except AwsError as error:
            # AWS does not say whether one call may name several kinds of resource.
            kinds = [list(same) for _, same in itertools.groupby(sorted(batch, key=_kind_of), _kind_of)]
            if error.transient or error.not_found or len(kinds) == 1:
                raise
            return [description for same in kinds for description in read(same)]

    return {description["ResourceArn"]: tag_dict(description.get("Tags")) for description in _existing(read, arns)}


def balancer_arn_in(arn: str) -> str:
    """Returns the ARN of the load balancer that this ARN names, or names a listener or rule of. Else it is empty."""
    start, _, resource = arn.rpartition(":")
    kind, *path = resource.split("/")
    return f"{start}:loadbalancer/{'/'.join(path[:3])}" if kind in ("loadbalancer", "listener", "listener-rule") else ""


def extra_certificates(aws: Aws, listener: str) -> tuple[str, ...]:
    listed = aws.list("elbv2", "DescribeListenerCertificates", "Certificates", ListenerArn=listener)
    return tuple(sorted(entry["CertificateArn"] for entry in listed if not entry.get("IsDefault")))


def _kind_of(arn: str) -> str:
    return arn.split(":", 5)[-1].partition("/")[0]


def tagged_for(aws: Aws, cluster: str) -> dict[str, dict[str, str]]:
    """The tags of a cluster's load balancers and target groups, from the Resource Groups Tagging API."""
    return {
        mapping["ResourceARN"]: tag_dict(mapping["Tags"])
        for key in (CLUSTER_TAG, LEGACY_CLUSTER_TAG)
        for mapping in aws.list(
            "resourcegroupstaggingapi",
            "GetResources",
            "ResourceTagMappingList",
            TagFilters=[{"Key": key, "Values": [cluster]}],
            ResourceTypeFilters=["elasticloadbalancing:loadbalancer", "elasticloadbalancing:targetgroup"],
        )
    }


def security_groups(aws: Aws, vpc_id: str, wanted: Mapping[str, Sequence[str]]) -> list[SecurityGroup]:
    groups = aws.list(
        "ec2", "DescribeSecurityGroups", "SecurityGroups", Filters=filters({"vpc-id": [vpc_id], **wanted})
    )
    return [decode_security_group(group) for group in groups]


def security_groups_by_id(aws: Aws, ids: Iterable[str]) -> dict[str, SecurityGroup]:
    """Returns those of the groups that exist, by id.

    It asks through a filter, because a list of ids fails if one is missing.
    """
    return {
        group["GroupId"]: decode_security_group(group)
        for batch in batches(sorted(ids), 200)
        for group in aws.list("ec2", "DescribeSecurityGroups", "SecurityGroups", Filters=filters({"group-id": batch}))
    }


def cluster_of(tags: dict[str, str]) -> str | None:
    return tags.get(CLUSTER_TAG, tags.get(LEGACY_CLUSTER_TAG))


def stack_of(tags: dict[str, str]) -> StackId | None:
    for prefix in (*STACK_PREFIXES, ACCELERATOR_PREFIX):
        if (name := tags.get(f"{prefix}/stack")) and f"{prefix}/resource" in tags:
            return StackId(prefix, name)
    return None


def describe_owner(tags: dict[str, str]) -> str:
    stack = stack_of(tags)
    if stack is None:
        return "somebody outside Kubernetes"
    return f"{stack.prefix.partition('.')[0]} {stack.name} of cluster {cluster_of(tags)}"
