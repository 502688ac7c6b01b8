"""The planner: one pure function from what is wanted and what was observed to a decision.

    bind      gives each wanted resource the ARN of its live counterpart                  matching
    stage     holds back the routes that must wait for health or for room                 staging
    compare   has each kind of resource say how the live ones differ from the staged      resources/
    order     makes a graph of those changes                                              graph
    record    works out the state to store before the first of them is made               records, secrets

For example, a rule moves from the Service `web` to `next`:

    Round   Observed                          Changes
    1       `next` has no target group        create it, its binding, and a warm-up rule
    2       its targets are `initial`         none; come back in a second
    3       one is healthy                    modify the rule; then delete the warm-up rule and the binding of `web`
    4       the targets of `web` have drained delete its target group
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.building.context import Build, Standing
from pkg.deploy.certificates import certificates_to_remember
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.change import Change, Description, Verb
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.graph import Graph, order
from pkg.deploy.plan.matching import bind
from pkg.deploy.plan.records import next_records, with_owners
from pkg.deploy.plan.secrets import digests
from pkg.deploy.plan.staging import Staging, foresee_risks, own_groups, stage
from pkg.deploy.quotas import Quota, default_limits, usage
from pkg.deploy.resources.endpoint_service import published_since
from pkg.deploy.resources.kinds import certificate_kinds, kinds_for
from pkg.model.certificate import CERTIFICATE_IDS
from pkg.model.endpoint_service import PUBLISHED
from pkg.model.owner import UNKNOWN_OWNER, Owner, owned_by
from pkg.model.routing import groups_of
from pkg.model.settings import Settings
from pkg.model.stack import Stack
from pkg.model.state import EMPTY_STATE, STATE_VERSION, MemberRecord, State

_ROUTING_QUOTAS = Quota.RULES, Quota.ATTACHED_GROUPS, Quota.TARGET_GROUPS


@dataclass(frozen=True)
class PlanOptions:
    settings: Settings
    whole: bool = False  # show where the change ends, as if nothing had to wait
    fix_priority_tags: bool = False  # also correct the tag that repeats a rule's priority


@dataclass
class Decision:
    reads: Reads
    graph: Graph = field(default_factory=Graph)
    state: State = EMPTY_STATE  # to be stored first
    held: dict[Owner, str] = field(default_factory=dict)  # by owner: what its held routes wait for; "" if none is known
    not_arrived: set[Owner] = field(default_factory=set)  # members from another group that this one cannot serve yet
    overdue: list[tuple[Owner, str]] = field(default_factory=list)  # an owner, and what is done without waiting longer
    over_quota: list[Change] = field(default_factory=list)  # stand-ins for what can never fit, each with its fault
    short_of_room: bool = False


def plan(build: Build, observed: Observed, options: PlanOptions) -> Decision:
    assert build.stack is not None
    decision = Decision(Reads())
    objects = tuple(ref for ref in build.standings)
    sole_owner = objects[0] if len(objects) == 1 and not (build.members or observed.state.members) else UNKNOWN_OWNER
    live = with_owners(observed.live, observed.state.members, sole_owner)
    observed = dataclasses.replace(observed, live=live)
    wanted = bind(build.stack, observed)
    if build.only_certificates:
        return _plan_certificates(build, wanted, observed, options)
    if options.whole:
        assumed = dataclasses.replace(observed, limits=default_limits(live))
        staging = Staging(wanted, risks=foresee_risks(wanted, assumed, decision.reads, options.settings))
    else:
        staging = stage(wanted, observed, decision.reads, options.settings, waits=True)
    comparison = Comparison(
        staging, wanted, live, observed, decision.reads, options.settings, objects, options.fix_priority_tags
    )
    changes = [change for kind in kinds_for(live.id, options.settings) for change in kind.compare(comparison)]
    decision.graph = order(_with_foreseen_trades(changes, comparison) if options.whole else changes)
    lets_go = bool(build.objects(Standing.LEAVING)) or any(change.needs_fresh_read for change in changes)
    decision.reads.fresh = lets_go and not observed.fresh and not options.whole
    _note_waits(decision, staging)
    decision.over_quota = list(_over_quota(build, wanted, observed))
    unfinished = set(decision.held)
    for change in changes:
        if not change.optional and not change.cleanup:
            unfinished.update(change.owners or [UNKNOWN_OWNER] * (change.verb is Verb.DELETE))
    arriving = {} if options.whole else _arrivals(decision, build, comparison, unfinished)
    decision.state = State(
        STATE_VERSION,
        members=next_records(observed.state.members, build.members, live, unfinished),
        secrets=digests(observed.state, live, wanted),
        warming={wait.name: wait.since for wait in staging.waits if not wait.is_shift},
        shifting={wait.name: wait.since for wait in staging.waits if wait.is_shift},
        arriving=arriving,
        departed=build.departed,
        paused=build.paused,
    )
    decision.state = PUBLISHED.set(decision.state, published_since(comparison, changes))
    decision.state = CERTIFICATE_IDS.set(decision.state, certificates_to_remember(wanted, observed))
    return decision


def _plan_certificates(build: Build, wanted: Stack, observed: Observed, options: PlanOptions) -> Decision:
    """For a stack that stays as it is until its first certificate is issued."""
    decision = Decision(Reads())
    wanted = replace(observed.live, others=wanted.others)
    objects = tuple(ref for ref in build.standings)
    comparison = Comparison(
        Staging(wanted), wanted, observed.live, observed, decision.reads, options.settings, objects, False
    )
    decision.graph = order(
        [change for kind in certificate_kinds(options.settings) for change in kind.compare(comparison)]
    )
    decision.reads.fresh = not observed.fresh and any(change.needs_fresh_read for change in decision.graph.changes)
    certificates = certificates_to_remember(wanted, observed)
    decision.state = CERTIFICATE_IDS.set(state_while_unchanged(build, observed.state), certificates)
    return decision


def state_while_unchanged(build: Build, state: State) -> State:
    """For a build that leaves the stack's load balancers as they are."""
    return replace(state, members=build.members, departed=build.departed, paused=build.paused, inherited=None)


