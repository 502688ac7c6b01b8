"""Makes each change whose predecessors have been made, so a failure stops only what depends on it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pkg.aws.errors import AwsError
from pkg.deploy.execute.session import ApplySession, PlanAgain
from pkg.deploy.plan.change import Change
from pkg.deploy.plan.graph import Graph
from pkg.deploy.quotas import Allowance, Limit, Limits, Quota, usage
from pkg.k8s.api import ApiError
from pkg.model.problems import ConfigError
from pkg.model.stack import TargetGroup
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.workers import soonest

Error = AwsError | ApiError | ConfigError


@dataclass
class Outcomes:
    made: list[Change] = field(default_factory=list)
    failed: dict[Change, Exception] = field(default_factory=dict)
    blocked: dict[Change, Change] = field(default_factory=dict)  # and the failed change that is in its way
    waiting: dict[Change, str] = field(default_factory=dict)  # and what for
    limits: dict[Allowance, Limit] = field(default_factory=dict)  # that AWS has shown to be lower than we knew
    plan_again: bool = False
    requeue_after: float | None = None


@dataclass(frozen=True)
class Executor:
    session: ApplySession
    dry_run: bool
    limits: Limits
    # The error of a change that is not to be tried again yet.
    known_failure: Callable[[Change], Exception | None]
    on_made: Callable[[Change], None]
    # By a change's text: what an earlier round of this pass was told to come back for. The executor adds to it.
    postponed: dict[str, RequeueAfter]

    def execute(self, graph: Graph) -> Outcomes:
        outcomes = Outcomes()
        for change in graph.changes:
            before = graph.predecessors[change]
            failed = next((outcomes.blocked.get(one, one) for one in before if _has_failed(outcomes, one)), None)
            waited = next((outcomes.waiting[one] for one in before if one in outcomes.waiting), "")
            if failed:
                outcomes.blocked[change] = failed
            elif waited or (change.waits_for and not self.dry_run):
                outcomes.waiting[change] = waited or change.waits_for
            elif error := change.fault or self.known_failure(change):
                outcomes.failed[change] = error
            elif any(self._in_aws(allowance) in outcomes.limits for allowance in change.takes):
                outcomes.waiting[change] = "room at one of AWS's quotas"
            else:
                self._make(change, outcomes)
        return outcomes

    def _make(self, change: Change, outcomes: Outcomes) -> None:
        try:
            if str(change) in self.postponed:
                raise self.postponed[str(change)]
            if not self.dry_run:
                change.apply(self.session)
        except PlanAgain:
            outcomes.waiting[change] = "another plan"
            outcomes.plan_again = True
        except RequeueAfter as later:
            self.postponed[str(change)] = later
            outcomes.waiting[change] = str(later).removeprefix("waiting for ")
            outcomes.requeue_after = soonest(outcomes.requeue_after, later.seconds)
        except (AwsError, ApiError, ConfigError) as error:
            if isinstance(error, AwsError) and self._learn_limit(change, error, outcomes):
                outcomes.waiting[change] = "room at one of AWS's quotas"
                outcomes.plan_again = True
            else:
                outcomes.failed[change] = error
            if isinstance(error, AwsError) and error.outcome_unknown:
                self.session.live.doubt()
        else:
            outcomes.made.append(change)
            if not change.hidden:
                self.on_made(change)

    def _in_aws(self, allowance: Allowance) -> Allowance:
        return allowance._replace(arn=self.session.arn(allowance.arn))

    def _learn_limit(self, change: Change, error: AwsError, outcomes: Outcomes) -> bool:
        """False if the refusal tells nothing new, so that planning again would not help."""
        asked = {self._in_aws(one): count for one, count in change.takes.items() if one.quota.value == error.code}
        if not asked:
            return False
        stack = self.session.live.snapshot()
        # Of two address families, the fuller one is the likelier to have met the limit.
        allowance = max(asked, key=lambda one: usage(stack, one) + asked[one])
        at_most = usage(stack, allowance) + asked[allowance] - 1
        if allowance.quota is Quota.TARGET_GROUPS:
            at_most += sum(isinstance(answer, TargetGroup) for answer in self.session.unverified.values())
        if allowance in self.limits and self.limits[allowance].at_most <= at_most:
            return False
        outcomes.limits[allowance] = Limit(at_most, error)
        return True


def _has_failed(outcomes: Outcomes, change: Change) -> bool:
    return change in outcomes.failed or change in outcomes.blocked
