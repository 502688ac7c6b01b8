"""The guards that an Ingress and its class ask of the load balancer. `sign_in` has those of single backends."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pkg.annotations import alb, nginx
from pkg.annotations.declaration import Annotation, Reader
from pkg.building.context import Context
from pkg.building.records import Records
from pkg.building.stray_guards import asks_for_nothing, stray_guards
from pkg.ingress.classification import CONTROLLER, class_parameters
from pkg.ingress.member import Member
from pkg.k8s.core import Service
from pkg.k8s.ingress import INGRESS_CLASS, Ingress, IngressClassParams, ParamsSpec
from pkg.model.intent import Guard, GuardType
from pkg.model.problems import Obstacle, Problems
from pkg.model.traffic import TrafficModel

_OWN_SOURCES = alb.INBOUND_CIDRS, alb.PREFIX_LISTS, alb.SECURITY_GROUPS

# Not the scheme: charts often copy an Ingress's annotations to its Service, and a frontend NLB may publish either.
_READ_ONLY_ON_THE_INGRESS: list[Annotation[Any]] = [
    alb.INBOUND_CIDRS,
    alb.PREFIX_LISTS,
    alb.JWT,
    alb.WAFV2_ARN,
    alb.WAFV2_NAME,
    alb.WAF_ID,
]
_GUARDS_WITH_FIXED_KEYS = [annotation for annotation in alb.FAMILY if annotation.guard and "<" not in annotation.name]


def guards_of(context: Context, member: Member, *, is_outside: bool) -> list[Guard]:
    guards = [*unset_guards(context, member.ingress), *_by_annotations(context, member, is_outside)]
    if member.params_ref:
        remedy = "Remove the annotations that override it, on this Ingress and the others of its group"
        guards += _by_class(context, member.params, str(member.params_ref), remedy)
    return guards


def relies_on_shared_sources(context: Context, ingress: Ingress) -> bool:
    """Whether the Ingress asks for a guard that it does not set, and that a neighbour's sources may stand for."""
    return any(guard.type in (GuardType.SOURCES, GuardType.UNBUILT) for guard in unset_guards(context, ingress))


def unset_guards(context: Context, ingress: Ingress) -> list[Guard]:
    """Returns the guards that an Ingress asks for in a way that sets nothing. They need no valid spec."""
    return [*stray_guards(ingress, alb.FAMILY), *nginx.guards_of(ingress), *_by_annotated_class(context, ingress)]


def sources_in_force(ingress: Ingress, guards: Sequence[Guard], records: Records) -> Iterator[Guard]:
    """We cannot tell whom a guard that is not built would admit. So no neighbour may admit more than now."""
    unbuilt = next((guard for guard in guards if guard.type is GuardType.UNBUILT), None)
    if unbuilt is None or any(own.key() in ingress.metadata.annotations for own in _OWN_SOURCES):
        return
    live = TrafficModel(records.live)
    for port in records.of(ingress.ref).listeners:
        sources = live.sources(port)
        if sources and "0.0.0.0/0" not in sources:
            yield replace(unbuilt, type=GuardType.SOURCES, sources=tuple(sorted(sources)), ports=frozenset([port]))


