import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkg.model.evaluation import Request, meets
from pkg.model.overlap import OverlapIndex, covers, may_overlap
from pkg.model.probes import differences
from pkg.model.routing import (
    HEADER,
    HOST,
    METHOD,
    PATH,
    SOURCE_IP,
    Condition,
    Forward,
    Jwt,
    Redirect,
    Rule,
    Weighted,
    forward_to,
    text_response,
)
from pkg.model.stack import Listener, LoadBalancer, Permission, SecurityGroup, Stack, StackId
from pkg.model.traffic import TrafficModel

NOT_FOUND = (text_response("404"),)
TO_HTTPS = (Redirect("HTTP_301", "HTTPS", port="443"),)


def stack(*listeners, sources=("0.0.0.0/0",)):
    permissions = {Permission("tcp", one.port, one.port, source): "" for one in listeners for source in sources}
    balancer = LoadBalancer("LoadBalancer", "a", "application", "internal", "ipv4", (), ("sg-1",), listeners)
    return Stack(StackId("a", "b"), (balancer,), (), (SecurityGroup("a", "a", "", permissions, arn="sg-1"),))


def listener(port, *rules, default=NOT_FOUND):
    return Listener(str(port), port, "HTTPS" if port == 443 else "HTTP", default, rules)


def rule(path, *actions):
    return Rule((Condition(PATH, (path,)),), actions)


SHOP = stack(
    listener(80, default=TO_HTTPS),
    listener(
        443,
        rule("/admin*", Jwt("https://id", "id"), forward_to("admin")),
        rule("/split", Forward((Weighted("old", 3), Weighted("sick", 1), Weighted("idle", 0)))),
        rule("/none", Forward((Weighted("idle", 0),))),
        rule("/away", Redirect("HTTP_302", host="elsewhere.example")),
        rule("/loop", Redirect("HTTP_302", query="again")),
        rule("/web", forward_to("web")),
    ),
    sources=["10.0.0.0/8"],
)


@pytest.mark.parametrize(
    ("request_fields", "said", "served"),
    [
        ({"path": "/web"}, "301 to https://shop.example/web, then web", True),
        ({"path": "/admin/x"}, "301 to https://shop.example/admin/x, then admin after sign-in", True),
        ({"path": "/split", "scheme": "https", "port": 443}, "old (75%), sick (25%)", False),
        ({"path": "/none", "scheme": "https", "port": 443}, "503", False),
        ({"path": "/away", "scheme": "https", "port": 443}, "302 to https://elsewhere.example/away", False),
        ({"path": "/other", "scheme": "https", "port": 443}, "404", False),
        ({"path": "/web", "source": "192.0.2.1"}, "refused", False),
        ({"path": "/web", "port": 81}, "refused", False),
        ({"path": "/web", "port": 443}, "refused", False),
    ],
)
def test_answers(request_fields, said, served):
    answer = TrafficModel(SHOP, lambda group: group != "sick").answer(Request("shop.example", **request_fields))
    assert (str(answer), answer.served) == (said, served)


def test_a_redirect_that_loops_is_followed_only_so_far():
    assert TrafficModel(SHOP).answer(Request("shop.example", "/loop")).last.status == 302


_VALUES = {
    HOST: ["a.example.com", "b.example.com", "*.example.com", "a.*.com"],
    PATH: ["/*", "/x", "/x/*", "/x/y", "*.png", "/?"],
    METHOD: ["GET", "POST"],
    SOURCE_IP: ["10.0.0.0/8", "10.1.0.0/16"],
    HEADER: ["1", "2"],
}
CONDITIONS = st.sampled_from(list(_VALUES)).flatmap(
    lambda field: st.lists(st.sampled_from(_VALUES[field]), min_size=1, max_size=2, unique=True).map(
        lambda values: Condition(field, tuple(values), header_name="canary" * (field == HEADER))
    )
)
RULES = st.builds(
    Rule,
    st.lists(CONDITIONS, min_size=1, max_size=3, unique_by=lambda one: one.field).map(tuple),
    st.sampled_from([(forward_to("a"),), (forward_to("b"),), NOT_FOUND]),
)
EVERY_REQUEST = [
    Request(host, path, method=method, source=source, headers=headers)
    for host, path, method, source, headers in itertools.product(
        ["a.example.com", "b.example.com", "c.example.com", "a.other.com", "other.org"],
        ["/", "/x", "/z", "/x/y", "/x/z", "/x/a.png", "/a.png", "/other"],
        ["GET", "POST", "PUT"],
        ["10.1.0.1", "10.2.0.1", "192.0.2.1"],
        [(), (("canary", "1"),), (("canary", "2"),)],
    )
]
SEEDED = settings(max_examples=100, deadline=None, derandomize=True)


def meeting(one):
    return {request for request in EVERY_REQUEST if all(meets(request, condition) for condition in one.conditions)}


@SEEDED
@given(first=RULES, second=RULES)
def test_overlap_and_cover_are_never_wrong_in_the_unsafe_direction(first, second):
    if meeting(first) & meeting(second):
        assert may_overlap(first, second) and list(OverlapIndex([(first, "found")]).overlapping(second))
    if covers(first, second):
        assert meeting(second) <= meeting(first)


@SEEDED
@given(
    rules=st.lists(RULES, max_size=4),
    added=st.lists(RULES, max_size=1),
    sources=st.sampled_from([["0.0.0.0/0"]] * 3 + [["10.0.0.0/8"], ["10.1.0.0/16", "192.0.2.0/24"]]),
    data=st.data(),
)
def test_the_finite_set_tells_apart_all_stacks_that_differ(rules, added, sources, data):
    edited = data.draw(st.permutations([*rules[data.draw(st.integers(0, 1)) :], *added]))
    first = TrafficModel(stack(listener(80, *rules)))
    second = TrafficModel(stack(listener(80, *edited), sources=sources))
    if not list(differences(first, second)):
        assert [request for request in EVERY_REQUEST if first.hop(request) != second.hop(request)] == []
