"""What is written to a stack that is otherwise left alone, because it is paused, broken or held by the takeover guard.

A grant or a trust that is taken back still takes effect. The stack is planned as what is live, less what is withdrawn,
and each kind gives only the changes that take that away. So no edit is applied, and no drift is repaired.
"""

import dataclasses

from msgspec.structs import replace

from pkg.building.context import Build
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.decision import Decision, PlanOptions
from pkg.deploy.plan.graph import order
from pkg.deploy.plan.records import live_with_owners
from pkg.deploy.plan.staging import Staging
from pkg.model.judge.case import Case, Standing
from pkg.model.judge.judge import judge
from pkg.model.withdrawal import without


def plan_withdrawals(build: Build, observed: Observed, history: History, options: PlanOptions) -> Decision:
    """Returns the decision. Its state is the stored one, with what is borrowed by leave brought up to date."""
    if not build.intents or not options.holds_breaches:
        return Decision(build, history, state=observed.state)
    live = live_with_owners(build, observed)
    intents = {owner: dataclasses.replace(intent, is_working=False) for owner, intent in build.intents.items()}
    judgement = judge(Case(live, live, intents, observed.state, observed.now))
    revoked = [breach for breach in judgement.breaches if breach.standing is Standing.REVOKED]
    withdrawn = dict(history.progress.withdrawn)
    for breach in revoked:
        withdrawn[breach.author] = withdrawn.get(breach.author, frozenset()) | breach.withdrawn

    changes = []
    if withdrawn:
        wanted = without(live, withdrawn, observed.state.members)
        comparison = Comparison(
            staging=Staging(wanted),
            final=wanted,
            observed=dataclasses.replace(observed, live=live),
            reads=Reads(),
            settings=options.settings,
            objects=tuple(build.standings),
            separable=(),
            fix_priority_tags=False,
        )
        changes = [change for kind in options.kinds for change in kind.withdraw(comparison)]
    if changes and not observed.fresh:  # or a write could undo what somebody has changed by hand
        return Decision(build, history, reads=Reads(fresh=True))

    # A breach is gone after the writes, so it is kept for the report. A refused member is told by its builder.
    untold = [breach for breach in revoked if changes and breach.author not in history.progress.refused]
    history = history.with_progress(revoked=tuple(dict.fromkeys([*history.progress.revoked, *untold])))
    return Decision(
        build,
        history,
        state=replace(observed.state, judged={**observed.state.judged, **judgement.judged}),
        graph=order(changes),
        live=live if changes else None,
    )
