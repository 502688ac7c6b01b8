"""The last look at a built stack: settings that cannot take effect, and quotas that are nearly used up."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.building.quotas import NEAR_QUOTA, quota_usage, where_it_goes
from pkg.k8s.meta import Object
from pkg.model.guests import awaited_on
from pkg.model.owner import owned_by
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import LoadBalancer, Stack, TargetGroup


def review(context: Context, stack: Stack, objects: Sequence[Object], problems: Problems) -> Stack:
    """Returns the stack without what flags have switched off, and warns the objects."""
    existing = context.facts.existing(stack.id)
    balancers = []
    notes: list[tuple[str, ConfigError]] = []
    for balancer in stack.load_balancers:
        off = dict(_switched_off(context, balancer))
        notes += [
            (name, ConfigError(f"it has no effect, since {why}", "Change that, or remove it"))
            for name, why in off.items()
        ]
        if (live := existing.balancer(balancer.id)) and live.scheme == balancer.scheme:
            notes += _fixed_at_creation(live, balancer)
        for owner, reason in () if context.waits else awaited_on(balancer):  # a plan shows no other sign of these
            problems.warn(owner, "deployment", f"it waits for {reason}", "Run `lbc explain` in that cluster")
        unmanaged: dict[str, Any] = dict.fromkeys(off)
        balancers.append(replace(balancer, **unmanaged))
    for usage in quota_usage(stack):
        if usage.ratio >= NEAR_QUOTA:
            wrong = f"the load balancer needs {usage.used} {usage.quota}, and AWS's default quota is {usage.default}"
            wrong += where_it_goes(stack, usage.quota)
            notes.append(("quota", ConfigError(wrong, "Have the quota raised, or move some to another load balancer")))
    for obj in objects:
        for field, note in notes:
            problems.warn(obj.ref, field, note.wrong, note.remedy)
    for group in stack.target_groups:
        if lost := _lost_name(group, existing):
            for owner in owned_by(group.owner) or [obj.ref for obj in objects]:
                problems.warn(owner, "targetGroupName", lost.wrong, lost.remedy)
    return replace(stack, load_balancers=tuple(balancers))


def _lost_name(group: TargetGroup, existing: Stack) -> ConfigError | None:
    """Returns why a target group does not get the name that its user has chosen, if it does not."""
    if not group.name_is_chosen:
        return None
    names = [live.name for live in existing.target_groups if live.can_be(group)]
    if group.name in names:
        return None
    if names:
        wrong = f"a target group cannot be renamed, so it stays {names[0]}, and is not called {group.name}"
    elif any(live.name == group.name for live in existing.target_groups):
        wrong = f"the target group {group.name} serves until its replacement does, so that gets another name"
    else:
        return None
    return ConfigError(wrong, "Choose a new name together with a change that replaces the group, or accept its name")


def _switched_off(context: Context, balancer: LoadBalancer) -> Iterator[tuple[str, str]]:
    """Yields each field of the load balancer that is set but cannot take effect, and why."""
    settings = context.settings
    if balancer.capacity is not None and not settings.enabled("LBCapacityReservation"):
        yield "capacity", "the feature gate LBCapacityReservation is off"
    if balancer.wafv2_acl is not None and not settings.enable_wafv2:
        yield "wafv2_acl", "--enable-wafv2 is false"
    if balancer.waf_acl is not None and not settings.enable_waf:
        yield "waf_acl", "--enable-waf is false"
    if balancer.shield is not None and not settings.enable_shield:
        yield "shield", "--enable-shield is false"
    elif balancer.shield is not None and not context.facts.shield_subscribed():
        yield "shield", "the account has no Shield Advanced subscription"


def _fixed_at_creation(live: LoadBalancer, wanted: LoadBalancer) -> Iterator[tuple[str, ConfigError]]:
    """Yields each field that is to change although AWS fixes it at creation."""
    remedy = "Change it back, or move to a new load balancer"
    if wanted.name != live.name and wanted.name_is_chosen:
        yield "name", ConfigError(f"a load balancer cannot be renamed, so it stays {live.name}", remedy)
    if wanted.customer_owned_pool != live.customer_owned_pool:
        yield "customer_owned_pool", ConfigError("it counts only when the load balancer is created", remedy)
    placed = {mapping.subnet_id: mapping for mapping in live.subnets}
    for mapping in wanted.subnets:
        present = placed.get(mapping.subnet_id, mapping)
        new_allocation = mapping.allocation_id and mapping.allocation_id != present.allocation_id
        new_address = mapping.private_ipv4_address and mapping.private_ipv4_address != present.private_ipv4_address
        if new_allocation or new_address:
            yield "subnets", ConfigError(f"AWS cannot change the address in {mapping.subnet_id}", remedy)
