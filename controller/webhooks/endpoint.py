"""AdmissionReviews over HTTP."""

import asyncio
import base64
import importlib
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec
from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram

from controller.webhooks.review import Admission, Handler, Review, Verdict
from controller.webhooks.table import POSTPONED, WEBHOOKS, Webhook
from pkg.k8s.meta import Json, Struct
from pkg.runtime.log import Log
from pkg.runtime.metrics import GO_BUCKETS

log = Log("webhooks")
_SECONDS = 8  # the API server gives up after 10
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


def routes(admission: Admission) -> list[web.RouteDef]:
    # Those that may ask AWS have threads of their own, so that a slow AWS holds up no pod.
    pool = ThreadPoolExecutor(4, thread_name_prefix="webhook")
    return [web.post(hook.path, _endpoint(hook, admission, pool)) for hook in (*WEBHOOKS, *POSTPONED)]


def _endpoint(
    hook: Webhook, admission: Admission, pool: ThreadPoolExecutor
) -> Callable[[web.Request], Awaitable[web.Response]]:
    module, _, name = hook.handler.partition(":")
    handler: Handler = getattr(importlib.import_module(f"controller.webhooks.{module}"), name)

    async def respond(request: web.Request) -> web.Response:
        envelope = msgspec.json.decode(await request.read(), type=_Envelope)
        found, verdict = envelope.request, Verdict()
        if found.object:
            review = Review(found.operation, found.namespace, found.object, found.old_object, found.dry_run)
            if hook.resource == "targetgroupbindings":
                verdict = await asyncio.wrap_future(pool.submit(handler, review, admission))
            else:
                verdict = handler(review, admission)
        if verdict.denied:
            _REFUSALS[hook.mutating].labels(hook.path, verdict.check).inc()
        body = {
            "apiVersion": envelope.api_version,
            "kind": "AdmissionReview",
            "response": _response(found.uid, verdict),
        }
        return web.Response(body=msgspec.json.encode(body), content_type="application/json")

    async def answer(request: web.Request) -> web.Response:
        started = time.monotonic()
        with _IN_FLIGHT.labels(hook.path).track_inprogress():
            try:
                async with asyncio.timeout(_SECONDS):
                    response = await respond(request)
            except (msgspec.DecodeError, RecursionError) as error:
                response = web.Response(status=400, text=f"not an AdmissionReview of this resource: {error}")
            except web.HTTPException as error:
                response = web.Response(status=error.status, text=error.text)
            except TimeoutError:
                response = web.Response(status=504, text="no answer in time")
            except Exception:  # the webhook's failure policy decides
                log.exception("unexpected error", webhook=hook.path)
                response = web.Response(status=500, text="see the controller's log")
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
