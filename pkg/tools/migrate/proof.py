"""Every request and setting in which the stack of some Ingresses differs from that of their Gateway."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pkg.gateway.balancer import PRESERVE_HOST
from pkg.k8s.meta import Json
from pkg.model.certificate import Certificate
from pkg.model.overlap import shadowed
from pkg.model.owner import Owner
from pkg.model.routing import FixedResponse, Forward, Rule, groups_of
from pkg.model.stack import Listener, LoadBalancer, Stack, TargetGroup, is_reference, reference
from pkg.tools.migrate.objects import ORIGIN_TAG
from pkg.tools.migrate.world import DISCOVERED, World
from pkg.tools.plan.backends import Backends, ServiceBackend
from pkg.tools.plan.impact import impacts
from pkg.tools.plan.models import PodGuess, StackModels
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.requests import rows_of

_ADD_ONS = "capacity", "wafv2_acl", "waf_acl", "shield"
_OF_BALANCER = "scheme", "ip_address_type", "tags", "ipam_pool", "customer_owned_pool", *_ADD_ONS
_OF_GROUP = "target_type", "protocol", "protocol_version", "ip_address_type", "control_port", "attributes", "tags"
Settings = dict[str, Any]


class Proof:
    def __init__(self, world: World) -> None:
        self._backends = Backends(world.caches, [], complete=False)
        self._pods = PodGuess(self._backends, self._backends)

    def differing_requests(self, old: Stack, new: Stack) -> list[Json]:
        models = StackModels(old, new, self._pods, None, in_place=False)
        differences = []
        for balancer_id in models.balancer_ids:
            differences += impacts(models.model(balancer_id, after=False), models.model(balancer_id, after=True))
        return rows_of(stack_label(old.id), differences)

    def differing_settings(self, old: Stack, new: Stack, ingress_of: Mapping[Owner, Owner]) -> Iterator[Json]:
        """Yields each setting that differs.

        `ingress_of` has the Ingress that each route comes from. One target group of an Ingress can become several, one
        for each route.
        """
        before = self._parts(old, {})
        after = self._parts(new, ingress_of)
        for part in sorted(before.keys() | after.keys()):
            if part not in before or part not in after:
                yield {
                    "name": part,
                    "old": "it exists" if part in before else None,
                    "new": None if part in before else "it exists",
                }
                continue
            for name in sorted({name for settings in (*before[part], *after[part]) for name in settings}):
                old_value = before[part][0].get(name)
                new_values = [settings.get(name) for settings in after[part]]
                if changed := [value for value in new_values if value != old_value]:
                    yield {"name": f"{part}: {name}", "old": old_value, "new": changed[0]}

    def _parts(self, stack: Stack, ingress_of: Mapping[Owner, Owner]) -> dict[str, list[Settings]]:
        parts: dict[str, list[Settings]] = {}
        reached = _groups_in_use(stack)
        for balancer in stack.load_balancers:
            noun = "the ALB" if balancer.type == "application" else "the NLB in front"
            parts[noun] = [_of_balancer(balancer)]
            for listener in balancer.listeners if balancer.type == "application" else ():
                parts[f"the listener {listener.protocol} {listener.port}"] = [_of_listener(listener, stack)]
        for certificate in stack.of(Certificate):
            parts[f"the certificate that the controller keeps for {', '.join(certificate.names)}"] = [{}]
        for group in stack.target_groups:
            if group.binding and reference(group.id) in reached:
                backend = self._backends.name(ServiceBackend.of(group.binding.namespace, group.binding.spec))
                name = f"the target group of {backend} for {ingress_of.get(group.owner, group.owner)}"
                parts.setdefault(name, []).append(_of_group(group))
        return parts


def _reachable_rules(listener: Listener) -> list[Rule]:
    unreachable = {id(rule) for rule, _ in shadowed(listener.rules)}
    return [rule for rule in (*listener.rules, listener.default_rule) if id(rule) not in unreachable]


def _groups_in_use(stack: Stack) -> set[str]:
    return {
        group
        for listener in stack.listeners()
        for rule in _reachable_rules(listener)
        for group in groups_of(rule.actions)
    }


def _flat(settings: Settings) -> Settings:
    """Flattens nested settings to dotted names.

    Empty ones are dropped: on a new load balancer, off and unmanaged are the same.
    """
    flat: Settings = {}
    for name, value in msgspec.to_builtins(settings).items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in value.items() if key != ORIGIN_TAG and inner is not None}
        elif value:
            flat[name] = value
    return flat


def _of_balancer(balancer: LoadBalancer) -> Settings:
    return _flat(
        {name: getattr(balancer, name) for name in _OF_BALANCER}
        | {
            "attributes": {PRESERVE_HOST: "false"} | (balancer.attributes or {}),  # with AWS's default
            "name": balancer.name_is_chosen and balancer.name,
            "subnets": sorted(mapping.subnet_id for mapping in balancer.subnets),
            "security_groups": sorted(balancer.security_groups),
        }
    )


def _of_listener(listener: Listener, stack: Stack) -> Settings:
    """Returns a listener's settings, and those of its rules that the traffic model does not show."""
    rules, default = _reachable_rules(listener), listener.certificate or ""
    actions = [rule.actions[-1] for rule in rules]
    permissions = (rule for group in stack.security_groups for rule in group.permissions)
    return _flat(
        {
            "sources": sorted(rule.source for rule in permissions if rule.from_port == listener.port),
            "certificates": sorted(arn for arn in listener.certificates if not is_reference(arn)),
            "default_certificate": "" if default.startswith(DISCOVERED) or is_reference(default) else default,
            "ssl_policy": listener.ssl_policy,
            "mutual_tls": listener.mutual_tls if listener.mutual_tls and listener.mutual_tls.mode == "verify" else None,
            "passes_client_certificates": listener.mutual_tls and listener.mutual_tls.mode == "passthrough",
            "attributes": listener.attributes,
            "sticky_seconds": sorted(
                {str(action.sticky_seconds) for action in actions if isinstance(action, Forward) and action.sticky}
            ),
            "content_types": sorted(
                {action.content_type or "text/plain" for action in actions if isinstance(action, FixedResponse)}
                - {"text/plain"}
            ),
            "rewrites": sorted(
                {
                    f"{rewrite.regex} to {rewrite.replace}"
                    for rule in rules
                    for transform in rule.transforms
                    for rewrite in transform.rewrites
                }
            ),
        }
    )


def _of_group(group: TargetGroup) -> Settings:
    assert group.binding
    binding = group.binding.spec
    return _flat(
        {name: getattr(group, name) for name in _OF_GROUP}
        | {
            "health_check": msgspec.structs.asdict(group.health_check),
            "node_selector": binding.node_selector,
            "multi_cluster": binding.multi_cluster_target_group,
            "node_rules": binding.networking is not None,
        }
    )
