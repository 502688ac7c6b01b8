"""The objects in a file or a rendering, each with where it has come from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pkg.k8s.meta import Ref
from pkg.tools.manifests.documents import decode, line_of
from pkg.tools.manifests.reading import Document, is_manifest, objects_in, value_at, watched_kind
from pkg.tools.repository.job import Gap, Output
from pkg.tools.repository.placeholders import Use, with_stand_ins
from pkg.tools.repository.starts import Start
from pkg.tools.repository.tree import Tree
from pkg.tools.repository.variables import filled, with_words

_HOOKS = "helm.sh/hook", "argocd.argoproj.io/hook"
_OTHER_PHASES = {"pre-delete", "post-delete", "pre-rollback", "post-rollback", "PreDelete", "PostDelete", "SyncFail"}


@dataclass(frozen=True)
class Origin:
    start: Start
    namespace: str  # for objects that name none
    cluster: str = ""  # as a GitOps object names it
    maker: Ref | None = None  # the GitOps object that deploys it
    depth: int = 0  # how many GitOps objects have led here
    lineage: frozenset[str] = frozenset()  # the files that have gone into it


@dataclass(frozen=True, eq=False)
class Entry:
    document: Document
    ref: Ref
    is_watched: bool  # of a kind that a plan reads
    origin: Origin
    place: str  # the name of its file, or of the folder that was rendered
    variables: frozenset[Use] = frozenset()  # those that have got stand-ins

    @property
    def body(self) -> Any:
        return self.document.body

    def about(self, gap: Gap) -> Gap:
        """Returns the gap as this object's."""
        line, file = line_of(self.body, ["spec"]), self.document.file
        return replace(gap, subject=self.ref, file=file, line=line, place=self.place, lineage=self.origin.lineage)


def place_of(output: Output, maker: Entry | None, tree: Tree) -> tuple[str, str]:
    """Returns what messages call the output, and the name of its file or folder."""
    if output.place is None:
        assert maker
        return maker.document.file, maker.place
    label = tree.label(output.place)
    if output.is_rendered:
        label += f" (rendered for {maker.ref})" if maker else " (rendered)"
    return label, tree.name(output.place)


class Parser:
    """Most text is the same on both sides, and is parsed once."""

    def __init__(self) -> None:
        self._objects: dict[bytes, list[Any]] = {}

    def entries(
        self, output: Output, origin: Origin, maker: Entry | None, tree: Tree, variables: Mapping[str, str]
    ) -> list[Entry] | None:
        """Returns None for a file that was merely found, and holds something other than manifests."""
        data = output.data
        if variables and b"$" in data:
            data = filled(decode(data), variables).encode(errors="replace")
        if data not in self._objects:
            self._objects[data] = list(objects_in(data))
        bodies = self._objects[data]
        is_found = not output.is_rendered and (maker is not None or not origin.start.is_named)
        if is_found and bodies and not any(map(_is_meant, bodies)):
            return None
        file, place = place_of(output, maker, tree)
        entries = []
        for body in bodies:
            kind, uses = watched_kind(body), frozenset[Use]()
            if kind and _is_hook_of_other_phases(body):
                continue
            if kind and b"$" in data:
                body, uses = with_stand_ins(body)
            namespace = with_words(origin.namespace)
            document = Document(body, file, namespace, not is_found, output.is_rendered)
            name, own = (value_at(body, "metadata", key) for key in ("name", "namespace"))
            key = str(name) if kind and not kind.namespaced else f"{own or namespace}/{name}"
            entries.append(Entry(document, Ref(str(value_at(body, "kind")), key), bool(kind), origin, place, uses))
        return entries


def _is_hook_of_other_phases(body: Any) -> bool:
    """Such an object is rendered with the rest, and an install or an upgrade does not create it."""
    hooks = filter(None, (value_at(body, "metadata", "annotations", key) for key in _HOOKS))
    phases = {phase.strip() for hook in hooks for phase in str(hook).split(",")}
    return bool(phases) and phases <= _OTHER_PHASES


def _is_meant(body: Any) -> bool:
    """Returns whether a document is meant for a cluster. Values can have a `metadata`, and tools' settings a kind."""
    has_name = isinstance(value_at(body, "metadata", "name"), str)
    return watched_kind(body) is not None or (has_name and (is_manifest(body) or "spec" in body or "kind" in body))
