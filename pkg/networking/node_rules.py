"""Node rules: those on the targets' security groups that admit the load balancers. This reads and writes them."""

import threading
from collections.abc import Collection, Iterable, Mapping

from pkg.aws import lookups
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.recent import LONGEST_LAG, RecentWrites, overlaid
from pkg.aws.security_group_codec import encode_permissions
from pkg.k8s.bindings import Binding
from pkg.model.network import is_within
from pkg.model.settings import Settings
from pkg.model.stack import Permission, SecurityGroup
from pkg.networking.node_needs import AllNeeds, Need, NodeNeeds
from pkg.networking.node_rule_planner import DESCRIPTION, ObservedGroup, RulePlan, plan_rules, spanning
from pkg.runtime.clock import Clock
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, at_least

log = Log("node-rules")

Rules = dict[Permission, str]  # with each one's description


class NodeRules:
    def __init__(self, aws: Aws, needs: NodeNeeds, settings: Settings, clock: Clock) -> None:
        self._aws = aws
        self.needs = needs
        self._settings = settings
        self._clock = clock
        self._lock = threading.Lock()  # guards all the fields below, and is held while we write
        self._live: dict[str, Rules] | None = None
        self._groups: set[str] = set()  # where there may be rules of ours, besides the groups with the cluster's tag
        self._recent: RecentWrites[Need, str] = RecentWrites(clock)
        self._applied = 0  # the version of the needs that AWS has
        self._reread_at: float | None = None
        self._settled_at = clock.monotonic() + LONGEST_LAG  # from then on, a read shows all the last leader's writes
        self._read_at = 0.0
        self._refusals: dict[tuple[str, str], AwsError] = {}  # by group and source, in the last sync

    def forget(self) -> None:
        """Read the groups afresh at the next sync."""
        with self._lock:
            self._live = None
            self._applied = 0

    def doubt_first_read(self) -> None:
        """Schedules a second read if the first may have lagged.

        It is for a binding that goes: the last leader may have made a rule for it that we have not seen.
        """
        with self._lock:
            if self._read_at < self._settled_at:
                self._reread_at = max(self._reread_at or 0, self._settled_at)

    def also_look_at(self, groups: Iterable[str]) -> None:
        with self._lock:
            if new := set(groups) - self._groups:
                self._groups |= new
                self._applied = 0

    @property
    def is_behind(self) -> bool:
        return self._applied != self.needs.version

    def seconds_until_due(self) -> float | None:
        """Until a sync has work to do, should no binding's pass ask for one first."""
        if self.needs.awaits_successors() or self.is_behind:
            return 1
        return None if self._reread_at is None else max(0, self._reread_at - self._clock.monotonic())

    def sync(self) -> list[str]:
        """Make the rules agree with the needs, and describe what that took. `refusal` says what could not be added."""
        if self.seconds_until_due() != 0 and not self.is_behind:
            return []
        with self._lock, at_least(Priority.ENDPOINTS):
            if self._reread_at is not None and self._clock.monotonic() >= self._reread_at:
                self._live = None
                self._reread_at = None
                self._applied = 0
            needs = self.needs.all()
            if self._applied == needs.version:
                return []
            changes: list[str] = []
            refusals: dict[tuple[str, str], AwsError] = {}
            failure: AwsError | None = None
            for group in sorted(self._observe(needs)):
                try:
                    self._sync_group(group, needs, changes, refusals)
                except AwsError as error:  # one group's failure must not keep the rules off the others
                    failure = error
            self._refusals = refusals
            if failure or any(error.transient for error in refusals.values()):
                self._live = None
            if failure:
                raise failure
            if needs.is_complete and not refusals:
                self._applied = needs.version
            return changes

    def refusal(self, needs: Iterable[Need]) -> AwsError | None:
        """Why one of these needs is not met, if AWS would not add its rule."""
        live, refusals = self._live or {}, self._refusals
        for group, need in needs:
            error = refusals.get((group, need.source))
            if error and not any(rule.covers(need) for rule in live.get(group, ())):
                return error
        return None

    def admit(self, binding: Binding) -> bool:
        """Whether AWS is known to have every rule that the binding's present spec calls for. This makes no call."""
        needs, live = self.needs.of(binding), self._live or {}
        if needs is None:
            return False
        return all(any(rule.covers(need) for rule in live.get(group, ())) for group, need in needs)

    def needed(self) -> list[str]:
        merge = set if self._settings.disable_restricted_sg_rules else spanning
        needs = self.needs.all()
        every = [*needs.needed, *needs.lingering]
        groups = sorted({group for group, _ in every})
        return [f"{rule} on {group}" for group in groups for rule in sorted(merge(p for g, p in every if g == group))]

    def preview(self) -> list[str]:
        """What a sync would do."""
        with self._lock:
            needs = self.needs.all()
            changes = []
            for group in sorted(self._observe(needs)):
                plan = self._plan(group, needs)
                changes += [f"authorize {rule} on {group}" for rule in sorted(plan.authorize)]
                changes += [f"revoke {rule} on {group}" for rule in sorted(plan.revoke)]
            return changes

    def live(self) -> list[Need]:
        """The node rules that are in AWS, ours or upstream's, each with its security group."""
        with self._lock:
            groups = self._observe(self.needs.all())
            return [
                (group, rule)
                for group, rules in groups.items()
                for rule, description in rules.items()
                if DESCRIPTION in description
            ]

    def unseen(self) -> list[str]:
        """Rules that no visible binding needs, kept because one outside the watched namespace may."""
        needs = self.needs.all()
        needed = {(group, permission.source) for group, permission in (*needs.needed, *needs.lingering)}
        return [
            f"{rule} on {group}"
            for group, rules in (self._live or {}).copy().items()
            for rule, description in rules.items()
            if DESCRIPTION in description and (group, rule.source) not in needed and not self.needs.in_view(rule.source)
        ]

    def _observe(self, needs: AllNeeds) -> dict[str, Rules]:
        if self._live is None:
            self._read_at = self._clock.monotonic()
            tagged = {"tag-key": [f"kubernetes.io/cluster/{self._settings.cluster_name}"]}
            self._live = self._with_own_writes(lookups.security_groups(self._aws, self._settings.aws_vpc_id, tagged))
        self._groups |= {group for group, _ in (*needs.needed, *needs.lingering, *needs.inherited)}
        self._read(self._groups - self._live.keys())
        self._groups &= self._live.keys()
        return self._live

    def _read(self, groups: Iterable[str]) -> None:
        assert self._live is not None
        self._live |= self._with_own_writes(lookups.security_groups_by_id(self._aws, groups).values())

    def _with_own_writes(self, groups: Iterable[SecurityGroup]) -> dict[str, Rules]:
        writes = self._recent.current()
        live = {}
        for group in groups:
            own = {rule: text for (arn, rule), text in writes.items() if arn == group.arn}
            live[group.arn] = overlaid(group.permissions, own)
            if live[group.arn].keys() != group.permissions.keys():
                self._reread_at = self._clock.monotonic() + LONGEST_LAG
        return live

    def _plan(self, group: str, needs: AllNeeds, *, is_full: bool = False) -> RulePlan:
        assert self._live is not None
        return plan_rules(
            ObservedGroup(
                self._live[group],
                {permission for arn, permission in needs.needed if arn == group},
                {permission for arn, permission in needs.lingering if arn == group},
                needs.is_settled,
                span=not self._settings.disable_restricted_sg_rules,
                is_full=is_full,
                inherited={permission for arn, permission in needs.inherited if arn == group},
            )
        )

    def _sync_group(
        self, group: str, needs: AllNeeds, changes: list[str], refusals: dict[tuple[str, str], AwsError]
    ) -> None:
        plan = self._plan(group, needs)
        refused = self._authorize(group, plan.authorize, changes)
        is_full = any(error.over_quota for error in refused.values())
        if plan.revoke or is_full:
            self._read([group])  # nothing is taken away on an old view
            plan = self._plan(group, needs, is_full=is_full)
            if is_full and plan.revoke_first:
                self._write(group, changes, revoke=plan.revoke_first)
                refused = self._authorize(group, plan.authorize, changes)
                plan = self._plan(group, needs, is_full=True)
            elif is_full:
                refused = {source: error for source, error in refused.items() if source in _sources(plan.authorize)}
            else:
                refused |= self._authorize(group, [r for r in plan.authorize if r.source not in refused], changes)
            for old, new in plan.trade.items():
                refused.pop(new.source, None)
                refused |= self._trade(group, old, new, changes)
            self._write(group, changes, revoke=[rule for rule in plan.revoke if not _must_stay(rule, refused)])
        refusals |= {(group, source): error for source, error in refused.items()}

    def _authorize(self, group: str, rules: Collection[Permission], changes: list[str]) -> dict[str, AwsError]:
        """Adds the rules, and returns AWS's refusals by source.

        It makes one call for each source, so that one binding's bad source fails alone.
        """
        refused = {}
        for source in sorted(_sources(rules)):
            try:
                self._write(group, changes, authorize=[rule for rule in rules if rule.source == source])
            except AwsError as error:
                refused[source] = error
        return refused

    def _trade(self, group: str, old: Permission, new: Permission, changes: list[str]) -> dict[str, AwsError]:
        log.warning(f"{group} is full, so new connections fail for a moment while {old} becomes {new}")
        self._write(group, changes, revoke=[old])
        refused = self._authorize(group, [new], changes)
        if refused:
            self._authorize(group, [old], changes)
        return refused

    def _write(
        self,
        group: str,
        changes: list[str],
        *,
        authorize: Collection[Permission] = (),
        revoke: Collection[Permission] = (),
    ) -> None:
        assert self._live is not None
        written: dict[Permission, str | None] = {**dict.fromkeys(authorize, DESCRIPTION), **dict.fromkeys(revoke)}
        try:
            if authorize:
                rules = encode_permissions(dict.fromkeys(authorize, DESCRIPTION))
                self._aws.ec2("AuthorizeSecurityGroupIngress", GroupId=group, IpPermissions=rules)
            if revoke:
                rules = encode_permissions({rule: self._live[group][rule] for rule in revoke})
                self._aws.ec2("RevokeSecurityGroupIngress", GroupId=group, IpPermissions=rules)
        except AwsError as error:
            if error.outcome_unknown:
                self._reread_at = self._clock.monotonic() + LONGEST_LAG
            raise
        self._live[group] = overlaid(self._live[group], written)
        for rule, description in sorted(written.items(), key=lambda rule_and_description: rule_and_description[0]):
            self._recent.note((group, rule), description)
            changes.append(f"{'authorize' if description else 'revoke'} {rule} on {group}")
            log.info(changes[-1])


def _must_stay(rule: Permission, refused: Mapping[str, AwsError]) -> bool:
    """Whether an old rule serves clients of a new one that AWS has refused.

    If it admits others too, it stays only for a refusal that may pass.
    """
    return any(
        is_within(rule.source, source) or (error.transient and is_within(source, rule.source))
        for source, error in refused.items()
    )


def _sources(rules: Iterable[Permission]) -> set[str]:
    return {rule.source for rule in rules}
