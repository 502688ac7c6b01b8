"""The writes of one round, and the state to store before them. `planner` describes the steps."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pkg.building.context import WORKING, Build, Standing
from pkg.deploy.change import Change, Verb
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan import moves, refusals
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.decision import Decision, PlanOptions
from pkg.deploy.plan.graph import order
from pkg.deploy.plan.matching import bind
from pkg.deploy.plan.over_quota import what_can_never_fit, with_foreseen_trades
from pkg.deploy.plan.records import live_with_owners, next_records
from pkg.deploy.plan.replacement import Replacement, replacement_of
from pkg.deploy.plan.reverts import with_reverts
from pkg.deploy.plan.secrets import digests
from pkg.deploy.plan.staging import Staging, foresee_risks, stage
from pkg.deploy.plan.withdrawals import plan_withdrawals
from pkg.deploy.quotas import default_limits
from pkg.model.judge.judge import Judgement
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.set_by_us import SET_BY_US
from pkg.model.stack import Stack
from pkg.model.state import STATE_VERSION, State


class Writes(NamedTuple):
    decision: Decision
    over_quota: Sequence[Change] = ()  # stand-ins for what can never fit, each with its fault


def plan_writes(build: Build, observed: Observed, history: History, options: PlanOptions) -> Writes:
    if build.stack is None or build.only_prerequisites:
        withdrawals = plan_withdrawals(build, observed, history, options)
        if build.stack is None or withdrawals.reads or withdrawals.graph.changes:
            state = _state_with_routing_unchanged(build, withdrawals.state)
            return Writes(dataclasses.replace(withdrawals, state=state))
    reads = Reads()
    observed = dataclasses.replace(observed, live=live_with_owners(build, observed))
    kinds = options.kinds
    counterparts = {key: arn for kind in kinds for key, arn in kind.counterparts(build.stack, observed).items()}
    whole = observed
    replacement = replacement_of(build, observed, reads, options.settings)
    new_side = replacement.without_old(observed) if replacement else observed
    wanted = build.stack
    if replacement and options.waits and not replacement.is_over(observed.now):
        observed = new_side
        wanted = replacement.before_switch(wanted, observed, reads)
    wanted = bind(wanted, new_side, counterparts)
    if build.only_prerequisites:
        wanted = replace(observed.live, others=wanted.others)
        kinds = [kind for kind in kinds if kind.is_prerequisite]
    reverted = None if build.only_prerequisites else with_reverts(build, wanted, observed, reads, options.settings)
    wanted = reverted.stack if reverted else wanted

    staging = _stage(wanted, observed, reads, history, options)
    comparison = Comparison(
        staging=staging,
        final=wanted,
        observed=observed,
        reads=reads,
        settings=options.settings,
        objects=tuple(build.standings),
        separable=build.separable,
        # A member that has waited pushes down the rules that were made in the meantime. That happens once, so their
        # tags are corrected then, and the stack ends as if it had been made in one go.
        fix_priority_tags=options.is_audit or history.had_waiting_member,
        overlaps=replacement is not None,
        abandoned=replacement.abandoned if replacement and observed is new_side else (),
        frozen=build.frozen,
    )
    changes = [change for kind in kinds for change in kind.compare(comparison)]
    # The judge needs the settings that the kinds have asked to be read. A change that it holds needs no other read.
    judgement = Judgement([], observed.state.judged)
    if not reads and not build.only_prerequisites:
        judgement = refusals.judgement_of(build, wanted, whole, reads, as_new=options.judges_all_as_new)
    held = refusals.with_breaches_held(history, judgement.breaches) if options.holds_breaches else None
    if held and not reads:
        return Writes(Decision(build, held, needs_rebuild=True))

    lets_go = bool(build.objects(Standing.LEAVING)) or any(change.needs_fresh_read for change in changes)
    reads.fresh = lets_go and options.waits and not observed.fresh

    delayed, overdue = _delays(staging)
    unfinished = _unfinished_owners(changes) | delayed.keys()
    arrivals = moves.arrivals(build, comparison, unfinished) if options.waits else moves.Arrivals()
    if replacement and options.waits:
        replacement = replacement.advanced(build, comparison, unfinished)
        _add_replacement(arrivals, replacement, build, comparison)
    if reads:
        return Writes(Decision(build, history, reads=reads))

    if build.only_prerequisites:
        state = _state_with_routing_unchanged(build, observed.state)
    else:
        state = replace(
            _next_state(build, comparison, unfinished),
            arriving=arrivals.since,
            arrived=arrivals.arrived,
            replacing=replacement.record if replacement and options.waits else None,
            judged=dict(judgement.judged),
        )
    if reverted:
        state = SET_BY_US.set(state, reverted.record)
    for kind in kinds:
        state = kind.remember(comparison, changes, state)

    over_quota = list(what_can_never_fit(build, wanted, observed))
    all_overdue = dict.fromkeys([*history.progress.overdue, *overdue, *arrivals.overdue])
    decision = Decision(
        build,
        history.with_progress(overdue=tuple(all_overdue)),
        state=state,
        graph=order(changes if options.waits else with_foreseen_trades(changes, observed.live)),
        breaches=judgement.breaches,
        warnings=reverted.warnings if reverted else (),
        delayed=delayed,
        not_arrived=arrivals.not_arrived,
        moving=arrivals.until,
        is_short_of_room=staging.short_of_room,
        can_never_fit=bool(over_quota),
        live=whole.live,
    )
    return Writes(decision, over_quota)


def _add_replacement(arrivals: moves.Arrivals, replacement: Replacement, build: Build, comparison: Comparison) -> None:
    """All of a stack's objects move with it to a new load balancer."""
    ends_at, record, observed = replacement.ends_at, replacement.record, comparison.observed
    for owner in (obj.ref for obj in build.objects(*WORKING)):
        if ends_at is None:
            arrivals.not_arrived[owner] = moves.awaited(comparison)
        elif ends_at > observed.now:
            arrivals.until[owner] = ends_at
            if record.waiting and record != observed.state.replacing:
                arrivals.overdue.append((owner, moves.OVERDUE))


