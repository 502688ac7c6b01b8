"""Services as a source of stacks."""

from controller.reconcilers.source import Outcome, Source, put_addresses
from pkg.building.context import Build, Context, Standing
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.meta import Object
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.runtime.status import Statuses
from pkg.runtime.view import View
from pkg.service.build import FINALIZER, PREFIX, build_service, wants_balancer


class ServiceSource(Source):
    name, kind, prefix, annotates = "service", SERVICE, PREFIX, True

    def __init__(self, settings: Settings, statuses: Statuses) -> None:
        self._settings = settings
        self._statuses = statuses

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        return {stack_id} if self.objects(stack_id, view) else set()

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        service = view.get(SERVICE, stack_id.name, partial=True)
        ours = service and (FINALIZER in service.metadata.finalizers or wants_balancer(service, self._settings))
        return [service] if service and ours else []

    def build(self, stack_id: StackId, context: Context) -> Build:
        service = context.view.get(SERVICE, stack_id.name, partial=True)
        return build_service(service, context) if service else Build()

    def finalizer(self, stack_id: StackId) -> str:
        return FINALIZER

    def report(self, outcome: Outcome) -> float | None:
        statuses, balancer = self._statuses, outcome.live.balancer()
        for service in outcome.addressed:
            # The API server allows an address only on this type.
            if balancer and isinstance(service, Service) and service.spec.type == "LoadBalancer":
                ports = [{"port": port.port, "protocol": port.protocol} for port in service.spec.ports]
                put_addresses(statuses, SERVICE, service, [{"hostname": balancer.dns_name, "ports": ports}])
        for service in outcome.build.objects(Standing.LEAVING):
            statuses.drop(service, "addresses")
            if service in outcome.released and not service.deleting:
                put_addresses(statuses, SERVICE, service, [])
                statuses.flush(service)
                statuses.drop(service, "addresses")
        return None
