"""The milestones that a change to a rule or a default action provides and follows, beyond its own listener's rules."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pkg.deploy.change import Change, Milestone, Stage, milestones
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


def redirect_ports(listener: Listener | None) -> set[int]:
    """Returns the other ports that a listener redirects to."""
    if listener is None:
        return set()
    ports = {redirect_port(actions, listener.port) for actions in listener.all_actions()}
    return {port for port in ports if port and port != listener.port}


def redirected_to(balancer: LoadBalancer) -> set[int]:
    return {port for listener in balancer.listeners for port in redirect_ports(listener)}


class NewRedirect(NamedTuple):
    """A listener that serves today begins to redirect to another port."""

    balancer: LoadBalancer
    source: Listener  # the live one
    port: int


def new_redirects(comparison: Comparison) -> Iterator[NewRedirect]:
    for balancer, live, wanted in comparison.listener_pairs:
        if live and wanted and len(balancer.listeners) > 1:
            for port in sorted(redirect_ports(wanted) - redirect_ports(live)):
                yield NewRedirect(balancer, live, port)


def redirects_that_end(comparison: Comparison, balancer: LoadBalancer, port: int) -> list[Milestone]:
    """Returns the milestones at which the listeners that stop redirecting to the port have done so."""
    return [
        (Stage.ROUTED, (balancer.arn, pair.live.port))
        for pair in comparison.listener_pairs
        if pair.balancer.arn == balancer.arn and pair.live and pair.wanted
        if port in redirect_ports(pair.live) - redirect_ports(pair.wanted)
    ]


def has_delayed_redirect(comparison: Comparison, balancer: LoadBalancer, port: int) -> bool:
    """Whether a redirect to the port is to end, and stays for now because its successor is delayed."""
    final = next(other for other in comparison.final.load_balancers if other.arn == balancer.arn)
    redirecting = {listener.port for listener in balancer.listeners if port in redirect_ports(listener)}
    return bool(redirecting - {listener.port for listener in final.listeners if port in redirect_ports(listener)})


class RoutingOrder:
    """Says where in the graph the changes to one wanted listener's rules and default action belong."""

    def __init__(self, comparison: Comparison, pair: ListenerPair) -> None:
        assert pair.wanted
        self._comparison = comparison
        self._pair = pair
        self._listener = pair.wanted
        self._balancer = pair.balancer.arn
        self.place = self._balancer, pair.wanted.port

    @cached_property
    def _ending_redirects(self) -> list[Milestone]:
        return redirects_that_end(self._comparison, self._pair.balancer, self._listener.port)

    @cached_property
    def _live_redirects(self) -> list[Milestone]:
        """The milestones at which the listeners that redirect to this one today have their final routing."""
        live_pairs = (pair for pair in self._comparison.listener_pairs if pair.balancer.arn == self._balancer)
        return [
            (Stage.ROUTED, (self._balancer, pair.live.port))
            for pair in live_pairs
            if pair.live and pair.wanted and self._listener.port in redirect_ports(pair.live)
        ]

    @cached_property
    def _redirect_targets(self) -> list[Milestone]:
        """A port must serve before a redirect leads to it. Its old rules wait for a redirect that is there already."""
        already = redirect_ports(self._pair.live)
        needs: list[Milestone] = []
        for port in sorted(redirect_ports(self._listener)):
            place = self._balancer, port
            if port in already:
                needs.append((Stage.GAINED, place))
            else:
                needs += [(Stage.ROUTED, place), (Stage.WIDENED, place)]
                if self._pair.live:  # a new listener has no clients to lose
                    needs += [(Stage.CERTIFIED, place), (Stage.REACHABLE, place)]
        return needs

    def ordered(self, change: Change, old: Rule | None, new: Rule | None, *, ignoring: Stage | None = None) -> Change:
        """Returns the change with the milestones and the quotas of turning the rule `old` into `new`.

        A creation has no `old`, a deletion no `new`, and a reorder neither. It follows no milestone of `ignoring`.
        """
        old_groups = groups_of(old.actions) if old else set()
        new_groups = groups_of(new.actions) if new else set()
        gained = new_groups - old_groups
        dropped = old_groups - new_groups
        is_creation = new is not None and old is None
        is_deletion = old is not None and new is None

        provides = [(Stage.ROUTED, self.place), *milestones(Stage.RELEASED, dropped)]
        provides += milestones(Stage.ATTACHED, gained)
        follows = [*change.follows, (Stage.USABLE, self._listener.arn), (Stage.NARROWED, self.place)]
        follows += milestones(Stage.USABLE, new_groups)
        # A group that no rule uses starts its health checks again, so its new rules come before it loses an old one.
        if is_deletion:
            follows += [*self._live_redirects, *milestones(Stage.ATTACHED, dropped)]
        else:
            provides.append((Stage.GAINED, self.place))
            follows += milestones(Stage.ANCHORED, dropped)
        if new and is_creation:
            provides += milestones(Stage.ANCHORED, gained)
            follows.append((Stage.CERTIFIED, (*self.place, new.owner)))
        if not (new and new.is_warm_up):
            follows += self._ending_redirects
        if is_creation or (old and old.screens_requests):  # requests may come to a backend that they did not reach
            follows.append((Stage.GUARDED, self._balancer))
        if not new or redirect_port(new.actions, self._listener.port):
            follows += self._redirect_targets
        if new and self._pair.live and (port := redirect_port(new.actions, self._listener.port)):
            follows.append((Stage.CERTIFIED, (self._balancer, port, new.owner)))

        return dataclasses.replace(
            change,
            provides=[*provides, *change.provides],
            follows=[(stage, subject) for stage, subject in follows if stage is not ignoring],
            takes=self._quota_use(rule=is_creation, groups=gained - self._comparison.attached_groups),
            frees=self._quota_use(rule=is_deletion, groups=dropped - self._comparison.kept_groups),
        )

    def _quota_use(self, *, rule: bool, groups: set[str]) -> dict[Allowance, int]:
        use = {}
        if rule:
            use[Allowance(Quota.RULES, self._balancer)] = 1
        if groups:
            use[Allowance(Quota.ATTACHED_GROUPS, self._balancer)] = len(groups)
        return use
