"""Field by field: how a live resource differs from the wanted one. What is None in the wanted one is not compared."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from pkg.deploy.plan import FieldChange
from pkg.model.routing import Action, Actions, FixedResponse, Forward, Rule
from pkg.model.settings import Settings
from pkg.model.stack import LEGACY_CLUSTER_TAG, Listener, LoadBalancer, MutualTls, SecurityGroup, StackId, TargetGroup

Fields = tuple[FieldChange, ...]
_LEGACY_TAGS = ("cluster-name", "namespace", "ingress-name", "service-name", "service-port")


class Tagger:
    """The tags that a resource should have: the wanted ones, ours, and those that are not ours to remove."""

    def __init__(self, stack_id: StackId, settings: Settings) -> None:
        self._stack_id, self._cluster = stack_id, settings.cluster_name
        self._tags_routing = settings.enabled("ListenerRulesTagging")
        self._kept = {*settings.external_managed_tags, LEGACY_CLUSTER_TAG, f"kubernetes.io/cluster/{self._cluster}"}
        self._kept |= {f"kubernetes.io/{name}" for name in _LEGACY_TAGS}

    def tags(self, wanted: dict[str, str], resource_id: str, live: dict[str, str]) -> dict[str, str]:
        kept = {key: value for key, value in live.items() if key in self._kept or key.startswith("aws:")}
        return kept | wanted | self._stack_id.tags(self._cluster, resource_id)

    def routing_tags(self, wanted: dict[str, str], resource_id: str, live: dict[str, str]) -> dict[str, str]:
        return self.tags(wanted, resource_id, live) if self._tags_routing else live


def differing(live: Any, wanted: Any, names: Iterable[str]) -> Fields:
    found = (FieldChange(name, getattr(live, name), getattr(wanted, name)) for name in names)
    return tuple(field for field in found if field.new is not None and field.old != field.new)


def _attributes(live: dict[str, str] | None, wanted: dict[str, str] | None) -> Fields:
    new = {key: value for key, value in (wanted or {}).items() if (live or {}).get(key) != value}
    return (FieldChange("attributes", {key: (live or {}).get(key) for key in new}, new),) if new else ()


def _same_action(live: Action, wanted: Action) -> bool:
    if isinstance(live, Forward) and isinstance(wanted, Forward):
        same_time = not wanted.sticky or wanted.sticky_seconds in (None, live.sticky_seconds)
        return sorted(live.targets) == sorted(wanted.targets) and live.sticky == wanted.sticky and same_time
    if isinstance(live, FixedResponse) and isinstance(wanted, FixedResponse):
        same_body = (live.message_body or "") == (wanted.message_body or "")
        return live.status_code == wanted.status_code and same_body and wanted.content_type in (None, live.content_type)
    return live == wanted


def same_actions(live: Actions, wanted: Actions) -> bool:
    return len(live) == len(wanted) and all(map(_same_action, live, wanted))


def rule_fields(live: Rule, wanted: Rule) -> Fields:
    """Those that decide what becomes of a request."""
    fields = (
        [] if same_actions(live.actions, wanted.actions) else [FieldChange("actions", live.actions, wanted.actions)]
    )
    if set(live.transforms) != set(wanted.transforms):
        fields.append(FieldChange("transforms", live.transforms, wanted.transforms))
    return tuple(fields)


def listener_fields(live: Listener, wanted: Listener) -> Fields:
    """Those that ModifyListener sets."""
    if wanted.mutual_tls and wanted.mutual_tls.mode != "verify":
        wanted = replace(wanted, mutual_tls=MutualTls(wanted.mutual_tls.mode))
    fields = differing(live, wanted, ("protocol", "certificate", "ssl_policy", "alpn_policy", "mutual_tls"))
    if same_actions(live.default_actions, wanted.default_actions):
        return fields
    return *fields, FieldChange("default_actions", live.default_actions, wanted.default_actions)


def common_fields(live: Listener | TargetGroup | LoadBalancer, wanted: Listener | TargetGroup | LoadBalancer) -> Fields:
    return *differing(live, wanted, ["tags"]), *_attributes(live.attributes, wanted.attributes)


def group_fields(live: TargetGroup, wanted: TargetGroup) -> Fields:
    check = differing(live.health_check, wanted.health_check, wanted.health_check.__struct_fields__)
    old, new = {field.name: field.old for field in check}, {field.name: field.new for field in check}
    return *([FieldChange("health_check", old, new)] if check else []), *common_fields(live, wanted)


def _subnets_differ(live: LoadBalancer, wanted: LoadBalancer) -> bool:
    """AWS cannot change the IPv4 address in a subnet, and can set an IPv6 one only with the address type."""
    present = {mapping.subnet_id: mapping for mapping in live.subnets}
    if present.keys() != {mapping.subnet_id for mapping in wanted.subnets}:
        return True
    return any(
        mapping.source_nat_ipv6_prefix not in (None, "auto_assigned", present[mapping.subnet_id].source_nat_ipv6_prefix)
        or (mapping.ipv6_address and live.ip_address_type == "ipv4")
        for mapping in wanted.subnets
    )


def balancer_fields(live: LoadBalancer, wanted: LoadBalancer) -> Fields:
    settings = ("security_groups", "private_link_rules", "source_nat", "ip_address_type", "capacity")
    fields = [*differing(live, wanted, (*settings, "wafv2_acl", "waf_acl", "shield")), *common_fields(live, wanted)]
    if _subnets_differ(live, wanted):
        fields.append(FieldChange("subnets", live.subnets, wanted.subnets))
    if live.ipam_pool != wanted.ipam_pool:
        fields.append(FieldChange("ipam_pool", live.ipam_pool, wanted.ipam_pool))
    return tuple(fields)


def permission_field(live: SecurityGroup, wanted: SecurityGroup) -> Fields:
    old, new = sorted(live.permissions), sorted(wanted.permissions)
    return (FieldChange("permissions", old, new),) if old != new else ()