def _by_annotations(context: Context, member: Member, is_outside: bool) -> Iterator[Guard]:
    """Yields the guards of the Ingress's own annotations, but for those that its class overrides."""
    reader, params = member.reader.reporting_to(Problems()), member.params

    def guard(annotation: Annotation[Any], guard_type: GuardType, wrong: str, remedy: str, **scope: Any) -> Guard:
        if is_outside:
            wrong = "it guards the backends and cannot apply, since the load balancer of its class is somebody else's"
            remedy = "Have its owner see to that, and remove it here"
            guard_type = guard_type if guard_type is GuardType.INTERNAL else GuardType.UNBUILT
        return Guard(guard_type, reader.field(annotation), wrong, remedy, **scope)

    if reader.get(alb.SCHEME) == "internal" and not params.scheme:
        wrong, remedy = "a frontend NLB makes it public", "Use another group, or trust the member that asks for that"
        yield guard(alb.SCHEME, GuardType.INTERNAL, wrong, remedy, yields_to_trust=True)

    cidrs = [] if params.inbound_cidrs else reader.value(alb.INBOUND_CIDRS)
    lists = [] if params.prefix_lists or params.legacy_prefix_lists else reader.value(alb.PREFIX_LISTS)
    if reader.get(alb.SECURITY_GROUPS):  # its own groups take the place of its own sources
        if is_outside:
            yield guard(alb.SECURITY_GROUPS, GuardType.UNBUILT, "", "")
    elif cidrs or lists:
        allowed = (*cidrs, *lists, *_class_sources(params))
        wrong = "another member's security groups or prefix lists admit more"
        annotation = alb.INBOUND_CIDRS if cidrs else alb.PREFIX_LISTS
        yield guard(annotation, GuardType.SOURCES, wrong, "Use another group or port, or remove it", sources=allowed)

    for entry in reader.get(alb.MUTUAL_TLS) or ():
        if entry.mode == "verify" and (is_outside or member.ports.get(entry.port) != "HTTPS"):
            wrong = f"this Ingress does not listen on HTTPS port {entry.port}, so no client certificate is asked for"
            yield guard(alb.MUTUAL_TLS, GuardType.UNBUILT, wrong, "Name a port that is in listen-ports")

    waf_v2 = alb.WAFV2_NAME if reader.get(alb.WAFV2_NAME) else alb.WAFV2_ARN
    if not (params.wafv2_acl_arn or params.wafv2_acl_name) and reader.get(waf_v2) not in (None, "", "none"):
        acl = reader.get(alb.WAFV2_ARN) if waf_v2 is alb.WAFV2_ARN else ""
        yield guard(waf_v2, GuardType.WEB_ACL, *_why_no_web_acl(context.settings.enable_wafv2, "wafv2"), web_acl=acl)
    classic = alb.WAF_ID if reader.has(alb.WAF_ID) else alb.OLD_WAF_ID
    if (acl := reader.get(classic)) not in (None, "", "none"):
        yield guard(classic, GuardType.WEB_ACL, *_why_no_web_acl(context.settings.enable_waf, "waf"), web_acl=acl)

    for annotation in _GUARDS_WITH_FIXED_KEYS:
        if ignored := reader.ignored_keys(annotation):
            wrong = f"the key {ignored[0][:60]} in it is unknown"
            yield Guard(GuardType.UNBUILT, reader.field(annotation), wrong, "Correct or remove that key")


def _why_no_web_acl(is_enabled: bool, flag: str) -> tuple[str, str]:
    if is_enabled:
        return "another setting of the group takes the web ACL away", "Remove that, or use another group"
    return f"requests pass no web ACL, since --enable-{flag} is false", "Have that switched on, or remove it"


def _class_sources(params: ParamsSpec) -> tuple[str, ...]:
    return *params.inbound_cidrs, *(params.prefix_lists or params.legacy_prefix_lists)


def _by_class(context: Context, params: ParamsSpec, name: str, remedy: str) -> Iterator[Guard]:
    if params.scheme == "internal":
        yield Guard(GuardType.INTERNAL, f"spec.scheme of {name}", "it can be reached from the internet", remedy)
    if sources := _class_sources(params):
        field = f"spec.{'inboundCIDRs' if params.inbound_cidrs else 'prefixListsIDs'} of {name}"
        yield Guard(
            GuardType.SOURCES, field, "other sources are admitted than the class allows", remedy, sources=sources
        )
    if (params.wafv2_acl_name or params.wafv2_acl_arn) not in ("", "none"):
        field = f"spec.{'wafv2AclName' if params.wafv2_acl_name else 'wafv2AclArn'} of {name}"
        wrong = "requests do not pass the class's web ACL"
        if not context.settings.enable_wafv2:
            wrong, remedy = _why_no_web_acl(False, "wafv2")
        yield Guard(GuardType.WEB_ACL, field, wrong, remedy, web_acl=_class_web_acl(context, params))


