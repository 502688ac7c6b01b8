"""`Sandbox`: a local AWS account that refuses, normalises, lags and throttles as AWS does.

Every request takes one path, in-process or over HTTP: log, hooks, throttle, the operation, hooks.
"""

import io
import random
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from urllib3 import HTTPResponse

from pkg.sandbox import services
from pkg.sandbox.console import Console
from pkg.sandbox.faults import AwsFault
from pkg.sandbox.knobs import Knobs
from pkg.sandbox.paging import Pager, shuffled
from pkg.sandbox.server import Server
from pkg.sandbox.services.state import Account
from pkg.sandbox.services.sts import account_of_key
from pkg.sandbox.stock import StockMoto
from pkg.sandbox.throttle import Throttle
from pkg.sandbox.wire import Exchange, HttpReply, HttpRequest, operation_model

__all__ = ["AwsFault", "Call", "Sandbox"]

ACCOUNT_ID = "123456789012"


@dataclass
class Call:
    service: str
    operation: str
    params: dict[str, Any]
    at: float
    account_id: str
    error: str | None = None  # the code that the client got
    access_key: str = ""  # empty if the request is not signed

    @property
    def is_write(self) -> bool:
        return not self.operation.startswith(("Describe", "List", "Get", "GET ", "AssumeRole"))


class Sandbox(Console, Knobs):
    """A fresh account with a seeded VPC. `Knobs` has what can be tuned, `Console` what can be added and inspected.

    Hooks run in the caller's thread and outside the lock, so one that blocks holds up only its own call.
    `after_call` hooks run only for a call that succeeded.
    """

    def __init__(
        self,
        *,
        cluster_name: str = "demo",
        region: str = "us-west-2",
        clock: Callable[[], float] = time.monotonic,
        quotas: bool = True,
    ) -> None:
        Knobs.__init__(self, quotas=quotas)
        Console.__init__(self, Account(ACCOUNT_ID, region, self, clock), threading.RLock(), cluster_name)
        self.calls: list[Call] = []
        self.before_call: list[Callable[[Call], object]] = []
        self.after_call: list[Callable[[Call], object]] = []
        self.crashes: list[Exception] = []
        self._clock = clock
        self._accounts: dict[str, Console] = {ACCOUNT_ID: self}
        self._pager = Pager()
        self._throttle = Throttle()
        self._stock = StockMoto(region)
        self._chance = random.Random(0)
        self._server: Server | None = None

    def account(self, account_id: str) -> Console:
        """The account that a role of `account_id` acts in. It is made on first use, with a VPC of its own."""
        with self._lock:
            if account_id not in self._accounts:
                state = Account(account_id, self.region, self, self._clock, network=len(self._accounts))
                self._accounts[account_id] = Console(state, self._lock, self.cluster_name)
            return self._accounts[account_id]

    def writes(self) -> list[Call]:
        """The calls that tried to change something, refused ones included."""
        return [call for call in self.calls if call.is_write]

    def send(self, request: AWSPreparedRequest, **_: Any) -> AWSResponse:
        """A handler for botocore's `before-send` event. It always answers, so nothing reaches the network."""
        headers = {name.lower(): _text(value) for name, value in request.headers.items()}
        body: Any = request.body or b""
        body = body.read() if hasattr(body, "read") else body
        data = body.encode() if isinstance(body, str) else bytes(body)
        reply = self._answer(HttpRequest(request.method, request.url, headers, data))
        raw = HTTPResponse(io.BytesIO(reply.body), preload_content=False)
        return AWSResponse(request.url, reply.status, reply.headers, raw)  # type: ignore[arg-type]

    def serve(self, tls: ssl.SSLContext | None = None) -> str:
        """Starts to serve on 127.0.0.1, unless it already does, and returns the URL."""
        with self._lock:
            self._server = self._server or Server(self._answer, tls)
            return self._server.url

    def close(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, request: HttpRequest) -> HttpReply:
        if self.latency:
            time.sleep(self.latency)
        access_key, signed_for = request.credential()
        account_id = account_of_key(access_key) or ACCOUNT_ID
        exchange = Exchange.recognise(request)
        if exchange is None:
            return self._answer_by_stock_moto(request, signed_for, account_id)
        call = Call(exchange.service, exchange.operation, {}, self._clock(), account_id, access_key=access_key)
        try:
            try:
                call.params = exchange.params()
            finally:
                self.calls.append(call)
            for hook in list(self.before_call):
                hook(call)
            reply = self._perform(call, exchange)
            for hook in list(self.after_call):
                hook(call)
            return reply
        except AwsFault as refusal:
            fault = refusal
        except Exception as crash:
            self.crashes.append(crash)
            fault = AwsFault("InternalFailure", f"The sandbox crashed: {crash!r}")
        call.error = fault.code
        return exchange.refuse(fault)

    def _perform(self, call: Call, exchange: Exchange) -> HttpReply:
        model = operation_model(call.service, call.operation)
        with self.account(call.account_id).locked(lag=self.consistency_lag) as account:
            if self.throttled:
                self._throttle.admit(account.id, call.service, call.operation, call.is_write, account.now)

            def run() -> dict[str, Any]:
                result = services.perform(account, call.service, model, call.params)
                return shuffled(result, self._chance) if self.shuffle else result

            return exchange.answer(self._pager.page(call.service, model.input_shape, call.params, self.page_size, run))

    def _answer_by_stock_moto(self, request: HttpRequest, service: str, account_id: str) -> HttpReply:
        if not service:
            return HttpReply(403, {}, b"This is not a signed AWS request")
        call = Call(service, request.operation(), {}, self._clock(), account_id)
        self.calls.append(call)
        try:
            with self.account(account_id).locked() as account:
                reply = self._stock.answer(request, service, account_id, account.moto_id)
        except Exception as crash:
            self.crashes.append(crash)
            reply = HttpReply(500, {}, f"moto crashed: {crash!r}".encode())
        call.error = str(reply.status) if reply.status >= 400 else None
        return reply


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
