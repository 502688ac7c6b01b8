"""The inbound rules of a load balancer's own security group.

A port is narrowed before its routing changes, and widened after. So a client that is admitted only before, or only
after, never meets the other side's rules. A new source that an old one covers widens nothing, and comes first.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from pkg.aws.security_group_codec import encode_permissions
from pkg.deploy.change import Change, Description, EndStateRisk, FieldChange, Milestone, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.quotas import Allowance, Quota
from pkg.deploy.resources.routing_order import has_delayed_redirect, redirects_that_end
from pkg.model.network import family_of, is_within
from pkg.model.stack import (
    LoadBalancer,
    Permission,
    SecurityGroup,
    port_key,
    sources_key,
)

_SHUT_OUT = EndStateRisk("clients that only these rules admit are shut out")
_NO_ROOM = "the security group is full, so some clients are shut out until their new rule has taken an old one's place"


def covers(wide: Permission, narrow: Permission) -> bool:
    """Whether `wide` admits every client that `narrow` does."""
    if wide.protocol != "-1" and not (
        wide.protocol == narrow.protocol and wide.from_port <= narrow.from_port and narrow.to_port <= wide.to_port
    ):
        return False
    if "/" not in wide.source or "/" not in narrow.source:  # we cannot see into a prefix list
        return wide.source in (narrow.source, "0.0.0.0/0") and ":" not in narrow.source
    return is_within(narrow.source, wide.source)


def _may_share_clients(first: Permission, second: Permission) -> bool:
    opaque = "/" not in first.source or "/" not in second.source
    return opaque or covers(first, second) or covers(second, first)


def _port_of(permission: Permission) -> int:
    """Returns the rule's port, or 0 if it is not for one port, as those for ICMP are not."""
    is_for_one = permission.protocol in ("tcp", "udp") and permission.from_port == permission.to_port
    return permission.from_port if is_for_one else 0


class PermissionChanges:
    def __init__(
        self,
        kind: Description,
        comparison: Comparison,
        balancer: LoadBalancer,
        live: SecurityGroup | None,
        wanted: SecurityGroup,
    ) -> None:
        self._kind = kind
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
        self._without_room: list[Permission] = []

    def _allowance(self, family: str) -> Allowance:
        return Allowance(Quota.PERMISSIONS, self._wanted.arn, family)

    def changes(self) -> list[Change]:
        new = sorted(self._wanted.permissions.keys() - self._old.keys())
        going = sorted(self._old.keys() - self._wanted.permissions.keys())
        changes: list[Change] = []
        all_going: list[Permission] = []
        for port in dict.fromkeys(map(_port_of, (*new, *going))):
            new_here = [rule for rule in new if _port_of(rule) == port]
            going_here = [rule for rule in going if _port_of(rule) == port]
            changes += self._for_port(port, new_here, going_here)
            all_going += going_here
        frees = any(change.frees and not change.waits_for for change in changes)
        takes = any(change.takes and not change.waits_for for change in changes)
        if self._without_room and not frees and not takes:
            return [*self._trade(all_going), *changes]
        return changes

    def _for_port(self, port: int, new: list[Permission], going: list[Permission]) -> Iterator[Change]:
        place = self._balancer.arn, port
        if not self._in_use:  # no client meets the group yet, so any order will do
            usable = [(Stage.USABLE, self._wanted.arn)]
            yield from self._revoke(port, going, provides=usable)
            yield from self._authorize(port, new, provides=usable)
            return
        # A new rule is `covered` by an old one, or is `wider`. An old rule goes after the new ones that may serve its
        # clients: it is `needed` until the covered ones are there, or goes `late`, after the wider ones.
        peers = [rule for rule in self._old if _port_of(rule) in (port, 0)]
        covered = [rule for rule in new if any(covers(old, rule) for old in peers)]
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
            port, replaced, provides=[narrowed], follows=[step, *redirecting], after_successors=bool(covered)
        )
        delay = "a held change of the port's rules" if place in self._comparison.staging.unguarded_ports else ""
        yield from self._authorize(port, wider, provides=[widened], follows=[(Stage.ROUTED, place)], waits_for=delay)
        yield from self._revoke(port, late, follows=[step, widened], after_successors=True)

    def _authorize(
        self,
        port: int,
        rules: list[Permission],
        *,
        provides: Sequence[Milestone],
        follows: Sequence[Milestone] = (),
        waits_for: str = "",
    ) -> Iterator[Change]:
        """Adds the rules that fit, and has the rest wait for room.

        The limit that we know may be too high. So if not all fit, only half of the room that it leaves is tried.
        """
        now: list[Permission] = []
        later: list[Permission] = []
        for family, room in self._room.items():
            alike = [rule for rule in rules if family_of(rule.source) == family]
            count = len(alike) if len(alike) <= room else max(0, math.ceil(room / 2))
            self._room[family] -= count
            now += alike[:count]
            later += alike[count:]
        self._without_room += later
        if now:
            yield self._change(port, now, [], provides, follows, waits_for)
        if later:
            yield self._change(port, later, [], provides, follows, "room in the security group")

    def _revoke(
        self,
        port: int,
        rules: list[Permission],
        *,
        provides: Sequence[Milestone] = (),
        follows: Sequence[Milestone] = (),
        after_successors: bool = False,
    ) -> Iterator[Change]:
        if not rules:
            return
        waits_for = ""
        if after_successors and any(_port_of(rule) == port for rule in self._without_room):
            waits_for = "room in the security group"
        elif has_delayed_redirect(self._comparison, self._balancer, port):
            waits_for = "a redirect to the port to end"
        elif self._closes_under_the_frontend(port):
            waits_for = "the frontend NLB to leave the port"
        change = self._change(port, [], rules, provides, follows, waits_for)
        yield dataclasses.replace(change, risk=_SHUT_OUT, takes_away=True)

    def _closes_under_the_frontend(self, port: int) -> bool:
        is_in_use = any(remap.old.port == port for remap in self._comparison.staging.remaps)
        return is_in_use and port not in map(_port_of, self._wanted.permissions)

    def _trade(self, going: list[Permission]) -> Iterator[Change]:
        """Give up the old rule that the fewest missing ones are to replace."""
        family = family_of(self._without_room[0].source)

        def successors(old: Permission) -> int:
            return sum(_port_of(rule) == _port_of(old) and _may_share_clients(old, rule) for rule in self._without_room)

        victim = min((rule for rule in going if family_of(rule.source) == family), key=successors, default=None)
        if victim:
            self._shown = set(self._old)
            yield dataclasses.replace(self._change(_port_of(victim), [], [victim]), risk=_NO_ROOM, takes_away=True)

    def _change(
        self,
        port: int,
        added: list[Permission],
        removed: list[Permission],
        provides: Sequence[Milestone] = (),
        follows: Sequence[Milestone] = (),
        waits_for: str = "",
    ) -> Change:
        before = sorted(self._shown)
        self._shown = self._shown.union(added).difference(removed)
        group = self._wanted
        owners = self._balancer.owners.get(sources_key(port)) or self._balancer.owners_of(port_key(port))
        return Change(
            self._kind,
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
            provides=provides,
            follows=[(Stage.EXISTS, group.arn), *follows],
            waits_for=waits_for,
        )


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
