"""`lbc run` as a real process."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import urllib3

ROOT = Path(__file__).parents[2]


def http_get(port, path):
    """The status and the text. The status is 0 if nothing listens."""
    try:
        with urllib3.HTTPConnectionPool("127.0.0.1", port, retries=False, timeout=20) as pool:
            response = pool.request("GET", path)
    except urllib3.exceptions.HTTPError as error:
        return 0, str(error)
    return response.status, response.data.decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Process(subprocess.Popen):
    def __init__(self, flags, log_file, aws_url, variables, tree=ROOT):
        self.ports = {purpose: free_port() for purpose in ("probes", "metrics", "webhooks")}
        self.log_file = log_file
        ports = [
            f"--health-probe-bind-addr=127.0.0.1:{self.ports['probes']}",
            f"--metrics-bind-addr=127.0.0.1:{self.ports['metrics']}",
            f"--webhook-bind-port={self.ports['webhooks']}",
        ]
        with log_file.open("w") as log:
            super().__init__(
                [sys.executable, "-m", "controller", "run", *flags, *ports],
                cwd=tree,
                env=os.environ | {"AWS_ENDPOINT_URL": aws_url} | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def ready(self):
        assert self.poll() is None, f"the controller exited with {self.returncode}: {self.log_file.read_text()[-2000:]}"
        return http_get(self.ports["probes"], "/readyz")[0] == 200

    def logs(self):
        """Each complete line so far. One that is not JSON fails the test."""
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]
