"""Metrics of AWS calls, under upstream's names. A call is one operation; a request is one HTTP attempt at it."""

from functools import cache

from prometheus_client import Counter, Histogram

from pkg.aws.errors import AwsError
from pkg.runtime.metrics import GO_BUCKETS

_CALL = ["service", "operation"]
_OUTCOME = [*_CALL, "status_code", "error_code"]

_CALLS = Counter("aws_api_calls_total", "AWS calls", _OUTCOME)
_CALL_SECONDS = Histogram(
    "aws_api_call_duration_seconds", "Length of a call, with its retries", _CALL, buckets=GO_BUCKETS
)
_RETRIES = Histogram("aws_api_call_retries", "Retries in a call", _CALL, buckets=range(11))
_REQUESTS = Counter("aws_api_requests_total", "HTTP requests to AWS", _OUTCOME)
_REQUEST_SECONDS = Histogram(
    "aws_api_request_duration_seconds", "Length of one HTTP request", _CALL, buckets=GO_BUCKETS
)
_DENIED = Counter("aws_api_call_permission_errors_total", "Calls that IAM denied", _OUTCOME)
_OVER_QUOTA = Counter("aws_api_call_service_limit_exceeded_errors_total", "Calls that met a quota", _OUTCOME)
_THROTTLED = Counter("aws_api_call_throttled_errors_total", "Calls that ended throttled", _OUTCOME)
_INVALID = Counter("aws_api_call_validation_errors_total", "Calls that AWS found invalid", _OUTCOME)

# Every call needs these, and to look a series up by its labels takes longer than to update it.
_calls = cache(_CALLS.labels)
_call_seconds = cache(_CALL_SECONDS.labels)
_retries = cache(_RETRIES.labels)
_requests, _request_seconds = cache(_REQUESTS.labels), cache(_REQUEST_SECONDS.labels)


def request_ended(service_id: str, operation: str, status: int, code: str, seconds: float) -> None:
    _requests(service_id, operation, status, code).inc()
    _request_seconds(service_id, operation).observe(seconds)


def call_ended(
    service_id: str, operation: str, status: int, error: AwsError | None, retries: int, seconds: float
) -> None:
    labels = service_id, operation, status, error.code if error else ""
    _calls(*labels).inc()
    _call_seconds(service_id, operation).observe(seconds)
    _retries(service_id, operation).observe(retries)
    if error is None:
        return
    if error.denied:
        _DENIED.labels(*labels).inc()
    elif error.throttled:
        _THROTTLED.labels(*labels).inc()
    elif error.over_quota:
        _OVER_QUOTA.labels(*labels).inc()
    elif error.refused and not error.not_found:
        _INVALID.labels(*labels).inc()
