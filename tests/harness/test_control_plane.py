"""The control plane, the stand-in kubelet and the relay, against the real programs."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import urllib3

from pkg.sandbox.account import Sandbox
from tests.harness import binaries
from tests.harness.admin_api import AdminApi, ApiError
from tests.harness.control_plane import ControlPlane, StartFailed
from tests.harness.kubelet import Kubelet
from tests.harness.relay import Relay

ROOT = Path(__file__).parents[2]
CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: geese.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Goose, plural: geese}
  versions:
  - {name: v1, served: true, storage: true, deprecated: true, deprecationWarning: 'say "swan", please',
     schema: {openAPIV3Schema: {type: object}}}
"""


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    try:
        bin_dir = binaries.find_or_install(ROOT / ".tools")
    except binaries.Unavailable as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
    with ControlPlane(tmp_path_factory.mktemp("plane"), bin_dir) as plane:
        yield plane


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def pod(name, labels=None, **spec):
    container = {"name": "app", "image": "app", "lifecycle": {"preStop": {"sleep": {"seconds": 20}}}}
    return {"kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": {"containers": [container], **spec}}


def condition(plane, name, kind):
    conditions = plane.api.get("Pod", "default", name)["status"].get("conditions", [])
    return next((item["status"] for item in conditions if item["type"] == kind), None)


def test_a_gated_pod_lives_and_dies(plane):
    api, sandbox = plane.api, Sandbox()
    api.apply(
        {"kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
    )
    api.create(pod("manual", {"sandbox.lbc/manual": "true"}))
    with Kubelet(plane, sandbox, time_scale=1000) as kubelet:
        gates, zone = [{"conditionType": "example.test/gate"}], {"topology.kubernetes.io/zone": "us-west-2b"}
        api.create(pod("web", {"app": "web"}, readinessGates=gates, nodeSelector=zone))
        eventually(lambda: condition(plane, "web", "ContainersReady") == "True")
        assert condition(plane, "web", "Ready") == "False"
        ip = api.get("Pod", "default", "web")["status"]["podIP"]
        by_address = [{"Name": "addresses.private-ip-address", "Values": [ip]}]
        [interface] = sandbox.call("ec2", "DescribeNetworkInterfaces", Filters=by_address)["NetworkInterfaces"]
        assert interface["AvailabilityZone"] == "us-west-2b"

        def endpoints():
            slices = api.list("EndpointSlice", "default", "kubernetes.io/service-name=web")
            return [endpoint["conditions"] for item in slices for endpoint in item["endpoints"] or []]

        opened = {"status": {"conditions": [{"type": "example.test/gate", "status": "True"}]}}
        api.patch("Pod", "default", "web", opened, "status", "strategic")
        eventually(lambda: [item["ready"] for item in endpoints()] == [True])

        api.delete("Pod", "default", "web")
        eventually(lambda: ip in kubelet.stopped_at and [item["terminating"] for item in endpoints()] == [True])
        assert kubelet.is_alive(ip)
        assert kubelet.stopped_at[ip] - time.monotonic() == pytest.approx(20_000, abs=100)
        api.delete("Pod", "default", "web", grace=0)
        eventually(lambda: not kubelet.is_alive(ip))
    assert "nodeName" not in api.get("Pod", "default", "manual")["spec"]
    assert kubelet.crashes == []


def test_the_kubelet_carries_on_after_a_restart_of_the_api_server(plane):
    with Kubelet(plane, Sandbox(), time_scale=0.005) as kubelet:
        plane.restart_api_server()
        plane.api.create(pod("late"))
        ip = eventually(lambda: plane.api.get("Pod", "default", "late")["status"].get("podIP"))
        assert kubelet.is_alive(ip)
        plane.api.delete("Pod", "default", "late")
        eventually(lambda: plane.api.get("Pod", "default", "late") is None)
        assert not kubelet.is_alive(ip)


def test_rbac_refuses_a_service_account_and_the_audit_log_tells(plane):
    client = AdminApi(plane.port, plane.cert_dir / "tls.crt", plane.service_account_token("default", "nobody"))
    with pytest.raises(ApiError, match="cannot create") as refusal:
        client.create({"kind": "ConfigMap", "metadata": {"name": "mine"}})
    client.close()
    assert refusal.value.status == 403
    writes = eventually(lambda: [r for r in plane.requests_by("system:serviceaccount:default:nobody") if r.is_write])
    assert [(write.verb, write.resource, write.status) for write in writes] == [("create", "configmaps", 403)]


def test_a_crd_is_served_once_installed_and_warnings_are_kept(plane, tmp_path):
    (tmp_path / "crd.yaml").write_text(CRD)
    plane.api.install_crds([tmp_path])
    assert plane.api.list("Goose") == []
    assert plane.api.warnings == ['say "swan", please']


def test_the_relay_goes_silent_drops_and_resumes(plane):
    with Relay(plane) as relay:
        assert relay.url in relay.kubeconfig.read_text()
        with urllib3.HTTPSConnectionPool("127.0.0.1", relay.port, ca_certs=plane.cert_dir / "tls.crt") as pool:

            def status(timeout=30):
                return pool.request("GET", "/livez", timeout=timeout, retries=False).status

            assert status() == 200
            relay.go_silent(only_existing=True)
            with pytest.raises(urllib3.exceptions.ReadTimeoutError):
                status(0.2)
            assert status() == 200
            relay.drop_connections(refuse_new=True)
            with pytest.raises((urllib3.exceptions.ProtocolError, urllib3.exceptions.SSLError)):
                status()
            relay.resume()
            assert status() == 200


def fake_programs(folder, names):
    folder.mkdir()
    for name in names:
        (folder / name).write_text("#!/bin/sh\necho out of luck\nexit 1\n")
        (folder / name).chmod(0o755)
    return folder


def test_a_program_that_exits_is_reported_with_its_log(tmp_path):
    bin_dir = fake_programs(tmp_path / "broken", binaries.PROGRAMS)
    with pytest.raises(StartFailed, match="exited:\nout of luck"), ControlPlane(tmp_path / "plane", bin_dir):
        pass


def test_programs_scattered_over_path_are_gathered(tmp_path, monkeypatch):
    first = fake_programs(tmp_path / "first", ["etcd"])
    second = fake_programs(tmp_path / "second", ["kube-apiserver", "kube-controller-manager"])
    monkeypatch.setenv("PATH", f"{first}{os.pathsep}{second}")
    bin_dir = binaries.find_or_install(tmp_path / "tools")
    assert (bin_dir / "etcd").resolve() == first / "etcd"
    assert (bin_dir / "kube-apiserver").resolve() == second / "kube-apiserver"


def test_without_programs_or_an_installer_the_reason_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(binaries.Unavailable, match=r"not all on PATH.*rattler"):
        binaries.find_or_install(tmp_path / "tools")


def test_the_cluster_half_does_not_load_moto():
    code = "import sys, tests.harness.kubelet, tests.harness.relay; print('moto' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"
