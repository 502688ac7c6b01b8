"""Endpoints that are written by hand, so that they can disagree with the pods."""

import pytest

from tests.harness.manifests import binding, pod, service
from tests.harness.waiting import wait_for


@pytest.fixture
def endpoints(lab):
    """Writes a slice for a running pod, and returns the group's targets."""
    lab.apply(service(selector=None), pod(), binding(lab.sandbox.add_target_group(name="web")))
    lab.start()
    lab.settle()
    address = lab.get("Pod", "web-0")["status"]["podIP"]

    def write(slice_name="a", conditions=None, **reference):
        found = {"addresses": [address], "conditions": conditions or {"ready": True}}
        found["targetRef"] = {"kind": "Pod", "name": "web-0"} | reference
        metadata = {"name": slice_name, "labels": {"kubernetes.io/service-name": "web"}}
        body = {"addressType": "IPv4", "ports": [{"name": "http", "port": 8080}], "endpoints": [found]}
        lab.apply({"kind": "EndpointSlice", "metadata": metadata} | body)
        lab.settle()
        return lab.aws.targets() == {address}

    return write


@pytest.mark.parametrize("stranger", [{"name": "missing"}, {"uid": "another"}])
def test_an_unknown_pods_target_is_not_added_but_is_kept_unless_it_terminates(endpoints, stranger):
    assert not endpoints(**stranger)
    assert endpoints()
    assert endpoints(**stranger)
    assert not endpoints(conditions={"ready": False, "terminating": True}, **stranger)


def test_an_endpoint_in_two_slices_is_one_target_and_stays_while_either_serves(lab, endpoints):
    assert endpoints("a") and endpoints("b")
    lab.delete("EndpointSlice", "a")
    lab.settle()
    assert [call.operation for call in lab.sandbox.writes()] == ["RegisterTargets"]


def test_a_pod_whose_containers_are_not_ready_is_no_target(lab, endpoints):
    lab.patch("Pod", "web-0", {"metadata": {"annotations": {"sandbox.lbc/ready": "false"}}})
    lab.settle()
    assert not endpoints()


@pytest.mark.parametrize("fail_open", [True, False])
def test_nodes_that_all_go_silent_keep_their_targets(lab, fail_open):
    lab.apply(
        service(), binding(lab.sandbox.add_target_group(name="web", target_type="instance"), targetType="instance")
    )
    lab.start(f"--feature-gates=EndpointsFailOpen={str(fail_open).lower()}")
    for node in lab.sandbox.nodes:
        lab.patch("Node", node.name, {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, "status")
    lab.settle()
    assert len(lab.aws.targets()) == 3 * fail_open


def test_the_older_endpoints_can_be_read(lab):
    lab.apply(pod(), service(selector=None), binding(lab.sandbox.add_target_group(name="web")))
    address = wait_for(lambda: lab.get("Pod", "web-0")["status"].get("podIP"))
    listed = {"ip": address, "targetRef": {"kind": "Pod", "name": "web-0"}}
    metadata = {"name": "web", "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}}
    subset = {"addresses": [listed], "ports": [{"name": "http", "port": 8080}]}
    lab.apply({"kind": "Endpoints", "metadata": metadata, "subsets": [subset]})
    lab.start("--enable-endpoint-slices=false")
    wait_for(lambda: lab.aws.targets() == {address})
    assert not lab.list("EndpointSlice")


def test_a_group_gets_only_addresses_of_its_family(lab):
    lab.kubelet.assign_ip = lambda node: lab.sandbox.assign_pod_ip(node, ipv6=True)
    lab.apply(pod(), service(ipFamilies=["IPv6"]))
    groups = {family: lab.sandbox.add_target_group(name=family, ip_address_type=family) for family in ("ipv4", "ipv6")}
    lab.apply(*(binding(arn, family, ipAddressType=family) for family, arn in groups.items()))
    lab.start()
    lab.settle()
    assert [call.params["TargetGroupArn"] for call in lab.sandbox.writes()] == [groups["ipv6"]]
    assert len(lab.aws.targets(groups["ipv6"])) == 1
