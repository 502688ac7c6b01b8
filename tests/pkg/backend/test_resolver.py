import pytest

from pkg.backend.resolver import resolve
from pkg.building.preview import context_for
from pkg.k8s.bindings import BINDING
from pkg.k8s.pods import POD
from tests.harness.manifests import binding


def resolved(world, *, pod=None, endpoint=None, reference=None, **spec):
    """What becomes of the one endpoint of `red`, with these changes to its pod's metadata and to itself."""
    cluster = world.cluster
    endpoints = cluster.stored("EndpointSlice", "red")
    (listed,) = endpoints["endpoints"]
    listed = listed | {"targetRef": listed["targetRef"] | (reference or {})} | (endpoint or {})
    stored = cluster.stored("Pod", "red")
    cluster.apply(stored | {"metadata": stored["metadata"] | (pod or {})}, endpoints | {"endpoints": [listed]})
    cluster.apply(binding("arn:x", service="red", **spec))
    view = context_for(cluster.caches, world.settings).view
    resolution = resolve(cluster.caches[BINDING].get("shop/web"), view, cluster.caches[POD], world.settings)
    return [name for name in ("targets", "undecided", "terminating", "potentially_ready") if getattr(resolution, name)]


GOING = {"deletionTimestamp": "2000-01-01T00:00:00Z", "finalizers": ["a"]}


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, ["targets"]),
        ({"endpoint": {"conditions": {"ready": False}}}, ["targets"]),
        ({"reference": {"name": "missing"}}, ["undecided", "potentially_ready"]),
        ({"reference": {"uid": "another"}}, ["undecided", "potentially_ready"]),
        ({"pod": GOING}, ["terminating"]),
        ({"endpoint": {"conditions": {"terminating": True}}}, ["terminating"]),
        ({"ipAddressType": "ipv6"}, []),
        ({"endpoint": {"addresses": ["2001:db8::1"]}}, []),
        ({"endpoint": {"addresses": ["2001:db8::1"]}, "ipAddressType": "ipv6"}, ["targets"]),
    ],
)
def test_one_endpoint(world, changes, outcome):
    assert resolved(world, **changes) == outcome
