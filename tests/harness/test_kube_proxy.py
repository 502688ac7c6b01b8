"""Which pod gets what is sent to a target."""

from tests.harness import manifests
from tests.harness.kube_proxy import KubeProxy
from tests.harness.waiting import wait_for


def test_a_pod_answers_on_its_own_port_and_through_its_services_node_port(lab):
    node_port = lab.apply(manifests.pod(), manifests.service())["spec"]["ports"][0]["nodePort"]
    proxy, node = KubeProxy(lab.api, lab.kubelet), lab.sandbox.nodes[0].instance_id
    assert wait_for(lambda: proxy.pod_at(node, node_port, "tcp")) == "web-0"
    address = lab.get("Pod", "web-0")["status"]["podIP"]
    assert proxy.pod_at(address, 8080, "tcp") == "web-0"
    closed = (address, 80, "tcp"), (address, 8080, "udp"), (node, 8080, "tcp"), (node, node_port, "udp")
    assert not any(proxy.pod_at(*place) for place in closed)
