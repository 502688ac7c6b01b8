"""What teams keep in git: overlays, charts, objects of other tools, and mistakes."""

import json

import pytest
from click import unstyle

from pkg.tools.plan.markdown import markdown_lines
from pkg.tools.plan.text import text_lines
from tests.harness.cli import as_yaml, change, lbc, plan
from tests.harness.manifests import (
    class_params,
    custom,
    deployment,
    gateway,
    gateway_class,
    ingress,
    nlb,
    route,
    service,
)
from tests.harness.trees import application, flux_kustomization, helm_release, read, write

APP = [service(), deployment(), ingress()]


def overlays(folder, **by_name):
    files = {"base/app.yaml": as_yaml(*APP), "base/kustomization.yaml": {"resources": ["app.yaml"]}}
    return write(
        folder,
        files | {f"{name}/kustomization.yaml": {"resources": ["../base"]} | own for name, own in by_name.items()},
    )


def chart(folder, prefix):
    return write(
        folder,
        {
            "Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
            "templates/app.yaml": as_yaml(
                service(), deployment(), ingress("{{ .Release.Name }}", {"{{ .Values.prefix }}": "web"})
            ),
            "values.yaml": {"prefix": "/"},
            "prod.yaml": {"prefix": prefix},
        },
    )


def stacks(*arguments):
    return [stack["name"] for stack in json.loads(lbc("plan", "-o", "json", *arguments).stdout)["stacks"]]


@pytest.mark.parametrize("place", [".", "prod", "prod/kustomization.yaml"])
def test_an_overlay_is_rendered_and_its_base_is_not_read_twice(tools, tmp_path, place):
    assert stacks("-f", overlays(tmp_path, prod={"namespace": "prod"}) / place) == ["Ingress prod/web"]


def test_each_environment_gets_its_own_verdict(tools, tmp_path):
    old = overlays(tmp_path / "old", prod={}, test={})
    new = overlays(tmp_path / "new", prod={}, test={"namePrefix": "x"})
    gate = "plan", "--from", old, "-f", new, "--fail-on=destructive"
    result = lbc(*gate, "-o", "json")
    document = json.loads(result.stdout)
    assert result.exit_code == 4 and {row["environment"] for row in document["requests"]} == {"test"}
    assert [(one["name"], one["changed"]) for one in document["environments"]] == [("prod", False), ("test", True)]
    assert "prod: No changes." in "".join(map(unstyle, text_lines(document)))
    assert "| ` prod ` | No changes. |" in list(markdown_lines(document))
    assert lbc(*gate, "--environment=prod").exit_code == 0
    assert "Choose one with --environment" in lbc("route", "http://a.test/", "-f", old).output


def test_a_tree_in_which_nothing_is_understood_is_not_called_unchanged(tmp_path):
    write(tmp_path, {"values.yaml": {"ingress": {"enabled": True}}})
    result = lbc("plan", "--from", tmp_path, "-f", tmp_path)
    assert "No load balancer was found" in result.stdout and "No changes" not in result.stdout


@pytest.mark.parametrize(("obj", "code"), [(service("other"), 0), (deployment("web"), 0), (ingress("other"), 1)])
def test_a_key_that_is_given_twice_stops_a_plan_only_where_it_matters(obj, code):
    text = as_yaml(*APP, obj).rpartition("\nmetadata:\n")
    text = f"{text[0]}{text[1]}  labels: {{a: b, a: c}}\n{text[2]}"
    assert lbc("plan", "-f", "-", input=text).exit_code == code


def test_a_chart_gets_the_values_of_its_own_side(tools, tmp_path):
    old, new = chart(tmp_path / "old", "/a"), chart(tmp_path / "new", "/b")
    assert stacks("-f", new) == ["Ingress default/shop"] and stacks("-f", new, "--release-name=x") == [
        "Ingress default/x"
    ]
    gate = "plan", "--from", old, "-f", new, "--fail-on=destructive"
    assert lbc(*gate).exit_code == 1 and lbc(*gate, "--values", new / "prod.yaml").exit_code == 4
    assert "--from-values" in lbc(*gate, "--values", old / "prod.yaml").output
    assert (
        lbc(*gate, "--values", old / "prod.yaml", "--from-values", old / "prod.yaml", "--ignore=prod*").exit_code == 0
    )
    assert lbc("plan", "-f", "-", "--values", old / "prod.yaml", input=as_yaml(*APP)).exit_code == 2


def test_a_tool_that_fails_or_is_missing_is_an_error(tools, tmp_path):
    overlays(tmp_path, prod={"replicas": [{"name": "nothing", "count": 1}]})
    for variables, said in (({}, "`kubectl kustomize` failed"), ({"PATH": str(tmp_path)}, "kubectl is not on PATH")):
        result = lbc("plan", "-f", tmp_path / "prod", env=variables)
        assert result.exit_code == 1 and said in result.output and "No changes" not in result.stdout


def release(**spec):
    return custom("HelmRelease", "shop", **spec) | {"apiVersion": "helm.toolkit.fluxcd.io/v2"}


def values(text):
    named = release(valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    return [named, {"kind": "ConfigMap", "metadata": {"name": "values"}, "data": {"values.yaml": text}}]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ([release(a=1)], [release(a=1)], 0),
        ([release(a=1)], [release(a=2)], 1),
        ([release()], [], 1),
        ([], [custom("Application", "shop") | {"apiVersion": "argoproj.io/v1alpha1"}], 1),
        (values("a"), values("b"), 1),
    ],
)
def test_what_cannot_be_seen_into_fails_only_a_gate(old, new, code):
    assert change([*APP, *old], [*APP, *new], "--fail-on=exposure")["exit"] == code
    ungated = change([*APP, *old], [*APP, *new])
    assert ungated["exit"] == 0 and len(ungated["problems"]) == code


