"""The chart's own arguments and ServiceAccount, through a whole life, with no request forbidden."""

import base64
import ssl

import pytest

from tests.conftest import prepare
from tests.harness.control_plane import ControlPlane
from tests.harness.lab import Lab
from tests.harness.manifests import deployment, ingress, nlb, service
from tests.harness.process import Process
from tests.harness.waiting import wait_for

from .chart import NAME


@pytest.fixture
def lab(bin_dir, tmp_path):
    with ControlPlane(tmp_path / "plane", bin_dir) as plane, Lab(prepare(plane), tmp_path) as lab:
        yield lab


def install(lab, rendered):
    """No Service can be reached here, so the webhooks are left out of the requests' way and called directly."""
    for obj in rendered:
        for hook in obj.get("webhooks", ()):
            hook["objectSelector"] = {"matchLabels": {"never": "set"}}
            hook["clientConfig"] = {"url": "https://127.0.0.1:1/"}
        if obj["kind"] not in ("Deployment", "CustomResourceDefinition"):
            lab.api.apply(obj)


def replica(lab, arguments):
    place = [f"--aws-region={lab.sandbox.region}", f"--aws-vpc-id={lab.sandbox.vpc_id}", "--aws-rate-scale=0"]
    place += [f"--kubeconfig={lab.plane.service_account_kubeconfig('kube-system', NAME)}"]
    place += ["--webhook-bind-address=127.0.0.1"]
    process = Process([*arguments, *place], lab.folder / f"{len(lab.processes)}.log", lab.sandbox.serve(), {})
    lab.processes.append(process)
    return process


def live_a_life(lab, replicas, rotate):
    """Creation, rollout, failover, rotation and deletion."""
    for process in replicas:
        wait_for(process.ready, 60)
    lab.apply(deployment(), service(), ingress(), nlb("db"))
    old = wait_for(lambda: len(found := lab.aws.targets()) == 2 and found)
    leader = next(process for process in replicas if "became the leader" in process.log_file.read_text())
    lab.apply(
        deployment(
            image="next",
            gates=[
                b["metadata"]["name"]
                for b in lab.list("TargetGroupBinding")
                if b["spec"]["serviceRef"]["name"] == "web"
            ],
        )
    )
    leader.terminate()
    wait_for(lambda: len(found := lab.aws.targets()) == 2 and not found & old)
    assert leader.wait(10) == 0
    (heir,) = (process for process in replicas if process is not leader)
    served = ssl.get_server_certificate(("127.0.0.1", heir.ports["webhooks"]))
    rotate()
    wait_for(lambda: ssl.get_server_certificate(("127.0.0.1", heir.ports["webhooks"])) != served)
    lab.delete("Ingress", "web")
    lab.delete("Service", "db")
    wait_for(lambda: not lab.leftovers())
    requests = lab.plane.requests_by(f"system:serviceaccount:kube-system:{NAME}")
    assert requests and not [request for request in requests if request.status == 403]
    return heir


def test_the_chart_grants_all_that_the_controller_needs(lab, chart):
    rendered = chart.render()
    install(lab, rendered)
    arguments = rendered.container["args"]
    secret = next(found for found in arguments if found.startswith("--webhook-cert-secret=")).partition("=")[2]

    def rotate():
        lab.api.patch("Secret", "kube-system", secret, {"data": {"tls.crt": ""}})

    heir = live_a_life(lab, [replica(lab, arguments) for _ in range(2)], rotate)
    (bundle,) = {
        hook["clientConfig"]["caBundle"]
        for kind in ("Mutating", "Validating")
        for found in lab.api.list(f"{kind}WebhookConfiguration")
        for hook in found["webhooks"]
    }
    (authority := lab.folder / "ca.crt").write_bytes(base64.b64decode(bundle))
    assert ssl.get_server_certificate(("127.0.0.1", heir.ports["webhooks"]), ca_certs=str(authority))
