"""The data plane beyond HTTP/1.1: other protocols, chains of load balancers, and the time before one serves."""

import contextlib
import http.client
import socket
import ssl
from urllib.parse import urlsplit

import pytest
from h2 import events
from h2.connection import H2Connection

from pkg.sandbox.answering import Incoming
from pkg.sandbox.data_plane.entrances import Place
from pkg.sandbox.data_plane.plane import DataPlane
from tests.harness.manifests import accelerator, ingress, nlb
from tests.harness.simulation import Simulation

GET = Incoming("GET", "a.test", "/", "", [], "10.0.0.1")
GRPC = ("content-type", "application/grpc")


@pytest.fixture
def world():
    world = Simulation(feature_gates={"GlobalAcceleratorController": True})
    world.add_backend("web")
    return world


@pytest.fixture
def plane(world):
    with DataPlane(world.sandbox, lambda target, port, request: f"{request.protocol} {len(request.body)}") as plane:
        yield plane


def place_of(world, kind="application", port=80, transport="tcp"):
    (balancer,) = (balancer for balancer in world.aws.balancers() if balancer["Type"] == kind)
    return Place(balancer["DNSName"].lower(), port, transport)


def secure(world, annotations=None):
    return ingress(annotations={"certificate-arn": world.sandbox.add_certificate("a.test")} | (annotations or {}))


def connect(plane, place, *protocols):
    """With TLS if it is to offer protocols."""
    connection = socket.create_connection(("127.0.0.1", plane.ports()[place]), timeout=30)
    if not protocols:
        return connection
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(protocols)
    return context.wrap_socket(connection, server_hostname="a.test")


def ask_http2(connection, method="POST", headers=(), body=b""):
    """The response's headers with its trailers, and its body."""
    link, seen, data = H2Connection(), {}, b""
    link.initiate_connection()
    link.send_headers(
        1, [(":method", method), (":scheme", "https"), (":authority", "a.test"), (":path", "/"), *headers]
    )
    link.send_data(1, body, end_stream=True)
    connection.sendall(link.data_to_send())
    while received := connection.recv(65536):
        for event in link.receive_data(received):
            seen |= {name.decode(): value.decode() for name, value in getattr(event, "headers", ())}
            data += getattr(event, "data", b"")
            if isinstance(event, events.StreamEnded):
                return seen, data
    raise ConnectionError


@pytest.mark.parametrize(
    ("version", "statuses"), [("HTTP1", "200 200 200 464"), ("HTTP2", "464 200 200 200"), ("GRPC", "464 464 200 200")]
)
def test_a_groups_protocol_version_decides_what_it_takes(world, plane, version, statuses):
    world.deploy(secure(world, {"backend-protocol-version": version}))
    place = place_of(world, port=443)
    seen = [str(plane.reply(place, GET).status)]
    for method, headers in (("GET", []), ("POST", []), ("POST", [GRPC])):
        with connect(plane, place, "h2") as connection:
            seen.append(ask_http2(connection, method, headers)[0][":status"])
    assert seen == statuses.split()


def test_a_grpc_call_gets_one_message_and_a_status(world, plane):
    world.deploy(secure(world, {"backend-protocol-version": "GRPC"}))
    with connect(plane, place_of(world, port=443), "h2") as connection:
        headers, body = ask_http2(connection, headers=[GRPC], body=bytes(5))
    assert (headers["grpc-status"], body) == ("0", b"\0\0\0\0\x08\n\x06gRPC 5")


@pytest.mark.parametrize(("enabled", "chosen"), [("true", "h2"), ("false", "http/1.1")])
def test_an_alb_offers_http2_unless_told_not_to(world, plane, enabled, chosen):
    world.deploy(secure(world, {"load-balancer-attributes": f"routing.http2.enabled={enabled}"}))
    with connect(plane, place_of(world, port=443), "h2", "http/1.1") as connection:
        assert connection.selected_alpn_protocol() == chosen


def test_an_nlb_passes_tls_on_to_an_alb_and_its_errors_back(world, plane):
    world.deploy(secure(world, {"enable-frontend-nlb": "true"}))
    place = place_of(world, "network", 443)
    with connect(plane, place, "h2") as connection:
        assert ask_http2(connection)[1] == b"HTTP/2 0"
    world.sandbox.failing_targets.update(world._addresses.values())
    assert plane.reply(place, GET).status == 502


