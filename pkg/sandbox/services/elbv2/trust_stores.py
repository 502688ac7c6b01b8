"""Trust stores for mutual TLS. They can be seeded and described, but not managed."""

from pkg.sandbox.faults import require
from pkg.sandbox.services.elbv2.naming import check_selectors
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json


def add_trust_store(account: Account, name: str | None, arn: str | None) -> str:
    if not arn:
        name = name or "stand-in"
        known = next((arn for arn, store in account.trust_stores.items() if store["Name"] == name), None)
        arn = known or account.arn("elasticloadbalancing", f"truststore/{name}/{account.new_id('store', name, 16)}")
    name = name or f"{arn}/stand-in".split("/")[1]
    store = {"Name": name, "TrustStoreArn": arn, "Status": "ACTIVE", "NumberOfCaCertificates": 1}
    account.trust_stores.setdefault(arn, store)
    return arn


@operation("elbv2")
def describe_trust_stores(account: Account, params: Json) -> Json:
    check_selectors(params, "TrustStoreArns", "Names")
    stores = account.trust_stores
    if params.get("Names"):
        stores = {store["Name"]: store for store in stores.values()}
    keys = params.get("TrustStoreArns") or params.get("Names") or stores
    for key in keys:
        require(key in stores, f"'{key}' does not exist", "TrustStoreNotFound")
    return {"TrustStores": [stores[key] for key in keys]}
