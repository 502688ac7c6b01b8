"""The verdict on each kind of change, and how requests are shown."""

import pytest
from markdown_it import MarkdownIt

from pkg.tools.plan.markdown import markdown_lines
from tests.harness.cli import as_yaml, change, lbc
from tests.harness.manifests import (
    binding,
    custom,
    deployment,
    gateway,
    gateway_class,
    ingress,
    member,
    nlb,
    route,
    service,
)

CERTIFICATE = "arn:aws:acm:us-west-2:123456789012:certificate/"
GROUP = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/outside/0123456789abcdef"
ACL = "arn:aws:wafv2:us-west-2:123456789012:regional/webacl/acl/1"
TLS = {"certificate-arn": CERTIFICATE + "1"}
BOTH = TLS | {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}]}
POOL = {
    "userPoolARN": "arn:aws:cognito-idp:us-west-2:123456789012:userpool/p",
    "userPoolClientID": "c",
    "userPoolDomain": "d",
}
SIGN_IN = TLS | {"auth-type": "cognito", "auth-idp-cognito": POOL}
VERIFY = TLS | {"mutual-authentication": [{"port": 443, "mode": "verify", "trustStore": "store"}]}
NO_VERIFY = TLS | {"mutual-authentication": [{"port": 443, "mode": "off"}]}
OFFICE = {"inbound-cidrs": "192.0.2.0/24"}
INSIDE = {"field": "source-ip", "sourceIpConfig": {"values": ["10.0.0.0/8"]}}
APP = [service(), deployment()]
NEXT = [service("next"), deployment("next")]
DESTRUCTIVE, EXPOSURE = {"destructive"}, {"exposure"}
HARMLESS = set()


def web(annotations=None, **more):
    return [*APP, ingress(annotations=annotations, **more)]


def by_regex(*regexes):
    path = {
        "path": "",
        "pathType": "ImplementationSpecific",
        "backend": {"service": {"name": "web", "port": {"number": 80}}},
    }
    conditions = [{"field": "path-pattern", "pathPatternConfig": {"regexValues": regexes}}]
    return web({"conditions.web": conditions}, rules=[{"http": {"paths": [path]}}])


def canary(weight):
    groups = [
        {"serviceName": name, "servicePort": 80, "weight": share} for name, share in (("web", 100), ("next", weight))
    ]
    action = {"actions.split": {"type": "forward", "forwardConfig": {"targetGroups": groups}}}
    return [*web(action, paths={"/": ("split", "use-annotation")}), service("next"), deployment("next", 0)]


def header(*values, name="X-Key"):
    return {"field": "http-header", "httpHeaderConfig": {"httpHeaderName": name, "values": values}}


def methods(*values):
    return {"field": "http-request-method", "httpRequestMethodConfig": {"values": values}}


def query(value):
    return {"field": "query-string", "queryStringConfig": {"values": [{"key": "token", "value": value}]}}


def asking(*conditions, rest=None):
    """`next` gets the requests for /a that meet the conditions."""
    paths = {"/a": "next"} | ({"/": rest} if rest else {})
    asked = {"conditions.next": conditions} if conditions else {}
    to_next = {"type": "forward", "forwardConfig": {"targetGroups": [{"serviceName": "next", "servicePort": 80}]}}
    return [*web(asked | {"actions.all": to_next}, paths=paths), *NEXT]


def edge(annotations=None, ranges=None, **spec):
    return [deployment(), nlb(annotations=annotations, loadBalancerSourceRanges=ranges, **spec)]


def routed(paths, **spec):
    return [*APP, gateway_class(), gateway(**spec), route("r", paths)]


