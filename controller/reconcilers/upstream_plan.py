"""A built stack in the format of upstream's plan annotations, which its migration console reads."""

from typing import Any

import msgspec

from pkg.aws.rule_codec import encode_actions, encode_conditions, encode_transforms, fields_of
from pkg.gateway.balancer import PRESERVE_HOST
from pkg.k8s.meta import Json
from pkg.model.routing import Actions, Forward, Oidc, Rule
from pkg.model.stack import (
    BACKEND_GROUP,
    BindingTemplate,
    Listener,
    LoadBalancer,
    SecurityGroup,
    Stack,
    TargetGroup,
    is_reference,
    reference,
)

_BALANCER = "AWS::ElasticLoadBalancingV2::LoadBalancer"
_LISTENER = "AWS::ElasticLoadBalancingV2::Listener"
_RULE = "AWS::ElasticLoadBalancingV2::ListenerRule"
_GROUP = "AWS::ElasticLoadBalancingV2::TargetGroup"
_SECURITY_GROUP = "AWS::EC2::SecurityGroup"
_BINDING = "K8S::ElasticLoadBalancingV2::TargetGroupBinding"
_REDACTED = "[REDACTED]"
# Its keys are those of AWS's API with a small first letter, except for these.
_SPELLINGS = {
    "AllocationId": "allocationID",
    "AuthenticateOidcConfig": "authenticateOIDCConfig",
    "ClientId": "clientID",
    "IPv6Address": "ipv6Address",
    "SourceIpConfig": "sourceIPConfig",
    "SubnetId": "subnetID",
    "UserPoolArn": "userPoolARN",
    "UserPoolClientId": "userPoolClientID",
}
_SOURCES = {"pl-": ("prefixLists", "listID"), "sg-": ("userIDGroupPairs", "groupID")}


def upstream_plan(stack: Stack) -> Json:
    resources: dict[str, Json] = {}

    def add(kind: str, resource_id: str, spec: Json) -> None:
        given = {key: value for key, value in spec.items() if value not in (None, "", [], (), {})}
        resources.setdefault(kind, {})[resource_id] = {"spec": given}

    for security_group in stack.security_groups:
        add(_SECURITY_GROUP, security_group.id, _security_group(security_group))
    for balancer in stack.load_balancers:
        add(_BALANCER, balancer.id, _balancer(balancer))
        for listener in balancer.listeners:
            add(_LISTENER, listener.id, _listener(balancer, listener))
            for priority, rule in enumerate(listener.rules, 1):
                add(_RULE, f"{listener.port}:{priority}", _rule(listener, priority, rule))
    for group in stack.target_groups:
        add(_GROUP, group.id, _target_group(group))
        if group.binding:
            add(_BINDING, group.id, _binding(group, group.binding))
    return {"id": stack.id.name, "resources": resources}


def _link(value: str, kind: str, field: str) -> object:
    """Returns the plan's pointer to a resource of the stack. An ARN or an id stands for itself."""
    if value == BACKEND_GROUP:
        return "the shared backend security group"
    return {"$ref": f"#/resources/{kind}/{value.partition(':')[2]}/status/{field}"} if is_reference(value) else value


def _respelt(value: Any) -> Any:
    """Returns a value of AWS's API with its keys spelt as upstream's plan has them."""
    if isinstance(value, list | tuple):
        return [_respelt(element) for element in value]
    if not isinstance(value, dict):
        return value
    respelt = {}
    for key, nested in value.items():
        if key in ("Order", "UseExistingClientSecret"):
            continue
        spelling = _SPELLINGS.get(key, key[:1].lower() + key[1:])
        respelt[spelling] = nested if key.endswith("ExtraParams") else _respelt(nested)  # those keys are the user's
    return respelt


def _pairs(attributes: dict[str, str] | None) -> list[Json]:
    return [{"key": key, "value": value} for key, value in sorted((attributes or {}).items())]


def _without_migration_default(attributes: dict[str, str]) -> dict[str, str]:
    """A migrated Gateway spells out what an Ingress has by default. That is no difference between their plans."""
    return {key: value for key, value in attributes.items() if (key, value) != (PRESERVE_HOST, "false")}


def _security_group(group: SecurityGroup) -> Json:
    rules = []
    for rule in sorted(group.permissions):
        by_family = ("ipv6Ranges", "cidrIPv6") if ":" in rule.source else ("ipRanges", "cidrIP")
        entries, key = _SOURCES.get(rule.source[:3], by_family)
        ports = {"fromPort": rule.from_port, "toPort": rule.to_port}
        rules.append({"ipProtocol": rule.protocol, entries: [{key: rule.source}]} | ports)
    return {"groupName": group.name, "description": group.description, "tags": group.tags, "ingress": rules}


