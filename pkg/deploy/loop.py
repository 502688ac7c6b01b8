"""One pass of deploying a stack.

    build ─▶ Stack ─────┐
                        ├─▶ plan ─▶ Decision ─▶ execute ─▶ Outcomes ─▶ conclude ─▶ Verdict
    observe ─▶ Observed ┘

A change may take several rounds of this, and each round finds its place from what exists. The pass ends when nothing
more can be done now. It never waits: the verdict says when to come back.

This module only connects the steps. Every policy is in `plan` and `conclude`, which are pure, and every rule about
reads is in `observe`.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from pkg.building.context import Build, Context
from pkg.deploy.conclude.rounds import NextStep, conclude_round
from pkg.deploy.conclude.verdict import Verdict, conclude
from pkg.deploy.execute.executor import Executor, ObjectWriter
from pkg.deploy.history import History
from pkg.deploy.kind import StackType
from pkg.deploy.observe.lag import Trigger
from pkg.deploy.observe.observer import Observation, Observer
from pkg.deploy.plan import start
from pkg.deploy.plan.decision import Decision, PlanOptions
from pkg.deploy.plan.planner import plan
from pkg.model.stack import StackId
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View

_MOST_ROUNDS = 40  # then the stack goes to the back of its queue
_MOST_PLANS = 2000  # in one round; each leaves out a member, or asks for a read


@dataclass
class DeployRequest:
    stack_id: StackId
    view: View
    trigger: Trigger
    build: Callable[[Context], Build]
    on_decided: Callable[[Build], None]  # is given the build that a round deploys; others may have been dropped
    objects: ObjectWriter
    has_our_status: bool  # one of the stack's objects says that we have deployed it
    history: History  # replaced after each step, so that a pass which ends in an error loses nothing


@dataclass(frozen=True)
class Deployer:
    stack_type_of: Callable[[StackId], StackType]
    observer: Observer
    new_executor: Callable[[StackId, StackType, ObjectWriter], Executor]
    options: PlanOptions

    def deploy(self, request: DeployRequest) -> Verdict:
        return _Pass(self, request).run()

    def forget(self, stack_id: StackId) -> None:
        """Drops what is remembered of a stack that no object belongs to any more."""
        self.observer.forget(stack_id, self.stack_type_of(stack_id))


class _Pass:
    def __init__(self, deployer: Deployer, request: DeployRequest) -> None:
        stack_type = deployer.stack_type_of(request.stack_id)
        self._request = request
        self._options = dataclasses.replace(deployer.options, kinds=stack_type.kinds, is_audit=request.trigger.audit)
        self._observation = Observation(deployer.observer, request.stack_id, stack_type, request.view)
        self._executor = deployer.new_executor(request.stack_id, stack_type, request.objects)
        self._build: Build | None = None

    def run(self) -> Verdict:
        request, observation = self._request, self._observation
        self._start()
        for _ in range(_MOST_ROUNDS):
            decision = self._decide()
            outcomes = self._executor.execute(decision)
            round_result = conclude_round(decision, outcomes, observation.freshness())
            request.history = round_result.history
            if round_result.doubts_reads:
                observation.doubt()
            if round_result.step is NextStep.REBUILD:
                self._build = None
            elif round_result.step is NextStep.FINISH:
                aftermath = observation.aftermath(decision.build, request.history)
                verdict = conclude(decision, outcomes, request.history, aftermath)
                request.history = verdict.history
                if verdict.settled:
                    self._executor.clean_up(verdict.settled, changed=verdict.may_have_freed_something)
                return verdict
        raise _long_change()

    def _start(self) -> None:
        request, observation = self._request, self._observation
        # Our records come before any read of AWS: if that fails, the statuses must still say whose the stack is.
        request.history = start.new_pass(request.history, observation.records(request.has_our_status), self._options)
        self._executor.start(is_audit=request.trigger.audit)
        live = observation.start(request.trigger, request.history)
        request.history = start.recognise(request.history, live, self._options)

    def _decide(self) -> Decision:
        """Builds, observes and plans, until the planner needs neither another read nor another build."""
        request, observation = self._request, self._observation
        for _ in range(_MOST_PLANS):
            if self._build is None or observation.is_stale:
                self._build = request.build(observation.context_for_build(request.history, self._options.waits))
            if observation.is_stale:
                continue  # the builder has found that the stack has more than we knew
            observed = observation.observed(self._build, request.history)
            decision = plan(self._build, observed, request.history, self._options)
            request.history = decision.history
            if decision.reads:
                observation.read(decision.reads)
            elif decision.needs_rebuild:
                self._build = None
            else:
                request.on_decided(self._build)
                return decision
        raise _long_change()


def _long_change() -> RequeueAfter:
    return RequeueAfter(0, "a long change goes on after the other stacks have had their turn")
