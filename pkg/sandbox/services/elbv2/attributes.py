"""The attributes of load balancers, target groups and listeners: their keys, defaults and allowed values."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pkg.sandbox.faults import require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, TargetGroup
from pkg.sandbox.services.tag_store import as_list


class _Attribute(NamedTuple):
    default: str
    allows: Callable[[str], bool]


def _choice(default: str, *others: str) -> _Attribute:
    return _Attribute(default, lambda value: value in (default, *others))


def _number(default: str, low: int, high: int, *words: str) -> _Attribute:
    return _Attribute(default, lambda value: value in words or (value.isdecimal() and low <= int(value) <= high))


_OFF, _ON = _choice("false", "true"), _choice("true", "false")
_TEXT = _Attribute("", lambda value: True)
_WEEK = 604800
_LOGS = ("access_logs", "connection_logs", "health_check_logs")
_CONFLICT = "InvalidConfigurationRequest"


def _log(name: str) -> dict[str, _Attribute]:
    return {f"{name}.s3.enabled": _OFF, f"{name}.s3.bucket": _TEXT, f"{name}.s3.prefix": _TEXT}


_BALANCER = {
    "deletion_protection.enabled": _OFF,
    "ipv6.deny_all_igw_traffic": _OFF,
    "zonal_shift.config.enabled": _OFF,
    **_log("access_logs"),
}
_APPLICATION_BALANCER = _BALANCER | {
    **_log("connection_logs"),
    **_log("health_check_logs"),
    "load_balancing.cross_zone.enabled": _choice("true"),
    "idle_timeout.timeout_seconds": _number("60", 1, 4000),
    "client_keep_alive.seconds": _number("3600", 60, _WEEK),
    "routing.http.desync_mitigation_mode": _choice("defensive", "monitor", "strictest"),
    "routing.http.drop_invalid_header_fields.enabled": _OFF,
    "routing.http.preserve_host_header.enabled": _OFF,
    "routing.http.x_amzn_tls_version_and_cipher_suite.enabled": _OFF,
    "routing.http.x_amzn_tls_kx.enabled": _OFF,
    "routing.http.xff_client_port.enabled": _OFF,
    "routing.http.xff_header_processing.mode": _choice("append", "preserve", "remove"),
    "routing.http2.enabled": _ON,
    "waf.fail_open.enabled": _OFF,
}
_NETWORK_BALANCER = _BALANCER | {
    "load_balancing.cross_zone.enabled": _OFF,
    "dns_record.client_routing_policy": _choice(
        "any_availability_zone", "availability_zone_affinity", "partial_availability_zone_affinity"
    ),
    "secondary_ips.auto_assigned.per_subnet": _number("0", 0, 7),
}

_GROUP = {
    "deregistration_delay.timeout_seconds": _number("300", 0, 3600),
    "stickiness.enabled": _OFF,
    "load_balancing.cross_zone.enabled": _choice("use_load_balancer_configuration", "true", "false"),
    "target_group_health.dns_failover.minimum_healthy_targets.count": _number("1", 1, 3000, "off"),
    "target_group_health.dns_failover.minimum_healthy_targets.percentage": _number("off", 1, 100, "off"),
    "target_group_health.unhealthy_state_routing.minimum_healthy_targets.count": _number("1", 1, 3000),
    "target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage": _number("off", 1, 100, "off"),
}
_APPLICATION_GROUP = _GROUP | {
    "stickiness.type": _choice("lb_cookie", "app_cookie"),
    "stickiness.lb_cookie.duration_seconds": _number("86400", 1, _WEEK),
    "stickiness.app_cookie.cookie_name": _Attribute("", lambda value: not value.startswith("AWSALB")),
    "stickiness.app_cookie.duration_seconds": _number("86400", 1, _WEEK),
    "slow_start.duration_seconds": _number("0", 30, 900, "0"),
    "load_balancing.algorithm.type": _choice("round_robin", "least_outstanding_requests", "weighted_random"),
    "load_balancing.algorithm.anomaly_mitigation": _choice("off", "on"),
    "waf.http2.traffic_inspection_behavior": _choice("inspect_immediately", "inspect_after_sufficient_data"),
    "routing.http2.rst_stream_error_forwarding.enabled": _OFF,
}
_NETWORK_GROUP = _GROUP | {
    "stickiness.type": _choice("source_ip"),
    "preserve_client_ip.enabled": _ON,
    "proxy_protocol_v2.enabled": _OFF,
    "deregistration_delay.connection_termination.enabled": _OFF,
    "target_health_state.unhealthy.connection_termination.enabled": _ON,
    "target_health_state.unhealthy.draining_interval_seconds": _number("0", 0, 360000),
}

_RESPONSE_HEADERS = (
    "strict_transport_security",
    "content_security_policy",
    "x_content_type_options",
    "x_frame_options",
    *(f"access_control_allow_{what}" for what in ("origin", "methods", "headers", "credentials")),
    "access_control_expose_headers",
    "access_control_max_age",
)
_REQUEST_HEADERS = (
    *(f"mtls_clientcert{part}" for part in ("", "_serial_number", "_issuer", "_subject", "_validity", "_leaf")),
    "tls_version",
    "tls_cipher_suite",
)
_HTTP_LISTENER = {"routing.http.response.server.enabled": _ON} | {
    f"routing.http.response.{header}.header_value": _TEXT for header in _RESPONSE_HEADERS
}
_HTTP_LISTENER |= {
    "routing.http.response.x_content_type_options.header_value": _choice("", "nosniff"),
    "routing.http.response.x_frame_options.header_value": _Attribute(
        "", lambda value: value in ("", "DENY", "SAMEORIGIN") or value.startswith("ALLOW-FROM")
    ),
}
_HEADER_NAME = _Attribute("", lambda value: bool(re.fullmatch(r"[A-Za-z0-9_-]*", value)))
_TCP_LISTENER = {"tcp.idle_timeout.seconds": _number("350", 60, 6000)}
_LISTENERS = {
    "HTTP": _HTTP_LISTENER,
    "HTTPS": _HTTP_LISTENER
    | {f"routing.http.request.x_amzn_{name}.header_name": _HEADER_NAME for name in _REQUEST_HEADERS},
    **dict.fromkeys(("TCP", "TCP_UDP", "TCP_QUIC"), _TCP_LISTENER),
}


def _of_balancer(description: Json) -> Mapping[str, _Attribute]:
    table = _APPLICATION_BALANCER if description["Type"] == "application" else _NETWORK_BALANCER
    return table | {"ipv6.deny_all_igw_traffic": _ON} if description["Scheme"] == "internal" else table


def _of_group(description: Json) -> Mapping[str, _Attribute]:
    protocol = description["Protocol"]
    if protocol in ("HTTP", "HTTPS"):
        return _APPLICATION_GROUP
    if protocol in ("TCP", "TLS"):
        return _NETWORK_GROUP | {"preserve_client_ip.enabled": _OFF if description["TargetType"] == "ip" else _ON}
    return _NETWORK_GROUP | {
        "preserve_client_ip.enabled": _choice("true"),
        "deregistration_delay.connection_termination.enabled": _ON if "UDP" in protocol else _OFF,
        "target_health_state.unhealthy.connection_termination.enabled": _Attribute("true", "false".__eq__),
    }


def preserves_client_address(group: TargetGroup) -> bool:
    key = "preserve_client_ip.enabled"
    attribute = _of_group(group.description).get(key)
    return attribute is not None and group.attributes.get(key, attribute.default) == "true"


def _effective(table: Mapping[str, _Attribute], chosen: Mapping[str, str]) -> dict[str, str]:
    return {key: chosen.get(key, attribute.default) for key, attribute in table.items()}


def _changed(table: Mapping[str, _Attribute], chosen: Mapping[str, str], params: Json) -> dict[str, str]:
    changes = {attribute.get("Key", ""): attribute.get("Value", "") for attribute in params["Attributes"]}
    require(changes, "At least one attribute is required")
    require(len(changes) == len(params["Attributes"]), "An attribute is given more than once")
    for key, value in changes.items():
        require(key in table, f"The attribute key '{key}' is not recognized for this resource")
        require(table[key].allows(value), f"'{value}' is not a valid value for the attribute '{key}'")
    return _effective(table, {**chosen, **changes})


@operation("elbv2")
def describe_load_balancer_attributes(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    return {"Attributes": as_list(_effective(_of_balancer(balancer.description), balancer.attributes))}


@operation("elbv2")
def modify_load_balancer_attributes(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    values = _changed(_of_balancer(balancer.description), balancer.attributes, params)
    for log in _LOGS:
        if values.get(f"{log}.s3.enabled") == "true":
            require(values[f"{log}.s3.bucket"], f"The value of '{log}.s3.bucket' cannot be empty")
    balancer.attributes = values
    return {"Attributes": as_list(values)}


@operation("elbv2")
def describe_target_group_attributes(account: Account, params: Json) -> Json:
    group = account.target_group(params["TargetGroupArn"])
    return {"Attributes": as_list(_effective(_of_group(group.description), group.attributes))}


@operation("elbv2")
def modify_target_group_attributes(account: Account, params: Json) -> Json:
    group = account.target_group(params["TargetGroupArn"])
    values = _changed(_of_group(group.description), group.attributes, params)
    algorithm = values.get("load_balancing.algorithm.type")
    if values.get("load_balancing.algorithm.anomaly_mitigation") == "on":
        require(algorithm == "weighted_random", "Anomaly mitigation needs the weighted_random algorithm", _CONFLICT)
    if values.get("slow_start.duration_seconds", "0") != "0":
        require(algorithm == "round_robin", "Slow start needs the round_robin algorithm", _CONFLICT)
    if values["stickiness.enabled"] == "true" and values["stickiness.type"] == "app_cookie":
        require(values["stickiness.app_cookie.cookie_name"], "Stickiness by app_cookie needs a cookie name", _CONFLICT)
    if values.get("target_health_state.unhealthy.draining_interval_seconds", "0") != "0":
        terminates = values["target_health_state.unhealthy.connection_termination.enabled"] == "true"
        require(not terminates, "A draining interval needs connection termination to be off", _CONFLICT)
    group.attributes = values
    return {"Attributes": as_list(values)}


@operation("elbv2")
def describe_listener_attributes(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    table = _LISTENERS.get(listener.description["Protocol"], {})
    return {"Attributes": as_list(_effective(table, listener.attributes))}


@operation("elbv2")
def modify_listener_attributes(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    listener.attributes = _changed(_LISTENERS.get(listener.description["Protocol"], {}), listener.attributes, params)
    return {"Attributes": as_list(listener.attributes)}
