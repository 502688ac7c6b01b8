"""A load balancer's own security group.

A port is narrowed before its routing changes, and widened after. So a client that is admitted only before, or only
after, never meets the other side's rules. A new source that an old one covers widens nothing, and comes first.
"""

import ipaddress
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_list
from pkg.aws.security_group_codec import encode_permissions
from pkg.deploy.change import Change, Description, EndStateRisk, FieldChange, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.quotas import Allowance, Quota
from pkg.deploy.resources.routing_order import has_held_redirect, redirects_that_end
from pkg.deploy.resources.settings import tag_changes
from pkg.k8s.bindings import peer_groups
from pkg.model.network import family_of
from pkg.model.stack import CLUSTER_TAG, LEGACY_CLUSTER_TAG, LoadBalancer, Permission, SecurityGroup, StackId

DESCRIPTION = Description("security group", essentials=("permissions",))
_SHUT_OUT = EndStateRisk("clients that only these rules admit are shut out")
_NO_ROOM = "the security group is full, so some clients are shut out until their new rule has taken an old one's place"


class SecurityGroups(ResourceKind):
    type = SecurityGroup

    def survey(self, aws: Aws, vpc_id: str) -> Iterable[SecurityGroup]:
        return lookups.security_groups(aws, vpc_id, {"tag-key": [CLUSTER_TAG, LEGACY_CLUSTER_TAG]})

    def read(self, aws: Aws, vpc_id: str, stack_id: StackId, known: Collection[str]) -> Iterable[SecurityGroup]:
        return lookups.security_groups(aws, vpc_id, {f"tag:{stack_id.prefix}/stack": [stack_id.name]})

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {group.arn: group for group in comparison.live.security_groups}
        main = comparison.wanted.balancer()
        for group in comparison.wanted.security_groups:
            assert main
            old = live.pop(group.arn, None)
            group = replace(group, tags=comparison.tags(group.tags, group.id, old.tags if old else {}))
            if old:
                yield from tag_changes(DESCRIPTION, old, group, old.name, main.owners_of("tags"))
            else:
                provides = [(Stage.EXISTS, group.arn), (Stage.USABLE, group.arn)]
                create = partial(_create, group)
                owners = main.owners_of("tags")
                yield Change(DESCRIPTION, Verb.CREATE, group, group.name, create, owners=owners, provides=provides)
            yield from _PermissionChanges(comparison, main, old, group).changes()
        for group in live.values():
            named = any(group.arn in peer_groups(binding) for binding in comparison.observed.bindings)
            yield Change(
                DESCRIPTION,
                Verb.DELETE,
                group,
                group.name,
                partial(_delete, group.arn),
                owners=comparison.default_owners,
                follows=[(Stage.RELEASED, group.arn)],
                cleanup=True,
                waits_for="the node rules that name it to go" if named else "",
            )


def _covers(wide: Permission, narrow: Permission) -> bool:
    if wide.protocol != "-1" and not (
        wide.protocol == narrow.protocol and wide.from_port <= narrow.from_port and narrow.to_port <= wide.to_port
    ):
        return False
    if "/" not in wide.source or "/" not in narrow.source:  # we cannot see into a prefix list
        return wide.source in (narrow.source, "0.0.0.0/0") and ":" not in narrow.source
    outer, inner = _network(wide.source), _network(narrow.source)
    return outer.prefixlen <= inner.prefixlen and inner.network_address in outer


def _may_share_clients(one: Permission, other: Permission) -> bool:
    opaque = "/" not in one.source or "/" not in other.source
    return opaque or _covers(one, other) or _covers(other, one)


_network = lru_cache(maxsize=4096)(ipaddress.ip_network)


def _port_of(permission: Permission) -> int:
    """0 for a rule that is not for one port, such as those for ICMP."""
    is_for_one = permission.protocol in ("tcp", "udp") and permission.from_port == permission.to_port
    return permission.from_port if is_for_one else 0


