"""What became of a decision's writes."""

from dataclasses import dataclass, field

from pkg.deploy.change import Change
from pkg.deploy.quotas import Allowance, Limit
from pkg.k8s.api import ApiError
from pkg.model.owner import Owner


@dataclass
class Outcomes:
    refused_finalizers: dict[Owner, ApiError] = field(default_factory=dict)  # with any, nothing else was tried
    made: list[Change] = field(default_factory=list)
    failed: dict[Change, Exception] = field(default_factory=dict)
    blocked: dict[Change, Change] = field(default_factory=dict)  # each with the failed change that is in its way
    waiting: dict[Change, str] = field(default_factory=dict)  # each with what it waits for
    limits: dict[Allowance, Limit] = field(default_factory=dict)  # that AWS has shown to be lower than we knew
    needs_plan: bool = False  # AWS has changed, or has told us something that the planner must know
    needs_build: bool = False  # something that a builder looks at has changed
    requeue_after: float | None = None
