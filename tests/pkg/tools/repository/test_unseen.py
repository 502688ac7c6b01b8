"""A change either shows in what is planned, or stops a gate."""

import select
import socket
import subprocess

import pytest

from pkg.tools.repository.environments import SHARED
from pkg.tools.repository.reading import Request
from pkg.tools.repository.tree import Refused
from tests.harness.manifests import deployment, ingress, route, service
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
    made,
    read,
    write,
)

# Whatever is remote in these files is on this server.
SERVER = socket.create_server(("127.0.0.1", 0))
AWAY = f"http://127.0.0.1:{SERVER.getsockname()[1]}"


@pytest.fixture(autouse=True)
def nothing_is_fetched():
    yield
    assert not select.select([SERVER], [], [], 0)[0]


APP = {"app.yaml": app()}
ARGO = {"web/app.yaml": app(), "a.yaml": [application("web")]}
KUSTOMIZED = APP | {"kustomization.yaml": {"resources": ["app.yaml"]}}
REMOTE = APP | {"kustomization.yaml": {"resources": ["app.yaml", f"{AWAY}/x?ref=v1"]}}
SHOP = chart(".") | {"values.yaml": {"host": "a.test"}}
FROM_FILE = chart(".", '{{ .Files.Get "host" }}\n# {{ randAlpha 9 }}') | {"values.yaml": {"host": "x"}}
FROM_FILE |= {"host": "a.test", "other": "1"}
VALUES = [helm_release("shop", valuesFrom=[{"kind": "ConfigMap", "name": "v"}])]
SEALED = chart() | {"a.yaml": [helm_release(valuesFrom=[{"kind": "Secret", "name": "v"}])]}
FOREIGN_VALUES = [
    {"path": "charts/shop", "helm": {"valueFiles": ["$v/eu/a.yaml"]}},
    {"repoURL": "https://x.test/values", "ref": "v"},
]
FOREIGN_CHART = [FOREIGN_VALUES[0] | {"repoURL": "https://x.test/charts"}, {"repoURL": URL, "ref": "v"}]
WITH_DATABASE = chart(
    ".", dependencies=[{"name": "db", "version": "^11.x", "repository": AWAY, "condition": "db.enabled"}]
)
WITH_DATABASE |= {"values.yaml": {"host": "a.test", "db": {"enabled": False}}}
OF_CLUSTERS = {"a.yaml": [application_set({"clusters": {}}, "web/{{name}}")], "web/x/app.yaml": app()}

FRONTED = {"a.yaml": [helm_release("shop", values={"ingress": {"to": "web"}})], "web.yaml": [service(), deployment()]}
WITH_BRANCH = SHOP | {
    "values.yaml": {"host": "a.test", "tag": 1, "sources": "10.0.0.0/8"},
    "templates/ingress.yaml": SHOP["./templates/ingress.yaml"].replace(
        "  annotations:\n",
        "  annotations:\n{{- if .Values.office }}\n    inbound-cidrs: {{ .Values.sources }}\n{{- end }}\n",
    ),
}


def in_template(old, new):
    return {"templates/ingress.yaml": WITH_BRANCH["templates/ingress.yaml"].replace(old, new)}


def remote(**helm):
    sources = [{"repoURL": AWAY, "chart": "shop", "targetRevision": "1", "helm": helm}]
    return [application(sources=[*sources, {"repoURL": "https://git.test/deploy", "ref": "own"}])]


def with_variable(**annotations):
    return {"app.yaml": app(annotations=annotations)}


