"""Which of a repository's objects are in one cluster. A plan of two clusters' mixture would be of neither."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pkg.annotations import alb
from pkg.k8s.meta import Ref
from pkg.tools.manifests.reading import value_at
from pkg.tools.repository.argo import IN_CLUSTER
from pkg.tools.repository.entries import Entry, Origin
from pkg.tools.repository.following import Side
from pkg.tools.repository.starts import environment_word_in
from pkg.tools.repository.tree import Refused

MOST_ENVIRONMENTS = 500
SHARED = "(default)"  # the name of the environment of what no path or destination assigns to one
_REFERENCES = {"service": "Service", "serviceRef": "Service", "backendRefs": "Service", "parentRefs": "Gateway"}

PartKey = tuple[str, str]  # a start, and the cluster that it deploys to


@dataclass(eq=False)
class _Part:
    key: PartKey
    name: str
    label: str
    path: str
    entries: list[tuple[int, Entry]] = field(default_factory=list)  # each with the number of its side
    rivals: set["_Part"] = field(default_factory=set)  # those that cannot be in the same cluster


def part_of(origin: Origin) -> PartKey:
    return origin.start.key, "" if origin.cluster == IN_CLUSTER else origin.cluster


def environments_in(sides: Sequence[Side], *, only_if_needed: bool) -> dict[str, set[PartKey]]:
    """Sorts the parts of all sides into environments. A part that names none is in each that it fits."""
    parts = _parts(sides)
    _find_rivals(parts)
    if only_if_needed and not any(part.rivals or part.key[1] for part in parts):
        return {SHARED: {part.key for part in parts}}
    for part in parts:
        part.label = part.label or (environment_word_in(part.name) if part.rivals else "")
    _admit_newcomers(parts, len(sides))
    shared = [part for part in parts if not part.label]
    groups = {}
    for label, own in _joined(_by_label(parts)).items():
        groups[label] = own + [part for part in shared if part.rivals.isdisjoint(own)]
    placed = {part for group in groups.values() for part in group}
    if not groups or not placed.issuperset(shared):
        groups[SHARED] = shared
    environments: dict[str, set[PartKey]] = {}
    for label, group in groups.items():
        members = set(group)
        rivals = [part for part in group if not part.rivals.isdisjoint(members)]
        rest = {part.key for part in members.difference(rivals)}
        for rival in rivals:
            name = rival.name if rival.label or label == SHARED else f"{label}, with {rival.name}"
            environments[f"./{name}" if name in groups else name] = rest | {rival.key}
        if not rivals:
            environments[label] = rest
        if len(environments) > MOST_ENVIRONMENTS:
            raise Refused(f"these files have more than {MOST_ENVIRONMENTS} environments. Name a smaller folder.")
    return dict(sorted(environments.items()))


def _parts(sides: Sequence[Side]) -> list[_Part]:
    parts: dict[PartKey, _Part] = {}

    def part_for(origin: Origin) -> _Part:
        start, key = origin.start, part_of(origin)
        name = f"{start.key} in {key[1]}" if key[1] else start.key
        return parts.setdefault(key, _Part(key, name, key[1] or start.environment, start.name))

    for number, side in enumerate(sides):
        for entry in side.entries:
            if entry.is_watched:
                part_for(entry.origin).entries.append((number, entry))
        for origin, _ in side.gaps:
            part_for(origin)
        for start in side.starts:
            if start.tool and start.environment:
                part_for(Origin(start, ""))
    if any(cluster for _, cluster in parts):  # then Argo CD's own cluster is one among several
        for part in parts.values():
            if not part.label and any(entry.origin.cluster for _, entry in part.entries):
                part.label = IN_CLUSTER
    return list(parts.values())


def _find_rivals(parts: list[_Part]) -> None:
    """Two parts are rivals if they define the same object, or are one chart with different values."""
    claims: dict[object, dict[_Part, Entry | None]] = defaultdict(dict)
    for part in parts:
        claims[part.path, part.key[1]][part] = None
        for side, entry in part.entries:
            if entry.ref.kind not in ("Namespace", "Secret"):
                claims[side, entry.ref][part] = entry
    for claimants in claims.values():
        if len(claimants) > MOST_ENVIRONMENTS:
            raise Refused(f"more than {MOST_ENVIRONMENTS} files define the same object. Name a smaller folder.")
        for part, own in claimants.items():
            part.rivals.update(
                other
                for other, theirs in claimants.items()
                if other is not part and not (own and theirs and _go_together(own, theirs))
            )


def _admit_newcomers(parts: list[_Part], sides: int) -> None:
    """A new part that defines an old part's object is after that object, unless its path names another environment."""
    old = {part for part in parts if any(side == 0 for side, _ in part.entries)}
    for part in parts if sides > 1 else ():
        if part not in old:
            for rival in part.rivals & old:
                if part.label in ("", rival.label) and part.path != rival.path:
                    part.rivals.remove(rival)
                    rival.rivals.remove(part)


