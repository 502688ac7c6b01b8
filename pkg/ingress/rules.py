"""What one Ingress adds to its group: rules, a default action and certificates for each listener, and target groups."""

from dataclasses import dataclass, field

from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.annotations.documents import ActionDocument, Destination, ForwardConfig
from pkg.building.limits import action_faults, condition_faults
from pkg.building.tags import with_defaults
from pkg.ingress.authentication import asks_for_authentication, authentication
from pkg.ingress.backends import Frame, build_target_group, group_id
from pkg.ingress.conditions import conditions_for, in_match_order, transforms_for
from pkg.ingress.member import Member
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.ingress import Backend, ServiceBackend
from pkg.model.problems import ConfigError, Problems
from pkg.model.routing import (
    Action,
    Actions,
    ClientSecret,
    FixedResponse,
    Forward,
    Redirect,
    Rule,
    Weighted,
    text_response,
)
from pkg.model.stack import TargetGroup, reference

_BY_ANNOTATION = "use-annotation"


@dataclass
class ListenerPart:
    rules: list[Rule] = field(default_factory=list)
    certificates: tuple[str, ...] = ()
    default_actions: Actions | None = None
    client_secret: ClientSecret | None = None


@dataclass
class Part:
    listeners: dict[int, ListenerPart] = field(default_factory=dict)
    groups: dict[str, TargetGroup] = field(default_factory=dict)
    problems: Problems = field(default_factory=Problems)


def build_part(frame: Frame, member: Member) -> Part:
    return _PartBuilder(frame, member).build()


class _PartBuilder:
    def __init__(self, frame: Frame, member: Member) -> None:
        self._frame, self._member, self._context, self._ingress = frame, member, frame.context, member.ingress
        self._part = Part()
        self._problems = self._part.problems
        self._reader = Reader(member.ingress, self._problems)
        self._tags = with_defaults(frame.context.settings, member.tags)

    def build(self) -> Part:
        certificates = self._certificates() if "HTTPS" in self._member.ports.values() else ()
        for port, protocol in self._member.ports.items():
            listener = self._part.listeners[port] = ListenerPart(
                certificates=certificates if protocol == "HTTPS" else ()
            )
            if protocol == "HTTPS" or not self._frame.redirects_http:
                self._fill(listener, protocol)
        return self._part

    def _certificates(self) -> tuple[str, ...]:
        if self._member.named_certificates:
            return tuple(self._member.named_certificates)
        spec = self._ingress.spec
        hosts = {rule.host for rule in spec.rules if rule.host} | {host for tls in spec.tls for host in tls.hosts}
        with self._problems.at(self._ingress.ref, "spec.rules[].host and spec.tls[].hosts"):
            return self._context.facts.certificates(sorted(hosts)) if hosts else ()
        return ()

    def _fill(self, listener: ListenerPart, protocol: str) -> None:
        ref, spec = self._ingress.ref, self._ingress.spec
        if spec.default_backend:
            with self._problems.at(ref, where := "spec.defaultBackend"):
                actions = self._actions(_service_of(spec.default_backend), protocol, where)
                listener.default_actions, listener.client_secret = actions
        for number, host_rule in enumerate(spec.rules):
            for index, path in in_match_order(host_rule.http.paths):
                where, conditions = f"spec.rules[{number}].http.paths[{index}]", None
                name = path.backend.service.name if path.backend.service else ""
                with self._problems.at(ref, where):
                    conditions = conditions_for(self._reader, host_rule.host, path, name)
                    self._problems.errors(ref, where, condition_faults(conditions))
                with self._problems.at(ref, f"{where}.backend"):
                    found, secret = self._actions(_service_of(path.backend), protocol, f"{where}.backend")
                    transforms = transforms_for(self._reader, name)
                    listener.rules.append(
                        Rule(conditions or (), found, transforms, secret, self._tags, self._member.owner)
                    )

    def _actions(self, backend: ServiceBackend, protocol: str, where: str) -> tuple[Actions, ClientSecret | None]:
        last, service = self._backend_action(backend, protocol, where)
        self._problems.errors(self._ingress.ref, where, action_faults(self._context.settings, (last,), protocol))
        reader = self._reader.under(service, self._ingress) if service else self._reader
        if protocol == "HTTPS":
            first, secret = authentication(reader, self._context)
            return (*first, last), secret
        if asks_for_authentication(reader) and not isinstance(last, Redirect):
            wrong = "an ALB authenticates only on HTTPS, so plain HTTP reaches the backend unchecked"
            self._reader.warn(alb.LISTEN_PORTS, wrong, "Add ssl-redirect, or listen on HTTPS alone")
        return (last,), None

    def _backend_action(self, backend: ServiceBackend, protocol: str, where: str) -> tuple[Action, Service | None]:
        """With the Service, if there is just one."""
        if backend.port.name != _BY_ANNOTATION:
            only = Destination(service_name=backend.name, service_port=backend.port.name or backend.port.number)
            return self._forward(ForwardConfig((only,)), protocol, where)
        document = self._reader.get(alb.ACTION, backend.name)
        if document is None:
            if not self._reader.has(alb.ACTION, backend.name):
                missing = ConfigError(f"there is no annotation {alb.ACTION.key(backend.name)}", "Add it")
                self._tolerate(self._context.settings.tolerate_non_existent_backend_action, missing, where)
            return text_response("503", "Backend action does not exist"), None
        if document.type == "forward":
            return self._forward(document.forward, protocol, where)
        return _response(document), None

    def _tolerate(self, tolerated: bool, fault: ConfigError, where: str) -> None:
        if not tolerated:
            raise fault
        self._problems.warn(self._ingress.ref, where, f"{fault.wrong}, so the path answers 503", fault.remedy)

    def _forward(self, config: ForwardConfig, protocol: str, where: str) -> tuple[Action, Service | None]:
        targets, service, alone = [], None, len(config.target_groups) == 1
        for destination in config.target_groups:
            if destination.service_name:
                key = f"{self._ingress.namespace}/{destination.service_name}"
                if (service := self._context.view.get(SERVICE, key)) is None:
                    missing = ConfigError(f"there is no Service {key}", "Create it, or correct the name")
                    self._tolerate(
                        alone and self._context.settings.tolerate_non_existent_backend_service, missing, where
                    )
                    return text_response("503", "Backend service does not exist"), None
                group = self._group(service, destination.port, protocol)
            else:
                name = destination.target_group_name or ""
                group = destination.target_group_arn or self._context.facts.target_group_arn(name)
            targets.append(Weighted(group, 1 if destination.weight is None else destination.weight))
        stickiness = config.target_group_stickiness_config
        return Forward(tuple(targets), stickiness.enabled, stickiness.duration_seconds), service if alone else None

    def _group(self, service: Service, port: int | str, protocol: str) -> str:
        groups, key = self._part.groups, group_id(self._member, service, port)
        if key not in groups:
            groups[key] = build_target_group(self._frame, self._member, self._reader, service, port)
        if protocol == "HTTP" and (version := groups[key].protocol_version) != "HTTP1":
            raise ConfigError(
                f"a {version} backend needs an HTTPS listener", "Listen on HTTPS alone, or add ssl-redirect"
            )
        return reference(key)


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
