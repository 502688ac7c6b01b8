"""What an ALB's owner and a guest do about each other's rules. `pkg.ingress.guests` decides which of those may stay."""

from collections.abc import Iterator, Sequence
from functools import partial

from pkg.aws.recent import LONGEST_LAG
from pkg.deploy.change import Change, Milestone, Stage, Verb, waiting_for
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison, ListenerPair
from pkg.deploy.resources import load_balancer, rule, target_group
from pkg.model.guests import awaited_on, guest_of, invitation_of
from pkg.model.owner import owned_by
from pkg.model.routing import groups_of
from pkg.model.stack import TargetGroup
from pkg.model.state import State, StateKey

# By target group: since when no rule of ours forwards to it.
_UNUSED_SINCE: StateKey[dict[str, float]] = StateKey("unusedSince", dict[str, float], {})
# The owner may act on a read that lags our write, and our read may lag that.
_SECONDS_TO_NOTICE = 2 * LONGEST_LAG


class Guests(ResourceKind):
    """For the owner. It deletes the rules of guests that may not stay."""

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        for pair in comparison.listener_pairs:
            yield from _evictions(comparison, pair)
        yield from _waits(comparison)


class Host(ResourceKind):
    """For a guest. It writes nothing, and keeps a target group filled for as long as the owner may forward to it."""

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        foreign = (foreign for listener in comparison.live.listeners() for foreign in listener.foreign_rules)
        forwarded = {arn for foreign_rule in foreign for arn in groups_of(foreign_rule.actions)}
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
    staying = {foreign.arn for foreign in pair.wanted.foreign_rules}
    follows: list[Milestone] = []
    for foreign in reversed(pair.live.foreign_rules):
        if foreign.arn in staying or not (cluster := guest_of(foreign.tags)):
            continue
        deleted = Stage.STEP, foreign.arn
        yield Change(
            rule.DESCRIPTION,
            Verb.DELETE,
            foreign,
            f"{foreign.describe()} on {pair.live.port}, of the cluster {cluster}",
            partial(rule.delete_rule, foreign.arn),
            parent=pair.live.arn,
            owners=comparison.default_owners,
            provides=[deleted, (Stage.NARROWED, (pair.balancer.arn, pair.live.port))],
            follows=follows,
            risk=rule.FALLS_THROUGH,
            alters_facts=True,
        )
        follows = [deleted]
