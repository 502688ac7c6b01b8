"""The one door to AWS. Before every HTTP attempt, botocore's retries included, come the rate limiter and the fence."""

import copy
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import botocore.exceptions
import tenacity
from botocore import xform_name
from botocore.parsers import ResponseParserError

from pkg.aws import metrics
from pkg.aws.errors import THROTTLING, AwsError
from pkg.aws.limiter import Limiter
from pkg.aws.operations import NOT_IDEMPOTENT, OPERATIONS, SERVICE_IDS, is_write
from pkg.aws.sessions import Clients, Connection
from pkg.k8s.meta import Json
from pkg.runtime.fence import Fence, NotLeader
from pkg.runtime.right_of_way import RIGHT_OF_WAY

V = TypeVar("V")
_CURSORS = {"NextMarker": "Marker", "NextToken": "NextToken", "PaginationToken": "PaginationToken"}
_ROLES_KEPT = 64
MOST_FILTER_VALUES = 199  # EC2 takes 200 over all the filters of a call, and one may be the VPC
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class _Call:
    service: str
    operation: str
    limiter: Limiter
    check: Callable[[], None]
    requests: int = 0
    sent: float = 0
    status: int = 0


class Aws:
    """Can only read, until `writing` gives it a fence."""

    def __init__(self, connection: Connection, limiter: Limiter, credentials: Callable[[], Json] | None = None) -> None:
        self._connection = connection
        self._limiter = limiter
        hooks: dict[str, Callable[..., Any]] = {
            "before-send": self._before_send,
            "before-parse": lambda **_: RIGHT_OF_WAY.give(),
            "response-received": self._received,
        }
        for service, operation in NOT_IDEMPOTENT:
            hooks[f"needs-retry.{SERVICE_IDS[service].lower().replace(' ', '-')}.{operation}"] = _only_if_refused
        self._clients = Clients(connection, hooks, credentials)
        self._local = threading.local()
        self._fence: Fence | None = None
        self._roles: dict[tuple[str, str], Aws] = {}

    @property
    def region(self) -> str:
        return self._connection.region

    def writing(self, fence: Fence | None) -> "Aws":
        """Returns a client that shares these connections and rate limits, and can write while the fence is open."""
        fenced = copy.copy(self)
        fenced._fence = fence
        return fenced

    def warm_up(self) -> None:
        for service in ("elbv2", "ec2"):
            self._clients[service]

    def as_role(self, role: str, external_id: str = "") -> "Aws":
        """Returns a client that assumes the role, for a target group in another account.

        With no role, it returns this client.
        """
        if not role:
            return self

        def assume() -> Json:
            request = {"RoleArn": role, "RoleSessionName": _session_name(self._connection.cluster_name)}
            credentials = self.call("sts", "AssumeRole", **request, ExternalId=external_id or None)["Credentials"]
            names = {"access_key": "AccessKeyId", "secret_key": "SecretAccessKey", "token": "SessionToken"}
            return {ours: credentials[theirs] for ours, theirs in names.items()} | {
                "expiry_time": credentials["Expiration"].isoformat()
            }

        # The external id is part of the key, or one tenant's session would serve another's binding.
        assumed = self._roles.get((role, external_id))
        if assumed is None:
            if len(self._roles) >= _ROLES_KEPT:
                self._roles.clear()
            assumed = self._roles[role, external_id] = Aws(self._connection, self._limiter.fresh(), assume)
        return assumed.writing(self._fence)

    def in_other_regions(self, service: str) -> Iterator["Aws"]:
        """Yields a client that can only read, for each other Region that has the service. None of them is kept."""
        by_region = self._clients.in_other_regions(service)
        for region in sorted(by_region):
            other = self.writing(None)
            other._connection = replace(self._connection, region=region)
            other._clients, other._limiter = by_region.pop(region), self._limiter.fresh()
            yield other

    def call(self, service: str, operation: str, /, **params: Any) -> Json:
        """Makes one call, and raises AwsError if it fails. Parameters that are None are left out."""
        if operation not in OPERATIONS[service]:
            raise LookupError(f"{service} {operation} is not declared in pkg.aws.operations")
        if name := _unsendable(params):
            raise AwsError(service, operation, "ValidationError", f"{name} has a control character")
        RIGHT_OF_WAY.give()
        call = _Call(service, operation, self._limiter, self._check_fence if is_write(operation) else lambda: None)
        outer = getattr(self._local, "call", None)  # refreshing credentials nests a call
        self._local.call = call
        started, error = time.monotonic(), None
        try:
            method = getattr(self._clients[service], xform_name(operation))
            reply: Json = method(**{name: value for name, value in params.items() if value is not None})
            return reply
        except (botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError, ResponseParserError) as cause:
            error = _translate(service, operation, cause)
            if isinstance(cause, botocore.exceptions.NoCredentialsError):
                self._clients.forget(service)
            raise error from None
        finally:
            self._local.call = outer
            if call.requests:
                seconds = time.monotonic() - started
                metrics.call_ended(SERVICE_IDS[service], operation, call.status, error, call.requests - 1, seconds)

    def elb(self, operation: str, /, **params: Any) -> Json:
        return self.call("elbv2", operation, **params)

    def ec2(self, operation: str, /, **params: Any) -> Json:
        return self.call("ec2", operation, **params)

    def list(self, service: str, operation: str, field: str, /, **params: Any) -> Iterator[Json]:
        """The items of every page."""
        while True:
            page = self.call(service, operation, **params)
            yield from page.get(field, ())
            cursor = next((name for name in _CURSORS if page.get(name)), None)
            if cursor is None:
                return
            params[cursor if service.startswith("waf") else _CURSORS[cursor]] = page[cursor]

    def _check_fence(self) -> None:
        if self._fence is None:
            raise NotLeader("this client can only read")
        self._fence.check()

    def _before_send(self, request: Any, **_: Any) -> Any:
        call: _Call = self._local.call
        RIGHT_OF_WAY.give()
        call.limiter.acquire(call.service, call.operation, call.check)
        call.requests += 1
        call.sent = time.monotonic()
        return self._connection.transport(request) if self._connection.transport else None

    def _received(self, response_dict: Json | None, parsed_response: Json | None, **_: Any) -> None:
        call: _Call = self._local.call
        if not call.sent:
            return
        code = (parsed_response or {}).get("Error", {}).get("Code", "")
        call.status = response_dict["status_code"] if response_dict else 0
        metrics.request_ended(
            SERVICE_IDS[call.service], call.operation, call.status, code, time.monotonic() - call.sent
        )
        call.sent = 0
        if code in THROTTLING:
            call.limiter.throttled(call.service, call.operation)
        RIGHT_OF_WAY.give()


