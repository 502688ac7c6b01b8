"""`lbc migrate --from-nginx`, and `lbc plan --from` on a move by hand."""

import pytest

from tests.harness.cli import as_yaml, change, lbc
from tests.harness.manifests import ALB, service
from tests.pkg.tools.nginx.inputs import HOST, Migrated, config_map, in_namespace, nginx_ingress, own_service, workload

OFFICE = "198.51.100.0/24"
APPS = [obj for name in ("web", "api", "admin") for obj in (in_namespace(service(name)), workload(name))]


def migrate(folder, *objects, flags=()):
    return lbc("migrate", "--from-nginx", "-f", "-", "--output-dir", folder, *flags, input=as_yaml(*objects))


@pytest.mark.parametrize(
    ("ingress", "code"),
    [({}, 0), ({"tls": True}, 3), ({"proxy_body_size": "1m"}, 3), ({"limit_rps": "1"}, 3), ({"auth_type": "basic"}, 3)],
    ids=str,
)
def test_it_exits_with_3_unless_the_differences_are_accepted(tmp_path, ingress, code):
    assert migrate(tmp_path, nginx_ingress("web", **ingress)).exit_code == code
    assert migrate(tmp_path, nginx_ingress("web", **ingress), flags=["--accept-differences"]).exit_code == 0


@pytest.mark.parametrize("flags", [[], ["--split=namespace", "--output-format=json"]])
def test_the_route_tests_pass_on_the_output(tmp_path, flags):
    result = migrate(
        tmp_path,
        nginx_ingress("web", tls=True, app_root="/start"),
        nginx_ingress("next", canary="true", canary_by_cookie="beta", canary_weight="10"),
        nginx_ingress("api", "/api(/|$)(.*)", "ImplementationSpecific", rewrite_target="/$2"),
        nginx_ingress("admin", "/admin", whitelist_source_range=OFFICE),
        nginx_ingress("any", host="", namespace="other", enable_cors="true"),
        flags=flags,
    )
    assert "aws-weight=100" in result.output and "To go back" in result.output
    tested = lbc("route", "--tests", tmp_path / "route-tests.txt", "-f", tmp_path)
    assert tested.exit_code == 0 and tested.output.count("✓") >= 10, tested.output


@pytest.mark.parametrize("flag", ["--split=namespace", "--output-format=json"])
def test_an_earlier_run_s_copy_of_an_ingress_without_its_guard_is_refused_and_kept(tmp_path, flag):
    migrate(tmp_path, nginx_ingress("other", namespace="other"), flags=["--split=namespace"])
    assert migrate(tmp_path, nginx_ingress("web"), flags=[flag]).exit_code != 1
    before = {file: file.read_text() for file in tmp_path.rglob("alb-*")}
    result = migrate(tmp_path, nginx_ingress("web", whitelist_source_range=OFFICE))
    assert result.exit_code == 1 and "has older copies of these Ingresses" in result.output
    assert len(before) == 2 and before == {file: file.read_text() for file in tmp_path.rglob("alb-*")}
    assert migrate(tmp_path, nginx_ingress("web", whitelist_source_range=OFFICE), flags=[flag]).exit_code != 1


def test_a_key_that_the_config_map_has_twice_is_refused(tmp_path):
    text = as_yaml(nginx_ingress("web"), config_map(block_cidrs=OFFICE)) + "data: {}\n"
    result = lbc("migrate", "--from-nginx", "-f", "-", "--output-dir", tmp_path, input=text)
    assert result.exit_code == 1 and "the key data is given twice" in result.output


@pytest.mark.parametrize(
    ("second", "code"), [({}, 1), ({"block_cidrs": "10.0.0.0/8"}, 1), ({"block_cidrs": OFFICE}, 0)]
)
def test_a_second_config_map_does_not_take_the_place_of_the_first(tmp_path, second, code):
    maps = config_map(block_cidrs=OFFICE), config_map(**second)
    result = migrate(tmp_path, *APPS, nginx_ingress("web"), *maps, flags=["--accept-differences"])
    assert result.exit_code == code and ("is given twice" in result.output) == bool(code)


def test_users_text_cannot_steer_the_terminal(tmp_path):
    hostile = nginx_ingress("web", configuration_snippet="\x1b[2Jx;", app_root="/\x1b[2J", server_alias="\x1b[2J")
    assert "\x1b[2J" not in migrate(tmp_path, hostile, config_map(**{"\x1b[2J": "x"})).output


