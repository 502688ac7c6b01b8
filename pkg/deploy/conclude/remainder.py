"""What a pass has left undone, by owner."""

from dataclasses import dataclass, field

from pkg.deploy.change import Verb
from pkg.deploy.execute.outcomes import Outcomes
from pkg.deploy.plan.decision import Decision
from pkg.model.owner import UNKNOWN_OWNER, Owner


@dataclass
class Remainder:
    # What each owner waits for. Under UNKNOWN_OWNER is what no known owner asks for.
    waiting: dict[Owner, str] = field(default_factory=dict)
    incomplete: set[Owner] = field(default_factory=set)  # more than something optional is missing for them
    not_created: set[Owner] = field(default_factory=set)  # something that their requests need does not exist
    has_leftovers: bool = False  # something that nothing routes to is still to be deleted
    with_leftovers: set[Owner] = field(default_factory=set)  # whose that is


def remainder_of(decision: Decision, outcomes: Outcomes) -> Remainder:
    remainder = Remainder(waiting=dict(decision.delayed), incomplete=set(decision.delayed))
    reasons = outcomes.waiting | {change: f"another try to {cause}" for change, cause in outcomes.blocked.items()}
    for change in (*reasons, *outcomes.failed):
        if change.cleanup:
            remainder.has_leftovers = True
            remainder.with_leftovers.update(change.owners or (UNKNOWN_OWNER,))
            continue
        for owner in change.owners or (UNKNOWN_OWNER,):
            if change in reasons:
                remainder.waiting.setdefault(owner, reasons[change])
            if not change.optional:
                remainder.incomplete.add(owner)
                if change.verb is Verb.CREATE:
                    remainder.not_created.add(owner)
    remainder.waiting = {**decision.not_arrived, **remainder.waiting}
    return remainder
