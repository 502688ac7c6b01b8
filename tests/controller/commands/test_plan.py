import json
import socket

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.conftest import ROOT
from tests.harness.cli import as_yaml, lbc, plan
from tests.harness.manifests import deployment, ingress, nlb, service

SAMPLES = ROOT / "config" / "samples"
WEB = as_yaml(deployment(), service(), ingress())


def test_a_plan_opens_no_connection_whatever_the_environment(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    result = lbc("plan", "-f", SAMPLES, env={"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_PROFILE": "missing"})
    assert result.exit_code == 0 and "to create" in result.stdout


@pytest.mark.parametrize(
    "data",
    [
        WEB.encode("utf-8-sig"),
        WEB.encode("utf-16"),
        WEB.replace("\n", "\r\n").encode(),
        f"---\n---\n{WEB}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: x}}\n---\n".encode(),
        json.dumps({"kind": "List", "items": list(yaml.safe_load_all(WEB))}).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "noise", "json list"],
)
def test_every_form_of_the_same_input_gives_the_same_plan(data):
    result = lbc("plan", "-f", "-", input=data)
    assert result.exit_code == 0 and result.stdout == lbc("plan", "-f", "-", input=WEB).stdout


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (BOMB, "alias"),
        ("[" * 5000, "nest"),
        ("a: " + "[" * 101 + "]" * 101, "100"),
        ("a: [", "YAML"),
        ("\x00\x01", "character"),
        (as_yaml(service() | {"kind": "service."}), "no kind"),
    ],
    ids=["bomb", "deep", "over the limit", "syntax", "binary", "misspelt kind"],
)
def test_hostile_input_is_one_clear_error(text, said):
    result = lbc("plan", "-f", "-", "-o", "json", input=text)
    (problem,) = json.loads(result.stdout)["problems"]
    assert result.exit_code == 1 and said in problem["problem"] and problem["remedy"]


def test_all_problems_come_at_once_with_their_lines():
    unquoted, old = ingress("unquoted"), ingress("old") | {"apiVersion": "extensions/v1beta1"}
    unquoted["metadata"]["annotations"]["alb.ingress.kubernetes.io/group.order"] = 5
    objects = [service(), unquoted, old, ingress("wrong", annotations={"scheme": "public"})]
    lines = as_yaml(*objects).splitlines()
    found = [lines[problem["line"] - 1] for problem in plan(*objects)["problems"] if problem["severity"] == "error"]
    assert [line.split(": ")[1] for line in found] == ["5", "extensions/v1beta1", "public"]


def test_shadowed_rules_and_missing_backends_are_warnings():
    members = [
        ingress(name, {path: "web"}, annotations={"group.name": "g"}) for name, path in (("a", "/"), ("b", "/b"))
    ]
    found = plan(service(), *members, ingress("lost", {"/": "none"}))["problems"]
    assert {(problem["object"], problem["severity"]) for problem in found} == {
        ("Ingress default/b", "warning"),
        ("Ingress default/lost", "warning"),
    }


@pytest.mark.parametrize(
    ("new", "code", "shown"),
    [
        ([ingress()], 0, "No changes"),
        ([ingress(annotations={"healthcheck-path": "/up"})], 3, "/up"),
        ([], 4, "delete"),
    ],
)
def test_a_diff_has_its_exit_code(tmp_path, new, code, shown):
    (tmp_path / "old.yaml").write_text(WEB)
    text = as_yaml(deployment(), service(), *new)
    result = lbc("plan", "--from", tmp_path / "old.yaml", "-f", "-", "--fail-on", "changes", input=text)
    assert result.exit_code == code and shown in result.stdout


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_users_text_stays_text(output):
    # The key is shown as it is written, while a value is quoted. In colour, click strips no escape sequence.
    odd = {"scheme": "\n```\n<b>", "\x1b]0;title\x07": "1"}
    text = as_yaml(service(), ingress(annotations=odd), ingress("odd", {'/"<b>': "web"}))
    shown = lbc("plan", "-f", "-", "-o", output, input=text, color=True).stdout
    assert "\x1b]" not in shown and "x1b]0;title" in shown and "<b>" in shown
    assert output == "text" or ("<b>" not in MarkdownIt().render(shown) and "```mermaid" in shown)


