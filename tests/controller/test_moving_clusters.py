"""The whole move of docs/tasks/new-cluster.md, between two API servers and under steady requests."""

import contextlib
import json
import re
import threading
from collections import Counter

import urllib3

from pkg.sandbox.data_plane.plane import DataPlane
from tests.conftest import prepare
from tests.docs.pages import blocks, shows
from tests.harness.cli import as_yaml
from tests.harness.control_plane import ControlPlane
from tests.harness.lab import Lab
from tests.harness.manifests import deployment, outside_class, service
from tests.harness.two_clusters import WWW, shares, site, visitor
from tests.harness.waiting import wait_for
from tests.pkg.tools.plan.test_adoption import run_tagging

SOURCES = {"inbound_cidrs": "10.0.0.0/8"}


@contextlib.contextmanager
def steady_requests(blue, green, address):
    """Yields a count of the answers: by the cluster whose pod gave one, or else by what went wrong."""
    answers, stop = Counter(), threading.Event()

    def cluster_at(target, port, request):
        return next((lab.cluster_name for lab in (blue, green) if lab.kubelet.is_alive(target)), None)

    def check_write(call):
        """The requests may miss what lasts for only one write."""
        with blue.sandbox.locked() as account:
            serving = shares(account, next(iter(account.load_balancers.values()), None)) if call.is_write else {}
        answers.update(f"{who} after {call.operation}" for who in serving.keys() - {"demo", "green"})

    def send(proxy):
        while not stop.wait(0.01):
            try:
                reply = proxy.request("GET", f"http://{address}/", headers={"Host": WWW}, retries=False)
                answers[reply.data.decode().strip() if reply.status == 200 else reply.status] += 1
            except urllib3.exceptions.HTTPError as error:
                answers[repr(error)] += 1

    with DataPlane(blue.sandbox, cluster_at) as plane, urllib3.ProxyManager(plane.url) as proxy:
        blue.sandbox.after_call.append(check_write)
        thread = threading.Thread(target=send, args=[proxy])
        thread.start()
        try:
            yield answers
        finally:
            stop.set()
            thread.join()


def status_of(lab):
    return json.loads(lab.get("Ingress", "web")["metadata"]["annotations"].get("lbc/status", "{}"))


def address_of(lab):
    return lab.get("Ingress", "web")["status"]["loadBalancer"]["ingress"][0]["hostname"]


def test_a_site_moves_to_a_new_cluster_and_loses_no_request(lab, bin_dir, tmp_path):
    with (
        ControlPlane(tmp_path / "green", bin_dir) as plane,
        Lab(prepare(plane), tmp_path, wipe=False, beside=lab, cluster_name="green") as green,
    ):
        roles = lab.restrict("standard"), lab.restrict_commands("read-only")
        move(lab, green, tmp_path / "web.yaml")
        assert not [permission for role in roles for permission in role.denied]


def move(blue, green, manifest):
    def until(condition):
        """Time passes ten times as fast meanwhile."""
        wait_for(lambda: blue.clock.skip(0.2) or condition(), 60)

    def has_shares(**expected):
        with blue.sandbox.locked() as account:
            return shares(account, next(iter(account.load_balancers.values()), None)) == expected

    for lab in (blue, green):
        lab.start()
        lab.apply(deployment(), service())
    blue.apply(site(**SOURCES))
    until(lambda: status_of(blue).get("applied") and has_shares(demo=100))
    balancer = blue.aws.balancer()
    arn, address = balancer["LoadBalancerArn"], address_of(blue)

    with steady_requests(blue, green, address) as answers:
        green.apply(outside_class(arn, "1000-1999"), visitor())
        until(lambda: "has not invited" in status_of(green).get("message", ""))
        blue.apply(site("green", **SOURCES))
        until(lambda: status_of(green).get("applied"))
        manifest.write_text(as_yaml(site("green=10", **SOURCES)))
        until(lambda: "of the cluster green (10%)" in blue.cli("plan", "--live", "-f", manifest).output)
        blue.apply(site("green=10", **SOURCES))
        until(lambda: has_shares(demo=90, green=10) and answers["green"])
        routed = json.loads(green.cli("route", "--live", WWW, "-o", "json").stdout)
        assert "of the cluster demo (weight 90)" in str(routed) and "'owner': 'the cluster demo'" in str(routed)
        printed = re.sub(r"lab-?\d+", "shop", blue.cli("route", "--live", WWW).stdout)
        assert shows(blocks("docs/tasks/new-cluster.md", "text")[0], printed), printed
        blue.apply(site("green=100", **SOURCES))
        until(lambda: has_shares(green=100))

        manifest.write_text(as_yaml(site(lbc_adopt=arn, **SOURCES)))
        adoption = json.loads(green.cli("adopt", "ingress", "web", arn, "-f", manifest, "-o", "json").stdout)
        assert not [row for row in adoption["requests"] if row["destructive"] or row["exposure"]]
        run_tagging(green, adoption["steps"])
        green.apply(site(lbc_adopt=arn, **SOURCES))
        until(lambda: status_of(green).get("reason") == "Inherited")
        green.apply(site(lbc_adopt=arn, lbc_accept_takeover="true", **SOURCES))
        until(lambda: status_of(green).get("applied") and "has taken over" in status_of(blue).get("message", ""))

        blue.delete("Ingress", "web")
        blue.delete("Deployment", "web")
        until(lambda: not blue.get("Ingress", "web") and len(blue.aws.groups()) == 1)
        served = answers["green"]
        wait_for(lambda: answers["green"] > served + 5)

    assert answers.keys() == {"demo", "green"}, answers
    assert address_of(green) == address and blue.aws.balancer()["LoadBalancerArn"] == arn
    assert "'Value': 'demo'" not in str(blue.aws.everything())
