"""The value that AWS gives each attribute of a new load balancer, listener or target group."""

from pkg.model.stack import DELETION_PROTECTION, PRESERVE_CLIENT_IP, PROXY_PROTOCOL, Listener, LoadBalancer, TargetGroup

_CROSS_ZONE = "load_balancing.cross_zone.enabled"
_ENDS_UNHEALTHY_CONNECTIONS = "target_health_state.unhealthy.connection_termination.enabled"
_EMPTY_BY_DEFAULT = ".s3.bucket", ".s3.prefix", ".header_name", ".header_value"

_OF_BALANCERS = {
    DELETION_PROTECTION: "false",
    "access_logs.s3.enabled": "false",
    "client_keep_alive.seconds": "3600",
    "connection_logs.s3.enabled": "false",
    "dns_record.client_routing_policy": "any_availability_zone",
    "health_check_logs.s3.enabled": "false",
    "idle_timeout.timeout_seconds": "60",
    "routing.http.desync_mitigation_mode": "defensive",
    "routing.http.drop_invalid_header_fields.enabled": "false",
    "routing.http.preserve_host_header.enabled": "false",
    "routing.http.x_amzn_tls_kx.enabled": "false",
    "routing.http.x_amzn_tls_version_and_cipher_suite.enabled": "false",
    "routing.http.xff_client_port.enabled": "false",
    "routing.http.xff_header_processing.mode": "append",
    "routing.http2.enabled": "true",
    "secondary_ips.auto_assigned.per_subnet": "0",
    "waf.fail_open.enabled": "false",
    "zonal_shift.config.enabled": "false",
}
_OF_LISTENERS = {"routing.http.response.server.enabled": "true", "tcp.idle_timeout.seconds": "350"}
_OF_GROUPS = {
    _CROSS_ZONE: "use_load_balancer_configuration",
    PROXY_PROTOCOL: "false",
    "deregistration_delay.timeout_seconds": "300",
    "load_balancing.algorithm.anomaly_mitigation": "off",
    "load_balancing.algorithm.type": "round_robin",
    "routing.http2.rst_stream_error_forwarding.enabled": "false",
    "slow_start.duration_seconds": "0",
    "stickiness.app_cookie.cookie_name": "",
    "stickiness.app_cookie.duration_seconds": "86400",
    "stickiness.enabled": "false",
    "stickiness.lb_cookie.duration_seconds": "86400",
    "target_group_health.dns_failover.minimum_healthy_targets.count": "1",
    "target_group_health.dns_failover.minimum_healthy_targets.percentage": "off",
    "target_group_health.unhealthy_state_routing.minimum_healthy_targets.count": "1",
    "target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage": "off",
    "target_health_state.unhealthy.draining_interval_seconds": "0",
    "waf.http2.traffic_inspection_behavior": "inspect_immediately",
}


def default_of(resource: LoadBalancer | Listener | TargetGroup, key: str) -> str | None:
    """Returns None for an attribute that we do not know, or that cannot be set back."""
    if key.endswith(_EMPTY_BY_DEFAULT):
        return ""
    if isinstance(resource, Listener):
        return _OF_LISTENERS.get(key)
    if isinstance(resource, LoadBalancer):
        switches = {
            _CROSS_ZONE: resource.type == "application",
            "ipv6.deny_all_igw_traffic": resource.scheme == "internal",
        }
        return str(switches[key]).lower() if key in switches else _OF_BALANCERS.get(key)
    if key == "stickiness.type":
        return "lb_cookie" if resource.protocol in ("HTTP", "HTTPS") else "source_ip"
    is_of_connections = resource.protocol in ("TCP", "TLS")
    switches = {
        PRESERVE_CLIENT_IP: resource.target_type != "ip" or not is_of_connections,
        "deregistration_delay.connection_termination.enabled": "UDP" in resource.protocol,
    }
    if key == _ENDS_UNHEALTHY_CONNECTIONS:
        # A new UDP group shows `true` too, but AWS documents that this cannot be set there.
        return "true" if is_of_connections else None
    return str(switches[key]).lower() if key in switches else _OF_GROUPS.get(key)