CASES = {
    "scaled to zero": (web(), [service(), deployment(replicas=0), ingress()], DESTRUCTIVE),
    "selector removed": (web(), [service(selector=None), deployment(), ingress()], DESTRUCTIVE),
    "workload removed": (web(), [service(), ingress()], DESTRUCTIVE),
    "no such named port": (
        web(),
        [service(ports=[{"port": 80, "targetPort": "htpp"}]), deployment(), ingress()],
        DESTRUCTIVE,
    ),
    "typo with pods elsewhere": ([service(), ingress()], [service(selector={"app": "wbe"}), ingress()], DESTRUCTIVE),
    "new path with pods elsewhere": (
        [service(), ingress()],
        [service(), ingress(paths={"/": "web", "/a": "web"})],
        HARMLESS,
    ),
    "move to pods": (web(), [*web(paths={"/": "next"}), *NEXT], HARMLESS),
    "move to no pods": (web(), [*web(paths={"/": "next"}), service("next")], DESTRUCTIVE),
    "port by name": (web(), web(paths={"/": ("web", "http")}), HARMLESS),
    "covered path removed": (web(paths={"/": "web", "/a": "web"}), web(), HARMLESS),
    "dead path removed": (
        [*web(paths={"/a": "web", "/b": "next"}), service("next"), deployment("next", 0)],
        web(paths={"/a": "web"}),
        HARMLESS,
    ),
    "path to a Service elsewhere removed": (
        web(paths={"/a": "web", "/b": "far"}),
        web(paths={"/a": "web"}),
        DESTRUCTIVE,
    ),
    "weight to a canary without pods": (canary(0), canary(10), DESTRUCTIVE),
    "its abort": (canary(10), canary(0), HARMLESS),
    "misspelt class": (web(), web(ingressClassName="albb"), DESTRUCTIVE),
    "no class, removed": (web(ingressClassName=None), APP, DESTRUCTIVE),
    "Services elsewhere, path removed": (
        [ingress(paths={"/a": "web", "/b": "web"})],
        [ingress(paths={"/a": "web"})],
        DESTRUCTIVE,
    ),
    "Services elsewhere, moved": ([ingress()], [ingress(paths={"/": ("next", "http")})], HARMLESS),
    "the only Service deleted": ([service(), ingress()], [ingress()], DESTRUCTIVE),
    "joins a group": (web(), web({"group.name": "g"}), DESTRUCTIVE),
    "leaves its guard behind": (web(OFFICE), [*APP, member("web", {"/": "web"})], DESTRUCTIVE | EXPOSURE),
    "narrower": (web(), web(OFFICE), DESTRUCTIVE),
    "other sources": (web(OFFICE), web({"inbound-cidrs": "198.51.100.0/24"}), DESTRUCTIVE | EXPOSURE),
    "same sources in halves": (web(OFFICE), web({"inbound-cidrs": "192.0.2.0/25,192.0.2.128/25"}), HARMLESS),
    "a prefix list more": (web(OFFICE), web(OFFICE | {"security-group-prefix-lists": "pl-1"}), EXPOSURE),
    "a group more": (web({"security-groups": "sg-1"}), web({"security-groups": "sg-1,sg-2"}), EXPOSURE),
    "a group fewer": (web({"security-groups": "sg-1,sg-2"}), web({"security-groups": "sg-1"}), DESTRUCTIVE),
    "own group dropped": (web({"security-groups": "sg-1"}), web(), EXPOSURE),
    "dual stack": (web(), web({"ip-address-type": "dualstack"}), HARMLESS),
    "public": (
        web(),
        web({"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"}),
        DESTRUCTIVE | EXPOSURE,
    ),
    "public NLB in front": (
        web(),
        web({"enable-frontend-nlb": "true", "frontend-nlb-scheme": "internet-facing"}),
        EXPOSURE,
    ),
    "TLS added": (web(), web(BOTH | {"ssl-redirect": "443"}), HARMLESS),
    "redirect removed": (web(BOTH | {"ssl-redirect": "443"}), web(BOTH), EXPOSURE),
    "redirecting port removed": (
        web(BOTH | {"ssl-redirect": "443"}, host="a.test"),
        web(TLS, host="a.test"),
        DESTRUCTIVE,
    ),
    "plain port added": (web(TLS), web(BOTH), EXPOSURE),
    "TLS to the pods lost": (web({"backend-protocol": "HTTPS"}), web(), EXPOSURE),
    "certificate renewed": (web(TLS), web({"certificate-arn": CERTIFICATE + "2"}), HARMLESS),
    "a certificate fewer": (web({"certificate-arn": f"{CERTIFICATE}1,{CERTIFICATE}2"}), web(TLS), DESTRUCTIVE),
    "sign-in removed": (web(SIGN_IN), web(TLS), EXPOSURE),
    "sign-in made optional": (web(SIGN_IN), web(SIGN_IN | {"auth-on-unauthenticated-request": "allow"}), EXPOSURE),
    "sign-in added": (web(TLS), web(SIGN_IN), DESTRUCTIVE),
    "client certificates off": (web(VERIFY), web(NO_VERIFY), EXPOSURE),
    "client certificates taken out": (web(VERIFY), web(TLS), EXPOSURE),
    "WAF off": (web({"wafv2-acl-arn": ACL}), web({"wafv2-acl-arn": "none"}), EXPOSURE),
    "WAF unmanaged": (web({"wafv2-acl-arn": ACL}), web(), HARMLESS),
    "narrower regex": (by_regex("^/(v1|v2)/.*"), by_regex("^/v1/.*"), DESTRUCTIVE),
    "regex becomes a prefix of all": (by_regex("^/(v1|v2)/.*"), web(), HARMLESS),
    "header dropped": (asking(header("s")), asking(), EXPOSURE),
    "header dropped above another backend": (asking(header("s"), rest="web"), asking(rest="web"), EXPOSURE),
    "one of two headers dropped": (asking(header("s"), header("t", name="X-B")), asking(header("s")), EXPOSURE),
    "any value of a header": (asking(header("s")), asking(header("*")), EXPOSURE),
    "any value in a query": (asking(query("s")), asking(query("*")), EXPOSURE),
    "method dropped": (asking(methods("GET")), asking(), EXPOSURE),
    "source and query dropped at once": (asking(INSIDE, query("s")), asking(), EXPOSURE),
    "a way round a header": (asking(header("s")), asking(header("s"), rest=("all", "use-annotation")), EXPOSURE),
    "a way round a source": (asking(INSIDE), asking(INSIDE, rest=("all", "use-annotation")), EXPOSURE),
    "more values": (asking(header("s"), methods("GET")), asking(header("s", "t"), methods("GET", "PUT")), HARMLESS),
    "a canary gets everybody": (
        asking(header("s"), rest="web"),
        asking(header("s"), rest=("all", "use-annotation")),
        HARMLESS,
    ),
    "NLB opened": (edge(ranges=["10.0.0.0/8"]), edge(), EXPOSURE),
    "bare NLB opened": (
        edge({"disable-nlb-sg": "true"}, ["192.0.2.0/24"]),
        edge({"disable-nlb-sg": "true"}, ["0.0.0.0/0"]),
        EXPOSURE,
    ),
    "bare NLB opened to clients' addresses": (
        *(
            edge({"disable-nlb-sg": "true", "nlb-target-type": "instance"}, [cidr])
            for cidr in ("192.0.2.0/24", "0.0.0.0/0")
        ),
        EXPOSURE,
    ),
    "NLB's port changed": (edge(), edge(ports=[{"name": "http", "port": 81, "targetPort": 8080}]), DESTRUCTIVE),
    "proxy protocol": (edge(), edge({"proxy-protocol": "*"}), DESTRUCTIVE),
    "route's backend misspelt": (routed({"/": "web"}), routed({"/": "wbe"}), DESTRUCTIVE),
    "Gateway's class changed": (routed({"/": "web"}), routed({"/": "web"}, gatewayClassName="istio"), DESTRUCTIVE),
    "binding removed": ([*APP, binding(GROUP)], APP, DESTRUCTIVE),
    "binding moved to pods": ([*APP, binding(GROUP)], [*NEXT, binding(GROUP, service="next")], HARMLESS),
}


