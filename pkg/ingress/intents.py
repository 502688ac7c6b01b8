"""What each Ingress of a group asks for, in the form that the judge takes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pkg.annotations import alb, own
from pkg.building.claims import BY_CLASS, same
from pkg.building.context import Context
from pkg.building.records import Records
from pkg.ingress.guards import guards_of, recorded_guards, sources_in_force, unset_guards
from pkg.ingress.member import LISTENER_ATTRIBUTES, Member
from pkg.ingress.rules import IngressPart
from pkg.k8s.ingress import Ingress
from pkg.model.intent import Intent, SettingUse, UnaskedGuard
from pkg.model.routing import Rule

# By an annotation's name: the shared setting that it changes. Tags and the name hurt nobody, and a port's protocol and
# default backend cannot be claimed twice.
_SETTINGS = {
    alb.SCHEME.name: "scheme",
    alb.ADDRESS_TYPE.name: "ip_address_type",
    alb.SUBNETS.name: "subnets",
    alb.IPAM_POOL.name: "ipam_pool",
    alb.CAPACITY.name: "capacity",
    alb.WAFV2_ARN.name: "wafv2_acl",
    alb.WAFV2_NAME.name: "wafv2_acl",
    alb.WAF_ID.name: "waf_acl",
    alb.SHIELD.name: "shield",
    alb.SSL_REDIRECT.name: "redirect",
    alb.SECURITY_GROUPS.name: "sources",
    alb.MANAGE_NODE_RULES.name: "sources",
    alb.INBOUND_CIDRS.name: "sources",
    alb.PREFIX_LISTS.name: "sources",
    alb.SSL_POLICY.name: "ssl_policy",
    alb.MUTUAL_TLS.name: "mutual_tls",
    own.GUEST_CLUSTERS.name: "guests",
    alb.FRONTEND.name: "frontend",
    alb.FRONTEND_SCHEME.name: "frontend",
    alb.FRONTEND_SUBNETS.name: "frontend",
    alb.FRONTEND_GROUPS.name: "frontend",
}
_BY_KEY = {alb.ATTRIBUTES.name: "attributes", LISTENER_ATTRIBUTES: "listener-attributes"}


def working_intent(context: Context, intent: Intent, member: Member, part: IngressPart, records: Records) -> Intent:
    """Adds what a member's spec asks for to an intent that only says who it is."""
    is_outside = bool(records.live.id.outside_balancer)
    guards = guards_of(context, member, is_outside=is_outside)
    guards += list(sources_in_force(member.ingress, guards, records))
    implied_port = {UnaskedGuard.HTTPS_PORT} if member.implied_tls.adds_port else set()
    return replace(
        intent,
        order=member.order,
        routes=_routes_of(part),
        ports=frozenset(member.ports),
        ports_field=member.reader.field(alb.LISTEN_PORTS),
        guards=[*guards, *member.implied_tls.guards, *part.guards],
        unasked_guards=frozenset(part.unasked_guards | implied_port),
        settings=list(_setting_uses(member, records.of(member.owner).settings)),
        dead_ends=part.dead_ends,
        neighbours_groups=part.neighbours_groups,
        securing=(*sorted(part.securing), *member.implied_tls.securing),
    )


def frozen_intent(
    context: Context, intent: Intent, ingress: Ingress, member: Member | None, records: Records
) -> Intent:
    """Adds what a frozen member has to lose. `member` is given if it serves and has no record, as after a takeover."""
    recorded = member.claims if member else records.of(intent.owner).settings
    unset = unset_guards(context, ingress)
    guards = [*recorded_guards(recorded), *unset, *sources_in_force(ingress, unset, records)]
    return replace(intent, is_working=False, guards=guards, settings=list(_setting_uses(None, recorded)))


def _setting_uses(member: Member | None, recorded: Mapping[str, Any]) -> Iterator[SettingUse]:
    """Yields the shared settings that a member names now, or did when it was last deployed. A frozen one is None."""
    claims = member.claims if member else recorded
    for claim in dict.fromkeys([*claims, *recorded]):
        name, _, key = claim.removeprefix(BY_CLASS).partition(":")
        port, _, name = name.rpartition("/")
        setting = f"{_BY_KEY[name]}:{key}" if name in _BY_KEY else _SETTINGS.get(name)
        if setting:
            yield SettingUse(
                claim=claim,
                setting=setting,
                field=member.field_of(claim) if member and claim in claims else f"annotation {alb.FAMILY.prefix}{name}",
                port=int(port) if port.isdecimal() else None,
                is_named=claim in claims,
                was_named=claim in recorded,
                is_changed=not same(claims.get(claim), recorded.get(claim)),
            )


def _routes_of(part: IngressPart) -> frozenset[tuple[int, str]]:
    routes = set()
    for port, listener in part.listeners.items():
        routes |= {(port, rule.identity) for rule in listener.rules}
        if listener.default_actions:
            routes.add((port, Rule((), ()).identity))
    return frozenset(routes)
