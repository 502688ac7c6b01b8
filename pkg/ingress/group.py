"""Building a group: who is in it, who is at fault, and what the others get all the same."""

from msgspec.structs import replace

from pkg.annotations import alb, own
from pkg.annotations.declaration import Reader
from pkg.building.balancers import is_retained
from pkg.building.context import Build, Context
from pkg.building.review import review
from pkg.ingress.assembly import Assembly
from pkg.ingress.backends import Frame
from pkg.ingress.claims import Blame, Claims, conflicts, same
from pkg.ingress.member import Member
from pkg.ingress.membership import Membership, candidates, classify, held_stacks, is_shared, stacks_of
from pkg.ingress.rules import build_part
from pkg.k8s.ingress import Ingress
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.model.state import MemberRecord
from pkg.runtime.workers import soonest

_ADDRESS_POLL = 1.0  # a change of status wakes nobody


def build_group(stack_id: StackId, context: Context) -> Build:
    return _Group(stack_id, context).build()


def frame_alone(stack_id: StackId, context: Context, member: Member) -> Frame:
    """For looking at one member without its group, which may have anything that the member does not rule out."""
    claims = Claims([member.claims])
    address_type = claims.get(alb.ADDRESS_TYPE) or ("dualstack" if is_shared(stack_id) else "ipv4")
    return Frame(context, stack_id, address_type, None, claims.get(alb.SSL_REDIRECT) is not None)


