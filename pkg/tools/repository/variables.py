"""Filling in $VAR and ${VAR}, as envsubst or Flux would."""

import re
import shlex
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from pkg.tools.manifests.documents import MOST_BYTES, SUFFIXES, Unreadable, decode, read_documents, read_file
from pkg.tools.repository.fields import as_text, mapping_at

NAME = re.compile(r"[A-Za-z_]\w*", re.A)
_BRACED = r"\$\{(?P<braced>[A-Za-z_]\w*)(?:(?P<colon>:)?[-=](?P<default>[^{}\n]*))?\}"
_ANY = re.compile(_BRACED + r"|\$(?P<bare>[A-Za-z_]\w*)", re.A)
_FOR_FLUX = re.compile(r"\$\$(?=\{)|" + _BRACED, re.A)
# Without braces only upper case shows a variable, since /odata/$metadata is a path.
UNFILLED = re.compile(_BRACED + r"|\$(?P<bare>[A-Z_][A-Z0-9_]+)\b", re.A)


def name_in(match: re.Match[str]) -> str:
    return match["braced"] or match["bare"]


def _substituted(pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], text: str) -> str:
    size = 0

    def counted(match: re.Match[str]) -> str:
        nonlocal size
        size += len(value := replace(match))
        if size > MOST_BYTES:
            raise Unreadable(0, f"its variables stand for more than {MOST_BYTES >> 20} MiB", "Use fewer")
        return value

    return pattern.sub(counted, text)


def _value(match: re.Match[str], variables: Mapping[str, str]) -> str | None:
    value = variables.get(name_in(match))
    return match["default"] if value == "" and match["colon"] else value


def filled(text: str, variables: Mapping[str, str]) -> str:
    """Fills in the variables that are given, and leaves the others as they are."""
    return _substituted(_ANY, lambda match: match[0] if (value := _value(match, variables)) is None else value, text)


def filled_as_flux_does(text: str, variables: Mapping[str, str], unless: re.Pattern[str]) -> str:
    """Fills in ${VAR} and its defaults in each document, unless the document matches the pattern."""

    def replace(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        choices = _value(match, variables), match["default"], match[0]
        return next(choice for choice in choices if choice is not None).replace("\n", "").replace("\0", "")

    parts = text.split("\n---\n")
    whole = _substituted(_FOR_FLUX, replace, "\0".join(parts)).split("\0")  # at once, so that the limit is on all
    return "\n---\n".join(part if unless.search(part) else done for part, done in zip(parts, whole, strict=False))


def word_for(name: str) -> str:
    """Returns a stand-in that fits a name, a host or a path, and is another for each variable."""
    word = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    return word if word and len(word) <= 20 else f"v{zlib.crc32(name.encode()):x}"


def with_words(text: str) -> str:
    return UNFILLED.sub(lambda match: match["default"] or word_for(name_in(match)), text)


def read_variables(file: Path) -> dict[str, str]:
    """Reads lines of NAME=VALUE, or from a .yaml or .json file a mapping or a ConfigMap."""
    data = read_file(str(file))
    variables: dict[str, str] = {}
    if file.suffix.lower() in SUFFIXES:
        for document in filter(None, read_documents(data)):
            given = mapping_at({"the file": document}, "the file")
            given = mapping_at(given, "data") if given.get("kind") == "ConfigMap" else given
            variables |= {name: as_text(value) for name, value in given.items()}
        return variables
    for number, line in enumerate(decode(data).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, has_value, value = (part.strip() for part in re.sub(r"^\s*export\s+", "", line).partition("="))
        try:
            if not has_value or not NAME.fullmatch(name):
                raise ValueError(name)
            is_quoted = value.startswith(("'", '"'))
            variables[name] = " ".join(shlex.split(value, comments=True)) if is_quoted else re.split(r"\s+#", value)[0]
        except ValueError:
            raise Unreadable(number, "the line is not NAME=VALUE", "Correct it, or start it with #") from None
    return variables
