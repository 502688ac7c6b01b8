"""What the benchmarks and the soak share."""

import contextlib
import os
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import certifi

from tests.conftest import ROOT, prepare
from tests.harness import binaries
from tests.harness.control_plane import ControlPlane
from tests.harness.lab import Lab
from tests.harness.manifests import ingress


class Usage(NamedTuple):
    cpu_seconds: float
    resident_mib: float
    peak_mib: float
    threads: int


def usage(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    memory = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    return Usage(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), *memory, int(status["Threads"]))


@contextlib.contextmanager
def own_lab():
    """It is not wiped object by object: the cluster goes as a whole. Its account speaks TLS, as AWS does."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(Path(folder), binaries.find_or_install(ROOT / ".tools")) as plane,
        Lab(prepare(plane), Path(folder), wipe=False) as lab,
    ):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.cert_dir / "tls.crt", plane.cert_dir / "tls.key")
        lab.sandbox.serve(tls)
        # The usual authorities stay in the bundle, since reading them is part of the cost.
        bundle = Path(folder, "authorities.pem")
        bundle.write_text(Path(certifi.where()).read_text() + (plane.cert_dir / "tls.crt").read_text())
        with mock.patch.dict(os.environ, AWS_CA_BUNDLE=str(bundle)):
            yield lab


def member(number, *paths, group_size=10):
    """An Ingress with its own host and Service."""
    paths = dict.fromkeys(("/", *paths), f"s{number}")
    group = {"group.name": f"g{number // group_size}"}
    return ingress(f"app{number}", paths, host=f"h{number}.example.com", annotations=group)
