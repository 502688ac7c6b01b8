"""Several Services on one NLB: which members are at fault, and what the others get all the same."""

from typing import Any

from msgspec.structs import replace

from pkg.annotations import nlb
from pkg.annotations.declaration import Reader
from pkg.building.claims import conflicts, recordable
from pkg.building.context import Build, Context
from pkg.building.frozen import Frozen
from pkg.building.membership import Fate, Membership, age, building_member
from pkg.building.records import Records
from pkg.building.review import review
from pkg.k8s.core import Service
from pkg.model.intent import Intent
from pkg.model.owner import Owner, Owners
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import Listener, LoadBalancer, Permission, SecurityGroup, Stack, StackId
from pkg.model.state import ListenerRecord, MemberRecord
from pkg.runtime.view import require_readable
from pkg.service.claims import claims_of, field_of, setting_of, with_shared_settings
from pkg.service.classification import candidates, stacks_of
from pkg.service.endpoint_service import with_live_endpoint_service
from pkg.service.guards import scheme_guards
from pkg.service.member import Part, as_candidate, build_alone, is_arriving, lifts_protection


class Group:
    """One build of one group. A member's part is the stack that it would have alone; the group's joins the parts."""

    def __init__(self, stack_id: StackId, context: Context) -> None:
        self._id = stack_id
        self._context = context
        self._live = context.facts.existing(stack_id)
        self._records = Records(context.state.members, self._live)
        self._membership = Membership(stack_id, context)
        self._problems = self._membership.problems
        self._services = {service.ref: service for service in sorted(candidates(stack_id, context.view), key=age)}
        self._live_listeners = self._records.service_listeners(self._services)
        self._claims: dict[Owner, dict[str, Any]] = {}

    @property
    def _working(self) -> list[Service]:
        """The working members, oldest first."""
        return [self._services[owner] for owner in self._membership.having(Fate.WORKING)]

    def _frozen(self) -> Frozen:
        return Frozen(self._context, self._records, self._membership.fates)

    def build(self) -> Build:
        context, build = self._context, Build()
        for owner, service in self._services.items():
            if self._id in stacks_of(service, context.settings):
                candidate = as_candidate(service, self._id, build, context, is_served=owner in self._live_listeners)
                if self._membership.enrol(candidate) is Fate.WORKING:
                    self._claims[owner] = claims_of(service)
        parts = self._build_parts()
        frozen = self._frozen()
        if self._membership.calls_for_changes:
            stacks = {owner: part.stack for owner, part in parts.items()}
            build.stack = review(context, self._join(stacks, frozen), self._working, self._problems)
            build.intents = {owner: Intent(owner, is_working=False) for owner in frozen.members}
            build.intents |= {owner: self._intent(owner, part) for owner, part in parts.items()}
            build.members = frozen.members | {owner: self._record(owner) for owner in parts}
        else:
            build.members = self._records.stored | frozen.members
        build.separable = tuple(parts)
        arriving = {service.ref for service in self._working if is_arriving(service, self._live)}
        return self._membership.fill(build, arriving=arriving)

    def _intent(self, owner: Owner, part: Part) -> Intent:
        """A member that has been let in has accepted the NLB's scheme, though its first deployment be unfinished."""
        if owner in self._live_listeners or self._records.of(owner).listeners:
            return part.intent
        guards = scheme_guards(self._context, self._id, self._services[owner], serves_others=bool(self._live_listeners))
        return part.with_guards(guards).intent

    def _record(self, owner: Owner) -> MemberRecord:
        listeners = {port.port: ListenerRecord(owns_default=True) for port in self._services[owner].spec.ports}
        return MemberRecord(settings=recordable(self._claims[owner]), listeners=listeners)

    def _build_parts(self) -> dict[Owner, Part]:
        """Returns the working members' parts. An attempt that fails freezes those at fault, and starts over."""
        while True:
            working = self._working
            broken = self._losers_of_conflicts()
            if not broken:
                # A member is first built without the others' settings, so that nobody is blamed for another's.
                broken = [service.ref for service in working if not self._build_part(service, beside=[])]
            if not broken:
                parts = {service.ref: self._build_part(service, beside=working) for service in working}
                broken = [owner for owner, part in parts.items() if part is None]
                if not broken:
                    return {owner: part for owner, part in parts.items() if part}
            for owner in broken:
                self._membership.freeze(owner)

    def _in_force(self, owner: Owner) -> dict[str, Any]:
        """Returns a member's recorded settings, and what AWS itself can say: the scheme, and whose each port is."""
        if owner not in self._live_listeners:
            return {}
        settings = {
            key: value for key, value in self._records.of(owner).settings.items() if not key.endswith("/service")
        }
        settings |= {f"{listener.port}/service": owner.name for listener in self._live_listeners[owner]}
        return settings | {nlb.SCHEME.key(): self._live.load_balancers[0].scheme}

    def _losers_of_conflicts(self) -> list[Owner]:
        """Returns the working members that claim what another member has, and tells them."""
        frozen, working = self._frozen().members, self._membership.having(Fate.WORKING)
        in_force = {owner: self._in_force(owner) for owner in (*frozen, *working)}
        claimants = {owner: in_force[owner] for owner in frozen}
        # Where the records are lost, those that serve still come before a newcomer.
        for owner in sorted(working, key=lambda owner: not in_force[owner]):
            # Another scheme means a new DNS name for all, so a member that names none stands for the present one.
            scheme = {key: value for key, value in in_force[owner].items() if key == nlb.SCHEME.key()}
            claimants[owner] = scheme | self._claims[owner]
        losers = []
        for conflict in conflicts(claimants, in_force, is_idle=lambda key: False):
            if conflict.loser not in frozen:
                self._problems.errors(conflict.loser, field_of(conflict.key), [conflict.fault])
                losers.append(conflict.loser)
        return list(dict.fromkeys(losers))

    def _build_part(self, service: Service, *, beside: list[Service]) -> Part | None:
        """Builds a member with the shared settings of those `beside` it. Returns None if it has an error."""
        problems, part = Problems(), None
        with problems.at(service.ref, "spec"), building_member(service.ref):
            require_readable(service)
            service = with_shared_settings(service, beside)
            part = build_alone(self._context, self._live, service, Reader(service, problems))
            if part and not part.stack.load_balancers[0].security_groups:
                wrong = "a shared NLB needs security groups, or one member's sources could reach another's pods"
                raise ConfigError(wrong, f"Remove {nlb.NO_SECURITY_GROUPS.key()}, or take the Service out of the group")
        if beside or problems.blocking:  # the warnings of the trial without the others may not apply
            self._problems.add(*problems)
        return None if problems.blocking else part

    def _join(self, parts: dict[Owner, Stack], frozen: Frozen) -> Stack:
        """Returns the group's stack: the working members' parts, and what the frozen ones keep."""
        kept = frozen.service_listeners(self._live_listeners)
        if not parts and not kept:
            removed = [self._services[owner] for owner in self._membership.having(Fate.REMOVED)]
            return Stack(self._id, unprotected=any(map(lifts_protection, removed)))
        listeners = [*kept, *(listener for part in parts.values() for listener in part.listeners())]
        balancer = replace(
            self._balancer(parts, frozen),
            listeners=tuple(sorted(listeners, key=lambda listener: listener.port)),
            owners=self._owners_of_settings(parts, listeners),
        )
        return Stack(
            self._id,
            load_balancers=(balancer,),
            target_groups=tuple(group for part in parts.values() for group in part.target_groups),
            security_groups=self._security_groups(parts, frozen, {listener.port for listener in kept}, balancer.tags),
            unprotected=any(part.unprotected for part in parts.values()),
        )

    def _owners_of_settings(self, parts: dict[Owner, Stack], listeners: list[Listener]) -> dict[str, Owners]:
        """Returns who asks for each setting, in the form of `LoadBalancer.owners`."""
        owners: dict[str, Owners] = {"": tuple(parts)}
        for listener in listeners:
            for name in ("port", "sources", "tls", "listener-attributes"):
                owners[f"{name}:{listener.port}"] = (listener.owners["default"],)
        for owner in parts:
            for key in self._claims[owner]:
                if setting := setting_of(key):
                    owners[setting] = (*owners.get(setting, ()), owner)
        return owners

    def _balancer(self, parts: dict[Owner, Stack], frozen: Frozen) -> LoadBalancer:
        """Returns the shared NLB. The members agree on all but tags and attributes, which are combined."""
        live = self._live.balancer()
        if not parts:
            assert live, "a frozen member has a listener on it"
            return with_live_endpoint_service(frozen.whole_balancer(live), self._id, self._context)
        balancers = [part.load_balancers[0] for part in parts.values()]
        tags = frozen.recorded_tags(live, nlb.TAGS.key()) if live else {}
        attributes: dict[str, str] = {}
        for balancer in balancers:
            tags |= balancer.tags
            attributes |= balancer.attributes or {}
        return replace(balancers[0], tags=tags, attributes=attributes)

    def _security_groups(
        self, parts: dict[Owner, Stack], frozen: Frozen, kept_ports: set[int], tags: dict[str, str]
    ) -> tuple[SecurityGroup, ...]:
        """Returns the group that we manage, if there is one. Each port admits only its own member's sources."""
        permissions: dict[Permission, str] = {}
        for group in self._live.security_groups[:1]:  # a second is that of an NLB which is replaced
            permissions |= frozen.sources(group, kept_ports, with_icmp=True)
        wanted = [group for part in parts.values() for group in part.security_groups]
        for group in wanted:
            permissions |= group.permissions
        groups = wanted if parts else self._live.security_groups
        return (replace(groups[0], permissions=permissions, tags=tags),) if groups else ()
