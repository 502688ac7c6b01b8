import pytest

from controller.webhooks.pod import has_no_balancer, mutate_pod
from controller.webhooks.review import Admission, Review
from pkg.model.settings import Settings
from tests.harness.manifests import binding, gateway, gateway_class, ingress, nlb, pod, route, service
from tests.harness.simulation import NAMESPACE, Cluster


@pytest.mark.parametrize(
    ("objects", "is_gated"),
    [
        ([], False),
        ([service()], False),
        ([service(), service("other"), ingress(paths={"/": "other"})], False),
        ([service(selector={"app": "web", "tier": "back"}), ingress()], False),
        ([service(), ingress()], True),
        ([service(), binding("arn")], True),
        ([nlb()], True),
        ([service(), gateway_class(), gateway(), route("r", {"/": "web"})], True),
    ],
)
def test_only_a_pod_that_gets_nothing_takes_the_shortcut(objects, is_gated):
    settings = Settings("demo", default_target_type="ip")
    cluster = Cluster(settings)
    cluster.apply(*objects)
    review, admission = Review("CREATE", NAMESPACE, pod()), Admission(settings, cluster.caches, None, cluster, 34)
    assert bool(mutate_pod(review, admission).patch) == is_gated
    assert has_no_balancer(review, admission) != is_gated
