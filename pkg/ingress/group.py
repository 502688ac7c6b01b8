"""Building a group of Ingresses: which members are at fault, and what the others get all the same."""

import itertools
from functools import cached_property, partial

from msgspec.structs import replace

from pkg.annotations import alb, own
from pkg.annotations.declaration import Reader
from pkg.annotations.syntax import normal_attributes
from pkg.building.adoption import check_adoption
from pkg.building.claims import Claims, SettingError
from pkg.building.context import Build, Context
from pkg.building.frozen import Frozen
from pkg.building.group_ids import GroupIds
from pkg.building.membership import Candidate, Fate, Membership, age, building_member
from pkg.building.moves import is_still_needed
from pkg.building.records import Records
from pkg.building.review import review
from pkg.building.tls_secrets import one_for_each_id
from pkg.building.trust import trusted_by
from pkg.ingress.backends import GroupSetup
from pkg.ingress.certificates import managed_certificates
from pkg.ingress.classification import (
    Classification,
    candidates,
    classify,
    is_shared,
    joined_stacks,
    stacks_of,
    switched_off_uses,
)
from pkg.ingress.deployed import (
    deployed_certificates,
    is_arriving,
    is_established,
    may_have_deployed,
    serves_unrecorded,
)
from pkg.ingress.guards import relies_on_shared_sources
from pkg.ingress.implied_tls import implied_tls
from pkg.ingress.intents import frozen_intent, working_intent
from pkg.ingress.member import ImpliedTls, Member
from pkg.ingress.rules import IngressPart, build_part
from pkg.ingress.shared_settings import SharedSettings, conditional_warnings
from pkg.ingress.stack import GroupStackBuilder
from pkg.ingress.trades import trade_warnings
from pkg.k8s.ingress import Ingress, IngressClassParams
from pkg.k8s.meta import seconds_of
from pkg.model.intent import Intent
from pkg.model.owner import Owner
from pkg.model.problems import Obstacle, Problem, Problems
from pkg.model.stack import DELETION_PROTECTION, Stack, StackId
from pkg.model.state import MemberRecord


def setup_alone(stack_id: StackId, context: Context, member: Member) -> GroupSetup:
    """Returns a setup for looking at one member without its group, which may have anything not ruled out."""
    claims = Claims([member.claims])
    return GroupSetup(
        context=context,
        stack_id=stack_id,
        ip_address_type=claims.get(alb.ADDRESS_TYPE) or ("dualstack" if is_shared(stack_id) else "ipv4"),
        node_rule_source=None,
        redirects_http=claims.get(alb.SSL_REDIRECT) is not None,
        group_ids=GroupIds(Stack(stack_id), context.view),
        live=Stack(stack_id),
    )


