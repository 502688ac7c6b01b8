"""No namespace changes a shared setting that is another's, without its trust.

A setting belongs to the namespaces that set the value in force. While that is the default, it belongs to the oldest
member's. To name the value that is in force changes nothing, and needs no trust. Nor does it make a default one's own.
"""

from collections.abc import Iterator

from pkg.model.intent import Intent, SettingUse
from pkg.model.judge.case import Breach, Case, Standing
from pkg.model.problems import Guarantee
from pkg.model.routing import Redirect
from pkg.model.stack import GUESTS_TAG, MAIN_BALANCER, Listener, LoadBalancer
from pkg.model.traffic import TrafficModel

Change = tuple[str, int | None]  # a setting, and the port if it is for one

# A value of None is not managed, and so stays as it is.
_OF_THE_BALANCER = "scheme", "ip_address_type", "capacity", "wafv2_acl", "waf_acl", "shield"


def breaches(case: Case) -> Iterator[Breach]:
    if not case.has_several_namespaces:
        return
    authors = [
        (intent, use)
        for intent in case.intents.values()
        for use in intent.settings
        if intent.is_working and use.is_changed
    ]
    if not authors:
        return
    changes = changed_settings(case.old, case.new)
    for author, use in authors:
        for setting, port in changes:
            if setting == use.setting and (use.port is None or use.port == port):
                yield from _judge(case, author, use, port)


def _judge(case: Case, author: Intent, use: SettingUse, port: int | None) -> Iterator[Breach]:
    namespace = author.owner.namespace
    for holder in _holders(case, use.setting, port) or _oldest(case, port):
        its_uses = [other for other in holder.settings if _is_for(other, use.setting, port)]
        # Two members never name different values under one key, so a holder that names the author's key agrees.
        # A frozen one with no record may, since its values count in no conflict.
        has_a_say = holder.is_working or case.record(holder.owner) is not None
        agrees = has_a_say and any(other.claim == use.claim and other.is_named for other in its_uses)
        changes_it_too = holder.is_working and any(other.is_changed and other.was_named for other in its_uses)
        if not (agrees or changes_it_too or holder.trusts_namespace(namespace)):
            wrong = f"it would change a setting that all members share, and that belongs to {holder.owner}"
            remedy = (
                f"Leave it to them, or have {namespace} added to lbc/trust on that object, its Namespace or its class"
            )
            yield Breach(Guarantee.INDEPENDENCE, Standing.NEW, author.owner, use.field, wrong, remedy)
            return


def _is_for(use: SettingUse, setting: str, port: int | None) -> bool:
    return use.setting == setting and (use.port is None or port is None or use.port == port)


def _holders(case: Case, setting: str, port: int | None) -> list[Intent]:
    """Returns the members that have set the value in force."""
    return [
        intent
        for intent in case.intents.values()
        if any(
            use.was_named and _is_for(use, setting, port) and use.claim not in case.judged(intent.owner).follows
            for use in intent.settings
        )
    ]


def _oldest(case: Case, port: int | None) -> list[Intent]:
    """Returns the member that has served longest, on this port or on any. There is none while all are new."""
    serving = [case.intents[owner] for owner, ports in case.served_ports.items() if port is None or port in ports]
    return sorted(serving, key=lambda intent: _seniority(case, intent))[:1]


def _seniority(case: Case, intent: Intent) -> tuple[float, str]:
    return max(intent.created, case.judged(intent.owner).joined), str(intent.owner)


def joined_at(case: Case, intent: Intent) -> float:
    """Returns when a member came, if its age alone would put it ahead of one that was here first. Otherwise 0."""
    if not case.has_several_namespaces or intent.owner in case.served_ports or case.judged(intent.owner).joined:
        return case.judged(intent.owner).joined
    earlier = (_seniority(case, case.intents[owner]) for owner in case.served_ports)
    return case.now if any(other > _seniority(case, intent) for other in earlier) else 0


def followed_claims(case: Case, intent: Intent) -> tuple[str, ...]:
    """Returns the claims by which a member only repeats a default that is another namespace's."""
    earlier = case.judged(intent.owner).follows
    has_no_record = intent.owner in case.served_ports and case.record(intent.owner) is None
    followed = []
    for use in intent.settings:
        if not use.is_named:
            continue
        if not use.is_changed or has_no_record or not case.has_several_namespaces:
            is_followed = use.claim in earlier
        else:
            owners = [] if _holders(case, use.setting, use.port) else _oldest(case, use.port)
            is_followed = any(not owner.trusts_namespace(intent.owner.namespace) for owner in owners)
        if is_followed:
            followed.append(use.claim)
    return tuple(sorted(followed))


def changed_settings(old: TrafficModel, new: TrafficModel) -> list[Change]:
    """Returns the shared settings that the change gives another value in AWS."""
    if old.balancer is None or new.balancer is None:
        return []
    changes: list[Change] = [(name, None) for name in _changes_to_balancer(old.balancer, new.balancer)]
    if _frontend(old) != _frontend(new):
        changes.append(("frontend", None))
    for port in sorted(old.listeners.keys() & new.listeners.keys()):
        changes += [(name, port) for name in _changes_to_listener(old.listeners[port], new.listeners[port])]
        if _who_is_admitted(old, port) != _who_is_admitted(new, port):
            changes.append(("sources", port))
    return changes


def _changes_to_balancer(old: LoadBalancer, new: LoadBalancer) -> Iterator[str]:
    yield from (name for name in _OF_THE_BALANCER if getattr(new, name) not in (None, getattr(old, name)))
    if old.ipam_pool != new.ipam_pool:
        yield "ipam_pool"
    if old.tags.get(GUESTS_TAG) != new.tags.get(GUESTS_TAG):
        yield "guests"
    if _subnets(old) != _subnets(new):
        yield "subnets"
    yield from (f"attributes:{key}" for key in _changed_keys(old.attributes, new.attributes))


def _changes_to_listener(old: Listener, new: Listener) -> Iterator[str]:
    has_redirect = any(isinstance(listener.default_actions[-1], Redirect) for listener in (old, new))
    if has_redirect and old.default_actions != new.default_actions:
        yield "redirect"
    if new.ssl_policy not in (None, old.ssl_policy):
        yield "ssl_policy"
    if new.mutual_tls and old.mutual_tls and _client_check(new) != _client_check(old):
        yield "mutual_tls"
    yield from (f"listener-attributes:{key}" for key in _changed_keys(old.attributes, new.attributes))


def _client_check(listener: Listener) -> object:
    check = listener.mutual_tls
    return check if check is None or check.mode == "verify" else check.mode


def _changed_keys(old: dict[str, str] | None, new: dict[str, str] | None) -> list[str]:
    return [key for key, value in (new or {}).items() if (old or {}).get(key) != value]


def _subnets(balancer: LoadBalancer) -> set[str]:
    return {mapping.subnet_id for mapping in balancer.subnets}


def _who_is_admitted(model: TrafficModel, port: int) -> object:
    """Returns our security group's sources, or else the groups that a user has named."""
    assert model.balancer
    sources = model.sources(port)
    return sorted(model.balancer.security_groups) if sources is None else sources


def _frontend(model: TrafficModel) -> list[object]:
    return [
        (balancer.scheme, _subnets(balancer), sorted(balancer.security_groups))
        for balancer in model.stack.load_balancers
        if balancer.id != MAIN_BALANCER
    ]
