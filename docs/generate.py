"""Rewrites the annotation and flag references from their declarations."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from controller.commands.flags import RUN_FLAGS, SETTINGS_FLAGS, Flag
from pkg.annotations import agent, alb, nlb, own
from pkg.annotations.declaration import Family
from pkg.model.settings import FEATURE_GATES

REFERENCE = Path(__file__).parent / "reference"
_NOTE = "<!-- Made by `make generate`. Do not edit. -->"
_SCOPES = """An Ingress annotation's scope says how it counts in a group:

| Scope | Meaning |
|---|---|
| object | For this Ingress alone |
| group | For the whole load balancer. Members that set it must agree |
| group, by key | The members' keys are combined, and must agree key by key |
| port | For the listeners of this Ingress. Members that share a port must agree |
| backend | For this Ingress's backends. On a backend's Service it wins over the Ingress's |

A field of the class's IngressClassParams wins over the annotation for the same setting."""


def _table(head: str, rows: Iterable[Iterable[str]]) -> Iterator[str]:
    yield from (f"| {head} |", "|---" * (head.count("|") + 1) + "|")
    yield from ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    yield ""


def _code(text: str | None) -> str:
    return f"`{text}`" if text else ""


def _family(title: str, family: Family, scopes: bool = False) -> Iterator[str]:
    yield from (f"## {title}", "", f"The prefix is `{family.prefix}`, unless a name has its own.", "")
    yield from (_SCOPES, "") if scopes else ()
    rows = (
        [
            _code(found.name if found.prefix == family.prefix else found.prefix + found.name),
            found.syntax.accepts,
            _code(found.default),
            *[found.merge.value] * scopes,
            found.help + " A [guard](../concepts/security.md#guards)." * bool(found.guard),
        ]
        for found in family
    )
    yield from _table(f"Name | Value | Default | {'Scope | ' * scopes}Effect", rows)


def _annotations() -> Iterator[str]:
    yield from ("# Annotations", "", _NOTE, "")
    yield "A malformed value is a Warning event that names the key, the value and what is accepted; what is deployed"
    yield from ("stays. An unknown key under one of these prefixes is a Warning that names the nearest real one.", "")
    yield from _family("Ingresses", alb.FAMILY, scopes=True)
    yield from _family("Services", nlb.FAMILY)
    yield from _family("Pods with the target control sidecar", agent.FAMILY)
    yield from _family("Only in lbc", own.FAMILY)


def _flag_rows(flags: Iterable[Flag]) -> Iterator[str]:
    rows = (
        [
            f"`--{flag.name}`" + (f" or `{flag.variable}`" if flag.ours else ""),
            flag.syntax.name,
            _code(flag.default),
            flag.help if flag.implemented else f"**Ignored, with a warning.** {flag.help}",
        ]
        for flag in flags
    )
    return _table("Flag | Value | Default | Effect", rows)


def _flags() -> Iterator[str]:
    yield from ("# Flags", "", _NOTE, "")
    yield "The syntax is upstream's: `--x=false`, `10h`, `k=v,k=v`. A flag that upstream lacks can also be set by a"
    yield from ("variable, so that upstream's image still starts with the same arguments.", "")
    yield from ("## What is built", "", "Every command takes these.", "", *_flag_rows(SETTINGS_FLAGS))
    yield from ("## How the controller runs", "", *_flag_rows(RUN_FLAGS), "## Feature gates", "")
    gates = ([_code(name), str(gate.default).lower(), gate.help] for name, gate in FEATURE_GATES.items())
    yield from _table("Gate | Default | Effect", gates)


def pages() -> dict[Path, str]:
    return {REFERENCE / "annotations.md": "\n".join(_annotations()), REFERENCE / "flags.md": "\n".join(_flags())}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
