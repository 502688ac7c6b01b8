"""TLS Secrets that are imported into ACM."""

import base64

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client import REGISTRY

from pkg.sandbox.faults import AwsFault
from tests.harness.manifests import gateway, gateway_class, ingress, placed, route, service, tls_secret
from tests.harness.simulation import Crash, Simulation
from tests.harness.waiting import wait_for

HOST = "shop.example.com"
HTTPS = {"listen-ports": [{"HTTPS": 443}]}


@pytest.fixture
def world():
    world = Simulation(import_tls_secrets=True)
    world.add_backend("red")
    return world


def using(name="web", **annotations):
    tls = [{"hosts": [HOST], "secretName": "tls"}]
    return ingress(name, {"/": "red"}, host=HOST, annotations=HTTPS | annotations, tls=tls)


def imports(world):
    with world.sandbox.locked() as account:
        imports = [certificate for certificate in account.certificates.values() if certificate.body]
    return {certificate.arn: certificate.body["Certificate"] for certificate in imports}


def renew(world, secret):
    """The simulation has no watch on Secrets, so a new leader reads it."""
    world.cluster.apply(secret)
    world.restart()
    world.run(30)


def test_it_is_imported_once_renewed_in_place_and_deleted_with_its_last_user(world):
    listener = {"protocol": "HTTPS", "port": 443, "hostname": HOST, "tls": {"certificateRefs": [{"name": "tls"}]}}
    world.deploy(tls_secret("tls", HOST), using(), gateway_class(), gateway(listener), route("r", {"/": "red"}))
    first = imports(world)
    assert len(first) == 1 and len(world.aws.balancers()) == 2
    renew(world, tls_secret("tls", HOST))
    assert imports(world).keys() == first.keys() and imports(world) != first
    world.sandbox.calls.clear()
    world.restart()
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert not [call for call in world.writes() if call.service == "acm"]
    world.cluster.remove("Gateway", "gw")
    world.run(30)
    assert world.leftovers() == []


def delete(world, name):
    world.cluster.remove("Ingress", name)
    world.run(40)
    assert not world.cluster.stored("Ingress", name)


@pytest.mark.parametrize("is_new_leader", [False, True])
def test_a_stack_that_does_not_use_it_does_not_keep_it(world, is_new_leader):
    world.deploy(tls_secret("tls", HOST), using(), ingress("plain", {"/": "red"}))
    if is_new_leader:
        world.restart()
    delete(world, "web")
    assert imports(world) == {} and not [call for call in world.writes() if call.error]


def test_a_paused_stack_keeps_it_and_its_last_user_deletes_it_without_any_record(world):
    world.deploy(tls_secret("tls", HOST), using())
    world.deploy(using("second"))
    world.deploy(using("second", **{"lbc/paused": "true"}))
    world.restart()
    world.run(5)
    delete(world, "web")
    assert len(imports(world)) == 1
    world.cluster.apply(using("second"))
    world.lose_state()
    delete(world, "second")
    assert imports(world) == {} and not [call for call in world.writes() if call.error]


def test_a_stack_that_is_about_to_use_it_keeps_it(world):
    world.deploy(tls_secret("tls", HOST), using())
    world.aws.fail("CreateListener", "AccessDenied")
    world.deploy(using("second"))
    delete(world, "web")
    assert "DeleteCertificate" not in [call.operation for call in world.writes()]


def test_its_importer_deletes_it_without_any_record_or_listener(world):
    world.aws.fail("CreateListener", "AccessDenied")
    world.deploy(tls_secret("tls", HOST), using())
    assert imports(world)
    world.lose_state()
    delete(world, "web")
    assert imports(world) == {}


def test_it_is_not_deleted_while_a_listener_still_has_it(world):
    world.deploy(tls_secret("tls", HOST), using())
    world.aws.fail("DeleteLoadBalancer", "AccessDenied")
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert {call.operation for call in world.writes() if call.error} == {"DeleteLoadBalancer"}


