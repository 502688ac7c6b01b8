"""One Ingress of a group, and what it claims of the settings that the group shares.

Claims are flat JSON, so that they can be compared one by one and stored in a member's record. A key is an annotation's
name; `PORT/name` is for one listener, `name:KEY` for one tag or attribute, and `class:…` for a class's own value.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec

from pkg.annotations import alb, own, syntax
from pkg.annotations.declaration import Annotation, Merge, Reader
from pkg.building.claims import BY_CLASS
from pkg.building.context import Context
from pkg.building.tags import checked_tags
from pkg.k8s.ingress import Ingress, IngressClassParams, Pair, ParamsSpec
from pkg.model.certificate import Certificate
from pkg.model.intent import Guard
from pkg.model.problems import Problem, Problems
from pkg.model.settings import Settings

V = TypeVar("V")
LISTENER_ATTRIBUTES = "listener-attributes"
FRONTEND_CHECKS: tuple[Annotation[Any], ...] = (
    alb.FRONTEND_CHECK_PROTOCOL,
    alb.FRONTEND_CHECK_PORT,
    alb.FRONTEND_CHECK_INTERVAL,
    alb.FRONTEND_CHECK_TIMEOUT,
    alb.FRONTEND_HEALTHY_COUNT,
    alb.FRONTEND_UNHEALTHY_COUNT,
    alb.FRONTEND_CHECK_PATH,
    alb.FRONTEND_SUCCESS_CODES,
)
_GROUP_WIDE = [annotation for annotation in alb.FAMILY if annotation.merge is Merge.AGREE]
_EMPTY_IS_ABSENT = (alb.WAFV2_NAME, alb.WAF_ID, alb.OLD_WAF_ID, alb.IPAM_POOL)
# A member cannot tell alone whether these have an effect, so the group judges their faults.
_DEPEND_ON_THE_GROUP: list[Annotation[Any]] = [
    alb.NAME,
    alb.MANAGE_NODE_RULES,
    alb.CAPACITY,
    alb.INBOUND_CIDRS,
    alb.PREFIX_LISTS,
    *(annotation for annotation in alb.FAMILY if annotation.name.startswith("frontend-nlb-")),
]


def _by_key(pairs: tuple[Pair, ...]) -> dict[str, str]:
    return {pair.key: pair.value for pair in pairs}


@dataclass
class ManagedCertificates:
    """The certificates that we request or import for one Ingress."""

    certificates: list[Certificate] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)  # what its listeners get: their ARNs or references, or older ones
    hosts: set[str] = field(default_factory=set)  # those that need no discovery
    is_pending: bool = False


@dataclass(frozen=True)
class ImpliedTls:
    """What `spec.tls` comes to for an Ingress that names no ports. See `implied_tls`."""

    adds_port: bool = False
    guards: tuple[Guard, ...] = ()
    securing: tuple[str, ...] = ()


class Member:
    def __init__(
        self,
        ingress: Ingress,
        params: IngressClassParams | None,
        context: Context,
        implied_tls: Callable[[], ImpliedTls] = ImpliedTls,
    ) -> None:
        """`implied_tls` is called if only `spec.tls` can say whether it has an HTTPS port."""
        self.ingress = ingress
        self.owner = ingress.ref
        self.problems = Problems()
        self.params = params.spec if params else ParamsSpec()
        self.params_ref = params.ref if params else None
        self.reader = reader = Reader(ingress, self.problems)
        self.claims: dict[str, Any] = {}
        self.named: set[str] = set()  # the keys of its claims, and of those whose value cannot be read
        # By key: errors that count only if the setting has an effect in the group.
        self.conditional_errors: dict[str, list[Problem]] = {}
        self._fields: dict[str, str] = {}
        alb.FAMILY.check_keys(ingress, self.problems)
        own.check(ingress, self.problems)
        self.order = reader.value(alb.GROUP_ORDER)
        self.merges_rules = reader.value(own.MERGE_RULES)
        self.named_certificates = list(self.params.certificate_arn) or reader.value(alb.CERTIFICATES)
        self.managed = ManagedCertificates()  # its group fills it in
        wants_tls = self.named_certificates or (
            context.settings.enabled("EnableCertificateManagement")
            and reader.reporting_to(Problems()).get(alb.CREATE_CERTIFICATE)
        )
        self.implied_tls = ImpliedTls() if wants_tls else implied_tls()
        default_ports = {80: "HTTP", 443: "HTTPS"} if self.implied_tls.adds_port else {80: "HTTP"}
        self.ports = reader.get(alb.LISTEN_PORTS) or ({443: "HTTPS"} if wants_tls else default_ports)
        check = partial(checked_tags, context.settings, obj=ingress.ref, problems=self.problems)
        self.class_tags = check(_by_key(self.params.tags), field=self._class_field("tags"))
        self.tags = check(reader.value(alb.TAGS), field=reader.field(alb.TAGS)) | self.class_tags
        self._claim_balancer()
        self._check_frontend_tags(context.settings)
        for port, protocol in self.ports.items():
            self._claim_listener(port, protocol)
        self._claim_frontend()
        self._warn_of_unused_ports()
        self.redirect_port: int | None = self.claims.get(alb.SSL_REDIRECT.name)

    def field_of(self, key: str) -> str:
        """Returns where a user finds a claim: in an annotation, or in the parameters of the class."""
        name = alb.LISTEN_PORTS.name if key.endswith("/protocol") else key
        return self._fields.get(key) or self._fields.get(BY_CLASS + key) or f"annotation {alb.FAMILY.prefix}{name}"

    def _get(self, annotation: Annotation[V], key: str) -> V | None:
        if annotation not in _DEPEND_ON_THE_GROUP:
            return self.reader.get(annotation)
        problems = Problems()
        value = self.reader.reporting_to(problems).get(annotation)
        if problems.blocking:
            self.conditional_errors[key] = list(problems)
        return value

    def _check_frontend_tags(self, settings: Settings) -> None:
        if tags := self.claims.get(alb.FRONTEND_TAGS.name):
            field = self.reader.field(alb.FRONTEND_TAGS)
            self.claims[alb.FRONTEND_TAGS.name] = checked_tags(settings, tags, self.ingress.ref, field, self.problems)

    def _class_field(self, name: str) -> str:
        return f"spec.{name} of {self.params_ref}"

    def put(self, key: str, value: Any, field: str) -> None:
        """Enters a claim, unless its value is None."""
        if value is not None:
            self.claims[key] = value
            self._fields[key] = field
            self.named.add(key)

    def _put_each(self, key: str, values: dict[str, str], field: str) -> None:
        for name, value in values.items():
            self.put(f"{key}:{name}", value, field)

    def _claim(self, annotation: Annotation[Any], scope: str = "", from_class: tuple[str, str] = ("", "")) -> None:
        """Claims an annotation's value. `from_class` is a field of the class and its value, which wins if it is set."""
        name, text = from_class
        if text:
            try:
                self.put(scope + annotation.name, annotation.syntax.parse(text), self._class_field(name))
            except ValueError:
                remedy = f"Give {annotation.syntax.accepts}"
                self.problems.error(self.ingress.ref, self._class_field(name), f"{text!r} is not valid", remedy)
        elif self.reader.has(annotation):
            self.named.add(scope + annotation.name)
            value = self._get(annotation, scope + annotation.name)
            if value != [] and (value or annotation not in _EMPTY_IS_ABSENT):
                self.put(scope + annotation.name, value, self.reader.field(annotation))

    def _claim_balancer(self) -> None:
        params = self.params
        overrides: dict[Annotation[Any], tuple[str, str]] = {
            alb.NAME: ("loadBalancerName", params.load_balancer_name),
            alb.SCHEME: ("scheme", params.scheme),
            alb.ADDRESS_TYPE: ("ipAddressType", params.ip_address_type),
            alb.SSL_REDIRECT: ("sslRedirectPort", params.ssl_redirect_port),
            alb.WAFV2_ARN: ("wafv2AclArn", params.wafv2_acl_arn),
            alb.WAFV2_NAME: ("wafv2AclName", params.wafv2_acl_name),
        }
        for annotation in _GROUP_WIDE:
            if annotation is alb.CAPACITY and params.minimum_load_balancer_capacity:
                self.reader.lenient().get(annotation)
            else:
                self._claim(annotation, from_class=overrides.get(annotation, ("", "")))
        if (old := self.claims.pop(alb.OLD_WAF_ID.name, None)) and not self.reader.has(alb.WAF_ID):
            self.put(alb.WAF_ID.name, old, self.reader.field(alb.OLD_WAF_ID))
        if params.subnets:
            tags = {key: list(values) for key, values in (params.subnets.tags or {}).items()}
            self.put(alb.SUBNETS.name, list(params.subnets.ids or ()) or tags, self._class_field("subnets"))
        if capacity := params.minimum_load_balancer_capacity:
            self.put(
                BY_CLASS + alb.CAPACITY.name, capacity.capacity_units, self._class_field("minimumLoadBalancerCapacity")
            )
        self.put(
            BY_CLASS + alb.IPAM_POOL.name, params.ipam_configuration.pool_id, self._class_field("ipamConfiguration")
        )
        self._put_each(alb.TAGS.name, self.tags, self.reader.field(alb.TAGS))
        self._put_each(alb.ATTRIBUTES.name, self.reader.value(alb.ATTRIBUTES), self.reader.field(alb.ATTRIBUTES))
        attributes = syntax.normal_attributes(_by_key(params.load_balancer_attributes))
        self._put_each(BY_CLASS + alb.ATTRIBUTES.name, attributes, self._class_field("loadBalancerAttributes"))

    def _claim_listener(self, port: int, protocol: str) -> None:
        params, reader = self.params, self.reader
        scope, name = f"{port}/", f"{protocol}-{port}"
        self.put(f"{scope}protocol", protocol, reader.field(alb.LISTEN_PORTS))
        if self.ingress.spec.default_backend:
            self.put(f"{scope}default-backend", self.ingress.key, "spec.defaultBackend")
        self._claim(alb.INBOUND_CIDRS, scope, ("inboundCIDRs", ",".join(params.inbound_cidrs)))
        self._claim(
            alb.PREFIX_LISTS, scope, ("prefixListsIDs", ",".join(params.prefix_lists or params.legacy_prefix_lists))
        )
        attributes = reader.value(alb.LISTENER_ATTRIBUTES, name)
        self._put_each(scope + LISTENER_ATTRIBUTES, attributes, reader.field(alb.LISTENER_ATTRIBUTES, name))
        for listener in params.listeners:
            if (listener.protocol, listener.port) == (protocol, port):
                attributes = syntax.normal_attributes(_by_key(listener.listener_attributes))
                self._put_each(BY_CLASS + scope + LISTENER_ATTRIBUTES, attributes, self._class_field("listeners"))
        if protocol == "HTTPS":
            self._claim(alb.SSL_POLICY, scope, ("sslPolicy", params.ssl_policy))
            for entry in reader.get(alb.MUTUAL_TLS) or ():
                if entry.port == port:
                    self.put(scope + alb.MUTUAL_TLS.name, msgspec.to_builtins(entry), reader.field(alb.MUTUAL_TLS))

    def _claim_frontend(self) -> None:
        mapping = self._get(alb.FRONTEND_PORTS, alb.FRONTEND_PORTS.name) or {port: port for port in self.ports}
        for frontend_port, alb_port in mapping.items():
            if alb_port in self.ports:
                self.put(f"frontend/{frontend_port}/port", alb_port, self.reader.field(alb.FRONTEND_PORTS))
                for annotation in FRONTEND_CHECKS:
                    self._claim(annotation, f"frontend/{frontend_port}/")
            else:
                self._warn_of_port(alb.FRONTEND_PORTS, f"port {alb_port}")

    def _warn_of_unused_ports(self) -> None:
        has_tls = "HTTPS" in self.ports.values()
        if not has_tls:
            self.reader.warn_if_set("this Ingress has no HTTPS port", alb.SSL_POLICY, alb.CERTIFICATES)
        for entry in self.reader.lenient(not has_tls).get(alb.MUTUAL_TLS) or ():
            if self.ports.get(entry.port) != "HTTPS":
                self._warn_of_port(alb.MUTUAL_TLS, f"HTTPS port {entry.port}")
        served = {f"{protocol}-{port}" for port, protocol in self.ports.items()}
        for name in self.reader.parameters(alb.LISTENER_ATTRIBUTES) - served:
            self._warn_of_port(alb.LISTENER_ATTRIBUTES, name, name)

    def _warn_of_port(self, annotation: Annotation[Any], port: str, parameter: str = "") -> None:
        wrong = f"this Ingress does not listen on {port}, so the setting has no effect"
        self.reader.warn(annotation, wrong, "Add the port to listen-ports", parameter)
