"""How an EC2 `Describe*` call picks resources: by id, and by filters."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pkg.sandbox.faults import require
from pkg.sandbox.services.state import Account, Json

MAX_FILTER_VALUES = 200


@dataclass(frozen=True)
class Listing:
    kind: str  # as the tag store has it
    ids_param: str
    not_found: str
    describe: Callable[[Account, str], Json]
    # For each filter, the dotted path to its values in a description.
    paths: Mapping[str, str]
    # For some filters, the resource that has a given value. These spare a scan.
    indexes: Mapping[str, Callable[[Account, str], str | None]] = field(default_factory=dict)

    def select(self, account: Account, params: Json) -> list[Json]:
        filters = checked_filters(params, self.paths)
        for id in params.get(self.ids_param, []):
            require(account.tags.kind_of(id) == self.kind, f"'{id}' does not exist", self.not_found)
        ids = dict.fromkeys(params.get(self.ids_param) or self._candidates(account, filters))
        described = (self.describe(account, id) | {"Tags": account.tags.listed(id)} for id in ids)
        return [resource for resource in described if passes(resource, filters, self.paths)]

    def _candidates(self, account: Account, filters: Sequence[tuple[str, list[str]]]) -> Iterable[str]:
        exact = {name: values for name, values in filters if not any(map(_is_pattern, values))}
        for name, values in exact.items():
            if index := self.indexes.get(name):
                ids = (index(account, value) for value in values)
                return [id for id in ids if id and account.tags.kind_of(id) == self.kind]
        return account.tags.find(self.kind, {name[4:]: values for name, values in exact.items() if name[:4] == "tag:"})


def itself(account: Account, id: str) -> str:
    """The index of a filter on the resource's own id."""
    return id


def checked_filters(params: Json, paths: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    filters = [(entry.get("Name", ""), entry.get("Values", [])) for entry in params.get("Filters", [])]
    for name, _ in filters:
        known = name in paths or name == "tag-key" or name.startswith("tag:")
        require(known, f"The filter '{name}' is invalid", "InvalidParameterValue")
    count = sum(len(values) for _, values in filters)
    require(count <= MAX_FILTER_VALUES, f"A call takes {MAX_FILTER_VALUES} filter values", "FilterLimitExceeded")
    return filters


def passes(resource: Json, filters: Sequence[tuple[str, list[str]]], paths: Mapping[str, str]) -> bool:
    for name, wanted in filters:
        present = _values(resource, name, paths)
        patterns = [_as_fnmatch(text) for text in wanted if _is_pattern(text)]
        if present.isdisjoint(wanted) and not any(
            fnmatchcase(value, pattern) for pattern in patterns for value in present
        ):
            return False
    return True


def _values(resource: Json, name: str, paths: Mapping[str, str]) -> set[str]:
    if name not in paths:
        tags = resource.get("Tags", [])
        return {tag["Key"] for tag in tags} if name == "tag-key" else {t["Value"] for t in tags if t["Key"] == name[4:]}
    values: list[Any] = [resource]
    for step in paths[name].split("."):
        children = [value[step] for value in values if step in value]
        values = [each for value in children for each in (value if isinstance(value, list) else [value])]
    return {str(value).lower() if isinstance(value, bool) else value for value in values}


def _is_pattern(value: str) -> bool:
    return "*" in value or "?" in value or "\\" in value


def _as_fnmatch(pattern: str) -> str:
    """A backslash takes the meaning from the character after it, and a bracket has none."""
    return re.sub(r"\\([*?\\])|(\[)", lambda match: f"[{match[1] or match[2]}]", pattern)
