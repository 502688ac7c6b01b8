"""What became of a plan: the output of `execute`, and the input of `conclude`."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pkg.aws.errors import AwsError
from pkg.model.stack import Target
from pkg.model.targets import Targets


class Write(NamedTuple):
    verb: Literal["register", "deregister"]
    targets: list[Target]
    at: float  # by the wall clock


class Failure(NamedTuple):
    error: Exception
    of_node_rules: bool = False


@dataclass
class Outcome:
    attempted: bool = True  # false if the executor has left the whole plan undone
    writes: list[Write] = field(default_factory=list)  # those that succeeded
    failures: list[Failure] = field(default_factory=list)  # each stopped only its own step
    rejected: dict[Target, AwsError] = field(default_factory=dict)
    needs_node_zone: bool = False  # the group has refused the zone `all`
    registered: Targets | None = None  # after the writes; None if that is not known
    aborted_by: Exception | None = None  # an error that ended the pass
    node_rule_expires_in: float | None = None  # seconds until a rule that only lingers can go
    reread_in: float | None = None  # seconds until a read that may have lagged is to be repeated

    # What an executor that does not write has left undone.
    to_register: list[Target] = field(default_factory=list)
    to_deregister: list[Target] = field(default_factory=list)
