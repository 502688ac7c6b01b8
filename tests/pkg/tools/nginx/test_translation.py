"""What becomes of each setting that is no guard, and how hosts are packed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkg.deploy.quotas import Quota
from pkg.model.evaluation import Request, rewritten
from pkg.model.regexes import search
from pkg.model.routing import Rewrite, Rule, Transform
from pkg.tools.nginx.migration import Choice
from pkg.tools.nginx.rewrites import alb_rewrite
from tests.harness.manifests import backend, ingress_class, service
from tests.pkg.tools.nginx.inputs import HOST, Migrated, config_map, in_namespace, nginx_ingress, own_service, workload

URL = f"http://{HOST}"
CERTIFICATE = "arn:aws:acm:us-west-2:123456789012:certificate/1"


def exact(*objects, **more):
    migration = Migrated(*objects, **more)
    assert not migration.errors
    assert set(migration.verdicts.values()) == {"exact"}, migration.report
    return migration


def test_a_plain_ingress_with_tls_stays_plain():
    (ingress,) = exact(nginx_ingress("web", tls=True), config_map(hsts="false")).objects
    assert ingress["metadata"]["name"] == "web-alb"
    assert ingress["spec"] == nginx_ingress("web")["spec"] | {"ingressClassName": "alb", "tls": [{"hosts": [HOST]}]}
    assert not [key for key in ingress["metadata"]["annotations"] if "actions." in key or key.startswith("lbc/")]


def test_implementation_specific_is_prefix_until_a_neighbour_uses_a_regular_expression():
    paths = nginx_ingress("web", "/", "ImplementationSpecific"), nginx_ingress("docs", "/doc", "ImplementationSpecific")
    assert [exact(*paths).answer(URL + path) for path in ("/x", "/doc/a", "/documents")] == ["web", "docs", "web"]
    assert exact(*paths, nginx_ingress("api", "/api", use_regex="true")).answer(f"{URL}/documents") == "docs"


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/api(/|$)(.*)", "/$2"),
        ("/api(/|$)(.*)", "/v1$1$2"),
        ("/api(/|$)(.*)", "/$2/x"),
        ("/api/?(.*)", "/$1"),
        ("/api(/.*|$)", "/x$1"),
        ("/api", "/"),
        ("/api", "/$1"),
        ("/(a|api)/([^/]+)$", "/$2/$1"),
        (r"/(?:api)/(\S*)", "/$1"),
        ("/x|/(a.*)", "/$1"),
    ],
)
@settings(max_examples=40)
@given(rest=st.lists(st.sampled_from(["/", "a", "/x", "API"]), max_size=3), query=st.sampled_from(["", "a=/x", "b"]))
def test_a_rewrite_replaces_the_whole_path_and_keeps_the_query(path, target, rest, query):
    request = Request(HOST, "/api" + "".join(rest), query)
    if match := search(f"(?i)^{path}", request.path):
        groups = [*match.groups(""), "", ""]
        sent = rewritten(request, Rule((), (), (Transform("url-rewrite", (alb_rewrite(Rewrite(path, target)),)),)))
        assert (sent.path, sent.query) == (target.replace("$1", groups[0]).replace("$2", groups[1]), query)


@pytest.mark.parametrize(
    ("annotations", "url", "answer"),
    [
        ({"app_root": "/app"}, "/?a=b", f"302 to {URL}/app"),
        ({"permanent_redirect": "https://b.example"}, "/x?a=b", "301 to https://b.example/"),
        ({"permanent_redirect": "https://b.example$request_uri"}, "/x?a=b", "301 to https://b.example/x?a=b"),
        (
            {"temporal_redirect": "http://b.example:8080/a?b", "temporal_redirect_code": "307"},
            "/",
            "302 to http://b.example:8080/a?b",
        ),
        ({"rewrite_target": "https://b.example/new"}, "/x?a", "302 to https://b.example/new?a"),
        (
            {"configuration_snippet": "rewrite ^/(.*)$ https://b.example/$1 permanent;"},
            "/x?a",
            "301 to https://b.example/x?a",
        ),
        ({"server_snippet": "location = /robots.txt { return 200 'a; {b}'; } # c"}, "/robots.txt", "200"),
        ({"upstream_vhost": "inner"}, "/x", "web as inner/x"),
    ],
    ids=str,
)
def test_redirects_and_answers(annotations, url, answer):
    assert exact(nginx_ingress("web", **annotations)).answer(URL + url) == answer


@pytest.mark.parametrize("alias", [{}, {"server_alias": "example.com"}])
def test_the_twin_of_a_host_redirects_to_it(alias):
    migration = exact(nginx_ingress("web", host="www.example.com", from_to_www_redirect="true", **alias))
    assert migration.answer("http://example.com/a?b") == "301 to http://www.example.com/a?b"


def test_a_redirect_to_https_with_no_certificate_is_reported():
    snippet = "if ($scheme = http) { return 301 https://$host$request_uri; }"
    assert "there is no certificate" in Migrated(nginx_ingress("web", server_snippet=snippet)).report


def test_an_acme_challenge_is_not_redirected():
    migration = exact(nginx_ingress("web", tls=True), nginx_ingress("solver", "/.well-known/acme-challenge/t", "Exact"))
    assert migration.answer(f"{URL}/.well-known/acme-challenge/t") == "solver"
    assert migration.answer(f"{URL}/x") == f"301 to https://{HOST}/x"


@pytest.mark.parametrize(
    ("weight", "total", "answer"), [(10, 100, "next (10%), web (90%)"), (5000, 10000, "next (50%), web (50%)")]
)
def test_a_canary_by_weight(weight, total, answer):
    canary = nginx_ingress("next", canary="true", canary_weight=str(weight), canary_weight_total=str(total))
    assert exact(nginx_ingress("web", affinity=""), canary).answer(URL) == answer


def test_a_canary_in_another_namespace_keeps_its_header_and_loses_its_weight():
    canary = nginx_ingress("next", namespace="lab", canary="true", canary_weight="5", canary_by_header="X-Next")
    migration = Migrated(nginx_ingress("web"), canary)
    assert (migration.answer(URL, x_next="always"), migration.answer(URL)) == ("next", "web")
    assert migration.verdicts["web"] == "differs"


@pytest.mark.parametrize("path", ["/*", "/a b", "/ü", "/a//b", "/a?b", "/" + "x" * 120, "/a%2Fb", "/a/..", "/#{path}"])
@pytest.mark.parametrize("host", [HOST, "localhost", "app.k8s", ""])
def test_odd_hosts_and_paths_are_written_as_aws_allows(host, path):
    exact(nginx_ingress("web", host=host), nginx_ingress("odd", path, "ImplementationSpecific", host=host))


def test_a_wildcard_is_for_one_label():
    migration = exact(nginx_ingress("web", host="*.example.com"), nginx_ingress("deep", host="*.b.example.com"))
    hosts = "a.example.com", "a.a.example.com", "a.b.example.com"
    assert [migration.answer(f"http://{host}") for host in hosts] == ["web", "404", "deep"]


def test_rules_that_interleave_across_ingresses_keep_their_order():
    outer = nginx_ingress("outer")
    outer["spec"]["rules"][0]["http"]["paths"].append({"path": "/a/b", "pathType": "Prefix", "backend": backend("in")})
    migration = exact(outer, nginx_ingress("middle", "/a", namespace="other"))
    assert [migration.answer(URL + path) for path in ("/", "/a", "/a/b")] == ["outer", "middle", "in"]
    assert [ingress["metadata"]["name"] for ingress in migration.objects] == ["outer-alb", "middle-alb", "outer-alb-2"]


@pytest.mark.parametrize(
    ("probe", "annotations", "check"),
    [
        (
            {"httpGet": {"path": "/ready", "port": "web"}},
            {},
            {"healthcheck-path": "/ready", "success-codes": "200-399"},
        ),
        (
            {"httpGet": {"port": 9090, "scheme": "HTTPS"}},
            {},
            {"healthcheck-port": "9090", "healthcheck-protocol": "HTTPS"},
        ),
        ({"tcpSocket": {"port": 8080}}, {}, {"success-codes": "200-499"}),
        (
            {"grpc": {"port": 8080}},
            {"backend_protocol": "GRPC"},
            {"success-codes": "0", "backend-protocol-version": "GRPC"},
        ),
        (
            {"httpGet": {"port": 8080}},
            {"backend_protocol": "https"},
            {"backend-protocol": "HTTPS", "healthcheck-protocol": "HTTP"},
        ),
    ],
)
def test_the_health_check_is_the_readiness_probe(probe, annotations, check):
    pods = workload("web", readinessProbe=probe, ports=[{"name": "web", "containerPort": 8080}])
    migration = exact(nginx_ingress("web", tls=True, **annotations), in_namespace(service()), pods)
    assert check.items() <= migration.annotations("web-alb").items()


def test_settings_of_a_listener_and_of_the_alb():
    cors = {"enable_cors": "true", "cors_allow_origin": "https://a.example", "proxy_read_timeout": "300"}
    migration = exact(
        nginx_ingress("api", tls=True, configuration_snippet='more_set_headers "X-Frame-Options: DENY";', **cors),
        nginx_ingress("web", host="web.example.com", tls=True),
    )
    api, web = (packed.stack.balancer() for packed in migration.groups)
    headers = {key.split(".")[3]: value for key, value in api.listeners[-1].attributes.items()}
    assert headers["access_control_allow_methods"] == "GET, PUT, POST, DELETE, PATCH, OPTIONS"
    assert (headers["x_frame_options"], headers["strict_transport_security"]) == (
        "DENY",
        "max-age=31536000; includeSubDomains",
    )
    assert (api.attributes, len(web.listeners[-1].attributes)) == ({"idle_timeout.timeout_seconds": "300"}, 1)
    assert migration.answer(f"https://{HOST}/", method="OPTIONS", origin="https://a.example") == "204"


def test_listeners_that_agree_only_here_and_there_get_an_ingress_each():
    web = nginx_ingress("web", tls=True, enable_cors="true")
    paths = web["spec"]["rules"][0]["http"]["paths"]
    paths += [paths[0] | {"path": path} for path in ("/a", "/a/b", "/a/b/c")]
    assert [ingress["metadata"]["name"] for ingress in exact(web).objects] == ["web-alb", "web-alb-http"]


def test_cors_for_several_origins_is_left_to_the_backend():
    migration = Migrated(
        nginx_ingress("web", enable_cors="true", cors_allow_origin="https://a.example,https://b.example")
    )
    assert migration.verdicts == {"web": "differs"}
    assert migration.answer(URL, method="OPTIONS", origin="https://a.example") == "web"


def test_cors_of_one_path_is_not_given_to_its_neighbour():
    migration = Migrated(nginx_ingress("web"), nginx_ingress("api", "/api", enable_cors="true"))
    assert migration.verdicts == {"web": "exact", "api": "differs"}
    assert "access_control" not in str(migration.objects)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("limit-rps", "5", "differs"),
        ("affinity", "cookie", "differs"),
        ("proxy-read-timeout", "5000", "differs"),
        ("proxy-read-timeout", "60s", "nginx ignores it"),
        ("rate-limit", "5", "nginx ignores it"),
        ("ssl-redirect", "no", "nginx ignores it"),
        ("cors-allow-origin", "*", "nginx ignores it"),
        ("canary-weight", "5", "nginx ignores it"),
        ("ssl-redirect", "true", "nginx ignores it"),
        ("auth-url", "", "nginx ignores it"),
        ("whitelist-source-range", "", "nginx ignores it"),
        ("satisfy", "Any", "nginx ignores it"),
        ("proxy-buffer-size", "8k", "note"),
    ],
)
def test_no_annotation_is_passed_over_in_silence(name, value, said):
    report = Migrated(nginx_ingress("web", **{name: value, "example.com/owner": "me"})).report
    assert f"{said}: annotation nginx.ingress.kubernetes.io/{name}" in report
    assert "annotation example.com/owner" in report


@pytest.mark.parametrize(
    ("name", "annotations"),
    [
        ("auth-type", {"auth_url": "https://a.example", "auth_type": "basic"}),
        ("auth-signin", {"auth_url": "https://a.example", "auth_signin": "https://a.example/in"}),
        ("permanent-redirect", {"permanent_redirect": "https://a.example", "temporal_redirect": "https://b.example"}),
        ("server-alias", {"server_alias": f"www.{HOST}"}),
        ("from-to-www-redirect", {"from_to_www_redirect": "true"}),
    ],
)
def test_nor_is_one_that_another_setting_outweighs(name, annotations):
    report = Migrated(nginx_ingress("web", **annotations), nginx_ingress("www", host=f"www.{HOST}")).report
    assert f"{name}: " in report


@pytest.mark.parametrize(
    ("port", "ports"),
    [
        ({"number": 8080}, [{"port": 81, "targetPort": 8080}]),
        ({"name": "web"}, [{"port": 81, "targetPort": "web"}]),
        ({"number": 82}, [{"name": "a", "port": 81, "targetPort": 82}, {"name": "b", "port": 82, "targetPort": 83}]),
    ],
)
def test_a_backend_may_name_the_target_port_of_its_service(port, ports):
    ingresses = nginx_ingress("web"), nginx_ingress("next", canary="true", canary_weight="10")
    for ingress in ingresses:
        ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = port
    (packed,) = exact(*ingresses, *(in_namespace(service(name, ports=ports)) for name in ("web", "next"))).groups
    assert [group.binding.spec.service_ref.port for group in packed.stack.target_groups] == [81, 81]


@pytest.mark.parametrize(
    ("services", "scheme"),
    [
        ([], "internal"),
        ([own_service()], "internal"),
        ([own_service(annotations={"type": "nlb"})], "internet-facing"),
        ([own_service(annotations={"type": "nlb", "internal": "0.0.0.0/0"})], "internal"),
        ([own_service(annotations={"type": "external"})], "internal"),
        ([own_service(annotations={"scheme": "internet-facing"})], "internet-facing"),
        ([own_service(annotations={"type": "nlb"}), own_service("ingress-nginx-private")], "internal"),
    ],
)
def test_the_scheme_follows_nginxs_own_service(services, scheme):
    migration = exact(nginx_ingress("web"), *services)
    assert migration.annotations("web-alb")["scheme"] == scheme
    assert f"are {scheme}, " in migration.report


def test_sources_and_certificates_follow_nginxs_own_service():
    own = own_service(annotations={"ssl-cert": CERTIFICATE}, loadBalancerSourceRanges=["198.51.100.0/24"])
    migration = exact(nginx_ingress("web", host=""), own)
    assert migration.annotations("web-alb")["certificate-arn"] == CERTIFICATE
    assert (migration.answers("https://a.example", "198.51.100.1"), migration.answers("https://a.example")) == (
        ["web"],
        [],
    )


def test_each_class_has_its_own_controller_and_albs():
    def installation(name, scheme, **data):
        flags = [f"--controller-class=k8s.io/{name}", f"--configmap=$(POD_NAMESPACE)/{name}"]
        yield workload(name, "ingress-nginx", args=["/nginx-ingress-controller", *flags])
        yield own_service(name, {"scheme": scheme})
        yield config_map(**data) | {"metadata": {"name": name, "namespace": "ingress-nginx"}}
        yield ingress_class(name, controller=f"k8s.io/{name}")
        web = nginx_ingress(name, host=f"{name}.example.com")
        yield web | {"spec": web["spec"] | {"ingressClassName": name}}

    migration = exact(
        *installation("edge", "internet-facing"), *installation("inner", "internal", block_cidrs="203.0.113.9")
    )
    assert [packed.stack.balancer().scheme for packed in migration.groups] == ["internet-facing", "internal"]
    assert [migration.answer(f"http://{name}.example.com") for name in ("edge", "inner")] == ["edge", "403"]


def test_a_secret_is_imported_only_from_its_own_namespace():
    neighbour = nginx_ingress("api", "/api", namespace="other")
    api, web = exact(nginx_ingress("web", tls=True), neighbour, import_tls_secrets=True).objects
    assert web["spec"]["tls"] == [{"hosts": [HOST], "secretName": "web-tls"}]
    assert "tls" not in api["spec"] and "host" not in api["spec"]["rules"][0]
    wildcard = nginx_ingress("web", host="*.example.com", tls=True)
    assert "cannot be imported" in Migrated(wildcard, neighbour, import_tls_secrets=True).report


@pytest.mark.parametrize(
    ("count", "tls", "quotas", "sizes"),
    [(101, False, {}, [1, 100]), (27, True, {}, [1, 26]), (27, True, {Quota.CERTIFICATES: 50}, [27])],
)
def test_hosts_are_packed_up_to_the_quotas(count, tls, quotas, sizes):
    migration = exact(*(nginx_ingress(f"a{n}", host=f"h{n}.example.com", tls=tls) for n in range(count)), quotas=quotas)
    assert sorted(len(packed.group.sites) for packed in migration.groups) == sizes


def test_a_host_above_a_quota_is_reported_and_one_far_above_it_is_refused():
    migration = Migrated(*(nginx_ingress(f"a{n}", f"/{n}", to="web") for n in range(6)), quotas={Quota.RULES: 5})
    assert "needs 6 rules" in migration.report
    huge = nginx_ingress("web")
    huge["spec"]["rules"][0]["http"]["paths"] *= 301
    assert "more than 300 paths" in Migrated(huge).errors[0]


def test_a_chosen_ingress_brings_the_rest_of_its_host():
    neighbour = nginx_ingress("admin", "/admin", namespace="ops", whitelist_source_range="10.0.0.0/8")
    stranger = nginx_ingress("other", host="other.example.com", namespace="ops")
    assert set(exact(nginx_ingress("web"), neighbour, stranger, choice=Choice(["shop"])).verdicts) == {"web", "admin"}


def test_a_new_name_takes_no_other_ingresss_but_its_own_earlier_one():
    first = exact(nginx_ingress("web"), nginx_ingress("web-alb", "/x")).objects
    assert {ingress["metadata"]["name"] for ingress in first} == {"web-alb-2", "web-alb-alb"}
    assert exact(nginx_ingress("web"), nginx_ingress("web-alb", "/x"), *first).objects == first


def test_backends_that_an_alb_cannot_reach():
    outside = in_namespace(service("outside", type="ExternalName", externalName="example.org"))
    no_port = in_namespace(service("web", ports=[{"port": 81}]))
    migration = Migrated(nginx_ingress("web"), nginx_ingress("outside", "/out"), outside, no_port)
    assert migration.verdicts == {"web": "exact", "outside": "blocked"}
    assert (migration.answer(URL), migration.answer(f"{URL}/out")) == ("503", "403")
