"""The inputs of a migration, from a cluster that is only read."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.core import NAMESPACE, SERVICE
from pkg.k8s.gateway_settings import GROUP_CONFIGURATION
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS, INGRESS_CLASS_PARAMS
from pkg.k8s.meta import Json, Kind
from pkg.tools.manifests.reading import Manifest, Manifests
from pkg.tools.manifests.validation import without_nulls

_KINDS: list[Kind[Any]] = [INGRESS, SERVICE, INGRESS_CLASS, INGRESS_CLASS_PARAMS, NAMESPACE, GROUP_CONFIGURATION]
_DISPENSABLE: list[Kind[Any]] = [NAMESPACE, GROUP_CONFIGURATION]  # upstream's tool needs no right to read them


def read_cluster(client: Client, namespaces: Sequence[str], also: Sequence[Kind[Any]] = ()) -> Manifests:
    """Reads the Ingresses of these namespaces, or with none of all, and the objects that they depend on."""
    manifests = Manifests()
    for kind in (*_KINDS, *also):
        for namespace in namespaces if namespaces and kind.namespaced else [""]:
            for listed in _items(client, kind, namespace):
                body = without_nulls(listed) | {"kind": kind.name}
                if "deletionTimestamp" not in body["metadata"]:
                    manifest = Manifest(kind, body, "", body)
                    manifests.objects[manifest.ref] = manifest
    return manifests


def _items(client: Client, kind: Kind[Any], namespace: str) -> list[Json]:
    try:
        return list(msgspec.json.decode(client.request("GET", kind.path(namespace), seconds=120))["items"])
    except ApiError as error:
        if error.status == 404 or (error.status == 403 and kind in _DISPENSABLE):
            return []
        raise