class Group:
    """One build of one group. An Ingress that names no group is a group of one."""

    def __init__(self, stack_id: StackId, context: Context) -> None:
        self._id = stack_id
        self._context = context
        self._live = context.facts.existing(stack_id)
        self._records = Records(context.state.members, self._live)
        self._membership = Membership(stack_id, context)
        self._problems = self._membership.problems
        self._build = Build()
        self._ingresses: dict[Owner, Ingress] = {}
        self._members: dict[Owner, Member] = {}  # those whose annotations have been read
        self._classifications: dict[Owner, Classification] = {}
        self._parts: dict[Owner, IngressPart] = {}  # of the working members, once the stack is built
        self._lifts_protection = False

    @property
    def _working(self) -> list[Member]:
        """The working members, oldest first."""
        return [self._members[owner] for owner in self._membership.having(Fate.WORKING)]

    @cached_property
    def _candidates(self) -> list[tuple[Ingress, Classification]]:
        """The Ingresses that may belong to the stack, oldest first."""
        view, settings = self._context.view, self._context.settings
        return [(ingress, classify(ingress, view, settings)) for ingress in sorted(candidates(self._id, view), key=age)]

    def build(self) -> Build:
        context, build = self._context, self._build
        for ingress, classification in self._candidates:
            if self._id in stacks_of(ingress, classification):
                self._enrol(ingress, classification)
        stack, records = self._build_stack()
        working = [member.ingress for member in self._working]
        if stack:
            build.stack = review(context, stack, working, self._problems)
        build.intents = self._intents()
        self._add_certificates()
        arriving = {ingress.ref for ingress in working if is_arriving(ingress, self._records)}
        self._membership.fill(build, arriving=arriving)
        if stack is None:
            for owner in self._membership.having(Fate.REMOVED):  # nothing is changed, so their rules are still there
                del build.standings[owner]
        if is_shared(self._id):
            build.members = records
            build.separable = tuple(ingress.ref for ingress in working)
        return build

    def _add_certificates(self) -> None:
        """Adds the certificates that we request or import. They are made even if nothing else can be."""
        waiting = [self._members[owner] for owner in self._membership.having(Fate.WAITING)]
        members = (*self._working, *waiting)
        certificates = one_for_each_id(certificate for member in members for certificate in member.managed.certificates)
        if certificates:
            self._build.only_prerequisites = self._build.stack is None
            self._build.stack = replace(self._build.stack or Stack(self._id), others=certificates)

    def _intents(self) -> dict[Owner, Intent]:
        """Returns what each member asks for, and what a frozen one has to lose."""
        staying = [owner for owner, fate in self._membership.fates.items() if fate is Fate.WORKING or fate.is_frozen]
        has_strangers = len({owner.namespace for owner in staying}) > 1 or any(
            part.neighbours_groups for part in self._parts.values()
        )
        intents = {}
        for owner in staying:
            ingress, classification = self._ingresses[owner], self._classifications[owner]
            classes = classification.ingress_class, classification.params
            intent = Intent(
                owner,
                created=seconds_of(ingress.metadata.creation_timestamp),
                trusts=trusted_by(self._context, ingress, *classes, problems=self._problems)
                if has_strangers
                else frozenset(),
            )
            if owner in self._parts:
                intent = working_intent(self._context, intent, self._members[owner], self._parts[owner], self._records)
            else:
                intent = frozen_intent(self._context, intent, ingress, self._unrecorded_member(owner), self._records)
            intents[owner] = intent
        return intents

    def _unrecorded_member(self, owner: Owner) -> Member | None:
        """Reads a frozen Ingress that serves and has no record, since only its spec can tell what it has to lose."""
        if not serves_unrecorded(self._ingresses[owner], self._records):
            return None
        try:
            with building_member(owner):
                return self._members.get(owner) or self._new_member(
                    self._ingresses[owner], self._classifications[owner]
                )
        except Obstacle:
            return None

    def _new_member(self, ingress: Ingress, classification: Classification) -> Member:
        def tls() -> ImpliedTls:
            return implied_tls(self._context, ingress, self._records)

        return Member(ingress, classification.params, self._context, tls)

    # What a group does differently that has guests, or is one

    def _read_member(self, ingress: Ingress, classification: Classification) -> Member:
        member = self._new_member(ingress, classification)
        member.managed = managed_certificates(self._context, self._id, member)
        check_adoption(self._context, self._live, member.reader)
        return member

    def _outlives_deletion(self, ingress: Ingress) -> bool:
        return False

    def _dependents_of(self, ingress: Ingress, classification: Classification) -> Problem | None:
        """Returns why the stack must serve an Ingress that has moved on, although its time is up."""
        return None

    def _keeps_its_address(self, ingress: Ingress, classification: Classification) -> bool:
        """Whether an Ingress that moves on stays on the same load balancer."""
        outside = classification.outside
        return outside is not None and any(outside.arn == balancer.arn for balancer in self._live.load_balancers)

    def _emptied(self) -> Stack:
        """Returns what is left when the last member has gone."""
        return Stack(self._id, unprotected=self._lifts_protection)

    def _stack_builder(self, frozen: Frozen, scheme: str | None) -> GroupStackBuilder:
        return GroupStackBuilder(self._context, self._records, self._working, frozen, scheme=scheme)

    # Each Ingress by itself

    def _enrol(self, ingress: Ingress, classification: Classification) -> None:
        self._ingresses[ingress.ref] = ingress
        self._classifications[ingress.ref] = classification
        # The webhook refuses these, but it may have been away.
        forbidden = list(switched_off_uses(ingress, classification, self._context.settings).values())
        candidate = Candidate(
            ingress,
            wanted=classification.stack,
            joined=joined_stacks(ingress),
            fault=classification.fault,
            barred_by=forbidden if forbidden and not is_established(ingress, self._records) else (),
            is_still_needed=partial(self._is_still_needed_by, ingress, classification),
            outlives_deletion=partial(self._outlives_deletion, ingress),
        )
        fate = self._membership.enrol(candidate)
        if fate is Fate.REMOVED:
            self._lifts_protection |= _lifts_protection(ingress, classification.params)
        elif fate in (Fate.WORKING, Fate.SET_ASIDE, Fate.BROKEN):
            # The frozen ones are read too, since the settings that they name are kept.
            self._check_member(ingress, classification)

    def _check_member(self, ingress: Ingress, classification: Classification) -> None:
        """Reads an Ingress's annotations, and freezes it for what is wrong whatever the rest of its group says."""
        try:
            with building_member(ingress.ref):
                member = self._read_member(ingress, classification)
        except Obstacle as fault:
            self._problems.errors(ingress.ref, "metadata.annotations", [fault])
            self._membership.freeze(ingress.ref)
            return
        self._members[member.owner] = member
        for of_class in filter(None, (classification.ingress_class, classification.params)):
            own.warn_of_misplaced(of_class, member.problems, ingress)
        self._problems.add(*member.problems, *trade_warnings(ingress, self._id, self._context))
        if member.problems.blocking:
            self._problems.add(*conditional_warnings(member), *self._problems_of_rules(member))
            self._membership.freeze(member.owner)
        elif self._membership.fates[member.owner] is Fate.WORKING and member.managed.is_pending and self._context.waits:
            self._await_certificate(member)

    def _problems_of_rules(self, member: Member) -> Problems:
        """Builds the member's rules without its group, so that a broken one is told all that is wrong at once."""
        return build_part(setup_alone(self._id, self._context, member), member).problems

    def _await_certificate(self, member: Member) -> None:
        """Lets the member's old certificates serve until the new one is issued. With none, all its change waits."""
        member.managed.listed = deployed_certificates(member.ingress, self._records)
        if member.managed.listed:
            return
        problems = self._problems_of_rules(member)
        self._problems.add(*problems)
        self._membership.freeze(member.owner, Fate.BROKEN if problems.blocking else Fate.WAITING)

    def _is_still_needed_by(self, ingress: Ingress, classification: Classification) -> bool:
        return is_established(ingress, self._records) and is_still_needed(
            ingress,
            self._live,
            self._build,
            self._context,
            address_tells=not self._keeps_its_address(ingress, classification),
            has_joined=classification.stack in joined_stacks(ingress),
            is_ours=classification.stack is not None,
            other_dependents=partial(self._dependents_of, ingress, classification),
        )

    # The members together

    def _frozen(self) -> Frozen:
        return Frozen(
            self._context,
            self._records,
            self._membership.fates,
            may_have_deployed=lambda owner: may_have_deployed(self._ingresses[owner], self._records),
            named_settings={owner: self._kept_settings(owner) for owner in self._ingresses},
        )

    def _kept_settings(self, owner: Owner) -> set[str]:
        """Returns the keys of the settings that stay as they are while the member is frozen."""
        keys = set(self._members[owner].named) if owner in self._members else set()
        is_frozen = self._membership.fates[owner].is_frozen
        if is_frozen and relies_on_shared_sources(self._context, self._ingresses[owner]):
            keys.update(f"{port}/{alb.INBOUND_CIDRS.name}" for port in self._records.of(owner).listeners)
        return keys

    def _build_stack(self) -> tuple[Stack | None, dict[Owner, MemberRecord]]:
        """Returns the stack and the members' records. An attempt that fails freezes those at fault, and starts over."""
        scheme = None
        while self._membership.calls_for_changes:
            frozen = self._frozen()
            if not self._working and not frozen.has_deployed:
                return self._emptied(), frozen.members
            shared = SharedSettings(self._context, self._records, self._working, frozen, self._classifications)
            if self._freeze_conflicting(shared):
                continue
            builder = self._stack_builder(frozen, scheme)
            try:
                builder.build_parts()
                if self._freeze_failed(builder):
                    continue
                stack = builder.stack()
                if self._freeze_failed(builder):
                    continue
            except SettingError as error:
                if error.key == alb.SCHEME.name and not scheme and (scheme := shared.inherited_scheme()):
                    self._warn_all(error)
                elif not self._freeze_claimants(shared, error):
                    break
                continue
            for part in builder.parts.values():
                self._problems.add(*part.problems)
            self._problems.add(*shared.idle_warnings(builder.claims))
            self._parts = builder.parts
            return stack, builder.records(stack)
        return None, self._records.stored | self._frozen().members

    def _freeze_for(self, member: Member, key: str, fault: Obstacle) -> None:
        """Freezes a member for what is wrong with one of its settings."""
        self._problems.errors(member.owner, member.field_of(key), [fault])
        if self._membership.fates[member.owner] is Fate.WORKING:
            self._membership.freeze(member.owner)

    def _freeze_failed(self, builder: GroupStackBuilder) -> bool:
        """Freezes the members whose parts have errors. Returns whether there were any."""
        failed = [owner for owner, part in builder.parts.items() if part.problems.blocking]
        for owner in failed:
            self._problems.add(*builder.parts[owner].problems)
            self._membership.freeze(owner)
        return bool(failed)

    def _freeze_conflicting(self, shared: SharedSettings) -> bool:
        """Freezes the members whose shared settings are malformed or lose a conflict. Returns whether any did."""
        if malformed := shared.malformed():
            for member in malformed:
                self._problems.add(*itertools.chain(*member.conditional_errors.values()))
                self._problems.add(*self._problems_of_rules(member))
                self._membership.freeze(member.owner)
            return True
        lost = shared.lost_conflicts()
        for conflict in lost:
            self._freeze_for(self._members[conflict.loser], conflict.key, conflict.fault)
        return bool(lost)

    def _freeze_claimants(self, shared: SharedSettings, error: SettingError) -> bool:
        """Freezes those who answer for a setting that cannot be built. Returns whether there were any."""
        at_fault = shared.at_fault_for(error.key)
        for member in at_fault:
            self._problems.add(*self._problems_of_rules(member))
            self._freeze_for(member, error.key, error.fault)
        return bool(at_fault)

    def _warn_all(self, error: SettingError) -> None:
        for member in self._working:
            self._problems.warn(member.owner, member.field_of(error.key), error.fault.wrong, error.fault.remedy)


def _lifts_protection(ingress: Ingress, params: IngressClassParams | None) -> bool:
    """Whether the Ingress, or else its class, says that deletion protection is off."""
    attributes = Reader(ingress, Problems()).value(alb.ATTRIBUTES)
    if params:
        of_class = {pair.key: pair.value for pair in params.spec.load_balancer_attributes}
        attributes = attributes | normal_attributes(of_class)
    return attributes.get(DELETION_PROTECTION) == "false"
