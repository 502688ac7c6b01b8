"""A group on a load balancer of its own, which may have invited other clusters to put rules there.

Nothing tells a controller of what another has done. So the stack is read at each pass, and polled while it has a share
to give. A deleted member whose ports or settings the guests depend on **lingers**: its routes go, and all else stays.
"""

import contextlib
from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec.structs import replace

from pkg.annotations import alb, own
from pkg.annotations.declaration import Reader
from pkg.building.claims import BY_CLASS, Claims
from pkg.building.context import Build, Standing
from pkg.building.dependents import still_in_use
from pkg.building.frozen import Frozen
from pkg.building.membership import Fate
from pkg.building.moves import shown_addresses
from pkg.ingress.classification import Classification, is_shared, joined_stacks
from pkg.ingress.deployed import is_established
from pkg.ingress.group import Group
from pkg.ingress.guests import listeners
from pkg.ingress.guests.host_stack import HostStackBuilder
from pkg.ingress.guests.shifts import Shifts
from pkg.ingress.member import Member
from pkg.ingress.stack import GroupStackBuilder
from pkg.k8s.ingress import Ingress
from pkg.model.guests import Invitation, as_tag, invitation_of, maker_of, redirected_to, with_awaited
from pkg.model.interim import InterimActions, with_interim_actions
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.problems import ConfigError, Problem, Problems
from pkg.model.routing import groups_of, text_response
from pkg.model.stack import ADOPTED_TAG, DEFAULT_ACTION_KEY, GUESTS_TAG, Listener, Stack
from pkg.model.state import MemberRecord
from pkg.runtime.workers import soonest

_KEY = own.GUEST_CLUSTERS.name
_CLASS_KEY = BY_CLASS + _KEY
_POLL_SECONDS = 5.0
_SECONDS_PER_GROUP = 0.5  # each poll reads the health of each of the guests' target groups


