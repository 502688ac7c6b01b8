"""Compares the requests before and after a change with what the objects ask for, and names each breach and its author.

    guards        a request reaches a backend only through every guard that its owner or its class asks for
    hosts         no namespace takes the requests that another's rule serves
    settings      no namespace changes a shared setting that is another's
    loans         no namespace uses another's target group, certificate or load balancer
    certificates  no namespace puts a second certificate on another's host
    dead_ends     a request that is served is not sent to a backend that is not there
    redirects     nor is it redirected to a port on which its owner has no rule

The controller, the webhooks' warnings and `lbc plan` all call `judge`, so they cannot disagree. It does no I/O.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from pkg.model.judge import certificates, dead_ends, guards, hosts, loans, redirects, settings
from pkg.model.judge.case import Breach, Case
from pkg.model.owner import Owner
from pkg.model.state import Judged


@dataclass(frozen=True)
class Judgement:
    breaches: list[Breach]
    judged: Mapping[Owner, Judged]  # to be stored, if the change goes ahead


def judge(case: Case) -> Judgement:
    breaches: list[Breach] = []
    borrowed: dict[Owner, set[str]] = {}
    breaches += settings.breaches(case)
    breaches += hosts.breaches(case, borrowed)
    breaches += loans.breaches(case, borrowed)
    breaches += certificates.breaches(case, borrowed)
    breaches += guards.breaches(case)
    breaches += dead_ends.breaches(case)
    breaches += redirects.breaches(case)
    records = {owner: _to_remember(case, owner, borrowed.get(owner, set())) for owner in case.intents if owner}
    return Judgement(list(dict.fromkeys(breaches)), {owner: its for owner, its in records.items() if its != Judged()})


def _to_remember(case: Case, owner: Owner, borrowed: set[str]) -> Judged:
    intent, earlier = case.intents[owner], case.judged(owner)
    if not intent.is_working:
        return replace(earlier, borrowed=tuple(sorted({*earlier.borrowed, *borrowed})))
    return Judged(
        joined=settings.joined_at(case, intent),
        follows=settings.followed_claims(case, intent),
        borrowed=tuple(sorted(borrowed)),
        securing=intent.securing,
    )
