"""The HTTP server: one thread for the probes, the metrics and the webhooks."""

import asyncio
import contextlib
import selectors
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from controller.daemon.options import Address
from pkg.k8s.client import ConfigurationError
from pkg.runtime.right_of_way import RIGHT_OF_WAY

# An update's review holds two objects, and the API server accepts 3 MiB for one.
MAX_BODY = 7 << 20
_IDLE_SECONDS = 120  # longer than the API server keeps an idle connection, so that it is the one to close
_DRAIN_SECONDS = 0.5

Check = Callable[[], list[str]]  # returns what is wrong


class _Selector(selectors.DefaultSelector):
    """Takes the right of way whenever the thread is awake, to cover reading a review and sending the answer."""

    def __init__(self) -> None:
        super().__init__()
        self._awake = contextlib.ExitStack()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        self._awake.close()
        ready = super().select(timeout)
        self._awake.enter_context(RIGHT_OF_WAY.take())
        return ready

    def close(self) -> None:
        self._awake.close()
        super().close()


class Server:
    def __init__(self) -> None:
        self.ports: dict[str, int] = {}  # by purpose
        self._loop = asyncio.SelectorEventLoop(_Selector())
        self.thread = threading.Thread(target=self._loop.run_forever, name="server", daemon=True)
        self._sockets: list[socket.socket] = []
        self._runners: list[web.AppRunner] = []

    def start(self) -> None:
        self.thread.start()

    def stop(self) -> None:
        if self.thread.is_alive():
            self._run(self._drain())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self.thread.join()
        self._loop.close()
        for bound in self._sockets:
            bound.close()

    def bind(self, purpose: str, address: Address) -> socket.socket:
        """Takes the port. Connections are refused until `serve`."""
        host, port = address
        dual = not host and socket.has_dualstack_ipv6()
        bound = socket.socket(socket.AF_INET6 if dual or ":" in host else socket.AF_INET)
        self._sockets.append(bound)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if dual:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        try:
            bound.bind(address)
        except OSError as error:
            raise ConfigurationError(f"cannot serve the {purpose} at {host}:{port}: {error.strerror}") from error
        self.ports[purpose] = bound.getsockname()[1]
        return bound

    def serve(self, bound: socket.socket, routes: Iterable[web.RouteDef], tls: ssl.SSLContext | None = None) -> None:
        async def listen() -> None:
            application = web.Application(client_max_size=MAX_BODY)
            application.add_routes(routes)
            runner = web.AppRunner(
                application, access_log=None, keepalive_timeout=_IDLE_SECONDS, shutdown_timeout=_DRAIN_SECONDS
            )
            await runner.setup()
            self._runners.append(runner)
            await web.SockSite(runner, bound, ssl_context=tls).start()

        self._run(listen())

    def serve_probes(self, address: Address, unhealthy: Check, unready: Check) -> None:
        routes = [web.get("/healthz", _probe(unhealthy)), web.get("/readyz", _probe(unready))]
        self.serve(self.bind("probes", address), routes)

    def serve_metrics(self, address: Address) -> None:
        self.serve(self.bind("metrics", address), [web.get("/metrics", _metrics)])

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _drain(self) -> None:
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))


def _probe(check: Check) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(request: web.Request) -> web.Response:
        wrong = check()
        return web.Response(status=500 if wrong else 200, text="\n".join(wrong) or "ok")

    return answer


async def _metrics(request: web.Request) -> web.Response:
    body = await asyncio.to_thread(generate_latest)  # a large scrape must not stall the webhooks
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
