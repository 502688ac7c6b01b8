"""A request reaches a backend only through every guard that its owner or its class asks for.

A route that gets round a guard is a breach. It already serves if AWS has the same route to the same backends, which
gets round that guard too, and is no better protected in any other way. Every other breach is new.
"""

from collections.abc import Iterator

from pkg.model.intent import Guard, GuardType, Intent
from pkg.model.judge.case import Breach, Case, Route, Standing, routes_of
from pkg.model.judge.protection import Protection
from pkg.model.problems import Guarantee
from pkg.model.routing import groups_of, receiving_groups

# The shared settings by which one member can undo another's guard.
_UNDONE_BY = {
    GuardType.SOURCES: ("sources",),
    GuardType.INTERNAL: ("scheme", "frontend"),
    GuardType.WEB_ACL: ("wafv2_acl", "waf_acl"),
}


def breaches(case: Case) -> Iterator[Breach]:
    check = _Check(case)
    for intent in case.intents.values():
        if doubtful := [guard for guard in intent.guards if not check.is_kept_everywhere(guard)]:
            routes = [route for route in case.new_routes.get(intent.owner, ()) if receiving_groups(route.rule.actions)]
            for guard in doubtful:
                yield from check.breaches_of(intent, guard, routes)
        if intent.is_working and intent.shared_guards:
            routes = [route for route in routes_of(case.new) if receiving_groups(route.rule.actions)]
            for guard in intent.shared_guards:
                yield from check.breaches_of_shared(intent, guard, routes)


class _Check:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._before = Protection(case.old)
        self._after = Protection(case.new, unmanaged_from=case.old)

    def is_kept_everywhere(self, guard: Guard) -> bool:
        """Whether the load balancer itself keeps the guard on every listener, so that no rule need be looked at."""
        if guard.type in (GuardType.SIGN_IN, GuardType.BACKEND_TLS):
            return False
        listeners = self._case.new.listeners.values()
        return all(self._after.keeps(guard, Route(listener, listener.default_rule)) for listener in listeners)

    def breaches_of(self, intent: Intent, guard: Guard, routes: list[Route]) -> Iterator[Breach]:
        unguarded = list(self._within(guard, [route for route in routes if not self._after.keeps(guard, route)]))
        if not unguarded:
            return
        undoers = self._undoers(intent, guard, {route.listener.port for route in unguarded})
        if guard.yields_to_trust and undoers and all(intent.trusts_namespace(o.owner.namespace) for o, _ in undoers):
            return
        if all(self._already_serves(guard, route) for route in unguarded):
            if intent.is_working and not guard.is_implied:
                yield Breach(Guarantee.GUARDS, Standing.SERVING, intent.owner, guard.field, guard.wrong, guard.remedy)
            return
        was_kept = all(self._was_kept(guard, route) for route in unguarded)
        authors = [
            (other, field)
            for other, field in undoers
            if other is not intent and self._has_changed(other, guard, was_kept)
        ]
        for author, field in authors:
            wrong = f"it would undo {guard.field} of {intent.owner}, which shares the load balancer"
            yield Breach(Guarantee.GUARDS, Standing.NEW, author.owner, field, wrong, "Remove it, or use another group")
        if not authors and intent.is_working:
            yield Breach(Guarantee.GUARDS, Standing.NEW, intent.owner, guard.field, guard.wrong, guard.remedy)

    def breaches_of_shared(self, intent: Intent, guard: Guard, routes: list[Route]) -> Iterator[Breach]:
        """A member that adds an unguarded route is the author. If the route is there already, the guard's owner is."""
        for route in self._within(guard, routes):
            if self._after.keeps(guard, route):
                continue
            member = self._case.intents.get(route.rule.owner)
            if self._already_serves(guard, route):
                yield Breach(Guarantee.GUARDS, Standing.SERVING, intent.owner, guard.field, guard.wrong, guard.remedy)
            elif member and member.is_working and not any(self._with_same_backends(route)):
                remedy = f"{guard.remedy}. That is up to the owner of {intent.owner}"
                yield Breach(Guarantee.GUARDS, Standing.NEW, member.owner, guard.field, guard.wrong, remedy)
            else:
                yield Breach(Guarantee.GUARDS, Standing.NEW, intent.owner, guard.field, guard.wrong, guard.remedy)

    def _with_same_backends(self, route: Route) -> Iterator[Route]:
        """Yields the live routes that have the route's conditions, and all of its backends."""
        case = self._case
        backends = {case.new.name_of(group) for group in receiving_groups(route.rule.actions) - case.empty_groups}
        for old in case.old_routes.get(route.key, ()):
            if backends <= set(map(case.old.name_of, groups_of(old.rule.actions))):
                yield old

    def _within(self, guard: Guard, routes: list[Route]) -> Iterator[Route]:
        name_of = self._case.new.name_of
        backends = None if guard.groups is None else set(map(name_of, guard.groups))
        for route in routes:
            if guard.ports is not None and route.listener.port not in guard.ports:
                continue
            if guard.rules is not None and route.rule.identity not in guard.rules:
                continue
            if backends is None or not backends.isdisjoint(map(name_of, receiving_groups(route.rule.actions))):
                yield route

    def _already_serves(self, guard: Guard, route: Route) -> bool:
        for old in self._with_same_backends(route):
            if not self._before.keeps(guard, old):
                return not self._after.is_weaker(route, self._before, old)
        return False

    def _was_kept(self, guard: Guard, route: Route) -> bool:
        return any(self._before.keeps(guard, old) for old in self._case.old_routes.get(route.key, ()))

    def _undoers(self, intent: Intent, guard: Guard, ports: set[int]) -> list[tuple[Intent, str]]:
        """Returns the members that name a setting which can undo the guard, each with the field that does."""
        settings = _UNDONE_BY.get(guard.type, ())
        own_claims = {use.claim for use in intent.settings if use.is_named and use.field == guard.field}
        if not intent.is_working and self._case.record(intent.owner) is None:
            own_claims = set()  # its values count in no conflict, so another may name a different one
        return [
            (other, use.field)
            for other in self._case.intents.values()
            for use in other.settings
            if use.is_named and use.setting in settings and use.claim not in own_claims
            if use.port is None or use.port in ports
        ]

    def _has_changed(self, other: Intent, guard: Guard, was_kept: bool) -> bool:
        """Whether a working member's present change names one of those settings anew.

        A member that is new itself, and comes to a setting that is in force, has only itself to blame. Of a member with
        no record we cannot tell what is new, unless AWS has kept the guard until now.
        """
        settings = _UNDONE_BY[guard.type]
        is_deployed_without_record = other.owner in self._case.served_ports and not self._case.record(other.owner)
        return (
            other.is_working
            and (was_kept or not is_deployed_without_record)
            and not guard.is_implied
            and any(use.setting in settings and use.is_named and use.is_changed for use in other.settings)
        )
