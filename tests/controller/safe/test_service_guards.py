"""No request reaches a Service's pods past a guard that it asks for, and no port is served by halves."""

import pytest

from pkg.model.evaluation import Request
from tests.controller.safe.sites import OFFICE, STRANGER, after_each_write, crash_after
from tests.harness import requests
from tests.harness.manifests import ALB, ingress, nlb
from tests.harness.simulation import Simulation

PUBLIC = {"scheme": "internet-facing"}
BARE = PUBLIC | {"disable-nlb-sg": "true"}
RANGES = {"service.beta.kubernetes.io/load-balancer-source-ranges": OFFICE}
PRESERVE = "preserve_client_ip.enabled"
HIDING = {"target-group-attributes": f"{PRESERVE}=false"}
TCP = {"name": "http", "port": 80, "targetPort": 8080, "protocol": "TCP"}
UDP = TCP | {"name": "udp", "protocol": "UDP"}


def put(world, annotations=None, name="red", seconds=15, **spec):
    spec.setdefault("ports", [TCP])
    world.deploy(nlb(name, annotations=annotations, **spec), seconds=seconds)


def reason(world, name="red"):
    return world.cluster.status(name, "Service").get("reason")


def protocols(world):
    listeners = (listener for balancer in world.aws.balancers() for listener in world.aws.listeners(balancer).values())
    return [listener["Protocol"] for listener in listeners]


def gets_through(world, source):
    """Whether the NLB passes a client on, with an address that the nodes admit to the pods' port."""
    admitted = {
        block["CidrIp"]
        for group in world.aws.security_groups()
        for rule in group.get("IpPermissions", ())
        for block in rule.get("IpRanges", ())
        if rule.get("FromPort") == 8080
    }
    for group in world.aws.groups():
        attributes = world.aws.elb("DescribeTargetGroupAttributes", TargetGroupArn=group["TargetGroupArn"])
        sees_clients = {"Key": PRESERVE, "Value": "true"} in attributes["Attributes"]
        is_admitted = "0.0.0.0/0" in admitted or (source.startswith("192.0.2.") and OFFICE in admitted)
        if group["LoadBalancerArns"] and (is_admitted if sees_clients else admitted):
            return True
    return False


def as_if_inherited(world, annotations, **spec):
    """Gives the Service this spec as if an earlier controller had deployed what AWS has now for it."""
    world.pipeline.stop()
    world.cluster.apply(nlb("red", annotations=annotations, **spec))
    stored = world.cluster.stored("Service", "red")
    ports = [{"port": port["port"], "protocol": port["protocol"]} for port in stored["spec"]["ports"]]
    status = {"loadBalancer": {"ingress": [stored["status"]["loadBalancer"]["ingress"][0] | {"ports": ports}]}}
    world.cluster.put(world.cluster.kinds["Service"], stored | {"status": status})
    world.lose_state()
    world.sandbox.calls.clear()
    world.run(30)


@pytest.mark.parametrize("writes", [0, 1, 2, 3, 4])
def test_with_no_security_group_the_nodes_are_made_to_see_the_clients(world, writes):
    strangers = after_each_write(world, lambda: gets_through(world, STRANGER))
    crash_after(world, writes)
    put(world, BARE | RANGES, seconds=60)
    assert strangers == [False] and gets_through(world, "192.0.2.1") and reason(world) == "Applied"


def test_ranges_that_are_added_later_take_effect(world):
    put(world, BARE)
    world.restart()
    put(world, BARE, loadBalancerSourceRanges=[OFFICE])
    assert not gets_through(world, STRANGER) and gets_through(world, "192.0.2.1") and reason(world) == "Applied"


def test_inherited_ranges_that_have_no_effect_are_reported_and_left(world):
    put(world, BARE)
    as_if_inherited(world, BARE | RANGES, ports=[TCP])
    assert world.writes() == [] and reason(world) == "Unguarded" and PRESERVE in world.cluster.warnings("red")[0]
    put(world, BARE | RANGES | {"target-group-attributes": f"{PRESERVE}=true"})
    assert not gets_through(world, STRANGER) and reason(world) == "Applied"


