"""The takeover guard: a stack that another controller deployed is not changed until its user has a say.

No list of the ways in which two controllers differ can be complete. So where our first plan for such a stack is not
empty, we write nothing and show the plan. The user accepts it with an annotation, or by editing the stack's objects.
"""

import hashlib
from collections.abc import Sequence

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build
from pkg.deploy.change import Change
from pkg.deploy.history import Hold
from pkg.deploy.observe.observed import Observed
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Secret, Service
from pkg.k8s.meta import STATUS_ANNOTATION, Object, seconds_of
from pkg.model.probes import describe_request, differences
from pkg.model.problems import ConfigError, Problems
from pkg.model.routing import Rule
from pkg.model.settings import Settings
from pkg.model.stack import Listener, LoadBalancer, Stack, TargetGroup
from pkg.model.state import Inheritance
from pkg.model.traffic import TrafficModel

_MOST_SHOWN = 3  # of the requests, and of the changes
_REMEDY = f'Edit it, or accept this with the annotation {own.ACCEPT_TAKEOVER.key()}: "true"'


def hold_for(changes: Sequence[Change], live: Stack, wanted: Stack) -> Hold | None:
    """Describes the changes and the requests that they affect. Returns None if there is nothing to hold."""
    shown = list(dict.fromkeys(str(change) for change in changes if not change.hidden))
    if not shown:
        return None
    requests: dict[str, None] = {}
    for balancer in live.load_balancers:
        old_model, new_model = (TrafficModel(stack, balancer_id=balancer.id) for stack in (live, wanted))
        for request, before, after in differences(old_model, new_model):
            requests[f"{describe_request(request)} gets {before} and would get {after}"] = None
    parts = [_first_few(list(requests)) or "no request would go elsewhere"] if live.load_balancers else []
    parts.append(f"it would {_first_few(shown)}")
    return Hold(changes, "; ".join(parts))


def _first_few(texts: Sequence[str]) -> str:
    more = [f"and {len(texts) - _MOST_SHOWN} more"] if len(texts) > _MOST_SHOWN else []
    return ", ".join([*texts[:_MOST_SHOWN], *more])


def event_message(hold: Hold) -> str:
    """The end of an event may be cut off, so the differences come last."""
    left = "Another controller deployed this, and lbc would build it otherwise, so it is left as it is"
    return f"{left}. {_REMEDY}. The differences: {hold.differences}."


def explained(hold: Hold) -> ConfigError:
    wrong = "another controller deployed this, and it is left as it is, because lbc would build it otherwise"
    return ConfigError(f"{wrong}: {hold.differences}", _REMEDY)


def inheritance_of(build: Build, observed: Observed) -> Inheritance:
    """Returns what to store while the stack is held, so that a later pass can notice an edit."""
    earlier = observed.state.inherited
    written_by_users = {ref: obj for ref, obj in observed.inputs.items() if obj and not isinstance(obj, Binding)}
    return Inheritance(
        since=earlier.since if earlier else observed.now,
        stack=_digest_of_stack(build.stack),
        inputs={str(ref): _digest_of_object(obj) for ref, obj in written_by_users.items()},
    )


def has_users_consent(build: Build, observed: Observed, inheritance: Inheritance, settings: Settings) -> bool:
    """Whether the user has accepted the takeover, or has edited what the stack is built from."""
    if settings.takeover == "apply":
        return True
    # To delete one of a stack's objects is an edit too, whenever it was done.
    if any(obj.deleting or Reader(obj, Problems()).value(own.ACCEPT_TAKEOVER) for obj in build.objects()):
        return True
    earlier = observed.state.inherited
    # Both must have changed: a new label changes only an input, and a new certificate in ACM only the result.
    if earlier is None or earlier.stack == inheritance.stack:
        return False
    if earlier.stack and not earlier.stack.startswith(_MODEL):
        return False  # another release made that digest, so we cannot tell whether the result has changed
    return _has_an_input_changed(build, observed, earlier, inheritance)


def _has_an_input_changed(build: Build, observed: Observed, earlier: Inheritance, now: Inheritance) -> bool:
    for ref, obj in observed.inputs.items():
        name = str(ref)
        if name in earlier.inputs:
            if earlier.inputs[name] != now.inputs.get(name):
                return True
        elif obj and name in now.inputs:
            # A build that ends early reads fewer objects, so one that is new to us may have been there all along.
            has_joined = ref in build.standings or (ref in build.members and bool(earlier.stack))
            if has_joined or seconds_of(obj.metadata.creation_timestamp) >= int(earlier.since):
                return True
    return False


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


# A stack's digest depends on the fields of its types, so it starts with a digest of those.
_MODEL = _digest([part.__struct_fields__ for part in (Stack, LoadBalancer, Listener, Rule, TargetGroup)])[:4] + ":"


def _digest_of_stack(stack: Stack | None) -> str:
    if stack is None:
        return ""
    rules = (rule for listener in stack.listeners() for rule in (*listener.rules, listener.default_rule))
    return _MODEL + _digest((stack, [rule.client_secret.digest for rule in rules if rule.client_secret]))


def _digest_of_object(obj: Object) -> str:
    """It must stay the same when a later release reads more fields, or an upgrade would pass for an edit."""
    meta = obj.metadata
    not_edits = STATUS_ANNOTATION, own.PAUSED.key(), own.MEMBER_OF.key(), own.RESYNC.key()
    annotations = sorted((key, value) for key, value in meta.annotations.items() if key not in not_edits)
    parts: list[object] = [meta.uid, meta.generation, sorted(meta.labels.items()), annotations]
    # These two kinds have no generation.
    if isinstance(obj, Secret):
        parts.append(meta.resource_version)
    elif isinstance(obj, Service):
        spec = obj.spec
        parts += [(port.name, port.port, port.protocol, port.target_port, port.node_port) for port in spec.ports]
        parts += [spec.type, spec.ip_families, spec.load_balancer_source_ranges, spec.external_traffic_policy]
    return _digest(parts)
