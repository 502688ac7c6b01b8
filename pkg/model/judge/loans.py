"""No namespace uses another's target group, certificate or load balancer without its leave.

What is borrowed by leave is remembered. So when the leave is taken back, it can be told from what an earlier controller
began without any, which is left alone.
"""

from collections.abc import Iterator

from pkg.model.intent import Intent, Leave, Loan
from pkg.model.judge.case import Breach, Case, Standing
from pkg.model.owner import Owner, owner_of_groups
from pkg.model.problems import Guarantee
from pkg.model.routing import groups_of
from pkg.model.withdrawal import without


def breaches(case: Case, borrowed: dict[Owner, set[str]]) -> Iterator[Breach]:
    """Also enters in `borrowed` each resource that is used by leave."""
    for intent in case.intents.values():
        for loan in (*intent.loans, *_neighbours_groups(case, intent)):
            remembered = {leave.key(loan.resource) for leave in Leave}.intersection(case.judged(intent.owner).borrowed)
            if loan.leave in (Leave.TRUST, Leave.GRANT):
                borrowed.setdefault(intent.owner, set()).add(loan.leave.key(loan.resource))
            elif loan.leave is Leave.UNKNOWN and loan.is_in_use:
                borrowed.setdefault(intent.owner, set()).update(remembered)
            elif breach := _breach(case, intent, loan, had_leave=bool(remembered) or loan.always_needed_leave):
                yield breach


def _breach(case: Case, intent: Intent, loan: Loan, *, had_leave: bool) -> Breach | None:
    if loan.always_needed_leave and without(case.after, {intent.owner: frozenset([loan.resource])}, {}) == case.after:
        return None  # its builder has left it out already
    withdrawn: frozenset[str] = frozenset()
    if loan.is_in_use and had_leave:
        standing, withdrawn = Standing.REVOKED, frozenset([loan.resource])
    elif intent.is_working:
        standing = Standing.SERVING if loan.is_in_use else Standing.NEW
    else:
        return None
    return Breach(Guarantee.INDEPENDENCE, standing, intent.owner, loan.field, loan.wrong, loan.remedy, withdrawn)


def _neighbours_groups(case: Case, intent: Intent) -> Iterator[Loan]:
    """Yields a loan for each target group of another member that the object forwards to. That leads past its guards."""
    named = dict(intent.neighbours_groups)
    if not intent.is_working:
        named = dict.fromkeys(case.judged(intent.owner).borrowed, "spec")
    for group in case.before.target_groups if named else ():
        routes = [
            route for route in case.new_routes.get(intent.owner, ()) if group.arn in groups_of(route.rule.actions)
        ]
        if group.arn not in named or not routes:
            continue
        lender = case.intents.get(owner_of_groups([group], case.intents))
        namespace = intent.owner.namespace
        old_routes = [case.old_routes.get(route.key, ()) for route in routes]
        is_used = [any(group.arn in groups_of(old.rule.actions) for old in equal) for equal in old_routes]
        had_leave = group.arn in case.judged(intent.owner).borrowed
        yield Loan(
            resource=group.arn,
            leave=Leave.TRUST if lender and lender.trusts_namespace(namespace) else Leave.NONE,
            is_in_use=any(is_used) if had_leave else all(is_used),
            field=named[group.arn],
            wrong=f"the target group {group.name} is another namespace's, which does not trust {namespace}",
            remedy=f"Name a Service of your own, or have {namespace} added to lbc/trust on the group's owner",
        )