class HostGroup(Group):
    def build(self) -> Build:
        build = super().build()
        for owner in self._lingering:
            build.set_standing(self._ingresses[owner], Standing.WAITING)
        if self._stands_down:  # what they had goes with the last member
            for owner in self._membership.having(Fate.REMOVED):
                build.set_standing(self._ingresses[owner], Standing.LEAVING)
        return build

    # The invitation

    def _read_member(self, ingress: Ingress, classification: Classification) -> Member:
        member = super()._read_member(ingress, classification)
        for key, reader in _readers(ingress, classification, member.problems).items():
            if reader.has(own.GUEST_CLUSTERS):
                member.named.add(key)
                member.put(key, reader.get(own.GUEST_CLUSTERS), reader.field(own.GUEST_CLUSTERS))
                break
        if self._new_owner:
            wrong = f"the cluster {self._new_owner} has taken over its load balancer"
            member.problems.error(member.owner, "deployment", wrong, "Delete it here, which leaves that alone")
        return member

    def _invitation(self, frozen: Frozen) -> Invitation:
        """Returns whom the stack is to invite. A frozen member keeps its invitation, and can only give less."""
        tagged = invitation_of(self._live.balancer())
        claims = Claims(member.claims for member in self._working)
        is_of_frozen_class = _CLASS_KEY in Claims(frozen.recorded_claims()).values and _CLASS_KEY not in claims.values
        claimed = None if is_of_frozen_class and tagged else claims.get(own.GUEST_CLUSTERS)
        invitation = dict(claimed or {})
        if claimed is None and frozen.keeps(_KEY, _CLASS_KEY):
            invitation = dict.fromkeys(self._guests if self._lingering else (), 0) | tagged
        for asked in self._asked_while_frozen(tagged):
            invitation = {
                cluster: min(share, asked.get(cluster, 0))
                for cluster, share in invitation.items()
                if cluster in asked or claimed is not None
            }
        # After a take-over, this cluster's own rules as a guest stay until their Ingresses have come over.
        cluster = self._context.settings.cluster_name
        if cluster in invitation or cluster in self._guests:
            invitation[cluster] = 0
        return invitation

    def _asked_while_frozen(self, tagged: Invitation) -> Iterator[Invitation]:
        """Yields what is now written for each member that has made the invitation, and is frozen.

        The edits of a paused one wait, and those of its class do not.
        """
        lingering = self._lingering
        for owner, fate in self._membership.fates.items():
            if not fate.is_frozen:
                continue
            # One that is on its way elsewhere, or has lost its class, may not mean this load balancer's guests.
            may_send_away = fate in (Fate.BROKEN, Fate.PAUSED) or owner in lingering
            readers = _readers(self._ingresses[owner], self._classifications[owner], Problems())
            for key, reader in readers.items():
                has_made_it = key in self._records.of(owner).settings or not is_shared(self._id)
                counts = has_made_it and (key == _CLASS_KEY or fate is not Fate.PAUSED)
                if counts and (invitation := reader.get(own.GUEST_CLUSTERS)) is not None:
                    yield invitation if may_send_away else tagged | invitation
                    break

    @cached_property
    def _guests(self) -> list[str]:
        """The invited clusters that have rules here now. The tag may have been lost, so the annotations count too."""
        if not any(listener.foreign_rules for listener in self._live.listeners()):
            return []
        invited = set(invitation_of(self._live.balancer()))
        for ingress, classification in self._candidates:
            written = (
                reader.get(own.GUEST_CLUSTERS) for reader in _readers(ingress, classification, Problems()).values()
            )
            invited.update(next((invitation for invitation in written if invitation is not None), ()))
        return listeners.clusters_on(self._live.listeners(), invited)

    # Members that leave

    @property
    def _lingering(self) -> list[Owner]:
        return [owner for owner in self._membership.having(Fate.MOVING_AWAY) if self._ingresses[owner].deleting]

    def _outlives_deletion(self, ingress: Ingress) -> bool:
        if not self._is_needed_by_guests(ingress):
            return False
        wrong = f"{self._guests_need_it}, so only its routes are deleted"
        remedy = f'Have that cluster take the ALB over or delete its Ingresses, or set {own.GUEST_CLUSTERS.key()}: ""'
        self._problems.add(still_in_use(ingress, wrong, remedy))
        return True

    def _dependents_of(self, ingress: Ingress, classification: Classification) -> Problem | None:
        if not self._context.waits or not self._is_needed_by_guests(ingress):
            return None
        remedy = "Have that cluster take the ALB over or delete its Ingresses"
        return still_in_use(ingress, f"{self._guests_need_it}, so its old rules serve on", remedy)

    @property
    def _guests_need_it(self) -> str:
        return f"the guest cluster {', '.join(self._guests)} has rules that depend on its ports or settings"

    def _is_needed_by_guests(self, ingress: Ingress) -> bool:
        """Whether the Ingress has a port or a setting that guests use, and that no member who stays has too."""
        if not self._guests or not is_established(ingress, self._records):
            return False
        record = self._records.stored.get(ingress.ref)
        if record is None:
            return True
        used = {listener.port for listener in self._live.listeners() if listener.foreign_rules}
        used |= {listener.port for listener in self._live.listeners() if redirected_to(listener) in used}
        for key in record.settings.keys() - self._settings_that_stay:
            port, _, name = key.removeprefix(BY_CLASS).partition("/")
            is_of_other_port = port.isdecimal() and int(port) not in used
            if not (is_of_other_port or name == "default-backend" or key.startswith(f"{alb.TAGS.name}:")):
                return True
        return False

    @cached_property
    def _settings_that_stay(self) -> set[str]:
        staying = {
            ingress.ref
            for ingress, classification in self._candidates
            if not ingress.deleting and (classification.stack == self._id or classification.fault)
        }
        stored = self._records.stored.items()
        return {key for owner, record in stored if owner in staying or record.retained for key in record.settings}

    # After a take-over

    @cached_property
    def _new_owner(self) -> str:
        """The other cluster that the stack's load balancer has been tagged for, if it has. No new one is made then."""
        if self._live.balancer() or self._live.empty:
            return ""
        members = (ingress for ingress, _ in self._candidates if joined_stacks(ingress) == {self._id})
        for address in sorted({address for ingress in members for address in shown_addresses(ingress)}):
            with contextlib.suppress(ConfigError):  # it has been deleted, and is made again
                maker = maker_of(self._context.facts.tags_of(self._context.facts.balancer_arn(address)))
                if maker and maker.cluster != self._context.settings.cluster_name:
                    return maker.cluster
        return ""

    @property
    def _stands_down(self) -> bool:
        """Whether nothing is to be written, since the new owner's rules may still forward to our target groups."""
        fates = self._membership.fates.values()
        return Fate.REMOVED in fates and any(fate.is_frozen for fate in fates) and bool(self._new_owner)

    # The stack

    def _stack_builder(self, frozen: Frozen, scheme: str | None) -> GroupStackBuilder:
        builder = HostStackBuilder(self._context, self._records, self._working, frozen, scheme=scheme)
        builder.invited = self._invitation(frozen)
        return builder

    def _build_stack(self) -> tuple[Stack | None, dict[Owner, MemberRecord]]:
        if self._stands_down:
            return None, self._frozen().members
        stack, records = super()._build_stack()
        frozen = self._frozen()
        invitation, live = self._invitation(frozen), self._live.balancer()
        if stack is None:
            is_host = live and (GUESTS_TAG in live.tags or self._lingering) and ADOPTED_TAG not in live.tags
            is_left_alone = not is_host or self._membership.having(Fate.REMOVED)
            return None if is_left_alone else self._while_all_are_frozen(frozen, invitation), records
        has_guests = live and (GUESTS_TAG in live.tags or any(listener.foreign_rules for listener in live.listeners))
        if stack.load_balancers and (invitation or has_guests):
            stack = self._hosting(stack, frozen, invitation)
        return stack, records

    def _while_all_are_frozen(self, frozen: Frozen, invitation: Invitation) -> Stack | None:
        """Returns what exists, with the shifts brought up to date. It is None if that would change nothing."""
        live, *frontends = sorted(self._live.load_balancers, key=lambda balancer: balancer is not self._live.balancer())
        owned = tuple(self._with_owners(listener, frozen) for listener in live.listeners)
        main = replace(frozen.whole_balancer(live), listeners=owned)
        kept = Stack(self._id, (main, *frontends), security_groups=self._live.security_groups)
        stack = self._hosting(kept, frozen, invitation)
        is_as_it_is = _routing(stack) == _routing(kept) and invitation == invitation_of(live)
        return None if is_as_it_is and not self._lingering else stack

    def _with_owners(self, listener: Listener, frozen: Frozen) -> Listener:
        port, members = listener.port, sorted(frozen.members, key=lambda owner: (frozen.members[owner].order, owner))
        live_rules = frozen.rules(port, members)
        owners = {rule.arn: owner for owner in members for rule in live_rules.of(owner)}
        rules = tuple(replace(rule, owner=owners.get(rule.arn, UNKNOWN_OWNER)) for rule in listener.rules)
        default = next((owner for owner in members if frozen.default_actions(owner, port)), UNKNOWN_OWNER)
        return replace(listener, rules=rules, owners={DEFAULT_ACTION_KEY: default})

    def _hosting(self, stack: Stack, frozen: Frozen, invitation: Invitation) -> Stack:
        """Returns the stack with the invitation, the guests' rules, and their shares of its routes."""
        main, *frontends = stack.load_balancers
        tagged = invitation_of(self._live.balancer())
        groups = *stack.target_groups, *self._live.target_groups
        shifts = Shifts(self._context, invitation, groups)
        delayed_shifts = Shifts(self._context, invitation, groups)  # nobody is told of these
        leaving = set(self._lingering)
        if leaving and leaving >= frozen.members.keys() | frozen.unrecorded:
            leaving.add(UNKNOWN_OWNER)
        hosting = []
        interim: list[InterimActions] = []
        for listener in main.listeners:
            live = self._records.live_listeners.get(listener.port)
            # A guest's rules are deleted only once the tag tells it not to make them again.
            listener = listeners.with_guests(_without_routes(listener, leaving), live, invitation.keys() | tagged)
            listener = listeners.with_guests_certificates(listener, live, self._context.facts)
            hosting.append(shifts.shifted(listener, live))
            interim += delayed_shifts.while_delayed(listener, live) if live else ()

        first = next(iter(self._ingresses), UNKNOWN_OWNER)  # is told of the routes that no record names
        self._problems.add(*(replace(problem, object=problem.object or first) for problem in shifts.problems()))
        awaited = [(owner or first, reason) for owner, reason in shifts.awaited]
        awaited += [(owner, f"the guest cluster {', '.join(self._guests)} to let go") for owner in self._lingering]
        is_to_end = tagged.keys() - invitation.keys() or self._context.settings.cluster_name in self._guests
        if is_to_end or any(invitation.values()):
            poll = max(_POLL_SECONDS, len(shifts.watched) * _SECONDS_PER_GROUP)
            self._build.requeue_after = soonest(self._build.requeue_after, poll)
        tags = main.tags | ({GUESTS_TAG: as_tag(invitation)} if invitation else {})
        main = with_awaited(replace(main, listeners=tuple(hosting), tags=tags), awaited)
        return replace(stack, load_balancers=(with_interim_actions(main, interim), *frontends))


def _readers(ingress: Ingress, classification: Classification, problems: Problems) -> dict[str, Reader]:
    """Returns the readers of the invitation, by the key of their claim. The class's comes first, and wins."""
    classes = list(filter(None, (classification.ingress_class, classification.params)))
    of_class = {_CLASS_KEY: Reader(ingress, problems, classes)} if classes else {}
    return of_class | {_KEY: Reader(ingress, problems)}


def _without_routes(listener: Listener, owners: Collection[Owner]) -> Listener:
    listener = replace(listener, rules=tuple(rule for rule in listener.rules if rule.owner not in owners))
    if groups_of(listener.default_actions) and listener.default_rule.owner in owners:
        return replace(listener, default_actions=(text_response("404"),), client_secret=None)
    return listener


def _routing(stack: Stack) -> list[object]:
    return [([rule.actions for rule in listener.rules], listener.foreign_rules) for listener in stack.listeners()]
