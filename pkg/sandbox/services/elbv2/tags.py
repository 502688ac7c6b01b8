"""Tagging of ELB resources."""

from pkg.sandbox.faults import AwsFault, require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.elbv2.naming import check_selectors
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


def _resources(account: Account, params: Json) -> list[str]:
    check_selectors(params, "ResourceArns", required=True)
    finders = {
        "loadbalancer": account.load_balancer,
        "targetgroup": account.target_group,
        "listener": account.listener,
        "listener-rule": account.rule,
    }
    arns: list[str] = params["ResourceArns"]
    for arn in arns:
        kind = (account.tags.kind_of(arn) or arn.rpartition(":")[2]).partition("/")[0]
        if kind not in finders:
            raise AwsFault("ValidationError", f"'{arn}' is not the ARN of a resource that can be tagged")
        finders[kind](arn)
    return arns


@operation("elbv2")
def describe_tags(account: Account, params: Json) -> Json:
    arns = _resources(account, params)
    kinds = {arn.rpartition(":")[2].partition("/")[0] for arn in arns}
    require(len(kinds) == 1 or not account.knobs.one_kind_per_tag_call, "Name resources of one kind")
    return {"TagDescriptions": [{"ResourceArn": arn, "Tags": account.tags.listed(arn)} for arn in arns]}


@operation("elbv2")
def add_tags(account: Account, params: Json) -> Json:
    arns = _resources(account, params)
    tags = {arn: tag_store.checked(params["Tags"], "elbv2", account.tags.of(arn)) for arn in arns}
    for arn, added in tags.items():
        account.tags.update(arn, added)
    return {}


@operation("elbv2")
def remove_tags(account: Account, params: Json) -> Json:
    for arn in _resources(account, params):
        account.tags.remove(arn, params["TagKeys"])
    return {}
