"""What the controller would hold of a new Gateway, and what AWS would refuse, found as `lbc plan` finds them."""

from collections.abc import Iterator

from msgspec.structs import replace

from pkg.building.context import Build, Context
from pkg.building.loans import add_loans
from pkg.model.judge.case import Breach, Case
from pkg.model.judge.judge import judge
from pkg.model.problems import Problem
from pkg.model.stack import Listener, Stack
from pkg.tools.migrate.world import DISCOVERED
from pkg.tools.plan.assumed_certificates import certificate_domains
from pkg.tools.plan.quotas import Demand, Stated, demands


def held_for_gateway(build: Build, stack: Stack, context: Context) -> Iterator[Problem]:
    """Yields what the controller would hold. The Gateway gets a new ALB, so nothing is excused as serving already."""
    for breach in _breaches(build, stack, context):
        yield breach.problem(blocking=False)


def unguarded_in_ingresses(build: Build, stack: Stack, context: Context) -> Iterator[Problem]:
    """Yields what the Ingresses ask for and do not get. The routes are made from what they get."""
    for breach in _breaches(build, stack, context):
        wrong = f"{breach.wrong}, and the routes would serve like that too"
        yield replace(breach.problem(blocking=False), wrong=wrong)


def _breaches(build: Build, stack: Stack, context: Context) -> list[Breach]:
    return judge(Case(Stack(stack.id), stack, add_loans(build, stack.id, context).intents)).breaches


def quota_demands(ingresses: Stack, gateway: Stack, stated: Stated) -> list[Demand]:
    return demands(_with_wildcards(ingresses), _with_wildcards(gateway), stated)


def _with_wildcards(stack: Stack) -> Stack:
    """The proof needs a certificate for each host. To count them, those of a domain are one."""

    def merged(listener: Listener) -> Listener:
        hosts = (arn.removeprefix(DISCOVERED) for arn in listener.certificates if arn.startswith(DISCOVERED))
        named = [arn for arn in listener.certificates if not arn.startswith(DISCOVERED)]
        default, *others = [*named, *certificate_domains(hosts)] or [""]
        return replace(listener, certificate=default or None, extra_certificates=tuple(others))

    balancers = (replace(each, listeners=tuple(map(merged, each.listeners))) for each in stack.load_balancers)
    return replace(stack, load_balancers=tuple(balancers))
