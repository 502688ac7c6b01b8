"""Checks parameters against the service model's bounds, patterns and enumerations. AWS does; boto3 does not."""

import re
from functools import cache
from typing import Any

from pkg.sandbox.faults import AwsFault

_CODES = {"elbv2": "ValidationError", "sts": "ValidationError", "ec2": "InvalidParameterValue"}


def check(service: str, shape: Any, params: dict[str, Any]) -> None:
    # Elsewhere the patterns guard ARNs, and a stand-in may have any ARN.
    patterns = service in ("elbv2", "sts")
    if shape is not None and (problem := _problem(shape, params, shape.name, patterns)):
        raise AwsFault(_CODES.get(service, "ValidationException"), problem)


def _problem(shape: Any, value: Any, path: str, patterns: bool) -> str | None:
    limits = shape.metadata
    if shape.type_name == "structure":
        for name in shape.required_members:
            if name not in value:
                return f"{path}.{name} is required"
        for name, member in value.items():
            if name not in shape.members:
                return f"{path}.{name} is not a parameter"
            if problem := _problem(shape.members[name], member, f"{path}.{name}", patterns):
                return problem
        return None
    if "min" in limits or "max" in limits:
        size, what = (value, path) if isinstance(value, int | float) else (len(value), f"The length of {path}")
        if size < limits.get("min", size):
            return f"{what} must be at least {limits['min']}, not {size}"
        if size > limits.get("max", size):
            return f"{what} must be at most {limits['max']}, not {size}"
    if "enum" in limits and value not in limits["enum"]:
        return f"{path} must be one of {', '.join(limits['enum'])}, not '{value}'"
    if patterns and "pattern" in limits and not _compiled(limits["pattern"]).fullmatch(value):
        return f"{path} must match {limits['pattern']}, which '{value}' does not"
    if shape.type_name == "list":
        for element in value:
            if problem := _problem(shape.member, element, path, patterns):
                return problem
    return None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # Python has no Unicode classes. In these models they only occur inside brackets.
    for unicode_class, nearest in ((r"\p{L}", r"\w"), (r"\p{N}", r"\d"), (r"\p{Z}", " \u00a0\u2000-\u200a\u3000")):
        pattern = pattern.replace(unicode_class, nearest)
    return re.compile(pattern)
