"""An attempt on each promise of docs/concepts/security.md. Those about the chart and IAM are in tests/config."""

import base64

import pytest

from pkg.building.limits import MOST_RULES
from tests.harness import manifests as m
from tests.harness.building import build_all
from tests.harness.simulation import NAMESPACE, Simulation
from tests.pkg.annotations.effects import OIDC

EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}


@pytest.fixture
def guarded():
    """The group `shop` can be joined only through its class, and only from the namespace of that name."""
    world = Simulation(disable_ingress_group_name_annotation=True, disable_ingress_class_annotation=True)
    params = m.class_params("shop", group={"name": "shop"}, namespaceSelector={"matchLabels": {"team": "shop"}})
    namespace = {"kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": {"team": "shop"}}}
    world.add_backend("web")
    world.add_backend("evil", "other")
    world.deploy(namespace, params, m.ingress_class("shop", params="shop"), m.ingress(ingressClassName="shop"))
    return world


def intruder(finalizers=(), **arguments):
    (obj,) = m.placed("other", m.ingress("a-intruder", {"/": "evil"}, **arguments))
    return obj | {"metadata": obj["metadata"] | ({"finalizers": list(finalizers)} if finalizers else {})}


JOIN = {"group.name": "shop", "group.order": "-9"}
WAYS_IN = {
    "annotation": [intruder(annotations=JOIN)],
    "class": [intruder(ingressClassName="shop")],
    "two edits": [intruder(annotations=JOIN, ingressClassName="nginx"), intruder(annotations=JOIN)],
    "class annotation": [intruder(annotations=JOIN | {"kubernetes.io/ingress.class": "alb"}, ingressClassName=None)],
    "finalizer": [intruder(["group.ingress.k8s.aws/shop"], annotations=JOIN)],
}


@pytest.mark.parametrize("edits", WAYS_IN.values(), ids=WAYS_IN)
def test_a_guarded_group_cannot_be_joined_even_past_the_webhook(guarded, edits):
    written = len(guarded.writes())
    for edit in edits:
        guarded.deploy(edit)
    guarded.restart()
    guarded.run(15)
    assert guarded.writes()[written:] == [] and guarded.cluster.warnings("a-intruder")


@pytest.mark.parametrize("way", ["inbound-cidrs", "security-groups", "security-group-prefix-lists"])
def test_no_annotation_admits_more_than_the_class(world, way):
    value = {"inbound-cidrs": "0.0.0.0/0", "security-groups": world.sandbox.add_security_group(name="open")}
    world.deploy(
        m.class_params(inboundCIDRs=["10.0.0.0/8"]), m.ingress_class(params="alb"), m.ingress("a", {"/": "red"})
    )
    written = len(world.writes())
    world.deploy(m.ingress("a", {"/": "red"}, annotations={way: value.get(way, "pl-0123abcd")}))
    assert world.writes()[written:] == []


@pytest.mark.parametrize("name", ["../other/login", "other/login", "login", "%2e%2e%2fother%2flogin"])
def test_a_secret_is_read_only_from_the_objects_namespace(world, name):
    data = dict.fromkeys(("clientID", "clientSecret"), base64.b64encode(b"hunter2").decode())
    world.cluster.apply({"kind": "Secret", "metadata": {"name": "login", "namespace": "other"}, "data": data})
    sign_in = {"auth-type": "oidc", "auth-idp-oidc": OIDC | {"secretName": name}}
    sign_in["certificate-arn"] = world.sandbox.add_certificate("example.com")
    world.deploy(m.ingress("a", {"/": "red"}, annotations=sign_in))
    assert not world.writes() and "Secret" in str(world.cluster.warnings("a"))


def test_a_secret_that_is_not_granted_is_not_read(lab):
    lab.forbid_secrets()
    sign_in = {"auth-type": "oidc", "auth-idp-oidc": OIDC | {"secretName": "login"}}
    sign_in["certificate-arn"] = lab.sandbox.add_certificate("example.com")
    secret = {"kind": "Secret", "metadata": {"name": "login"}, "stringData": {"clientID": "a", "clientSecret": "b"}}
    lab.apply(secret, m.service(), m.ingress(annotations=sign_in))
    lab.start()
    lab.settle()
    assert not lab.sandbox.writes() and "may not read the Secret" in str(lab.warnings("web"))


@pytest.mark.parametrize("first", ["shop", "shop-api"])
def test_names_that_run_together_get_two_groups_and_keep_them(world, first):
    pairs = {"shop": "api-web", "shop-api": "web"}
    for name in sorted(pairs, key=lambda name: name != first):
        world.add_backend(pairs[name])
        world.deploy(m.member(name, {f"/{name}": pairs[name]}))
    groups = [world.aws.action(f"/{name}")["TargetGroupArn"] for name in pairs]
    assert len({frozenset(world.aws.targets(arn)) for arn in groups}) == 2
    world.cluster.remove("Ingress", first)
    world.restart()
    world.run(30)
    assert [group["TargetGroupArn"] for group in world.aws.groups()] == [groups[first == "shop"]]


