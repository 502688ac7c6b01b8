"""What requests depend on stays when a read fails, a Secret cannot be used, or a member is frozen."""

import base64

import pytest

from pkg.model.problems import ConfigError, Undetermined
from tests.harness.manifests import gateway, gateway_class, ingress, member, placed, route, service, tls_secret
from tests.harness.simulation import Simulation

A, B = "a.example.com", "b.example.com"
HTTPS = {"listen-ports": [{"HTTPS": 443}]}
BOTH = {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}]}
FROZEN = [{"lbc/paused": "true"}, {"healthcheck-interval-seconds": "soon"}]


def simulation(**settings):
    world = Simulation(default_target_type="ip", **settings)
    world.add_backend("red")
    return world


@pytest.fixture
def world():
    return simulation(import_tls_secrets=True)


def section(*secrets, host=A, name="tls"):
    tls = {"tls": {"certificateRefs": [{"name": secret} for secret in secrets]}} if secrets else {}
    return {"name": name, "protocol": "HTTPS", "port": 443, **({"hostname": host} if host else {}), **tls}


def names_in_acm(world):
    with world.sandbox.locked() as account:
        return {arn: sorted(certificate.domains) for arn, certificate in account.certificates.items()}


def served_names(world):
    """The names of each certificate that is on a listener."""
    names, arns = names_in_acm(world), set()
    for balancer in world.sandbox.call("elbv2", "DescribeLoadBalancers")["LoadBalancers"]:
        listeners = world.sandbox.call("elbv2", "DescribeListeners", LoadBalancerArn=balancer["LoadBalancerArn"])
        for listener in listeners["Listeners"]:
            listed = world.sandbox.call("elbv2", "DescribeListenerCertificates", ListenerArn=listener["ListenerArn"])
            arns.update(certificate["CertificateArn"] for certificate in listed["Certificates"])
    return sorted(names[arn] for arn in arns)


def import_by_hand(world, host):
    pem = {key: base64.b64decode(text) for key, text in tls_secret("theirs", host)["data"].items()}
    imported = world.sandbox.call("acm", "ImportCertificate", Certificate=pem["tls.crt"], PrivateKey=pem["tls.key"])
    return imported["CertificateArn"]


def restart_with(world, *objects):
    """The simulation has no watch on Secrets, so a new leader reads them."""
    world.cluster.apply(*objects)
    world.sandbox.calls.clear()
    world.restart()
    world.run(30)


def test_code_that_handles_absence_cannot_catch_a_failed_read():
    assert not issubclass(Undetermined, ConfigError)


@pytest.mark.parametrize("secrets", [(), ("tls",), ("missing",)])
@pytest.mark.parametrize(
    ("operation", "code"), [("ListTagsForCertificate", "AccessDeniedException"), ("ListCertificates", "Broken")]
)
def test_a_gateway_keeps_its_listener_while_acm_cannot_be_read(world, secrets, operation, code):
    import_by_hand(world, A)
    world.deploy(tls_secret("tls", A), gateway_class(), gateway(section(*secrets)), route("r", {"/": "red"}))
    world.aws.fail(operation, code)
    restart_with(world)
    assert world.writes() == [] and served_names(world) == [[A]]


@pytest.mark.parametrize(
    "settings", [{"import_tls_secrets": True}, {"feature_gates": {"EnableCertificateManagement": True}}]
)
def test_a_feature_without_its_policy_stops_nobody_who_does_not_use_it(settings):
    world = simulation(**settings)
    arn = import_by_hand(world, A)
    world.sandbox.add_certificate(B)
    world.aws.fail("ListTagsForCertificate", "AccessDeniedException")
    named = ingress("named", {"/": "red"}, annotations={"certificate-arn": arn})
    world.deploy(named, *(ingress(host[0], {"/": "red"}, host=host, annotations=HTTPS) for host in (A, B)))
    assert [world.cluster.status(name)["reason"] for name in ("named", "a", "b")] == ["Applied"] * 3


def using(host, **annotations):
    tls = [{"hosts": [host], "secretName": "tls"}]
    return ingress(host[0], {"/": "red"}, host=host, annotations=HTTPS | annotations, tls=tls)


