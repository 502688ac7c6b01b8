"""Names that upstream v3.5.0 gave these objects, with these UIDs and node ports, in a cluster called demo."""

from tests.harness.cli import plan
from tests.harness.manifests import deployment, ingress, nlb, service

UIDS = {
    "api": "b7d1b121-c810-48b9-9ec0-7a252e30941c",
    "db": "fe17a70a-3be4-4287-ab86-3e5140d52a67",
    "edge": "f4a8bff2-a978-4818-b0ac-7567ff7e9ae8",
    "web-front": "e804fee3-d135-41b2-b1d3-7576933c8160",
}
NODE_PORTS = {"api": 31000, "db": 32465, "edge": 31100, "web-front": 31859}
NAMES = """
    k8s-shopwith-api-4782fe998e k8s-shopwith-api-db8e0f3d39 k8s-shopwith-webfront-40b7a3ea26
    k8s-shopwith-db-911f7307b2 k8s-shopwith-db-ab50761458 k8s-shopwith-db-ccd4584829
    k8s-shopwith-edge-d2510a88b5 k8s-shopwith-edge-e5debaba96 k8s-shopwith-edge-e98787f8bb
    k8s-shopwith-storefro-67ce44e16d k8s-shopwith-storefro-d552cfb89e
    k8s-teamtools-0dfb49a3fc k8s-teamtools-c05fc0017f
"""


def test_names_equal_upstreams():
    public = {"scheme": "internet-facing"}
    edge = nlb("edge", annotations=public | {"nlb-target-type": "instance", "healthcheck-protocol": "HTTP"})
    services = [service("web-front"), service("api"), nlb("db"), edge]
    for found in services:
        name = found["metadata"]["name"]
        found["metadata"]["uid"], found["spec"]["ports"][0]["nodePort"] = UIDS[name], NODE_PORTS[name]
    group = public | {"group.name": "team.tools", "target-type": "instance", "backend-protocol": "HTTPS"}
    ingresses = [
        ingress("store.front", {"/": "web-front", "/api": ("api", "http")}),
        ingress("member", {"/": "api"}, annotations=group),
    ]
    stacks = plan(*services, *ingresses, flags=["-n", "shop-with-a-long-name"])["stacks"]
    kinds = ("loadBalancers", "targetGroups", "securityGroups")
    assert {found["name"] for stack in stacks for kind in kinds for found in stack[kind]} == set(NAMES.split())


def test_names_that_no_label_can_hold_are_served_and_kept_apart(lab):
    names = ["n" * 70 + ending for ending in "ab"]
    lab.apply(deployment(), service(), *map(ingress, names))
    lab.start()
    lab.settle(patience=30)
    assert [lab.aws.route(balancer=found) for found in lab.aws.balancers()] == ["web", "web"]
    lab.restart()
    lab.delete("Ingress", names[0])
    lab.settle(patience=30)
    assert lab.aws.route() == "web" and len(lab.list("TargetGroupBinding")) == 1
    lab.delete("Ingress", names[1])
    lab.settle(patience=30)
    assert not lab.leftovers()


def test_a_name_that_no_tag_can_hold_is_refused():
    problems = plan(service(), ingress("n" * 253))["problems"]
    assert problems and all(one["severity"] == "error" and "tag" in one["problem"].lower() for one in problems)
