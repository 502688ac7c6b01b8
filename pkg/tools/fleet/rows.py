"""What was read of a load balancer, as its entry in the JSON document. None always means "could not be read"."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pkg.building.quotas import quota_usage
from pkg.k8s.meta import Json, Object
from pkg.k8s.status_annotation import has_reason
from pkg.model.guests import guest_of
from pkg.model.names import name_in
from pkg.model.routing import receiving_groups
from pkg.model.stack import Listener, LoadBalancer, Stack, StackId, Target
from pkg.model.targets import Health
from pkg.model.traffic import TrafficModel
from pkg.model.verdicts import demands_sign_in
from pkg.tools.fleet.routing import Listeners
from pkg.tools.fleet.survey import Provenance, Survey, Unused, provenance_of
from pkg.tools.fleet.witnesses import NO_STACK, ORPHAN, OWNED, RETAINED, Witnesses
from pkg.tools.plan.naming import stack_label

NO_GROUP = "no security group"  # in place of the sources of an NLB that passes everybody on
_FAILED = "Invalid", "Failed"
_REASONS = *_FAILED, "Inherited", "Unguarded", "Paused", "Switching"  # of `lbc/status`, the gravest first


@dataclass
class Details:
    """What costs calls for each load balancer. Each mapping lacks what could not be read."""

    routing: Listeners
    health: Mapping[str, Mapping[Target, Health]]  # by a target group's ARN
    certificates: Mapping[str, tuple[str, ...]]  # by a listener's: its extra ones
    rule_tags: Mapping[str, dict[str, str]]
    web_acls: Mapping[str, str]
    quotas: Mapping[str, int]  # the account's, by AWS's names


def balancer_row(balancer: LoadBalancer, survey: Survey, details: Details, witnesses: Witnesses) -> Json:
    maker = survey.provenance(balancer)
    listeners = details.routing.get(balancer.arn)
    groups = None if survey.groups is None else survey.groups.get(balancer.arn, [])
    targets = _targets(groups, details)
    members = witnesses.about(maker).members if maker else ()
    problems = list(_problems(balancer, listeners, members, details))
    acl = details.web_acls.get(balancer.arn) if balancer.type == "application" else ""
    row = {"name": balancer.name, "dnsName": balancer.dns_name, "arn": balancer.arn, "type": balancer.type}
    row_of_maker = (
        _of_maker(maker, witnesses) if maker else {"cluster": "", "stack": "", "owners": [], "standing": NO_STACK}
    )
    return {
        **row,
        **row_of_maker,
        "vpc": survey.vpcs[balancer.arn],
        "scheme": balancer.scheme,
        "webAcl": acl,
        **dict.fromkeys(("listeners", "signIn", "rules", "certificates", "guests")),
        **({} if listeners is None else _of_routing(balancer, listeners, survey, details, witnesses)),
        "targets": targets,
        "state": _state(balancer, str(row_of_maker["standing"]), members),
        "failing": bool(problems) or (None if listeners is None or targets is None else False),
        "problems": problems,
    }


def unused_row(unused: Unused, witnesses: Witnesses) -> Json:
    return {"type": unused.noun, "name": unused.name, "id": unused.id} | _of_maker(unused.maker, witnesses)


def _of_maker(maker: Provenance, witnesses: Witnesses) -> Json:
    """Where the cluster does not name the owners, the tags do as far as they can."""
    standing, members = witnesses.about(maker)
    label = stack_label(maker.stack) if maker.stack else ""
    owners = [str(member.ref) for member in members] or list(filter(None, [label]))
    return {"cluster": maker.cluster, "stack": label, "owners": owners, "standing": standing}


def _of_routing(
    balancer: LoadBalancer, listeners: list[Listener], survey: Survey, details: Details, witnesses: Witnesses
) -> Json:
    listeners = sorted(listeners, key=lambda listener: listener.port)
    extra = details.certificates
    complete = [replace(listener, extra_certificates=extra.get(listener.arn, ())) for listener in listeners]
    groups = tuple(filter(None, map(survey.security_groups.get, balancer.security_groups)))
    stack = Stack(StackId("", ""), (replace(balancer, listeners=tuple(complete)),), security_groups=groups)
    model = TrafficModel(stack) if len(groups) == len(balancer.security_groups) else None
    usage = {
        used.quota: {
            "used": used.used,
            "quota": details.quotas.get(f"{used.quota}-per-{balancer.type}-load-balancer", used.default),
        }
        for used in quota_usage(stack)
    }
    has_certificates = all(listener.arn in details.certificates for listener in listeners if listener.certificate)
    forwards = [actions for listener in listeners for actions in listener.all_actions() if receiving_groups(actions)]
    signed_in = sum(len(actions) > 1 and demands_sign_in(actions[0]) for actions in forwards)
    return {
        "listeners": [_listener(listener, model) for listener in listeners],
        "signIn": {"routes": len(forwards), "withSignIn": signed_in},
        "rules": usage["rules"] if balancer.type == "application" else {"used": 0, "quota": 0},
        "certificates": usage["certificates"] if has_certificates else None,
        "guests": _guests(balancer, listeners, survey, details, witnesses),
    }


def _listener(listener: Listener, model: TrafficModel | None) -> Json:
    sources = None
    if model:
        admitted = model.sources_of(listener)
        sources = [NO_GROUP] if admitted is None else sorted(admitted)
    return {
        "port": listener.port,
        "protocol": listener.protocol,
        "sources": sources,
        "tlsPolicy": listener.ssl_policy or "",
        "clientCertificates": bool(listener.mutual_tls and listener.mutual_tls.mode == "verify"),
    }


def _guests(
    balancer: LoadBalancer, listeners: list[Listener], survey: Survey, details: Details, witnesses: Witnesses
) -> list[Json] | None:
    rules = [rule.arn for listener in listeners for rule in listener.rules]
    if not all(arn in details.rule_tags for arn in rules):
        return None
    of_guests = filter(guest_of, (details.rule_tags[arn] for arn in rules))
    counts = Counter(filter(None, (provenance_of(tags, survey.vpcs[balancer.arn]) for tags in of_guests)))
    return [_of_maker(maker, witnesses) | {"rules": count} for maker, count in sorted(counts.items())]


def _targets(groups: list[str] | None, details: Details) -> Json | None:
    if groups is None or not all(arn in details.health for arn in groups):
        return None
    registered = [health for arn in groups for health in details.health[arn].values() if health.registered]
    return {"healthy": sum(health.healthy for health in registered), "registered": len(registered)}


def _problems(
    balancer: LoadBalancer, listeners: list[Listener] | None, members: Sequence[Object], details: Details
) -> Iterator[str]:
    if balancer.state != "active" and not balancer.provisioning:
        yield f"AWS says that it is {balancer.state}"
    if listeners == []:
        yield "it has no listener"
    yield from (f"{member.ref} is not applied" for member in members if has_reason(member, *_FAILED))
    actions = (actions for listener in listeners or () for actions in listener.all_actions())
    for arn in sorted({group for routed in actions for group in receiving_groups(routed)} & details.health.keys()):
        states = details.health[arn].values()
        if not any(health.healthy for health in states):
            yield f"{name_in(arn)} has no healthy target"
        elif count := sum(health.state == "unhealthy" for health in states):
            yield f"{name_in(arn)} has {count} unhealthy target(s)"


def _state(balancer: LoadBalancer, standing: str, members: Sequence[Object]) -> str:
    if standing in (ORPHAN, RETAINED):
        return standing
    if balancer.state != "active":
        return balancer.state
    if standing == OWNED and members and all(member.deleting for member in members):
        return "deleting"
    reasons = (reason.lower() for reason in _REASONS if any(has_reason(member, reason) for member in members))
    return next(reasons, "active")
