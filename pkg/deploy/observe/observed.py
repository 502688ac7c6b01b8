"""All that the planner knows of the world, and its way to ask for more."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pkg.aws.errors import AwsError
from pkg.deploy.quotas import Limits
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Service
from pkg.k8s.pods import Pod
from pkg.model.certificate import DnsRecord
from pkg.model.stack import Stack, detail_of, is_reference
from pkg.model.state import State


@dataclass(frozen=True)
class GroupHealth:
    """A target is a group's own if its Service selects it now. Old ones may still be registered."""

    healthy: bool = False  # some target is, of its own or not
    ready: bool = False  # a target of its own is healthy
    failing: bool = False  # a target of its own is unhealthy
    registered: bool = False  # a target of its own is
    registering: bool = False  # AWS has not begun to check them yet, which takes an NLB minutes
    unused: bool = False  # AWS checks none of them
    expects_targets: bool = True  # false if its Service has no ready endpoint
    draining: bool = False
    service: Service | None = None
    serving_pods: tuple[Pod, ...] = ()


class Detail(NamedTuple):
    """A field of a resource that costs a call of its own."""

    arn: str
    name: str


@dataclass(frozen=True)
class Observed:
    live: Stack
    bindings: Sequence[Binding]
    state: State
    now: float
    fresh: bool = True  # the stack has been read in this pass
    backend_group: str | None = None
    health: Mapping[str, GroupHealth] = field(default_factory=dict)
    details: Mapping[Detail, AwsError | None] = field(default_factory=dict)  # read in this pass, and how that ended
    limits: Limits = field(default_factory=dict)
    foreign_names: Collection[str] = ()
    dns_records: Mapping[str, DnsRecord] = field(default_factory=dict)
    certificate_fault: AwsError | None = None  # why `live` has no certificates


@dataclass
class Reads:
    """What the planner lacked. A decision with any is void: it is made again once they are read."""

    fresh: bool = False
    health: set[str] = field(default_factory=set)
    details: set[Detail] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.fresh or self.health or self.details)

    def health_of(self, observed: Observed, group: str) -> GroupHealth | None:
        """None until it has been read."""
        if is_reference(group):
            return GroupHealth()
        if group not in observed.health:
            self.health.add(group)
        return observed.health.get(group)

    def need_detail(self, observed: Observed, resource: Any, name: str, *, afresh: bool = False) -> AwsError | None:
        """Returns the error, if it could not be read."""
        detail = Detail(resource.arn, name)
        if is_reference(resource.arn) or not (afresh or detail_of(resource, name) is None):
            return None
        if detail not in observed.details:
            self.details.add(detail)
        return observed.details.get(detail)
