"""Ingresses as a source of stacks."""

from dataclasses import replace

from controller.reconcilers.plan_annotation import PlanAnnotations
from controller.reconcilers.source import Source, put_addresses
from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.building.context import WORKING, Build, Context, Standing
from pkg.deploy.conclude.verdict import Verdict
from pkg.ingress.build import build_group
from pkg.ingress.classification import PREFIX, candidates, classify, finalizer_of, is_shared, stacks_of
from pkg.ingress.frontend import FRONTEND
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Json, Object
from pkg.model.problems import Problems
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.runtime.cache import Caches
from pkg.runtime.status import Statuses
from pkg.runtime.view import View


class IngressSource(Source):
    name = "ingress"
    kind = INGRESS
    prefix = PREFIX
    annotates = True

    def __init__(self, settings: Settings, caches: Caches, statuses: Statuses, plans: PlanAnnotations) -> None:
        self._latest = View(caches, fetch=lambda kind, name: None)
        self._plans = plans
        self._settings = settings
        self._statuses = statuses

    def _stacks_of(self, ingress: Ingress, view: View) -> set[StackId]:
        return stacks_of(ingress, classify(ingress, view, self._settings))

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        of_each_ingress = (self._stacks_of(ingress, view) for ingress in candidates(stack_id, view))
        if is_shared(stack_id):
            return {stack_id} if any(stack_id in stacks for stacks in of_each_ingress) else set()
        return next(of_each_ingress, set())

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        return [ingress for ingress in candidates(stack_id, view) if stack_id in self._stacks_of(ingress, view)]

    def build(self, stack_id: StackId, context: Context) -> Build:
        known = frozenset(ingress.ref for ingress in candidates(stack_id, context.view))
        return replace(build_group(stack_id, context), candidates=known)

    def finalizer(self, stack_id: StackId) -> str:
        return finalizer_of(stack_id)

    def _put_plan(self, build: Build) -> None:
        """Puts the plan annotation on the first member. While the group cannot be built, the last plan stays."""
        is_on = self._settings.enabled("IngressPlanAnnotation")
        if is_on and (build.stack is None or build.only_prerequisites):
            return
        members = build.objects(*WORKING) if is_on else []
        first = min(members, key=_place_in_group, default=None)
        for ingress in build.objects():
            self._plans.put(INGRESS, ingress, alb.PLAN.key(), build.stack if ingress is first else None)

    def _plan_lacks_a_member(self, verdict: Verdict) -> bool:
        """Whether an Ingress has come during this pass. That has woken the next one."""
        return self._settings.enabled("IngressPlanAnnotation") and any(
            ingress.ref not in verdict.build.candidates for ingress in candidates(verdict.live.id, self._latest)
        )

    def report(self, verdict: Verdict) -> float | None:
        # A reader takes the address as the sign that the plan is complete.
        self._put_plan(verdict.build)
        main, frontend = verdict.live.balancer(), verdict.live.balancer(FRONTEND)
        if main and verdict.addressed and not self._plan_lacks_a_member(verdict):
            ports = [{"port": listener.port, "protocol": ""} for listener in main.listeners]
            addresses: list[Json] = [{"hostname": main.dns_name, "ports": ports}]
            addresses += [{"hostname": frontend.dns_name}] if frontend else []
            for ingress in verdict.addressed:
                put_addresses(self._statuses, INGRESS, ingress, addresses)
        for ingress in verdict.build.handed_over.values():
            self._statuses.drop(ingress, "addresses")  # or we would undo what its next controller writes
        for ingress in verdict.build.objects(Standing.LEAVING):
            others = set(ingress.metadata.finalizers) - {finalizer_of(verdict.live.id)}
            if not any(".k8s.aws/" in finalizer for finalizer in others):
                self._statuses.drop(ingress, "addresses")  # its next controller writes its own
        return None


def _place_in_group(ingress: Object) -> tuple[int, str]:
    return Reader(ingress, Problems()).value(alb.GROUP_ORDER), ingress.key
