"""Each field of IngressClassParams, against an annotation that says otherwise."""

import pytest

from pkg.k8s.ingress import ParamsSpec
from tests.harness import manifests as m
from tests.pkg.annotations.effects import ACL, CERTIFICATE, SUBNETS, TLS

BOTH_PORTS = TLS | {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}]}
IDLE, SERVER = "idle_timeout.timeout_seconds", "routing.http.response.server.enabled"

# The field, its value, what AWS then gets, and the Ingress's annotations.
# fmt: off
CASES = [
    ("group", {"name": "team"}, "Value: team", {"group.name": "mine"}),
    ("loadBalancerName", "chosen", "Name: chosen", {}),
    ("scheme", "internet-facing", "Scheme: internet-facing", {"scheme": "internal"}),
    ("ipAddressType", "dualstack", "CidrIpv6: ::/0", {"ip-address-type": "ipv4"}),
    ("subnets", {"ids": SUBNETS.split(",")}, "subnet-0000000000000000b", {}),
    ("certificateArn", [CERTIFICATE], "Protocol: HTTPS", {}),
    ("inboundCIDRs", ["192.0.2.0/24"], "CidrIp: 192.0.2.0/24", {"inbound-cidrs": "10.0.0.0/8"}),
    ("prefixListsIDs", ["pl-0123abcd"], "pl-0123abcd", {"security-group-prefix-lists": "pl-0456abcd"}),
    ("PrefixListsIDs", ["pl-0123abcd"], "pl-0123abcd", {}),
    ("sslPolicy", "ELBSecurityPolicy-TLS13-1-2-2021-06", "TLS13", TLS | {"ssl-policy": "ELBSecurityPolicy-2016-08"}),
    ("sslRedirectPort", "443", "HTTP_301", BOTH_PORTS),
    ("targetType", "instance", "TargetType: instance", {"target-type": "ip"}),
    ("tags", [{"key": "team", "value": "a"}], "Key: team, Value: a", {"tags": "team=b"}),
    ("loadBalancerAttributes", [{"key": IDLE, "value": "99"}], f"{IDLE}, Value: 99",
     {"load-balancer-attributes": f"{IDLE}=50"}),
    ("listeners", [{"protocol": "HTTP", "port": 80, "listenerAttributes": [{"key": SERVER, "value": "false"}]}],
     f"{SERVER}, Value: false", {}),
    ("minimumLoadBalancerCapacity", {"capacityUnits": 200}, "CapacityUnits: 200",
     {"minimum-load-balancer-capacity": "CapacityUnits=300"}),
    ("ipamConfiguration", {"ipv4IPAMPoolId": "ipam-pool-0123"}, "ipam-pool-0123", {"scheme": "internet-facing"}),
    ("wafv2AclArn", ACL, ACL, {}),
    ("wafv2AclName", "edge", "webacl/edge", {}),
]
# fmt: on


def objects(annotations, **spec):
    return m.class_params(**spec), m.ingress_class(params="alb"), m.service(), m.ingress(annotations=annotations)


@pytest.mark.parametrize(("field", "value", "effect", "annotations"), CASES, ids=[case[0] for case in CASES])
def test_the_effect(deploy, field, value, effect, annotations):
    made, errors = deploy(*objects(annotations, **{field: value}))
    assert not errors and effect in made
    assert effect not in deploy(*objects(annotations))[0]


def test_a_namespace_that_is_not_selected_cannot_use_the_class(deploy):
    made, errors = deploy(*objects({}, namespaceSelector={"matchLabels": {"team": "other"}}))
    assert "CreateLoadBalancer" not in made and "namespace" in errors[0]


def test_no_field_lacks_a_test():
    assert set(ParamsSpec.__struct_encode_fields__) - {case[0] for case in CASES} == {"namespaceSelector"}
