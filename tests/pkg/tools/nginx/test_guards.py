"""A guard is never dropped. A path whose guard cannot be built answers 403, and does not fall through."""

import json

import pytest

from tests.harness.manifests import ALB, backend, class_params, ingress_class
from tests.pkg.tools.nginx.inputs import HOST, Migrated, config_map, nginx_ingress, own_service, workload

URL = f"http://{HOST}"
OFFICE, INSIDER = "198.51.100.0/24", "198.51.100.7"
OIDC = {
    f"{ALB}auth-type": "oidc",
    f"{ALB}auth-idp-oidc": json.dumps(
        dict.fromkeys(["issuer", "authorizationEndpoint", "tokenEndpoint", "userInfoEndpoint"], "https://id.example")
        | {"secretName": "oidc"}
    ),
}


def migrated(*objects, **more):
    migration = Migrated(*objects, **more)
    assert not migration.errors
    return migration


@pytest.mark.parametrize(
    "annotations",
    [
        {"auth_url": "https://login.example.com"},
        {"auth_type": "basic", "auth_secret": "users"},
        {"auth_url": "https://login.example.com", "satisfy": "any"},
        {"auth_url": "https://login.example.com", **OIDC, f"{ALB}auth-on-unauthenticated-request": "allow"},
        {"auth_url": "https://login.example.com", **OIDC},  # with no HTTPS
        {"enable_modsecurity": "true"},
        {"modsecurity_snippet": "SecRuleEngine On"},
        {"whitelist_source_range": "198.51.100.0/33"},
        {"allowlist_source_range": " "},
        {"denylist_source_range": "10.0.0.0/8;10.1.0.0/16"},
        {"whitelist_source_range": ",".join(f"10.{n // 250}.{n % 250}.1" for n in range(600))},
        {"whitelist_source_ranges": OFFICE},
        {"ingress.kubernetes.io/whitelist-source-range": OFFICE},
        {"nginx.org/basic-auth-secret": "users"},
        {"nginx.ingress.kubernetes.io/Auth-Url": "https://login.example.com"},
        {"configuration_snippet": "access_by_lua_block { ngx.exit(403) }"},
        {"configuration_snippet": "deny all"},
        {"configuration_snippet": 'if ($http_x_key != "secret") { return 403; }'},
        {"configuration_snippet": 'if ($http_x_key = "") { return 403; }'},
        {"configuration_snippet": "if ($uri ~ /secret) { return 403; }"},
        {"configuration_snippet": "limit_except GET { deny all; }"},
        {"configuration_snippet": "if ($arg_debug) { return 403; }"},
        {"configuration_snippet": 'proxy_set_header X-User "";'},
        {"backend_protocol": "FCGI"},
        {"proxy_ssl_secret": "shop/client"},
        {"rewrite_target": "/$host/x"},
    ],
    ids=lambda annotations: str(annotations)[:60],
)
def test_a_path_whose_guard_cannot_be_built_answers_403_and_its_neighbour_serves(annotations):
    migration = migrated(nginx_ingress("web"), nginx_ingress("admin", "/admin", **annotations))
    assert migration.verdicts == {"web": "exact", "admin": "blocked"}
    assert [migration.answer(URL + path, INSIDER) for path in ("/admin", "/admin/x", "/")] == ["403", "403", "web"]


@pytest.mark.parametrize(
    "annotations",
    [
        {"server_snippet": "auth_request /check;"},
        {"server_snippet": "location /x { proxy_pass http://other; }"},
        {"server_snippet": "if ($request_uri ~ secret) { return 403; }"},
        {"ssl_passthrough": "true"},
        {"auth_tls_secret": "shop/ca", "auth_tls_match_cn": "CN=me"},
        {"auth_tls_secret": "shop/ca", "auth_tls_verify_client": "optional"},
        {"ingress.kubernetes.io/auth-tls-secret": "shop/ca"},
        {"server_snippets": "deny all;"},
    ],
    ids=str,
)
def test_a_guard_of_a_whole_host_that_cannot_be_built_shuts_its_neighbours_too(annotations):
    other = nginx_ingress("other", host="other.example.com")
    migration = migrated(nginx_ingress("web", tls=True), nginx_ingress("admin", "/admin", **annotations), other)
    assert migration.verdicts == {"web": "blocked", "admin": "blocked", "other": "exact"}
    assert migration.answer(f"https://{HOST}/") == "403"


