"""The parts of a chart's Ingresses and routes that its default values leave switched off.

A pipeline may switch them on with values that no file has. So rendering the chart does not show an edit to them.
"""

import bisect
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pkg.tools.manifests.reading import value_at
from pkg.tools.repository.helm import MAKES_A_FRONT
from pkg.tools.repository.job import Job

_COMMENT = re.compile(r"\{\{-? ?/\*.*?(\*/ ?-?\}\}|\Z)", re.S)
_ACTION = re.compile(r"\{\{.*?(\}\}|\Z)", re.S)
_VALUE = re.compile(r"\.Values\.(\w+(?:\.\w+)*)")
_SOURCE = re.compile(r"(?m)^# Source: [^/\n]*/(.*)$")


@dataclass
class Usage:
    """The lines of one template, or the keys of values.yaml, by whether they have gone into the output."""

    active: set[str] = field(default_factory=set)
    dormant: dict[str, Any] = field(default_factory=dict)  # with their values, if they are keys

    def hidden_edits(self, other: "Usage") -> list[str]:
        """Lists the parts that differ in another version of the file, and are active in neither."""
        parts = (self.dormant.keys() | other.dormant.keys()) - self.active - other.active
        return sorted(part for part in parts if self.dormant.get(part) != other.dormant.get(part))


def usages_in(job: Job, chart: Path, output: bytes) -> dict[Path, Usage]:
    """Returns the usage of values.yaml, and of each template for an Ingress or a route that has printed something."""
    values_file = chart / "values.yaml"
    values = job.settings(values_file) if values_file.is_file() else {}
    of_values = Usage()
    usages = {values_file: of_values}
    printed = _printed_lines(output)
    for template in job.tree.files_under(chart / "templates") if (chart / "templates").is_dir() else ():
        text = job.read(template)
        if template.name.startswith("_") or not MAKES_A_FRONT.search(text):
            continue
        usage = Usage()
        own_output = printed.get(str(template.relative_to(chart)))
        for line in _lines_of(text):
            keys = _VALUE.findall(line)
            if own_output and _has_printed(line, own_output):
                usage.active.add(line)
                of_values.active.update(keys)
            else:
                usage.dormant[line] = True
                of_values.dormant |= {key: value_at(values, *key.split(".")) for key in keys}
        if own_output:  # a template that prints nothing counts as unread
            usages[template] = usage
    return usages


def _printed_lines(output: bytes) -> dict[str, list[str]]:
    """Returns the lines that each template has printed, sorted."""
    _, *sections = _SOURCE.split(output.decode(errors="replace"))
    printed: dict[str, set[str]] = {}
    for name, text in zip(sections[::2], sections[1::2], strict=True):
        printed.setdefault(name, set()).update(map(str.strip, text.splitlines()))
    return {name: sorted(lines) for name, lines in printed.items()}


def _lines_of(template: bytes) -> list[str]:
    """Returns the lines without comments, and with each action on one line."""
    text = _COMMENT.sub("", template.decode("utf-8-sig", errors="replace"))
    text = _ACTION.sub(lambda action: " ".join(action[0].split()), text)
    return [line for line in map(str.strip, text.splitlines()) if not line.startswith(("#", "---"))]


def _has_printed(line: str, output: list[str]) -> bool:
    """Judges by the text before the line's first action. A line that starts with an action is taken to have run."""
    start = line.partition("{{")[0].rstrip()
    position = bisect.bisect_left(output, start)
    return position < len(output) and output[position].startswith(start)