def _note_waits(decision: Decision, staging: Staging) -> None:
    reason = "a healthy target" if staging.waits else "room at one of AWS's quotas"
    decision.held = {owner: reason for edit in staging.held for owner in edit.owners}
    for wait in staging.waits:
        owners = {edit.new.owner if edit.new else owner for edit in wait.edits for owner in edit.owners}
        if wait.overdue:
            wrong = f"the target group {wait.name} has no healthy target, and gets its traffic all the same"
            decision.overdue += [(owner, wrong) for owner in sorted(owners)]
        else:
            decision.held |= dict.fromkeys(owners, f"a healthy target in {wait.name}")
    decision.short_of_room = staging.short_of_room


def _arrivals(decision: Decision, build: Build, comparison: Comparison, unfinished: set[Owner]) -> dict[Owner, float]:
    """A member from another group shows this one's address only once this one can serve it."""
    observed = comparison.observed
    since: dict[Owner, float] = {}
    for owner in (obj.ref for obj in build.objects(Standing.ARRIVING)):
        if owner in unfinished or not observed.live.load_balancers:
            decision.not_arrived.add(owner)
            continue
        groups = (group.arn for group in comparison.final.target_groups if group.owner == owner)
        health = [decision.reads.health_of(observed, arn) for arn in groups if arn in comparison.attached_groups]
        if all(group and (group.ready or not group.expects_targets) for group in health):
            continue
        since[owner] = observed.state.arriving.get(owner, observed.now)
        if observed.now - since[owner] < comparison.settings.switch_timeout:
            decision.not_arrived.add(owner)
        else:
            wrong = "the new load balancer has a group with no healthy target, and its address is shown all the same"
            decision.overdue.append((owner, wrong))
    return since


def _over_quota(build: Build, wanted: Stack, observed: Observed) -> Iterator[Change]:
    """When the end cannot fit, the member that has grown the most is at fault, and not whoever was refused last."""
    for allowance, limit in observed.limits.items():
        if allowance.quota not in (*_ROUTING_QUOTAS, Quota.LISTENERS):
            continue
        is_account = allowance.quota is Quota.TARGET_GROUPS
        needed = own_groups(wanted, observed.live) if is_account else usage(wanted, allowance)
        if needed <= limit.at_most:
            continue
        growth = _growth(allowance.quota, build, wanted, observed)
        ages = {owner: age for age, owner in enumerate(build.separable)}
        main = wanted.balancer()
        assert main
        most = max(growth, key=lambda owner: (growth[owner], ages.get(owner, -1)), default=None)
        noun = allowance.quota.name.lower().replace("_", " ").replace("attached", "target")
        name = f"{main.name} to have {needed} {noun}"
        owners = owned_by(most or UNKNOWN_OWNER) or main.owners_of()
        yield Change(
            Description("load balancer"), Verb.UPDATE, main, name, _never, owners=owners, fault=limit.error, part=noun
        )


def _never(session: ApplySession) -> None:
    raise AssertionError("a change with a fault is not applied")


def _growth(quota: Quota, build: Build, wanted: Stack, observed: Observed) -> Counter[Owner]:
    """By working member: how much more it asks for than it had before its present change."""
    growth: Counter[Owner] = Counter()
    records = observed.state.members
    settled = {
        (owner, port, identity)
        for owner, record in records.items()
        for port, listener in record.listeners.items()
        for identity in listener.rules
    }
    old_groups = {
        group
        for listener in observed.live.listeners()
        for rule in listener.rules
        if (rule.owner, listener.port, rule.identity) in settled
        for group in groups_of(rule.actions)
    }
    for owner in build.separable:
        new, old = build.members.get(owner, MemberRecord()), records.get(owner, MemberRecord())
        if quota is Quota.RULES:
            count = [sum(len(listener.rules) for listener in record.listeners.values()) for record in (new, old)]
            growth[owner] = count[0] - count[1]
        elif quota is Quota.LISTENERS:
            growth[owner] = len(new.listeners.keys() - {listener.port for listener in observed.live.listeners()})
        else:
            growth[owner] = sum(g.owner == owner and g.arn not in old_groups for g in wanted.target_groups)
    return +growth


def _with_foreseen_trades(changes: list[Change], comparison: Comparison) -> list[Change]:
    """Marks what would have to go first at a default quota that the routing's own rounds do not cover."""
    marked = list(changes)
    for allowance, limit in default_limits(comparison.live).items():
        if allowance.quota not in (Quota.PERMISSIONS, Quota.CERTIFICATES):
            continue
        peak = used = usage(comparison.live, allowance)
        for change in order(changes).changes:
            used += change.takes.get(allowance, 0) - change.frees.get(allowance, 0)
            peak = max(peak, used)
        if used <= limit.at_most < peak:
            risk = f"at AWS's default quota of {limit.at_most}, some of the old go before all the new are there"
            marked = [
                dataclasses.replace(change, risk=f"{change.risk}; {risk}") if allowance in change.frees else change
                for change in marked
            ]
    return marked
