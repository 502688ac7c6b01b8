"""What every object has: metadata, a key, and a description of its kind."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec

from pkg.k8s.names import ObjectName, checked_namespace

STATUS_ANNOTATION = "lbc/status"
RESYNC_ANNOTATION = "lbc/resync"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

Json = dict[str, Any]


class Struct(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Holds only the fields that we read. Writes are therefore patches, never whole objects."""


class Meta(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    unreadable: str = ""  # why part of the object could not be decoded; set by `decoding`, never by the server

    def __post_init__(self) -> None:
        self.annotations.pop(_LAST_APPLIED, None)  # a second copy of the whole object


class Ref(Struct, frozen=True, order=True):
    """Names an object."""

    kind: str
    key: str

    @property
    def namespace(self) -> str:
        return split_key(self.key)[0]

    @property
    def name(self) -> str:
        return split_key(self.key)[1]

    def __bool__(self) -> bool:
        return bool(self.kind)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"

    @classmethod
    def parse(cls, text: str) -> "Ref":
        """Reads what `str` has written, as the stored state has it."""
        kind, _, key = text.partition(" ")
        return cls(kind, key)


class Object(Struct, frozen=True):
    KIND: ClassVar[str]
    metadata: Meta

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> str:
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name

    @property
    def object_name(self) -> ObjectName:
        return ObjectName(self.namespace, self.name)

    @property
    def unreadable(self) -> bool:
        return bool(self.metadata.unreadable)

    @property
    def ref(self) -> Ref:
        return Ref(self.KIND, self.key)

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def intent(self) -> object:
        """What a reconciler can depend on. A change to anything else, such as what we report, wakes nobody."""
        meta = self.metadata
        annotations = {key: value for key, value in meta.annotations.items() if key != STATUS_ANNOTATION}
        return meta.uid, meta.generation, meta.labels, annotations, meta.finalizers, self.deleting, self.body()

    def body(self) -> list[object]:
        """All but its metadata and status."""
        return [getattr(self, name) for name in self.__struct_fields__ if name not in ("metadata", "status")]


T = TypeVar("T", bound=Object)


class Page(NamedTuple):
    """Part of a list."""

    items: Iterable[Any]
    version: str
    token: str  # asks for the next part


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    type: type[T]
    api_version: str
    plural: str
    namespaced: bool = True
    indexes: Mapping[str, Callable[[T], Iterable[str]]] = field(default_factory=dict)
    # A kind that is kept in another shape than it arrives in names the wire type, and what converts it.
    wire: Any = None
    slim: Callable[[Any], T] = lambda decoded: decoded
    protobuf: Callable[[bytes], Page] | None = None  # for a kind whose lists are long
    optional: bool = False  # all else works without its CRD

    @property
    def name(self) -> str:
        return self.type.KIND

    @property
    def wire_type(self) -> Any:
        return self.wire or self.type

    @cached_property
    def decoder(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(self.wire_type)

    def decode(self, data: bytes | msgspec.Raw) -> T:
        """Raises if the object does not fit our type. `decoding.read_object` does not."""
        return self.slim(self.decoder.decode(data))

    def path(self, namespace: str = "") -> str:
        """The URL path of the objects in one namespace, or in all."""
        root = "api" if self.api_version == "v1" else "apis"
        scope = f"namespaces/{checked_namespace(namespace)}" if namespace and self.namespaced else ""
        return "/" + "/".join(filter(None, [root, self.api_version, scope, self.plural]))

    def path_of(self, name: ObjectName) -> str:
        return f"{self.path(name.namespace)}/{name.name}"


def split_key(key: str) -> tuple[str, str]:
    """The namespace, which may be empty, and the name."""
    namespace, _, name = key.rpartition("/")
    return namespace, name


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(stamp: str | None) -> float:
    """A time that is absent, or outside the calendar (the API server stores the year 0), counts as long ago."""
    try:
        return datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:
        return 0.0


class Requirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.key in labels) == (self.operator == "Exists")
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return False  # selectors guard classes and listeners, so a misspelt operator must admit nobody


class LabelSelector(Struct, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(r.matches(labels) for r in self.match_expressions)


class Condition(Struct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str | None = None