@pytest.mark.parametrize(
    "data",
    [
        {"whitelist_source_range": OFFICE},
        {"denylist_source_range": "203.0.113.0/24"},
        {"block_cidrs": "203.0.113.9"},
        {"server_snippet": f"allow {OFFICE}; deny all;"},
        {"location_snippet": "deny 203.0.113.9;"},
        {"http_snippet": "map $a $b { default 1; } deny 203.0.113.9;"},
    ],
    ids=str,
)
def test_the_config_map_guards_every_backend(data):
    fallback = nginx_ingress("fallback", "/x", host="b.example.com", server_alias="alias.example.com")
    fallback["spec"]["defaultBackend"] = backend("last")
    catch_all = nginx_ingress("any") | {"spec": {"ingressClassName": "nginx", "defaultBackend": backend("any")}}
    canary = nginx_ingress("next", canary="true", canary_weight="100")
    migration = migrated(nginx_ingress("web"), canary, fallback, catch_all, config_map(**data))
    urls = URL, "http://b.example.com/y", "http://alias.example.com/x", "http://unknown.example.org/"
    assert [migration.answer(url, INSIDER) for url in urls] == ["next", "last", "fallback", "any"]
    assert [migration.answer(url) for url in urls] == ["403"] * 4


@pytest.mark.parametrize(
    "data",
    [
        {"global_auth_url": "https://login.example.com"},
        {"enable_modsecurity": True},
        {"whitelist_source_range": "office"},
        {"server_snippet": "auth_basic x;"},
        {"plugins": "openidc"},
        {"whitelist_source_ranges": OFFICE},
        {"Enable-ModSecurity": "true"},
        {"nginx.ingress.kubernetes.io/whitelist-source-range": OFFICE},
        {"block_user_agents": "~(?!Mozilla)"},
    ],
    ids=str,
)
def test_a_guard_of_the_config_map_that_cannot_be_built_shuts_every_path(data):
    migration = migrated(nginx_ingress("web"), config_map(**data))
    assert (migration.verdicts, migration.answer(URL)) == ({"web": "blocked"}, "403")


def test_a_canary_is_behind_the_guard_of_its_path():
    canary = nginx_ingress("next", canary="true", canary_by_header="X-Next")
    migration = migrated(nginx_ingress("web", whitelist_source_range=OFFICE), canary)
    assert [migration.answer(URL, source, x_next="always") for source in (INSIDER, "203.0.113.9")] == ["next", "403"]


@pytest.mark.parametrize("annotations", [{"auth_tls_secret": "shop/ca"}, {"server_snippet": "auth_basic x;"}], ids=str)
def test_an_ingress_with_only_a_default_backend_keeps_its_hosts_guards(annotations):
    spec = {"ingressClassName": "nginx", "defaultBackend": backend("web")}
    assert migrated(nginx_ingress("web", **annotations) | {"spec": spec}).answer(URL) == "403"


def test_a_guard_that_is_also_written_with_an_older_prefix_is_built():
    older = {"ingress.kubernetes.io/whitelist-source-range": OFFICE}
    assert migrated(nginx_ingress("web", whitelist_source_range=OFFICE, **older)).answer(URL, INSIDER) == "web"


def test_what_opts_out_of_a_global_sign_in_is_served():
    solver = nginx_ingress("solver", "/.well-known/acme-challenge/x", "Exact")
    public = nginx_ingress("public", "/public", enable_global_auth="false")
    migration = migrated(nginx_ingress("web"), public, solver, config_map(global_auth_url="https://login.example"))
    assert migration.verdicts == {"web": "blocked", "public": "exact", "solver": "exact"}


