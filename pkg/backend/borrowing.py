"""A binding for a target group that lbc made for another namespace. These functions are pure.

It would get that namespace's requests, so it needs its trust, even where both say `multiClusterTargetGroup`.

    trusted   serves   began by trust   the binding
    yes       any      any              fills the group
    no        no       any              is refused
    no        yes      no               goes on, with a Warning: an earlier controller let it begin
    no        yes      yes              deregisters its targets

The reason of its Ready condition remembers that it began by trust. Its author cannot write that.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from pkg.backend.observed import Observed, Wanted
from pkg.backend.resolver import Resolution
from pkg.k8s.bindings import Binding
from pkg.model.problems import ConfigError
from pkg.model.stack import Target

TRUSTED = "Trusted"
REVOKED = "TrustRevoked"


@dataclass(frozen=True)
class ForeignGroup:
    is_trusted: bool
    fault: ConfigError  # what the binding is told if it is not


class Borrowing(Enum):
    TRUSTED = auto()
    REFUSED = auto()
    SERVING = auto()
    REVOKED = auto()


def is_ready(binding: Binding) -> bool:
    """Whether a controller has filled the group for the binding as it is now."""
    return any(
        (condition.type, condition.status, condition.observed_generation)
        == ("Ready", "True", binding.metadata.generation)
        for condition in binding.status.conditions
    )


def began_by_trust(binding: Binding) -> bool:
    return any(condition.reason in (TRUSTED, REVOKED) for condition in binding.status.conditions)


def was_trusted(binding: Binding) -> bool:
    return any(condition.reason == TRUSTED for condition in binding.status.conditions)


def own_targets(wanted: Wanted, registered: Collection[Target]) -> set[Target]:
    """The registered targets that are the binding's pods or node ports. Its ledger is not believed."""
    return (wanted.resolution.targets.keys() | wanted.resolution.terminating).intersection(registered)


def borrowing_of(group: ForeignGroup, observed: Observed) -> Borrowing:
    binding = observed.wanted.binding
    if group.is_trusted:
        return Borrowing.TRUSTED
    has_targets = bool(own_targets(observed.wanted, observed.registered))
    if began_by_trust(binding):
        return Borrowing.REVOKED if has_targets else Borrowing.REFUSED
    return Borrowing.SERVING if has_targets or is_ready(binding) else Borrowing.REFUSED


def leaving(observed: Observed) -> Observed:
    """Returns what to plan from so that the binding's own targets go, and no others."""
    ours = own_targets(observed.wanted, observed.registered)
    wanted = Wanted(observed.wanted.binding, Resolution(terminating=ours))
    return Observed(wanted, observed.registered, observed.now, ours)
