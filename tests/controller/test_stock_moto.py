"""`lbc run` against moto's own server, with none of the sandbox's corrections."""

import logging
import re

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.harness.manifests import ingress, nlb, service
from tests.harness.process import http_get
from tests.harness.waiting import wait_for

CLUSTER_TAG = {"Key": "kubernetes.io/cluster/demo", "Value": "owned"}
INSTANCE = {"target-type": "instance"}


@pytest.fixture
def moto_url():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


def add_network(ec2):
    """Returns the VPC, and the one node's instance."""
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    for number, zone in enumerate("ab"):
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{number}.0/24", AvailabilityZone=f"us-west-2{zone}")[
            "Subnet"
        ]["SubnetId"]
        ec2.create_tags(Resources=[subnet], Tags=[{"Key": "kubernetes.io/role/internal-elb", "Value": "1"}])
    group = ec2.create_security_group(GroupName="nodes", Description="nodes", VpcId=vpc)["GroupId"]
    ec2.create_tags(Resources=[group], Tags=[CLUSTER_TAG])
    made = ec2.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1, SubnetId=subnet, SecurityGroupIds=[group])
    return vpc, made["Instances"][0]["InstanceId"]


def test_an_ingress_and_an_nlb_are_created_edited_and_deleted(lab, moto_url):
    ec2, elb = (boto3.client(name, "us-west-2", endpoint_url=moto_url) for name in ("ec2", "elbv2"))
    vpc, instance = add_network(ec2)
    for node in lab.list("Node"):
        lab.delete("Node", node["metadata"]["name"])
    lab.apply({"kind": "Node", "metadata": {"name": "moto"}, "spec": {"providerID": f"aws:///us-west-2b/{instance}"}})
    lab.patch("Node", "moto", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "status")
    process = lab.spawn(f"--aws-vpc-id={vpc}", "--audit-period=2s", variables={"AWS_ENDPOINT_URL": moto_url})

    def audits():
        return float(
            re.search(r"^awslbc_audits_total (.*)", http_get(process.ports["metrics"], "/metrics")[1], re.M)[1]
        )

    def settles_with(*objects):
        lab.apply(*objects)
        for obj in objects:
            kind, name = obj["kind"], obj["metadata"]["name"]
            wait_for(lambda: is_applied(lab.get(kind, name)), 60)  # noqa: B023
        wait_for(lambda since=audits(): audits() > since + 1, 60)  # noqa: B008
        lines = len(process.logs())
        wait_for(lambda since=audits(): audits() > since + 1, 60)  # noqa: B008
        assert process.logs()[lines:] == []

    def is_applied(stored):
        return '"applied":true' in stored["metadata"]["annotations"].get("lbc/status", "")

    def listeners():
        balancers = elb.describe_load_balancers()["LoadBalancers"]
        return {
            one["Port"]: one
            for lb in balancers
            for one in elb.describe_listeners(LoadBalancerArn=lb["LoadBalancerArn"])["Listeners"]
        }

    lab.apply(service())
    edge = {"nlb-target-type": "instance"}
    settles_with(ingress(annotations=INSTANCE), nlb("edge", annotations=edge, ports=[{"port": 7000}]))
    for group in elb.describe_target_groups()["TargetGroups"]:
        (target,) = elb.describe_target_health(TargetGroupArn=group["TargetGroupArn"])["TargetHealthDescriptions"]
        assert target["Target"]["Id"] == instance
    settles_with(
        ingress(paths={"/": "web", "/new": "web"}, annotations=INSTANCE),
        nlb("edge", annotations=edge, ports=[{"port": 7001}]),
    )
    assert listeners().keys() == {80, 7001} and "/new" in str(
        elb.describe_rules(ListenerArn=listeners()[80]["ListenerArn"])
    )
    lab.delete("Ingress", "web")
    lab.delete("Service", "edge")
    wait_for(lambda: not lab.get("Ingress", "web") and not lab.get("Service", "edge"), 60)
    assert not listeners() and not elb.describe_target_groups()["TargetGroups"]
    wait_for(lambda: "elbv2.k8s.aws" not in str(ec2.describe_security_groups()["SecurityGroups"]))
    assert not [line for line in process.logs() if line["level"] == "error"]