UNBUILDABLE = [
    pytest.param(BARE | RANGES | HIDING, id="hidden clients"),
    pytest.param(BARE | RANGES | {"manage-backend-security-group-rules": "false"}, id="unmanaged node rules"),
    pytest.param(BARE | RANGES | {"ip-address-type": "dualstack"}, id="translated clients"),
    pytest.param(BARE | {"security-group-prefix-lists": "pl-00000001"}, id="a prefix list with no group"),
    pytest.param(BARE | {"security-groups": "default"}, id="groups on an NLB that has none"),
    pytest.param(BARE | {"load-balancer-source-ranges": OFFICE}, id="the wrong prefix, with no group"),
    pytest.param(PUBLIC | {"load-balancer-source-range": OFFICE}, id="misspelt ranges"),
    pytest.param(PUBLIC | {ALB + "inbound-cidrs": OFFICE}, id="an Ingress's ranges"),
    pytest.param(PUBLIC | {ALB + "auth-type": "oidc"}, id="a sign-in that no Ingress reads"),
    pytest.param(PUBLIC | {"interal": "true"}, id="a misspelt scheme"),
    pytest.param(PUBLIC | {"ssl-certs": "arn:aws:acm:us-west-2:123456789012:certificate/1"}, id="a misspelt cert"),
    pytest.param(PUBLIC | {"ssl-ports": "http"}, id="a TLS port with no certificate"),
    pytest.param(PUBLIC | {"ssl-ports": "https"}, id="a TLS port that is not there"),
]


@pytest.mark.parametrize("annotations", UNBUILDABLE)
def test_a_new_service_waits_for_a_guard_that_cannot_be_built(world, annotations):
    put(world, annotations)
    assert world.writes() == [] and reason(world) == "Invalid" and "held" in str(world.cluster.warnings("red"))


@pytest.mark.parametrize("annotations", UNBUILDABLE[:8])
def test_an_edit_that_would_lose_the_ranges_waits(world, annotations):
    put(world, (BARE if "disable-nlb-sg" in annotations else PUBLIC) | RANGES)
    world.restart()
    world.sandbox.calls.clear()
    put(world, annotations)
    assert world.writes() == [] and reason(world) == "Invalid"


def test_in_a_shared_nlb_only_the_author_waits(world):
    put(world, {"lbc/group": "g"})
    put(world, {"lbc/group": "g", "source-ranges": OFFICE}, "green", ports=[TCP | {"port": 81}])
    put(world, {"lbc/group": "g"}, "blue", ports=[TCP | {"port": 82}])
    assert world.aws.listeners().keys() == {80, 82}
    assert [reason(world, name) for name in ("red", "green", "blue")] == ["Applied", "Invalid", "Applied"]


@pytest.mark.parametrize(
    ("annotations", "ports", "built"),
    [
        ({}, [UDP], []),
        ({}, [TCP, UDP], []),
        ({"ssl-ports": "udp"}, [TCP | {"port": 443}, UDP], []),
        ({"backend-protocol": "https"}, [TCP], []),
        ({"backend-protocol": "ssl"}, [TCP], ["TLS"]),
        ({}, [TCP | {"port": 443}, UDP], ["TLS", "UDP"]),
        ({"ssl-ports": "443"}, [TCP, TCP | {"name": "tls", "port": 443}], ["TCP", "TLS"]),
    ],
)
def test_a_certificate_is_used_where_it_is_asked_for_or_nothing_is_built(world, annotations, ports, built):
    put(world, annotations | {"ssl-cert": world.sandbox.add_certificate("example.com")}, ports=ports)
    assert sorted(protocols(world)) == built and reason(world) == ("Applied" if built else "Invalid")


@pytest.mark.parametrize(
    "annotations",
    [
        {ALB + "backend-protocol": "HTTPS"},
        {ALB + "auth-type": "oidc"},
        {"backend-protocol": "ssl"},
        {"security-groups": "default"} | RANGES,
        {"interal": "true"},
    ],
)
def test_what_loses_no_guard_is_not_held(world, annotations):
    world.cluster.apply(ingress("site", {"/": "red"}, ingressClassName="another"))
    put(world, annotations)
    assert reason(world) == "Applied"


def is_public(world, port):
    with world.sandbox.locked() as account:
        public = (b for b in account.load_balancers.values() if b.description["Scheme"] == "internet-facing")
        return any(port in balancer.listeners for balancer in public)