class _Group:
    def __init__(self, stack_id: StackId, context: Context) -> None:
        self._id, self._context, self._records = stack_id, context, context.state.members
        self._live = context.facts.existing(stack_id)
        self._problems = Problems()
        self._build = Build(None, context.state)
        self._working: dict[str, Member] = {}
        self._frozen = {owner: record for owner, record in self._records.items() if record.retained}
        self._unrecorded = False  # a frozen member has deployed something, and we do not know what
        self._departed: dict[str, float] = {}
        self._removed: list[Ingress] = []

    def build(self) -> Build:
        ingresses = candidates(self._id, self._context.view)
        for ingress in sorted(ingresses, key=lambda found: (found.metadata.creation_timestamp or "", found.key)):
            membership = classify(ingress, self._context.view, self._context.settings)
            if self._id in stacks_of(ingress, membership):
                self._frozen.pop(str(ingress.ref), None)
                self._enrol(ingress, membership)
        self._apply_refusals()
        stack, records = self._assemble()
        build = self._build
        build.stack = stack and review(
            self._context, stack, [m.ingress for m in self._working.values()], self._problems
        )
        build.serving = [member.ingress for member in self._working.values()]
        build.arriving = [m.ingress for m in self._working.values() if held_stacks(m.ingress) - {self._id}]
        build.problems = list(self._problems)
        build.state = replace(build.state, members=records if is_shared(self._id) else {}, departed=self._departed)
        return build

    def _enrol(self, ingress: Ingress, membership: Membership) -> None:
        if is_retained(ingress):
            self._build.leaving.append(ingress)
            self._freeze(ingress, retained=True)
        elif ingress.deleting or not (membership.ours or membership.fault):
            self._remove(ingress)
        elif membership.fault:
            self._problems.add(membership.fault)
            self._build.broken.append(ingress)
            self._freeze(ingress)
        elif membership.stack != self._id:
            self._freeze(ingress) if self._still_needed_by(ingress) else self._remove(ingress)
        else:
            member = self._working[str(ingress.ref)] = Member(ingress, membership.params, self._context)
            self._problems.add(*member.problems)
            if member.problems.blocking:
                self._problems.add(*build_part(frame_alone(self._id, self._context, member), member).problems)
                self._break(member)

    def _remove(self, ingress: Ingress) -> None:
        self._build.leaving.append(ingress)
        self._removed.append(ingress)

    def _freeze(self, ingress: Ingress, *, retained: bool = False) -> None:
        record = self._records.get(owner := str(ingress.ref))
        if record is None and self._id in held_stacks(ingress):
            self._unrecorded = True
        else:
            self._frozen[owner] = replace(record or MemberRecord(), retained=retained)

    def _break(self, member: Member, field: str = "", fault: ConfigError | None = None) -> None:
        if fault:
            self._problems.errors(member.ingress.ref, field, [fault])
        if self._working.pop(member.owner, None):
            self._build.broken.append(member.ingress)
            self._build.claimed.append(member.ingress)
            self._freeze(member.ingress)

    def _still_needed_by(self, ingress: Ingress) -> bool:
        """An Ingress that has moved is served here until it shows its new address, and for as long after as it asks."""
        here = {balancer.dns_name for balancer in self._live.load_balancers}
        shown = {address.hostname.lower() for address in ingress.status.load_balancer.ingress}
        owner, now = str(ingress.ref), self._context.now
        if not self._context.waits:
            return False
        wait = _ADDRESS_POLL
        if not here or (shown and not shown & here):
            since = self._context.state.departed.get(owner, now)
            wait = since + Reader(ingress, Problems()).value(own.KEEP_OLD_RULES) - now
            if not here or wait <= 0:
                return False
            self._departed[owner] = since
        self._build.requeue_after = soonest(self._build.requeue_after, wait)
        return True

    def _recorded(self, member: Member) -> MemberRecord:
        return self._records.get(member.owner, MemberRecord())

    def _apply_refusals(self) -> None:
        refused = self._context.refused
        for member in [member for member in self._working.values() if member.owner in refused]:
            self._break(member, "spec", refused[member.owner])
        if "" in refused:
            self._break_all(
                self._changed_settings() or list(self._working.values()), "metadata.annotations", refused[""]
            )

    def _changed_settings(self) -> list[Member]:
        """Those that have changed more than the ports that they share with others."""
        in_force = Claims(record.settings for record in self._records.values()).values
        return [m for m in self._working.values() if any(not same(in_force.get(k), v) for k, v in m.claims.items())]

    def _break_all(self, members: list[Member], field: str, fault: ConfigError) -> None:
        for member in members:
            self._break(member, field, fault)

    def _assemble(self) -> tuple[Stack | None, dict[str, MemberRecord]]:
        """Each round that fails has one working member fewer, or trusts the records less."""
        cautious, scheme = False, None
        while self._working or self._removed:
            if not (self._working or self._frozen or self._unrecorded):
                return Stack(self._id, unprotected=any(map(_lifts_protection, self._removed))), {}
            if self._break_conflicting():
                continue
            working = list(self._working.values())
            assembly = Assembly(self._context, self._live, working, self._frozen, cautious or self._unrecorded, scheme)
            try:
                assembly.build_parts()
                if failed := [member for member in working if assembly.parts[member.owner].problems.blocking]:
                    for member in failed:
                        self._problems.add(*assembly.parts[member.owner].problems)
                        self._break(member)
                    continue
                stack = assembly.stack()
            except Blame as blame:
                if blame.key == alb.SCHEME.name and not scheme and (scheme := self._inherited_scheme(blame)):
                    continue
                if not self._break_claimants(blame):
                    if assembly.cautious or not self._live.balancer():
                        break
                    cautious = True
                continue
            self._problems.add(*(problem for part in assembly.parts.values() for problem in part.problems))
            return stack, assembly.records(stack)
        self._build.leaving = [ingress for ingress in self._build.leaving if is_retained(ingress)]
        return None, self._records | self._frozen

    def _break_conflicting(self) -> bool:
        in_force = {owner: record.settings for owner, record in self._records.items()}
        claimants = {owner: record.settings for owner, record in self._frozen.items()}
        claimants |= {owner: member.claims for owner, member in self._working.items()}
        if main := self._live.balancer():  # all that AWS itself can say of who is right
            in_force = {owner: {alb.SCHEME.name: main.scheme} for owner in claimants} | in_force
        lost = [
            (self._working[o], key, fault) for o, key, fault in conflicts(claimants, in_force) if o in self._working
        ]
        for member, key, fault in lost:
            self._break(member, member.field_of(key), fault)
        return bool(lost)

    def _changed(self, key: str) -> list[Member]:
        return [m for m in self._working.values() if not same(m.claims.get(key), self._recorded(m).settings.get(key))]

    def _inherited_scheme(self, blame: Blame) -> str | None:
        """When the member that named the scheme has left, the others have done nothing wrong."""
        main = self._live.balancer()
        if not main or not is_shared(self._id) or self._changed(blame.key):
            return None
        for member in self._working.values():
            self._problems.warn(member.ingress.ref, member.field_of(blame.key), blame.fault.wrong, blame.fault.remedy)
        return main.scheme

    def _break_claimants(self, blame: Blame) -> bool:
        working, key = list(self._working.values()), blame.key
        at_fault = self._changed(key) or [member for member in working if key in member.claims]
        if not at_fault and not any(key in record.settings for record in self._frozen.values()):
            at_fault = working
        for member in at_fault:
            self._problems.add(*build_part(frame_alone(self._id, self._context, member), member).problems)
            self._break(member, member.field_of(key), blame.fault)
        return bool(at_fault)


def _lifts_protection(ingress: Ingress) -> bool:
    return Reader(ingress, Problems()).value(alb.ATTRIBUTES).get(DELETION_PROTECTION) == "false"
