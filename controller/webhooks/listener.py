"""The webhooks' TLS listener. It opens once there is a certificate, and follows that certificate's changes."""

import socket
import ssl
import threading
from collections.abc import Iterable
from typing import Protocol

from aiohttp import web
from prometheus_client import Counter

from controller.webhooks.certificate_files import CertificateFiles
from controller.webhooks.options import WebhookOptions
from controller.webhooks.review import Admission
from pkg.k8s.api import ApiError
from pkg.k8s.client import Client, ConfigurationError
from pkg.runtime.clock import Clock
from pkg.runtime.failures import report_unexpected
from pkg.runtime.log import Log

log = Log("webhooks")
_LOADS = Counter("certwatcher_read_certificate_total", "Certificates loaded for the webhooks")
_FAILURES = Counter("certwatcher_read_certificate_errors_total", "Failures to load one")
_POLL_SECONDS = 0.5


class HttpServer(Protocol):
    """The daemon's server, whose thread the webhooks share with the probes and the metrics."""

    def bind(self, purpose: str, address: tuple[str, int]) -> socket.socket: ...

    def serve(
        self, bound: socket.socket, routes: Iterable[web.RouteDef], tls: ssl.SSLContext | None = None
    ) -> None: ...


class CertificateSource(Protocol):
    def version(self) -> bytes:
        """Changes when the certificate does. Raises FileNotFoundError if the user has provided none."""

    def load_into(self, context: ssl.SSLContext) -> None: ...


class WebhookListener:
    def __init__(
        self, server: HttpServer, options: WebhookOptions, client: Client, namespace: str, clock: Clock
    ) -> None:
        self._server = server
        self._options = options
        self._source: CertificateSource = CertificateFiles(options)
        if options.secret:
            from controller.webhooks.certificate_secret import CertificateSecret  # only this needs cryptography

            self._source = CertificateSecret(client, namespace, options, clock)
        try:
            self._context = self._new_context()
        except OSError as error:
            raise ConfigurationError(f"--kube-ca-pem-filepath={options.client_ca_file}: {error}") from error
        self._socket = server.bind("webhooks", options.address)
        self._version = b""
        self._last_error = ""
        self._stopped = threading.Event()
        self.listening = False
        self._absent = False
        self.thread = threading.Thread(target=self._run, name="certificates", daemon=True)

    @property
    def settled(self) -> bool:
        """Listening, or off because there are no certificate files."""
        return self.listening or self._absent

    def start(self, admission: Admission) -> None:
        self._admission = admission
        self.thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self.thread.is_alive():
            self.thread.join(0.5)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._refresh()
                self._last_error = ""
            except (OSError, ApiError) as error:
                self._absent = isinstance(error, FileNotFoundError)
                if not self._absent:
                    _FAILURES.inc()
                if str(error) != self._last_error:
                    outcome = (
                        "keep their last certificate" if self.listening else "are off until there is a certificate"
                    )
                    log.warning(f"the webhooks {outcome}", error=error)
                self._last_error = str(error)
            except Exception as error:
                if repr(error) != self._last_error:
                    report_unexpected("certificates")
                self._last_error = repr(error)
            self._stopped.wait(_POLL_SECONDS)

    def _refresh(self) -> None:
        version = self._source.version()
        if version == self._version or self._stopped.is_set():
            return
        context = self._new_context()
        self._source.load_into(context)
        self._context = context
        self._version = version
        _LOADS.inc()
        log.info("loaded the webhooks' certificate")
        if not self.listening:
            from controller.webhooks.endpoint import routes  # a controller without webhooks never loads them

            self._server.serve(self._socket, routes(self._admission), context)
            self.listening = True

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers("ECDHE+AESGCM:ECDHE+CHACHA20")
        if self._options.client_ca_file:
            context.load_verify_locations(self._options.client_ca_file)
            context.verify_mode = ssl.CERT_REQUIRED
        # Called in every handshake, with or without a server name: a listening socket cannot change its context.
        context.sni_callback = lambda connection, name, _: setattr(connection, "context", self._context)
        return context
