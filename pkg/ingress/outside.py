"""A class's Ingresses on somebody else's ALB. They get rules inside the class's range, and their target groups."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from pkg.annotations import alb, own
from pkg.building.claims import BY_CLASS
from pkg.building.context import Build
from pkg.building.frozen import Frozen
from pkg.building.group_ids import GroupIds
from pkg.building.stray_guards import asks_for_nothing
from pkg.building.trust import trusted_by
from pkg.ingress.backends import GroupSetup
from pkg.ingress.classification import PREFIX, Classification, OutsideBalancer, joined_stacks
from pkg.ingress.group import Group
from pkg.ingress.guests.security_groups import admitted_by_guests
from pkg.ingress.guests.visit import Visit, hosts_rules
from pkg.ingress.member import Member
from pkg.ingress.redirects import without_useless
from pkg.ingress.rules import IngressPart, ListenerPart, build_part
from pkg.ingress.stack import GroupStackBuilder
from pkg.k8s.bindings import BINDING
from pkg.k8s.ingress import Ingress
from pkg.model.guests import placed, with_awaited
from pkg.model.intent import Intent
from pkg.model.overlap import shadowed
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.problems import Problem
from pkg.model.routing import Redirect, Rule, groups_of
from pkg.model.stack import CLUSTER_TAG, Listener, LoadBalancer, Stack
from pkg.runtime.workers import MAX_BACKOFF, soonest

_NOT_OURS = "the load balancer of its class is somebody else's"


class OutsideGroup(Group):
    _outside: OutsideBalancer | None = None  # as the class has it; unknown while no member has that class

    @cached_property
    def _visit(self) -> Visit | None:
        return Visit.of(self._context, self._live)

    def build(self) -> Build:
        build = super().build()
        build.requeue_after = soonest(build.requeue_after, self._visit.poll_seconds if self._visit else None)
        return build

    def _read_member(self, ingress: Ingress, classification: Classification) -> Member:
        assert classification.outside
        self._outside = classification.outside
        self._build.priority_range = self._outside.priorities
        member, balancer = self._new_member(ingress, classification), self._live.balancer()
        if balancer is None or balancer.arn != self._outside.arn:
            wrong = f"its class names the ALB {self._outside.arn}, which is not in the cluster's VPC"
            member.problems.error(ingress.ref, "spec.ingressClassName", wrong, "Correct the class's lbc/load-balancer")
        else:
            self._keep_existing_ports(member, balancer)
            _report_what_cannot_apply(member, balancer)
            if self._visit:
                self._visit.admit(member, self._outside.priorities)
        # The members share no setting.
        member.claims = {}
        member.named = set()
        member.conditional_errors = {}
        return member

    def _keep_existing_ports(self, member: Member, balancer: LoadBalancer) -> None:
        existing = {listener.port: listener.protocol for listener in balancer.listeners}
        missing = sorted(member.ports.items() - existing.items())
        member.ports = dict(member.ports.items() & existing.items())
        is_served = member.ports and (not member.redirect_port or member.ports.get(member.redirect_port) == "HTTPS")
        report = member.reader.warn if is_served else member.reader.error
        has = ", ".join(f"{protocol} {port}" for port, protocol in existing.items()) or "none"
        for port, protocol in missing:
            wrong = f"{balancer.name} has no listener {protocol} {port}"
            report(alb.LISTEN_PORTS, wrong, f"Have its owner add one, or name those that it has: {has}")
            self._build.requeue_after = MAX_BACKOFF
        if not is_served and not missing:
            member.reader.error(alb.SSL_REDIRECT, "the Ingress has no such HTTPS port", "Add it to listen-ports")

    def _keeps_its_address(self, ingress: Ingress, classification: Classification) -> bool:
        is_taking_over = self._visit is not None and self._visit.is_taken_over_by(ingress, classification.stack)
        return is_taking_over or super()._keeps_its_address(ingress, classification)

    def _dependents_of(self, ingress: Ingress, classification: Classification) -> Problem | None:
        if self._context.waits and self._visit and self._visit.is_taken_over_by(ingress, classification.stack):
            return self._visit.unfinished_take_over(ingress, classification.stack)
        return None

    def _intents(self) -> dict[Owner, Intent]:
        """The load balancer's owner has no object here, so its trust stands on the class."""
        classes = (
            classification.ingress_class
            for classification in self._classifications.values()
            if classification.stack == self._id
        )
        ingress_class = next(classes, None)
        trusts = trusted_by(self._context, ingress_class) if ingress_class else frozenset()
        intents = {
            owner: dataclasses.replace(intent, own_foreign_rules=frozenset(self._own_foreign_rules(intent)))
            for owner, intent in super()._intents().items()
        }
        return intents | {UNKNOWN_OWNER: Intent(UNKNOWN_OWNER, is_working=False, trusts=trusts)}

    def _own_foreign_rules(self, intent: Intent) -> Iterator[str]:
        """Yields the ARNs of the rules that the member's namespace has on this load balancer through another class."""
        for port, rule in self._rules_of_other_classes:
            if groups := groups_of(rule.actions):
                bindings = [self._context.view.find(BINDING, "arn", arn, partial=True) for arn in groups]
                namespaces = {binding.namespace for of_group in bindings for binding in of_group if binding.stack}
                is_its_own = namespaces == {intent.owner.namespace}
            else:  # nothing tells whose a redirect is, but an Ingress that is moving here has the same one
                stacks = {stack_id.name for stack_id in joined_stacks(self._ingresses[intent.owner])}
                is_its_own = rule.tags.get(f"{PREFIX}/stack") in stacks and (port, rule.identity) in intent.routes
            if is_its_own:
                yield rule.arn

    @cached_property
    def _rules_of_other_classes(self) -> list[tuple[int, Rule]]:
        cluster = self._context.settings.cluster_name
        foreign = ((listener.port, rule) for listener in self._live.listeners() for rule in listener.foreign_rules)
        return [(port, rule) for port, rule in foreign if rule.tags.get(CLUSTER_TAG) == cluster]

    def _emptied(self) -> Stack:
        """Returns the load balancer without our rules. It stays, so each rule has to be deleted."""
        balancers = (
            replace(
                balancer,
                listeners=tuple(
                    placed(listener, (rule.priority for rule in listener.rules), ()) for listener in balancer.listeners
                ),
            )
            for balancer in self._live.load_balancers
        )
        return Stack(self._id, tuple(balancers))

    def _stack_builder(self, frozen: Frozen, scheme: str | None) -> GroupStackBuilder:
        builder = _OutsideStackBuilder(self._context, self._records, self._working, frozen)
        builder.priorities = self._outside.priorities if self._outside else None
        builder.visit = self._visit
        return builder