UNSEEN = {
    "a new file": (APP, {"main.tf": "x"}, "main.tf"),
    "a deleted file": (APP | {"x.sh": "x"}, {"x.sh": None}, "x.sh"),
    "a hidden file": (APP, {".d/x.yaml": app()}, ".d/x.yaml"),
    "a renamed file": (APP, {"app.yaml": None, "app.yaml.off": app()}, "app.yaml.off"),
    "values of nothing": (APP | {"v.yaml": {"a": 1}}, {"v.yaml": {"a": 2}}, "v.yaml"),
    "a link to a file that is read": (APP | {"b.yaml": [], "now": Link("app.yaml")}, {"now": Link("b.yaml")}, "now"),
    "what a kustomization leaves out": (KUSTOMIZED, {"in/x.yaml": app()}, "in/x.yaml"),
    "a patch of a remote base": (
        REMOTE,
        {"kustomization.yaml": REMOTE["kustomization.yaml"] | {"namePrefix": "x"}},
        "?ref=v1 is not in these files",
    ),
    "values that are not given": (SHOP | {"eu.yaml": {"host": "a"}}, {"eu.yaml": {"host": "b"}}, "eu.yaml"),
    "a file that no template reads": (FROM_FILE, {"host": "b.test", "other": "2"}, "other"),
    "a template that is switched off": (chart("."), chart(".", "b.test"), "templates/ingress.yaml"),
    "a line that is switched off": (WITH_BRANCH, in_template("inbound-cidrs", "inbound"), "default values switch off"),
    "a default of such a line": (WITH_BRANCH, {"values.yaml": {"host": "a.test"}}, "switch off (sources)"),
    "a default of such a template": (
        chart(".", "{{ .Values.name }}"),
        {"./values.yaml": {"host": "", "name": "b.test"}},
        "switch off (name)",
    ),
    "a remote Ingress's Service": (FRONTED, {"web.yaml": [deployment()]}, "it is deleted, and HelmRelease ops/shop"),
    "its port": (FRONTED, {"web.yaml": [service(ports=[{"port": 80}]), deployment()]}, "loses the port http"),
    "its pods": (FRONTED, {"web.yaml": [service(), deployment(replicas=0)]}, "loses its pods"),
    "a Service that a remote chart's values file names": (
        FRONTED | {"a.yaml": remote(valueFiles=["$own/v/a.yaml"]), "v/a.yaml": {"ingress": {"to": "web"}}},
        {"web.yaml": None},
        "may route to it",
    ),
    "a Service behind a Gateway elsewhere": (
        FRONTED | {"a.yaml": [route("r", {"/": "web"})]},
        {"web.yaml": None},
        "may route to it",
    ),
    "endpoints that are listed by hand": (
        APP | {"e.yaml": [{"kind": "Endpoints", "metadata": {"name": "web"}, "subsets": [{}]}]},
        {"e.yaml": None},
        "listed by hand",
    ),
    "a dependency from elsewhere is switched on": (
        WITH_DATABASE,
        {"values.yaml": {"host": "a.test", "db": {"enabled": True}}},
        "--chart db=PATH",
    ),
    "the values of a chart in another repository": (
        {"a.yaml": [application(sources=FOREIGN_CHART)], "eu/a.yaml": {"a": 1}},
        {"eu/a.yaml": {"a": 2}},
        "--repo x.test/charts=PATH",
    ),
    "a subchart's template that is switched off": (
        {"Chart.yaml": {"apiVersion": "v2", "name": "all", "version": "1.0.0"}} | chart(),
        chart(host="b.test"),
        "charts/shop/templates/ingress.yaml",
    ),
    "a revision": (ARGO, {"a.yaml": [application("web", targetRevision="v2")]}, "revision"),
    "a revision and a name": (ARGO, {"a.yaml": [application("web", "b", targetRevision="v2")]}, "revision"),
    "a repository": (ARGO, {"a.yaml": [application("web", repoURL="https://x.test/y")]}, "repository"),
    "a path to nowhere": (ARGO, {"a.yaml": [application("wbe")]}, "wbe"),
    "a move to where nothing deploys": (
        {"web/app.yaml": app(), "a.yaml": [application("web", to={"namespace": "default"})]},
        {"web/app.yaml": [], "web/in/app.yaml": app()},
        "moved",
    ),
    "a plugin's input": (
        ARGO | {"a.yaml": [application("web", plugin={})]},
        {"web/app.yaml": app("b.test")},
        "web/app.yaml",
    ),
    "a remote chart's values file": (
        {"a.yaml": remote(valueFiles=["$own/v/a.yaml"]), "v/a.yaml": {"a": 1}},
        {"v/a.yaml": {"a": 2}},
        "--chart shop=PATH",
    ),
    "a remote chart's ConfigMap": (
        {"a.yaml": VALUES, "v.yaml": [config_map("v", {"values.yaml": "a: 1"})]},
        {"v.yaml": [config_map("v", {"values.yaml": "a: 2"})]},
        "v.yaml",
    ),
    "an encrypted Secret": (
        SEALED | {"v.yaml": [config_map("v", {"values.yaml": "ENC[a]"}, "Secret") | {"sops": {}}]},
        {"v.yaml": [config_map("v", {"values.yaml": "ENC[b]"}, "Secret") | {"sops": {}}]},
        "v.yaml",
    ),
    "a generator of clusters": (OF_CLUSTERS, {"web/x/app.yaml": app("b.test")}, "generator"),
    "a second Application for the same object": (
        ARGO,
        {"x/app.yaml": app("b.test"), "b.yaml": [application("x", "x")]},
        "may replace",
    ),
    "a chart whose values are elsewhere": (
        chart() | {"a.yaml": [application(sources=FOREIGN_VALUES)]},
        {"charts/shop/values.yaml": {"a": 1}},
        "--repo x.test/values=PATH",
    ),
    "one of two Applications for the same object": (
        ARGO | {"a.yaml": [application("web"), application("web", "x")]},
        ARGO,
        "may replace",
    ),
    "a template that asks the cluster": (
        chart() | {"a.yaml": [application()]},
        {"charts/shop/templates/x.yaml": '{{ if lookup "v1" "Pod" "a" "b" }}kind: Ingress{{ end }}'},
        "x.yaml",
    ),
    "a link to nowhere": (APP, {"x.yaml": Link("none")}, "x.yaml"),
    "an unknown maker": (APP, {"x.yaml": [made("kro.run/v1", "Web", ingress={"enabled": True})]}, "Web"),
    "an object that another replaces": (APP | {"z.yaml": app()}, {"app.yaml": app("b.test")}, "may replace"),
    "a route of a Gateway elsewhere": ({"r.yaml": [route("r", {"/": "a"})]}, {"r.yaml": []}, "Gateway"),
    "a new variable": (APP, with_variable(scheme="$SCHEME"), "--set-var SCHEME="),
    "a variable that goes": (with_variable(**{"inbound-cidrs": "${A}"}), APP, "--set-var A="),
    "text beside a variable": (with_variable(tags="a=${A}"), with_variable(tags="b=${A}"), "--set-var A="),
    "a mended file": ({"app.yaml": "a: ["}, APP, "before this change"),
}


