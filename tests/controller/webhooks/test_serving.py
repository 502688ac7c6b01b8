"""The webhooks' server, called directly on loopback."""

import shutil
import ssl
import time

import pytest
import urllib3

from controller.daemon.server import MAX_BODY
from controller.webhooks import authority
from controller.webhooks.table import WEBHOOKS
from tests.harness.manifests import pod
from tests.harness.waiting import wait_for

YEAR = 365 * 86400


def start(lab, *flags, own_certificate=False):
    """Returns the port, and a function that posts to a path."""
    port = lab.start("--webhook-bind-address=127.0.0.1", *flags).server.ports["webhooks"]
    files = {"cert_file": lab.plane.cert_dir / "tls.crt", "key_file": lab.plane.cert_dir / "tls.key"}
    pool = urllib3.HTTPSConnectionPool(
        "127.0.0.1", port, ca_certs=files["cert_file"], retries=False, **(files if own_certificate else {})
    )
    return port, lambda path, **body: pool.request("POST", path, **body)


def review(obj):
    request = {"uid": "1", "operation": "CREATE", "namespace": "default", "object": obj}
    return {"apiVersion": "admission.k8s.io/v1", "request": request}


def test_mounted_files_are_reloaded(lab):
    folder = shutil.copytree(lab.plane.cert_dir, lab.folder / "mounted")
    port, _ = start(lab, f"--webhook-cert-dir={folder}")
    issued = authority.renewed({}, "example", time.time())
    for name in ("tls.key", "tls.crt"):
        (folder / name).write_bytes(issued[name])
    wait_for(lambda: ssl.get_server_certificate(("127.0.0.1", port)) == issued["tls.crt"].decode())


def test_the_serving_certificate_is_renewed_before_its_end_under_the_same_ca():
    first = authority.renewed({}, "example", 50 * YEAR)
    assert authority.renewed(first, "example", 50.5 * YEAR) == first
    later = authority.renewed(first, "example", 50.8 * YEAR)
    assert later["ca.crt"] == first["ca.crt"] and later["tls.crt"] != first["tls.crt"]


def test_a_client_certificate_can_be_required(lab):
    flag = f"--kube-ca-pem-filepath={lab.plane.cert_dir / 'tls.crt'}"
    assert start(lab, flag, own_certificate=True)[1]("/mutate-v1-pod", json=review(pod())).status == 200
    with pytest.raises(urllib3.exceptions.HTTPError):
        start(lab, flag)[1]("/mutate-v1-pod", json=review(pod()))


def test_malformed_and_oversized_requests_are_refused(lab):
    _, post = start(lab)
    assert post("/mutate-v1-pod", body=b"{").status == 400
    assert post("/mutate-v1-pod", body=b" " * (MAX_BODY + 1)).status == 413


def test_the_webhooks_that_inject_admit_a_pod_that_does_not_ask_for_them(lab):
    _, post = start(lab)
    answers = [
        post(hook.path, json=review(pod())).json()["response"]
        for hook in WEBHOOKS
        if hook.optional and hook.resource == "pods"
    ]
    assert len(answers) == 3 and all(answer["allowed"] and "patch" not in answer for answer in answers)
