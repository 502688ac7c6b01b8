"""Shield Advanced: the subscription, and protections of Application Load Balancers."""

from pkg.sandbox.faults import require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json

_MISSING = "ResourceNotFoundException"


@operation("shield")
def get_subscription_state(account: Account, params: Json) -> Json:
    return {"SubscriptionState": "ACTIVE" if account.knobs.shield_subscribed else "INACTIVE"}


@operation("shield")
def create_protection(account: Account, params: Json) -> Json:
    arn = params["ResourceArn"]
    require(account.knobs.shield_subscribed, "The account has no subscription", _MISSING)
    protectable = arn in account.load_balancers and account.load_balancers[arn].is_application
    require(protectable, f"'{arn}' cannot be protected", "InvalidResourceException")
    require(arn not in account.protections, f"'{arn}' is already protected", "ResourceAlreadyExistsException")
    id = account.new_uuid("protection", arn)
    account.protected[id] = arn
    account.protections[arn] = {
        "Id": id,
        "Name": params["Name"],
        "ResourceArn": arn,
        "ProtectionArn": f"arn:{account.partition}:shield::{account.id}:protection/{id}",
    }
    return {"ProtectionId": id}


@operation("shield")
def describe_protection(account: Account, params: Json) -> Json:
    require(len(params) == 1, "Give either a protection id or a resource", "InvalidParameterException")
    arn = params.get("ResourceArn") or account.protected.get(params["ProtectionId"], "")
    require(arn in account.protections, "The protection does not exist", _MISSING)
    return {"Protection": account.protections[arn]}


@operation("shield")
def delete_protection(account: Account, params: Json) -> Json:
    require(params["ProtectionId"] in account.protected, "The protection does not exist", _MISSING)
    del account.protections[account.protected.pop(params["ProtectionId"])]
    return {}
