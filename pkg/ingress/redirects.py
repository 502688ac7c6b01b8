"""Rules that redirects make useless. Without them, one Ingress can say "redirect to HTTPS" on all listeners."""

from collections.abc import Iterable

from pkg.model.overlap import OverlapIndex
from pkg.model.routing import HOST, PATH, Redirect, Rule


def _patterns(rule: Rule, field: str) -> set[str]:
    condition = rule.condition(field)
    return {*condition.values, *(f"~{regex}" for regex in condition.regex_values)} if condition else set()


def loops(rule: Rule, port: int, protocol: str) -> bool:
    """Whether the rule is a redirect that may lead back to itself on this listener."""
    redirect, paths = rule.actions[-1], _patterns(rule, PATH)
    return (
        isinstance(redirect, Redirect)
        and not any(path.startswith("~") for path in paths)
        and redirect.host in {"#{host}", *_patterns(rule, HOST)}
        and redirect.path in {"/#{path}", *paths}
        and redirect.port in ("#{port}", str(port))
        and redirect.protocol in ("#{protocol}", protocol)
        and redirect.query == "#{query}"
    )


def _hides(redirect: Rule, rule: Rule) -> bool:
    """Whether an earlier redirect takes all of a rule's requests."""

    def within(field: str) -> bool:
        wide, narrow = _patterns(redirect, field), _patterns(rule, field)
        return not wide or (field == PATH and "/*" in wide) or bool(narrow and narrow <= wide)

    return all(condition.field in (HOST, PATH) for condition in redirect.conditions) and within(HOST) and within(PATH)


def without_useless(rules: Iterable[Rule], port: int, protocol: str) -> list[Rule]:
    """Drops a redirect to itself, and whatever an earlier redirect takes all requests from."""
    kept: list[Rule] = []
    redirects: OverlapIndex[Rule] = OverlapIndex()
    for rule in rules:
        if not loops(rule, port, protocol) and not any(_hides(other, rule) for other in redirects.overlapping(rule)):
            kept.append(rule)
            if isinstance(rule.actions[-1], Redirect):
                redirects.add(rule, rule)
    return kept
