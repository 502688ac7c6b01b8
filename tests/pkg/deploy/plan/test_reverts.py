"""What we have set goes back when nothing asks for it any more, and nothing else does."""

import pytest

from pkg.k8s.core import CONFIG_MAP
from pkg.model.attribute_defaults import default_of
from tests.harness.manifests import ingress, member, nlb

IDLE, SLOW_START = "idle_timeout.timeout_seconds", "slow_start.duration_seconds"
SERVER, PRESERVE = "routing.http.response.server.enabled", "preserve_client_ip.enabled"
PROTECTION = "deletion_protection.enabled"


@pytest.fixture(autouse=True)
def backends(world):
    world.add_backend("web")


def attributes(world, kind):
    resource = {"LoadBalancer": world.aws.balancers, "Listener": world.aws.listeners, "TargetGroup": world.aws.groups}
    existing = resource[kind]()
    [described] = existing.values() if isinstance(existing, dict) else existing
    answer = world.aws.elb(f"Describe{kind}Attributes", **{f"{kind}Arn": described[f"{kind}Arn"]})
    return {pair["Key"]: pair["Value"] for pair in answer["Attributes"]}


def set_in_console(world, key, value):
    arn = world.aws.balancer()["LoadBalancerArn"]
    world.aws.elb("ModifyLoadBalancerAttributes", LoadBalancerArn=arn, Attributes=[{"Key": key, "Value": value}])


def states(world):
    return [key for kind, key in world.cluster._bodies if kind is CONFIG_MAP]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("make", "annotation", "kind", "key", "value", "default"),
    [
        (ingress, "load-balancer-attributes", "LoadBalancer", IDLE, "1", "60"),
        (ingress, "listener-attributes.HTTP-80", "Listener", SERVER, "false", "true"),
        (ingress, "target-group-attributes", "TargetGroup", SLOW_START, "30", "0"),
        (nlb, "attributes", "LoadBalancer", "load_balancing.cross_zone.enabled", "true", "false"),
        (nlb, "target-group-attributes", "TargetGroup", PRESERVE, "true", "false"),
    ],
)
def test_an_attribute_that_is_taken_out_goes_back(world, make, annotation, kind, key, value, default, restarts):
    world.deploy(make(annotations={annotation: f"{key}={value}"}))
    assert attributes(world, kind)[key] == value
    world.cluster.apply(make())
    if restarts:
        world.restart()
    world.run(15)
    assert attributes(world, kind)[key] == default
    assert not any('"set"' in str(world.cluster.body(CONFIG_MAP, key)) for key in states(world))


@pytest.mark.parametrize("make", [ingress, nlb])
def test_the_defaults_are_those_of_a_new_resource(world, make):
    world.deploy(make())
    [live] = [stack.snapshot() for stack in world.pipeline.inventory.stacks() if stack.has_resources]
    resources = {
        "LoadBalancer": live.balancer(),
        "Listener": next(live.listeners()),
        "TargetGroup": live.target_groups[0],
    }
    for kind, resource in resources.items():
        new = attributes(world, kind)
        assert {key: default_of(resource, key) for key in new} == new


def test_what_somebody_else_has_set_is_left_alone(world):
    world.deploy(ingress(annotations={"load-balancer-attributes": f"{IDLE}=1"}))
    set_in_console(world, IDLE, "7")
    set_in_console(world, "routing.http2.enabled", "false")
    world.cluster.apply(ingress())
    world.restart()
    world.run(15)
    assert attributes(world, "LoadBalancer").items() >= {IDLE: "7", "routing.http2.enabled": "false"}.items()


def test_a_value_goes_back_although_its_successor_was_refused(world):
    for value in ("1", "99999"):
        world.deploy(ingress(annotations={"load-balancer-attributes": f"{IDLE}={value}"}))
    world.deploy(ingress())
    assert attributes(world, "LoadBalancer")[IDLE] == "60"


@pytest.mark.parametrize("freeze", [{"lbc/paused": "true"}, {"healthcheck-interval-seconds": "soon"}])
def test_a_frozen_members_settings_stay_until_it_goes(world, freeze):
    verify = [{"port": 443, "mode": "verify", "trustStore": world.sandbox.add_trust_store("clients")}]
    https = {"certificate-arn": world.sandbox.add_certificate()}
    settings = {"load-balancer-attributes": f"{IDLE}=1", "mutual-authentication": verify}

    def in_force():
        return attributes(world, "LoadBalancer")[IDLE], world.aws.listeners()[443]["MutualAuthentication"]["Mode"]

    world.deploy(member("a", {"/a": "web"}, **https, **settings), member("b", {"/b": "web"}, **https))
    world.deploy(member("a", {"/a": "web"}, **https, **freeze), member("b", {"/c": "web"}, **https))
    assert in_force() == ("1", "verify")
    world.deploy(member("a", {"/a": "web"}, **https))
    assert in_force() == ("60", "off")


def test_a_misspelt_annotation_does_not_switch_client_certificates_off(world):
    verify = [{"port": 443, "mode": "verify", "trustStore": world.sandbox.add_trust_store("clients")}]
    https = {"certificate-arn": world.sandbox.add_certificate()}
    world.deploy(ingress(annotations=https | {"mutual-authentication": verify}))
    world.deploy(ingress(annotations=https | {"mutual-authenticaton": verify}))
    assert world.aws.listeners()[443]["MutualAuthentication"]["Mode"] == "verify"
    assert world.cluster.status("web")["reason"] == "Invalid"


def test_protections_stay_with_a_warning(world):
    acl = world.sandbox.add_web_acl("edge")
    world.deploy(ingress(annotations={"load-balancer-attributes": f"{PROTECTION}=true", "wafv2-acl-arn": acl}))
    writes = len(world.writes())
    world.deploy(ingress())
    assert len(world.writes()) == writes
    told = " ".join(world.cluster.warnings("web"))
    assert "nothing asks for the web ACL" in told and "nothing asks for deletion protection" in told


def test_the_record_goes_with_the_stack(world):
    world.deploy(ingress(annotations={"load-balancer-attributes": f"{IDLE}=1"}))
    assert states(world)
    world.cluster.remove("Ingress", "web")
    world.run(60)
    assert not states(world) and not world.leftovers()
