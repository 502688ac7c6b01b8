"""Refuses the Ingresses that upstream refuses. What it admits and cannot be deployed comes back as a warning."""

from controller.webhooks.preview import ingress_problems
from controller.webhooks.review import Admission, Review, Verdict, warnings_from
from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.building.preview import context_for
from pkg.ingress.classification import CLASS_FIELD, Classification, classify, newly_switched_off_uses
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.model.problems import Problems
from pkg.model.settings import Settings
from pkg.runtime.view import View


def check_ingress(review: Review, admission: Admission) -> Verdict:
    ingress = review.decode(INGRESS)
    old = review.decode_old(INGRESS)
    settings = admission.settings
    if old and review.changes_nothing_judged(INGRESS):
        return Verdict()
    view = context_for(admission.caches, settings).view
    membership = classify(ingress, view, settings)
    if not membership.ours and not membership.fault:
        return Verdict()
    if refusal := _refusal(ingress, old, membership, view, settings):
        check, reason = refusal
        return Verdict(f"{ingress.ref}: {reason}", check=check)
    return Verdict(warnings=warnings_from(ingress_problems(ingress, admission.caches, settings)))


def _refusal(
    ingress: Ingress, old: Ingress | None, membership: Classification, view: View, settings: Settings
) -> tuple[str, str] | None:
    """Returns the name of the first check that fails, and why."""
    fault = membership.fault
    class_is_new = old is None or old.spec.ingress_class_name != ingress.spec.ingress_class_name
    if (
        fault
        and fault.field == CLASS_FIELD
        and (class_is_new or not membership.ours)
        and ingress.spec.ingress_class_name
    ):
        return "checkIngressClass", fault.detail
    for key, problem in newly_switched_off_uses(ingress, old, view, settings).items():
        check = "checkIngressClassAnnotationUsage" if key == alb.CLASS_KEY else "checkGroupNameAnnotationUsage"
        return check, problem.detail
    problems = Problems()
    reader = Reader(ingress, problems)
    for rule in ingress.spec.rules:
        for path in rule.http.paths:
            if path.backend.service:
                reader.get(alb.CONDITIONS, path.backend.service.name)  # only for the problems that it records
    if problems.blocking:
        return "checkIngressAnnotationConditions", " ".join(problem.detail for problem in problems if problem.blocking)
    return None
