"""The webhooks' own certificates: one long-lived CA and a serving certificate in a Secret that all replicas share.

Any replica may create or renew them. The API server's version check lets one write win, and the others read it.
"""

import base64
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from controller.webhooks import authority
from controller.webhooks.options import WebhookOptions
from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.core import SECRET
from pkg.k8s.meta import Json
from pkg.k8s.names import ObjectName
from pkg.runtime.clock import Clock
from pkg.runtime.log import Log

log = Log("webhooks")
_CHECK_SECONDS = 10
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations/{}"


class CertificateSecret:
    def __init__(self, client: Client, namespace: str, options: WebhookOptions, clock: Clock) -> None:
        self._client = client
        self._namespace = namespace
        self._options = options
        self._clock = clock
        self._data: dict[str, bytes] = {}
        self._checked: float | None = None

    def version(self) -> bytes:
        if self._checked is None or self._clock.monotonic() - self._checked >= _CHECK_SECONDS:
            data = self._current()
            self._publish(data["ca.crt"])  # before it is served, so that it is trusted from the start
            self._data, self._checked = data, self._clock.monotonic()
        return self._data["tls.crt"]

    def load_into(self, context: ssl.SSLContext) -> None:
        with _readable_once(self._data["tls.crt"]) as chain, _readable_once(self._data["tls.key"]) as key:
            context.load_cert_chain(chain, key)

    def _current(self) -> dict[str, bytes]:
        name, service = self._options.secret, f"{self._options.service}.{self._namespace}.svc"
        secret = self._client.get(SECRET, ObjectName(self._namespace, name))
        old = secret.data if secret else {}
        data = authority.renewed(old, service, self._clock.now())
        if data == old:
            return data
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        try:
            if secret:
                patch = {"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": encoded}
                self._client.patch(SECRET, secret.object_name, patch)
            else:
                body = {"metadata": {"namespace": self._namespace, "name": name}, "type": "kubernetes.io/tls"}
                self._client.create(SECRET, body | {"data": encoded})
        except ApiError as error:
            if error.status != 409:
                raise
            return self._current()
        log.info("issued a certificate for the webhooks", secret=name)
        return data

    def _publish(self, bundle: bytes) -> None:
        encoded = base64.b64encode(bundle).decode()
        for kind in ("mutating", "validating"):
            path = _CONFIGURATIONS.format(kind, self._options.configuration)
            try:
                configuration: Json = msgspec.json.decode(self._client.request("GET", path))
                hooks = configuration.get("webhooks") or ()
                stale = [
                    {"name": hook["name"], "clientConfig": {"caBundle": encoded}}
                    for hook in hooks
                    if hook["clientConfig"].get("caBundle") != encoded
                ]
                if stale:
                    patch = {
                        "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
                        "webhooks": stale,
                    }
                    self._client.request("PATCH", path, patch, content_type="application/strategic-merge-patch+json")
                    log.info("set the webhooks' CA bundle", configuration=kind)
            except ApiError as error:
                if error.status not in (404, 409):  # the chart may apply it later; another replica may have been first
                    raise


@contextmanager
def _readable_once(content: bytes) -> Iterator[str]:
    """Yields the path of a pipe that has this content.

    OpenSSL reads only paths, no folder need be writable, and some builds of Python lack `os.memfd_create`.
    """
    read_end, write_end = os.pipe()
    with open(read_end, "rb"):
        with open(write_end, "wb") as pipe:
            os.set_blocking(write_end, False)  # more than a pipe takes is then an error, not a wait without end
            pipe.write(content)
        yield f"/proc/self/fd/{read_end}"
