import json

import pytest
import yaml

from pkg.tools.migrate.objects import name_for
from tests.harness.cli import as_yaml, lbc
from tests.harness.manifests import backend, deployment, ingress, member, placed, service
from tests.pkg.tools.plan.test_requests import ACL, BOTH, SIGN_IN, VERIFY

SERVICES = [service(), service("next")]


@pytest.fixture
def migrate(tmp_path):
    def run(*objects, flags=()):
        (tmp_path / "in.yaml").write_text(as_yaml(*objects))
        return lbc("migrate", "-f", tmp_path / "in.yaml", "--output-dir", tmp_path / "out", *flags)

    return run


def rule(host, *paths):
    entries = [{"path": path, "pathType": "ImplementationSpecific", "backend": backend(to)} for path, to in paths]
    return {"host": host, "http": {"paths": entries}}


def acting(action, **more):
    return ingress(paths={"/": "web", "/a": ("a", "use-annotation")}, annotations={"actions.a": action} | more)


def when(field, config, *values, **more):
    conditions = [{"field": field, config: {"values": values} | more}]
    return ingress(paths={"/": "web", "/a": "next"}, annotations={"conditions.next": conditions})


SPLIT = {
    "targetGroups": [
        {"serviceName": "web", "servicePort": "http", "weight": 9},
        {"serviceName": "next", "servicePort": 80, "weight": 1},
    ]
}
SPLIT["targetGroupStickinessConfig"] = {"enabled": True, "durationSeconds": 60}
SAME = {
    "hosts keep their own paths": [ingress(rules=[rule("a.test", ("/admin", "next")), rule("b.test", ("/*", "web"))])],
    "wildcards": [ingress(rules=[rule("a.test", ("/img/*", "next"), ("/*", "web"))])],
    "default backend": [ingress(paths={"/a": "next"}, host="a.test", defaultBackend=backend())],
    "redirect to TLS": [ingress(annotations=BOTH | {"ssl-redirect": "443"})],
    "two ports": [ingress(annotations=BOTH)],
    "two ports of three": [
        member("a", {"/a": "web"}, listen_ports=[{"HTTP": 80}, {"HTTP": 81}]),
        member("b", {"/b": "web"}, listen_ports=[{"HTTP": 82}]),
    ],
    "discovery by spec.tls": [ingress(annotations={"listen-ports": [{"HTTPS": 443}]}, tls=[{"hosts": ["a.test"]}])],
    "guards": [ingress(annotations=SIGN_IN | VERIFY | {"inbound-cidrs": "10.0.0.0/8", "wafv2-acl-arn": ACL})],
    "only a prefix list": [ingress(annotations={"security-group-prefix-lists": "pl-1"})],
    "sticky split": [acting({"type": "forward", "forwardConfig": SPLIT})],
    "denial": [acting({"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403", "messageBody": "no"}})],
    "redirect": [
        acting({"type": "redirect", "redirectConfig": {"host": "b.test", "query": "", "statusCode": "HTTP_302"}})
    ],
    "header": [when("http-header", "httpHeaderConfig", "a,b", "c", httpHeaderName="X")],
    "methods": [when("http-request-method", "httpRequestMethodConfig", "GET", "PUT")],
    "source": [when("source-ip", "sourceIpConfig", "10.0.0.0/8")],
    "many paths": [ingress(paths={f"/{number}": "web" for number in range(40)})],
    "shadowed member": [member("a", {"/": "web"}), member("b", {"/b": "next"})],
    "one Service checked in two ways": [member("a", {"/a": "web"}, healthcheck_path="/up"), member("b", {"/b": "web"})],
    "namespaces": [member("a", {"/a": "web"}), *placed("other", service(), member("b", {"/b": "web"}))],
}
DIFFERENT = {
    "order": (
        [member("a", {"/a": "web"}), ingress("b", host="a.test", annotations={"group.name": "g"}, paths={"/": "next"})],
        "http://a.test/a",
    ),
    "name": ([ingress(annotations={"load-balancer-name": "fixed"})], "name: fixed"),
    "WAF Classic": ([ingress(annotations={"waf-acl-id": "acl"})], "it had to pass a WAF"),
    "NLB in front": ([ingress(annotations={"enable-frontend-nlb": "true"})], "the NLB in front"),
    "rare method": ([when("http-request-method", "httpRequestMethodConfig", "PURGE")], "cannot match the method PURGE"),
    "a guard that is not built": (
        [ingress(annotations={"conditions.web": [{"field": "source-ips"}]})],
        "routes would serve like",
    ),
    "our own": ([ingress(annotations={"lbc/retain": "true"})], "lbc/retain"),
}


