"""No namespace takes the requests that another's rule serves, without its trust.

A rule may come ahead of another namespace's if it names a new host, or a narrower path. Only the start of a path counts
for that, since a condition such as "any GET request" narrows a rule and still takes all that matters.

    The rule that serves        The new rule ahead of it          Needs trust
    www.example.com /*          www.example.com /*                yes
    www.example.com /*          www.example.com /*, method GET    yes
    www.example.com /*          any host /*                       yes
    www.example.com /*          www.example.com /blog/*           no
    *.example.com /*            blog.example.com /*               no
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pkg.model.intent import Intent
from pkg.model.judge.case import Breach, Case, Standing
from pkg.model.overlap import OverlapIndex, may_overlap, singly
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.problems import Guarantee
from pkg.model.routing import HEADER, HOST, PATH, Condition, Rule, groups_of
from pkg.model.stack import Listener

_LITERAL_START = re.compile(r"\^((?:[\w/~-]|\\[./-])*?)(?=(?:[\w/~-]|\\[./-])[*?{]|[^\w/~\\-]|\\[^./-]|$)")
_LITERAL_END = re.compile(r"((?:(?<!\\)[\w-]|\\[.-])*)\$$")


def breaches(case: Case, borrowed: dict[Owner, set[str]]) -> Iterator[Breach]:
    """Also enters in `borrowed` each rule that is ahead of another's by its trust."""
    if not case.has_several_namespaces:
        return
    for port, listener in case.new.listeners.items():
        if port in case.old.listeners:
            yield from _ListenerCheck(case, listener, borrowed).breaches()


class _Serving(NamedTuple):
    rule: Rule
    intent: Intent


class _ListenerCheck:
    def __init__(self, case: Case, listener: Listener, borrowed: dict[Owner, set[str]]) -> None:
        self._case = case
        self._listener = listener
        self._port = listener.port
        self._borrowed = borrowed

    def breaches(self) -> Iterator[Breach]:
        rules = self._listener.all_rules
        suspects = list(self._suspects(rules))
        if not suspects:
            return
        # An edit is about few hosts, and to index the rules of all would cost more than the rest of the judge.
        shares_a_host = _host_filter(rule for _, rule in suspects)
        serving = OverlapIndex((entry.rule, entry) for entry in self._serving(shares_a_host))
        places: dict[tuple[Owner, str], int] = {}
        for place, rule in enumerate(rules):
            places.setdefault((rule.owner, rule.identity), place)
        for place, rule in suspects:
            for victim in serving.overlapping(rule):
                # A frozen member's rule is kept without its owner if the records are lost. A rule that is not in the
                # new stack is the default action, or was left out behind a redirect.
                unowned_place = places.get((UNKNOWN_OWNER, victim.rule.identity), len(rules))
                is_behind = places.get((victim.intent.owner, victim.rule.identity), unowned_place) > place
                is_a_strangers = victim.intent.owner.namespace != rule.owner.namespace
                is_a_strangers &= victim.rule.arn not in self._case.intents[rule.owner].own_foreign_rules
                if is_behind and is_a_strangers and _takes_from(rule, victim.rule):
                    yield from self._judge(rule, victim)

    def _key(self, rule: Rule) -> str:
        return f"{self._port}:{rule.identity}"

    def _suspects(self, rules: Sequence[Rule]) -> Iterator[tuple[int, Rule]]:
        """Yields each rule that comes to its place with this change, or has it by somebody's trust, with that place."""
        case = self._case
        for owner, its_rules in itertools.groupby(enumerate(rules), key=lambda placed: placed[1].owner):
            intent = case.intents.get(owner)
            if intent is None or not owner:
                continue
            borrowed, in_place = case.judged(owner).borrowed, self._parts_in_place(intent)
            for place, rule in its_rules:
                if (intent.is_working and rule.identity not in in_place) or (borrowed and self._key(rule) in borrowed):
                    yield place, rule

    def _parts_in_place(self, intent: Intent) -> set[str]:
        """Returns the identities of the member's rules that the change leaves where they are."""
        record = self._case.record(intent.owner)
        if record is None or record.order != intent.order or self._port not in record.listeners:
            return set()
        # A pending rule has passed this check already, or was begun when the members were all new.
        return set(record.listeners[self._port].parts)

    def _serving(self, is_relevant: Callable[[Rule], bool]) -> Iterator[_Serving]:
        """Yields the live rules that their owners still ask for."""
        case, live = self._case, self._case.old.listeners[self._port]
        shadowed: set[str] = set()
        for live_rule in filter(is_relevant, (*live.rules, live.default_rule)):
            rule = case.owned(live, live_rule)
            if rule.is_warm_up or rule.identity in shadowed:
                continue
            if rule.owner in case.served_ports:
                intent = case.intents[rule.owner]
                if not intent.is_working or (self._port, rule.identity) in intent.routes:
                    yield _Serving(rule, intent)
            # Of equal rules only the first serves, unless it has its place by the next one's trust.
            if self._key(rule) not in case.judged(rule.owner).borrowed:
                shadowed.add(rule.identity)
        if outsider := case.intents.get(UNKNOWN_OWNER):
            yield from (_Serving(rule, outsider) for rule in live.foreign_rules)
            if groups_of(live.default_actions):
                yield _Serving(live.default_rule, outsider)

    def _was_ahead(self, rule: Rule, victim: Rule) -> bool:
        """Whether the same namespace has such a rule ahead of the victim's already."""
        own = self._case.old_routes.get((self._port, rule.identity), ())
        priorities = [old.rule.priority for old in own if old.rule.owner.namespace == rule.owner.namespace]
        return bool(priorities) and (not victim.conditions or min(priorities) < victim.priority)

    def _judge(self, rule: Rule, victim: _Serving) -> Iterator[Breach]:
        author, key = rule.owner, self._key(rule)
        was_borrowed = key in self._case.judged(author).borrowed
        if not was_borrowed and self._was_ahead(rule, victim.rule):
            return
        if victim.intent.trusts_namespace(author.namespace):
            self._borrowed.setdefault(author, set()).add(key)
            return
        lender = victim.intent.owner
        whose = f"of {lender}" if lender else "of the load balancer's owner"
        taken = f"the rule for {victim.rule.describe()}" if victim.rule.conditions else "the default backend"
        wrong = f"its rule for {rule.describe()} on port {self._port} takes the requests of {taken} {whose}"
        parent = "Gateway" if lender.kind.endswith("Route") else "class"
        where = f"{lender}, its Namespace or its {parent}" if lender else "the class"
        remedy = f"Use another host or a narrower path, or have {author.namespace} added to lbc/trust on {where}"
        if was_borrowed:
            wrong += f", which no longer trusts {author.namespace}"
            withdrawn = frozenset([rule.identity])
            yield Breach(Guarantee.INDEPENDENCE, Standing.REVOKED, author, "spec.rules", wrong, remedy, withdrawn)
        else:
            yield Breach(Guarantee.INDEPENDENCE, Standing.NEW, author, "spec.rules", wrong, remedy)


