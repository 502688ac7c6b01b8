"""`make dev`: a local cluster, a sandboxed account that serves HTTP, and the controller, until interrupted."""

import contextlib
import logging
import shlex
import shutil
import signal
import sys

from pkg.sandbox.data_plane.plane import DataPlane
from tests.conftest import ROOT, prepare
from tests.harness import binaries
from tests.harness.control_plane import ControlPlane
from tests.harness.kube_proxy import KubeProxy
from tests.harness.lab import Lab


@contextlib.contextmanager
def running(folder, bin_dir, *flags):
    """Yields the lab, and the variables that point kubectl, lbc, the AWS SDK and curl at it."""
    with (
        ControlPlane(folder, bin_dir) as plane,
        Lab(prepare(plane), folder, wipe=False) as lab,
        DataPlane(lab.sandbox, KubeProxy(plane.api, lab.kubelet).answer_at) as data_plane,
    ):
        lab.sandbox.seconds_to_active, lab.sandbox.seconds_to_resolve = 2, 1
        lab.sandbox.seconds_to_deploy = 3
        lab.spawn("--leader-election-namespace=kube-system", *flags, webhooks=True)
        variables = {
            "KUBECONFIG": str(plane.kubeconfig),
            "AWS_ENDPOINT_URL": lab.sandbox.serve(),
            "AWS_REGION": lab.sandbox.region,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "SANDBOX": data_plane.url,
            "http_proxy": data_plane.url,
            "https_proxy": data_plane.url,
            "no_proxy": "127.0.0.1",
        }
        yield lab, variables


def main():
    folder, bin_dir = ROOT / ".dev", binaries.find_or_install(ROOT / ".tools")
    shutil.rmtree(folder, ignore_errors=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable()
    with running(folder, bin_dir, *sys.argv[1:]) as (lab, variables):
        lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        lines.append(f"export PATH={shlex.quote(str(ROOT / '.venv/bin'))}:{shlex.quote(str(bin_dir))}:$PATH")
        (folder / "env").write_text("\n".join(lines) + "\n")
        print(f"The controller runs, and logs to {lab.processes[0].log_file}. Ctrl-C stops it all.")
        print("In another shell, which then reaches nothing else by HTTP:\n\n  . .dev/env\n", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            lab.processes[0].wait()


if __name__ == "__main__":
    main()