def test_a_binding_with_a_long_name_gets_a_gate_that_pods_can_have(lab):
    lab.add_namespace(lab.namespace, {"elbv2.k8s.aws/pod-readiness-gate-inject": "enabled"})
    lab.start(webhooks=True)
    lab.apply(m.service(), m.binding(lab.sandbox.add_target_group(name="web"), "b" * 200))
    lab.settle()
    assert len(lab.apply(m.pod())["spec"]["readinessGates"]) == 1
    lab.settle(patience=80)
    assert all(condition["status"] == "True" for condition in lab.get("Pod", "web-0")["status"]["conditions"])


def test_a_host_belongs_to_its_most_specific_listener(world):
    wide, narrow = {"name": "wide"} | EVERYONE, {"name": "narrow", "hostname": "pay.example.com"}
    world.add_backend("evil", "other")
    settings = m.custom(
        "TargetGroupConfiguration", "a", targetReference={"name": "evil"}, defaultConfiguration={"targetType": "ip"}
    )
    guests = [
        m.route(name, {"/": "evil", "/pay/now": "evil"}, parent={"namespace": NAMESPACE}, hostnames=hostnames)
        for name, hostnames in (("any", []), ("exact", ["pay.example.com"]), ("wildcard", ["*.example.com"]))
    ]
    world.deploy(m.gateway_class(), m.gateway(wide, narrow), *m.placed("other", settings, *guests))
    assert world.aws.route("/pay/now", "pay.example.com") == 404
    assert world.aws.route("/pay/now", "www.example.com") == "evil"


@pytest.fixture
def by_ip():
    world = Simulation(default_target_type="ip")
    for namespace, name in ((NAMESPACE, "red"), (NAMESPACE, "green"), ("other", "far")):
        world.add_backend(name, namespace)
    world.cluster.apply(m.gateway_class())
    world.sandbox.add_certificate("example.com")
    return world


SECURE = {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": "example.com"}
CLIENTS = {"frontend": {"default": {"validation": {"caCertificateRefs": [{"kind": "ConfigMap", "name": "ca"}]}}}}


def test_a_port_that_cannot_ask_for_client_certificates_is_not_opened(by_ip):
    by_ip.deploy(m.gateway(SECURE, tls=CLIENTS), m.route("a", {"/": "red"}))
    assert not by_ip.aws.listeners() and "client certificates" in str(by_ip.cluster.warnings("gw"))


def test_such_a_port_that_already_serves_stays_and_gets_no_new_rule(by_ip):
    by_ip.deploy(m.gateway(SECURE), m.route("a", {"/a": "red"}))
    by_ip.deploy(m.gateway(SECURE, tls=CLIENTS), m.route("b", {"/b": "green"}))
    assert [by_ip.aws.route(path, port=443) for path in ("/a", "/b")] == ["red", 404]
    assert "client certificates" in str(by_ip.cluster.warnings("gw"))


def test_a_broken_route_loses_a_backend_whose_grant_is_revoked(by_ip):
    origin = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": NAMESPACE}
    grant = m.custom("ReferenceGrant", "a", **{"from": [origin], "to": [{"group": "", "kind": "Service"}]})
    route = m.route("a", {"/": {"name": "far", "namespace": "other", "port": 80}})
    by_ip.deploy(m.gateway(), route, *m.placed("other", grant))
    assert by_ip.aws.route() == "far"
    route["spec"]["rules"][0]["filters"] = [{"type": "RequestMirror"}]
    by_ip.deploy(route)
    by_ip.cluster.remove("ReferenceGrant", "a", "other")
    by_ip.run(5)
    assert by_ip.aws.route() == 500


def test_a_condition_that_is_not_understood_opens_nothing(world):
    misspelt = [{"field": "source_ip", "sourceIpConfig": {"values": ["10.0.0.0/8"]}}]
    world.deploy(m.ingress("a", {"/": "red"}, annotations={"conditions.red": misspelt}))
    assert not world.writes() and "source_ip" in str(world.cluster.warnings("a"))


def _many_paths(count):
    return {f"/{number}": "web" for number in range(count)}


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda count: m.ingress(paths=_many_paths(count)), MOST_RULES),
        (lambda count: m.ingress(annotations={"listen-ports": [{"HTTP": n + 1} for n in range(count)]}), 100),
        (lambda count: m.nlb("a", ports=[{"name": f"p{n}", "port": n + 1} for n in range(count)]), 100),
        (lambda count: m.ingress(annotations={"inbound-cidrs": ",".join(f"::{n:x}/128" for n in range(count))}), 1000),
        (lambda count: m.ingress(annotations={"tags": ",".join(f"k{n}=v" for n in range(count))}), 47),
    ],
    ids=["rules", "listen ports", "ports of a Service", "items of a list", "tags"],
)
def test_each_stated_limit_is_where_refusal_begins(make, limit):
    def errors(count):
        return [
            problem for build in build_all(m.service(), make(count)) for problem in build.problems if problem.blocking
        ]

    assert not errors(limit)
    assert str(limit) in str(errors(limit + 1))


def test_an_object_is_told_of_only_so_many_problems():
    (build,) = build_all(m.service(), m.ingress(paths={f"/{number}*": "web" for number in range(200)}))
    assert len(build.problems) == 25
