"""YAML and JSON files as plain values that remember their lines, read the way kubectl reads them.

They are built from the parser's events, not by its loader, so that the limits hold before anything recurses or expands.
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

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


class Unreadable(Exception):
    def __init__(self, line: int, wrong: str, remedy: str) -> None:
        super().__init__(wrong)
        self.line, self.wrong, self.remedy = line, wrong, remedy


class Mapping(dict[str, Any]):
    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}  # by key


def line_of(value: Any, path: list[str | int], line: int = 1) -> int:
    """Of the deepest part of the path that exists."""
    line = getattr(value, "line", line)
    if path and isinstance(value, dict) and path[0] in value:
        own = getattr(value, "lines", {}).get(path[0], line)
        return line_of(value[path[0]], path[1:], own) if path[1:] else own
    if path and isinstance(value, list) and isinstance(path[0], int) and path[0] < len(value):
        return line_of(value[path[0]], path[1:], line)
    return line


def read_documents(data: bytes) -> Iterator[Any]:
    if len(data) > MOST_BYTES:
        raise Unreadable(1, f"it is larger than {MOST_BYTES >> 20} MiB", "Split it")
    text = _decode(data)
    try:
        if text.lstrip()[:1] in ("{", "[") and (found := _only_json(text)):
            yield from found
        else:
            yield from _Builder().documents(text)
    except yaml.MarkedYAMLError as error:
        templated = "{{" in text
        remedy = "Render the template first, as with `helm template`" if templated else "Correct the YAML"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(line, f"it cannot be read as YAML ({error.problem})", remedy) from None
    except yaml.YAMLError as error:
        line = text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
        raise Unreadable(line, "it has a character that YAML does not allow", "Remove it") from None


def _decode(data: bytes) -> str:
    marks = (
        (codecs.BOM_UTF32_LE, "utf-32"),
        (codecs.BOM_UTF32_BE, "utf-32"),
        (codecs.BOM_UTF16_LE, "utf-16"),
        (codecs.BOM_UTF16_BE, "utf-16"),
    )
    unmarked = "utf-16-le" if data[1:2] == b"\0" else "utf-16-be" if data[:1] == b"\0" else "utf-8"
    encoding = next((name for mark, name in marks if data.startswith(mark)), unmarked)
    try:
        # Files that were joined bring their marks along.
        return re.sub("(?m)^\ufeff", "", data.decode(encoding))
    except UnicodeDecodeError as error:
        raise Unreadable(
            data[: error.start].count(b"\n") + 1, f"it is not {encoding.upper()} text", "Save it as UTF-8"
        ) from None


def _only_json(text: str) -> list[Any] | None:
    """JSON that YAML cannot read: several values in a row, or surrogate pairs. It has no line numbers."""
    if not re.search(r"\\u[dD][89abAB]|[}\]]\s*[{\[]", text):
        return None
    decoder, values, position, end = json.JSONDecoder(), [], 0, len(text.rstrip())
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
    depth, level = 0, [value]
    while level := [
        child
        for item in level
        if isinstance(item, dict | list)
        for child in (item.values() if isinstance(item, dict) else item)
    ]:
        depth += 1
    return depth


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        digits = text.replace("_", "")
        return int(digits, 8) if re.fullmatch(r"[-+]?0[0-7]+", digits) else int(digits, 0)
    return float(text) if len(text) < 40 and _FLOAT.fullmatch(text) else text


@dataclass
class _Open:
    value: Any
    anchor: str | None
    size: int = 1
    depth: int = 0
    key: tuple[str, int] | None = None


class _Builder:
    def __init__(self) -> None:
        self._anchors: dict[str, _Open] = {}
        self._aliased = 0

    def documents(self, text: str) -> Iterator[Any]:
        stack: list[_Open] = []
        for event in yaml.parse(text, _LOADER):
            line = event.start_mark.line + 1 if event.start_mark else 0
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Open(Mapping(line) if isinstance(event, yaml.MappingStartEvent) else [], event.anchor))
                self._check_depth(len(stack), line)
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                done = stack.pop()
            elif isinstance(event, yaml.ScalarEvent):
                is_key = stack and isinstance(stack[-1].value, dict) and stack[-1].key is None
                done = _Open(event.value if is_key else _scalar(event), event.anchor, 1 + len(event.value) // 32)
            elif isinstance(event, yaml.AliasEvent):
                done = self._alias(event.anchor or "", line)
                self._check_depth(len(stack) + done.depth, line)
            else:
                continue
            if done.anchor:
                self._anchors[done.anchor] = done
            if stack:
                _add(stack[-1], done, line)
            elif isinstance(done.value, dict | list | None):
                yield done.value
            else:
                raise Unreadable(line, "a document is a bare value, not an object", "Remove it, or make it a comment")

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > DEEPEST:
            raise Unreadable(line, f"it is nested more than {DEEPEST} levels deep", "Flatten it")

    def _alias(self, name: str, line: int) -> _Open:
        if name not in self._anchors:
            raise Unreadable(line, f"*{name} names no finished anchor", "Quote a value that starts with *")
        self._aliased += self._anchors[name].size
        if self._aliased > MOST_ALIASED:
            raise Unreadable(line, f"its aliases stand for more than {MOST_ALIASED:,} values", "Use fewer")
        return self._anchors[name]


def _add(parent: _Open, child: _Open, line: int) -> None:
    parent.size, parent.depth = parent.size + child.size, max(parent.depth, child.depth + 1)
    if isinstance(parent.value, list):
        parent.value.append(child.value)
    elif parent.key is None:
        if isinstance(child.value, dict | list):
            raise Unreadable(line, "a key is not text", "If this is a template, render it first")
        parent.key = str(child.value), line
    else:
        (key, key_line), parent.key, mapping = parent.key, None, parent.value
        merged = child.value if isinstance(child.value, list) else [child.value]
        if key == "<<" and all(isinstance(other, dict) for other in merged):
            for other in merged:
                mapping.update({name: value for name, value in other.items() if name not in mapping})
        elif key in mapping.lines:
            raise Unreadable(key_line, f"the key {key} is given twice", "Remove one, or put --- between two objects")
        else:
            mapping[key], mapping.lines[key] = child.value, key_line
