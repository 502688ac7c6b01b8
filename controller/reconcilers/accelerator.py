"""GlobalAccelerators as a source of stacks."""

from typing import Any

from controller.reconcilers.conditions import ConditionStatuses
from controller.reconcilers.source import Source
from pkg.accelerator.build import FINALIZER, AcceleratorBuild, build_accelerator
from pkg.building.conditions import condition
from pkg.building.context import Build, Context
from pkg.deploy.conclude.verdict import Verdict
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR, GlobalAccelerator
from pkg.k8s.gateway import GATEWAY, REFERENCE_GRANT
from pkg.k8s.meta import Json, Kind, Object
from pkg.model.accelerator import ACCELERATOR_PREFIX, DEPLOYED, Accelerator
from pkg.model.problems import ConfigError
from pkg.model.stack import StackId
from pkg.runtime.cache import Caches
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View


class AcceleratorSource(Source):
    name = "globalAccelerator"
    kind = GLOBAL_ACCELERATOR
    prefix = ACCELERATOR_PREFIX
    annotates = True

    def __init__(self, caches: Caches, statuses: ConditionStatuses) -> None:
        self._caches = caches
        self._statuses = statuses

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        return {stack_id} if self.objects(stack_id, view) else set()

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        obj = view.get(GLOBAL_ACCELERATOR, stack_id.name, partial=True)
        return [obj] if obj and (FINALIZER in obj.metadata.finalizers or not obj.deleting) else []

    def build(self, stack_id: StackId, context: Context) -> Build:
        obj = context.view.get(GLOBAL_ACCELERATOR, stack_id.name, partial=True)
        if obj is None:
            return AcceleratorBuild()
        if not obj.deleting:
            self._require_readable_kinds(obj)
        return build_accelerator(obj, context)

    def _require_readable_kinds(self, obj: GlobalAccelerator) -> None:
        """Raises if a kind that its endpoints need cannot be read. They would otherwise seem to have gone."""
        if not self._caches.synced:
            raise RequeueAfter(0.2, "a kind whose CRD has just come is not listed yet")
        groups = [group for listener in obj.spec.listeners for group in listener.endpoint_groups]
        endpoints = [endpoint for group in groups for endpoint in group.endpoints]
        for endpoint in endpoints:
            is_elsewhere = endpoint.name and endpoint.namespace not in ("", obj.namespace)
            needs: dict[Kind[Any], object] = {GATEWAY: endpoint.type == GATEWAY.name, REFERENCE_GRANT: is_elsewhere}
            for kind, is_needed in needs.items():
                if is_needed and not self._caches[kind].readable:
                    wrong = f"the controller cannot read {kind.plural}, so nothing is changed"
                    raise ConfigError(wrong, "Install the Gateway API's CRDs, and allow it to list them")

    def finalizer(self, stack_id: StackId) -> str:
        return FINALIZER

    def report(self, verdict: Verdict) -> float | None:
        build, live = verdict.build, next(iter(verdict.live.of(Accelerator)), None)
        assert isinstance(build, AcceleratorBuild)
        for obj in build.objects():
            if obj in verdict.released:
                self._statuses.store.drop(obj, self.name)
            if obj in verdict.released or build.paused:
                continue
            status = {
                "observedGeneration": obj.metadata.generation,
                "conditions": _conditions(obj, build, verdict, live),
            }
            self._put(obj, status | (_described(live, obj) if live else {}))
        return None

    def failure_reason(self, obj: Object) -> str:
        return "FailedCleanup" if obj.deleting else "FailedDeploy"

    def report_failure(self, obj: Object, error: Exception) -> None:
        conditions = [condition(obj, "Ready", False, "DeploymentFailed", error)]
        self._put(obj, {"observedGeneration": obj.metadata.generation, "conditions": conditions})

    def _put(self, obj: Object, status: Json) -> None:
        self._statuses.put(GLOBAL_ACCELERATOR, obj, self.name, lambda current: status)


def _conditions(obj: Object, build: AcceleratorBuild, verdict: Verdict, live: Accelerator | None) -> list[Json]:
    trouble = " ".join(problem.detail for problem in verdict.problems if problem.blocking)
    if obj.deleting:
        return [
            condition(obj, "Ready", False, "AcceleratorDeleting", trouble or "It is being deleted"),
            condition(obj, "AcceleratorDisabling", True, "", "AWS deletes an accelerator only once it is disabled"),
        ]
    if trouble:
        return [condition(obj, "Ready", False, "DeploymentFailed" if build.stack else build.reason, trouble)]
    if live is None or live.status != DEPLOYED or not (verdict.is_applied or verdict.held):
        return [condition(obj, "Ready", None, "AcceleratorProvisioning", "AWS is deploying it")]
    return [condition(obj, "Ready", True, "AcceleratorReady", verdict.held or "AWS has deployed it")]


def _described(live: Accelerator, obj: Object) -> Json:
    """Returns the status fields that describe the accelerator. Upstream finds its accelerator only by the ARN here."""
    return {
        "acceleratorARN": live.arn,
        "dnsName": live.dns_name,
        "dualStackDnsName": live.dual_stack_dns_name or None,
        "ipSets": [{"ipAddressFamily": family, "ipAddresses": list(ips)} for family, ips in live.addresses.items()],
        "status": "DELETING" if obj.deleting else live.status,
    }
