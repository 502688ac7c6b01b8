"""Reads of what another cluster has on a shared ALB. No inventory of ours has that."""

from pkg.aws import lookups
from pkg.aws.certificate_reads import describe_certificate
from pkg.aws.client import Aws, tag_dict
from pkg.aws.errors import AwsError
from pkg.aws.targets import read_health
from pkg.model.guests import GroupTraits
from pkg.model.problems import ConfigError


def traits_of(aws: Aws, group: str) -> GroupTraits:
    for described in lookups.describe(aws, lookups.GROUP, [group]):
        attributes = tag_dict(aws.elb("DescribeTargetGroupAttributes", TargetGroupArn=group).get("Attributes"))
        return GroupTraits.of(described.get("IpAddressType", "ipv4"), described.get("ProtocolVersion"), attributes)
    raise ConfigError(f"there is no target group {group}", "It is tried again")


def has_healthy_target(aws: Aws, group: str) -> bool:
    try:
        return any(health.healthy for health in read_health(aws, group).values())
    except AwsError as error:
        if error.not_found:
            return False
        raise


def certificate_names(aws: Aws, arn: str) -> list[str]:
    """Returns the names of a certificate in ACM. Those of one in IAM are not known."""
    description = describe_certificate(aws, arn) if ":acm:" in arn else None
    return list((description or {}).get("SubjectAlternativeNames", ()))
