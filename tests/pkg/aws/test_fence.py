"""No write starts after the Lease has lapsed, be it a first attempt, a retry, or one to the cluster."""

import pytest

from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.sessions import Connection
from pkg.k8s.core import CONFIG_MAP
from pkg.runtime.fence import Fence, NotLeader
from pkg.runtime.writer import Writer


@pytest.fixture
def fence(world):
    return Fence(world.clock, world.clock.monotonic() + 10)


@pytest.fixture
def create(world, fence):
    aws = Aws(Connection(world.sandbox.region, transport=world.sandbox.send), Limiter((), world.clock)).writing(fence)
    return lambda name: aws.ec2("CreateSecurityGroup", GroupName=name, Description="a", VpcId=world.sandbox.vpc_id)


def test_a_first_attempt(world, create):
    create("in time")
    world.clock.skip(10)
    with pytest.raises(NotLeader):
        create("late")
    assert len(world.writes()) == 1


def test_a_retry(world, create):
    world.aws.fail("CreateSecurityGroup", when=lambda call: world.clock.skip(10) or True)
    with pytest.raises(NotLeader):
        create("slow")
    assert len(world.writes()) == 1


def test_a_write_to_the_cluster(world, fence):
    world.clock.skip(10)
    with pytest.raises(NotLeader):
        Writer(world.cluster, world.cluster.caches, fence).put(
            CONFIG_MAP, {"metadata": {"namespace": "a", "name": "a"}}
        )