def test_an_nlb_takes_udp_and_plain_http2_on_one_port(world, plane):
    world.add_backend("web", service=nlb())
    service = world.cluster.stored("Service", "web")
    ports = [*service["spec"]["ports"], service["spec"]["ports"][0] | {"name": "udp", "protocol": "UDP"}]
    world.deploy(nlb(ports=ports, annotations={"enable-tcp-udp-listener": "true"}))
    with connect(plane, place_of(world, "network")) as connection:
        assert ask_http2(connection)[1] == b"HTTP/2 0"
    local_port = plane.ports()[place_of(world, "network", transport="udp")]
    assert f":80/udp 127.0.0.1:{local_port}" in plane.control("GET", "/listeners").body
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        client.sendto(b"ping", ("127.0.0.1", local_port))
        assert client.recv(100) == b"UDP 4"


def test_without_a_node_rule_a_request_times_out(world, plane):
    world.deploy(ingress(annotations={"security-groups": world.sandbox.add_security_group(name="own")}))
    own = {"GroupId": world.sandbox.add_security_group(name="own"), "IpProtocol": "-1", "CidrIp": "0.0.0.0/0"}
    assert plane.reply(place_of(world), GET) is None
    world.sandbox.call("ec2", "AuthorizeSecurityGroupIngress", **own)
    assert plane.reply(place_of(world), GET).status == 504 and world.aws.route() == "web!"
    world.deploy(ingress(annotations={"security-groups": "own", "manage-backend-security-group-rules": "true"}))
    assert plane.reply(place_of(world), GET).status == 200


def test_a_new_load_balancer_serves_once_it_is_active_and_resolves_later(world, plane):
    world.sandbox.seconds_to_active, world.sandbox.seconds_to_resolve = 20, 10
    world.cluster.apply(ingress())

    def after(seconds):
        world.run(seconds)
        with contextlib.closing(http.client.HTTPConnection(urlsplit(plane.url).netloc, timeout=30)) as proxy:
            proxy.request("GET", f"http://{place_of(world).host}./")
            direct = plane.reply(place_of(world), GET)
            return direct and direct.status, proxy.getresponse().status

    assert [after(seconds) for seconds in (19, 2, 4, 6)] == [(None, 502), (503, 502), (200, 502), (200, 200)]


def accelerator_call(world, operation, **params):
    return world.sandbox.call("globalaccelerator", operation, **params)


def test_an_accelerator_leads_to_its_endpoints_and_tells_their_health(world, plane):
    world.sandbox.seconds_to_active = 20
    world.deploy(ingress(), accelerator(([8080, 81], ["Ingress/web"], [(8080, 80)])))
    host = world.cluster.stored("GlobalAccelerator", "fast")["status"]["dnsName"]
    (arn,) = (arn for arn in world.sandbox._account.accelerators if "endpoint-group" in arn)

    def state():
        group = accelerator_call(world, "DescribeEndpointGroup", EndpointGroupArn=arn)["EndpointGroup"]
        reply = plane.reply(Place(host, 8080), GET)
        return [endpoint["HealthState"] for endpoint in group["EndpointDescriptions"]], reply and reply.status

    assert plane.resolves(host) and state() == (["INITIAL"], None)
    world.run(15)
    assert state() == (["HEALTHY"], 200) and [place.port for place in plane.ports() if place.host == host] == [8080]
    world.add_backend("web", healthy=False)
    assert state() == (["UNHEALTHY"], 502)
    endpoints = [{"EndpointId": world.aws.balancer()["LoadBalancerArn"]}]
    accelerator_call(world, "RemoveEndpoints", EndpointGroupArn=arn, EndpointIdentifiers=endpoints)
    assert state() == ([], None)
    for _ in range(2):
        accelerator_call(world, "AddEndpoints", EndpointGroupArn=arn, EndpointConfigurations=endpoints)
    assert state() == (["UNHEALTHY"], 502)
    listener = accelerator_call(world, "DescribeListener", ListenerArn=arn.partition("/endpoint-group")[0])
    assert listener["Listener"]["Protocol"] == "TCP"
