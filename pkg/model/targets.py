"""What AWS says of a registered target, and of the requests that its group gets."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from pkg.model.stack import Target

LONGEST_REGISTRATION = 300.0  # an NLB takes three to five minutes before it even checks a new target


class Placement(NamedTuple):
    """What a registration says besides the address and the port."""

    zone: str | None = None
    quic_server_id: str | None = None


class Health(NamedTuple):
    state: str
    reason: str = ""
    description: str = ""
    placement: Placement = Placement()
    unseen: bool = False  # we have registered it, and the read does not show that yet

    @property
    def may_serve(self) -> bool:
        return self.healthy or self.unseen

    @property
    def healthy(self) -> bool:
        """A group whose health checks are switched off, as a Lambda function's can be, sends to all its targets."""
        return self.state == "healthy" or self.reason == "Target.HealthCheckDisabled"

    @property
    def registering(self) -> bool:
        return self.reason == "Elb.RegistrationInProgress"

    @property
    def draining(self) -> bool:
        return self.state.endswith("draining")

    @property
    def registered(self) -> bool:
        return not self.draining and self.reason != "Target.NotRegistered"


class Role(Enum):
    """What the load balancers send a target group."""

    IDLE = auto()  # nothing: it is attached only with weight 0
    SPLIT = auto()  # requests of actions that weigh it against other groups
    SOLE = auto()  # all the requests of some action


Targets = dict[Target, Placement]


def parse_targets(entries: Iterable[str]) -> set[Target]:
    """Read targets that are written as `id:port`. An entry of another form is left out."""
    targets = set()
    for entry in entries:
        target_id, _, port = entry.strip().rpartition(":")
        if target_id and port.isdecimal() and len(port) <= len("65535"):
            targets.add(Target(target_id, int(port)))
    return targets
