"""botocore's sessions and clients: for the real account, for an assumed role, and for a sandbox."""

import copy
import functools
import os
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import botocore.configprovider
import botocore.session
from botocore.config import Config
from botocore.credentials import CredentialProvider, CredentialResolver, DeferredRefreshableCredentials
from botocore.exceptions import UnknownRegionError

from pkg.aws.models import LeanLoader
from pkg.aws.tls import share_context

# These have one endpoint for all regions of the standard partition.
_ONLY_REGIONS = {"shield": "us-east-1", "globalaccelerator": "us-west-2"}


@dataclass(frozen=True)
class Connection:
    region: str
    endpoints: Mapping[str, str] = field(default_factory=dict)
    retries: int = 2  # botocore waits up to 1 s and then up to 2 s; longer waits belong to the queue
    # Answers every request in this process. The session then takes nothing from the environment.
    transport: Callable[..., Any] | None = None
    cluster_name: str = ""


def configured_region() -> str | None:
    return os.environ.get("AWS_REGION") or botocore.session.get_session().get_config_variable("region")


def _isolated_session() -> botocore.session.Session:
    session = botocore.session.Session()
    store = session.get_component("config_store")
    for name, (_, _, default, _) in session.SESSION_VARIABLES.items():
        store.set_config_provider(name, botocore.configprovider.ConstantProvider(default))
    for name in ("config_file", "credentials_file"):
        store.set_config_variable(name, os.devnull)
    session.set_credentials("sandbox", "sandbox")
    return session


@functools.cache
def _shared_models(search_path: str | None) -> LeanLoader:
    """Returns the one loader that all sessions share.

    Otherwise each assumed role would parse and keep its own copy of the services' models.
    """
    return LeanLoader(search_path)


class _Refreshing(CredentialProvider):
    def __init__(self, refresh: Callable[[], Any]) -> None:
        self._refresh = refresh

    def load(self) -> DeferredRefreshableCredentials:
        return DeferredRefreshableCredentials(self._refresh, "assume-role")


class Clients:
    """Creates each client on first use: one costs a tenth of a second and megabytes."""

    def __init__(
        self,
        connection: Connection,
        hooks: Mapping[str, Callable[..., Any]],
        credentials: Callable[[], Any] | None = None,
    ) -> None:
        self._connection = connection
        self._hooks = hooks
        self._is_isolated = bool(connection.transport) and not credentials
        core = _isolated_session() if self._is_isolated else botocore.session.Session()
        if credentials:
            core.register_component("credential_provider", CredentialResolver([_Refreshing(credentials)]))
        self._session = core
        core.register_component("data_loader", _shared_models(core.get_config_variable("data_path")))
        # botocore would trust only its own bundle, and so not a proxy whose CA has been added to the system's.
        self._ca_bundle = core.get_config_variable("ca_bundle") or ssl.get_default_verify_paths().cafile
        if self._ca_bundle:
            core.set_config_variable("ca_bundle", self._ca_bundle)  # for the client that botocore gets credentials with
        self._lock = threading.Lock()
        self._clients: dict[str, Any] = {}

    def __getitem__(self, service: str) -> Any:
        if service not in self._clients:
            with self._lock:
                if service not in self._clients:
                    self._clients[service] = self._create(service)
        return self._clients[service]

    def in_other_regions(self, service: str) -> dict[str, "Clients"]:
        """Returns, for each other Region of the partition that has the service, clients with the same credentials."""
        own_region = self._connection.region
        try:
            partition = self._session.get_partition_for_region(own_region)
        except UnknownRegionError:
            return {}
        by_region = {}
        for region in self._session.get_available_regions(service, partition):
            if region != own_region:
                clients = by_region[region] = copy.copy(self)
                clients._connection, clients._clients = replace(self._connection, region=region), {}
        return by_region

    def forget(self, service: str) -> None:
        """Drops a client. One that was made while there were no credentials never looks for them again."""
        self._clients.pop(service, None)

    def _create(self, service: str) -> Any:
        connection = self._connection
        config = Config(
            retries={"mode": "standard", "total_max_attempts": connection.retries + 1},
            connect_timeout=3,
            read_timeout=20,
            max_pool_connections=32,
            user_agent_extra="lbc",
        )
        if connection.transport:
            config = config.merge(Config(ignore_configured_endpoint_urls=True))  # type: ignore[call-arg]
        if self._is_isolated and service == "elbv2":
            # A large plan is mostly these calls. Signing takes a tenth of its time, and the sandbox checks none.
            config = config.merge(Config(signature_version=botocore.UNSIGNED))
        region = _ONLY_REGIONS.get(service, connection.region)
        create: Any = self._session.create_client
        endpoint = connection.endpoints.get(service)
        client = create(service, region_name=region, endpoint_url=endpoint, config=config, verify=self._ca_bundle)
        share_context(client, self._ca_bundle)
        for event, hook in self._hooks.items():
            client.meta.events.register(event, hook)
        return client
