"""One pass of deploying a stack: build, observe, plan and execute, again and again until nothing more can be done now.

It never waits. What is left over, it says when to come back for.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from pkg.aws.errors import AwsError
from pkg.aws.recent import LONGEST_LAG
from pkg.building.context import STAYING, Build, Context, Exclusions, Facts, Standing
from pkg.deploy.execute.executor import Executor, Outcomes
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.failures import Failure, Failures
from pkg.deploy.observe.observer import Observation, Observer
from pkg.deploy.plan import takeover
from pkg.deploy.plan.change import Change, Verb
from pkg.deploy.plan.planner import Decision, PlanOptions, plan, state_while_unchanged
from pkg.deploy.plan.takeover import Hold
from pkg.deploy.quotas import Allowance, Limit
from pkg.k8s.api import ApiError
from pkg.k8s.core import Secret
from pkg.k8s.meta import Object, Ref
from pkg.model.accelerator import ACCELERATOR_PREFIX, Accelerator, AcceleratorListener
from pkg.model.certificate import Certificate
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.model.stack import ADOPTED_TAG, BACKEND_GROUP, Listener, LoadBalancer, Stack, StackId
from pkg.model.state import Inheritance, State
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.right_of_way import RIGHT_OF_WAY
from pkg.runtime.view import View
from pkg.runtime.workers import MAX_BACKOFF, soonest
from pkg.runtime.writer import Writer

_MOST_ROUNDS = 40  # then the key goes to the back of its queue
_LIMITS_KEPT = 20.0  # a quota may be raised at any time, and nothing tells us


@dataclass
class StackHistory:
    """What is remembered between the passes over one stack. Only how soon something is tried depends on it."""

    failures: Failures = field(default_factory=Failures)
    limits: dict[Allowance, Limit] = field(default_factory=dict)
    limits_learnt_at: float = 0
    waiting_since: float | None = None
    awaited_certificate: bool = False  # one of its members did, and is not served yet
    # An earlier leader has worked on it, and our first reads may lack its last writes. That matters when we let go of
    # something, and when it may have been in the middle of a change.
    has_earlier_leader: bool = False
    interrupted: bool = False
    is_ours: bool = False  # there is a record that we deployed it, or nothing speaks against our doing so


@dataclass(frozen=True)
class DeployRequest:
    stack_id: StackId
    view: View
    build: Callable[[Context], Build]
    history: StackHistory
    # Called before any write. Returns the objects that the API server would not give the finalizer.
    take_finalizers: Callable[[Build], Mapping[Owner, ApiError]]
    # Called before the first AWS write, so that the next leader does not take the stack for another controller's.
    leave_record: Callable[[Build], None]
    on_made: Callable[[Change], None]
    audit: bool = False
    drifted: bool = False  # a read elsewhere has shown that AWS is not as we think
    has_our_status: bool = False  # one of its objects says that we have deployed it


@dataclass
class Deployment:
    """How a pass ended."""

    build: Build
    live: Stack | None = None  # what exists now
    certificates: Sequence[Certificate] | None = None  # those of ours that it answers for, if they were looked at
    made: list[Change] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    # By owner: why AWS does not have all that it asks for. Under "" is what no known owner asks for.
    waiting: dict[Owner, str] = field(default_factory=dict)
    unserved: set[Owner] = field(default_factory=set)  # those of them for whom more than something optional is missing
    blocked: set[Owner] = field(default_factory=set)  # those of them that wait for a write, and not for health or room
    not_arrived: set[Owner] = field(default_factory=set)
    overdue: list[tuple[Owner, str]] = field(default_factory=list)
    has_leftovers: bool = False  # what nothing routes to is still to be deleted, or may yet come to light
    hold: Hold | None = None  # by the takeover guard; in a dry run, the changes are shown all the same
    requeue_after: float | None = None

    def failures_of(self, owner: Owner) -> list[Failure]:
        return [failure for failure in self.failures if owner in failure.told]

    @property
    def finished(self) -> bool:
        return not (self.waiting or self.failures or self.has_leftovers or self.hold)

    def may_release(self, owner: Owner) -> bool:
        """While others hold the finalizer, they see the last deletions through."""
        if self.build.stack is None:
            return True
        if self.hold:
            return False
        if not self.build.objects(*STAYING):
            return self.finished
        return self.unserved.isdisjoint((owner, UNKNOWN_OWNER))


@dataclass(frozen=True)
class Deployer:
    observer: Observer
    writer: Writer
    settings: Settings
    facts: Facts
    dry_run: bool

    def deploy(self, request: DeployRequest) -> Deployment:
        return _Pass(self, request).run()

    def forget(self, stack_id: StackId) -> None:
        """For a stack that no object belongs to any more."""
        self.observer.inventory.forget(stack_id)
        self.observer.states.forget(stack_id)
        self.observer.backend_group.unclaim(stack_id)
        self.observer.certificates.claims.pop(stack_id, None)


class _Pass:
    def __init__(self, deployer: Deployer, request: DeployRequest) -> None:
        self._deployer = deployer
        self._request = request
        self._observer = deployer.observer
        self._clock = deployer.observer.clock
        self._history = request.history
        self._failures = request.history.failures
        self._has_balancers = request.stack_id.prefix != ACCELERATOR_PREFIX
        with_certificates = self._has_balancers and deployer.settings.manages_certificates
        self._observation = Observation(
            deployer.observer, request.stack_id, request.view, with_certificates=with_certificates
        )
        self._live = self._observation.live
        self._made: list[Change] = []
        self._overdue: dict[tuple[Owner, str], None] = {}
        self._postponed: dict[str, RequeueAfter] = {}
        self._updates: Counter[tuple[str, str]] = Counter()
        self._hold: Hold | None = None
        self._certificates: Sequence[Certificate] | None = None

    def run(self) -> Deployment:
        self._look_for_our_record()
        self._prepare()
        if any(ADOPTED_TAG in balancer.tags for balancer in self._live.of(LoadBalancer)):
            self._history.is_ours = False  # whatever record there is was made before we had this load balancer
        if not self._history.is_ours and (held := self._guard_takeover()):
            return held
        asked = self._build({})
        self._failures.begin_pass(partial(_asked_by_each, asked), self._clock.monotonic())
        options = self._options_for(asked)
        build: Build | None = None if self._failures.set_aside else asked
        has_finalizers = False
        for _ in range(_MOST_ROUNDS):
            if self._live.stale or build is None:
                self._observation.refresh()
                build = self._build(self._failures.set_aside)
                has_finalizers = False
            if not has_finalizers and self._refuse_without_finalizer(build):
                if not build.separable:
                    unserved = set(build.standings)
                    return self._conclude(Deployment(dataclasses.replace(build, stack=None), unserved=unserved))
                build = None
                continue
            has_finalizers = True
            if build.stack is None:
                state = self._observer.states.get(self._live.id)
                self._store(state_while_unchanged(build, state), build)
                return self._conclude(Deployment(build))
            decision = self._decide(build, options)
            if decision is None:
                continue
            if self._record_over_quota(decision, build):
                build = None
                continue
            if decision.graph.changes and not self._deployer.dry_run:
                self._request.leave_record(build)
            self._store(decision.state, build)
            self._overdue |= dict.fromkeys(decision.overdue)
            outcomes = self._execute(decision)
            if self._record(decision, outcomes, build) or self._altered_facts(outcomes):
                build = None
            elif self._deployer.dry_run or not (outcomes.made or outcomes.plan_again or self._live.stale):
                return self._conclude(self._summary(build, decision, outcomes))
        raise RequeueAfter(0, "a long change goes on after the other stacks have had their turn")

    def _options_for(self, build: Build) -> PlanOptions:
        """A member that waited for its certificate pushes down the rules that were made in the meantime.

        That happens once, so their tags are corrected then, and the stack ends as if it had been made in one go.
        """
        self._history.awaited_certificate |= bool(build.objects(Standing.WAITING))
        fix_priority_tags = self._request.audit or self._history.awaited_certificate
        return PlanOptions(self._deployer.settings, whole=self._deployer.dry_run, fix_priority_tags=fix_priority_tags)

    def _altered_facts(self, outcomes: Outcomes) -> bool:
        return not self._deployer.dry_run and any(change.alters_facts for change in outcomes.made)

    def _look_for_our_record(self) -> None:
        """Before any read of AWS, whose failure would be written into the objects' statuses."""
        if not self._history.is_ours:
            state = self._observer.states.get(self._live.id)
            has_record = self._request.has_our_status or self._observer.states.exists(self._live.id)
            self._history.is_ours = has_record and state.inherited is None
            self._history.is_ours |= bool(self._live.id.outside_balancer)  # no other controller makes such rules

    def _guard_takeover(self) -> Deployment | None:
        """None if the pass is to go on."""
        state = self._observer.states.get(self._live.id)
        serves = bool(self._live.of(Listener)) or bool(self._live.of(AcceleratorListener))
        build, inheritance = self._build_inherited(state.inherited) if serves else (None, None)
        if build and build.stack:
            self._hold = self._compare_inherited(build)
        if build is None or (build.stack and not self._hold):
            self._history.is_ours = True
            return None
        if self._deployer.dry_run:
            return None
        self._store(replace(state, inherited=inheritance), build)
        self._request.take_finalizers(build)
        owners = set(build.standings)
        deployment = Deployment(build, self._live.snapshot(), blocked=owners, hold=self._hold)
        if self._hold and any(change.fault for change in self._hold.changes):
            deployment.requeue_after = MAX_BACKOFF  # what could not be read may prove to be no difference
        return deployment

    def _build_inherited(self, before: Inheritance | None) -> tuple[Build | None, Inheritance]:
        """No build if its user has accepted the takeover, or has edited what the stack is built from."""
        view = self._request.view
        seen: dict[Ref, Object] = {}
        build = self._build({}, view.collecting(seen))
        earlier = [Ref.parse(name) for name in before.inputs] if before else []
        inputs = {ref: view.latest(ref) for ref in earlier if ref.kind != Secret.KIND} | seen
        now = takeover.inheritance_of(build, inputs, before.since if before else self._clock.now())
        is_edited = before and takeover.was_edited(before, now, build, inputs)
        return None if is_edited or takeover.is_accepted(build, self._deployer.settings) else build, now

    def _compare_inherited(self, build: Build) -> Hold | None:
        assert build.stack
        options = PlanOptions(self._deployer.settings, whole=True)
        while (decision := self._decide(build, options)) is None:
            self._observation.refresh()
        live = self._live.snapshot()
        return takeover.hold_for(decision.graph.changes, live, live if build.only_certificates else build.stack)

    def _build(self, set_aside: Mapping[Owner, bool], view: View | None = None) -> Build:
        deployer, state = self._deployer, self._observer.states.get(self._live.id)
        view, now = view or self._request.view, self._clock.now()
        return self._request.build(
            Context(deployer.settings, view, deployer.facts, state, now, not deployer.dry_run, Exclusions(set_aside))
        )

    def _prepare(self) -> None:
        live, history, now = self._live, self._history, self._clock.monotonic()
        if self._request.audit and not self._deployer.dry_run:
            self._observer.states.restore(live.id)
        if self._request.audit or now >= history.limits_learnt_at + _LIMITS_KEPT:
            history.limits = {}
        if history.interrupted and now < self._observer.inventory.loaded_at + LONGEST_LAG:
            live.doubt(since=self._observer.inventory.loaded_at)
        history.interrupted = False
        is_due = live.reread_at is not None and now >= live.reread_at
        if is_due and live.incomplete:
            self._observer.certificates.list_again()
        if is_due and history.has_earlier_leader and live.incomplete:
            self._observer.inventory.resurvey_once_settled()
            history.has_earlier_leader = False
        live.stale |= self._request.audit or self._request.drifted or is_due or self._failures.blames_our_view(now)
        live.stale |= bool(live.id.outside_balancer)  # its owner may have changed it at any time
        self._observation.refresh()

    def _refuse_without_finalizer(self, build: Build) -> bool:
        refused = {} if self._deployer.dry_run else self._request.take_finalizers(build)
        for owner, error in refused.items():
            self._failures.refuse(owner, "add the finalizer", error)
        return bool(refused)

    def _decide(self, build: Build, options: PlanOptions) -> Decision | None:
        """None if the stack has to be read and built again first."""
        assert build.stack
        while not self._live.stale:
            RIGHT_OF_WAY.give()
            observed = self._observation.observed(build.stack, self._history.limits)
            self._certificates = observed.live.of(Certificate)
            decision = plan(build, observed, options)
            if not decision.reads:
                return decision
            self._observation.read(decision.reads)
        return None

    def _store(self, state: State, build: Build) -> None:
        exists = self._live.has_resources or bool(build.stack and not build.stack.empty)
        is_the_only_record = self._history.is_ours and not self._deployer.settings.status_annotation
        state = replace(state, deployed=exists and is_the_only_record)
        if not self._deployer.dry_run:
            self._observer.states.put(self._live.id, state)

    def _execute(self, decision: Decision) -> Outcomes:
        deployer, observer = self._deployer, self._observer
        session = ApplySession(
            observer.aws,
            deployer.writer,
            deployer.settings,
            self._clock,
            observer.inventory,
            observer.targets,
            observer.certificates,
            observer.states,
            observer.backend_group,
            self._live,
        )
        limits = self._history.limits
        executor = Executor(session, deployer.dry_run, limits, self._known_failure, self._note_made, self._postponed)
        try:
            outcomes = executor.execute(decision.graph)
        except BaseException:
            self._live.stale = True
            raise
        if outcomes.limits:
            self._history.limits |= outcomes.limits
            self._history.limits_learnt_at = self._clock.monotonic()
        self._updates.update(_signature(change) for change in outcomes.made)
        return outcomes

    def _known_failure(self, change: Change) -> Exception | None:
        if self._updates[_signature(change)] >= 2 and change.verb is Verb.UPDATE:
            return ConfigError(f"AWS takes the call to {change}, and then shows other values", "Write them as AWS does")
        return self._failures.not_due(change)

    def _note_made(self, change: Change) -> None:
        self._made.append(change)
        self._failures.note_made(change)
        self._request.on_made(change)

    def _record_over_quota(self, decision: Decision, build: Build) -> bool:
        for change in decision.over_quota:
            assert change.fault
            if self._failures.record(change, change.fault, is_in_the_way=True, separable=_separable(build)):
                return True
        return False

    def _record(self, decision: Decision, outcomes: Outcomes, build: Build) -> bool:
        """Returns whether the stack has to be built again, with other members set aside."""
        unexplained = [
            change
            for change, error in outcomes.failed.items()
            if isinstance(error, AwsError) and not change.fault and not self._failures.knows(change)
            if not error.throttled and not error.outcome_unknown and not (change.cleanup and error.in_use)
        ]
        if unexplained:
            self._observer.backend_group.forget()
            self._observer.certificates.list_again()
        if unexplained and not self._observation.fresh:
            self._live.stale = True  # our view of AWS may be at fault, so nobody is blamed before a fresh read
            return False
        in_the_way = {
            cause
            for change, cause in outcomes.blocked.items()
            if not change.owners or set(change.owners) - set(cause.owners)
        }
        rebuild = False
        for change, error in outcomes.failed.items():
            hogs_room = decision.short_of_room or (isinstance(error, AwsError) and error.over_quota)
            is_in_the_way = change in in_the_way or (hogs_room and not change.optional and not change.cleanup)
            rebuild |= self._failures.record(change, error, is_in_the_way=is_in_the_way, separable=_separable(build))
        return rebuild

    def _summary(self, build: Build, decision: Decision, outcomes: Outcomes) -> Deployment:
        deployment = Deployment(build, not_arrived=decision.not_arrived, overdue=list(self._overdue))
        deployment.waiting = dict(decision.held)
        deployment.unserved = set(decision.held)
        unmade = outcomes.waiting | {change: f"another try to {cause}" for change, cause in outcomes.blocked.items()}
        for change in (*unmade, *outcomes.failed):
            owners = change.owners or (UNKNOWN_OWNER,)
            if change.cleanup:
                deployment.has_leftovers = True
                continue
            if change in unmade:
                deployment.waiting = dict.fromkeys(owners, unmade[change]) | deployment.waiting
            if not change.optional:
                deployment.unserved.update(owners)
                deployment.blocked.update(owners if change.verb is Verb.CREATE else ())
        deployment.waiting |= dict.fromkeys(decision.not_arrived - deployment.waiting.keys(), "a healthy target")
        deployment.requeue_after = outcomes.requeue_after
        polls = outcomes.waiting or decision.not_arrived or (decision.held and not decision.over_quota)
        if not polls:
            self._history.waiting_since = None
        elif not outcomes.requeue_after:
            now = self._clock.monotonic()
            self._history.waiting_since = self._history.waiting_since or now
            deployment.requeue_after = min(10, 1 + (now - self._history.waiting_since) / 30)
        return deployment

    def _conclude(self, deployment: Deployment) -> Deployment:
        live, now = self._live, self._clock.monotonic()
        self._failures.end_pass()
        deployment.live = live.snapshot()
        deployment.certificates = self._certificates
        deployment.made = self._made
        deployment.failures = list(self._failures)
        deployment.hold = self._hold
        if self._deployer.dry_run:
            return deployment
        if deployment.finished and not deployment.build.objects(Standing.WAITING):
            self._history.awaited_certificate = False
        leaving = deployment.build.objects(Standing.LEAVING)
        if self._history.has_earlier_leader and deployment.build.stack and leaving:
            self._doubt_first_reads()
        if live.incomplete and leaving:
            deployment.has_leftovers = True
        reread = None if live.reread_at is None else max(0, live.reread_at - now)
        retry = self._failures.seconds_until_retry(now)
        deployment.requeue_after = soonest(deployment.requeue_after, retry, reread)
        if (
            deployment.build.stack
            and deployment.finished
            and self._has_balancers
            and not deployment.build.only_certificates
        ):
            self._release_backend_group(deployment.build.stack, bool(self._made or leaving))
        return deployment

    def _doubt_first_reads(self) -> None:
        loaded_at = self._observer.inventory.loaded_at
        is_teardown = not self._live.of(LoadBalancer)
        if is_teardown or self._clock.monotonic() < loaded_at + LONGEST_LAG:
            self._live.doubt(since=loaded_at)

    def _release_backend_group(self, stack: Stack, changed: bool) -> None:
        backend_group = self._observer.backend_group
        if any(BACKEND_GROUP in balancer.security_groups for balancer in stack.load_balancers):
            return
        if backend_group.unclaim(stack.id) or changed:
            backend_group.release()


