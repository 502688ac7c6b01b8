"""What is known of real AWS and EKS, and both answers to what is not known."""

import contextlib
import http.server
import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from ipaddress import IPv4Address

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.limiter import Limiter
from pkg.aws.sessions import Connection
from pkg.k8s.client import Client
from pkg.model.problems import ConfigError
from pkg.networking.interfaces import Host
from pkg.runtime.clock import Clock
from pkg.sandbox import pki
from pkg.sandbox.account import Sandbox
from tests.harness import manifests
from tests.harness.manifests import custom, gateway, gateway_class, ingress, nlb, route, service
from tests.harness.simulation import Simulation


def test_nodes_that_the_account_hides_get_their_rules(world):
    world.sandbox.hides_instances = True
    world.deploy(ingress(paths={"/": "red"}))
    assert world.aws.node_rules() == {(8080, 8080)}


def test_no_call_has_more_filter_values_than_ec2_takes(world):
    hosts = [Host(None, f"10.0.70.{number}") for number in range(250)]
    names = [f"group-{number}" for number in range(250)]
    with world._running():
        assert world.pipeline.interfaces.groups_of(hosts) == [()] * 250
        with pytest.raises(ConfigError, match="there is no security group"):
            world.pipeline.discovery.security_groups(names)
    assert not [call.error for call in world.sandbox.calls if call.error]


def test_tags_are_read_whether_or_not_a_call_may_name_several_kinds(world):
    world.sandbox.one_kind_per_tag_call = True
    world.deploy(ingress(paths={"/": "red"}))
    world.sandbox.calls.clear()
    world.restart()
    world.run(15)
    assert world.writes() == [] and world.cluster.status("web")["reason"] == "Applied"


def test_too_many_wildcards_are_refused_before_any_write(world):
    path = {"path": "/*/*/*/*/*", "pathType": "ImplementationSpecific", "backend": manifests.backend("red")}
    world.deploy(ingress(rules=[{"host": "*.example.com", "http": {"paths": [path]}}]))
    assert world.writes() == [] and "more wildcards" in world.cluster.status("web")["message"]


@pytest.mark.parametrize("quic", [False, True])
def test_the_weight_of_an_nlb_s_only_backend_settles(quic):
    world = Simulation(default_target_type="ip")
    world.cluster.apply(service(ports=[{"port": 80, "protocol": "UDP"}]))
    listeners = [{"protocolPort": "UDP:80", "quicEnabled": quic}]
    parameters = {"parametersRef": {"name": "edge"}}
    world.deploy(
        custom("LoadBalancerConfiguration", "edge", listenerConfigurations=listeners),
        gateway_class("nlb"),
        gateway({"protocol": "UDP"}, gatewayClassName="nlb", infrastructure=parameters),
        route("app", {"/": {"name": "web", "port": 80, "weight": 5}}) | {"kind": "UDPRoute"},
    )
    assert world.aws.listeners() and world.cluster.warnings("app") == []
    assert "ModifyListener" not in [call.operation for call in world.writes()]


def test_a_failed_load_balancer_is_not_programmed():
    world = Simulation()
    world.sandbox.failing_balancers.add("edge")
    world.sandbox.seconds_to_active = 5
    named = custom("LoadBalancerConfiguration", "edge", loadBalancerName="edge")
    world.deploy(named, gateway_class(), gateway(infrastructure={"parametersRef": {"name": "edge"}}))
    programmed = world.cluster.stored("Gateway", "gw")["status"]["conditions"][1]
    assert (programmed["status"], programmed["reason"]) == ("False", "Invalid")


class TestAnNlbThatTakesMinutesToRegister:
    @pytest.fixture
    def world(self):
        world = Simulation(switch_timeout=60)
        world.add_backend("web", service=nlb())
        world.run(15)
        world.sandbox.seconds_to_register = 200
        world.clock.skip(300)
        return world

    def test_a_switch_waits_for_it(self, world):
        before = world.aws.listeners()[80]["DefaultActions"][0]["TargetGroupArn"]
        world.deploy(
            nlb(annotations={"nlb-target-type": "instance"}, ports=[{"port": 80, "nodePort": 30000}]), seconds=190
        )
        assert world.sandbox.receiving(before) and world.cluster.warnings("web") == []
        world.run(40)
        assert world.cluster.status("web", "Service")["reason"] == "Applied"

    def test_old_targets_are_kept_for_it(self, world):
        (group,), old = world.aws.groups(), world.aws.targets()
        world.add_backend("next")
        endpoints = world.cluster.stored("EndpointSlice", "next")
        world.cluster.apply(
            nlb(selector={"app": "next"}),
            endpoints | {"metadata": world.cluster.stored("EndpointSlice", "web")["metadata"]},
        )
        world.run(190)
        assert {address for address, _ in world.sandbox.receiving(group["TargetGroupArn"])} == old
        world.run(30)
        assert world.aws.targets().isdisjoint(old)


def test_credentials_that_come_late_are_found(monkeypatch):
    with Sandbox() as sandbox:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        aws = Aws(Connection(sandbox.region, {"elbv2": sandbox.serve()}), Limiter((), Clock()))
        with pytest.raises(AwsError, match="NoCredentialsError"):
            aws.elb("DescribeLoadBalancers")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        assert aws.elb("DescribeLoadBalancers")["LoadBalancers"] == []


