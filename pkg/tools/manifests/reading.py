"""From documents to the objects that the pipeline reads, with every problem and the place that it is in."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from pkg.gateway.flavours import ALB, NLB
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import NAMESPACE, SECRET, SERVICE
from pkg.k8s.gateway import BACKEND_TLS_POLICY, LISTENER_SET
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS, INGRESS_CLASS_PARAMS
from pkg.k8s.meta import Json, Kind, Ref
from pkg.k8s.pods import POD
from pkg.model.problems import Problem
from pkg.tools.manifests import validation
from pkg.tools.manifests.documents import Unreadable, line_of, read_documents
from pkg.tools.manifests.memory_api import key_of
from pkg.tools.manifests.schema import Path, Refusal
from pkg.tools.manifests.workloads import WORKLOADS

_OURS: list[Kind[Any]] = [INGRESS, INGRESS_CLASS, INGRESS_CLASS_PARAMS, BINDING, SERVICE, NAMESPACE, SECRET, POD]
_FOR_GATEWAYS: list[Kind[Any]] = [*ALB.needs, *NLB.needs, LISTENER_SET, BACKEND_TLS_POLICY]
_KINDS = {kind.name: kind for kind in (*_OURS, *WORKLOADS, *_FOR_GATEWAYS, GLOBAL_ACCELERATOR)}
_SERVED_TOO = {
    "gateway.networking.k8s.io": ("v1", "v1beta1"),
    "gateway.k8s.aws": ("v1", "v1beta1"),
    "elbv2.k8s.aws": ("v1alpha1",),
}


@dataclass(frozen=True)
class Finding:
    """A problem with its place. One of a whole file has no object."""

    problem: Problem
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class Document:
    """What may be an object. It has not been validated."""

    body: Any
    file: str
    namespace: str = "default"  # if it names none
    must_be_manifest: bool = True  # false in a file that was merely found in a folder
    is_rendered: bool = False


@dataclass(frozen=True)
class Manifest:
    kind: Kind[Any]
    body: Json
    file: str
    source: Json  # as it was read, with its lines

    @property
    def ref(self) -> Ref:
        return Ref(self.kind.name, key_of(self.body))


@dataclass(frozen=True)
class Other:
    """An object of a kind that the controller does not read."""

    body: Json
    file: str
    rival_file: str | None = None  # of an earlier one with the same name and other content


@dataclass
class Manifests:
    objects: dict[Ref, Manifest] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    refused: dict[Ref, Manifest] = field(default_factory=dict)  # by the API server's rules; each has its findings
    others: dict[Ref, Other] = field(default_factory=dict)
    partly_seen: frozenset[str] = frozenset()  # namespaces to which a chart or repository from elsewhere adds objects

    def of(self, kind: Kind[Any]) -> list[Manifest]:
        return [manifest for manifest in self.objects.values() if manifest.kind is kind]

    def locate(self, problem: Problem) -> Finding:
        """Finds the file and line of a problem's field.

        The field may name another object, as in "annotation x of Service shop/web". Then the place is in that object.
        """
        text, _, other = problem.field.partition(" of ")
        kind, _, key = other.partition(" or ")[0].partition(" ")
        manifest = self.objects.get(Ref(kind, key)) or self.objects.get(problem.object)
        if manifest is None:
            return Finding(problem)
        path: Path = ["metadata", "annotations", text.removeprefix("annotation ")]
        if not text.startswith("annotation "):
            path = _path(text)
        return Finding(problem, manifest.file, line_of(manifest.source, path))


def _path(text: str) -> Path:
    return [int(part) if part.isdecimal() else part for part in re.findall(r"\w+", text)]


def field_name(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def objects_in(data: bytes) -> Iterator[Any]:
    for document in read_documents(data, lenient=True):
        yield from _objects(document)


def is_manifest(body: Any) -> bool:
    return all(isinstance(value_at(body, key), str) for key in ("kind", "apiVersion"))


def watched_kind(body: Any) -> Kind[Any] | None:
    """Returns the object's kind, if it is one that a plan reads, even misspelt."""
    if not is_manifest(body):
        return None
    kind = _KINDS.get(body["kind"]) or _KINDS.get(_misspelt(body["kind"], body["apiVersion"]) or "")
    group = body["apiVersion"].rpartition("/")[0]
    return kind if kind and group in (kind.api_version.rpartition("/")[0], "extensions") else None


def manifests_from(documents: Iterable[Document]) -> Manifests:
    reader = _Reader()
    for document in documents:
        reader.take(document)
    return reader.result


def manifests_of(label: str, data: bytes) -> Manifests:
    try:
        return manifests_from(Document(body, label) for body in objects_in(data))
    except Unreadable as error:
        return Manifests(findings=[Finding(Problem(Ref("", ""), "", error.wrong, error.remedy), label, error.line)])


