"""WAFv2 and WAF Classic: which web ACL guards which Application Load Balancer."""

from pkg.sandbox.faults import require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, LoadBalancer

_MISSING = "WAFNonexistentItemException"


def add_web_acl(account: Account, name: str | None, arn: str | None) -> str:
    if not arn:
        name = name or "stand-in"
        known = next((acl["ARN"] for acl in account.web_acls.values() if acl["Name"] == name), None)
        arn = known or account.arn("wafv2", f"regional/webacl/{name}/{account.new_uuid('webacl', name)}")
    *_, name_in_arn, id = f"stand-in/{arn}".split("/")
    account.web_acls.setdefault(arn, {"Name": name or name_in_arn, "Id": id, "ARN": arn})
    return arn


def _guarded(account: Account, params: Json) -> LoadBalancer:
    arn = params["ResourceArn"]
    require(":loadbalancer/app/" in arn, f"'{arn}' cannot have a web ACL", "WAFInvalidParameterException")
    require(arn in account.load_balancers, f"'{arn}' does not exist", _MISSING)
    return account.load_balancers[arn]


def _ready(account: Account, params: Json) -> LoadBalancer:
    balancer = _guarded(account, params)
    require(not account.is_recent(balancer.created_at), "The resource is not ready", "WAFUnavailableEntityException")
    return balancer


@operation("wafv2")
def associate_web_acl(account: Account, params: Json) -> Json:
    require(params["WebACLArn"] in account.web_acls, f"'{params['WebACLArn']}' does not exist", _MISSING)
    _ready(account, params).web_acls["wafv2"] = params["WebACLArn"]
    return {}


@operation("wafv2")
def disassociate_web_acl(account: Account, params: Json) -> Json:
    _guarded(account, params).web_acls.pop("wafv2", None)
    return {}


@operation("wafv2")
def get_web_acl_for_resource(account: Account, params: Json) -> Json:
    arn = _guarded(account, params).web_acls.get("wafv2")
    return {"WebACL": account.web_acls[arn] | {"DefaultAction": {"Allow": {}}}} if arn else {}


@operation("wafv2")
def list_web_acls(account: Account, params: Json) -> Json:
    return {"WebACLs": list(account.web_acls.values()) if params["Scope"] == "REGIONAL" else []}


@operation("waf-regional", "associate_web_acl")
def associate_classic(account: Account, params: Json) -> Json:
    id = params["WebACLId"]
    _ready(account, params).web_acls["waf-regional"] = id
    # Any id is taken to exist.
    account.classic_web_acls[id] = {"WebACLId": id, "Name": id}
    return {}


@operation("waf-regional", "disassociate_web_acl")
def disassociate_classic(account: Account, params: Json) -> Json:
    _guarded(account, params).web_acls.pop("waf-regional", None)
    return {}


@operation("waf-regional", "get_web_acl_for_resource")
def get_classic(account: Account, params: Json) -> Json:
    id = _guarded(account, params).web_acls.get("waf-regional")
    return {"WebACLSummary": account.classic_web_acls[id]} if id else {}


@operation("waf-regional", "list_web_acls")
def list_classic(account: Account, params: Json) -> Json:
    return {"WebACLs": list(account.classic_web_acls.values())}


@operation("wafv2")
def list_resources_for_web_acl(account: Account, params: Json) -> Json:
    require(params["WebACLArn"] in account.web_acls, f"'{params['WebACLArn']}' does not exist", _MISSING)
    return _guarded_by(account, "wafv2", params["WebACLArn"])


@operation("waf-regional", "list_resources_for_web_acl")
def list_guarded_by_classic(account: Account, params: Json) -> Json:
    return _guarded_by(account, "waf-regional", params["WebACLId"])


def _guarded_by(account: Account, service: str, acl: str) -> Json:
    balancers = account.load_balancers.items()
    return {"ResourceArns": [arn for arn, balancer in balancers if balancer.web_acls.get(service) == acl]}
