"""A TCP relay in front of the API server that can fail as a network does."""

import contextlib
import socket
import threading
from pathlib import Path
from typing import Self

from tests.harness.control_plane import ControlPlane


class _Link:
    """One relayed connection."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.ends = client, server
        self.flowing = threading.Event()

    def run(self) -> None:
        client, server = self.ends
        with client, server:
            back = threading.Thread(target=self._pump, args=(server, client), name="relay", daemon=True)
            back.start()
            self._pump(client, server)
            back.join()

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self.flowing.wait()
                sink.sendall(data)
        # Silence hides a close, too.
        self.flowing.wait()
        self.cut()

    def cut(self) -> None:
        for end in self.ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.flowing.set()


class Relay:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)  # closing a socket does not wake an accept on every system
        self._lock = threading.Lock()
        self._links: set[_Link] = set()
        self._silent = self._refusing = self._closed = False
        self.port: int = self._listener.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.kubeconfig_for(plane.admin_token)
        # How many connections have come in, which shows whether a client backs off.
        self.accepted = 0
        self._acceptor = threading.Thread(target=self._accept, name="relay", daemon=True)
        self._acceptor.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def kubeconfig_for(self, token: str) -> Path:
        return self._plane.kubeconfig_for(token, self.url)

    def go_silent(self, *, only_existing: bool = False) -> None:
        """Keeps connections open but holds back every byte, until `resume()` lets them through."""
        with self._lock:
            self._silent = not only_existing
            for link in self._links:
                link.flowing.clear()

    def drop_connections(self, *, refuse_new: bool = False) -> None:
        """Closes every connection. What silence held back is lost."""
        with self._lock:
            self._refusing = refuse_new
            while self._links:
                self._links.pop().cut()

    def resume(self) -> None:
        with self._lock:
            self._silent = self._refusing = False
            for link in self._links:
                link.flowing.set()

    def close(self) -> None:
        self._closed = True
        self._acceptor.join()
        self._listener.close()
        self.drop_connections(refuse_new=True)

    def _accept(self) -> None:
        while not self._closed:
            with contextlib.suppress(TimeoutError):
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._relay, args=(client,), name="relay", daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._plane.port)) as server:
            link = _Link(client, server)
            with self._lock:
                if self._refusing:
                    return
                if not self._silent:
                    link.flowing.set()
                self._links.add(link)
            link.run()
            with self._lock:
                self._links.discard(link)
