import dataclasses

import pytest

from pkg.k8s.client import Client
from pkg.k8s.pods import GATE_PREFIX, POD, Pod
from pkg.k8s.slim_pod import OWN_INTERFACE, QUIC_CONTAINERS
from pkg.runtime.cache import Cache
from pkg.runtime.informer import Informer
from tests.harness.kubelet import MANUAL_LABEL
from tests.harness.manifests import pod

SINCE = "2024-05-06T07:08:09Z"


def listed(lab, kind):
    cache = Cache(kind)
    Informer(Client(str(lab.plane.kubeconfig_for(lab.token))), cache, lab.namespace, page_size=2).list_once()
    return cache.all()


def test_a_list_in_protobuf_gives_the_pods_that_json_gives(lab):
    manual = {MANUAL_LABEL: "true"}
    sidecar = {"name": "proxy", "image": "proxy", "restartPolicy": "Always", "ports": [{"containerPort": 9000}]}
    setup = {"name": "setup", "image": "setup", "ports": [{"containerPort": 9001}]}
    annotations = {OWN_INTERFACE: "", QUIC_CONTAINERS: "app", "other/note": "é"}
    full = pod("full", gates=["web"], labels=manual, annotations=annotations, initContainers=[setup, sidecar])
    full["spec"]["nodeName"] = "somewhere"
    full["spec"]["containers"][0]["env"] = [{"name": "ID", "value": "AQID"}, {"name": "EMPTY"}]
    lab.apply(full, pod("pending", labels=manual), pod("ready", labels=manual), pod("unready", labels=manual))
    gate = {"type": GATE_PREFIX + "web", "status": "False", "reason": "Why", "message": "é", "observedGeneration": 1}
    for name, status in {"full": "True", "ready": "True", "unready": "False"}.items():
        conditions = [{"type": "ContainersReady", "status": status, "lastTransitionTime": SINCE}, gate]
        lab.patch("Pod", name, {"status": {"podIP": "10.0.64.9", "conditions": conditions}}, "status")
    lab.delete("Pod", "full")  # it stays, since no kubelet ends it

    pages = []
    found = listed(lab, dataclasses.replace(POD, protobuf=lambda data: pages.append(data) or POD.protobuf(data)))

    assert len(pages) == 2 and len(found) == 4
    assert found == listed(lab, dataclasses.replace(POD, protobuf=None))
    assert found[0].deleting and found[0].quic_server_id(8080, "ID") == "0x010203"
    # So a field that is added to Pod must be added to this example, and then to both readers.
    assert all(getattr(found[0], name) for name in Pod.__struct_fields__)


def test_a_page_that_is_cut_short_is_an_error_and_not_fewer_pods(lab):
    lab.apply(pod("one"), pod("two"))
    data = Client(str(lab.plane.kubeconfig_for(lab.token))).request("GET", POD.path(lab.namespace), protobuf=True)
    with pytest.raises(ValueError, match="cannot be read"):
        POD.protobuf(data[: len(data) // 2])


@pytest.mark.parametrize("text", [b"node-text", b"label-text", b"message-text"])
def test_a_page_with_text_that_is_not_utf8_is_read_as_json(lab, text):
    labels = {MANUAL_LABEL: "true", "note": "label-text"}
    lab.apply(*(pod(f"p{number}", gates=["web"], labels=labels, nodeName="node-text") for number in range(5)))
    gate = {"type": GATE_PREFIX + "web", "status": "False", "message": "message-text"}
    lab.patch("Pod", "p2", {"status": {"conditions": [gate]}}, "status")
    spoiled = []

    def read(data):
        spoiled.append(text in data)
        return POD.protobuf(data.replace(text, b"\xff" * len(text)))

    found = listed(lab, dataclasses.replace(POD, protobuf=read))

    assert any(spoiled) and len(found) == 5
    assert found == listed(lab, dataclasses.replace(POD, protobuf=None))


def test_what_only_mentions_our_names_is_not_taken_for_them(lab):
    lab.apply(pod(labels={MANUAL_LABEL: "true"}, annotations={"note": f"{OWN_INTERFACE} {QUIC_CONTAINERS}"}))
    conditions = [{"type": "NotContainersReady", "status": "True", "message": "ContainersReady"}]
    lab.patch("Pod", lab.list("Pod")[0]["metadata"]["name"], {"status": {"conditions": conditions}}, "status")
    [found] = listed(lab, POD)
    assert not (found.has_own_interface or found.quic or found.containers_ready)
