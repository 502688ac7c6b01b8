"""The target control sidecar, and QUIC server ids."""

import pytest

from tests.harness.admin_api import ApiError
from tests.harness.manifests import custom, pod

AGENT = "elbv2.k8s.aws/alb-target-control-agent-"
CONFIGURATION = "aws-load-balancer-controller-alb-target-control-agent-config"


def configuration(image):
    addresses = {"dataAddress": "0.0.0.0:80", "controlAddress": "0.0.0.0:3000", "destinationAddress": "127.0.0.1:8080"}
    return custom("ALBTargetControlConfig", CONFIGURATION, image=image, maxConcurrency=1, **addresses)


def sidecar(lab, name, **overrides):
    annotations = {AGENT + key.replace("_", "-"): value for key, value in overrides.items()}
    stored = lab.apply(pod(name, labels={AGENT + "inject": "true"}, annotations=annotations))
    return stored["spec"]["containers"][-1]


def variables(container):
    return {one["name"]: one["value"] for one in container.get("env", ())}


def test_edits_are_followed_and_one_pods_overrides_stay_its_own(lab):
    lab.start("--feature-gates=ALBTargetControlAgent=true", webhooks=True)
    lab.apply(configuration("agent:1"))
    own = sidecar(lab, "a", max_concurrency="7", cpu_limit="1")
    assert (own["image"], variables(own)["TARGET_CONTROL_MAX_CONCURRENCY"]) == ("agent:1", "7")
    lab.apply(configuration("agent:2"))
    plain = sidecar(lab, "b")
    assert (plain["image"], variables(plain)["TARGET_CONTROL_MAX_CONCURRENCY"]) == ("agent:2", "1")
    assert not plain["resources"]
    with pytest.raises(ApiError, match="data-address"):
        sidecar(lab, "c", data_address="nowhere")


def test_each_named_container_gets_a_server_id_of_its_own(lab):
    lab.start(webhooks=True)
    asking = {"service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers": "app, gone"}
    pods = [lab.apply(pod(name, annotations=asking)) for name in "abc"]
    assert len({variables(one["spec"]["containers"][0])["AWS_LBC_QUIC_SERVER_ID"] for one in pods}) == 3
    assert "no container gone" in str(lab.api.warnings)
