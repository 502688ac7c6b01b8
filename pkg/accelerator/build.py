"""What a GlobalAccelerator asks for, and what becomes of one that is broken or going."""

import hashlib
import re
from dataclasses import dataclass

from pkg.accelerator.checks import overlapping_ports, override_faults, repeated_endpoints, size_faults
from pkg.accelerator.endpoints import Endpoints
from pkg.accelerator.loans import ENDPOINTS, endpoint_loans
from pkg.annotations import own
from pkg.building.context import Build, Context, Standing
from pkg.building.membership import Candidate, Fate, Membership
from pkg.building.tags import checked_tags, with_defaults
from pkg.k8s.accelerators import AcceleratorListenerSpec, EndpointGroupSpec, EndpointSpec, GlobalAccelerator
from pkg.k8s.gateway import GATEWAY
from pkg.model.accelerator import (
    ACCELERATOR_ID,
    ACCELERATOR_PREFIX,
    REGION_TAG,
    Accelerator,
    AcceleratorEndpoint,
    AcceleratorListener,
    EndpointGroup,
    PortOverride,
    PortRange,
    as_ranges,
)
from pkg.model.intent import Intent
from pkg.model.problems import ConfigError, Problem, Problems, Undetermined
from pkg.model.stack import Stack, StackId
from pkg.runtime.view import require_readable

FINALIZER = "aga.k8s.aws/resources"
_LISTENERS = "spec.listeners"
_MISSING_ENDPOINT_POLL = 20.0
_CLOSING_PORT_POLL = 10.0


@dataclass
class AcceleratorBuild(Build):
    reason: str = "ModelBuildFailed"  # why it is not ready, if it is broken


def build_accelerator(obj: GlobalAccelerator, context: Context) -> AcceleratorBuild:
    stack_id = StackId(ACCELERATOR_PREFIX, obj.key)
    build = _build(obj, stack_id, context)
    if not build.objects(Standing.LEAVING):
        is_working = build.stack is not None
        loans = endpoint_loans(obj, context.facts.existing(stack_id), context, is_working=is_working)
        build.intents[obj.ref] = Intent(obj.ref, is_working=is_working, loans=loans)
    return build


def _build(obj: GlobalAccelerator, stack_id: StackId, context: Context) -> AcceleratorBuild:
    build, membership = AcceleratorBuild(), Membership(stack_id, context)
    fate = membership.enrol(Candidate(obj, wanted=stack_id, is_sole_owner=True))
    if fate is Fate.REMOVED:
        build.stack = Stack(stack_id)
    if fate in (Fate.PAUSED, Fate.RETAINED, Fate.REMOVED):
        return membership.fill(build)
    require_readable(obj)
    problems = membership.problems
    own.check(obj, problems)
    listeners: list[AcceleratorListener] = []
    problems.errors(obj.ref, _LISTENERS, list(size_faults(obj)) or [*overlapping_ports(obj), *repeated_endpoints(obj)])
    try:
        if not problems.blocking:
            builder = _Listeners(obj, context.facts.existing(stack_id), context, problems)
            listeners = builder.build()
            build.requeue_after = _CLOSING_PORT_POLL if builder.keeps_old_ports else None
    except Undetermined as fault:  # a failed read must not remove an endpoint
        problems.add(Problem(obj.ref, ENDPOINTS, fault.wrong, fault.remedy, reason="FailedEndpointLoad"))
        build.reason = "EndpointLoadFailed"
    except ConfigError as fault:
        problems.errors(obj.ref, _LISTENERS, [fault])
    problems.errors(obj.ref, _LISTENERS, override_faults(listeners))
    tags = checked_tags(context.settings, obj.spec.tags, obj.ref, "spec.tags", problems)
    accelerator = Accelerator(
        id=ACCELERATOR_ID,
        name=obj.spec.name or _generated_name(obj, context),
        ip_address_type=obj.spec.ip_address_type,
        own_addresses=obj.spec.ip_addresses,
        token=obj.metadata.uid,
        listeners=tuple(listeners),
        tags=with_defaults(context.settings, tags) | {REGION_TAG: context.facts.region()},
    )
    for live in context.facts.existing(stack_id).of(Accelerator):
        if not set(accelerator.own_addresses) <= set(live.addresses.get("IPv4", ())):
            problems.warn(obj.ref, "spec.ipAddresses", "it counts only at creation", "Change it back, or remove it")
    if any(problem.field == ENDPOINTS for problem in problems):
        build.requeue_after = _MISSING_ENDPOINT_POLL
    if fate is Fate.WORKING and not problems.blocking:
        build.stack = Stack(stack_id, others=(accelerator,))
    else:
        membership.freeze(obj.ref)
    return membership.fill(build)


