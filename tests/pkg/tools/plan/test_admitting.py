"""A plan refuses what the webhooks would."""

import pytest

from tests.harness.cli import change
from tests.harness.manifests import binding, class_params
from tests.pkg.tools.plan.test_requests import APP, GROUP

BY_IP, BY_NODE = binding(GROUP, targetType="ip"), binding(GROUP, targetType="instance")
HOST_BITS = class_params("p", inboundCIDRs=["10.0.0.1/8"])


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        ([BY_IP], [BY_NODE], ["spec.targetType"]),
        ([binding(GROUP, targetType=None)], [BY_IP], []),
        ([BY_IP], [binding(GROUP, targetType=None)], []),
        ([], [binding(GROUP, targetType="ip", nodeSelector={"matchLabels": {"a": "b"}})], ["spec.nodeSelector"]),
        ([], [HOST_BITS], ["spec.inboundCIDRs[0]"]),
        ([HOST_BITS], [HOST_BITS], []),
    ],
)
def test_a_refused_object_is_an_error_and_stays_as_it_was(old, new, fields):
    plan = change([*APP, *old], [*APP, *new])
    assert [problem["field"] for problem in plan["problems"]] == fields and plan["exit"] == len(fields)
    assert not plan["changes"] and not plan["requests"]
