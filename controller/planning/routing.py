"""Following one request through planned or live load balancers."""

import dataclasses
from collections.abc import Iterator

from controller.planning.document import namer_for, stack_label
from controller.planning.naming import Namer
from controller.planning.run import Results
from pkg.aws.errors import AwsError
from pkg.aws.targets import read_health
from pkg.k8s.meta import Json
from pkg.model.evaluation import Request
from pkg.model.routing import targets_of
from pkg.model.stack import Listener, Stack
from pkg.model.traffic import Hop, TrafficModel


def answers(
    results: Results, scheme: str, port: int, request: Request, via: str | None, as_deployed: bool
) -> list[Json]:
    """DNS is not asked. The load balancers that have a rule for the request answer; failing that, all on its port."""
    found = []
    request = dataclasses.replace(request, scheme=scheme, port=port)
    for stack_id, result in sorted(results.stacks.items()):
        wanted = result.build.stack if result.build else None
        stack = results.pipeline.inventory_of(stack_id).stack(stack_id).snapshot() if as_deployed else wanted
        for balancer in stack.load_balancers if stack else ():
            if stack is None or via not in (None, stack_id.name, stack_id.name.rpartition("/")[2], balancer.name):
                continue
            model = TrafficModel(stack, balancer_id=balancer.id)
            if listener := model.listener_for(request):
                answer = _answer(
                    results, namer_for(results, stack_id), listener, model.routed(listener, request), wanted
                )
                admitted = model.admits(request) if request.source else None
                found.append(
                    {"stack": stack_label(stack_id), "loadBalancer": balancer.name} | answer | {"admitted": admitted}
                )
    return [one for one in found if one["rule"]] or [one for one in found if one["status"] != 404] or found


def _answer(results: Results, namer: Namer, listener: Listener, hop: Hop, wanted: Stack | None) -> Json:
    rule = hop.rule
    actions = rule.actions if rule else listener.default_actions
    planned = [found for found in (wanted.listeners() if wanted else ()) if found.port == listener.port]
    owners = {one.identity: one.owner for found in planned for one in (*reversed(found.rules), found.default_rule)}
    host, path, query = hop.sent_as or ("", "", "")
    return {
        "listener": f"{listener.protocol} {listener.port}",
        "rule": rule and {"priority": listener.rules.index(rule) + 1, "conditions": rule.describe()},
        "owner": owners.get((rule or listener.default_rule).identity) or None,
        "action": namer.actions(actions),
        "status": None if targets_of(actions) else hop.status,
        "location": hop.location,
        "rewritten": f"{host}{path}{'?' * bool(query)}{query}" if hop.sent_as else None,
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
        health = read_health(results.pipeline.aws, arn) if arn else {}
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
