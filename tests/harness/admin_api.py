"""A small Kubernetes client on plain dicts, for tests and for the stand-in kubelet.

It shares nothing with the controller's client, so that a test does not judge that client by itself.
"""

import builtins
import json
import re
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode

import urllib3
import yaml

Json = dict[str, Any]

_PATCH_TYPES = {"merge": "application/merge-patch+json", "strategic": "application/strategic-merge-patch+json"}
_AGGREGATED_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    """The API server's refusal. A status of 0 means that no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class _Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool


class AdminApi:
    """Safe to share between threads. An object may omit `apiVersion`, and its namespace defaults to `default`."""

    def __init__(self, port: int, ca_file: Path, token: str) -> None:
        self._pool = urllib3.HTTPSConnectionPool("127.0.0.1", port, ca_certs=str(ca_file), maxsize=16, retries=False)
        self._token = token
        self._resources: dict[tuple[str, str | None], _Resource] = {}
        self._thread = threading.local()

    @property
    def warnings(self) -> builtins.list[str]:
        """The warnings, from admission webhooks for example, that came with this thread's last answer."""
        return getattr(self._thread, "warnings", [])

    def apply(self, obj: Json) -> Json:
        """Server-side apply, taking over any field in conflict."""
        obj, collection = self._located(obj)
        path = f"{collection}/{obj['metadata']['name']}?fieldManager=sandbox&force=true"
        return self.request("PATCH", path, obj, "application/apply-patch+yaml")

    def create(self, obj: Json) -> Json:
        obj, collection = self._located(obj)
        return self.request("POST", collection, obj)

    def get(self, kind: str, namespace: str | None, name: str) -> Json | None:
        path = self.path(kind, namespace, name)
        return self._unless_missing("GET", path)

    def list(self, kind: str, namespace: str | None = None, labels: str = "") -> builtins.list[Json]:
        listing = self.request("GET", f"{self.path(kind, namespace)}?{urlencode({'labelSelector': labels})}")
        return [{"apiVersion": listing["apiVersion"], "kind": kind} | item for item in listing["items"]]

    def patch(
        self,
        kind: str,
        namespace: str | None,
        name: str,
        body: Json,
        subresource: str | None = None,
        type: Literal["merge", "strategic"] = "merge",
    ) -> Json:
        return self.request("PATCH", self.path(kind, namespace, name, subresource), body, _PATCH_TYPES[type])

    def delete(self, kind: str, namespace: str | None, name: str, grace: int | None = None) -> None:
        """Does nothing if the object is gone, and does not wait for it to go."""
        path = self.path(kind, namespace, name)
        self._unless_missing("DELETE", path, {"gracePeriodSeconds": grace, "propagationPolicy": "Background"})

    def install_crds(self, paths: Iterable[Path | str], timeout: float = 30) -> None:
        """Applies the CRDs in these files or folders, and waits until every one is served."""
        files = [file for path in map(Path, paths) for file in (path.glob("*.yaml") if path.is_dir() else [path])]
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        documents = [document for file in sorted(files) for document in yaml.load_all(file.read_bytes(), loader)]
        crds = [self.apply(item) for item in documents if item and item.get("kind") == "CustomResourceDefinition"]
        wanted = {
            (spec["names"]["kind"], f"{spec['group']}/{version['name']}")
            for spec in (crd["spec"] for crd in crds)
            for version in spec["versions"]
            if version["served"]
        }
        deadline = time.monotonic() + timeout
        while missing := wanted - self._discover().keys():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the API server does not serve {sorted(missing)}")
            time.sleep(0.05)

    def path(self, kind: str, namespace: str | None = None, *rest: str | None, api_version: str | None = None) -> str:
        resource = self._resource(kind, api_version)
        root = "/apis" if "/" in resource.api_version else "/api"
        scope = f"namespaces/{namespace}" if resource.namespaced and namespace else None
        return "/".join(filter(None, (root, resource.api_version, scope, resource.plural, *rest)))

    def request(self, method: str, path: str, body: Json | None = None, content_type: str = "application/json") -> Json:
        return self._decoded(self._send(method, path, body, {"Content-Type": content_type}))

    def stream(self, path: str) -> urllib3.BaseHTTPResponse:
        """An open watch, with one JSON event to a line. Its `shutdown()` ends it from any thread."""
        response = self._send("GET", path, None, {}, stream=True)
        if response.status != 200:
            raise ApiError(response.status, response.data.decode())
        return response

    def close(self) -> None:
        self._pool.close()

    def _send(
        self, method: str, path: str, body: Json | None, headers: dict[str, str], stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        try:
            return self._pool.urlopen(
                method,
                path,
                None if body is None else json.dumps(body, default=str),
                headers | {"Authorization": f"Bearer {self._token}"},
                timeout=urllib3.Timeout(connect=5, read=None if stream else 70),
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, str(error)) from error

    def _decoded(self, response: urllib3.BaseHTTPResponse) -> Json:
        quoted = re.findall(r'299 - "((?:[^"\\]|\\.)*)"', response.headers.get("Warning", ""))
        self._thread.warnings = [re.sub(r"\\(.)", r"\1", text) for text in quoted]
        answer: Json = json.loads(response.data) if response.data[:1] == b"{" else {"message": response.data.decode()}
        if response.status >= 300:
            raise ApiError(response.status, answer.get("message", ""))
        return answer

    def _unless_missing(self, method: str, path: str, body: Json | None = None) -> Json | None:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _located(self, obj: Json) -> tuple[Json, str]:
        """The object with its `apiVersion`, and the path of its collection."""
        kind, namespace = obj["kind"], obj["metadata"].get("namespace", "default")
        api_version = self._resource(kind, obj.get("apiVersion")).api_version
        return obj | {"apiVersion": api_version}, self.path(kind, namespace, api_version=api_version)

    def _resource(self, kind: str, api_version: str | None) -> _Resource:
        found = self._resources.get((kind, api_version)) or self._discover().get((kind, api_version))
        if found is None:
            raise ApiError(404, f"the API server does not serve {kind} {api_version or ''}".rstrip())
        return found

    def _discover(self) -> dict[tuple[str, str | None], _Resource]:
        resources: dict[tuple[str, str | None], _Resource] = {}
        # The core group comes first, and each group's preferred version does: that is what a bare kind means.
        for root in ("/api", "/apis"):
            for group in self._decoded(self._send("GET", root, None, {"Accept": _AGGREGATED_DISCOVERY}))["items"]:
                for version in group.get("versions", []):
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                    for item in version.get("resources", []):
                        resource = _Resource(api_version, item["resource"], item["scope"] == "Namespaced")
                        for asked_as in (api_version, None):
                            resources.setdefault((item["responseKind"]["kind"], asked_as), resource)
        self._resources = resources
        return resources
