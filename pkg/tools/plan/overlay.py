"""A real cluster as it would be with some manifests applied. Nothing is written to it."""

import contextlib
from dataclasses import replace
from typing import Any

import msgspec

from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.core import SECRET
from pkg.k8s.meta import Json, Kind, Object, Ref, split_key
from pkg.k8s.names import InvalidName, ObjectName, is_dns_subdomain
from pkg.k8s.pods import POD
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.tools.manifests.applying import applied, merged_as_applied
from pkg.tools.manifests.opaque import plural_of
from pkg.tools.manifests.reading import Manifest, Manifests


class Overlay:
    """It stands in for the client, so that the Secrets among the manifests are read in place of the stored ones."""

    def __init__(self, client: Client, caches: Caches, settings: Settings) -> None:
        self._client = client
        self._caches = caches
        self._settings = settings
        self._secrets: dict[str, Manifest] = {}
        self.secrets_read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def load(self, manifests: Manifests) -> None:
        self._secrets = {manifest.ref.key: manifest for manifest in manifests.of(SECRET)}
        for ref, manifest in manifests.objects.items():
            if manifest.kind in self._caches and manifest.kind is not POD:
                cache = self._caches[manifest.kind]
                cache.observe(self._applied(manifest, self._stored(manifest.kind, ref) if cache.get(ref.key) else None))

    def get(self, kind: Kind[Any], name: ObjectName) -> Any:
        if kind is SECRET:
            self.secrets_read.add(str(name))
            if manifest := self._secrets.get(str(name)):
                return self._applied(manifest, self._stored(kind, manifest.ref))
        return self._client.get(kind, name)

    def would_change(self, ref: Ref, body: Json) -> bool:
        """Returns whether applying would change the spec of an object of a kind that we do not watch.

        One that cannot be read counts as changing.
        """
        with contextlib.suppress(ApiError, InvalidName):
            is_plain = all(map(is_dns_subdomain, body["apiVersion"].split("/")))
            if is_plain and (stored := self._stored(Kind(Object, body["apiVersion"], plural_of(body) or ""), ref)):
                return merged_as_applied(stored, body).get("spec") != stored.get("spec")
        return True

    def _stored(self, kind: Kind[Any], ref: Ref) -> Json | None:
        """Reads the whole object from the API server, since the caches keep no record of what was last applied."""
        try:
            stored: Json = msgspec.json.decode(
                self._client.request("GET", kind.path_of(ObjectName(*split_key(ref.key))))
            )
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return stored

    def _applied(self, manifest: Manifest, stored: Json | None) -> Any:
        if stored:
            manifest = replace(manifest, body=merged_as_applied(stored, manifest.body))
        return manifest.kind.decode(msgspec.json.encode(applied(manifest, stored, self._settings)))
