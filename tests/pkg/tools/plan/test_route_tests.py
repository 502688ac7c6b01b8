import json
from xml.etree import ElementTree

import pytest

from tests.conftest import ROOT
from tests.harness.cli import lbc

TESTS = """
- {url: http://shop.example.com/api/cart, expect: api}
- name: "<a> & \\e"
  url: http://shop.example.com/
  headers: {X-Canary: 1}
  expect: 404
- {url: "tcp://shop.example.com:81", sourceIP: 192.0.2.1, expect: refused}
"""


@pytest.fixture
def route(tmp_path):
    def run(text, *flags):
        (tmp_path / "routes.yaml").write_text(text)
        return lbc("route", "--tests", tmp_path / "routes.yaml", "-f", ROOT / "config/samples/ingress.yaml", *flags)

    return run


def test_each_format_says_which_test_fails_and_why(route):
    text = route(TESTS)
    assert text.exit_code == 1 and "expected 404, got default/storefront" in text.stdout and "2 passed" in text.stdout
    assert [test["ok"] for test in json.loads(route(TESTS, "-o", "json").stdout)["tests"]] == [True, False, True]
    report = ElementTree.fromstring(route(TESTS, "-o", "junit").stdout)
    (failed,) = report.findall(".//failure/..")
    assert (report.get("tests"), report.get("failures"), failed.get("name"), failed.get("line")) == (
        "3",
        "1",
        "<a> & \\x1b",
        "3",
    )
    assert route(TESTS.replace("404", "storefront")).exit_code == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no test"),
        ("- url: a.test", "'expect'"),
        (
            "- {url: a.test, expect: 200}\n- {url: a.test, expect: 200, header: {}}",
            ":2: header: there is no such field",
        ),
        ("- {url: 'ftp://a.test', expect: 200}", "no URL"),
        ("- {url: a.test, expect: 200, sourceIP: office}", "office"),
        ("- a.test", "a test"),
    ],
)
def test_a_file_that_could_not_fail_is_refused(route, text, said):
    result = route(text)
    assert result.exit_code == 2 and said in result.output
