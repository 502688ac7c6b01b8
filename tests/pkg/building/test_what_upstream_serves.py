"""Inputs that upstream serves and that a stricter reading would refuse. A setting with no effect is only a warning."""

import pytest
from msgspec.structs import replace

from pkg.model.evaluation import Request
from pkg.model.settings import Settings
from pkg.model.traffic import TrafficModel
from tests.harness.building import build_all
from tests.harness.manifests import (
    ALB,
    NLB,
    backend,
    binding,
    custom,
    gateway,
    gateway_class,
    ingress,
    member,
    nlb,
    route,
    service,
)
from tests.harness.simulation import Simulation

CERTIFICATE = "arn:aws:acm:us-west-2:123456789012:certificate/one"
DENY = {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}
GET = {"field": "http-request-method", "httpRequestMethodConfig": {"values": ["GET"]}}
REWRITE = {"type": "url-rewrite", "urlRewriteConfig": {"rewrites": [{"regex": "^/a", "replace": "/b"}]}}
BY_ACTION = {"/": ("go", "use-annotation")}


def built(*objects, **settings):
    (build,) = [one for one in build_all(*objects, settings=Settings("demo", **settings)) if one.standings]
    return build


def without_owners(stack):
    return replace(stack, load_balancers=[replace(balancer, owners={}) for balancer in stack.load_balancers])


def warned_fields(build):
    assert not [problem for problem in build.problems if problem.blocking]
    return " ".join(problem.field for problem in build.problems)


@pytest.mark.parametrize(
    ("idle", "value", "others"),
    [
        ("target-node-labels", "pool", {}),
        ("use-regex-path-match", "", {}),
        ("manage-backend-security-group-rules", "yes", {}),
        ("manage-backend-security-group-rules", "true", {}),
        ("frontend-nlb-scheme", "public", {}),
        ("frontend-nlb-scheme", "internal", {"enable-frontend-nlb": "false"}),
        ("frontend-nlb-healthcheck-protocol", "TCP", {}),
        ("frontend-nlb-listener-port-mapping", "x", {}),
        ("inbound-cidrs", "office", {"security-groups": "edge"}),
        ("inbound-cidrs", "10.0.0.0/8", {"security-groups": "edge"}),
        ("ssl-policy", "any", {}),
        ("mutual-authentication", "[", {}),
        ("actions.gone", "{", {}),
    ],
)
def test_an_idle_annotation_of_an_ingress_is_a_warning(idle, value, others):
    build = built(service(), ingress(annotations=others | {idle: value}))
    assert idle in warned_fields(build)
    assert without_owners(build.stack) == without_owners(built(service(), ingress(annotations=others)).stack)


@pytest.mark.parametrize(
    ("key", "value", "others"),
    [
        ("target-node-labels", "pool", {"target-type": "instance"}),
        ("manage-backend-security-group-rules", "yes", {"security-groups": "edge"}),
        ("frontend-nlb-scheme", "public", {"enable-frontend-nlb": "true"}),
        ("frontend-nlb-listener-port-mapping", "x", {"enable-frontend-nlb": "true"}),
        ("inbound-cidrs", "office", {}),
        ("minimum-load-balancer-capacity", "lots", {}),
        ("load-balancer-name", "a_b", {}),
    ],
)
def test_the_same_is_an_error_where_it_has_an_effect(key, value, others):
    with_node_port = service(ports=[{"port": 80, "nodePort": 30000}])
    build = built(with_node_port, ingress(annotations=others | {key: value}))
    assert build.stack is None
    assert [problem.field for problem in build.problems if problem.blocking] == [f"annotation {ALB}{key}"]


@pytest.mark.parametrize(
    ("idle", "value", "others"),
    [
        ("healthcheck-path", "healthz", {}),
        ("healthcheck-success-codes", "ok", {}),
        ("target-node-labels", "pool", {}),
        ("alpn-policy", "h2", {}),
        ("ssl-ports", "https", {}),
        ("internal", "0.0.0.0/0", {"scheme": "internal"}),
        ("manage-backend-security-group-rules", "yes", {}),
        ("nlb-target-type", "pods", {"type": "nlb-ip"}),
        ("security-group-prefix-lists", "x", {"disable-nlb-sg": "true"}),
    ],
)
def test_an_idle_annotation_of_a_service_is_a_warning(idle, value, others):
    build = built(nlb(annotations=others | {idle: value}))
    assert NLB + idle in warned_fields(build)
    assert build.stack == built(nlb(annotations=others)).stack


@pytest.mark.parametrize("make", [ingress, nlb])
def test_capacity_may_be_malformed_while_its_gate_is_off(make):
    objects = service("web"), make(annotations={"minimum-load-balancer-capacity": "lots"})
    assert "capacity" in warned_fields(built(*objects, feature_gates={"LBCapacityReservation": False}))


