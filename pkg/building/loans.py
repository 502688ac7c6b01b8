"""The last step of every build: it tells the judge what each object borrows, and takes out what has been withdrawn.

It looks only at the finished build and at what is live, so it is the same for all builders, and for objects that are
paused or broken. Its reads go through the view, so a grant or a trust that changes wakes the borrower.
"""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.backend_loans import backend_loans
from pkg.building.certificate_loans import CertificateLoans
from pkg.building.context import WORKING, Build, Context, Standing
from pkg.model.intent import CertificateUse, Intent, Loan
from pkg.model.owner import Owner
from pkg.model.stack import StackId
from pkg.model.withdrawal import without
from pkg.runtime.workers import soonest

_SECONDS_UNTIL_NEXT_BUILD = 5.0  # the borrower is frozen for this pass, and may be in order without the loan


def add_loans(build: Build, stack_id: StackId, context: Context) -> Build:
    """Completes the build in place, and returns it."""
    borrowers = [obj for obj, standing in build.standings.values() if standing is not Standing.LEAVING]
    if not borrowers:
        return build
    live = context.facts.existing(stack_id)
    certificates = CertificateLoans(build, live, context)
    for obj in borrowers:
        _add(build, obj.ref, loans=certificates.loans(obj), certificates=certificates.uses(obj))
        for route, loan in backend_loans(obj, live, context):
            _add(build, route, loans=[loan])
    if context.exclusions.withdrawn:
        _withdraw(build, context)
    return build


def _add(build: Build, owner: Owner, *, loans: Sequence[Loan], certificates: Sequence[CertificateUse] = ()) -> None:
    if not loans and not certificates:
        return
    is_working = owner in build.standings and build.standings[owner][1] in WORKING
    intent = build.intents.get(owner) or Intent(owner, is_working=is_working)
    build.intents[owner] = dataclasses.replace(intent, loans=[*intent.loans, *loans], certificates=certificates)


def _withdraw(build: Build, context: Context) -> None:
    withdrawn = context.exclusions.withdrawn
    if build.stack:
        build.stack = without(build.stack, withdrawn, build.members)
    build.requeue_after = soonest(build.requeue_after, _SECONDS_UNTIL_NEXT_BUILD)
    for owner in withdrawn:
        # A broken member has been told. A paused one stays paused, so it is only warned.
        untold = (problem for problem in context.exclusions.refused[owner] if problem not in build.problems)
        build.problems += [replace(problem, blocking=False) for problem in untold]