@pytest.mark.parametrize(("namespace", "is_assumed"), [("default", True), ("other", False)])
def test_a_chart_from_elsewhere_may_make_a_service_of_its_namespace(namespace, is_assumed):
    objects = [service("other"), helm_release("shop", targetNamespace=namespace)]
    assert ("default/web is kept elsewhere" in str(plan(*objects, ingress())["assumptions"])) == is_assumed
    assert "there is no Service" in str(change(objects, [*objects, ingress()])["problems"])


TEXT = as_yaml(*APP)
OLD_MAC = {"in/app.yaml": TEXT.replace("\n", "\r")}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.yaml": f"```yaml\n{TEXT}```\n"}, "code fence"),
        ({"a.yaml": TEXT.replace("  name:", "\tname:", 1)}, "with a tab"),
        ({"a.yaml": TEXT.replace(": ", ":\xa0", 1)}, "no-break space"),
        ({"a.yaml": TEXT.replace("  name: ", "  name:\xa0", 1)}, "no-break space"),
        ({"a.json": '// the shop\n{"kind": "List"}'}, "// comment"),
        (
            {"Chart.yaml": {"name": "a", "version": "1.0.0"}, "values.yaml": "a:\n\tb: 1"},
            "values.yaml:2: it is indented",
        ),
        ({"a.yaml": [application() | {"kind": "APPLICATION"}]}, "Write Application"),
        ({"a.yaml": [helm_release() | {"kind": "Helmrelease."}]}, "Write HelmRelease"),
        (OLD_MAC | {"kustomization.yaml": {"resources": ["in/app.yaml"]}}, "old Mac line ends"),
        (OLD_MAC | {"k.yaml": [flux_kustomization("in")]}, "old Mac line ends"),
    ],
)
def test_a_slip_in_saving_or_typing_a_file_is_named(tools, tmp_path, files, said):
    assert said in read(tmp_path, files).stops


@pytest.mark.parametrize(
    ("port", "remedies"),
    [
        ({"port": 80.0}, []),
        ({"port": "80"}, ["Give a number, without quotes"]),
        ({"port": 80, "targetPort": "n/a"}, ["Give a number, or a port's name"]),
    ],
)
def test_a_port_is_read_as_kubectl_and_the_api_server_read_it(port, remedies):
    assert [problem["remedy"] for problem in plan(service(ports=[port]))["problems"]] == remedies


def secret(name):
    return {"kind": "Secret", "metadata": {"name": name}, "data": {"clientID": "<id>"}}


OIDC = dict.fromkeys(("issuer", "authorizationEndpoint", "tokenEndpoint", "userInfoEndpoint"), "https://id.test")
SIGN_IN = {"certificate-arn": "arn:aws:acm:us-west-2:123456789012:certificate/1", "auth-type": "oidc"}
SIGN_IN["auth-idp-oidc"] = OIDC | {"secretName": "login"}


@pytest.mark.parametrize(
    ("obj", "severities"),
    [
        (secret("other"), {"warning"}),
        (secret("login"), {"error"}),
        (secret("login") | {"sops": {}}, set()),
        (deployment("other", "many"), {"warning"}),
        (deployment("web", "many"), {"error"}),
        (deployment("web", "${N}"), set()),
        (service("other", portz=[]), {"warning"}),
        (nlb("other", portz=[]), {"error"}),
        (custom("Ingress", "other", ingressClassName="nginx", rulez=[]), {"warning"}),
        (ingress("other", rulez=[1]), {"error"}),
        (class_params("unused", schema="internal"), {"error"}),
    ],
)
def test_a_mistake_stops_a_plan_only_if_the_object_is_used(obj, severities):
    assert {one["severity"] for one in plan(service(), ingress(annotations=SIGN_IN), obj)["problems"]} == severities


@pytest.mark.parametrize(
    ("obj", "field", "said"),
    [
        (gateway({"hostnames": ["a.test"]}), "spec.listeners[0].hostnames", "The nearest is hostname"),
        (gateway({"port": 70000}), "spec.listeners[0].port", "65535"),
        (route("r", {"/": "web"}, hostnames=["A" * 5000]), "spec.hostnames[0]", "it "),
        (route("r", {"/": {"name": "web", "prot": 80}}), "spec.rules[0].backendRefs[0].prot", "The nearest is port"),
        (custom("LoadBalancerConfiguration", "c", scheme="public"), "spec.scheme", "internet-facing"),
        (custom("Gateway", "gw", gatewayClassName="alb"), "spec", "listeners"),
    ],
)
def test_custom_resources_are_checked_against_their_schemas(obj, field, said):
    problem = plan(gateway_class(), obj)["problems"][0]
    assert problem["field"] == field and said in problem["problem"] + problem["remedy"] and len(str(problem)) < 600


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_sandboxs_zones_are_no_reason_to_refuse(count):
    eips = {"scheme": "internet-facing", "eip-allocations": ",".join(f"eipalloc-{n}" for n in range(count))}
    pairs = ("subnet-a,subnet-b", "subnet-c,subnet-d", "subnet-a,subnet-c")
    others = [nlb(f"n{number}", annotations={"subnets": pair}) for number, pair in enumerate(pairs)]
    assert plan(nlb(annotations=eips), *others)["problems"] == []


def test_a_plan_shows_what_a_pause_holds_back():
    paused = {"lbc/paused": "true"}
    found = change(
        [*APP[:2], ingress(annotations=paused)], [*APP[:2], ingress(paths={"/a": "web"}, annotations=paused)]
    )
    assert found["summary"]["destructive"] and any("is paused" in one for one in found["assumptions"])