@pytest.mark.parametrize("objects", SAME.values(), ids=SAME)
def test_these_migrate_with_no_difference(migrate, objects, tmp_path):
    result = migrate(*SERVICES, *objects, flags=["--dry-run=false"])
    assert result.exit_code == 0 and "every request and setting is the same" in result.stderr, result.stderr
    for obj in yaml.safe_load_all((tmp_path / "out/gateway-resources.yaml").read_text()):
        # The standard CRD refuses two references to one Gateway unless they name different listeners.
        sections = [parent.get("sectionName") for parent in obj["spec"].get("parentRefs", ())]
        assert len(sections) < 2 or len(set(filter(None, sections))) == len(sections)
    (tmp_path / "out" / "services.yaml").write_text(
        as_yaml(*SERVICES, *(one for one in objects if one["kind"] == "Service"))
    )
    planned = json.loads(lbc("plan", "-f", tmp_path / "out", "-o", "json").stdout)
    assert len(planned["stacks"]) == 1 and "error" not in [problem["severity"] for problem in planned["problems"]]


@pytest.mark.parametrize(("objects", "said"), DIFFERENT.values(), ids=DIFFERENT)
def test_a_difference_is_listed_and_fails_unless_accepted(migrate, objects, said):
    result = migrate(*SERVICES, *objects)
    assert result.exit_code == 3 and said in result.stderr, result.stderr
    assert migrate(*SERVICES, *objects, flags=["--accept-differences"]).exit_code == 0


@pytest.mark.parametrize(
    ("field", "config", "values"),
    [
        ("host-header", "hostHeaderConfig", {"values": ["shop*.test"]}),
        ("http-request-method", "httpRequestMethodConfig", {"values": ["PURGE", "GET"]}),
    ],
)
def test_a_rule_keeps_what_a_route_can_match(migrate, tmp_path, field, config, values):
    written = ingress(host="a.test", annotations={"conditions.web": [{"field": field, config: values}]})
    result = migrate(service(), written, flags=["--dry-run=false"])
    assert result.exit_code == 3 and "a route cannot match" in result.stderr, result.stderr
    assert lbc("route", "http://a.test/", "-f", tmp_path / "out", "--expect", "web").exit_code == 0


@pytest.mark.parametrize(("domain", "warnings"), [("s{}.example.com", 0), ("www.s{}.com", 1)])
def test_discovered_certificates_are_counted_by_domain(migrate, domain, warnings):
    secure = {"group.name": "g", "listen-ports": [{"HTTPS": 443}]}
    result = migrate(service(), *(ingress(f"s{n}", host=domain.format(n), annotations=secure) for n in range(27)))
    assert result.exit_code == 0 and result.stderr.count("certificates, and") == warnings, result.stderr


def test_a_quota_that_only_the_gateway_passes_is_a_difference(migrate):
    objects = service(), when("http-request-method", "httpRequestMethodConfig", "GET", "PUT"), service("next")
    assert [migrate(*objects, flags=[f"--quota=rules={most}"]).exit_code for most in (2, 3)] == [3, 0]


