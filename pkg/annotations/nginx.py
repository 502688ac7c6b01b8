"""The annotations by which ingress-nginx guards a backend. We build none, so each needs an equivalent of ours."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pkg.k8s.meta import Object
from pkg.model.intent import Guard, GuardType

_PREFIXES = "nginx.ingress.kubernetes.io/", "ingress.kubernetes.io/"


class _Meaning(NamedTuple):
    type: GuardType
    equivalent: str
    asked_by: str = r"\S"  # what the value must have in it


_SIGN_IN = _Meaning(GuardType.SIGN_IN, "auth-type or jwt-validation")
_SOURCES = _Meaning(GuardType.SOURCES, "inbound-cidrs, or a source-ip condition", r"^(?!\s*0\.0\.0\.0/0\s*$)\s*\S")
_WEB_ACL = _Meaning(GuardType.WEB_ACL, "wafv2-acl-arn", "true")
_SNIPPET = _Meaning(GuardType.UNBUILT, "", r"\b(deny|auth_request|auth_basic|internal\s*;|return\s+4(01|03|04|44))\b")
_MEANINGS = {
    "auth-url": _SIGN_IN,
    "auth-type": _SIGN_IN,
    "auth-secret": _SIGN_IN,
    "auth-tls-secret": _Meaning(GuardType.CLIENT_CERTIFICATE, "mutual-authentication"),
    "whitelist-source-range": _SOURCES,
    "allowlist-source-range": _SOURCES,
    "denylist-source-range": _Meaning(GuardType.SOURCES, _SOURCES.equivalent),
    "enable-modsecurity": _WEB_ACL,
    "enable-owasp-core-rules": _WEB_ACL,
    "force-ssl-redirect": _Meaning(GuardType.TLS, "ssl-redirect", "true"),
    "ssl-passthrough": _Meaning(GuardType.BACKEND_TLS, "backend-protocol", "true"),
    "backend-protocol": _Meaning(GuardType.BACKEND_TLS, "backend-protocol", r"^\s*(HTTPS|GRPCS)\s*$"),
    "configuration-snippet": _SNIPPET,
    "server-snippet": _SNIPPET,
}
GUARD_NAMES = tuple(_MEANINGS)


def is_nginx_key(key: str) -> bool:
    return key.startswith(_PREFIXES)


def guards_of(obj: Object) -> Iterator[Guard]:
    for key, value in obj.metadata.annotations.items():
        if is_nginx_key(key) and (guard := guard_of(key, value, f"annotation {key}")):
            yield guard


def guard_of(key: str, value: str, field: str) -> Guard | None:
    """Returns the guard that an annotation of this name asks ingress-nginx for, whatever its prefix."""
    meaning = _MEANINGS.get(key.partition("/")[2])
    if meaning is None or not re.search(meaning.asked_by, value, re.IGNORECASE):
        return None
    remedy = f"Add the annotation {meaning.equivalent}" if meaning.equivalent else "Say it with a rule of ours"
    wrong = "it is a guard of ingress-nginx, which an ALB does not read"
    return Guard(meaning.type, field, wrong, f"{remedy}, or remove this if it is not needed")
