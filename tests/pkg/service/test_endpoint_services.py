"""NLBs that are published by PrivateLink."""

import pytest

from tests.harness.manifests import nlb

ONE, TWO = "arn:aws:iam::111111111111:root", "arn:aws:iam::222222222222:role/reader"


def publish(world, seconds=15, **settings):
    annotations = {f"lbc/endpoint-service-{key.replace('_', '-')}": value for key, value in settings.items()}
    world.add_backend("red", service=nlb("red", annotations={"lbc/endpoint-service": "true"} | annotations))
    world.run(seconds)


def services(world):
    with world.sandbox.locked() as account:
        return dict(account.endpoint_services)


def test_it_follows_its_annotations_and_the_status_names_it(world):
    world.sandbox.seconds_to_active = 30
    publish(world, 45, principals=ONE)
    ((service_id, service),) = services(world).items()
    assert (service["Principals"], service["AcceptanceRequired"]) == ([ONE], True)
    publish(world, principals=TWO, acceptance="false", private_dns_name="queue.example.com")
    assert (service["Principals"], service["AcceptanceRequired"]) == ([TWO], False)
    shown = world.cluster.status("red", "Service")["endpointService"]
    assert shown["name"].endswith(service_id) and shown["dnsRecord"]["type"] == "TXT"
    assert not [call for call in world.writes() if call.error]


@pytest.mark.parametrize("how", ["deleted", "unpublished"])
def test_while_a_consumer_is_connected_everything_serves_on(world, how):
    publish(world)
    (service_id,) = services(world)
    endpoint = world.sandbox.connect_endpoint(service_id)
    world.sandbox.calls.clear()
    world.restart()
    world.cluster.remove("Service", "red") if how == "deleted" else world.add_backend("red", service=nlb("red"))
    world.run(60)
    assert world.writes() == [] and f"--vpc-endpoint-ids {endpoint}" in world.cluster.warnings("red")[-1]
    world.sandbox.call("ec2", "RejectVpcEndpointConnections", ServiceId=service_id, VpcEndpointIds=[endpoint])
    world.run(60)
    assert services(world) == {} and bool(world.leftovers()) == (how == "unpublished")


def test_a_missing_permission_stops_only_the_publication(world):
    world.aws.fail("CreateVpcEndpointServiceConfiguration", "UnauthorizedOperation")
    publish(world)
    assert "ec2:CreateVpcEndpointServiceConfiguration" in world.cluster.warnings("red")[0]
    assert world.cluster.stored("Service", "red")["status"]["loadBalancer"]["ingress"]


def test_somebody_elses_endpoint_service_is_left_alone(world):
    world.add_backend("red", service=nlb("red"))
    world.run(15)
    arns = [world.aws.balancer()["LoadBalancerArn"]]
    world.sandbox.call("ec2", "CreateVpcEndpointServiceConfiguration", NetworkLoadBalancerArns=arns)
    world.restart()
    publish(world, principals="*")
    assert [service["Principals"] for service in services(world).values()] == [[]]
    assert "somebody else's" in world.cluster.warnings("red")[0]
