"""Reads the examples of a page, and compares what it shows with what a command printed."""

import re
from dataclasses import dataclass

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OMITTED = "…\n"

_EXAMPLE = re.compile(r"^```(?P<language>yaml|console)\n(?P<body>.*?)^```|^<!-- given: (?P<given>.*?) -->", re.M | re.S)
_COMMAND = re.compile(r"^\$ (?P<line>.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.M)
# What differs from run to run, and what stands for it in a comparison.
_VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:]+Z": "TIME",
    r"\b(storefront|api)-[a-z0-9]{6,10}-[a-z0-9]{5}\b": r"\1-POD",
    r"\b[0-9a-f]{10,}\b|\b\d{7,}\b": "HASH",
    r"\b10\.0\.\d+\.\d+(?![\d/])": "ADDRESS",
    r", and has no readiness gate: .*": "",  # the first pods race with the controller's cache of their Ingress
    r" +": " ",
}


@dataclass
class File:
    """A YAML block whose first line is a comment with a file's name."""

    name: str
    text: str


@dataclass
class Given:
    """A comment `<!-- given: NAME -->`. It has the test arrange what the text around it takes for granted."""

    name: str


@dataclass
class Command:
    """A line of a console block that starts with `$`, the output below it, and where in the page that begins."""

    line: str
    shown: str
    offset: int


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def steps(text):
    """Yields what a reader of the page would do, in order."""
    for example in _EXAMPLE.finditer(text):
        if example["given"]:
            yield Given(example["given"])
        elif example["language"] == "console":
            for command in _COMMAND.finditer(example["body"]):
                yield Command(command["line"], command["shown"], example.start("body") + command.start("shown"))
        elif name := re.match(r"# (\S+\.yaml)\n", example["body"]):
            yield File(name[1], example["body"])


def shows(shown, printed):
    """Whether a page's output is what was printed. A line with only `…` stands for any number of lines."""
    lines = _steady(shown).splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*" if line == OMITTED else re.escape(line) for line in lines)
    return re.fullmatch(pattern, _steady(printed)) is not None


def _steady(text):
    for pattern, replacement in _VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text
