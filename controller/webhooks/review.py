"""What a webhook's handler is given, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pkg.aws.client import Aws
from pkg.k8s.meta import Json
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches


@dataclass(frozen=True)
class Review:
    operation: str  # CREATE or UPDATE
    namespace: str
    object: Json
    old_object: Json | None = None
    dry_run: bool = False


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
    kubernetes_minor: int


Handler = Callable[[Review, Admission], Verdict]
