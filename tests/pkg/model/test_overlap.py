"""The index finds exactly what trying every pair would, and tries few."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pkg.model.evaluation import Request, meets
from pkg.model.overlap import OverlapIndex, may_overlap
from pkg.model.routing import HOST, PATH, Condition, Rule


def rule(hosts, paths):
    given = (HOST, hosts), (PATH, paths)
    return Rule(tuple(Condition(field, tuple(values)) for field, values in given if values), ())


PATTERNS = st.lists(st.text("aA/*?", min_size=1, max_size=3), max_size=2)
RULES = st.builds(rule, PATTERNS, PATTERNS)
TEXTS = st.text("aA/", max_size=4)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(RULES, max_size=6), RULES, TEXTS, TEXTS)
def test_the_index_misses_no_rule(rules, other, host, path):
    index = OverlapIndex((each, each) for each in rules)
    assert list(index.overlapping(other)) == [each for each in rules if may_overlap(other, each)]
    met = [each for each in rules if all(meets(Request(host, path), condition) for condition in each.conditions)]
    assert set(map(id, met)) <= set(map(id, index.candidates(host, path)))


def test_wildcards_do_not_make_every_rule_a_candidate():
    rules = [rule([f"*.h{n}.test"], ["/*"]) for n in range(50)] + [rule([], [f"/p{n}x*"]) for n in range(50)]
    index = OverlapIndex((each, place) for place, each in enumerate(rules))
    assert index.candidates("a.h7.test", "/p3xyz") == [7, 53]
