"""The VPC endpoint service that a Service's annotations ask for, to publish its NLB by PrivateLink."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.model.endpoint_service import DETAIL, PUBLISHED, EndpointService, with_endpoint_services
from pkg.model.stack import LoadBalancer, StackId

# Services that share an NLB must agree on all of these.
ANNOTATIONS = own.ENDPOINT_SERVICE, own.PRINCIPALS, own.ACCEPTANCE, own.PRIVATE_DNS_NAME


def with_requested_endpoint_service(balancer: LoadBalancer, reader: Reader) -> LoadBalancer:
    """Returns the load balancer with the endpoint service that is asked for, if any. Problems go to the reader."""
    if not reader.value(own.ENDPOINT_SERVICE):
        why = f"{own.ENDPOINT_SERVICE.key()} is not true"
        reader.warn_if_set(why, own.PRINCIPALS, own.ACCEPTANCE, own.PRIVATE_DNS_NAME)
        return balancer
    service = EndpointService(
        acceptance_required=reader.value(own.ACCEPTANCE),
        principals=tuple(sorted(reader.value(own.PRINCIPALS))),
        private_dns_name=reader.get(own.PRIVATE_DNS_NAME) or "",
        tags=balancer.tags,
    )
    return with_endpoint_services(balancer, (service,))


def with_live_endpoint_service(balancer: LoadBalancer, stack_id: StackId, context: Context) -> LoadBalancer:
    """Returns a live load balancer with the endpoint service that it has, for when all its members are frozen."""
    services = context.facts.detail(stack_id, balancer.arn, DETAIL) if PUBLISHED.get(context.state) else None
    return with_endpoint_services(balancer, services)
