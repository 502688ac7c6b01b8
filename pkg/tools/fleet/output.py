"""The document of `lbc list` as a table, and as CSV."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pkg.k8s.meta import Json
from pkg.tools.fleet.witnesses import UNKNOWN
from pkg.tools.terminal import first_few, printable, styled, table_lines

_HEADINGS: tuple[str, ...] = (
    "CLUSTER",
    "OWNERS",
    "TYPE",
    "SCHEME",
    "OPEN TO",
    "TLS",
    "WAF",
    "SIGN-IN",
    "RULES",
    "CERTS",
    "HEALTHY",
)
_HEADINGS += "STATE", "DNS NAME"
_COLUMNS: tuple[str, ...] = (
    "type",
    "name",
    "dns_name",
    "id",
    "cluster",
    "owners",
    "standing",
    "scheme",
    "open_to",
    "tls",
    "web_acl",
)
_COLUMNS += "sign_in", "rules", "rules_quota", "certificates", "certificates_quota", "healthy_targets", "targets"
_COLUMNS += "state", "failing", "problems", "guests"


def text_lines(document: Json) -> Iterator[str]:
    rows = document["loadBalancers"]
    if rows:
        heading, *lines = table_lines([_HEADINGS, *map(_cells, rows)])
        yield styled(heading, bold=True)
        for row, line in zip(rows, lines, strict=True):
            yield line
            yield from (f"  guest: {printable(_guest(guest))}" for guest in row["guests"] or ())
            if row["problems"]:
                yield f"  {styled('✗', 'red')} {printable(first_few(row['problems'], separator='; '))}"
    else:
        yield f"No such load balancer was found in {printable(document['region'])}."
    if unused := document["unused"]:
        cells = [(row["cluster"], first_few(row["owners"]), row["type"], _standing(row), row["name"]) for row in unused]
        heading, *lines = table_lines([("CLUSTER", "MADE FOR", "UNUSED", "STATE", "NAME"), *cells])
        yield from ("", styled(heading, bold=True), *lines)
    if document["notes"]:
        yield from ("", *note_lines(document))


def note_lines(document: Json) -> Iterator[str]:
    return (f"{styled('?', 'yellow')} {printable(note)}" for note in document["notes"])


def _cells(row: Json) -> tuple[str, ...]:
    def shown(key: str, words: Callable[[Any], str]) -> str:
        return "?" if row[key] is None else words(row[key])

    is_alb = row["type"] == "application"
    return (
        row["cluster"] or "(none)",
        first_few(row["owners"]) or "(not a controller's)",
        "ALB" if is_alb else "NLB",
        row["scheme"],
        shown("listeners", lambda listeners: _open_to(listeners, first_few, "?")),
        shown("listeners", _tls),
        shown("webAcl", lambda acl: acl.split("/")[-2] if acl.count("/") > 1 else acl or "no"),
        shown("signIn", _sign_in),
        shown("rules", "{0[used]}/{0[quota]}".format) if is_alb else "-",
        shown("certificates", "{0[used]}/{0[quota]}".format),
        shown("targets", "{0[healthy]}/{0[registered]}".format),
        row["state"] + ("?" if row["standing"] == UNKNOWN else ""),
        row["dnsName"],
    )


def _open_to(listeners: list[Json], join: Callable[[Sequence[str]], str], unread: str) -> str:
    ports: dict[str, list[str]] = {}
    for listener in listeners:
        sources = unread if listener["sources"] is None else join(listener["sources"]) or "nobody"
        ports.setdefault(sources, []).append(str(listener["port"]))
    return "; ".join(f"{sources} on {join(numbers)}" for sources, numbers in ports.items()) or "nobody"


def _tls(listeners: list[Json]) -> str:
    ports = (
        f"{listener['port']}{' mutual' if listener['clientCertificates'] else ''}"
        for listener in listeners
        if listener["protocol"] in ("HTTPS", "TLS")
    )
    return ", ".join(ports) or "no"


def _sign_in(counts: Json) -> str:
    if not counts["withSignIn"]:
        return "no"
    return "all" if counts["withSignIn"] == counts["routes"] else f"{counts['withSignIn']} of {counts['routes']}"


def _guest(guest: Json) -> str:
    owners = first_few(guest["owners"])
    return f"{guest['rules']} rule(s) of the cluster {guest['cluster']}, for {owners} ({_standing(guest)})"


def _standing(row: Json) -> str:
    return "cluster not read" if row["standing"] == UNKNOWN else str(row["standing"] or "of no stack")


def csv_text(document: Json) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    records = [*map(_record, document["loadBalancers"])]
    records += [_identity(row) | {"id": row["id"], "state": "unused"} for row in document["unused"]]
    writer.writerows({name: as_text_cell(value) for name, value in record.items()} for record in records)
    return text.getvalue().removesuffix("\n")


def as_text_cell(value: object) -> str:
    """Returns a cell that no spreadsheet takes for a formula, even one that splits the line at semicolons."""
    parts = printable(UNKNOWN if value is None else value).split(";")
    starts = (unicodedata.normalize("NFKC", part).lstrip(' "')[:1] for part in parts)
    return ";".join(
        f"'{part}" if start and start in "=+-@" else part for part, start in zip(parts, starts, strict=True)
    )


def _identity(row: Json) -> Json:
    return {name: row[name] for name in ("type", "name", "cluster", "standing")} | {"owners": ", ".join(row["owners"])}


def _record(row: Json) -> Json:
    def part(key: str, name: str) -> object:
        return row[key] and row[key][name]

    listeners = row["listeners"]
    return _identity(row) | {
        "dns_name": row["dnsName"],
        "id": row["arn"],
        "scheme": row["scheme"],
        "open_to": None if listeners is None else _open_to(listeners, ", ".join, UNKNOWN),
        "tls": None if listeners is None else _tls(listeners),
        "web_acl": row["webAcl"],
        "sign_in": row["signIn"] and _sign_in(row["signIn"]),
        "rules": part("rules", "used"),
        "rules_quota": part("rules", "quota"),
        "certificates": part("certificates", "used"),
        "certificates_quota": part("certificates", "quota"),
        "healthy_targets": part("targets", "healthy"),
        "targets": part("targets", "registered"),
        "state": row["state"],
        "failing": {True: "yes", False: "no"}.get(row["failing"]),
        "problems": "; ".join(row["problems"]),
        "guests": None if row["guests"] is None else "; ".join(map(_guest, row["guests"])),
    }
