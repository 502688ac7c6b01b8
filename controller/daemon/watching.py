"""The caches and their informers. It imports little, so the first lists can start before the rest loads."""

from typing import Any

from controller.daemon.options import Options
from pkg.k8s.client import Client
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.pods import POD
from pkg.runtime.cache import Cache, Caches
from pkg.runtime.informer import Informer
from pkg.runtime.pod_informer import PodInformer
from pkg.watched_kinds import watched_kinds


class Watching:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._client: Client | None = None
        self.caches = Caches(watched_kinds(options.settings))
        self.informers: list[Informer[Any]] = []

    def start(self) -> Client:
        """Starts the informers, unless they are running, and returns their client."""
        if self._client is None:
            self._client = Client(self._options.kubeconfig, read_only=self._options.dry_run)
            for cache in self.caches:
                self.informers.append(self._informer(self._client, cache))
                self.informers[-1].start()
        return self._client

    def _informer(self, client: Client, cache: Cache[Any]) -> Informer[Any]:
        settings = self._options.settings
        if cache.kind is POD and not settings.watch_namespace:
            return PodInformer(client, self.caches, endpoints_kind(settings.enable_endpoint_slices))
        return Informer(client, cache, settings.watch_namespace)
