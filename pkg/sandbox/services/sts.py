"""STS. An assumed role's access key carries the id of the role's account, which later calls then act in."""

import re
from datetime import UTC, datetime, timedelta

from pkg.sandbox.faults import AwsFault
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


def account_of_key(access_key: str) -> str | None:
    match = re.fullmatch(r"ASIA(\d{12})SBOX", access_key)
    return match[1] if match else None


@operation("sts")
def assume_role(account: Account, params: Json) -> Json:
    role = re.fullmatch(r"arn:[\w-]+:iam::(\d{12}):role/(?:.*/)?([^/]+)", params["RoleArn"])
    if not role:
        raise AwsFault("ValidationError", f"'{params['RoleArn']}' is not the ARN of a role")
    session = params["RoleSessionName"]
    return {
        "Credentials": {
            "AccessKeyId": f"ASIA{role[1]}SBOX",
            "SecretAccessKey": "sandbox",
            "SessionToken": "sandbox",
            # The client judges this by the real clock.
            "Expiration": datetime.now(UTC) + timedelta(seconds=params.get("DurationSeconds", 3600)),
        },
        "AssumedRoleUser": {
            "AssumedRoleId": f"AROASANDBOX:{session}",
            "Arn": f"arn:{account.partition}:sts::{role[1]}:assumed-role/{role[2]}/{session}",
        },
    }


@operation("sts")
def get_caller_identity(account: Account, params: Json) -> Json:
    return {"UserId": "SANDBOX", "Account": account.id, "Arn": f"arn:{account.partition}:iam::{account.id}:root"}
