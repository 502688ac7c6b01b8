"""One Service's NLB as if it were alone, and how the Service comes to a stack and leaves it."""

from msgspec.structs import replace

from pkg.annotations import nlb, own
from pkg.annotations.declaration import Reader
from pkg.annotations.documents import MOST_PORTS
from pkg.building.adoption import check_adoption
from pkg.building.context import Build, Context, Standing
from pkg.building.moves import addresses_of, is_still_needed, shown_addresses
from pkg.k8s.core import Service
from pkg.model.endpoint_service import EndpointService, with_endpoint_services
from pkg.model.problems import Problems
from pkg.model.stack import DELETION_PROTECTION, Stack
from pkg.service.balancer import build_balancer
from pkg.service.listeners import build_listeners
from pkg.service.membership import held_stacks, wanted_stack


def build_alone(context: Context, live: Stack, service: Service, reader: Reader) -> Stack | None:
    """None if it has an error. Problems go to the reader."""
    problems = reader.problems
    if len(service.spec.ports) > MOST_PORTS:
        problems.error(service.ref, "spec.ports", f"there are more than {MOST_PORTS}, and an NLB takes 50", "Split it")
        return None
    nlb.FAMILY.check_keys(service, problems)
    own.check(service, problems)
    check_adoption(context, live, reader)
    setup = build_balancer(context, live, service, reader)
    listeners, groups = build_listeners(setup)
    published = _endpoint_services(reader, setup.balancer.tags)
    if problems.blocking:
        return None
    balancer = with_endpoint_services(replace(setup.balancer, listeners=listeners), published)
    unprotected = (balancer.attributes or {}).get(DELETION_PROTECTION) == "false"
    return Stack(live.id, (balancer,), groups, setup.security_groups, unprotected)


def _endpoint_services(reader: Reader, tags: dict[str, str]) -> tuple[EndpointService, ...] | None:
    if not reader.value(own.ENDPOINT_SERVICE):
        why = f"{own.ENDPOINT_SERVICE.key()} is not true"
        reader.warn_if_set(why, own.PRINCIPALS, own.ACCEPTANCE, own.PRIVATE_DNS_NAME)
        return None
    service = EndpointService(
        acceptance_required=reader.value(own.ACCEPTANCE),
        principals=tuple(sorted(reader.value(own.PRINCIPALS))),
        private_dns_name=reader.get(own.PRIVATE_DNS_NAME) or "",
        tags=tags,
    )
    return (service,)


def lifts_protection(service: Service) -> bool:
    return Reader(service, Problems()).value(nlb.ATTRIBUTES).get(DELETION_PROTECTION) == "false"


def working_standing(service: Service, live: Stack) -> Standing:
    is_moving = held_stacks(service) - {live.id} and shown_addresses(service).isdisjoint(addresses_of(live))
    return Standing.ARRIVING if is_moving else Standing.SERVING


def is_still_needed_by(service: Service, live: Stack, build: Build, context: Context) -> bool:
    """For a stack that the Service no longer asks for. Only the type LoadBalancer can show an address."""
    wanted = wanted_stack(service, context.settings)
    return wanted is not None and is_still_needed(
        service,
        live,
        build,
        context,
        address_tells=service.spec.type == "LoadBalancer",
        has_joined=wanted in held_stacks(service),
    )
