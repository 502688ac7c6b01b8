"""NLBs that are published by PrivateLink."""

import pytest

from pkg.aws.operations import OPERATIONS
from tests.controller.safe.sites import crash_after
from tests.harness.manifests import nlb
from tests.harness.simulation import Crash

ONE, TWO = "arn:aws:iam::111111111111:root", "arn:aws:iam::222222222222:role/reader"


def publish(world, seconds=15, **settings):
    annotations = {f"lbc/endpoint-service-{key.replace('_', '-')}": value for key, value in settings.items()}
    world.add_backend("red", service=nlb("red", annotations={"lbc/endpoint-service": "true"} | annotations))
    world.run(seconds)


def withdraw(world, how, annotations=None):
    if how == "deleted":
        world.cluster.remove("Service", "red")
    else:
        world.add_backend("red", service=nlb("red", annotations=annotations))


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


def test_a_principal_with_a_path_is_refused_before_any_is_removed(world):
    publish(world, principals=ONE)
    publish(world, principals="arn:aws:iam::111111111111:role/team/reader")
    assert [service["Principals"] for service in services(world).values()] == [[ONE]]
    assert f"has a path, so name {ONE}" in world.cluster.warnings("red")[0]


@pytest.mark.parametrize("how", ["deleted", "unpublished"])
def test_while_a_consumer_is_connected_everything_serves_on(world, how):
    publish(world)
    (service_id,) = services(world)
    endpoint = world.sandbox.connect_endpoint(service_id)
    world.sandbox.calls.clear()
    world.restart()
    withdraw(world, how)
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


def deny_all(world):
    for operation in OPERATIONS["ec2"]:
        if "VpcEndpoint" in operation:
            world.aws.fail(operation, "UnauthorizedOperation")


@pytest.mark.parametrize("how", ["deleted", "unpublished"])
@pytest.mark.parametrize("restarts", [False, True])
def test_to_try_it_without_its_policy_leaves_no_trace(world, how, restarts):
    deny_all(world)
    publish(world)
    assert "VpcEndpoint" in world.cluster.warnings("red")[0]
    if restarts:
        world.restart()
    withdraw(world, how)
    world.run(60)
    assert world.leftovers() == [] if how == "deleted" else world.cluster.status("red", "Service")["applied"]


def test_when_the_policy_is_taken_away_a_deletion_waits_for_it(world):
    publish(world, 30)
    deny_all(world)
    withdraw(world, "deleted")
    world.run(90)
    assert world.aws.listeners() and world.aws.targets() and "VpcEndpoint" in str(world.cluster.warnings("red"))


def test_somebody_elses_endpoint_service_is_left_alone(world):
    world.add_backend("red", service=nlb("red"))
    world.run(15)
    arns = [world.aws.balancer()["LoadBalancerArn"]]
    world.sandbox.call("ec2", "CreateVpcEndpointServiceConfiguration", NetworkLoadBalancerArns=arns)
    world.restart()
    publish(world, principals="*")
    assert [service["Principals"] for service in services(world).values()] == [[]]
    assert "somebody else's" in world.cluster.warnings("red")[0]


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"elbv2.k8s.aws/cluster": "another", "service.k8s.aws/stack": "shop/red"},
        {"elbv2.k8s.aws/cluster": "demo", "service.k8s.aws/stack": "shop/another"},
    ],
    ids=["untagged", "another cluster's", "another stack's"],
)
@pytest.mark.parametrize("how", ["deleted", "unpublished"])
def test_an_endpoint_service_that_has_taken_the_place_of_ours_is_not_deleted(world, tags, how):
    publish(world)
    call = world.sandbox.call
    call("ec2", "DeleteVpcEndpointServiceConfigurations", ServiceIds=list(services(world)))
    arns = [world.aws.balancer()["LoadBalancerArn"]]
    call("ec2", "CreateVpcEndpointServiceConfiguration", NetworkLoadBalancerArns=arns)
    (theirs,) = services(world)
    for key, value in tags.items():
        call("ec2", "CreateTags", Resources=[theirs], Tags=[{"Key": key, "Value": value}])
    withdraw(world, how)
    world.run(60)
    assert list(services(world)) == [theirs]


@pytest.mark.parametrize(("how", "stays"), [("deleted", True), ("unpublished", False)])
def test_deletion_protection_keeps_the_publication_only_while_it_is_asked_for(world, how, stays):
    protected = {"attributes": "deletion_protection.enabled=true"}
    world.add_backend("red", service=nlb("red", annotations=protected | {"lbc/endpoint-service": "true"}))
    world.run(15)
    withdraw(world, how, protected)
    world.run(60)
    assert world.aws.listeners() and bool(services(world)) == stays


