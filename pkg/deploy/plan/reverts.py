"""What we have set, and nothing asks for any more, goes back to AWS's default.

AWS cannot tell who gave a setting its value, so each value that is asked for is recorded before it is written. One that
somebody else has changed since is theirs. Protections stay, with a warning: a lost annotation must not lift them.

Mutual TLS is only recorded here. The builders switch it off, since they know when a listener must keep its check.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from pkg.building.context import STAYING, WORKING, Build, Standing
from pkg.deploy.observe.observed import Observed, Reads
from pkg.model.attribute_defaults import default_of
from pkg.model.owner import Owners, owned_by
from pkg.model.problems import Problem
from pkg.model.set_by_us import MUTUAL_TLS, SET_BY_US, Setting, balancer_place, group_place, listener_place
from pkg.model.settings import Settings
from pkg.model.stack import (
    DELETION_PROTECTION,
    Listener,
    LoadBalancer,
    Stack,
    TargetGroup,
    attribute_key,
    listener_attributes_key,
    tls_key,
)

Resource = LoadBalancer | Listener | TargetGroup

_ADD_ONS = "wafv2_acl", "waf_acl", "shield"
# What each protection is called, and how to lift it.
_PROTECTIONS = {
    "wafv2_acl": ("the web ACL", "set wafv2-acl-arn to none"),
    "waf_acl": ("the WAF Classic web ACL", "set waf-acl-id to none"),
    "shield": ("Shield protection", "set shield-advanced-protection to false"),
    DELETION_PROTECTION: ("deletion protection", f"set the attribute {DELETION_PROTECTION}=false"),
}


class Reverted(NamedTuple):
    stack: Stack  # it asks for the default of each attribute that is to go back
    record: dict[str, dict[str, Setting]]  # to store as SET_BY_US
    warnings: list[Problem]


def with_reverts(build: Build, wanted: Stack, observed: Observed, reads: Reads, settings: Settings) -> Reverted:
    """`wanted` is the built stack, bound to what exists."""
    reverts = _Reverts(build, observed, reads, settings)
    stack = replace(
        wanted,
        load_balancers=tuple(map(reverts.balancer, wanted.load_balancers)),
        target_groups=tuple(map(reverts.group, wanted.target_groups)),
    )
    return Reverted(stack, {place: named for place, named in reverts.record.items() if named}, reverts.warnings)


def _by_place(stack: Stack) -> dict[str, Resource]:
    resources: dict[str, Resource] = {group_place(group): group for group in stack.target_groups}
    for balancer in stack.load_balancers:
        resources[balancer_place(balancer)] = balancer
        resources |= {listener_place(balancer.id, listener): listener for listener in balancer.listeners}
    return resources


def _value(resource: Resource, name: str) -> str | None:
    """Returns a setting as text. It is None if it is not asked for, or has not been read."""
    if name in _ADD_ONS:
        value = getattr(resource, name)
        return None if value is None else str(value or "")
    if name == MUTUAL_TLS and isinstance(resource, Listener):
        return resource.mutual_tls.mode if resource.mutual_tls else None
    return (resource.attributes or {}).get(name)


def _default(resource: Resource, name: str) -> str | None:
    if name in _ADD_ONS:
        return ""
    return "off" if name == MUTUAL_TLS else default_of(resource, name)


class _Reverts:
    def __init__(self, build: Build, observed: Observed, reads: Reads, settings: Settings) -> None:
        assert build.stack
        self._build = build
        self._observed = observed
        self._reads = reads
        self._may_read = {
            "wafv2_acl": settings.enable_wafv2,
            "waf_acl": settings.enable_waf,
            "shield": settings.enable_shield,
        }
        live = observed.live
        resources: list[Resource] = [*live.load_balancers, *live.listeners(), *live.target_groups]
        self._live = {resource.arn: resource for resource in resources}
        # What a builder has copied from AWS for a frozen member has an ARN. Its values are not asked for.
        self._copied = {place for place, resource in _by_place(build.stack).items() if resource.arn}
        self._working = {str(obj.ref): obj.ref for obj in build.objects(*WORKING)}
        frozen = {obj.ref for obj in build.objects(*STAYING, Standing.REJECTED)} | build.departing.keys()
        frozen |= {owner for owner, record in build.members.items() if record.retained}
        self._frozen = {str(owner): owner for owner in frozen if str(owner) not in self._working}
        self._stored = SET_BY_US.get(observed.state)
        existing = _by_place(live) if self._stored else {}
        self.record = {place: named for place, named in self._stored.items() if place in existing}
        self.warnings: list[Problem] = []

    def balancer(self, balancer: LoadBalancer) -> LoadBalancer:
        owners = {key: balancer.owners_of(attribute_key(key)) for key in balancer.attributes or {}}
        owners |= {name: balancer.owners_of(name) for name in _ADD_ONS}
        place = balancer_place(balancer)
        defaults = self._settle(place, balancer, owners)
        # If AWS refuses a default, it is the one who took the value out that is told.
        former = {attribute_key(key): self._still_working(self._stored[place][key]) for key in defaults}
        listeners = tuple(self._listener(balancer, listener) for listener in balancer.listeners)
        balancer = replace(balancer, listeners=listeners, owners=balancer.owners | former)
        return replace(balancer, **_with_attributes(balancer, defaults))

    def _listener(self, balancer: LoadBalancer, listener: Listener) -> Listener:
        owners = dict.fromkeys(listener.attributes or {}, balancer.owners_of(listener_attributes_key(listener.port)))
        owners[MUTUAL_TLS] = balancer.owners_of(tls_key(listener.port))
        defaults = self._settle(listener_place(balancer.id, listener), listener, owners)
        return replace(listener, **_with_attributes(listener, defaults))

    def group(self, group: TargetGroup) -> TargetGroup:
        owners = dict.fromkeys(group.attributes or {}, owned_by(group.owner))
        return replace(group, **_with_attributes(group, self._settle(group_place(group), group, owners)))

    def _settle(self, place: str, wanted: Resource, owners: Mapping[str, Owners]) -> dict[str, str]:
        """Records one resource's settings. Returns the attributes that go back, with their defaults."""
        if place in self._copied:
            return {}
        stored, live = self._stored.get(place, {}), self._live.get(wanted.arn)
        record = self.record[place] = {}
        for name, asking in owners.items():
            if setting := self._as_asked(wanted, live, name, asking, stored.get(name)):
                record[name] = setting
        defaults = {}
        for name, setting in stored.items():
            if live is None or _value(wanted, name) is not None:
                continue
            if self._is_kept(wanted, name, setting) or not self._is_known(live, name):
                record[name] = setting
            elif _value(live, name) in setting.values:
                record[name] = setting
                default = _default(wanted, name)
                if name in _PROTECTIONS or default is None:
                    self._warn(name, setting)
                elif name != MUTUAL_TLS:
                    defaults[name] = default
        return defaults

    def _as_asked(
        self, wanted: Resource, live: Resource | None, name: str, asking: Owners, earlier: Setting | None
    ) -> Setting | None:
        """Returns the record of a setting that is asked for. One that is at its default needs none."""
        value = _value(wanted, name)
        if value is None:
            return None
        values = set() if value == _default(wanted, name) else {value}
        owners = set(map(str, asking))
        if earlier and live:
            present = _value(live, name)
            values |= {old for old in earlier.values if present in (None, old)}
            owners |= self._frozen.keys() & earlier.owners
        return Setting(tuple(sorted(values)), tuple(sorted(owners))) if values else None

    def _is_kept(self, resource: Resource, name: str, setting: Setting) -> bool:
        """Whether a frozen member has asked for the setting, by this record or by its own."""
        if not self._frozen.keys().isdisjoint(setting.owners):
            return True
        if isinstance(resource, TargetGroup):
            return False
        records = (self._build.members[owner] for owner in self._frozen.values() if owner in self._build.members)
        scope = f"{resource.port}/" if isinstance(resource, Listener) else ""
        return any(scope in claim and claim.endswith(f":{name}") for record in records for claim in record.settings)

    def _is_known(self, live: Resource, name: str) -> bool:
        """Whether the live value has been read. If not, it asks for that."""
        if name == MUTUAL_TLS:
            return True
        if not self._may_read.get(name, True):
            return False
        detail = name if name in _ADD_ONS else "attributes"
        self._reads.need_detail(self._observed, live, detail)
        return getattr(live, detail) is not None

    def _still_working(self, setting: Setting) -> Owners:
        return tuple(self._working[owner] for owner in setting.owners if owner in self._working)

    def _warn(self, name: str, setting: Setting) -> None:
        if name in _PROTECTIONS:
            noun, how = _PROTECTIONS[name]
            wrong = f"nothing asks for {noun} any more, and it stays, since lbc never lifts a protection unasked"
            remedy = f"Ask for it again, or {how}"
        else:
            wrong = "nothing asks for this attribute any more, and it stays, since lbc does not know its default"
            remedy = "Set it to the value that you want"
        for owner in self._still_working(setting) or self._working.values():
            self.warnings.append(Problem(owner, name, wrong, remedy, blocking=False))


def _with_attributes(resource: Resource, defaults: dict[str, str]) -> dict[str, Any]:
    return {"attributes": (resource.attributes or {}) | defaults} if defaults else {}