def test_a_policy_that_is_taken_away_gives_nobody_anothers_import(world):
    world.deploy(tls_secret("tls", A), using(A))
    world.aws.fail("ListTagsForCertificate", "AccessDeniedException")
    restart_with(world, *placed("other", service(), ingress("copy", host=A, annotations=HTTPS)))
    assert len(world.aws.balancers()) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([section("a")], [section("new")]),
        ([section("a", host="")], [section("new", host="")]),
        ([section("a", "b", host="")], [section("b", "new", host="")]),
        ([section("a"), section("b", host=B, name="b")], [section("new"), section("b", host=B, name="b")]),
    ],
)
def test_a_listener_keeps_its_certificates_until_its_new_secret_is_issued(world, before, after):
    world.deploy(tls_secret("a", A), tls_secret("b", B), gateway_class(), gateway(*before), route("r", {"/": "red"}))
    names = served_names(world)
    assert len(world.aws.rules(world.aws.listeners()[443])) > 1
    world.deploy(gateway(*after))
    assert served_names(world) == names and "there is no Secret shop/new" in " ".join(world.cluster.warnings("gw"))
    restart_with(world, tls_secret("new", A, "new.example.com"))
    assert served_names(world) == sorted(names_in_acm(world).values()) == [[A, "new.example.com"], *names[1:]]


@pytest.mark.parametrize("group", [{}, {"group.name": "g"}])
@pytest.mark.parametrize("frozen", [{}, FROZEN[0]])
def test_a_secret_that_loses_a_name_is_renewed_only_for_those_whom_it_still_covers(world, group, frozen):
    world.deploy(tls_secret("tls", A, B), using(A, **group), using(B, **group))
    world.deploy(using(B, **group, **frozen))
    restart_with(world, tls_secret("tls", A))
    assert served_names(world) == [[A], [A, B]]
    restart_with(world)
    assert world.writes() == []
    restart_with(world, tls_secret("tls", A, B), using(B, **group))
    assert served_names(world) == list(names_in_acm(world).values()) == [[A, B]]


@pytest.mark.parametrize("frozen", FROZEN)
def test_a_frozen_member_keeps_its_pending_certificate_until_it_is_deleted(frozen):
    world = simulation(feature_gates={"EnableCertificateManagement": True})
    world.sandbox.add_zone("example.com")
    world.sandbox.seconds_to_issue = 600
    asking = {"create-acm-cert": "true", "group.name": "g"}
    world.deploy(member("other", {"/other": "red"}), ingress("new", {"/": "red"}, host=A, annotations=asking))
    restart_with(world, ingress("new", {"/": "red"}, host=A, annotations=asking | frozen))
    assert world.writes() == [] and len(world.sandbox.cnames()) == 1
    world.cluster.apply(ingress("new", {"/": "red"}, host=A, annotations=asking))
    world.cluster.remove("Ingress", "new")
    world.run(40)
    assert names_in_acm(world) == {}


@pytest.mark.parametrize("frozen", FROZEN)
@pytest.mark.parametrize("edit", ["drop", "delete", "turn"])
def test_a_frozen_member_keeps_a_neighbours_redirect_until_it_is_mended(world, frozen, edit):
    shared = BOTH | {"group.name": "g", "certificate-arn": world.sandbox.add_certificate("*.example.com")}

    def in_group(name, host, annotations):
        return ingress(name, {"/": "red"}, host=host, annotations=shared | annotations)

    def redirect_port():
        return world.aws.listeners()[80]["DefaultActions"][0].get("RedirectConfig", {}).get("Port")

    world.deploy(in_group("lead", A, {"ssl-redirect": "443"}), in_group("web", B, {}))
    world.deploy(in_group("web", B, frozen))
    if edit == "delete":
        world.cluster.remove("Ingress", "lead")
        world.run(30)
    else:
        turned = {"ssl-redirect": "8443", "listen-ports": [{"HTTP": 80}, {"HTTPS": 8443}]}
        world.deploy(in_group("lead", A, turned if edit == "turn" else {}))
        assert "frozen" in " ".join(world.cluster.warnings("lead")) and not world.cluster.status("lead")["applied"]
    assert redirect_port() == "443"
    if edit != "turn":
        world.deploy(in_group("web", B, {}), seconds=30)
        assert redirect_port() is None and (edit == "delete" or world.cluster.status("lead")["applied"])
