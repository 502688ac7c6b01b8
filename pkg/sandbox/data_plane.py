"""Serves the sandbox's load balancers on 127.0.0.1: each listener on a port of its own, and all through one proxy.

Nothing is forwarded. A stand-in answers for each target, in this process.
"""

import contextlib
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from typing import IO, Any, Self, cast
from urllib.parse import unquote, urlsplit

from werkzeug.serving import DechunkedInput

from pkg.k8s.names import is_dns_subdomain
from pkg.sandbox import pki
from pkg.sandbox.account import Call, Sandbox
from pkg.sandbox.answering import Answerer, Incoming, NameAt, Reply
from pkg.sandbox.services.state import Listener

SOURCE_HEADER = "X-Sandbox-Source"  # every client is on loopback, so it says where it pretends to be
_USUAL_SOURCE = "10.0.0.1"
Place = tuple[str, int]  # a load balancer's DNS name, and a listener's port


class DataPlane:
    def __init__(self, sandbox: Sandbox, name_at: NameAt) -> None:
        self._sandbox = sandbox
        self._answerer = Answerer(name_at)
        self._lock = threading.Lock()  # guards `_servers`
        self._servers: dict[Place, _Server] = {}
        self._front = _Server(self, None)
        self.url = f"http://127.0.0.1:{self._front.server_port}"  # of the proxy, and of the controls
        sandbox.after_call.append(self._after_call)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.after_call.remove(self._after_call)
        for server in (self._front, *self._servers.values()):
            server.close()

    def _after_call(self, call: Call) -> None:
        if call.operation in ("CreateListener", "ModifyListener", "DeleteListener", "DeleteLoadBalancer"):
            self.ports()

    def ports(self) -> dict[Place, int]:
        """The local port of each listener that takes TCP. It opens those that are new, and closes the others."""
        with self._lock:
            places = self._listeners().keys()
            for place in self._servers.keys() - places:
                self._servers.pop(place).close()
            self._servers |= {place: _Server(self, place) for place in places - self._servers.keys()}
            return {place: server.server_port for place, server in sorted(self._servers.items())}

    def _listeners(self) -> dict[Place, Listener]:
        with self._sandbox.locked() as account:
            return {
                (listener.load_balancer.description["DNSName"].lower(), listener.description["Port"]): listener
                for listener in account.listeners.values()
                if listener.description["Protocol"] not in ("UDP", "QUIC")
            }

    def reply(self, place: Place, request: Incoming) -> Reply | None:
        with self._sandbox.locked() as account:
            listener = self._listeners().get(place)
            return self._answerer.reply(account, listener, request) if listener else None

    def secured(self, place: Place, connection: socket.socket) -> socket.socket:
        """With TLS, if the listener has it. The client's name for the server chooses the certificate."""
        with self._sandbox.locked() as account:
            listener = self._listeners().get(place)
            if listener is None or "Certificates" not in listener.description:
                return connection
            arns = [listener.description["Certificates"][0]["CertificateArn"], *listener.extra_certificates]
            names = [tuple(account.certificates[arn].domains) for arn in arns if arn in account.certificates]

        def choose(tls: Any, host: str | None, _: object) -> None:
            tls.context = _context_for(_best(names, host or ""))

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose
        return context.wrap_socket(connection, server_side=True)

    def control(self, method: str, path: str) -> Reply:
        noun, _, name = unquote(path).strip("/").partition("/")
        if (method, noun) == ("GET", "listeners"):
            return Reply(
                200, "".join(f"{host}:{port} 127.0.0.1:{local}\n" for (host, port), local in self.ports().items())
            )
        if (method, noun) == ("PUT", "certificates") and name:
            return self._add_certificate(name.split(","))
        if (method, noun) == ("PUT", "failing") and name:
            return self._fail(name)
        if (method, noun) == ("DELETE", "failing") and name:
            self._sandbox.failing_targets.discard(name)
            return Reply(200)
        return Reply(404, "Try GET /listeners, PUT /certificates/DOMAIN, or PUT or DELETE /failing/ADDRESS.\n")

    def _add_certificate(self, domains: Sequence[str]) -> Reply:
        for domain in domains:
            if not is_dns_subdomain(domain.removeprefix("*.")):
                return Reply(400, f"{domain!r} is not a domain name. Write it in lower-case ASCII.\n")
        return Reply(200, self._sandbox.add_certificate(*domains) + "\n")

    def _fail(self, target: str) -> Reply:
        with self._sandbox.locked() as account:
            known = {id for group in account.target_groups.values() for id, _ in group.targets}
        if target not in known:
            return Reply(400, f"{target!r} is not a registered target. These are: {', '.join(sorted(known))}\n")
        self._sandbox.failing_targets.add(target)
        return Reply(200)