@pytest.mark.parametrize("case", UNSEEN)
def test_what_cannot_be_seen_stops_a_gate_and_is_named(tmp_path, case):
    files, edits, said = UNSEEN[case]
    stops = edit(tmp_path, files, edits).stops
    assert said in stops and "new/host" not in stops


SEEN = {
    "an Application goes, and its files stay": (ARGO, {"a.yaml": None}, []),
    "a base is no longer included": (
        {f"b/{name}": content for name, content in KUSTOMIZED.items()} | {"o/kustomization.yaml": {"bases": ["../b"]}},
        {"o/kustomization.yaml": {"resources": []}},
        [],
    ),
    "a file is newly excluded": (ARGO, {"a.yaml": [application("web", directory={"exclude": "app*"})]}, []),
    "a Flux path changes": (
        {"a/x.yaml": app(), "b/x.yaml": [], "k.yaml": [flux_kustomization("a")]},
        {"k.yaml": [flux_kustomization("b")]},
        [],
    ),
    "a file that a template reads": (FROM_FILE, {"host": "b.test"}, ["default/b.test"]),
    "a file beside a remote base": (REMOTE, {"app.yaml": app("b.test")}, ["default/b.test"]),
    "a schema that refers to a URL": (SHOP, {"values.schema.json": f'{{"$ref": "{AWAY}/x"}}'}, ["default/a.test"]),
    "a file is renamed": (APP, {"app.yaml": None, "b.yaml": app()}, ["default/a.test"]),
    "a broken file stays": (APP | {"x.yaml": "{{ a"}, {"app.yaml": app("b.test")}, ["default/b.test"]),
    "a remote chart is synced more often": (
        {"a.yaml": [helm_release("shop")]},
        {"a.yaml": [helm_release("shop", interval="1m")]},
        [],
    ),
    "a default that no route reads": (
        WITH_BRANCH,
        {"values.yaml": WITH_BRANCH["values.yaml"] | {"tag": 2}},
        ["default/a.test"],
    ),
    "a line beside one that is switched off": (WITH_BRANCH, in_template("Prefix", "Exact"), ["default/a.test"]),
    "an Ingress is switched off": (WITH_BRANCH, {"values.yaml": WITH_BRANCH["values.yaml"] | {"host": ""}}, []),
    "an image behind a remote Ingress": (FRONTED, {"web.yaml": [service(), deployment(image="b")]}, []),
    "a Service that no remote Ingress names": (FRONTED | {"b.yaml": [service("we")]}, {"b.yaml": None}, []),
    "a hook of a deletion": (APP, {"app.yaml": app(annotations={"helm.sh/hook": "pre-delete"})}, []),
    "a hook of a sync": (
        APP,
        {"app.yaml": app(annotations={"argocd.argoproj.io/hook": "PostSync"})},
        ["default/a.test"],
    ),
    "a dependency from elsewhere that is off": (
        WITH_DATABASE,
        {"values.yaml": WITH_DATABASE["values.yaml"] | {"host": "b.test"}},
        ["default/b.test"],
    ),
    "a project that allows Ingresses": (
        APP,
        {"p.yaml": [made("argoproj.io/v1alpha1", "AppProject", namespaceResourceWhitelist=[{"kind": "Ingress"}])]},
        ["default/a.test"],
    ),
    "a variable in an image": (APP, {"b.yaml": [deployment("b", image="app:${TAG}")]}, ["default/a.test"]),
}


