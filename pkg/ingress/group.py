"""Building a group: who is in it, who is at fault, and what the others get all the same."""

import itertools
from functools import partial
from typing import Any

from msgspec.structs import replace

from pkg.annotations import alb
from pkg.annotations.declaration import Annotation, Reader
from pkg.annotations.syntax import normal_attributes
from pkg.building.adoption import check_adoption
from pkg.building.balancers import is_retained
from pkg.building.claims import Blame, Claims, conflicts, same
from pkg.building.context import STAYING, Build, Context, Standing
from pkg.building.group_ids import GroupIds
from pkg.building.moves import addresses_of, is_still_needed, shown_addresses
from pkg.building.pausing import is_paused, note_pause
from pkg.building.review import review
from pkg.building.roster import Roster, building_member
from pkg.ingress.assembly import Assembly
from pkg.ingress.backends import Frame
from pkg.ingress.certificates import managed_certificates
from pkg.ingress.idle import why_idle
from pkg.ingress.kept import KeptSettings, has_unrecorded_parts
from pkg.ingress.member import Member
from pkg.ingress.membership import (
    Membership,
    candidates,
    classify,
    held_stacks,
    is_shared,
    stacks_of,
    switched_off_uses,
)
from pkg.ingress.rules import build_part
from pkg.k8s.ingress import Ingress, IngressClassParams
from pkg.model.owner import Owner, could_own
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.model.state import MemberRecord


def frame_alone(stack_id: StackId, context: Context, member: Member) -> Frame:
    """For looking at one member without its group, which may have anything that the member does not rule out."""
    claims = Claims([member.claims])
    address_type = claims.get(alb.ADDRESS_TYPE) or ("dualstack" if is_shared(stack_id) else "ipv4")
    redirects = claims.get(alb.SSL_REDIRECT) is not None
    return Frame(context, stack_id, address_type, None, redirects, GroupIds(Stack(stack_id), context.view))


