"""Each layout is read as its own tool would read it."""

import pytest

from pkg.tools.repository.environments import SHARED
from pkg.tools.repository.reading import Request
from pkg.tools.repository.tree import Refused
from tests.harness.manifests import ingress
from tests.harness.trees import (
    URL,
    Link,
    Reading,
    app,
    application,
    application_set,
    chart,
    config_map,
    edit,
    flux_kustomization,
    helm_release,
    read,
    write,
)

HOST = {"host": "a.test"}
PATCH = {"target": {"kind": "Ingress"}, "patch": "- {op: replace, path: /spec/rules/0/host, value: a.test}"}
BASE = {"web/app.yaml": app("b.test"), "web/kustomization.yaml": {"resources": ["app.yaml"]}}
PLAIN = {"web/app.yaml": app()}
TWO_SOURCES = [
    {"repoURL": URL, "path": "charts/shop", "helm": {"valueFiles": ["$own/v/a.yaml"]}},
    {"repoURL": URL, "ref": "own"},
]
FOLDERS = {"git": {"repoURL": URL, "directories": [{"path": "w*"}, {"path": "wrong", "exclude": True}]}}
LAYOUTS = {
    "values": chart() | {"a.yaml": [application(helm={"values": "host: a.test"})]},
    "the object wins": chart() | {"a.yaml": [application(helm={"values": "host: b.test", "valuesObject": HOST})]},
    "a parameter wins": chart()
    | {"a.yaml": [application(helm={"values": "host: b", "parameters": [{"name": "host", "value": "a.test"}]})]},
    "values files": chart()
    | {"v/a,b.yaml": HOST}
    | {"a.yaml": [application(helm={"valueFiles": ["/v/a,b.yaml", "no.yaml"], "ignoreMissingValueFiles": True})]},
    "a ref": chart() | {"v/a.yaml": HOST, "a.yaml": [application(sources=TWO_SOURCES)]},
    "an override": chart()
    | {"charts/shop/.argocd-source-shop.yaml": {"helm": {"valuesObject": HOST}}, "a.yaml": [application()]},
    "kustomize options": BASE | {"a.yaml": [application("web", kustomize={"patches": [PATCH]})]},
    "directory options": {"web/in/app.yaml": app(), "web/in/no.yml": [], "web/x.yaml": "a: b"}
    | {"a.yaml": [application("web", directory={"recurse": True, "include": "{*.yaml,*.json}"})]},
    "an app of apps that has itself": PLAIN
    | {"apps/root.yaml": [application("apps", "root")], "apps/web.yaml": [application("web")]},
    "a list": PLAIN | {"a.yaml": [application_set({"list": {"elements": [{"path": "web"}]}})]},
    "a generator's template": PLAIN
    | {
        "a.yaml": [
            application_set({"list": {"elements": [{"path": "web"}], "template": {"spec": {"source": {"path": ""}}}}})
        ]
    },
    "a component": BASE
    | {
        "c/kustomization.yaml": {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "patches": [PATCH],
        }
    }
    | {"a.yaml": [application("web", kustomize={"components": ["../c"]})]},
    "folders": PLAIN | {"wrong/x.yaml": [], "a.yaml": [application_set(FOLDERS)]},
    "Go templates": PLAIN | {"a.yaml": [application_set(FOLDERS, "{{ .path.path | lower }}", goTemplate=True)]},
    "files in a matrix": PLAIN
    | {"one/c.json": '{"to": {"last": "eb"}}'}
    | {
        "a.yaml": [
            application_set(
                {
                    "matrix": {
                        "generators": [
                            {"list": {"elements": [{"first": "w"}]}},
                            {"git": {"repoURL": URL, "files": [{"path": "one/*.json"}]}},
                        ]
                    }
                },
                "{{first}}{{to.last}}",
            )
        ]
    },
    "Flux patches": BASE | {"a.yaml": [flux_kustomization("./web", targetNamespace="shop", patches=[PATCH])]},
    "postBuild": {"web/in/app.yaml": app("${name}.${zone:=test}")}
    | {"z.yaml": [config_map("vars", {"name": "a"}, "Secret")]}
    | {
        "a.yaml": [
            flux_kustomization(
                "web", targetNamespace="shop", postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
            )
        ]
    },
    "valuesFrom": chart()
    | {"z/v.yaml": [config_map("v", {"values.yaml": "host: a.test"})]}
    | {
        "a.yaml": [
            helm_release(targetNamespace="shop", valuesFrom=[{"kind": "ConfigMap", "name": "v"}]),
            flux_kustomization("z"),
        ]
    },
    "a post-renderer": chart()
    | {
        "a.yaml": [
            helm_release(
                targetNamespace="shop", values={"host": "b"}, postRenderers=[{"kustomize": {"patches": [PATCH]}}]
            )
        ]
    },
    "a dependency in the tree": chart()
    | {
        "top/Chart.yaml": {"apiVersion": "v2", "name": "top", "version": "1.0.0"}
        | {"dependencies": [{"name": "shop", "version": "1.0.0", "repository": "file://../charts/shop"}]}
    }
    | {"top/values.yaml": {"shop": HOST}, "a.yaml": [application("top")]},
    "helmCharts": chart("k/charts/shop")
    | {"k/kustomization.yaml": {"namespace": "shop", "helmCharts": [{"name": "shop", "valuesInline": HOST}]}},
    "a link": {"real/app.yaml": app(), "web": Link("real"), "a.yaml": [application("web")]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_one_ingress(tmp_path, layout):
    reading = read(tmp_path, LAYOUTS[layout])
    assert (reading.stops, reading.hosts()) == ("", {SHARED: ["shop/a.test"]})


def test_each_flux_cluster_has_its_own_variables(tmp_path):
    files = {"apps/app.yaml": app("${name}.test")}
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    for name in ("eu", "us"):
        files[f"clusters/{name}/apps.yaml"] = [flux_kustomization("./apps", postBuild=variables)]
        files[f"clusters/{name}/vars.yaml"] = [config_map("vars", {"name": name})]
        files[f"clusters/{name}/flux-system/sync.yaml"] = [flux_kustomization(f"./clusters/{name}", "flux-system")]
        files[f"clusters/{name}/flux-system/kustomization.yaml"] = {"resources": ["sync.yaml"]}
    assert read(tmp_path, files).hosts() == {"eu": ["default/eu.test"], "us": ["default/us.test"]}


def grouped(name, host):
    return [ingress(name, host=host, annotations={"group.name": "g"})]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/x.yaml": app(), "b/x.yaml": [ingress("b", host="b")]}, {SHARED: 2}),
        ({"a/x.yaml": app(), "b/x.yaml": app()}, {"a/x.yaml": 1, "b/x.yaml": 1}),
        ({"x-prod.yaml": app(), "x-dev.yaml": app(), "all.yaml": [ingress("b")]}, {"dev": 2, "prod": 2}),
        ({"prod/x.yaml": [ingress("a")], "dev/x.yaml": [ingress("b")]}, {"dev": 1, "prod": 1}),
        ({"prod/x.yaml": grouped("a", "a"), "dev/x.yaml": grouped("b", "b")}, {"dev + prod": 2}),
        ({"prod/x.yaml": grouped("a", "a"), "dev/x.yaml": grouped("b", "a")}, {"dev": 1, "prod": 1}),
        ({"overlays/a/x.yaml": app()[:2], "overlays/b/x.yaml": app()[2:]}, {"a + b": 1}),
        (
            PLAIN | {"a.yaml": [application("web"), application("web", "far", to={"name": "far"})]},
            {"far": 1, "in-cluster": 1},
        ),
    ],
)
def test_objects_share_an_environment_only_if_they_can_share_a_cluster(tmp_path, files, expected):
    assert {name: len(hosts) for name, hosts in read(tmp_path, files).hosts().items()} == expected


def test_the_later_of_what_is_named_wins_and_none_may_be_missing(tmp_path):
    write(tmp_path, BASE | {"mine.yaml": app()})
    names = [str(tmp_path / "web"), str(tmp_path / "mine.yaml")]
    assert Reading(Request(names)).hosts() == {SHARED: ["default/a.test"]}
    assert Reading(Request(names[::-1])).hosts() == {SHARED: ["default/b.test"]}
    with pytest.raises(Refused, match="no file or folder"):
        Reading(Request([*names, str(tmp_path / "none.yaml")]))


def test_each_values_file_of_a_chart_is_an_environment(tmp_path):
    files = chart(".") | {"values-prod.yaml": HOST, "values-dev.yaml": HOST}
    reading = edit(tmp_path, files, {"values-prod.yaml": {"host": "b.test"}})
    assert not reading.stops and reading.hosts() == {"dev": ["default/a.test"], "prod": ["default/b.test"]}