@pytest.mark.parametrize("case", SEEN)
def test_what_can_be_seen_is_left_to_the_plan(tmp_path, case):
    files, edits, hosts = SEEN[case]
    reading = edit(tmp_path, files, edits)
    assert (reading.stops, reading.hosts()) == ("", {SHARED: hosts})


@pytest.mark.parametrize(
    ("pattern", "is_exempt"),
    [("*.md", True), ("docs", True), ("docs/**", True), ("**/a.md", True), ("in/docs/", True), ("doc", False)],
)
def test_ignore_exempts_files(tmp_path, pattern, is_exempt):
    files = {"in/app.yaml": app()}
    assert bool(edit(tmp_path, files, {"in/docs/a.md": "x"}, "in", ignored=[pattern]).stops) != is_exempt


def test_a_chart_without_values_is_listed_as_an_assumption(tmp_path):
    assert "default values" in read(tmp_path, SHOP).assumed
    assert not read(tmp_path, SHOP, values=[str(tmp_path / "values.yaml")]).assumed


def test_ignore_hides_nothing_that_was_read(tmp_path):
    assert edit(tmp_path, APP, {"app.yaml": []}, ignored=["*"]).hosts("old") == {SHARED: ["default/a.test"]}


def test_a_copy_of_a_chart_stands_for_one_version(tmp_path):
    copy = str(write(tmp_path / "copy", chart(".")))

    def change(version, tag, **charts):
        old = helm_release("shop", "1.0.0", values={"host": "a", "tag": 1})
        new = helm_release("shop", version, values={"host": "a", "tag": tag})
        return edit(tmp_path, {"a.yaml": [old]}, {"a.yaml": [new]}, charts=charts).stops

    assert "--chart shop=PATH" in change("1.0.0", 2) and not change("1.0.0", 2, shop=copy)
    assert "shop@VERSION" in change("2.0.0", 1, shop=copy)
    assert not change("2.0.0", 1, **{"shop": copy, "shop@2.0.0": copy})


