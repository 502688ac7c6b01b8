import pytest

from pkg.model.intent import Guard, GuardType, SettingUse
from pkg.model.routing import SOURCE_IP, Condition, Jwt, Redirect, forward_to
from pkg.model.stack import MutualTls
from tests.pkg.model.judge.cases import BLOG, NOTHING, SHOP, rule, stack, verdict

TOKEN, OTHER_TOKEN = Jwt("https://id", "id"), Jwt("https://other", "other")
OFFICE = ("10.1.0.0/16",)
OPEN = rule(SHOP)


def asking(guard_type, **scope):
    return {SHOP: {"guards": [Guard(guard_type, "field", "wrong", "remedy", **scope)]}}


# What is asked for, a stack that keeps it, and one that does not.
GUARDS = [
    (asking(GuardType.SIGN_IN), stack(rule(SHOP, before=[TOKEN])), stack(OPEN)),
    (
        asking(GuardType.SIGN_IN, action=TOKEN),
        stack(rule(SHOP, before=[TOKEN])),
        stack(rule(SHOP, before=[OTHER_TOKEN])),
    ),
    (
        asking(GuardType.CLIENT_CERTIFICATE),
        stack(OPEN, mutual_tls=MutualTls("verify")),
        stack(OPEN, mutual_tls=MutualTls("passthrough")),
    ),
    (asking(GuardType.SOURCES), stack(OPEN, sources=OFFICE), stack(OPEN, sources=[*OFFICE, "::/0"])),
    (
        asking(GuardType.SOURCES, sources=OFFICE),
        stack(OPEN, sources=["10.1.2.0/24"]),
        stack(OPEN, sources=["10.0.0.0/8"]),
    ),
    (asking(GuardType.SOURCES, sources=OFFICE), stack(OPEN, sources=OFFICE), stack(OPEN, sources=[*OFFICE, "pl-1"])),
    (asking(GuardType.SOURCES, sources=OFFICE), stack(rule(SHOP, more=[Condition(SOURCE_IP, OFFICE)])), stack(OPEN)),
    (
        asking(GuardType.SOURCES, sources=OFFICE),
        stack(rule(SHOP, more=[Condition(SOURCE_IP, OFFICE)])),
        stack(rule(SHOP, more=[Condition(SOURCE_IP, ("10.2.0.0/16",))])),
    ),
    (
        asking(GuardType.SOURCES, sources=("10.0.0.0/16",)),
        stack(OPEN, sources=["10.0.0.0/24"]),
        stack(OPEN, sources=["10.0.0.0/8"]),
    ),
    (
        asking(GuardType.SOURCES, sources=(*OFFICE, "pl-1")),
        stack(OPEN, sources=["pl-1"]),
        stack(OPEN, sources=["10.2.0.0/24"]),
    ),
    (asking(GuardType.SOURCES, sources=OFFICE), stack(OPEN, sources=OFFICE), stack(OPEN, groups=["sg-theirs"])),
    (asking(GuardType.WEB_ACL, web_acl="mine"), stack(OPEN, wafv2_acl="mine"), stack(OPEN, wafv2_acl="other")),
    (asking(GuardType.WEB_ACL), stack(OPEN, waf_acl="any"), stack(OPEN, waf_acl="")),
    (asking(GuardType.INTERNAL), stack(OPEN), stack(OPEN, scheme="internet-facing")),
    (asking(GuardType.TLS), stack(OPEN), stack(OPEN, port=80)),
    (asking(GuardType.UNBUILT), stack(rule(SHOP, to=Redirect("HTTP_301", "HTTPS"))), stack(OPEN)),
]


@pytest.mark.parametrize(("asked", "guarded", "unguarded"), GUARDS)
def test_a_breach_is_new_unless_it_serves_already(asked, guarded, unguarded):
    assert verdict(NOTHING, guarded, asked) == []
    assert verdict(unguarded, guarded, asked) == []
    assert verdict(NOTHING, unguarded, asked) == ["shop NEW"]
    assert verdict(guarded, unguarded, asked) == ["shop NEW"]
    assert verdict(unguarded, unguarded, asked) == ["shop SERVING"]


