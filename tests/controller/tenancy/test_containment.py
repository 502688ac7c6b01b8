"""One object's trouble stays with that object: it cannot be read, its review hangs, or our code raises on it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import REGISTRY

from pkg.ingress import rules
from tests.controller.webhooks.test_serving import review, start
from tests.harness import manifests as m
from tests.harness.process import http_get
from tests.harness.waiting import wait_for


@pytest.mark.parametrize("damage", [{"hostnames": 5}, {"rules": "none"}, {"parentRefs": 5}])
def test_an_unreadable_route_stays_as_it_is_deployed_across_a_restart(lab, damage):
    lab.apply(m.gateway_class(), m.gateway(), m.service("red"), m.service("green"), m.route("a", {"/a": "red"}))
    lab.start()
    lab.settle()
    lab.patch("HTTPRoute", "a", {"spec": damage})
    lab.settle()
    lab.restart()
    lab.apply(m.route("b", {"/b": "green"}), m.ingress(paths={"/": "green"}))
    lab.settle(patience=30)
    gateway, ingress = sorted(lab.aws.balancers(), key=lambda one: "-web-" in one["LoadBalancerName"])
    assert "red" in lab.aws.route("/a", balancer=gateway) and "green" in lab.aws.route(balancer=ingress)
    assert "parentRefs" in damage or "green" in lab.aws.route("/b", balancer=gateway)
    assert f"spec.{next(iter(damage))}" in str(lab.warnings("a"))


def test_reviews_that_hang_delay_neither_the_probes_nor_another_namespace(lab):
    arn, waiting, released = lab.sandbox.add_target_group(name="web"), [], threading.Event()
    _, post = start(lab)
    probes = lab.apps[0].server.ports["probes"]

    def hang(call):
        if call.params.get("Names") == ["slow"]:
            waiting.append(call)
            released.wait(30)

    def ask(namespace, binding):
        body = review(binding)
        body["request"]["namespace"] = namespace
        return post("/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding", json=body)

    lab.sandbox.before_call.append(hang)
    with ThreadPoolExecutor(80) as pool:
        try:
            slow = [pool.submit(ask, "noisy", m.binding(None, targetGroupName="slow")) for _ in range(80)]
            wait_for(lambda: len(waiting) == 4)
            assert ask("quiet", m.binding(arn)).json()["response"]["patch"]
            assert http_get(probes, "/healthz")[0] == 200
            assert len(waiting) == 4 and not any(answer.done() for answer in slow)
        finally:
            released.set()


def test_an_exception_in_our_code_is_logged_and_counted_and_costs_only_its_object(lab, monkeypatch):
    def count():
        return REGISTRY.get_sample_value("awslbc_unexpected_errors_total")

    def transforms(reader, backend):
        assert reader.owner.name != "cursed"
        return ()

    monkeypatch.setattr(rules, "transforms_for", transforms)
    before = count()
    lab.apply(m.service(), m.member("cursed", {"/a": "web"}), m.member("fine", {"/b": "web"}))
    app = lab.start()
    lab.settle()
    assert (lab.aws.route("/a"), lab.aws.route("/b")) == (404, "web!") and not app.unhealthy()
    assert count() > before and lab.warnings("cursed") and not lab.warnings("fine")
    assert {line["object"].key for line in lab.logged("unexpected error")} == {f"{lab.namespace}/cursed"}
    lab.stop(app)
    lab.records.clear()


def test_the_liveness_probe_fails_when_a_thread_has_ended(lab):
    app = lab.start()
    lab.settle()
    assert http_get(app.server.ports["probes"], "/healthz") == (200, "ok")
    app.informers[0].stop()
    wait_for(lambda: http_get(app.server.ports["probes"], "/healthz") == (500, "the thread informer-pods has died"))
