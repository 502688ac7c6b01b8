"""YAML and JSON files as plain values that remember their lines, read the way kubectl reads them.

They are built from the parser's events, not by its loader, so that the limits hold before anything recurses or expands.
"""

import codecs
import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

SUFFIXES = ".yaml", ".yml", ".json"
MOST_BYTES = 32 << 20
DEEPEST = 100
MOST_ALIASED = 1_000_000  # values that aliases may stand for, in one file
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,18}|0x[0-9a-fA-F]{1,16}|0o?[0-7]{1,20})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")

# What copying and pasting does to a file. The parser's own messages name none of these.
_SLIPS = (
    (r"^\s*```", "it has a Markdown code fence", "Remove that line"),
    (r"^ *\t", "it is indented with a tab", "Indent with spaces"),
    ("^ *-?\u00a0|:\u00a0", "it has a no-break space, as in text from a web page", "Type a plain space"),
    (r"^\s*//", "it has a // comment, which neither JSON nor YAML allows", "Remove that line"),
)


class Unreadable(Exception):
    def __init__(self, line: int, wrong: str, remedy: str) -> None:
        super().__init__(wrong)
        self.line = line
        self.wrong = wrong
        self.remedy = remedy


class Mapping(dict[str, Any]):
    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}  # by key
        self.repeated: tuple[str, int] | None = None  # the first key, in it or below, that is given again, and its line


def line_of(value: Any, path: list[str | int], line: int = 1) -> int:
    """Returns the line of the deepest part of the path that exists."""
    line = getattr(value, "line", line)
    if path and isinstance(value, dict) and path[0] in value:
        own = getattr(value, "lines", {}).get(path[0], line)
        return line_of(value[path[0]], path[1:], own) if path[1:] else own
    if path and isinstance(value, list) and isinstance(path[0], int) and path[0] < len(value):
        return line_of(value[path[0]], path[1:], line)
    return line


def manifest_files_in(folder: Path) -> list[str]:
    """Lists the YAML and JSON files of a folder, without those of its subfolders."""
    return sorted(str(path) for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.is_file())


