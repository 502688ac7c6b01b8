"""Following one request through planned or live load balancers."""

import ipaddress
from collections.abc import Iterator

from controller.planning.document import namer_for, stack_label
from controller.planning.naming import Namer
from controller.planning.run import Results
from pkg.aws.errors import AwsError
from pkg.aws.targets import read_health
from pkg.k8s.meta import Json
from pkg.model.evaluation import Request, first_match, location, rewritten
from pkg.model.routing import FixedResponse, Redirect, targets_of
from pkg.model.stack import Listener, LoadBalancer, Stack, reference

# A URL's scheme -> the listeners that can take it.
_LISTENERS = {
    "http": ("HTTP", "TCP", "TCP_UDP", "TCP_QUIC"),
    "https": ("HTTPS", "TLS", "TCP", "TCP_UDP", "TCP_QUIC"),
    "tcp": ("TCP", "TLS", "TCP_UDP", "TCP_QUIC"),
    "udp": ("UDP", "QUIC", "TCP_UDP", "TCP_QUIC"),
}


def answers(
    results: Results, scheme: str, port: int, request: Request, via: str | None, as_deployed: bool
) -> list[Json]:
    """DNS is not asked. The load balancers that have a rule for the request answer; failing that, all on its port."""
    found = []
    for stack_id, result in sorted(results.stacks.items()):
        wanted = result.build.stack if result.build else None
        stack = results.parts.inventory.stack(stack_id).snapshot() if as_deployed else wanted
        for balancer in stack.load_balancers if stack else ():
            for listener in (
                one for one in balancer.listeners if one.port == port and one.protocol in _LISTENERS[scheme]
            ):
                if stack and via in (None, stack_id.name, stack_id.name.rpartition("/")[2], balancer.name):
                    answer = _answer(results, namer_for(results, stack_id), listener, request, wanted)
                    head = {"stack": stack_label(stack_id), "loadBalancer": balancer.name}
                    found.append(head | answer | {"admitted": _admits(stack, balancer, port, request)})
    return [one for one in found if one["rule"]] or [one for one in found if one["status"] != 404] or found


def _admits(stack: Stack, balancer: LoadBalancer, port: int, request: Request) -> bool | None:
    """None if that is unknown: with no source address, with a prefix list, or with groups that are not ours."""
    groups = [g for g in stack.security_groups if {g.arn, reference(g.id)} & set(balancer.security_groups)]
    sources = [rule.source for group in groups for rule in group.permissions if rule.from_port <= port <= rule.to_port]
    if not request.source or not groups:
        return None
    if any(ipaddress.ip_address(request.source) in ipaddress.ip_network(source) for source in sources if "/" in source):
        return True
    return False if all("/" in source for source in sources) else None


def _answer(results: Results, namer: Namer, listener: Listener, request: Request, wanted: Stack | None) -> Json:
    rule = first_match(listener, request)
    actions, sent = rule.actions if rule else listener.default_actions, rewritten(request, rule)
    planned = [found for found in (wanted.listeners() if wanted else ()) if found.port == listener.port]
    owners = {one.identity: one.owner for found in planned for one in reversed(found.rules)}
    last, status, redirect = actions[-1], None, None
    if isinstance(last, Redirect):
        status, redirect = int(last.status_code[-3:]), location(last, sent, listener)
    elif isinstance(last, FixedResponse):
        status = int(last.status_code)
    return {
        "listener": f"{listener.protocol} {listener.port}",
        "rule": rule and {"priority": listener.rules.index(rule) + 1, "conditions": rule.describe()},
        "owner": (owners.get(rule.identity) if rule else next((one.owners.get("default") for one in planned), None))
        or None,
        "action": namer.actions(actions),
        "status": status,
        "location": redirect,
        "rewritten": f"{sent.host}{sent.path}{'?' * bool(sent.query)}{sent.query}" if sent != request else None,
        "backends": [
            {
                "name": namer.backend(target.group),
                "weight": target.weight,
                "targets": list(_targets(results, namer.arn(target.group))),
            }
            for target in targets_of(actions)
        ],
    }


def _targets(results: Results, arn: str | None) -> Iterator[str]:
    try:
        health = read_health(results.parts.aws, arn) if arn else {}
    except AwsError as error:
        yield f"(unknown: {error})"
        return
    yield from (
        f"{target} {found.state}" if results.mode == "live" else str(target) for target, found in sorted(health.items())
    )


def is_expected(answer: Json, expected: str) -> bool:
    """`expected` is a status, a redirect's URL, or a Service as `[namespace/]name[:port]`."""
    if answer["admitted"] is False:
        return expected == "refused"
    if expected.isdecimal() or "://" in expected:
        return expected in (str(answer["status"]), answer["location"])
    names = (backend["name"] for backend in answer["backends"] if backend["weight"])
    spellings = {
        one for name in names for full in (name, name.partition("/")[2]) for one in (full, full.partition(":")[0])
    }
    return expected in spellings