def _stage(wanted: Stack, observed: Observed, reads: Reads, history: History, options: PlanOptions) -> Staging:
    if options.waits:
        lacks_member = bool(history.exclusions.set_aside)
        return stage(wanted, observed, reads, options.settings, waits=True, lacks_member=lacks_member)
    at_default_quotas = dataclasses.replace(observed, limits=default_limits(observed.live))
    return Staging(wanted, risks=foresee_risks(wanted, at_default_quotas, reads, options.settings))


def _delays(staging: Staging) -> tuple[dict[Owner, str], list[tuple[Owner, str]]]:
    """Returns what each owner's delayed routes wait for, and what is done without waiting any longer."""
    reason = "a healthy target" if staging.waits or staging.remaps else "room at one of AWS's quotas"
    if staging.awaits_member:
        reason = "the rules that its redirect leads to, whose member's change has failed"
    delayed = {owner: reason for edit in staging.delayed for owner in edit.owners}
    overdue = []
    for wait in staging.waits:
        owners = {edit.new.owner if edit.new else owner for edit in wait.edits for owner in edit.owners}
        if wait.overdue:
            wrong = f"the target group {wait.name} has no healthy target, and gets its traffic all the same"
            overdue += [(owner, wrong) for owner in sorted(owners)]
        elif wait.lacks_node_rule:
            delayed |= dict.fromkeys(owners, f"the node rules of {wait.name}; see its TargetGroupBinding")
        else:
            delayed |= dict.fromkeys(owners, f"a healthy target in {wait.name}")
    return delayed, overdue


def _unfinished_owners(changes: Sequence[Change]) -> set[Owner]:
    unfinished: set[Owner] = set()
    for change in changes:
        if change.optional or change.cleanup:
            continue
        if change.owners:
            unfinished.update(change.owners)
        elif change.verb is Verb.DELETE:
            # We cannot tell whose resource this is, so every member keeps its old record until it is gone.
            unfinished.add(UNKNOWN_OWNER)
    return unfinished


def _next_state(build: Build, comparison: Comparison, unfinished: set[Owner]) -> State:
    state, live, waits = comparison.observed.state, comparison.live, comparison.staging.waits
    return State(
        STATE_VERSION,
        members=next_records(state.members, build.members, live, unfinished),
        secrets=digests(state, live, comparison.final),
        warming={wait.name: wait.since for wait in waits if not wait.is_shift},
        shifting={wait.name: wait.since for wait in waits if wait.is_shift},
        paused=build.paused,
    )


def _state_with_routing_unchanged(build: Build, state: State) -> State:
    return replace(state, members=build.members, paused=build.paused, inherited=None)