def read_file(name: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise Unreadable(0, f"it cannot be read ({error.strerror})", "Correct the name or its permissions") from None


def read_documents(data: bytes, *, lenient: bool = False) -> Iterator[Any]:
    """With `lenient`, the later of a key that is given twice wins, and the mappings above it record that."""
    if len(data) > MOST_BYTES:
        raise Unreadable(1, f"it is larger than {MOST_BYTES >> 20} MiB", "Split it")
    text = decode(data)
    try:
        if text.lstrip()[:1] in ("{", "[") and (values := _only_json(text)):
            yield from values
        else:
            yield from _Builder(lenient).documents(text)
    except yaml.MarkedYAMLError as error:
        templated = "{{" in text
        remedy = "Render the template first, as with `helm template`" if templated else "Correct the YAML"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _slip_near(line, text) or Unreadable(
            line, f"it cannot be read as YAML ({error.problem})", remedy
        ) from None
    except yaml.YAMLError as error:
        line = text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
        raise Unreadable(line, "it has a character that YAML does not allow", "Remove it") from None


def _slip_near(line: int, text: str) -> Unreadable | None:
    """Names a usual cause on the line at which the parser has stopped, or on the one before."""
    for number, content in list(enumerate(text.splitlines()[:line], 1))[-2:]:
        for pattern, wrong, remedy in _SLIPS:
            if re.search(pattern, content):
                return Unreadable(number, wrong, remedy)
    return None


def decode(data: bytes) -> str:
    marks = (
        (codecs.BOM_UTF32_LE, "utf-32"),
        (codecs.BOM_UTF32_BE, "utf-32"),
        (codecs.BOM_UTF16_LE, "utf-16"),
        (codecs.BOM_UTF16_BE, "utf-16"),
    )
    # Without a byte order mark, the zero byte of an ASCII character shows UTF-16.
    unmarked = "utf-8"
    if data[1:2] == b"\0":
        unmarked = "utf-16-le"
    elif data[:1] == b"\0":
        unmarked = "utf-16-be"
    encoding = next((name for mark, name in marks if data.startswith(mark)), unmarked)
    try:
        # Files that were joined bring their marks along.
        return re.sub("(?m)^\ufeff", "", data.decode(encoding))
    except UnicodeDecodeError as error:
        raise Unreadable(
            data[: error.start].count(b"\n") + 1, f"it is not {encoding.upper()} text", "Save it as UTF-8"
        ) from None


def _only_json(text: str) -> list[Any] | None:
    """Reads JSON that YAML cannot: several values in a row, or surrogate pairs.

    Returns None for any other text. The values have no line numbers.
    """
    if not re.search(r"\\u[dD][89abAB]|[}\]]\s*[{\[]", text):
        return None
    decoder = json.JSONDecoder()
    values = []
    position = 0
    end = len(text.rstrip())
    try:
        while position < end:
            value, position = decoder.raw_decode(text, _NOT_BLANK.search(text, position).start())  # type: ignore[union-attr]
            json.dumps(value, ensure_ascii=False).encode()
            values.append(value)
    except (ValueError, RecursionError):
        return None
    return values if all(_depth(value) <= DEEPEST for value in values) else None


_NOT_BLANK = re.compile(r"\S")


def _depth(value: Any) -> int:
    """Returns how deeply the value is nested. It does not recurse, since the value may be too deep for that."""
    depth = 0
    level = [value]
    while True:
        children: list[Any] = []
        for parent in level:
            if isinstance(parent, dict):
                children += parent.values()
            elif isinstance(parent, list):
                children += parent
        if not children:
            return depth
        depth += 1
        level = children


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        digits = text.replace("_", "")
        return int(digits, 8) if re.fullmatch(r"[-+]?0[0-7]+", digits) else int(digits, 0)
    if len(text) >= 40 or not _FLOAT.fullmatch(text):
        return text
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number  # kubectl sends 80.0 as 80


@dataclass
class _Node:
    """A value that is being built."""

    value: Any
    anchor: str | None
    size: int = 1  # what an alias of it counts for, against MOST_ALIASED
    depth: int = 0
    key: tuple[str, int] | None = None  # in a mapping: the key that awaits its value, and its line


class _Builder:
    def __init__(self, lenient: bool) -> None:
        self._lenient = lenient
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0

    def documents(self, text: str) -> Iterator[Any]:
        stack: list[_Node] = []
        for event in yaml.parse(text, _LOADER):
            line = event.start_mark.line + 1 if event.start_mark else 0
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Node(Mapping(line) if isinstance(event, yaml.MappingStartEvent) else [], event.anchor))
                self._check_depth(len(stack), line)
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                done = stack.pop()
            elif isinstance(event, yaml.ScalarEvent):
                is_key = stack and isinstance(stack[-1].value, dict) and stack[-1].key is None
                done = _Node(event.value if is_key else _scalar(event), event.anchor, 1 + len(event.value) // 32)
            elif isinstance(event, yaml.AliasEvent):
                done = self._alias(event.anchor or "", line)
                self._check_depth(len(stack) + done.depth, line)
            else:
                continue
            if done.anchor:
                self._anchors[done.anchor] = done
            if stack:
                self._check_key(stack, done)
                _add(stack[-1], done, line)
            elif isinstance(done.value, dict | list | None):
                yield done.value
            else:
                wrong, remedy = "a document is a bare value, not an object", "Remove it, or make it a comment"
                raise _slip_near(line, text) or Unreadable(line, wrong, remedy)

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > DEEPEST:
            raise Unreadable(line, f"it is nested more than {DEEPEST} levels deep", "Flatten it")

    def _check_key(self, stack: list[_Node], child: _Node) -> None:
        parent = stack[-1]
        if parent.key is None or parent.key[0] not in parent.value.lines:
            return
        key, line = parent.key
        if not self._lenient or (key == "kind" and len(stack) == 1):  # which hides a whole object
            raise Unreadable(line, f"the key {key} is given twice", "Remove one, or put --- between two objects")
        if parent.value[key] != child.value:
            for node in stack:
                if isinstance(node.value, Mapping) and not node.value.repeated:
                    node.value.repeated = parent.key

    def _alias(self, name: str, line: int) -> _Node:
        if name not in self._anchors:
            raise Unreadable(line, f"*{name} names no finished anchor", "Quote a value that starts with *")
        self._aliased += self._anchors[name].size
        if self._aliased > MOST_ALIASED:
            raise Unreadable(line, f"its aliases stand for more than {MOST_ALIASED:,} values", "Use fewer")
        return self._anchors[name]


def _add(parent: _Node, child: _Node, line: int) -> None:
    parent.size += child.size
    parent.depth = max(parent.depth, child.depth + 1)
    if isinstance(parent.value, list):
        parent.value.append(child.value)
    elif parent.key is None:
        if isinstance(child.value, dict | list):
            raise Unreadable(line, "a key is not text", "If this is a template, render it first")
        parent.key = str(child.value), line
    else:
        key, key_line = parent.key
        parent.key = None
        mapping = parent.value
        merged = child.value if isinstance(child.value, list) else [child.value]
        if key == "<<" and all(isinstance(other, dict) for other in merged):
            for other in merged:
                mapping.update({name: value for name, value in other.items() if name not in mapping})
        else:
            mapping[key], mapping.lines[key] = child.value, key_line