def _host_filter(rules: Iterable[Rule]) -> Callable[[Rule], bool]:
    """Returns a test of whether a rule may be for the same host as one of these."""

    def for_host(host: Condition | None) -> Rule:
        return Rule((host,) if host else (), ())

    hosts = OverlapIndex((for_host(host), True) for host in {rule.condition(HOST) for rule in rules})
    is_shared = cache(lambda host: any(hosts.overlapping(for_host(host))))
    return lambda rule: is_shared(rule.condition(HOST))


def _takes_from(rule: Rule, victim: Rule) -> bool:
    """Whether a rule takes requests from a later one, other than by a new host or a narrower path."""
    if _need_other_headers(rule, victim):
        return False
    for mine, theirs in itertools.product(_alternatives(rule), _alternatives(victim)):
        is_narrower = _host_length(mine) > _host_length(theirs) or _path_length(mine) > _path_length(theirs)
        if not is_narrower and may_overlap(mine, theirs):
            return True
    return False


def _need_other_headers(first: Rule, second: Rule) -> bool:
    """Whether the two ask for different values of one header, as when each namespace serves one tenant."""
    for mine, theirs in itertools.product(first.conditions, second.conditions):
        if mine.field == theirs.field == HEADER and mine.header_name.lower() == theirs.header_name.lower():
            values = [value.lower() for value in (*mine.values, *theirs.values)]
            are_literal = not (mine.regex_values or theirs.regex_values or any(map(_has_wildcard, values)))
            if are_literal and len(set(values)) == len(values):
                return True
    return False


def _has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _alternatives(rule: Rule) -> list[Rule]:
    """Returns a rule for each of its hosts with each of its paths, and with no other condition."""
    return singly(Rule(tuple(filter(None, map(rule.condition, (HOST, PATH)))), ()))


def _host_length(rule: Rule) -> int:
    """Returns how many characters at the end of a host the rule fixes."""
    condition = rule.condition(HOST)
    if condition is None:
        return 0
    if condition.values:
        return len(re.split(r"[*?]", condition.values[0])[-1])
    return _literal_length(_LITERAL_END.search, condition.regex_values[0])


def _path_length(rule: Rule) -> int:
    """Returns how many characters at the start of a path the rule fixes. Every path starts with a slash."""
    condition = rule.condition(PATH)
    if condition is None:
        return 1
    if condition.values:
        return max(1, len(re.split(r"[*?]", condition.values[0])[0]))
    return max(1, _literal_length(_LITERAL_START.match, condition.regex_values[0]))


def _literal_length(find: Callable[[str], re.Match[str] | None], regex: str) -> int:
    """An alternative anywhere in a regular expression may lead round its literal part, so it then fixes nothing."""
    match = None if "|" in regex else find(regex)
    return len(match[1].replace("\\", "")) if match else 0
