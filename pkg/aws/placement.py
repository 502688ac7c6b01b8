"""Where we run: the region and the VPC, from flags, the environment, or instance metadata."""

import os
from collections.abc import Mapping

import botocore.session
import botocore.utils

from pkg.aws.client import Aws, Pattern, filters
from pkg.aws.sessions import configured_region
from pkg.model.problems import ConfigError


class _Metadata(botocore.utils.IMDSFetcher):
    """botocore's IMDS client, which honours AWS_EC2_METADATA_DISABLED and AWS_EC2_METADATA_SERVICE_ENDPOINT."""

    def __init__(self) -> None:
        setting = botocore.session.get_session().get_config_variable
        config = {
            "ec2_metadata_service_endpoint": setting("ec2_metadata_service_endpoint"),
            "ec2_metadata_service_endpoint_mode": setting("ec2_metadata_service_endpoint_mode"),
        }
        super().__init__(timeout=2, num_attempts=2, config=config)

    def read(self, path: str) -> str | None:
        try:
            token = self._fetch_metadata_token()  # type: ignore[attr-defined]
            return str(self._get_request(f"latest/meta-data/{path}", None, token).text)  # type: ignore[attr-defined]
        except (self._RETRIES_EXCEEDED_ERROR_CLS, botocore.utils.BadIMDSRequestError):  # type: ignore[attr-defined]
            return None


def find_region(given: str) -> str:
    if region := given or configured_region() or _Metadata().read("placement/region"):
        return region
    raise ConfigError("no AWS region is set, and instance metadata does not answer", "Pass --aws-region")


def find_vpc(aws: Aws, given: str, tags: Mapping[str, str]) -> str:
    if given:
        return given
    if tags:
        wanted = filters({f"tag:{key}": [Pattern(value)] for key, value in tags.items()})
        vpc_ids = [vpc["VpcId"] for vpc in aws.list("ec2", "DescribeVpcs", "Vpcs", Filters=wanted)]
        if len(vpc_ids) != 1:
            raise ConfigError(
                f"{len(vpc_ids)} VPCs have the tags {dict(tags)}", "Make --aws-vpc-tags match exactly one"
            )
        return str(vpc_ids[0])
    metadata = _Metadata()
    if (mac := metadata.read("mac")) and (vpc := metadata.read(f"network/interfaces/macs/{mac}/vpc-id")):
        return vpc
    if (node := os.environ.get("NODENAME", "")).startswith("i-"):
        for reservation in aws.list("ec2", "DescribeInstances", "Reservations", InstanceIds=[node]):
            return str(reservation["Instances"][0]["VpcId"])
    raise ConfigError("no VPC is set, and instance metadata does not answer", "Pass --aws-vpc-id or --aws-vpc-tags")
