"""What a webhook's handler is given, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from pkg.aws.client import Aws
from pkg.k8s.api import Api
from pkg.k8s.decoding import read_object
from pkg.k8s.meta import Json, Kind, Meta, T
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches


@dataclass(frozen=True)
class Review:
    operation: str  # CREATE or UPDATE
    namespace: str
    object: Json
    old_object: Json | None = None
    dry_run: bool = False

    def _decode(self, kind: Kind[T], body: Json) -> T:
        metadata = body.get("metadata", {}) | ({"namespace": self.namespace} if kind.namespaced else {})
        metadata.pop("managedFields", None)  # it can be nested too deep to encode
        return read_object(kind, msgspec.json.encode(body | {"metadata": metadata}))

    def decode(self, kind: Kind[T]) -> T:
        return self._decode(kind, self.object)

    def decode_old(self, kind: Kind[T]) -> T | None:
        return self._decode(kind, self.old_object) if self.old_object else None

    def changes_nothing_judged(self, kind: Kind[T]) -> bool:
        """True for a change of finalizers or of our own status annotation, which must always be admitted."""

        def judged(obj: T) -> object:
            return replace(obj, metadata=Meta(annotations=obj.metadata.annotations)).intent()

        old = self.decode_old(kind)
        return old is not None and judged(old) == judged(self.decode(kind))


@dataclass(frozen=True)
class Verdict:
    denied: str | None = None
    patch: list[Json] = field(default_factory=list)  # a JSON patch
    warnings: list[str] = field(default_factory=list)
    check: str = ""  # which check refused, for the metrics


@dataclass(frozen=True)
class Admission:
    """What handlers may consult. The caches are synced, and the AWS client can only read."""

    settings: Settings
    caches: Caches
    aws: Aws
    api: Api  # for what has no cache
    kubernetes_minor: int


def warnings_from(problems: list[Problem]) -> list[str]:
    return [("This will not be deployed. " if problem.blocking else "") + problem.detail for problem in problems]


Handler = Callable[[Review, Admission], Verdict]
