"""The changes to one listener and its rules.

New rules are made at the tail, where they take only requests that no rule had. One call then gives the final order,
with the old rules last, where they keep only requests that no new rule takes. Then the default action changes, and the
old rules go from the last up. So after each call, a request is routed as at the start or as at the end.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.deploy import compare
from pkg.deploy.compare import Tagger
from pkg.deploy.plan import Create, Delete, FieldChange, Plan, Reorder, Update
from pkg.deploy.rule_pairs import Pairs, pair_rules
from pkg.model.routing import ClientSecret, Forward, Rule, may_overlap, text_response
from pkg.model.stack import Listener, LoadBalancer, StackId, reference

_ROTATED = (FieldChange("client_secret", "(hidden)", "(hidden)"),)
_NO_ROOM = "the load balancer has no room for another rule, so this one goes before its successor is made"


def secret_place(listener: Listener, rule: Rule | None = None) -> str:
    """Where a secret is used, as the state spells it."""
    return f"{listener.port}:{rule.identity if rule else 'default'}"


@dataclass(frozen=True)
class Terms:
    """What a diff needs besides the two stacks."""

    stack_id: StackId
    tagger: Tagger
    secrets: dict[str, str]  # the digests on record
    thorough: bool  # also correct the tag that repeats a rule's priority
    crowded: bool = False  # the old and the new rules together would exceed the quota
    unwarmed: frozenset[str] = frozenset()  # groups that take live traffic with no health check before

    def rotated(self, place: str, secret: ClientSecret | None) -> tuple[FieldChange, ...]:
        return _ROTATED if secret and self.secrets.get(place, secret.digest) != secret.digest else ()

    def risk(self, last: object) -> str:
        moved = isinstance(last, Forward) and any(target.group in self.unwarmed for target in last.targets)
        return "AWS cannot check the new target group's health before it gets the traffic" if moved else ""


@dataclass
class ListenerDiff:
    first: Plan = field(default_factory=list)  # before the changes to any listener
    main: Plan = field(default_factory=list)


def diff_listener(terms: Terms, balancer: LoadBalancer, live: Listener | None, wanted: Listener) -> ListenerDiff:
    name, found = f"{wanted.protocol} {wanted.port} of {balancer.name}", ListenerDiff()
    wanted = replace(wanted, tags=terms.tagger.routing_tags(wanted.tags, wanted.id, live.tags if live else {}))

    def update(to: Listener, fields: compare.Fields, risk: str = "", owner: str = "") -> Plan:
        return [Update(to, name, balancer.arn, fields, risk, owner)] if fields else []

    # Upstream lists the default certificate among the extra ones too, though its older versions did not.
    new_default = (
        [wanted.certificate] if wanted.certificate and wanted.certificate != (live and live.certificate) else []
    )
    if live is None:
        live = replace(wanted, rules=())
        if wanted.rules and isinstance(wanted.default_actions[-1], Forward):  # its rules may guard the backend
            live = replace(live, default_actions=(text_response("503"),), client_secret=None)
        owner = wanted.owners.get(wanted.certificate or "", "")
        found.main.append(Create(replace(live, extra_certificates=()), name, balancer.arn, owner=owner))
        live = replace(live, extra_certificates=())
    certificates = list(live.extra_certificates)
    additions: Plan = []
    for arn in (*new_default, *wanted.extra_certificates):
        if arn not in certificates:
            added = FieldChange("extra_certificates", tuple(certificates), (*certificates, arn))
            additions += update(wanted, (added,), owner=wanted.owners.get(arn, ""))
            certificates.append(arn)
    fields = compare.listener_fields(live, wanted) + terms.rotated(secret_place(wanted), wanted.client_secret)
    risk = "clients of the old protocol are refused" if live.protocol != wanted.protocol else ""
    blamed = (wanted.certificate or "") if live.certificate != wanted.certificate else "default"
    settings = update(wanted, fields, risk or terms.risk(wanted.default_actions[-1]), wanted.owners.get(blamed, ""))
    rules = _RuleDiff(terms, live, wanted)
    found.first = rules.deletions if terms.crowded else []
    found.main += (
        [*additions, *rules.changes, *settings] if live.certificate else [*rules.changes, *settings, *additions]
    )
    found.main += [] if terms.crowded else rules.deletions
    kept = tuple(arn for arn in certificates if arn in (wanted.certificate, *wanted.extra_certificates))
    if wanted.certificate and len(kept) < len(certificates):
        removed = FieldChange("extra_certificates", tuple(certificates), kept)
        found.main += update(wanted, (removed,), "hosts that only the removed certificates cover fail their handshake")
    found.main += update(wanted, compare.common_fields(live, wanted))
    return found


class _RuleDiff:
    def __init__(self, terms: Terms, live: Listener, wanted: Listener) -> None:
        self._terms, self._listener, self._live = terms, wanted, live.rules
        pairs = pair_rules(live.rules, wanted.rules)
        before: Plan = []
        after: Plan = []
        created: Plan = []
        final: list[Rule] = []
        tail = max((rule.priority for rule in live.rules), default=0)
        for index, rule in enumerate(wanted.rules):
            old = live.rules[pairs.live_of[index]] if index in pairs.live_of else None
            rule = self._tagged(rule, index + 1, old)
            fields = self._fields(old, rule) if old else ()
            overtaken, uncovered = self._disturbed(pairs, index) if fields else (False, False)
            if old and not (overtaken and uncovered and not terms.crowded):
                rule = replace(rule, arn=old.arn, priority=old.priority)
                if fields := fields + compare.differing(old, rule, ["tags"]):
                    update = Update(
                        rule, self._name(rule), wanted.arn, fields, terms.risk(rule.actions[-1]), rule.owner
                    )
                    (after if overtaken else before).append(update)
            else:
                tail += 1
                rule = replace(rule, arn=reference(f"{wanted.arn}/{tail}"), priority=tail)
                created.append(Create(rule, self._name(rule), wanted.arn, (), terms.risk(rule.actions[-1]), rule.owner))
            final.append(rule)
        staying = {rule.arn for rule in final}
        going = [rule for rule in live.rules if rule.arn not in staying]
        self.deletions: Plan = [self._deletion(rule) for rule in reversed(going)]
        self.changes: Plan = [*before, *created]
        if any(rule.priority != index for index, rule in enumerate(final, 1)):
            order = replace(wanted, rules=(*final, *([] if terms.crowded else going)))
            self.changes.append(Reorder(order, f"{wanted.protocol} {wanted.port}"))
        self.changes += after

    def _name(self, rule: Rule) -> str:
        return f"{rule.describe()} on {self._listener.port}"

    def _tagged(self, rule: Rule, priority: int, old: Rule | None) -> Rule:
        terms, live_tags, resource_id = self._terms, old.tags if old else {}, f"{self._listener.port}:{priority}"
        if not terms.thorough:  # or one new rule would cost a call for each that it pushes down
            resource_id = live_tags.get(terms.stack_id.resource_tag, resource_id)
        return replace(rule, tags=terms.tagger.routing_tags(rule.tags, resource_id, live_tags))

    def _fields(self, old: Rule, rule: Rule) -> compare.Fields:
        return compare.rule_fields(old, rule) + self._terms.rotated(
            secret_place(self._listener, rule), rule.client_secret
        )

    def _disturbed(self, pairs: Pairs, index: int) -> tuple[bool, bool]:
        """Whether the new order takes requests from a rule, and whether it gives it others.

        Its new actions must not meet the first kind, nor its old actions the second.
        """
        rule, position = self._listener.rules[index], pairs.live_of[index]
        ahead = {pairs.live_of.get(other, -1 - other): self._listener.rules[other] for other in range(index)}
        overtaken = any(not 0 <= was < position and may_overlap(rule, other) for was, other in ahead.items())
        uncovered = any(was not in ahead and may_overlap(rule, self._live[was]) for was in range(position))
        return overtaken, uncovered

    def _deletion(self, rule: Rule) -> Delete[Rule]:
        harmless = rule.is_warm_up or any(other.identity == rule.identity for other in self._listener.rules)
        risk = "" if harmless else "its requests go to a later rule, or to the default action"
        return Delete(rule, self._name(rule), self._listener.arn, risk=_NO_ROOM if self._terms.crowded else risk)
