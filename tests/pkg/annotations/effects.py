"""For each annotation: a value, what AWS or the bindings then get, and the other annotations that it needs."""

ARN = "arn:aws:{}:us-west-2:123456789012:{}".format
CERTIFICATE = ARN("acm", "certificate/11111111-2222-3333-4444-555555555555")
ACL = ARN("wafv2", "regional/webacl/edge/11111111-2222-3333-4444-555555555555")
SUBNETS = "subnet-0000000000000000a,subnet-0000000000000000b"
GROUP = "sg-0000000000000000a"
EIPS = "eipalloc-0000000000000000a,eipalloc-0000000000000000b"
OIDC = dict.fromkeys(("issuer", "authorizationEndpoint", "tokenEndpoint", "userInfoEndpoint"), "https://id.example.com")
COGNITO = {"userPoolARN": ARN("cognito-idp", "userpool/p"), "userPoolClientID": "client", "userPoolDomain": "login"}

TLS = {"certificate-arn": CERTIFICATE}
SIGN_IN = TLS | {"auth-type": "cognito", "auth-idp-cognito": COGNITO}
FRONT = {"enable-frontend-nlb": "true"}
REWRITE = {"type": "url-rewrite", "urlRewriteConfig": {"rewrites": [{"regex": "^/a", "replace": "/b"}]}}

