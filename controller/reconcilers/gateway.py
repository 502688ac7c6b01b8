"""Gateways as a source of stacks: one source for ALBs, and one for NLBs."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from controller.reconcilers.conditions import ConditionStatuses
from controller.reconcilers.plan_annotation import PlanAnnotations
from controller.reconcilers.source import Source
from pkg.aws.inventory import Inventory
from pkg.building.conditions import condition
from pkg.building.context import STAYING, Build, Context, Standing
from pkg.deploy.conclude.verdict import Verdict
from pkg.gateway import statuses
from pkg.gateway.attachment import RouteAttachment
from pkg.gateway.balancer import ADD_ONS
from pkg.gateway.build import GatewayBuild, build_gateway, is_ours
from pkg.gateway.configuration import Fault
from pkg.gateway.flavours import Flavour
from pkg.k8s.gateway import BACKEND_TLS_POLICY, GATEWAY, LISTENER_SET, ROUTES, BackendTlsPolicy, Gateway, Route
from pkg.k8s.meta import Json, Object
from pkg.model.problems import ConfigError
from pkg.model.stack import LoadBalancer, StackId
from pkg.runtime.cache import Caches
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View

_ACTIVE_POLL = 5.0
_PLAN = "gateway.k8s.aws/dry-run-plan"
_MOST_ANCESTORS = 16  # that the CRD allows in a policy's status


def _breaches_of(obj: Object, verdict: Verdict) -> str:
    return " ".join(breach.detail for breach in verdict.breaches if breach.object == obj.ref)


class GatewaySource(Source):
    kind = GATEWAY
    annotates = False

    def __init__(
        self,
        flavour: Flavour,
        caches: Caches,
        statuses: ConditionStatuses,
        plans: PlanAnnotations,
        inventory: Inventory,
    ) -> None:
        self._plans = plans
        self._flavour = flavour
        self._caches = caches
        self._statuses = statuses
        self._inventory = inventory
        self.name = flavour.controller
        self.prefix = flavour.prefix

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        return {stack_id} if self.objects(stack_id, view) else set()

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        gateway = view.get(GATEWAY, stack_id.name, partial=True)
        if gateway is None:
            return []
        has_finalizer = self._flavour.controller in gateway.metadata.finalizers
        return [gateway] if has_finalizer or (is_ours(gateway, self._flavour, view) and not gateway.deleting) else []

    def build(self, stack_id: StackId, context: Context) -> Build:
        caches, gateway = self._caches, context.view.get(GATEWAY, stack_id.name, partial=True)
        if gateway is None:
            return GatewayBuild(members=context.state.members)
        if not caches.synced:
            raise RequeueAfter(0.2, "a kind whose CRD has just come is not listed yet")
        missing = [kind.name for kind in self._flavour.needs if not caches[kind].readable]
        if missing and not gateway.deleting:
            wrong = f"the controller cannot read {', '.join(missing)}, so nothing is changed"
            raise ConfigError(wrong, "Install their CRDs (Gateway API v1.6 and config/crds), and allow it to list them")
        return build_gateway(gateway, self._flavour, context)

    def was_interrupted(self, obj: Object) -> bool:
        return isinstance(obj, Gateway) and not obj.is_programmed

    def finalizer(self, stack_id: StackId) -> str:
        return self._flavour.controller

    def report(self, verdict: Verdict) -> float | None:
        build = verdict.build
        assert isinstance(build, GatewayBuild)
        for obj in build.objects(Standing.LEAVING):
            self._statuses.store.drop(obj, self.name)
            self._report_policies(obj, {})
        reported = build.objects(*STAYING, Standing.REJECTED, Standing.DRAFT)
        gateway = next((obj for obj in reported if isinstance(obj, Gateway)), None)
        if gateway is None or build.objects(Standing.PAUSED):
            return None
        self._plans.put(GATEWAY, gateway, _PLAN, build.draft)
        if build.draft:
            self._statuses.store.drop(gateway, self.name)
            self._report_routes(gateway, build, verdict, trouble="")
            return None
        balancer = self._with_present_state(verdict)
        if build.stack is None:
            its_own = [problem for problem in verdict.problems if problem.object == gateway.ref]
            trouble = " ".join(problem.detail for problem in its_own if problem.blocking)
        else:
            trouble = str(verdict.unserved.get(gateway.ref, ""))
        awaited = min(verdict.delayed.values(), default="")
        status = statuses.gateway_status(
            gateway, build, balancer, trouble=trouble, awaited=awaited, count_sets=LISTENER_SET in self._caches
        )
        unguarded = _breaches_of(gateway, verdict) or build.routes_held
        if unguarded and status["conditions"][0]["status"] == "True":
            status["conditions"][0] = condition(gateway, "Accepted", True, statuses.UNGUARDED, unguarded)
        if verdict.held:
            status["conditions"][0] = condition(gateway, "Accepted", True, "Inherited", verdict.held)
        self._statuses.put(GATEWAY, gateway, self.name, lambda current: status)
        active = balancer is not None and not balancer.provisioning and not balancer.failed
        for listener_set in (*build.topology.sets, *build.topology.rejected_sets):
            status_of_set = statuses.listener_set_status(listener_set, build, active and not trouble)
            self._statuses.put(LISTENER_SET, listener_set, "parent", self._while_served(gateway, status_of_set))
        self._report_routes(gateway, build, verdict, trouble)
        if build.stack and not verdict.held:
            entries = {
                policy.key: statuses.policy_entry(policy, gateway, self.name, verdict.problems)
                for policy in build.policies
            }
            self._report_policies(gateway, entries)
        if build.stack and (wanted := build.stack.balancer()) and not verdict.held:
            self._record_add_ons(gateway, wanted, verdict.is_applied)
        return _ACTIVE_POLL if balancer and balancer.provisioning else None

    def _report_routes(self, gateway: Gateway, build: GatewayBuild, verdict: Verdict, trouble: str) -> None:
        for attachment in build.topology.attachments.values():
            if failure := verdict.unserved.get(attachment.owner):
                attachment.refusal = Fault("UnsupportedValue", failure.wrong, failure.remedy)
            elif trouble and not attachment.refusal:
                attachment.pending = Fault("Pending", f"{gateway.ref} cannot be deployed as it is", "See its status")
            attachment.unguarded = _breaches_of(attachment.route, verdict)
            part = f"{self.name} {gateway.key}"
            self._statuses.put(
                ROUTES[attachment.route.KIND], attachment.route, part, self._parents(gateway, attachment)
            )

    def _report_policies(self, gateway: Object, entries: Mapping[str, Json]) -> None:
        """Gives each policy its entry for the Gateway, by key, and takes that away from those that have none now."""

        def is_for_gateway(ancestor: Json) -> bool:
            ref = statuses.parent_of(ancestor) if ancestor.get("controllerName") == self.name else None
            return ref is not None and ref.target(gateway.namespace) == gateway.ref

        def status_for(entry: Json | None, policy: BackendTlsPolicy) -> Json:
            """Other entries stay as and where they are."""
            ancestors = list(policy.status.get("ancestors") or ())
            place = next((place for place, old in enumerate(ancestors) if is_for_gateway(old)), len(ancestors))
            ancestors[place : place + 1] = [entry] if entry and place < _MOST_ANCESTORS else []
            return {"ancestors": ancestors}

        for policy in self._caches[BACKEND_TLS_POLICY].all():
            if policy.key in entries or any(map(is_for_gateway, policy.status.get("ancestors") or ())):
                part = f"{self.name} {gateway.key}"
                self._statuses.put(BACKEND_TLS_POLICY, policy, part, partial(status_for, entries.get(policy.key)))

    def _with_present_state(self, verdict: Verdict) -> LoadBalancer | None:
        """Returns the live load balancer. If it was still provisioning, its state is read afresh."""
        balancer = verdict.live.balancer()
        if balancer and balancer.provisioning and verdict.build.stack:
            state = self._inventory.detail(self._inventory.peek(verdict.live.id), balancer.arn, "state", afresh=True)
            return replace(balancer, state=state)
        return balancer

    def _serves(self, gateway: Gateway) -> bool:
        """Whether the Gateway still exists, with the class that it was built for."""
        current = self._caches[GATEWAY].get(gateway.key)
        return bool(
            current and current.spec.gateway_class_name == gateway.spec.gateway_class_name and not current.deleting
        )

    def _while_served(self, gateway: Gateway, status: Json) -> Callable[[Object], Json | None]:
        return lambda current: status if self._serves(gateway) else None

    def _parents(self, gateway: Gateway, attachment: RouteAttachment) -> Callable[[Route], Json | None]:
        entries = {ref: statuses.route_entry(attachment, ref, self.name) for ref in attachment.parents}

        def status_for(route: Route) -> Json | None:
            """Returns the route's status with our entries. Other parents' entries stay as and where they are."""
            ours = {ref: entry for ref, entry in entries.items() if self._caches.find(ref.target(route.namespace))}
            if not self._serves(gateway):
                return None
            parents = []
            for entry in route.status.get("parents") or ():
                ref = statuses.parent_of(entry) if entry.get("controllerName") == self.name else None
                parents.append(ours.pop(ref, entry) if ref else entry)
            return {"parents": [*parents, *ours.values()]}

        return status_for

    def _record_add_ons(self, gateway: Gateway, balancer: LoadBalancer, applied: bool) -> None:
        """Marks on the Gateway which add-ons we have set. One that is to be removed stays marked until it has gone."""
        marks = {
            key: str(bool(value)).lower()
            for name, key in ADD_ONS.items()
            if (value := getattr(balancer, name)) or (value is not None and applied)
        }
        patch = {"metadata": {"annotations": marks}}
        self._statuses.store.put(
            GATEWAY,
            gateway,
            "add-ons",
            lambda now: None if marks.items() <= now.metadata.annotations.items() else patch,
        )