@pytest.mark.parametrize(
    ("key", "first", "second", "shared"),
    [
        ("manage-backend-security-group-rules", "true", "false", {}),
        ("frontend-nlb-scheme", "internal", "internet-facing", {}),
        ("frontend-nlb-healthcheck-path", "/a", "/b", {}),
        ("wafv2-acl-arn", "none", "arn:other", {"wafv2-acl-name": "edge"}),
        ("inbound-cidrs", "10.0.0.0/8", "10.1.0.0/16", {"security-groups": "edge"}),
    ],
)
def test_members_may_differ_on_an_idle_setting(key, first, second, shared):
    members = [
        member(name, {f"/{name}": "web"}, **shared | {key: value}) for name, value in (("a", first), ("b", second))
    ]
    build = built(service(), *members)
    assert key in warned_fields(build)
    assert len(next(build.stack.listeners()).rules) == 2


def test_two_default_backends_do_not_meet_on_a_port_that_only_redirects():
    def with_default(name, port):
        ports = [{"HTTP": 80}, {"HTTPS": port}]
        found = member(name, {"/": "web"}, listen_ports=ports, certificate_arn=CERTIFICATE, ssl_redirect="443")
        return found | {"spec": found["spec"] | {"defaultBackend": backend()}}

    build = built(service(), with_default("a", 443), with_default("b", 8443))
    assert not build.problems and [listener.port for listener in build.stack.listeners()] == [80, 443, 8443]


@pytest.mark.parametrize(
    ("key", "written", "meant"),
    [
        ("conditions.go", "null", []),
        ("transforms.go", "null", []),
        ("listen-ports", [{"HTTP": 80}, None, {}], [{"HTTP": 80}]),
        ("conditions.go", [GET | {"hostHeaderConfig": {}, "sourceIPConfig": {"values": []}}], [GET]),
        ("transforms.go", [REWRITE | {"hostHeaderRewriteConfig": {"rewrites": [{}]}}], [REWRITE]),
        ("actions.go", DENY | {"redirectConfig": {}, "forwardConfig": {"targetGroups": [{}]}}, DENY),
    ],
)
def test_null_and_idle_blocks_are_passed_over(key, written, meant):
    first, second = (
        built(ingress(paths=BY_ACTION, annotations={"actions.go": DENY, key: v})) for v in (written, meant)
    )
    assert first.stack and first.stack == second.stack


@pytest.mark.parametrize("redirects", [True, False])
def test_a_grpc_backend_may_be_listed_behind_a_redirect(redirects):
    to_https = {"type": "redirect", "redirectConfig": {"protocol": "HTTPS", "port": "443", "statusCode": "HTTP_301"}}
    annotations = {"certificate-arn": CERTIFICATE, "listen-ports": [{"HTTP": 80}, {"HTTPS": 443}]}
    annotations |= {"backend-protocol-version": "GRPC", "actions.go": to_https if redirects else DENY}
    paths = [backend("go", "use-annotation"), backend()]
    rule = {"http": {"paths": [{"path": "/*", "pathType": "ImplementationSpecific", "backend": to} for to in paths]}}
    build = built(service(), ingress(annotations=annotations, rules=[rule]))
    assert (build.stack is not None) == redirects
    assert redirects or "needs an HTTPS listener" in build.problems[0].wrong


def test_a_path_that_a_redirect_hides_everywhere_is_named():
    away = {"type": "redirect", "redirectConfig": {"host": "new.example.com", "statusCode": "HTTP_301"}}
    first = member("a", BY_ACTION, **{"actions.go": away})
    (problem,) = built(service(), first, member("b", {"/app": "web"})).problems
    assert problem.object.key == "shop/b" and "/app" in problem.wrong


def _gateway_stack(*objects):
    builds = build_all(service(), gateway_class(), *objects, settings=Settings("demo", default_target_type="ip"))
    return next(build.stack for build in builds if build.stack and build.stack.load_balancers)


@pytest.mark.parametrize("group", ["", "core", "v1"])
def test_every_spelling_of_an_api_group_is_taken(group):
    spelt = _gateway_stack(
        gateway({"allowedRoutes": {"kinds": [{"group": group, "kind": "HTTPRoute"}]}}),
        route("app", {"/": {"name": "web", "port": 80, "group": group}}, parent={"group": group}),
    )
    assert spelt == _gateway_stack(gateway(), route("app", {"/": "web"}))


def test_another_project_s_gateway_is_not_ours():
    stack = _gateway_stack(gateway(), route("app", {"/": "web"}, parent={"group": "networking.istio.io"}))
    assert not list(stack.listeners())