@contextlib.contextmanager
def tls_server(folder, requests=1):
    """Its certificate is signed by a CA with no key identifiers. It answers each request with an empty object."""
    ca_key, key, now = pki.write_key(folder / "ca.key"), pki.write_key(folder / "tls.key"), datetime.now(UTC)
    ca_name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kubernetes")])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(IPv4Address("127.0.0.1"))])
    server_name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "server")])
    for file, name, its_key, extension in (
        ("ca.crt", ca_name, ca_key, x509.BasicConstraints(ca=True, path_length=None)),
        ("tls.crt", server_name, key, loopback),
    ):
        builder = x509.CertificateBuilder(ca_name, name, its_key.public_key(), 1, now, now + timedelta(days=1))
        signed = builder.add_extension(extension, critical=True).sign(ca_key, hashes.SHA256())
        (folder / file).write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with http.server.HTTPServer(("127.0.0.1", 0), _Empty) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=lambda: [server.handle_request() for _ in range(requests)], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"


class _Empty(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_GET


def test_the_system_s_certificate_authorities_are_trusted(tmp_path, monkeypatch):
    with tls_server(tmp_path) as url:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        aws = Aws(Connection("us-west-2", {"wafv2": url}, retries=0), Limiter((), Clock()))
        assert list(aws.list("wafv2", "ListWebACLs", "WebACLs", Scope="REGIONAL")) == []


def test_a_tls_context_is_not_changed_once_it_is_in_use(tmp_path, monkeypatch):
    """Each request needs a new connection here. Were the bundle read again, it would not be found."""
    with tls_server(tmp_path, requests=3) as url:
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.crt"))
        connection = Connection("us-west-2", {"wafv2": url}, retries=0)
        first, second = (Aws(connection, Limiter((), Clock())) for _ in range(2))
        for aws in (first, first, second):
            assert list(aws.list("wafv2", "ListWebACLs", "WebACLs", Scope="REGIONAL")) == []
            (tmp_path / "ca.crt").unlink(missing_ok=True)


def test_a_server_that_no_trusted_authority_has_signed_is_refused(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    with tls_server(tmp_path / "other", requests=0), tls_server(tmp_path) as url:
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "other" / "ca.crt"))
        aws = Aws(Connection("us-west-2", {"wafv2": url}, retries=0), Limiter((), Clock()))
        with pytest.raises(AwsError, match="SSLError"):
            aws.call("wafv2", "ListWebACLs", Scope="REGIONAL")


@pytest.mark.parametrize(
    ("cluster", "name"), [("prod-1", "AWS-LBC-prod-1"), ("a b/c" + "d" * 90, "AWS-LBC-abc" + "d" * 53)]
)
def test_a_role_is_assumed_under_the_session_name_that_a_trust_policy_may_ask_for(cluster, name):
    with Sandbox() as sandbox:
        aws = Aws(Connection(sandbox.region, transport=sandbox.send, cluster_name=cluster), Limiter((), Clock()))
        aws.as_role("arn:aws:iam::222222222222:role/lbc").elb("DescribeTargetGroups")
        assert [call.params["RoleSessionName"] for call in sandbox.calls if call.operation == "AssumeRole"] == [name]


@pytest.mark.parametrize(("region", "other"), [("us-west-2", "us-east-1"), ("cn-north-1", "cn-northwest-1")])
def test_the_other_regions_are_those_of_our_partition(region, other):
    def transport(request):
        urls.append(request.url)
        return sandbox.send(request)

    urls, sandbox = [], Sandbox()
    aws = Aws(Connection(region, transport=transport), Limiter((), Clock()))
    by_region = {client.region: client for client in aws.in_other_regions("acm")}
    assert region not in by_region and {name.startswith("cn-") for name in by_region} == {region.startswith("cn-")}
    for client in (by_region[other], aws):
        client.call("acm", "ListCertificates")
    assert [url.split(".")[1] for url in urls] == [other, region]


class _Refusing(_Empty):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = b"<ErrorResponse><Error><Code>AccessDenied</Code><Message>No</Message></Error></ErrorResponse>"
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_a_refused_web_identity_is_not_taken_for_a_missing_permission(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), _Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        (tmp_path / "token").write_text("dummy")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
        monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/controller")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(AwsError, match=r"AssumeRoleWithWebIdentity.*trust policy") as raised:
            Aws(Connection("us-west-2", retries=0), Limiter((), Clock())).elb("DescribeLoadBalancers")
        assert raised.value.transient and not raised.value.denied


def test_an_audit_goes_on_after_a_denied_read():
    world = Simulation(audit_period=600, feature_gates={"GlobalAcceleratorController": True})
    world.add_backend("web")
    world.deploy(ingress())
    world.aws.fail("ListAccelerators", "AccessDeniedException")
    rules = world.aws.node_rules()
    with world.sandbox.locked() as account:
        for group in account.security_groups.values():
            if "elbv2.k8s.aws/cluster" not in account.tags.of(group.id):
                group.rules.clear()
    assert rules and not world.aws.node_rules()
    world.run(700)
    assert world.aws.node_rules() == rules


def test_an_old_cluster_s_ca_is_taken_where_python_is_strict(tmp_path, monkeypatch):
    strict = partial(urllib3.util.create_urllib3_context, verify_flags=ssl.VERIFY_X509_STRICT)
    for module in (urllib3.util, urllib3.connection):
        monkeypatch.setattr(module, "create_urllib3_context", lambda strict=strict, **given: strict(**given))
    with tls_server(tmp_path) as url:
        cluster = {"name": "old", "cluster": {"server": url, "certificate-authority": str(tmp_path / "ca.crt")}}
        context = {"name": "old", "context": {"cluster": "old"}}
        (tmp_path / "config").write_text(
            json.dumps({"clusters": [cluster], "contexts": [context], "current-context": "old"})
        )
        assert Client(str(tmp_path / "config")).request("GET", "/version")
