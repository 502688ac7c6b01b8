"""The Resource Groups Tagging API, which lists a deleted resource for as long as the consistency lag lasts."""

from pkg.sandbox.services import tag_store
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json

# The API's resource types, and the kinds that the tag store files them under.
_KINDS = {
    "elasticloadbalancing:loadbalancer/app": "loadbalancer/app",
    "elasticloadbalancing:loadbalancer/net": "loadbalancer/net",
    "elasticloadbalancing:targetgroup": "targetgroup",
    "elasticloadbalancing:listener": "listener",
    "elasticloadbalancing:listener-rule": "listener-rule",
    "ec2:security-group": "security-group",
    "ec2:subnet": "subnet",
}


@operation("resourcegroupstaggingapi")
def get_resources(account: Account, params: Json) -> Json:
    wanted = {tag["Key"]: tag.get("Values", []) for tag in params.get("TagFilters", [])}
    types = params.get("ResourceTypeFilters")
    kinds = [
        kind
        for name, kind in _KINDS.items()
        if not types or {name, name.partition("/")[0], name.partition(":")[0]}.intersection(types)
    ]
    tags_by_arn = {
        resource if resource.startswith("arn:") else account.arn("ec2", f"{kind}/{resource}"): account.tags.of(resource)
        for kind in kinds
        for resource in account.tags.find(kind, wanted)
    }
    for gone in account.deleted:
        if gone.kind in kinds and account.is_recent(gone.at) and tag_store.matches(gone.tags, wanted):
            tags_by_arn[gone.arn] = gone.tags
    arns = params.get("ResourceARNList") or tags_by_arn
    mappings = [
        {"ResourceARN": arn, "Tags": tag_store.as_list(tags_by_arn[arn])} for arn in arns if tags_by_arn.get(arn)
    ]
    return {"ResourceTagMappingList": mappings}