def _only_if_refused(response: tuple[Any, Json] | None, **_: Any) -> bool | None:
    """Forbids botocore's retry, with False, if the attempt may have had its effect. None leaves it to botocore."""
    if response is None:
        return False
    http_response, parsed = response
    return None if http_response.status_code < 500 or parsed.get("Error", {}).get("Code") in THROTTLING else False


def _session_name(cluster_name: str) -> str:
    """Returns upstream's name, which a role's trust policy may ask for. STS takes 64 of these characters."""
    return re.sub(r"[^\w=,.@-]", "", f"AWS-LBC-{cluster_name}", flags=re.ASCII)[:64]


def _unsendable(value: object, name: str = "") -> str | None:
    """Returns the name of a parameter that XML cannot carry.

    Were AWS to store it, no answer that contains it could be parsed.
    """
    if isinstance(value, str):
        return name if _NOT_XML.search(value) else None
    if isinstance(value, dict):
        return next(filter(None, (_unsendable(inner, key) for key, inner in value.items())), None)
    if isinstance(value, list | tuple):
        return next(filter(None, (_unsendable(inner, name) for inner in value)), None)
    return None


def _translate(service: str, operation: str, cause: Exception) -> AwsError:
    if isinstance(cause, botocore.exceptions.ClientError):
        details = cause.response.get("Error", {})
        code, message = details.get("Code") or "Unknown", (details.get("Message") or "").rstrip(".")
        if cause.operation_name != operation:  # botocore has made a call of its own, for the credentials
            wrong = f"{cause.operation_name} gave {code}: {message}. Check the role's ARN and its trust policy"
            return AwsError(service, operation, "CredentialsError", wrong, answered=False)
        status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        return AwsError(service, operation, code, message, answered=status < 500 or code in THROTTLING)
    if isinstance(cause, botocore.exceptions.ParamValidationError):
        return AwsError(service, operation, "ValidationError", " ".join(str(cause).split()))
    return AwsError(service, operation, type(cause).__name__, str(cause), answered=False)


def once_visible(call: Callable[[], V]) -> V:
    """Makes the call, and retries it while AWS does not yet see something that was created a moment ago."""

    def not_yet(error: BaseException) -> bool:
        codes = (
            "LoadBalancerNotFound",
            "TargetGroupNotFound",
            "ListenerNotFound",
            "RuleNotFound",
            "CertificateNotFound",
        )
        others = ("InvalidGroup.NotFound", "InvalidSecurityGroup", "WAFUnavailableEntityException")
        return isinstance(error, AwsError) and error.code in (*codes, *others)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(not_yet),
        wait=tenacity.wait_exponential(0.1),
        stop=tenacity.stop_after_attempt(5),
        reraise=True,
    )(call)


def batches(items: Sequence[V], size: int) -> Iterator[list[V]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))


def tag_dict(tags: Sequence[Json] | None) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in tags or ()}


def tag_list(tags: dict[str, str]) -> list[Json] | None:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())] or None


class Pattern(str):
    """A filter value in which `*` and `?` are meant as wildcards."""


def filters(wanted: Mapping[str, Sequence[str]]) -> list[Json]:
    """Returns EC2 filters. EC2 reads `*` and `?` as wildcards, so they are escaped unless the value is a Pattern."""

    def literal(value: str) -> str:
        return str(value) if isinstance(value, Pattern) else re.sub(r"[*?\\]", r"\\\g<0>", value)

    return [{"Name": name, "Values": [literal(value) for value in values]} for name, values in wanted.items()]
