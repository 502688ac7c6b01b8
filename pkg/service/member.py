"""One Service's NLB as if it were alone, and how the Service comes to a stack and leaves it."""

import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from pkg.annotations import nlb, own
from pkg.annotations.declaration import Reader
from pkg.annotations.documents import MOST_PORTS
from pkg.building.adoption import check_adoption
from pkg.building.context import Build, Context, Departure
from pkg.building.membership import Candidate
from pkg.building.moves import addresses_of, is_still_needed, shown_addresses
from pkg.k8s.core import Service
from pkg.k8s.meta import Object
from pkg.model.intent import Guard, Intent
from pkg.model.problems import Problem, Problems
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.service.balancer import build_balancer
from pkg.service.classification import group_of, joined_stacks, wanted_stack
from pkg.service.consumers import connected_consumers
from pkg.service.endpoint_service import with_requested_endpoint_service
from pkg.service.guards import guards_of
from pkg.service.listeners import build_listeners


class Part(NamedTuple):
    stack: Stack
    intent: Intent

    def with_guards(self, guards: list[Guard]) -> "Part":
        return Part(self.stack, dataclasses.replace(self.intent, guards=[*self.intent.guards, *guards]))


def build_alone(context: Context, live: Stack, service: Service, reader: Reader) -> Part | None:
    """Builds the stack that the Service would have to itself, or None if it has an error. Problems go to the reader."""
    problems = reader.problems
    if len(service.spec.ports) > MOST_PORTS:
        problems.error(service.ref, "spec.ports", f"there are more than {MOST_PORTS}, and an NLB takes 50", "Split it")
        return None
    nlb.FAMILY.check_keys(service, problems)
    own.check(service, problems)
    check_adoption(context, live, reader)
    setup = build_balancer(context, live, service, reader)
    listeners, groups, guards = build_listeners(setup)
    balancer = with_requested_endpoint_service(replace(setup.balancer, listeners=listeners), reader)
    if problems.blocking:
        return None
    unprotected = (balancer.attributes or {}).get(DELETION_PROTECTION) == "false"
    intent = Intent(service.ref, guards=[*guards_of(setup, listeners), *guards], securing=tuple(sorted(setup.securing)))
    return Part(Stack(live.id, (balancer,), groups, setup.security_groups, unprotected), intent)


def as_candidate(service: Service, stack_id: StackId, build: Build, context: Context, *, is_served: bool) -> Candidate:
    """Describes the Service to `Membership`. `is_served` is false if the stack is known to have no listener of its."""
    wanted, joined = wanted_stack(service, context.settings), joined_stacks(service)

    def consumers() -> Problem | None:
        """An NLB of its own needs no such care: that is not deleted while it has consumers."""
        if not (is_served and group_of(stack_id)):
            return None
        return connected_consumers(service, context.facts.existing(stack_id), context)

    def outlives_deletion() -> bool:
        if warning := consumers():
            build.departing[service.ref] = Departure(has_arrived=True, keep_old_rules_for=0, still_needed=warning)
        return warning is not None

    def must_be_served_yet() -> bool:
        if wanted is None and service.spec.type != "LoadBalancer":
            return False  # it asks nobody for a load balancer, so there is no address for DNS to follow to
        return is_served and is_still_needed(
            service,
            context.facts.existing(stack_id),
            build,
            context,
            address_tells=service.spec.type == "LoadBalancer",  # no other type can show an address
            has_joined=wanted in joined,
            is_ours=wanted is not None,
            other_dependents=consumers,
        )

    return Candidate(
        service,
        wanted,
        joined,
        is_still_needed=must_be_served_yet,
        outlives_deletion=outlives_deletion,
        is_sole_owner=not group_of(stack_id),
    )


def is_arriving(service: Service, live: Stack) -> bool:
    """Whether the Service is still in another stack too, and does not show this one's address yet."""
    other_stacks = joined_stacks(service) - {live.id}
    return bool(other_stacks) and shown_addresses(service).isdisjoint(addresses_of(live))


def lifts_protection(service: Object) -> bool:
    """Whether the Service says that deletion protection is off."""
    return Reader(service, Problems()).value(nlb.ATTRIBUTES).get(DELETION_PROTECTION) == "false"
