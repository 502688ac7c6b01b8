"""`DataPlane`: each listener on a port of its own, and all of them through one proxy."""

import contextlib
import random
import socket
import socketserver
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from pkg.sandbox.account import Call, Sandbox
from pkg.sandbox.answering import AnswerAt, Answerer, Incoming, Reply
from pkg.sandbox.data_plane import controls, entrances, http1, http2, tls
from pkg.sandbox.data_plane.clients import USUAL_SOURCE
from pkg.sandbox.data_plane.entrances import Place

_ANY_PORT = "127.0.0.1", 0
# A write whose name has one of these words can open or close a place.
_OPENERS = "Listener", "LoadBalancer", "Accelerator", "Endpoint"


class DataPlane:
    def __init__(
        self, sandbox: Sandbox, answer_at: AnswerAt, bind: Callable[[Place], tuple[str, int]] = lambda _: _ANY_PORT
    ) -> None:
        """`bind` gives the local address and port of each place."""
        self._sandbox = sandbox
        self._answerer = Answerer(answer_at)
        self._bind = bind
        self._chance = random.Random(0)
        self._lock = threading.Lock()  # guards `_servers`
        self._servers: dict[Place, _Server] = {}
        self._proxy = _TcpServer(_ANY_PORT, partial(http1.Conversation, self, None))
        self.url = f"http://127.0.0.1:{self._proxy.port}"  # of the proxy, and of the controls
        sandbox.after_call.append(self._after_call)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.after_call.remove(self._after_call)
        for server in (self._proxy, *self._servers.values()):
            server.close()

    def _after_call(self, call: Call) -> None:
        if call.is_write and any(word in call.operation for word in _OPENERS):
            self.ports()

    def ports(self) -> dict[Place, int]:
        """The local port of each place. It opens those that are new, and closes the others."""
        with self._lock:
            with self._sandbox.locked() as account:
                places = entrances.entrances(account).keys()
            for place in self._servers.keys() - places:
                self._servers.pop(place).close()
            for place in places - self._servers.keys():
                kind, serve = (
                    (_UdpServer, self._answer_datagram) if place.transport == "udp" else (_TcpServer, self.converse)
                )
                self._servers[place] = kind(self._bind(place), partial(serve, place))
            return {place: server.port for place, server in sorted(self._servers.items())}

    def control(self, method: str, path: str) -> Reply:
        return controls.control(self._sandbox, self.ports, method, path)

    def resolves(self, host: str) -> bool:
        with self._sandbox.locked() as account:
            return entrances.resolves(account, host)

    def reply(self, place: Place, request: Incoming) -> Reply | None:
        """None if the request is dropped."""
        with self._sandbox.locked() as account:
            if not (ways := entrances.open_ways(account, place)):
                return None
            (way,) = self._chance.choices(ways, [way.weight for way in ways])
            return self._answerer.reply(account, way.listener, request)

    def converse(self, place: Place, connection: socket.socket) -> None:
        """Serves one connection, in the protocols that its listener has."""
        with self._sandbox.locked() as account:
            if not (ways := entrances.open_ways(account, place)):
                return
            listener = entrances.terminating(account, ways[0].listener)
            context = tls.context_of(account, listener)
        if context:
            connection = secured = context.wrap_socket(connection, server_side=True)
            is_http2 = secured.selected_alpn_protocol() == "h2"
        else:
            # An ALB speaks HTTP/2 only with TLS. An NLB passes on whatever comes.
            start = connection.recv(len(http2.PREFACE), socket.MSG_PEEK)
            is_http2 = start == http2.PREFACE and not listener.load_balancer.is_application
        with connection:
            if is_http2:
                http2.Conversation(partial(self.reply, place), connection).serve()
            else:
                http1.Conversation(self, place, connection)

    def _answer_datagram(self, place: Place, datagram: tuple[bytes, socket.socket], client: Any) -> None:
        data, own_socket = datagram
        if reply := self.reply(place, Incoming("", "", "", "", [], USUAL_SOURCE, data, "UDP")):
            own_socket.sendto(reply.body.encode(), client)


class _Server(socketserver.ThreadingMixIn, socketserver.TCPServer):
    daemon_threads = True

    def __init__(self, address: tuple[str, int], serve: Callable[..., object]) -> None:
        super().__init__(address, socketserver.BaseRequestHandler)
        self._serve = serve
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), name="sandbox-listener", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _TcpServer(_Server):
    allow_reuse_address = True
    request_queue_size = 128

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError):  # a client may hang up, or refuse the certificate
            self._serve(request)


class _UdpServer(_Server, socketserver.UDPServer):
    def finish_request(self, request: Any, client_address: Any) -> None:
        self._serve(request, client_address)
