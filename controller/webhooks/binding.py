"""Completes a new TargetGroupBinding from its target group, and checks it."""

import itertools

from controller.webhooks.review import Admission, Review, Verdict
from pkg.aws import lookups
from pkg.aws.errors import AwsError
from pkg.backend.binding_checks import change_faults, field_name, target_type_faults
from pkg.k8s.bindings import BINDING, Binding, BindingSpec
from pkg.k8s.meta import Json
from pkg.model.problems import Obstacle
from pkg.model.settings import Settings

_FROM_AWS = ("target_type", "ip_address_type", "vpc_id", "target_group_protocol")


class _Refusal(Exception):
    def __init__(self, check: str, field: str, wrong: str, remedy: str) -> None:
        self.check = check
        self.detail = f"spec.{field}: {wrong}. {remedy}."

    def verdict(self, binding: Binding) -> Verdict:
        return Verdict(f"{binding.ref}: {self.detail}", check=self.check)


def _describe(spec: BindingSpec, admission: Admission) -> Json:
    field, named = (
        ("targetGroupARN", spec.target_group_arn)
        if spec.target_group_arn
        else ("targetGroupName", spec.target_group_name)
    )
    if not named:
        raise _Refusal(
            "checkRequiredFields", field, "no target group is named", "Give targetGroupARN or targetGroupName"
        )
    aws = admission.aws.as_role(spec.iam_role_arn_to_assume, spec.assume_role_external_id)
    try:
        groups = lookups.describe(aws, lookups.GROUP, [named])
    except (AwsError, Obstacle) as error:
        raise _Refusal("describeTargetGroup", field, str(error), "Correct that, and try again") from None
    if not groups:
        raise _Refusal("describeTargetGroup", field, f"there is no target group {named}", "Create it, or correct this")
    return groups[0]


def fill_binding(review: Review, admission: Admission) -> Verdict:
    binding = review.decode(BINDING)
    spec = binding.spec
    if review.operation != "CREATE" or all(getattr(spec, name) for name in ("target_group_arn", *_FROM_AWS)):
        return Verdict()
    try:
        filled = spec.completed_by(_describe(spec, admission))
        if filled.target_type not in ("instance", "ip"):
            wrong = f"the target group is of type {filled.target_type}"
            raise _Refusal("defaultingTargetType", "targetType", wrong, "Use one of type instance or ip")
    except _Refusal as refusal:
        return refusal.verdict(binding)
    added = (name for name in ("target_group_arn", *_FROM_AWS) if getattr(filled, name) != getattr(spec, name))
    return Verdict(
        patch=[{"op": "add", "path": f"/spec/{field_name(name)}", "value": getattr(filled, name)} for name in added]
    )


def check_binding(review: Review, admission: Admission) -> Verdict:
    binding, old = review.decode(BINDING), review.decode_old(BINDING)
    if old and old.spec == binding.spec:  # a finalizer can always be removed
        return Verdict()
    try:
        _check_fields(binding.spec, old, admission.settings)
        _check_alone(binding, binding.spec.target_group_arn, admission)
        return Verdict(warnings=[] if old else _check_against_aws(binding, admission))
    except _Refusal as refusal:
        return refusal.verdict(binding)


def _check_fields(spec: BindingSpec, old: Binding | None, settings: Settings) -> None:
    if not spec.target_type:
        raise _Refusal("checkRequiredFields", "targetType", "it is missing", "Give instance or ip")
    changes = change_faults(old.spec, spec, settings.aws_vpc_id) if old else ()
    if fault := next(itertools.chain(target_type_faults(spec), changes), None):
        raise _Refusal(*fault)


def _check_alone(binding: Binding, arn: str, admission: Admission) -> None:
    """Refuses a second binding of one target group, unless all are multi-cluster."""
    others = [other for other in admission.caches[BINDING].find("arn", arn) if arn and other.key != binding.key]
    if others and not all(sharer.spec.multi_cluster_target_group for sharer in (binding, *others)):
        wrong = f"{others[0].ref} already fills this target group"
        raise _Refusal(
            "checkExistingTargetGroups", "targetGroupARN", wrong, "Make both multiClusterTargetGroup, or use another"
        )


def _check_against_aws(binding: Binding, admission: Admission) -> list[str]:
    spec = binding.spec
    if binding.stack and spec.target_group_arn:  # a stack's own, made from the answer that created the group
        return []
    actual = BindingSpec(spec.service_ref).completed_by(_describe(spec, admission))
    _check_alone(binding, actual.target_group_arn, admission)
    given = {
        "ip_address_type": spec.ip_address_type or "ipv4",
        "vpc_id": spec.vpc_id,
        "target_group_protocol": spec.target_group_protocol,
    }
    for name, value in given.items():
        if value and value != getattr(actual, name):
            wrong = f"it is {value}, and the target group's is {getattr(actual, name)}"
            raise _Refusal("checkTargetGroup", field_name(name), wrong, "Correct it, or leave it out")
    if spec.target_type != actual.target_type:
        return [
            f"spec.targetType: it is {spec.target_type}, and the target group's is {actual.target_type}. Correct it."
        ]
    return []
