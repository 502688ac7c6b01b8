"""Look-ups share one memo, and must not be given each other's answers."""

import pytest

from pkg.model.network import SubnetRequest
from tests.harness.simulation import Simulation

LOOK_UPS = {
    "zone": lambda facts: facts.public_zone("shop.example.com"),
    "subnets": lambda facts: facts.subnets(SubnetRequest("application", "internal", "ipv4", None)),
}


@pytest.mark.parametrize("order", [("zone", "subnets"), ("subnets", "zone")])
def test_hosted_zones_and_availability_zones_are_each_read(order):
    world = Simulation()
    world.sandbox.add_zone("example.com")
    with world._running():
        for name in order:
            assert LOOK_UPS[name](world.pipeline.discovery)
    assert {"ListHostedZones", "DescribeAvailabilityZones"} <= {call.operation for call in world.sandbox.calls}