class Group:
    def __init__(self, stack_id: StackId, context: Context) -> None:
        self._id = stack_id
        self._context = context
        self._live = context.facts.existing(stack_id)
        self._roster = Roster(context, self._live)
        self._problems = Problems()
        self._build = Build()
        self._working: dict[Owner, Member] = {}  # oldest first
        self._waiting: list[Member] = []  # for their first certificate
        self._named_by_broken: dict[Owner, set[str]] = {}
        self._lifts_protection = False

    def build(self) -> Build:
        context, build = self._context, self._build
        self._roster.frozen |= {owner: record for owner, record in self._roster.records.items() if record.retained}
        ingresses = candidates(self._id, context.view)
        for ingress in sorted(ingresses, key=lambda found: (found.metadata.creation_timestamp or "", found.key)):
            membership = classify(ingress, context.view, context.settings)
            if self._id in stacks_of(ingress, membership):
                self._roster.frozen.pop(ingress.ref, None)
                self._enrol(ingress, membership)
        stack, records = self._assemble()
        working = [member.ingress for member in self._working.values()]
        build.stack = stack and review(context, stack, working, self._problems)
        self._add_certificates()
        for ingress in working:
            build.set_standing(ingress, Standing.ARRIVING if self._shows_other_address(ingress) else Standing.SERVING)
        build.problems = list(self._problems)
        if is_shared(self._id):
            build.members = records
            build.separable = tuple(self._working)
        return build

    def _add_certificates(self) -> None:
        members = (*self._working.values(), *self._waiting)
        by_id = {certificate.id: certificate for member in members for certificate in member.managed.certificates}
        if by_id:
            self._build.only_certificates = self._build.stack is None
            self._build.stack = replace(self._build.stack or Stack(self._id), others=tuple(by_id.values()))

    def _enrol(self, ingress: Ingress, membership: Membership) -> None:
        if is_paused(ingress, self._context):
            if self._id in (held_stacks(ingress) or {self._id}):  # else it has yet to move here
                self._problems.add(*note_pause(self._build, ingress, self._context))
                self._freeze(ingress, Standing.PAUSED)
        elif is_retained(ingress):
            self._freeze(ingress, Standing.LEAVING, retained=True)
        elif ingress.deleting or not (membership.ours or membership.fault):
            self._remove(ingress, membership)
        elif membership.fault:
            self._problems.add(membership.fault)
            self._freeze(ingress, Standing.REJECTED)
        elif membership.stack != self._id:
            if self._still_needed_by(ingress, membership):
                self._roster.freeze(ingress.ref, may_have_deployed=self._has_deployed(ingress))
            else:
                self._remove(ingress, membership)
        elif (uses := switched_off_uses(ingress, membership, self._context.settings)) and not self._is_established(
            ingress
        ):
            self._problems.add(*uses.values())  # the webhook may have been away
            self._build.set_standing(ingress, Standing.REJECTED)
        else:
            self._admit(ingress, membership)

    def _member(self, ingress: Ingress, membership: Membership) -> Member:
        member = Member(ingress, membership.params, self._context)
        member.managed = managed_certificates(self._context, self._id, member)
        check_adoption(self._context, self._live, member.reader)
        return member

    def _emptied(self) -> Stack:
        """What is left when the last member has gone."""
        return Stack(self._id, unprotected=self._lifts_protection)

    def _assembly(self, kept: KeptSettings, scheme: str | None) -> Assembly:
        return Assembly(self._context, self._live, list(self._working.values()), self._roster, kept, scheme)

    def _admit(self, ingress: Ingress, membership: Membership) -> None:
        try:
            with building_member(ingress.ref):
                member = self._member(ingress, membership)
        except ConfigError as fault:
            self._problems.errors(ingress.ref, "metadata.annotations", [fault])
            self._freeze(ingress, Standing.BROKEN)
            return
        self._working[member.owner] = member
        for annotation in member.ways_round_the_class():
            report = member.reader.warn if self._already_has(member, annotation) else member.reader.error
            report(annotation, "it admits other sources than the parameters of its class do", "Remove it")
        self._problems.add(*member.problems)
        if member.problems.blocking:
            self._problems.add(*(replace(one, blocking=False) for one in itertools.chain(*member.doubtful.values())))
            self._problems.add(*build_part(frame_alone(self._id, self._context, member), member).problems)
            self._break(member)
        elif member.owner in self._context.exclusions.set_aside:
            self._break(member, standing=Standing.SET_ASIDE)
        elif member.managed.is_pending and self._context.waits:
            self._await_certificate(member)

    def _await_certificate(self, member: Member) -> None:
        """Its old certificates serve until the new one is issued. With none, all of its change waits."""
        member.managed.listed = self._deployed_certificates(member)
        if member.managed.listed:
            return
        problems = build_part(frame_alone(self._id, self._context, member), member).problems
        self._problems.add(*problems)
        self._break(member, standing=Standing.BROKEN if problems.blocking else Standing.WAITING)
        if not problems.blocking:
            self._waiting.append(member)

    def _deployed_certificates(self, member: Member) -> list[str]:
        roster = self._roster
        all_are_its = not is_shared(self._id) or (
            member.owner not in roster.records and self._has_deployed(member.ingress)
        )
        deployed = (
            arn
            for port, listener in roster.live_listeners.items()
            for arn in listener.certificates
            if all_are_its or arn in roster.recorded(member.owner, port).parts
        )
        return list(dict.fromkeys(deployed))

    def _already_has(self, member: Member, annotation: Annotation[Any]) -> bool:
        """Whether the sources that an annotation names are admitted today."""
        values = member.reader.lenient().get(annotation) or []
        admitted = {rule.source for group in self._live.security_groups for rule in group.permissions}
        if annotation in (alb.SECURITY_GROUPS, alb.FRONTEND_GROUPS):
            admitted = {group for balancer in self._live.load_balancers for group in balancer.security_groups}
            try:
                values = self._context.facts.security_groups(values)
            except ConfigError:
                return False
        return admitted.issuperset(values)

    def _is_established(self, ingress: Ingress) -> bool:
        record = self._roster.records.get(ingress.ref)
        return bool(record.listeners) if record else self._has_deployed(ingress)

    def _has_deployed(self, ingress: Ingress) -> bool:
        """For an Ingress with no record. Its writer can add the finalizer, so that alone proves nothing."""
        if self._id not in held_stacks(ingress) or self._live.empty:
            return False
        if not self._roster.records:
            return True
        has_group = any(could_own(ingress.ref, group) for group in self._live.target_groups)
        shows_address = bool(shown_addresses(ingress) & addresses_of(self._live))
        return (has_group or shows_address) and has_unrecorded_parts(self._roster)

    def _shows_other_address(self, ingress: Ingress) -> bool:
        return bool(held_stacks(ingress) - {self._id} and shown_addresses(ingress) - addresses_of(self._live))

    def _remove(self, ingress: Ingress, membership: Membership) -> None:
        self._build.set_standing(ingress, Standing.LEAVING)
        self._lifts_protection |= _lifts_protection(ingress, membership.params)

    def _freeze(self, ingress: Ingress, standing: Standing, *, retained: bool = False) -> None:
        self._build.set_standing(ingress, standing)
        owner = ingress.ref
        has_deployed = owner not in self._roster.records and self._has_deployed(ingress)
        if has_deployed or owner in self._roster.records or standing in STAYING:
            self._roster.freeze(owner, may_have_deployed=has_deployed, retained=retained)

    def _break(
        self, member: Member, field: str = "", fault: ConfigError | None = None, standing: Standing = Standing.BROKEN
    ) -> None:
        if fault:
            self._problems.errors(member.ingress.ref, field, [fault])
        if self._working.pop(member.owner, None):
            self._named_by_broken[member.owner] = member.named
            self._freeze(member.ingress, standing)

    def _still_needed_by(self, ingress: Ingress, membership: Membership) -> bool:
        outside = membership.outside
        keeps_its_address = outside and any(outside.arn == balancer.arn for balancer in self._live.load_balancers)
        return self._is_established(ingress) and is_still_needed(
            ingress,
            self._live,
            self._build,
            self._context,
            address_tells=not keeps_its_address,
            has_joined=membership.stack in held_stacks(ingress),
        )

    def _assemble(self) -> tuple[Stack | None, dict[Owner, MemberRecord]]:
        """Each round that fails has one working member fewer."""
        roster = self._roster
        removed = [obj for obj in self._build.objects(Standing.LEAVING) if not is_retained(obj)]
        scheme = None
        while self._working or removed or any(self._context.exclusions.set_aside.values()):
            if not self._working and not roster.has_deployed_frozen_member:
                return self._emptied(), roster.frozen
            if self._break_conflicting():
                continue
            assembly = self._assembly(KeptSettings(roster, self._live, self._named_by_broken), scheme)
            try:
                assembly.build_parts()
                if self._break_failed(assembly):
                    continue
                stack = assembly.stack()
                if self._break_failed(assembly):
                    continue
            except Blame as blame:
                if blame.key == alb.SCHEME.name and not scheme and (scheme := self._inherited_scheme(blame)):
                    continue
                if not self._break_claimants(blame):
                    break
                continue
            self._problems.add(*(problem for part in assembly.parts.values() for problem in part.problems))
            self._warn_of_idle_settings(assembly.claims)
            return stack, assembly.records(stack)
        for obj in removed:  # nothing is changed, so their rules are still there
            del self._build.standings[obj.ref]
        return None, roster.records | roster.frozen

    def _break_failed(self, assembly: Assembly) -> bool:
        failed = [member for member in self._working.values() if assembly.parts[member.owner].problems.blocking]
        for member in failed:
            self._problems.add(*assembly.parts[member.owner].problems)
            self._break(member)
        return bool(failed)

    def _warn_of_idle_settings(self, claims: Claims) -> None:
        for member in self._working.values():
            for problem in itertools.chain(*member.doubtful.values()):
                self._problems.add(replace(problem, blocking=False))
            for key in member.claims:
                # Others say so of these, or the member has not written them.
                if not key.endswith(("/port", "/default-backend", alb.NAME.name, alb.CAPACITY.name)) and (
                    why := why_idle(key, claims, self._context.settings, self._live)
                ):
                    wrong = f"it has no effect, since {why}"
                    self._problems.warn(member.ingress.ref, member.field_of(key), wrong, "Change that, or remove it")

    def _break_conflicting(self) -> bool:
        in_force = {owner: record.settings for owner, record in self._roster.records.items()}
        claimants = {owner: record.settings for owner, record in self._roster.frozen.items()}
        claimants |= {owner: member.claims for owner, member in self._working.items()}
        if main := self._live.balancer():  # all that AWS itself can say of who is right
            in_force = {owner: {alb.SCHEME.name: main.scheme} for owner in claimants} | in_force
        is_idle = partial(why_idle, claims=Claims(claimants.values()), settings=self._context.settings, live=self._live)
        if malformed := [member for member in self._working.values() if not all(map(is_idle, member.doubtful))]:
            for member in malformed:
                self._problems.add(*itertools.chain(*member.doubtful.values()))
                self._problems.add(*build_part(frame_alone(self._id, self._context, member), member).problems)
                self._break(member)
            return True
        lost = [
            (self._working[owner], key, fault)
            for owner, key, fault in conflicts(claimants, in_force, is_idle)
            if owner in self._working
        ]
        for member, key, fault in lost:
            self._break(member, member.field_of(key), fault)
        return bool(lost)

    def _changed(self, key: str) -> list[Member]:
        records = self._roster.records
        return [
            member
            for member in self._working.values()
            if not same(member.claims.get(key), records.get(member.owner, MemberRecord()).settings.get(key))
        ]

    def _inherited_scheme(self, blame: Blame) -> str | None:
        """When the member that named the scheme has left, the others have done nothing wrong."""
        main = self._live.balancer()
        if not main or not is_shared(self._id) or self._changed(blame.key):
            return None
        for member in self._working.values():
            self._problems.warn(member.ingress.ref, member.field_of(blame.key), blame.fault.wrong, blame.fault.remedy)
        return main.scheme

    def _break_claimants(self, blame: Blame) -> bool:
        working = list(self._working.values())
        at_fault = self._changed(blame.key) or [member for member in working if blame.key in member.claims] or working
        for member in at_fault:
            self._problems.add(*build_part(frame_alone(self._id, self._context, member), member).problems)
            self._break(member, member.field_of(blame.key), blame.fault)
        return bool(at_fault)


def _lifts_protection(ingress: Ingress, params: IngressClassParams | None) -> bool:
    attributes = Reader(ingress, Problems()).value(alb.ATTRIBUTES)
    if params:
        attributes = attributes | normal_attributes({p.key: p.value for p in params.spec.load_balancer_attributes})
    return attributes.get(DELETION_PROTECTION) == "false"
