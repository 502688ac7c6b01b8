"""Fixtures for all tests. No test can find real AWS credentials, instance metadata or a real cluster."""

import gc
import os
from pathlib import Path

import pytest

from tests.harness import binaries, rbac
from tests.harness.control_plane import ControlPlane

ROOT = Path(__file__).parents[1]

pytest.register_assert_rewrite("tests.harness.lab", "tests.harness.process")

for name in [name for name in os.environ if name.startswith(("AWS_", "LBC_", "KUBERNETES_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "KUBECONFIG": os.devnull,
}


def pytest_collection_finish():
    """What has been imported lives to the end. Looking through it for garbage would take a tenth of the run."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def bin_dir():
    return _provided(binaries.find_or_install)


@pytest.fixture(scope="session")
def helm():
    return _provided(binaries.helm)


@pytest.fixture(scope="session")
def nginx():
    return _provided(binaries.nginx)


@pytest.fixture
def tools(bin_dir, helm, monkeypatch):
    """Puts kubectl and helm on PATH."""
    monkeypatch.setenv("PATH", os.pathsep.join([str(bin_dir), str(helm.parent), os.environ["PATH"]]))


def _provided(find):
    try:
        return find(ROOT / ".tools")
    except binaries.Unavailable as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


@pytest.fixture(scope="session")
def plane(bin_dir, tmp_path_factory):
    """A control plane with our CRDs, shared by all tests of a run."""
    with ControlPlane(tmp_path_factory.mktemp("plane"), bin_dir) as plane:
        yield prepare(plane)


def prepare(plane):
    for obj in rbac.CLUSTER_WIDE:
        plane.api.apply(obj)
    plane.api.install_crds([ROOT / "config" / "crds", ROOT / "tests" / "harness" / "gateway_crds.yaml"])
    return plane


@pytest.fixture
def lab(plane, tmp_path):
    """See `tests.harness.lab.Lab`."""
    from tests.harness.lab import Lab

    with Lab(plane, tmp_path) as lab:
        yield lab


@pytest.fixture
def world():
    """A `tests.harness.simulation.Simulation` with the Services `red`, `green` and `blue`."""
    from tests.harness.simulation import Simulation

    world = Simulation()
    for name in ("red", "green", "blue"):
        world.add_backend(name)
    return world


@pytest.fixture
def watch(world):
    """Returns the list of a request's answers, which grows as they change."""
    from pkg.model.evaluation import Request
    from tests.harness.trace import Trace

    def start(path="/", *, host="example.com", port=80, source="10.0.0.1"):
        return Trace(world, Request(host, path, source=source, port=port)).answers

    return start
