"""From files to the objects that the pipeline reads, with every problem and the place that it is in."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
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
from pkg.tools.manifests.sources import ChartOptions, Source, sources_under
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


@dataclass
class Manifests:
    objects: dict[Ref, Manifest] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    refused: dict[Ref, Manifest] = field(default_factory=dict)  # by the API server's rules; each has its findings
    others: dict[Ref, Other] = field(default_factory=dict)
    has_chart: bool = False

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


def read_manifests(
    names: Sequence[str], namespace: str, charts: ChartOptions | None = None, *, may_be_empty: bool = False
) -> Manifests:
    reader = _Reader(namespace)
    for name in names:
        sources = sources_under(name, namespace, charts or ChartOptions())
        if not sources and not may_be_empty:
            reader.complain(name, 0, "it has no .yaml, .yml or .json file", "Name another folder")
        for source in sources:
            reader.read(source)
    return reader.result


def manifests_of(label: str, data: bytes) -> Manifests:
    reader = _Reader("default")
    reader.read(Source(label, lambda: data))
    return reader.result


class _Reader:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._rendered: set[str] = set()
        self.result = Manifests()

    def complain(self, file: str, line: int, wrong: str, remedy: str, blocking: bool = True) -> None:
        self.result.findings.append(Finding(Problem(Ref("", ""), "", wrong, remedy, blocking), file, line))

    def read(self, source: Source) -> None:
        label = source.label
        count = 0
        self.result.has_chart |= source.tool == "helm"
        if source.tool:
            self._rendered.add(label)
        try:
            for document in read_documents(source.read()):
                for body in _objects(document):
                    count += 1
                    self._take(body, label, source.only_manifests)
        except Unreadable as error:
            self.complain(label, error.line, error.wrong, error.remedy)
        else:
            if not count:
                self.complain(label, 0, "it holds no object", "Check what wrote it", blocking=False)

    def _take(self, source: Any, file: str, must_be_manifest: bool) -> None:
        """Validates one object, and files it under `objects`, `refused` or `others`."""
        line = getattr(source, "line", 1)
        kind_name, version = (source.get(key) if isinstance(source, dict) else None for key in ("kind", "apiVersion"))
        if not (isinstance(kind_name, str) and isinstance(version, str)):
            # A folder may hold a chart's values or a kustomization as well.
            meant = must_be_manifest or (isinstance(source, dict) and "metadata" in source)
            self.complain(file, line, "a document has no apiVersion and kind", "Add them, or remove it", blocking=meant)
            return
        kind = _KINDS.get(kind_name)
        group, _, release = version.rpartition("/")
        our_group = kind.api_version.rpartition("/")[0] if kind else None
        if kind is None and (meant_kind := _misspelt(kind_name, version)):
            self.complain(file, line_of(source, ["kind"]), f"there is no kind {kind_name!r}", f"Write {meant_kind}")
            return
        if kind is None or group not in (our_group, "extensions"):
            name, namespace = (value_at(source, "metadata", key) for key in ("name", "namespace"))
            self.result.others[Ref(kind_name, f"{namespace or self._namespace}/{name}")] = Other(source, file)
            return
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
            "namespace": str(metadata.get("namespace") or self._namespace) if kind.namespaced else "",
        }
        manifest = Manifest(kind, body | {"metadata": metadata | place}, file, source)
        for path, wrong, remedy in refusals:
            self.result.findings.append(
                Finding(Problem(manifest.ref, field_name(path), wrong, remedy), file, line_of(source, path))
            )
        if refusals:
            self.result.refused[manifest.ref] = manifest
        else:
            self._add(manifest, line)

    def _add(self, manifest: Manifest, line: int) -> None:
        earlier = self.result.objects.get(manifest.ref)
        if earlier and earlier.body != manifest.body:
            wrong = f"it replaces the one in {earlier.file}:{line_of(earlier.source, [])}"
            # Two overlays are for two clusters, and a plan of their mixture would be of neither.
            mixes = earlier.file != manifest.file and {earlier.file, manifest.file} <= self._rendered
            remedy = "Plan each overlay or chart by itself" if mixes else "Keep one"
            problem = Problem(manifest.ref, "metadata.name", wrong, remedy, blocking=mixes)
            self.result.findings.append(Finding(problem, manifest.file, line))
        self.result.objects[manifest.ref] = manifest


def value_at(body: Any, *path: str) -> Any:
    """Returns the value at a path in an object that has not been validated, or None."""
    for name in path:
        body = body.get(name) if isinstance(body, dict) else None
    return body


def _misspelt(name: str, version: str) -> str | None:
    """Returns the kind that differs from this name only in case, spacing or look-alike letters."""
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", name))).lower()
    return next((real for real, kind in _KINDS.items() if (real.lower(), kind.api_version) == (letters, version)), None)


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
        yield Refusal(_path(where), wrong[0].lower() + wrong[1:].replace("`", ""), "Correct it")
