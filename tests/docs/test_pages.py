"""The docs' links lead somewhere, and the workflow that they offer does its job."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT
from tests.docs.pages import PAGES, blocks, name_of, steps
from tests.docs.reader import SAMPLE


def shell(script, folder, variables=None):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | (variables or {})
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_readme_has_the_commands_that_the_first_page_proves():
    proven = [command.line for command in steps((ROOT / "docs/getting-started/first-load-balancer.md").read_text())]
    shown = [line.partition("  #")[0].strip() for line in blocks("README.md", "sh")[1].splitlines()]
    assert shown == [". .dev/env", *proven[:4]]


@pytest.mark.parametrize(
    ("old", "new", "exit_codes"),
    [(None, SAMPLE, [0, 0]), (SAMPLE, SAMPLE.replace("host: shop.", "host: store."), [4, 1])],
    ids=["a first deployment", "a renamed host"],
)
def test_the_workflow_plans_and_tests_the_routes(tmp_path, old, new, exit_codes):
    workflow = yaml.safe_load((ROOT / "docs/tasks/workflow.yaml").read_text())
    git = "git -c user.name=a -c user.email=a@a.test"
    assert shell("git init -q && mkdir deploy", tmp_path).returncode == 0
    (tmp_path / "routes.yaml").write_text(blocks("docs/tasks/pull-requests.md", "yaml")[0])
    for text in (old, new):
        if text:
            (tmp_path / "deploy/shop.yaml").write_text(text)
        (tmp_path / "deploy/README.md").write_text(str(text))
        assert shell(f"git add . && {git} commit -qm change", tmp_path).returncode == 0
    scripts = {step.get("name"): step.get("run") for step in workflow["jobs"]["plan"]["steps"]}
    results = [shell(scripts[name], tmp_path, workflow["env"]) for name in ("Plan", "Test the routes")]
    assert [result.returncode for result in results] == exit_codes
    assert "shop.example.com" in (tmp_path / "plan.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
