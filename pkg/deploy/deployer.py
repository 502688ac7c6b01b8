"""One pass of deploying a stack. It never waits: it does what can be done now, and says when to come back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from pkg.aws.client import Aws
from pkg.aws.details import read_detail, read_details
from pkg.aws.errors import AwsError
from pkg.aws.live import LiveStack
from pkg.aws.targets import Health, read_health
from pkg.deploy.apply import Applier
from pkg.deploy.compare import Tagger
from pkg.deploy.diff import diff
from pkg.deploy.diff_listeners import Terms, secret_place
from pkg.deploy.matching import bind
from pkg.deploy.plan import Change, Delete, Plan
from pkg.deploy.site import Site
from pkg.deploy.state_store import StateStore
from pkg.deploy.switching import Attachment, Move, find_moves, hold
from pkg.k8s.bindings import BINDING, Binding
from pkg.model.problems import ConfigError
from pkg.model.routing import Oidc
from pkg.model.settings import Settings
from pkg.model.stack import (
    BACKEND_GROUP,
    DELETION_PROTECTION,
    LoadBalancer,
    SecurityGroup,
    Stack,
    TargetGroup,
    is_reference,
)
from pkg.runtime.clock import Clock
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View

_VISIBLE_AFTER = 10.0


class ReadAgain(Exception):
    """The plan takes something away, and rests on what was read before this pass."""


@dataclass(frozen=True)
class Request:
    stack: Stack
    view: View
    made: Callable[[Change[Any]], None]
    fresh: bool  # the stack has been read in this pass
    thorough: bool = False


@dataclass
class Progress:
    stack: Stack  # bound to what exists
    secrets: dict[str, str]
    waiting: dict[str, Move] = field(default_factory=dict)  # routes to these groups are held
    overdue: list[Move] = field(default_factory=list)  # these got their traffic with no healthy target
    remaining: Plan = field(default_factory=list)  # deletions of what nothing routes to any more
    in_use: AwsError | None = None
    held_owners: set[str] = field(default_factory=set)  # some of their rules wait behind a held route


@dataclass(frozen=True)
class Deployer:
    aws: Aws
    applier: Applier
    states: StateStore
    settings: Settings
    clock: Clock

    def plan(self, request: Request) -> Plan:
        """The whole change, as if nothing had to wait."""
        live, snapshot, wanted = self._look(request)
        return self._diff(request, live, snapshot, wanted, self._moves(live, snapshot, wanted))

    def deploy(self, request: Request) -> Progress:
        live, snapshot, wanted = self._look(request)
        state, now = self.states.get(wanted.id), self.clock.now()
        moves = self._moves(live, snapshot, wanted)
        unready = {arn: move for arn, move in moves.items() if not self._is_ready(move)}
        since = {move.group.name: state.warming.get(move.group.name, now) for move in unready.values()}
        waiting = {arn: m for arn, m in unready.items() if now - since[m.group.name] < self.settings.switch_timeout}
        staged = hold(wanted, snapshot, waiting) if waiting else wanted
        plan = self._diff(request, live, snapshot, staged, moves)
        bindings = self._bindings(request)
        due = [change for change in plan if not self._must_wait(change, bindings, staged)]
        if not request.fresh and any(change.takes_away for change in due):
            live.stale = True
            raise ReadAgain
        self.states.put(wanted.id, replace(state, warming=state.warming | since))
        progress = Progress(staged, dict(_digests(staged, state.secrets)), waiting)
        if waiting:
            placed = {(one.arn, rule.identity, rule.owner) for one in staged.listeners() for rule in one.rules}
            asked = {(one.arn, rule.identity, rule.owner) for one in wanted.listeners() for rule in one.rules}
            progress.held_owners = {owner for _, _, owner in asked - placed}
        progress.overdue = [move for arn, move in unready.items() if arn not in waiting]
        progress.remaining = (
            [change for change in plan if not any(change is other for other in due)] if len(due) < len(plan) else []
        )
        self._apply(Site(self.aws, live, self.settings, self.clock.monotonic()), due, request, progress)
        if due:
            progress.stack = bind(request.stack, live.snapshot(), None)
        return progress

    def _apply(self, site: Site, due: Plan, request: Request, progress: Progress) -> None:
        try:
            self.applier.apply(site, [change for change in due if not _is_leftover(change)], request.made)
            for change in filter(_is_leftover, due):
                try:
                    self.applier.apply(site, [change], request.made)
                except AwsError as error:
                    if not error.in_use:
                        raise
                    progress.remaining.append(change)
                    progress.in_use = error
        except Exception as error:
            # A call that failed may have had its effect, or have failed because the tables are wrong.
            site.live.stale = not isinstance(error, RequeueAfter) or bool(site.live.suspects and site.arns)
            if isinstance(error, AwsError) and error.service == "ec2":
                self.applier.backend_group.forget()
            raise

    def _look(self, request: Request) -> tuple[LiveStack, Stack, Stack]:
        wanted, backend_group = request.stack, self.applier.backend_group
        live = self.applier.inventory.stack(wanted.id)
        if missing := live.lost(self.clock.monotonic() - _VISIBLE_AFTER):
            raise RequeueAfter(1, f"{missing[0]} is not visible yet")
        read_details(self.aws, live, wanted)
        shares = any(BACKEND_GROUP in balancer.security_groups for balancer in wanted.load_balancers)
        snapshot = live.snapshot()
        return live, snapshot, bind(wanted, snapshot, backend_group.claim(wanted.id) if shares else None)

    def _moves(self, live: LiveStack, snapshot: Stack, wanted: Stack) -> dict[str, Move]:
        warming, weighted = self.states.get(wanted.id).warming, self.settings.enabled("WeightedTargetGroups")
        moves = find_moves(wanted, snapshot, warming, live.rule_limit, weighted)
        sharing = {arn for move in moves.values() if move.attachment is Attachment.WEIGHT_ZERO for arn in move.sources}
        if unread := [arn for arn in sharing & live.groups.keys() if live.groups[arn].attributes is None]:
            for arn in unread:  # a sticky group shares with none
                read_detail(self.aws, live, arn, "attributes")
            return find_moves(wanted, live.snapshot(), warming, live.rule_limit, weighted)
        return moves

    def _bindings(self, request: Request) -> list[Binding]:
        return request.view.find(BINDING, "stack", str(request.stack.id), partial=True)

    def _diff(self, request: Request, live: LiveStack, snapshot: Stack, wanted: Stack, moves: dict[str, Move]) -> Plan:
        unwarmed = frozenset(arn for arn, move in moves.items() if move.attachment is Attachment.NONE)
        secrets = self.states.get(wanted.id).secrets
        terms = Terms(wanted.id, Tagger(wanted.id, self.settings), secrets, request.thorough, unwarmed=unwarmed)
        plan = diff(terms, wanted, snapshot, self._bindings(request), live.rule_limit)
        for change in plan:
            if isinstance(change, Delete) and isinstance(balancer := change.resource, LoadBalancer):
                self._check_protection(live, balancer, wanted, request.fresh)
        return plan

    def _check_protection(self, live: LiveStack, balancer: LoadBalancer, wanted: Stack, fresh: bool) -> None:
        if (balancer.attributes or {}).get(DELETION_PROTECTION) != "true" or wanted.unprotected:
            return
        if not fresh:
            live.stale = True
            raise ReadAgain
        raise ConfigError(
            f"the load balancer {balancer.name} would have to go, but has deletion protection, so nothing is changed",
            f"Set the load balancer attribute {DELETION_PROTECTION}=false on this object, or lift it in AWS",
        )

    def health(self, arn: str) -> list[Health]:
        try:
            return [] if is_reference(arn) else list(read_health(self.aws, arn).values())
        except AwsError as error:
            if error.not_found:
                return []
            raise

    def _is_ready(self, move: Move) -> bool:
        """Where AWS cannot check health, being registered must do. Traffic that already fails has nothing to lose."""
        unchecked = move.attachment is Attachment.NONE
        if any(found.healthy or (unchecked and found.registered) for found in self.health(move.group.arn)):
            return True
        return not any(found.healthy for source in sorted(move.sources) for found in self.health(source))

    def _must_wait(self, change: Change[Any], bindings: list[Binding], wanted: Stack) -> bool:
        if not _is_leftover(change):
            return False
        arn = change.resource.arn
        if isinstance(change.resource, SecurityGroup):  # node rules name it until their bindings let go
            return any(found.stack == str(wanted.id) for found in self.applier.caches[BINDING].find("peer", arn))
        if any(binding.spec.target_group_arn == arn for binding in bindings):
            return True
        return bool(wanted.load_balancers) and any(found.draining for found in self.health(arn))


def _is_leftover(change: Change[Any]) -> bool:
    return isinstance(change, Delete) and isinstance(change.resource, TargetGroup | SecurityGroup)


def _digests(stack: Stack, recorded: dict[str, str]) -> Iterator[tuple[str, str]]:
    for listener in stack.listeners():
        uses = [(secret_place(listener), listener.default_actions, listener.client_secret)]
        uses += [(secret_place(listener, r), r.actions, r.client_secret) for r in listener.rules if len(r.actions) > 1]
        for place, actions, secret in uses:
            if isinstance(actions[0], Oidc) and (digest := secret.digest if secret else recorded.get(place)):
                yield place, digest
