"""VPC endpoint services. moto's own keeps no connections, and so deletes a service that has consumers."""

import re

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.ec2.filters import Listing, checked_filters, passes
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json

_KIND = "vpc-endpoint-service"
_MISSING = "InvalidVpcEndpointServiceId.NotFound"
_PRINCIPAL = re.compile(r"\*|arn:aws[-a-z]*:iam::[0-9]{12}:(root|(role|user)/[^/]+)")


def _known(account: Account, service_id: str) -> Json:
    require(service_id in account.endpoint_services, f"'{service_id}' does not exist", _MISSING)
    return account.endpoint_services[service_id]


def _describe(account: Account, service_id: str) -> Json:
    service = account.endpoint_services[service_id]
    described: Json = {
        "ServiceId": service_id,
        "ServiceName": f"com.amazonaws.vpce.{account.region}.{service_id}",
        "ServiceState": "Available",
        "AcceptanceRequired": service["AcceptanceRequired"],
        "NetworkLoadBalancerArns": service["NetworkLoadBalancerArns"],
    }
    if name := service["PrivateDnsName"]:
        proof = {"State": "pendingVerification", "Type": "TXT", "Name": f"_{service_id[-12:]}", "Value": f"vpce:{name}"}
        described |= {"PrivateDnsName": name, "PrivateDnsNameConfiguration": proof}
    return described


_SERVICES = Listing(_KIND, "ServiceIds", _MISSING, _describe, {"service-id": "ServiceId"})


def is_published(account: Account, balancer: str) -> bool:
    return any(balancer in service["NetworkLoadBalancerArns"] for service in account.endpoint_services.values())


def connect(account: Account, service_id: str, owner: str) -> str:
    endpoint = f"vpce-{account.new_id('vpce', service_id)}"
    service = _known(account, service_id)
    service["Owners"][endpoint] = owner
    service["Connections"][endpoint] = "pendingAcceptance" if service["AcceptanceRequired"] else "available"
    return endpoint


@operation("ec2")
def create_vpc_endpoint_service_configuration(account: Account, params: Json) -> Json:
    arns = params.get("NetworkLoadBalancerArns", [])
    require(arns, "It needs a Network Load Balancer", "InvalidParameter")
    for arn in arns:
        balancer = account.load_balancers.get(arn)
        is_active = balancer and account.now >= account.active_from(balancer)
        require(is_active and ":loadbalancer/net/" in arn, f"'{arn}' is no active NLB", "InvalidParameter")
        require(not is_published(account, arn), f"'{arn}' belongs to another endpoint service", "InvalidParameter")
    tags = tag_store.checked(
        [tag for specification in params.get("TagSpecifications", []) for tag in specification["Tags"]], "ec2"
    )
    service_id = f"vpce-svc-{account.new_id(_KIND, arns[0])}"
    account.endpoint_services[service_id] = {
        "AcceptanceRequired": params.get("AcceptanceRequired", True),
        "PrivateDnsName": params.get("PrivateDnsName"),
        "NetworkLoadBalancerArns": arns,
        "Principals": [],
        "Connections": {},
        "Owners": {},
    }
    account.tags.add(_KIND, service_id, tags)
    return {"ServiceConfiguration": _describe(account, service_id) | {"Tags": account.tags.listed(service_id)}}


@operation("ec2")
def describe_vpc_endpoint_service_configurations(account: Account, params: Json) -> Json:
    return {"ServiceConfigurations": _SERVICES.select(account, params)}


@operation("ec2")
def modify_vpc_endpoint_service_configuration(account: Account, params: Json) -> Json:
    service = _known(account, params["ServiceId"])
    service |= {key: params[key] for key in ("AcceptanceRequired", "PrivateDnsName") if key in params}
    if params.get("RemovePrivateDnsName"):
        service["PrivateDnsName"] = None
    return {"Return": True}


@operation("ec2")
def delete_vpc_endpoint_service_configurations(account: Account, params: Json) -> Json:
    failures = []
    for service_id in params["ServiceIds"]:
        service = account.endpoint_services.get(service_id)
        if service and set(service["Connections"].values()) <= {"rejected"}:
            del account.endpoint_services[service_id]
            account.tags.forget(service_id)
        else:
            code = "ExistingVpcEndpointConnections" if service else _MISSING
            failures.append({"ResourceId": service_id, "Error": {"Code": code, "Message": "It cannot be deleted"}})
    return {"Unsuccessful": failures}


@operation("ec2")
def describe_vpc_endpoint_service_permissions(account: Account, params: Json) -> Json:
    return {
        "AllowedPrincipals": [
            {"Principal": principal} for principal in _known(account, params["ServiceId"])["Principals"]
        ]
    }


@operation("ec2")
def modify_vpc_endpoint_service_permissions(account: Account, params: Json) -> Json:
    service, added = _known(account, params["ServiceId"]), params.get("AddAllowedPrincipals", [])
    require(all(map(_PRINCIPAL.fullmatch, added)), "A principal is not valid", "InvalidPrincipal")
    service["Principals"] = sorted({*service["Principals"], *added} - set(params.get("RemoveAllowedPrincipals", [])))
    return {"ReturnValue": True}


@operation("ec2")
def describe_vpc_endpoint_connections(account: Account, params: Json) -> Json:
    paths = {"service-id": "ServiceId"}
    wanted = checked_filters(params, paths)
    connections = (
        {
            "ServiceId": service_id,
            "VpcEndpointId": endpoint,
            "VpcEndpointState": state,
            "VpcEndpointOwner": service["Owners"][endpoint],
        }
        for service_id, service in account.endpoint_services.items()
        for endpoint, state in service["Connections"].items()
    )
    return {"VpcEndpointConnections": [connection for connection in connections if passes(connection, wanted, paths)]}


@operation("ec2")
def reject_vpc_endpoint_connections(account: Account, params: Json) -> Json:
    connections = _known(account, params["ServiceId"])["Connections"]
    connections |= {endpoint: "rejected" for endpoint in params["VpcEndpointIds"] if endpoint in connections}
    return {"Unsuccessful": []}
