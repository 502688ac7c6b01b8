"""Whether a change would take a load balancer past one of its quotas. The controller learns that only from AWS."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pkg.building.context import Build
from pkg.building.limits import MOST_RULES
from pkg.building.quotas import NEAR_QUOTA, where_it_goes
from pkg.deploy.quotas import DEFAULTS, Quota, listener_usage
from pkg.k8s.meta import Ref
from pkg.model.network import family_of
from pkg.model.owner import UNKNOWN_OWNER
from pkg.model.problems import Problem
from pkg.model.stack import Stack

QUOTA = "quota"  # the field of each problem that is about one
Stated = Mapping[Quota, int]  # what the user says that the account has
_NOUNS = {
    Quota.RULES: "rules",
    Quota.LISTENERS: "listeners",
    Quota.CERTIFICATES: "certificates",
    Quota.ATTACHED_GROUPS: "target groups",
    Quota.PERMISSIONS: "security group rules",
}
_NAMES = {quota: noun.replace(" ", "-") for quota, noun in _NOUNS.items()}
# Past these nothing is planned, unless more is stated. AWS never raises the first.
_CEILINGS = {Quota.ATTACHED_GROUPS: DEFAULTS[Quota.ATTACHED_GROUPS], Quota.RULES: MOST_RULES}
_MOST_DIGITS = 6


def parse_quotas(texts: Iterable[str]) -> Stated:
    """Reads texts such as `rules=200,certificates=50`, or raises ValueError."""
    by_name = {name: quota for quota, name in _NAMES.items()}
    stated = {}
    for pair in (pair for text in texts for pair in text.split(",")):
        name, _, number = (part.strip() for part in pair.partition("="))
        if name not in by_name:
            raise ValueError(f"{name[:40]!r} is no quota. Name one of {', '.join(by_name)}")
        if not (number.isdecimal() and len(number) <= _MOST_DIGITS and int(number)):
            raise ValueError(f"{name} needs a number from 1 to {'9' * _MOST_DIGITS}, as in {name}=200")
        stated[by_name[name]] = int(number)
    return stated


@dataclass(frozen=True)
class Demand:
    """How much of one quota a stack needs, before and after a change."""

    quota: Quota
    before: int
    after: int
    stated: int | None

    @property
    def limit(self) -> int:
        return self.stated or DEFAULTS[self.quota]

    @property
    def is_past_ceiling(self) -> bool:
        return self.quota in _CEILINGS and self.after > max(_CEILINGS[self.quota], self.stated or 0)

    @property
    def overruns(self) -> bool:
        """A default that is exceeded already has been raised, and we cannot tell how far."""
        is_known = self.stated is not None or self.before <= self.limit
        return is_known and self.after > max(self.limit, self.before)

    def __str__(self) -> str:
        whose = "the stated" if self.stated else "AWS's default"
        return f"the load balancer needs {self.after} {_NOUNS[self.quota]}, and {whose} quota is {self.limit}"

    @property
    def _remedy(self) -> str:
        move = "Move some to another load balancer"
        if self.quota is Quota.ATTACHED_GROUPS and not self.stated:
            return f"{move}: AWS never raises this quota"
        return f"{move}, or have the quota raised and pass --quota {_NAMES[self.quota]}=N"

    def warning(self, owner: Ref, stack: Stack) -> Problem:
        wrong, remedy = f"{self}{where_it_goes(stack, _NOUNS[self.quota])}", self._remedy
        if self.overruns:
            wrong += ", so AWS would refuse what does not fit"
        elif self.after > self.limit and not self.stated:
            wrong += ". The quota is taken to have been raised"
            remedy = f"To have it checked, pass --quota {_NAMES[self.quota]}=N"
        return Problem(owner, QUOTA, wrong, remedy, blocking=False)

    def refusal(self, owner: Ref) -> Problem:
        return Problem(owner, QUOTA, f"{self}, so it is not planned", self._remedy)


def demands(before: Stack, after: Stack, stated: Stated) -> list[Demand]:
    """Returns the demands that come near their quotas, or pass them."""
    old, new = _usage(before), _usage(after)
    every = (Demand(quota, old[quota], new[quota], stated.get(quota)) for quota in _NOUNS)
    return [demand for demand in every if demand.after >= NEAR_QUOTA * demand.limit]


def _usage(stack: Stack) -> Counter[Quota]:
    """Returns the use of each quota, on the load balancer or security group that uses most of it."""
    most: Counter[Quota] = Counter()
    for balancer in stack.load_balancers:
        used = Counter(listener_usage(balancer.listeners))
        used[Quota.RULES] += sum(len(each.foreign_rules) for each in balancer.listeners)  # such as other clusters'
        # A default certificate is listed among the extra ones only while there is room.
        used[Quota.CERTIFICATES] -= sum(each.certificate in each.extra_certificates for each in balancer.listeners)
        if balancer.type != "application":
            del used[Quota.ATTACHED_GROUPS]
        most |= used
    for group in stack.security_groups:
        ranges = Counter(family_of(rule.source) for rule in group.permissions if "/" in rule.source)
        named = len(group.permissions) - ranges.total()  # a group or a prefix list counts for both families
        most |= Counter({Quota.PERMISSIONS: max(ranges.values(), default=0) + named})
    return most


def grown_most(build: Build, before: Stack) -> Ref:
    """Returns whom to tell of a quota: the object that adds the most rules, or else the first."""
    known = {(listener.port, rule.identity) for listener in before.listeners() for rule in listener.rules}
    listeners = build.stack.listeners() if build.stack else ()
    added = Counter(
        rule.owner for listener in listeners for rule in listener.rules if (listener.port, rule.identity) not in known
    )
    return max(build.standings, key=added.__getitem__, default=UNKNOWN_OWNER)
