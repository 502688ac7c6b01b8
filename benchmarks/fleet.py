"""`python -m benchmarks.fleet`: `lbc list` as a process, for 200 ALBs in a sandbox that has AWS's rate limits.

Each call takes 50 ms. No cluster is read.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections import Counter

from pkg.sandbox.account import Sandbox
from tests.harness.fleet import add_albs

BALANCERS = 200
CASES = {
    "HTTP, one backend": {"secure": False},
    "HTTPS with a redirect and a web ACL, one backend": {},
    "the same, three backends": {"backends": 3},
}


def measure(shape):
    with Sandbox() as sandbox:
        sandbox.quotas = False
        add_albs(sandbox, BALANCERS, **shape)
        sandbox.calls.clear()
        sandbox.throttled, sandbox.latency = True, 0.05
        variables = {"AWS_ENDPOINT_URL": sandbox.serve(), "KUBECONFIG": os.devnull, "AWS_EC2_METADATA_DISABLED": "true"}
        variables |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
        command = [sys.executable, "-m", "controller", "list", "-o", "json", f"--aws-region={sandbox.region}"]
        began, cpu = time.monotonic(), _cpu_of_children()
        output = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True).stdout
        rows = json.loads(output)["loadBalancers"]
        return {
            "seconds": round(time.monotonic() - began, 1),
            "CPU seconds": round(_cpu_of_children() - cpu, 1),
            "listed": len(rows),
            "with something unread": dict(Counter(key for row in rows for key in row if row[key] is None)),
            "calls": dict(Counter(call.service for call in sandbox.calls)),
            "throttled": sum(bool(call.error) for call in sandbox.calls),
        }


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    for name, shape in CASES.items():
        print(name, flush=True)
        for figure, value in measure(shape).items():
            print(f"  {figure:<24}{value}", flush=True)
