"""A write that another must follow is refused. The usual order of writes would hide a missing edge of the graph."""

import pytest

from pkg.sandbox.faults import AwsFault
from tests.harness.manifests import ingress

ONE_PATH, TWO_PATHS = {"/a": "red"}, {"/a": "red", "/b": "red"}


def secure(world, *domains):
    arns = ",".join(world.sandbox.add_certificate(domain) for domain in domains)
    return {"listen-ports": [{"HTTP": 80}, {"HTTPS": 443}], "certificate-arn": arns}


def test_no_path_is_added_while_its_port_cannot_be_narrowed(world):
    world.deploy(ingress(paths=ONE_PATH))
    world.aws.fail("RevokeSecurityGroupIngress", "UnauthorizedOperation")
    world.deploy(ingress(paths=TWO_PATHS, annotations={"inbound-cidrs": "10.0.0.0/8"}))
    assert [world.aws.route(path) for path in TWO_PATHS] == ["red", 404]


def test_no_path_is_added_while_its_web_acl_cannot_be(world):
    world.deploy(ingress(paths=ONE_PATH))
    world.aws.fail("AssociateWebACL", "AccessDeniedException")
    world.deploy(ingress(paths=TWO_PATHS, annotations={"wafv2-acl-arn": world.sandbox.add_web_acl("edge")}))
    assert [world.aws.route(path) for path in TWO_PATHS] == ["red", 404]


def test_no_path_is_added_while_its_certificate_cannot_be(world):
    annotations = secure(world, "example.com")
    world.deploy(ingress(paths=ONE_PATH, annotations=annotations))
    world.aws.fail("AddListenerCertificates", "UnsupportedCertificate")
    annotations["certificate-arn"] += "," + world.sandbox.add_certificate("b.example.com")
    world.deploy(ingress(paths=TWO_PATHS, annotations=annotations))
    assert [world.aws.route(path, port=443) for path in TWO_PATHS] == ["red", 404]


@pytest.mark.parametrize("operation", ["CreateListener", "CreateRule", "AuthorizeSecurityGroupIngress"])
def test_nothing_redirects_to_a_port_that_cannot_serve(world, operation):
    world.deploy(ingress(paths=ONE_PATH))
    world.aws.fail(operation, "ValidationError")
    world.deploy(ingress(paths=ONE_PATH, annotations=secure(world, "example.com") | {"ssl-redirect": "443"}))
    assert world.aws.route("/a") == "red"


def test_a_users_security_group_stays_while_a_redirect_to_a_closing_port_cannot_end(world):
    group = world.sandbox.add_security_group(name="open")
    world.aws.admit(group, "0.0.0.0/0", 80, 443)
    world.aws.admit(world.sandbox.node_security_group, group, 8080)
    redirecting = secure(world, "example.com") | {"ssl-redirect": "443", "security-groups": "open"}
    world.deploy(ingress(paths=ONE_PATH, annotations=redirecting))
    mend = world.aws.fail("ModifyListener")
    world.deploy(ingress(paths=ONE_PATH))
    assert group in world.aws.balancer()["SecurityGroups"]
    mend()
    world.run(70)
    assert group not in world.aws.balancer()["SecurityGroups"] and world.aws.route("/a") == "red"


def test_a_group_keeps_its_old_rule_while_its_new_one_cannot_be_made(world):
    world.deploy(ingress(paths={"/a": "red", "/c": "green"}))
    world.aws.fail("ModifyRule", "ValidationError")
    world.deploy(ingress(paths={"/c": "red"}))
    assert world.aws.route("/a") == "red"


@pytest.mark.parametrize("operation", ["CreateRule", "ModifyRule"])
def test_a_write_whose_answer_is_lost_is_read_and_not_repeated(world, operation):
    def lose(call):
        if call.operation == operation:
            world.sandbox.after_call.remove(lose)
            raise AwsFault("InternalFailure", "the answer is lost")

    world.deploy(ingress(paths={"/a": "red", "/b": "green", "/c": "red", "/d": "green"}))
    before = len(world.writes())
    world.sandbox.after_call.append(lose)
    world.deploy(ingress(paths={"/a": "red", "/b": "green", "/c": "green", "/e": "green"}))
    assert [call.operation for call in world.writes()[before:]].count(operation) == 1
    assert [world.aws.route(path) for path in ("/c", "/d", "/e")] == ["green", 404, "green"]


def test_a_rule_whose_answer_is_lost_does_not_outlive_a_revert_while_reads_lag(world):
    def lose(call):
        if call.operation == "CreateRule":
            raise AwsFault("InternalFailure", "the answer is lost")

    world.deploy(ingress(paths=ONE_PATH))
    world.lag = 8
    world.sandbox.after_call.append(lose)
    world.deploy(ingress(paths=TWO_PATHS), seconds=0)
    assert world.aws.route("/b") == "red"
    world.deploy(ingress(paths=ONE_PATH), seconds=60)
    assert world.aws.route("/b") == 404


def test_client_certificates_are_asked_for_while_an_old_path_cannot_be_removed(world):
    annotations = secure(world, "example.com")
    verify = [{"port": 443, "mode": "verify", "trustStore": world.sandbox.add_trust_store("clients")}]
    world.deploy(ingress(paths=TWO_PATHS, annotations=annotations | {"mutual-authentication": verify}))
    mend = world.aws.fail("DeleteRule", "AccessDenied")
    off = [{"port": 443, "mode": "off"}]
    world.deploy(ingress(paths=ONE_PATH, annotations=annotations | {"mutual-authentication": off}))
    assert world.aws.listeners()[443]["MutualAuthentication"]["Mode"] == "verify"
    mend()
    world.run(70)
    assert world.aws.listeners()[443]["MutualAuthentication"]["Mode"] == "off"
