import pytest

from pkg.model.judge.judge import judge
from pkg.model.owner import Owner
from pkg.model.routing import HEADER, METHOD, Condition
from tests.pkg.model.judge.cases import BLOG, NOTHING, SHOP, case, rule, stack, verdict

BOTH = {SHOP: {}, BLOG: {}}
GET = (Condition(METHOD, ("GET",)),)


def tenant(*names, header="X-Tenant", regex=()):
    return (Condition(HEADER, names, regex, header_name=header),)


@pytest.mark.parametrize(
    ("serving", "ahead", "needs_trust"),
    [
        (rule(SHOP), rule(BLOG), True),
        (rule(SHOP), rule(BLOG, "WWW.example.com"), True),
        (rule(SHOP), rule(BLOG, more=GET), True),
        (rule(SHOP), rule(BLOG, host=None), True),
        (rule(SHOP), rule(BLOG, path=None), True),
        (rule(SHOP), rule(BLOG, "*.example.com"), True),
        (rule(SHOP), rule(BLOG, r"~^.*\.example\.com$"), True),
        (rule(SHOP), rule(BLOG, path="~^/blog|.*"), True),
        (rule(SHOP), rule(BLOG, path="~^/b?.*"), True),
        (rule(SHOP), rule(BLOG, path="/*o*"), True),
        (rule(SHOP, path="/cart/*"), rule(BLOG), True),
        (rule(SHOP, more=tenant("a")), rule(BLOG, more=tenant("*")), True),
        (rule(SHOP, more=tenant("a")), rule(BLOG, more=tenant("A", "b")), True),
        (rule(SHOP, more=tenant("a")), rule(BLOG, more=tenant("b", header="X-Other")), True),
        (rule(SHOP, more=tenant("a")), rule(BLOG, more=tenant(regex=(".*",))), True),
        (rule(SHOP, more=tenant(regex=("a.*",))), rule(BLOG, more=tenant("ab")), True),
        (rule(SHOP), rule(BLOG, "blog.example.com"), False),
        (rule(SHOP), rule(BLOG, path="/blog/*"), False),
        (rule(SHOP), rule(BLOG, path="~^/blog/.*"), False),
        (rule(SHOP, "*.example.com"), rule(BLOG, "blog.example.com"), False),
        (rule(SHOP, host=None), rule(BLOG, "blog.example.com"), False),
        (rule(SHOP, path="/cart/*"), rule(BLOG, path="/blog/*"), False),
        (rule(SHOP, more=tenant("a")), rule(BLOG, more=tenant("b")), False),
    ],
)
def test_a_rule_ahead_of_another_namespaces(serving, ahead, needs_trust):
    assert verdict(stack(serving), stack(ahead, serving), BOTH) == ["blog NEW"] * needs_trust


@pytest.mark.parametrize(("trusted", "is_held"), [("blog", False), ("*", False), ("other", True)])
def test_only_the_losers_trust_counts(trusted, is_held):
    asked = {SHOP: {"trusts": frozenset([trusted])}, BLOG: {"trusts": frozenset(["*"])}}
    assert verdict(stack(rule(SHOP)), stack(rule(BLOG), rule(SHOP)), asked) == ["blog NEW"] * is_held


def test_a_rule_behind_takes_nothing():
    assert verdict(stack(rule(SHOP)), stack(rule(SHOP), rule(BLOG)), BOTH) == []


def test_a_namespace_trusts_itself():
    sibling = Owner.parse("Ingress shop/other")
    assert verdict(stack(rule(SHOP)), stack(rule(sibling), rule(SHOP)), BOTH | {sibling: {}}) == []


def test_members_that_are_all_new_need_no_trust():
    assert verdict(NOTHING, stack(rule(BLOG), rule(SHOP)), BOTH) == []


def test_a_host_that_its_owner_gives_up_is_free():
    assert verdict(stack(rule(SHOP)), stack(rule(BLOG), rule(SHOP, "new.example.com")), BOTH) == []


def test_a_frozen_member_keeps_its_host():
    asked = {SHOP: {"is_working": False}, BLOG: {}}
    assert verdict(stack(rule(SHOP)), stack(rule(BLOG), rule(SHOP)), asked) == ["blog NEW"]


@pytest.mark.parametrize("is_working", [True, False])
def test_trust_that_is_taken_back_ends_only_what_began_with_it(is_working):
    taken = stack(rule(BLOG, more=GET), rule(SHOP))
    trusting = {SHOP: {"trusts": frozenset(["blog"])}, BLOG: {}}
    remembered = judge(case(stack(rule(SHOP)), taken, trusting)).judged
    asked = {SHOP: {}, BLOG: {"is_working": is_working}}

    assert verdict(taken, taken, asked, remembered) == ["blog REVOKED"]
    assert verdict(taken, taken, asked) == []
