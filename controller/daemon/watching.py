"""The caches and their informers. It imports little, so the first lists can start before the rest loads."""

from typing import Any

from controller.daemon.options import Options
from pkg.k8s.client import Client
from pkg.runtime.cache import Caches
from pkg.runtime.informer import Informer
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
                self.informers.append(Informer(self._client, cache, self._options.settings.watch_namespace))
                self.informers[-1].start()
        return self._client
