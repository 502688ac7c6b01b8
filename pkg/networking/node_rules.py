"""Node rules: those on the targets' security groups that admit the load balancers.

All bindings share them: for one source group and protocol there is one rule, spanning every port in use. So a rule can
be narrowed or revoked only once every binding that names its source has said what it needs. Until then we only widen.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pkg.aws import lookups
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.resource_codec import encode_permissions
from pkg.k8s.bindings import BINDING, Binding
from pkg.model.routing import canonical_cidr
from pkg.model.settings import Settings
from pkg.model.stack import Permission
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, RequeueAfter, at_least

log = Log("node-rules")
DESCRIPTION = "elbv2.k8s.aws/targetGroupBinding=shared"
LINGER = 300.0

Need = tuple[str, Permission]  # the security group, and what it must admit


def sources_of(binding: Binding) -> set[str]:
    sources = set()
    for rule in binding.spec.networking.ingress if binding.spec.networking else ():
        for peer in rule.peers:
            if peer.security_group:
                sources.add(peer.security_group.group_id)
            elif peer.ip_block:
                try:
                    sources.add(canonical_cidr(peer.ip_block.cidr))
                except ValueError:
                    continue  # the binding's reconciler reports it
    return sources


def spanning(needs: Iterable[Permission]) -> set[Permission]:
    """One rule per source group and protocol. Rules for CIDRs stay as they are."""
    rules: set[Permission] = set()
    spans: dict[tuple[str, str], Permission] = {}
    for need in needs:
        if need.source.startswith("sg-"):
            span = spans.get((need.protocol, need.source), need)
            low, high = min(span.from_port, need.from_port), max(span.to_port, need.to_port)
            spans[need.protocol, need.source] = Permission(need.protocol, low, high, need.source)
        else:
            rules.add(need)
    return rules | set(spans.values())


@dataclass(frozen=True)
class RuleDiff:
    authorize: frozenset[Permission]
    revoke: frozenset[Permission]


def diff_rules(
    needs: set[Permission], live: dict[Permission, str], settled: Callable[[str], bool], span: bool
) -> RuleDiff:
    """`settled` says whether every need of a source is known."""
    ours = {rule for rule, description in live.items() if DESCRIPTION in description}
    merge = spanning if span else set
    wanted = merge(need for need in needs if settled(need.source))
    uncovered = [n for n in needs if not settled(n.source) and not any(rule.covers(n) for rule in live)]
    widened = {(need.protocol, need.source) for need in uncovered}
    wider = merge([*uncovered, *(rule for rule in ours if (rule.protocol, rule.source) in widened)])
    revoke = {rule for rule in ours - wanted if settled(rule.source)}
    if span:  # whoever needs a rule is as well served by a wider one
        spans = {rule for rule in ours | wider if rule.source.startswith("sg-") and not settled(rule.source)}
        revoke |= {rule for rule in spans & ours if any(other != rule and other.covers(rule) for other in spans)}
    return RuleDiff(frozenset((wanted | wider) - live.keys()), frozenset(revoke))


@dataclass
class _Report:
    spec: object
    needs: frozenset[Need]
    lingering: dict[Need, float]  # no longer needed, and kept until then

    @property
    def held(self) -> frozenset[Need]:
        return self.needs | self.lingering.keys()


class NodeRules:
    def __init__(
        self, aws: Aws, caches: Caches, settings: Settings, clock: Clock, in_view: Callable[[str], bool]
    ) -> None:
        """`in_view` says whether all bindings that may name a source are visible to this controller."""
        self._aws, self._caches, self._settings, self._clock, self._in_view = aws, caches, settings, clock, in_view
        self._writing = threading.Lock()
        self._lock = threading.Lock()
        self._reports: dict[str, _Report] = {}
        self._needs: Counter[Need] = Counter()
        self._silent: dict[str, set[str]] = {}  # source -> the bindings that name it and have not reported
        self._live: dict[str, dict[Permission, str]] | None = None
        self._version, self._applied = 1, 0
        self.failed_sources: frozenset[str] = frozenset()  # whose rules AWS would not add in the last sync

    def binding_changed(self, old: Binding | None, new: Binding | None, initial: bool) -> None:
        with self._lock:
            if old:
                self._heard(old)
            if old and not new:
                self._record(old.key, None)
            elif new and ((report := self._reports.get(new.key)) is None or report.spec != _spec(new)):
                for source in sources_of(new):
                    self._silent.setdefault(source, set()).add(new.key)

    def _heard(self, binding: Binding) -> None:
        for source in sources_of(binding):
            if binding.key in (keys := self._silent.get(source, ())):
                self._silent[source].discard(binding.key)
                if not keys:
                    del self._silent[source]
                    self._version += 1

    def _record(self, key: str, report: _Report | None) -> None:
        before = self._reports.pop(key, None)
        old, new = before.held if before else frozenset(), report.held if report else frozenset()
        if report:
            self._reports[key] = report
        for need in old ^ new:
            self._needs[need] += 1 if need in new else -1
            self._version += self._needs[need] == (need in new)  # the first to need it, or the last to let go
            if not self._needs[need]:
                del self._needs[need]

    def report(
        self, binding: Binding, needs: Iterable[Need], *, complete: bool = True, linger: bool = True
    ) -> float | None:
        """Say what a binding needs. Returns the seconds until a rule that it only lingers on can go."""
        now, needed = self._clock.monotonic(), frozenset(needs)
        with self._lock:
            current = self._caches[BINDING].get(binding.key)
            if current is None or _spec(current) != _spec(binding):
                return None  # it is in the queue again
            before = self._reports.get(binding.key)
            lingering: dict[Need, float] = {}
            if before and linger and before.spec == _spec(binding):
                lingering = dict.fromkeys(before.needs, now + LINGER) | before.lingering
                lingering = {need: until for need, until in lingering.items() if need not in needed and until > now}
            if not complete and before:
                needed, lingering = needed | before.needs, {}
            # An incomplete first report does not count as one: what the binding needs beyond it is unknown.
            spec = _spec(binding) if complete or (before and before.spec == _spec(binding)) else None
            self._record(binding.key, _Report(spec, needed, lingering))
            if spec:
                self._heard(binding)
        return min(lingering.values()) - now if lingering else None

    def forget(self) -> None:
        """Read the groups afresh at the next sync."""
        with self._writing, self._lock:
            self._live, self._version = None, self._version + 1

    def sync(self) -> list[str]:
        """Make the rules agree with the reports, and describe what that took."""
        if self._applied == self._version:
            return []
        with self._writing, at_least(Priority.ENDPOINTS):
            # The order matters: a binding that is first listed after this check is not yet in the cache.
            synced = self._caches[BINDING].synced.is_set()
            with self._lock:
                version, needs, silent = self._version, list(self._needs), set(self._silent)
            if self._applied == version:
                return []
            self.failed_sources = frozenset()
            try:
                changes = self._sync(needs, lambda source: synced and source not in silent and self._in_view(source))
            except AwsError:
                self._live = None
                raise
            if synced:
                self._applied = version
            return changes

    def needed(self) -> list[str]:
        merge = set if self._settings.disable_restricted_sg_rules else spanning
        groups = sorted({group for group, _ in self._needs})
        return [
            f"{rule} on {group}" for group in groups for rule in sorted(merge(p for g, p in self._needs if g == group))
        ]

    def preview(self) -> list[str]:
        """What a sync would do."""
        with self._writing:
            with self._lock:
                needs, silent = list(self._needs), set(self._silent)
            live, by_group = self._compare(needs)
            span, changes = not self._settings.disable_restricted_sg_rules, []
            for group in sorted(by_group.keys() & live.keys()):
                diff = diff_rules(
                    by_group[group], live[group], lambda source: source not in silent and self._in_view(source), span
                )
                changes += [f"authorize {rule} on {group}" for rule in sorted(diff.authorize)]
                changes += [f"revoke {rule} on {group}" for rule in sorted(diff.revoke)]
            return changes

    def _compare(self, needs: list[Need]) -> tuple[dict[str, dict[Permission, str]], dict[str, set[Permission]]]:
        """By security group: the rules that it has, and those that are needed of it."""
        if self._live is None:
            tagged = {"tag-key": [f"kubernetes.io/cluster/{self._settings.cluster_name}"]}
            groups = lookups.security_groups(self._aws, self._settings.aws_vpc_id, {**tagged})
            self._live = {group.arn: group.permissions for group in groups}
        live = self._live
        by_group: dict[str, set[Permission]] = {group: set() for group in live}
        for group, permission in needs:
            by_group.setdefault(group, set()).add(permission)
        live |= self._read(by_group.keys() - live.keys())
        return live, by_group

    def _sync(self, needs: list[Need], settled: Callable[[str], bool]) -> list[str]:
        live, by_group = self._compare(needs)
        changes: list[str] = []
        failure: AwsError | None = None
        for group in sorted(by_group.keys() & live.keys()):
            try:
                changes += self._sync_group(group, by_group[group], live, settled)
            except AwsError as error:  # a full group must not keep the rules off the others
                failure = error
        if failure:
            raise failure
        return changes

    def _read(self, groups: Iterable[str]) -> dict[str, dict[Permission, str]]:
        return {arn: group.permissions for arn, group in lookups.security_groups_by_id(self._aws, groups).items()}

    def _sync_group(
        self, group: str, needs: set[Permission], live: dict[str, dict[Permission, str]], settled: Callable[[str], bool]
    ) -> list[str]:
        span = not self._settings.disable_restricted_sg_rules
        diff = diff_rules(needs, live[group], settled, span)
        changes, failure = [], None
        for source in sorted({rule.source for rule in diff.authorize}):  # one binding's bad source fails alone
            rules = {rule: DESCRIPTION for rule in diff.authorize if rule.source == source}
            try:
                changes += self._write("Authorize", group, rules)
                live[group] = live[group] | rules
            except AwsError as error:
                failure, self.failed_sources = error, self.failed_sources | {source}
        if diff.revoke:
            live[group] = self._read([group]).get(group, {})
            diff = diff_rules(needs, live[group], settled, span)
            lacking = {rule.source for rule in diff.authorize}
            if rules := {rule: live[group][rule] for rule in diff.revoke if rule.source not in lacking}:
                changes += self._write("Revoke", group, rules)
                live[group] = {rule: text for rule, text in live[group].items() if rule not in rules}
            if lacking and not failure:
                self._live = None
                raise RequeueAfter(1, f"waiting for {group} to show its new rules")
        if failure:
            raise failure
        return changes

    def _write(self, verb: str, group: str, rules: dict[Permission, str]) -> list[str]:
        self._aws.ec2(f"{verb}SecurityGroupIngress", GroupId=group, IpPermissions=encode_permissions(rules))
        changes = [f"{verb.lower()} {rule} on {group}" for rule in sorted(rules)]
        for change in changes:
            log.info(change)
        return changes

    def unseen(self) -> list[str]:
        """Rules that no visible binding needs, kept because one outside the watched namespace may."""
        with self._lock:
            needed = {(group, permission.source) for group, permission in self._needs}
        return [
            f"{rule} on {group}"
            for group, rules in (self._live or {}).copy().items()
            for rule, description in rules.items()
            if DESCRIPTION in description and (group, rule.source) not in needed and not self._in_view(rule.source)
        ]


def _spec(binding: Binding) -> object:
    return binding.metadata.uid, binding.spec, binding.deleting
