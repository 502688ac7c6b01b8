"""AWS's token buckets, per account."""

from typing import NamedTuple

from pkg.sandbox.faults import AwsFault


class _Bucket(NamedTuple):
    name: str
    size: float
    per_second: float


_CODES = {"elbv2": "Throttling", "ec2": "RequestLimitExceeded"}
_ALL_OF_ELB = _Bucket("all", 40, 10)


def _buckets(service: str, operation: str, is_write: bool) -> list[_Bucket]:
    if service == "elbv2":
        if operation in ("CreateLoadBalancer", "SetSubnets"):
            return [_ALL_OF_ELB, _Bucket("intensive", 10, 0.2)]
        if operation in ("RegisterTargets", "DeregisterTargets"):
            return [_ALL_OF_ELB, _Bucket("registration", 20, 4)]
        return [_ALL_OF_ELB, _Bucket("write", 20, 3)] if is_write else [_ALL_OF_ELB]
    if service == "ec2":
        return [_Bucket(operation, 50, 5) if is_write else _Bucket(operation, 100, 20)]
    if service == "acm":
        return [_Bucket(operation, 1, 1) if operation == "ListCertificates" else _Bucket(operation, 10, 10)]
    if service in ("wafv2", "waf-regional"):
        return [_Bucket(operation, 1, 0.5 if is_write else 1)]
    return []


class Throttle:
    def __init__(self) -> None:
        self._levels: dict[tuple[str, str, str], tuple[float, float]] = {}

    def admit(self, account_id: str, service: str, operation: str, is_write: bool, now: float) -> None:
        """Takes a token from each of the call's buckets, or from none of them."""
        left = {}
        for bucket in _buckets(service, operation, is_write):
            key = account_id, service, bucket.name
            tokens, then = self._levels.get(key, (bucket.size, now))
            tokens = min(bucket.size, tokens + max(0, now - then) * bucket.per_second)
            if tokens < 1:
                raise AwsFault(_CODES.get(service, "ThrottlingException"), "Rate exceeded")
            left[key] = tokens - 1, now
        self._levels.update(left)
