"""Services that a change breaks, and that only a route out of sight leads to, such as a remote chart's Ingress."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pkg.k8s.meta import Ref
from pkg.tools.manifests.documents import Unreadable, read_file
from pkg.tools.manifests.reading import value_at
from pkg.tools.repository.entries import Entry
from pkg.tools.repository.environments import references_in
from pkg.tools.repository.job import Gap
from pkg.tools.repository.tree import Tree

_SPEAKS_OF_ROUTES = re.compile("ingress|route|backendRefs", re.I)
_PODS = "its pods"


def broken_backends(
    old: Sequence[Entry], new: Sequence[Entry], gaps: Sequence[Gap], tree: Tree
) -> Iterator[tuple[Entry, str, Gap]]:
    """Yields each such Service, what becomes of it, and the gap whose settings name it beside an Ingress or a route."""
    out_of_sight = {gap.subject for gap in gaps}
    planned = {ref for entry in old if entry.ref not in out_of_sight for ref in references_in(entry)}
    before, after = _offers(old), _offers(new)
    losses: dict[Entry, str] = {}
    for service in old:
        if service.ref in planned or value_at(service.body, "spec", "type") == "LoadBalancer":
            continue
        if service.ref in before and service.ref not in after:
            losses[service] = "it is deleted"
        elif service.ref in before and (lost := before[service.ref] - after[service.ref]):
            losses[service] = f"it loses {min(lost)}"
    if not losses:
        return
    texts = ((text, gap) for gap in gaps for text in _settings_of(gap, tree) if _SPEAKS_OF_ROUTES.search(text))
    naming = {word: gap for text, gap in texts for word in re.findall(r"[\w-]+", text)}
    for service, loss in losses.items():
        if gap := naming.get(service.ref.key.partition("/")[2]):
            yield service, loss, gap


def _settings_of(gap: Gap, tree: Tree) -> Iterator[str]:
    """Yields what decides the gap's result, as text: its object's fields, and each of its files."""
    yield json.dumps(gap.state, default=str).replace("\\n", " ")
    for path in (tree.root / name for name in gap.files):
        if tree.has(path) and path.is_file():
            with suppress(Unreadable):  # which the gap itself reports
                yield read_file(str(path)).decode(errors="replace")


def _offers(entries: Sequence[Entry]) -> dict[Ref, set[str]]:
    """Returns what a route can count on in each Service: its ports, and its pods. The objects are not validated yet."""
    workloads: dict[tuple[str, str, str], set[Ref]] = defaultdict(set)
    for entry in entries:
        if value_at(entry.body, "spec", "replicas") != 0:
            for label in _labels(entry, value_at(entry.body, "spec", "template", "metadata", "labels")):
                workloads[label].add(entry.ref)
    offers = {}
    for service in (entry for entry in entries if entry.ref.kind == "Service"):
        ports = value_at(service.body, "spec", "ports")
        names = (value_at(port, key) for port in ports for key in ("port", "name")) if isinstance(ports, list) else ()
        offers[service.ref] = {f"the port {name}" for name in names if name}
        selected = [workloads[label] for label in _labels(service, value_at(service.body, "spec", "selector"))]
        if selected and set.intersection(*sorted(selected, key=len)):
            offers[service.ref].add(_PODS)
    return offers


def _labels(entry: Entry, labels: Any) -> list[tuple[str, str, str]]:
    """Returns each label with the object's namespace."""
    namespace = entry.ref.key.partition("/")[0]
    return [(namespace, key, str(value)) for key, value in labels.items()] if isinstance(labels, dict) else []