def test_blocked_user_agents():
    migration = migrated(nginx_ingress("web"), config_map(block_user_agents="~*bot,curl/7"))
    agents = "GoodBot/1", "curl/7", "curl/8"
    assert [migration.answer(URL, user_agent=agent) for agent in agents] == ["403", "403", "web"]


@pytest.mark.parametrize("use_regex", ["true", "false"])
@pytest.mark.parametrize(
    "path",
    [
        "//admin",
        "/%61dmin",
        "/adm%69n/x",
        "/admin%2Fx",
        "/x/../admin",
        "/x/%2E%2e/admin",
        "/./admin",
        "/x%2f..%2fadmin",
    ],
)
def test_no_spelling_of_a_guarded_path_reaches_the_open_one(path, use_regex):
    admin = nginx_ingress("admin", "/admin", to="web", whitelist_source_range=OFFICE)
    migration = migrated(nginx_ingress("web", use_regex=use_regex), admin)
    assert migration.answer(f"{URL}{path}") == "403"
    for harmless in ("/projects/a%2Fb", "/go/to/http://x", "/a%20b", "/a%40b", "/.well-known/x", "/a..b"):
        assert migration.answer(URL + harmless) == "web"


def test_an_open_path_is_no_way_into_a_guarded_host():
    migration = migrated(nginx_ingress("web", whitelist_source_range=OFFICE), nginx_ingress("public", "/public"))
    assert [migration.answer(URL + path) for path in ("/public/a", "/public/../a")] == ["public", "403"]


def test_a_neighbours_regular_expression_makes_a_guard_ignore_case():
    migration = migrated(nginx_ingress("web", use_regex="true"), nginx_ingress("a", "/admin", auth_type="basic"))
    assert migration.answer(f"{URL}/ADMINistrator") == "403"


@pytest.mark.parametrize("path", ["/admin/(?!login)", r"/admin/x\z", "/admin/x" + "y?" * 70 + "$"])
def test_a_guarded_expression_that_an_alb_cannot_test_is_widened(path):
    admin = nginx_ingress("admin", path, "ImplementationSpecific", use_regex="true", auth_type="basic")
    migration = migrated(nginx_ingress("web"), admin)
    assert [migration.answer(URL + path) for path in ("/admin/x", "/x")] == ["403", "web"]
    assert migration.verdicts == {"web": "differs", "admin": "blocked"}


@pytest.mark.parametrize("wider", ["*.example.com", ""])
@pytest.mark.parametrize("apart", [{}, {"enable_cors": "true"}], ids=["one ALB", "two"])
def test_a_wider_host_is_no_way_round_a_guarded_one(wider, apart):
    guarded = nginx_ingress("admin", "/admin", to="web", whitelist_source_range=OFFICE)
    migration = migrated(nginx_ingress("web", host=wider, **apart), guarded)
    assert len(migration.groups) == 1 + len(apart)
    assert migration.answers(f"{URL}/admin") == ["403"]
    assert migration.answers(f"{URL}/other") == []


def test_https_of_a_wider_host_is_no_way_round_a_guarded_one_that_has_none():
    wider = nginx_ingress("web", host="*.example.com", force_ssl_redirect="true")
    migration = migrated(wider, nginx_ingress("admin", whitelist_source_range=OFFICE))
    assert migration.answers(f"https://{HOST}/") == []


def test_of_two_equal_paths_of_unknown_age_the_guarded_one_wins():
    for name in ("a", "z"):
        assert migrated(nginx_ingress("m"), nginx_ingress(name, whitelist_source_range=OFFICE)).answer(URL) == "403"


@pytest.mark.parametrize("names", ["az", "za"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"enable_modsecurity": "true"}),
        ({"configuration_snippet": "add_header X-Frame-Options DENY;"}, {"auth_type": "basic"}),
        ({"whitelist_source_range": OFFICE}, {"auth_type": "basic"}),
        ({"whitelist_source_range": OFFICE}, {"whitelist_source_range": "10.0.0.0/8"}),
        ({"auth_tls_secret": "shop/ca"}, {"auth_tls_secret": "shop/other"}),
    ],
    ids=str,
)
def test_no_guard_is_lost_on_a_guess_at_which_ingress_is_older(names, one, other):
    rivals = nginx_ingress(names[0], tls=True, **one), nginx_ingress(names[1], **other)
    assert migrated(*rivals).answer(f"https://{HOST}/", INSIDER).startswith("403")


