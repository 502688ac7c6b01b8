"""A sandbox on a clock that the test moves, and boto3 clients that talk to it."""

import contextlib
import functools

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from pkg.sandbox.account import Sandbox

NO_RETRIES = Config(retries={"total_max_attempts": 1}, proxies={})
# Nothing listens here, so a request that escaped the in-process hook would fail without leaving the machine.
NOWHERE = "http://127.0.0.1:1"


@functools.cache
def session():
    return boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="us-west-2")


def client_of(sandbox, service, **options):
    client = session().client(service, **{"endpoint_url": NOWHERE, "config": NO_RETRIES} | options)
    client.meta.events.register("before-send", sandbox.send)
    return client


@contextlib.contextmanager
def refused(code, match=None):
    with pytest.raises(ClientError, match=match) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code


def forward(*arns):
    return [{"Type": "forward", "ForwardConfig": {"TargetGroups": [{"TargetGroupArn": arn} for arn in arns]}}]


NOT_FOUND = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}]


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class Maker:
    """Creates valid resources, with whatever a test overrides, and returns their ARNs or ids."""

    def __init__(self, sandbox, elb, ec2):
        self.sandbox, self.elb, self.ec2 = sandbox, elb, ec2
        self.public = [subnet.id for subnet in sandbox.subnets if subnet.public]

    def balancer(self, name="web", **params):
        placed = {} if "SubnetMappings" in params else {"Subnets": self.public}
        return self.elb.create_load_balancer(Name=name, **placed | params)["LoadBalancers"][0]["LoadBalancerArn"]

    def group(self, name="web", **params):
        basics = {"Protocol": "HTTP", "Port": 80, "VpcId": self.sandbox.vpc_id, "TargetType": "ip"}
        return self.elb.create_target_group(Name=name, **basics | params)["TargetGroups"][0]["TargetGroupArn"]

    def listener(self, balancer=None, actions=NOT_FOUND, **params):
        basics = {"LoadBalancerArn": balancer or self.balancer(), "Protocol": "HTTP", "Port": 80}
        return self.elb.create_listener(DefaultActions=actions, **basics | params)["Listeners"][0]["ListenerArn"]

    def secure_listener(self, balancer=None, actions=NOT_FOUND, **params):
        certificates = [{"CertificateArn": self.sandbox.add_certificate("example.test")}]
        return self.listener(
            balancer, actions, **{"Protocol": "HTTPS", "Port": 443, "Certificates": certificates} | params
        )

    def rule(self, listener, priority=1, **params):
        basics = {"Conditions": [{"Field": "path-pattern", "Values": ["/"]}], "Actions": NOT_FOUND}
        return self.elb.create_rule(ListenerArn=listener, Priority=priority, **basics | params)["Rules"][0]["RuleArn"]

    def security_group(self, name="front", **params):
        return self.ec2.create_security_group(GroupName=name, Description="d", VpcId=self.sandbox.vpc_id, **params)[
            "GroupId"
        ]


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def sandbox(clock):
    with Sandbox(clock=clock) as sandbox:
        yield sandbox
    assert sandbox.crashes == []


@pytest.fixture
def elb(sandbox):
    return client_of(sandbox, "elbv2")


@pytest.fixture
def ec2(sandbox):
    return client_of(sandbox, "ec2")


@pytest.fixture
def make(sandbox, elb, ec2):
    return Maker(sandbox, elb, ec2)