@pytest.mark.parametrize(("value", "has_colour"), [("", True), ("1", False)])
def test_no_color_switches_colour_off(value, has_colour):
    shown = lbc("plan", "-f", "-", input=as_yaml(service(), ingress()), color=True, env={"NO_COLOR": value}).stdout
    assert ("\x1b[" in shown) == has_colour


@pytest.mark.parametrize(("url", "expect", "code"), [("/api/x", "api", 0), ("/apis", "api", 1), (":81/", "refused", 0)])
def test_route_is_a_routing_test(url, expect, code):
    assert lbc("route", f"http://shop.example.com{url}", "-f", SAMPLES, "--expect", expect).exit_code == code


def test_objects_outside_the_watched_namespace_are_left_out_and_named():
    outside = [service(), ingress(), nlb("edge")]
    for obj in outside:
        obj["metadata"]["namespace"] = "elsewhere"
    found = plan(service(), ingress(), *outside, flags=["--watch-namespace=default"])
    assert [stack["name"] for stack in found["stacks"]] == ["Ingress default/web"]
    assert [(problem["object"], problem["severity"]) for problem in found["problems"]] == [
        ("Ingress elsewhere/web", "warning"),
        ("Service elsewhere/edge", "warning"),
    ]


@pytest.mark.parametrize(
    ("flag", "annotations"),
    [("class", {"kubernetes.io/ingress.class": "alb"}), ("group-name", {"group.name": "shared"})],
)
def test_only_a_new_use_of_a_disabled_annotation_is_refused(tmp_path, flag, annotations):
    using, flags = ingress(annotations=annotations), [f"--disable-ingress-{flag}-annotation"]
    created = plan(service(), using, flags=flags)
    assert not created["stacks"] and "switched off" in created["problems"][0]["problem"]
    for old, severities in ((ingress(), ["error"]), (using, [])):
        (tmp_path / "old.yaml").write_text(as_yaml(service(), old))
        found = plan(service(), using, flags=[*flags, "--from", tmp_path])
        assert not found["changes"] and len(found["stacks"]) == 1
        assert [problem["severity"] for problem in found["problems"]] == severities


def test_usage_errors_and_completion():
    assert lbc("plan").exit_code == 2
    refused = lbc("plan", "-f", SAMPLES, "--default-target-type=pod")
    assert refused.exit_code == 2 and "--default-target-type=pod: expected instance or ip" in refused.output
    asked = {"_LBC_COMPLETE": "bash_complete", "COMP_WORDS": "lbc plan --fail", "COMP_CWORD": "2"}
    assert "--fail-on" in lbc(env=asked).stdout


def test_plan_names_the_resources_that_run_makes(lab):
    lab.apply(deployment(), service(), ingress(paths={"/": "web", "/a": "web"}), nlb("db"))
    lab.start()
    lab.settle()
    stored = [found for kind in ("Service", "Ingress", "Deployment") for found in lab.list(kind)]
    stacks = plan(*stored, flags=[f"--aws-vpc-id={lab.sandbox.vpc_id}"])["stacks"]
    planned = {
        found["name"]: {one["port"]: len(one["rules"]) for one in found["listeners"]}
        for stack in stacks
        for found in stack["loadBalancers"]
    }
    assert planned == {
        found["LoadBalancerName"]: {port: len(lab.aws.rules(one)) - 1 for port, one in lab.aws.listeners(found).items()}
        for found in lab.aws.balancers()
    }
    names = {found["name"] for stack in stacks for found in stack["targetGroups"]}
    assert names == {found["TargetGroupName"] for found in lab.aws.groups()}
