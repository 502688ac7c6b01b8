"""The objects that a migration writes, with the names that upstream's tool gives them."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pkg.k8s import gateway, gateway_settings
from pkg.k8s.meta import Json

CLASS_NAME = "aws-alb"
ORIGIN_TAG = "gateway.k8s.aws/migrated-from"


def name_for(namespace: str, name: str, suffix: str) -> str:
    digest = hashlib.sha256(f"{namespace}/{name}/{suffix}".encode()).hexdigest()[:10]
    return f"{name[:8].rstrip('-.')}-{suffix[:8].rstrip('-')}-{digest}"


class Names:
    """Hands out names, and numbers those that would be the same."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()

    def take(self, namespace: str, name: str, suffix: str) -> str:
        self._counts[namespace, name, suffix] += 1
        count = self._counts[namespace, name, suffix]
        return name_for(namespace, name, suffix if count == 1 else f"{suffix}-{count}")


def compact(**fields: Any) -> Json:
    """Returns the fields that are not empty."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], (), {})}


def new_object(kind: str, namespace: str, name: str, spec: Json) -> Json:
    group = gateway_settings.GROUP if kind.endswith("Configuration") else gateway.GROUP
    return {
        "apiVersion": f"{group}/v1",
        "kind": kind,
        "metadata": compact(name=name, namespace=namespace),
        "spec": spec,
    }


def reference_to(configuration: Json) -> Json:
    return {"group": gateway_settings.GROUP, "kind": configuration["kind"], "name": configuration["metadata"]["name"]}


def pairs(attributes: Mapping[str, str] | None) -> list[Json]:
    return [{"key": key, "value": value} for key, value in sorted((attributes or {}).items())]


def own_tags(tags: Mapping[str, str], defaults: Mapping[str, str]) -> dict[str, str]:
    """Returns the tags without the default ones, which the controller adds itself."""
    return {key: value for key, value in tags.items() if defaults.get(key) != value}
