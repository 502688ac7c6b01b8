"""`make dev`: a local cluster, a sandboxed account and the controller, until interrupted."""

import contextlib
import logging
import shutil
import signal
import sys

from pkg.sandbox import binaries
from pkg.sandbox.control_plane import ControlPlane
from tests.conftest import ROOT, prepare
from tests.harness.lab import Lab


def main():
    folder, bin_dir = ROOT / ".dev", binaries.find_or_install(ROOT / ".tools")
    shutil.rmtree(folder, ignore_errors=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable()
    with ControlPlane(folder, bin_dir) as plane, Lab(prepare(plane), folder) as lab:
        process = lab.spawn(*sys.argv[1:], webhooks=True)
        print(
            f"""The controller runs. Its log is {process.log_file}. In another shell:

  export KUBECONFIG={plane.kubeconfig} PATH={ROOT / ".venv/bin"}:{bin_dir}:$PATH
  export AWS_ENDPOINT_URL={lab.sandbox.serve()} AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy
  export AWS_REGION={lab.sandbox.region} AWS_EC2_METADATA_DISABLED=true
  kubectl apply -f config/samples/
  lbc explain ingress shop --cluster-name={lab.sandbox.cluster_name} --leader-election-namespace={lab.namespace}

Ctrl-C stops it all.""",
            flush=True,
        )
        with contextlib.suppress(KeyboardInterrupt):
            process.wait()


if __name__ == "__main__":
    main()
