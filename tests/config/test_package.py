"""What `make dist` builds works outside the checkout."""

import subprocess
import sys
import tomllib

import pytest
import yaml

from .files import CHART, CONFIG

VERSION = tomllib.loads((CONFIG.parent / "pyproject.toml").read_text())["project"]["version"]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_the_wheel_the_archive_and_the_chart_install_with_one_version(helm, tmp_path):
    run(sys.executable, "-m", "config.package", tmp_path, cwd=CONFIG.parent)
    for name in (f"lbc-{VERSION}-py3-none-any.whl", f"lbc-{VERSION}.tar.gz"):
        home = tmp_path / f"home-{name}"
        run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", home, tmp_path / name)
        there = {"cwd": tmp_path, "env": {"PYTHONPATH": str(home)}}
        assert run(sys.executable, "-c", "import pkg; print(pkg.__file__)", **there).startswith(str(home))
        assert run(home / "bin/lbc", "--version", **there) == f"lbc {VERSION}\n"
        # The migration reads the schemas, which are data files.
        run(home / "bin/lbc-migrate", "-f", CONFIG / "samples/ingress.yaml", **there)
        assert not [path for path in home.rglob("*.py") if path.stem in ("control_plane", "kubelet", "relay")]
    rendered = run(helm, "template", tmp_path / f"lbc-{VERSION}.tgz", "--include-crds", "--set=clusterName=a")
    assert f"lbc:{VERSION}" in rendered and "kind: CustomResourceDefinition" in rendered


def test_the_chart_in_the_checkout_has_that_version_too():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION


@pytest.fixture
def container(helm):
    def render(*values):
        objects = yaml.safe_load_all(
            run(helm, "template", CHART, "--set=clusterName=a", *(f"--set={one}" for one in values))
        )
        return next(one for one in objects if one and one["kind"] == "Deployment")["spec"]["template"]["spec"][
            "containers"
        ][0]

    return render


@pytest.mark.parametrize(
    ("values", "requests"),
    [
        ([], {"cpu": "100m", "memory": "128Mi"}),
        (["resources.limits.memory=100Mi"], {"cpu": "100m"}),
        (["resources.limits.cpu=50m", "resources.requests.memory=1Gi"], {"memory": "1Gi"}),
    ],
)
def test_no_default_request_can_exceed_a_limit(container, values, requests):
    assert container(*values)["resources"]["requests"] == requests


def test_an_image_can_be_pinned_and_cannot_be_upstreams(container):
    digest = "sha256:" + "a" * 64
    assert container(f"image.digest={digest}")["image"] == f"lbc:{VERSION}@{digest}"
    for malformed in ("a" * 64, digest[:-1], f"@{digest}"):
        with pytest.raises(subprocess.CalledProcessError):
            container(f"image.digest={malformed}")
    with pytest.raises(subprocess.CalledProcessError):
        container("shadow=true", "image.repository=example.com/eks/aws-load-balancer-controller")