def test_variables_are_filled_in_or_get_stand_ins(tmp_path):
    annotations = {"inbound-cidrs": "$OFFICE", "listen-ports": '[{"HTTP": ${PORT}}]', "ssl-policy": "${POLICY}"}
    files = {"app.yaml": [ingress(host="$NAME.${zone}", paths={"/$metadata": "web"}, annotations=annotations)]}
    old, new = (write(tmp_path / name, files | {"vars": f"# x\r\nexport NAME='{name}'\r\n"}) for name in ("old", "new"))
    reading = Reading(Request([str(new)], [str(old)], variable_files=[str(new / "vars")]))
    assert not reading.stops and reading.assumed.count("has a stand-in") == 4
    assert (reading.hosts("old"), reading.hosts()) == (
        {SHARED: ["default/old.zone.example"]},
        {SHARED: ["default/new.zone.example"]},
    )


def doubling(levels):
    files = {f"k{levels}/kustomization.yaml": {"resources": []}}
    return files | {f"k{n}/kustomization.yaml": {"resources": [f"../k{n + 1}"] * 2} for n in range(levels)}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.yaml": [application("../outside")]}, "leads out"),
        ({"a.yaml": [flux_kustomization("./../outside")]}, "leads out"),
        (chart() | {"a.yaml": [application(helm={"valueFiles": ["../../../outside/app.yaml"]})]}, "leads out"),
        (chart() | {"charts/shop/x": Link("../../../outside/app.yaml")}, "leads out"),
        ({"x.yaml": Link("../outside/app.yaml")}, "leads out"),
        ({"x": Link("../outside")}, "leads out"),
        ({"kustomization.yaml": {"resources": ["../outside"]}}, "leads out"),
        ({"kustomization.yaml": {"Resources": [f"{AWAY}/x"]}}, "is not in these files"),
        ({"kustomization.yaml": {"patches": [{"path": f"{AWAY}/x"}]}}, "is not in these files"),
        (
            {"kustomization.yaml": {"transformers": [f"{{apiVersion: builtin, path: '{AWAY}/x'}}"]}},
            "is not in these files",
        ),
        (chart(dependencies=[{"name": "db", "repository": AWAY}]), "--chart db=PATH"),
        (chart(dependencies=[{"name": "shop", "repository": "file://."}]), "circle"),
        (chart(name='{{ env "HOME" }}'), "no name for a Helm release"),
        (chart() | {"a.yaml": [application(helm={"releaseName": "--debug"})]}, "no name for a Helm release"),
        (chart() | {"a.yaml": [application(helm={"valueFiles": "x"})]}, "valueFiles is not a list"),
        ({"kustomization.yaml": {"resources": ["."]}}, "includes itself"),
        (doubling(14), "more than 2,000"),
    ],
)
def test_a_strangers_tree_reaches_nothing_outside(tmp_path, files, said):
    write(tmp_path / "outside", KUSTOMIZED)
    reading = edit(tmp_path, {}, files)
    assert said in reading.stops and "a.test" not in str(reading.hosts())


def test_an_endless_chain_of_applications_is_refused(tmp_path):
    again = application("c", helm={"values": "next: {{ add1 .Values.next }}"})
    files = chart("c") | {"c/templates/a.yaml": [again]}
    with pytest.raises(Refused, match="12 deep"):
        read(tmp_path, files)


def test_the_old_side_comes_from_git_as_it_was_committed(tmp_path):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *arguments], cwd=tmp_path, check=True)

    def reading(ref="HEAD", under="apps"):
        return Reading(Request([str(tmp_path / under)], git_ref=ref))

    files = {"web/app.yaml": app(), "apps/a.yaml": [application("web")]}
    write(tmp_path, files | {".gitattributes": "web export-ignore", ".gitignore": "out"})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    write(tmp_path, {"web/app.yaml": app("b.test"), "apps/out/x.yaml": app(), "apps/new.txt": "x"})
    changed = reading()
    assert (changed.hosts("old"), changed.hosts()) == ({SHARED: ["shop/a.test"]}, {SHARED: ["shop/b.test"]})
    assert "new.txt" in changed.stops and "\n" not in changed.stops
    for arguments, said in ((["--output=x"], "has no commit"), (["HEAD", "apps/out"], "git ignores")):
        with pytest.raises(Refused, match=said):
            reading(*arguments)
    git("remote", "add", "origin", "git@git.example.com:shop/other.git")
    assert "--repo git.example.com/shop/deploy=PATH" in reading().stops
