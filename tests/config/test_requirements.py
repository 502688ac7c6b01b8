"""The image's pins follow pyproject.toml."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .files import CONFIG

ROOT = CONFIG.parent


def test_every_dependency_is_pinned_within_its_range_and_moto_is_not():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier, wanted
    assert "moto" not in pins
