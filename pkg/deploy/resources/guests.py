"""What an ALB's owner and a guest do about each other's rules. `pkg.ingress.guests` decides which of those may stay."""

from collections.abc import Iterator, Sequence
from functools import partial

from pkg.aws.recent import LONGEST_LAG
from pkg.deploy.change import Change, Milestone, Stage, Verb, waiting_for
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison, ListenerPair
from pkg.deploy.resources import load_balancer, target_group
from pkg.deploy.resources.rule import DESCRIPTION, FALLS_THROUGH, delete_rule
from pkg.model.guests import GUESTS_POLL_SECONDS, awaited_on, guest_of, invitation_of
from pkg.model.owner import owned_by
from pkg.model.routing import groups_of
from pkg.model.stack import LoadBalancer, TargetGroup
from pkg.model.state import State, StateKey

# By target group: since when no rule of ours forwards to it.
_UNUSED_SINCE: StateKey[dict[str, float]] = StateKey("unusedSince", dict[str, float], {})
# The owner may act on a read that lags our write, and our read may lag that.
_SECONDS_TO_NOTICE = 2 * LONGEST_LAG
# Since when a load balancer with guests has its new security groups beside the old.
_REGROUPED_SINCE = StateKey("regroupedSince", float, 0.0)
_SECONDS_TO_FOLLOW = GUESTS_POLL_SECONDS + _SECONDS_TO_NOTICE


class Guests(ResourceKind):
    """For the owner. It deletes the rules of guests that may not stay."""

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        for pair in comparison.listener_pairs:
            yield from _evictions(comparison, pair)
        yield from _waits(comparison)

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        live, final = comparison.live.balancer(), comparison.final.balancer()
        if not (live and final and invitation_of(live) and set(final.security_groups) < set(live.security_groups)):
            return _REGROUPED_SINCE.set(state, 0.0)
        return _REGROUPED_SINCE.set(state, _REGROUPED_SINCE.get(comparison.observed.state) or comparison.observed.now)


class Host(ResourceKind):
    """For a guest. It writes nothing, and keeps a target group filled for as long as the owner may forward to it."""

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        foreign = (rule for listener in comparison.live.listeners() for rule in listener.foreign_rules)
        forwarded = {arn for rule in foreign for arn in groups_of(rule.actions)}
        now, since = comparison.observed.now, _UNUSED_SINCE.get(comparison.observed.state)
        for group in _going(comparison):
            may_be_unnoticed = _has_a_share(comparison) and now - since.get(group.name, now) < _SECONDS_TO_NOTICE
            if group.arn in forwarded or may_be_unnoticed:
                yield waiting_for(
                    f"the load balancer's owner to stop forwarding to {group.name}",
                    target_group.DESCRIPTION,
                    group,
                    comparison.owners_of_leftover(group),
                    provides=[(Stage.RELEASED, group.arn)],
                )
        yield from _waits(comparison)

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        now, since = comparison.observed.now, _UNUSED_SINCE.get(comparison.observed.state)
        going = _going(comparison) if _has_a_share(comparison) else []
        unused = (group.name for group in going if group.arn not in comparison.attached_groups)
        return _UNUSED_SINCE.set(state, {name: since.get(name, now) for name in unused})


def groups_that_hand_over(live: LoadBalancer, final: LoadBalancer) -> set[str]:
    """Returns the target groups of the guests' rules whose routes are yet to become ours, as in a take-over."""
    coming = _routes(final) - _routes(live)
    rules = (rule for old in live.listeners for rule in old.foreign_rules if (old.port, rule.identity) in coming)
    return {group for rule in rules for group in groups_of(rule.actions)}


def may_admit_old_groups(comparison: Comparison, live: LoadBalancer, final: LoadBalancer) -> bool:
    """Whether a guest that stays may not have seen the load balancer's new security groups yet."""
    cluster, now, ours = comparison.settings.cluster_name, comparison.observed.now, _routes(final)
    foreign = ((listener.port, rule) for listener in live.listeners for rule in listener.foreign_rules)
    stays = any(guest_of(rule.tags) != cluster or (port, rule.identity) not in ours for port, rule in foreign)
    return stays and now - (_REGROUPED_SINCE.get(comparison.observed.state) or now) < _SECONDS_TO_FOLLOW


def _routes(balancer: LoadBalancer) -> set[tuple[int, str]]:
    return {(listener.port, rule.identity) for listener in balancer.listeners for rule in listener.rules}


def _going(comparison: Comparison) -> list[TargetGroup]:
    return [group for group in comparison.live.target_groups if group.arn not in comparison.kept_groups]


def _has_a_share(comparison: Comparison) -> bool:
    return bool(invitation_of(comparison.live.balancer()).get(comparison.settings.cluster_name))


def _waits(comparison: Comparison) -> Iterator[Change]:
    for balancer in comparison.final.load_balancers:
        for owner, reason in awaited_on(balancer):
            yield waiting_for(reason, load_balancer.DESCRIPTION, balancer, owned_by(owner), optional=True)


def _evictions(comparison: Comparison, pair: ListenerPair) -> Iterator[Change]:
    """Deletes from the last rule up, and before any of ours changes, so that no request falls to one that is to go."""
    if not (pair.live and pair.wanted):
        return
    staying = {rule.arn for rule in pair.wanted.foreign_rules}
    follows: list[Milestone] = []
    for rule in reversed(pair.live.foreign_rules):
        if rule.arn in staying or not (cluster := guest_of(rule.tags)):
            continue
        deleted = Stage.STEP, rule.arn
        yield Change(
            DESCRIPTION,
            Verb.DELETE,
            rule,
            f"{rule.describe()} on {pair.live.port}, of the cluster {cluster}",
            partial(delete_rule, rule.arn),
            parent=pair.live.arn,
            owners=comparison.default_owners,
            provides=[deleted, (Stage.NARROWED, (pair.balancer.arn, pair.live.port))],
            follows=follows,
            risk=FALLS_THROUGH,
            alters_facts=True,
        )
        follows = [deleted]
