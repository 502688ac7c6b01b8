"""A guest's side of an ALB that a controller owns. On one that none owns, such as Terraform's, nothing here applies."""

from collections.abc import Iterator, Mapping, Sequence

from pkg.annotations import alb, own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.building.dependents import still_in_use
from pkg.ingress.classification import CLASS_FIELD
from pkg.ingress.member import Member
from pkg.ingress.rules import IngressPart
from pkg.k8s.ingress import Ingress
from pkg.model.guests import (
    FIRST_GUEST_PRIORITY,
    GUESTS_POLL_SECONDS,
    Awaited,
    Maker,
    Twins,
    guest_of,
    invitation_of,
    maker_of,
    opening_rules,
    redirected_to,
)
from pkg.model.overlap import OverlapIndex
from pkg.model.owner import Owner
from pkg.model.problems import Problem, Problems
from pkg.model.routing import Rule, groups_of, receiving_groups
from pkg.model.stack import ADOPTED_TAG, Listener, LoadBalancer, Stack, StackId, is_reference

_SECONDS_WHILE_REFUSED = 5.0


class Visit:
    def __init__(self, context: Context, live: Stack, balancer: LoadBalancer, host: Maker) -> None:
        self._context = context
        self._live = live
        self._balancer = balancer
        self._host = host
        self._cluster = context.settings.cluster_name
        self._is_invited = self._cluster in invitation_of(balancer)

    @staticmethod
    def of(context: Context, live: Stack) -> "Visit | None":
        balancer = live.balancer()
        host = maker_of(balancer.tags) if balancer else None
        return Visit(context, live, balancer, host) if balancer and host else None

    @property
    def poll_seconds(self) -> float:
        """Nothing tells a guest that the owner has changed its invitation, its ports or its security groups."""
        return GUESTS_POLL_SECONDS if self._is_invited else _SECONDS_WHILE_REFUSED

    def admit(self, member: Member, priorities: range) -> None:
        """Reports why the member may not be a guest here, and takes from it the ports that the owner redirects."""
        name, problems = self._balancer.name, member.problems
        if not self._is_invited:
            wrong = f"the ALB {name} belongs to {self._host.stack.name} of the cluster {self._host.cluster}, "
            wrong += f"which has not invited the cluster {self._cluster}"
            remedy = f"Have {own.GUEST_CLUSTERS.key()}: {self._cluster} put on an Ingress of that ALB, or on its class"
            problems.error(member.owner, CLASS_FIELD, wrong, remedy)
        if priorities[0] < FIRST_GUEST_PRIORITY:
            wrong = f"the priorities below {FIRST_GUEST_PRIORITY} on {name} are for its owner's rules"
            remedy = f"Have the class's {own.RULE_PRIORITIES.key()} begin later, as 1000-1999 does"
            problems.error(member.owner, CLASS_FIELD, wrong, remedy)
        redirects = {listener.port: to for listener in self._balancer.listeners if (to := redirected_to(listener))}
        for port in sorted(member.ports.keys() & redirects.keys()):
            if redirects[port] not in member.ports:
                wrong = f"the owner of {name} redirects port {port} to HTTPS, so no rule may be there"
                member.reader.error(alb.LISTEN_PORTS, wrong, f"Listen on HTTPS {redirects[port]}")
        member.ports = {port: protocol for port, protocol in member.ports.items() if port not in redirects}

    def check_backends(self, owner: Owner, part: IngressPart) -> None:
        """Refuses a rule that names one of the owner's target groups, since that would lead past the owner's guards."""
        named = {
            arn for of_port in part.listeners.values() for rule in of_port.rules for arn in groups_of(rule.actions)
        }
        for arn in sorted(arn for arn in named if not is_reference(arn)):
            with part.problems.at(owner, "spec.rules"):
                if maker_of(self._context.facts.tags_of(arn)) == self._host:
                    wrong = f"the target group {arn} is a backend of the ALB's owner"
                    part.problems.error(owner, "spec.rules", wrong, "Name a Service of your own")

    def check_sources(self, listener: Listener, parts: Mapping[Owner, IngressPart]) -> None:
        """Refuses a rule that would serve one of the owner's routes to clients whom the owner keeps out."""
        for rule, guarded in opening_rules(hosts_rules(listener), listener.rules):
            if rule.owner in parts:
                wrong = f"its rule for {rule.describe()} admits more clients than the owner's for {guarded.describe()}"
                parts[rule.owner].problems.error(rule.owner, "spec.rules", wrong, "Give it the same conditions")

    def first_priority(self, listener: Listener, rules: Sequence[Rule]) -> int:
        """Returns where the guest's rules may begin: after each of the owner's whose requests they could take."""
        ours = OverlapIndex((rule, True) for rule in rules)
        return 1 + max((rule.priority for rule in hosts_rules(listener) if any(ours.overlapping(rule))), default=0)

    def bypasses(self, listener: Listener) -> Iterator[Awaited]:
        """Yields a wait for each of our rules that the owner's twin leads round, until the owner has noticed."""
        twins, ahead = Twins(listener.rules), set[str]()
        ours = {group.arn for group in self._live.target_groups}
        for rule in hosts_rules(listener):
            twin = twins.of(rule) if receiving_groups(rule.actions) & ours else None
            if twin and twin.owner and (bypassed := twins.what_would_be_bypassed(rule, ahead)):
                sending = f"sending it the requests for {rule.describe()}, since this cluster asks for {bypassed}"
                yield twin.owner, f"the cluster {self._host.cluster} to stop {sending}"
            ahead.add(rule.identity)

    # The take-over

    def is_taken_over_by(self, ingress: Ingress, stack_id: StackId | None) -> bool:
        """Whether the Ingress leaves for a stack that has this very load balancer, or waits to be given it."""
        adopts = Reader(ingress, Problems()).get(own.ADOPT) == self._balancer.arn
        return stack_id is not None and (adopts or self._host == (self._cluster, stack_id))

    def unfinished_take_over(self, ingress: Ingress, stack_id: StackId | None) -> Problem | None:
        """Returns a warning until AWS shows that the new stack has its rules. Its status may be an older one."""
        is_warming_up = any(rule.is_warm_up for listener in self._balancer.listeners for rule in hosts_rules(listener))
        if self._host == (self._cluster, stack_id) and ADOPTED_TAG not in self._balancer.tags and not is_warming_up:
            return None
        wrong = f"the take-over of {self._balancer.name} is not finished, so its rules as a guest serve on"
        return still_in_use(ingress, wrong, "Follow the steps that `lbc adopt` prints")


def hosts_rules(listener: Listener) -> list[Rule]:
    """Returns the rules of the load balancer's owner, as a guest sees them."""
    return [rule for rule in listener.foreign_rules if not guest_of(rule.tags)]
