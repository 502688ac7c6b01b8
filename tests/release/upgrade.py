"""`make upgrade FROM=REF`: a rolling update from a commit to this tree, which must lose no request."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from pkg.sandbox.data_plane.plane import DataPlane
from tests.config.chart import NAME, Chart
from tests.conftest import ROOT, prepare
from tests.harness import binaries
from tests.harness.control_plane import ControlPlane
from tests.harness.kube_proxy import KubeProxy
from tests.harness.lab import Lab
from tests.harness.process import Process, http_get
from tests.harness.waiting import wait_for

from . import site
from .site import PATIENCE
from .traffic import Traffic, is_served


class Release:
    """A tree's chart, and its replicas as processes with the chart's arguments and ServiceAccount."""

    def __init__(self, lab, tree):
        self._lab, self._tree = lab, tree
        chart = Chart(binaries.helm(ROOT / ".tools"), tree / "config" / "chart")
        self._rendered = chart.render(region=lab.sandbox.region, vpcId=lab.sandbox.vpc_id, **site.VALUES)
        self.replicas = []

    def install(self, webhook_port=1):
        """No cluster address can be reached here, so the webhooks' Service leads to one replica on loopback."""
        for obj in self._rendered:
            for hook in obj.get("webhooks", ()):
                hook["clientConfig"]["service"]["port"] = webhook_port
            if obj["kind"] == "Service":
                obj["spec"] = {"type": "ExternalName", "externalName": "127.0.0.1"}
            if obj["kind"] != "Deployment":
                self._lab.api.apply(obj)

    def add_replica(self):
        lab = self._lab
        flags = [*self._rendered.container["args"], "--webhook-bind-address=127.0.0.1"]
        flags.append(f"--kubeconfig={lab.plane.service_account_kubeconfig('kube-system', NAME)}")
        log_file = lab.folder / f"controller-{len(lab.processes)}.log"
        replica = Process(flags, log_file, lab.sandbox.serve(), {"AWS_ACCESS_KEY_ID": "controller"}, self._tree)
        lab.processes.append(replica)
        self.replicas.append(replica)
        wait_for(replica.ready, PATIENCE)
        self.install(replica.ports["webhooks"])


@contextlib.contextmanager
def serving(reference, folder):
    """Yields the lab, the old release, the data plane's URL and the probes, once every feature serves."""
    (tree := folder / "old").mkdir()
    archive = subprocess.run(["git", "archive", reference], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x"], cwd=tree, input=archive, check=True)
    with (
        ControlPlane(folder, binaries.find_or_install(ROOT / ".tools")) as plane,
        Lab(prepare(plane), folder, wipe=False) as lab,
        DataPlane(lab.sandbox, KubeProxy(plane.api, lab.kubelet).answer_at) as data_plane,
    ):
        # AWS is slow enough for a rollout without gates and a sleep to lose requests.
        lab.sandbox.seconds_to_healthy, lab.sandbox.deregistration_lag, lab.kubelet.time_scale = 1, 0.5, 0.3
        old = Release(lab, tree)
        old.install()
        old.add_replica()
        old.add_replica()
        probes = site.build(lab)
        wait_for(lambda: set(site.reasons(lab).values()) == {"Applied"}, PATIENCE)
        site.leave_changes_waiting(lab)
        # The first pods are older than their binding, so they have no sleep, and requests fail as they go.
        site.roll(lab, "before")
        for probe in probes.values():
            wait_for(lambda probe=probe: all(is_served(probe.answer(data_plane.url)) for _ in range(20)), PATIENCE)
        yield lab, old, data_plane.url, probes


def upgrade(lab, old):
    """Returns the new release, and the writes to AWS other than those of a rollout of pods."""
    before = site.reasons(lab)
    lab.sandbox.calls.clear()
    role = lab.restrict(*site.POLICIES)
    new = Release(lab, ROOT)
    new.install(old.replicas[-1].ports["webhooks"])
    for replica in old.replicas:
        new.add_replica()
        replica.terminate()
        assert replica.wait(PATIENCE) == 0
    wait_for(lambda: any("became the leader" in each.log_file.read_text() for each in new.replicas), PATIENCE)
    site.roll(lab, "after")
    for replica in new.replicas:
        wait_for(lambda replica=replica: _is_idle(replica), PATIENCE)
    wait_for(lambda: site.reasons(lab) == before, PATIENCE)
    assert not role.denied
    requests = lab.plane.requests_by(f"system:serviceaccount:kube-system:{NAME}")
    assert requests and not [request for request in requests if request.status == 403]
    return new, [call for call in lab.sandbox.writes() if "-rolling-" not in call.params.get("TargetGroupArn", "")]


def _is_idle(replica):
    status, metrics = http_get(replica.ports["metrics"], "/metrics")
    depths = [line.split()[-1] for line in metrics.splitlines() if line.startswith("workqueue_depth")]
    return status == 200 and not any(map(float, depths))


def main(reference):
    with tempfile.TemporaryDirectory() as folder, serving(reference, Path(folder)) as (lab, old, proxy, probes):
        with Traffic(proxy, probes) as traffic:
            _, writes = upgrade(lab, old)
        print(f"{traffic.sent} requests to {len(probes)} places. Lost: {dict(traffic.lost) or 'none'}")
        print(f"{len(writes)} writes to AWS", *(f"{call.operation} {call.params}" for call in writes), sep="\n  ")
    return bool(traffic.lost)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
