"""Stand-ins for the variables that nobody has filled in, in the fields that shape a load balancer."""

import copy
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from pkg.annotations import alb, nlb, own
from pkg.k8s.meta import Json
from pkg.tools.manifests.workloads import WORKLOADS
from pkg.tools.repository.variables import UNFILLED, name_in, word_for

_OUR_PREFIXES = alb.FAMILY.prefix, nlb.FAMILY.prefix.partition("/")[0], own.FAMILY.prefix, alb.CLASS_KEY
_RUNS_PODS = {"Pod", *(kind.name for kind in WORKLOADS)}
_OF_PODS = re.compile(r"metadata\.name(space)?|.*(labels|selector|ports)\..*|spec\.replicas")
_ACCOUNT, _REGION = "123456789012", "us-west-2"
_NUMBERS = re.compile(r"(^|\.)(port|number|(target|container|node)Port|replicas|weight)$")
# By the end of a field's name, in lower case: a value of its syntax. {n} is a number that tells variables apart.
_VALUES = {
    r"cidrs|source-?ranges": "198.18.{byte}.0/24",
    r"certificate-?arn|ssl-cert|certificates?": f"arn:aws:acm:{_REGION}:{_ACCOUNT}:certificate/{{uuid}}",
    r"wafv2-?acl-?arn": f"arn:aws:wafv2:{_REGION}:{_ACCOUNT}:regional/webacl/stand-in/{{uuid}}",
    r"targetgrouparn": f"arn:aws:elasticloadbalancing:{_REGION}:{_ACCOUNT}:targetgroup/stand-in/{{n:016x}}",
    r"security-?groups": "sg-{n:017x}",
    r"prefix-?lists(ids)?": "pl-{n:017x}",
    r"eip-?allocations?": "eipalloc-{n:017x}",
    r"vpcid": "vpc-{n:017x}",
    r"scheme": "internal",
    r"target-?type": "ip",
    r"ingress\.?class(name)?": "alb",
    r"pathtype": "Prefix",
    r"[.-]path|path\.value": "/{word}",
    r"^data\..*": "c3RhbmQtaW4=",
}
_HOSTS = re.compile(r"\.host(name)?s?$")
_TOP_LEVEL_DOMAIN = ".example"
_NAMING = re.compile(r"[.-]name$")  # annotations in which any word will do


class Use(NamedTuple):
    field: str
    variable: str
    context: str  # the text that the stand-in has replaced with it, and which is thus not seen either


def with_stand_ins(body: Json) -> tuple[Json, frozenset[Use]]:
    """Returns the object with a stand-in for each variable, and where those were."""
    filler = _Filler(body["kind"] in _RUNS_PODS)
    return filler.filled(body, ""), frozenset(filler.uses)


def _value_for(field: str, text: str) -> str | None:
    form = next((form for end, form in _VALUES.items() if re.search(f"(?:{end})$", field.lower())), None)
    number = zlib.crc32(text.encode(errors="replace"))
    uuid = f"{number:08x}-0000-4000-8000-000000000000"
    return form and form.format(n=number, byte=number % 256, uuid=uuid, word=word_for(text))


def _word(match: re.Match[str]) -> str:
    """Returns a stand-in for a variable amid other text. Only its name and what precedes it hint at its syntax."""
    name = name_in(match)
    if match["default"]:
        return match["default"]
    if re.search(r'"\s*:\s*$', match.string[max(0, match.start() - 9) : match.start()]):
        return "443"  # a number in JSON
    if re.search("cidr|range", name, re.I):
        return _value_for("cidrs", name) or ""
    if re.search("domain|host|zone", name, re.I) and match.string[match.end() : match.end() + 1] == '"':
        return word_for(name) + _TOP_LEVEL_DOMAIN  # the end of a host in JSON
    return _ACCOUNT if "account" in name.lower() else _REGION if "region" in name.lower() else word_for(name)


class _Filler:
    def __init__(self, runs_pods: bool) -> None:
        self._runs_pods = runs_pods
        self.uses: set[Use] = set()

    def filled(self, value: Any, field: str) -> Any:
        if isinstance(value, list):
            return [self.filled(element, field) for element in value]
        if isinstance(value, dict):
            result = copy.copy(value)  # which keeps its lines
            for key, inner in value.items():
                result[key] = self.filled(inner, f"{field}.{key}".lstrip("."))
            return result
        if not isinstance(value, str) or not UNFILLED.search(value) or not self._matters(field):
            return value
        if field.startswith("metadata.annotations.") and not value.lstrip().startswith(("[", "{")):
            # Without a stand-in of its syntax, the setting is left out.
            return ",".join(self._settings(field, value)) or None
        return self._scalar(field, value)

    def _matters(self, field: str) -> bool:
        if self._runs_pods:
            return bool(_OF_PODS.fullmatch(field))
        annotation = field.removeprefix("metadata.annotations.")
        return annotation == field or annotation.startswith(_OUR_PREFIXES)

    def _record(self, field: str, text: str, context: str) -> None:
        if not field.startswith(("metadata.labels.", "data.", "stringData.")):
            self.uses |= {Use(field, name_in(match), context) for match in UNFILLED.finditer(text)}

    def _scalar(self, field: str, text: str) -> Any:
        self._record(field, text, "")
        whole = UNFILLED.fullmatch(text)
        if whole and _NUMBERS.search(field):
            default = whole["default"] or ("1" if field.endswith(("replicas", "weight")) else "80")
            return int(default) if default.isdecimal() else default
        if whole and not whole["default"] and (value := _value_for(field, name_in(whole))):
            return value
        words = UNFILLED.sub(_word, text)
        *_, last = UNFILLED.finditer(text)
        if _HOSTS.search(field) and last.end() == len(text) and not last["default"]:
            return words + _TOP_LEVEL_DOMAIN
        return f"/{words}" if field.endswith(".path") and text.startswith("$") and words[:1] != "/" else words

    def _settings(self, field: str, text: str) -> Iterator[str]:
        for element in (part.strip() for part in text.split(",")):
            self._record(field, element, element)
            if all(match["default"] for match in UNFILLED.finditer(element)) or _NAMING.search(field):
                yield UNFILLED.sub(_word, element)
            elif value := _value_for(field, element):
                yield value