def test_an_import_by_hand_is_not_ours_for_having_the_clusters_tag(world):
    pem = {key: base64.b64decode(text) for key, text in tls_secret("theirs", "theirs.example.com")["data"].items()}
    tags = [{"Key": "elbv2.k8s.aws/cluster", "Value": "demo"}]
    world.sandbox.call("acm", "ImportCertificate", Certificate=pem["tls.crt"], PrivateKey=pem["tls.key"], Tags=tags)
    theirs = imports(world)
    world.deploy(tls_secret("tls", HOST), using())
    assert len(imports(world)) == 2
    delete(world, "web")
    assert imports(world) == theirs


def with_data(**data):
    good = tls_secret("tls", HOST)
    return good | {"data": good["data"] | {key.replace("_", "."): value for key, value in data.items()}}


def joined(*secrets):
    return base64.b64encode(b"".join(base64.b64decode(secret["data"]["tls.crt"]) for secret in secrets)).decode()


GOOD = tls_secret("tls", HOST)


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        (with_data(tls_key=GOOD["data"]["tls.key"]), "is not the key"),
        (with_data(tls_key=""), "no PEM private key"),
        (with_data(tls_crt="AAAA"), "no PEM certificate"),
        (with_data(tls_crt=joined(GOOD, with_data()), tls_key=GOOD["data"]["tls.key"]), "not issued by the next"),
        (tls_secret("tls", "other.example.com"), f"does not cover {HOST}"),
        (tls_secret("tls", HOST, now=1_700_000_000), "expired"),
        (tls_secret("tls", HOST, now=1_900_000_000), "valid only from"),
        (tls_secret("tls", HOST, curve=ec.SECP256K1()), "type of key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_secret_draws_a_warning_and_the_last_good_certificate_stays(world, secret, words):
    world.deploy(tls_secret("tls", HOST), using())
    before = imports(world)
    world.sandbox.calls.clear()
    renew(world, secret)
    assert words in " ".join(world.cluster.warnings("web"))
    assert imports(world) == before and world.writes() == []


@pytest.mark.parametrize(("names", "is_served"), [(["default"], True), (["default", "a.example.com"], False)])
def test_a_listener_with_nothing_else_takes_a_certificate_that_names_no_domain(world, names, is_served):
    listener = {"protocol": "HTTPS", "port": 443, "hostname": HOST, "tls": {"certificateRefs": [{"name": "tls"}]}}
    world.deploy(tls_secret("tls", *names), gateway_class(), gateway(listener), route("r", {"/": "red"}))
    assert len(imports(world)) == is_served
    assert f"does not cover {HOST}" in " ".join(world.cluster.warnings("gw"))
    world.sandbox.calls.clear()
    world.restart()
    world.run(30)
    assert world.writes() == []


def test_another_type_of_key_gets_a_new_certificate_before_the_old_one_goes(world):
    world.deploy(tls_secret("tls", HOST), using())
    (old,) = imports(world)
    renew(world, tls_secret("tls", HOST, curve=ec.SECP384R1()))
    (new,) = imports(world)
    assert new != old and world.aws.listeners()[443]["Certificates"] == [{"CertificateArn": new}]
    assert not [call for call in world.writes() if call.error]


def test_an_arn_wins_over_a_secret_and_a_secret_over_discovery(world):
    named = world.sandbox.add_certificate(HOST)
    world.deploy(tls_secret("tls", HOST), using(**{"certificate-arn": named}))
    assert imports(world) == {}
    world.deploy(using())
    assert world.aws.listeners()[443]["Certificates"][0]["CertificateArn"] in imports(world)


def test_an_import_is_never_discovered_for_another_tenant(world):
    world.deploy(tls_secret("tls", HOST), using())
    world.deploy(*placed("thief", service(), ingress("copy", host=HOST, annotations=HTTPS)), seconds=90)
    assert len(world.aws.balancers()) == 1
    assert HOST in world.cluster.warnings("copy")[0]


def test_the_key_is_in_no_log_event_or_state_and_the_expiry_is_a_metric(world):
    world.aws.fail("CreateListener", "ValidationError")
    world.deploy(GOOD, using())
    line_of_key = base64.b64decode(GOOD["data"]["tls.key"]).decode().splitlines()[1]
    stored = [body for (kind, _), body in world.cluster._bodies.items() if kind.name != "Secret"]
    everything = str([world.records, world.cluster.events, stored])
    assert imports(world) and line_of_key not in everything and GOOD["data"]["tls.key"] not in everything
    labels = {"stack": "ingress.k8s.aws:shop/web", "certificate": "secret/shop/tls"}
    assert REGISTRY.get_sample_value("awslbc_certificate_expiry_seconds", labels) == pytest.approx(90 * 86400, abs=2000)


def test_a_renewed_secret_is_noticed_through_the_api_server(lab):
    lab.apply(tls_secret("tls", HOST, now=lab.clock.now()), service("red"), using())
    lab.start("--import-tls-secrets")
    lab.settle()
    first = imports(lab)
    lab.apply(tls_secret("tls", HOST, now=lab.clock.now()))
    wait_for(lambda: imports(lab) != first)
    assert imports(lab).keys() == first.keys()


@pytest.mark.parametrize("lag", [0, 8])
@pytest.mark.parametrize("is_made", [False, True])
def test_an_import_with_no_answer_never_leaves_a_second_copy_of_the_key(world, is_made, lag):
    def lose(call):
        if call.operation == "ImportCertificate":
            hooks.remove(lose)
            raise AwsFault("InternalFailure")

    hooks = world.sandbox.after_call if is_made else world.sandbox.before_call
    hooks.append(lose)
    world.lag = lag
    world.deploy(tls_secret("tls", HOST), using(), using("second"), seconds=60)
    assert [call.operation for call in world.writes()].count("ImportCertificate") == 2 - is_made
    assert len(imports(world)) == 1 and world.cluster.status("web")["applied"]


def test_a_copy_that_a_dead_leader_has_made_unseen_is_not_kept_beside_another(world):
    def die(call):
        if call.operation == "ImportCertificate":
            world.sandbox.after_call.remove(die)
            world.cluster.apply(using("second"))
            world.cluster.remove("Ingress", "web")
            raise Crash

    world.sandbox.after_call.append(die)
    world.lag = 8
    world.deploy(tls_secret("tls", HOST), using(), seconds=60)
    assert len(imports(world)) == 1 and world.cluster.status("second")["applied"]


@pytest.mark.parametrize("days", [30, 200])
@pytest.mark.parametrize(("code", "moves"), [("ValidationException", True), ("ConflictException", False)])
def test_a_renewal_that_acm_refuses_gets_a_new_arn_for_all_its_users(world, code, moves, days):
    world.deploy(tls_secret("tls", HOST), using(), using("second"))
    (old,) = imports(world)
    world.aws.fail("ImportCertificate", code, when=lambda call: "CertificateArn" in call.params)
    renew(world, tls_secret("tls", HOST, days=days))
    (new,) = imports(world)
    served = [world.aws.listeners(balancer)[443]["Certificates"] for balancer in world.aws.balancers()]
    assert (new != old) == moves and served == [[{"CertificateArn": new}]] * 2


@pytest.mark.parametrize("user", ["somebody else's", "ours, and deleted"])
def test_the_finalizer_waits_for_acm_to_forget_our_load_balancer_and_for_no_other(world, user):
    world.deploy(tls_secret("tls", HOST), using())
    (arn,) = imports(world)
    is_ours = user == "ours, and deleted"
    balancer = world.aws.balancers()[0]["LoadBalancerArn"] if is_ours else world.sandbox.add_load_balancer("theirs", {})
    with world.sandbox.locked() as account:
        account.certificates[arn].users["a listener"] = balancer
    world.cluster.remove("Ingress", "web")
    world.run(40)
    assert arn in imports(world) and bool(world.cluster.stored("Ingress", "web")) == is_ours
