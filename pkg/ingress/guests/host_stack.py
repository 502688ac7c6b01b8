"""The changes that an owner may not make while it has guests. Each freezes its author, as any other fault does."""

from collections.abc import Collection

from pkg.annotations import own
from pkg.ingress.guests import listeners, security_groups
from pkg.ingress.stack import GroupStackBuilder
from pkg.model.stack import ADOPTED_TAG, Listener, Stack


class HostStackBuilder(GroupStackBuilder):
    invited: Collection[str] = ()

    @property
    def _pairs_its_rules(self) -> bool:
        return bool(self.invited)

    def stack(self) -> Stack:
        context, stack = self._context, super().stack()
        live, wanted = self._live.balancer(), stack.balancer()
        guests = listeners.clusters_on(self._live.listeners(), self.invited)
        if not (live and guests):
            return stack
        listeners.check_ports(wanted, live, guests)
        assert wanted, "it has the guests' ports"
        if context.settings.cluster_name not in guests:
            security_groups.check_guests_group(context, self._live, live, wanted)
        elif ADOPTED_TAG in live.tags:
            security_groups.check_sources_in_take_over(live, wanted, self.claims, context.facts)
        for listener in wanted.listeners:
            if old := self._records.live_listeners.get(listener.port):
                self._check_room(listeners.with_guests(listener, old, guests), old)
        return stack

    def _check_room(self, listener: Listener, live: Listener) -> None:
        if owner := listeners.crowded_out(listener, live, list(self.parts)):
            needed, room = len(listener.rules), len(listener.priorities or ())
            wrong = f"port {listener.port} needs {needed} priorities ahead of a guest cluster's rules, and has {room}"
            remedy = f"Use fewer paths, or have the guest's {own.RULE_PRIORITIES.key()} begin later"
            self.parts[owner].problems.error(owner, "spec.rules", wrong, remedy)