def test_from_the_cluster(lab, tmp_path):
    flags = ["/nginx-ingress-controller", "--configmap=$(POD_NAMESPACE)/settings"]
    settings = {"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"whitelist-source-range": OFFICE}}
    objects = nginx_ingress("web"), own_service("edge"), workload("edge", args=flags), settings
    objects[2]["spec"]["replicas"] = 0
    lab.apply(*(in_namespace(obj, lab.namespace) for obj in objects))
    result = lbc(
        "migrate",
        "--from-nginx",
        "--from-cluster",
        f"--kubeconfig={lab.plane.kubeconfig}",
        "--namespaces",
        lab.namespace,
        "--output-dir",
        tmp_path / "out",
    )
    assert result.exit_code == 0, result.output
    written = (tmp_path / "out" / "alb-ingresses.yaml").read_text()
    assert OFFICE in written and "scheme: internet-facing" in written


def by_hand(ingress, name=None, **annotations):
    metadata = ingress["metadata"] | {"name": name or ingress["metadata"]["name"]}
    metadata["annotations"] = {ALB + key: value for key, value in ({"group.name": "g"} | annotations).items()}
    return ingress | {"metadata": metadata, "spec": ingress["spec"] | {"ingressClassName": "alb"}}


def plan_of(old, new, *others):
    return change([*APPS, *others, *old], [*APPS, *others, *new], "--fail-on", "destructive", "--fail-on", "exposure")


def test_a_faithful_move_by_hand_changes_no_request():
    document = plan_of([nginx_ingress("web")], [by_hand(nginx_ingress("web"))])
    assert (document["exit"], document["requests"]) == (0, [])


@pytest.mark.parametrize("name", [None, "renamed"])
def test_a_move_by_hand_that_serves_only_the_root_is_destructive(name):
    web = nginx_ingress("web", "/", "ImplementationSpecific")
    document = plan_of([web], [by_hand(web, name)])
    assert document["exit"] == 4
    assert [(row["request"], row["before"], row["after"]) for row in document["requests"]] == [
        (f"http://{HOST}/*", "shop/web:80", "404")
    ]


def test_a_move_by_hand_shows_a_rewrite_that_vanishes():
    api = nginx_ingress("api", "/api", rewrite_target="/")
    rows = plan_of([api], [by_hand(api)])["requests"]
    assert (f"shop/api:80 as {HOST}/", "shop/api:80") in [(row["before"], row["after"]) for row in rows]


@pytest.mark.parametrize(
    ("annotations", "others"),
    [
        ({"whitelist_source_range": OFFICE}, []),
        ({"auth_url": "https://login.example.com"}, []),
        ({"enable_modsecurity": "true"}, []),
        ({"configuration_snippet": "auth_basic x;"}, []),
        ({"backend_protocol": "HTTPS"}, []),
        ({"force_ssl_redirect": "true"}, []),
        ({}, [config_map(whitelist_source_range=OFFICE)]),
        ({}, [own_service(loadBalancerSourceRanges=[OFFICE], loadBalancerClass="example.com/other")]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_move_by_hand_that_drops_a_guard_is_an_exposure(annotations, others):
    admin = nginx_ingress("admin", **annotations)
    assert plan_of([admin], [by_hand(admin)], *others)["summary"]["exposure"]


def test_a_plan_finds_no_fault_in_what_the_migration_writes():
    old = [
        nginx_ingress("web", tls=True),
        nginx_ingress("api", "/api(/|$)(.*)", "ImplementationSpecific", rewrite_target="/$2"),
        nginx_ingress("admin", "/admin", whitelist_source_range=OFFICE),
    ]
    document = plan_of(old, Migrated(*old).objects)
    assert (document["exit"], document["requests"]) == (0, [])


def test_an_ingress_that_was_ours_under_nginxs_name_has_not_moved():
    web = nginx_ingress("web", "/", "ImplementationSpecific", **{"kubernetes.io/ingress.class": "nginx"})
    del web["spec"]["ingressClassName"]
    assert change([*APPS, web], [*APPS, web], "--ingress-class=nginx")["requests"] == []


def test_a_guarded_path_that_stays_behind_falls_through_to_the_one_that_moves():
    web, admin = nginx_ingress("web"), nginx_ingress("admin", "/admin", whitelist_source_range=OFFICE)
    assert plan_of([web, admin], [by_hand(web), admin])["exit"] == 5
