"""The report of a migration from ingress-nginx."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pkg.model.routing import HEADER
from pkg.tools.nginx.migration import NginxMigration, Outcome, Packed
from pkg.tools.nginx.notes import USUAL_CAVEATS, Caveat, Effect, Note
from pkg.tools.nginx.packing import Room
from pkg.tools.plan.requests import rows_of
from pkg.tools.plan.text import request_lines
from pkg.tools.terminal import printable, styled

_VERDICTS = {"exact": "green", "differs": "yellow", "blocked": "red"}
_EFFECTS = list(Effect)


def has_differences(migration: NginxMigration) -> bool:
    """Whether anything differs, apart from what comes of nginx's defaults alone."""
    return (
        any(outcome.verdict != "exact" or outcome.options.caveats for outcome in migration.outcomes.values())
        or any(note.effect is Effect.DIFFERS for note in migration.class_notes)
        or any(packed.overruns for packed in migration.groups)
    )


def report_lines(migration: NginxMigration) -> Iterator[str]:
    for ref, outcome in migration.outcomes.items():
        successors = f" It becomes {', '.join(outcome.successors)}." if outcome.successors else ""
        yield styled(f"{ref}: {outcome.verdict}.", _VERDICTS[outcome.verdict]) + printable(successors)
        yield from _indented(_outcome_lines(outcome))
    for installation in migration.installations:
        if installation.config.notes:
            yield styled(f"{installation.config.ref}:", bold=True)
            yield from _indented(_note_lines(installation.config.notes))
    yield from ("", styled("For every host:", bold=True))
    yield from (f"  - {caveat.value}" for caveat in _caveats(migration))
    for installation in migration.installations:
        entrance = installation.entrance
        sources = f" They admit {', '.join(entrance.sources)}." if entrance.sources else ""
        yield ""
        yield styled(
            f"The ALBs for the class {installation.class_name} are {entrance.scheme}, {entrance.reason}.{sources}",
            bold=True,
        )
        for packed in migration.groups:
            if packed.group.sites[0].server.installation is installation:
                yield from _indented(_group_lines(packed, migration.room))
    counts = Counter(outcome.verdict for outcome in migration.outcomes.values())
    summary = f"{counts['exact']} exact, {counts['differs']} with differences, {counts['blocked']} blocked."
    yield from ("", styled(summary + " What is blocked answers 403." * bool(counts["blocked"]), bold=True))


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _outcome_lines(outcome: Outcome) -> Iterator[str]:
    yield from _note_lines(outcome.options.notes)
    if rows := rows_of("", outcome.impacts):
        yield from list(request_lines([row | {"destructive": None} for row in rows], None))[:-1]


def _note_lines(notes: Iterable[Note]) -> Iterator[str]:
    for note in sorted(notes, key=lambda note: _EFFECTS.index(note.effect)):
        remedy, *settings = note.remedy.split("\n")
        ending = f" {remedy}{'' if settings else '.'}" if remedy else ""
        yield printable(f"{note.effect}: {note.field}: {note.text}.{ending}")
        yield from (printable(f"    {setting}") for setting in settings)


def _caveats(migration: NginxMigration) -> list[Caveat]:
    caveats = {*USUAL_CAVEATS, *(its for outcome in migration.outcomes.values() for its in outcome.options.caveats)}
    rules = (rule for packed in migration.groups for site in packed.group.sites for rule in site.rules)
    if any(condition.field == HEADER for rule in rules for condition in rule.route.conditions):
        caveats.add(Caveat.HEADER_CASE)
    return [caveat for caveat in Caveat if caveat in caveats]


def _group_lines(packed: Packed, room: Room) -> Iterator[str]:
    group = packed.group
    rules = sum(len(listener.rules) for listener in packed.stack.listeners())
    uses = f"{rules} of {room.rules} rules, {len(group.need.certificates)} of {room.certificates} certificates"
    hosts = sorted(site.server.host or "any host" for site in group.sites)
    yield printable(f"group {group.name}: {uses}, for {', '.join(hosts)}")
    yield from (styled(f"  ! {demand}. Have it raised before you apply.", "red") for demand in packed.overruns)
