"""Which of an account's certificates a stack waits for."""

import pytest

from pkg.aws.certificate_listing import CertificateListing
from pkg.sandbox.faults import AwsFault
from tests.harness.manifests import gateway, gateway_class, ingress, nlb, placed, route, service, tls_secret
from tests.harness.simulation import Crash, Simulation

HTTPS = {"listen-ports": [{"HTTPS": 443}]}


@pytest.mark.parametrize(
    ("names", "arns"),
    [
        (["a.example.com"], {"a"}),
        (["*.example.com"], {"a", "wild"}),
        (["*.b.example.com", "other.org"], {"deep"}),
        (["b.example.com"], set()),
    ],
)
def test_a_listing_finds_what_the_names_cover_and_what_shows_no_domain(names, arns):
    shown = {"a": ["A.example.com"], "wild": ["*.example.com"], "deep": ["c.b.example.com"], "new": [], "bare": ["*"]}
    summaries = ({"CertificateArn": arn, "SubjectAlternativeNameSummaries": each} for arn, each in shown.items())
    assert set(CertificateListing(summaries).named(names)) == arns | {"new", "bare"}


@pytest.fixture
def world():
    world = Simulation(import_tls_secrets=True, feature_gates={"EnableCertificateManagement": True})
    world.add_backend("web")
    world.sandbox.add_zone("example.com")
    world.strangers = {world.sandbox.add_certificate(f"n{number}.example.com") for number in range(30)}
    return world


def importing(name, host, **annotations):
    return ingress(name, host=host, annotations=HTTPS | annotations, tls=[{"hosts": [host], "secretName": "tls"}])


def arn_for(world, host):
    with world.sandbox.locked() as account:
        (arn,) = (arn for arn, certificate in account.certificates.items() if host in certificate.domains)
    return arn


def test_no_leader_reads_the_certificates_that_no_stack_names(world):
    theirs = world.sandbox.add_certificate("named.example.org")
    listener = {"protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "tls"}]}}
    world.add_backend("queue", service=nlb("queue", annotations={"ssl-cert": theirs}))
    world.deploy(
        tls_secret("tls", "secret.example.com"),
        importing("imports", "secret.example.com"),
        ingress("requests", host="asked.example.com", annotations={"create-acm-cert": "true"}),
        ingress("names", annotations={"certificate-arn": theirs}),
        ingress("discovers", host="named.example.org", annotations=HTTPS),
        gateway_class(),
        gateway(listener),
        route("app", {"/": "web"}),
    )
    written = len(world.writes())
    world.restart()
    world.run(30)
    assert all(world.cluster.status(name)["applied"] for name in ("imports", "requests", "names", "discovers"))
    assert len(world.writes()) == written and len(world.aws.balancers()) == 6
    read = world.strangers.intersection(call.params.get("CertificateArn") for call in world.sandbox.calls)
    assert len(read) == 1  # to see that the role may


def test_a_new_leader_knows_whose_a_certificate_is_before_its_owner_has_had_a_pass(world):
    world.deploy(tls_secret("tls", "a.example.com"), importing("web", "a.example.com"))
    world.cluster.apply(importing("web", "a.example.com", **{"lbc/paused": "true"}))
    borrower = ingress("thief", annotations={"certificate-arn": arn_for(world, "a.example.com")})
    world.cluster.apply(*placed("other", service(), borrower))
    world.restart()
    world.run(15)
    assert "does not trust" in world.cluster.status("thief", namespace="other")["message"]


def test_a_certificate_that_cannot_be_read_holds_up_only_those_who_name_it(world):
    hidden, *others = sorted(world.strangers)
    world.aws.fail("ListTagsForCertificate", when=lambda call: call.params["CertificateArn"] == hidden)
    named = {"first": hidden, "second": others[0]}
    world.deploy(*(ingress(name, annotations={"certificate-arn": arn}) for name, arn in named.items()))
    assert world.cluster.status("second")["applied"] and not world.cluster.status("first").get("applied")


@pytest.mark.parametrize("asks", ["a renewal", "other names", "nothing"])
def test_a_new_leader_deletes_what_the_last_had_just_taken_off_its_listener(world, asks):
    def crash(call):
        if call.operation == "DeleteCertificate":
            world.sandbox.before_call.remove(crash)
            raise Crash

    world.deploy(tls_secret("tls", "a.example.com", "b.example.com"), importing("web", "a.example.com"))
    old = arn_for(world, "b.example.com")
    world.sandbox.before_call.append(crash)
    host = "a.example.com" if asks == "a renewal" else "a.example.org"
    world.cluster.apply(tls_secret("tls", host), ingress() if asks == "nothing" else importing("web", host))
    world.restart()
    world.run(60)
    assert crash not in world.sandbox.before_call and old not in world.leftovers()


def test_a_neighbours_certificate_that_cannot_be_read_does_not_stop_a_group(world):
    hidden = max(world.strangers)
    group = {"group.name": "g"}
    world.deploy(ingress("first", {"/first": "web"}, annotations=group | {"certificate-arn": hidden}))
    world.aws.fail("ListTagsForCertificate", when=lambda call: call.params["CertificateArn"] == hidden)
    world.restart()
    world.deploy(tls_secret("tls", "a.example.com"), importing("second", "a.example.com", **group), seconds=30)
    assert world.cluster.status("second")["applied"]


def test_an_import_whose_reply_is_lost_is_deleted_although_nobody_wants_it_when_it_shows(world):
    def lose(call):
        if call.operation == "ImportCertificate":
            raise AwsFault("InternalFailure")

    world.lag = 5
    world.sandbox.after_call.append(lose)
    world.deploy(tls_secret("tls", "a.example.com"), importing("web", "a.example.com"), seconds=1)
    arn = arn_for(world, "a.example.com")
    world.deploy(ingress(), seconds=60)
    assert arn not in world.leftovers()
