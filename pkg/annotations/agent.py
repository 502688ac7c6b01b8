"""A pod's annotations for its target control sidecar. Each overrides the field of the same name."""

import ipaddress
from typing import Any

from pkg.annotations import syntax as s
from pkg.annotations.declaration import Annotation, Family

FAMILY = Family("elbv2.k8s.aws/alb-target-control-agent-")
POD_LABEL = FAMILY.prefix + "inject"
NAMESPACE_LABEL = FAMILY.prefix + "injection"


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
    s.PORT.parse(port)
    return text


_a = FAMILY.declare
_ADDRESS = s.plain("an IP address and a port, such as `0.0.0.0:80`", _address)
_QUANTITY = s.matching(
    "a quantity, such as `100m` or `64Mi`",
    r"\+?([0-9]++\.?+[0-9]*+|\.[0-9]++)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?",
)

# fmt: off
SETTINGS: tuple[Annotation[Any], ...] = (
    _a("image", s.TEXT, "The sidecar's image."),
    _a("data-address", _ADDRESS, "Where it takes requests."),
    _a("control-address", _ADDRESS, "Where the ALB manages it."),
    _a("destination-address", _ADDRESS, "Where it sends requests."),
    _a("max-concurrency", s.integer(0, 1000), "How many requests the pod gets at once."),
    _a("tls-cert-path", s.TEXT, "Its certificate's file."),
    _a("tls-key-path", s.TEXT, "Its key's file."),
    _a("tls-security-policy", s.TEXT, "Its TLS policy."),
    _a("protocol-version", s.one_of("HTTP1", "HTTP2", "GRPC"), "From the ALB to the sidecar."),
    _a("rust-log", s.one_of("debug", "info", "error"), "Its log level."),
)
RESOURCES = {
    (bound, resource): _a(f"{resource}-{bound[:-1]}", _QUANTITY, f"Its {resource} {bound[:-1]}.")
    for resource in ("cpu", "memory")
    for bound in ("requests", "limits")
}
INJECTED = _a("injected", s.TEXT, "Written by the controller, on a pod that has been given the sidecar.")
# fmt: on
