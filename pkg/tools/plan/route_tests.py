"""`lbc route --tests`: a file of requests with their expected answers, and the reports on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from pkg.k8s.meta import Json
from pkg.model.evaluation import Request
from pkg.tools.manifests.documents import Unreadable, line_of, read_documents, read_file
from pkg.tools.manifests.reading import field_name
from pkg.tools.manifests.schema import schema_refusals
from pkg.tools.manifests.validation import without_nulls
from pkg.tools.plan.routing import Router, is_met, outcome_of, parse_request
from pkg.tools.plan.text import problem_line
from pkg.tools.terminal import printable, styled

MOST_TESTS = 10_000
_TEXT = {"type": "string", "minLength": 1}
_TEST = {
    "type": "object",
    "required": ["url", "expect"],
    "properties": {
        "name": _TEXT,
        "url": _TEXT,
        "method": _TEXT,
        "headers": {"type": "object", "additionalProperties": {"type": ["string", "integer"]}},
        "sourceIP": _TEXT,
        "via": _TEXT,
        "expect": {"type": ["string", "integer"], "minLength": 1},
    },
}


@dataclass(frozen=True)
class RouteTest:
    name: str
    line: int
    request: Request
    via: str | None
    expected: str


def read_tests(file: str) -> list[RouteTest]:
    """Reads and validates a file of tests. Raises Unreadable."""
    documents = [document for document in read_documents(read_file(file)) if document is not None]
    entries = [entry for document in documents for entry in (document if isinstance(document, list) else [document])]
    if not entries:
        raise Unreadable(1, "it holds no test", "List some, each with `url` and `expect`")
    if len(entries) > MOST_TESTS:
        raise Unreadable(1, f"it holds more than {MOST_TESTS:,} tests", "Split it")
    return [_test(entry) for entry in entries]


def _test(source: Any) -> RouteTest:
    entry = without_nulls(source)
    for path, wrong, remedy in schema_refusals(entry, _TEST):
        raise Unreadable(line_of(source, path), f"{field_name(path) or 'a test'}: {wrong}", remedy)
    headers = [(name, str(value)) for name, value in entry.get("headers", {}).items()]
    try:
        request = parse_request(entry["url"], entry.get("method", "GET"), headers, entry.get("sourceIP"))
    except ValueError as error:
        raise Unreadable(line_of(source, []), str(error), "Correct it") from None
    name = entry.get("name", f"{request.method} {entry['url']}")
    return RouteTest(name, line_of(source, []), request, entry.get("via"), str(entry["expect"]))


def run_test(test: RouteTest, router: Router) -> Json:
    answers = router.answers(test.request, test.via)
    outcomes = dict.fromkeys("refused" if answer["admitted"] is False else outcome_of(answer) for answer in answers)
    return {
        "name": test.name,
        "line": test.line,
        "expected": test.expected,
        "got": ", ".join(outcomes) or "refused",
        "ok": is_met(answers, test.expected),
        "answers": answers,
    }


def _failure(result: Json) -> str:
    return f"expected {result['expected']}, got {result['got']}"


def result_lines(results: Sequence[Json]) -> Iterator[str]:
    for result in results:
        if result["ok"]:
            yield f"{styled('✓', 'green')} {printable(result['name'])}"
        else:
            yield f"{styled('✗', 'red')} {printable(result['name'])}: {printable(_failure(result))}"
    failed = sum(not result["ok"] for result in results)
    yield styled(f"{len(results) - failed} passed, {failed} failed.", bold=True)


def junit_report(file: str, results: Sequence[Json], errors: Sequence[Json]) -> str:
    """An error in the manifests is a test case too, so that the report is not green when the command fails."""
    failed = sum(not result["ok"] for result in results)
    counts = {"tests": str(len(results) + len(errors)), "failures": str(failed), "errors": str(len(errors))}
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="lbc route")
    for result in results:
        place = {"classname": printable(file), "file": printable(file), "line": str(result["line"])}
        case = ElementTree.SubElement(suite, "testcase", place, name=printable(result["name"]))
        if not result["ok"]:
            ElementTree.SubElement(case, "failure", message=printable(_failure(result)))
    for error in errors:
        case = ElementTree.SubElement(
            suite, "testcase", classname="manifests", name=printable(error["object"] or "file")
        )
        ElementTree.SubElement(case, "error", message=printable(problem_line(error)))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, xml_declaration=True).decode()
