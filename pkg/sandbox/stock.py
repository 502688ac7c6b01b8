"""Hands the services that the sandbox does not correct (IAM, most of Route 53, and so on) to moto's own backends."""

import threading
from urllib.parse import urlsplit

from botocore.awsrequest import AWSRequest

from pkg.sandbox.wire import HttpReply, HttpRequest

# moto's backends are process-wide and not thread-safe.
_LOCK = threading.Lock()
_GLOBAL_SERVICES = ("route53", "iam")


class StockMoto:
    def __init__(self, region: str) -> None:
        self._region = region

    def answer(self, request: HttpRequest, service: str, account_id: str, private_id: str) -> HttpReply:
        from moto.core.botocore_stubber import BotocoreStubber  # it takes long to load, and a plan seldom needs it

        host = service if service in _GLOBAL_SERVICES else f"{service}.{self._region}"
        url = urlsplit(request.url)._replace(scheme="https", netloc=f"{host}.amazonaws.com")
        with _LOCK:
            headers = {**request.headers, "host": url.netloc, "x-moto-account-id": private_id}
            body = request.body.replace(account_id.encode(), private_id.encode())
            prepared = AWSRequest(request.method, url.geturl(), headers, body).prepare()
            answer = BotocoreStubber().process_request(prepared)
        status, reply_headers, reply = answer or (404, {}, "moto does not know this service")
        data = reply.encode() if isinstance(reply, str) else reply or b""
        kept = {name: str(value) for name, value in reply_headers.items() if name.lower() != "content-length"}
        return HttpReply(status, kept, data.replace(private_id.encode(), account_id.encode()))