@pytest.mark.parametrize(
    ("path", "prefix", "replacement", "expected"),
    [
        ("/foo/bar", "/foo", "/xyz", "/xyz/bar"),
        ("/foo/bar", "/foo", "/xyz/", "/xyz/bar"),
        ("/foo/bar", "/foo/", "/xyz", "/xyz/bar"),
        ("/foo/bar", "/foo/", "/xyz/", "/xyz/bar"),
        ("/foo", "/foo", "/xyz", "/xyz"),
        ("/foo/", "/foo", "/xyz", "/xyz/"),
        ("/foo/bar", "/foo", "", "/bar"),
        ("/foo/", "/foo", "", "/"),
        ("/foo", "/foo", "", "/"),
        ("/foo/", "/foo", "/", "/"),
        ("/foo", "/foo", "/", "/"),
        ("/bar", "/", "/xyz", "/xyz/bar"),
        ("/foo", "/foo/", "/xyz", "/xyz"),
        ("/c++/a", "/c++", "/c", "/c/a"),
    ],
)
def test_a_prefix_is_rewritten_as_the_specification_s_table_says(path, prefix, replacement, expected):
    app = route("app", {prefix: "web"})
    change = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": replacement}}
    app["spec"]["rules"][0]["filters"] = [{"type": "URLRewrite", "urlRewrite": change}]
    hop = TrafficModel(_gateway_stack(gateway(), app)).answer(Request("example.com", path, "q=1")).last
    assert hop.sent_as[1:] == (expected, "q=1")


def test_routes_share_a_group_with_a_fixed_name_and_it_outlives_the_first():
    world = Simulation(default_target_type="ip")
    world.add_backend("web")
    named = {"targetReference": {"name": "web"}, "defaultConfiguration": {"targetGroupName": "storefront"}}
    world.deploy(custom("TargetGroupConfiguration", "web", **named), gateway_class(), gateway())
    world.deploy(route("a", {"/a": "web"}), route("b", {"/b": "web"}))
    assert [group["TargetGroupName"] for group in world.aws.groups()] == ["storefront"]
    world.sandbox.calls.clear()
    world.cluster.remove("HTTPRoute", "a")
    world.run(15)
    assert {call.operation for call in world.writes()} == {"DeleteRule", "SetRulePriorities"}
    assert world.aws.route("/b") == "web"


def test_a_node_port_service_with_the_local_policy_gets_the_local_check():
    local = service(externalTrafficPolicy="Local", ports=[{"port": 80, "nodePort": 30000}])
    check = {"targetType": "instance", "healthCheckConfig": {"healthCheckPort": "traffic-port"}}
    configuration = custom(
        "TargetGroupConfiguration", "web", targetReference={"name": "web"}, defaultConfiguration=check
    )
    tcp = route("app", {"/": "web"}) | {"kind": "TCPRoute"}
    objects = local, configuration, gateway_class("nlb"), gateway({"protocol": "TCP"}, gatewayClassName="nlb"), tcp
    (group,) = _gateway_stack(*objects).target_groups
    assert (group.health_check.path, group.health_check.port) == ("/healthz", "traffic-port")


def test_a_headless_service_without_a_selector_is_not_taken_for_ipv6():
    headless = service(type="ClusterIP", clusterIP="None", selector={}, ipFamilies=["IPv4", "IPv6"])
    assert built(headless, ingress()).stack.target_groups[0].ip_address_type == "ipv4"


class TestWhatIsTakenOut:
    def test_a_content_type_goes(self, world):
        html = {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403", "contentType": "text/html"}}
        for action in (html, DENY):
            world.deploy(ingress(paths=BY_ACTION, annotations={"actions.go": action}))
        assert world.aws.action()["FixedResponseConfig"] == {"StatusCode": "403"}

    def test_certificates_go_before_tls_does(self, world):
        certificates = ",".join(world.sandbox.add_certificate(name) for name in ("a.example", "b.example"))
        world.deploy(nlb(annotations={"ssl-cert": certificates}))
        world.sandbox.calls.clear()
        world.deploy(nlb())
        assert [call.operation for call in world.writes()] == [*["RemoveListenerCertificates"] * 2, "ModifyListener"]

    @pytest.mark.parametrize("kind", ["Ingress", "Service"])
    def test_a_name_that_aws_would_refuse_stops_no_edit_of_a_running_load_balancer(self, world, kind):
        make, key = (ingress, "load-balancer-name") if kind == "Ingress" else (nlb, "name")
        world.deploy(make("edge"))
        world.deploy(make("edge", annotations={key: "orders_v2"}))
        assert world.cluster.status("edge", kind)["reason"] == "Applied"
        assert any("orders_v2" in warning for warning in world.cluster.warnings("edge"))


def test_an_empty_list_of_ports_opens_nothing(world):
    rule = {"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "ports": []}
    world.deploy(binding(world.sandbox.add_target_group(name="own"), service="red", networking={"ingress": [rule]}))
    assert world.aws.targets() and not world.aws.node_rules()