def _best(certificates: Sequence[tuple[str, ...]], host: str) -> tuple[str, ...]:
    for wanted in (host.lower(), "*." + host.lower().partition(".")[2]):
        for names in certificates:
            if wanted in names:
                return names
    return certificates[0] if certificates else ("stand-in.invalid",)


@cache
def _context_for(names: tuple[str, ...]) -> ssl.SSLContext:
    """The sandbox keeps no keys, so this is a self-signed certificate with the stored one's names."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        pki.write_certificate(Path(folder), names)
        context.load_cert_chain(Path(folder, "tls.crt"), Path(folder, "tls.key"))
    return context


class _Server(ThreadingHTTPServer):
    """For one listener. With none, it is the proxy."""

    request_queue_size = 128

    def __init__(self, plane: DataPlane, place: Place | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.plane = plane
        self.place = place
        threading.Thread(target=self.serve_forever, args=(0.02,), name="sandbox-listener", daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.converse(request, self.place)

    def converse(self, connection: socket.socket, place: Place | None) -> None:
        # A client may hang up, or refuse the certificate.
        with contextlib.suppress(OSError), self.plane.secured(place, connection) if place else connection as stream:
            _Handler(stream, place, self)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def __init__(self, connection: socket.socket, place: Place | None, server: _Server) -> None:
        self._place = place
        super().__init__(connection, ("127.0.0.1", 0), server)

    def __getattr__(self, name: str) -> Callable[[], None]:
        """The base class looks for `do_METHOD`, and a load balancer takes any method."""
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def _serve(self) -> None:
        try:
            if self.command == "CONNECT":
                self._tunnel()
            else:
                self._answer()
        except ValueError as error:
            self.close_connection = True
            self._send(Reply(400, f"{error}\n"))

    def _tunnel(self) -> None:
        url = urlsplit(f"//{self.path}")
        place = url.hostname or "", url.port or 0
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        self.server.converse(self.connection, place)

    def _skip_body(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            DechunkedInput(cast(IO[bytes], self.rfile)).read()
        elif length.isdecimal():
            self.rfile.read(int(length))
        else:
            raise ValueError(f"Content-Length must be a number of bytes, not {length!r}.")

    def _source(self) -> str:
        source = self.headers.get(SOURCE_HEADER, _USUAL_SOURCE)
        try:
            return str(ip_address(source))
        except ValueError:
            raise ValueError(f"{SOURCE_HEADER} must be an IP address, not {source!r}.") from None

    def _answer(self) -> None:
        self._skip_body()
        url, place = urlsplit(self.path), self._place
        path, _, query = self.path.partition("?")
        if place is None and url.hostname:
            place, path, query = (url.hostname, url.port or 80), url.path or "/", url.query
        host = self.headers.get("Host", "").partition(":")[0]
        request = Incoming(self.command, host, path, query, self.headers.items(), self._source())
        reply = self.server.plane.reply(place, request) if place else self.server.plane.control(self.command, path)
        if reply is None:
            self.close_connection = True
        else:
            self._send(reply)

    def _send(self, reply: Reply) -> None:
        body = reply.body.encode()
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stays quiet."""
