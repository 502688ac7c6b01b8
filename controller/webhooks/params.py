"""Checks IngressClassParams."""

from controller.webhooks.review import Admission, Review, Verdict
from pkg.ingress.params_checks import cidr_faults, subnet_faults
from pkg.k8s.ingress import INGRESS_CLASS_PARAMS


def check_params(review: Review, admission: Admission) -> Verdict:
    if review.changes_nothing_judged(INGRESS_CLASS_PARAMS):
        return Verdict()
    params = review.decode(INGRESS_CLASS_PARAMS)
    for check, faults in (("checkInboundCIDRs", cidr_faults(params)), ("checkSubnetSelectors", subnet_faults(params))):
        if message := " ".join(fault.detail for fault in faults):
            return Verdict(f"{params.ref}: {message}", check=check)
    return Verdict()
