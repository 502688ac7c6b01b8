"""A change that would pass a quota, and how it is told."""

import pytest

from pkg.deploy.quotas import Quota
from pkg.tools.plan.quotas import Demand, parse_quotas
from tests.harness.cli import as_yaml, change, lbc
from tests.harness.manifests import ingress, member, service
from tests.pkg.tools.plan.test_requests import APP, CERTIFICATE, NEXT, web


@pytest.mark.parametrize(
    ("before", "after", "stated", "overruns"),
    [
        (99, 100, None, False),
        (100, 101, None, True),
        (0, 101, None, True),
        (101, 150, None, False),
        (100, 200, 200, False),
        (150, 201, 200, True),
        (201, 202, 200, True),
        (202, 201, 200, False),
    ],
)
def test_only_growth_past_a_known_quota_overruns(before, after, stated, overruns):
    assert Demand(Quota.RULES, before, after, stated).overruns == overruns


def test_quotas_are_stated_by_name():
    stated = parse_quotas(["rules=200, target-groups=5", "rules=300"])
    assert stated == {Quota.RULES: 300, Quota.ATTACHED_GROUPS: 5}


@pytest.mark.parametrize("text", ["", "rules", "rule=1", "rules=0", "rules=-1", "rules=1e3", f"rules={'9' * 5000}"])
def test_a_bad_quota_is_wrong_usage(text):
    result = lbc("plan", "-f", "-", "--quota", text)
    assert result.exit_code == 2 and "--quota" in result.stderr and len(result.stderr) < 400


def _with_certificates(count, **paths):
    return web({"certificate-arn": ",".join(f"{CERTIFICATE}{number}" for number in range(count))}, **paths)


ONE, TWO = {"paths": {"/a": "web"}}, {"paths": {"/a": "web", "/b": "web"}}
GROWTH = {
    "rules": (web(**ONE), web(**TWO)),
    "listeners": (web(), web({"listen-ports": [{"HTTP": 80}, {"HTTP": 81}]})),
    "certificates": (_with_certificates(2, **ONE), _with_certificates(3, **TWO)),
    "target-groups": (web(**TWO), [*web(paths={"/a": "web", "/b": "next"}), *NEXT]),
    "security-group-rules": (web({"inbound-cidrs": "10.0.0.0/8"}), web({"inbound-cidrs": "10.0.0.0/8,11.0.0.0/8"})),
}


@pytest.mark.parametrize("name", GROWTH)
def test_what_does_not_fit_fails_the_gate_and_is_not_shown_as_served(name):
    plan = change(*GROWTH[name], "--fail-on=destructive", f"--quota={name}=1")
    assert plan["exit"] == 4 and [problem["field"] for problem in plan["problems"]] == ["quota"]
    assert plan["requests"] and all(row["after"] == row["before"] and row["destructive"] for row in plan["requests"])


def test_a_stated_quota_lets_the_change_pass():
    plan = change(*GROWTH["rules"], "--fail-on=destructive", "--quota=rules=3")
    assert plan["exit"] == 0 and not plan["problems"] and plan["requests"][0]["after"] == "default/web:80"


@pytest.mark.parametrize(("flags", "exit_code"), [([], 1), (["--fail-on=exposure"], 1), (["--fail-on=destructive"], 4)])
def test_a_stack_past_a_ceiling_is_refused_and_the_others_are_planned(flags, exit_code):
    crowd = [service(f"s{number}") for number in range(100)]
    grown = member("b", {f"/{number}": f"s{number}" for number in range(100)})
    old = [*APP, *crowd, member("a", {"/a": "web"})]
    plan = change(old, [*old, grown, ingress("other")], *flags)
    (problem,) = plan["problems"]
    assert plan["exit"] == exit_code and problem["object"] == "Ingress default/b" and "never" in problem["remedy"]
    assert {row["stack"] for row in (*plan["requests"], *plan["changes"])} == {"Ingress default/other"}


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_a_warning_is_printed_once(output):
    members = [member(f"m{number}", {f"/{number}": "web"}, shceme="internal") for number in range(8)]
    printed = lbc("plan", "-f", "-", "-o", output, "--quota=rules=8", input=as_yaml(*APP, *members)).stdout
    assert printed.count("8 rules") == printed.count("shceme") == 1 and "default/m5 and 2 more." in printed
