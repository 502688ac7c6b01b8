"""What is refused of a TargetGroupBinding on admission with no look at AWS. The webhook and `lbc plan` both ask."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from pkg.k8s.bindings import BindingSpec

IMMUTABLE = "target_group_arn", "target_type", "ip_address_type", "vpc_id"


class SpecFault(NamedTuple):
    check: str  # its name in upstream's metrics
    field: str
    wrong: str
    remedy: str


def field_name(name: str) -> str:
    """Returns the name that a field of BindingSpec has in JSON."""
    return next(field.encode_name for field in msgspec.structs.fields(BindingSpec) if field.name == name)


def target_type_faults(spec: BindingSpec) -> Iterator[SpecFault]:
    if spec.target_type == "ip" and spec.node_selector:
        yield SpecFault("checkNodeSelector", "nodeSelector", "it is only for instance targets", "Remove it")
    if spec.target_type == "instance" and spec.iam_role_arn_to_assume:
        wrong = "another account cannot have our instances"
        yield SpecFault("checkAssumeRoleConfig", "iamRoleArnToAssume", wrong, "Use ip targets")
    if spec.target_type == "instance" and "QUIC" in (spec.target_group_protocol or ""):
        yield SpecFault("checkTargetGroupProtocol", "targetType", "QUIC does not work with instances", "Use ip targets")


def change_faults(old: BindingSpec, new: BindingSpec, vpc_id: str) -> Iterator[SpecFault]:
    """Yields a fault for each immutable field that changes.

    Old bindings lack ipAddressType and vpcID, and may be given the values that they have always meant.
    """
    meant = {"ip_address_type": "ipv4", "vpc_id": vpc_id}
    for name in IMMUTABLE:
        before, after = getattr(old, name), getattr(new, name)
        if before != after and (before or after != meant.get(name)):
            yield SpecFault("checkImmutableFields", field_name(name), "it cannot change", "Create another binding")
