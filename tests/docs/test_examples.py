"""Every manifest in the docs can be planned, and every command in a console block prints what the block shows.

`make examples` sets REWRITE_DOCS, which puts the real output in place of any that differs.
"""

import contextlib
import json
import os

import pytest

from tests.docs.pages import PAGES, Command, File, Given, blocks, name_of, shows, steps
from tests.docs.reader import ClusterReader, Reader
from tests.harness.cli import lbc

MANIFESTS = [
    pytest.param(block, id=f"{name_of(page)}-{number}")
    for page in PAGES
    for number, block in enumerate(blocks(page, "yaml"))
    if "apiVersion:" in block and "ingressClassName: nginx" not in block  # that is the input of `lbc migrate`
]


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_a_manifest_is_planned_with_no_problem(manifest):
    result = lbc("plan", "-f", "-", "-o", "json", input=manifest)
    assert (result.exit_code, json.loads(result.stdout)["problems"]) == (0, [])


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=name_of)
def test_a_page_shows_real_output(page, tmp_path_factory, request):
    text, folder = page.read_text(), tmp_path_factory.mktemp("reader")
    outdated = []
    with contextlib.ExitStack() as cleanup:
        if "\n$ kubectl " in text or "\n<!-- given: " in text:
            request.getfixturevalue("tools")
            reader = ClusterReader(folder, request.getfixturevalue("lab"), cleanup)
        else:
            reader = Reader(folder)
        for step in steps(text):
            match step:
                case File():
                    (folder / step.name).write_text(step.text)
                case Given():
                    reader.arrange(step.name)
                case Command():
                    printed = reader.follow(step)
                    if not shows(step.shown, printed):
                        outdated.append((step, printed))
    if os.environ.get("REWRITE_DOCS"):
        for command, printed in reversed(outdated):
            text = text[: command.offset] + printed + text[command.offset + len(command.shown) :]
        page.write_text(text)
    elif outdated:
        differences = (
            f"$ {step.line}\nThe page shows:\n{step.shown}It prints:\n{printed}" for step, printed in outdated
        )
        pytest.fail("\n".join([*differences, "If the new output is right, run `make examples`."]), pytrace=False)


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("k8s-web-0123456789  10.0.64.5\n", "k8s-web-abcdef0123 10.0.128.17\n", True),
        ("a\n…\nd\n", "a\nb\nc\nd\n", True),
        ("a\n…\nd\n", "a\nb\nd\ne\n", False),
        ("", "error\n", False),
        ("port 80 from 10.0.0.0/8\n", "port 80 from 10.0.1.0/8\n", False),
        ("2/2 healthy\n", "1/2 healthy\n", False),
    ],
)
def test_only_what_varies_between_runs_may_differ(shown, printed, is_same):
    assert shows(shown, printed) == is_same
