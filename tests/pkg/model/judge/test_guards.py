import pytest

from pkg.model.intent import Guard, GuardType
from pkg.model.routing import SOURCE_IP, Condition, Jwt, Redirect, forward_to
from pkg.model.stack import MutualTls
from tests.pkg.model.judge.cases import NOTHING, SHOP, rule, stack, verdict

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


@pytest.mark.parametrize("scope", [{"ports": {80}}, {"rules": {"another"}}, {"groups": {"another"}}])
def test_a_guard_is_only_for_its_own_routes(scope):
    assert verdict(NOTHING, stack(OPEN), asking(GuardType.UNBUILT, **scope)) == []


def test_a_web_acl_that_is_not_managed_stays_in_force():
    assert verdict(stack(OPEN, wafv2_acl="mine"), stack(OPEN), asking(GuardType.WEB_ACL, web_acl="mine")) == []
