"""Joins what AWS says of a target group's targets with the pods that its Service selects."""

from collections.abc import Mapping

from pkg.deploy.observe.observed import GroupHealth
from pkg.k8s.bindings import Binding
from pkg.model.selection import Selection
from pkg.model.stack import Target
from pkg.model.targets import Health


def group_health(
    health: Mapping[Target, Health], binding: Binding | None, selection: Selection, *, is_ours: bool
) -> GroupHealth:
    """`is_ours` says that the group is one of the stack's own, and not one that a user has named by its ARN."""
    service, selected, may_be_more = selection
    # An ALB often answers an NLB's check with 404. As the only target of its group, it gets the requests all the same.
    fails_open = any(target.id.startswith("arn:") and state.state == "unhealthy" for target, state in health.items())
    # Other clusters, or whoever fills a group that has no binding, decide for themselves what belongs in it.
    any_is_own = binding is None or binding.spec.multi_cluster_target_group
    own = [state for target, state in health.items() if state.registered and (any_is_own or target in selected)]
    awaits_binding = binding is None and is_ours
    serving = (pod for target, pod in selected.items() if pod and target in health and health[target].healthy)
    return GroupHealth(
        healthy=fails_open or any(state.may_serve for state in health.values()),
        ready=fails_open or any(state.healthy for state in own),
        failing=any(state.state == "unhealthy" for state in own),
        registered=bool(own),
        registering=bool(own) and all(state.registering for state in own),
        unused=bool(own) and all(state.state == "unused" for state in own),
        expects_targets=bool(selected or own) or may_be_more or awaits_binding,
        draining=any(state.draining for state in health.values()),
        ports=frozenset(target.port for target, state in health.items() if state.registered),
        service=service,
        serving_pods=tuple(serving),
    )