@pytest.mark.parametrize(
    "after",
    [
        stack(OPEN, rule(SHOP, path="/new"), sources=OFFICE),
        stack(rule(SHOP, to=forward_to("another")), sources=OFFICE),
        stack(OPEN, port=80, sources=OFFICE),
        stack(OPEN),
        stack(OPEN, sources=OFFICE, scheme="internet-facing"),
    ],
    ids=["path", "backend", "port", "sources", "scheme"],
)
def test_a_breach_that_serves_may_not_grow(after):
    assert verdict(stack(OPEN, sources=OFFICE), after, asking(GuardType.UNBUILT)) == ["shop NEW"]


VERIFY = MutualTls("verify")


@pytest.mark.parametrize(
    ("before", "after", "is_weaker"),
    [
        (stack(rule(SHOP, before=[TOKEN])), stack(OPEN), True),
        (stack(OPEN, mutual_tls=VERIFY), stack(OPEN, mutual_tls=MutualTls()), True),
        (stack(OPEN, mutual_tls=VERIFY), stack(OPEN), False),
        (stack(OPEN, wafv2_acl="any"), stack(OPEN, wafv2_acl=""), True),
        (stack(OPEN, sources=OFFICE), stack(OPEN, groups=["sg-theirs"]), True),
        (stack(OPEN, groups=["sg-theirs"]), stack(OPEN), True),
        (stack(OPEN), stack(OPEN, sources=["0.0.0.0/0", "::/0"]), False),
    ],
)
def test_nor_may_it_lose_what_else_protects_it(before, after, is_weaker):
    assert verdict(before, after, asking(GuardType.UNBUILT)) == ["shop NEW" if is_weaker else "shop SERVING"]


@pytest.mark.parametrize(
    ("yields_to_trust", "trusts", "is_changed", "is_working", "held"),
    [
        (True, "blog", True, True, []),
        (True, "other", True, True, ["blog NEW"]),
        (False, "blog", True, True, ["blog NEW"]),
        (False, "blog", True, False, ["blog NEW"]),
        (False, "blog", False, True, ["shop NEW"]),
        (False, "blog", False, False, []),
    ],
)
def test_who_is_held_when_a_neighbours_setting_undoes_a_guard(yields_to_trust, trusts, is_changed, is_working, held):
    rules = OPEN, rule(BLOG, "blog.example.com")
    asked = asking(GuardType.INTERNAL, yields_to_trust=yields_to_trust)
    asked[SHOP] |= {"trusts": frozenset([trusts]), "is_working": is_working}
    asked[BLOG] = {"settings": [SettingUse("frontend", "frontend", "its field", is_changed=is_changed)]}
    assert verdict(stack(*rules), stack(*rules, scheme="internet-facing"), asked) == held


def test_trust_lifts_no_guard_that_no_neighbour_undoes():
    asked = asking(GuardType.INTERNAL, yields_to_trust=True)
    assert verdict(NOTHING, stack(OPEN, scheme="internet-facing"), asked) == ["shop NEW"]


def test_a_sign_in_on_the_default_action_guards_no_rule():
    unguarded = stack(OPEN, default=(TOKEN, forward_to("shop")))
    assert verdict(NOTHING, unguarded, asking(GuardType.SIGN_IN)) == ["shop NEW"]


@pytest.mark.parametrize("scope", [{"ports": {80}}, {"rules": {"another"}}, {"groups": {"another"}}])
def test_a_guard_is_only_for_its_own_routes(scope):
    assert verdict(NOTHING, stack(OPEN), asking(GuardType.UNBUILT, **scope)) == []


def test_a_web_acl_that_is_not_managed_stays_in_force():
    assert verdict(stack(OPEN, wafv2_acl="mine"), stack(OPEN), asking(GuardType.WEB_ACL, web_acl="mine")) == []
