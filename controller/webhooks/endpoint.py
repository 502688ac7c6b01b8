"""AdmissionReviews over HTTP.

The server's thread also answers the probes, so it does nothing that may take long. A review that needs work is judged
in a thread of a pool, and one namespace can occupy only a few of those threads.
"""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram

from controller.webhooks.review import Admission, Handler, Review, Verdict
from controller.webhooks.table import WEBHOOKS, Webhook
from pkg.k8s.decoding import decode_json
from pkg.k8s.meta import Json, Struct
from pkg.model.problems import Undetermined
from pkg.runtime.failures import report_unexpected
from pkg.runtime.metrics import GO_BUCKETS
from pkg.runtime.right_of_way import RIGHT_OF_WAY

_THREADS = 64
_THREADS_PER_NAMESPACE = 4  # for each webhook
_SECONDS = 8  # the API server gives up after 10
_SMALL_BODY = 32 << 10  # it takes less time to decode than to hand to another thread
_LONGEST_WARNING = 1000
_REQUESTS = Counter("controller_runtime_webhook_requests_total", "Admission requests", ["webhook", "code"])
_IN_FLIGHT = Gauge("controller_runtime_webhook_requests_in_flight", "Admission requests in progress", ["webhook"])
_LATENCY = Histogram("controller_runtime_webhook_latency_seconds", "Time to answer", ["webhook"], buckets=GO_BUCKETS)
_REFUSALS = {
    mutating: Counter(f"awslbc_webhook_{noun}_failure_total", "Refused requests", ["webhook_name", "error_category"])
    for mutating, noun in ((True, "mutation"), (False, "validation"))
}


class _Request(Struct, frozen=True):
    uid: str
    operation: str
    object: Json | None = None
    old_object: Json | None = None
    namespace: str = ""
    dry_run: bool = False


class _Envelope(Struct, frozen=True):
    request: _Request
    api_version: str = "admission.k8s.io/v1"


_envelopes = msgspec.json.Decoder(_Envelope)


class _ReviewPool:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_THREADS, "webhook", initializer=RIGHT_OF_WAY.exempt_this_thread)
        self._shares: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()

    async def decode(self, body: bytes) -> _Envelope:
        if len(body) <= _SMALL_BODY:
            return decode_json(_envelopes, body)
        return await asyncio.wrap_future(self._pool.submit(decode_json, _envelopes, body))

    async def judge(self, path: str, namespace: str, work: Callable[[], Verdict]) -> Verdict:
        share = self._shares.setdefault((path, namespace), asyncio.Semaphore(_THREADS_PER_NAMESPACE))
        await share.acquire()
        future = asyncio.wrap_future(self._pool.submit(work))
        # A review that has timed out still occupies its thread, so its place is given back only when it ends.
        future.add_done_callback(lambda _: share.release())
        return await asyncio.shield(future)


def routes(admission: Admission) -> list[web.RouteDef]:
    pool = _ReviewPool()
    return [web.post(hook.path, _endpoint(hook, admission, pool)) for hook in WEBHOOKS]


def _judge(hook: Webhook, review: Review, admission: Admission) -> Verdict:
    try:
        handler: Handler = hook.load()
        return handler(review, admission)
    except Undetermined as unknown:  # the controller warns again if it still cannot tell
        return Verdict(warnings=[str(unknown)])
    except Exception:  # the webhook's failure policy decides
        metadata = review.object.get("metadata")
        name = metadata.get("name", "") if isinstance(metadata, dict) else ""
        report_unexpected(hook.path, f"{hook.resource} {review.namespace}/{name}")
        raise web.HTTPInternalServerError(text="see the controller's log") from None


def _endpoint(
    hook: Webhook, admission: Admission, pool: _ReviewPool
) -> Callable[[web.Request], Awaitable[web.Response]]:
    if not hook.optional:
        hook.load()
    shortcut: Callable[[Review, Admission], bool] | None = hook.load(hook.shortcut) if hook.shortcut else None

    async def respond(request: web.Request) -> web.Response:
        envelope = await pool.decode(await request.read())
        asked, verdict = envelope.request, Verdict()
        if asked.object:
            review = Review(asked.operation, asked.namespace, asked.object, asked.old_object, asked.dry_run)
            if not (shortcut and shortcut(review, admission)):
                verdict = await pool.judge(hook.path, asked.namespace, partial(_judge, hook, review, admission))
        if verdict.denied:
            _REFUSALS[hook.mutating].labels(hook.path, verdict.check).inc()
        body = {
            "apiVersion": envelope.api_version,
            "kind": "AdmissionReview",
            "response": _response(asked.uid, verdict),
        }
        return web.Response(body=msgspec.json.encode(body), content_type="application/json")

    async def answer(request: web.Request) -> web.Response:
        started = time.monotonic()
        with _IN_FLIGHT.labels(hook.path).track_inprogress(), RIGHT_OF_WAY.take():
            try:
                async with asyncio.timeout(_SECONDS):
                    response = await respond(request)
            except ValueError as error:
                response = web.Response(status=400, text=f"not an AdmissionReview of this resource: {error}")
            except web.HTTPException as error:
                response = web.Response(status=error.status, text=error.text)
            except TimeoutError:
                response = web.Response(status=504, text="no answer in time")
        _REQUESTS.labels(hook.path, response.status).inc()
        _LATENCY.labels(hook.path).observe(time.monotonic() - started)
        return response

    return answer


def _response(uid: str, verdict: Verdict) -> Json:
    response: Json = {"uid": uid, "allowed": verdict.denied is None}
    if verdict.denied:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": verdict.denied}
    elif verdict.patch:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(verdict.patch)).decode()}
    if verdict.warnings:  # each becomes an HTTP header
        response["warnings"] = [" ".join(warning.split())[:_LONGEST_WARNING] for warning in verdict.warnings]
    return response
