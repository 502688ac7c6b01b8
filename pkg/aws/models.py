"""botocore's data, cut down to what we call.

That saves 20% of the CPU and 24% of the memory of a restart with 200 Ingresses.
"""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import botocore.loaders
import msgspec

from pkg.aws.operations import OPERATIONS
from pkg.k8s.meta import Json

# botocore calls STS by itself for credentials, with operations that we do not list.
_TRIMMED = OPERATIONS.keys() - {"sts"}
_Undecoded = dict[str, msgspec.Raw]


class LeanLoader(botocore.loaders.Loader):
    def __init__(self, search_path: str | None = None) -> None:
        paths = botocore.loaders.create_loader(search_path).search_paths
        super().__init__(paths, _TrimmingFileLoader(), include_default_search_paths=False)

    def list_available_services(self, type_name: str) -> list[str]:
        """botocore would look into each of some 400 folders, only to check the name of one."""
        return os.listdir(self.BUILTIN_DATA_PATH)


class _TrimmingFileLoader(botocore.loaders.JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        path = Path(file_path)
        plain, packed = path.with_name(f"{path.name}.json"), path.with_name(f"{path.name}.json.gz")
        if path.name == "service-2" and path.parents[1].name in _TRIMMED and packed.exists():
            return _service(_undecoded(gzip.decompress(packed.read_bytes())), OPERATIONS[path.parents[1].name])
        if path.name == "endpoints" and plain.exists():
            return _without_services(_undecoded(plain.read_bytes()))
        return super().load_file(file_path)


def _undecoded(data: bytes) -> _Undecoded:
    return msgspec.json.decode(data, type=_Undecoded)


def _service(model: _Undecoded, called: frozenset[str]) -> Json:
    every_operation = msgspec.json.decode(model.pop("operations"), type=_Undecoded)
    every_shape = msgspec.json.decode(model.pop("shapes"), type=_Undecoded)
    operations = {name: _without_text(msgspec.json.decode(every_operation[name])) for name in called}
    shapes: Json = {}
    needed = list(_shapes_named(operations))
    while needed:
        if (name := needed.pop()) not in shapes:
            shapes[name] = _without_text(msgspec.json.decode(every_shape[name]))
            needed += _shapes_named(shapes[name])
    return {key: msgspec.json.decode(raw) for key, raw in model.items()} | {"operations": operations, "shapes": shapes}


def _without_text(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_text(inner) for key, inner in value.items() if key != "documentation" or isinstance(inner, dict)
    }


def _shapes_named(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("shape"), str):
            yield value["shape"]
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _shapes_named(inner)


def _without_services(endpoints: _Undecoded) -> Json:
    """Of the hundreds of services, only ours and those that give credentials."""
    prefixes = {"elasticloadbalancing", "tagging", "sso", "portal.sso", "oidc", "signin", *OPERATIONS}
    partitions = []
    for partition in msgspec.json.decode(endpoints["partitions"], type=list[_Undecoded]):
        services = msgspec.json.decode(partition.pop("services"), type=_Undecoded)
        kept = {name: msgspec.json.decode(raw) for name, raw in services.items() if name in prefixes}
        partitions.append({key: msgspec.json.decode(raw) for key, raw in partition.items()} | {"services": kept})
    return {"partitions": partitions, "version": msgspec.json.decode(endpoints["version"])}
