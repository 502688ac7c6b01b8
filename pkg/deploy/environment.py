"""Where objects come from and where changes go: all that differs between `lbc run` and `lbc plan`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pkg.aws.client import Aws
from pkg.building.context import Build, Facts
from pkg.deploy.change import Change
from pkg.k8s.api import Api
from pkg.k8s.bindings import Binding
from pkg.k8s.client import Client
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import StackId, Target
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.tuning import Tuning


@dataclass(frozen=True)
class Pass:
    """What one pass over a stack did, or in a dry run would do."""

    stack_id: StackId
    build: Build | None
    changes: list[Change]
    problems: list[Problem]
    concluded: bool  # false if it was put off, or ended in an error


# After a binding's pass: in a dry run the targets that it would gain and lose, and its problems.
ObserveBinding = Callable[[Binding, list[Target], list[Target], list[Problem]], None]


@dataclass(frozen=True)
class Environment:
    settings: Settings
    caches: Caches
    api: Api
    aws: Aws
    clock: Clock
    tuning: Tuning = field(default_factory=Tuning)
    watch_client: Client | None = None  # with it, the Secrets that are read are watched too
    dry_run: bool = False  # the clients refuse every write
    holds_breaches: bool = True  # false for the commands, which show what is asked for beside what would be held
    keeps_journal: bool = True  # false for the commands, whose changes are not real
    judges_all_as_new: bool = False  # for a plan of a first deployment, whose own writes must not excuse a breach
    observe: Callable[[Pass], None] = lambda report: None
    observe_binding: ObserveBinding = lambda *report: None
    wrap_facts: Callable[[Facts], Facts] = lambda facts: facts
