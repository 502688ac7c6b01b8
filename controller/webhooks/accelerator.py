"""Checks GlobalAccelerators."""

from controller.webhooks.review import Admission, Review, Verdict
from pkg.accelerator.checks import overlapping_ports, repeated_endpoints, size_faults
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR


def check_accelerator(review: Review, admission: Admission) -> Verdict:
    if review.changes_nothing_judged(GLOBAL_ACCELERATOR):
        return Verdict()
    if not admission.settings.enabled("GlobalAcceleratorController"):
        return Verdict(warnings=["The feature gate GlobalAcceleratorController is off, so this has no effect."])
    obj = review.decode(GLOBAL_ACCELERATOR)
    for check, faults in (
        ("checkSize", size_faults(obj)),
        ("checkForOverlappingPortRanges", overlapping_ports(obj)),
        ("checkForDuplicateEndpoints", repeated_endpoints(obj)),
    ):
        if fault := next(faults, None):
            return Verdict(f"{obj.ref}: spec.listeners: {fault}", check=check)
    return Verdict()
