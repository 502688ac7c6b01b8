"""The backends that a Gateway's routes still have in AWS although their ReferenceGrant has been taken back.

A working route's builder leaves such a backend out. This finds them from what is live, so it also does for a route or
a Gateway that is paused or broken, and for a route that has been deleted meanwhile.
"""

import re
from collections.abc import Iterator

from pkg.building.context import Context
from pkg.building.lenders import leave_by_grant, revoked_grant
from pkg.building.records import Records
from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import ROUTES, Gateway
from pkg.k8s.meta import Object, Ref
from pkg.model.intent import Leave, Loan
from pkg.model.owner import Owner
from pkg.model.routing import groups_of
from pkg.model.stack import Stack
from pkg.model.state import DEFAULT_ACTION

# See `could_own`.
_GROUP_ID = re.compile(r"[^:]+:(?P<route>[^:]+):(?P<kind>[A-Za-z]+)-(?P<backend>[^:]+):.*")


def backend_loans(gateway: Object, live: Stack, context: Context) -> Iterator[tuple[Owner, Loan]]:
    """Yields each such backend with its route."""
    if not isinstance(gateway, Gateway):
        return
    bindings = context.view.find(BINDING, "stack", str(live.id), partial=True)
    services = {
        binding.spec.target_group_arn: Ref("Service", binding.service_key)
        for binding in bindings
        if not binding.deleting and not binding.unreadable
    }
    recorded = _recorded_routes(live, context)
    for group in live.target_groups:
        named = _GROUP_ID.fullmatch(group.id)
        backends = [services[group.arn]] if group.arn in services else []
        if named and group.target_type == "alb" and group.arn in live.forwarded_groups():
            backends = _objects_named("Gateway", named["backend"], context)
        # Each user is a list of the routes that it may be.
        users = [[route] for route in recorded.get(group.arn, ())]
        if not users and named and named["kind"] in ROUTES:
            users = [_objects_named(named["kind"], named["route"], context)]
        for routes in users:
            leaves = {leave_by_grant(route, backend, context.view) for route in routes for backend in backends}
            if leaves == {Leave.NONE}:
                yield routes[0], revoked_grant(group.arn, backends[0], "spec.rules[].backendRefs", "backend")


def _recorded_routes(live: Stack, context: Context) -> dict[str, list[Owner]]:
    """Returns, by target group, the routes whose recorded rules forward to it."""
    records = Records(context.state.members, live)
    routes: dict[str, list[Owner]] = {}
    for port, listener in records.live_listeners.items():
        groups = {DEFAULT_ACTION: groups_of(listener.default_actions)}
        for rule in listener.rules:
            groups.setdefault(rule.identity, set()).update(groups_of(rule.actions))
        for owner in records.stored:
            for part in records.on_port(owner, port).parts if owner.kind in ROUTES else ():
                for arn in groups.get(part, ()):
                    routes.setdefault(arn, []).append(owner)
    return routes


def _objects_named(kind: str, joined: str, context: Context) -> list[Ref]:
    """Returns the objects that NAMESPACE-NAME can mean: those that exist, or else all."""
    words = joined.split("-")
    refs = [Ref(kind, f"{'-'.join(words[:end])}/{'-'.join(words[end:])}") for end in range(1, len(words))]
    return [ref for ref in refs if context.view.latest(ref)] or refs
