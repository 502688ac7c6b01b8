"""Services as a source of stacks."""

from typing import Any

from controller.reconcilers.source import Source, put_addresses
from pkg.annotations import own
from pkg.building.context import Build, Context, Standing
from pkg.deploy.conclude.verdict import Verdict
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.meta import STATUS_ANNOTATION, Json, Kind, Object
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.status import Statuses
from pkg.runtime.view import View
from pkg.runtime.writer import Writer
from pkg.service.build import build_stack
from pkg.service.classification import (
    FINALIZER,
    PREFIX,
    candidates,
    group_of,
    joined_stacks,
    membership_text,
    stacks_of,
    wants_balancer,
)


def _shows_anothers_address(service: Object) -> bool:
    """Whether a cloud provider has written its address. Our NLB has gone by now, but only we list the ports."""
    if not isinstance(service, Service) or service.spec.type != "LoadBalancer":
        return False
    return any(not address.ports for address in service.status.load_balancer.ingress)


class ServiceSource(Source):
    name = "service"
    prefix = PREFIX
    annotates = True
    kind: Kind[Any] = SERVICE

    def __init__(self, settings: Settings, statuses: Statuses) -> None:
        self._settings = settings
        self._statuses = statuses

    def stacks(self, stack_id: StackId, view: View) -> set[StackId]:
        stacks: set[StackId] = set()
        for service in candidates(stack_id, view):
            stacks |= stacks_of(service, self._settings)
        return stacks & {stack_id} if group_of(stack_id) else stacks

    def objects(self, stack_id: StackId, view: View) -> list[Object]:
        return [service for service in candidates(stack_id, view) if stack_id in stacks_of(service, self._settings)]

    def build(self, stack_id: StackId, context: Context) -> Build:
        return build_stack(stack_id, context)

    def finalizer(self, stack_id: StackId) -> str:
        return FINALIZER

    def has_finalizer(self, obj: Object, stack_id: StackId) -> bool:
        return stack_id in joined_stacks(obj)

    def add_finalizer(self, writer: Writer, obj: Object, stack_id: StackId, annotations: Json) -> None:
        obj = writer.newest(self.kind, obj)
        if obj.deleting:
            raise RequeueAfter(0.1, f"{obj.ref} is being deleted")
        self._set_joined_stacks(writer, obj, joined_stacks(obj) | {stack_id}, annotations)

    def remove_finalizer(self, writer: Writer, obj: Object, stack_id: StackId) -> None:
        obj = writer.newest(self.kind, obj)
        others = joined_stacks(obj) - {stack_id}
        self._set_joined_stacks(writer, obj, others, {} if others else {STATUS_ANNOTATION: None})

    def _set_joined_stacks(self, writer: Writer, obj: Object, stacks: set[StackId], annotations: Json) -> None:
        """Writes the finalizer, and the annotation that lists the stacks which it stands for."""
        if stacks != joined_stacks(obj):
            finalizers = [finalizer for finalizer in obj.metadata.finalizers if finalizer != FINALIZER]
            if stacks:
                finalizers.append(FINALIZER)
            annotations = annotations | {own.MEMBER_OF.key(): membership_text(stacks)}
            changed = {key: text for key, text in annotations.items() if obj.metadata.annotations.get(key) != text}
            writer.set_finalizers(self.kind, obj, finalizers, {"annotations": changed} if changed else {})

    def report(self, verdict: Verdict) -> float | None:
        statuses, balancer = self._statuses, verdict.live.balancer()
        for service in verdict.addressed:
            # The API server allows an address only on this type.
            if balancer and isinstance(service, Service) and service.spec.type == "LoadBalancer":
                ports = [{"port": port.port, "protocol": port.protocol} for port in service.spec.ports]
                put_addresses(statuses, SERVICE, service, [{"hostname": balancer.dns_name, "ports": ports}])
        for service in verdict.build.handed_over.values():
            statuses.drop(service, "addresses")  # or we would undo what its next controller writes
        for service in verdict.build.objects(Standing.LEAVING):
            if isinstance(service, Service) and wants_balancer(service, self._settings):
                continue  # it has moved, and shows its new stack's address
            statuses.drop(service, "addresses")
            if service in verdict.released and not service.deleting and not _shows_anothers_address(service):
                put_addresses(statuses, SERVICE, service, [])
                statuses.flush(service)
                statuses.drop(service, "addresses")
        return None