def _report_what_cannot_apply(member: Member, balancer: LoadBalancer) -> None:
    """Warns of each setting of the load balancer that is no guard."""
    ref, reader = member.ingress.ref, member.reader
    has_already = {alb.SCHEME.name: balancer.scheme, alb.ADDRESS_TYPE.name: balancer.ip_address_type}
    for key, value in member.claims.items():
        name = key.removeprefix(BY_CLASS).partition(":")[0].rpartition("/")[2]
        if name in ("protocol", "port", alb.TAGS.name, alb.SSL_REDIRECT.name) or has_already.get(key) == value:
            continue
        annotation = alb.FAMILY.find(alb.FAMILY.prefix + name)
        if annotation and annotation.guard and not asks_for_nothing(str(value)):
            continue  # the judge tells of it
        member.problems.warn(ref, member.field_of(key), f"it has no effect, since {_NOT_OURS}", "Remove it")
    reader.warn_if_set(
        _NOT_OURS, alb.CERTIFICATES, alb.CREATE_CERTIFICATE, alb.GROUP_NAME, own.GUEST_CLUSTERS, own.ADOPT
    )


class _OutsideStackBuilder(GroupStackBuilder):
    priorities: range | None = None  # if they are not known, our rules keep those that they have
    visit: Visit | None = None

    @property
    def _pairs_its_rules(self) -> bool:
        return self.visit is not None

    def build_parts(self) -> None:
        balancer, group_ids = self._live.balancer(), GroupIds(self._live, self._context.view)
        for member in self._working:
            assert balancer
            setup = GroupSetup(
                context=self._context,
                stack_id=self._live.id,
                ip_address_type=balancer.ip_address_type,
                node_rule_source=admitted_by_guests(balancer, self._context.facts),
                redirects_http=member.redirect_port is not None,
                group_ids=group_ids,
                live=self._live,
            )
            self.parts[member.owner] = _with_redirects(member, build_part(setup, member))
            if self.visit:
                self.visit.check_backends(member.owner, self.parts[member.owner])

    def stack(self) -> Stack:
        balancer = self._live.balancer()
        if balancer is None:  # its owner has deleted it, and the rules with it
            return Stack(self._live.id)
        listeners = tuple(map(self._with_rules, balancer.listeners))
        main = replace(balancer, listeners=listeners, owners={"": tuple(self.parts)})
        if self.visit:
            main = with_awaited(main, (wait for listener in listeners for wait in self.visit.bypasses(listener)))
        groups = [group for member in self._members for group in self.parts[member.owner].groups.values()]
        self._warn_of_dropped_rules(main)
        self._check_protocol_versions(main, groups)
        for listener in listeners:
            self._warn_of_shadows(listener)
            if self.visit:
                self.visit.check_sources(listener, self.parts)
        return Stack(self._live.id, (main,), tuple(groups))

    def _with_rules(self, listener: Listener) -> Listener:
        port = listener.port
        live_rules = self._frozen.rules(port, self._owners)
        parts = (self._listener_part(owner, port, live_rules) for owner in self._owners)
        rules = without_useless((rule for part in parts for rule in part.rules), port, listener.protocol)
        if self._frozen.may_own_unrecorded_rules:
            rules = live_rules.with_unclaimed(rules)
        allowed = self.priorities or [rule.priority for rule in listener.rules]
        first = self.visit.first_priority(listener, rules) if self.visit and self.priorities else 0
        return placed(listener, (priority for priority in allowed if priority >= first), self._merged(port, rules))

    def _warn_of_shadows(self, listener: Listener) -> None:
        """A guest's twin of its owner's rule is meant to be shadowed: it gets its requests through that."""
        twinned = {rule.identity for rule in hosts_rules(listener)} if self.visit else set()
        for rule, winner in shadowed(listener.all_rules):
            if rule.owner in self.parts and not winner.owner and rule.identity not in twinned:
                wrong = (
                    f"no request on port {listener.port} reaches its rule for {rule.describe()}: "
                    f"somebody else's rule for {winner.describe()} has the priority {winner.priority}"
                )
                otherwise = "have this path added beside it" if self.visit else "use an earlier range"
                remedy = f"Have that rule removed, or {otherwise}"
                self.parts[rule.owner].problems.warn(rule.owner, "spec.rules", wrong, remedy, loses_requests=True)


def _with_redirects(member: Member, part: IngressPart) -> IngressPart:
    """Adds a redirect rule for each of the member's own, for `ssl-redirect`. The default action is not ours."""
    if secure := part.listeners.get(member.redirect_port or 0):
        redirect = Redirect("HTTP_301", "HTTPS", port=str(member.redirect_port))
        rules = [replace(rule, actions=(redirect,), transforms=(), client_secret=None) for rule in secure.rules]
        part.listeners |= {port: ListenerPart(rules) for port, protocol in member.ports.items() if protocol == "HTTP"}
    return part
