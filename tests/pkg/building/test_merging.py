import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pkg.building.merging import merge
from pkg.building.splitting import fits_one_rule
from pkg.model.evaluation import Request, first_match
from pkg.model.owner import Owner
from pkg.model.pieces import taken_apart, without_pieces
from pkg.model.routing import HOST, METHOD, PATH, Condition, Rule, forward_to

OURS, THEIRS = Owner("Ingress", "shop/web"), Owner("Ingress", "shop/other")
HOSTS = [f"{name}.example.com" for name in "abcdef"]
REQUESTS = [
    Request(host, path, method=method)
    for host, path, method in itertools.product([*HOSTS, "x.org"], ["/", "/x", "/x/y", "/z"], ["GET", "POST"])
]


def rule(host, paths, backend, owner=OURS, *more):
    conditions = [Condition(HOST, (host,))] if host else []
    return Rule((*conditions, Condition(PATH, tuple(paths.split())), *more), (forward_to(backend),), owner=owner)


def described(rules):
    return [rule.describe().replace(".example.com", "") for rule in rules]


def deployed(rules):
    return [replace(rule, arn=str(place)) for place, rule in enumerate(rules)]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([rule(host, "/*", "web") for host in HOSTS], ["host a|b|c|d and path /*", "host e|f and path /*"]),
        ([rule(HOSTS[0], path, "web") for path in ("/a", "/b /b/*")], ["host a and path /a|/b|/b/*"]),
        (
            [rule(host, path, to) for host in HOSTS[:2] for path, to in (("/x", "api"), ("/*", "web"))],
            ["host a|b and path /x", "host a|b and path /*"],
        ),
        (  # b's last rule cannot pass its first
            [rule(HOSTS[0], "/*", "web"), rule(HOSTS[1], "/x", "api"), rule(HOSTS[1], "/*", "web")],
            ["host a and path /*", "host b and path /x", "host b and path /*"],
        ),
        ([rule(host, "/*", "web", THEIRS) for host in HOSTS[:2]], ["host a and path /*", "host b and path /*"]),
        (  # five wildcards at most
            [rule(None, path, "web") for path in ("/a*a*", "/b*b*", "/c*c*")],
            ["path /a*a*|/b*b*", "path /c*c*"],
        ),
    ],
)
def test_what_is_merged(rules, expected):
    assert described(merge(rules, {OURS})) == expected


def test_a_new_first_host_changes_one_live_rule():
    rules = [rule(f"h{number}.example.com", "/*", "web") for number in range(23)]
    live = deployed(merge(rules[1:], {OURS}))
    after = merge(rules, {OURS}, live)
    assert len(after) == 6 and len({rule.identity for rule in after} - {rule.identity for rule in live}) == 1


RULES = st.lists(
    st.builds(
        lambda host, paths, backend, owner, more: rule(host, paths, backend, owner, *more),
        st.sampled_from([*HOSTS, "*.example.com", None]),
        st.sampled_from(["/*", "/x /x/*", "/x/y", "/z", "/x"]),
        st.sampled_from(["red", "red", "green"]),
        st.sampled_from([OURS, OURS, OURS, THEIRS]),
        st.sampled_from([(), (), (), (Condition(METHOD, ("GET",)),)]),
    ),
    min_size=4,
    max_size=16,
)


def answers(rules):
    met = (first_match(rules, request) for request in REQUESTS)
    return [rule and (rule.owner, rule.actions) for rule in met]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(RULES, RULES)
def test_no_request_changes_and_a_second_build_changes_nothing(rules, earlier):
    merged = merge(rules, {OURS}, deployed(merge(earlier, {OURS})))
    assert answers(merged) == answers(rules)
    assert all(fits_one_rule(rule.conditions) for rule in merged)
    assert [rule.identity for rule in merge(rules, {OURS}, deployed(merged))] == [rule.identity for rule in merged]


def test_a_merged_rule_is_taken_apart_into_what_is_named_and_the_rest():
    pieces = [rule(HOSTS[0], path, "web") for path in ("/a /a/*", "/b", "/c")]
    (merged,) = merge(pieces, {OURS})
    assert list(taken_apart(merged, {piece.identity for piece in pieces})) == pieces
    assert described([without_pieces(merged, {pieces[1].identity})]) == ["host a and path /a|/a/*|/c"]
    assert without_pieces(merged, {piece.identity for piece in pieces}) is None
