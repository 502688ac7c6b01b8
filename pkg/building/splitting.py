"""A rule with more values than AWS allows becomes several that mean the same.

A request must meet every condition, by any one of its values. So each condition's values are cut into pieces, and there
is a rule for each way to take one piece of each.
"""

import itertools
import math
from collections.abc import Sequence

from msgspec.structs import replace

from pkg.model.problems import ConfigError
from pkg.model.routing import Condition, QueryPair

_MOST_VALUES = 5
_MOST_WILDCARDS = 5
MOST_PIECES = 100  # AWS's default quota of rules for a whole load balancer
_FIELDS = "values", "regex_values", "pairs"
Conditions = tuple[Condition, ...]


def value_count(condition: Condition) -> int:
    return len(condition.values) + len(condition.regex_values) + len(condition.pairs)


def _wildcards(condition: Condition) -> int:
    texts = [*condition.values, *((pair.key or "") + pair.value for pair in condition.pairs)]
    return sum(text.count("*") + text.count("?") for text in texts)


def fits_one_rule(conditions: Sequence[Condition]) -> bool:
    return sum(map(value_count, conditions)) <= _MOST_VALUES and sum(map(_wildcards, conditions)) <= _MOST_WILDCARDS


def check_size(conditions: Sequence[Condition]) -> None:
    """Raises for what no way of cutting can mend. It takes no longer for a longer condition."""
    if len(conditions) > _MOST_VALUES:
        raise ConfigError(f"the rule has {len(conditions)} conditions, and AWS allows {_MOST_VALUES}", "Use fewer")
    if (count := sum(map(value_count, conditions))) > _MOST_VALUES * MOST_PIECES:
        raise _too_many(count)


def _too_many(count: int) -> ConfigError:
    wrong = f"its {count} condition values would need more than {MOST_PIECES} rules, since AWS allows five in each"
    return ConfigError(wrong, "Use fewer, or wildcards")


def split(conditions: Conditions) -> list[Conditions]:
    """Returns the conditions of the fewest rules that will do. Those that fit in one rule are left as they are."""
    if fits_one_rule(conditions):
        return [conditions]
    check_size(conditions)
    counts = [value_count(condition) for condition in conditions]

    def rule_count(sizes: Sequence[int]) -> int:
        return math.prod(math.ceil(count / size) for count, size in zip(counts, sizes, strict=True))

    choices = itertools.product(*(range(1, min(count, _MOST_VALUES) + 1) for count in counts))
    for sizes in sorted((sizes for sizes in choices if sum(sizes) <= _MOST_VALUES), key=rule_count):
        if rule_count(sizes) > MOST_PIECES:
            raise _too_many(sum(counts))
        pieces = [_pieces(condition, size) for condition, size in zip(conditions, sizes, strict=True)]
        if sum(max(map(_wildcards, of_condition)) for of_condition in pieces) <= _MOST_WILDCARDS:
            return list(itertools.product(*pieces))
    raise ConfigError(f"the rule has more wildcards than the {_MOST_WILDCARDS} that AWS allows", "Use fewer")


def _pieces(condition: Condition, size: int) -> list[Condition]:
    pieces = []
    for name in _FIELDS:
        values: tuple[str | QueryPair, ...] = getattr(condition, name)
        for start in range(0, len(values), size):
            pieces.append(replace(condition, **dict.fromkeys(_FIELDS, ()) | {name: values[start : start + size]}))
    return pieces
