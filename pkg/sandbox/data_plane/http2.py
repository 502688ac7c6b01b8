"""HTTP/2 and gRPC, on a connection to a listener."""

import contextlib
import socket
import struct
from collections.abc import Callable

from google.protobuf.wrappers_pb2 import StringValue
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError, StreamClosedError

from pkg.sandbox.answering import Incoming, Reply
from pkg.sandbox.data_plane.clients import source_of

PREFACE = b"PRI * HTTP/2.0"
_GRPC = "application/grpc"
_Headers = list[tuple[str, str]]


class Conversation:
    def __init__(self, reply: Callable[[Incoming], Reply | None], connection: socket.socket) -> None:
        self._reply = reply
        self._connection = connection
        self._link = H2Connection(H2Configuration(client_side=False))
        self._requests: dict[int, tuple[_Headers, bytearray]] = {}

    def serve(self) -> None:
        """Until the client hangs up or breaks the protocol. Raises ConnectionError to drop the connection."""
        self._link.initiate_connection()
        with contextlib.suppress(ProtocolError):
            while data := self._connection.recv(65536):
                for event in self._link.receive_data(data):
                    with contextlib.suppress(StreamClosedError):  # the client has cancelled this request
                        self._take(event)
                self._connection.sendall(self._link.data_to_send())
        self._connection.sendall(self._link.data_to_send())

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in event.headers]
            self._requests[event.stream_id] = headers, bytearray()
        elif isinstance(event, events.DataReceived):
            self._requests[event.stream_id][1].extend(event.data)
            self._link.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.StreamReset):
            self._requests.pop(event.stream_id, None)
        elif isinstance(event, events.StreamEnded):
            self._answer(event.stream_id, *self._requests.pop(event.stream_id))

    def _answer(self, stream: int, headers: _Headers, body: bytearray) -> None:
        try:
            request = _incoming(headers, bytes(body))
        except ValueError as error:
            self._send(stream, Reply(400, f"{error}\n"), has_body=True)
            return
        reply = self._reply(request)
        if reply is None:
            raise ConnectionAbortedError
        if request.protocol == "gRPC" and reply.is_from_target:
            self._send_message(stream, reply.body)
        else:
            self._send(stream, reply, has_body=request.method != "HEAD")

    def _send(self, stream: int, reply: Reply, *, has_body: bool) -> None:
        headers = [(name.lower(), value) for name, value in reply.headers.items()]
        self._link.send_headers(stream, [(":status", str(reply.status)), *headers])
        self._link.send_data(stream, reply.body.encode() if has_body else b"", end_stream=True)

    def _send_message(self, stream: int, text: str) -> None:
        """Any method returns one message, whose first field is the text."""
        message = StringValue(value=text).SerializeToString()
        self._link.send_headers(stream, [(":status", "200"), ("content-type", _GRPC)])
        self._link.send_data(stream, struct.pack(">BI", 0, len(message)) + message)
        self._link.send_headers(stream, [("grpc-status", "0")], end_stream=True)


def _incoming(headers: _Headers, body: bytes) -> Incoming:
    named = dict(headers)
    host = named.get(":authority", named.get("host", "")).partition(":")[0]
    path, _, query = named.get(":path", "").partition("?")
    protocol = "gRPC" if named.get("content-type", "").startswith(_GRPC) else "HTTP/2"
    return Incoming(named[":method"], host, path, query, headers, source_of(headers), body, protocol)
