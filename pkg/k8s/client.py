"""The API server's client.

The official library supplies configuration, credentials and the connection pool. Bodies bypass its models, which cost
eighty times the memory of ours.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from prometheus_client import Counter

from pkg.k8s.api import ApiError
from pkg.k8s.decoding import read_object
from pkg.k8s.meta import Json, Kind, T
from pkg.k8s.names import ObjectName
from pkg.k8s.tls import relax_strict_checks

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REQUESTS = Counter("rest_client_requests_total", "Requests to the API server", ["code", "host", "method"])
_CONNECT_SECONDS = 5.0
_JSON = "application/json"


class ConfigurationError(Exception):
    pass


def own_namespace() -> str | None:
    """The namespace of the pod that we run in, if we run in one."""
    with contextlib.suppress(OSError):
        return _NAMESPACE_FILE.read_text().strip()
    return None


def _configuration(kubeconfig: str | None, context: str | None) -> Any:
    from kubernetes import client, config  # slow, and `--help` and `plan` do not need it

    configuration = client.Configuration()
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=configuration)
        else:
            config.load_kube_config(kubeconfig, context, client_configuration=configuration, persist_config=False)
    except Exception as error:  # the library passes on whatever a parser, a plugin or an identity provider raises
        raise ConfigurationError(
            f"no usable Kubernetes credentials ({error}). Run in a pod, or pass --kubeconfig."
        ) from error
    configuration.retries = False
    configuration.keep_alive = True
    configuration.connection_pool_maxsize = 32
    configuration.proxy = (
        configuration.proxy
    )  # once set, it is no longer looked up in the environment for every request
    return configuration


class Stream:
    """The lines of one watch."""

    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        try:
            for chunk in self._response.stream(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from filter(None, lines)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"the watch broke: {error}") from error
        finally:
            self._response.close()

    def interrupt(self) -> None:
        """Wake the reader from another thread; close() would block until the watch ends."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            self._response.shutdown()


class Client:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None, *, read_only: bool = False) -> None:
        from kubernetes.client.rest import RESTClientObject

        self._read_only = read_only
        self._configuration = _configuration(kubeconfig, context)
        self._host = self._configuration.host.partition("://")[2]
        self._pool: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager
        if self._configuration.verify_ssl and self._configuration.ssl_ca_cert:
            relax_strict_checks(self._pool)

    def _open(
        self, method: str, path: str, body: Json | None, headers: dict[str, str], seconds: float
    ) -> urllib3.BaseHTTPResponse:
        # An access review is a question, though it is posted.
        if self._read_only and method != "GET" and not path.startswith("/apis/authorization.k8s.io/"):
            raise ApiError(405, f"this client can only read, and was asked to {method} {path}")
        headers = {"Accept": _JSON, "User-Agent": "lbc"} | headers
        try:
            # Asking each time is what refreshes a rotated token file or an exec plugin's token.
            headers |= {a["key"]: a["value"] for a in self._configuration.auth_settings().values() if a["value"]}
            response = self._pool.urlopen(
                method,
                self._configuration.host + path,
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, seconds), read=seconds),
                preload_content=False,
                redirect=False,
            )
            _REQUESTS.labels(response.status, self._host, method).inc()
            if response.status >= 300:
                raise ApiError(response.status, _reason(response))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            _REQUESTS.labels("<error>", self._host, method).inc()
            raise ApiError(0, f"the API server did not answer {method} {path.partition('?')[0]}: {error}") from error
        return response

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Mapping[str, str | int] | None = None,
        content_type: str = _JSON,
        seconds: float = 20,
        protobuf: bool = False,
    ) -> bytes:
        """Returns the body of the answer, or raises ApiError. With `protobuf`, the server may still choose JSON."""
        target = f"{path}?{urlencode(query)}" if query else path
        # The server compresses only a long answer. To inflate it costs us less than to receive it whole.
        headers = {"Content-Type": content_type, "Accept-Encoding": "gzip"}
        if protobuf:
            headers["Accept"] = f"application/vnd.kubernetes.protobuf, {_JSON}"
        response = self._open(method, target, body, headers, seconds)
        try:
            return response.read()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"the answer to {method} {path} broke off: {error}") from error

    def watch(self, path: str, query: Mapping[str, str | int], silence: float) -> Stream:
        """Opens a watch.

        It fails after `silence` seconds without a byte, which is the only way to notice a dead connection.
        """
        return Stream(self._open("GET", f"{path}?{urlencode(query)}", None, {}, silence))

    def serves(self, kind: Kind[Any]) -> bool:
        """Whether the kind's CRD is installed."""
        try:
            api_group = msgspec.json.decode(self.request("GET", kind.path().rpartition("/")[0]))
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return any(resource["name"] == kind.plural for resource in api_group["resources"])

    def minor_version(self) -> int:
        minor = msgspec.json.decode(self.request("GET", "/version"))["minor"]
        return int(minor.rstrip("+"))

    def drop_idle_connections(self) -> None:
        """Empties the pool. A pooled connection may have gone silent, and it would cost a whole timeout to find out."""
        self._pool.clear()

    def get(self, kind: Kind[T], name: ObjectName) -> T | None:
        try:
            return read_object(kind, self.request("GET", kind.path_of(name)))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def create(self, kind: Kind[T], body: Json) -> T:
        path = kind.path(body["metadata"].get("namespace", ""))
        return read_object(kind, self.request("POST", path, _typed(kind, body)))

    def update(self, kind: Kind[T], name: ObjectName, body: Json) -> T:
        return read_object(kind, self.request("PUT", kind.path_of(name), _typed(kind, body)))

    def patch(self, kind: Kind[T], name: ObjectName, body: Json, *, status: bool = False, strategic: bool = False) -> T:
        path = kind.path_of(name) + ("/status" if status else "")
        content_type = f"application/{'strategic-' if strategic else ''}merge-patch+json"
        return read_object(kind, self.request("PATCH", path, body, content_type=content_type))

    def delete(self, kind: Kind[T], name: ObjectName, uid: str | None = None) -> T | None:
        try:
            data = self.request("DELETE", kind.path_of(name), {"preconditions": {"uid": uid}} if uid else None)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        remaining = read_object(kind, data)  # the object, or a Status with empty metadata
        return remaining if remaining.metadata.finalizers else None


def _typed(kind: Kind[Any], body: Json) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name} | body


def _reason(response: urllib3.BaseHTTPResponse) -> str:
    data = response.read()
    with contextlib.suppress(msgspec.DecodeError, KeyError, TypeError):
        return str(msgspec.json.decode(data)["message"])
    return f"HTTP {response.status}: {data[:200].decode(errors='replace')}"