def test_of_two_equal_paths_the_older_wins_where_that_is_known():
    older, newer = nginx_ingress("a", whitelist_source_range=OFFICE), nginx_ingress("z", auth_type="basic")
    older["metadata"]["creationTimestamp"] = "2024-01-01T00:00:00Z"
    assert migrated(older, newer).answer(URL, INSIDER) == "a"


def test_a_canarys_client_certificate_is_for_its_whole_host():
    canary = nginx_ingress("next", canary="true", canary_by_header="X-Next", auth_tls_secret="shop/ca")
    assert (
        migrated(nginx_ingress("web", tls=True), canary).answer(f"https://{HOST}/") == "web with a client certificate"
    )


def test_a_canary_that_nginx_serves_as_a_plain_path_does_not_fall_through():
    canary = nginx_ingress("admin", "/admin", to="web", canary="true", auth_type="basic")
    migration = migrated(nginx_ingress("web"), canary)
    assert [migration.answer(URL + path) for path in ("/", "/admin", "//admin")] == ["web", "403", "403"]


def test_an_alias_that_two_hosts_claim_is_the_firsts_by_the_alphabet():
    older = nginx_ingress("web", host="z.example.com", server_alias=HOST)
    older["metadata"]["creationTimestamp"] = "2024-01-01T00:00:00Z"
    guarded = nginx_ingress("admin", host="a.example.com", server_alias=HOST, whitelist_source_range=OFFICE)
    assert migrated(older, guarded).answer(URL) == "403"


def test_the_new_ingresses_are_never_of_nginxs_own_class():
    web = nginx_ingress("web", auth_type="basic")
    web["spec"]["ingressClassName"] = "edge"
    assert "it is nginx's class" in Migrated(web, ingress_class="edge").errors[0]


@pytest.mark.parametrize(
    "slip",
    [
        {"block-cidrs": OFFICE},
        {"apiVersion": "v1", "kind": "Configmap", "data": {"block-cidrs": OFFICE}},
        {"Data": {"block-cidrs": OFFICE}},
        {"data": [{"block-cidrs": OFFICE}]},
        {"data": f"block-cidrs={OFFICE}"},
        {"data": {"config": {"block-cidrs": OFFICE}}},
        {"metadata": config_map()["metadata"] | {"data": {"block-cidrs": OFFICE}}},
    ],
    ids=str,
)
def test_a_config_map_whose_guard_is_out_of_place_is_refused(slip):
    assert "ingress-nginx-controller" in Migrated(nginx_ingress("web"), config_map() | slip).errors[0]


def test_a_guard_that_only_a_canary_has_is_reported_as_ignored():
    canary = nginx_ingress("next", canary="true", canary_by_header="X-Next", whitelist_source_range=OFFICE)
    migration = migrated(nginx_ingress("web"), canary)
    assert "nginx ignores it: annotation nginx.ingress.kubernetes.io/whitelist-source-range" in migration.report
    assert migration.answer(URL, x_next="always") == "next"


def test_an_allowed_source_needs_no_sign_in_with_satisfy_any():
    migration = migrated(nginx_ingress("web", auth_type="basic", satisfy="any", whitelist_source_range=OFFICE))
    assert (migration.answer(URL, INSIDER), migration.answer(URL)) == ("web", "403")


def test_for_oauth2_proxy_the_settings_to_fill_in_are_shown_and_then_taken():
    proxy = {"auth_url": "https://$host/oauth2/auth", "tls": True, "ssl_redirect": "false"}
    assert f"{ALB}auth-idp-oidc: " in migrated(nginx_ingress("web", **proxy)).report
    migration = migrated(nginx_ingress("web", **proxy, **OIDC), nginx_ingress("public", "/public"))
    assert migration.verdicts == {"web": "differs", "public": "exact"}
    assert migration.answer(f"https://{HOST}/") == "web after sign-in"
    assert migration.answer(f"https://{HOST}/public") == "public"
    assert migration.answer(URL).startswith("301")


