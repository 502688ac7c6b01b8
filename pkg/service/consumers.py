"""The PrivateLink consumers of a Service that leaves a shared NLB. Their endpoints cannot follow it by DNS."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.building.dependents import still_in_use
from pkg.k8s.core import Service
from pkg.model.endpoint_service import DETAIL, PUBLISHED
from pkg.model.problems import Problem, Problems, Undetermined
from pkg.model.stack import Stack


def connected_consumers(service: Service, live: Stack, context: Context) -> Problem | None:
    """Returns a warning if PrivateLink consumers may use a published Service's ports on a shared NLB.

    AWS does not tell which ports a consumer uses. So only the user can say that those who stay do not need these.
    """
    reader, balancer = Reader(service, Problems()), live.balancer()
    is_published = reader.get(own.ENDPOINT_SERVICE) and PUBLISHED.get(context.state)
    if not (context.waits and balancer and is_published) or reader.has(own.KEEP_OLD_RULES):
        return None
    remedy = f"Once none of them needs this Service there, set {own.KEEP_OLD_RULES.key()}"
    try:
        endpoint_services = context.facts.detail(live.id, balancer.arn, DETAIL, afresh=True)
    except Undetermined as fault:
        wrong = f"the consumers of {balancer.name} cannot be read, so its ports there serve on: {fault.wrong}"
        return still_in_use(service, wrong, remedy)
    for published in endpoint_services or ():
        if published.consumers:
            count = len(published.consumers)
            wrong = f"the endpoint service {published.arn} has {count} consumer(s), so its ports there serve on"
            return still_in_use(service, wrong, remedy)
    return None
