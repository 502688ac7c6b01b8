"""Several Services on one NLB: who is in the group, who is at fault, and what the others get all the same."""

from typing import Any

from msgspec.structs import replace

from pkg.annotations import nlb
from pkg.annotations.declaration import Annotation, Reader
from pkg.building.balancers import SecurityGroupChoice, is_retained
from pkg.building.claims import conflicts, recordable
from pkg.building.context import Build, Context, Standing
from pkg.building.pausing import is_paused, note_pause
from pkg.building.review import review
from pkg.building.roster import Roster, building_member
from pkg.k8s.core import Service
from pkg.model.endpoint_service import DETAIL, PUBLISHED, EndpointService, with_endpoint_services
from pkg.model.owner import Owner, Owners, owner_of_groups
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import TRACKING_TAGS, Listener, LoadBalancer, SecurityGroup, Stack, StackId
from pkg.model.state import ListenerRecord, MemberRecord
from pkg.runtime.view import require_readable
from pkg.service.claims import claims_of, field_of, with_shared_settings
from pkg.service.member import build_alone, is_still_needed_by, lifts_protection, working_standing
from pkg.service.membership import candidates, held_stacks, stacks_of, wanted_stack


class Group:
    def __init__(self, stack_id: StackId, context: Context) -> None:
        self._id = stack_id
        self._context = context
        self._live = context.facts.existing(stack_id)
        self._roster = Roster(context, self._live)
        self._problems = Problems()
        self._build = Build()
        self._working: dict[Owner, Service] = {}  # oldest first
        self._claims: dict[Owner, dict[str, Any]] = {}
        # A listener forwards to a target group that is named after its Service and port, so no record need say whose.
        groups = {group.arn: group for group in self._live.target_groups}
        self._live_listeners: dict[Owner, list[Listener]] = {}
        members = {*self._roster.records, *(service.ref for service in candidates(stack_id, context.view))}
        for port, listener in self._roster.live_listeners.items():
            of_port = [groups[arn] for arn in listener.forwarded_groups() & groups.keys()]
            if owner := owner_of_groups((group for group in of_port if group.id.endswith(f":{port}")), members):
                self._live_listeners.setdefault(owner, []).append(listener)

    def build(self) -> Build:
        context, build = self._context, self._build
        self._roster.frozen |= {owner: record for owner, record in self._roster.records.items() if record.retained}
        services = candidates(self._id, context.view)
        for service in sorted(services, key=lambda one: (one.metadata.creation_timestamp or "", one.key)):
            if self._id in stacks_of(service, context.settings):
                self._roster.frozen.pop(service.ref, None)
                self._enrol(service)
        parts = self._parts()
        removed = [obj for obj in build.objects(Standing.LEAVING) if not is_retained(obj)]
        build.members = self._roster.records | self._roster.frozen
        if parts or removed or any(context.exclusions.set_aside.values()):
            stack = self._stack(parts, unprotected=any(isinstance(s, Service) and lifts_protection(s) for s in removed))
            build.stack = review(context, stack, list(self._working.values()), self._problems)
            build.members = self._roster.frozen | {owner: self._record(owner) for owner in parts}
        for service in self._working.values():
            build.set_standing(service, working_standing(service, self._live))
        build.separable = tuple(self._working)
        build.problems = list(self._problems)
        return build

    def _enrol(self, service: Service) -> None:
        owner, context = service.ref, self._context
        if is_paused(service, context):
            if self._id in (held_stacks(service) or {self._id}):  # else it has yet to move here
                self._problems.add(*note_pause(self._build, service, context))
                self._freeze(service, Standing.PAUSED)
        elif is_retained(service):
            self._freeze(service, Standing.LEAVING, retained=True)
        elif wanted_stack(service, context.settings) != self._id:
            if owner in self._live_listeners and is_still_needed_by(service, self._live, self._build, context):
                self._roster.freeze(owner, may_have_deployed=False)
            else:
                self._build.set_standing(service, Standing.LEAVING)
        elif owner in context.exclusions.set_aside:
            self._freeze(service, Standing.SET_ASIDE)
        else:
            self._working[owner] = service
            self._claims[owner] = claims_of(service)

    def _freeze(self, service: Service, standing: Standing, *, retained: bool = False) -> None:
        self._working.pop(service.ref, None)
        self._build.set_standing(service, standing)
        self._roster.freeze(service.ref, may_have_deployed=False, retained=retained)

    def _record(self, owner: Owner) -> MemberRecord:
        ports = (port.port for port in self._working[owner].spec.ports)
        listeners = dict.fromkeys(ports, ListenerRecord(owns_default=True))
        return MemberRecord(settings=recordable(self._claims[owner]), listeners=listeners)

    def _in_force(self, owner: Owner) -> dict[str, Any]:
        """Its recorded settings, and what AWS itself can say: the scheme, and whose each port is."""
        if owner not in self._live_listeners:
            return {}
        recorded = self._roster.records.get(owner, MemberRecord()).settings
        settings = {key: value for key, value in recorded.items() if not key.endswith("/service")}
        settings |= {f"{listener.port}/service": owner.name for listener in self._live_listeners[owner]}
        return settings | {nlb.SCHEME.key(): balancer.scheme for balancer in self._live.load_balancers}

    def _parts(self) -> dict[Owner, Stack]:
        """Each working member's NLB as if it were alone. Each round that fails has one working member fewer."""
        while True:
            # A member is first built without the others' settings, so that nobody is blamed for another's.
            broken = self._conflicting() or {owner for owner, one in self._working.items() if not self._part(one, [])}
            if not broken:
                members = list(self._working.values())
                built = ((owner, self._part(service, members)) for owner, service in self._working.items())
                parts = {owner: part for owner, part in built if part}
                if not (broken := self._working.keys() - parts.keys()):
                    return parts
            for owner in broken:
                self._freeze(self._working[owner], Standing.BROKEN)

    def _conflicting(self) -> set[Owner]:
        in_force = {owner: self._in_force(owner) for owner in (*self._roster.frozen, *self._working)}
        claimants = {owner: in_force[owner] for owner in self._roster.frozen}
        # Where the records are lost, those that serve still come before a newcomer.
        for owner in sorted(self._working, key=lambda owner: not in_force[owner]):
            # Another scheme means a new DNS name for all, so a member that names none stands for the present one.
            scheme = {key: value for key, value in in_force[owner].items() if key == nlb.SCHEME.key()}
            claimants[owner] = scheme | self._claims[owner]
        losers = set()
        for owner, key, fault in conflicts(claimants, in_force, is_idle=lambda key: False):
            if owner in self._working:
                self._problems.errors(self._working[owner].ref, field_of(key), [fault])
                losers.add(owner)
        return losers

    def _part(self, service: Service, members: list[Service]) -> Stack | None:
        problems, stack = Problems(), None
        with problems.at(service.ref, "spec"), building_member(service.ref):
            require_readable(service)
            service = with_shared_settings(service, members)
            stack = build_alone(self._context, self._live, service, Reader(service, problems))
            if stack and not stack.load_balancers[0].security_groups:
                wrong = "a shared NLB needs security groups, or one member's sources could reach another's pods"
                raise ConfigError(wrong, f"Remove {nlb.NO_SECURITY_GROUPS.key()}, or take the Service out of the group")
        if members or problems.blocking:
            self._problems.add(*problems)
        return None if problems.blocking else stack

    def _stack(self, parts: dict[Owner, Stack], *, unprotected: bool) -> Stack:
        kept = [
            replace(listener, owners={"default": owner})
            for owner in self._roster.frozen
            for listener in self._live_listeners.get(owner, ())
        ]
        if not parts and not kept:
            return Stack(self._id, unprotected=unprotected)
        listeners = [*kept]
        for owner, part in parts.items():
            listeners += [replace(listener, owners={"default": owner}) for listener in part.listeners()]
        owners: dict[str, Owners] = {"": tuple(parts)}
        for listener in listeners:
            names = "port", "sources", "tls", "listener-attributes"
            owners |= {f"{name}:{listener.port}": (listener.owners["default"],) for name in names}
        for owner in parts:
            for key in self._claims[owner]:
                if setting := _setting_of(key):
                    owners[setting] = (*owners.get(setting, ()), owner)
        balancer = replace(
            self._balancer(parts), listeners=tuple(sorted(listeners, key=lambda one: one.port)), owners=owners
        )
        groups = tuple(group for part in parts.values() for group in part.target_groups)
        security_groups = self._security_groups(parts, {listener.port for listener in kept}, balancer)
        unprotected = any(part.unprotected for part in parts.values())
        return Stack(self._id, (balancer,), groups, security_groups, unprotected)

    def _balancer(self, parts: dict[Owner, Stack]) -> LoadBalancer:
        """The members agree on all but tags and attributes, which are combined."""
        live = self._live.balancer()
        live_tags = {key: value for key, value in live.tags.items() if key not in TRACKING_TAGS} if live else {}
        if not parts:
            assert live
            groups = SecurityGroupChoice.keeping(self._context, self._live, live).groups
            kept = replace(live, security_groups=groups, tags=live_tags)
            return with_endpoint_services(kept, self._kept_publication(live))
        balancers = [part.load_balancers[0] for part in parts.values()]
        of_frozen = {key for record in self._roster.frozen.values() for key in record.settings}
        tags = {key: value for key, value in live_tags.items() if f"{nlb.TAGS.key()}:{key}" in of_frozen}
        return replace(
            balancers[0],
            tags=tags | {key: value for balancer in balancers for key, value in balancer.tags.items()},
            attributes={key: value for balancer in balancers for key, value in (balancer.attributes or {}).items()},
        )

    def _kept_publication(self, live: LoadBalancer) -> tuple[EndpointService, ...] | None:
        return self._context.facts.detail(self._id, live.arn, DETAIL) if PUBLISHED.get(self._context.state) else None

    def _security_groups(
        self, parts: dict[Owner, Stack], kept_ports: set[int], balancer: LoadBalancer
    ) -> tuple[SecurityGroup, ...]:
        """Each port admits only its own member's sources."""
        permissions = {
            rule: text
            for group in self._live.security_groups
            for rule, text in group.permissions.items()
            if (bool(kept_ports) if rule.protocol.startswith("icmp") else rule.from_port in kept_ports)
        }
        groups = [group for stack in parts.values() or [self._live] for group in stack.security_groups]
        for group in groups if parts else ():
            permissions |= group.permissions
        return tuple(replace(group, permissions=permissions, tags=balancer.tags) for group in groups[:1])


def _setting_of(claim: str) -> str | None:
    """As `LoadBalancer.owners` names it."""
    key, _, name = claim.partition(":")
    if key == nlb.ATTRIBUTES.key():
        return f"attributes:{name}"
    fields: dict[Annotation[Any], str] = {
        nlb.TAGS: "tags",
        nlb.SUBNETS: "subnets",
        nlb.CAPACITY: "capacity",
        nlb.NAME: "name",
    }
    return next((field for annotation, field in fields.items() if annotation.key() == key), None)
