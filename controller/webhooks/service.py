"""Makes a new LoadBalancer Service ours, before the cloud provider's own controller can take it."""

from msgspec.structs import replace

from controller.webhooks.preview import service_problems
from controller.webhooks.review import Admission, Review, Verdict, warnings_from
from pkg.k8s.core import SERVICE

_NODE_PORT = 30000  # the API server has yet to allocate them


def claim_service(review: Review, admission: Admission) -> Verdict:
    service, settings = review.decode(SERVICE), admission.settings
    if service.spec.type != "LoadBalancer" or service.spec.load_balancer_class:
        return Verdict()
    if review.operation == "CREATE":
        wanted = settings.load_balancer_class if settings.enabled("EnableServiceController") else None
    else:  # the field cannot change, so a manifest that leaves it out would be refused
        wanted = (review.old_object or {}).get("spec", {}).get("loadBalancerClass")
    if not wanted:
        return Verdict()
    ports = tuple(replace(port, node_port=port.node_port or _NODE_PORT) for port in service.spec.ports)
    spec = replace(service.spec, load_balancer_class=wanted, ports=ports)
    problems = service_problems(replace(service, spec=spec), admission.caches, settings)
    return Verdict(
        patch=[{"op": "add", "path": "/spec/loadBalancerClass", "value": wanted}], warnings=warnings_from(problems)
    )
