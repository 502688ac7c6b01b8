"""What one Ingress adds to its group: rules, a default action and certificates for each listener, and target groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pkg.annotations import alb, own
from pkg.annotations.documents import ActionDocument, Destination, ForwardConfig
from pkg.building.limits import MOST_TARGET_GROUPS, action_faults, check_rule_count, condition_faults
from pkg.building.membership import building_member
from pkg.building.splitting import Conditions, split
from pkg.building.tags import with_defaults
from pkg.building.target_groups import outside_group
from pkg.ingress.authentication import unused_providers
from pkg.ingress.backends import GroupSetup, build_target_group
from pkg.ingress.certificates import hosts_of
from pkg.ingress.conditions import (
    annotated_conditions,
    conditions_for,
    in_match_order,
    transforms_for,
    unknown_condition,
)
from pkg.ingress.guards import guards_on_backend, stray_conditions
from pkg.ingress.member import Member
from pkg.ingress.sign_in import Routed, SignIns
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.ingress import Backend, Path, ServiceBackend
from pkg.model.intent import DeadEnd, Guard, GuardType, UnaskedGuard
from pkg.model.problems import ConfigError, Problem, Problems
from pkg.model.routing import (
    Action,
    Actions,
    ClientSecret,
    Condition,
    FixedResponse,
    Forward,
    Redirect,
    Rule,
    Transform,
    Weighted,
    text_response,
)
from pkg.model.stack import TargetGroup, reference

_BY_ANNOTATION = "use-annotation"


@dataclass
class ListenerPart:
    """What one member has on one listener."""

    rules: list[Rule] = field(default_factory=list)
    certificates: tuple[str, ...] = ()
    discovered: tuple[str, ...] = ()  # those of them that were found in ACM
    discovered_for: Sequence[str] = ()  # these hosts
    default_actions: Actions | None = None
    client_secret: ClientSecret | None = None


@dataclass
class IngressPart:
    """What one Ingress asks for, and what is wrong with that."""

    listeners: dict[int, ListenerPart] = field(default_factory=dict)
    groups: dict[str, TargetGroup] = field(default_factory=dict)
    problems: Problems = field(default_factory=Problems)
    # For the judge.
    guards: list[Guard] = field(default_factory=list)
    dead_ends: list[DeadEnd] = field(default_factory=list)
    neighbours_groups: dict[str, str] = field(default_factory=dict)
    securing: set[str] = field(default_factory=set)
    unasked_guards: set[UnaskedGuard] = field(default_factory=set)


@dataclass(frozen=True)
class _Backend:
    """What a path's backend comes to."""

    action: Action
    services: Sequence[Service | None] = ()  # of the action's target groups, in their order
    missing: Problem | None = None  # why it only answers 503


@dataclass(frozen=True)
class _Annotated:
    """What the annotations add to each path of one backend."""

    conditions: tuple[Condition, ...]
    unknown_condition: ConfigError | None
    transforms: tuple[Transform, ...]


def build_part(setup: GroupSetup, member: Member) -> IngressPart:
    builder = _PartBuilder(setup, member)
    with builder.part.problems.at(member.ingress.ref, "spec"), building_member(member.ingress.ref):
        builder.build()
    return builder.part


