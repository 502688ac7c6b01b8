"""Tagging of EC2 resources."""

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


def _resources(account: Account, params: Json) -> list[str]:
    ids: list[str] = params["Resources"]
    for id in ids:
        if id.startswith("sg-"):
            account.security_group(id)
        require(account.tags.kind_of(id) and not id.startswith("arn:"), f"The ID '{id}' is not valid", "InvalidID")
    return ids


@operation("ec2")
def create_tags(account: Account, params: Json) -> Json:
    tags = {id: tag_store.checked(params["Tags"], "ec2", account.tags.of(id)) for id in _resources(account, params)}
    for id, added in tags.items():
        account.tags.update(id, added)
    return {}


@operation("ec2")
def delete_tags(account: Account, params: Json) -> Json:
    for id in _resources(account, params):
        held = account.tags.of(id)
        # A tag that is given with a value goes only if it has that value.
        named = params.get("Tags") or account.tags.listed(id)
        account.tags.remove(id, [tag["Key"] for tag in named if tag.get("Value") in (None, held.get(tag["Key"]))])
    return {}
