"""Services that a change breaks, and that only a route out of sight leads to, such as a remote chart's Ingress."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pkg.k8s.meta import Ref
from pkg.tools.manifests.documents import read_file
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
    naming = {word: gap for gap in gaps for word in _words_of(gap, tree)} if losses else {}
    for service, loss in losses.items():
        if gap := naming.get(service.ref.key.partition("/")[2]):
            yield service, loss, gap


def _words_of(gap: Gap, tree: Tree) -> list[str]:
    paths = (tree.root / name for name in gap.files)
    files = (read_file(str(path)).decode(errors="replace") for path in paths if tree.has(path) and path.is_file())
    text = "\n".join([json.dumps(gap.state, default=str).replace("\\n", " "), *files])
    return re.findall(r"[\w-]+", text) if _SPEAKS_OF_ROUTES.search(text) else []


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