def _generated_name(obj: GlobalAccelerator, context: Context) -> str:
    namespace, name = (re.sub("[^A-Za-z0-9_-]", "", part)[:16] for part in (obj.namespace, obj.name))
    hashed = context.settings.cluster_name, context.facts.region(), obj.namespace, obj.name, obj.spec.ip_address_type
    return f"k8s_{namespace}_{name}_{hashlib.sha256(''.join(hashed).encode()).hexdigest()[:25]}"


class _Listeners:
    def __init__(self, obj: GlobalAccelerator, live: Stack, context: Context, problems: Problems) -> None:
        self.keeps_old_ports = False
        self._obj = obj
        self._live = [listener for accelerator in live.of(Accelerator) for listener in accelerator.listeners]
        self._context = context
        self._problems = problems
        self._endpoints = Endpoints(context, obj)

    def build(self) -> list[AcceleratorListener]:
        listeners = []
        for spec in self._obj.spec.listeners:
            groups = tuple(map(self._group, spec.endpoint_groups))
            if len({group.region for group in groups}) < len(groups):
                raise ConfigError("a listener has two endpoint groups in one Region", "Join them")
            for protocol, ports in self._ports(spec).items():
                listeners.append(AcceleratorListener(protocol, ports, spec.client_affinity, groups))
        return listeners

    def _ports(self, spec: AcceleratorListenerSpec) -> dict[str, tuple[PortRange, ...]]:
        """Returns the ports by protocol. What the spec leaves out is taken from its endpoint, if it has just one."""
        given = tuple(sorted(PortRange(span.from_port, span.to_port) for span in spec.port_ranges))
        if spec.protocol and given:
            return {spec.protocol: given}
        endpoints = [endpoint for group in spec.endpoint_groups for endpoint in group.endpoints]
        if (len(self._obj.spec.listeners), len(spec.endpoint_groups), len(endpoints)) != (1, 1, 1):
            raise ConfigError("a listener lacks its protocol or portRanges", "Give both, unless there is one endpoint")
        served = self._endpoints.ports_of(endpoints[0])
        if endpoints[0].type == GATEWAY.name and not given:
            self._keep_open_ports(endpoints[0], served)
        protocols = [spec.protocol] if spec.protocol else sorted(served)
        if not protocols or not (given or protocols[0] in served):
            raise ConfigError(f"its endpoint has no {spec.protocol or 'TCP or UDP'} port", "Give portRanges")
        return {protocol: given or as_ranges(served[protocol]) for protocol in protocols}

    def _keep_open_ports(self, gateway: EndpointSpec, served: dict[str, set[int]]) -> None:
        """Adds the accelerator's ports that the Gateway's spec has dropped, and its load balancer has yet to close.

        A redirect may lead there until then. The other kinds show their load balancer's own ports.
        """
        if all(listener.ports == as_ranges(served.get(listener.protocol, ())) for listener in self._live):
            return
        for protocol, ports in self._endpoints.open_ports(gateway).items():
            listeners = [listener for listener in self._live if listener.protocol == protocol]
            for port in ports - served.get(protocol, set()):
                if any(listener.listens_on(port) for listener in listeners):
                    served.setdefault(protocol, set()).add(port)
                    self.keeps_old_ports = True

    def _group(self, spec: EndpointGroupSpec) -> EndpointGroup:
        endpoints: dict[str, AcceleratorEndpoint] = {}
        for endpoint in spec.endpoints:
            try:
                endpoint_id = self._endpoints.id_of(endpoint)
            except ConfigError as fault:
                self._warn(f"{fault.wrong}, so it is left out", fault.remedy)
                continue
            if endpoint_id in endpoints:  # as with two Ingresses of one group
                name = endpoint.describe(self._obj.namespace)
                self._warn(f"the {name} has the load balancer of an earlier endpoint, whose settings count", "Keep one")
            else:
                endpoints[endpoint_id] = AcceleratorEndpoint(endpoint_id, endpoint.weight, endpoint.preserves_client_ip)
        return EndpointGroup(
            region=spec.region or self._context.facts.region(),
            traffic_dial=spec.traffic_dial_percentage,
            overrides=tuple(
                sorted(PortOverride(pair.listener_port, pair.endpoint_port) for pair in spec.port_overrides)
            ),
            endpoints=tuple(sorted(endpoints.values())),
        )

    def _warn(self, wrong: str, remedy: str) -> None:
        self._problems.add(Problem(self._obj.ref, ENDPOINTS, wrong, remedy, blocking=False, reason="WarningEndpoints"))
