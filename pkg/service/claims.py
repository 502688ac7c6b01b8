"""What a Service claims of an NLB that it shares: its ports, and the settings of the whole."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from pkg.annotations import nlb
from pkg.annotations.declaration import Annotation, Reader
from pkg.k8s.core import Service
from pkg.model.problems import Problems
from pkg.service import endpoint_service

# A member that does not name one of these goes along with those that do.
_OPTIONAL: tuple[Annotation[Any], ...] = (
    *(nlb.NAME, nlb.SCHEME, nlb.INTERNAL, nlb.SUBNETS, nlb.EIPS, nlb.PRIVATE_ADDRESSES, nlb.IPV6_ADDRESSES),
    *(nlb.NAT_PREFIXES, nlb.ACCESS_LOG, nlb.ACCESS_LOG_BUCKET, nlb.ACCESS_LOG_PREFIX, nlb.CROSS_ZONE, nlb.CAPACITY),
)
# These change who reaches every member's ports. So to leave one out is to claim its default.
_UNANIMOUS: tuple[Annotation[Any], ...] = (
    *(nlb.ADDRESS_TYPE, nlb.SOURCE_NAT, nlb.SECURITY_GROUPS, nlb.MANAGE_NODE_RULES, nlb.PRIVATE_LINK),
    *endpoint_service.ANNOTATIONS,
)
_BY_KEY = nlb.ATTRIBUTES, nlb.TAGS
_FIELDS = {nlb.TAGS.key(): "tags", nlb.SUBNETS.key(): "subnets", nlb.CAPACITY.key(): "capacity", nlb.NAME.key(): "name"}


def claims_of(service: Service) -> dict[str, Any]:
    """Returns the Service's claims for `pkg.building.claims`. A key starts with an annotation's, or with a port."""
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


def setting_of(claim: str) -> str | None:
    """Returns the name that `LoadBalancer.owners` has for a claim's setting."""
    key, _, name = claim.partition(":")
    return f"attributes:{name}" if key == nlb.ATTRIBUTES.key() else _FIELDS.get(key)


def field_of(claim: str) -> str:
    """Returns where a user finds a claim in the Service."""
    return "spec.ports" if claim.endswith("/service") else f"annotation {claim.partition(':')[0]}"


def with_shared_settings(service: Service, members: Sequence[Service]) -> Service:
    """Returns the Service as if it also named what the members, which agree, name for the whole."""
    keys = {annotation.key() for annotation in _OPTIONAL}
    shared = {key: text for member in members for key, text in member.metadata.annotations.items() if key in keys}
    return replace(service, metadata=replace(service.metadata, annotations=shared | service.metadata.annotations))
