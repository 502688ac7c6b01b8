"""The steps of `lbc history`. A user who may read only one namespace's Events gets those, and is told."""

from collections.abc import Callable

from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.meta import Json
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.tools.directory import UNNAMED, Directory
from pkg.tools.history.events import read_records
from pkg.tools.history.report import history_document
from pkg.tools.history.scope import scope_of
from pkg.tools.plan.live import Cluster
from pkg.tools.subjects import Subject


def search(
    client: Client,
    read_cluster: Callable[[], Cluster],
    subject: Subject,
    since: float,
    namespace: str,
    progress: Callable[[str], None],
) -> Json:
    """Raises ApiError if no Events can be read."""
    gaps = []
    try:
        records = read_records(client, "", progress)
    except ApiError as error:
        if error.status != 403:
            raise
        records = read_records(client, namespace, progress)
        gaps.append(f"You may not list all Events, so changes that are recorded outside {namespace} are missing.")
    progress("Reading the cluster")
    try:
        cluster = read_cluster()
        caches, settings = cluster.caches, cluster.options.settings
    except ApiError as error:
        caches, settings = Caches([]), Settings(UNNAMED, "")
        gaps.append(f"Changes to what it shares with others may be missing, since the cluster cannot be read: {error}.")
    scope = scope_of(subject, records.readable, caches, Directory(caches, settings))
    return history_document(str(subject), since, records, scope, gaps)
