"""The conditions and transforms of rules: what AWS refuses, and the form in which it describes them."""

import re
from collections import Counter
from collections.abc import Sequence
from ipaddress import ip_network

from pkg.sandbox.faults import AwsFault, require
from pkg.sandbox.services.state import Json

_CONFIGS = {
    "host-header": "HostHeaderConfig",
    "path-pattern": "PathPatternConfig",
    "http-header": "HttpHeaderConfig",
    "http-request-method": "HttpRequestMethodConfig",
    "query-string": "QueryStringConfig",
    "source-ip": "SourceIpConfig",
}
_FORMS = {
    "host-header": re.compile(r"[A-Za-z0-9*?._-]*\.[A-Za-z*?]+"),
    "path-pattern": re.compile(r"[!-~]+"),
    "http-header": re.compile(r"[ -~]+"),
    "http-request-method": re.compile(r"[A-Z_-]{1,40}"),
}
_REWRITES = {"host-header-rewrite": "HostHeaderRewriteConfig", "url-rewrite": "UrlRewriteConfig"}
_LISTS = ("Values", "RegexValues")
_MAX_VALUES = _MAX_WILDCARDS = 5
_MAX_LENGTH = 128


def normalised(conditions: Sequence[Json], is_application: bool) -> list[Json]:
    require(conditions, "A rule needs at least one condition")
    result = [_normalised(condition, is_application) for condition in conditions]
    for field, count in Counter(condition["Field"] for condition in result).items():
        require(count == 1 or field in ("http-header", "query-string"), f"A rule can have only one {field} condition")
    configs = [condition[_CONFIGS[condition["Field"]]] for condition in result]
    count = sum(len(config.get(key, [])) for config in configs for key in _LISTS)
    require(count <= _MAX_VALUES, f"A rule can have only {_MAX_VALUES} condition values, not {count}")
    values = [value for config in configs for value in config.get("Values", [])]
    text = "".join(value if isinstance(value, str) else "".join(value.values()) for value in values)
    require(text.count("*") + text.count("?") <= _MAX_WILDCARDS, f"A rule can have only {_MAX_WILDCARDS} wildcards")
    return result


def _normalised(condition: Json, is_application: bool) -> Json:
    field = condition.get("Field", "")
    require(field in _CONFIGS, f"'{field}' is not a condition field")
    name, has_short_form = _CONFIGS[field], field in ("host-header", "path-pattern")
    short = {key: condition[key] for key in _LISTS if condition.get(key)}
    require(condition.keys() <= {"Field", name, *_LISTS}, f"A {field} condition takes only a {name}")
    require(not short or (has_short_form and name not in condition), f"Give the values of {field} only in {name}")
    config = {key: value for key, value in condition.get(name, short).items() if value}
    if not is_application:
        by_family = field == "source-ip" and config.keys() == {"IpAddressType"}
        require(by_family, "A Network Load Balancer's rule can match only on the source's address type")
        return {"Field": field, name: config}
    require("IpAddressType" not in config, "Only a Network Load Balancer's rule can match on an address type")
    require(("Values" in config) != ("RegexValues" in config), f"A {field} condition needs either values or regexes")
    if field == "http-header":
        header = config.get("HttpHeaderName", "")
        valid = re.fullmatch(r"[\w!#$%&'+.^`|~-]{1,40}", header, re.ASCII) and header.lower() != "host"
        require(valid, f"'{header}' is not a header that a condition can match")
    for value in config.get("Values", []):
        _check_value(field, value)
    for regex in config.get("RegexValues", []):
        _check_regex(regex, _MAX_LENGTH)
    return {"Field": field, name: config, **(config if has_short_form else {"Values": []})}


def _check_value(field: str, value: str | Json) -> None:
    if isinstance(value, dict):
        require(value.get("Value"), "A query string condition needs a value")
        require(all(len(text) <= _MAX_LENGTH for text in value.values()), "A query string condition is too long")
    elif field == "source-ip":
        try:
            ip_network(value, strict=False)
        except ValueError:
            raise AwsFault("ValidationError", f"'{value}' is not a CIDR block") from None
        require("/" in value and value != "255.255.255.255/32", f"'{value}' is not a CIDR block that a rule can match")
    else:
        require(len(value) <= _MAX_LENGTH, f"The condition value '{value}' is over {_MAX_LENGTH} characters")
        require(_FORMS[field].fullmatch(value), f"'{value}' is not a valid value for a {field} condition")


def _check_regex(regex: str, longest: int) -> None:
    require(0 < len(regex) <= longest, f"The regex '{regex}' must have 1 to {longest} characters")
    for token in re.findall(r"\\.|\(\?<?[=!]", regex):
        supported = token[0] == "\\" and token[1] not in "123456789pP"
        require(supported, f"The regex '{regex}' has a lookaround, a backreference or a Unicode class")
    try:
        re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", regex))
    except re.error as error:
        raise AwsFault("ValidationError", f"The regex '{regex}' is not valid: {error}") from None


def check_transforms(transforms: Sequence[Json], is_application: bool) -> None:
    require(is_application or not transforms, "Only an Application Load Balancer's rule can have transforms")
    require(
        len({transform["Type"] for transform in transforms}) == len(transforms),
        "A rule takes one transform of each type",
    )
    for transform in transforms:
        name = _REWRITES[transform["Type"]]
        rewrites = transform.get(name, {}).get("Rewrites", [])
        require(len(rewrites) == 1 and len(transform) == 2, f"The transform needs a {name} with one rewrite")
        _check_regex(rewrites[0]["Regex"], 1024)
