"""What a builder is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pkg.k8s.meta import Object
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.problems import ConfigError, Problem
from pkg.model.settings import Settings
from pkg.model.stack import Stack, StackId
from pkg.model.state import EMPTY_STATE, State
from pkg.runtime.view import View


class Facts(Protocol):
    """What AWS knows. A look-up that finds nothing raises ConfigError."""

    def existing(self, stack_id: StackId) -> Stack: ...
    def attributes(self, stack_id: StackId, arn: str) -> dict[str, str]: ...
    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]: ...
    def subnets_by_id(self, ids: Sequence[str]) -> tuple[Subnet, ...]: ...
    def certificates(self, hosts: Sequence[str]) -> tuple[str, ...]: ...
    def security_groups(self, names: Sequence[str]) -> tuple[str, ...]: ...
    def backend_group(self) -> str: ...
    def vpc_cidrs(self, family: str) -> tuple[str, ...]: ...
    def target_group_arn(self, name: str) -> str: ...
    def trust_store_arn(self, name: str) -> str: ...
    def web_acl_arn(self, name: str) -> str: ...
    def shield_subscribed(self) -> bool: ...


class AssumedFacts:
    """For webhooks, which cannot wait for AWS: everything that is named exists, and nothing is deployed yet."""

    def existing(self, stack_id: StackId) -> Stack:
        return Stack(stack_id)

    def attributes(self, stack_id: StackId, arn: str) -> dict[str, str]:
        return {}

    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]:
        return ()

    def subnets_by_id(self, ids: Sequence[str]) -> tuple[Subnet, ...]:
        return ()

    def certificates(self, hosts: Sequence[str]) -> tuple[str, ...]:
        return tuple(hosts)

    def security_groups(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(names)

    def backend_group(self) -> str:
        return ""

    def vpc_cidrs(self, family: str) -> tuple[str, ...]:
        return ()

    def target_group_arn(self, name: str) -> str:
        return name

    trust_store_arn = web_acl_arn = target_group_arn

    def shield_subscribed(self) -> bool:
        return True


@dataclass(frozen=True)
class Context:
    settings: Settings
    view: View
    facts: Facts
    state: State = EMPTY_STATE
    now: float = 0
    waits: bool = True  # false for a plan, which shows where a change ends
    refused: Mapping[str, ConfigError] = field(default_factory=dict)  # what AWS would not take: by owner, else ""


@dataclass
class Build:
    stack: Stack | None  # None: change nothing in AWS
    state: State  # to be stored once the stack's routing is in place
    serving: list[Object] = field(default_factory=list)  # deployed as they are written
    broken: list[Object] = field(default_factory=list)  # not deployed; what they had stays
    claimed: list[Object] = field(default_factory=list)  # those of `broken` that get the finalizer all the same
    leaving: list[Object] = field(default_factory=list)  # they lose the finalizer once their part is gone
    arriving: list[Object] = field(default_factory=list)  # those of `serving` that another stack still serves
    problems: list[Problem] = field(default_factory=list)
    requeue_after: float | None = None
