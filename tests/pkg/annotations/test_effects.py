"""Each annotation goes through the whole pipeline into a sandbox, once with it and once without."""

from ipaddress import ip_network

import pytest

from docs import generate
from pkg.annotations import alb, nlb
from tests.harness import manifests as m
from tests.pkg.annotations.effects import INGRESS, SERVICE

PORTS = [
    {"name": "http", "port": 80, "targetPort": 8080},
    {"name": "dns", "port": 53},
    {"name": "dns-udp", "port": 53, "protocol": "UDP"},
    {"name": "quic", "port": 443, "protocol": "UDP"},
]
SECRET = {"kind": "Secret", "metadata": {"name": "oidc"}, "stringData": {"clientID": "id", "clientSecret": "hunter2"}}
# These need more than a value, and have their own tests below.
APART = {"group.order", "actions.<name>", "use-regex-path-match", "type"}
APART |= {"create-acm-cert", "acm-pca-arn", "dry-run-plan"}  # in tests/pkg/deploy and tests/pkg/gateway
APART |= {"private-ipv4-addresses", "ipv6-addresses", "source-nat-ipv6-prefixes"}


def objects_for(family, annotations):
    if family is alb.FAMILY:
        return SECRET, m.deployment(), m.service(), m.ingress(annotations=annotations)
    ports = PORTS if {"ssl-ports", "enable-tcp-udp-listener", "quic-enabled-ports"} & set(annotations) else PORTS[:1]
    return m.deployment(), m.service("next"), m.nlb(annotations=annotations, ports=ports)


CASES = [(alb.FAMILY, *case) for case in INGRESS] + [(nlb.FAMILY, *case) for case in SERVICE]


def declared(family, key):
    return family.find(key if "/" in key else family.prefix + key)


@pytest.mark.parametrize(("family", "key", "value", "effect", "others"), CASES, ids=[case[1] for case in CASES])
def test_the_effect(deploy, family, key, value, effect, others):
    made, errors = deploy(*objects_for(family, others | {key: value}))
    assert not errors and effect in made
    assert effect not in deploy(*objects_for(family, others))[0]


def malformed(annotation):
    for text in ("?,=,?" + "x" * 40, ""):
        try:
            annotation.syntax.parse(text)
        except ValueError:
            return text
    return None


# Upstream serves a Service whose enable-tcp-udp-listener is malformed.
REFUSABLE = [
    case for case in CASES if malformed(declared(*case[:2])) is not None and declared(*case[:2]) is not nlb.TCP_UDP
]


@pytest.mark.parametrize(("family", "key", "value", "effect", "others"), REFUSABLE, ids=[case[1] for case in REFUSABLE])
def test_the_refusal(deploy, family, key, value, effect, others):
    annotation = declared(family, key)
    made, errors = deploy(*objects_for(family, others | {key: malformed(annotation)}))
    assert "CreateLoadBalancer" not in made
    accepted = annotation.syntax.accepts.replace("`", "")
    assert any("default/web" in error and key in error and accepted in error for error in errors)


def test_no_annotation_lacks_a_test():
    covered = {declared(family, key) for family, key, *_ in CASES}
    assert {found.name for found in (*alb.FAMILY, *nlb.FAMILY) if found not in covered} == APART


def test_the_references_are_fresh():
    assert [path.name for path, text in generate.pages().items() if path.read_text() != text] == [], "run make generate"


def test_a_lower_order_comes_first(deploy):
    members = [m.ingress(name, {f"/{name}": "web"}, annotations={"group.name": "g"}) for name in "ab"]
    members[1]["metadata"]["annotations"][m.ALB + "group.order"] = "-1"
    made, _ = deploy(m.service(), *members)
    assert made.index("/b/*") < made.index("/a/*")


def test_an_action_answers_in_place_of_a_service(deploy):
    action = {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "418"}}
    made, errors = deploy(m.ingress(paths={"/": ("tea", "use-annotation")}, annotations={"actions.tea": action}))
    assert "StatusCode: 418" in made and not errors


def test_a_path_can_be_a_regular_expression(deploy):
    found = m.ingress(paths={"/^/v[0-9]$": "web"}, annotations={"use-regex-path-match": "true"})
    found["spec"]["rules"][0]["http"]["paths"][0]["pathType"] = "ImplementationSpecific"
    assert "RegexValues: [^/v[0-9]$]" in deploy(m.service(), found)[0]


def test_the_type_makes_a_service_without_a_class_ours(lab):
    lab.apply(m.nlb(loadBalancerClass=None, annotations={"type": "external"}), m.nlb("other", loadBalancerClass=None))
    lab.start()
    lab.settle()
    assert lab.aws.tags(lab.aws.balancer()["LoadBalancerArn"])["service.k8s.aws/stack"] == f"{lab.namespace}/web"


def test_addresses_go_to_the_subnets_that_hold_them(lab):
    subnet = lab.sandbox.call("ec2", "DescribeSubnets")["Subnets"][0]
    private = subnet["CidrBlock"].rpartition(".")[0] + ".99"
    block = ip_network(subnet["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"])
    address, prefix = str(block[99]), f"{block[1 << 48]}/80"
    annotations = {
        "subnets": subnet["SubnetId"],
        "ip-address-type": "dualstack",
        "private-ipv4-addresses": private,
        "ipv6-addresses": address,
        "enable-prefix-for-ipv6-source-nat": "on",
        "source-nat-ipv6-prefixes": prefix,
    }
    lab.apply(m.nlb(annotations=annotations))
    lab.start()
    lab.settle()
    assert not lab.warnings("web")
    assert all(text in str(lab.aws.balancer()) for text in (private, address, prefix))