# fmt: off
INGRESS = [
    ("group.name", "team", "Value: team", {}),
    ("load-balancer-name", "chosen", "Name: chosen", {}),
    ("scheme", "internet-facing", "Scheme: internet-facing", {}),
    ("ip-address-type", "dualstack", "CidrIpv6: ::/0", {}),
    ("subnets", SUBNETS, "subnet-0000000000000000b", {}),
    ("security-groups", GROUP, GROUP, {}),
    ("manage-backend-security-group-rules", "true", "targetGroupBinding=shared", {"security-groups": GROUP}),
    ("customer-owned-ipv4-pool", "ipv4pool-coip-0123", "CustomerOwnedIpv4Pool: ipv4pool-coip-0123", {}),
    ("ipam-ipv4-pool-id", "ipam-pool-0123", "Ipv4IpamPoolId: ipam-pool-0123", {"scheme": "internet-facing"}),
    ("minimum-load-balancer-capacity", "CapacityUnits=200", "CapacityUnits: 200", {}),
    ("load-balancer-attributes", "idle_timeout.timeout_seconds=99", "idle_timeout.timeout_seconds, Value: 99", {}),
    ("tags", "team=a", "Key: team, Value: a", {}),
    ("wafv2-acl-arn", ACL, ACL, {}),
    ("wafv2-acl-name", "edge", "webacl/edge", {}),
    ("waf-acl-id", "classic-acl", "WebACLId: classic-acl", {}),
    ("web-acl-id", "classic-acl", "WebACLId: classic-acl", {}),
    ("shield-advanced-protection", "true", "CreateProtection", {}),
    ("listen-ports", [{"HTTP": 8000}], "FromPort: 8000", {}),
    ("ssl-redirect", "443", "HTTP_301", TLS | {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}]}),
    ("inbound-cidrs", "192.0.2.7/24", "CidrIp: 192.0.2.0/24", {}),
    ("security-group-prefix-lists", "pl-0123abcd", "PrefixListId: pl-0123abcd", {}),
    ("certificate-arn", CERTIFICATE, "Protocol: HTTPS", {}),
    ("ssl-policy", "ELBSecurityPolicy-TLS13-1-2-2021-06", "TLS13", TLS),
    ("mutual-authentication", [{"port": 443, "mode": "verify", "trustStore": "clients"}], "truststore/clients", TLS),
    ("mutual-authentication", [{"port": 443, "mode": "passthrough"}], "Mode: passthrough", TLS),
    ("listener-attributes.HTTP-80", "routing.http.response.server.enabled=false", "server.enabled, Value: false", {}),
    ("conditions.web", [{"field": "source-ip", "sourceIpConfig": {"values": ["10.9.0.0/16"]}}], "10.9.0.0/16", {}),
    ("transforms.web", [REWRITE], "Replace: /b", {}),
    ("jwt-validation", {"jwksEndpoint": "https://id.example.com/k", "issuer": "https://id.example.com"}, "Jwks", TLS),
    ("auth-type", "cognito", "authenticate-cognito", TLS | {"auth-idp-cognito": COGNITO}),
    ("auth-idp-cognito", COGNITO | {"userPoolDomain": "other"}, "UserPoolDomain: other", SIGN_IN),
    ("auth-idp-oidc", OIDC | {"secretName": "oidc"}, "ClientSecret: hunter2", TLS | {"auth-type": "oidc"}),
    ("auth-on-unauthenticated-request", "deny", "OnUnauthenticatedRequest: deny", SIGN_IN),
    ("auth-scope", "email", "Scope: email", SIGN_IN),
    ("auth-session-cookie", "crumb", "SessionCookieName: crumb", SIGN_IN),
    ("auth-session-timeout", "77", "SessionTimeout: 77", SIGN_IN),
    ("target-type", "instance", "Id: i-", {}),
    ("target-node-labels", "pool=edge", "pool: edge", {"target-type": "instance"}),
    ("backend-protocol", "HTTPS", "HealthCheckProtocol: HTTPS", {}),
    ("backend-protocol-version", "GRPC", "GrpcCode: 12", TLS),
    ("target-group-attributes", "slow_start.duration_seconds=45", "slow_start.duration_seconds, Value: 45", {}),
    ("target-control-port.web.80", "3000", "TargetControlPort: 3000", {}),
    ("multi-cluster-target-group", "true", "multiClusterTargetGroup: True", {}),
    ("healthcheck-port", "9000", "HealthCheckPort: 9000", {}),
    ("healthcheck-protocol", "HTTPS", "HealthCheckProtocol: HTTPS", {}),
    ("healthcheck-path", "/up", "HealthCheckPath: /up", {}),
    ("healthcheck-interval-seconds", "44", "HealthCheckIntervalSeconds: 44", {}),
    ("healthcheck-timeout-seconds", "7", "HealthCheckTimeoutSeconds: 7", {}),
    ("healthy-threshold-count", "7", " HealthyThresholdCount: 7", {}),
    ("unhealthy-threshold-count", "7", "UnhealthyThresholdCount: 7", {}),
    ("success-codes", "200-204", "HttpCode: 200-204", {}),
    ("enable-frontend-nlb", "true", "TargetType: alb", {}),
    ("frontend-nlb-scheme", "internet-facing", "Scheme: internet-facing", FRONT),
    ("frontend-nlb-subnets", SUBNETS, "subnet-0000000000000000b", FRONT),
    ("frontend-nlb-security-groups", GROUP, GROUP, FRONT),
    ("frontend-nlb-eip-allocations", EIPS, "AllocationId: eipalloc-0000000000000000b",
     FRONT | {"frontend-nlb-subnets": SUBNETS, "frontend-nlb-scheme": "internet-facing"}),
    ("frontend-nlb-attributes", "load_balancing.cross_zone.enabled=true", "cross_zone.enabled, Value: true", FRONT),
    ("frontend-nlb-tags", "tier=front", "Key: tier, Value: front", FRONT),
    ("frontend-nlb-listener-port-mapping", "8000=80", "Port: 8000", FRONT),
    ("frontend-nlb-healthcheck-port", "80", "HealthCheckPort: 80", FRONT),
    ("frontend-nlb-healthcheck-protocol", "HTTPS", "HealthCheckProtocol: HTTPS", FRONT | TLS),
    ("frontend-nlb-healthcheck-path", "/up", "HealthCheckPath: /up", FRONT),
    ("frontend-nlb-healthcheck-interval-seconds", "44", "HealthCheckIntervalSeconds: 44", FRONT),
    ("frontend-nlb-healthcheck-timeout-seconds", "7", "HealthCheckTimeoutSeconds: 7", FRONT),
    ("frontend-nlb-healthcheck-healthy-threshold-count", "7", " HealthyThresholdCount: 7", FRONT),
    ("frontend-nlb-healthcheck-unhealthy-threshold-count", "7", "UnhealthyThresholdCount: 7", FRONT),
    ("frontend-nlb-healthcheck-success-codes", "200-204", "HttpCode: 200-204", FRONT),
]

SSL = {"ssl-cert": CERTIFICATE}
LOGS = {"access-log-enabled": "true", "access-log-s3-bucket-name": "logs"}
HTTP = {"healthcheck-protocol": "HTTP"}
DUAL = {"ip-address-type": "dualstack"}
SHARE = {"baseServiceWeight": 9, "targetGroups": [{"serviceName": "next", "servicePort": 80, "weight": 7}]}

