"""`ControlPlane`: a real etcd, API server and controller manager on loopback, with RBAC on."""

import base64
import contextlib
import hashlib
import json
import os
import random
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from pkg.sandbox import pki
from tests.harness import audit_log as audit
from tests.harness.admin_api import AdminApi, ApiError

_ADMIN = "sandbox-admin"
_CONTROLLERS = (
    "deployment-controller",
    "replicaset-controller",
    "statefulset-controller",
    "endpoints-controller",
    "endpointslice-controller",
    "endpointslice-mirroring-controller",
    "garbage-collector-controller",
    "namespace-controller",
)
_START_SECONDS = 120


class StartFailed(Exception):
    """A program exited, or never became ready. The message ends with its log."""


class ControlPlane:
    """An empty cluster, with its data, logs and kubeconfigs in `folder`. It has no nodes: see `Kubelet`."""

    def __init__(self, folder: Path, bin_dir: Path) -> None:
        self.folder = folder.absolute()
        self.kubeconfig = self.folder / "kubeconfig"
        self.cert_dir = self.folder / "certs"
        self.admin_token = secrets.token_hex(16)
        self.port, self._etcd_port, self._peer_port = _free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.api = AdminApi(self.port, self.cert_dir / "tls.crt", self.admin_token)
        self._bin_dir = bin_dir.absolute()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for program in reversed(list(self._processes)):
            self._kill(program)
        self.api.close()

    @property
    def ca_bundle(self) -> str:
        """The `caBundle` for a webhook that serves with the files in `cert_dir`."""
        return base64.b64encode((self.cert_dir / "tls.crt").read_bytes()).decode()

    def kubeconfig_for(self, token: str, server: str | None = None) -> Path:
        server = server or self.url
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "sandbox", "cluster": {"server": server, "certificate-authority-data": self.ca_bundle}}
            ],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        digest = hashlib.sha256(f"{server} {token}".encode()).hexdigest()
        return _write_private(self.folder / f"kubeconfig-{digest[:12]}", json.dumps(config))

    def service_account_token(self, namespace: str, name: str) -> str:
        """A token for a day. The ServiceAccount is created if it is missing."""
        if not self.api.get("ServiceAccount", namespace, name):
            self.api.apply({"kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name}})
        path = self.api.path("ServiceAccount", namespace, name, "token")
        return str(self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        return self.kubeconfig_for(self.service_account_token(namespace, name))

    def requests_by(self, user: str) -> list[audit.ApiRequest]:
        """All that `user` (`system:serviceaccount:NAMESPACE:NAME`) has asked for. The admin is not logged."""
        return audit.read(self.folder / "audit.log", user)

    def stop_api_server(self) -> None:
        self._kill("kube-apiserver")

    def start_api_server(self) -> None:
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--tls-cert-file=certs/tls.crt",
            "--tls-private-key-file=certs/tls.key",
            # A loopback address cannot be published as the endpoint of the `kubernetes` Service.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=172.20.0.0/16,fd00:20::/112",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            # These wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=10000",
        )
        self._wait_for(
            "kube-apiserver", lambda: self._answers("/readyz") and self._answers("/api/v1/namespaces/default")
        )

    def restart_api_server(self) -> None:
        """Ends every watch. One that resumes from before the last write then gets 410 Gone."""
        self.stop_api_server()
        self.start_api_server()

    def _start(self) -> None:
        # The folder may be left from an earlier run.
        shutil.rmtree(self.folder / "etcd", ignore_errors=True)
        pki.write_certificate(self.cert_dir)
        pki.write_key(self.folder / "service-accounts.key")
        (self.folder / "audit.log").write_bytes(b"")
        audit.write_policy(self.folder / "audit-policy.json", [_ADMIN, "system:apiserver"])
        _write_private(self.folder / "tokens.csv", f"{self.admin_token},{_ADMIN},1,system:masters\n")
        self.kubeconfig_for(self.admin_token).replace(self.kubeconfig)

        clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
        )
        self.start_api_server()
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(_CONTROLLERS)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        )

    def _spawn(self, program: str, *arguments: str) -> None:
        with (self.folder / f"{program}.log").open("wb") as log:
            self._processes[program] = subprocess.Popen(
                [self._bin_dir / program, *arguments],
                cwd=self.folder,
                env={"GOGC": "400"} | dict(os.environ),  # less CPU for more memory
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _kill(self, program: str) -> None:
        # The data is throwaway, and a graceful stop would wait for every open watch.
        process = self._processes.pop(program)
        process.kill()
        process.wait()

    def _answers(self, path: str) -> bool:
        try:
            self.api.request("GET", path)
        except ApiError:
            return False
        return True

    def _wait_for(self, program: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            exited = [name for name, process in self._processes.items() if process.poll() is not None]
            if exited or time.monotonic() > deadline:
                culprit = exited[0] if exited else program
                log = (self.folder / f"{culprit}.log").read_text(errors="replace")
                raise StartFailed(f"{culprit} {'exited' if exited else 'did not become ready'}:\n{log[-2000:]}")
            time.sleep(0.1)


def _write_private(path: Path, text: str) -> Path:
    path.touch(0o600)
    path.write_text(text)
    return path


def _free_ports(count: int) -> list[int]:
    """Ports below the ephemeral range, so that no outgoing connection takes one while its server restarts."""
    ports: set[int] = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.add(port)
    return list(ports)
