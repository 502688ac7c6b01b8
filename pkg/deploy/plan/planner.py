"""The planner: one pure function from what is wanted and what was observed to a decision.

First it settles whom the stack is built for. If that changes, it asks for another build:

    moves       a member that has gone to another stack is served until DNS can follow     moves
    refusals    a member whose change the judge holds, or has no room for, is frozen       refusals
    takeover    a stack that another controller deployed waits for its user's say          takeover
    retries     a member whose changes fail stays set aside until its retry is due         retries

Then it works out the writes:

    overlap     leaves a load balancer that is replaced alone until DNS can follow         replacement
    bind        gives each wanted resource the ARN of its live counterpart                 matching
    revert      asks for the default of what we have set and nothing asks for any more     reverts
    stage       delays the routes that must wait for health or for room                    staging
    compare     has each kind of resource say how the live ones differ from the staged     ../resources
    order       makes a graph of those changes                                             graph
    record      works out the state to store before the first of them is made              records, secrets

Of a stack that is wholly frozen or held, only what a lender has taken back is written: see `withdrawals`.

For example, a rule moves from the Service `web` to `next`:

    Round   Observed                          Changes
    1       `next` has no target group        create it, its binding, and a warm-up rule
    2       its targets are `initial`         none; come back in a second
    3       one is healthy                    modify the rule; then delete the warm-up rule and the binding of `web`
    4       the targets of `web` have drained delete its target group
"""

from dataclasses import replace

import msgspec

from pkg.building.context import STAYING, WORKING, Build, Standing
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan import moves, retries, takeover
from pkg.deploy.plan.decision import Decision, Finalizer, PlanOptions
from pkg.deploy.plan.refusals import over_priority_range
from pkg.deploy.plan.withdrawals import plan_withdrawals
from pkg.deploy.plan.writes import plan_writes


def plan(build: Build, observed: Observed, history: History, options: PlanOptions) -> Decision:
    departures = moves.departures(build, observed, options.settings, waits=options.waits)
    if departures.moved_on:
        return _rebuild(build, history.with_progress(moved_on=history.progress.moved_on | departures.moved_on))
    if refused := over_priority_range(build, observed):
        return _rebuild(build, history.with_progress(refused={**history.progress.refused, **refused}))

    if not history.is_ours and not history.progress.takeover_checked:
        decision = _check_takeover(build, observed, history, options)
    else:
        decision = _plan_own_stack(build, observed, history, options)
    if decision.reads or decision.needs_rebuild:
        return decision

    state = decision.state if decision.is_held else msgspec.structs.replace(decision.state, departed=departures.since)
    # With no `lbc/status`, the stored state is the only record that the stack is ours.
    is_only_record = history.is_ours and not options.settings.status_annotation
    exists = observed.has_resources or bool(build.stack and not build.stack.empty)
    is_retained = build.is_retained if build.standings else observed.state.retained
    delays = departures.requeue_after, *(until - observed.now for until in decision.moving.values())
    return replace(
        decision,
        finalizers=_finalizers(decision),
        recorded_on=build.objects(*WORKING, Standing.WAITING)
        if decision.graph.changes and not decision.is_held
        else (),
        state=msgspec.structs.replace(state, deployed=exists and is_only_record, retained=exists and is_retained),
        moving={**decision.moving, **departures.until},
        requeue_after=min(filter(None, delays), default=None),
    )


def _rebuild(build: Build, history: History) -> Decision:
    return Decision(build, history, needs_rebuild=True)


def _check_takeover(build: Build, observed: Observed, history: History, options: PlanOptions) -> Decision:
    """Decides for a stack that serves traffic, and that we have no record of. It is built again if it is to go on."""
    inheritance = takeover.inheritance_of(build, observed)
    if takeover.has_users_consent(build, observed, inheritance, options.settings):
        return _rebuild(build, replace(history, is_ours=True))
    hold = None
    if build.stack:  # otherwise we cannot tell yet whether we would change anything
        whole_change = plan_writes(build, observed, history, replace(options, waits=False, is_audit=False))
        if whole_change.decision.reads or whole_change.decision.needs_rebuild:
            return whole_change.decision
        wanted = observed.live if build.only_prerequisites else build.stack
        hold = takeover.hold_for(whole_change.decision.graph.changes, observed.live, wanted)
        if hold is None:
            return _rebuild(build, replace(history, is_ours=True))
    if not options.waits:
        return _rebuild(
            build, history.with_progress(takeover_checked=True, hold=hold)
        )  # show the changes that are held
    # The other controller would have honoured a grant that is taken back. The guard looks again after those writes.
    withdrawals = plan_withdrawals(build, observed, history.with_progress(hold=hold), options)
    return replace(withdrawals, state=msgspec.structs.replace(observed.state, inherited=inheritance), is_held=True)


def _plan_own_stack(build: Build, observed: Observed, history: History, options: PlanOptions) -> Decision:
    if history.progress.first_build is None:
        history = retries.after_first_build(history, build, observed.monotonic)
        if history.failures.set_aside:
            return _rebuild(build, history)
    decision, over_quota = plan_writes(build, observed, history, options)
    if decision.reads or decision.needs_rebuild:
        return decision
    failures = history.failures
    for change in over_quota:
        assert change.fault
        failures, sets_aside = failures.after_failure(
            change, change.fault, is_in_the_way=True, separable=retries.separable(build)
        )
        if sets_aside:
            return _rebuild(build, replace(history, failures=failures))
    history = replace(decision.history, failures=failures)
    return replace(decision, history=history, not_due=retries.not_due(decision.graph.changes, history))


def _finalizers(decision: Decision) -> list[Finalizer]:
    finalizers = []
    for obj, standing in decision.build.standings.values():
        if standing in STAYING and standing is not Standing.SET_ASIDE:
            is_written_for = standing not in (Standing.BROKEN, Standing.PAUSED) and not decision.is_held
            with_first_status = decision.history.is_ours and standing in WORKING
            finalizers.append(Finalizer(obj, with_first_status=with_first_status, is_required=is_written_for))
    return finalizers