class _PermissionChanges:
    def __init__(
        self, comparison: Comparison, balancer: LoadBalancer, live: SecurityGroup | None, wanted: SecurityGroup
    ) -> None:
        self._comparison = comparison
        self._balancer = balancer
        self._live = live
        self._wanted = wanted
        self._old = live.permissions if live else {}
        self._shown = set(self._old)  # as each change finds them, for the plan's text
        live_balancer = comparison.live_balancers.get(balancer.arn)
        self._in_use = live_balancer is not None and wanted.arn in live_balancer.security_groups
        self._room = {family: comparison.room(self._allowance(family)) for family in ("ipv4", "ipv6")}
        counts = Counter(family_of(rule.source) for rule in wanted.permissions)
        counts.subtract(family_of(rule.source) for rule in self._old)
        if any(growth > self._room[family] for family, growth in counts.items()):
            self._room = dict.fromkeys(self._room, math.inf)  # it can never fit: let AWS say so, and give nothing up
        self._deferred: list[Permission] = []

    def _allowance(self, family: str) -> Allowance:
        return Allowance(Quota.PERMISSIONS, self._wanted.arn, family)

    def changes(self) -> list[Change]:
        by_port: dict[int, tuple[list[Permission], list[Permission]]] = {}
        for rule in sorted(self._wanted.permissions.keys() - self._old.keys()):
            by_port.setdefault(_port_of(rule), ([], []))[0].append(rule)
        for rule in sorted(self._old.keys() - self._wanted.permissions.keys()):
            by_port.setdefault(_port_of(rule), ([], []))[1].append(rule)
        changes = [change for port, (new, going) in by_port.items() for change in self._for_port(port, new, going)]
        frees = any(change.frees and not change.waits_for for change in changes)
        takes = any(change.takes and not change.waits_for for change in changes)
        if self._deferred and not frees and not takes:
            changes[:0] = self._trade([rule for _, going in by_port.values() for rule in going])
        return changes

    def _for_port(self, port: int, new: list[Permission], going: list[Permission]) -> Iterator[Change]:
        place = self._balancer.arn, port
        if not self._in_use:
            usable = [(Stage.USABLE, self._wanted.arn)]
            yield from self._revoke(port, going, provides=usable)
            yield from self._authorize(port, new, provides=usable)
            return
        peers = [rule for rule in self._old if _port_of(rule) in (port, 0)]
        covered = [rule for rule in new if any(_covers(old, rule) for old in peers)]
        wider = sorted(set(new) - set(covered))
        late = [rule for rule in going if any(_may_share_clients(rule, other) for other in wider)]
        needed = [rule for rule in going if any(_may_share_clients(rule, other) for other in covered)]
        # A redirect that leads here today must be gone before the port is shut.
        redirecting = redirects_that_end(self._comparison, self._balancer, port)
        narrowed, widened = (Stage.NARROWED, place), (Stage.WIDENED, place)
        step = Stage.STEP, (self._wanted.arn, port)
        unneeded = sorted(set(going) - set(late) - set(needed))
        yield from self._revoke(port, unneeded, provides=[narrowed], follows=redirecting)
        yield from self._authorize(port, covered, provides=[step, narrowed])
        replaced = sorted(set(needed) - set(late))
        yield from self._revoke(
            port, replaced, provides=[narrowed], follows=[step, *redirecting], after_deferred=bool(covered)
        )
        guard = "a held change of the port's rules" if place in self._comparison.staging.unguarded_ports else ""
        yield from self._authorize(port, wider, provides=[widened], follows=[(Stage.ROUTED, place)], waits_for=guard)
        yield from self._revoke(port, late, follows=[step, widened], after_deferred=True)

    def _authorize(self, port: int, rules: list[Permission], **options: Any) -> Iterator[Change]:
        """The limit that we know may be too high, so half of what room it leaves is tried."""
        now: list[Permission] = []
        later: list[Permission] = []
        for family, room in self._room.items():
            alike = [rule for rule in rules if family_of(rule.source) == family]
            count = len(alike) if len(alike) <= room else max(0, math.ceil(room / 2))
            self._room[family] -= count
            now += alike[:count]
            later += alike[count:]
        self._deferred += later
        if now:
            yield self._change(port, now, [], **options)
        if later:
            yield self._change(port, later, [], **options | {"waits_for": "room in the security group"})

    def _revoke(
        self, port: int, rules: list[Permission], *, after_deferred: bool = False, **options: Any
    ) -> Iterator[Change]:
        if after_deferred and any(_port_of(rule) == port for rule in self._deferred):
            options["waits_for"] = "room in the security group"
        elif rules and has_held_redirect(self._comparison, self._balancer, port):
            options["waits_for"] = "a redirect to the port to end"
        if rules:
            yield self._change(port, [], rules, risk=_SHUT_OUT, takes_away=True, **options)

    def _trade(self, going: list[Permission]) -> Iterator[Change]:
        """Give up the old rule that the fewest missing ones are to replace."""
        family = family_of(self._deferred[0].source)

        def successors(old: Permission) -> int:
            return sum(_port_of(rule) == _port_of(old) and _may_share_clients(old, rule) for rule in self._deferred)

        victim = min((rule for rule in going if family_of(rule.source) == family), key=successors, default=None)
        if victim:
            self._shown = set(self._old)
            yield self._change(_port_of(victim), [], [victim], risk=_NO_ROOM, takes_away=True)

    def _change(self, port: int, added: list[Permission], removed: list[Permission], **options: Any) -> Change:
        before = sorted(self._shown)
        self._shown = self._shown.union(added).difference(removed)
        group = self._wanted
        owners = self._balancer.owners.get(f"sources:{port}") or self._balancer.owners_of(f"port:{port}")
        options["follows"] = [(Stage.EXISTS, group.arn), *options.get("follows", ())]
        return Change(
            DESCRIPTION,
            Verb.UPDATE,
            group,
            self._live.name if self._live else group.name,
            partial(_set_permissions, group.arn, {rule: group.permissions[rule] for rule in added}, removed),
            fields=(FieldChange("permissions", before, sorted(self._shown)),),
            owners=owners,
            part=f"{'open' if added else 'close'} {port}",
            takes=Counter(self._allowance(family_of(rule.source)) for rule in added),
            frees=Counter(self._allowance(family_of(rule.source)) for rule in removed),
            hidden=self._live is None,
            **options,
        )


def _create(group: SecurityGroup, session: ApplySession) -> None:
    created = session.aws.ec2(
        "CreateSecurityGroup",
        GroupName=group.name,
        Description=group.description,
        VpcId=session.settings.aws_vpc_id,
        TagSpecifications=[{"ResourceType": "security-group", "Tags": tag_list(group.tags)}],
    )
    session.created(group.arn, replace(group, arn=created["GroupId"], permissions={}))


def _set_permissions(
    reference: str, added: dict[Permission, str], removed: list[Permission], session: ApplySession
) -> None:
    arn = session.arn(reference)
    old: dict[Permission, str] = session.live.get(arn).permissions
    if added:
        session.call("ec2", "AuthorizeSecurityGroupIngress", GroupId=arn, IpPermissions=encode_permissions(added))
    if going := {rule: old[rule] for rule in removed if rule in old}:
        session.call("ec2", "RevokeSecurityGroupIngress", GroupId=arn, IpPermissions=encode_permissions(going))
    session.live.update(arn, permissions={rule: text for rule, text in (old | added).items() if rule not in going})


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.ec2("DeleteSecurityGroup", GroupId=arn)