SERVICE = [
    ("nlb-target-type", "instance", "Id: i-", {}),
    ("name", "chosen", "Name: chosen", {}),
    ("scheme", "internet-facing", "Scheme: internet-facing", {}),
    ("internal", "false", "Scheme: internet-facing", {}),
    ("ip-address-type", "dualstack", "IpAddressType: dualstack", {}),
    ("subnets", SUBNETS, "subnet-0000000000000000b", {}),
    ("eip-allocations", EIPS, "subnet-0000000000000000b, AllocationId: eipalloc-0000000000000000b",
     {"subnets": SUBNETS, "scheme": "internet-facing"}),
    ("enable-prefix-for-ipv6-source-nat", "on", "EnablePrefixForIpv6SourceNat: on", DUAL),
    ("attributes", "deletion_protection.enabled=true", "deletion_protection.enabled, Value: true", {}),
    ("access-log-enabled", "true", "access_logs.s3.enabled, Value: true", {"access-log-s3-bucket-name": "logs"}),
    ("access-log-s3-bucket-name", "other", "access_logs.s3.bucket, Value: other", LOGS),
    ("access-log-s3-bucket-prefix", "web", "access_logs.s3.prefix, Value: web", LOGS),
    ("cross-zone-load-balancing-enabled", "true", "cross_zone.enabled, Value: true", {}),
    ("minimum-load-balancer-capacity", "CapacityUnits=9000", "CapacityUnits: 9000", {}),
    ("additional-resource-tags", "team=a", "Key: team, Value: a", {}),
    ("security-groups", GROUP, GROUP, {}),
    ("disable-nlb-sg", "true", "ipBlock", {}),
    ("manage-backend-security-group-rules", "true", "targetGroupBinding=shared", {"security-groups": GROUP}),
    ("service.beta.kubernetes.io/load-balancer-source-ranges", "192.0.2.0/24", "CidrIp: 192.0.2.0/24", {}),
    ("security-group-prefix-lists", "pl-0123abcd", "PrefixListId: pl-0123abcd", {}),
    ("inbound-sg-rules-on-private-link-traffic", "off", "PrivateLinkTraffic: off", {}),
    ("enable-icmp-for-path-mtu-discovery", "on", "IpProtocol: icmp", {}),
    ("ssl-cert", CERTIFICATE, "Protocol: TLS", {}),
    ("ssl-ports", "http", "Protocol: TLS, Port: 80", SSL | {"ssl-ports": "dns"}),
    ("ssl-negotiation-policy", "ELBSecurityPolicy-TLS13-1-2-2021-06", "TLS13", SSL),
    ("alpn-policy", "HTTP2Only", "HTTP2Only", SSL),
    ("backend-protocol", "ssl", "targetGroupProtocol: TLS", SSL),
    ("enable-tcp-udp-listener", "true", "Protocol: TCP_UDP", {}),
    ("quic-enabled-ports", "443", "Protocol: QUIC", {"disable-nlb-sg": "true"}),
    ("listener-attributes.TCP-80", "tcp.idle_timeout.seconds=400", "idle_timeout.seconds, Value: 400", {}),
    ("service.beta.kubernetes.io/actions.TCP-80", {"type": "forward", "forwardConfig": SHARE}, "Weight: 7", {}),
    ("target-node-labels", "pool=edge", "pool: edge", {"nlb-target-type": "instance"}),
    ("target-group-attributes", "deregistration_delay.timeout_seconds=9", "timeout_seconds, Value: 9", {}),
    ("target-group-attributes.80", "deregistration_delay.timeout_seconds=9", "timeout_seconds, Value: 9", {}),
    ("proxy-protocol", "*", "proxy_protocol_v2.enabled, Value: true", {}),
    ("proxy-protocol-per-target-group", "80", "proxy_protocol_v2.enabled, Value: true", {}),
    ("multi-cluster-target-group", "true", "multiClusterTargetGroup: True", {}),
    ("healthcheck-protocol", "https", "HealthCheckProtocol: HTTPS", {}),
    ("healthcheck-port", "9000", "HealthCheckPort: 9000", {}),
    ("healthcheck-path", "/up", "HealthCheckPath: /up", HTTP),
    ("healthcheck-interval", "44", "HealthCheckIntervalSeconds: 44", {}),
    ("healthcheck-timeout", "7", "HealthCheckTimeoutSeconds: 7", {}),
    ("healthcheck-healthy-threshold", "7", " HealthyThresholdCount: 7", {}),
    ("healthcheck-unhealthy-threshold", "7", "UnhealthyThresholdCount: 7", {}),
    ("healthcheck-success-codes", "200-204", "HttpCode: 200-204", HTTP),
]
# fmt: on