def _go_together(entry: Entry, other: Entry) -> bool:
    if "/" not in entry.ref.key and entry.body == other.body:  # each team may bring the same class along
        return True
    # Of files that are applied together, the later wins.
    first, second = entry.origin, other.origin
    if first.depth or second.depth:
        return False
    if first.start.is_named and second.start.is_named:
        return not (first.start.tool and second.start.tool)
    are_variants = environment_word_in(first.start.name) != environment_word_in(second.start.name)
    are_files = not (first.start.tool or second.start.tool)
    return are_files and first.start.path.parent == second.start.path.parent and not are_variants


def _by_label(parts: list[_Part]) -> dict[str, list[_Part]]:
    groups = defaultdict(list)
    for part in parts:
        if part.label:
            groups[part.label].append(part)
    return groups


@dataclass
class _Group:
    labels: list[str]
    parts: list[_Part]
    defined: set[Ref]
    wanted: set[Ref]  # what its objects refer to, and it lacks
    balancers: set[str]  # the names of its Ingress groups
    hosts: set[tuple[str, str]]  # by Ingress group, on the first side

    def shares_a_cluster_with(self, other: "_Group") -> bool:
        is_linked = self.balancers & other.balancers or self.wanted & other.defined or other.wanted & self.defined
        if not is_linked or self.hosts & other.hosts:
            return False
        clusters = {part.key[1] for part in (*self.parts, *other.parts)}
        return len(clusters) == 1 and all(part.rivals.isdisjoint(other.parts) for part in self.parts)


def _joined(by_label: dict[str, list[_Part]]) -> dict[str, list[_Part]]:
    """Joins the environments that turn out to be namespaces of one cluster, since they can break each other."""
    groups: list[_Group] = []
    for label, parts in sorted(by_label.items()):
        group = _group([label], parts)
        for other in list(groups):
            if other.shares_a_cluster_with(group):
                groups.remove(other)
                group = _group(other.labels + group.labels, other.parts + group.parts)
        groups.append(group)
    return {" + ".join(group.labels): group.parts for group in groups}


def _group(labels: list[str], parts: list[_Part]) -> _Group:
    group = _Group(labels, parts, set(), set(), set(), set())
    for side, entry in (pair for part in parts for pair in part.entries):
        group.defined.add(entry.ref)
        group.wanted.update(references_in(entry))
        if name := value_at(entry.body, "metadata", "annotations", alb.GROUP_NAME.key()):
            group.balancers.add(str(name))
            rules = _listed(value_at(entry.body, "spec", "rules"))
            group.hosts.update((str(name), str(value_at(rule, "host"))) for rule in rules if side == 0)
    group.wanted -= group.defined
    return group


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list) else [value]


def references_in(entry: Entry) -> Iterator[Ref]:
    """Yields the Services and Gateways that an object names. It has not been validated."""
    namespace = entry.ref.key.partition("/")[0]
    pending = [value_at(entry.body, "spec")]
    while pending:
        for value in _listed(pending.pop()):
            for key, inner in value.items() if isinstance(value, dict) else ():
                if key not in _REFERENCES:
                    pending.append(inner)
                    continue
                for target in _listed(inner):
                    kind = str(value_at(target, "kind") or _REFERENCES[key])
                    yield Ref(kind, f"{value_at(target, 'namespace') or namespace}/{value_at(target, 'name')}")