class _PartBuilder:
    """Builds one part. It works out each backend once for all its paths, and the paths once for each protocol."""

    def __init__(self, setup: GroupSetup, member: Member) -> None:
        self._setup = setup
        self._member = member
        self._context = setup.context
        self._ingress = member.ingress
        self.part = IngressPart()
        self._problems = self.part.problems
        self._reader = member.reader.reporting_to(self._problems)
        self._tags = with_defaults(setup.context.settings, member.tags)
        self._annotated: dict[str, _Annotated] = {}
        self._sign_ins = SignIns(setup.context, member, self._reader, setup.live)
        self._built: dict[tuple[ServiceBackend, str], tuple[_Backend, Routed]] = {}
        self._dead_ends: dict[Problem, set[str]] = {}
        self._group_ids: dict[tuple[str, int | str], str] = {}
        self._services: dict[str, Service] = {}

    def build(self) -> None:
        ports = self._member.ports
        routed = [protocol for protocol in ports.values() if protocol == "HTTPS" or not self._setup.redirects_http]
        check_rule_count(len(routed) * sum(len(rule.http.paths) for rule in self._ingress.spec.rules))
        by_protocol = {"HTTP": ListenerPart(), "HTTPS": ListenerPart()}
        if "HTTPS" in routed and not self._setup.stack_id.outside_balancer:
            self._add_certificates(by_protocol["HTTPS"])
        for protocol in dict.fromkeys(routed):
            self._fill(by_protocol[protocol], protocol)
        self.part.listeners = {port: by_protocol[protocol] for port, protocol in ports.items()}
        self._warn_of_unused_annotations()
        self.part.guards += self._sign_ins.guards()
        self.part.securing = self._sign_ins.securing
        self.part.unasked_guards = self._sign_ins.unasked
        self.part.dead_ends = [DeadEnd(frozenset(rules), problem) for problem, rules in self._dead_ends.items()]

    def _warn_of_unused_annotations(self) -> None:
        spec = self._ingress.spec
        backends = [*(path.backend for rule in spec.rules for path in rule.http.paths), spec.default_backend]
        names = {backend.service.name for backend in backends if backend and backend.service}
        # A default backend has no rule, and so no conditions.
        on_paths = {backend.service.name for backend in backends[:-1] if backend and backend.service}
        self.part.guards += stray_conditions(self._reader, on_paths)
        self.part.guards += unused_providers(self._reader, list(self._services.values()))
        for annotation in (alb.ACTION, alb.CONDITIONS, alb.TRANSFORMS):
            for name in sorted(self._reader.parameters(annotation) - names):
                self._reader.warn(
                    annotation, "no backend has that name, so it has no effect", "Correct or remove it", name
                )

    def _add_certificates(self, listener: ListenerPart) -> None:
        if self._member.named_certificates:
            listener.certificates = tuple(self._member.named_certificates)
            return
        managed = self._member.managed
        hosts = listener.discovered_for = [host for host in hosts_of(self._ingress) if host not in managed.hosts]
        with self._problems.at(self._ingress.ref, "spec.rules[].host and spec.tls[].hosts"):
            listener.discovered = self._context.facts.certificates(hosts) if hosts else ()
            listener.certificates = (*managed.listed, *listener.discovered)

    def _fill(self, listener: ListenerPart, protocol: str) -> None:
        ref, spec = self._ingress.ref, self._ingress.spec
        if spec.default_backend and not self._setup.stack_id.outside_balancer:
            with self._problems.at(ref, where := "spec.defaultBackend"):
                backend = _service_of(spec.default_backend)
                routed = self._routed(backend, (), protocol, where)
                listener.default_actions, listener.client_secret = routed.actions, routed.secret
        for number, host_rule in enumerate(spec.rules):
            for index, path in in_match_order(host_rule.http.paths):
                if self._problems.is_full(ref):
                    return
                where = f"spec.rules[{number}].http.paths[{index}]"
                pieces: list[Conditions] = []
                transforms: tuple[Transform, ...] = ()
                with self._problems.at(ref, where):
                    pieces, transforms = self._conditions_of(host_rule.host, path, where)
                with self._problems.at(ref, f"{where}.backend"):
                    listener.rules += self._rules(_service_of(path.backend), pieces, transforms, protocol, where)
                check_rule_count(len(listener.rules) * list(self._member.ports.values()).count(protocol))

    def _conditions_of(self, host: str, path: Path, where: str) -> tuple[list[Conditions], tuple[Transform, ...]]:
        reader = self._reader
        name = path.backend.service.name if path.backend.service else ""
        if name not in self._annotated:
            self._annotated[name] = _Annotated(
                annotated_conditions(reader, name), unknown_condition(reader, name), transforms_for(reader, name)
            )
        annotated = self._annotated[name]
        conditions = conditions_for(reader, host, path, annotated.conditions)
        pieces = split(conditions)
        self._problems.errors(self._ingress.ref, where, condition_faults(conditions))
        if unknown := annotated.unknown_condition:  # it may be a guard, and upstream leaves it out
            rules = frozenset(Rule(piece, ()).identity for piece in pieces)
            field = reader.field(alb.CONDITIONS, name)
            self.part.guards.append(Guard(GuardType.UNBUILT, field, unknown.wrong, unknown.remedy, rules=rules))
        return pieces, annotated.transforms

    def _rules(
        self,
        backend: ServiceBackend,
        pieces: list[Conditions],
        transforms: tuple[Transform, ...],
        protocol: str,
        where: str,
    ) -> Iterator[Rule]:
        """Yields the rules of one path. There are several if it has more values than AWS allows in one."""
        self._backend(backend, protocol, f"{where}.backend")  # for its problems, should the path have no rule
        for conditions in pieces:
            routed = self._routed(backend, conditions, protocol, f"{where}.backend")
            is_redirected = isinstance(routed.actions[-1], Redirect) and routed is not self._built[backend, protocol][1]
            yield Rule(
                conditions,
                routed.actions,
                () if is_redirected else transforms,  # they are made once, on HTTPS
                client_secret=routed.secret,
                tags=self._tags,
                owner=self._member.owner,
                is_split=len(pieces) > 1,
            )

    def _routed(self, backend: ServiceBackend, conditions: Conditions, protocol: str, where: str) -> Routed:
        built, routed = self._backend(backend, protocol, where)
        identity = Rule(conditions, ()).identity
        if built.missing:
            self._dead_ends.setdefault(built.missing, set()).add(identity)
        return self._sign_ins.choose(routed, identity, protocol)

    def _backend(self, backend: ServiceBackend, protocol: str, where: str) -> tuple[_Backend, Routed]:
        if (backend, protocol) not in self._built:
            built = self._build_backend(backend, where)
            faults = action_faults(self._context.settings, (built.action,), protocol)
            self._problems.errors(self._ingress.ref, where, faults)
            self._built[backend, protocol] = built, self._sign_ins.routed(built.action, built.services, protocol)
        return self._built[backend, protocol]

    def _build_backend(self, backend: ServiceBackend, where: str) -> _Backend:
        if backend.port.name != _BY_ANNOTATION:
            only = Destination(service_name=backend.name, service_port=backend.port.name or backend.port.number)
            return self._forward(ForwardConfig((only,)), where)
        document = self._reader.get(alb.ACTION, backend.name)
        if document is None:
            missing = None
            if not self._reader.has(alb.ACTION, backend.name):
                fault = ConfigError(f"there is no annotation {alb.ACTION.key(backend.name)}", "Add it")
                missing = self._tolerate(self._context.settings.tolerate_non_existent_backend_action, fault, where)
            return _Backend(text_response("503", "Backend action does not exist"), missing=missing)
        if document.type == "forward":
            return self._forward(document.forward, where)
        return _Backend(_response(document))

    def _tolerate(self, tolerated: bool, fault: ConfigError, where: str) -> Problem:
        """Warns of a missing backend if a flag tolerates that, and else raises."""
        if not tolerated:
            raise fault
        self._problems.warn(
            self._ingress.ref, where, f"{fault.wrong}, so the path answers 503", fault.remedy, loses_requests=True
        )
        return Problem(self._ingress.ref, where, fault.wrong, fault.remedy)

    def _forward(self, config: ForwardConfig, where: str) -> _Backend:
        targets = []
        services: list[Service | None] = []
        for destination in config.target_groups:
            service = None
            if destination.service_name:
                key = f"{self._ingress.namespace}/{destination.service_name}"
                if (service := self._context.view.get(SERVICE, key)) is None:
                    fault = ConfigError(f"there is no Service {key}", "Create it, or correct the name")
                    is_alone = len(config.target_groups) == 1
                    is_tolerated = is_alone and self._context.settings.tolerate_non_existent_backend_service
                    missing = self._tolerate(is_tolerated, fault, where)
                    return _Backend(text_response("503", "Backend service does not exist"), missing=missing)
                group = self._group(service, destination.port)
            else:
                group = self._named_group(destination, where)
            services.append(service)
            targets.append(Weighted(group, 1 if destination.weight is None else destination.weight))
        stickiness = config.target_group_stickiness_config
        return _Backend(Forward(tuple(targets), stickiness.enabled, stickiness.duration_seconds), services)

    def _named_group(self, destination: Destination, where: str) -> str:
        """Returns the ARN of a target group that an action names itself."""
        context, namespace, stack_id = self._context, self._ingress.namespace, self._setup.stack_id
        arn = destination.target_group_arn or context.facts.target_group_arn(destination.target_group_name or "")
        if context.facts.stack_of_group(arn) == stack_id:
            bindings = context.view.find(BINDING, "arn", arn, partial=True)
            if not any(binding.namespace == namespace and binding.stack for binding in bindings):
                self.part.neighbours_groups[arn] = where
        return outside_group(context, arn, namespace, stack_id)

    def _group(self, service: Service, port: int | str) -> str:
        groups = self.part.groups
        if service.name not in self._services:
            self._services[service.name] = service
            alb.FAMILY.check_keys(service, self._problems, self._ingress.ref)
            own.warn_of_misplaced(service, self._problems, self._ingress)
        if (service.name, port) not in self._group_ids:
            if len(groups) >= MOST_TARGET_GROUPS:
                raise ConfigError(f"it has more than {MOST_TARGET_GROUPS} backends, and an ALB takes 100", "Split it")
            group = build_target_group(self._setup, self._member, self._reader, service, port)
            groups[group.id] = group
            self._group_ids[service.name, port] = group.id
            self.part.guards += guards_on_backend(service, self._ingress, reference(group.id))
        return reference(self._group_ids[service.name, port])


def _service_of(backend: Backend) -> ServiceBackend:
    if backend.service is None:
        raise ConfigError("the backend is no Service", "Name a Service, or an action annotation")
    return backend.service


def _response(document: ActionDocument) -> Action:
    if document.type == "redirect" and (to := document.redirect_config):
        return Redirect(to.status_code, to.protocol, to.host, to.port, to.path, to.query)
    fixed = document.fixed_response_config
    assert fixed, "the document's own check ensures it"
    return FixedResponse(fixed.status_code, fixed.content_type, fixed.message_body)