def _balancer(balancer: LoadBalancer) -> Json:
    return {
        "name": balancer.name,
        "type": balancer.type,
        "scheme": balancer.scheme,
        "ipAddressType": balancer.ip_address_type,
        "enablePrefixForIpv6SourceNat": balancer.source_nat,
        "subnetMapping": _respelt([fields_of(mapping) for mapping in balancer.subnets]),
        "securityGroups": [_link(group, _SECURITY_GROUP, "groupID") for group in balancer.security_groups],
        "securityGroupsInboundRulesOnPrivateLink": balancer.private_link_rules,
        "customerOwnedIPv4Pool": balancer.customer_owned_pool,
        "ipv4IPAMPool": balancer.ipam_pool,
        "loadBalancerAttributes": _pairs(_without_migration_default(balancer.attributes or {})),
        "minimumLoadBalancerCapacity": None if balancer.capacity is None else {"capacityUnits": balancer.capacity},
        "tags": balancer.tags,
    }


def _actions(actions: Actions) -> list[Json]:
    shown: list[Json] = _respelt(encode_actions(actions, None))
    for action, entry in zip(actions, shown, strict=True):
        if isinstance(action, Oidc):
            entry["authenticateOIDCConfig"] |= {"clientID": _REDACTED, "clientSecret": _REDACTED}
        elif isinstance(action, Forward):
            entry.pop("targetGroupArn", None)
            is_weighted = "forwardConfig" in entry
            entry.setdefault("forwardConfig", {})["targetGroups"] = [
                {"targetGroupARN": _link(target.group, _GROUP, "targetGroupARN")}
                | ({"weight": target.weight} if is_weighted else {})
                for target in action.targets
            ]
    return shown


def _listener(balancer: LoadBalancer, listener: Listener) -> Json:
    return {
        "loadBalancerARN": _link(reference(balancer.id), _BALANCER, "loadBalancerARN"),
        "port": listener.port,
        "protocol": listener.protocol,
        "defaultActions": _actions(listener.default_actions),
        "certificates": [{"certificateARN": arn} for arn in listener.certificates],
        "sslPolicy": listener.ssl_policy,
        "alpnPolicy": listener.alpn_policy and [listener.alpn_policy],
        "mutualAuthentication": listener.mutual_tls and _respelt(fields_of(listener.mutual_tls)),
        "listenerAttributes": _pairs(listener.attributes),
        "tags": listener.tags,
    }


def _rule(listener: Listener, priority: int, rule: Rule) -> Json:
    return {
        "listenerARN": _link(reference(listener.id), _LISTENER, "listenerARN"),
        "priority": priority,
        "conditions": _respelt(encode_conditions(rule.conditions)),
        "actions": _actions(rule.actions),
        "transforms": _respelt(encode_transforms(rule.transforms)),
        "tags": rule.tags,
    }


def _target_group(group: TargetGroup) -> Json:
    check = group.health_check
    matcher = (
        {"grpcCode": check.grpc_codes} if check.grpc_codes else check.http_codes and {"httpCode": check.http_codes}
    )
    health_check = {
        "port": int(check.port) if check.port.isdecimal() else check.port,
        "protocol": check.protocol,
        "path": check.path,
        "matcher": matcher,
        "intervalSeconds": check.interval,
        "timeoutSeconds": check.timeout,
        "healthyThresholdCount": check.healthy_threshold,
        "unhealthyThresholdCount": check.unhealthy_threshold,
    }
    return {
        "name": group.name,
        "targetType": group.target_type,
        "port": group.port,
        "protocol": group.protocol,
        "protocolVersion": group.protocol_version,
        "ipAddressType": group.ip_address_type,
        "targetControlPort": group.control_port,
        "healthCheckConfig": {key: value for key, value in health_check.items() if value},
        "targetGroupAttributes": _pairs(group.attributes),
        "tags": group.tags,
    }


def _binding(group: TargetGroup, binding: BindingTemplate) -> Json:
    spec = msgspec.to_builtins(binding.spec) | {"targetGroupARN": _link(reference(group.id), _GROUP, "targetGroupARN")}
    for rule in spec.get("networking", {}).get("ingress", ()):
        for source in (peer["securityGroup"] for peer in rule["from"] if "securityGroup" in peer):
            source["groupID"] = _link(source["groupID"], _SECURITY_GROUP, "groupID")
    return {"template": {"metadata": {"name": group.name, "namespace": binding.namespace}, "spec": spec}}