def test_each_nlb_has_its_own_endpoint_service(world):
    publish(world)
    reds = list(services(world))
    world.add_backend("green", service=nlb("green", annotations={"lbc/endpoint-service": "true"}))
    world.run(15)
    world.restart()
    world.run(15)
    assert len(services(world)) == 2 and world.cluster.warnings("green") == []
    world.cluster.remove("Service", "green")
    world.run(60)
    assert list(services(world)) == reds


@pytest.mark.parametrize("how", ["deleted", "unpublished"])
def test_one_that_reads_do_not_show_yet_is_not_leaked(world, how):
    def kill(call):
        if call.operation == "CreateVpcEndpointServiceConfiguration":
            withdraw(world, how)
            raise Crash

    world.add_backend("red", service=nlb("red"))
    world.run(30)
    world.lag = 8
    world.sandbox.after_call.append(kill)
    publish(world, 60)
    assert services(world) == {} and not [call for call in world.writes() if call.error]


def test_one_that_cannot_be_read_is_not_forgotten(world):
    publish(world, 30)
    mend = world.aws.fail("DescribeVpcEndpointServiceConfigurations", "UnauthorizedOperation")
    world.restart()
    withdraw(world, "unpublished")
    world.run(60)
    mend()
    world.run(90)
    assert services(world) == {}


def test_a_consumer_that_connects_at_the_last_moment_is_served_on(world):
    """AWS then refuses the deletion inside an answer of success."""

    def connect(call):
        if call.operation == "DeleteVpcEndpointServiceConfigurations":
            world.sandbox.connect_endpoint(call.params["ServiceIds"][0])

    publish(world, 30)
    world.sandbox.before_call.append(connect)
    withdraw(world, "deleted")
    world.run(60)
    assert world.aws.listeners() and "DeleteLoadBalancer" not in [call.operation for call in world.writes()]
    assert "consumer" in world.cluster.warnings("red")[-1]


def test_one_that_somebody_has_deleted_does_not_keep_its_nlb(world):
    publish(world, 30)
    world.sandbox.call("ec2", "DeleteVpcEndpointServiceConfigurations", ServiceIds=list(services(world)))
    withdraw(world, "deleted")
    world.run(60)
    assert world.leftovers() == []


def connected(world, principals):
    """Publishes, and returns a function that gives the accounts of three consumers that are still connected."""
    publish(world, principals=principals, acceptance="false")
    ((service_id, service),) = services(world).items()
    accounts = {"one": "111111111111", "two": "222222222222", "own": world.sandbox.account_id}
    endpoints = {name: world.sandbox.connect_endpoint(service_id, account) for name, account in accounts.items()}
    return lambda: {name for name, endpoint in endpoints.items() if service["Connections"][endpoint] == "available"}


@pytest.mark.parametrize(
    ("before", "after", "staying"),
    [
        (f"{ONE},{TWO}", ONE, {"one", "own"}),
        (f"{ONE},{TWO}", "", {"own"}),
        ("*", TWO, {"two", "own"}),
        (f"{ONE},{TWO}", "*", {"one", "two", "own"}),
        (f"{ONE},{TWO}", f"{ONE},{TWO}-2", {"one", "two", "own"}),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_principal_that_is_removed_is_disconnected(world, before, after, staying, restarts):
    consumers = connected(world, before)
    if restarts:
        crash_after(world, 1)
    publish(world, 30, principals=after, acceptance="false")
    assert consumers() == staying and world.cluster.status("red", "Service")["applied"]


@pytest.mark.parametrize("operation", ["RejectVpcEndpointConnections", "DescribeVpcEndpointConnections"])
def test_it_is_not_applied_while_a_removed_principal_cannot_be_disconnected(world, operation):
    consumers = connected(world, f"{ONE},{TWO}")
    allow = world.aws.fail(operation, "UnauthorizedOperation")
    publish(world, principals=ONE, acceptance="false")
    assert "two" in consumers() and not world.cluster.status("red", "Service")["applied"]
    assert f"ec2:{operation}" in world.cluster.warnings("red")[0]
    allow()
    world.run(400)
    assert "two" not in consumers() and world.cluster.status("red", "Service")["applied"]


def test_a_consumer_whose_principal_went_before_an_upgrade_is_reported_and_left(world):
    consumers = connected(world, ONE)
    world.restart()
    world.run(30)
    assert "two" in consumers() and not world.cluster.status("red", "Service")["applied"]
    assert "222222222222 is no principal" in world.cluster.warnings("red")[0]