def test_a_sign_in_that_the_judge_finds_missing_is_a_difference(migrate):
    result = migrate(service(), ingress(annotations=SIGN_IN | {"listen-ports": [{"HTTP": 80}]}))
    assert result.exit_code == 3 and "reach the backend without it" in result.stderr, result.stderr


def test_the_files_have_upstreams_names_and_layout(migrate, tmp_path):
    result = migrate(
        *placed("shop", service(), ingress("storefront")),
        ingress("theirs", annotations={"kubernetes.io/ingress.class": "nginx"}),
        flags=["--split=namespace"],
    )
    assert result.stdout == "" and "another controller's" in result.stderr and "To cut over" in result.stderr
    assert yaml.safe_load((tmp_path / "out/gatewayclass.yaml").read_text())["metadata"]["name"] == "aws-alb"
    objects = list(yaml.safe_load_all((tmp_path / "out/shop/gateway-resources.yaml").read_text()))
    assert [obj["metadata"]["name"][:-11] for obj in objects] == [
        "storefro-gateway",
        "storefro-lb-confi",
        "storefro-route",
        "web-tg-confi",
    ]
    assert objects[0]["metadata"]["annotations"] == {"gateway.k8s.aws/dry-run": "true"}
    assert objects[1]["spec"] == {
        "loadBalancerAttributes": [{"key": "routing.http.preserve_host_header.enabled", "value": "false"}],
        "tags": {"gateway.k8s.aws/migrated-from": "ingress/shop/storefront"},
    }


def test_each_backend_of_an_ingress_has_its_own_rule_configuration(migrate, tmp_path):
    tagged = {"tags": "Team=a"}
    result = migrate(
        *SERVICES,
        service("b-web"),
        ingress("a", paths={"/1": "b-web", "/2": "b-web", "/3": "next"}, annotations=tagged),
        ingress("a-b", annotations=tagged),  # with its Service, it spells what the other does with its own
    )
    assert result.exit_code == 0, result.stderr
    objects = yaml.safe_load_all((tmp_path / "out/gateway-resources.yaml").read_text())
    assert [obj["metadata"]["name"] for obj in objects if obj["kind"] == "ListenerRuleConfiguration"] == [
        name_for("default", "a-b-web", "lr-config"),
        name_for("default", "a-next", "lr-config"),
        name_for("default", "a-b-web", "lr-config-2"),
    ]


@pytest.mark.parametrize(
    ("objects", "flags", "said"),
    [
        ([ingress(paths={"/": ("web", "http")})], [], "needs the number of its port"),
        (
            [
                service(),
                member("a", {"/a": "web"}, scheme="internal"),
                member("b", {"/b": "web"}, scheme="internet-facing"),
            ],
            [],
            "scheme",
        ),
        ([service(), ingress()], ["--console"], "no console"),
        ([service(), ingress()], ["--all-namespaces"], "--from-cluster"),
    ],
)
def test_an_error_writes_nothing(migrate, tmp_path, objects, flags, said):
    result = migrate(*objects, flags=flags)
    assert result.exit_code == 1 and said in result.stderr and not (tmp_path / "out").exists()


def test_a_cluster_is_migrated_and_both_sides_serve_alike(lab, tmp_path):
    lab.apply(deployment(), deployment("next"), *SERVICES, ingress(paths={"/": "web", "/a": "next"}), ingress("other"))
    lab.start()
    lab.settle()
    source = (
        "--from-cluster",
        f"--kubeconfig={lab.plane.kubeconfig}",
        f"--namespaces={lab.namespace}",
        "--ingress-name=web",
    )
    result = lbc("migrate", *source, "--dry-run=false", "--output-dir", tmp_path)
    assert result.exit_code == 0, result.stderr
    lab.apply(*yaml.safe_load_all((tmp_path / "gateway-resources.yaml").read_text()))
    lab.settle()
    (new,) = (one for one in lab.aws.balancers() if "webgatew" in one["LoadBalancerName"])
    assert [lab.aws.route(path, balancer=new) for path in ("/", "/a/b")] == ["web", "next"]
