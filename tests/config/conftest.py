import os
import shutil
from pathlib import Path

import pytest

from .chart import Chart


@pytest.fixture(scope="session")
def helm():
    path = shutil.which("helm")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("helm is not on PATH")
    return Path(path)


@pytest.fixture(scope="session")
def chart(helm):
    return Chart(helm)