def test_a_web_acl_that_the_user_names_takes_the_place_of_modsecurity():
    acl = "arn:aws:wafv2:us-west-2:123456789012:regional/webacl/a/b"
    web = nginx_ingress("web", enable_modsecurity="true", **{f"{ALB}wafv2-acl-arn": acl})
    migration = migrated(web, nginx_ingress("other", host="other.example.com"))
    assert [packed.stack.balancer().wafv2_acl for packed in migration.groups] == [None, acl]


def test_a_host_with_client_certificates_gets_its_own_listener_and_no_plain_http():
    web = nginx_ingress("web", tls=True, auth_tls_secret="shop/ca", ssl_redirect="false", server_alias="b.example.com")
    migration = migrated(web, nginx_ingress("api", "/api"), nginx_ingress("other", host="other.example.com", tls=True))
    for url in (f"https://{HOST}/api", "https://b.example.com/api"):
        assert migration.answer(url) == "api with a client certificate"
    assert migration.answer("https://other.example.com/") == "other"
    assert all(answer.startswith("301") for answer in migration.answers(URL))


def test_nothing_is_written_if_the_class_would_open_what_nginx_kept_shut():
    public = ingress_class(params="public"), class_params("public", scheme="internet-facing")
    assert "its load balancer was internal" in Migrated(nginx_ingress("web"), *public).errors[0]
    wide = ingress_class(params="wide"), class_params("wide", inboundCIDRs=["0.0.0.0/0"])
    assert Migrated(nginx_ingress("web"), own_service(loadBalancerSourceRanges=[OFFICE]), *wide).errors


def test_a_guard_of_another_namespace_is_deployed_though_it_is_applied_last(world):
    admin = nginx_ingress("admin", "/admin", namespace="ops", auth_type="basic", use_regex="true")
    for ingress in reversed(migrated(nginx_ingress("red"), admin).objects):
        world.deploy(ingress)
    assert world.cluster.status("admin-alb", namespace="ops")["applied"]


def test_an_if_that_ignores_case_by_itself_still_does():
    web = nginx_ingress("web", server_snippet='if ($uri ~ "(?i)^/admin") { return 403; }')
    assert migrated(web).answer(f"{URL}/ADMIN") == "403"


def test_two_classes_of_one_nginx_share_their_hosts():
    controller = workload("nginx", "ingress-nginx", args=["/nginx-ingress-controller"])
    admin = nginx_ingress("admin", "/admin", auth_type="basic")
    admin["spec"]["ingressClassName"] = "edge"
    edge = ingress_class("edge", controller="k8s.io/ingress-nginx")
    assert migrated(nginx_ingress("web"), admin, controller, edge).answers(f"{URL}/admin") == ["403"]


@pytest.mark.parametrize(
    ("flags", "class_name", "is_served"),
    [
        ([], None, False),
        (["--watch-ingress-without-class"], None, True),
        (["--watch-namespace=$(POD_NAMESPACE)"], "nginx", False),
        (["--watch-namespace", "shop"], "nginx", True),
        ([], "traefik", False),
    ],
)
def test_what_nginx_does_not_serve_is_not_published(flags, class_name, is_served):
    web = nginx_ingress("web", ssl_redirect="false")
    web["spec"]["ingressClassName"], web["metadata"]["uid"] = class_name, "1"
    controller = workload("nginx", "ingress-nginx", args=["/nginx-ingress-controller", *flags])
    assert bool(migrated(web, controller).objects) == is_served


def test_two_config_maps_that_could_be_meant_are_not_guessed_between():
    other = config_map(whitelist_source_range=OFFICE) | {"metadata": {"name": "settings", "namespace": "edge"}}
    assert "its settings may be in" in Migrated(nginx_ingress("web"), config_map(), other).errors[0]
