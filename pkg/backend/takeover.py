"""The takeover guard for bindings: what serves when we first meet one of upstream's is not cut. This is pure.

No list of the ways in which two controllers differ can be complete, so the guard looks at what is in AWS. It holds

- a node rule that admits traffic or health checks to one of the binding's targets, and that no binding asks for;
- a healthy target that the binding does not ask for, if upstream's checkpoint shows that it is no pod that has left.

What is held is stored in the annotation `lbc/inherited`, until the binding is edited or the takeover is accepted.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import msgspec

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.backend import checkpoint
from pkg.backend.observed import InheritedRules, Observed, Wanted
from pkg.k8s.bindings import Binding
from pkg.model.problems import Problems
from pkg.model.settings import Settings
from pkg.model.stack import Permission, Target
from pkg.model.targets import parse_targets

_MOST_SHOWN = 3
REMEDY = f'Edit the binding, or accept this with its annotation {own.ACCEPT_TAKEOVER.key()}: "true"'

NodeRule = tuple[str, Permission]  # the security group, and what it admits


@dataclass(frozen=True)
class Inheritance:
    """What the takeover guard holds for one binding."""

    targets: frozenset[Target] = frozenset()  # no endpoint names these
    endpoints: frozenset[Target] = (
        frozenset()
    )  # ready endpoints of pods that are not ready; each goes with its endpoint
    node_rules: frozenset[NodeRule] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.targets or self.endpoints or self.node_rules)

    @property
    def wrong(self) -> str:
        """What is held, for the binding's Warning."""
        changes = [f"revoke {rule} on {group}" for group, rule in sorted(self.node_rules)]
        changes += [f"deregister {target}" for target in sorted(self.targets | self.endpoints)]
        more = f" and {len(changes) - _MOST_SHOWN} more" if len(changes) > _MOST_SHOWN else ""
        return (
            "Another controller left something serving that this binding does not ask for. "
            f"The takeover guard holds: {', '.join(changes[:_MOST_SHOWN])}{more}"
        )


class _Stored(msgspec.Struct, rename="camel", omit_defaults=True):
    generation: int  # of the binding
    targets: list[str] = []
    endpoints: list[str] = []
    node_rules: list[tuple[str, str, int, int, str]] = []  # group, protocol, first and last port, source


def is_accepted(binding: Binding, settings: Settings) -> bool:
    return settings.takeover == "apply" or Reader(binding, Problems()).value(own.ACCEPT_TAKEOVER)


def upstream_is_at_rest(wanted: Wanted) -> bool:
    """Whether upstream has finished with the present endpoints, and so would leave the group as it is."""
    resolution = wanted.resolution
    backends = resolution.targets | resolution.ready_without_containers
    return resolution.service is not None and checkpoint.matches(wanted.binding, backends, wanted.server_ids)


def inheritance_of(observed: Observed, unwanted: Collection[Target], settings: Settings) -> Inheritance:
    """What is held in this pass. `unwanted` are the targets that would otherwise be deregistered."""
    binding = observed.wanted.binding
    if is_accepted(binding, settings):
        return Inheritance()
    ready_endpoints = observed.wanted.resolution.ready_without_containers.keys()
    inheritance = _found_at_first_sight(observed, unwanted) if observed.is_first_sight else stored(binding)
    return Inheritance(
        inheritance.targets.intersection(unwanted) - observed.wanted.resolution.terminating,
        # An undecided one is not unwanted just now, and is still held once it is.
        inheritance.endpoints & (ready_endpoints | observed.wanted.resolution.undecided),
        inheritance.node_rules,
    )


def _found_at_first_sight(observed: Observed, unwanted: Collection[Target]) -> Inheritance:
    binding = observed.wanted.binding
    if binding.status.observed_generation not in (0, binding.metadata.generation):
        return Inheritance()  # it has been edited since upstream finished with it
    serving: frozenset[Target] = frozenset()
    if upstream_is_at_rest(observed.wanted):
        serving = frozenset(
            target for target, health in observed.health.items() if health.healthy and target in unwanted
        )
    endpoints = serving.intersection(observed.wanted.resolution.ready_without_containers)
    return Inheritance(serving - endpoints, endpoints, _rules_in_use(observed.inherited_rules))


def _rules_in_use(inherited: InheritedRules) -> frozenset[NodeRule]:
    """The rules that admit a port in use, where no rule that is asked for admits it from the same source."""
    in_use = set()
    for group, rule in inherited.unasked:
        for port in inherited.ports_in_use.get(group, ()):
            request = Permission(rule.protocol, port, port, rule.source)
            if rule.covers(request) and not is_covered(request, inherited.asked):
                in_use.add((group, rule))
    return frozenset(in_use)


def is_covered(rule: Permission, by_rules: Iterable[Permission]) -> bool:
    return any(other.covers(rule) for other in by_rules)


def stored(binding: Binding) -> Inheritance:
    """What the annotation says is held. One that cannot be read, or is older than an edit, holds nothing."""
    try:
        record = msgspec.json.decode(binding.metadata.annotations.get(own.INHERITED.key(), ""), type=_Stored)
    except msgspec.DecodeError:
        return Inheritance()
    if record.generation != binding.metadata.generation:
        return Inheritance()
    return Inheritance(
        frozenset(parse_targets(record.targets)),
        frozenset(parse_targets(record.endpoints)),
        frozenset((rule[0], Permission(*rule[1:])) for rule in record.node_rules),
    )


def annotation_for(binding: Binding, inheritance: Inheritance) -> dict[str, str | None]:
    """The annotation that stores what is held. None as its value removes it."""
    if not inheritance:
        return {own.INHERITED.key(): None}
    record = _Stored(
        binding.metadata.generation,
        sorted(map(str, inheritance.targets)),
        sorted(map(str, inheritance.endpoints)),
        sorted(
            (group, rule.protocol, rule.from_port, rule.to_port, rule.source) for group, rule in inheritance.node_rules
        ),
    )
    return {own.INHERITED.key(): msgspec.json.encode(record).decode()}
