"""Gateways as a source of stacks: one source for ALBs, and one for NLBs."""

from collections.abc import Callable
from typing import Any

from controller.parts import Parts
from controller.reconcilers.source import Outcome
from pkg.building.context import Build, Context
from pkg.gateway import statuses
from pkg.gateway.attachment import Link
from pkg.gateway.balancer import ADD_ONS
from pkg.gateway.build import GatewayBuild, build_gateway, is_ours
from pkg.gateway.flavours import Flavour
from pkg.k8s.gateway import GATEWAY, LISTENER_SET, ROUTES, Gateway, Route
from pkg.k8s.meta import Json, Kind, Object, timestamp
from pkg.model.problems import ConfigError
from pkg.model.stack import LoadBalancer, Stack, StackId
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View

_ACTIVE_POLL = 5.0


def put_status(parts: Parts, kind: Kind[Any], obj: Object, part: str, status_for: Callable[[Any], Json | None]) -> None:
    """Lists are replaced whole, so the patch holds only for the version that it was made from."""

    def patch_for(current: Any) -> Json | None:
        wanted = status_for(current) if current.metadata.generation == obj.metadata.generation else None
        status = statuses.with_times(wanted or {}, current.status, timestamp(parts.clock.now()))
        if all(
            (current.status.get(key) or None) == (value or None) and (key in current.status or value != 0)
            for key, value in status.items()
        ):
            return None
        return {"metadata": {"resourceVersion": current.metadata.resource_version}, "status": status}

    parts.statuses.put(kind, obj, part, patch_for)


class GatewaySource:
    kind, annotates = GATEWAY, False

    def __init__(self, parts: Parts, flavour: Flavour) -> None:
        self._parts, self._flavour = parts, flavour
        self.name, self.prefix = flavour.controller, flavour.prefix

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        return {stack_id} if self.objects(stack_id, view) else set()

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        gateway = view.get(GATEWAY, stack_id.name, partial=True)
        if gateway is None:
            return []
        held = self._flavour.controller in gateway.metadata.finalizers
        return [gateway] if held or (is_ours(gateway, self._flavour, view) and not gateway.deleting) else []

    def build(self, stack_id: StackId, context: Context) -> Build:
        caches, gateway = self._parts.caches, context.view.get(GATEWAY, stack_id.name, partial=True)
        if gateway is None:
            return GatewayBuild(None, context.state)
        if not caches.synced:
            raise RequeueAfter(0.2, "a kind whose CRD has just come is not listed yet")
        if missing := [kind.name for kind in self._flavour.needs if not caches[kind].readable and not gateway.deleting]:
            wrong = f"the controller cannot read {', '.join(missing)}, so nothing is changed"
            raise ConfigError(wrong, "Install their CRDs (Gateway API v1.6 and config/crds), and allow it to list them")
        return build_gateway(gateway, self._flavour, context)

    def finalizer(self, stack_id: StackId) -> str:
        return self._flavour.controller

    def shows_only(self, obj: Object, live: Stack) -> bool:
        return True

    def report(self, outcome: Outcome) -> float | None:
        parts, build = self._parts, outcome.build
        assert isinstance(build, GatewayBuild)
        for obj in build.leaving:
            parts.statuses.drop(obj, self.name)
        gateway = next((obj for obj in (*build.serving, *build.broken) if isinstance(obj, Gateway)), None)
        if gateway is None:
            return None
        balancer = outcome.live.balancer()
        if balancer and balancer.provisioning and outcome.addressed:
            balancer = parts.inventory.refresh_state(outcome.stack_id, balancer)
        trouble = (
            ""
            if outcome.addressed
            else " ".join(p.detail for p in outcome.problems if p.blocking and p.object == gateway.ref)
        )
        status = statuses.gateway_status(gateway, build, balancer, trouble, LISTENER_SET in parts.caches)
        put_status(parts, GATEWAY, gateway, self.name, lambda current: status)
        self._report_members(gateway, build, bool(balancer and not balancer.provisioning and not trouble))
        if build.stack and (wanted := build.stack.balancer()) and outcome.applied:
            self._record_add_ons(gateway, wanted)
        return _ACTIVE_POLL if balancer and balancer.provisioning else None

    def _report_members(self, gateway: Gateway, build: GatewayBuild, active: bool) -> None:
        for found in (*build.survey.sets, *build.survey.rejected_sets):
            status = statuses.set_status(found, build, active)
            put_status(self._parts, LISTENER_SET, found, "parent", self._while_served(gateway, status))
        for link in build.survey.links.values():
            if build.stack or any(link.parents.values()):  # with a broken Gateway, its routes were not looked at
                put_status(
                    self._parts,
                    ROUTES[link.route.KIND],
                    link.route,
                    f"{self.name} {gateway.key}",
                    self._parents(gateway, link),
                )

    def _serves(self, gateway: Gateway) -> bool:
        current = self._parts.caches[GATEWAY].get(gateway.key)
        return bool(
            current and current.spec.gateway_class_name == gateway.spec.gateway_class_name and not current.deleting
        )

    def _while_served(self, gateway: Gateway, status: Json) -> Callable[[Object], Json | None]:
        return lambda current: status if self._serves(gateway) else None

    def _parents(self, gateway: Gateway, link: Link) -> Callable[[Route], Json | None]:
        entries = {ref: statuses.route_entry(link, ref, self.name) for ref in link.parents}

        def status_for(route: Route) -> Json | None:
            """Other parents' entries stay as they are, and where they are."""
            ours = {ref: entry for ref, entry in entries.items() if self._parts.find(ref.target(route.namespace))}
            if not self._serves(gateway):
                return None
            parents = []
            for entry in route.status.get("parents") or ():
                ref = statuses.parent_of(entry) if entry.get("controllerName") == self.name else None
                parents.append(ours.pop(ref, entry) if ref else entry)
            return {"parents": [*parents, *ours.values()]}

        return status_for

    def _record_add_ons(self, gateway: Gateway, balancer: LoadBalancer) -> None:
        marks = {
            key: str(bool(value)).lower()
            for name, key in ADD_ONS.items()
            if (value := getattr(balancer, name)) is not None
        }
        patch = {"metadata": {"annotations": marks}}
        self._parts.statuses.put(
            GATEWAY,
            gateway,
            "add-ons",
            lambda now: None if marks.items() <= now.metadata.annotations.items() else patch,
        )
