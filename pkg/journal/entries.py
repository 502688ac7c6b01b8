"""A change as an entry: in the words of a plan, of bounded size, and with no secret."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from pkg.deploy.change import Change, FieldChange, Verb
from pkg.deploy.naming import Namer, differences, essentials
from pkg.journal.record import Entry, Field, precise_timestamp
from pkg.k8s.bindings import Binding
from pkg.k8s.meta import Json
from pkg.model.owner import Owner
from pkg.model.routing import Rule, hosts_of_rules
from pkg.model.stack import BindingTemplate, TargetGroup

HIDDEN = "(hidden)"
_MOST_FIELDS = 30
_MOST_OWNERS = 10
_MOST_ELEMENTS = 8  # of a list that is shown whole
_LONGEST_VALUE = 1000
# An OIDC client's id is read from its Secret, and the extra parameters may be anything.
_SECRET_FIELD = re.compile(r"\.(ClientId|AuthenticationRequestExtraParams)\b")
# A condition is a common place for a shared secret, such as the header by which a CDN proves itself.
_SECRET_CONDITION = re.compile(
    r"\b(header \S{0,40}(?:auth|cookie|key|pass|secret|token|verif)\S{0,40} "
    r"|query (?=[^ ]*(?:auth|key|pass|secret|token)[^ =]*=))"
    r".*?(?= and (?:host|path|header|method|query|source) | on \d+$|$)",
    re.IGNORECASE,
)


def entry_of(change: Change, namer: Namer, now: float, address: str = "") -> Entry:
    """`address` is the DNS name of what is created or deleted, if it has one."""
    resource = change.resource
    fields = list(_fields(change, namer))
    if address:
        old, new = (None, address) if change.verb is Verb.CREATE else (address, None)
        fields.append({"name": "address", "old": old, "new": new})
    is_rule = isinstance(resource, Rule)
    hosts = hosts_of_rules([resource]) if is_rule and not resource.is_warm_up else set()
    is_its_owners = isinstance(resource, TargetGroup | Binding | BindingTemplate) or (is_rule and resource.is_warm_up)
    text = f"{change.verb} {change.noun} {_without_secrets(change.name)}"
    return new_entry(now, text, fields, change.owners, hosts=hosts, shared=not (hosts or is_its_owners))


def new_entry(
    now: float, text: str, fields: list[Json], owners: Iterable[Owner], *, hosts: Iterable[str] = (), shared: bool
) -> Entry:
    shown = [_bounded(**field) for field in fields[:_MOST_FIELDS]]
    if len(fields) > _MOST_FIELDS:
        shown.append(Field("more fields", None, len(fields) - _MOST_FIELDS))
    named = tuple(map(str, itertools.islice(owners, _MOST_OWNERS)))
    return Entry(precise_timestamp(now), text[:_LONGEST_VALUE], tuple(shown), named, tuple(sorted(hosts)), shared)


def _fields(change: Change, namer: Namer) -> Iterator[Json]:
    if change.verb is Verb.REORDER:
        yield from _places(change)
    elif not change.fields:
        yield from namer.fields(essentials(change)) if change.verb is not Verb.UPDATE else ()
    for field in change.fields:
        yield from namer.fields([field]) or _in_detail(field)


def _places(change: Change) -> Iterator[Json]:
    """Yields the rules that have moved for the change's owners. Those that they push down are left out."""
    rules = change.resource.rules
    old_places = {rule.arn: place for place, rule in enumerate(sorted(rules, key=lambda rule: rule.priority), 1)}
    for place, rule in enumerate(rules, 1):
        if place != old_places[rule.arn] and rule.owner in change.owners:
            yield {"name": f"place of {_without_secrets(rule.describe())}", "old": old_places[rule.arn], "new": place}


def _in_detail(field: FieldChange) -> Iterator[Json]:
    """Yields what differs between two values that read alike in words, such as sign-ins with different scopes."""

    def by_place(value: Any) -> Any:
        plain = msgspec.to_builtins(value)
        return {str(place): part for place, part in enumerate(plain, 1)} if isinstance(plain, list | tuple) else plain

    for difference in differences(field.name, by_place(field.old), by_place(field.new)):
        yield difference | {"old": HIDDEN, "new": HIDDEN} if _SECRET_FIELD.search(difference["name"]) else difference


def _without_secrets(conditions: str) -> str:
    return _SECRET_CONDITION.sub(rf"\1{HIDDEN}", conditions)


def _bounded(name: str, old: Any, new: Any) -> Field:
    if name == "conditions":
        old, new = _without_secrets(old), _without_secrets(new)
    if isinstance(old, list) and isinstance(new, list) and max(len(old), len(new)) > _MOST_ELEMENTS:
        name += " that differ"
        old, new = [part for part in old if part not in new], [part for part in new if part not in old]
    return Field(name[:_LONGEST_VALUE], _shortened(old), _shortened(new))


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value)
    if len(text) <= _LONGEST_VALUE:
        return value
    return f"{text[:_LONGEST_VALUE]}… ({len(value)} {'characters' if isinstance(value, str) else 'in all'})"