class _Reader:
    def __init__(self) -> None:
        self.result = Manifests()

    def complain(self, file: str, line: int, wrong: str, remedy: str, blocking: bool = True) -> None:
        self.result.findings.append(Finding(Problem(Ref("", ""), "", wrong, remedy, blocking), file, line))

    def take(self, document: Document) -> None:
        """Validates one object, and files it under `objects`, `refused` or `others`."""
        source, file = document.body, document.file
        kind = watched_kind(source)
        if not is_manifest(source):
            # A folder may hold a chart's values or a kustomization as well.
            meant = document.must_be_manifest or (isinstance(source, dict) and "metadata" in source)
            line = getattr(source, "line", 1)
            self.complain(file, line, "a document has no apiVersion and kind", "Add them, or remove it", blocking=meant)
        elif kind is None:
            self._take_other(document)
        elif kind.name != source["kind"]:
            self.complain(file, line_of(source, ["kind"]), f"there is no kind {source['kind']!r}", f"Write {kind.name}")
        else:
            self._take_watched(kind, document)

    def _take_other(self, document: Document) -> None:
        source = document.body
        name, namespace = (value_at(source, "metadata", key) for key in ("name", "namespace"))
        ref = Ref(source["kind"], f"{namespace or document.namespace}/{name}")
        earlier = self.result.others.get(ref)
        rival_file = None
        if earlier:
            rival_file = earlier.rival_file if earlier.body == source else earlier.file
        self.result.others[ref] = Other(source, document.file, rival_file)

    def _take_watched(self, kind: Kind[Any], document: Document) -> None:
        source, file, version = document.body, document.file, document.body["apiVersion"]
        group, _, release = version.rpartition("/")
        if kind is SECRET and "sops" in source:  # encrypted, and so as unknown as one that is kept elsewhere
            return
        body = validation.without_nulls(source)
        refusals = [*validation.metadata_refusals(body)]
        if version != kind.api_version and release not in _SERVED_TOO.get(group, ()):
            refusals.append(
                Refusal(["apiVersion"], f"{version} is not served", f"Use {kind.api_version}, and its fields")
            )
        else:
            refusals += validation.field_refusals(body)
        # Each check relies on those before it having passed.
        if not refusals:
            refusals += _type_refusals(kind, body)
        if not refusals:
            refusals += validation.spec_refusals(body)
        metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
        place = {
            "name": str(metadata.get("name", "?")),
            "namespace": str(metadata.get("namespace") or document.namespace) if kind.namespaced else "",
        }
        manifest = Manifest(kind, body | {"metadata": metadata | place}, file, source)
        for path, wrong, remedy in refusals:
            self.result.findings.append(
                Finding(Problem(manifest.ref, field_name(path), wrong, remedy), file, line_of(source, path))
            )
        is_ambiguous = self._has_key_twice(manifest, document)
        if refusals or is_ambiguous:
            self.result.refused[manifest.ref] = manifest
        else:
            self._add(manifest)

    def _has_key_twice(self, manifest: Manifest, document: Document) -> bool:
        """Charts often give a label twice, and Helm takes the later. In a file that a person wrote, it is a slip."""
        repeated = getattr(document.body, "repeated", None)
        if not repeated or manifest.kind in WORKLOADS:
            return False
        key, line = repeated
        problem = Problem(manifest.ref, "", f"the key {key} is given twice", "Remove one", not document.is_rendered)
        self.result.findings.append(Finding(problem, document.file, line))
        return problem.blocking

    def _add(self, manifest: Manifest) -> None:
        earlier = self.result.objects.get(manifest.ref)
        if earlier and earlier.body != manifest.body:
            wrong = f"it replaces the one in {earlier.file}:{line_of(earlier.source, [])}"
            problem = Problem(manifest.ref, "metadata.name", wrong, "Keep one", blocking=False)
            self.result.findings.append(Finding(problem, manifest.file, line_of(manifest.source, [])))
        self.result.objects[manifest.ref] = manifest


def value_at(body: Any, *path: str) -> Any:
    """Returns the value at a path in an object that has not been validated, or None."""
    for name in path:
        body = body.get(name) if isinstance(body, dict) else None
    return body


def _misspelt(name: str, version: str) -> str | None:
    """Returns the kind that differs from this name only in case, spacing or look-alike letters."""
    letters = letters_of(name)
    return next((real for real, kind in _KINDS.items() if (real.lower(), kind.api_version) == (letters, version)), None)


def letters_of(kind: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", kind))).lower()


def _objects(document: Any) -> Iterator[Any]:
    """Yields the objects of a document, with lists flattened."""
    if isinstance(document, list):
        for entry in document:
            yield from _objects(entry)
    elif isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        # The API server's own lists leave the kind off their items.
        implied = {"kind": document["kind"].removesuffix("List"), "apiVersion": document.get("apiVersion")}
        for entry in _objects(document["items"]):
            if isinstance(entry, dict) and implied["kind"]:
                entry.update(implied | entry)
            yield entry
    elif document not in (None, {}):
        yield document


def _type_refusals(kind: Kind[Any], body: Json) -> Iterator[Refusal]:
    try:
        kind.decode(msgspec.json.encode({key: value for key, value in body.items() if key != "status"}))
    except (msgspec.ValidationError, OverflowError) as error:
        wrong, _, where = str(error).partition(" - at `$")
        remedy = "Give a number, without quotes" if wrong == "Expected `int`, got `str`" else "Correct it"
        yield Refusal(_path(where), wrong[0].lower() + wrong[1:].replace("`", ""), remedy)
