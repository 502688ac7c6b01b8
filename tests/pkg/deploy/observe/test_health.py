import pytest

from pkg.deploy.observe.health import group_health
from pkg.k8s.bindings import Binding, BindingSpec
from pkg.k8s.meta import Meta
from pkg.model.selection import NO_SELECTION, Selection
from pkg.model.stack import Target
from pkg.model.targets import Health

OWN, OLD = Target("10.0.0.1", 80), Target("10.0.0.2", 80)
BINDING = Binding(Meta())
SHARED = Binding(Meta(), BindingSpec(multi_cluster_target_group=True))
HEALTHY, INITIAL = Health("healthy"), Health("initial")
REGISTERING = Health("initial", "Elb.RegistrationInProgress")
FLAGS = "healthy", "ready", "failing", "registered", "registering", "unused", "draining"


@pytest.mark.parametrize(
    ("targets", "binding", "flags"),
    [
        pytest.param({}, BINDING, "", id="empty"),
        pytest.param({OWN: HEALTHY}, BINDING, "healthy ready registered", id="healthy"),
        pytest.param({OWN: INITIAL, OLD: HEALTHY}, BINDING, "healthy registered", id="only an old one is healthy"),
        pytest.param({OLD: HEALTHY}, SHARED, "healthy ready registered", id="another cluster's"),
        pytest.param({OLD: HEALTHY}, None, "healthy ready registered", id="no binding"),
        pytest.param({OWN: Health("unhealthy")}, BINDING, "failing registered", id="unhealthy"),
        pytest.param({OLD: Health("unhealthy")}, BINDING, "", id="an old one is unhealthy"),
        pytest.param({OWN: REGISTERING}, BINDING, "registered registering", id="not checked yet"),
        pytest.param({OWN: REGISTERING, OLD: INITIAL}, SHARED, "registered", id="one is being checked"),
        pytest.param({OWN: Health("unused")}, BINDING, "registered unused", id="unused"),
        pytest.param({OWN: Health("draining")}, BINDING, "draining", id="draining"),
        pytest.param({OWN: Health("initial", unseen=True)}, BINDING, "healthy registered", id="the read lags"),
    ],
)
def test_a_groups_health(targets, binding, flags):
    health = group_health(targets, binding, Selection(None, {OWN: None}, may_be_more=False), is_ours=True)
    assert [flag for flag in FLAGS if getattr(health, flag)] == flags.split()


@pytest.mark.parametrize(
    ("binding", "selection", "is_ours", "expects_targets"),
    [
        pytest.param(BINDING, Selection(None, {OWN: None}, False), True, True, id="its Service has an endpoint"),
        pytest.param(BINDING, NO_SELECTION, True, False, id="it has none"),
        pytest.param(BINDING, Selection(None, {}, True), True, True, id="the caches cannot tell"),
        pytest.param(None, NO_SELECTION, True, True, id="its binding is yet to come"),
        pytest.param(None, NO_SELECTION, False, False, id="a user's group"),
    ],
)
def test_whether_an_empty_group_expects_targets(binding, selection, is_ours, expects_targets):
    assert group_health({}, binding, selection, is_ours=is_ours).expects_targets == expects_targets


def test_only_the_pods_of_healthy_targets_serve():
    selection = Selection(None, {OWN: "healthy pod", OLD: "new pod", Target("10.0.0.3", 80): "unregistered pod"}, False)
    assert group_health({OWN: HEALTHY, OLD: INITIAL}, BINDING, selection, is_ours=True).serving_pods == ("healthy pod",)
