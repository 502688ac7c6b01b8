"""The milestones that a change to a rule or a default action provides and follows, beyond its own listener's rules."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pkg.deploy.change import Milestone, Stage, milestones
from pkg.deploy.plan.comparison import Comparison, ListenerPair
from pkg.deploy.plan.edits import redirect_port
from pkg.deploy.quotas import Allowance, Quota
from pkg.model.routing import Rule, groups_of
from pkg.model.stack import Listener, LoadBalancer


def rules_created(listener: Listener) -> Milestone:
    return Stage.STEP, (listener.arn, "rules created")


def rules_ordered(listener: Listener) -> Milestone:
    return Stage.STEP, (listener.arn, "rules ordered")


def default_action_set(listener: Listener) -> Milestone:
    return Stage.STEP, (listener.arn, "default action set")


def _redirect_ports(listener: Listener | None) -> set[int]:
    if listener is None:
        return set()
    return {port for actions in listener.all_actions() if (port := redirect_port(actions, listener.port))} - {
        listener.port
    }


def redirects_that_end(comparison: Comparison, balancer: LoadBalancer, port: int) -> list[Milestone]:
    """For what must wait until nothing redirects to the port any more."""
    return [
        (Stage.ROUTED, (balancer.arn, pair.live.port))
        for pair in comparison.listener_pairs
        if pair.balancer.arn == balancer.arn and pair.live and pair.wanted
        if port in _redirect_ports(pair.live) - _redirect_ports(pair.wanted)
    ]


def has_held_redirect(comparison: Comparison, balancer: LoadBalancer, port: int) -> bool:
    """Whether a redirect to the port is to end, and stays for now because its successor is held back."""
    final = next(one for one in comparison.final.load_balancers if one.arn == balancer.arn)
    redirecting = {listener.port for listener in balancer.listeners if port in _redirect_ports(listener)}
    return bool(redirecting - {listener.port for listener in final.listeners if port in _redirect_ports(listener)})


class RoutingOrder:
    """For one listener that is wanted."""

    def __init__(self, comparison: Comparison, pair: ListenerPair) -> None:
        assert pair.wanted
        self._comparison = comparison
        self._pair = pair
        self._listener = pair.wanted
        self._balancer = pair.balancer.arn
        self.place = self._balancer, pair.wanted.port

    @cached_property
    def _redirected_here(self) -> tuple[list[Milestone], list[Milestone]]:
        """The ports whose redirect to this one ends, and all that have one today."""
        live_pairs = (pair for pair in self._comparison.listener_pairs if pair.balancer.arn == self._balancer)
        today: list[Milestone] = [
            (Stage.ROUTED, (self._balancer, pair.live.port))
            for pair in live_pairs
            if pair.live and pair.wanted and self._listener.port in _redirect_ports(pair.live)
        ]
        return redirects_that_end(self._comparison, self._pair.balancer, self._listener.port), today

    @cached_property
    def _redirect_targets(self) -> list[Milestone]:
        """A port must serve before a redirect leads to it. Its old rules wait for a redirect that is there already."""
        already = _redirect_ports(self._pair.live)
        return [
            (stage, (self._balancer, port))
            for port in sorted(_redirect_ports(self._listener))
            for stage in ((Stage.GAINED,) if port in already else (Stage.ROUTED, Stage.WIDENED))
        ]

    def options(self, old: Rule | None, new: Rule | None, follows: Iterable[Milestone] = ()) -> dict[str, Any]:
        """For a change that creates, modifies or deletes one rule. With neither, for one that orders them."""
        old_groups = groups_of(old.actions) if old else set()
        new_groups = groups_of(new.actions) if new else set()
        gained, dropped = new_groups - old_groups, old_groups - new_groups
        ending, redirecting = self._redirected_here
        is_deletion = old is not None and new is None
        provides = [(Stage.ROUTED, self.place), *milestones(Stage.RELEASED, dropped)]
        provides += milestones(Stage.ATTACHED, gained)
        needs = [*follows, (Stage.USABLE, self._listener.arn), (Stage.NARROWED, self.place)]
        needs += milestones(Stage.USABLE, new_groups)
        if is_deletion:
            needs += [*redirecting, *milestones(Stage.ATTACHED, dropped)]
        else:
            provides.append((Stage.GAINED, self.place))
            needs += milestones(Stage.ANCHORED, dropped)
        if new and not old:
            provides += milestones(Stage.ANCHORED, gained)
            needs.append((Stage.CERTIFIED, (*self.place, new.owner)))
        if not (new and new.is_warm_up):
            needs += ending
        if (new and not old) or (old and old.is_guard):  # requests may come to a backend that they did not reach
            needs.append((Stage.GUARDED, self._balancer))
        if not new or redirect_port(new.actions, self._listener.port):
            needs += self._redirect_targets
        return {"provides": provides, "follows": needs, **self._quotas(old, new, gained, dropped)}

    def _quotas(self, old: Rule | None, new: Rule | None, gained: set[str], dropped: set[str]) -> dict[str, Any]:
        rules, groups = Allowance(Quota.RULES, self._balancer), Allowance(Quota.ATTACHED_GROUPS, self._balancer)
        takes = {rules: int(bool(new and not old)), groups: len(gained - self._comparison.attached_groups)}
        frees = {rules: int(bool(old and not new)), groups: len(dropped - self._comparison.kept_groups)}
        return {
            "takes": {allowance: count for allowance, count in takes.items() if count},
            "frees": {allowance: count for allowance, count in frees.items() if count},
        }
