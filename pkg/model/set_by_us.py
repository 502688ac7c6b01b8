"""The settings that we have given a resource, and that AWS would keep after their annotation has gone."""

from pkg.model.stack import Listener, LoadBalancer, TargetGroup
from pkg.model.state import State, StateKey, Stored

MUTUAL_TLS = "mutual_tls"  # its value is the mode


class Setting(Stored, frozen=True):
    values: tuple[str, ...]  # the one that is asked for, and the one before it while AWS may still have that
    owners: tuple[str, ...] = ()  # who asked for it


# By resource, and then by the key of an attribute or the name of a field.
SET_BY_US: StateKey[dict[str, dict[str, Setting]]] = StateKey("set", dict[str, dict[str, Setting]], {})


def balancer_place(balancer: LoadBalancer) -> str:
    return f"balancer:{balancer.id}"


def listener_place(balancer_id: str, listener: Listener) -> str:
    return f"listener:{balancer_id}:{listener.port}"


def group_place(group: TargetGroup) -> str:
    return f"group:{group.id}"


def is_set_by_us(state: State, place: str, name: str, live_value: str | None) -> bool:
    """Whether the value that AWS has is one that we gave it."""
    setting = SET_BY_US.get(state).get(place, {}).get(name)
    return setting is not None and live_value in setting.values
