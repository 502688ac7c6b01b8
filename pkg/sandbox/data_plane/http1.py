"""HTTP/1.1: on a connection to a listener, and on one to the proxy."""

import socket
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import IO, Any, Protocol, cast
from urllib.parse import urlsplit

from werkzeug.serving import DechunkedInput

from pkg.sandbox.answering import Incoming, Reply
from pkg.sandbox.data_plane.clients import source_of
from pkg.sandbox.data_plane.entrances import Place


class Plane(Protocol):
    def resolves(self, host: str) -> bool: ...
    def reply(self, place: Place, request: Incoming) -> Reply | None: ...
    def converse(self, place: Place, connection: socket.socket) -> None: ...
    def control(self, method: str, path: str) -> Reply: ...


class Conversation(BaseHTTPRequestHandler):
    """Making one serves the connection to its end. With no place, it is the proxy's."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, plane: Plane, place: Place | None, connection: socket.socket) -> None:
        self._plane = plane
        self._place = place
        super().__init__(connection, ("127.0.0.1", 0), cast(Any, None))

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
        place = Place((url.hostname or "").removesuffix("."), url.port or 0)
        self.close_connection = True
        if refusal := self._unresolved(place):
            self._send(refusal)
        else:
            self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            self._plane.converse(place, self.connection)

    def _unresolved(self, place: Place) -> Reply | None:
        if self._plane.resolves(place.host):
            return None
        return Reply(502, f"{place.host} does not resolve. A new load balancer's name takes some seconds.\n")

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            return DechunkedInput(cast(IO[bytes], self.rfile)).read() or b""
        if not length.isdecimal():
            raise ValueError(f"Content-Length must be a number of bytes, not {length!r}.")
        return self.rfile.read(int(length))

    def _answer(self) -> None:
        body, headers = self._body(), self.headers.items()
        url, host, source = urlsplit(self.path), self.headers.get("Host", "").partition(":")[0], source_of(headers)
        path, _, query = self.path.partition("?")
        if self._place:
            reply = self._plane.reply(self._place, Incoming(self.command, host, path, query, headers, source, body))
        elif url.hostname:
            place = Place(url.hostname.removesuffix("."), url.port or 80)
            request = Incoming(self.command, host, url.path or "/", url.query, headers, source, body)
            reply = self._unresolved(place) or self._plane.reply(place, request)
        else:
            reply = self._plane.control(self.command, path)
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
