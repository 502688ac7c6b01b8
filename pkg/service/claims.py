"""What a Service claims of an NLB that it shares: its ports, and the settings of the whole."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from pkg.annotations import nlb, own
from pkg.annotations.declaration import Annotation, Reader
from pkg.k8s.core import Service
from pkg.model.problems import Problems

# A member that does not name one of these goes along with those that do.
_OPTIONAL: tuple[Annotation[Any], ...] = (
    *(nlb.NAME, nlb.SCHEME, nlb.INTERNAL, nlb.SUBNETS, nlb.EIPS, nlb.PRIVATE_ADDRESSES, nlb.IPV6_ADDRESSES),
    *(nlb.NAT_PREFIXES, nlb.ACCESS_LOG, nlb.ACCESS_LOG_BUCKET, nlb.ACCESS_LOG_PREFIX, nlb.CROSS_ZONE, nlb.CAPACITY),
)
# These change who reaches every member's ports. So to leave one out is to claim its default.
_UNANIMOUS: tuple[Annotation[Any], ...] = (
    *(nlb.ADDRESS_TYPE, nlb.SOURCE_NAT, nlb.SECURITY_GROUPS, nlb.MANAGE_NODE_RULES, nlb.PRIVATE_LINK),
    *(own.ENDPOINT_SERVICE, own.PRINCIPALS, own.ACCEPTANCE, own.PRIVATE_DNS_NAME),
)
_BY_KEY = nlb.ATTRIBUTES, nlb.TAGS


def claims_of(service: Service) -> dict[str, Any]:
    """In the form that `pkg.building.claims` compares. A key starts with an annotation's, or with a port."""
    reader = Reader(service, Problems())
    claims: dict[str, Any] = {f"{port.port}/service": service.name for port in service.spec.ports}
    for annotation in _UNANIMOUS:
        claims[annotation.key()] = reader.get(annotation) if annotation.default is None else reader.value(annotation)
    for annotation in _OPTIONAL:
        if (value := reader.get(annotation)) is not None:
            claims[annotation.key()] = value
    if (internal := claims.pop(nlb.INTERNAL.key(), None)) is not None:
        claims.setdefault(nlb.SCHEME.key(), "internal" if internal else "internet-facing")
    for pairs in _BY_KEY:
        claims |= {f"{pairs.key()}:{key}": value for key, value in reader.value(pairs).items()}
    return claims


def field_of(claim: str) -> str:
    return "spec.ports" if claim.endswith("/service") else f"annotation {claim.partition(':')[0]}"


def with_shared_settings(service: Service, members: Sequence[Service]) -> Service:
    """As if it also named what the members, which agree, name for the whole."""
    keys = {annotation.key() for annotation in _OPTIONAL}
    shared = {key: text for one in members for key, text in one.metadata.annotations.items() if key in keys}
    return replace(service, metadata=replace(service.metadata, annotations=shared | service.metadata.annotations))