def _signature(change: Change) -> tuple[str, str]:
    return str(change), repr(change.fields)


def _separable(build: Build) -> Sequence[Owner]:
    """With one name more if the stack has other objects, so that even its last working member can be set aside."""
    has_others = any(ref not in build.separable for ref in build.standings)
    return (*build.separable, UNKNOWN_OWNER) if has_others else build.separable


def _asked_by_each(build: Build) -> dict[Owner, object]:
    """What each object asks for, in a form that does not change with its neighbours."""
    stack = build.stack
    if stack is None:
        return {}
    routes: dict[Owner, list[object]] = {owner: [build.members.get(owner)] for owner in build.separable}
    rest: list[object] = [stack.security_groups, stack.unprotected, stack.of(Accelerator)]
    for balancer in stack.load_balancers:
        rest.append(replace(balancer, listeners=tuple(replace(one, rules=()) for one in balancer.listeners)))
    for listener in stack.listeners():
        for rule in (*listener.rules, listener.default_rule):
            routes.get(rule.owner, rest).append(replace(rule, priority=0))
    for group in stack.target_groups:
        routes.get(group.owner, rest).append(group)
    for certificate in stack.of(Certificate):
        routes.get(certificate.owner, rest).append(replace(certificate, arn=""))
    return dict.fromkeys(build.standings, rest) | dict(routes)
