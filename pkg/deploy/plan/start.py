"""What is decided at the start of a pass, before anything is built."""

from dataclasses import replace

from pkg.deploy.history import History, Progress
from pkg.deploy.observe.observed import Records
from pkg.deploy.plan.decision import PlanOptions
from pkg.model.stack import ADOPTED_TAG, Stack

_SECONDS_TO_TRUST_A_LIMIT = 20.0  # a quota may be raised at any time, and nothing tells us


def new_pass(history: History, records: Records, options: PlanOptions) -> History:
    """Returns the history with no progress yet. The stack is ours if our records say so."""
    is_recorded_as_ours = records.has_record and records.state.inherited is None
    are_limits_old = options.is_audit or records.monotonic >= history.limits_learnt_at + _SECONDS_TO_TRUST_A_LIMIT
    return replace(
        history,
        is_ours=history.is_ours or is_recorded_as_ours or records.is_guest,
        limits={} if are_limits_old else history.limits,
        progress=Progress(),
    )


def recognise(history: History, live: Stack, options: PlanOptions) -> History:
    """Corrects whose the stack is, now that AWS has been read. If it is not ours, the takeover guard looks at it."""
    if not any(kind.serves_traffic(live) for kind in options.kinds):
        return replace(history, is_ours=True)
    if any(ADOPTED_TAG in balancer.tags for balancer in live.load_balancers):
        # Whatever record there is was made before we had this load balancer.
        return replace(history, is_ours=False)
    return history
