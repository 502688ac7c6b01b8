"""The takeover guard: a stack that another controller deployed is not changed until its user has a say.

No list of the ways in which two controllers differ can be complete. So where our first plan for such a stack is not
empty, we write nothing and show the plan. Everything here is pure; the deployer does the reading and the storing.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build
from pkg.deploy.plan.change import Change
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Secret, Service
from pkg.k8s.meta import STATUS_ANNOTATION, Object, Ref, seconds_of
from pkg.model.probes import describe_request, differences
from pkg.model.problems import ConfigError, Problems
from pkg.model.settings import Settings
from pkg.model.stack import Stack
from pkg.model.state import Inheritance
from pkg.model.traffic import TrafficModel

_MOST_SHOWN = 3  # of the requests, and of the changes
REMEDY = f'Edit it, or accept this with the annotation {own.ACCEPT_TAKEOVER.key()}: "true"'


@dataclass(frozen=True)
class Hold:
    changes: Sequence[Change]
    differences: str  # in words

    @property
    def message(self) -> str:
        """For an event, whose end may be cut off. So the differences come last."""
        left = "Another controller deployed this, and lbc would build it otherwise, so it is left as it is"
        return f"{left}. {REMEDY}. The differences: {self.differences}."

    @property
    def fault(self) -> ConfigError:
        wrong = "another controller deployed this, and it is left as it is, because lbc would build it otherwise"
        return ConfigError(f"{wrong}: {self.differences}", REMEDY)


def hold_for(changes: Sequence[Change], live: Stack, wanted: Stack) -> Hold | None:
    shown = list(dict.fromkeys(str(change) for change in changes if not change.hidden))
    if not shown:
        return None
    requests = dict.fromkeys(
        f"{describe_request(request)} gets {before} and would get {after}"
        for balancer in live.load_balancers
        for request, before, after in differences(
            TrafficModel(live, balancer_id=balancer.id), TrafficModel(wanted, balancer_id=balancer.id)
        )
    )
    parts = [_first(list(requests)) or "no request would go elsewhere"] if live.load_balancers else []
    parts.append(f"it would {_first(shown)}")
    return Hold(changes, "; ".join(parts))


def _first(texts: Sequence[str]) -> str:
    more = [f"and {len(texts) - _MOST_SHOWN} more"] if len(texts) > _MOST_SHOWN else []
    return ", ".join([*texts[:_MOST_SHOWN], *more])


def is_accepted(build: Build, settings: Settings) -> bool:
    """To delete one of a stack's objects is an edit too, whenever it was done."""
    return settings.takeover == "apply" or any(
        obj.deleting or Reader(obj, Problems()).value(own.ACCEPT_TAKEOVER) for obj in build.objects()
    )


def inheritance_of(build: Build, inputs: Mapping[Ref, Object | None], since: float) -> Inheritance:
    """`inputs` are the objects that the builder read, or has read before."""
    digests = {str(ref): _as_written(obj) for ref, obj in inputs.items() if obj and not isinstance(obj, Binding)}
    return Inheritance(since, _as_built(build.stack), digests)


def was_edited(before: Inheritance, now: Inheritance, build: Build, inputs: Mapping[Ref, Object | None]) -> bool:
    """Both must have changed: a new label changes only an input, and a new certificate in ACM only the result."""
    if before.stack == now.stack:
        return False
    for ref, obj in inputs.items():
        name = str(ref)
        if name in before.inputs:
            if before.inputs[name] != now.inputs.get(name):
                return True
        elif obj and name in now.inputs:
            # A build that ends early reads fewer objects, so one that is new to us may have been there all along.
            has_joined = ref in build.standings or (ref in build.members and bool(before.stack))
            if has_joined or seconds_of(obj.metadata.creation_timestamp) >= int(before.since):
                return True
    return False


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _as_built(stack: Stack | None) -> str:
    if stack is None:
        return ""
    rules = (rule for listener in stack.listeners() for rule in (*listener.rules, listener.default_rule))
    return _digest((stack, [rule.client_secret.digest for rule in rules if rule.client_secret]))


def _as_written(obj: Object) -> str:
    """It must stay the same when a later release reads more fields, or an upgrade would pass for an edit."""
    meta = obj.metadata
    no_edits = STATUS_ANNOTATION, own.PAUSED.key(), own.MEMBER_OF.key()
    annotations = sorted(item for item in meta.annotations.items() if item[0] not in no_edits)
    parts: list[object] = [meta.uid, meta.generation, sorted(meta.labels.items()), annotations]
    # These two kinds have no generation.
    if isinstance(obj, Secret):
        parts.append(meta.resource_version)
    elif isinstance(obj, Service):
        spec = obj.spec
        parts += [(one.name, one.port, one.protocol, one.target_port, one.node_port) for one in spec.ports]
        parts += [spec.type, spec.ip_families, spec.load_balancer_source_ranges, spec.external_traffic_policy]
    return _digest(parts)