@pytest.mark.parametrize(("old", "new", "verdicts"), CASES.values(), ids=CASES)
def test_the_verdict_on_a_change(old, new, verdicts):
    plan = change(old, new, "--fail-on=exposure", "--fail-on=destructive")
    assert {name for name in ("destructive", "exposure") if plan["summary"][name]} == verdicts, plan["problems"]
    assert plan["exit"] == (4 if "destructive" in verdicts else 5 if verdicts else 0), plan["problems"]
    assert verdicts & DESTRUCTIVE or not [one for one in plan["changes"] if one["risk"]]


def test_each_gate_fails_only_for_its_own_verdict():
    exits = [change(web(OFFICE), web(), f"--fail-on={gate}")["exit"] for gate in ("destructive", "exposure", "changes")]
    assert exits == [0, 5, 3]
    assert change(web(), web(OFFICE), "--fail-on=exposure")["exit"] == 0


def test_a_rollout_takes_its_pods_from_its_deployment():
    rollout = custom("Rollout", "web", workloadRef={"name": "web"}) | {"apiVersion": "argoproj.io/v1alpha1"}
    app = [service(), deployment(replicas=0), rollout]
    assert change([*app, ingress()], app, "--fail-on=destructive")["exit"] == 4


def test_requests_come_before_resources(tmp_path):
    (tmp_path / "old.yaml").write_text(as_yaml(*web(paths={"/a": "web", "/b": "web"}, host="shop.test")))
    lines = lbc(
        "plan", "--from", tmp_path, "-f", "-", input=as_yaml(*web(paths={"/a": "web"}, host="shop.test"))
    ).stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["Request", "Before", "After"],
        ["http://shop.test/b", "default/web:80", "404"],
    ]
    assert lines[2] == "  ! destructive: no rule takes it" and lines[4] == "Ingress default/web"


def test_markdown_keeps_text_as_text_and_fits_a_comment():
    odd = "/`|<b>@someone\\|"
    plan = change(web(paths={odd: "web"}), web(paths={"/a": "web"}))
    page = MarkdownIt("gfm-like", {"linkify": False}).render("\n".join(markdown_lines(plan)))
    assert "<b>" not in page and page.count("<td>") == 4 * len(plan["requests"]) and "/`|&lt;b&gt;@someone" in page
    plan["requests"] *= 3000
    plan["changes"] = [one | {"stack": f"Ingress shop/{'x' * 60}{n}"} for n in range(1000) for one in plan["changes"]]
    plan["assumptions"] = ["é" * 5000] * 1000
    text = "\n".join(markdown_lines(plan))
    assert len(text.encode()) < 65_536 and "more rows" in text and "more stacks" in text
