"""What a builder is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol, Self

from pkg.k8s.accelerators import GlobalAccelerator
from pkg.k8s.meta import Object, Ref
from pkg.model.certificate import Certificate
from pkg.model.guests import GroupTraits
from pkg.model.intent import Intent
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.owner import Owner, Owners
from pkg.model.problems import Problem
from pkg.model.reach import Reach
from pkg.model.settings import Settings
from pkg.model.stack import SecurityGroup, Stack, StackId, TargetGroup
from pkg.model.state import EMPTY_STATE, MemberRecord, State
from pkg.runtime.view import View


class Facts(Protocol):
    """What AWS knows. A look-up that finds nothing raises ConfigError, and one that fails raises Undetermined."""

    def existing(self, stack_id: StackId) -> Stack: ...
    def last_seen(self, stack_id: StackId) -> Stack: ...
    def reach_of(self, accelerator: GlobalAccelerator) -> Reach | None: ...
    def detail(self, stack_id: StackId, arn: str, name: str, *, afresh: bool = False) -> Any: ...
    def is_tagged_for(self, stack_id: StackId, arn: str) -> bool: ...
    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]: ...
    def subnets_by_id(self, ids: Sequence[str]) -> tuple[Subnet, ...]: ...
    def certificates(self, hosts: Sequence[str], *, requested_too: bool = False) -> tuple[str, ...]: ...
    def requested_certificates(self, stack_id: StackId, names: Sequence[str]) -> list[Certificate]: ...
    def imports_of(self, secret: str, names: Sequence[str] | None) -> list[Certificate]: ...
    def imports_among(self, arns: Sequence[str]) -> dict[str, Certificate]: ...
    def own_certificate(self, arn: str) -> Certificate | None: ...
    def known_names(self, certificate: str) -> tuple[str, ...]: ...
    def public_zone(self, host: str) -> str: ...
    def region(self) -> str: ...
    def balancer_arn(self, dns_name: str) -> str: ...
    def listener_ports(self, arn: str) -> list[tuple[str, int]]: ...
    def security_groups(self, names: Sequence[str]) -> tuple[str, ...]: ...
    def backend_group(self) -> str: ...
    def vpc_cidrs(self, family: str) -> tuple[str, ...]: ...
    def target_group_arn(self, name: str) -> str: ...
    def stack_of_group(self, arn: str) -> StackId | None: ...
    def stack_of_balancer(self, arn: str) -> StackId | None: ...

    def tags_of(self, arn: str) -> Mapping[str, str]: ...
    def traits_of(self, group: str) -> GroupTraits: ...
    def has_healthy_target(self, group: str) -> bool: ...
    def certificate_names(self, arn: str) -> Sequence[str]: ...
    def security_groups_by_id(self, ids: Sequence[str]) -> Mapping[str, SecurityGroup]: ...

    def trust_store_arn(self, name: str) -> str: ...
    def web_acl_arn(self, name: str) -> str: ...
    def shield_subscribed(self) -> bool: ...


class AssumedFacts:
    """For webhooks, which cannot wait for AWS: everything that is named exists, and nothing is deployed yet."""

    def existing(self, stack_id: StackId) -> Stack:
        return Stack(stack_id)

    last_seen = existing

    def reach_of(self, accelerator: GlobalAccelerator) -> Reach | None:
        return Reach()

    def detail(self, stack_id: StackId, arn: str, name: str, *, afresh: bool = False) -> Any:
        return None

    def is_tagged_for(self, stack_id: StackId, arn: str) -> bool:
        return True

    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]:
        return ()

    def subnets_by_id(self, ids: Sequence[str]) -> tuple[Subnet, ...]:
        return ()

    def certificates(self, hosts: Sequence[str], *, requested_too: bool = False) -> tuple[str, ...]:
        return tuple(hosts)

    def requested_certificates(self, stack_id: StackId, names: Sequence[str]) -> list[Certificate]:
        return []

    def imports_of(self, secret: str, names: Sequence[str] | None) -> list[Certificate]:
        return []

    def imports_among(self, arns: Sequence[str]) -> dict[str, Certificate]:
        return {}

    def own_certificate(self, arn: str) -> Certificate | None:
        return None

    def known_names(self, certificate: str) -> tuple[str, ...]:
        return ()

    def public_zone(self, host: str) -> str:
        return host

    def region(self) -> str:
        return "us-west-2"

    def balancer_arn(self, dns_name: str) -> str:
        return dns_name

    def listener_ports(self, arn: str) -> list[tuple[str, int]]:
        return [("TCP", 80)]

    def security_groups(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(names)

    def backend_group(self) -> str:
        return ""

    def vpc_cidrs(self, family: str) -> tuple[str, ...]:
        return ()

    def target_group_arn(self, name: str) -> str:
        return name

    trust_store_arn = web_acl_arn = target_group_arn

    def stack_of_group(self, arn: str) -> StackId | None:
        return None

    stack_of_balancer = stack_of_group

    def tags_of(self, arn: str) -> Mapping[str, str]:
        return {}

    def traits_of(self, group: str) -> GroupTraits:
        return GroupTraits("ipv4", "HTTP1", 0)

    def has_healthy_target(self, group: str) -> bool:
        return True

    def certificate_names(self, arn: str) -> Sequence[str]:
        return ()

    def security_groups_by_id(self, ids: Sequence[str]) -> Mapping[str, SecurityGroup]:
        return {}

    def shield_subscribed(self) -> bool:
        return True


@dataclass(frozen=True)
class Exclusions:
    """The members whose specs the builder is to leave out. The planner and `conclude` choose them."""

    # Their changes fail and would delay the others'. The value says whether to take back what those changes have added.
    set_aside: Mapping[Owner, bool] = field(default_factory=dict)
    # What they ask for may not be deployed. Each is frozen as a broken one is, and told these problems.
    refused: Mapping[Owner, Sequence[Problem]] = field(default_factory=dict)
    # What these frozen members had by leave that has been taken back: rules' identities, and ARNs. See `loans`.
    withdrawn: Mapping[Owner, frozenset[str]] = field(default_factory=dict)
    # They have moved to another stack, and this one need not serve them any longer.
    moved_on: frozenset[Owner] = frozenset()


@dataclass(frozen=True)
class Context:
    settings: Settings
    view: View
    facts: Facts
    state: State = EMPTY_STATE
    now: float = 0
    waits: bool = True  # false for a plan, which shows where a change ends
    exclusions: Exclusions = field(default_factory=Exclusions)
    reads_secrets: bool = True  # false for a webhook, which takes every TLS Secret to be in order


class Standing(Enum):
    """What a build means for one object."""

    SERVING = auto()  # it is deployed as it is written
    ARRIVING = auto()  # the same, but another stack still serves it too
    SET_ASIDE = auto()  # its changes fail; what it had stays
    WAITING = auto()  # for its certificate to be issued, or when deleted for guests to go; what it had stays
    BROKEN = auto()  # its spec cannot be deployed; what it had stays, and it gets the finalizer all the same
    REJECTED = auto()  # the same, but it gets no finalizer
    LEAVING = auto()  # it loses the finalizer once its part is gone
    PAUSED = auto()  # its user has asked that what it has stays
    DRAFT = auto()  # it asks only for a plan, and gets no finalizer


WORKING = Standing.SERVING, Standing.ARRIVING
# These hold the finalizer.
STAYING = *WORKING, Standing.SET_ASIDE, Standing.WAITING, Standing.BROKEN, Standing.PAUSED
INVALID = Standing.BROKEN, Standing.REJECTED


@dataclass(frozen=True)
class Departure:
    has_arrived: bool  # its new stack serves it
    keep_old_rules_for: float  # seconds from then, so that DNS can follow
    handed_over: Object | None = None  # the object, if it goes to another controller
    still_needed: Problem | None = None  # what cannot follow by DNS, and keeps it here although its time is up


@dataclass(frozen=True)
class Origin:
    """What a member still has in the stacks that it has come from."""

    target_groups: Sequence[TargetGroup]
    keep_old_rules_for: float


@dataclass
class Build:
    stack: Stack | None = None  # None: change nothing in AWS
    members: dict[Owner, MemberRecord] = field(default_factory=dict)  # to be stored as each one's part is in place
    departing: dict[Owner, Departure] = field(default_factory=dict)  # frozen members that belong to another stack now
    incoming: dict[Owner, Origin] = field(default_factory=dict)  # working members that another stack still serves
    paused: dict[Owner, float] = field(default_factory=dict)  # by object: since when
    standings: dict[Ref, tuple[Object, Standing]] = field(default_factory=dict)
    candidates: frozenset[Ref] = frozenset()  # of a group of Ingresses: all that were looked at, members or not
    separable: Owners = ()  # the working members that it can be built without, oldest first
    intents: dict[Owner, Intent] = field(default_factory=dict)  # what each asks for, for the judge
    problems: list[Problem] = field(default_factory=list)
    requeue_after: float | None = None
    priority_range: range | None = None  # on somebody else's load balancer: the priorities that the class allows
    is_retained: bool = False  # all its objects are being deleted with `lbc/retain`
    only_prerequisites: bool = False  # only they are to be made, such as a certificate; all else stays as it is

    def set_standing(self, obj: Object, standing: Standing) -> Self:
        self.standings[obj.ref] = obj, standing
        return self

    def object_of(self, owner: Owner) -> Object:
        """Returns one of the objects that this stack reports on."""
        return self.standings[owner][0] if owner in self.standings else self.handed_over[owner]

    @property
    def handed_over(self) -> dict[Owner, Object]:
        """The objects that have gone to another controller, and that the stack still serves."""
        return {owner: departure.handed_over for owner, departure in self.departing.items() if departure.handed_over}

    @property
    def frozen(self) -> Owners:
        """The members that stay in the stack and whose specs are not built, with those that are retained."""
        unbuilt = self.objects(Standing.SET_ASIDE, Standing.PAUSED, *INVALID)
        return *(obj.ref for obj in unbuilt), *(owner for owner, record in self.members.items() if record.retained)

    def objects(self, *standings: Standing) -> list[Object]:
        """Those of these standings, or all."""
        return [obj for obj, standing in self.standings.values() if standing in standings or not standings]
