"""What a frozen member keeps, given its record and what is in AWS."""

import pytest
from msgspec.structs import replace

from pkg.building.context import AssumedFacts, Context, Exclusions
from pkg.building.frozen import Frozen
from pkg.building.membership import Fate
from pkg.building.records import Records
from pkg.k8s.meta import Ref
from pkg.model.routing import PATH, Condition, Forward, Rule, Weighted, text_response
from pkg.model.settings import Settings
from pkg.model.stack import CLUSTER_TAG, Listener, LoadBalancer, Permission, SecurityGroup, Stack, StackId
from pkg.model.state import ListenerRecord, MemberRecord

A, B = Ref("Ingress", "default/a"), Ref("Ingress", "default/b")
RULES = {
    path: Rule((Condition(PATH, (path,)),), (text_response("200"),), arn=f"rule{path}") for path in ("/a", "/new", "/b")
}
DEFAULT = (Forward((Weighted("group"),)),)
LISTENER = Listener("443", 443, "HTTPS", DEFAULT, tuple(RULES.values()), "cert-a", ("cert-b",))
TAGS = {"team": "a", "cost": "b", CLUSTER_TAG: "demo"}
BALANCER = LoadBalancer("LoadBalancer", "lb", "application", "internal", "ipv4", (), listeners=(LISTENER,), tags=TAGS)
LIVE = Stack(StackId("ingress.k8s.aws", "group"), (BALANCER,))


def identities(*paths):
    return tuple(RULES[path].identity for path in paths)


ON_443 = ListenerRecord(identities("/a"), ("cert-a", "cert-gone"), owns_default=True, pending=identities("/new"))
RECORD_A = MemberRecord(settings={"scheme": "outdated", "tags:team": "a", "class:x": 1}, listeners={443: ON_443})
RECORD_B = MemberRecord(settings={"tags:cost": "b"}, listeners={443: ListenerRecord(identities("/b"), ("cert-b",))})
COMPLETE = {A: RECORD_A, B: RECORD_B}


def frozen(stored=COMPLETE, fate=Fate.BROKEN, *, set_aside=None, deployed=False, **options):
    """A has this fate, or no object if it is None. B is working."""
    context = Context(Settings("demo"), None, AssumedFacts(), exclusions=Exclusions(set_aside or {}))
    fates = {B: Fate.WORKING} | ({A: fate} if fate else {})
    options.setdefault("may_have_deployed", lambda owner: deployed)
    return Frozen(context, Records(stored, LIVE), fates, **options)


def paths(rules):
    return [rule.conditions[0].values[0] for rule in rules]


@pytest.mark.parametrize("fate", Fate)
def test_which_fates_keep_the_record(fate):
    keeps_nothing = fate in (Fate.WORKING, Fate.REMOVED, Fate.BARRED, Fate.PAUSED_ELSEWHERE)
    expected = {} if keeps_nothing else {A: replace(RECORD_A, retained=fate is Fate.RETAINED)}
    assert frozen(fate=fate).members == expected


@pytest.mark.parametrize(("fate", "is_kept"), [(None, True), (Fate.WORKING, False)])
def test_a_retained_member_stays_until_an_object_of_its_name_takes_over(fate, is_kept):
    assert (A in frozen({A: replace(RECORD_A, retained=True)}, fate).members) is is_kept


@pytest.mark.parametrize(
    ("fate", "options", "members", "unrecorded"),
    [
        (Fate.BROKEN, {"deployed": True}, {}, {A}),
        (Fate.BROKEN, {}, {A: MemberRecord()}, set()),
        (Fate.REJECTED, {}, {}, set()),
        (Fate.RETAINED, {}, {}, set()),
        (Fate.RETAINED, {"may_have_deployed": None}, {A: MemberRecord(retained=True)}, set()),
    ],
)
def test_a_member_without_a_record(fate, options, members, unrecorded):
    kept = frozen({B: RECORD_B}, fate, **options)
    assert (kept.members, kept.unrecorded, kept.has_deployed) == (members, unrecorded, bool(unrecorded))


WITH_A_RULE_GONE = COMPLETE | {A: replace(RECORD_A, listeners={443: replace(ON_443, rules=(*ON_443.rules, "gone"))})}


@pytest.mark.parametrize(
    ("stored", "takes_back", "kept"),
    [(COMPLETE, False, ["/a", "/new"]), (COMPLETE, True, ["/a"]), (WITH_A_RULE_GONE, True, ["/a", "/new"])],
)
def test_the_rules_of_an_unfinished_change_stay_unless_they_are_taken_back(stored, takes_back, kept):
    assert paths(frozen(stored, Fate.SET_ASIDE, set_aside={A: takes_back}).rules(443, [A, B]).of(A)) == kept


def test_complete_records_keep_only_what_they_name():
    kept = frozen()
    assert (kept.certificates(A, 443), kept.certificates(A, 80)) == (("cert-a",), ())
    assert (kept.default_actions(A, 443), kept.default_actions(B, 443)) == (DEFAULT, None)
    assert (kept.unclaimed_certificates(443), kept.unclaimed_default_actions(443)) == ((), None)
    assert kept.recorded_tags(BALANCER, "tags") == {"team": "a"}
    assert kept.recorded_claims() == [{"class:x": 1}]


def test_with_a_lost_record_all_that_is_unclaimed_stays():
    kept = frozen({B: RECORD_B}, deployed=True)
    assert paths(kept.rules(443, [B]).with_unclaimed([RULES["/b"]])) == ["/a", "/new", "/b"]
    assert (kept.unclaimed_certificates(443), kept.unclaimed_default_actions(443)) == (("cert-a", "cert-b"), DEFAULT)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, {"scheme", "443/protocol"}),
        ({"named_settings": {A: {"ssl-policy"}, B: {"tags:cost"}}}, {"scheme", "443/protocol", "ssl-policy"}),
        ({"fate": Fate.SET_ASIDE, "set_aside": {A: True}, "named_settings": {A: {"ssl-policy"}}}, {"scheme"}),
        ({"stored": {A: RECORD_A}}, {"scheme", "443/protocol", "ssl-policy", "tags:cost"}),
        ({"fate": Fate.REMOVED}, set()),
    ],
)
def test_settings_keep_their_live_values(options, keys):
    live = {"scheme": "internal", "443/protocol": "HTTPS", "ssl-policy": "strict", "tags:cost": "b", "unset": None}
    assert frozen(**options).settings(live) == {key: live[key] for key in keys}


@pytest.mark.parametrize(
    ("ports", "with_icmp", "kept"), [([443], False, [443]), ([443], True, [443, 3]), ([], True, []), ([81], False, [])]
)
def test_sources_stay_on_the_kept_ports(ports, with_icmp, kept):
    permissions = [Permission("tcp", port, port, "10.0.0.0/8") for port in (80, 443)]
    group = SecurityGroup("id", "name", "", dict.fromkeys([*permissions, Permission("icmp", 3, 4, "10.0.0.0/8")], ""))
    assert [permission.from_port for permission in frozen().sources(group, ports, with_icmp=with_icmp)] == kept


def test_only_frozen_services_keep_their_listeners():
    by_owner = {A: [LISTENER], B: [replace(LISTENER, port=81)]}
    assert frozen().service_listeners(by_owner) == [replace(LISTENER, owners={"default": A})]
