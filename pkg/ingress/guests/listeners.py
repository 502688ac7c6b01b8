"""What an owner's listeners leave to the rules of guests: their priorities, their ports and their certificates."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from pkg.annotations import alb, own
from pkg.building.claims import SettingError
from pkg.building.context import Facts
from pkg.model.guests import guest_of, opening_rules, placed, redirected_to
from pkg.model.overlap import OverlapIndex
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.routing import Rule, covers_host, hosts_of_rules
from pkg.model.stack import Listener, LoadBalancer, is_reference

_PRIORITIES = 5000  # as many as an owner can ever need; AWS has 50,000


def clusters_on(listeners: Iterable[Listener], invited: Collection[str]) -> list[str]:
    """Returns the invited clusters that have a rule on any of the live listeners."""
    clusters = {guest_of(rule.tags) for listener in listeners for rule in listener.foreign_rules}
    return sorted(clusters.intersection(invited))


def check_ports(wanted: LoadBalancer | None, live: LoadBalancer, invited: Collection[str]) -> None:
    """Raises SettingError if a listener that has a guest's rules would go, alone or with its load balancer."""
    protocols = {listener.port: listener.protocol for listener in wanted.listeners} if wanted else {}
    for listener in live.listeners:
        if not (clusters := ", ".join(clusters_on([listener], invited))):
            continue
        remedy = f"Change it back, delete the Ingresses there first, or take it out of {own.GUEST_CLUSTERS.key()}"
        if wanted and wanted.scheme != live.scheme:
            wrong = f"a new load balancer would lack the rules of the guest cluster {clusters}"
            raise SettingError(alb.SCHEME.name, ConfigError(wrong, remedy))
        if protocols.get(listener.port) != listener.protocol:
            wrong = f"the guest cluster {clusters} has rules on {listener.protocol} {listener.port}"
            raise SettingError(f"{listener.port}/protocol", ConfigError(wrong, remedy))


def with_guests(listener: Listener, live: Listener | None, invited: Collection[str]) -> Listener:
    """Returns the wanted listener with the guests' rules that may stay, and its own at priorities of their own.

    The owner's rules come before each guest's that could take their requests. Any that find no such place have none.
    """
    if live is None or not live.foreign_rules:
        return listener
    staying = _staying(listener, live, invited)
    ours = OverlapIndex((rule, True) for rule in listener.rules)
    end = next((rule.priority for rule in staying if any(ours.overlapping(rule))), _PRIORITIES)
    rules = [replace(rule, priority=0) for rule in listener.rules]
    # The priorities of those that are to go are not free yet.
    listener = placed(replace(listener, foreign_rules=live.foreign_rules), range(1, min(end, _PRIORITIES)), rules)
    return replace(listener, foreign_rules=tuple(staying))


def _staying(listener: Listener, live: Listener, invited: Collection[str]) -> list[Rule]:
    """Returns the foreign rules but those that are not invited, or get round the owner's redirect, rules or sources."""
    wanted = {rule.identity for rule in listener.rules}
    ours = OverlapIndex((rule, rule.priority) for rule in live.rules if rule.identity in wanted)
    of_guests = ([rule for rule in live.foreign_rules if guest_of(rule.tags) == cluster] for cluster in invited)
    opening = {rule.arn for rules in of_guests for rule, _ in opening_rules(listener.rules, rules)}

    def may_stay(rule: Rule) -> bool:
        if not guest_of(rule.tags):  # its tags do not show yet
            return True
        is_ahead = any(priority > rule.priority for priority in ours.overlapping(rule))
        return guest_of(rule.tags) in invited and not (is_ahead or rule.arn in opening or redirected_to(listener))

    return list(filter(may_stay, live.foreign_rules))


def crowded_out(listener: Listener, live: Listener, working: Sequence[Owner]) -> Owner | None:
    """Returns who must wait if the owner's rules do not all fit: the member with the most new ones, or the newest."""
    if listener.priorities is None or len(listener.rules) <= len(listener.priorities):
        return None
    existing = {rule.identity for rule in live.rules}
    new = Counter(rule.owner for rule in listener.rules if rule.identity not in existing)
    return max(reversed(working), key=new.__getitem__, default=None)


def with_guests_certificates(listener: Listener, live: Listener | None, facts: Facts) -> Listener:
    """Returns the listener with those of its old certificates that alone cover a guest's host."""
    if live is None or not listener.certificate:
        return listener
    going = [arn for arn in live.certificates if arn not in listener.certificates]
    hosts = hosts_of_rules(rule for rule in listener.foreign_rules if not rule.is_warm_up) if going else set()

    def uncovered(arn: str) -> set[str]:
        names = () if is_reference(arn) or not hosts else facts.certificate_names(arn)
        return {host for host in hosts if not any(covers_host(name, host) for name in names)}

    kept = []
    try:
        for arn in listener.certificates:
            hosts = uncovered(arn)
        for arn in going:
            if (left := uncovered(arn)) != hosts:
                kept.append(arn)
                hosts = left
    except Undetermined:
        kept = going
    return replace(listener, extra_certificates=(*listener.extra_certificates, *kept))