@pytest.mark.parametrize("before", [None, {}, {"lbc/group": "inner"}], ids=["new", "alone", "in another group"])
def test_a_service_that_names_no_scheme_does_not_join_a_public_nlb(world, before):
    ports = [TCP | {"port": 5432}]
    put(world, PUBLIC | {"lbc/group": "edge"})
    if before is not None:
        put(world, before, "green", ports=ports)
    put(world, {"lbc/group": "edge"}, "green", ports=ports)
    world.lose_state()
    world.run(30)
    assert not is_public(world, 5432) and (reason(world), reason(world, "green")) == ("Applied", "Invalid")
    assert len(protocols(world)) == (1 if before is None else 2)
    put(world, PUBLIC | {"lbc/group": "edge"}, "green", ports=ports, seconds=30)
    assert is_public(world, 5432) and reason(world, "green") == "Applied"


@pytest.mark.parametrize("writes", range(0, 12, 2))
def test_members_that_are_all_new_go_along_with_the_one_that_names_the_scheme(world, writes):
    crash_after(world, writes)
    world.cluster.apply(nlb("red", annotations=PUBLIC | {"lbc/group": "edge"}, ports=[TCP]))
    put(world, {"lbc/group": "edge"}, "green", ports=[TCP | {"port": 81}], seconds=60)
    put(world, {"lbc/group": "edge"}, "green", ports=[TCP | {"port": 81}, TCP | {"name": "more", "port": 82}])
    assert world.aws.listeners().keys() == {80, 81, 82} and reason(world, "green") == "Applied"


def test_a_move_does_not_publish_a_service_by_the_default_scheme():
    world = Simulation(default_load_balancer_scheme="internet-facing")
    world.add_backend("red")
    put(world, {"scheme": "internal", "lbc/group": "g"})
    put(world)
    assert not is_public(world, 80) and reason(world) == "Invalid"


def test_an_action_that_is_edited_to_name_a_missing_service_waits(world):
    def action(name):
        config = {"baseServiceWeight": 1, "targetGroups": [{"serviceName": name, "servicePort": 80, "weight": 9}]}
        return {"service.beta.kubernetes.io/actions.TCP-80": {"type": "forward", "forwardConfig": config}}

    put(world, action("green"))
    world.sandbox.calls.clear()
    put(world, action("gren"), seconds=400)
    assert world.writes() == [] and reason(world) == "Invalid"
    with world.sandbox.locked() as account:
        (balancer,) = account.load_balancers.values()
        assert requests.is_served(account, balancer, Request("", source="10.0.0.1", scheme="tcp"))


@pytest.mark.parametrize("ports", [[TCP, UDP], [UDP, TCP]])
@pytest.mark.parametrize("is_added_later", [False, True])
def test_a_port_for_tcp_and_udp_serves_both(world, ports, is_added_later):
    if is_added_later:
        put(world, ports=ports[:1])
        crash_after(world, 2)
    put(world, ports=ports, seconds=60)
    assert protocols(world) == ["TCP_UDP"] and reason(world) == "Applied"


@pytest.mark.parametrize(
    ("annotations", "udp"),
    [({"enable-tcp-udp-listener": "false"}, UDP), ({}, UDP | {"targetPort": 53}), ({}, UDP | {"targetPort": "dns"})],
)
@pytest.mark.parametrize("is_added_later", [False, True])
def test_or_else_it_is_refused(world, annotations, udp, is_added_later):
    if is_added_later:
        put(world)
    world.sandbox.calls.clear()
    put(world, annotations, ports=[TCP, udp])
    assert world.writes() == [] and "TCP and UDP" in world.cluster.warnings("red")[0]


def test_one_that_was_deployed_with_one_protocol_is_reported_and_left(world):
    put(world, {"disable-nlb-sg": "true"})
    as_if_inherited(world, {"disable-nlb-sg": "true"}, ports=[TCP, UDP])
    assert world.writes() == [] and reason(world) == "Unguarded" and "only TCP" in world.cluster.warnings("red")[0]
    put(world, {"disable-nlb-sg": "true", "enable-tcp-udp-listener": "true"}, ports=[TCP, UDP], seconds=60)
    assert protocols(world) == ["TCP_UDP"] and reason(world) == "Applied"
