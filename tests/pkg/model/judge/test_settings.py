from dataclasses import replace

import pytest

from pkg.model.intent import SettingUse
from pkg.model.state import Judged
from tests.pkg.model.judge.cases import BLOG, NOTHING, SHOP, rule, stack, verdict

RULES = rule(SHOP), rule(BLOG, "blog.example.com")
GUARDED, LIFTED = stack(*RULES, wafv2_acl="acl"), stack(*RULES, wafv2_acl="")
SETS_ANEW = SettingUse("by-name", "wafv2_acl", "field")
HAS_SET = SettingUse("by-arn", "wafv2_acl", "field", was_named=True, is_changed=False)
DROPS = SettingUse("by-arn", "wafv2_acl", "field", is_named=False, was_named=True)
AGREES = replace(HAS_SET, claim=SETS_ANEW.claim)
HAS_SET_ANOTHER, DROPS_ANOTHER = (replace(use, claim="shield", setting="shield") for use in (HAS_SET, DROPS))


@pytest.mark.parametrize(
    ("shop", "blog", "held"),
    [
        ({"settings": [HAS_SET], "created": 2}, {"created": 1}, ["blog NEW"]),
        ({"settings": [HAS_SET], "is_working": False}, {}, ["blog NEW"]),
        ({"settings": [HAS_SET], "trusts": frozenset(["blog"])}, {}, []),
        ({"settings": [DROPS]}, {}, []),
        ({"settings": [DROPS], "is_working": False}, {}, ["blog NEW"]),
        ({"settings": [HAS_SET, DROPS_ANOTHER]}, {}, ["blog NEW"]),
        ({"settings": [HAS_SET_ANOTHER], "created": 2}, {"created": 1}, []),
        ({"settings": [AGREES]}, {}, []),
        ({"settings": [replace(SETS_ANEW, claim="by-arn")], "created": 1}, {"created": 2}, ["blog NEW"]),
        ({"created": 1}, {"created": 2}, ["blog NEW"]),
        ({"created": 2}, {"created": 1}, []),
    ],
)
def test_whose_a_setting_is(shop, blog, held):
    assert verdict(GUARDED, LIFTED, {SHOP: shop, BLOG: {"settings": [SETS_ANEW], **blog}}) == held


def test_to_have_repeated_a_default_gives_no_say():
    asked = {SHOP: {"created": 1}, BLOG: {"settings": [DROPS], "created": 2}}
    assert verdict(GUARDED, LIFTED, asked, {BLOG: Judged(follows=(DROPS.claim,))}) == ["blog NEW"]


def test_an_old_object_that_joined_late_is_not_the_oldest():
    asked = {SHOP: {"created": 2}, BLOG: {"settings": [SETS_ANEW], "created": 1}}
    assert verdict(GUARDED, LIFTED, asked, {BLOG: Judged(joined=3)}) == ["blog NEW"]


@pytest.mark.parametrize("before", [LIFTED, NOTHING], ids=["the value in force", "all are new"])
def test_no_trust_is_needed_where_nobody_loses(before):
    assert verdict(before, LIFTED, {SHOP: {"created": 1}, BLOG: {"settings": [SETS_ANEW], "created": 2}}) == []