def _class_web_acl(context: Context, params: ParamsSpec) -> str:
    try:
        return context.facts.web_acl_arn(params.wafv2_acl_name) if params.wafv2_acl_name else params.wafv2_acl_arn
    except Obstacle:
        return params.wafv2_acl_name  # which no load balancer has


def _by_annotated_class(context: Context, ingress: Ingress) -> Iterator[Guard]:
    """The older way of naming a class does not apply its parameters. It must not get round their guards either."""
    name = ingress.metadata.annotations.get(alb.CLASS_KEY)
    ingress_class = context.view.get(INGRESS_CLASS, name, partial=True) if name else None
    if ingress_class is None or ingress_class.spec.controller != CONTROLLER:
        return
    remedy = f"Name the class in spec.ingressClassName, and remove the annotation {alb.CLASS_KEY}"
    params: IngressClassParams | None = None
    try:
        params = class_parameters(ingress, ingress_class, context.view)
    except Obstacle as fault:
        yield Guard(GuardType.UNBUILT, f"annotation {alb.CLASS_KEY}", fault.wrong, fault.remedy)
    if params:
        yield from _by_class(context, params.spec, str(params.ref), remedy)
        if params.spec.ssl_redirect_port:
            field = f"spec.sslRedirectPort of {params.ref}"
            yield Guard(GuardType.TLS, field, "it is served on plain HTTP", remedy)


def stray_conditions(reader: Reader, backends: set[str]) -> Iterator[Guard]:
    """Yields a guard for each annotation that would keep strangers from a backend which no path has."""
    quiet = reader.reporting_to(Problems())
    for name in sorted(reader.parameters(alb.CONDITIONS) - backends):
        fields = {document.field for document in quiet.get(alb.CONDITIONS, name) or ()}
        if fields - {"host-header", "path-pattern"}:
            wrong = "no backend has that name, so its conditions keep nobody out"
            yield Guard(GuardType.UNBUILT, reader.field(alb.CONDITIONS, name), wrong, "Correct or remove it")


def guards_on_backend(service: Service, ingress: Ingress, group: str) -> Iterator[Guard]:
    """Yields the guards in a backend's Service that have no effect there: misspelt, or read only on an Ingress."""
    groups = frozenset([group])
    for guard in stray_guards(service, alb.FAMILY, user=ingress):
        yield replace(guard, groups=groups)
    reader = Reader(ingress, Problems(), [service])
    for annotation in _READ_ONLY_ON_THE_INGRESS:
        value = service.metadata.annotations.get(annotation.key(), "")
        if annotation.guard and not asks_for_nothing(value):
            wrong, remedy = "it is read only on an Ingress", "Move it there"
            yield Guard(annotation.guard, reader.field(annotation), wrong, remedy, groups=groups)


def recorded_guards(settings: Mapping[str, Any]) -> Iterator[Guard]:
    """Yields the guards that a frozen member had when it was last deployed, so that no neighbour lifts them."""
    for claim, value in settings.items():
        port, _, name = claim.rpartition("/")
        annotation = alb.FAMILY.find(alb.FAMILY.prefix + name)
        if annotation is None or annotation.guard is None or asks_for_nothing(str(value)):
            continue
        guard = Guard(annotation.guard, f"annotation {annotation.key()}", wrong="", remedy="")
        if annotation in (alb.INBOUND_CIDRS, alb.PREFIX_LISTS):
            lists = (settings.get(f"{port}/{other.name}") for other in (alb.INBOUND_CIDRS, alb.PREFIX_LISTS))
            sources = [source for listed in lists if isinstance(listed, list) for source in listed]  # not a digest
            yield replace(guard, sources=tuple(sources), ports=frozenset([int(port)]))
        elif annotation.guard is GuardType.WEB_ACL:
            yield replace(guard, web_acl="" if annotation is alb.WAFV2_NAME else value)
        elif annotation is alb.SCHEME:
            yield replace(guard, yields_to_trust=True)
