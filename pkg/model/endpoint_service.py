"""The VPC endpoint service that publishes an NLB by PrivateLink."""

from collections.abc import Collection

from pkg.model.routing import Value
from pkg.model.stack import LoadBalancer, detail_of, with_details
from pkg.model.state import StateKey

DETAIL = "endpoint_services"
# While there may be an endpoint service: when we last set out to create one, or first saw it.
PUBLISHED = StateKey("published", float, 0.0)
# The principals that we have set out to remove, until their consumers are seen to be disconnected.
REMOVED_PRINCIPALS: StateKey[tuple[str, ...]] = StateKey("removedPrincipals", tuple[str, ...], ())


class EndpointService(Value, frozen=True):
    id: str = "EndpointService"
    acceptance_required: bool = True
    principals: tuple[str, ...] = ()
    private_dns_name: str = ""
    tags: dict[str, str] = {}
    # The rest is what AWS says of one that exists.
    arn: str = ""  # the service's id
    name: str = ""
    dns_record: dict[str, str] = {}  # by which AWS verifies the private name
    consumers: dict[str, str] = {}  # the endpoints that are connected or ask to be, each with its account


def admits(principals: Collection[str], account: str) -> bool:
    """Whether one of the principals may be a consumer of this account. AWS does not say which role has connected."""
    return any(principal == "*" or f"::{account}:" in principal for principal in principals)


def endpoint_services_of(balancer: LoadBalancer) -> tuple[EndpointService, ...]:
    """Returns those that are wanted, or have been read. AWS allows one."""
    return detail_of(balancer, DETAIL) or ()


def with_endpoint_services(balancer: LoadBalancer, services: tuple[EndpointService, ...] | None) -> LoadBalancer:
    return with_details(balancer, **{DETAIL: services})
