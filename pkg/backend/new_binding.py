"""A new binding removes no foreign target until one of its own is healthy. These functions are pure.

A target group may serve from machines outside the cluster, and a binding with a mistake must not empty it. A binding
is new from the moment that we add its finalizer, so one that upstream has reconciled is not. While it is new, the
annotation `lbc/own-targets` lists what it has registered. By that a new leader knows that it is new, and which targets
are foreign.
"""

from collections.abc import Collection

from pkg.annotations import own
from pkg.backend.observed import Observed
from pkg.k8s.bindings import BINDING_FINALIZER, Binding
from pkg.model.stack import Target
from pkg.model.targets import parse_targets


def first_annotations(binding: Binding, known_targets: Collection[Target] | None) -> dict[str, str]:
    """The annotations that are written together with the finalizer. `known_targets` is None for an unread group."""
    if BINDING_FINALIZER in binding.metadata.finalizers:
        return {}
    if binding.stack and known_targets is not None and not known_targets:
        return {}  # its stack has just made the group, so nothing foreign is there
    return {own.OWN_TARGETS.key(): ""}


def recorded_targets(binding: Binding) -> set[Target] | None:
    """The targets that a new binding has registered, or None if it is not new."""
    text = binding.metadata.annotations.get(own.OWN_TARGETS.key())
    return None if text is None else parse_targets(text.split(","))


def serving_candidates(observed: Observed) -> set[Target]:
    """The binding's own registered targets, of which one must become healthy."""
    resolution = observed.wanted.resolution
    return (resolution.selected() | resolution.undecided) & observed.registered.keys()


def own_targets_while_new(observed: Observed) -> set[Target] | None:
    """The registered targets that are the binding's own. None if it is not new, or one of them is healthy now."""
    recorded = recorded_targets(observed.wanted.binding)
    if recorded is None:
        return None
    healthy = {target for target, health in observed.health.items() if health.healthy}
    if not observed.health_may_be_old and not healthy.isdisjoint(serving_candidates(observed)):
        return None
    resolution = observed.wanted.resolution
    # An endpoint with no pod stands for a machine that somebody else has registered.
    in_cluster = (resolution.listed - resolution.without_pod) | resolution.terminating | resolution.targets.keys()
    return (recorded | in_cluster) & observed.registered.keys()


def annotation_for(own_targets: Collection[Target] | None) -> dict[str, str | None]:
    """The annotation that records these targets. None as its value removes it."""
    text = None if own_targets is None else ",".join(sorted(map(str, own_targets)))
    return {own.OWN_TARGETS.key(): text}
